//! The operator's commands on large topics, each from start to exit.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::rig::{Load, Rig, Site};
use super::trial::{GATE, Trial};
use super::width::MOSTLY_BROKEN;
use crate::support::{Isolation, Pipeline, Process, gate_command, scratch_dir};
use crate::table::{Table, count, mebibytes, micros, seconds};

pub fn all(site: &Site) -> Table {
    let rig = site.rig();
    let mut table = Table::new("Commands", &["", "Events", "Time", "CPU an event", "Peak memory"]);
    let events = site.options.events;
    let backlog = rig.backlog(Load::standard(events));
    let pipeline = Pipeline::named(&rig.cluster, &rig.transient_name(), &backlog.topic);
    let command = |words: &[&str]| rig.instance(&pipeline).command(words);

    table.row(dry_run_of_file(events / 5));
    table.row(time("dry-run of the topic", &command(&["dry-run"]), events));
    let consumer = rig.transient_name();
    rig.cluster
        .offsets(&consumer, Isolation::Uncommitted)
        .commit(&backlog.topic, &rig.cluster.ends(&backlog.topic));
    table.row(time("adopt", &command(&["adopt", "--group", &consumer, "--finish"]), events));
    table.row(time("inspect", &command(&["inspect", "order-00000001"]), events));
    dead_letters(&rig, events / 5, &mut table);
    table
}

fn dry_run_of_file(events: u32) -> [String; 5] {
    let path = scratch_dir("file").join("events.jsonl");
    let mut file = BufWriter::new(File::create(&path).expect("a scratch file"));
    for value in Load::standard(events).records().filter_map(|record| record.value) {
        file.write_all(&value).and_then(|()| file.write_all(b"\n")).expect("room for the file");
    }
    drop(file);
    time("dry-run of a file", gate_command().arg("dry-run").arg(path), events)
}

fn dead_letters(rig: &Rig, events: u32, table: &mut Table) {
    let backlog = rig.backlog(Load { mix: MOSTLY_BROKEN, ..Load::standard(events) });
    let mut trial = Trial::start(rig, &backlog.topic, GATE.1, 1);
    trial.drain();
    for verb in ["list", "replay"] {
        let command = rig.instance(&trial.pipeline).command(&["dead-letters", verb]);
        table.row(time(&format!("dead-letters {verb}"), &command, events / 100 * MOSTLY_BROKEN.broken));
    }
}

pub fn time(name: &str, command: &Command, events: u32) -> [String; 5] {
    let (start, mut process) = (Instant::now(), Process::spawn(command));
    let (mut cpu, mut peak) = (Duration::ZERO, 0);
    while process.exit_status().is_none() {
        sleep(Duration::from_millis(10));
        (cpu, peak) = (process.cpu(), process.peak_resident_bytes().max(peak));
    }
    let took = start.elapsed();
    process.wait().assert(0, &[]);
    [
        name.into(),
        count(events.into()),
        seconds(took),
        micros(cpu.as_secs_f64() / f64::from(events)),
        mebibytes(peak),
    ]
}
