//! Draining a backlog, beside Kafka Streams.

use super::rig::{Backlog, Load, Rig, Site};
use super::trial::{Contender, GATE, STREAMS, Speed, Trial};
use crate::support::Keying;
use crate::table::{Table, count, mebibytes, micros, times};

const COLUMNS: [&str; 7] = [
    "",
    "CPU an event",
    "Events a second",
    "Peak memory",
    "Gate for each CPU second",
    "Gate's rate",
    "Gate's memory",
];

pub fn standard(site: &Site) -> Table {
    let two_threads = ("Kafka Streams, 2 threads", Contender::Streams(&["num.stream.threads=2"]));
    keyed(site, site.options.events, &[GATE, STREAMS, two_threads, ("Floor: a plain copy", Contender::Floor)])
}

pub fn ten_times(site: &Site) -> Table {
    keyed(site, site.options.events * 10, &[GATE, STREAMS])
}

pub fn keyless(site: &Site) -> Table {
    // The delay lets all instances join before any starts on the backlog.
    let rig = site.rig_with(&["group.initial.rebalance.delay.ms=5000"]);
    let load = Load { keying: Keying::Keyless, ..Load::standard(site.options.events) };
    let backlog = rig.backlog(load);
    let mut table = Table::new(title("keyless", load), &COLUMNS);
    let one = [GATE, ("Kafka Streams, repartitioning", Contender::StreamsRepartitioning)];
    let three = [("dedup-gate, 3 instances", GATE.1), ("Kafka Streams, 3 instances", one[1].1)];
    compare(&rig, &backlog, &one, 1, &mut table);
    compare(&rig, &backlog, &three, 3, &mut table);
    table
}

fn keyed(site: &Site, events: u32, contenders: &[(&str, Contender)]) -> Table {
    let (rig, load) = (site.rig(), Load::standard(events));
    let mut table = Table::new(title("keyed", load), &COLUMNS);
    compare(&rig, &rig.backlog(load), contenders, 1, &mut table);
    table
}

fn title(keying: &str, load: Load) -> String {
    let (events, bytes) = (count(load.events.into()), load.event_bytes());
    format!("A backlog of {events} {keying} events of {bytes} bytes, measured after its first 30%")
}

/// The gate comes first, so a broker that is not yet warm is its handicap and not the peer's.
fn compare(
    rig: &Rig,
    backlog: &Backlog,
    contenders: &[(&str, Contender)],
    instances: usize,
    table: &mut Table,
) {
    let mut gate: Option<Speed> = None;
    for (name, contender) in rig.field(contenders) {
        let mut trial = Trial::start(rig, &backlog.topic, contender, instances);
        let speed = trial.drain();
        let ratios = gate.as_ref().map_or_else(Default::default, |gate| {
            [
                times(speed.cpu_seconds_an_event / gate.cpu_seconds_an_event),
                times(gate.events_a_second / speed.events_a_second),
                times(gate.peak_bytes as f64 / speed.peak_bytes as f64),
            ]
        });
        table.row([[name.into()].as_slice(), &cells(&speed), &ratios].concat());
        trial.finish_on(backlog);
        gate.get_or_insert(speed);
    }
}

pub fn cells(speed: &Speed) -> [String; 3] {
    [micros(speed.cpu_seconds_an_event), count(speed.events_a_second as u64), mebibytes(speed.peak_bytes)]
}
