//! Reads Debezium's envelope through ordinary selectors, with or without the JSON converter's `payload` around it.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::key;
use super::position::{LogPosition, Moment};
use super::table::TRUNCATE_ID;
use crate::event::json::Canonical;
use crate::event::{Field, excerpt};
use crate::rule::parsed::Parsed;
use crate::rule::plan::{Part, Plan};
use crate::rule::{Content, Facts, Invalid, Preset, Root, content, id};

const SETTING: &str = "rule.preset";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    Create = 0,
    Update = 1,
    Delete = 2,
    /// A row of a snapshot.
    Read = 3,
    Truncate = 4,
    #[default]
    Tombstone = 5,
}

/// What a decision needs of one record, besides the hash of its `after`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    pub(super) operation: Operation,
    /// A tombstone has none, and a read may have no position.
    pub(super) moment: Moment,
    /// For a create in PostgreSQL: where the transaction before this change's own committed.
    pub(super) previous_commit: LogPosition,
    /// Orders the changes at one position.
    pub(super) index: u32,
    /// The same for a change and its resend. Only reads, and connectors that share positions, have one.
    pub(super) fingerprint: u64,
    /// The hash of `before`, for MySQL.
    pub(super) before: Option<Content>,
    /// Whether the row's next change can be identical: a MongoDB transaction can replace a document twice.
    pub(super) can_recur: bool,
}

/// Where the envelope's members are.
#[derive(Clone, Debug)]
pub struct Envelope {
    pub preset: Preset,
    key: Part,
    payload: Part,
    op: Part,
    before: Part,
    after: Part,
    patch: Part,
    transaction_number: Part,
    sent_ms: Part,
    connector: Part,
    snapshot: Part,
    source_ms: Part,
    source_us: Part,
    /// The members of `source` that make the position.
    position: Vec<Part>,
}

fn position_members(preset: Preset) -> &'static [&'static str] {
    match preset {
        Preset::Postgres => &["lsn", "sequence"],
        Preset::Mysql => &["file", "pos", "row"],
        Preset::Sqlserver => &["commit_lsn", "change_lsn", "event_serial_no"],
        Preset::Mongodb => &["ts_ms", "ord"],
    }
}

impl Envelope {
    pub fn compile(preset: Preset, plan: &mut Plan) -> Result<Self, String> {
        let (key, payload) = (plan.part(SETTING, "key:")?, plan.part(SETTING, "value:/payload")?);
        let mut member = |path: &str| plan.part(SETTING, &format!("value:/{path} | value:/payload/{path}"));
        let position = position_members(preset).iter().map(|name| member(&format!("source/{name}")));
        Ok(Self {
            position: position.collect::<Result<_, _>>()?,
            preset,
            key,
            payload,
            op: member("op")?,
            before: member("before")?,
            after: member("after")?,
            patch: member("updateDescription")?,
            transaction_number: member("source/txnNumber")?,
            sent_ms: member("ts_ms")?,
            connector: member("source/connector")?,
            snapshot: member("source/snapshot")?,
            source_ms: member("source/ts_ms")?,
            source_us: member("source/ts_us")?,
        })
    }

    /// After an error, `ids` may hold a part of the id.
    pub fn read(&self, parsed: &Parsed, out: &mut Canonical, ids: &mut Vec<u8>) -> Result<Facts, Invalid> {
        let operation = self.operation(parsed)?;
        self.append_id(operation, parsed, ids)?;
        let mut change = Box::new(Change { operation, ..Change::default() });
        let mut hash = None;
        if operation != Operation::Tombstone {
            self.locate(parsed, &mut change)?;
            hash = content::hash_of(&self.after, parsed, out)?;
            self.take_fingerprint(parsed, hash, out, &mut change)?;
        }
        Ok(Facts { hash, change: Some(change), ..Facts::default() })
    }

    fn operation(&self, parsed: &Parsed) -> Result<Operation, Invalid> {
        let Some(op) = text(parsed, &self.op) else {
            // With schemas on, some converters wrap a tombstone's null too.
            let is_wrapped_null = parsed.get(&self.payload.location).is_some_and(Field::is_null);
            if is_wrapped_null || parsed.payload(Root::Value).whole().is_none() {
                return Ok(Operation::Tombstone);
            }
            return Err(match parsed.opaque_root(&self.op) {
                Some(root) => parsed.not_json("Cannot read Debezium's envelope", root),
                None => not_debezium(
                    "The record has no op. A preset needs Debezium's whole envelope, so apply transformations \
                     such as ExtractNewRecordState after the gate",
                ),
            });
        };
        // The ReadToInsertEvent transformation turns reads into creates.
        let is_from_snapshot = || text(parsed, &self.snapshot).is_some_and(|snapshot| *snapshot != *b"false");
        match &*op {
            b"c" if is_from_snapshot() => Ok(Operation::Read),
            b"c" => Ok(Operation::Create),
            b"u" => Ok(Operation::Update),
            b"d" => Ok(Operation::Delete),
            b"r" => Ok(Operation::Read),
            b"t" => Ok(Operation::Truncate),
            _ => Err(not_debezium(format!("The op {} is no change to a table", excerpt(&op)))),
        }
    }

    fn append_id(&self, operation: Operation, parsed: &Parsed, ids: &mut Vec<u8>) -> Result<(), Invalid> {
        let start = ids.len();
        if operation == Operation::Truncate {
            ids.extend_from_slice(TRUNCATE_ID);
        } else if let Some(key) = parsed.value_of(&self.key) {
            key::append(key, ids);
        }
        if ids.len() == start {
            let message = "Missing required key: a preset takes the row's id from the record's key. \
                           Give the table a primary key, or name unique columns in the connector's message.key.columns";
            return Err(Invalid::new("missing-field", message));
        }
        id::check_length(&ids[start..])
    }

    fn locate(&self, parsed: &Parsed, change: &mut Change) -> Result<(), Invalid> {
        let is_read = change.operation == Operation::Read;
        let position = self.position(parsed, is_read).unwrap_or_default();
        if !position.is_known() && !is_read {
            return Err(self.without_position(parsed));
        }
        change.moment = Moment { position, time_us: self.time_us(parsed, is_read).unwrap_or(0) };
        if self.preset == Preset::Postgres && change.operation == Operation::Create {
            let sequence = text(parsed, &self.position[1]).unwrap_or_default();
            let first = sequence.split(|&byte| byte == b',').next().and_then(|first| lsns(first).next());
            change.previous_commit.major = first.unwrap_or(0);
        }
        let index = self.position.get(2).and_then(|part| decimal(&text(parsed, part)?)).unwrap_or(0) as u32;
        change.index = match self.preset.shares_positions() {
            true => index,
            // A key change is a delete and then a create.
            false => index << 1 | u32::from(change.operation != Operation::Delete),
        };
        Ok(())
    }

    fn time_us(&self, parsed: &Parsed, is_read: bool) -> Option<u64> {
        let time = |part| decimal(&text(parsed, part)?).filter(|&time| time > 0);
        // A resend gets a new `ts_ms` in the envelope, so only a read may fall back to that.
        let time_ms = time(&self.source_ms).or_else(|| time(&self.sent_ms).filter(|_| is_read))?;
        let microseconds = if self.preset == Preset::Postgres { time(&self.source_us) } else { None };
        time_ms.checked_mul(1000)?.checked_add(microseconds.unwrap_or(0) % 1000)
    }

    fn position(&self, parsed: &Parsed, is_read: bool) -> Option<LogPosition> {
        let member = |index: usize| text(parsed, &self.position[index]);
        let number = |index| decimal(&member(index)?).map(u128::from);
        let (major, minor) = match self.preset {
            // `sequence` holds the last commit's LSN and the current one. An incremental read has nothing else.
            Preset::Postgres if is_read => (lsns(&member(1).unwrap_or_default()).chain(number(0)).max()?, 0),
            Preset::Postgres => (number(0)?, 0),
            Preset::Mysql => (decimal(member(0)?.rsplit(|&byte| byte == b'.').next()?)?.into(), number(1)?),
            // A snapshot includes the whole of its last commit.
            Preset::Sqlserver if is_read => (sqlserver_lsn(&member(0)?)?, LogPosition::MAX_PART),
            Preset::Sqlserver => (sqlserver_lsn(&member(0)?)?, sqlserver_lsn(&member(1)?)?),
            // An initial snapshot's `ord` is -1.
            Preset::Mongodb => (number(0).filter(|&time_us| time_us > 0)?, number(1)?),
        };
        Some(LogPosition { major, minor })
    }

    fn take_fingerprint(
        &self,
        parsed: &Parsed,
        after: Option<[u8; 32]>,
        out: &mut Canonical,
        change: &mut Change,
    ) -> Result<(), Invalid> {
        let mut bytes = vec![change.operation as u8];
        match self.preset {
            _ if change.operation == Operation::Read => {
                let Moment { position, time_us } = change.moment;
                Moment { position, time_us: if position.is_known() { 0 } else { time_us } }
                    .encode(&mut bytes);
                bytes.extend(after.iter().flatten());
            }
            Preset::Mysql => {
                let before = content::hash_of(&self.before, parsed, out)?;
                change.before = before.and_then(|hash| hash.first_chunk().copied());
                bytes.extend(change.index.to_be_bytes());
                bytes.extend([before, after].iter().flatten().flatten());
            }
            // The connector looks an update's `after` up when it sends the update, so a resend's may differ.
            Preset::Mongodb => {
                let patch = content::hash_of(&self.patch, parsed, out)?;
                let is_replace = change.operation == Operation::Update && patch.is_none();
                change.can_recur = is_replace && text(parsed, &self.transaction_number).is_some();
                bytes.extend(patch.or(after).iter().flatten());
            }
            Preset::Postgres | Preset::Sqlserver => return Ok(()),
        }
        let digest = Sha256::digest(bytes);
        change.fingerprint = u64::from_be_bytes(std::array::from_fn(|index| digest[index]));
        Ok(())
    }

    #[cold]
    fn without_position(&self, parsed: &Parsed) -> Invalid {
        let members = position_members(self.preset).join(", ");
        let problem =
            format!("The change has no position that {} can read in source ({members})", self.preset.name());
        let fitting = text(parsed, &self.connector).and_then(|connector| Preset::for_connector(&connector));
        not_debezium(match fitting.filter(|&fitting| fitting != self.preset) {
            Some(fitting) => format!("{problem}. Its connector needs rule.preset = \"{}\"", fitting.name()),
            None => problem,
        })
    }
}

fn not_debezium(message: impl Into<String>) -> Invalid {
    Invalid::new("not-debezium", message)
}

fn text<'a>(parsed: &'a Parsed, part: &Part) -> Option<Cow<'a, [u8]>> {
    parsed.value_of(part)?.text()
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The numbers in PostgreSQL's `sequence`, such as `["22175280","22175216"]`.
fn lsns(sequence: &[u8]) -> impl Iterator<Item = u128> {
    sequence.split(|byte| !byte.is_ascii_digit()).filter_map(decimal).map(u128::from)
}

/// Such as `00000027:00000758:0009`.
fn sqlserver_lsn(text: &[u8]) -> Option<u128> {
    let mut parts = str::from_utf8(text).ok()?.split(':').map(|part| u32::from_str_radix(part, 16).ok());
    let (file, block, slot) = (parts.next()??, parts.next()??, u16::try_from(parts.next()??).ok()?);
    parts.next().is_none().then_some(u128::from(file) << 48 | u128::from(block) << 16 | u128::from(slot))
}
