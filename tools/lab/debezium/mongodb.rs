//! A MongoDB replica set of one server, with one collection.

use std::process::Command;

use serde_json::{Value, json};

use super::stream::number;
use super::workload::{Reporting, Rows, Statement, Transaction};
use super::{Database, scratch_file, script};
use crate::support::{Process, free_port, scratch_dir, unique};

pub struct MongoDb {
    address: String,
    _server: Process,
}

impl MongoDb {
    pub fn start() -> Self {
        let port = free_port().to_string();
        let mut command = Command::new("mongod");
        command.args(["--replSet", "lab", "--bind_ip", "127.0.0.1", "--port", &port, "--nounixsocket"]);
        command.args(["--wiredTigerCacheSizeGB", "0.25", "--dbpath"]).arg(scratch_dir("mongodb"));
        let mongodb = Self { address: format!("127.0.0.1:{port}"), _server: Process::spawn(&command) };
        // The driver waits for the server to listen, and later for it to become the primary.
        let set = json!({"_id": "lab", "members": [{"_id": 0, "host": mongodb.address}]});
        let direct = format!("mongodb://{}/?directConnection=true", mongodb.address);
        spawn_commands(&direct, "admin", &format!("[{{replSetInitiate: {set}}}]")).wait().assert(0, &[]);
        mongodb.run("{create: 'stock'}");
        mongodb
    }

    fn uri(&self) -> String {
        format!("mongodb://{}/?replicaSet=lab", self.address)
    }

    fn run(&self, command: &str) -> Value {
        let finished = spawn_commands(&self.uri(), "shop", &format!("[{command}]")).wait();
        finished.assert(0, &[]).json_lines().remove(0)
    }
}

impl Database for MongoDb {
    const NAME: &str = "mongodb";
    const TABLE: &str = "shop.stock";
    const REPORTING: Reporting = Reporting { equal_updates: false, one_position_per_transaction: true };

    fn connector(&self) -> Value {
        json!({
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": self.uri(),
            "collection.include.list": "shop.stock,shop.signals",
            "signal.data.collection": "shop.signals",
        })
    }

    fn write(&self, transactions: &[Transaction]) -> Process {
        let line = |statements: &Transaction| {
            format!("[{}]\n", statements.iter().map(commands).collect::<Vec<_>>().join(", "))
        };
        spawn_commands(&self.uri(), "shop", &transactions.iter().map(line).collect::<String>())
    }

    fn request_snapshot(&self) {
        // The connector takes a signal's members by their order.
        let data = json!({"data-collections": [Self::TABLE]});
        let signal = format!("{{_id: '{}', type: 'execute-snapshot', data: {data}}}", unique("signal"));
        self.run(&format!("{{insert: 'signals', documents: [{signal}]}}"));
    }

    fn rows(&self) -> Rows {
        let reply = self.run("{find: 'stock', batchSize: 1000}");
        let documents = reply["cursor"]["firstBatch"].as_array().expect("the documents");
        documents.iter().map(|document| (number(&document["_id"]), number(&document["qty"]))).collect()
    }
}

fn spawn_commands(uri: &str, database: &str, lines: &str) -> Process {
    Process::spawn(script("mongodb-commands").args([uri, database]).arg(scratch_file(lines)))
}

/// Written as text, because a command's name must be its first member and `json!` sorts members.
fn commands(statement: &Statement) -> String {
    let update = |id, to: String| format!("{{update: 'stock', updates: [{{q: {{_id: {id}}}, u: {to}}}]}}");
    match *statement {
        Statement::Insert { id, qty } => {
            format!("{{insert: 'stock', documents: [{{_id: {id}, qty: {qty}}}]}}")
        }
        Statement::Update { id, qty } => update(id, format!("{{$set: {{qty: {qty}}}}}")),
        Statement::Replace { id, qty } => update(id, format!("{{qty: {qty}}}")),
        Statement::Delete { id } => format!("{{delete: 'stock', deletes: [{{q: {{_id: {id}}}, limit: 1}}]}}"),
        Statement::ChangeKey { id, new_id, qty } => {
            let pair = [Statement::Delete { id }, Statement::Insert { id: new_id, qty }];
            pair.each_ref().map(commands).join(", ")
        }
        Statement::Truncate => panic!("MongoDB has no truncate"),
    }
}
