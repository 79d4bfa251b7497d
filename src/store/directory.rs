//! The state directory: its lock, and the id of the instance that uses it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use uuid::Uuid;

/// Held for as long as the process uses the directory.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    instance: Uuid,
    _lock: File,
}

impl StateDir {
    pub fn lock(path: &Path) -> Result<Self, String> {
        let shown = path.display();
        let unusable = |error| {
            format!("cannot use the state directory {shown}: {error}. Set state.dir to a writable one")
        };
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => format!(
                "the state directory {shown} is in use by another dedup-gate process. \
                 Give each instance its own --state-dir"
            ),
            TryLockError::Error(error) => unusable(error),
        })?;
        let instance = instance(&path.join("instance")).map_err(unusable)?;
        Ok(Self { path: path.to_owned(), instance, _lock: lock })
    }

    /// The same across restarts, so that a new process can abort the previous one's open transaction.
    pub fn instance(&self) -> Uuid {
        self.instance
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("db")
    }
}

/// Replaces a missing or damaged id. The only cost is that an open transaction has to time out.
fn instance(path: &Path) -> io::Result<Uuid> {
    if let Some(instance) = fs::read(path).ok().and_then(|text| Uuid::try_parse_ascii(text.trim_ascii()).ok())
    {
        return Ok(instance);
    }
    let instance = Uuid::new_v4();
    let mut file = File::create(path)?;
    writeln!(file, "{instance}")?;
    file.sync_all()?;
    Ok(instance)
}
