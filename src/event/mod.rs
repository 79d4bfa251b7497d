//! From a record's bytes to a CloudEvent's attributes and data.

mod attributes;
mod binary;
mod cloud_event;
mod envelope;
mod field;
mod invalid;
pub mod json;
mod media;
mod payload;
mod record;
pub mod schema;
pub mod time;
mod time_text;

pub use attributes::{Attribute, Known};
pub use cloud_event::{CloudEvent, Query, attribute, data, is_bare_tombstone};
pub use field::Field;
pub use invalid::{Invalid, excerpt};
pub use media::unframed;
pub use payload::{Payload, PayloadQuery};
pub use record::{Headers, HeadersBuf, Record, RecordHeader};
pub use time_text::{millis_text, time_text};
