//! A dry run's records from the input topic.

use super::table::Table;
use super::trial::{Seen, Source, Trial};
use crate::cli::{Failure, Outcome, Output, Settings, progress};
use crate::engine::Topic;
use crate::kafka::{Cluster, Names};

/// Reads up to where the topic ends now, and returns its count of partitions.
pub fn read(settings: &Settings, trial: &mut Trial, output: &mut Output) -> Outcome<u32> {
    if settings.input.topic.is_none() {
        return Err(Failure::usage(
            "give a FILE (- for standard input), or a topic with --brokers and --input",
        ));
    }
    let component = settings.component.as_deref().unwrap_or("dry-run");
    let names = Names::new(component).with(Topic::Input, Some(settings.input_topic()?));
    let cluster = Cluster::connect(settings.connection()?, names)?;
    let stretches = cluster.whole(Topic::Input)?;
    let offsets = stretches.iter().map(|(_, stretch)| stretch.end.abs_diff(stretch.start)).sum();
    let bar = progress::records("Deciding", Some(offsets));
    let mut table = Table::new(output, &bar);
    let mut count = 0;
    cluster.scan(&stretches, |place, offset, record| {
        let source = Source::Topic { partition: place.number, offset };
        if let Err(invalid) =
            trial.add(&Seen { source, record: *record, partition: Some(place.number), shows_key: true })
        {
            trial.add_invalid(source, invalid);
        }
        count += 1;
        if !trial.is_full() {
            return Ok(());
        }
        bar.set_position(count);
        table.print(trial)
    })?;
    table.print(trial)?;
    Ok(stretches.len() as u32)
}
