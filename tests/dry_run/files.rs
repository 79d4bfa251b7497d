//! The forms that a file may have.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::Keying::Subject;
use crate::support::{Event, Model, Process, Shape, Workload, gate_command, scratch_dir};
use crate::{column, dry_run, event, lines, story, story_reasons};

#[test]
fn a_file_gives_the_same_result_however_it_is_saved() {
    let clean = lines(story());
    let pretty = story().map(|event| format!("{event:#}\n")).concat();
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.trim_end().into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("\n \t\n{}", clean.replace('\n', "  \n\n  ")),
        clean.replace('\n', "\n\u{feff}"),
        pretty.replace('\n', "\r\n"),
        pretty.replace("  ", ""),
        clean.replace("\",\"", "\",\n  \""),
        json!(story()).to_string(),
        format!("\u{feff}{:#}\n", json!(story())),
        format!("{}\n[]\n{}", json!(story()[..1]), json!(story()[1..])),
        pretty,
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(column(&file, &[], "reason"), story_reasons(), "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn a_record_may_be_described_as_kcat_does_or_by_its_parts() {
    let binary =
        ["ce_specversion", "1.0", "ce_type", "updated", "ce_subject", "a", "ce_time", "2026-03-14T09:00:09Z"];
    let pairs = binary.as_chunks::<2>().0;
    let object: Value = pairs.iter().map(|&[name, value]| (name, value)).collect();
    let envelope = event("a", 1, json!({"n": 1}));
    let file = lines([
        json!({"topic": "t", "partition": 0, "offset": 0, "ts": 1, "key": null, "payload": envelope.to_string()}),
        json!({"topic": "t", "partition": 0, "offset": 1, "headers": binary, "key": "a", "payload": "{\"n\":1}"}),
        json!({"key": "a", "headers": pairs, "value": "{\"n\":1.0}", "comment": "any"}),
        json!({"headers": object, "value_base64": BASE64_STANDARD.encode("{\"n\":1}")}),
        json!({"headers": [["ce_id", null]], "value": envelope}),
        json!({"key": "a", "headers": [], "value": null}),
    ]);
    let reasons = json!(["NoPreviousData", "SameData", "SameData", "SameData", "SameData", "Tombstone"]);
    assert_eq!(column(file, &["--set", "rule.tombstones=forward"], "reason"), reasons);
}

#[test]
fn any_other_json_object_is_a_records_value() {
    let file = lines([json!({"number": 7, "value": 1}), json!({"number": 8, "payload": "x"})]);
    assert_eq!(
        column(file, &["--set", "rule.id=value:/number", "--set", "rule.mode=first-seen"], "id"),
        json!(["7", "8"])
    );
}

#[test]
fn a_broken_line_is_invalid_with_its_number_and_spoils_no_other() {
    let good = event("a", 1, json!(1));
    let broken = [
        "[INFO] started",
        r#"{"specversion":"1.0","#,
        "{",
        r#"{"headers":[1],"value":""}"#,
        r#"{"value_base64":"!"}"#,
    ];
    let file = broken.map(|line| format!("{line}\n\n{good}\n{line}\n")).concat();
    let rows = dry_run(file, &["--json"]).json_lines();
    assert_eq!(rows.len(), 3 * broken.len());
    for row in rows {
        let (line, error) = (row["line"].as_u64().unwrap(), row["error"].as_str());
        assert_eq!(
            error.is_some_and(|error| error.contains(&format!("line {line} "))),
            line % 4 != 3,
            "{row}"
        );
        assert_eq!(row["reason"] == "Invalid", line % 4 != 3);
    }
}

#[test]
fn an_array_may_follow_a_comment() {
    let file = format!("// saved today\n{:#}", json!(story()[..2]));
    assert_eq!(column(file, &[], "reason"), json!(["Invalid", "NoPreviousData", "SameData"]));
}

#[test]
fn entries_that_span_lines_are_numbered_by_their_first() {
    let file = format!("{:#}", json!([event("a", 1, json!(1)), event("b", 1, json!(1))]));
    assert_eq!(column(file, &[], "line"), json!([2, 9]));
}

#[test]
fn an_endless_line_is_invalid_and_is_not_kept() {
    let file = format!("{{\"data\":\"{}\"}}\n{}", "x".repeat(65 << 20), event("a", 1, json!(1)));
    assert_eq!(column(file, &[], "code"), json!(["too-large", null]));
}

#[test]
fn a_missing_file_is_named() {
    Process::run(gate_command().args(["dry-run", "no-such.jsonl"])).assert(1, &["Cannot read no-such.jsonl"]);
}

#[test]
fn decisions_match_the_model_when_the_state_outgrows_memory() {
    let events: Vec<Event> = Workload::standard(1).take(250_000).collect();
    let line = |&event: &Event| [Shape::Small.render(event, Subject).value.unwrap(), b"\n".into()].concat();
    let file: Vec<u8> = events.iter().flat_map(line).collect();
    let mut model = Model::default();
    let table = dry_run(file, &["--set", "state.memory=16MiB"]).stdout;
    let reasons = table.lines().skip(1).take(events.len()).map(|row| row.split_whitespace().nth(2).unwrap());
    assert!(reasons.eq(events.iter().map(|&event| format!("{:?}", model.decide(event)))));
}

/// Has answered one line, and waits for more.
fn piped(temporary: &Path) -> Child {
    let mut command = gate_command();
    command.args(["dry-run", "-", "--json"]).env("TMPDIR", temporary);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "{}", event("a", 1, json!(1))).unwrap();
    let row = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(row.contains("NoPreviousData") && temporary.read_dir().unwrap().count() == 1);
    child
}

#[test]
fn standard_input_streams_and_a_closed_pipe_ends_it_quietly() {
    let temporary = scratch_dir("temporary");
    let mut child = piped(&temporary);
    // A process that another test is starting can hold the pipe open for a moment, so one line is too few.
    let line = lines([event("a", 2, json!(1))]);
    assert!((0..100_000).any(|_| child.stdin.as_mut().unwrap().write_all(line.as_bytes()).is_err()));
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}

#[test]
fn an_interrupt_leaves_no_state_behind() {
    let temporary = scratch_dir("temporary");
    let mut child = piped(&temporary);
    let _open = child.stdin.take();
    Command::new("sh").args(["-c", &format!("kill -s INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}
