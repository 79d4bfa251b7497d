//! `dry-run` on files and standard input.

#![allow(clippy::expect_used, clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod advice;
mod cases;
mod exports;
mod files;
mod quiet;
mod registry;
mod remedies;
mod report;

use serde_json::{Value, json};
use support::{Finished, Process, gate_command, scratch_dir};

fn dry_run(file: impl AsRef<[u8]>, arguments: &[&str]) -> Finished {
    let path = scratch_dir("dry-run").join("events.jsonl");
    std::fs::write(&path, file).unwrap();
    Process::run(gate_command().arg("dry-run").arg(path).args(arguments)).assert(0, &[])
}

/// One field of each row that `--json` prints.
fn column(file: impl AsRef<[u8]>, arguments: &[&str], field: &str) -> Value {
    dry_run(file, &[arguments, &["--json"]].concat())
        .json_lines()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

fn event(subject: &str, second: u32, data: Value) -> Value {
    let time = format!("2026-03-14T09:{:02}:{:02}Z", second / 60, second % 60);
    json!({"specversion": "1.0", "type": "updated", "subject": subject, "time": time, "data": data})
}

fn lines(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| format!("{value}\n")).collect()
}

/// New, repeated, newer and stale.
fn story() -> [Value; 4] {
    [(1, "å}\""), (2, "å}\""), (4, "b"), (3, "c")]
        .map(|(second, note)| event("a", second, json!({"note": [note]})))
}

fn story_reasons() -> Value {
    json!(["NoPreviousData", "SameData", "NewerData", "StaleData"])
}
