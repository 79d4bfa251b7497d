//! The gate's parsers, compiled from their own sources.

#[path = "../../src/wire/batch.rs"]
pub mod batch;
#[path = "../../src/trial/entries.rs"]
pub mod entries;
#[path = "../../src/trial/entry.rs"]
pub mod entry;
#[path = "../../src/event/mod.rs"]
pub mod event;
#[path = "../../src/wire/reading/records/mod.rs"]
pub mod records;
#[path = "../../src/rule/mod.rs"]
pub mod rule;

/// Where `records` looks for it.
mod wire {
    pub use crate::batch;
}

/// In place of the client's error, which would bring all of the gate with it.
#[derive(Debug)]
pub struct Error(pub String);

impl Error {
    fn local(text: String) -> Self {
        Self(text)
    }

    fn incurable(text: String) -> Self {
        Self(text)
    }
}
