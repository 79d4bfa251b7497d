//! What the gate costs at rest.

use std::thread::sleep;
use std::time::Duration;

use super::rig::{Load, Site};
use super::trial::{GATE, STREAMS, Trial};
use crate::table::{Table, count};

pub fn disk(site: &Site) -> Table {
    let rig = site.rig();
    let backlog = rig.backlog(Load::standard(site.options.events));
    let ids = backlog.seen(&rig.cluster).chunk_by(|a, b| a.event.id == b.event.id).count() as u64;
    let title = format!("Disk for each of {} ids", count(ids));
    let mut table = Table::new(title, &["", "After a clean stop", "Once compaction has come to rest"]);
    for (name, contender) in rig.field(&[GATE, STREAMS]) {
        let mut trial = Trial::start(&rig, &backlog.topic, contender, 1);
        trial.drain();
        trial.stop();
        let stopped = trial.disk_bytes();
        trial.resume();
        let mut size = 0;
        while size != trial.disk_bytes() {
            size = trial.disk_bytes();
            sleep(Duration::from_secs(10));
        }
        trial.stop();
        let each = |bytes: u64| format!("{:.1} bytes", bytes as f64 / ids as f64);
        table.row([name.into(), each(stopped), each(trial.disk_bytes())]);
        trial.finish_on(&backlog);
    }
    table
}

pub fn idle(site: &Site) -> Table {
    let rig = site.rig();
    let backlog = rig.backlog(Load::standard(site.options.events / 50));
    let title = format!("Idle for {} s", site.options.seconds);
    let mut table = Table::new(title, &["", "Share of a core", "Writes to the broker's transaction log"]);
    let transaction_log = || rig.cluster.ends("__transaction_state").iter().sum::<i64>();
    for (name, contender) in rig.field(&[GATE, STREAMS]) {
        let mut trial = Trial::start(&rig, &backlog.topic, contender, 1);
        trial.drain();
        let (writes, cpu) = (transaction_log(), trial.cpu());
        sleep(site.options.duration());
        let share = (trial.cpu() - cpu).div_duration_f64(site.options.duration());
        table.row([name.into(), format!("{:.2}%", share * 100.0), (transaction_log() - writes).to_string()]);
        trial.finish_on(&backlog);
    }
    table
}
