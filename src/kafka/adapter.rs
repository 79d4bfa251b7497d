//! Fits `wire` to the engine's topics, partitions and chunks.

use super::Names;
use crate::engine::{Chunk, Partition, Topic};
use crate::event::{Headers, HeadersBuf, Record};
use crate::rule::MAX_RECORD_BYTES;
use crate::wire::{self, ConsumedRecord, RecordLimits, TopicOptions, Topics};

pub type Reader = wire::PartitionReader<Chunk>;

/// More than the gate adds to a record that it keeps in one of its own topics.
const ENVELOPE_BYTES: usize = 1 << 20;

// Both must count a record's size in the same way.
const _: () = assert!(Headers::OVERHEAD_BYTES == wire::HEADER_OVERHEAD_BYTES);

pub fn topics(names: &Names, max_message_bytes: impl Fn(Topic) -> usize) -> Topics<Partition> {
    let options = |topic| TopicOptions {
        read_limits: read_limits(topic),
        max_message_bytes: max_message_bytes(topic),
        // The changelog is mostly hashes, which do not compress.
        is_compressed: topic != Topic::Changelog,
        has_append_time: topic.has_append_time(),
    };
    Topics::new(names.in_use().map(|topic| (topic, names.topic(topic), options(topic))))
}

/// For clients that only read.
impl From<&Names> for Topics<Partition> {
    fn from(names: &Names) -> Self {
        topics(names, |_| 0)
    }
}

fn read_limits(topic: Topic) -> RecordLimits {
    let input = RecordLimits {
        bytes: MAX_RECORD_BYTES,
        headers: Headers::MAX_COUNT,
        replacement_header: Some(Headers::TOO_MANY),
        kept_headers: Headers::EXPLAINING,
    };
    match topic {
        Topic::Input(_) => input,
        // A request may be its record's only copy. Only release 0.1.0 could send one past the limit.
        Topic::Reroute => RecordLimits { bytes: usize::MAX, ..input },
        _ => RecordLimits {
            bytes: input.bytes + ENVELOPE_BYTES,
            headers: input.headers + Headers::EXPLAINING,
            replacement_header: None,
            ..input
        },
    }
}

impl wire::TopicPartition for Partition {
    type Topic = Topic;

    fn new(topic: Topic, index: i32) -> Self {
        topic.at(index as u32)
    }

    fn topic(self) -> Topic {
        self.topic
    }

    fn index(self) -> i32 {
        self.number as i32
    }
}

impl wire::RecordSink for Chunk {
    type Partition = Partition;
    type Headers = HeadersBuf;

    fn is_empty(&self) -> bool {
        self.fetched.is_empty()
    }

    #[inline]
    fn is_full(&self) -> bool {
        Chunk::is_full(self)
    }

    #[inline]
    fn accept(&mut self, partition: Partition, record: ConsumedRecord<HeadersBuf>) {
        let ConsumedRecord { offset, timestamp_ms, key, value, headers, skipped_size } = record;
        if let Some(size) = skipped_size {
            *headers = HeadersBuf::stand_in(size, headers.as_headers());
        }
        self.push(partition, offset, &Record { key, value, headers: headers.as_headers(), timestamp_ms });
    }
}

impl wire::HeaderBuffer for HeadersBuf {
    #[inline]
    fn clear(&mut self) {
        HeadersBuf::clear(self);
    }

    #[inline]
    fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        HeadersBuf::push(self, name, value);
    }
}
