use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use super::event;
use crate::support::{
    Cluster, Keying, Pipeline, Process, Workload, eventually, http_client, scratch_dir, wait_for,
};

const QUOTED: &str = "private-value";

/// A gate that listens on every address, and the URL of the port that it chose.
fn start_off_loopback(pipeline: &Pipeline, flags: &[&str]) -> (Process, String) {
    let instance = pipeline.instance().args(flags);
    let state_dir = instance.state_dir.to_str().unwrap();
    let gate = Process::spawn(&instance.command(&["run", "--listen", "0.0.0.0:0", "--state-dir", state_dir]));
    let port = wait_for("the port in the log", || {
        let log = gate.log();
        Some(log.split_once("http://0.0.0.0:")?.1.split_once('\n')?.0.to_owned())
    });
    let url = format!("http://127.0.0.1:{port}");
    eventually("the dead letter", || get(&url, "/status", None).1.contains("\"code\""));
    (gate, url)
}

fn get(url: &str, path: &str, token: Option<&str>) -> (u16, String) {
    let request = http_client().get(format!("{url}{path}")).header("Host", "gate.example.com");
    let reply = token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().unwrap();
    (reply.status().as_u16(), reply.text().unwrap())
}

fn pipeline_with_private_data() -> Pipeline<'static> {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    pipeline.send_records([event(json!({})), event(json!({ "time": QUOTED }))]);
    pipeline
}

#[test]
fn off_loopback_ids_and_data_are_off_without_a_token() {
    let (_gate, url) = start_off_loopback(&pipeline_with_private_data(), &[]);
    assert_eq!([None, Some(""), Some("guess")].map(|token| get(&url, "/ids/order-1", token).0), [403; 3]);
    for path in ["/", "/status", "/metrics", "/healthz", "/readyz"] {
        let (status, body) = get(&url, path, None);
        assert!(status == 200 && !body.contains(QUOTED), "{path}: {status} {body}");
    }
}

#[test]
fn only_the_right_token_shows_ids_and_data() {
    let file = scratch_dir("secret").join("token");
    std::fs::write(&file, "007-token\r\n").unwrap();
    let flags = ["--set", &format!("http.token_file={}", file.display()), "--set", "log.level=debug"];
    let (mut gate, url) = start_off_loopback(&pipeline_with_private_data(), &flags);

    for wrong in [None, Some("007"), Some("007-token2")] {
        assert_eq!(get(&url, "/ids/order-1", wrong).0, 401);
        assert!(!get(&url, "/status", wrong).1.contains(QUOTED));
    }
    let right = Some("007-token");
    assert_eq!(["/ids/order-1", "/ids/order-2"].map(|path| get(&url, path, right).0), [200, 404]);
    assert!(get(&url, "/status", right).1.contains(QUOTED));
    assert_eq!(get(&url, "/metrics", None).0, 200);
    assert!(!gate.stop().assert(0, &[]).stderr.contains("007-token"));
}

#[test]
fn slow_and_many_clients_hold_up_neither_events_nor_probes() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let mut gate = pipeline.instance().start();
    let open_files = |gate: &Process| std::fs::read_dir(format!("/proc/{}/fd", gate.pid())).unwrap().count();
    let before = open_files(&gate);

    let connect = |request: &str| {
        let mut client = TcpStream::connect(&gate.address).unwrap();
        client.write_all(request.as_bytes()).unwrap();
        client
    };
    let (unfinished, unread) =
        ("GET /metrics HTTP/1.1\r\nHo", "GET /ids/a HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let _clients: Vec<_> =
        [unfinished, "", unread].iter().cycle().take(450).map(|start| connect(start)).collect();

    assert_eq!(gate.get("/healthz").unwrap().status, 200);
    assert!(open_files(&gate) < before + 200, "the gate holds every client's connection");
    pipeline.send(Workload::standard(1).take(2000), Keying::Subject);
    pipeline.assert_exact();
    gate.stop_cleanly();
}
