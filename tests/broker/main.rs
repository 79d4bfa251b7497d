//! Tests on real Apache Kafka. They are one program so that they can share a broker.

#![allow(clippy::expect_used, clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod any_keying;
mod clock;
mod dry_run;
mod flaws;
mod format_1;
mod harness;
mod inputs;
mod latest;
mod local_state;
mod metadata;
mod nothing_vanishes;
mod once;
mod operations;
mod order;
mod positions;
mod producer;
mod progress;
mod quiet;
mod quotas;
mod reader;
mod refusals;
mod refused_records;
mod registry;
mod repair;
mod reset;
mod security;
mod stub;
mod truncation;
mod unchanged;
mod versions;
mod watching;
