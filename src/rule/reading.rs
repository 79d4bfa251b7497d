//! Applies the compiled rule to one record.

use super::RuleSettings;
use crate::event::Record;

/// The `rule.*` settings, checked and compiled. Threads share it.
#[derive(Clone, Debug)]
pub struct Rule {
    settings: RuleSettings,
}

/// Buffers that one thread reuses from record to record.
#[derive(Debug, Default)]
pub struct Scratch {}

/// What a decision needs to know of an event, besides its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    /// `Stored::NO_TIME` for a tombstone, and where the rule needs no time.
    pub time_ns: i128,
    /// The content's SHA-256. `None` for a tombstone.
    pub hash: Option<[u8; 32]>,
}

/// Why a record cannot be decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    /// One of a few fixed words, such as `missing-subject`, to group by.
    pub code: &'static str,
    pub message: String,
}

impl Rule {
    /// The error names the setting that is wrong.
    pub fn compile(settings: &RuleSettings) -> Result<Self, String> {
        Ok(Self { settings: settings.clone() })
    }

    pub fn settings(&self) -> &RuleSettings {
        &self.settings
    }

    /// Appends the record's id to `ids`. An invalid record appends nothing.
    pub fn read(
        &self,
        _record: &Record,
        _now_ms: i64,
        _scratch: &mut Scratch,
        _ids: &mut Vec<u8>,
    ) -> Result<Facts, Invalid> {
        unimplemented!()
    }
}
