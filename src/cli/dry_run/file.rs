//! A dry run's records from a file or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;

use super::entries::Entries;
use super::entry;
use super::table::Table;
use super::trial::{Seen, Source, Trial};
use crate::cli::{Outcome, Output, progress};
use crate::event::Record;

pub fn read(path: &Path, trial: &mut Trial, output: &mut Output) -> Outcome {
    let cannot_read = || format!("Cannot read {}", path.display());
    let (source, length): (Box<dyn Read>, _) = if path == Path::new("-") {
        (Box::new(io::stdin().lock()), None)
    } else {
        let file = File::open(path).with_context(cannot_read)?;
        let metadata = file.metadata().with_context(cannot_read)?;
        (Box::new(file), metadata.is_file().then_some(metadata.len()))
    };
    let bar = progress::bytes("Deciding", length);
    let mut entries = Entries::new(bar.wrap_read(source));
    let mut table = Table::new(output, &bar);
    while let Some((line, text)) = entries.next_entry().with_context(cannot_read)? {
        add(trial, line, text);
        if trial.is_full() || entries.is_dry() {
            table.print(trial)?;
        }
    }
    table.print(trial)
}

fn add(trial: &mut Trial, line: u64, text: &[u8]) {
    let source = Source::Line(line);
    let added = entry::describe(text, line).and_then(|described| match &described {
        Some(described) => trial.add(&Seen {
            source,
            record: described.record(),
            partition: described.partition,
            shows_key: true,
        }),
        None => {
            let record = Record { value: Some(text), timestamp_ms: -1, ..Record::default() };
            let added = trial.add(&Seen { source, record, partition: None, shows_key: false });
            added.or_else(|invalid| entry::check(text, line).and(Err(invalid)))
        }
    });
    if let Err(invalid) = added {
        trial.add_invalid(source, invalid);
    }
}
