//! The transactional ids of commands, and the writer that commands share.

use super::ClusterApi;
use super::cluster::CommandProducer;
use crate::engine::{Batch, Fault, Layout};
use crate::kafka::Names;

/// The last part of each transactional id. A second `reset` or replay fences the first.
pub const RESET_ID: &str = "reset";
pub const REPLAY_ID: &str = "replay";
pub const VALIDATE_ID: &str = "validate";
/// `forget` and `resend` add a UUID, so that any number of them can run at once.
pub const REQUEST_ID_PREFIX: &str = "request-";

/// The group whose offsets say how far the dead-letter topic with this id has been replayed.
pub fn replay_group(names: &Names, dead_letters_id: &str) -> String {
    names.own(&format!("replay-{dead_letters_id}"))
}

/// Writes to the gate's topics, in transactions that can also hold a group's offsets.
pub struct CommandWriter<'a> {
    pub producer: Box<dyn CommandProducer + 'a>,
    /// What the next transaction will write.
    pub batch: Batch,
    group: String,
}

impl<'a> CommandWriter<'a> {
    /// Fences any other writer with this `id`, and aborts its open transaction.
    pub fn new(cluster: &'a dyn ClusterApi, layout: &Layout, id: &str, group: String) -> Result<Self, Fault> {
        let producer = cluster.producer(layout, &cluster.names().own(id), &group)?;
        Ok(Self { producer, batch: Batch::default(), group })
    }

    pub fn is_full(&self) -> bool {
        self.batch.weight() >= self.producer.max_batch_bytes()
    }

    pub fn commit(&mut self) -> Result<(), Fault> {
        self.producer.commit(&self.group, &self.batch)?;
        self.batch.clear();
        Ok(())
    }

    pub fn commit_and_close(mut self) -> Result<(), Fault> {
        self.commit()?;
        self.producer.close();
        Ok(())
    }
}
