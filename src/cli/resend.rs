//! `resend`: forwards input records whatever the state.

use std::collections::BTreeSet;

use anyhow::anyhow;

use super::component::Component;
use super::request::{Sent, layout_for_requests};
use super::{Failure, Outcome, Output, Settings};
use crate::component::requests::Sender;
use crate::engine::{Chunk, Fault, Topic};
use crate::gate::Origin;
use crate::gate::reroute::{Kind, Request};
use crate::kafka::Cluster;
use crate::rule::{Rule, Scratch};

/// Records closer than this are fetched in one pass.
const NEAR: i64 = 10_000;

const EXAMPLE: &str = "\
Example:
  dedup-gate resend 3:18250 3:18251 -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where the records stand in the input topic, as `inspect` prints it
    #[arg(required = true, value_name = "PARTITION:OFFSET", value_parser = parse_origin)]
    pub records: Vec<Origin>,
}

/// Sends nothing unless every record can be forwarded.
pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let mut component = Component::find(settings)?;
    let layout = layout_for_requests(&mut component)?;
    let Component { cluster, meta } = &component;
    let rule = Rule::compile(&meta.rule).map_err(Failure::Usage)?;
    let records = fetch(cluster, BTreeSet::from_iter(args.records))?;
    let mut sender = Sender::new(cluster, &layout)?;
    let (now_ms, mut resends) = (sender.broker_time_ms()?, Vec::new());
    for fetched in &records.fetched {
        let (origin, record) =
            (Origin { partition: fetched.partition.number, offset: fetched.offset }, records.record(fetched));
        let unreadable = rule.read(&record, now_ms, &mut Scratch::default(), &mut Vec::new()).err();
        if let Some(invalid) = unreadable.or_else(|| crate::gate::output_refuses(&layout, &record, now_ms)) {
            return Err(anyhow!(
                "record {origin} cannot be forwarded, so nothing was sent: {}",
                invalid.message
            )
            .into());
        }
        resends.push((origin.partition % meta.shards, Request { kind: Kind::Resend, origin, record }));
    }
    sender.send(resends)?;
    let sent = Sent { count: records.fetched.len() as u64, noun: "record", done: "forwarded" };
    let answer = sent.await_gate(&component)?;
    output.report(&answer.json(), &answer)
}

fn fetch(cluster: &Cluster, mut wanted: BTreeSet<Origin>) -> Outcome<Chunk> {
    let (input, mut records) = (cluster.whole(Topic::Input)?, Chunk::default());
    let origins = Vec::from_iter(wanted.iter().copied());
    for near in origins.chunk_by(|a, b| a.partition == b.partition && b.offset - a.offset < NEAR) {
        let (first, last) = (near[0], near[near.len() - 1]);
        let Some((place, held)) = input.get(first.partition as usize) else { continue };
        let stretch = first.offset.max(held.start)..last.offset.saturating_add(1).min(held.end);
        cluster.scan(&[(*place, stretch)], |place, offset, record| {
            if wanted.remove(&Origin { partition: place.number, offset }) {
                records.push(place, offset, record);
            }
            Ok::<_, Fault>(())
        })?;
    }
    let Some(missing) = wanted.first() else { return Ok(records) };
    let held = match input.get(missing.partition as usize) {
        Some((_, held)) => {
            format!("That partition holds offsets {held:?}, less any that were aborted or compacted")
        }
        None => format!("It has {} partitions", input.len()),
    };
    Err(anyhow!(
        "{} has no record at {missing}, so nothing was sent. {held}",
        cluster.names.topic(Topic::Input)
    )
    .into())
}

fn parse_origin(text: &str) -> Result<Origin, &'static str> {
    let origin = text.split_once(':').and_then(|(partition, offset)| {
        Some(Origin { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
    });
    origin.filter(|origin| origin.offset >= 0).ok_or("expected a partition and an offset, such as 3:18250")
}
