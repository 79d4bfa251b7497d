//! Opens connections as the user's properties say.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::connection::{Address, BrokerConnection};
use super::login::log_in;
use super::tls::classify_handshake_error;
use super::{ConnectionConfig, Error};

impl ConnectionConfig {
    /// The bootstrap brokers in a random order. Fails if the TLS properties allow no connection.
    pub(super) fn bootstrap(&self) -> Result<Vec<Address>, Error> {
        self.current().tls.as_ref().map_err(Error::clone)?;
        let entries = self.brokers.split([',', ' ']).filter(|entry| !entry.is_empty());
        let mut addresses: Vec<_> = entries.map(Address::parse).collect();
        fastrand::shuffle(&mut addresses);
        Ok(addresses)
    }

    /// Returns `last` while it is good for another request, or else a new connection.
    pub(super) fn connect(
        &self,
        last: Option<BrokerConnection>,
        address: &Address,
        timeout: Duration,
    ) -> Result<BrokerConnection, Error> {
        if let Some(connection) = last.filter(|connection| !connection.is_stale()) {
            return Ok(connection);
        }
        let token = self.uses_tokens().then(|| self.token()).transpose()?;
        let current = self.current();
        let tls = current.tls.as_ref().map_err(Error::clone)?.as_ref();
        let socket = self.open_socket(address, timeout)?;
        let mut connection = BrokerConnection::open(socket, address, tls, self.client_id(), timeout)
            .map_err(|error| classify_handshake_error(self, error))?;
        if self.uses_sasl() {
            log_in(self, token, &mut connection)?;
        }
        Ok(connection)
    }

    /// Logs in once, at one of the bootstrap brokers.
    pub fn try_login(&self) -> Result<(), Error> {
        let Some(address) = self.bootstrap()?.pop() else { return Ok(()) };
        self.connect(None, &address, Duration::from_secs(1)).map(drop).map_err(|error| error.context(address))
    }

    fn open_socket(&self, address: &Address, timeout: Duration) -> io::Result<TcpStream> {
        let is_allowed = |resolved: &SocketAddr| {
            !self.is_one_of("broker.address.family", &[if resolved.is_ipv4() { "v6" } else { "v4" }])
        };
        let resolved = (address.host.as_str(), address.port).to_socket_addrs()?;
        let mut candidates: Vec<_> = resolved.filter(is_allowed).collect();
        // In a fixed order, a frozen broker that still accepts connections could be the only one tried.
        fastrand::shuffle(&mut candidates);
        let mut socket = Err(io::Error::other("the name has no address that broker.address.family allows"));
        for candidate in candidates {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
        }
        socket
    }
}
