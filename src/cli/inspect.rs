//! `inspect`: what the gate knows of one id.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fmt;

use serde::Serialize;

use super::component::{Component, now_ms};
use super::output::printable;
use super::{Failure, Outcome, Output, Settings, progress};
use crate::component::changelog;
use crate::engine::{Fault, Partition, Topic};
use crate::event::{millis_text, time_text};
use crate::gate::kept::{self, Kept};
use crate::kafka::Cluster;
use crate::rule::id_text;
use crate::store::changelog::Entry;

/// A hot id can have millions.
const MAX_IGNORES: usize = 1000;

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

#[derive(Default, Serialize)]
struct Report<'a> {
    #[serde(skip)]
    bytes: &'a [u8],
    id: Cow<'a, str>,
    /// Whether the id has a live record.
    found: bool,
    #[serde(flatten)]
    last: Option<Last>,
    /// The latest of `ignore_count`, oldest first.
    ignores: Vec<Ignore>,
    ignore_count: usize,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Last {
    Forwarded(Forward),
    Expired(Forward),
    Forgotten { commit_time: String },
}

#[derive(Serialize)]
struct Forward {
    reason: &'static str,
    event_time: Option<String>,
    hash: Option<String>,
    commit_time: String,
    expires: String,
    partition: u32,
    offset: i64,
}

#[derive(Serialize)]
struct Ignore {
    reason: String,
    commit_time: String,
    partition: u32,
    offset: i64,
}

/// Reads the id's home partitions, so it needs neither a running gate nor its disks.
pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let component = Component::find(settings)?;
    let Component { cluster, meta } = &component;
    let id = &*id_text::parse(args.id.as_encoded_bytes());
    let mut report = Report { bytes: id, id: id_text::for_json(id), ..Report::default() };
    report.last =
        last_entries(&component, [id])?.remove(id).map(|(commit_ms, entry)| Last::new(entry, commit_ms));
    report.found = matches!(report.last, Some(Last::Forwarded(_)));
    let homes = meta.placement.homes(id, meta.shards).map(|shard| Topic::Ignored.at(shard));
    report.add_ignores(cluster, &Vec::from_iter(homes))?;
    output.report(&report, &report)?;
    if report.found { Ok(()) } else { Err(Failure::NoRecord) }
}

/// [`changelog::last_entries`], with a progress bar.
pub fn last_entries<'a>(
    Component { cluster, meta }: &Component,
    ids: impl IntoIterator<Item = &'a [u8]>,
) -> Result<HashMap<&'a [u8], (i64, Entry)>, Fault> {
    let bar = progress::records("Searching", Some(0));
    changelog::last_entries(cluster, meta, ids, |searched, all| {
        bar.set_length(all);
        bar.set_position(searched);
    })
}

impl Last {
    fn new(entry: Entry, commit_ms: i64) -> Self {
        let commit_time = millis_text(commit_ms);
        let Entry::Forwarded(event) = entry else { return Self::Forgotten { commit_time } };
        let forward = Forward {
            reason: event.reason.name(),
            event_time: time_text(event.time_ns),
            hash: event.hash.map(|hash| hash.iter().map(|byte| format!("{byte:02x}")).collect()),
            commit_time,
            expires: millis_text(event.expires_ms),
            partition: event.partition,
            offset: event.offset,
        };
        if entry.stored().live_at(now_ms()).is_some() {
            Self::Forwarded(forward)
        } else {
            Self::Expired(forward)
        }
    }
}

impl Report<'_> {
    fn add_ignores(&mut self, cluster: &Cluster, places: &[Partition]) -> Result<(), Fault> {
        let stretches = cluster.held(places)?;
        let (bar, mut latest) = (progress::over("Reading ignores", &stretches), VecDeque::new());
        cluster.scan(&stretches, |_, _, record| {
            bar.inc(1);
            if record.headers.get(kept::ID) == Some(self.bytes)
                && let Some(ignored) = Kept::read(record)
            {
                self.ignore_count += 1;
                if latest.len() == MAX_IGNORES {
                    latest.pop_front();
                }
                latest.push_back(Ignore {
                    reason: ignored.text(kept::REASON),
                    commit_time: millis_text(record.timestamp_ms),
                    partition: ignored.origin.partition,
                    offset: ignored.origin.offset,
                });
            }
            Ok::<_, Fault>(())
        })?;
        self.ignores = latest.into();
        Ok(())
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = id_text::for_terminal(self.bytes);
        match &self.last {
            Some(Last::Forwarded(forward)) => write!(f, "{id} was forwarded.{forward}"),
            Some(Last::Expired(forward)) => {
                write!(f, "{id} has no record: it has expired, and the next event proceeds.{forward}")
            }
            Some(Last::Forgotten { commit_time }) => {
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
                "\nNo ignores are kept for it. Repeats are kept only with output.keep_ignored = all."
            ),
            (shown, all) if shown < all => write!(f, "\nIgnored, the last {shown} of {all}:"),
            _ => write!(f, "\nIgnored:"),
        }?;
        self.ignores.iter().try_for_each(|Ignore { reason, commit_time, partition, offset }| {
            write!(f, "\n  {commit_time}  {:<9}  {partition}:{offset}", printable(reason))
        })
    }
}

impl fmt::Display for Forward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [
            ("reason", self.reason),
            ("event time", self.event_time.as_deref().unwrap_or("none")),
            ("hash", self.hash.as_deref().unwrap_or("none, cleared by a tombstone")),
            ("committed", &self.commit_time),
            ("expires", &self.expires),
            ("source", &format!("{}:{}", self.partition, self.offset)),
        ];
        rows.iter().try_for_each(|(name, value)| write!(f, "\n  {name:<10}  {value}"))
    }
}
