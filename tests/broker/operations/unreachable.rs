//! No command hangs on brokers that are not there.

use std::time::Duration;

use crate::support::{Process, free_port, gate_command};

#[test]
fn every_command_names_the_brokers_and_the_cause() {
    let brokers = format!("127.0.0.1:{}", free_port());
    let commands = [
        "validate",
        "dry-run",
        "inspect order-1",
        "forget order-1",
        "resend 0:0",
        "dead-letters list",
        "dead-letters replay",
        "adopt --group billing",
        "reset --to earliest --yes",
    ];
    let flags = ["-b", &brokers, "--component", "orders", "--input", "raw", "--output", "clean"];
    let processes = commands.map(|words| Process::spawn(gate_command().args(words.split(' ')).args(flags)));
    for (words, mut process) in commands.into_iter().zip(processes) {
        let finished = process.wait_within(Duration::from_secs(20)).assert(1, &[]);
        let said = finished.stdout + &finished.stderr;
        let names_both =
            said.contains(&format!("cannot reach the brokers at {brokers}")) && said.contains("refused");
        assert!(names_both, "{words}: {said}");
    }
}
