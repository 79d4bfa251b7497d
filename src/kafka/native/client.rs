//! A librdkafka consumer that reports through callbacks, with a handle for each of the gate's topics.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::{RDKafkaRespErr, RDKafkaType};
use rdkafka::{ClientConfig, bindings as sys};

use super::{Owned, c_string, text};
use crate::gate::{Fault, Topic};
use crate::kafka::Names;
use crate::kafka::causes::{self, Causes};
use crate::kafka::connection::cannot_create;

pub struct Client {
    // Declared first, since handles must go before their client.
    topics: Vec<(Topic, Owned<sys::rd_kafka_topic_t>)>,
    client: rdkafka::client::Client<Causes>,
}

impl Client {
    pub fn new(config: &ClientConfig, causes: &Causes) -> Result<Self, Fault> {
        let native = config.create_native_config().map_err(cannot_create)?;
        // SAFETY: the configuration is live, and `rdkafka` makes the context its `opaque`.
        unsafe {
            sys::rd_kafka_conf_set_error_cb(native.ptr(), Some(on_error));
            sys::rd_kafka_conf_set_log_cb(native.ptr(), Some(on_log));
        }
        let client =
            rdkafka::client::Client::new(config, native, RDKafkaType::RD_KAFKA_CONSUMER, causes.clone())
                .map_err(cannot_create)?;
        Ok(Self { topics: Vec::new(), client })
    }

    pub fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.client.native_ptr()
    }

    /// The handle lives as long as the client.
    pub fn topic(
        &mut self,
        topic: Topic,
        names: &Names,
    ) -> Result<*mut sys::rd_kafka_topic_t, RDKafkaErrorCode> {
        if let Some((_, handle)) = self.topics.iter().find(|(known, _)| *known == topic) {
            return Ok(handle.ptr());
        }
        let name = c_string(names.topic(topic))?;
        // SAFETY: the client is live, the strings end in NUL, and the new handle takes over `config`.
        let handle = unsafe {
            let config = sys::rd_kafka_default_topic_conf_dup(self.ptr());
            sys::rd_kafka_topic_conf_set(
                config,
                c"auto.commit.enable".as_ptr(),
                c"false".as_ptr(),
                ptr::null_mut(),
                0,
            );
            Owned::new(
                sys::rd_kafka_topic_new(self.ptr(), name.as_ptr(), config),
                sys::rd_kafka_topic_destroy,
            )?
        };
        let pointer = handle.ptr();
        self.topics.push((topic, handle));
        Ok(pointer)
    }

    #[inline]
    pub fn topic_of(&self, handle: *mut sys::rd_kafka_topic_t) -> Option<Topic> {
        self.topics.iter().find(|(_, known)| known.ptr() == handle).map(|(topic, _)| *topic)
    }

    /// Runs the callbacks that wait.
    pub fn poll(&self) {
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_poll(self.ptr(), 0) };
    }
}

unsafe extern "C" fn on_error(
    _: *mut sys::rd_kafka_t,
    code: c_int,
    reason: *const c_char,
    context: *mut c_void,
) {
    // SAFETY: the context outlives its client, and `reason` is a C string.
    let (causes, reason) = unsafe { (&*context.cast::<Causes>(), text(reason)) };
    causes.note(RDKafkaRespErr::try_from(code).ok().map(Into::into), &reason);
}

unsafe extern "C" fn on_log(
    _: *const sys::rd_kafka_t,
    _: c_int,
    facility: *const c_char,
    message: *const c_char,
) {
    // SAFETY: both are C strings.
    unsafe { causes::log(&text(facility), &text(message)) }
}
