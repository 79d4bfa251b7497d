//! `forget`: lets the next event of an id proceed.

use std::collections::HashSet;
use std::ffi::OsString;

use serde_json::json;

use super::output::request_report;
use super::{CliError, CliResult, Output, Settings, component, progress};
use crate::component::commands::requests::{self, ForgetResult};
use crate::rule::id_text;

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

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let given = Vec::from_iter(args.ids.iter().map(|id| id_text::parse(id.as_encoded_bytes())));
    let mut seen = HashSet::new();
    let ids = Vec::from_iter(given.iter().map(Vec::as_slice).filter(|id| seen.insert(*id)));
    if ids.iter().any(|id| id.is_empty()) {
        return Err(CliError::usage("an id cannot be empty"));
    }
    let (cluster, meta) = component::find(settings)?;
    let ForgetResult { had_record, status } = requests::forget(&cluster, meta, &ids, &progress::steps())?;

    let count = had_record.iter().filter(|&&found| found).count() as u64;
    let (mut object, summary) = request_report(status, count, "id", "forgotten");
    let results = || ids.iter().zip(&had_record);
    object["ids"] =
        results().map(|(id, found)| json!({ "id": id_text::for_json(id), "found": found })).collect();
    let lines = results().map(|(id, &found)| {
        format!("{} had {} record.\n", id_text::for_terminal(id), if found { "a" } else { "no" })
    });
    output.report(&object, String::from_iter(lines) + &summary)
}
