//! The gate's [`Log`], on Kafka.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::KafkaError;
use tracing::warn;

use super::binding::{self, Wanted};
use super::committer::Committer;
use super::member::Member;
use super::meta::Meta;
use super::patrol::Patrol;
use super::wire::{Reader, cannot};
use super::{Cluster, Lag, topics};
use crate::gate::{Batch, Change, Chunk, Fault, Isolation, Layout, Log, Offsets, Place, Topic};

/// One process on one state directory.
pub struct Instance {
    /// The same for every process on that directory, or on a copy of it.
    pub name: String,
    pub started_ms: i64,
}

pub struct KafkaLog {
    cluster: Cluster,
    wanted: Wanted,
    instance: Instance,
    /// Empty until the first check has passed.
    layout: Layout,
    patrol: Patrol,
    member: Option<Arc<Member>>,
    committer: Option<Committer>,
    reader: Option<Reader>,
    twin_seen_at: Option<Instant>,
    /// Set once no earlier process of this instance is in the group.
    is_alone: bool,
}

impl KafkaLog {
    /// Waits for no broker. Use it on the calling thread only, which it unparks when there is news.
    pub fn new(
        cluster: Cluster,
        wanted: Wanted,
        instance: Instance,
        on_lag: impl Fn(&[Lag]) + Send + 'static,
    ) -> Result<Self, Fault> {
        #[cfg(debug_assertions)]
        {
            use crate::gate::faults::Flaw;
            Flaw::set(std::env::var("DEDUP_FLAW").ok().and_then(|name| Flaw::named(&name)));
        }
        for isolation in [Isolation::Uncommitted, Isolation::Committed] {
            cluster.asker(Some(&cluster.names.group()), isolation)?;
        }
        Ok(Self {
            patrol: Patrol::start(&cluster, on_lag)?,
            cluster,
            wanted,
            instance,
            layout: Layout::default(),
            member: None,
            committer: None,
            reader: None,
            twin_seen_at: None,
            is_alone: false,
        })
    }

    /// Call it when no batch is under way.
    pub fn leave(&mut self) {
        self.drop_reader();
        self.committer = None;
        if let Some(member) = self.member.take() {
            member.leave();
        }
    }

    /// A reset may have happened while this instance was frozen or outside the group.
    fn current_binding(&self) -> Result<Meta, Fault> {
        let (cluster, wanted) = (&self.cluster, &self.wanted);
        let bound = if self.layout.shards == 0 { None } else { Meta::read(cluster)? };
        let Some(meta) = bound else { return binding::bind(cluster, wanted) };
        binding::check_settings(cluster, &meta, wanted)?;
        binding::check_stage(cluster, &meta, wanted)?;
        binding::check_identity(cluster, &meta)?;
        topics::create_missing(cluster, meta.shards, meta.longest_retention_ms)?;
        Ok(meta)
    }

    /// The group's members tell their instance and their start in their client id.
    fn client_id(&self) -> (String, String) {
        (
            format!("dedup-gate-{}-", self.instance.name),
            format!("{:014}-{}", self.instance.started_ms, std::process::id()),
        )
    }

    /// Two processes with one transactional id would fence each other for ever, so the later one
    /// gives up. An earlier one that is dead leaves the group within a session.
    fn check_for_twin(&mut self) -> Result<(), Fault> {
        let (prefix, start) = self.client_id();
        // A broker that is down must not keep the gate from starting. Twins only slow each other.
        let members = self.cluster.members(&self.cluster.names.group()).unwrap_or_default();
        if !members.iter().any(|member| member.strip_prefix(&prefix).is_some_and(|other| *other < *start)) {
            self.is_alone = true;
            return Ok(());
        }
        let patience = self.cluster.connection.session_timeout() + Duration::from_secs(2);
        if self.twin_seen_at.get_or_insert_with(Instant::now).elapsed() < patience {
            return Err(Fault::Kafka("an earlier process of this instance is still in the group".into()));
        }
        Err(Fault::Refused(
            "another running instance has a copy of this state directory. \
             Delete the file `instance` in this one, and start again"
                .into(),
        ))
    }

    fn member(&self) -> Result<&Arc<Member>, Fault> {
        self.member.as_ref().ok_or(Fault::Rebalanced)
    }
}

impl Log for KafkaLog {
    fn check(&mut self) -> Result<Layout, Fault> {
        let meta = self.current_binding()?;
        let layout = binding::layout(&self.cluster, &meta)?;
        if layout.target(Topic::Output).restamps && layout != self.layout {
            warn!(
                "The output topic has message.timestamp.type=LogAppendTime, so records lose their timestamps"
            );
        }
        self.layout = layout.clone();
        let mut board = self.patrol.board();
        (board.bound, board.alarm) = (Some((meta, layout.clone())), None);
        Ok(layout)
    }

    fn alarm(&mut self) -> Option<Fault> {
        self.patrol.board().alarm.take()
    }

    fn join(&mut self) -> Result<(), Fault> {
        if self.member.is_none() {
            let (prefix, start) = self.client_id();
            self.member = Some(Arc::new(Member::join(&self.cluster, &(prefix + &start))?));
        }
        Ok(())
    }

    fn change(&mut self) -> Option<Change> {
        use rdkafka::error::RDKafkaErrorCode::{
            GroupAuthorizationFailed, InconsistentGroupProtocol, InvalidSessionTimeout,
        };
        let error = match self.member.as_ref()?.poll() {
            Ok(change) => return change,
            Err(error) => error,
        };
        // librdkafka gets over all others by itself.
        if matches!(error, KafkaError::MessageConsumptionFatal(_))
            || matches!(
                error.rdkafka_error_code(),
                Some(GroupAuthorizationFailed | InconsistentGroupProtocol | InvalidSessionTimeout)
            )
        {
            let group = self.cluster.names.group();
            self.patrol.board().alarm =
                Some(Fault::Refused(format!("cannot join the group {group}: {error}")));
        }
        None
    }

    fn accept(&mut self) -> Result<(), Fault> {
        self.member()?.accept().map_err(|error| self.cluster.fault("follow a rebalance", error))
    }

    fn renew_producer(&mut self) -> Result<(), Fault> {
        self.committer = None;
        if !self.is_alone {
            self.check_for_twin()?;
        }
        let id = self.cluster.names.own(&self.instance.name);
        self.committer = Some(Committer::start(&self.cluster, &self.layout, &id, self.member()?)?);
        Ok(())
    }

    fn committed(&mut self, places: &[Place], isolation: Isolation) -> Result<Option<Offsets>, Fault> {
        let group = self.cluster.names.group();
        let offsets = match isolation {
            Isolation::Committed => self.cluster.stable_offsets(&group, places)?,
            Isolation::Uncommitted => Some(self.cluster.committed(&group, places)?),
        };
        self.patrol.board().committed = offsets.clone().unwrap_or_default();
        Ok(offsets)
    }

    fn bounds(&mut self, places: &[Place], isolation: Isolation) -> Result<Vec<Range<i64>>, Fault> {
        self.cluster.bounds(places, isolation)
    }

    fn start_reading(&mut self, from: &Offsets) -> Result<(), Fault> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(self.cluster.reader()?),
        };
        reader.start(from);
        Ok(())
    }

    fn stop_reading(&mut self, places: &[Place]) {
        self.reader.iter_mut().for_each(|reader| reader.stop(places));
    }

    fn drop_reader(&mut self) {
        self.reader = None;
    }

    fn read(&mut self, chunk: &mut Chunk) -> Result<(), Fault> {
        self.reader.as_mut().map_or(Ok(()), |reader| reader.read(chunk).map_err(cannot("read")))
    }

    fn is_catching_up(&self) -> bool {
        self.reader.as_ref().is_some_and(Reader::is_catching_up)
    }

    fn positions(&self) -> Offsets {
        self.reader.as_ref().map(|reader| reader.positions().clone()).unwrap_or_default()
    }

    fn submit(&mut self, batch: Batch) {
        if let Some(committer) = &self.committer {
            committer.submit(batch);
            self.reader.iter().for_each(|reader| reader.hold(true));
        }
    }

    fn outcome(&mut self) -> Option<(Batch, Result<Offsets, Fault>)> {
        let (batch, outcome) = self.committer.as_ref()?.outcome()?;
        self.reader.iter().for_each(|reader| reader.hold(false));
        if outcome.is_ok() {
            self.patrol.board().committed.clone_from(&batch.offsets);
        }
        Some((batch, outcome))
    }
}
