//! Producers, three machines and a broker, and the chance that moves them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dedup_gate::engine::{Engine, EngineSettings, Layout, Pace, Topic};
use dedup_gate::event::Record;
use dedup_gate::gate::{Gate, GateSettings, KeepIgnored};
use dedup_gate::rule::{Placement, Rule, RuleSettings};
use dedup_gate::store::StoreError;

use crate::broker::Broker;
use crate::client::Client;
use crate::judge::{self, Event};
use crate::memory::{Contents, Memory};

const BUSY_TICKS: u32 = 500;
/// With no more faults, the gates must finish within this many.
const CALM_TICKS: u32 = 5000;
const IDS: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weather {
    Planned,
    Faults,
}

pub struct World {
    pub broker: Rc<RefCell<Broker>>,
    random: fastrand::Rng,
    weather: Weather,
    layout: Layout,
    machines: [Machine; 3],
    events: Vec<Event>,
}

#[derive(Default)]
struct Machine {
    gate: Option<Engine<Gate, Client, Memory>>,
    disk: Arc<Mutex<Contents>>,
    /// The transactional id, which is lost with the disk.
    instance: Option<u64>,
    frozen_until_ms: u64,
    is_stopping: bool,
}

impl World {
    pub fn new(seed: u64, weather: Weather) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let layout = Layout { shards: random.u32(1..=4), ..Layout::default() };
        let broker = Rc::new(RefCell::new(Broker::new(layout.shards)));
        Self { broker, random, weather, layout, machines: Default::default(), events: Vec::new() }
    }

    pub fn run(&mut self) -> Result<(), String> {
        self.start(0);
        for _ in 0..BUSY_TICKS {
            if self.random.u8(..4) == 0 {
                self.produce();
            }
            if self.random.u8(..20) == 0 {
                self.disturb();
            }
            self.tick()?;
        }
        self.weather = Weather::Planned;
        self.machines
            .iter_mut()
            .flat_map(|machine| &mut machine.gate)
            .for_each(|gate| gate.log.failure_rate = 0);
        for _ in 0..CALM_TICKS {
            self.start(0);
            self.tick()?;
            if self.broker.borrow().is_finished() {
                return judge::judge(&self.events, &self.broker.borrow());
            }
        }
        Err("the gates never finished".into())
    }

    /// Even ids keep to one partition, which need not be their home. Odd ones go anywhere.
    fn produce(&mut self) {
        let (random, serial) = (&mut self.random, self.events.len());
        let mut broker = self.broker.borrow_mut();
        let id = random.u32(..IDS);
        let partition =
            if id % 2 == 0 { id / 2 % self.layout.shards } else { random.u32(..broker.group.partitions) };
        let (time, content) = ((serial + random.usize(..20)) / 4, random.u8(..4));
        let event = Event { id, partition, time, content, is_valid: random.u8(..30) > 0 };
        let subject = if event.is_valid { id.to_string() } else { String::new() };
        let value = format!(
            r#"{{"specversion":"1.0","subject":"{subject}","time":"1970-01-01T00:{:02}:{:02}Z","data":{content}}}"#,
            time / 60,
            time % 60
        );
        // The timestamp travels with the record, so it serves as its serial number.
        let record =
            Record { value: Some(value.as_bytes()), timestamp_ms: serial as i64, ..Record::default() };
        broker.append(None, Topic::Input.at(partition), &record);
        self.events.push(event);
    }

    fn disturb(&mut self) {
        let index = self.random.usize(..self.machines.len());
        let (machine, broker) = (&mut self.machines[index], self.broker.clone());
        let Some(gate) = &mut machine.gate else { return self.start(index) };
        let mut broker = broker.borrow_mut();
        match self.random.u8(..if self.weather == Weather::Planned { 4 } else { 14 }) {
            0 | 1 => machine.is_stopping = true,
            2 => broker.group.needs_rebalance = true,
            3 => {
                (broker.group.partitions, broker.group.needs_rebalance) = (broker.group.partitions + 1, true)
            }
            4 | 5 => machine.gate = None,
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

    fn start(&mut self, index: usize) {
        let (machine, random) = (&mut self.machines[index], &mut self.random);
        if machine.gate.is_some() {
            return;
        }
        let settings = GateSettings {
            rule: Rule::compile(&RuleSettings::default()).unwrap(),
            input_topic: "input".into(),
            placement: Placement::Murmur2,
            retention: Duration::from_hours(24),
            keep_ignored: KeepIgnored::All,
            incidents: None,
            learning: false,
        };
        let gate = Gate::new(settings, Arc::new(()), 1);
        let settings = EngineSettings {
            standby: random.u8(..4) == 0,
            commit_interval: Duration::from_millis(100),
            threads: 1,
        };
        let instance = *machine.instance.get_or_insert_with(|| random.u64(..));
        let mut client = Client::new(self.broker.clone(), self.layout.clone(), instance, random.fork());
        if self.weather == Weather::Faults {
            client.failure_rate = [0, 3, 20][random.usize(..3)];
        }
        machine.gate =
            Some(Engine::new(settings, gate, client, Memory::on(machine.disk.clone()), Arc::new(())));
        (machine.is_stopping, machine.frozen_until_ms) = (false, 0);
    }

    /// The batch loop and the committer each take a few steps, or none.
    fn tick(&mut self) -> Result<(), String> {
        let now_ms = self.broker.borrow().now_ms + self.random.u64(1..60);
        self.broker.borrow_mut().now_ms = now_ms;
        let now = Duration::from_millis(now_ms);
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
                if gate.step(now).map_err(|fault| format!("a gate gave up: {fault}"))? == Pace::Done {
                    gate.log.leave();
                    machine.gate = None;
                    break;
                }
            }
        }
        self.broker.borrow_mut().tick(&mut self.random);
        Ok(())
    }
}
