//! An event as the model sees it.
//!
//! A generated record carries this truth as a label in its CloudEvent `id`, which the gate does not
//! read. So the checker needs no JSON comparison of its own that could share a mistake with the gate's.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use chrono::{DateTime, SecondsFormat};
use memchr::memmem::Finder;

use super::{Keying, Record, Shape};

const LABEL_START: &str = "e~";
const START_OF_2024_MS: i64 = 1_704_067_200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Tells deliveries apart.
    pub serial: u32,
    /// The number in the subject.
    pub id: u32,
    /// Milliseconds into 2024.
    pub time: u32,
    /// Events of one id have the same data exactly when they have the same number here, from 1 up.
    pub content: u32,
}

impl Event {
    pub fn new(id: u32, time: u32, content: u32) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self { serial: NEXT.fetch_add(1, Ordering::Relaxed), id, time, content }
    }

    /// An event with no subject.
    pub fn broken(id: u32) -> Self {
        Self::new(id, 0, 0)
    }

    pub fn is_broken(self) -> bool {
        self.content == 0
    }

    pub fn subject(self) -> String {
        format!("order-{:08}", self.id)
    }

    pub fn rfc3339(self) -> String {
        let time = DateTime::from_timestamp_millis(START_OF_2024_MS + i64::from(self.time));
        time.expect("a time in 2024").to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    /// A structured CloudEvent, keyed by its subject.
    pub fn record(self) -> Record {
        Shape::Structured.render(self, Keying::Subject)
    }

    /// Finds a label in a record's value or headers.
    pub fn of(record: &Record) -> Option<Self> {
        let headers = record.headers.iter().map(|(_, value)| value);
        [&record.value].into_iter().chain(headers).find_map(|bytes| Self::labelled_in(bytes.as_deref()?))
    }

    pub fn labelled_in(bytes: &[u8]) -> Option<Self> {
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(LABEL_START));
        let mut rest = &bytes[FINDER.find(bytes)? + LABEL_START.len()..];
        let mut number = || {
            let (digits, after) = rest.split_at(memchr::memchr(b'.', rest)?);
            rest = &after[1..];
            u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
        };
        Some(Self { serial: number()?, id: number()?, time: number()?, content: number()? })
    }
}

/// The label.
impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{LABEL_START}{:x}.{:x}.{:x}.{:x}.", self.serial, self.id, self.time, self.content)
    }
}
