//! The decision table.

use std::cmp::Ordering::{Equal, Greater, Less};

use sha2::{Digest, Sha256};

use super::{Facts, Invalid, Mode, OnRepeat, Rule, SameTime, debezium, order};

/// The first 128 bits of an id's SHA-256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IdHash(pub [u8; 16]);

impl IdHash {
    pub fn of(id: &[u8]) -> Self {
        Self(first_half(&Sha256::digest(id).into()))
    }
}

/// The first 128 bits of a content hash, which is what decisions compare.
pub type Content = [u8; 16];

/// What is remembered of an id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// That of the last event forwarded. `None` after a tombstone.
    pub content: Option<Content>,
    /// That of the last event forwarded, or of a later repeat.
    pub time_ns: i128,
    /// Like the time, for a rule that has an order. A preset keeps its state here. Otherwise it is empty.
    pub position: Box<[u8]>,
    pub expires_ms: i64,
}

impl Stored {
    /// Earlier than any event's time. It is the least that the store's 80 bits hold.
    pub const NO_TIME: i128 = -(1 << 79);
    /// The expiry of a record that is kept for good: the last millisecond of the year 5999.
    pub const NEVER: i64 = 127_174_492_799_999;

    pub fn new(hash: Option<&[u8; 32]>, time_ns: i128, expires_ms: i64) -> Self {
        Self { content: hash.map(first_half), time_ns, position: Box::default(), expires_ms }
    }

    pub fn is_live_at(&self, now_ms: i64) -> bool {
        now_ms < self.expires_ms
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    Proceed,
    Ignore,
    DeadLetter,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proceed => "proceed",
            Self::Ignore => "ignore",
            Self::DeadLetter => "dead_letter",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    NoPreviousData,
    NewerData,
    Tombstone,
    Forced,
    SameData,
    StaleData,
    Invalid,
}

impl Reason {
    /// In the order of their discriminants, so `reason as usize` indexes a table of them.
    pub const ALL: [Self; 7] = [
        Self::NoPreviousData,
        Self::NewerData,
        Self::Tombstone,
        Self::Forced,
        Self::SameData,
        Self::StaleData,
        Self::Invalid,
    ];

    pub fn action(self) -> Action {
        match self {
            Self::NoPreviousData | Self::NewerData | Self::Tombstone | Self::Forced => Action::Proceed,
            Self::SameData | Self::StaleData => Action::Ignore,
            Self::Invalid => Action::DeadLetter,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NoPreviousData => "NoPreviousData",
            Self::NewerData => "NewerData",
            Self::Tombstone => "Tombstone",
            Self::Forced => "Forced",
            Self::SameData => "SameData",
            Self::StaleData => "StaleData",
            Self::Invalid => "Invalid",
        }
    }
}

/// What a decision depends on, besides the event.
#[derive(Debug, Default)]
pub struct Situation {
    /// The id's record, unless that has expired.
    pub stored: Option<Stored>,
    /// The brokers' time.
    pub now_ms: i64,
    /// The id's new expiry, if the event proceeds.
    pub expires_ms: i64,
    /// Set for `resend`: the event proceeds whatever is stored.
    pub is_forced: bool,
    /// Tells the partitions of all inputs apart.
    pub input_partition: u32,
    /// For a preset: whether the table's rows are spread over partitions, shards or output partitions.
    pub has_several_partitions: bool,
    /// For a preset: the table's last truncate.
    pub truncate: Option<Stored>,
    /// For a preset: how far the changes from the event's input partition to this shard have come.
    pub head: Option<Stored>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Decision {
    pub reason: Reason,
    /// The id's new record. An event that proceeds always has one, and an ignored event may.
    pub stored: Option<Stored>,
    /// Other content at an equal time, which is likely a lost update.
    pub same_time_conflict: bool,
    /// The new [`Situation::head`], if the event moves it.
    pub head: Option<Stored>,
}

impl Decision {
    #[inline]
    pub(super) fn new(reason: Reason, stored: Option<Stored>) -> Self {
        Self { reason, stored, same_time_conflict: false, head: None }
    }
}

impl Rule {
    #[inline]
    pub fn decide(&self, facts: &Facts, situation: Situation) -> Result<Decision, Invalid> {
        if let (Some(preset), Some(change)) = (self.settings().preset, &facts.change) {
            return debezium::decide(preset, change, facts.hash.as_ref(), situation);
        }
        let mut event = Stored::new(facts.hash.as_ref(), facts.time_ns, situation.expires_ms);
        let mut ordering =
            situation.stored.as_ref().map_or(Greater, |stored| event.time_ns.cmp(&stored.time_ns));
        if !self.plan.order.is_empty() {
            event.position.clone_from(&facts.order);
            if let Some(stored) = &situation.stored {
                if !situation.is_forced {
                    order::check_comparable(&self.plan.order, &event.position, &stored.position)?;
                }
                ordering = event.position.cmp(&stored.position);
            }
        }
        let settings = self.settings();
        let is_versioned = settings.mode == Mode::Versioned;
        let proceed_if = |is_newer| if is_newer { Reason::NewerData } else { Reason::StaleData };
        let mut same_time_conflict = false;
        let reason = match situation.stored.as_ref().map(|stored| stored.content) {
            _ if situation.is_forced => Reason::Forced,
            _ if event.content.is_none() => Reason::Tombstone,
            None => Reason::NoPreviousData,
            Some(None) => proceed_if(!is_versioned || ordering != Less),
            Some(content) if content == event.content => Reason::SameData,
            Some(_) if is_versioned && ordering == Equal => {
                same_time_conflict = true;
                proceed_if(settings.same_time == SameTime::Proceed)
            }
            Some(_) => proceed_if(is_versioned && ordering == Greater),
        };
        let stored = match (reason, situation.stored) {
            (Reason::SameData, Some(stored)) => {
                event.expires_ms = stored.expires_ms;
                (ordering == Greater && settings.on_repeat == OnRepeat::Advance).then_some(event)
            }
            (Reason::StaleData, _) => None,
            // A tombstone or a forced event may be older. The stored time never goes back.
            (_, Some(stored)) if ordering == Less => {
                Some(Stored { content: event.content, expires_ms: event.expires_ms, ..stored })
            }
            _ => Some(event),
        };
        Ok(Decision { same_time_conflict, ..Decision::new(reason, stored) })
    }
}

fn first_half(hash: &[u8; 32]) -> [u8; 16] {
    std::array::from_fn(|index| hash[index])
}
