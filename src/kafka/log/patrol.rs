//! Background checks and chores, kept off the batch loop: lag, changed topics, and purging the
//! reroute topic.

use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tracing::warn;

use crate::engine::{Fault, Isolation, Offsets, Topic};
use crate::kafka::Cluster;

const LAG_EVERY: Duration = Duration::from_secs(1);
const ROUNDS_PER_CHECK: u32 = 5;

/// How far behind one owned partition of the input or of the reroute topic is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    pub topic: String,
    pub partition: u32,
    pub records: u64,
}

#[derive(Default)]
pub struct Board {
    /// Of the owned partitions.
    pub committed: Offsets,
    pub alarm: Option<Fault>,
}

/// Its thread ends soon after it is dropped.
pub struct Patrol(Arc<Mutex<Board>>);

impl Patrol {
    /// The calling thread is unparked at an alarm.
    pub fn start(
        cluster: &Cluster,
        binding: Arc<dyn super::Binding>,
        on_lag: impl Fn(&[Lag]) + Send + 'static,
    ) -> Result<Self, Fault> {
        let board = Arc::new(Mutex::default());
        let (weak, watched, waiter) = (Arc::downgrade(&board), cluster.clone(), thread::current());
        let thread = thread::Builder::new()
            .name("patrol".into())
            .spawn(move || patrol(&watched, &*binding, &weak, &waiter, on_lag));
        thread.map_err(|error| cluster.fault("start a thread", error))?;
        Ok(Self(board))
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.0.lock()
    }
}

fn patrol(
    cluster: &Cluster,
    binding: &dyn super::Binding,
    board: &Weak<Mutex<Board>>,
    waiter: &Thread,
    on_lag: impl Fn(&[Lag]),
) {
    let (mut purged, mut purge_failed) = (Offsets::new(), false);
    for round in 1.. {
        thread::sleep(LAG_EVERY);
        let Some(patrol) = board.upgrade().map(Patrol) else { return };
        cluster.poll_errors();
        let committed = patrol.board().committed.clone();
        let lag = lag(cluster, &committed).map(|lag| on_lag(&lag));
        if round % ROUNDS_PER_CHECK != 0 && lag.is_ok() {
            continue;
        }
        if let Some(fault) = binding.verify().err().filter(|fault| !matches!(fault, Fault::Kafka(_))) {
            patrol.board().alarm = Some(fault);
            waiter.unpark();
        } else if let Err(fault) = purge(cluster, committed, &mut purged)
            && !std::mem::replace(&mut purge_failed, true)
        {
            warn!("Failed to purge the reroute topic, which grows until that works: {fault}");
        }
    }
}

fn lag(cluster: &Cluster, committed: &Offsets) -> Result<Vec<Lag>, Fault> {
    let ends = cluster.ends(&Vec::from_iter(committed.keys().copied()), Isolation::Uncommitted)?;
    let lag = |((place, offset), end): ((&crate::engine::Partition, &i64), &i64)| Lag {
        topic: cluster.names.topic(place.topic).into(),
        partition: place.number,
        records: (end - offset).max(0) as u64,
    };
    Ok(committed.iter().zip(ends.values()).map(lag).collect())
}

fn purge(cluster: &Cluster, mut committed: Offsets, purged: &mut Offsets) -> Result<(), Fault> {
    committed.retain(|place, offset| {
        place.topic == Topic::Reroute && *offset > purged.get(place).copied().unwrap_or(0)
    });
    cluster.purge(&committed)?;
    purged.extend(committed);
    Ok(())
}
