//! Producers, machines, a consumer and a broker, and the chance that moves them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dedup_gate::component::binding::{BindingSpec, InstanceBinding};
use dedup_gate::component::commands::adopt::LearningRun;
use dedup_gate::engine::{
    Engine, EngineSettings, InputLayout, Layout, Pace, Subscription, Topic, TopicLimits,
};
use dedup_gate::event::Record;
use dedup_gate::gate::{Gate, GateSettings, KeepIgnored, Origin};
use dedup_gate::rule::{Placement, Rule, RuleSettings};
use dedup_gate::store::StoreError;

use crate::broker::{Broker, CONSUMER_GROUP, GATE_GROUP};
use crate::client::Client;
use crate::cluster::{Sabotage, SimulatedCluster, config};
use crate::judge::{self, Event};
use crate::memory::{Contents, Memory};
use crate::operator::Operator;

pub const IDS: u32 = 12;
/// The machine on which `adopt` runs. Those before it run the gate.
pub const ADOPTER: usize = 3;
/// How many records the output's first partition holds before an adoption.
pub const EARLIER_OUTPUT: i64 = 2;
/// How many more partitions than the first a second input has.
const WIDER_BY: u32 = 3;
const BUSY_TICKS: u32 = 500;
const MAX_TICKS: u32 = 10_000;
const MAX_EVENTS: usize = 200;
/// The only reasons for which a gate may end by itself.
pub const REFUSALS: [&str; 5] = [
    "in the middle of a reset",
    "was reset while this instance ran",
    "is adopting the group",
    "since `adopt --finish`",
    "has no committed offset",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scenario {
    /// Gates start and stop, and nothing fails.
    Planned,
    Faults,
    /// Faults, on two inputs with different partition counts, in a group that is assigned shards.
    SeveralInputs,

    /// Faults, the real binding, and an operator who runs commands.
    Commands,
}

pub struct World {
    pub broker: Rc<RefCell<Broker>>,
    pub random: fastrand::Rng,
    pub spec: BindingSpec,
    pub machines: [Machine; ADOPTER + 1],
    pub events: Vec<Event>,
    pub may_start_gates: bool,
    pub last_refusal: Option<String>,
    /// How commands and gates have ended, so that tests can tell what the seeds reached.
    pub reached: BTreeSet<String>,
    scenario: Scenario,
    shards: u32,
    ticks: u32,
    /// Nothing is produced or disturbed any more.
    is_calm: bool,
    /// Once set, every step fails with it.
    problem: Option<String>,
}

#[derive(Default)]
pub struct Machine {
    pub gate: Option<Engine<Gate, Client, Memory>>,
    /// Whether the last gate ended of its own accord, with no error.
    pub has_finished: bool,
    pub may_crash: bool,
    disk: Arc<Mutex<Contents>>,
    /// The transactional id, which is lost with the disk.
    instance: Option<u64>,
    frozen_until_ms: u64,
    is_stopping: bool,
}

/// Runs one seed, and returns the world as it ends if the judge has no objection.
pub fn run(seed: u64, scenario: Scenario, sabotage: Option<Sabotage>) -> Result<World, String> {
    let shared = Rc::new(RefCell::new(World::new(seed, scenario, sabotage)));
    let operator = Operator::new(shared.clone());
    let has_commands = scenario == Scenario::Commands;
    if has_commands && seed.is_multiple_of(3) {
        shared.borrow_mut().prepare_adoption();
        operator.adopt()?;
    }
    shared.borrow_mut().start(0);
    let busy_until = shared.borrow().ticks + BUSY_TICKS;
    while shared.borrow().ticks < busy_until {
        shared.borrow_mut().step()?;
        let is_bound = has_commands && shared.borrow().broker.borrow().high_watermark(Topic::Meta.at(0)) > 1;
        if is_bound && shared.borrow_mut().random.u8(..40) == 0 {
            operator.run_any_command()?;
        }
    }
    shared.borrow_mut().finish()?;
    if has_commands {
        operator.list_dead_letters()?;
    }
    drop(operator);
    let mut world = Rc::into_inner(shared).unwrap().into_inner();
    judge::judge(&world.events, &world.broker.borrow(), world.spec.retention.as_millis() as u64)?;
    if !world.broker.borrow().refused.is_empty() {
        world.reached.insert("the broker refused a record".into());
    }
    Ok(world)
}

impl World {
    fn new(seed: u64, scenario: Scenario, sabotage: Option<Sabotage>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let shards = random.u32(1..=4);
        let mut broker = Broker::new(shards);
        broker.sabotage = sabotage;
        if scenario == Scenario::Commands {
            // The first start commits them.
            broker.offsets.clear();
        }
        let spec = BindingSpec {
            placement: Placement::Murmur2,
            rule: RuleSettings::default(),
            retention: Duration::from_secs([3, 86_400, 86_400][random.usize(..3)]),
            start_at_end: false,
            adopting: None,
        };
        Self {
            broker: Rc::new(RefCell::new(broker)),
            random,
            spec,
            machines: Default::default(),
            events: Vec::new(),
            may_start_gates: true,
            last_refusal: None,
            reached: BTreeSet::new(),
            scenario,
            shards,
            ticks: 0,
            is_calm: false,
            problem: None,
        }
    }

    fn prepare_adoption(&mut self) {
        self.may_start_gates = false;
        let mut broker = self.broker.borrow_mut();
        broker.topics.insert(Topic::Output, (self.shards, config(&[])));
        for _ in 0..EARLIER_OUTPUT {
            broker.append(None, Topic::Output.at(0), &Record::default());
        }
    }

    /// With no more faults, the gates must decide all that is left.
    fn finish(&mut self) -> Result<(), String> {
        self.is_calm = true;
        self.machines
            .iter_mut()
            .flat_map(|machine| &mut machine.gate)
            .for_each(|gate| gate.log.failure_rate = 0);
        while !self.broker.borrow().is_finished() {
            self.start(0);
            self.step()?;
        }
        Ok(())
    }

    pub fn step(&mut self) -> Result<(), String> {
        self.ticks += 1;
        if !self.is_calm && self.events.len() < MAX_EVENTS && self.random.u8(..4) == 0 {
            self.produce();
        }
        if !self.is_calm && self.random.u8(..20) == 0 {
            self.disturb();
        }
        if self.scenario == Scenario::Commands {
            self.consume_and_purge();
        }
        self.tick();
        if self.ticks > MAX_TICKS {
            self.problem.get_or_insert("the gates or a command never finished".into());
        }
        self.problem.clone().map_or(Ok(()), Err)
    }

    /// Even ids keep to one partition, which need not be their home. Odd ones go anywhere.
    fn produce(&mut self) {
        let (random, serial) = (&mut self.random, self.events.len());
        let mut broker = self.broker.borrow_mut();
        let id = random.u32(..IDS);
        let (input, partition) = match (self.scenario, id % 2) {
            (Scenario::SeveralInputs, 0) if id % 4 == 0 => (1, id / 2 % (self.shards + WIDER_BY)),
            (Scenario::SeveralInputs, 1) if random.bool() => (1, random.u32(..self.shards + WIDER_BY)),
            (_, 0) => (0, id / 2 % self.shards),
            (Scenario::SeveralInputs, _) => (0, random.u32(..self.shards)),
            _ => (0, random.u32(..broker.group.partitions)),
        };
        let (time, content) = ((serial + random.usize(..20)) / 4, random.u8(..4));
        let is_valid = random.u8(..30) > 0;
        let subject = if is_valid { id.to_string() } else { String::new() };
        let value = format!(
            r#"{{"specversion":"1.0","subject":"{subject}","time":"1970-01-01T00:{:02}:{:02}Z","data":{content}}}"#,
            time / 60,
            time % 60
        );
        // The timestamp travels with the record, so it serves as its serial number.
        let record =
            Record { value: Some(value.as_bytes()), timestamp_ms: serial as i64, ..Record::default() };
        let offset = broker.append(None, Topic::Input(input).at(partition), &record);
        self.events.push(Event { id, origin: Origin { input, partition, offset }, time, content, is_valid });
    }

    /// The consumer that is to be adopted reads on. Now and then the gate purges the reroute topic.
    fn consume_and_purge(&mut self) {
        let mut broker = self.broker.borrow_mut();
        if broker.consumer_is_running {
            let input = Topic::FIRST_INPUT.at(self.random.u32(..broker.group.partitions));
            let offsets = [(input, broker.high_watermark(input))].into();
            broker.commit(CONSUMER_GROUP, &offsets);
        }
        if broker.member_count(GATE_GROUP) > 0 && self.random.u8(..100) == 0 {
            let partitions = Topic::Reroute.partitions(broker.partition_count(Topic::Reroute).unwrap());
            let done = broker.committed(GATE_GROUP, &partitions);
            broker.purge(&done);
        }
    }

    fn disturb(&mut self) {
        let is_learning = self.machines[ADOPTER].gate.is_some() && self.machines[ADOPTER].may_crash;
        let index = self.random.usize(..ADOPTER + usize::from(is_learning));
        let (machine, broker) = (&mut self.machines[index], self.broker.clone());
        let Some(gate) = &mut machine.gate else { return self.start(index) };
        let mut broker = broker.borrow_mut();
        match self.random.u8(..if self.scenario == Scenario::Planned { 4 } else { 14 }) {
            0 | 1 if index != ADOPTER => machine.is_stopping = true,
            2 => broker.group.needs_rebalance = true,
            3 => {
                broker.group.partitions += 1;
                broker.group.needs_rebalance = true;
            }
            0 | 1 | 4 | 5 => machine.gate = None,
            6 => *machine = Machine::default(),
            7..=9 => machine.frozen_until_ms = broker.now_ms + self.random.u64(..4000),
            10 => gate.state.failure = Some(StoreError::Io("full".into())),
            11 => gate.state.failure = Some(StoreError::Corrupt("checksum".into())),
            _ => {
                drop(broker);
                gate.log.leave();
            }
        }
    }

    pub fn stop_every_gate(&mut self) -> Result<(), String> {
        self.stop_gates();
        while self.machines.iter().any(|machine| machine.gate.is_some()) {
            self.machines.iter_mut().for_each(|machine| machine.is_stopping = true);
            self.step()?;
        }
        Ok(())
    }

    /// Stops some gates and kills others. A gate may also freeze for so long that it seems to be gone.
    pub fn stop_gates(&mut self) {
        self.may_start_gates = false;
        let now_ms = self.broker.borrow().now_ms;
        for machine in self.machines[..ADOPTER].iter_mut().filter(|it| it.frozen_until_ms < now_ms + 4000) {
            match self.random.u8(..9) {
                0 => machine.frozen_until_ms = now_ms + self.random.u64(4000..8000),
                1..=3 => machine.gate = None,
                _ => machine.is_stopping = true,
            }
        }
    }

    pub fn start(&mut self, index: usize) {
        if self.may_start_gates && self.machines[index].gate.is_none() {
            self.start_gate(index, self.spec.clone());
        }
    }

    pub fn start_learning(&mut self, LearningRun { spec, until, .. }: LearningRun) {
        self.machines[ADOPTER].instance = Some(0);
        self.start_gate(ADOPTER, spec).stop_at(until);
    }

    fn start_gate(&mut self, index: usize, spec: BindingSpec) -> &mut Engine<Gate, Client, Memory> {
        let (machine, random) = (&mut self.machines[index], &mut self.random);
        let learning = spec.adopting.is_some();
        let settings = GateSettings {
            rule: Rule::compile(&spec.rule).unwrap(),
            placement: spec.placement,
            retention: match self.broker.borrow().sabotage {
                Some(Sabotage::LateExpiry) => spec.retention * 2,
                Some(Sabotage::EarlyExpiry) => spec.retention / 2,
                _ => spec.retention,
            },
            keep_ignored: KeepIgnored::All,
            incidents: None,
            learning,
        };
        let gate = Gate::new(settings, Arc::new(()), 1);
        let settings = EngineSettings {
            standby: random.u8(..4) == 0,
            commit_interval: Duration::from_millis(100),
            threads: 1,
        };
        let instance = *machine.instance.get_or_insert_with(|| random.u64(..));
        let mut layout = Layout { shards: self.shards, ..Layout::default() };
        if self.scenario == Scenario::SeveralInputs {
            let limits = |partitions| TopicLimits { partitions, ..TopicLimits::default() };
            layout.subscription = Subscription::Shards;
            layout
                .topics
                .splice(Topic::FIRST_INPUT.index().., [self.shards, self.shards + WIDER_BY].map(limits));
            layout.inputs = [0, 1].map(|number| InputLayout { number, starts: Vec::new() }).into();
            layout.input_names = ["input", "mirror"].map(String::from).into();
        }
        let mut client = Client::new(self.broker.clone(), layout, instance, random.fork());
        client.is_learning = learning;
        if self.scenario != Scenario::Planned && !self.is_calm {
            client.failure_rate = [0, 3, 20][random.usize(..3)];
            client.refuses_records = true;
        }
        if self.scenario == Scenario::Commands {
            let cluster = SimulatedCluster::new(self.broker.clone(), None, random.fork());
            client.binding = Some(InstanceBinding::new(cluster, spec));
        }
        *machine = Machine { disk: machine.disk.clone(), instance: Some(instance), ..Machine::default() };
        machine.gate.insert(Engine::new(
            settings,
            gate,
            client,
            Memory::on(machine.disk.clone()),
            Arc::new(()),
        ))
    }

    /// Each gate's batch loop and committer take a few steps, or none.
    fn tick(&mut self) {
        let now_ms = self.broker.borrow().now_ms + self.random.u64(1..60);
        self.broker.borrow_mut().now_ms = now_ms;
        for machine in self.machines.iter_mut().filter(|machine| machine.frozen_until_ms <= now_ms) {
            let Some(gate) = &mut machine.gate else { continue };
            gate.log.heartbeat();
            for _ in 0..self.random.u8(..6) {
                if self.random.bool() {
                    gate.log.advance_commit();
                    continue;
                }
                if machine.is_stopping {
                    gate.stop();
                }
                match gate.step(Duration::from_millis(now_ms)).map_err(|fault| fault.to_string()) {
                    Ok(Pace::Done) => machine.has_finished = true,
                    Ok(_) => continue,
                    Err(message) => match REFUSALS.iter().find(|reason| message.contains(**reason)) {
                        Some(reason) if self.scenario == Scenario::Commands => {
                            self.reached.insert(format!("a gate stopped: {reason}"));
                            self.last_refusal = Some(message);
                        }
                        _ => self.problem = Some(format!("a gate gave up: {message}")),
                    },
                }
                gate.log.leave();
                machine.gate = None;
                break;
            }
        }
        self.broker.borrow_mut().tick(&mut self.random);
    }
}
