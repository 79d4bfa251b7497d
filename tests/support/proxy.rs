//! A proxy for Kafka's plain-text connections that can delay and cut them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

#[derive(Clone, Default)]
pub struct Proxy(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    delay: Duration,
    is_cut: bool,
    cut_at: Option<ApiKey>,
    last_unanswered: Vec<u8>,
    bytes_carried: usize,
    clients: Vec<Arc<TcpStream>>,
}

impl Proxy {
    /// Returns a loopback port that leads to `port`.
    pub fn forward_to(&self, port: u16) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port for the proxy");
        let own_port = listener.local_addr().expect("the proxy's address").port();
        let proxy = self.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // A client that cannot be connected is hung up on, which is what it should see.
                let _ = proxy.connect(client, port);
            }
        });
        own_port
    }

    /// Holds everything back by `delay`, each way.
    pub fn delay(&self, delay: Duration) {
        self.state().delay = delay;
    }

    /// Closes every connection, and each new one, until [`Proxy::heal`]. What is on its way to the
    /// broker still arrives.
    pub fn cut(&self) {
        let mut state = self.state();
        state.is_cut = true;
        for client in state.clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Cuts as the next such request passes: the broker acts on it, and the client never hears of that.
    pub fn cut_at_next(&self, request: ApiKey) {
        self.state().cut_at = Some(request);
    }

    /// The request at which it last cut.
    pub fn last_unanswered(&self) -> Vec<u8> {
        self.state().last_unanswered.clone()
    }

    pub fn is_cut(&self) -> bool {
        self.state().is_cut
    }

    /// In both directions, so far.
    pub fn bytes_carried(&self) -> usize {
        self.state().bytes_carried
    }

    pub fn heal(&self) {
        let mut state = self.state();
        (state.is_cut, state.cut_at) = (false, None);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connect(&self, client: TcpStream, port: u16) -> io::Result<()> {
        let mut state = self.state();
        if state.is_cut {
            return Ok(());
        }
        let (client, broker) = (Arc::new(client), Arc::new(TcpStream::connect(("127.0.0.1", port))?));
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        state.clients.retain(|client| Arc::strong_count(client) > 1);
        state.clients.push(client.clone());
        self.relay(client.clone(), broker.clone(), true);
        self.relay(broker, client, false);
        Ok(())
    }

    fn relay(&self, from: Arc<TcpStream>, to: Arc<TcpStream>, carries_requests: bool) {
        let (in_transit, arrivals) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
        let proxy = self.clone();
        thread::spawn(move || {
            while let Ok(frame) = read_frame(&from) {
                let is_due = |key: &mut ApiKey| frame[4..].starts_with(&(*key as i16).to_be_bytes());
                if carries_requests && proxy.state().cut_at.take_if(is_due).is_some() {
                    proxy.state().last_unanswered.clone_from(&frame);
                    proxy.cut();
                }
                proxy.state().bytes_carried += frame.len();
                let due = Instant::now() + proxy.state().delay;
                if in_transit.send((due, frame)).is_err() {
                    break;
                }
            }
        });
        thread::spawn(move || {
            for (due, frame) in arrivals {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                if (&*to).write_all(&frame).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}

/// One request or response, with the length that leads it.
pub(super) fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; 4 + u32::from_be_bytes(length) as usize];
    frame[..4].copy_from_slice(&length);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}
