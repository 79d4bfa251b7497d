//! The membership that a transaction shows to the broker with its offsets.

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;

use super::{Error, Owned, c_string, text};

pub struct GroupMetadata(Owned<sys::rd_kafka_consumer_group_metadata_t>);

impl GroupMetadata {
    /// A subscribed consumer's, as of now.
    pub fn of_member<C: ClientContext>(consumer: &Client<C>) -> Result<Self, Error> {
        // SAFETY: the client is live, and the metadata is ours.
        unsafe { Self::own(sys::rd_kafka_consumer_group_metadata(consumer.native_ptr())) }
    }

    /// For a writer outside the group. The broker checks nothing for it.
    pub fn of_outsider(group: &str) -> Result<Self, Error> {
        // SAFETY: the name ends in NUL, and the metadata is ours.
        unsafe { Self::own(sys::rd_kafka_consumer_group_metadata_new(c_string(group)?.as_ptr())) }
    }

    /// # Safety
    /// The caller owns `metadata`, or it is null.
    unsafe fn own(metadata: *mut sys::rd_kafka_consumer_group_metadata_t) -> Result<Self, Error> {
        // SAFETY: by this function's contract.
        Ok(Self(unsafe { Owned::new(metadata, sys::rd_kafka_consumer_group_metadata_destroy) }?))
    }

    /// `None` unless it names a member in a generation.
    pub fn member(&self) -> Option<String> {
        // SAFETY: the metadata is live, and the id is copied.
        let (generation, id) = unsafe {
            let id = sys::rd_kafka_consumer_group_metadata_member_id(self.ptr());
            (sys::rd_kafka_consumer_group_metadata_generation_id(self.ptr()), text(id))
        };
        (generation >= 0 && !id.is_empty()).then_some(id)
    }

    pub(super) fn ptr(&self) -> *const sys::rd_kafka_consumer_group_metadata_t {
        self.0.ptr()
    }
}
