//! `forget`: lets the next event of an id proceed.

use std::collections::HashSet;
use std::ffi::OsString;

use serde_json::json;

use super::component::Component;
use super::inspect::last_entries;
use super::request::{Sent, layout_for_requests};
use super::{Failure, Outcome, Output, Settings};
use crate::component::requests::Sender;
use crate::gate::reroute::Request;
use crate::rule::{MAX_ID_BYTES, id_text};

const EXAMPLE: &str = "\
Example:
  dedup-gate forget order-1042 order-1043 -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The ids, as `dry-run` prints them
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<OsString>,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let given = Vec::from_iter(args.ids.iter().map(|id| id_text::parse(id.as_encoded_bytes())));
    let mut seen = HashSet::new();
    let ids = Vec::from_iter(given.iter().map(Vec::as_slice).filter(|id| seen.insert(*id)));
    if ids.iter().any(|id| id.is_empty()) {
        return Err(Failure::usage("an id cannot be empty"));
    }
    let mut component = Component::find(settings)?;
    let layout = layout_for_requests(&mut component)?;
    let Component { cluster, meta } = &component;
    let entries = last_entries(&component, ids.iter().copied())?;
    let mut sender = Sender::new(cluster, &layout)?;
    let now_ms = sender.broker_time_ms()?;
    let had_record =
        |id: &[u8]| entries.get(id).is_some_and(|(_, entry)| entry.stored().live_at(now_ms).is_some());

    // Also those without a record, since the gate may be about to commit one.
    let possible = ids.iter().filter(|id| id.len() <= MAX_ID_BYTES);
    sender
        .send(possible.flat_map(|id| {
            meta.placement.homes(id, meta.shards).map(|shard| (shard, Request::forget(id)))
        }))?;
    let count = ids.iter().filter(|id| had_record(id)).count() as u64;
    let answer = Sent { count, noun: "id", done: "forgotten" }.await_gate(&component)?;

    let (mut object, mut text) = (answer.json(), String::new());
    object["ids"] =
        ids.iter().map(|id| json!({ "id": id_text::for_json(id), "found": had_record(id) })).collect();
    for id in ids {
        text += &format!(
            "{} had {} record.\n",
            id_text::for_terminal(id),
            if had_record(id) { "a" } else { "no" }
        );
    }
    output.report(&object, format_args!("{text}{answer}"))
}
