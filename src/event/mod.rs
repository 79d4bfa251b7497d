//! From a record's bytes to a CloudEvent's attributes and data.

mod record;

pub use record::{Header, Headers, HeadersBuf, Record};

/// A CloudEvent attribute as text, if the record has it. It parses the record anew, so it is for
/// rare uses such as incidents and traces.
pub fn attribute(_record: &Record, _name: &str) -> Option<String> {
    unimplemented!()
}
