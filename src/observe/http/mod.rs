//! The HTTP server. It runs on its own thread, and limits the number, age and size of connections.

mod access;
mod lookup;
mod routes;
mod status;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::Observer;
use super::lookups::LookupClient;
use crate::settings::HttpSettings;
use access::AccessControl;

const MAX_CONNECTIONS: usize = 128;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for the longest id with every byte escaped.
const MAX_REQUEST_BYTES: usize = 32 << 10;

struct ServerState {
    observer: Arc<Observer>,
    lookups: LookupClient,
    access: AccessControl,
}

/// Returns the address that was bound.
pub fn start(
    settings: &HttpSettings,
    observer: Arc<Observer>,
    lookups: LookupClient,
) -> anyhow::Result<SocketAddr> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind(settings.listen)).with_context(|| {
        format!("Cannot serve HTTP on {} (choose another address with --listen)", settings.listen)
    })?;
    let address = listener.local_addr()?;
    let router = routes::router(ServerState { observer, lookups, access: AccessControl::new(settings) });
    std::thread::Builder::new()
        .name("http".into())
        .spawn(move || runtime.block_on(accept(listener, router)))?;
    Ok(address)
}

async fn accept(listener: TcpListener, router: Router) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process may be out of file descriptors. Retrying at once would only spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        // Close the oldest connection. Refusing new ones would let idle clients fail the liveness probe.
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(serve(stream, router.clone())));
        tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, router: Router) {
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    // A slow or broken client is not worth a line in the log.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}
