//! The engine's [`Log`], on Kafka.

mod abandoned;
mod background;
mod committer;
#[cfg(debug_assertions)]
mod injection;
mod instance;
mod member;
mod monitor;
mod periodic;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::KafkaError;
use tracing::info;

#[cfg(debug_assertions)]
use crate::engine::flaw::Flaw;
use crate::engine::{
    Batch, Chunk, Committed, Fault, Isolation, Layout, Log, Offsets, Partition, Polled, Rebalance,
    Subscription, Topic,
};
use crate::kafka::offsets::{Positions, offsets_of};
use crate::kafka::{Cluster, Reader, Writer, cannot};
use crate::wire::{BrokerTime, Position};
use abandoned::Duty;
use background::Background;
use committer::{Committer, Done, Job};
pub use instance::Instance;
use member::Member;
pub use monitor::Lag;
use monitor::Monitored;
use periodic::Periodic;

/// The changelog partitions whose leaders a new producer asks for the time.
const CLOCK_PARTITIONS: u32 = 5;

/// What ties a component to its topics. The log calls it off the engine's thread.
pub trait Binding: Send + Sync {
    /// Checks the component's topics, creates those that may be created, and describes them.
    fn check(&self) -> Result<Layout, Fault>;

    /// Reports a change to the topics since [`Binding::check`], once. [`Fault::Kafka`] only means that it
    /// cannot tell now.
    fn verify(&self) -> Result<(), Fault>;

    /// The group whose offsets a command's transactions hold. `name` ends its transactional id.
    fn group_of_command(&self, name: &str) -> Result<Option<String>, Fault>;
}

pub struct KafkaLog {
    cluster: Cluster,
    binding: Arc<dyn Binding>,
    instance: Arc<Instance>,
    /// Empty until the first check has passed.
    layout: Layout,
    monitor: Periodic<Monitored>,
    abandoned: Periodic<Duty>,
    background: Background,
    member: Option<Arc<Member>>,
    /// Set from leaving the group for another subscription until the engine has heard of it.
    has_left: bool,
    committer: Option<Committer>,
    is_committing: bool,
    reader: Option<Reader>,
    /// Where the last recovery found the owned partitions.
    resumed: Positions,
    broker_time: Option<BrokerTime>,
}

impl KafkaLog {
    /// Waits for no broker. Use it on the calling thread only, which it unparks when there is news.
    pub fn new(
        cluster: Cluster,
        binding: Arc<dyn Binding>,
        instance: Instance,
        on_lag: impl Fn(&[Lag]) + Send + 'static,
    ) -> Result<Self, Fault> {
        #[cfg(debug_assertions)]
        Flaw::set(std::env::var("DEDUP_FLAW").ok().and_then(|name| Flaw::named(&name)));
        for isolation in [Isolation::Uncommitted, Isolation::Committed] {
            cluster.consumer(Some(&cluster.names.group()), isolation)?;
        }
        Ok(Self {
            monitor: monitor::start(cluster.clone(), binding.clone(), on_lag)?,
            abandoned: abandoned::start(cluster.clone(), binding.clone(), &instance)?,
            background: Background::default(),
            cluster,
            binding,
            instance: Arc::new(instance),
            layout: Layout::default(),
            member: None,
            has_left: false,
            committer: None,
            is_committing: false,
            reader: None,
            resumed: Positions::new(),
            broker_time: None,
        })
    }

    /// Leaves the group. Call it when no batch is committing.
    pub fn leave(&mut self) {
        self.start_over();
        self.committer = None;
        if let Some(member) = self.member.take() {
            member.leave();
        }
    }

    fn subscribed_topic(&self) -> Result<Topic, Fault> {
        match self.layout.subscription {
Subscription::Input => Ok(Topic::FIRST_INPUT),
Subscription::Shards => Ok(Topic::Reroute),
Subscription::Changing => Err(Fault::Kafka(
"waiting for the other instances to leave the group once, as a component does when it gets its second \
                 input. That takes seconds, unless one runs an older release: then upgrade or stop it"
.into())),
}
    }

    /// Adds to each offset the leader epoch of the record before it.
    fn with_epochs(&self, offsets: &Offsets) -> Positions {
        let position = |partition, offset| match (self.resumed.get(&partition), &self.reader) {
            (Some(resumed), _) if resumed.offset == offset => *resumed,
            (_, Some(reader)) => reader.position_at(partition, offset),
            _ => Position::without_epoch(offset),
        };
        offsets.iter().map(|(&partition, &offset)| (partition, position(partition, offset))).collect()
    }
}

impl Log for KafkaLog {
    fn start_over(&mut self) {
        if let Some((committer, _)) = self.committer.as_ref().zip(self.read_trouble()) {
            committer.leave_unsettled();
        }
        self.reader = None;
        self.background.forget();
        *self.abandoned.shared() = None;
    }

    fn check(&mut self) -> Polled<Layout> {
        let checked = self.background.call(|| {
            let (cluster, binding) = (self.cluster.clone(), self.binding.clone());
            move || cluster.check_brokers().and_then(|()| binding.check())
        });
        let Some(layout) = checked? else { return Ok(None) };
        self.layout = layout.clone();
        self.monitor.shared().fault = None;
        let topic = self.subscribed_topic();
        if let Some(member) = self.member.take_if(|member| topic.as_ref() != Ok(&member.topic)) {
            info!("Leaving the group, since the component now has several inputs");
            member.leave();
            self.has_left = true;
            return Err(Fault::Rebalanced);
        }
        topic.map(|_| Some(layout))
    }

    fn broker_time_ms(&self) -> Option<i64> {
        self.broker_time.map(BrokerTime::now_ms)
    }

    fn take_fault(&mut self) -> Option<Fault> {
        self.monitor.shared().fault.take()
    }

    fn join(&mut self) -> Result<(), Fault> {
        if self.member.is_none() {
            let member = Member::join(&self.cluster, self.subscribed_topic()?, &self.instance.client_id())?;
            self.member = Some(Arc::new(member));
        }
        Ok(())
    }

    fn pending_rebalance(&mut self) -> Option<Rebalance> {
        use rdkafka::error::RDKafkaErrorCode::{
            GroupAuthorizationFailed, InconsistentGroupProtocol, InvalidSessionTimeout,
        };
        if self.has_left {
            return Some(Rebalance::Lost);
        }
        let error = match self.member.as_ref()?.poll() {
            Ok(change) => return change,
            Err(error) => error,
        };
        // librdkafka recovers from all other errors by itself.
        if matches!(error, KafkaError::MessageConsumptionFatal(_))
            || matches!(
                error.rdkafka_error_code(),
                Some(GroupAuthorizationFailed | InconsistentGroupProtocol | InvalidSessionTimeout)
            )
        {
            let group = self.cluster.names.group();
            self.monitor.shared().fault =
                Some(Fault::Fatal(format!("cannot join the group {group}: {error}")));
        }
        None
    }

    fn accept_rebalance(&mut self) -> Result<(), Fault> {
        if std::mem::take(&mut self.has_left) {
            return Ok(());
        }
        let member = self.member.as_ref().ok_or(Fault::Rebalanced)?;
        assert!(
            !(self.is_committing && member.pending().is_some_and(|it| it.changes_ownership())),
            "a batch must commit under the assignment that decided it"
        );
        // A member may have left.
        self.abandoned.wake();
        member.accept().map_err(|error| self.cluster.fault("follow a rebalance", error))
    }

    fn renew_producer(&mut self) -> Polled<()> {
        let renewed = self.background.call(|| {
            let (cluster, layout, instance) =
                (self.cluster.clone(), self.layout.clone(), self.instance.clone());
            let last_committer = self.committer.take();
            move || {
                drop(last_committer);
                instance.check_is_unique(&cluster)?;
                let mut writer = Writer::for_gate(&cluster, &layout, &cluster.names.own(&instance.name))?;
                // Asked again at each recovery, since the monotonic clock stands still while a machine sleeps.
                writer.broker_time_ms(&Topic::Changelog.partitions(layout.shards.min(CLOCK_PARTITIONS)))?;
                Ok(writer)
            }
        });
        let Some(writer) = renewed? else { return Ok(None) };
        self.broker_time = writer.broker_time();
        self.committer = Some(Committer::start(writer)?);
        Ok(Some(()))
    }

    fn committed(&mut self, partitions: &[Partition], isolation: Isolation) -> Polled<Offsets> {
        if partitions.contains(&Topic::Reroute.at(0))
            && self.abandoned.shared().replace(self.layout.clone()).is_none()
        {
            self.abandoned.wake();
        }
        let fetched = self.background.call(|| {
            let (cluster, partitions) = (self.cluster.clone(), partitions.to_vec());
            move || cluster.resume_positions(&partitions, isolation)
        });
        let Some(positions) = fetched?.flatten() else { return Ok(None) };
        let offsets = offsets_of(&positions);
        self.resumed = positions;
        self.monitor.shared().committed.clone_from(&offsets);
        Ok(Some(offsets))
    }

    fn bounds(&mut self, partitions: &[Partition], isolation: Isolation) -> Polled<Vec<Range<i64>>> {
        self.background.call(|| {
            let (cluster, partitions) = (self.cluster.clone(), partitions.to_vec());
            move || cluster.bounds(&partitions, isolation)
        })
    }

    fn start_reading(&mut self, from: &Offsets) -> Result<(), Fault> {
        let from = self.with_epochs(from);
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(self.cluster.reader()?),
        };
        reader.resume(&from);
        Ok(())
    }

    fn stop_reading(&mut self, partitions: &[Partition]) {
        self.reader.iter_mut().for_each(|reader| reader.stop(partitions));
    }

    fn read(&mut self, chunk: &mut Chunk) -> Result<(), Fault> {
        self.reader.as_mut().map_or(Ok(()), |reader| reader.read(chunk).map_err(cannot("read")))
    }

    fn read_trouble(&self) -> Option<String> {
        self.reader.as_ref()?.trouble()
    }

    fn take_read_throttle(&mut self) -> Duration {
        self.reader.as_ref().map_or(Duration::ZERO, Reader::take_throttled)
    }

    fn is_catching_up(&self) -> bool {
        self.reader.as_ref().is_some_and(Reader::is_catching_up)
    }

    fn positions(&self) -> Offsets {
        self.reader.as_ref().map(|reader| reader.positions().clone()).unwrap_or_default()
    }

    fn submit(&mut self, batch: Batch) {
        if let Some((committer, member)) = self.committer.as_ref().zip(self.member.clone()) {
            committer.submit(Job { positions: self.with_epochs(&batch.offsets), batch, member });
            self.is_committing = true;
            self.reader.iter().for_each(|reader| reader.hold(true));
        }
    }

    fn outcome(&mut self) -> Option<(Batch, Result<Committed, Fault>)> {
        let Done { batch, outcome, broker_time } = self.committer.as_ref()?.done()?;
        self.is_committing = false;
        self.broker_time = broker_time;
        self.reader.iter().for_each(|reader| reader.hold(false));
        if outcome.is_ok() {
            self.monitor.shared().committed.clone_from(&batch.offsets);
        }
        Some((batch, outcome))
    }
}
