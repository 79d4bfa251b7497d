//! One contender on one input, measured from outside in the same way whoever it is.

use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::rig::{Backlog, Rig};
use crate::support::{
    Evidence, Instance, Isolation, Offsets, PATIENCE, Pipeline, Process, Seen, bytes_under, kafka_script,
    scratch_dir,
};

/// The share of a backlog that is left out, so that a JVM is warm.
pub const WARM_UP: f64 = 0.3;

#[derive(Clone, Copy)]
pub enum Contender {
    /// With these settings.
    Gate(&'static [&'static str]),
    /// With these properties, trusting that the key is the id.
    Streams(&'static [&'static str]),
    StreamsRepartitioning,
    /// Copies every record.
    Floor,
}

pub const GATE: (&str, Contender) = ("dedup-gate", Contender::Gate(&[]));
pub const STREAMS: (&str, Contender) = ("Kafka Streams", Contender::Streams(&[]));

pub struct Trial<'a> {
    rig: &'a Rig<'a>,
    contender: Contender,
    pub pipeline: Pipeline<'a>,
    partitions: usize,
    offsets: Offsets,
    members: Vec<(Command, PathBuf)>,
    processes: Vec<Process>,
}

pub struct Speed {
    pub cpu_seconds_an_event: f64,
    pub events_a_second: f64,
    /// Summed over the instances.
    pub peak_bytes: u64,
}

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    cpu: Duration,
    written: i64,
}

impl Rig<'_> {
    /// Those of `contenders` that the options leave in.
    pub fn field<'c>(&self, contenders: &[(&'c str, Contender)]) -> Vec<(&'c str, Contender)> {
        let runs = |contender| matches!(contender, Contender::Gate(_)) || !self.site.options.gate_only;
        contenders.iter().copied().filter(|&(_, contender)| runs(contender)).collect()
    }

    /// A gate with the settings given on the command line.
    pub fn instance(&self, pipeline: &Pipeline) -> Instance {
        let options = self.site.options;
        let instance =
            options.set.iter().fold(pipeline.instance(), |instance, setting| instance.set(setting));
        options.properties.iter().fold(instance, |instance, property| instance.property(property))
    }
}

impl<'a> Trial<'a> {
    pub fn start(rig: &'a Rig, input: &str, contender: Contender, instances: usize) -> Self {
        let pipeline = Pipeline::named(&rig.cluster, &rig.transient_name(), input);
        let partitions = rig.cluster.ends(input).len();
        rig.cluster.create_topic(&pipeline.output, partitions, &[]);
        let offsets = match contender {
            Contender::Gate(_) => pipeline.offsets(),
            _ => rig.cluster.offsets(&pipeline.component, Isolation::Uncommitted),
        };
        let members = (0..instances).map(|_| member(rig, &pipeline, contender)).collect();
        let mut trial =
            Self { rig, contender, pipeline, partitions, offsets, members, processes: Vec::new() };
        trial.resume();
        trial
    }

    pub fn resume(&mut self) {
        self.processes = self.members.iter().map(|(command, _)| Process::spawn(command)).collect();
    }

    pub fn stop(&mut self) {
        self.processes.iter_mut().for_each(|process| process.signal("TERM"));
        self.processes.drain(..).for_each(|mut process| drop(process.wait()));
    }

    pub fn lose_disks(&self) {
        self.members.iter().for_each(|(_, dir)| std::fs::remove_dir_all(dir).expect("the state is removed"));
    }

    pub fn disk_bytes(&self) -> u64 {
        self.members.iter().map(|(_, dir)| bytes_under(dir)).sum()
    }

    pub fn cpu(&self) -> Duration {
        self.processes.iter().map(Process::cpu).sum()
    }

    pub fn peak_bytes(&self) -> u64 {
        self.processes.iter().map(Process::peak_resident_bytes).sum()
    }

    pub fn output_ends(&mut self) -> Option<Vec<i64>> {
        assert!(
            self.processes.iter_mut().all(|process| process.exit_status().is_none()),
            "an instance exited"
        );
        self.offsets.ends(&self.pipeline.output, self.partitions)
    }

    /// Waits for the input to be consumed, and for the output to stand still.
    ///
    /// Progress is read from the output, which every workload fills evenly. Input offsets would run
    /// ahead of a contender that reroutes.
    pub fn drain(&mut self) -> Speed {
        let input_ends = self.rig.cluster.ends(&self.pipeline.input);
        let mut last = Sample { at: Instant::now(), cpu: self.cpu(), written: 0 };
        let mut samples = vec![last];
        while last.at.elapsed() < Duration::from_secs(2) || !self.has_consumed(&input_ends) {
            assert!(last.at.elapsed() < PATIENCE, "the output has stalled");
            sleep(Duration::from_millis(20));
            let written = self.output_ends().map_or(0, |ends| ends.iter().sum());
            if written > last.written {
                last = Sample { at: Instant::now(), cpu: self.cpu(), written };
                samples.push(last);
            }
        }
        let share = |sample: &Sample| sample.written as f64 / last.written as f64;
        let first = samples.iter().rfind(|sample| share(sample) <= WARM_UP).expect("some output");
        let events = input_ends.iter().sum::<i64>() as f64 * (1.0 - share(first));
        Speed {
            cpu_seconds_an_event: (last.cpu - first.cpu).as_secs_f64() / events,
            events_a_second: events / (last.at - first.at).as_secs_f64(),
            peak_bytes: self.peak_bytes(),
        }
    }

    /// Stops the contender, checks its output against the model, and deletes its topics.
    pub fn finish(self) {
        let (cluster, input) = (&self.rig.cluster, self.pipeline.input.clone());
        self.finish_with(|| cluster.seen(&input, Isolation::Committed));
    }

    /// The same, but the input is read only once for all contenders.
    pub fn finish_on(self, backlog: &Backlog) {
        let cluster = &self.rig.cluster;
        self.finish_with(|| backlog.seen(cluster));
    }

    fn finish_with<I: AsRef<[Seen]>>(mut self, input: impl FnOnce() -> I) {
        self.stop();
        if !self.rig.site.options.no_check {
            self.check(input().as_ref());
        }
        self.rig.delete_topics(&self.pipeline.component);
        self.members.iter().for_each(|(_, dir)| drop(std::fs::remove_dir_all(dir)));
    }

    fn check(&self, input: &[Seen]) {
        let output = || self.rig.cluster.seen(&self.pipeline.output, Isolation::Committed);
        let keys_may_change = matches!(self.contender, Contender::StreamsRepartitioning);
        let verdict = match self.contender {
            Contender::Gate(_) => self.pipeline.verdict_on(input),
            Contender::Floor => return assert_eq!(output().len(), input.len(), "the copy is not whole"),
            _ => Evidence { input, output: &output(), kept: None, keys_may_change }.verdict(),
        };
        eprintln!("  checked: {verdict}");
        assert!(verdict.is_exact(), "the output differs from the model");
    }

    fn has_consumed(&self, input_ends: &[i64]) -> bool {
        self.offsets.committed(&self.pipeline.input, self.partitions).is_some_and(|at| at == input_ends)
    }
}

/// How to start one instance, and where it keeps its state.
fn member(rig: &Rig, pipeline: &Pipeline, contender: Contender) -> (Command, PathBuf) {
    let dir = scratch_dir("state");
    let streams = |keying, properties: &[&str]| {
        let mut command = kafka_script("streams-gate");
        command.args([rig.cluster.gate_brokers(), &pipeline.component, &pipeline.input, &pipeline.output]);
        command.arg(&dir).arg(keying).args(properties).args(&rig.site.options.peer);
        command
    };
    let command = match contender {
        Contender::Streams(properties) => streams("keyed", properties),
        Contender::StreamsRepartitioning => streams("unkeyed", &[]),
        Contender::Floor => {
            let lab = std::env::current_exe().expect("this program");
            let mut command = Command::new(&lab);
            command.arg("--gate").arg(lab).args(["floor", rig.cluster.gate_brokers()]);
            command.args([&pipeline.component, &pipeline.input, &pipeline.output]);
            command
        }
        Contender::Gate(settings) => {
            let instance =
                settings.iter().fold(rig.instance(pipeline), |instance, setting| instance.set(setting));
            let mut command = instance.command(&["run", "--listen", "127.0.0.1:0"]);
            command.arg("--state-dir").arg(&dir);
            command
        }
    };
    (command, dir)
}
