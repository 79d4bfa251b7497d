//! Runs the real commands as a user would: each one again until it succeeds, unless that could repeat an event.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use dedup_gate::component::binding::Meta;
use dedup_gate::component::commands::requests::{self, RequestStatus};
use dedup_gate::component::commands::reset::{self, ResetOptions, ResetTo};
use dedup_gate::component::commands::{adopt, dead_letters};
use dedup_gate::engine::Fault;

use crate::broker::{CONSUMER_GROUP, GATE_GROUP};
use crate::cluster::SimulatedCluster;
use crate::judge::{Happening, Task};
use crate::world::{ADOPTER, IDS, World};

/// Only the first tries of a command crash or race with a gate, so it must succeed within this many.
const MAX_TRIES: u32 = 12;
const RISKY_TRIES: u32 = 3;

#[derive(Clone)]
pub struct Operator {
    world: Rc<RefCell<World>>,
    /// This operator's commands run in the middle of another's, and are tried only once.
    is_second: bool,
}

impl Operator {
    pub fn new(world: Rc<RefCell<World>>) -> Self {
        Self { world, is_second: false }
    }

    pub fn run_any_command(&self) -> Result<(), String> {
        match self.below(if self.is_second { 3 } else { 4 }) {
            0 => self.forget(),
            1 => self.resend(),
            2 => self.replay(),
            _ => self.reset(),
        }
    }

    fn forget(&self) -> Result<(), String> {
        let ids = BTreeSet::from([(); 2].map(|()| self.below(IDS as usize) as u32));
        let texts = Vec::from_iter(ids.iter().map(u32::to_string));
        let bytes = Vec::from_iter(texts.iter().map(String::as_bytes));
        self.until_success(|is_risky| {
            let tasks = ids.iter().copied().map(Task::Forget).collect();
            self.request("forget", is_risky, Some(tasks), |cluster, meta| {
                Ok(requests::forget(cluster, meta, &bytes, &|_| {})?.status)
            })
        })
    }

    /// A resend that failed may have been sent, so it is not repeated.
    fn resend(&self) -> Result<(), String> {
        let events = self.world.borrow().events.clone();
        let serials = (0..events.len().min(3)).map(|_| self.below(events.len()));
        let serials = BTreeSet::from_iter(serials.filter(|&serial| events[serial].is_valid));
        let origins = serials.iter().map(|&serial| events[serial].origin).collect();
        let tasks = serials.into_iter().map(Task::Resend).collect();
        let resend =
            |cluster: &SimulatedCluster, meta| requests::resend(cluster, meta, &origins, None, &|_| {});
        self.request("resend", self.below(2) == 0, Some(tasks), resend).ok();
        Ok(())
    }

    fn replay(&self) -> Result<(), String> {
        self.until_success(|is_risky| {
            self.request("replay", is_risky, None, |cluster, meta| {
                Ok(dead_letters::replay(cluster, meta, &|_| {})?.status)
            })
        })
    }

    /// Tells the judge what was asked for, and what the command then promised.
    fn request(
        &self,
        name: &str,
        is_risky: bool,
        tasks: Option<Vec<Task>>,
        command: impl FnOnce(&SimulatedCluster, Meta) -> Result<RequestStatus, Fault>,
    ) -> Result<(), String> {
        let started = self.record(tasks.map_or(Happening::ReplayStarted, Happening::Requested));
        let status = self.attempt(name, is_risky, |cluster| command(cluster, bound(cluster)?))?;
        self.record(Happening::Succeeded { started, is_done: status == RequestStatus::Done });
        self.world.borrow_mut().reached.insert(format!("{name} {status:?}"));
        Ok(())
    }

    fn reset(&self) -> Result<(), String> {
        let produced = self.world.borrow().events.len();
        let serial = self.below(produced + 1);
        let (to, first_serial) = match self.below(4) {
            0 => (ResetTo::Earliest, Some(0)),
            1 => (ResetTo::Time(serial as i64), Some(serial)),
            _ => (ResetTo::Latest, None),
        };
        let options = ResetOptions {
            only: None,
            to,
            keep_state: self.below(2) == 0,
            session_timeout: Duration::from_secs(4),
        };
        let name = if options.keep_state { "reset --keep-state" } else { "reset" };
        self.world.borrow_mut().stop_gates();
        if self.below(4) == 0 {
            self.lose_offsets()?;
        }
        self.until_success(|is_risky| {
            let mut world = self.world.borrow_mut();
            world.stop_gates();
            // A supervisor may start a gate again, at any moment of the reset.
            world.may_start_gates = is_risky && world.random.bool();
            let spec = world.spec.clone();
            drop(world);
            self.record(Happening::ResetStarted { keeps_state: options.keep_state, first_serial });
            self.attempt(name, is_risky, |cluster| {
                reset::run(cluster, Some(bound(cluster)?), spec, options, &|_| {})
            })
            .map(drop)
        })?;
        self.world.borrow_mut().may_start_gates = true;
        Ok(())
    }

    /// The group's offsets expire while the gate is stopped.
    fn lose_offsets(&self) -> Result<(), String> {
        let mut world = self.world.borrow_mut();
        world.stop_every_gate()?;
        while !world.broker.borrow().is_settled() {
            world.step()?;
        }
        world.broker.borrow_mut().offsets.remove(GATE_GROUP);
        world.broker.borrow_mut().history.push(Happening::OffsetsLost);
        Ok(())
    }

    /// Moves a live consumer from the input to the output, and starts the gate.
    pub fn adopt(&self) -> Result<(), String> {
        self.let_consumer_read()?;
        for _ in 0..self.below(3) {
            self.until_success(|is_risky| self.adopt_once(is_risky, false))?;
            self.let_consumer_read()?;
        }
        self.until_success(|is_risky| {
            self.world.borrow_mut().stop_every_gate()?;
            self.world.borrow_mut().broker.borrow_mut().consumer_is_running = is_risky && self.below(8) == 0;
            let finished = self.adopt_once(is_risky, true);
            // The consumer was only restarting, and reads some more input before it stops for good.
            if is_risky && self.below(3) == 0 {
                self.let_consumer_read()?;
            }
            self.world.borrow_mut().broker.borrow_mut().consumer_is_running = false;
            finished?;
            self.await_gate()
        })?;
        let broker = self.world.borrow().broker.clone();
        let offsets = broker.borrow().offsets[CONSUMER_GROUP].clone();
        self.record(Happening::ConsumerMoved(offsets));
        Ok(())
    }

    fn adopt_once(&self, is_risky: bool, finish: bool) -> Result<(), String> {
        let spec = self.world.borrow().spec.clone();
        let learn = |run| {
            let mut world = self.world.borrow_mut();
            world.start_learning(run);
            while world.machines[ADOPTER].gate.is_some() {
                world.machines[ADOPTER].may_crash = is_risky;
                world.step().map_err(Fault::Fatal)?;
            }
            world.machines[ADOPTER].has_finished.then_some(()).ok_or_else(|| {
                world.reached.insert("adopt crashed while learning".into());
                Fault::Kafka("crashed while learning".into())
            })
        };
        let name = if finish { "adopt --finish" } else { "adopt" };
        self.attempt(name, is_risky, |cluster| adopt::run(cluster, spec, CONSUMER_GROUP, finish, learn))?;
        // From here on, a gate that starts too early must refuse to run.
        self.world.borrow_mut().may_start_gates = !finish;
        Ok(())
    }

    fn let_consumer_read(&self) -> Result<(), String> {
        let mut world = self.world.borrow_mut();
        world.broker.borrow_mut().consumer_is_running = true;
        while world.random.u8(..30) > 0 || !world.broker.borrow().offsets.contains_key(CONSUMER_GROUP) {
            world.step()?;
        }
        Ok(())
    }

    /// Fails if the gate refuses to start, and tells the user to run `adopt --finish` again.
    fn await_gate(&self) -> Result<(), String> {
        let mut world = self.world.borrow_mut();
        (world.may_start_gates, world.last_refusal) = (true, None);
        while !world.machines[..ADOPTER].iter().flat_map(|it| &it.gate).any(|gate| gate.log.has_joined()) {
            world.start(0);
            world.step()?;
            world.last_refusal.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Tells the judge which dead letters `dead-letters list` shows.
    pub fn list_dead_letters(&self) -> Result<(), String> {
        let mut serials = Vec::new();
        Self { is_second: true, ..self.clone() }.attempt("list", false, |cluster| {
            dead_letters::list(cluster, &bound(cluster)?, &|_| {}, |letter, _| {
                serials.push(letter.timestamp_ms as usize);
                Ok(())
            })
        })?;
        self.record(Happening::Listed(serials));
        Ok(())
    }

    fn until_success(&self, attempt: impl Fn(bool) -> Result<(), String>) -> Result<(), String> {
        let mut tries = 1;
        loop {
            match attempt(tries <= RISKY_TRIES && self.below(4) > 0) {
                Err(_) if self.is_second => return Ok(()),
                Err(_) if tries < MAX_TRIES => tries += 1,
                result => return result.map_err(|error| format!("a command keeps failing: {error}")),
            }
        }
    }

    fn attempt<T>(
        &self,
        name: &str,
        is_risky: bool,
        command: impl FnOnce(&SimulatedCluster) -> Result<T, Fault>,
    ) -> Result<T, String> {
        let mut world = self.world.borrow_mut();
        let mut cluster =
            SimulatedCluster::new(world.broker.clone(), Some(self.world.clone()), world.random.fork());
        drop(world);
        cluster.is_fragile = is_risky;
        if !self.is_second {
            let second = Self { is_second: true, ..self.clone() };
            cluster.interlude = Some(Box::new(move || {
                if second.below(100) == 0 {
                    second.run_any_command().unwrap();
                }
            }));
        }
        let result = command(&cluster);
        let ending = match (cluster.crashed_at.get(), &result) {
            (Some(step), _) => format!("crashed {step}"),
            (None, Ok(_)) => "succeeded".into(),
            (None, Err(fault)) => format!("failed: {fault}"),
        };
        self.world.borrow_mut().reached.insert(format!("{name} {ending}"));
        result.map_err(|_| format!("{name} {ending}"))
    }

    /// Returns its index in the history.
    fn record(&self, happening: Happening) -> usize {
        let world = self.world.borrow();
        let history = &mut world.broker.borrow_mut().history;
        history.push(happening);
        history.len() - 1
    }

    fn below(&self, limit: usize) -> usize {
        self.world.borrow_mut().random.usize(..limit)
    }
}

fn bound(cluster: &SimulatedCluster) -> Result<Meta, Fault> {
    Meta::read(cluster)?.ok_or(Fault::Fatal("the component has never started".into()))
}
