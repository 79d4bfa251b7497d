//! What commands print on standard output.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Stdout, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{CliError, CliResult};
use crate::component::commands::requests::RequestStatus;
use crate::engine::Offsets;
use crate::kafka::Names;
pub use crate::rule::id_text::{printable, steers_terminal};

/// Buffered standard output. It is flushed when the command ends; flush it before a long wait too.
pub struct Output {
    json: bool,
    writer: BufWriter<Stdout>,
}

impl Output {
    pub(super) fn new(json: bool) -> Self {
        Self { json, writer: BufWriter::with_capacity(64 << 10, io::stdout()) }
    }

    /// Whether `--json` was given.
    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints `object` under `--json`, and otherwise `text`.
    pub fn report(&mut self, object: &impl Serialize, text: impl Display) -> CliResult {
        if self.json { self.object(object) } else { self.line(text) }
    }

    pub fn object(&mut self, object: &impl Serialize) -> CliResult {
        serde_json::to_writer(&mut self.writer, object).map_err(|error| write_error(error.into()))?;
        self.bytes(b"\n")
    }

    /// Users' text in `text` must have been through [`printable`].
    pub fn line(&mut self, text: impl Display) -> CliResult {
        writeln!(self.writer, "{text}").map_err(write_error)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> CliResult {
        self.writer.write_all(bytes).map_err(write_error)
    }

    pub fn flush(&mut self) -> CliResult {
        self.writer.flush().map_err(write_error)
    }
}

fn write_error(error: io::Error) -> CliError {
    match error.kind() {
        ErrorKind::BrokenPipe => CliError::ClosedPipe,
        _ => anyhow::Error::new(error).context("Cannot write to standard output").into(),
    }
}

/// The JSON and the text that say what became of `count` requests. `done` is a word like "forgotten".
pub fn request_report(status: RequestStatus, count: u64, noun: &str, done: &str) -> (Value, String) {
    let counted = counted(count, noun);
    match status {
        RequestStatus::Done => (json!({ "status": "done", done: count }), format!("{counted} {done}.")),
        RequestStatus::Queued => (
            json!({ "status": "queued", done: count }),
            format!("No gate is running. The request is queued: {counted} will be {done} when one starts."),
        ),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The JSON and the text for offsets in the inputs.
pub fn offsets_report(names: &Names, offsets: &Offsets, preposition: &str) -> (Value, String) {
    let of = |input| {
        offsets.iter().filter(move |(partition, _)| partition.topic == input).map(|(_, offset)| *offset)
    };
    let mut inputs =
        Vec::from_iter(names.inputs().map(|input| (names.topic(input), Vec::from_iter(of(input)))));
    inputs.retain(|(_, offsets)| !offsets.is_empty());
    let texts = Vec::from_iter(
        inputs.iter().map(|(name, offsets)| format!("{name} {preposition} offsets {offsets:?}")),
    );
    let mut object = json!({ "offsets": Vec::from_iter(offsets.values()) });
    if names.inputs().count() > 1 {
        object["offsets_by_input"] = Value::from_iter(inputs);
    }
    (object, texts.join(", and "))
}
