//! Applies the compiled rule to one record.

use std::sync::Arc;

use super::debezium::{self, Change};
use super::parsed::Parsed;
use super::plan::{Location, Part, Plan};
use super::recognition::Recogniser;
use super::{IdHash, Invalid, Root, RuleSettings, Stored, Tombstones, content, event_time, id, order};
use crate::event::json::Canonical;
use crate::event::schema::{SchemaFrame, SchemaSource};
use crate::event::{Headers, Record, is_bare_tombstone};

/// The limit on [`Record::size`].
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// The `rule.*` settings, checked and compiled. Threads share it.
#[derive(Clone, Debug)]
pub struct Rule {
    settings: RuleSettings,
    pub(super) plan: Plan,
    recogniser: Arc<Recogniser>,
}

/// Buffers that one thread reuses from record to record.
#[derive(Debug, Default)]
pub struct Scratch {
    canonical: Canonical,
}

/// What a decision needs to know of an event, besides its id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    /// `Stored::NO_TIME` for a tombstone, and where the rule needs no time.
    pub time_ns: i128,
    /// The content's SHA-256. `None` for a tombstone.
    pub hash: Option<[u8; 32]>,
    /// Bytes that compare as `rule.order` says. Empty without that setting, and for a tombstone.
    pub order: Box<[u8]>,
    /// Under a preset, this stands for the time and the order, and `hash` is that of the row after the change.
    pub change: Option<Box<Change>>,
}

impl Default for Facts {
    /// A tombstone's.
    fn default() -> Self {
        Self { time_ns: Stored::NO_TIME, hash: None, order: Box::default(), change: None }
    }
}

impl Rule {
    /// The error names the setting that is wrong.
    pub fn compile(settings: &RuleSettings) -> Result<Self, String> {
        Ok(Self {
            settings: settings.clone(),
            plan: Plan::compile(settings)?,
            recogniser: Recogniser::new(None).into(),
        })
    }

    /// Makes the rule decode what is in a schema registry's framing. [`Self::read`] can then fail with an
    /// error that [`Invalid::is_waiting`], which must never become a dead letter.
    pub fn with_schemas(mut self, schemas: Option<Arc<dyn SchemaSource>>) -> Self {
        self.recogniser = Recogniser::new(schemas.clone()).into();
        self.plan.set_schemas(schemas);
        self
    }

    pub fn schemas(&self) -> Option<Arc<dyn SchemaSource>> {
        self.plan.value.schemas.clone()
    }

    pub fn recogniser(&self) -> &Recogniser {
        &self.recogniser
    }

    pub fn settings(&self) -> &RuleSettings {
        &self.settings
    }

    /// The width of [`Stored::position`].
    pub fn position_bytes(&self) -> usize {
        if self.settings.preset.is_some() { debezium::ROW_BYTES } else { order::width(&self.plan.order) }
    }

    /// The parts of a [`Stored::position`], as people read them.
    pub fn describe_position(&self, position: &[u8]) -> Vec<String> {
        match self.settings.preset {
            Some(preset) => Vec::from_iter(debezium::describe(preset, position)),
            None => order::describe(position),
        }
    }

    /// Under a preset, the ids of the two records in the event's shard that its decision also needs:
    /// [`Situation::truncate`](super::Situation::truncate) and [`Situation::head`](super::Situation::head).
    #[inline]
    pub fn shared_ids(&self, input_partition: u32) -> Option<[IdHash; 2]> {
        self.settings.preset.map(|_| debezium::shared_ids(input_partition))
    }

    /// Appends the record's id to `ids`. An invalid record appends nothing.
    pub fn read(
        &self,
        record: &Record,
        now_ms: i64,
        scratch: &mut Scratch,
        ids: &mut Vec<u8>,
    ) -> Result<Facts, Invalid> {
        if record.size() > MAX_RECORD_BYTES || record.headers.stand_in_for().is_some() {
            let size = record.full_size();
            let message = format!("The record has {size} bytes, over the limit of {MAX_RECORD_BYTES}");
            return Err(Invalid::new("too-large", message));
        }
        if record.headers.were_too_many() {
            return Err(Invalid::new(
                "too-large",
                format!("The record has over {} headers", Headers::MAX_COUNT),
            ));
        }
        if is_bare_tombstone(record) && self.plan.debezium.is_none() {
            self.append_tombstone_id(record, ids)?;
            return Ok(Facts::default());
        }
        let start = ids.len();
        // A large record gets a buffer of its own, since the shared one would grow by copying and stay large.
        let mut own = (record.size() > Record::LARGE_BYTES).then(|| Canonical::with_capacity(record.size()));
        self.read_event(record, now_ms, own.as_mut().unwrap_or(&mut scratch.canonical), ids)
            .inspect_err(|_| ids.truncate(start))
            .map_err(|invalid| self.recogniser.explain(invalid, record, &self.settings))
    }

    #[inline]
    fn read_event(
        &self,
        record: &Record,
        now_ms: i64,
        out: &mut Canonical,
        ids: &mut Vec<u8>,
    ) -> Result<Facts, Invalid> {
        let mut parsed = Parsed::new(record);
        parsed.read(&self.plan, out)?;
        if let Some(envelope) = &self.plan.debezium {
            return envelope.read(&parsed, out, ids);
        }
        id::append(&self.plan.id, &parsed, ids)?;
        let mut time_ns = Stored::NO_TIME;
        if let Some(part) = &self.plan.time {
            time_ns = event_time::read(part, self.settings.time_format, self.plan.zone.as_ref(), &parsed)?;
            if let Some(max_future_ns) = self.plan.max_future_ns {
                event_time::check_not_ahead(part, time_ns, now_ms, max_future_ns)?;
            }
        }
        let order = if self.plan.order.is_empty() {
            Box::default()
        } else {
            order::read(&self.plan, &parsed, now_ms)?
        };
        Ok(Facts { time_ns, hash: Some(content::hash(&self.plan, &parsed, out)?), order, change: None })
    }

    fn append_tombstone_id(&self, record: &Record, ids: &mut Vec<u8>) -> Result<(), Invalid> {
        let key = self.tombstone_key(record)?;
        let is_framed = self.plan.key.schemas.is_some()
            && !matches!(SchemaFrame::find(record.headers.get(SchemaFrame::KEY_HEADER), key), Ok(None));
        if !self.plan.id_reads_key {
            if is_framed && !matches!(self.plan.id[..], [Part { location: Location::Key, .. }]) {
                return Err(framed_key_is_no_id());
            }
            return id::check_length(key).map(|()| ids.extend_from_slice(key));
        }
        let start = ids.len();
        let mut parsed = Parsed::new(record);
        parsed.read(&self.plan, &mut Canonical::default())?;
        if is_framed && self.plan.id.iter().any(|part| falls_back_to_whole_key(part, &parsed)) {
            return Err(framed_key_is_no_id());
        }
        id::append(&self.plan.id, &parsed, ids).inspect_err(|_| ids.truncate(start))
    }

    fn tombstone_key<'a>(&self, record: &Record<'a>) -> Result<&'a [u8], Invalid> {
        let message = match (self.settings.tombstones, record.key) {
            (Tombstones::Forward, Some(key @ [_, ..])) => return Ok(key),
            (Tombstones::Forward, _) => {
                "Missing required key: rule.tombstones takes a tombstone's id from its key"
            }
            (Tombstones::Invalid, _) => {
                "Missing required CloudEvent.Subject: the record is a bare tombstone. \
                 If the topic's key is the id, set rule.tombstones = \"forward\""
            }
        };
        Err(Invalid::new("tombstone", message))
    }
}

/// Whether the key's bytes, or a decoded key that is a record, stand in for a selector outside the key.
fn falls_back_to_whole_key(part: &Part, parsed: &Parsed) -> bool {
    let Some(chosen) = parsed.choose(part.alternatives()) else { return false };
    let is_whole_key = match chosen.location {
        Location::Key => true,
        Location::Whole(Root::Key) => parsed.value_of(chosen).is_some_and(|key| key.text().is_none()),
        _ => false,
    };
    let mut passed = part.alternatives().iter().take_while(|part| !std::ptr::eq(*part, chosen));
    is_whole_key && passed.any(|part| !matches!(part.location, Location::Slot(Root::Key, _)))
}

/// Under another id than its row's, a tombstone would not clear the stored content, and the gate would
/// ignore the row when it is created again.
#[cold]
fn framed_key_is_no_id() -> Invalid {
    Invalid::new(
        "tombstone",
        "The tombstone's key is in a schema registry's framing, so it does not equal the id of its row. \
         Point at the id within the key: set rule.id to key:/FIELD, or add that as an alternative",
    )
}
