//! The gate's parsers, compiled from their own sources.

#[path = "../../src/cli/dry_run/entries.rs"]
pub mod entries;
#[path = "../../src/cli/dry_run/entry.rs"]
pub mod entry;
#[path = "../../src/event/mod.rs"]
pub mod event;
#[path = "../../src/rule/mod.rs"]
pub mod rule;
