//! Tests on real Apache Kafka. They are one program so that they can share a broker.

#![allow(clippy::expect_used, clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod dry_run;
mod harness;
mod operations;
mod security;
mod stub;
mod watching;
