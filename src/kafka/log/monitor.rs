//! Measures the lag, notices changed topics and purges the reroute topic, in the background.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::{debug, warn};

use super::Binding;
use super::periodic::Periodic;
use crate::engine::{Fault, Isolation, Offsets, Partition, Topic};
use crate::kafka::Cluster;

const LAG_EVERY: Duration = Duration::from_secs(1);
const ROUNDS_PER_CHECK: u64 = 5;

/// How far behind one owned partition of the input or of the reroute topic is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    pub topic: String,
    pub partition: u32,
    pub records: u64,
}

#[derive(Default)]
pub struct Monitored {
    /// The group's offsets in the owned partitions.
    pub committed: Offsets,
    /// For the engine to take.
    pub fault: Option<Fault>,
}

/// The calling thread is unparked when there is a fault.
pub fn start(
    cluster: Cluster,
    binding: Arc<dyn Binding>,
    on_lag: impl Fn(&[Lag]) + Send + 'static,
) -> Result<Periodic<Monitored>, Fault> {
    let engine = thread::current();
    let mut purger = Purger::default();
    let mut round = 0;
    Periodic::start("monitor", move |monitored: &Mutex<Monitored>| {
        round += 1;
        cluster.poll_errors();
        let committed = monitored.lock().committed.clone();
        // A failure to measure the lag may mean that a topic is gone.
        if lag(&cluster, &committed).map(|lag| on_lag(&lag)).is_err() || round % ROUNDS_PER_CHECK == 0 {
            match binding.verify() {
                Ok(()) => purger.purge(&cluster, committed),
                // Records may be flowing all the same, and the next check asks again.
                Err(Fault::Kafka(cause)) => debug!("Failed to check the topics: {cause}"),
                Err(fault) => {
                    monitored.lock().fault = Some(fault);
                    engine.unpark();
                }
            }
        }
        LAG_EVERY
    })
}

fn lag(cluster: &Cluster, committed: &Offsets) -> Result<Vec<Lag>, Fault> {
    let ends = cluster.ends(&Vec::from_iter(committed.keys().copied()), Isolation::Uncommitted)?;
    let lag = |((partition, offset), end): ((&Partition, &i64), &i64)| Lag {
        topic: cluster.names.topic(partition.topic).into(),
        partition: partition.number,
        records: (end - offset).max(0) as u64,
    };
    Ok(committed.iter().zip(ends.values()).map(lag).collect())
}

#[derive(Default)]
struct Purger {
    purged: Offsets,
    has_warned: bool,
}

impl Purger {
    fn purge(&mut self, cluster: &Cluster, mut committed: Offsets) {
        committed.retain(|partition, offset| {
            partition.topic == Topic::Reroute && *offset > self.purged.get(partition).copied().unwrap_or(0)
        });
        match cluster.purge(&committed) {
            Ok(()) => self.purged.extend(committed),
            Err(_) if std::mem::replace(&mut self.has_warned, true) => {}
            Err(fault) => warn!("Failed to purge the reroute topic, which grows until that works: {fault}"),
        }
    }
}
