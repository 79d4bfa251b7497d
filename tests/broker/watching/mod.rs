//! Watching a working gate: Prometheus, the status page, traces, and who may see what.

mod access;
mod browser;
mod page;
mod prometheus;
mod traces;

use serde_json::{Value, json};

use crate::support::Record;

/// A structured CloudEvent with `members` in place of the usual ones.
fn event(members: Value) -> Record {
    let mut event = json!({
        "specversion": "1.0",
        "id": "1",
        "source": "/shop",
        "type": "order",
        "subject": "order-1",
        "time": "2024-05-01T10:00:00Z",
        "data": 1,
    });
    event.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    Record::new(event.to_string())
}
