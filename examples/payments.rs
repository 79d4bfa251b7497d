//! Calls a payment API once for each event in the gate's output.
//!
//! ```sh
//! ./dev cargo run --example payments -- localhost:9092 payments.clean http://localhost:8080/charges
//! ```
//!
//! The gate's promise ends at its output topic: a consumer that crashes after a call and before its
//! commit makes that call again. Only the provider can drop the second, by its `Idempotency-Key`.
//!
//! Each event is a structured CloudEvent whose `subject` names one payment, and the gate runs with
//! `rule.mode = "first-seen"`. For an `https` URL, turn on one of reqwest's TLS features.

use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Message};
use reqwest::blocking::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

#[derive(Parser)]
struct Args {
    brokers: String,
    /// The gate's output
    topic: String,
    /// Where to post each event's data
    url: String,
}

#[derive(Deserialize)]
struct Payment<'a> {
    subject: String,
    #[serde(borrow)]
    data: &'a RawValue,
}

impl Payment<'_> {
    /// The subject is the one thing that every copy of a payment shares. A producer's retry has a new
    /// `id` and `time`, and a record that the gate forwards again has a new offset. The hash makes
    /// any subject fit in a header.
    fn idempotency_key(&self) -> String {
        Sha256::digest(&self.subject).iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Any failure ends the program before its commit, so the next start tries that payment again.
fn main() -> anyhow::Result<()> {
    let Args { brokers, topic, url } = Args::parse();
    let provider = Client::builder().timeout(Duration::from_secs(30)).build()?;
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", format!("payments.{topic}"))
        // Else it would also pay for records of transactions that the gate aborted.
        .set("isolation.level", "read_committed")
        .set("enable.auto.commit", "false")
        .set("auto.offset.reset", "earliest")
        .set("session.timeout.ms", "6000")
        .set("heartbeat.interval.ms", "1000")
        .create()?;
    consumer.subscribe(&[&topic])?;
    for message in &consumer {
        let message = message?;
        let payment: Payment = serde_json::from_slice(message.payload().unwrap_or_default())
            .with_context(|| format!("record {}:{} is no payment", message.partition(), message.offset()))?;
        provider
            .post(&url)
            .header("Idempotency-Key", payment.idempotency_key())
            .header("Content-Type", "application/json")
            .body(payment.data.get().to_owned())
            .send()?
            .error_for_status()?;
        consumer.commit_message(&message, CommitMode::Sync)?;
        println!("Paid {:?}", payment.subject);
    }
    Ok(())
}
