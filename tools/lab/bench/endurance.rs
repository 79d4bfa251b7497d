//! A long run with a short retention, fed as fast as the machine allows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::rig::Site;
use crate::support::{Gate, Mix, Model, Pipeline, Reason, Workload, alongside, bytes_under};
use crate::table::{Table, count, mebibytes, micros};

const RETENTION: Duration = Duration::from_secs(120);
/// Ids recur well within the retention, so the model need not know when each expires.
const RECURRING_IDS: u32 = 1_000_000;
const MOST_WAITING: u64 = 2_000_000;
const TICK: Duration = Duration::from_secs(2);
const ROWS: u32 = 15;

#[derive(Default)]
struct Progress {
    sent: AtomicU64,
    decided: AtomicU64,
}

pub fn full_load(site: &Site) -> Table {
    let rig = site.rig_with(&["log.segment.bytes=67108864", "log.retention.check.interval.ms=5000"]);
    let pipeline = Pipeline::named(&rig.cluster, &rig.transient_name(), &rig.empty_topic());
    let instance = rig.instance(&pipeline).set(&format!("state.retention={}s", RETENTION.as_secs()));
    let mut gate = instance.start();
    let title = format!("Endurance with a retention of {RETENTION:?}. The generator shares the cores");
    let columns = ["Minute", "Events a second", "CPU an event", "Memory", "Disk", "Events waiting"];
    let (mut table, progress) = (Table::new(title, &columns), Progress::default());
    let watch = || {
        let (start, mut changelog_ends) = (Instant::now(), VecDeque::new());
        for row in 1..=ROWS {
            let (since, cpu, before) = (Instant::now(), gate.cpu(), decided(&gate));
            while start.elapsed() < Duration::from_secs(60) * site.options.minutes * row / ROWS {
                sleep(TICK);
                progress.decided.store(decided(&gate), Ordering::Relaxed);
                trim_topics(&pipeline, &mut changelog_ends);
            }
            let after = decided(&gate);
            table.row([
                format!("{:.1}", start.elapsed().as_secs_f64() / 60.0),
                count(((after - before) as f64 / since.elapsed().as_secs_f64()) as u64),
                micros((gate.cpu() - cpu).as_secs_f64() / (after - before) as f64),
                mebibytes(gate.resident_bytes()),
                mebibytes(bytes_under(&instance.state_dir)),
                count(progress.sent.load(Ordering::Relaxed).saturating_sub(after)),
            ]);
        }
    };
    let (expected, ()) = alongside(|go_on| feed(&pipeline, &progress, go_on), watch);
    pipeline.settle();
    sleep(TICK);
    let metrics = gate.metrics();
    let counted: BTreeMap<_, _> =
        expected.keys().map(|&reason| (reason, metrics.events(&reason.name()))).collect();
    assert_eq!(counted, expected, "the gate's counts differ from the model's");
    eprintln!("  checked: the gate's counts are the model's, {counted:?}");
    gate.stop_cleanly();
    table
}

fn decided(gate: &Gate) -> u64 {
    gate.metrics().count("events_total", &[])
}

/// Returns how often the model gave each reason. The topics are too long to keep for the checker.
fn feed(pipeline: &Pipeline, progress: &Progress, go_on: &dyn Fn() -> bool) -> BTreeMap<Reason, u64> {
    const STEP: usize = 10_000;
    let writer = pipeline.cluster.writer(&[("linger.ms", "50")]);
    let mut workload = Workload::new(Mix { window: RECURRING_IDS as usize, ..Mix::STANDARD }, 1);
    let (mut model, mut reasons) = (Model::default(), BTreeMap::new());
    while go_on() {
        if progress.sent.load(Ordering::Relaxed) > progress.decided.load(Ordering::Relaxed) + MOST_WAITING {
            sleep(Duration::from_millis(10));
            continue;
        }
        for event in workload.by_ref().take(STEP) {
            let reason = model.decide(event);
            if reason == Reason::NoPreviousData {
                model.expire(event.id.wrapping_sub(RECURRING_IDS));
            }
            *reasons.entry(reason).or_default() += 1;
            writer.send(&pipeline.input, &event.record());
        }
        progress.sent.fetch_add(STEP as u64, Ordering::Relaxed);
    }
    writer.flush();
    reasons
}

/// Bounds the broker's disk. The changelog keeps twice the retention.
fn trim_topics(pipeline: &Pipeline, changelog_ends: &mut VecDeque<(Instant, Vec<i64>)>) {
    let (cluster, changelog) = (pipeline.cluster, pipeline.own("changelog"));
    if changelog_ends.back().is_some_and(|(at, _)| at.elapsed() < TICK * 10) {
        return;
    }
    cluster.purge_before(&pipeline.input, &pipeline.committed());
    for topic in [&pipeline.output, &pipeline.own("ignored")] {
        cluster.purge_before(topic, &cluster.ends(topic));
    }
    changelog_ends.push_back((Instant::now(), cluster.ends(&changelog)));
    if let Some((_, ends)) = changelog_ends.pop_front_if(|(at, _)| at.elapsed() > RETENTION * 2) {
        cluster.purge_before(&changelog, &ends);
    }
}
