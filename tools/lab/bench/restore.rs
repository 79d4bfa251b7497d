//! Starting again after a lost disk.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::rig::{Load, Site};
use super::trial::{Contender, GATE, Trial};
use crate::support::{Event, Keying, PATIENCE};
use crate::table::{Table, count, mebibytes, seconds, times};

/// Streams does not leave its group when it stops, and should not be timed waiting for that.
const STREAMS: (&str, Contender) =
    ("Kafka Streams", Contender::Streams(&["session.timeout.ms=6000", "heartbeat.interval.ms=1000"]));
const SESSION_OVER: Duration = Duration::from_secs(7);

pub fn after_lost_disk(site: &Site) -> Table {
    let rig = site.rig();
    let backlog = rig.backlog(Load::standard(site.options.events));
    let title = format!(
        "Start to output after a lost disk, with the state of {} events",
        count(site.options.events.into())
    );
    let mut table =
        Table::new(title, &["", "First output", "Output in every partition", "Peak memory", "Gate's speed"]);
    let mut gate: Option<Duration> = None;
    for (name, contender) in rig.field(&[GATE, STREAMS]) {
        let mut trial = Trial::start(&rig, &backlog.topic, contender, 1);
        trial.drain();
        trial.stop();
        trial.lose_disks();
        let sent = rig.cluster.ends(&backlog.topic).iter().sum::<i64>();
        trial.pipeline.send(probes(sent as u32), Keying::Subject);
        sleep(SESSION_OVER);
        let (first, all) = time_to_output(&mut trial);
        let ratio = gate.map(|gate| times(first.div_duration_f64(gate))).unwrap_or_default();
        table.row([name.into(), seconds(first), seconds(all), mebibytes(trial.peak_bytes()), ratio]);
        gate.get_or_insert(first);
        trial.drain();
        trial.finish();
    }
    table
}

/// New ids for every partition, and late events that only restored state can stop. They stay in the
/// backlog, so their numbers follow from its length.
fn probes(sent: u32) -> impl Iterator<Item = Event> {
    (0..100).flat_map(move |index| {
        let serial = u32::MAX - 1 - sent - index;
        [Event { serial, id: index, time: 0, content: 2 }, Event { serial, id: serial, time: 0, content: 1 }]
    })
}

fn time_to_output(trial: &mut Trial) -> (Duration, Duration) {
    let before = trial.pipeline.cluster.ends(&trial.pipeline.output);
    let start = Instant::now();
    trial.resume();
    let mut first = None;
    loop {
        let ends = trial.output_ends().unwrap_or_default();
        let moved = ends.iter().zip(&before).filter(|(now, before)| now > before).count();
        if moved > 0 {
            let first = *first.get_or_insert(start.elapsed());
            if moved == before.len() {
                return (first, start.elapsed());
            }
        }
        assert!(start.elapsed() < PATIENCE * 5, "no output came");
        sleep(Duration::from_millis(10));
    }
}
