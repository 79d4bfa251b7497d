//! Passes id lookups from the HTTP thread to the batch loop, the only thread that may read the shards.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::Thread;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::gate::Lookup;

/// Also the most lookups that the batch loop answers between two batches.
const MAX_QUEUED: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(3);

struct LookupRequest {
    id: Vec<u8>,
    reply: oneshot::Sender<Lookup>,
}

/// The batch loop's end of the channel.
pub struct LookupQueue(Receiver<LookupRequest>);

/// The HTTP thread's end of the channel.
pub(super) struct LookupClient {
    queue: SyncSender<LookupRequest>,
    batch_loop: Thread,
}

pub(super) fn channel(batch_loop: Thread) -> (LookupClient, LookupQueue) {
    let (queue, waiting) = mpsc::sync_channel(MAX_QUEUED);
    (LookupClient { queue, batch_loop }, LookupQueue(waiting))
}

impl LookupQueue {
    /// Answers the queued lookups, without blocking.
    pub fn answer(&self, mut look_up: impl FnMut(&[u8]) -> Lookup) {
        for LookupRequest { id, reply } in self.0.try_iter().take(MAX_QUEUED) {
            // The HTTP client may have disconnected.
            let _ = reply.send(look_up(&id));
        }
    }
}

impl LookupClient {
    pub(super) async fn look_up(&self, id: Vec<u8>) -> Lookup {
        let (reply, answer) = oneshot::channel();
        if self.queue.try_send(LookupRequest { id, reply }).is_ok() {
            self.batch_loop.unpark();
            if let Ok(Ok(lookup)) = tokio::time::timeout(TIMEOUT, answer).await {
                return lookup;
            }
        }
        Lookup::Unavailable("The gate is too busy to look up this id now. Try again".into())
    }
}
