//! A PostgreSQL server with one table.

use std::process::Command;

use serde_json::{Value, json};

use super::workload::{Reporting, Rows, Statement, Transaction};
use super::{Database, scratch_file, script};
use crate::support::{Process, eventually, free_port, scratch_dir, unique};

const SCHEMA: &str = "create table stock (id int primary key, qty int);
    create table signals (id text primary key, type text, data text);";

pub struct Postgres {
    port: u16,
    server: Process,
}

impl Postgres {
    pub fn start() -> Self {
        let port = free_port();
        let server = Process::spawn(script("postgres").arg(scratch_dir("postgres")).arg(port.to_string()));
        let mut postgres = Self { port, server };
        eventually("PostgreSQL to start", || {
            assert_eq!(postgres.server.exit_status(), None, "PostgreSQL did not start");
            postgres.psql("select 1").wait().code == Some(0)
        });
        postgres.run(SCHEMA);
        postgres
    }

    fn psql(&self, sql: &str) -> Process {
        let mut command = Command::new("psql");
        command.arg(format!("postgresql://postgres@127.0.0.1:{}/postgres", self.port));
        command.args(["--no-psqlrc", "--tuples-only", "--set", "ON_ERROR_STOP=1", "--file"]);
        Process::spawn(command.arg(scratch_file(sql)))
    }

    fn run(&self, sql: &str) -> String {
        self.psql(sql).wait().assert(0, &[]).stdout
    }
}

impl Database for Postgres {
    const NAME: &str = "postgres";
    const TABLE: &str = "public.stock";
    const REPORTING: Reporting = Reporting { equal_updates: true, one_position_per_transaction: false };

    fn connector(&self) -> Value {
        json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": self.port.to_string(),
            "database.user": "postgres",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "signal.data.collection": "public.signals",
            // By default the connector skips truncates.
            "skipped.operations": "none",
            // The slot then never advances, so it still holds the changes that a rewind asks for.
            "lsn.flush.mode": "manual",
        })
    }

    fn write(&self, transactions: &[Transaction]) -> Process {
        // The pauses make transactions overlap, so that `lsn` falls from one row to the next.
        let transaction = |statements: &Transaction| {
            let statements: Vec<_> = statements.iter().map(sql).collect();
            format!("begin; {}; commit;\n", statements.join("; select pg_sleep(0.005); "))
        };
        self.psql(&transactions.iter().map(transaction).collect::<String>())
    }

    fn request_snapshot(&self) {
        let data = json!({"data-collections": [Self::TABLE]});
        self.run(&format!(
            "insert into signals values ('{}', 'execute-snapshot', '{data}')",
            unique("signal")
        ));
    }

    fn rows(&self) -> Rows {
        serde_json::from_str(&self.run("select json_object_agg(id, qty) from stock"))
            .expect("the rows as JSON")
    }
}

impl Drop for Postgres {
    /// After `kill -9`, the server's shared memory would stay allocated.
    fn drop(&mut self) {
        self.server.signal("QUIT");
        self.server.wait();
    }
}

fn sql(statement: &Statement) -> String {
    match statement {
        Statement::Insert { id, qty } => format!("insert into stock values ({id}, {qty})"),
        Statement::Update { id, qty } => format!("update stock set qty = {qty} where id = {id}"),
        Statement::Replace { id, qty } => {
            format!("insert into stock values ({id}, {qty}) on conflict (id) do update set qty = {qty}")
        }
        Statement::Delete { id } => format!("delete from stock where id = {id}"),
        Statement::ChangeKey { id, new_id, .. } => format!("update stock set id = {new_id} where id = {id}"),
        Statement::Truncate => "truncate stock".into(),
    }
}
