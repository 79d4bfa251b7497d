//! Feeds a dry run from a file or from the input topic. `report` gets the rows, a chunk at a time.

use std::io::Read;
use std::ops::Range;

use anyhow::Context;

use super::entries::Entries;
use super::row::Provenance;
use super::{Row, Source, Summary, Trial, entry};
use crate::engine::{Fault, Partition, Topic};
use crate::event::{Invalid, Record};

use crate::kafka::Cluster;
use crate::store::MAX_SHARDS;

/// Compares neighbouring records of one partition, since kafka-ui can list the newest first.
#[derive(Default)]
struct OffsetDirection {
    last: Option<(u32, i64)>,
    rises: u64,
    falls: u64,
}

impl OffsetDirection {
    fn follow(&mut self, position: Option<(u32, i64)>) {
        if let Some((last, next)) = self.last.zip(position).filter(|(last, next)| last.0 == next.0) {
            self.rises += u64::from(next > last);
            self.falls += u64::from(next < last);
        }
        self.last = position;
    }
}

impl Trial {
    /// `name` is for the message when the file cannot be read.
    pub fn on_file<E: From<Fault> + From<anyhow::Error>>(
        mut self,
        file: impl Read,
        name: &str,
        mut report: impl FnMut(&[Row]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let mut entries = Entries::new(file);
        let mut direction = OffsetDirection::default();
        while let Some((line, text)) = entries.next_entry().with_context(|| format!("Cannot read {name}"))? {
            self.add_entry(line, text, &mut direction);
            if self.is_full() || entries.is_dry() {
                report(&self.decide()?)?;
            }
        }
        report(&self.decide()?)?;
        let mut summary = self.finish(None);
        summary.notes.extend(entries.first_array.map(|line| {
            format!(
                "Unwrapped the JSON array on line {line}, and read each element as a record. The gate never \
                 splits a record: if one record holds the whole array, write it as {{\"value\": [...]}}"
            )
        }));
        if direction.falls > direction.rises {
            let note = "The offsets fall, so the file has the newest record first, and the gate would decide \
                        otherwise. Export the oldest first, or reverse an array with `jq reverse`";
            summary.notes.push(note.into());
        }
        Ok(summary)
    }

    fn add_entry(&mut self, line: u64, text: &[u8], direction: &mut OffsetDirection) {
        let provenance = Provenance { source: Source::Line(line), partition: None, is_value_only: false };
        match entry::describe(text, line) {
            Ok(Some(described)) => {
                direction.follow(described.partition.zip(described.offset));
                self.add(Provenance { partition: described.partition, ..provenance }, Ok(described.record()))
            }
            Ok(None) => {
                let record = Record { value: Some(text), timestamp_ms: -1, ..Record::default() };
                self.add(Provenance { is_value_only: true, ..provenance }, Ok(record))
            }
            Err(invalid) => self.add(provenance, Err(invalid)),
        }
    }

    /// `ranges` has one entry for each partition of the inputs. `refuse` may declare a record invalid.
    pub fn on_topic<E: From<Fault>>(
        mut self,
        cluster: &Cluster,
        ranges: &[(Partition, Range<i64>)],
        refuse: impl Fn(&Record) -> Option<Invalid>,
        mut report: impl FnMut(&[Row]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        // The names live as long as the process, so that a source can be copied freely.
        let names: &[String] = cluster.names.input_names().to_vec().leak();
        // Partitions of inputs with different counts say nothing of each other.
        let (most, inputs) = (ranges.iter().map(|(it, _)| it.number + 1).max().unwrap_or(0), names.len());
        let is_uniform = ranges.len() == most as usize * inputs;
        self.set_layout(most.clamp(1, MAX_SHARDS), inputs as u16, most);
        cluster.scan(ranges, |partition, offset, record| {
            let topic = Some(&*names[partition.topic.index() - Topic::WRITTEN.len()]).filter(|_| inputs > 1);
            let source = Source::Topic { topic, partition: partition.number, offset };
            let provenance = Provenance {
                source,
                partition: is_uniform.then_some(partition.number),
                is_value_only: false,
            };
            self.add_from(partition, provenance, refuse(record).map_or(Ok(*record), Err));
            if self.is_full() { report(&self.decide()?) } else { Ok(()) }
        })?;
        report(&self.decide()?)?;
        Ok(self.finish(Some(most)))
    }
}
