//! One component with its input and output topics.

use std::time::Duration;

use super::{
    Cluster, Event, Evidence, Finished, Instance, Isolation, Keying, Offsets, PATIENCE, Process, Record,
    Seen, Shape, Verdict, Workload, unique, wait_for, within,
};

#[derive(Clone)]
pub struct Pipeline<'a> {
    pub cluster: &'a Cluster,
    pub component: String,
    pub input: String,
    pub output: String,
}

impl<'a> Pipeline<'a> {
    /// A new component on a new input topic. The output topic is left for the gate to create.
    pub fn new(cluster: &'a Cluster, partitions: usize) -> Self {
        Self::with_input_settings(cluster, partitions, &[])
    }

    pub fn with_input_settings(cluster: &'a Cluster, partitions: usize, settings: &[(&str, &str)]) -> Self {
        let input = unique("raw");
        cluster.create_topic(&input, partitions, settings);
        Self::reading(cluster, &input)
    }

    /// A new component on a topic that exists.
    pub fn reading(cluster: &'a Cluster, input: &str) -> Self {
        Self::named(cluster, &unique("orders"), input)
    }

    pub fn named(cluster: &'a Cluster, component: &str, input: &str) -> Self {
        Self {
            cluster,
            component: component.into(),
            input: input.into(),
            output: format!("{component}.clean"),
        }
    }

    /// The full name of one of the gate's topics, or of its group `run`.
    pub fn own(&self, name: &str) -> String {
        format!("dedup-gate.{}.{name}", self.component)
    }

    /// An instance with default settings and a new state directory.
    pub fn instance(&self) -> Instance {
        let flags = [
            ("--brokers", self.cluster.gate_brokers()),
            ("--component", &self.component),
            ("--input", &self.input),
            ("--output", &self.output),
        ];
        Instance::new(flags.map(|(flag, value)| (flag.into(), value.into())).into())
    }

    /// Runs a command such as `["inspect", "order-1"]` for this component, to its end.
    pub fn run(&self, words: &[&str]) -> Finished {
        Process::run(&self.instance().command(words))
    }

    pub fn send(&self, events: impl IntoIterator<Item = Event>, keying: Keying) {
        self.send_records(events.into_iter().map(|event| Shape::Structured.render(event, keying)));
    }

    /// Sends the events of a workload evenly, until `body` returns.
    pub fn with_events<T>(&self, workload: Workload, keying: Keying, body: impl FnOnce() -> T) -> T {
        self.with_traffic(workload.map(|event| Shape::Structured.render(event, keying)), 500, body)
    }

    pub fn send_records(&self, records: impl IntoIterator<Item = Record>) {
        self.cluster.produce(&self.input, records);
    }

    /// Runs `instance` until it has decided what the input holds, and stops it.
    #[track_caller]
    pub fn pass_through(&self, instance: &Instance) {
        let mut gate = instance.start();
        self.settle();
        gate.stop_cleanly();
    }

    pub fn forwarded(&self) -> Vec<Record> {
        self.cluster.read(&self.output)
    }

    /// The output, by partition and offset, when it holds generated events only.
    pub fn forwarded_events(&self) -> Vec<Event> {
        self.forwarded().iter().map(|record| Event::of(record).expect("a generated event")).collect()
    }

    pub fn ignored(&self) -> Vec<Record> {
        self.cluster.read(&self.own("ignored"))
    }

    pub fn dead_letters(&self) -> Vec<Record> {
        self.cluster.read(&self.own("dead-letter"))
    }

    pub fn offsets(&self) -> Offsets {
        self.cluster.offsets(&self.own("run"), Isolation::Uncommitted)
    }

    /// The gate's committed offset in each input partition.
    pub fn committed(&self) -> Vec<i64> {
        let offsets = self.offsets();
        wait_for("the gate's offsets", || {
            offsets.committed(&self.input, self.cluster.partitions(&self.input)?)
        })
    }

    /// Waits until the gate has read what the input holds now, while more may come.
    #[track_caller]
    pub fn catch_up(&self) {
        let (ends, offsets) = (self.cluster.ends(&self.input), self.offsets());
        wait_for("the gate to catch up", || {
            offsets
                .committed(&self.input, ends.len())
                .filter(|at| at.iter().zip(&ends).all(|(at, end)| at >= end))
        });
    }

    /// Waits until everything in the input, and everything rerouted, has been decided and committed.
    #[track_caller]
    pub fn settle(&self) {
        self.settle_within(PATIENCE);
    }

    #[track_caller]
    pub fn settle_within(&self, limit: Duration) {
        let offsets = self.offsets();
        for topic in [self.input.clone(), self.own("reroute")] {
            within(limit, &format!("the gate to finish {topic}"), || self.has_finished(&offsets, &topic));
        }
    }

    /// Judges the committed output, ignores and dead letters by the input, which must be generated events.
    pub fn verdict(&self) -> Verdict {
        self.verdict_on(&self.cluster.seen(&self.input, Isolation::Committed))
    }

    pub fn verdict_on(&self, input: &[Seen]) -> Verdict {
        let seen = |topic: &str| self.cluster.seen(topic, Isolation::Committed);
        let mut kept = [seen(&self.own("ignored")), seen(&self.own("dead-letter"))].concat();
        kept.sort_by_key(|seen| seen.event.id);
        Evidence { input, output: &seen(&self.output), kept: Some(&kept), keys_may_change: false }.verdict()
    }

    /// Settles, and asserts that nothing was lost, duplicated, reordered or altered.
    #[track_caller]
    pub fn assert_exact(&self) {
        self.settle();
        let verdict = self.verdict();
        assert!(verdict.is_exact() && verdict.forwarded > 0, "{verdict}");
    }

    fn has_finished(&self, offsets: &Offsets, topic: &str) -> Option<()> {
        const ROOM_FOR_MARKERS: i64 = 20;
        let partitions = self.cluster.partitions(topic)?;
        let (committed, ends) = (offsets.committed(topic, partitions)?, offsets.ends(topic, partitions)?);
        let mut behind: i64 = ends.iter().zip(&committed).map(|(end, at)| (end - at).max(0)).max()?;
        if (1..ROOM_FOR_MARKERS).contains(&behind) {
            behind = 0;
            self.cluster.scan(topic, &committed, Isolation::Committed, |_| behind += 1);
        }
        (behind == 0).then_some(())
    }
}
