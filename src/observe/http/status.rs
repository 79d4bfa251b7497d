//! `/status`: what the status page shows.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::Site;
use super::access::Clearance;
use crate::observe::metrics::state_name;
use crate::observe::{Identity, Observer};
use crate::rule::Reason;

pub async fn get(State(site): State<Arc<Site>>, headers: HeaderMap) -> Json<Value> {
    let Observer { identity: Identity { component, input_topic, output_topic, .. }, metrics, .. } =
        &*site.observer;
    let mut recent = site.observer.recent().clone();
    let clearance = site.access.clearance(&headers);
    if clearance != Clearance::Granted {
        recent.dead_letters.iter_mut().for_each(|letter| letter.error = None);
    }
    let events = Reason::ALL.iter().zip(&metrics.events).map(|(reason, count)| {
        json!({ "action": reason.action().name(), "reason": reason.name(), "count": count.get() })
    });
    let shards = recent
        .status
        .shards
        .iter()
        .map(|&(shard, state)| json!({ "shard": shard, "state": state_name(state) }));
    let lag = (recent.lag.iter())
        .map(|lag| json!({ "topic": lag.topic, "partition": lag.partition, "records": lag.records }));
    Json(json!({
        "component": component,
        "input": input_topic,
        "output": output_topic,
        "version": env!("CARGO_PKG_VERSION"),
        "now_ms": chrono::Utc::now().timestamp_millis(),
        "clearance": clearance,
        "not_ready": recent.why_not_ready(Instant::now()),
        "events": Value::from_iter(events),
        "same_time_conflicts": metrics.same_time_conflicts.get(),
        "rerouted": metrics.rerouted.get(),
        "seconds": recent.seconds,
        "lag": Value::from_iter(lag),
        "shards": Value::from_iter(shards),
        "restore_remaining_records": recent.status.restore_remaining_records,
        "state_ids": recent.status.state_ids,
        "state_bytes": recent.status.state_bytes,
        "dead_letters": recent.dead_letters,
    }))
}
