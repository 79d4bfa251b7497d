//! Names, folders and ports that nothing else uses.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Removed by a shell that waits for this process to end, since statics are never dropped and
/// Ctrl-C unwinds nothing.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("dedup-gate-").tempdir().expect("a temporary folder").keep();
    let janitor = Command::new("sh")
        .args(["-c", r#"read -r _; sleep 1; rm -rf -- "$0""#])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn();
    (root, janitor.expect("sh starts"))
});

pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new, empty folder that lasts as long as this process.
pub fn scratch_dir(prefix: &str) -> PathBuf {
    let dir = ROOT.0.join(unique(prefix));
    std::fs::create_dir(&dir).expect("a scratch folder");
    dir
}

/// The size of the files under `dir`.
pub fn bytes_under(dir: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { bytes_under(&entry.path()) } else { metadata.len() })
    };
    std::fs::read_dir(dir).into_iter().flatten().flatten().filter_map(size).sum()
}

/// A free loopback port whose successor is free too. Both lie below the ephemeral range, so no
/// outgoing connection takes them while their server restarts.
pub fn free_port() -> u16 {
    const PAIRS: u32 = 10_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..PAIRS)));
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    (0..PAIRS)
        .map(|_| (12_000 + NEXT.fetch_add(1, Ordering::Relaxed) % PAIRS * 2) as u16)
        .find(|&port| is_free(port) && is_free(port + 1))
        .expect("a free port")
}

pub fn copy_dir(from: &Path, to: &Path) {
    super::Process::run(Command::new("cp").arg("-a").args([from, to])).assert(0, &[]);
}
