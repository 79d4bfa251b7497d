//! `/ids/{id}`: what this instance remembers of one id.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, SecondsFormat};
use serde_json::json;

use super::Site;
use super::access::Clearance;
use crate::gate::Lookup;
use crate::rule::Stored;

pub async fn get(State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap) -> Response {
    match site.access.clearance(&headers) {
        Clearance::Granted => {}
        Clearance::NeedsToken => {
            let refusal = error(StatusCode::UNAUTHORIZED, "Lookups need `http.token` as a bearer token");
            return ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
        }
        Clearance::Off => {
            return error(StatusCode::FORBIDDEN, "Off loopback, lookups are off until `http.token` is set");
        }
    }
    // Decoded here rather than by the router, since an id need not be UTF-8.
    let escaped = uri.path().strip_prefix("/ids/").unwrap_or_default();
    let id: Vec<u8> = percent_encoding::percent_decode_str(escaped).collect();
    match site.asker.ask(id.clone()).await {
        Lookup::Found { shard, stored } => found(&id, shard, stored),
        Lookup::Unknown => error(StatusCode::NOT_FOUND, "No record: the next event of this id proceeds"),
        Lookup::Elsewhere { shard } => {
            let message = "Another instance owns this id. `dedup-gate inspect` answers for any id";
            (StatusCode::MISDIRECTED_REQUEST, Json(json!({ "error": message, "shard": shard })))
                .into_response()
        }
        Lookup::Unavailable(why) => error(StatusCode::SERVICE_UNAVAILABLE, &why),
    }
}

fn found(id: &[u8], shard: u32, stored: Stored) -> Response {
    Json(json!({
        "id": String::from_utf8_lossy(id),
        "shard": shard,
        "event_time": rfc3339(stored.time_ns),
        "hash": stored.content.map(|content| format!("{:032x}", u128::from_be_bytes(content))),
        "expires": rfc3339(i128::from(stored.expires_ms) * 1_000_000),
    }))
    .into_response()
}

/// `None` for [`Stored::NO_TIME`], which lies before any calendar.
fn rfc3339(ns: i128) -> Option<String> {
    let (seconds, nanos) = (ns.div_euclid(1_000_000_000), ns.rem_euclid(1_000_000_000));
    let time = DateTime::from_timestamp(seconds.try_into().ok()?, nanos.try_into().ok()?)?;
    Some(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

fn error(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "error": message }))).into_response()
}
