//! The HTTP server, with the test in the place of the batch loop.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use dedup_gate::engine::{Listener, ShardState, Status};
use dedup_gate::gate::{Lookup, Tally, Watcher};
use dedup_gate::kafka::Lag;
use dedup_gate::observe::{LookupQueue, Observer};
use dedup_gate::rule::{Reason, Stored};
use dedup_gate::settings::Settings;
use serde_json::{Value, json};

use crate::support::{Metrics, Reply, free_port, http_client, http_get, scratch_dir, wait_for};

pub struct Server {
    pub observer: Arc<Observer>,
    lookups: LookupQueue,
    address: String,
}

impl Server {
    pub fn start() -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut settings = Settings::default();
        settings.component = Some("orders".into());
        settings.input.topic = Some("raw".into());
        settings.output.topic = Some("clean".into());
        settings.state.dir = scratch_dir("state");
        settings.http.listen = address.parse().unwrap();
        let (observer, lookups) = Observer::start(&settings).unwrap();
        Self { observer, lookups, address }
    }

    pub fn get(&self, path: &str) -> Reply {
        http_get(&format!("http://{}{path}", self.address)).unwrap()
    }

    fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").body)
    }

    /// The id that the loop was asked about, and the status and body that the client got.
    fn look_up(&self, escaped: &str, answer: &Lookup) -> (Vec<u8>, u16, Value) {
        let url = format!("http://{}/ids/{escaped}", self.address);
        let client = thread::spawn(move || http_get(&url).unwrap());
        let asked = wait_for("the lookup", || {
            let mut asked = None;
            self.lookups.answer(|id| {
                asked = Some(id.to_vec());
                answer.clone()
            });
            asked
        });
        let reply = client.join().unwrap();
        (asked, reply.status, serde_json::from_str(&reply.body).unwrap())
    }
}

pub fn lag(partition: u32, records: u64) -> Lag {
    Lag { topic: "raw".into(), partition, records }
}

#[test]
fn readiness_follows_the_loop_and_health_does_not() {
    let server = Server::start();
    assert_eq!((server.get("/healthz").status, server.get("/readyz").status), (200, 503));

    let shards = vec![(0, ShardState::Active), (1, ShardState::Restoring), (2, ShardState::Restoring)];
    server.observer.status(&Status { not_ready: Some("Restoring".into()), shards, ..Status::default() });
    assert_eq!((server.get("/healthz").status, server.get("/readyz").body.as_str()), (200, "Restoring\n"));
    let metrics = server.metrics();
    assert_eq!(
        (metrics.shards("active"), metrics.shards("restoring"), metrics.count("ready", &[])),
        (1, 2, 0)
    );

    server.observer.status(&Status::default());
    assert_eq!((server.get("/readyz").status, server.metrics().count("ready", &[])), (200, 1));
}

#[test]
fn metrics_count_what_was_committed() {
    let server = Server::start();
    let mut tally =
        Tally { rerouted: 4, forwarded_timestamps_ms: vec![9_980, 8_000, 11_000, -1], ..Tally::default() };
    tally.events[Reason::StaleData as usize] = 3;
    server.observer.committed(&tally, Duration::from_millis(4), 10_000);
    server.observer.not_committed(true);

    let metrics = server.metrics();
    let stale = [("component", "orders"), ("action", "ignore"), ("reason", "StaleData")];
    assert_eq!((metrics.count("events_total", &stale), metrics.count("events_total", &[])), (3, 3));
    let transactions = |result| metrics.count("transactions_total", &[("result", result)]);
    assert_eq!(["committed", "fenced", "failed"].map(transactions), [1, 1, 0]);
    let within = |seconds| metrics.count("transit_seconds_bucket", &[("le", seconds)]);
    assert_eq!(["0.001", "0.025", "2.5", "+Inf"].map(within), [1, 2, 3, 3]);
    assert_eq!(
        (metrics.count("rerouted_total", &[]), metrics.count("last_commit_timestamp_seconds", &[])),
        (4, 10)
    );
    assert!(metrics.count("disk_available_bytes", &[]) > 0);
}

#[test]
fn a_partition_that_moved_away_reports_no_lag() {
    let server = Server::start();
    server.observer.lag(&[lag(0, 5), lag(1, 70)]);
    assert_eq!(server.metrics().count("lag_records", &[]), 75);
    server.observer.lag(&[lag(0, 6)]);
    assert_eq!(server.metrics().count("lag_records", &[]), 6);
}

#[test]
fn a_lookup_gives_the_record() {
    let server = Server::start();
    let stored = Stored::new(Some(&[1; 32]), -1, 86_400_000);
    let record = json!({
        "id": "a",
        "shard": 2,
        "event_time": "1969-12-31T23:59:59.999999999Z",
        "hash": "01".repeat(16),
        "expires": "1970-01-02T00:00:00Z",
    });
    assert_eq!(
        server.look_up("a", &Lookup::Found { shard: 2, stored: stored.clone() }),
        (b"a".into(), 200, record)
    );

    let stored = Stored { content: None, time_ns: Stored::NO_TIME, ..stored };
    let (_, _, tombstone) = server.look_up("a", &Lookup::Found { shard: 2, stored });
    assert_eq!((&tombstone["event_time"], &tombstone["hash"]), (&Value::Null, &Value::Null));
}

#[test]
fn a_lookup_without_a_record_says_why() {
    let server = Server::start();
    let answers =
        [Lookup::Unknown, Lookup::Elsewhere { shard: Some(1) }, Lookup::Unavailable("Restoring".into())];
    assert_eq!(answers.map(|answer| server.look_up("a", &answer).1), [404, 421, 503]);
    assert_eq!(server.get("/ids/never-answered").status, 503);
}

#[test]
fn any_id_can_be_looked_up() {
    let server = Server::start();
    assert_eq!(server.look_up("a/b%2Fc+%20%25%ff", &Lookup::Unknown).0, b"a/b/c+ %\xff");
    assert_eq!(server.look_up(&"%2F".repeat(4096), &Lookup::Unknown).0, [b'/'; 4096]);
}

#[test]
fn on_loopback_a_foreign_host_is_refused() {
    let server = Server::start();
    let status = |host| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        write!(stream, "GET /status HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply[9..12].parse::<u16>().unwrap()
    };
    assert_eq!(["localhost", "LOCALHOST:80", "127.0.0.1:9464", "[::1]:9464"].map(status), [200; 4]);
    assert_eq!(
        ["example.com", "localhost.example.com", "127.0.0.1.example.com:9464", ""].map(status),
        [403; 4]
    );
}

#[test]
fn only_reading_is_possible() {
    let server = Server::start();
    for path in ["/", "/metrics", "/ids/a"] {
        let reply = http_client().delete(format!("http://{}{path}", server.address)).send().unwrap();
        assert_eq!(reply.status(), 405);
    }
}
