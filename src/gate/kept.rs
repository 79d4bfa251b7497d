//! Dead letters and ignored records: the input record, then headers that say why and from where.

use std::io::Write;
use std::str::FromStr;

use crate::engine::TopicLimits;

use super::{NamedOrigin, Origin};
use crate::event::{Headers, HeadersBuf, Record};
use crate::rule::{Invalid, Reason};

pub const ERROR: &str = "dedup-gate.error";
pub const CODE: &str = "dedup-gate.code";
pub const ID: &str = "dedup-gate.id";
pub const REASON: &str = "dedup-gate.reason";
pub const TOPIC: &str = "dedup-gate.topic";
const PARTITION: &str = "dedup-gate.partition";
const OFFSET: &str = "dedup-gate.offset";
const TIMESTAMP: &str = "dedup-gate.timestamp";

/// The two headers that differ between the two topics.
#[derive(Clone, Copy)]
pub struct Why<'a>([(&'static str, &'a [u8]); 2]);

impl<'a> Why<'a> {
    pub fn invalid(invalid: &'a Invalid) -> Self {
        Self([(ERROR, invalid.message.as_bytes()), (CODE, invalid.code.as_bytes())])
    }

    pub fn ignored(id: &'a [u8], reason: Reason) -> Self {
        Self([(ID, id), (REASON, reason.name().as_bytes())])
    }
}

/// Builds kept records in buffers that it reuses.
#[derive(Default)]
pub struct Keeper {
    headers: HeadersBuf,
    digits: Vec<u8>,
}

impl Keeper {
    /// A record that is too large for `limits`, or was too large to read, is kept as a pointer into the input.
    pub fn keep<'a>(
        &'a mut self,
        record: &Record<'a>,
        input_topic: &str,
        origin: Origin,
        why: Why,
        limits: &TopicLimits,
    ) -> Record<'a> {
        self.headers.clear();
        record.headers.for_each(|header| self.headers.push(header.name, header.value));
        self.explain(record, input_topic, origin, why);
        let is_whole = record.headers.stand_in_for().is_none();
        if is_whole && limits.fits(&Record { headers: self.headers.as_headers(), ..*record }) {
            return Record { headers: self.headers.as_headers(), ..*record };
        }
        self.headers.clear();
        self.push_number(Headers::TRUNCATED, record.full_size() as i64);
        self.explain(record, input_topic, origin, why);
        Record { headers: self.headers.as_headers(), ..Record::default() }
    }

    fn explain(&mut self, record: &Record, input_topic: &str, origin: Origin, why: Why) {
        for (name, value) in why.0.into_iter().chain([(TOPIC, input_topic.as_bytes())]) {
            self.headers.push(name.as_bytes(), Some(value));
        }
        self.push_number(PARTITION, origin.partition.into());
        self.push_number(OFFSET, origin.offset);
        self.push_number(TIMESTAMP, record.timestamp_ms);
    }

    fn push_number(&mut self, name: &str, number: i64) {
        self.digits.clear();
        let _ = write!(self.digits, "{number}");
        self.headers.push(name.as_bytes(), Some(&self.digits));
    }
}

/// A record read back from the dead-letter or the ignored topic.
#[derive(Clone, Copy, Debug)]
pub struct Kept<'a> {
    pub partition: u32,
    pub offset: i64,
    /// The input record's.
    pub timestamp_ms: i64,
    record: Record<'a>,
}

impl<'a> Kept<'a> {
    /// `None` for a record that the gate did not write.
    pub fn read(record: &Record<'a>) -> Option<Self> {
        Some(Self {
            partition: number(record, PARTITION)?,
            offset: number(record, OFFSET)?,
            timestamp_ms: number(record, TIMESTAMP)?,
            record: *record,
        })
    }

    /// A topic that is not among `input_names` was replaced by the first at a reset.
    pub fn origin(&self, input_names: &[String]) -> Origin {
        let input =
            input_names.iter().position(|name| self.record.headers.get(TOPIC) == Some(name.as_bytes()));
        Origin { input: input.unwrap_or(0) as u16, partition: self.partition, offset: self.offset }
    }

    /// With the topic's name at the time.
    pub fn named_origin(&self, input_names: &[String]) -> NamedOrigin {
        let mut named = self.origin(input_names).named(input_names);
        named.topic = self.text(TOPIC);
        named
    }

    pub fn text(&self, header: &str) -> String {
        String::from_utf8_lossy(self.record.headers.get(header).unwrap_or_default()).into_owned()
    }

    /// The input record as it was, unless it was too large to keep.
    pub fn original<'b>(&self, headers: &'b mut HeadersBuf) -> Option<Record<'b>>
    where
        'a: 'b,
    {
        if self.is_pointer() {
            return None;
        }
        headers.clear();
        let own = self.record.headers.count().saturating_sub(Headers::EXPLAINING);
        self.record.headers.take(own).for_each(|header| headers.push(header.name, header.value));
        Some(Record { headers: headers.as_headers(), timestamp_ms: self.timestamp_ms, ..self.record })
    }

    /// An input record may itself have the header `dedup-gate.truncated`, so a pointer must hold nothing else.
    fn is_pointer(&self) -> bool {
        let Record { key, value, headers, .. } = self.record;
        (key, value) == (None, None)
            && headers.count() <= 1 + Headers::EXPLAINING
            && headers.get(Headers::TRUNCATED).is_some()
    }
}

fn number<T: FromStr>(record: &Record, header: &str) -> Option<T> {
    str::from_utf8(record.headers.get(header)?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_letter_gives_back_its_record_unless_that_was_too_large() {
        let mut headers = HeadersBuf::default();
        headers.push(OFFSET.as_bytes(), Some(b"an upstream gate's"));
        let mut value = [0; 2000];
        fastrand::Rng::with_seed(1).fill(&mut value);
        let record =
            Record { key: Some(b"k"), value: Some(&value), headers: headers.as_headers(), timestamp_ms: 9 };
        let (origin, invalid) =
            (Origin { input: 1, partition: 1, offset: 2 }, Invalid { code: "c", message: "m".into() });
        for (max_bytes, expected) in [(4000, Some(record)), (1000, None)] {
            let (mut keeper, limits) =
                (Keeper::default(), TopicLimits { max_bytes, ..TopicLimits::default() });
            let letter = keeper.keep(&record, "in", origin, Why::invalid(&invalid), &limits);
            assert!(limits.fits(&letter));
            let kept = Kept::read(&letter).unwrap();
            assert_eq!(
                (kept.origin(&["old".into(), "in".into()]), kept.text(ERROR), kept.text(CODE)),
                (origin, "m".into(), "c".into())
            );
            assert_eq!(kept.original(&mut HeadersBuf::default()), expected);
        }
    }
}
