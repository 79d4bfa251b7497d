//! examples/payments.rs, against a provider that honours `Idempotency-Key`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::{Json, Router};
use serde_json::Value;

use super::orders;
use crate::support::{Cluster, Event, Keying, Pipeline, Process, eventually};

/// The provider charges for this call, and its answer never arrives.
const UNANSWERED_CALL: usize = 3;

#[derive(Default)]
struct Ledger {
    /// The order number of every call.
    calls: Vec<u64>,
    /// By idempotency key.
    charges: BTreeMap<String, u64>,
}

fn start_provider(ledger: Arc<Mutex<Ledger>>) -> String {
    let router = Router::new().fallback(async move |headers: HeaderMap, Json(order): Json<Value>| {
        let calls = {
            let (mut ledger, number) = (ledger.lock().unwrap(), order["number"].as_u64().unwrap());
            ledger.charges.entry(headers["Idempotency-Key"].to_str().unwrap().into()).or_insert(number);
            ledger.calls.push(number);
            ledger.calls.len()
        };
        if calls == UNANSWERED_CALL {
            std::future::pending::<()>().await;
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/charges", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
    url
}

#[test]
fn each_payment_is_charged_once_through_a_crash_and_a_second_forwarding() {
    let example = Path::new(env!("CARGO_BIN_EXE_dedup-gate")).with_file_name("examples/payments");
    assert!(example.exists(), "with `--test`, first run `./dev cargo build --example payments`");
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let _gate = pipeline.instance().set("rule.mode=first-seen").start();
    let aborted = pipeline.cluster.writer(&[("transactional.id", &pipeline.own("aborted"))]);
    aborted.send_all(&pipeline.output, [Event::new(99, 1000, 1).record()]);
    aborted.abort();
    pipeline.send([orders(0..5), orders(0..5)].concat(), Keying::Subject);

    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let wait_for_calls =
        |count| eventually("the provider's calls", || ledger.lock().unwrap().calls.len() >= count);
    let mut command = Command::new(example);
    command.args([pipeline.cluster.brokers(), &pipeline.output, &start_provider(ledger.clone())]);
    command.env("NO_PROXY", "*");
    let mut consumer = Process::spawn(&command);
    wait_for_calls(UNANSWERED_CALL);
    consumer.kill();
    let _consumer = Process::spawn(&command);

    // A producer's retry, with a new `id` and `time`, that the gate no longer knows.
    let retry = Event::new(0, 9000, 1);
    pipeline.run(&["forget", &retry.subject()]).assert(0, &[]);
    pipeline.send([retry], Keying::Subject);
    wait_for_calls(7);
    let ledger = ledger.lock().unwrap();
    assert_eq!(ledger.calls, [0, 1, 2, 2, 3, 4, 0]);
    let mut charged = Vec::from_iter(ledger.charges.values().copied());
    charged.sort_unstable();
    assert_eq!(charged, [0, 1, 2, 3, 4]);
}
