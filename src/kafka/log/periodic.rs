//! A thread that does a chore again and again, off the engine's thread.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::engine::Fault;
use crate::kafka::spawn;

/// Its thread ends soon after it is dropped. `S` is what that thread shares with the engine's.
pub struct Periodic<S> {
    shared: Arc<Mutex<S>>,
    wake: Sender<()>,
}

impl<S: Default + Send + 'static> Periodic<S> {
    /// `chore` returns how long to wait before its next round.
    pub fn start(
        name: &str,
        mut chore: impl FnMut(&Mutex<S>) -> Duration + Send + 'static,
    ) -> Result<Self, Fault> {
        let (wake, woken) = mpsc::channel();
        let periodic = Self { shared: Arc::default(), wake };
        let shared = periodic.shared.clone();
        spawn(name, move || {
            while woken.recv_timeout(chore(&shared)) != Err(RecvTimeoutError::Disconnected) {
                woken.try_iter().for_each(drop);
            }
        })?;
        Ok(periodic)
    }

    pub fn shared(&self) -> MutexGuard<'_, S> {
        self.shared.lock()
    }

    /// Starts the next round without waiting.
    pub fn wake(&self) {
        let _ = self.wake.send(());
    }
}
