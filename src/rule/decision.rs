//! The decision table.

use sha2::{Digest, Sha256};

use super::{Facts, Mode, Rule, SameTime};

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

/// What is remembered of the last event forwarded for an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    /// `None` after a tombstone.
    pub content: Option<Content>,
    pub time_ns: i128,
    pub expires_ms: i64,
}

impl Stored {
    /// Earlier than any event's time. It is the least that the store's 80 bits hold.
    pub const NO_TIME: i128 = -(1 << 79);

    pub fn new(hash: Option<&[u8; 32]>, time_ns: i128, expires_ms: i64) -> Self {
        Self { content: hash.map(first_half), time_ns, expires_ms }
    }

    pub fn live_at(self, now_ms: i64) -> Option<Self> {
        (now_ms < self.expires_ms).then_some(self)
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub reason: Reason,
    /// The time to store if the event proceeds.
    pub time_ns: i128,
    /// Other content at an equal time, which is likely a lost update.
    pub same_time_conflict: bool,
}

impl Decision {
    /// Proceeds whatever is stored. The stored time never goes back.
    pub fn forced(facts: &Facts, stored: Option<Stored>) -> Self {
        let time_ns = stored.map_or(facts.time_ns, |stored| stored.time_ns.max(facts.time_ns));
        Self { reason: Reason::Forced, time_ns, same_time_conflict: false }
    }
}

impl Rule {
    /// `stored` is the id's record unless that has expired.
    #[inline]
    pub fn decide(&self, facts: &Facts, stored: Option<Stored>) -> Decision {
        let plain = |reason| Decision { reason, time_ns: facts.time_ns, same_time_conflict: false };
        let Some(hash) = &facts.hash else {
            return Decision { reason: Reason::Tombstone, ..Decision::forced(facts, stored) };
        };
        let Some(stored) = stored else { return plain(Reason::NoPreviousData) };
        let proceed_if = |newer| plain(if newer { Reason::NewerData } else { Reason::StaleData });
        let versioned = self.settings().mode == Mode::Versioned;
        match stored.content {
            None => proceed_if(!versioned || facts.time_ns >= stored.time_ns),
            Some(content) if content == first_half(hash) => plain(Reason::SameData),
            Some(_) if versioned && facts.time_ns == stored.time_ns => Decision {
                same_time_conflict: true,
                ..proceed_if(self.settings().same_time == SameTime::Proceed)
            },
            Some(_) => proceed_if(versioned && facts.time_ns > stored.time_ns),
        }
    }
}

fn first_half(hash: &[u8; 32]) -> [u8; 16] {
    std::array::from_fn(|index| hash[index])
}
