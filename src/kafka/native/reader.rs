//! Reads given partitions from given offsets, many records a call, outside any group.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::thread::Thread;

use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, Offset, bindings as sys};

use super::client::Client;
use super::{Error, Owned, slice, text};
use crate::event::{Headers, HeadersBuf, Record};
use crate::gate::{Chunk, Fault, Offsets, Place, Topic};
use crate::kafka::Names;
use crate::kafka::causes::Causes;

/// Few enough that the records are still in the cache when they are copied and freed.
const RECORDS_PER_CALL: usize = 64;

pub struct Reader {
    // Dropped in this order: the queue holds records of the client, whose threads use the waiter.
    queue: Owned<sys::rd_kafka_queue_t>,
    client: Client,
    _waiter: Box<Thread>,
    names: Names,
    /// Each partition being read, with the last end that was reached.
    reading: BTreeMap<Place, i64>,
    headers: HeadersBuf,
}

impl Reader {
    /// The calling thread is unparked when records arrive.
    pub fn new(config: &ClientConfig, names: &Names, causes: &Causes) -> Result<Self, Fault> {
        let client = Client::new(config, causes)?;
        let waiter = Box::new(std::thread::current());
        // SAFETY: the client is live, and the boxed waiter outlives the queue.
        let queue = unsafe {
            let queue = Owned::new(sys::rd_kafka_queue_new(client.ptr()), sys::rd_kafka_queue_destroy);
            let queue = queue.map_err(|code| causes.fault("start reading", code))?;
            sys::rd_kafka_queue_cb_event_enable(
                queue.ptr(),
                Some(wake),
                ptr::from_ref(&*waiter).cast_mut().cast(),
            );
            queue
        };
        Ok(Self {
            queue,
            client,
            _waiter: waiter,
            names: names.clone(),
            reading: BTreeMap::new(),
            headers: HeadersBuf::default(),
        })
    }

    pub fn start(&mut self, place: Place, offset: i64) -> Result<(), Error> {
        let topic = self.client.topic(place.topic, &self.names)?;
        // SAFETY: the topic and the queue are live.
        unsafe {
            if sys::rd_kafka_consume_start_queue(topic, place.partition as i32, offset, self.queue.ptr()) != 0
            {
                Error::check(sys::rd_kafka_last_error())?;
            }
        }
        self.reading.insert(place, offset);
        Ok(())
    }

    /// What was fetched for the place and not yet read is dropped.
    pub fn stop(&mut self, place: Place) -> Result<(), Error> {
        if self.reading.remove(&place).is_some() {
            let topic = self.client.topic(place.topic, &self.names)?;
            // SAFETY: the topic is live, and the partition was started.
            unsafe {
                if sys::rd_kafka_consume_stop(topic, place.partition as i32) != 0 {
                    Error::check(sys::rd_kafka_last_error())?;
                }
            }
        }
        Ok(())
    }

    /// After an error the chunk may have holes, and the reader must go.
    pub fn read(&mut self, chunk: &mut Chunk) -> Result<(), Error> {
        self.client.poll();
        let mut messages = [ptr::null_mut(); RECORDS_PER_CALL];
        while !chunk.is_full() {
            // SAFETY: the queue is live and the array has this many slots.
            let count = unsafe {
                sys::rd_kafka_consume_batch_queue(
                    self.queue.ptr(),
                    0,
                    messages.as_mut_ptr(),
                    RECORDS_PER_CALL,
                )
            };
            let mut outcome = Ok(());
            for &message in &messages[..count.max(0) as usize] {
                // SAFETY: each message is ours until it is destroyed here.
                unsafe {
                    outcome = outcome.and_then(|()| self.accept(message, chunk));
                    sys::rd_kafka_message_destroy(message);
                }
            }
            outcome?;
            if count < RECORDS_PER_CALL as isize {
                break;
            }
        }
        Ok(())
    }

    /// # Safety
    /// `pointer` is a live message of this reader.
    #[inline]
    unsafe fn accept(
        &mut self,
        pointer: *mut sys::rd_kafka_message_t,
        chunk: &mut Chunk,
    ) -> Result<(), Error> {
        // SAFETY: by this function's contract. The record's borrows end before the message does.
        unsafe {
            let message = &*pointer;
            let place = self.client.topic_of(message.rkt).map(|topic| topic.at(message.partition as u32));
            match (message.err, place) {
                (RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, Some(place)) => {
                    let limit = if place.topic == Topic::Input { Headers::MAX_COUNT } else { usize::MAX };
                    copy_headers(pointer, limit, &mut self.headers)?;
                    let record = Record {
                        key: slice(message.key.cast(), message.key_len),
                        value: slice(message.payload.cast(), message.len),
                        headers: self.headers.as_headers(),
                        timestamp_ms: sys::rd_kafka_message_timestamp(pointer, ptr::null_mut()),
                    };
                    chunk.push(place, message.offset, &record);
                }
                (RDKafkaRespErr::RD_KAFKA_RESP_ERR__PARTITION_EOF, Some(place)) => {
                    self.reading.entry(place).and_modify(|end| *end = message.offset);
                }
                (code, _) => {
                    let text = text(sys::rd_kafka_message_errstr(pointer));
                    let text = place.map_or(text.clone(), |place| format!("{place}: {text}"));
                    return Err(Error { code: code.into(), text });
                }
            }
        }
        Ok(())
    }

    /// librdkafka's position passes transaction markers, and an end passes what compaction removed.
    pub fn positions(&self) -> Result<Offsets, Fault> {
        let list = self.names.list(self.reading.keys().map(|&place| (place, Offset::Invalid)))?;
        // SAFETY: the client and the list are live.
        unsafe { sys::rd_kafka_position(self.client.ptr(), list.ptr()) };
        let mut positions = self.reading.clone();
        for (end, entry) in positions.values_mut().zip(list.elements()) {
            if let Offset::Offset(position) = entry.offset() {
                *end = position.max(*end);
            }
        }
        Ok(positions)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // librdkafka waits for ever for a partition that was not stopped.
        while let Some(&place) = self.reading.keys().next() {
            let _ = self.stop(place);
        }
    }
}

/// # Safety
/// `message` is a live consumed message.
#[inline]
unsafe fn copy_headers(
    message: *mut sys::rd_kafka_message_t,
    limit: usize,
    out: &mut HeadersBuf,
) -> Result<(), Error> {
    out.clear();
    let mut headers = ptr::null_mut();
    // SAFETY: the headers belong to the message, and each call fills in pointers into them.
    unsafe {
        match sys::rd_kafka_message_headers(message, &mut headers) {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__NOENT => return Ok(()),
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR if sys::rd_kafka_header_cnt(headers) <= limit => {}
            // The broker has checked their form, so librdkafka's own limit is all that can fail.
            _ => {
                out.push(Headers::TOO_MANY, None);
                return Ok(());
            }
        }
        for index in 0..sys::rd_kafka_header_cnt(headers) {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            Error::check(sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size))?;
            let name = slice(name.cast(), name_length(name)).ok_or(RDKafkaErrorCode::BadMessage)?;
            out.push(name, slice(value.cast(), size));
        }
    }
    Ok(())
}

/// A name may hold a NUL, and no call gives its length. librdkafka's header ends in
/// `size_t name_size; char *value; char name[]`. A test on a broker forwards such a name.
///
/// # Safety
/// `name` comes from `rd_kafka_header_get_all`.
unsafe fn name_length(name: *const c_char) -> usize {
    // SAFETY: by that layout.
    unsafe { name.cast::<usize>().sub(2).read() }
}

unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, waiter: *mut c_void) {
    // SAFETY: the waiter outlives the queue that calls this.
    unsafe { &*waiter.cast::<Thread>() }.unpark();
}
