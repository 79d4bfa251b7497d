//! The end that `forget`, `resend` and `dead-letters replay` share: waiting for the gate to act.

use serde_json::json;

use super::component::Component;
use super::{Outcome, Output, progress};
use crate::kafka::requests;

/// `done` is a participle such as "forgotten", and `noun` what was counted.
pub fn await_and_report(
    component: &Component,
    output: &mut Output,
    (count, noun): (usize, &str),
    done: &str,
) -> Outcome {
    let bar = progress::records("Waiting for the gate, requests left:", None);
    let acted =
        requests::await_gate(&component.cluster, component.meta.shards, |left| bar.set_position(left))?;
    drop(bar);
    let counted = counted(count as u64, noun);
    let (status, text) = match acted {
        true => ("done", format!("{counted} {done}.")),
        false => (
            "queued",
            format!("No gate is running. The request is queued: {counted} will be {done} when one starts."),
        ),
    };
    output.report(&json!({ "status": status, done: count }), text)
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
