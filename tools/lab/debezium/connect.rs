//! One Kafka Connect worker that runs one connector.

use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use super::script;
use crate::support::{
    Cluster, Process, Record, eventually, free_port, http_client, kafka_script, scratch_dir, unique,
};

pub struct Connect<'a> {
    pub kills: u64,
    cluster: &'a Cluster,
    offsets_topic: String,
    command: Command,
    worker: Process,
}

impl<'a> Connect<'a> {
    /// The worker runs in distributed mode. Standalone mode keeps offsets in a file, which `kill -9` can tear.
    pub fn start(cluster: &'a Cluster, plugin: &str, schemas: bool, connector: &Value) -> Self {
        let name = unique("connect");
        let url = format!("http://127.0.0.1:{}", free_port());
        let plugin_path = Process::run(script("plugin").arg(plugin)).assert(0, &[]).stdout;
        let mut properties = vec![
            format!("bootstrap.servers={}", cluster.brokers()),
            format!("group.id={name}"),
            format!("listeners={url}"),
            format!("plugin.path={}", plugin_path.trim()),
            "plugin.discovery=service_load".into(),
            "offset.flush.interval.ms=500".into(),
            // A new worker takes the connector over soon after a kill.
            "session.timeout.ms=6000".into(),
            "heartbeat.interval.ms=500".into(),
            "scheduled.rebalance.max.delay.ms=0".into(),
        ];
        for part in ["key", "value"] {
            properties.push(format!("{part}.converter=org.apache.kafka.connect.json.JsonConverter"));
            properties.push(format!("{part}.converter.schemas.enable={schemas}"));
        }
        for storage in ["config", "offset", "status"] {
            let topic = format!("{name}.{storage}");
            cluster.create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
            properties.push(format!("{storage}.storage.topic={topic}"));
        }
        let file = scratch_dir("connect").join("worker.properties");
        std::fs::write(&file, properties.join("\n")).expect("the worker's properties are written");
        let mut command = kafka_script("tool");
        command.args(["-Xmx400m", "org.apache.kafka.connect.cli.ConnectDistributed"]).arg(file);
        let mut worker = Process::spawn(&command);
        create_connector(&mut worker, &url, connector);
        Self { kills: 0, cluster, offsets_topic: format!("{name}.offset"), command, worker }
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.worker.kill();
        self.kills += 1;
    }

    pub fn restart(&mut self) {
        self.worker = Process::spawn(&self.command);
    }

    /// The worker first delivers every record that it has taken from the connector.
    pub fn stop(&mut self) {
        self.worker.stop();
    }

    /// Every offset that the connector has stored, except those from which it would take its first snapshot again.
    pub fn streaming_offsets(&self) -> Vec<Record> {
        let mut offsets = self.cluster.read(&self.offsets_topic);
        offsets.retain(|offset| ["snapshot", "initsync"].iter().all(|flag| offset.json()[flag].is_null()));
        offsets
    }

    /// Stores a random earlier offset as the newest. The worker must be down.
    pub fn rewind(&self, random: &mut Rng) {
        let offset = random.choice(self.streaming_offsets()).expect("a stored offset");
        self.cluster.produce(&self.offsets_topic, [Record { timestamp: None, ..offset }]);
    }
}

fn create_connector(worker: &mut Process, url: &str, connector: &Value) {
    let body = json!({"name": "debezium", "config": connector}).to_string();
    eventually("Kafka Connect to take the connector", || {
        assert_eq!(worker.exit_status(), None, "Kafka Connect did not start");
        let request =
            http_client().post(format!("{url}/connectors")).header("content-type", "application/json");
        let Ok(reply) = request.body(body.clone()).send() else { return false };
        let status = reply.status().as_u16();
        let text = reply.text().unwrap_or_default();
        assert_ne!(status, 400, "Kafka Connect refused the connector: {text}");
        // An earlier request may have succeeded after its client timed out.
        status == 201 || text.contains("already exists")
    });
}
