//! Child processes that never outlive their owner.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use std::{io, thread};

use super::{PATIENCE, eventually, scratch_dir, within};

/// Killed when dropped, and by the kernel when this process dies.
pub struct Process {
    name: String,
    child: Child,
    dir: PathBuf,
}

#[derive(Debug)]
pub struct Finished {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Asserts the exit code, and that standard error holds each of `words`.
    #[track_caller]
    pub fn assert(self, code: i32, words: &[&str]) -> Self {
        let said = words.iter().all(|word| self.stderr.contains(word));
        assert!(
            self.code == Some(code) && said,
            "expected exit {code} and {words:?}, got {:?}:\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts exit code 0, and that standard output holds each of `words`.
    #[track_caller]
    pub fn assert_prints(self, words: &[&str]) {
        let stdout = self.assert(0, &[]).stdout;
        assert!(words.iter().all(|word| stdout.contains(word)), "expected {words:?} in:\n{stdout}");
    }

    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
    }
}

impl Process {
    /// Takes the program, arguments, environment and folder of `command`. Output goes to files.
    pub fn spawn(command: &Command) -> Self {
        let dir = scratch_dir("process");
        let file = |name| File::create(dir.join(name)).expect("a log file");
        let mut tied = Command::new("setpriv");
        // With SIGXFSZ ignored, `fill_disk` makes writes fail instead of ending the process.
        tied.args(["--pdeathsig", "KILL", "sh", "-c", r#"trap "" XFSZ; exec "$0" "$@""#]);
        tied.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => tied.env(name, value),
                None => tied.env_remove(name),
            };
        }
        tied.current_dir(command.get_current_dir().unwrap_or(&dir));
        tied.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        let child = spawn_on_lasting_thread(tied).expect("setpriv, from util-linux, starts");
        Self { name: command.get_program().display().to_string(), child, dir }
    }

    pub fn run(command: &Command) -> Finished {
        Self::spawn(command).wait()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.output("stdout")
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        self.output("stderr")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's status")
    }

    /// `name` is as `kill -s` takes it. A child that has ended gets nothing.
    pub fn signal(&mut self, name: &str) {
        if self.exit_status().is_none() {
            signal(self.pid(), name);
        }
    }

    /// Stands in for a full disk, which only root could mount: no file may grow past 64 KiB.
    pub fn fill_disk(&mut self) {
        self.limit_file_size("65536");
    }

    pub fn free_disk(&mut self) {
        self.limit_file_size("unlimited");
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn stop(&mut self) -> Finished {
        self.signal("TERM");
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Finished {
        self.wait_within(PATIENCE)
    }

    #[track_caller]
    pub fn wait_within(&mut self, limit: Duration) -> Finished {
        let status = within(limit, &format!("{} to exit", self.name), || self.exit_status());
        Finished { code: status.code(), stdout: self.stdout(), stderr: self.log() }
    }

    /// Whether SIGSTOP holds it.
    pub fn is_frozen(&self) -> bool {
        self.stat().first().is_some_and(|state| state == "T")
    }

    /// User plus system time, until the process has been waited for.
    pub fn cpu(&self) -> Duration {
        let ticks = self.stat().into_iter().skip(11).take(2).filter_map(|field| field.parse::<u64>().ok());
        Duration::from_millis(ticks.sum::<u64>() * 10)
    }

    pub fn resident_bytes(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    fn limit_file_size(&mut self, bytes: &str) {
        if self.exit_status().is_none() {
            let arguments = [format!("--pid={}", self.pid()), format!("--fsize={bytes}:")];
            assert!(Command::new("prlimit").args(arguments).status().expect("prlimit starts").success());
        }
    }

    fn output(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join(name)).expect("the log file")).into_owned()
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.pid())).unwrap_or_default()
    }

    /// The fields of `/proc/PID/stat` that follow the program's name.
    fn stat(&self) -> Vec<String> {
        let stat = self.proc_file("stat");
        stat.rsplit(')').next().unwrap_or_default().split_whitespace().map(String::from).collect()
    }

    fn status_bytes(&self, field: &str) -> u64 {
        let status = self.proc_file("status");
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        kib.and_then(|kib| kib.parse::<u64>().ok()).unwrap_or(0) * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            eprintln!("--- end of the log of {} ({}) ---\n{tail}", self.name, self.pid());
        }
    }
}

/// For a child of this process. `name` is as `kill -s` takes it.
pub fn signal(pid: u32, name: &str) {
    let sent = Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]).status();
    assert!(sent.expect("sh starts").success(), "could not send {name} to {pid}");
}

/// The kernel sends the parent-death signal when the spawning *thread* ends, and each test has its own.
fn spawn_on_lasting_thread(command: Command) -> io::Result<Child> {
    type Request = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for (mut command, reply) in requests {
                let _ = reply.send(command.spawn());
            }
        });
        sender
    });
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).expect("the spawning thread runs");
    child.recv().expect("the spawning thread answers")
}
