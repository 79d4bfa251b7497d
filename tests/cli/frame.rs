//! What all commands share: exit codes, standard output and the log.

use std::fs::File;
use std::process::Stdio;

use crate::gate;
use crate::support::gate_command;

#[test]
fn wrong_usage_exits_2() {
    gate(&["dryrun"], &[]).assert(2, &["'dry-run'"]);
    gate(&["resend", "3"], &[]).assert(2, &["3:18250"]);
    gate(&["reset", "--to", "2026-03-01T08:00:00"], &[]).assert(2, &["with its offset"]);
}

#[test]
fn run_names_all_that_is_missing() {
    let missing = ["--brokers", "DEDUP_GATE_INPUT__TOPIC", "`output.topic`"];
    gate(&["run", "--component", "orders"], &[]).assert(2, &missing);
}

#[test]
fn a_json_log_reports_the_failure_as_json() {
    let finished = gate(&["run", "--json"], &[]).assert(2, &[]);
    let line: serde_json::Value = serde_json::from_str(&finished.stderr).unwrap();
    assert_eq!(line["level"], "ERROR");
    assert!(line["message"].as_str().unwrap().contains("`component` is required"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for words in [["config", "show"], ["completion", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = gate_command().args(words).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}

#[test]
fn a_full_disk_under_standard_output_is_a_failure() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = gate_command().args(["config", "show"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("Cannot write to standard output"));
}

#[test]
fn errors_cannot_steer_a_terminal() {
    gate(&["config", "show", "--set", "state.standby=\x1b[2J"], &[]).assert(2, &[r"`\u{1b}[2J`"]);
}

#[test]
fn completion_knows_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = gate(&["completion", shell], &[]).assert(0, &[]).stdout;
        assert!(script.contains("dead-letters") && script.contains("keep-state"), "{shell}");
    }
}
