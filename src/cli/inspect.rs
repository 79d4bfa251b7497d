//! `inspect`: what the gate knows of one id.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt;

use serde::Serialize;

use super::output::printable;
use super::{CliError, CliResult, Output, Settings, component, progress};
use crate::component::commands::inspect::{self, IdHistory, IgnoredEvent, LoggedEntry};
use crate::event::{millis_text, time_text};
use crate::gate::{NamedOrigin, Origin};
use crate::rule::{Reason, Rule, Stored, id_text};
use crate::store::changelog::Entry;

const EXAMPLE: &str = "\
Example:
  dedup-gate inspect order-1042 -b localhost:9092 --component orders

Exits with 3 when the id has no record.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The id, as `dry-run` prints it
    pub id: OsString,
}

#[derive(Serialize)]
struct IdReport<'a> {
    #[serde(skip)]
    bytes: &'a [u8],
    id: Cow<'a, str>,
    /// Whether the id has a live record.
    found: bool,
    #[serde(flatten)]
    last: Option<LastEntry>,
    /// The latest of `ignore_count`, oldest first.
    ignores: Vec<IgnoreRow>,
    ignore_count: usize,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum LastEntry {
    Forwarded(ForwardedEvent),
    Expired(ForwardedEvent),
    Forgotten { commit_time: String },
}

#[derive(Serialize)]
struct ForwardedEvent {
    reason: &'static str,
    event_time: Option<String>,
    /// The time of the latest repeat, if that has raised the stored time.
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat_time: Option<String>,
    /// The parts of `rule.order`, and those of the latest repeat if that has raised them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    order: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    repeat_order: Vec<String>,
    hash: Option<String>,
    commit_time: String,
    expires: String,
    #[serde(flatten)]
    origin: NamedOrigin,
}

#[derive(Serialize)]
struct IgnoreRow {
    reason: String,
    commit_time: String,
    #[serde(flatten)]
    origin: NamedOrigin,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let (cluster, meta) = component::find(settings)?;
    let id = &*id_text::parse(args.id.as_encoded_bytes());
    let IdHistory { last, ignores, ignore_count } = inspect::run(&cluster, &meta, id, &progress::steps())?;
    let rule = Rule::compile(&meta.rule).map_err(CliError::Usage)?;
    let last = last.map(|last| LastEntry::new(last, &rule, &meta.input_names()));
    let found = matches!(last, Some(LastEntry::Forwarded(_)));
    let row = |IgnoredEvent { reason, commit_ms, origin }| IgnoreRow {
        reason,
        commit_time: millis_text(commit_ms),
        origin,
    };
    let ignores = ignores.into_iter().map(row).collect();
    let report = IdReport { bytes: id, id: id_text::for_json(id), found, last, ignores, ignore_count };
    output.report(&report, &report)?;
    if found { Ok(()) } else { Err(CliError::NoRecord) }
}

impl LastEntry {
    fn new(
        LoggedEntry { entry, commit_ms, update }: LoggedEntry,
        rule: &Rule,
        input_names: &[String],
    ) -> Self {
        let commit_time = millis_text(commit_ms);
        let Entry::Forwarded(event) = &entry else { return Self::Forgotten { commit_time } };
        let repeat = update.as_ref().map(Stored::from);
        let order = rule.describe_position(&event.position);
        let repeat_order =
            repeat.as_ref().map(|it| rule.describe_position(&it.position)).filter(|it| *it != order);
        let forward = ForwardedEvent {
            reason: event.reason.name(),
            event_time: time_text(event.time_ns),
            repeat_time: repeat.filter(|it| it.time_ns > event.time_ns).and_then(|it| time_text(it.time_ns)),
            order,
            repeat_order: repeat_order.unwrap_or_default(),
            hash: event.hash.map(|hash| hash.iter().map(|byte| format!("{byte:02x}")).collect()),
            commit_time,
            expires: millis_text(event.expires_ms),
            origin: Origin::from_stored(event.partition, event.offset).named(input_names),
        };
        if entry.stored().is_live_at(component::now_ms()) {
            Self::Forwarded(forward)
        } else {
            Self::Expired(forward)
        }
    }
}

impl fmt::Display for IdReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = id_text::for_terminal(self.bytes);
        match &self.last {
            Some(LastEntry::Forwarded(forward)) => write!(f, "{id} was forwarded.{forward}"),
            Some(LastEntry::Expired(forward)) => {
                write!(f, "{id} has no record: it has expired, and the next event proceeds.{forward}")
            }
            Some(LastEntry::Forgotten { commit_time }) => {
                write!(
                    f,
                    "{id} has no record: it was forgotten at {commit_time}, and the next event proceeds."
                )
            }
            None => write!(
                f,
                "{id} has no record. If it was sent, look at the lag and at `dedup-gate dead-letters list`."
            ),
        }?;
        match (self.ignores.len(), self.ignore_count) {
            (_, 0) => write!(
                f,
                "\nThe ignored topic has no event of this id. Repeats are kept only with output.keep_ignored = all."
            ),
            (shown, all) if shown < all => write!(f, "\nIgnored, the last {shown} of {all}:"),
            _ => write!(f, "\nIgnored:"),
        }?;
        self.ignores.iter().try_for_each(|IgnoreRow { reason, commit_time, origin }| {
            write!(f, "\n  {commit_time}  {:<9}  {origin}", printable(reason))
        })
    }
}

impl fmt::Display for ForwardedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |parts: &[String]| (!parts.is_empty()).then(|| printable(&parts.join(", ")).into_owned());
        let (order, repeat_order) = (list(&self.order), list(&self.repeat_order));
        let source = self.origin.to_string();
        let no_hash =
            if self.reason == Reason::Tombstone.name() { "none, cleared by a tombstone" } else { "none" };
        let rows = [
            ("reason", Some(self.reason)),
            ("event time", self.event_time.as_deref().or(order.is_none().then_some("none"))),
            ("order", order.as_deref()),
            ("hash", self.hash.as_deref().or(Some(no_hash))),
            ("committed", Some(&self.commit_time)),
            ("expires", Some(&self.expires)),
            ("source", Some(&source)),
            ("repeated", self.repeat_time.as_deref().or(repeat_order.as_deref())),
        ];
        rows.iter()
            .try_for_each(|(name, value)| value.map_or(Ok(()), |value| write!(f, "\n  {name:<10}  {value}")))
    }
}
