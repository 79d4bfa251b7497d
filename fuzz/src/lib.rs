//! The gate's parsers, compiled from their own sources.

#[path = "../../src/wire/batch/mod.rs"]
pub mod batch;
#[path = "../../src/trial/entries.rs"]
pub mod entries;
#[path = "../../src/trial/entry.rs"]
pub mod entry;
#[path = "../../src/event/mod.rs"]
pub mod event;
#[path = "../../src/rule/mod.rs"]
pub mod rule;
