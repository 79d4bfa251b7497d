//! Real Apache Kafka on loopback: one node or several.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;

use super::reader::consumer_config;
use super::{Finished, Isolation, Offsets, Process, Proxy, eventually, free_port, scratch_dir};

/// Starts fast, at the cost of peak speed.
const QUICK_JVM: &str = "-Xmx768m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData";

/// Lets a test see a dead member or an abandoned transaction in seconds.
const IMPATIENT: [&str; 6] = [
    "group.min.session.timeout.ms=500",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms=250",
    "broker.heartbeat.interval.ms=250",
    "log.cleaner.dedupe.buffer.size=16777216",
    "log.index.size.max.bytes=1048576",
    "log.segment.delete.delay.ms=100",
];

pub struct ClusterOptions {
    /// With more than one, every topic is replicated to all of them.
    pub nodes: usize,
    /// `NAME=VALUE`, over the defaults. `{listeners}` stands for the node's usual listeners, so that
    /// `listeners={listeners},SSL://…` adds one. `{node}` stands for its index.
    pub properties: Vec<String>,
    /// Whether gates connect through [`Cluster::proxy`]. The harness's own clients never do.
    pub proxied: bool,
    /// Kafka's own timeouts and a fully compiling JVM, for measurements.
    pub full_speed: bool,
    /// Where the data is, if it should outlast this process.
    pub dir: Option<PathBuf>,
    /// Runs the default Kafka release whatever `KAFKA_VERSION` says, for a feature that older ones lack.
    pub newest: bool,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self { nodes: 1, properties: Vec::new(), proxied: false, full_speed: false, dir: None, newest: false }
    }
}

pub struct Cluster {
    nodes: Vec<Node>,
    brokers: String,
    gate_brokers: String,
    proxy: Proxy,
    pub(super) asker: Offsets,
    pub(super) admin: AdminClient<DefaultClientContext>,
}

struct Node {
    port: u16,
    dir: PathBuf,
    command: Command,
    process: Mutex<Process>,
}

/// One of the scripts in `tools/kafka`.
pub fn kafka_script(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tools/kafka").join(name))
}

impl Cluster {
    /// The broker of every test that neither stops it nor needs other properties.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(ClusterOptions::default()));
        &SHARED
    }

    pub fn with(properties: &[&str]) -> Self {
        let properties = properties.iter().map(ToString::to_string).collect();
        Self::start(ClusterOptions { properties, ..ClusterOptions::default() })
    }

    pub fn proxied() -> Self {
        Self::start(ClusterOptions { proxied: true, ..ClusterOptions::default() })
    }

    pub fn start(options: ClusterOptions) -> Self {
        let root = options.dir.clone().unwrap_or_else(|| scratch_dir("kafka"));
        let ports: Vec<_> = (0..options.nodes).map(|_| free_port()).collect();
        let proxy = Proxy::default();
        let (mut nodes, mut gate_ports) = (Vec::new(), Vec::new());
        for (index, &port) in ports.iter().enumerate() {
            let behind_proxy = options.proxied.then(free_port).map(|inner| (inner, proxy.forward_to(inner)));
            gate_ports.push(behind_proxy.map_or(port, |(_, outer)| outer));
            let dir = root.join(format!("node-{}", index + 1));
            let mut command = kafka_script("broker");
            command.arg(&dir).arg(port.to_string()).args(properties(&options, &ports, index, behind_proxy));
            if options.newest {
                command.env_remove("KAFKA_VERSION");
            }
            if !options.full_speed {
                command.env("KAFKA_JAVA_OPTS", QUICK_JVM);
            }
            nodes.push(Node { port, dir, process: Mutex::new(Process::spawn(&command)), command });
        }
        nodes.iter().for_each(Node::wait_until_listening);
        let brokers = addresses(&ports);
        let admin = client_config(&brokers).create().expect("an admin client");
        let asker = Offsets::new(consumer_config(&brokers, Isolation::Uncommitted).set("group.id", "lab"));
        let cluster = Self { nodes, asker, brokers, gate_brokers: addresses(&gate_ports), proxy, admin };
        cluster.wait_until_up();
        cluster
    }

    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// The addresses for gates, which are the proxy's in a proxied cluster.
    pub fn gate_brokers(&self) -> &str {
        &self.gate_brokers
    }

    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// The start of any client's settings.
    pub fn client_config(&self) -> ClientConfig {
        client_config(&self.brokers)
    }

    /// The node's process, to kill, stop or signal. Nodes count from 0, and their Kafka ids from 1.
    pub fn node(&self, index: usize) -> MutexGuard<'_, Process> {
        self.nodes[index].process()
    }

    pub fn log_dir(&self, index: usize) -> PathBuf {
        self.nodes[index].dir.join("data")
    }

    /// Starts a node again on its data, with a `kill -9` first if it still runs.
    pub fn restart_node(&self, index: usize) {
        let mut process = self.node(index);
        process.kill();
        *process = Process::spawn(&self.nodes[index].command);
    }

    pub fn is_up(&self) -> bool {
        let metadata = self.admin.inner().fetch_metadata(None, Duration::from_secs(1));
        metadata.is_ok_and(|metadata| metadata.brokers().len() == self.size())
    }

    pub fn wait_until_up(&self) {
        self.nodes.iter().for_each(Node::wait_until_listening);
        eventually("every broker to register", || self.is_up());
    }

    /// Runs one of Kafka's tools against this cluster, such as `org.apache.kafka.tools.TopicCommand`.
    pub fn tool(&self, class: &str, arguments: &[&str]) -> Finished {
        Process::run(kafka_script("tool").args([class, "--bootstrap-server", &self.brokers]).args(arguments))
    }
}

impl Node {
    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until_listening(&self) {
        eventually("Kafka to listen", || {
            let mut process = self.process();
            assert!(process.exit_status().is_none(), "Kafka did not start:\n{}", process.log());
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }
}

fn addresses(ports: &[u16]) -> String {
    ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

pub(super) fn client_config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("message.max.bytes", "50000000")
        .set("enable.sparse.connections", "false")
        .set("retry.backoff.ms", "10")
        .set("reconnect.backoff.ms", "20")
        .set("reconnect.backoff.max.ms", "300")
        .set_log_level(RDKafkaLogLevel::Emerg);
    config
}

/// `behind_proxy` is the port of the gates' listener, and the proxy's port that it advertises.
fn properties(
    options: &ClusterOptions,
    ports: &[u16],
    index: usize,
    behind_proxy: Option<(u16, u16)>,
) -> Vec<String> {
    let (port, nodes) = (ports[index], ports.len());
    let voters: Vec<_> =
        ports.iter().zip(1..).map(|(port, id)| format!("{id}@127.0.0.1:{}", port + 1)).collect();
    let mut listeners = format!("PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{}", port + 1);
    let mut all =
        vec![format!("node.id={}", index + 1), format!("controller.quorum.voters={}", voters.join(","))];
    if let Some((inner, outer)) = behind_proxy {
        listeners += &format!(",GATES://127.0.0.1:{inner}");
        all.push(format!("listeners={listeners}"));
        all.push(format!("advertised.listeners=PLAINTEXT://127.0.0.1:{port},GATES://127.0.0.1:{outer}"));
        all.push(
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,GATES:PLAINTEXT".into(),
        );
    }
    if nodes > 1 {
        let replicated = ["default", "offsets.topic", "transaction.state.log"];
        all.extend(replicated.map(|topics| format!("{topics}.replication.factor={nodes}")));
        all.extend(
            ["min.insync.replicas=2", "transaction.state.log.min.isr=2", "broker.session.timeout.ms=3000"]
                .map(String::from),
        );
    }
    if !options.full_speed {
        all.extend(IMPATIENT.map(String::from));
    }
    let fill = |it: &String| it.replace("{listeners}", &listeners).replace("{node}", &index.to_string());
    all.extend(options.properties.iter().map(fill));
    all
}
