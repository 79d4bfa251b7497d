//! A temporary folder that is also removed when a signal ends the process.

use std::{fs, io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use tempfile::TempDir;

pub fn create() -> io::Result<TempDir> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let dir = TempDir::with_prefix("dedup-gate-")?;
    let path = dir.path().to_owned();
    thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            // The process is ending, and can do nothing about a folder that will not go.
            let _ = fs::remove_dir_all(&path);
            let _ = emulate_default_handler(signal);
        }
    })?;
    Ok(dir)
}
