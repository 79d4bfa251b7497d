//! The routes. All of them are read-only.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use super::{ServerState, lookup, status};

const PAGE: &str = include_str!("../page/index.html");
const STYLE: &str = include_str!("../page/page.css");
const SCRIPT: &str = include_str!("../page/page.js");
/// Even if users' text got into the page as markup, it could run nothing and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn router(server: ServerState) -> Router {
    let server = Arc::new(server);
    Router::new()
        .route("/", get(Html(PAGE)))
        .route("/page.css", get(([(CONTENT_TYPE, "text/css; charset=utf-8")], STYLE)))
        .route("/page.js", get(([(CONTENT_TYPE, "text/javascript; charset=utf-8")], SCRIPT)))
        .route("/status", get(status::get))
        .route("/ids/{*id}", get(lookup::get))
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .layer(middleware::from_fn_with_state(server.clone(), guard))
        .with_state(server)
}

async fn guard(State(server): State<Arc<ServerState>>, request: Request, next: Next) -> Response {
    if !server.access.allows_host(request.headers()) {
        return (StatusCode::FORBIDDEN, "On loopback, the Host must be localhost or a loopback address\n")
            .into_response();
    }
    let headers =
        [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    (headers, next.run(request).await).into_response()
}

async fn metrics(State(server): State<Arc<ServerState>>) -> Response {
    let observer = &server.observer;
    let activity = observer.activity().clone();
    match observer.metrics.scrape(&activity, &observer.identity.state_dir) {
        Ok(text) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn health(State(server): State<Arc<ServerState>>) -> (StatusCode, String) {
    probe(server.observer.activity().why_unhealthy(Instant::now()))
}

async fn readiness(State(server): State<Arc<ServerState>>) -> (StatusCode, String) {
    probe(server.observer.activity().why_not_ready(Instant::now()))
}

fn probe(why_not: Option<String>) -> (StatusCode, String) {
    match why_not {
        None => (StatusCode::OK, "ok\n".into()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}
