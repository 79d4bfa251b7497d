//! Drives the gate from outside, on real Apache Kafka. The broker tests and `tools/lab` share it.
//!
//! It uses none of the gate's code, so that its model and checker are a second opinion.
//!
//! ```text
//! let pipeline = Pipeline::new(Cluster::shared(), 3);
//! pipeline.send(Workload::standard(1).take(1000), Keying::Subject);
//! let gate = pipeline.instance().set("output.keep_ignored=all").start();
//! pipeline.settle();
//! pipeline.assert_exact();
//! ```

#![allow(dead_code, unused_imports, reason = "each program that includes this uses a part of it")]
#![allow(clippy::expect_used, reason = "a panic is how the harness reports a failure")]

mod admin;
mod checker;
mod clock;
mod cluster;
mod event;
mod gate;
mod http;
mod model;
mod pipeline;
mod process;
mod proxy;
mod reader;
mod record;
mod registry;
mod requests;
mod scratch;
mod shape;
mod traffic;
mod wait;
mod wire;
mod workload;
mod writer;

pub use admin::Offsets;
pub use checker::{Evidence, Seen, Verdict};
pub use clock::WallClock;
pub use cluster::{Cluster, ClusterOptions, kafka_script};
pub use event::Event;
pub use gate::{Gate, Instance, gate_command, start_group, use_gate_binary, wait_until_balanced};
pub use http::{Metrics, Reply, http_client, http_get};
pub use model::{Model, Reason};
pub use pipeline::Pipeline;
pub use process::{Finished, Process, signal};
pub use proxy::Proxy;
pub use reader::Isolation;
pub use record::Record;
pub use registry::{Outage, StubRegistry};
pub use scratch::{bytes_under, copy_dir, free_port, scratch_dir, unique};
pub use shape::{Keying, Shape};
pub use traffic::{Traffic, alongside};
pub use wait::{PATIENCE, eventually, wait_for, within};
pub use wire::{Batch, encode_record, varint};
pub use workload::{Mix, Workload};
pub use writer::Writer;
