//! Carries lookups from HTTP to the batch loop, which alone may read the shards.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::Thread;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::gate::Lookup;

/// Also the most that the loop answers between two batches.
const MOST_WAITING: usize = 32;
const PATIENCE: Duration = Duration::from_secs(3);

struct Question {
    id: Vec<u8>,
    reply: oneshot::Sender<Lookup>,
}

/// The batch loop's end.
pub struct Questions(Receiver<Question>);

pub(super) struct Asker {
    queue: SyncSender<Question>,
    batch_loop: Thread,
}

pub(super) fn channel(batch_loop: Thread) -> (Asker, Questions) {
    let (queue, waiting) = mpsc::sync_channel(MOST_WAITING);
    (Asker { queue, batch_loop }, Questions(waiting))
}

impl Questions {
    /// Answers those that wait now. It never blocks.
    pub fn answer(&self, mut look_up: impl FnMut(&[u8]) -> Lookup) {
        for Question { id, reply } in self.0.try_iter().take(MOST_WAITING) {
            // The client may have left.
            let _ = reply.send(look_up(&id));
        }
    }
}

impl Asker {
    pub(super) async fn ask(&self, id: Vec<u8>) -> Lookup {
        let (reply, answer) = oneshot::channel();
        if self.queue.try_send(Question { id, reply }).is_ok() {
            self.batch_loop.unpark();
            if let Ok(Ok(lookup)) = tokio::time::timeout(PATIENCE, answer).await {
                return lookup;
            }
        }
        Lookup::Unavailable("The gate is too busy to look it up now".into())
    }
}
