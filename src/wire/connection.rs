//! One connection to one broker.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use super::tls::Tls;
use super::{Error, text};

/// Load balancers silently drop idle connections, some after four minutes.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
/// After this long without room in the socket, the broker is taken to be busy with an earlier request.
const FULL_SOCKET_WAIT: Duration = Duration::from_millis(20);
/// The first bytes of another protocol, such as TLS, read as a far greater length.
const MAX_API_VERSIONS_BYTES: usize = 1 << 20;

/// The newest version of each request whose meaning this client implements.
const VERSIONS: [(ApiKey, i16); 14] = [
    (ApiKey::Fetch, 13),
    (ApiKey::OffsetForLeaderEpoch, 4),
    (ApiKey::Metadata, 12),
    (ApiKey::FindCoordinator, 3),
    (ApiKey::SaslHandshake, 1),
    (ApiKey::SaslAuthenticate, 2),
    (ApiKey::InitProducerId, 4),
    (ApiKey::AddOffsetsToTxn, 3),
    (ApiKey::AddPartitionsToTxn, 3),
    (ApiKey::TxnOffsetCommit, 3),
    (ApiKey::Produce, 10),
    (ApiKey::EndTxn, 3),
    (ApiKey::DescribeTransactions, 0),
    (ApiKey::ListTransactions, 0),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: StrBytes,
    pub port: u16,
}

impl Address {
    pub fn new(host: &StrBytes, port: i32) -> Self {
        Self { host: host.clone(), port: port as u16 }
    }

    /// One entry of `kafka.brokers`: `[PROTOCOL://]HOST[:PORT]`.
    pub fn parse(entry: &str) -> Self {
        let entry = entry.rsplit("://").next().unwrap_or(entry);
        let with_port = entry.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((entry, 9092));
        Self { host: text(host.trim_matches(['[', ']'])), port }
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host.escape_debug(), self.port)
    }
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// After any error it must be dropped.
pub struct BrokerConnection {
    stream: BufReader<Box<dyn Stream>>,
    socket: TcpStream,
    client_id: StrBytes,
    versions: BTreeMap<i16, i16>,
    /// Requests that count as `sent`, but are not yet wholly in the socket.
    unwritten: VecDeque<Bytes>,
    sent: i32,
    received: i32,
    used_at: Instant,
    /// A little before the broker wants a new login.
    pub expires_at: Option<Instant>,
}

impl BrokerConnection {
    pub fn open(
        socket: TcpStream,
        address: &Address,
        tls: Option<&Tls>,
        client_id: &str,
        timeout: Duration,
    ) -> Result<Self, Error> {
        socket.set_nodelay(true)?;
        set_timeout(&socket, timeout)?;
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => Box::new(tls.connect(&address.host, socket.try_clone()?)?),
            None => Box::new(socket.try_clone()?),
        };
        let mut connection = Self {
            stream: BufReader::new(stream),
            socket,
            client_id: text(client_id),
            versions: BTreeMap::from([(ApiVersionsRequest::KEY, 0)]),
            unwritten: VecDeque::new(),
            sent: 0,
            received: 0,
            used_at: Instant::now(),
            expires_at: None,
        };
        let offered = connection.ask(&ApiVersionsRequest::default())?;
        Error::check(offered.error_code)?;
        connection.versions.extend(offered.api_keys.iter().filter_map(|api| {
            let (_, newest) = VERSIONS.iter().find(|(key, _)| *key as i16 == api.api_key)?;
            (api.min_version <= *newest).then_some((api.api_key, api.max_version.min(*newest)))
        }));
        Ok(connection)
    }

    pub fn is_stale(&self) -> bool {
        self.sent == self.received
            && (self.used_at.elapsed() > IDLE_LIMIT || self.expires_at.is_some_and(|at| at < Instant::now()))
    }

    pub fn set_timeout(&self, timeout: Duration) -> Result<(), Error> {
        Ok(set_timeout(&self.socket, timeout)?)
    }

    pub fn supports<R: Request>(&self, _: &R) -> bool {
        self.versions.contains_key(&R::KEY)
    }

    /// Makes the following such requests use `version` at most.
    pub fn limit_version<R: Request>(&mut self, version: i16) {
        self.versions.entry(R::KEY).and_modify(|known| *known = version.min(*known));
    }

    pub fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.send(request)?;
        self.receive::<R>()
    }

    pub fn send<R: Request>(&mut self, request: &R) -> Result<(), Error> {
        self.queue(request)?;
        Ok(self.write_all_but(0)?)
    }

    /// [`Self::write_ahead`] writes the request, or at the latest the call that waits for its response.
    pub fn queue<R: Request>(&mut self, request: &R) -> Result<(), Error> {
        let version = self.version::<R>()?;
        (self.sent, self.used_at) = (self.sent.wrapping_add(1), Instant::now());
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.sent)
            .with_client_id(Some(self.client_id.clone()));
        let length = header.compute_size(R::header_version(version)).map_err(Error::local)?
            + request.compute_size(version).map_err(Error::local)?;
        let mut frame = Vec::with_capacity(4 + length);
        frame.extend(i32::try_from(length).map_err(Error::local)?.to_be_bytes());
        header.encode(&mut frame, R::header_version(version)).map_err(Error::local)?;
        request.encode(&mut frame, version).map_err(Error::local)?;
        self.unwritten.push_back(frame.into());
        Ok(())
    }

    /// Writes as much of the queue as the broker takes now. A broker that enforces a quota stops reading,
    /// and says so only in a response, so waiting for room could outlast the transaction.
    pub fn write_ahead(&mut self) -> Result<(), Error> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let timeout = self.socket.write_timeout()?;
        self.socket.set_write_timeout(Some(FULL_SOCKET_WAIT))?;
        match self.write_all_but(0) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(self.socket.set_write_timeout(timeout)?),
        }
    }

    fn write_all_but(&mut self, newest: usize) -> io::Result<()> {
        while self.unwritten.len() > newest {
            match self.stream.get_mut().write(&self.unwritten[0]) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.unwritten[0].advance(count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
            self.unwritten.pop_front_if(|frame| frame.is_empty());
        }
        Ok(())
    }

    /// The response to the oldest request that has had none.
    pub fn receive<R: Request>(&mut self) -> Result<R::Response, Error> {
        self.receive_after::<R>(drop)
    }

    /// The same, but calls `admit` with the response's size before allocating memory for it.
    pub fn receive_after<R: Request>(&mut self, admit: impl FnOnce(usize)) -> Result<R::Response, Error> {
        let (version, mut length) = (self.version::<R>()?, [0; 4]);
        self.write_all_but((self.sent.wrapping_sub(self.received) - 1) as usize)?;
        self.stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if R::KEY == ApiVersionsRequest::KEY && length > MAX_API_VERSIONS_BYTES {
            return Err(io::Error::other("the response is not Kafka's. Check security.protocol").into());
        }
        admit(length);
        let mut frame = vec![0; length];
        self.stream.read_exact(&mut frame)?;
        let frame = &mut Bytes::from(frame);
        let header = ResponseHeader::decode(frame, R::Response::header_version(version));
        self.received = self.received.wrapping_add(1);
        if header.map_err(io::Error::other)?.correlation_id != self.received {
            return Err(io::Error::other("the response is to another request").into());
        }
        Ok(R::Response::decode(frame, version).map_err(io::Error::other)?)
    }

    pub fn version<R: Request>(&self) -> Result<i16, Error> {
        let unsupported = || Error::local(format!("the broker has no usable version of request {}", R::KEY));
        self.versions.get(&R::KEY).copied().ok_or_else(unsupported)
    }
}

fn set_timeout(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brokers_are_named_as_librdkafka_takes_them() {
        for (entry, host, port) in [
            ("kafka:19092", "kafka", 19092),
            ("kafka", "kafka", 9092),
            ("SASL_SSL://kafka:9093", "kafka", 9093),
            ("[::1]:9094", "::1", 9094),
            ("[::1]", "::1", 9092),
        ] {
            assert_eq!(Address::parse(entry), Address { host: text(host), port });
        }
    }
}
