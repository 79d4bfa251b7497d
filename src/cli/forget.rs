//! `forget`: lets the next event of an id proceed.

use clap::builder::NonEmptyStringValueParser;

use super::component::Component;
use super::request::{Sent, layout_for_requests};
use super::{Outcome, Output, Settings};
use crate::gate::reroute::Request;
use crate::kafka::requests;

const EXAMPLE: &str = "\
Example:
  dedup-gate forget order-1042 order-1043 -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The ids, as `dry-run` prints them
    #[arg(required = true, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub ids: Vec<String>,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let component = Component::find(settings)?;
    let Component { cluster, meta } = &component;
    let ids = args.ids.iter().map(String::as_bytes);
    let forgets =
        ids.flat_map(|id| meta.placement.homes(id, meta.shards).map(|shard| (shard, Request::forget(id))));
    requests::send(cluster, &layout_for_requests(&component)?, forgets)?;
    let answer =
        Sent { count: args.ids.len() as u64, noun: "id", done: "forgotten" }.await_gate(&component)?;
    output.report(&answer.json(), &answer)
}
