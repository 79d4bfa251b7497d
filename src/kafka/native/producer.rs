//! Writes records to given partitions, in a transaction or outside one.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{mem, ptr};

use rdkafka::bindings::rd_kafka_vtype_t as Field;
use rdkafka::types::{RDKafkaRespErr, RDKafkaType};
use rdkafka::{ClientConfig, TopicPartitionList, bindings as sys};

use super::client::Client;
use super::{Error, GroupMetadata, millis, text};
use crate::event::Record;
use crate::gate::{Fault, Topic};
use crate::kafka::Names;
use crate::kafka::causes::Causes;

const COPY: c_int = sys::RD_KAFKA_MSG_F_COPY as c_int;
const RECORDS_PER_CALL: usize = 256;
/// The `opaque` of a record whose offset is wanted.
const TRACKED: *mut c_void = ptr::dangling_mut();

/// What the delivery callback has seen. It runs inside `flush`, on the caller's thread.
#[derive(Default)]
struct Deliveries {
    /// By partition. Zero where nothing was written.
    tracked_ends: Vec<i64>,
    first_error: Option<Error>,
}

thread_local! {
    static DELIVERIES: RefCell<Deliveries> = RefCell::default();
}

pub struct Producer {
    client: Client,
    names: Names,
}

impl Producer {
    pub fn new(config: &ClientConfig, names: &Names, causes: &Causes) -> Result<Self, Fault> {
        let client = Client::new(config, RDKafkaType::RD_KAFKA_PRODUCER, causes, Some(on_delivery))?;
        Ok(Self { client, names: names.clone() })
    }

    /// Looks the topic up ahead of its first record.
    pub fn prepare(&mut self, topic: Topic) -> Result<*mut sys::rd_kafka_topic_t, Error> {
        // The changelog is mostly hashes, which do not compress.
        let overrides: &[_] =
            if topic == Topic::Changelog { &[(c"compression.codec", c"none")] } else { &[] };
        Ok(self.client.topic(topic, &self.names, overrides)?)
    }

    pub fn init_transactions(&self, timeout: Duration) -> Result<(), Error> {
        // Without a connection it would sleep for half a second at a time.
        self.client.connect(self.names.topic(Topic::Changelog), timeout / 4);
        // SAFETY: the client is live, and the error is ours.
        let outcome =
            unsafe { Error::take(sys::rd_kafka_init_transactions(self.client.ptr(), millis(timeout))) };
        self.client.poll();
        outcome
    }

    pub fn begin(&self) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { Error::take(sys::rd_kafka_begin_transaction(self.client.ptr())) }
    }

    pub fn send_offsets(
        &self,
        offsets: &TopicPartitionList,
        group: &GroupMetadata,
        timeout: Duration,
    ) -> Result<(), Error> {
        // SAFETY: all three are live, and the error is ours.
        unsafe {
            Error::take(sys::rd_kafka_send_offsets_to_transaction(
                self.client.ptr(),
                offsets.ptr(),
                group.ptr(),
                millis(timeout),
            ))
        }
    }

    pub fn commit(&self, timeout: Duration) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { Error::take(sys::rd_kafka_commit_transaction(self.client.ptr(), millis(timeout))) }
    }

    /// A local refusal does not fail the transaction by itself, so each is returned.
    pub fn write<'a>(
        &mut self,
        topic: Topic,
        mut records: impl Iterator<Item = (u32, Record<'a>)>,
    ) -> Result<(), Error> {
        let handle = self.prepare(topic)?;
        let opaque = if topic == Topic::Changelog { TRACKED } else { ptr::null_mut() };
        // SAFETY: the handle is live.
        unsafe {
            match topic {
                Topic::Changelog | Topic::Reroute => write_plain(handle, records, opaque),
                _ => records.try_for_each(|(partition, record)| self.write_one(handle, partition, &record)),
            }
        }
    }

    /// # Safety
    /// `topic` is a live handle of this producer.
    #[inline]
    unsafe fn write_one(
        &self,
        topic: *mut sys::rd_kafka_topic_t,
        partition: u32,
        record: &Record,
    ) -> Result<(), Error> {
        // SAFETY: each field's value is the member that its type names. Key, value and headers are
        // copied, and the headers become the record's unless the call fails.
        unsafe {
            let field = |vtype, u| sys::rd_kafka_vu_t { vtype, u };
            let bytes = |bytes| {
                let (ptr, size) = raw(bytes);
                sys::rd_kafka_vu_s__bindgen_ty_1 {
                    mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size },
                }
            };
            let mut headers = ptr::null_mut();
            if !record.headers.is_empty() {
                headers = sys::rd_kafka_headers_new(record.headers.count());
                for header in record.headers {
                    let (name, (value, size)) = (header.name, raw(header.value));
                    sys::rd_kafka_header_add(
                        headers,
                        name.as_ptr().cast(),
                        name.len() as isize,
                        value,
                        size as isize,
                    );
                }
            }
            use sys::rd_kafka_vu_s__bindgen_ty_1 as Value;
            let fields = [
                field(Field::RD_KAFKA_VTYPE_RKT, Value { rkt: topic }),
                field(Field::RD_KAFKA_VTYPE_PARTITION, Value { i32_: partition as i32 }),
                field(Field::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: COPY }),
                field(Field::RD_KAFKA_VTYPE_TIMESTAMP, Value { i64_: record.timestamp_ms }),
                field(Field::RD_KAFKA_VTYPE_KEY, bytes(record.key)),
                field(Field::RD_KAFKA_VTYPE_VALUE, bytes(record.value)),
                field(Field::RD_KAFKA_VTYPE_HEADERS, Value { headers }),
            ];
            let outcome =
                Error::take(sys::rd_kafka_produceva(self.client.ptr(), fields.as_ptr(), fields.len()));
            if outcome.is_err() && !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            outcome
        }
    }

    /// Waits until all that was written is acknowledged. Returns the end of what went to each
    /// changelog partition since the last call.
    pub fn flush(&self, timeout: Duration) -> Result<impl Iterator<Item = (u32, i64)> + use<>, Error> {
        DELIVERIES.take();
        // SAFETY: the client is live.
        let flushed = Error::check(unsafe { sys::rd_kafka_flush(self.client.ptr(), millis(timeout)) });
        let Deliveries { tracked_ends, first_error } = DELIVERIES.take();
        first_error.map_or(flushed, Err)?;
        Ok((0..).zip(tracked_ends).filter(|(_, end)| *end > 0))
    }

    /// Drops what is not yet sent, and asks the broker to abort, so that readers need not wait.
    pub fn abort(&self, timeout: Duration) {
        let everything =
            sys::RD_KAFKA_PURGE_F_QUEUE | sys::RD_KAFKA_PURGE_F_INFLIGHT | sys::RD_KAFKA_PURGE_F_NON_BLOCKING;
        // SAFETY: the client is live, and the error is ours.
        unsafe {
            sys::rd_kafka_purge(self.client.ptr(), everything as c_int);
            let _ = Error::take(sys::rd_kafka_abort_transaction(self.client.ptr(), millis(timeout)));
        }
    }

    /// librdkafka closes a socket after each request that times out, so this counts those too.
    pub fn closed_sockets(&self) -> u64 {
        self.client.context().closed_sockets.load(Ordering::Relaxed)
    }
}

/// Many records a call, which is cheaper but carries neither headers nor timestamps.
///
/// # Safety
/// `topic` is a live producer's handle.
unsafe fn write_plain<'a>(
    topic: *mut sys::rd_kafka_topic_t,
    records: impl Iterator<Item = (u32, Record<'a>)>,
    opaque: *mut c_void,
) -> Result<(), Error> {
    let send = |partition: usize, messages: &mut Vec<sys::rd_kafka_message_t>| {
        // SAFETY: the messages point into records that outlive the call, which copies them.
        unsafe {
            sys::rd_kafka_produce_batch(
                topic,
                partition as i32,
                COPY,
                messages.as_mut_ptr(),
                messages.len() as c_int,
            )
        };
        messages.drain(..).try_for_each(|message| Error::check(message.err))
    };
    let mut waiting: Vec<Vec<_>> = Vec::new();
    for (partition, record) in records {
        let partition = partition as usize;
        if waiting.len() <= partition {
            waiting.resize_with(partition + 1, Vec::new);
        }
        let ((key, key_len), (payload, len)) = (raw(record.key), raw(record.value));
        // SAFETY: all zeros is a message with null pointers and no error.
        waiting[partition].push(sys::rd_kafka_message_t {
            key,
            key_len,
            payload,
            len,
            _private: opaque,
            ..unsafe { mem::zeroed() }
        });
        if waiting[partition].len() == RECORDS_PER_CALL {
            send(partition, &mut waiting[partition])?;
        }
    }
    let mut rest = waiting.iter_mut().enumerate().filter(|(_, messages)| !messages.is_empty());
    rest.try_for_each(|(partition, messages)| send(partition, messages))
}

#[inline]
fn raw(bytes: Option<&[u8]>) -> (*mut c_void, usize) {
    bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}

unsafe extern "C" fn on_delivery(
    _: *mut sys::rd_kafka_t,
    message: *const sys::rd_kafka_message_t,
    _: *mut c_void,
) {
    // SAFETY: librdkafka passes a live message.
    let message = unsafe { &*message };
    if message.err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
        DELIVERIES.with_borrow_mut(|deliveries| {
            deliveries.first_error.get_or_insert_with(|| {
                // SAFETY: a produced message has a live topic.
                let topic = unsafe { text(sys::rd_kafka_topic_name(message.rkt)) };
                let error = Error::from(rdkafka::error::RDKafkaErrorCode::from(message.err));
                Error { text: format!("partition {} of {topic}: {error}", message.partition), ..error }
            });
        });
    } else if message._private == TRACKED {
        DELIVERIES.with_borrow_mut(|Deliveries { tracked_ends: ends, .. }| {
            let partition = message.partition as usize;
            if ends.len() <= partition {
                ends.resize(partition + 1, 0);
            }
            // A retry that the broker knew already has no offset. An earlier end only costs some replay.
            ends[partition] = ends[partition].max(message.offset + 1);
        });
    }
}
