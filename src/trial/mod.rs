//! A dry run: the gate's own decider on empty state, with advice on how well the rule fits.

mod advice;
mod entries;
mod entry;
mod input;
mod row;
mod run;
mod scratch_dir;
mod summary;

pub use advice::Advice;
pub use row::{Row, Source};
pub use run::Trial;
pub use summary::{InvalidRecords, Summary};
