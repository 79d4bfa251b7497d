//! Copies one Kafka topic to another exactly once, leaving out retries, redeliveries and replays.
//!
//! The modules follow an event's way, and each imports only those listed before it:
//! [`event`], [`rule`], [`store`], [`gate`], [`kafka`], [`observe`], [`cli`].

pub mod cli;
pub mod component;
pub mod engine;
pub mod event;
pub mod gate;
pub mod kafka;
pub mod observe;
pub mod rule;
pub mod settings;
pub mod store;
pub mod trial;
pub mod wire;
