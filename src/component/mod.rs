//! A component's life in Kafka: the [`binding`] that ties it to its [`topics`], and the [`commands`]
//! that operate on it.
//!
//! Kafka, the clock and randomness are reached only through [`ClusterApi`], so the simulation runs
//! this same code.

pub mod binding;
pub mod cluster;
pub mod commands;
mod topics;
mod transactions;

pub use cluster::ClusterApi;
