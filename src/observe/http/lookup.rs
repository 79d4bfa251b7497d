//! `/ids/{id}`: what this instance remembers of one id.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::ServerState;
use super::access::Authorization;
use crate::event::{millis_text, time_text};
use crate::gate::Lookup;
use crate::rule::{Stored, id_text};

pub async fn get(State(server): State<Arc<ServerState>>, uri: Uri, headers: HeaderMap) -> Response {
    match server.access.authorize(&headers) {
        Authorization::Granted => {}
        Authorization::NeedsToken => {
            let refusal = error(StatusCode::UNAUTHORIZED, "Lookups need `http.token` as a bearer token");
            return ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
        }
        Authorization::Off => {
            return error(
                StatusCode::FORBIDDEN,
                "Lookups are disabled, because `http.listen` is not a loopback address. Set `http.token` to enable them",
            );
        }
    }
    // Decoded here rather than by the router, since an id need not be UTF-8.
    let escaped = uri.path().strip_prefix("/ids/").unwrap_or_default();
    let id = id_text::parse(&Vec::from_iter(percent_encoding::percent_decode_str(escaped)));
    match server.lookups.look_up(id.clone()).await {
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
        "id": id_text::for_json(id),
        "shard": shard,
        "event_time": time_text(stored.time_ns),
        "hash": stored.content.map(|content| format!("{:032x}", u128::from_be_bytes(content))),
        "expires": millis_text(stored.expires_ms),
    }))
    .into_response()
}

fn error(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "error": message }))).into_response()
}
