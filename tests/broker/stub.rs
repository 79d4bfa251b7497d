//! An HTTP server on loopback that stands in for a service, and keeps what it was sent.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Stub {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Stub {
    /// Answers every request with 200 and the JSON text `reply`.
    pub fn start(reply: String) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let stub =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = stub.requests.clone();
        let router = Router::new().fallback(async move |uri: Uri, headers, body| {
            requests.lock().unwrap().push(Request { path: uri.path().into(), headers, body });
            ([("content-type", "application/json")], reply)
        });
        std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, router).await }));
        stub
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
