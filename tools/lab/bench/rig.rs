//! The broker of one scenario, and the backlogs in it.

use std::cell::OnceCell;
use std::path::PathBuf;

use super::Options;
use crate::support::{
    Cluster, ClusterOptions, Event, Isolation, Keying, Mix, Record, Seen, Shape, Workload, unique,
};
use crate::table::count;

/// Marks every topic that is not a backlog.
const TRANSIENT: &str = "trial";
pub const PARTITIONS: usize = 6;

/// What all scenarios of a run share.
pub struct Site<'a> {
    pub options: &'a Options,
    pub dir: PathBuf,
}

pub struct Rig<'a> {
    pub site: &'a Site<'a>,
    pub cluster: Cluster,
}

/// A backlog's recipe.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub events: u32,
    pub partitions: usize,
    pub mix: Mix,
    pub shape: Shape,
    pub keying: Keying,
}

pub struct Backlog {
    pub topic: String,
    seen: OnceCell<Vec<Seen>>,
}

impl Load {
    pub fn standard(events: u32) -> Self {
        Self {
            events,
            partitions: PARTITIONS,
            mix: Mix::STANDARD,
            shape: Shape::Structured,
            keying: Keying::Subject,
        }
    }

    pub fn records(self) -> impl Iterator<Item = Record> {
        self.events().map(move |event| self.shape.render(event, self.keying))
    }

    /// The mean size of a record's value and headers.
    pub fn event_bytes(self) -> usize {
        let size = |record: Record| {
            let headers =
                record.headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len));
            headers.sum::<usize>() + record.value.map_or(0, |value| value.len())
        };
        let sizes: Vec<_> =
            self.events().step_by(100).take(1000).map(|e| size(self.shape.render(e, self.keying))).collect();
        sizes.iter().sum::<usize>() / sizes.len()
    }

    fn events(self) -> impl Iterator<Item = Event> {
        Workload::new(self.mix, 1).take(self.events as usize)
    }
}

impl Site<'_> {
    pub fn rig(&self) -> Rig<'_> {
        self.rig_with(&[])
    }

    pub fn rig_with(&self, properties: &[&str]) -> Rig<'_> {
        self.start(properties, false)
    }

    pub fn proxied_rig(&self) -> Rig<'_> {
        self.start(&[], true)
    }

    fn start(&self, properties: &[&str], proxied: bool) -> Rig<'_> {
        let properties = properties.iter().chain(&["log.segment.delete.delay.ms=0"]).map(ToString::to_string);
        let dir = Some(self.dir.clone());
        let options = ClusterOptions {
            nodes: 1,
            properties: properties.collect(),
            proxied,
            full_speed: true,
            dir,
            newest: false,
        };
        let rig = Rig { site: self, cluster: Cluster::start(options) };
        rig.sweep();
        rig
    }
}

impl Rig<'_> {
    /// Loads the backlog, unless an earlier scenario or run has.
    pub fn backlog(&self, load: Load) -> Backlog {
        let topic = format!("backlog-{:08x}", crc32fast::hash(format!("{load:?}").as_bytes()));
        let loaded = self.site.dir.join(&topic);
        if !loaded.exists() {
            eprintln!("Loading {} events...", count(load.events.into()));
            self.delete_topics(&topic);
            self.cluster.create_topic(&topic, load.partitions, &[("retention.ms", "-1")]);
            self.cluster
                .writer(&[("linger.ms", "50"), ("batch.size", "262144")])
                .send_all(&topic, load.records());
            std::fs::write(loaded, format!("{load:?}\n")).expect("the backlog is noted");
        }
        Backlog { topic, seen: OnceCell::new() }
    }

    /// A name that no earlier run on the same data has used for a group. [`Rig::sweep`] deletes its topics.
    pub fn transient_name(&self) -> String {
        unique(&format!("{TRANSIENT}-{:08x}", fastrand::u32(..)))
    }

    pub fn empty_topic(&self) -> String {
        let topic = self.transient_name();
        self.cluster.create_topic(&topic, PARTITIONS, &[]);
        topic
    }

    /// Deletes all but the backlogs.
    pub fn sweep(&self) {
        self.delete_topics(TRANSIENT);
    }

    pub fn delete_topics(&self, name_part: &str) {
        let topics = self.cluster.topics();
        topics
            .iter()
            .filter(|topic| topic.contains(name_part))
            .for_each(|topic| self.cluster.delete_topic(topic));
    }
}

impl Drop for Rig<'_> {
    /// A clean stop spares the next start a check of every log.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.sweep();
            self.cluster.node(0).stop();
        }
    }
}

impl Backlog {
    pub fn seen(&self, cluster: &Cluster) -> &[Seen] {
        self.seen.get_or_init(|| cluster.seen(&self.topic, Isolation::Committed))
    }
}
