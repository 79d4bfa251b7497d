//! `/status`: what the status page shows.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::ServerState;
use super::access::Authorization;
use crate::observe::metrics::state_name;
use crate::observe::{Identity, Observer};
use crate::rule::Reason;

pub async fn get(State(server): State<Arc<ServerState>>, headers: HeaderMap) -> Json<Value> {
    let Observer { identity: Identity { component, input_topic, output_topic, .. }, metrics, .. } =
        &*server.observer;
    let mut activity = server.observer.activity().clone();
    let authorization = server.access.authorize(&headers);
    if authorization != Authorization::Granted {
        activity.dead_letters.iter_mut().for_each(|letter| letter.error = None);
    }
    let events = Reason::ALL.iter().zip(&metrics.events).map(|(reason, count)| {
        json!({ "action": reason.action().name(), "reason": reason.name(), "count": count.get() })
    });
    let shards = activity
        .status
        .shards
        .iter()
        .map(|&(shard, state)| json!({ "shard": shard, "state": state_name(state) }));
    let lag = (activity.lag.iter())
        .map(|lag| json!({ "topic": lag.topic, "partition": lag.partition, "records": lag.records }));
    Json(json!({
        "component": component,
        "input": input_topic,
        "output": output_topic,
        "version": env!("CARGO_PKG_VERSION"),
        "now_ms": chrono::Utc::now().timestamp_millis(),
        "clearance": authorization,
        "not_ready": activity.why_not_ready(Instant::now()),
        "events": Value::from_iter(events),
        "same_time_conflicts": metrics.same_time_conflicts.get(),
        "rerouted": metrics.rerouted.get(),
        "seconds": activity.seconds,
        "lag": Value::from_iter(lag),
        "shards": Value::from_iter(shards),
        "restore_remaining_records": activity.status.restore_remaining_records,
        "state_ids": activity.status.state_ids,
        "state_bytes": activity.status.state_bytes,
        "dead_letters": activity.dead_letters,
    }))
}
