//! The HTTP server. It has one thread of its own, and a bound on all that a client can hold.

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

use super::questions::Asker;
use super::{HttpSettings, Observer};
use access::Access;

const MOST_CONNECTIONS: usize = 128;
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
/// Holds the longest id with every byte escaped.
const LARGEST_REQUEST_BYTES: usize = 32 << 10;

struct Site {
    observer: Arc<Observer>,
    asker: Asker,
    access: Access,
}

/// Returns the address that was bound.
pub fn start(settings: &HttpSettings, observer: Arc<Observer>, asker: Asker) -> anyhow::Result<SocketAddr> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind(settings.listen)).with_context(|| {
        format!("Cannot serve HTTP on {} (choose another address with --listen)", settings.listen)
    })?;
    let address = listener.local_addr()?;
    let router = routes::router(Site { observer, asker, access: Access::new(settings) });
    std::thread::Builder::new()
        .name("http".into())
        .spawn(move || runtime.block_on(accept(listener, router)))?;
    Ok(address)
}

async fn accept(listener: TcpListener, router: Router) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Such as having no file descriptor left, which spinning would not cure.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        // The oldest gives way. Refusing the newest would let idle clients fail the liveness probe.
        if open.len() >= MOST_CONNECTIONS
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
        .max_buf_size(LARGEST_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    // A slow or broken client is not the operator's problem.
    let _ = tokio::time::timeout(LONGEST_CONNECTION, connection).await;
}
