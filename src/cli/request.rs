//! What `forget`, `resend` and `dead-letters replay` share: they leave requests for the gate, and wait.

use std::fmt;

use anyhow::{Context, anyhow};
use serde_json::{Value, json};

use super::component::Component;
use super::{Outcome, progress};
use crate::component::meta::Stage;
use crate::component::{adoption, identity, requests};
use crate::engine::Layout;

/// Refuses while a request could go astray: `adopt` would take it and forward nothing, and a reset
/// may change the shards.
pub fn layout_for_requests(component: &mut Component) -> Outcome<Layout> {
    let Component { cluster, meta } = component;
    *meta = meta.clone().update(cluster, |meta| -> Outcome<_> {
        let first = match meta.stage {
            Stage::Adopting { .. } | Stage::Starting { adopting: Some(_), .. } => "finish `dedup-gate adopt`",
            Stage::Resetting { .. } => "finish `dedup-gate reset`",
            // Until then, `adopt --finish` may have to run again.
            _ if adoption::awaiting_run(cluster, meta)?.is_some_and(|adopted| !adopted.has_started) => {
                "start the gate after `dedup-gate adopt`"
            }
            Stage::Starting { .. } | Stage::Cleared | Stage::Running => {
                return Ok(identity::restore(cluster, meta)?);
            }
        };
        Err(anyhow!("nothing was sent: {first} first").into())
    })?;
    component.layout()
}

/// Requests that are in the reroute topic.
pub struct Sent {
    pub count: u64,
    pub noun: &'static str,
    /// A participle, such as "forgotten".
    pub done: &'static str,
}

pub struct Answer {
    sent: Sent,
    /// False when no gate is running.
    pub acted: bool,
}

impl Sent {
    pub fn await_gate(self, component: &Component) -> Outcome<Answer> {
        let bar = progress::records("Waiting for the gate, requests left:", None);
        let acted =
            requests::await_gate(&component.cluster, component.meta.shards, |left| bar.set_position(left))
                .context("the request is queued, so do not repeat it, but waiting for the gate failed")?;
        Ok(Answer { sent: self, acted })
    }
}

impl Answer {
    pub fn json(&self) -> Value {
        json!({ "status": if self.acted { "done" } else { "queued" }, self.sent.done: self.sent.count })
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (counted, done) = (counted(self.sent.count, self.sent.noun), self.sent.done);
        if self.acted {
            return write!(f, "{counted} {done}.");
        }
        write!(f, "No gate is running. The request is queued: {counted} will be {done} when one starts.")
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
