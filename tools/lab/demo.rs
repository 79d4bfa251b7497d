//! A morning's orders through a real gate, with a crash in the middle.

use std::thread::sleep;
use std::time::Duration;

use crate::support::{
    Cluster, ClusterOptions, Event, Gate, Keying, Mix, Pipeline, Reason, Workload, wait_for,
};

#[derive(clap::Args)]
pub struct Options {
    /// Then keep traffic flowing until Ctrl-C, to watch on the status page.
    #[arg(long)]
    live: bool,
}

/// What happens, to which order, at which minute past nine, with which revision of its data.
type Step = (&'static str, u32, u32, u32);

const NO_SUBJECT: u32 = 0;

const BEFORE_THE_CRASH: [Step; 5] = [
    ("a new order", 1, 0, 1),
    ("its producer retries", 1, 1, 1),
    ("another order", 2, 2, 1),
    ("the first order changes", 1, 10, 3),
    ("an older change arrives late", 1, 5, 2),
];

const AFTER_THE_CRASH: [Step; 4] = [
    ("the second order is replayed", 2, 20, 1),
    ("an event with no subject", 3, 21, NO_SUBJECT),
    ("the second order changes", 2, 22, 2),
    ("the first change is redelivered", 1, 23, 3),
];

pub fn run(options: &Options) {
    println!("Starting Apache Kafka on loopback...");
    let cluster = Cluster::start(ClusterOptions::default());
    cluster.create_topic("orders.raw", 3, &[]);
    let pipeline = Pipeline::named(&cluster, "orders", "orders.raw");
    let instance = pipeline.instance().impatient();
    println!(
        "$ dedup-gate run -b {} --component orders --input orders.raw --output orders.clean\n",
        cluster.brokers()
    );
    let mut gate = instance.start();
    BEFORE_THE_CRASH.into_iter().for_each(|step| play(&pipeline, &gate, step));

    println!("\nKilling the gate with SIGKILL, and starting it again...\n");
    gate.kill();
    let mut gate = instance.start();
    AFTER_THE_CRASH.into_iter().for_each(|step| play(&pipeline, &gate, step));

    show_topics(&pipeline);
    if options.live {
        keep_flowing(&pipeline, &mut gate);
    }
    gate.stop_cleanly();
}

/// Sends one event, and learns the decision from the counter that moves.
fn play(pipeline: &Pipeline, gate: &Gate, (story, order, minute, revision): Step) {
    let event = Event::new(order, (9 * 60 + minute) * 60_000, revision);
    let before = gate.metrics();
    pipeline.send([event], Keying::Subject);
    let reason = wait_for("a decision", || {
        let now = gate.metrics();
        Reason::ALL.into_iter().find(|reason| now.events(&reason.name()) > before.events(&reason.name()))
    });
    let action = match reason {
        Reason::NoPreviousData | Reason::NewerData => "proceed",
        Reason::SameData | Reason::StaleData => "ignore",
        Reason::Invalid => "dead letter",
    };
    println!("  {story:32} {:33} {action:11} {reason:?}", describe(event));
}

fn describe(event: Event) -> String {
    let clock = &event.rfc3339()["2024-01-01T".len()..][.."09:00".len()];
    match event.content {
        NO_SUBJECT => format!("{clock} ?"),
        revision => format!("{clock} {} revision {revision}", event.subject()),
    }
}

fn show_topics(pipeline: &Pipeline) {
    let mut forwarded = pipeline.forwarded_events();
    forwarded.sort_by_key(|event| event.time);
    println!("\n{} holds:", pipeline.output);
    forwarded.into_iter().for_each(|event| println!("  {}", describe(event)));
    for (topic, why) in [("ignored", "dedup-gate.reason"), ("dead-letter", "dedup-gate.error")] {
        println!("{} holds:", pipeline.own(topic));
        for record in pipeline.cluster.read(&pipeline.own(topic)) {
            let event = Event::of(&record).expect("one of the demo's events");
            println!("  {:33} {}", describe(event), record.header(why).expect("a reason"));
        }
    }
    let verdict = pipeline.verdict();
    println!("\nChecked against the decision table: {verdict}.");
    assert!(verdict.is_exact());
}

fn keep_flowing(pipeline: &Pipeline, gate: &mut Gate) {
    println!("\nOrders keep flowing. Open http://{}/ and look up order-00000001.", gate.address);
    println!("Kafka is at {}. Ctrl-C stops and removes everything.", pipeline.cluster.brokers());
    let orders = Workload::new(Mix { new: 50, broken: 1, window: 10_000, ..Mix::STANDARD }, 1);
    let after_the_story = orders.map(|event| Event { id: event.id + 10, ..event }.record());
    pipeline.with_traffic(after_the_story, 200, || {
        while gate.exit_status().is_none() {
            sleep(Duration::from_secs(1));
        }
    });
}
