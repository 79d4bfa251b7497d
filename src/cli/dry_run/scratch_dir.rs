//! A temporary folder that is also removed when a signal ends the process.

use std::path::Path;
use std::{fs, io, process, thread};

use tempfile::TempDir;
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};

pub struct ScratchDir(TempDir);

impl ScratchDir {
    pub fn new() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
        let listen = |kind| runtime.block_on(async { signal(kind) });
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let dir = TempDir::with_prefix("dedup-gate-")?;
        let path = dir.path().to_owned();
        thread::Builder::new().name("signals".into()).spawn(move || {
            let signal = runtime.block_on(async {
                tokio::select! {
                    _ = interrupt.recv() => libc::SIGINT,
                    _ = terminate.recv() => libc::SIGTERM,
                }
            });
            // The process is ending, and can do nothing about a folder that will not go.
            let _ = fs::remove_dir_all(path);
            process::exit(128 + signal);
        })?;
        Ok(Self(dir))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
