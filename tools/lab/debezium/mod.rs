//! `./dev debezium`: real Debezium on a real database writes the gate's input, while both are killed.

mod connect;
mod mongodb;
mod postgres;
mod stream;
mod workload;

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::ValueEnum;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Cluster, Gate, Instance, Pipeline, Process, Record, eventually, scratch_dir, unique};
use crate::table::{Table, count};
use connect::Connect;
use mongodb::MongoDb;
use postgres::Postgres;
use stream::Stream;
use workload::{
    MARKER_ID, MOST_CHANGES_PER_TRANSACTION, Operation, Reporting, Rows, SESSION_IDS, Transaction, Workload,
};

/// A kill comes after at most this many new records. Two sessions write about four times as many.
const MOST_RECORDS_BEFORE_KILL: i64 = 200;

#[derive(clap::Args)]
pub struct Options {
    /// [default: all]
    scenarios: Vec<Scenario>,
    /// The connector and the gate are killed in each round. Three rounds hold every kind of fault.
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(3..))]
    rounds: u32,
    /// Fixes the writes, but not the timing of the faults. [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Saves each scenario's input in this folder, as a file for `dedup-gate dry-run`.
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// PostgreSQL into one partition, without schemas, with truncates.
    Postgres,
    /// PostgreSQL into three partitions, with schemas.
    PostgresSchemas,
    /// MongoDB into three partitions, without schemas.
    Mongodb,
}

/// What happens to the connector in a round.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    KillAndRewind,
    KillDuringResend,
}

trait Database {
    /// As in the names of the connector's jar and of the gate's preset.
    const NAME: &str;
    /// As in the topic's name.
    const TABLE: &str;
    const REPORTING: Reporting;

    /// The connector's settings for this server.
    fn connector(&self) -> Value;
    /// Starts one session, which runs the transactions in order.
    fn write(&self, transactions: &[Transaction]) -> Process;
    /// Signals the connector to take an incremental snapshot.
    fn request_snapshot(&self);
    fn rows(&self) -> Rows;
}

#[derive(Clone, Copy)]
struct Topic {
    partitions: usize,
    schemas: bool,
}

pub fn run(options: &Options) {
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("{} rounds in each scenario, seed {seed}", options.rounds);
    // The connector creates the topic for its signal table by writing to it.
    let cluster = Cluster::with(&["auto.create.topics.enable=true"]);
    let columns = ["", "Changes", "Resent", "Resent and forwarded", "Snapshot reads", "Reads forwarded"];
    let mut table =
        Table::new("No change was lost, and each table rebuilt from the output is right", &columns);
    let scenarios =
        if options.scenarios.is_empty() { Scenario::value_variants() } else { &options.scenarios };
    for scenario in scenarios {
        let name = scenario.to_possible_value().expect("a name").get_name().to_owned();
        println!("{name}");
        let counts = match scenario {
            Scenario::Postgres => {
                let topic = Topic { partitions: 1, schemas: false };
                Run::start(&cluster, Postgres::start(), topic, seed).finish(options)
            }
            Scenario::PostgresSchemas => {
                let topic = Topic { partitions: 3, schemas: true };
                Run::start(&cluster, Postgres::start(), topic, seed).finish(options)
            }
            Scenario::Mongodb => {
                let topic = Topic { partitions: 3, schemas: false };
                Run::start(&cluster, MongoDb::start(), topic, seed).finish(options)
            }
        };
        table.row([name].into_iter().chain(counts.map(count)).collect::<Vec<_>>());
    }
    table.print();
}

/// One scenario's processes.
struct Run<'a, D> {
    connect: Connect<'a>,
    database: D,
    pipeline: Pipeline<'a>,
    instance: Instance,
    gate: Gate,
    workload: Workload,
    /// A truncate has an order against the rows only in a topic of one partition.
    truncates: bool,
    random: Rng,
}

impl<'a, D: Database> Run<'a, D> {
    /// Returns when the connector has taken its first snapshot, and has an offset to be rewound to.
    fn start(cluster: &'a Cluster, database: D, topic: Topic, seed: u64) -> Self {
        let mut workload = Workload::new(D::REPORTING, Rng::with_seed(seed));
        let initial_rows = workload.initial_rows();
        let snapshot_size = initial_rows.len();
        database.write(&[initial_rows]).wait().assert(0, &[]);

        let prefix = unique(D::NAME);
        let input = format!("{prefix}.{}", D::TABLE);
        cluster.create_topic(&input, topic.partitions, &[]);
        let mut connector = database.connector();
        connector["topic.prefix"] = prefix.into();
        // Small batches, so that a kill can fall inside a transaction.
        connector["max.batch.size"] = "5".into();
        connector["poll.interval.ms"] = "20".into();
        let connect = Connect::start(cluster, D::NAME, topic.schemas, &connector);
        eventually("the first snapshot", || cluster.read(&input).len() >= snapshot_size);

        let pipeline = Pipeline::reading(cluster, &input);
        let instance = pipeline.instance().impatient().set(&format!("rule.preset=debezium-{}", D::NAME));
        let gate = instance.start();
        let truncates = topic.partitions == 1;
        let random = Rng::with_seed(!seed);
        let mut run = Self { connect, database, pipeline, instance, gate, workload, truncates, random };
        run.wait_for_connector();
        eventually("the connector to store an offset", || !run.connect.streaming_offsets().is_empty());
        run
    }

    /// Runs the rounds, checks the output, and returns the numbers for the table.
    fn finish(mut self, options: &Options) -> [u64; 5] {
        let faults = [Fault::Kill, Fault::KillAndRewind, Fault::KillDuringResend];
        for (round, fault) in (1..=options.rounds).zip(faults.into_iter().cycle()) {
            self.round(fault);
            println!("{round:3}  {fault:?}: {} records in the input", count(self.input_size() as u64));
        }
        self.connect.stop();
        if let Some(folder) = &options.save {
            self.save_input(folder);
        }
        self.pipeline.settle();
        self.gate.stop_cleanly();
        self.check()
    }

    fn round(&mut self, fault: Fault) {
        if fault == Fault::Kill {
            self.database.request_snapshot();
        } else if self.truncates {
            self.database.write(&[self.workload.reload()]).wait().assert(0, &[]);
        }
        self.amid_writes(|run| run.restart_connector(fault != Fault::Kill));
        if fault == Fault::KillDuringResend {
            self.amid_writes(|run| run.restart_connector(false));
        }
        self.amid_writes(Self::restart_gate);
        self.wait_for_connector();
    }

    /// Runs two sessions of writes, and strikes once a random number of new records has reached the input.
    fn amid_writes(&mut self, strike: impl FnOnce(&mut Self)) {
        let size = self.input_size() + self.random.i64(1..=MOST_RECORDS_BEFORE_KILL);
        let sessions = SESSION_IDS.map(|ids| self.database.write(&self.workload.session(&ids)));
        eventually("more records from the connector", || self.input_size() >= size);
        strike(self);
        for mut session in sessions {
            session.wait().assert(0, &[]);
        }
    }

    fn restart_connector(&mut self, rewind: bool) {
        self.connect.kill();
        if rewind {
            self.connect.rewind(&mut self.random);
        }
        self.connect.restart();
    }

    /// Half of the time the gate also loses its disk, and must restore the rows' positions from Kafka.
    fn restart_gate(&mut self) {
        assert_eq!(self.gate.exit_status(), None, "the gate exited by itself");
        self.gate.kill();
        if self.random.bool() {
            self.instance.lose_disk();
        }
        self.gate = self.instance.start();
    }

    fn input_size(&self) -> i64 {
        self.pipeline.cluster.ends(&self.pipeline.input).iter().sum()
    }

    fn input(&self) -> Stream {
        Stream::new(&self.pipeline.cluster.read(&self.pipeline.input))
    }

    /// Waits until the connector has reported everything that was written.
    fn wait_for_connector(&mut self) {
        let (transaction, qty) = self.workload.marker();
        self.database.write(&[transaction]).wait().assert(0, &[]);
        eventually("the connector to catch up", || {
            self.input().history.by_row[&MARKER_ID]
                .iter()
                .any(|change| change.operation == Operation::Update(qty))
        });
    }

    fn save_input(&self, folder: &Path) {
        let text = |bytes: &Option<Vec<u8>>| {
            bytes.as_deref().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        let line = |record: &Record| {
            let (key, value) = (text(&record.key), text(&record.value));
            format!(
                "{}\n",
                json!({"key": key, "value": value, "timestamp": record.timestamp, "partition": record.partition})
            )
        };
        let lines: String = self.pipeline.cluster.read(&self.pipeline.input).iter().map(line).collect();
        std::fs::create_dir_all(folder).expect("the folder is created");
        std::fs::write(folder.join(format!("{}.jsonl", self.pipeline.input)), lines)
            .expect("the input is saved");
    }

    fn check(&self) -> [u64; 5] {
        let expected = &self.workload.history;
        let input = self.input();
        assert_eq!(input.first_loss(expected), None, "Debezium itself lost a change");
        assert!(input.first_repeat(expected).is_some(), "the input holds no resent change to test with");
        assert!(input.incremental_reads > 0, "the connector took no incremental snapshot");

        let output = Stream::new(&self.pipeline.forwarded());
        assert_eq!(self.pipeline.dead_letters().len(), 0, "the gate made dead letters, and its log says why");
        assert_eq!(output.first_loss(expected), None, "the gate lost a change");
        assert_eq!(output.first_repeat(expected), None, "the gate forwarded a resent change");
        assert_eq!(output.rows, self.database.rows(), "the table rebuilt from the output differs");
        let resent = |stream: &Stream| stream.history.count - expected.count;
        // Where a transaction's changes share a position, a kill may repeat each partition's newest transaction.
        let partitions = self.pipeline.cluster.ends(&self.pipeline.input).len() as u64;
        let allowed = self.connect.kills * partitions * MOST_CHANGES_PER_TRANSACTION;
        assert!(resent(&output) <= allowed, "the gate forwarded {} resent changes", resent(&output));
        [expected.count, resent(&input), resent(&output), input.reads, output.reads]
    }
}

/// One of the scripts in `tools/debezium`.
fn script(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tools/debezium").join(name))
}

fn scratch_file(text: &str) -> PathBuf {
    let path = scratch_dir("statements").join("statements");
    std::fs::write(&path, text).expect("the statements are written");
    path
}
