//! The gate on everything that the standard workload leaves out.

use std::time::Duration;

use super::rig::{Load, Rig, Site};
use super::throughput::cells;
use super::trial::{Contender, Trial};
use crate::support::{Mix, Shape};
use crate::table::{Table, count};

const OWN_RULE: &[&str] = &[
    r#"rule.id=["data:/number", "source"]"#,
    r#"rule.content=["data"]"#,
    r#"rule.exclude=["data:/note", "data:/customer/email"]"#,
];
const FAR_AWAY: &str = "20 ms to the broker and back";

pub const MOSTLY_BROKEN: Mix = Mix { new: 10, newer: 0, stale: 0, broken: 90, ..Mix::STANDARD };

pub fn all(site: &Site) -> Table {
    let columns =
        ["", "Events", "Bytes an event", "CPU an event", "Events a second", "Peak memory", "CPU a byte"];
    let mut table = Table::new("Other backlogs, each measured after its first 30%", &columns);
    let standard = Load::standard(site.options.events / 5);
    let wanted = |name: &str| name.contains(&site.options.case);
    let rig = site.rig();
    for (name, load, settings) in cases(standard).into_iter().filter(|(name, ..)| wanted(name)) {
        table.row(measure(&rig, name, load, settings));
    }
    drop(rig);
    if wanted(FAR_AWAY) {
        let rig = site.proxied_rig();
        rig.cluster.proxy().delay(Duration::from_millis(10));
        table.row(measure(&rig, FAR_AWAY, standard, &[]));
    }
    table
}

fn cases(standard: Load) -> Vec<(&'static str, Load, &'static [&'static str])> {
    let shaped = |shape| Load { shape, ..standard };
    let mixed = |new, newer, stale| Load { mix: Mix { new, newer, stale, ..Mix::STANDARD }, ..standard };
    vec![
        ("standard", standard, &[]),
        ("binary mode, ten headers", shaped(Shape::Binary), &[]),
        ("small events", shaped(Shape::Small), &[]),
        ("100 KB events", Load { events: standard.events / 100, ..shaped(Shape::Large(100_000)) }, &[]),
        ("long ids", shaped(Shape::LongId), &[]),
        ("pretty-printed", shaped(Shape::Pretty), &[]),
        ("escape-heavy", shaped(Shape::Escaped), &[]),
        ("95% repeats", mixed(4, 1, 0), &[]),
        ("one hot id", mixed(0, 70, 5), &[]),
        ("own selectors and exclude", standard, OWN_RULE),
        ("90% dead letters", Load { mix: MOSTLY_BROKEN, ..standard }, &[]),
        ("1 partition", Load { partitions: 1, ..standard }, &[]),
        ("200 partitions", Load { partitions: 200, ..standard }, &[]),
    ]
}

fn measure(rig: &Rig, name: &str, load: Load, settings: &'static [&'static str]) -> Vec<String> {
    let backlog = rig.backlog(load);
    let mut trial = Trial::start(rig, &backlog.topic, Contender::Gate(settings), 1);
    let speed = trial.drain();
    trial.finish_on(&backlog);
    let bytes = load.event_bytes() as u64;
    let each_byte = format!("{:.1} ns", speed.cpu_seconds_an_event * 1e9 / bytes as f64);
    [[name.into(), count(load.events.into()), count(bytes)].as_slice(), &cells(&speed), &[each_byte]].concat()
}
