//! Reads committed records from given offsets, outside any group.
//!
//! librdkafka decompresses all that it fetches, from every broker at once, and fetches as often as it
//! can. Here answers wait compressed, within one limit, and fetching keeps step with the commits.
//!
//! A router thread finds each partition's broker, and a fetcher thread for each broker fills the queue
//! on the board. The caller's thread decodes.

mod board;
mod decoder;
mod fetcher;
mod router;
mod stretch;

use std::sync::Arc;
use std::thread;

use board::Shared;
use decoder::Decoder;
use fetcher::Terms;
use router::Router;
use stretch::Stretch;

use super::dialer::Dialer;
use super::{Error, topic_names};
use crate::gate::{Chunk, Offsets, Place};
use crate::kafka::{Connection, Names};

/// After any error it must be dropped. Its threads end soon after that.
pub struct Reader {
    shared: Arc<Shared>,
    positions: Offsets,
    current: Option<Stretch>,
    decoder: Decoder,
}

impl Reader {
    /// The calling thread is unparked when there is something to read.
    pub fn new(connection: &Connection, names: &Names) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(Terms::new(connection), topic_names(names)));
        let router = Router::new(shared.clone(), Arc::new(Dialer::new(connection)?));
        spawn("router", move || router.run())?;
        Ok(Self { shared, positions: Offsets::new(), current: None, decoder: Decoder::default() })
    }

    pub fn start(&mut self, from: &Offsets) {
        self.stop(from.keys());
        self.positions.extend(from);
        self.shared.change(|board| from.iter().for_each(|(&place, &offset)| board.start(place, offset)));
    }

    /// What was fetched for these places and not yet read is dropped.
    pub fn stop<'a>(&mut self, places: impl IntoIterator<Item = &'a Place>) {
        self.shared.change(|board| {
            for &place in places.into_iter().filter(|place| self.positions.remove(place).is_some()) {
                board.stop(place);
                if self.current.take_if(|stretch| stretch.place == place).is_some() {
                    self.decoder = Decoder::default();
                }
            }
        });
    }

    /// While the caller commits, it has no use for a trickle of records. A backlog is still fetched.
    pub fn hold(&self, is_held: bool) {
        self.shared.hold(is_held);
    }

    /// Whether records that the last hold kept back are still to come.
    pub fn is_catching_up(&self) -> bool {
        self.shared.is_catching_up()
    }

    /// Adds what has arrived to `chunk`, without waiting.
    pub fn read(&mut self, chunk: &mut Chunk) -> Result<(), Error> {
        while !chunk.is_full() {
            if self.current.is_none() {
                self.current = self.shared.take()?;
            }
            let Some(stretch) = &mut self.current else { break };
            let position = self.positions.entry(stretch.place).or_default();
            let is_finished = (self.decoder.read(stretch, position, chunk))
                .map_err(|error| self.shared.blame(stretch.place, Error::local(error)))?;
            self.current.take_if(|_| is_finished);
        }
        Ok(())
    }

    /// How far [`Reader::read`] has come, counting markers, aborted records and what compaction removed.
    pub fn positions(&self) -> &Offsets {
        &self.positions
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared.change(|board| board.close());
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    thread.map(drop).map_err(|error| Error::local(error).about("cannot start a thread"))
}
