//! Opens connections as the user's properties say.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use super::link::{Address, Link};
use super::login::log_in;
use super::tls::judge_handshake;
use super::{Error, text};
use crate::kafka::ConnectionConfig;
use crate::kafka::connection::CLIENT_ID;

const LOGIN_PATIENCE: Duration = Duration::from_secs(1);

pub struct Dialer {
    pub bootstrap: Vec<Address>,
    connection: ConnectionConfig,
    client_id: StrBytes,
}

impl Dialer {
    pub fn new(connection: &ConnectionConfig) -> Result<Self, Error> {
        connection.edition().tls.as_ref().map_err(Error::clone)?;
        let entries = connection.brokers.split([',', ' ']).filter(|entry| !entry.is_empty());
        let mut bootstrap: Vec<_> = entries.map(Address::parse).collect();
        fastrand::shuffle(&mut bootstrap);
        Ok(Self {
            bootstrap,
            connection: connection.clone(),
            client_id: text(connection.property(CLIENT_ID.0).unwrap_or(CLIENT_ID.1)),
        })
    }

    /// `link` itself while it is good for another request, or else a new one.
    pub fn renew(&self, link: Option<Link>, address: &Address, patience: Duration) -> Result<Link, Error> {
        if let Some(link) = link.filter(|link| !link.is_stale()) {
            return Ok(link);
        }
        let connection = &self.connection;
        let token = connection.uses_tokens().then(|| connection.token()).transpose()?;
        let edition = connection.edition();
        let tls = edition.tls.as_ref().map_err(Error::clone)?.as_ref();
        let socket = connect(connection, address, patience)?;
        let mut link = Link::open(socket, address, tls, &self.client_id, patience)
            .map_err(|error| judge_handshake(connection, error))?;
        if connection.uses_sasl() {
            log_in(connection, token, &mut link)?;
        }
        Ok(link)
    }
}

/// Logs in once, at one of the bootstrap brokers.
pub fn try_login(connection: &ConnectionConfig) -> Result<(), Error> {
    let dialer = Dialer::new(connection)?;
    dialer.bootstrap.iter().take(1).try_for_each(|address| {
        dialer.renew(None, address, LOGIN_PATIENCE).map(drop).map_err(|error| error.about(address))
    })
}

fn connect(connection: &ConnectionConfig, address: &Address, patience: Duration) -> io::Result<TcpStream> {
    let is_barred = |resolved: &SocketAddr| {
        connection.is_one_of("broker.address.family", &[if resolved.is_ipv4() { "v6" } else { "v4" }])
    };
    let mut socket = Err(io::Error::other("the name has no address that broker.address.family allows"));
    // In a fixed order, a frozen broker that still takes connections could be the only one tried.
    let mut candidates: Vec<_> = (address.host.as_str(), address.port).to_socket_addrs()?.collect();
    candidates.retain(|resolved| !is_barred(resolved));
    fastrand::shuffle(&mut candidates);
    for resolved in candidates {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&resolved, patience));
    }
    socket
}
