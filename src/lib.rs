//! Copies one Kafka topic to another exactly once, leaving out retries, redeliveries and replays.
//!
//! Each module imports only those listed before it, which `tests/architecture.rs` checks:
//! [`event`], [`rule`], [`store`], [`engine`], [`gate`], [`wire`], [`registry`], [`kafka`],
//! [`component`], [`settings`], [`trial`], [`observe`], [`cli`].

// Tests and tools use only some of the dependencies, so the lint is for the library alone.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

pub mod cli;
pub mod component;
pub mod engine;
pub mod event;
pub mod gate;
pub mod kafka;
pub mod observe;
pub mod registry;
pub mod rule;
pub mod settings;
pub mod store;
pub mod trial;
pub mod wire;
