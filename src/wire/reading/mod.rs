//! Reads committed records from given offsets, outside any group.
//!
//! librdkafka decompresses all that it fetches, from every broker at once, and fetches as often as it
//! can. Here answers wait compressed, within one limit, and fetching keeps step with the commits.
//!
//! A router thread finds each partition's broker, and a fetcher thread for each broker fills the queue
//! on the board. The caller's thread decodes.

mod board;
mod bookmark;
mod decoder;
mod epochs;
mod fetcher;
mod records;
mod reply;
mod router;
mod stretch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use board::Shared;
use decoder::{Decoder, Halt};
use epochs::History;
pub use epochs::{Position, find_epochs, rewind_truncated};
use fetcher::Terms;
use router::Router;
use stretch::Stretch;

use super::dialer::Dialer;
use super::{Error, TopicNames, topic_names};
use crate::engine::{Chunk, Offsets, Partition};
use crate::kafka::{ConnectionConfig, Names};

/// After any error it must be dropped. Its threads end soon after that.
pub struct Reader {
    shared: Arc<Shared>,
    positions: Offsets,
    histories: BTreeMap<Partition, History>,
    current: Option<Stretch>,
    decoder: Decoder,
}

impl Reader {
    /// The calling thread is unparked when there is something to read.
    pub fn new(connection: &ConnectionConfig, names: &Names) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(Terms::new(connection), topic_names(names)));
        let router = Router::new(shared.clone(), Arc::new(Dialer::new(connection)?));
        spawn("router", move || router.run())?;
        let (positions, histories) = Default::default();
        Ok(Self { shared, positions, histories, current: None, decoder: Decoder::default() })
    }

    pub fn start(&mut self, from: &Offsets) {
        self.resume(&from.iter().map(|(&place, &offset)| (place, Position::without_epoch(offset))).collect());
    }

    /// Reading fails if a log has lost what was read before its position. See [`rewind_truncated`].
    pub fn resume(&mut self, from: &BTreeMap<Partition, Position>) {
        self.stop(from.keys());
        self.positions.extend(from.iter().map(|(&place, position)| (place, position.offset)));
        self.histories.extend(from.iter().map(|(&place, &position)| (place, History::new(position))));
        self.shared.change(|board| from.iter().for_each(|(&place, &position)| board.start(place, position)));
    }

    /// What was fetched for these places and not yet read is dropped.
    pub fn stop<'a>(&mut self, places: impl IntoIterator<Item = &'a Partition>) {
        self.shared.change(|board| {
            for &place in places.into_iter().filter(|place| self.positions.remove(place).is_some()) {
                board.stop(place);
                self.histories.remove(&place);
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
        self.decoder.start_turn(self.shared.board.lock().is_held);
        while !chunk.is_full() {
            if self.current.is_none() {
                self.current = self.shared.take(chunk.fetched.is_empty())?;
            }
            let Some(stretch) = &mut self.current else { break };
            let position = self.positions.entry(stretch.place).or_default();
            if let Some(history) = self.histories.get_mut(&stretch.place) {
                stretch.epochs.drain(..).for_each(|(epoch, start)| history.note(epoch, start.max(*position)));
            }
            let halt = (self.decoder.read(stretch, position, chunk)).map_err(|error| {
                let error = Error::local(error).about(format!("from offset {position} on"));
                blame(&self.shared.names, stretch.place, error)
            })?;
            match halt {
                Halt::StretchEnded => self.current = None,
                Halt::ChunkFull | Halt::AwaitsCommit => break,
                Halt::TurnOver => {
                    self.shared.waiter.unpark();
                    break;
                }
            }
        }
        Ok(())
    }

    /// How far [`Reader::read`] has come, counting markers, aborted records and what compaction removed.
    pub fn positions(&self) -> &Offsets {
        &self.positions
    }

    /// For an offset that reading has reached or passed.
    pub fn position_at(&self, place: Partition, offset: i64) -> Position {
        self.histories.get(&place).map_or(Position::without_epoch(offset), |history| history.at(offset))
    }

    /// A partition that has been unreadable for longer than a change of leader takes, and why.
    pub fn trouble(&self) -> Option<String> {
        let (place, error) = self.shared.board.lock().trouble()?;
        Some(format!("cannot read {}", blame(&self.shared.names, place, error)))
    }

    /// For how long brokers have throttled fetches since the last call.
    pub fn take_throttled(&self) -> Duration {
        std::mem::take(&mut self.shared.board.lock().throttled)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared.change(|board| board.close());
    }
}

fn blame(names: &TopicNames, place: Partition, error: Error) -> Error {
    error.at(&names[place.topic as usize], place.number as i32)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    thread.map(drop).map_err(|error| Error::local(error).about("cannot start a thread"))
}
