//! Prometheus metrics. The batch loop adds to the counters; the gauges are set when they are scraped.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts,
    Registry, Result, TextEncoder,
};

use super::activity::RecentActivity;
use crate::engine::ShardState;
use crate::gate::Tally;
use crate::rule::Reason;

const SHARD_STATES: [ShardState; 4] =
    [ShardState::Restoring, ShardState::Draining, ShardState::Active, ShardState::Standby];
const COMMIT_BUCKETS_S: [f64; 13] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10.];
/// Extra buckets for `transit_seconds`, which grows large during a backlog.
const BACKLOG_BUCKETS_S: [f64; 4] = [30., 60., 300., 3600.];

pub struct Metrics {
    registry: Registry,
    /// Indexed by `Reason as usize`.
    pub events: Vec<IntCounter>,
    /// In the order of `input.topic`.
    input_records: Vec<IntCounter>,
    pub same_time_conflicts: IntCounter,
    pub rerouted: IntCounter,
    /// Indexed by `Throttled as usize`.
    pub throttled: [Counter; 2],
    committed: IntCounter,
    fenced: IntCounter,
    failed: IntCounter,
    transit: Histogram,
    commit_duration: Histogram,
    last_commit: Gauge,
    lag: GaugeVec,
    shards: GaugeVec,
    ready: Gauge,
    restore_remaining: Gauge,
    state_ids: Gauge,
    state_bytes: Gauge,
    disk_available: Gauge,
    disk_capacity: Gauge,
}

impl Metrics {
    pub fn new(component: &str, inputs: &[&str]) -> Result<Self> {
        let labels = HashMap::from([("component".into(), component.into())]);
        let new = Registrar(Registry::new_custom(Some("dedup_gate".into()), Some(labels))?);
        let events = new.counters("events_total", "Committed decisions.", &["action", "reason"])?;
        let read =
            new.counters("input_records_total", "Committed records read from an input.", &["topic"])?;
        let transactions =
            new.counters("transactions_total", "Transactions by how they ended.", &["result"])?;
        let throttled =
            Opts::new("throttled_seconds_total", "Time for which the brokers' quotas held the gate back.");
        let throttled = new.add(CounterVec::new(throttled, &["requests"])?)?;
        let build = new.gauges("build_info", "Always 1, labelled with the version.", &["version"])?;
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1.);
        Ok(Self {
            events: Reason::ALL
                .map(|reason| events.with_label_values(&[reason.action().name(), reason.name()]))
                .into(),
            input_records: inputs.iter().map(|topic| read.with_label_values(&[topic])).collect(),
            same_time_conflicts: new
                .counter("same_time_conflicts_total", "Events with other content at the stored time.")?,
            rerouted: new.counter("rerouted_total", "Events sent to the instance that owns their id.")?,
            throttled: ["fetch", "produce"].map(|requests| throttled.with_label_values(&[requests])),
            committed: transactions.with_label_values(&["committed"]),
            fenced: transactions.with_label_values(&["fenced"]),
            failed: transactions.with_label_values(&["failed"]),
            transit: new.histogram(
                "transit_seconds",
                "From a forwarded record's timestamp to its commit.",
                [&COMMIT_BUCKETS_S[..], &BACKLOG_BUCKETS_S].concat(),
            )?,
            commit_duration: new.histogram(
                "commit_duration_seconds",
                "Time to write and commit one batch.",
                COMMIT_BUCKETS_S.into(),
            )?,
            last_commit: new.gauge("last_commit_timestamp_seconds", "When a batch last committed, or 0.")?,
            lag: new.gauges(
                "lag_records",
                "Records waiting in an owned partition.",
                &["topic", "partition"],
            )?,
            shards: new.gauges("shards", "Shards on this instance.", &["state"])?,
            ready: new.gauge("ready", "1 while /readyz answers 200.")?,
            restore_remaining: new.gauge("restore_remaining_records", "Changelog records left to replay.")?,
            state_ids: new.gauge("state_ids", "Ids in this instance's shards, estimated.")?,
            state_bytes: new.gauge("state_bytes", "Disk used by this instance's shards.")?,
            disk_available: new.gauge("disk_available_bytes", "Free space where the state directory is.")?,
            disk_capacity: new.gauge("disk_capacity_bytes", "All space where the state directory is.")?,
            registry: new.0,
        })
    }

    pub fn committed(&self, tally: &Tally, took: Duration, now_ms: i64) {
        for (counter, count) in
            self.events.iter().zip(&tally.events).chain(self.input_records.iter().zip(&tally.read))
        {
            counter.inc_by(*count);
        }
        self.same_time_conflicts.inc_by(tally.same_time_conflicts);
        self.rerouted.inc_by(tally.rerouted);
        self.committed.inc();
        self.commit_duration.observe(took.as_secs_f64());
        self.last_commit.set(now_ms as f64 / 1e3);
        // A local histogram needs no atomic for each event. Dropping it adds it to the shared one.
        let transit = self.transit.local();
        for &timestamp_ms in tally.forwarded_timestamps_ms.iter().filter(|&&timestamp_ms| timestamp_ms >= 0) {
            transit.observe((now_ms - timestamp_ms).max(0) as f64 / 1e3);
        }
    }

    pub fn not_committed(&self, fenced: bool) {
        if fenced { &self.fenced } else { &self.failed }.inc();
    }

    /// Only the HTTP thread calls this, so two scrapes never set the gauges at once.
    pub fn scrape(&self, activity: &RecentActivity, state_dir: &Path) -> Result<String> {
        let status = &activity.status;
        self.ready.set(activity.why_not_ready(Instant::now()).is_none().into());
        self.restore_remaining.set(status.restore_remaining_records as f64);
        self.state_ids.set(status.state_ids as f64);
        self.state_bytes.set(status.state_bytes as f64);
        for state in SHARD_STATES {
            let count = status.shards.iter().filter(|(_, actual)| *actual == state).count();
            self.shards.with_label_values(&[state_name(state)]).set(count as f64);
        }
        self.lag.reset();
        for lag in &activity.lag {
            self.lag.with_label_values(&[&lag.topic, &lag.partition.to_string()]).set(lag.records as f64);
        }
        if let Ok(disk) = rustix::fs::statvfs(state_dir) {
            self.disk_available.set(disk.f_bavail as f64 * disk.f_frsize as f64);
            self.disk_capacity.set(disk.f_blocks as f64 * disk.f_frsize as f64);
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

pub fn state_name(state: ShardState) -> &'static str {
    match state {
        ShardState::Restoring => "restoring",
        ShardState::Draining => "draining",
        ShardState::Active => "active",
        ShardState::Standby => "standby",
    }
}

struct Registrar(Registry);

impl Registrar {
    fn counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.add(IntCounter::new(name, help)?)
    }

    fn counters(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        self.add(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    fn gauge(&self, name: &str, help: &str) -> Result<Gauge> {
        self.add(Gauge::new(name, help)?)
    }

    fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        self.add(GaugeVec::new(Opts::new(name, help), labels)?)
    }

    fn histogram(&self, name: &str, help: &str, buckets: Vec<f64>) -> Result<Histogram> {
        self.add(Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets))?)
    }

    fn add<M: Collector + Clone + 'static>(&self, metric: M) -> Result<M> {
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }
}
