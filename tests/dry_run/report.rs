//! The table and the summary.

use serde_json::json;

use crate::{dry_run, event, lines, story};

#[test]
fn the_table_has_a_row_for_each_record_and_then_a_summary() {
    let file = lines(story().into_iter().chain([event("b\x1b[2J", 1, json!(1)), event("", 1, json!(1))]));
    let expected = r"LINE        ACTION       REASON          ID OR ERROR
1           proceed      NoPreviousData  a
2           ignore       SameData        a
3           proceed      NewerData       a
4           ignore       StaleData       a
5           proceed      NoPreviousData  dedup-gate.hex:621b5b324a
6           dead_letter  Invalid         Missing required CloudEvent.Subject

Records                      6
  NoPreviousData             2   33.3%  proceed
  NewerData                  1   16.7%  proceed
  SameData                   1   16.7%  ignore
  StaleData                  1   16.7%  ignore
  Invalid                    1   16.7%  dead_letter
Distinct ids                 2
Disk for them           ~DISK B

Invalid: 1 missing-subject, first at line 6
  Missing required CloudEvent.Subject
";
    let disk = format!("{:>3}", 2 * 62);
    assert_eq!(dry_run(file, &[]).stdout, expected.replace("DISK", &disk));
}

#[test]
fn json_has_one_object_for_each_record_and_the_summary_goes_to_standard_error() {
    let file = lines([event("a", 1, json!(1)), event("", 1, json!(1))]);
    let finished = dry_run(file, &["--json", "--set", "rule.on_invalid=stop"])
        .assert(0, &["Distinct ids", "would stop at line 2"]);
    let error = "Missing required CloudEvent.Subject";
    assert_eq!(
        finished.json_lines(),
        [
            json!({"id": "a", "action": "proceed", "reason": "NoPreviousData", "line": 1}),
            json!({"id": null, "action": "dead_letter", "reason": "Invalid", "error": error, "code": "missing-subject", "line": 2}),
        ]
    );
}

#[test]
fn an_empty_file_has_no_records() {
    assert!(dry_run("", &[]).stdout.starts_with("Records                      0\n"));
}
