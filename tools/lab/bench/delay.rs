//! The time from a producer's send to a `read_committed` reader: in steady traffic, and across handovers.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::Message;

use super::rig::{Rig, Site};
use super::trial::{Contender, GATE, STREAMS, Trial, WARM_UP};
use crate::support::{Event, Isolation, Keying, Pipeline, Traffic, Workload, alongside};
use crate::table::{Table, count, millis, seconds, times};

const EAGER_STREAMS: (&str, Contender) =
    ("Kafka Streams, 5 ms commits", Contender::Streams(&["commit.interval.ms=5", "poll.ms=5"]));

/// When each forwarded event was sent, and how long it took.
type Delays = Vec<(Instant, Duration)>;

/// A broker takes over a minute to compile its code for transactions, so the first round is also
/// the warm-up for the others.
pub fn steady(site: &Site) -> Table {
    let rig = site.rig();
    let title = format!("Delay to a read_committed reader, over the last 70% of {} s", site.options.seconds);
    let columns = ["", "Broker", "Events a second", "linger.ms", "p50", "p99", "Gate's p50", "Gate's p99"];
    let mut table = Table::new(title, &columns);
    // Java's and librdkafka's producers linger 5 ms by default. With none, they send five times the requests.
    let rounds = [("just started", 1000, 0), ("warm", 1000, 0), ("warm", 20_000, 5), ("warm", 20_000, 0)];
    for (broker, per_second, linger_ms) in rounds {
        let traffic = Traffic { per_second, linger_ms };
        let load = [broker.into(), count(per_second.into()), linger_ms.to_string()];
        let mut gate: Option<[Duration; 2]> = None;
        let mut row = |name: &str, own: [Duration; 2]| {
            let gate = *gate.get_or_insert(own);
            let ratios = [0, 1].map(|p| times(gate[p].div_duration_f64(own[p])));
            table.row([&[name.into()][..], &load, &own.map(millis), &ratios].concat());
        };
        for (name, contender) in rig.field(&[GATE, STREAMS, EAGER_STREAMS]) {
            row(name, through(&rig, contender, traffic));
        }
        if broker == "warm" && !site.options.gate_only {
            let topic = rig.empty_topic();
            let direct = Pipeline { output: topic.clone(), ..Pipeline::reading(&rig.cluster, &topic) };
            row("Floor: reading the input", percentiles(&rig, &direct, Workload::standard(1), traffic));
        }
        rig.sweep();
    }
    table
}

/// After a burst that warms the contender's JVM.
fn through(rig: &Rig, contender: Contender, traffic: Traffic) -> [Duration; 2] {
    let mut workload = Workload::standard(1);
    let mut trial = Trial::start(rig, &rig.empty_topic(), contender, 1);
    trial.pipeline.send(workload.by_ref().take(rig.site.options.events as usize / 25), Keying::Subject);
    trial.drain();
    let percentiles = percentiles(rig, &trial.pipeline, workload, traffic);
    trial.drain();
    trial.finish();
    percentiles
}

/// The median and the 99th.
fn percentiles(rig: &Rig, pipeline: &Pipeline, workload: Workload, traffic: Traffic) -> [Duration; 2] {
    // Writing back what came before would stall the machine in this contender's time.
    rustix::fs::sync();
    let duration = rig.site.options.duration();
    let warm = Instant::now() + duration.mul_f64(WARM_UP);
    let (delays, ()) = timed_traffic(pipeline, workload, traffic, || sleep(duration));
    let mut delays: Vec<_> =
        delays.into_iter().filter(|&(sent, _)| sent >= warm).map(|(_, delay)| delay).collect();
    delays.sort_unstable();
    [50, 99].map(|percent| delays[delays.len() * percent / 100])
}

pub fn handover(site: &Site) -> Table {
    let rig = site.rig();
    let columns = ["State", "Start, empty disk", "Stop", "Start, state on disk", "kill -9"];
    let mut table = Table::new(
        "The longest delay at 1,000 events a second, as a second instance comes and goes",
        &columns,
    );
    let events = site.options.events;
    for (events, standby) in [(events / 50, false), (events, false), (events, true)] {
        let name = format!("{} events{}", count(events.into()), if standby { ", state.standby" } else { "" });
        table.row([vec![name], pauses(&rig, events, standby).into_iter().map(seconds).collect()].concat());
        rig.sweep();
    }
    table
}

fn pauses(rig: &Rig, events: u32, standby: bool) -> Vec<Duration> {
    let pipeline = Pipeline::named(&rig.cluster, &rig.transient_name(), &rig.empty_topic());
    let [staying, moving] =
        [(); 2].map(|()| rig.instance(&pipeline).set(&format!("state.standby={standby}")));
    let (_staying, mut workload) = (staying.start(), Workload::standard(1));
    pipeline.send(workload.by_ref().take(events as usize), Keying::Subject);
    pipeline.settle();
    let (delays, phases) = timed_traffic(&pipeline, workload, 1000.into(), || {
        let (mut gate, mut phases) = (None, Vec::new());
        for signal in [None, Some("TERM"), None, Some("KILL")] {
            let start = Instant::now();
            match signal {
                None => gate = Some(moving.start()),
                Some(signal) => gate.iter_mut().for_each(|gate| gate.signal(signal)),
            }
            sleep(Duration::from_secs(5));
            // Events sent after this may still be under way at the next signal, and belong to that.
            phases.push(start..Instant::now());
            pipeline.catch_up();
            sleep(Duration::from_secs(1));
        }
        phases
    });
    if !rig.site.options.no_check {
        pipeline.assert_exact();
    }
    let longest = |phase: std::ops::Range<Instant>| {
        delays
            .iter()
            .filter(|(sent, _)| phase.contains(sent))
            .map(|&(_, delay)| delay)
            .max()
            .expect("some output")
    };
    phases.into_iter().map(longest).collect()
}

fn timed_traffic<T>(
    pipeline: &Pipeline,
    workload: Workload,
    traffic: Traffic,
    body: impl FnOnce() -> T,
) -> (Delays, T) {
    let cluster = pipeline.cluster;
    let reader = cluster.follow(&pipeline.output, &cluster.ends(&pipeline.output), Isolation::Committed);
    let read = |go_on: &dyn Fn() -> bool| {
        let mut arrivals = Vec::new();
        while go_on() {
            if let Some(Ok(message)) = reader.poll(Duration::from_millis(50)) {
                let event = message.payload().and_then(Event::labelled_in).expect("a generated event");
                arrivals.push((event.serial, Instant::now()));
            }
        }
        arrivals
    };
    let mut sends = Vec::new();
    let records = workload.inspect(|event| sends.push((event.serial, Instant::now()))).map(Event::record);
    let (arrivals, result) = alongside(read, || {
        let result = pipeline.with_traffic(records, traffic, body);
        // The slowest events count most, so give the last of them time to arrive.
        sleep(Duration::from_secs(2));
        result
    });
    let sends: HashMap<_, _> = sends.into_iter().collect();
    (arrivals.iter().map(|(serial, arrived)| (sends[serial], *arrived - sends[serial])).collect(), result)
}
