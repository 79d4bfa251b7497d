//! A consumer's member id and generation.

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;

use super::{Owned, text};

/// The member id and the generation as of now, unless the consumer has none.
pub fn member_in_generation<C: ClientContext>(consumer: &Client<C>) -> Option<(String, i32)> {
    // SAFETY: the client is live, the metadata is ours, and the id is copied.
    let (id, generation) = unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(consumer.native_ptr());
        let metadata = Owned::new(metadata, sys::rd_kafka_consumer_group_metadata_destroy).ok()?;
        (
            text(sys::rd_kafka_consumer_group_metadata_member_id(metadata.ptr())),
            sys::rd_kafka_consumer_group_metadata_generation_id(metadata.ptr()),
        )
    };
    (generation >= 0 && !id.is_empty()).then_some((id, generation))
}
