//! Runs the user's command for a token. No error quotes the command, which may hold a secret.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::{ExposeSecret, SecretString};

use super::Error;

const LIMIT: Duration = Duration::from_secs(15);
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// How a shell says that it could not start a program.
const NOT_STARTED: [i32; 2] = [126, 127];
/// A word of this length may be a token or a key.
const SECRET_CHARS: usize = 24;
const QUOTED_CHARS: usize = 300;

/// Returns the command's standard output.
pub fn run(words: &[SecretString]) -> Result<String, Error> {
    let words = Vec::from_iter(words.iter().map(ExposeSecret::expose_secret));
    let mut command = Command::new(words.first().unwrap_or(&""));
    command.args(words.iter().skip(1)).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.process_group(0).spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::PermissionDenied => {
            Error::fatal(format!("its program cannot be started: {error}. Check the list's first item"))
        }
        _ => Error::retriable(error),
    })?;
    let (mut output, mut stderr) = (Vec::new(), Vec::new());
    let status = wait(&mut child, &mut output, &mut stderr).map_err(|error| {
        // Also kills the processes that the command started.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
        Error::retriable(error)
    })?;
    let output = String::from_utf8_lossy(&output).into_owned();
    if status.success() {
        return Ok(output);
    }
    let text = format!(
        "it ended with {status}{}",
        last_error_line(&String::from_utf8_lossy(&stderr), &format!("{output} {}", words.join(" ")))
    );
    let is_missing = status.code().is_some_and(|code| NOT_STARTED.contains(&code));
    Err(if is_missing {
        Error::fatal(format!("{text}. Check the program's path"))
    } else {
        Error::retriable(text)
    })
}

/// Does not wait for the pipes to close, since a daemon that the command starts may keep them open.
fn wait(child: &mut Child, output: &mut Vec<u8>, stderr: &mut Vec<u8>) -> io::Result<ExitStatus> {
    let deadline = Instant::now() + LIMIT;
    loop {
        let status = child.try_wait()?;
        child.stdout.iter_mut().try_for_each(|pipe| drain(pipe, output))?;
        child.stderr.iter_mut().try_for_each(|pipe| drain(pipe, stderr))?;
        match status {
            Some(status) => return Ok(status),
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(10)),
            None => return Err(io::Error::other(format!("it did not end within {} s", LIMIT.as_secs()))),
        }
    }
}

fn drain(pipe: &mut (impl Read + AsFd), text: &mut Vec<u8>) -> io::Result<()> {
    fcntl_setfl(&*pipe, OFlags::NONBLOCK)?;
    match pipe.take(MAX_OUTPUT_BYTES as u64).read_to_end(text) {
        _ if text.len() >= MAX_OUTPUT_BYTES => Err(io::Error::other("it printed over 1 MiB")),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}

/// The last line of its standard error, without anything that may be a key or is a word of `private`.
fn last_error_line(stderr: &str, private: &str) -> String {
    let Some(line) = stderr.trim().lines().next_back() else { return String::new() };
    let private = Vec::from_iter(parts(private));
    let may_be_secret = |word: &str| {
        let is_long = !word.starts_with('/') && word.split('.').any(|part| part.len() >= SECRET_CHARS);
        is_long
            || word.split(['/', '.']).any(|part| part.len() >= SECRET_CHARS)
            || parts(word).any(|part| private.contains(&part))
    };
    let words: Vec<_> =
        line.split(' ').map(|word| if may_be_secret(word) { "<hidden>" } else { word }).collect();
    let line: String = words.join(" ").chars().filter(|c| !c.is_control()).take(QUOTED_CHARS).collect();
    format!(" ({line})")
}

/// Without the punctuation that a shell or an error message puts around a value.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "=:,;'\"`()[]{}".contains(c)).filter(|part| !part.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_quotes_neither_an_argument_nor_a_key() {
        let script = "echo \"unrecognized: ['$0', '$1']\" >&2; exit 2";
        let error =
            run(&["sh", "-c", script, "--secret=s3cr3t", "hunter2"].map(SecretString::from)).unwrap_err();
        assert!(["s3cr3t", "hunter2"].iter().all(|secret| !error.to_string().contains(secret)), "{error}");
        assert_eq!(
            last_error_line("no key abcdefghijklm/nopqrst/uvwxyz0123456789 in /etc/aws", ""),
            " (no key <hidden> in /etc/aws)"
        );
    }
}
