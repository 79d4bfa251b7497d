//! A dry run on the newest records of the input.

use super::Findings;
use crate::cli::component::now_ms;
use crate::cli::output::counted;
use crate::cli::{CliError, CliResult, Settings, progress};
use crate::component::ClusterApi;
use crate::engine::{Layout, Offsets, Topic};
use crate::gate::output_refuses;
use crate::kafka::Cluster;
use crate::rule::{OnInvalid, Reason};
use crate::trial::{InvalidRecords, Row, Source, Summary, Trial};

const CHECK: &str = "input";
/// Shared evenly among the partitions.
const SAMPLE_OFFSETS: i64 = 10_000;

/// The gate is done with what lies before `decided`.
pub fn check(
    cluster: &Cluster,
    settings: &Settings,
    layout: &Layout,
    decided: &Offsets,
    findings: &mut Findings,
) -> CliResult {
    let mut first_ahead = None;
    let sampled = decide(cluster, settings, layout, |row| {
        if let (Source::Topic { topic, partition, offset }, Err(_)) = (row.source, row.id)
            && let input = topic.and_then(|name| cluster.names.input_named(name))
            && Some(&offset) >= decided.get(&input.unwrap_or(Topic::FIRST_INPUT).at(partition))
        {
            first_ahead.get_or_insert(row.source);
        }
    });
    match sampled {
        Ok(summary) => report(&summary, first_ahead, findings),
        Err(CliError::Failed(error)) => findings.error(CHECK, format!("{error:#}")),
        Err(failure) => return Err(failure),
    }
    Ok(())
}

fn decide(
    cluster: &Cluster,
    settings: &Settings,
    layout: &Layout,
    mut judge: impl FnMut(&Row),
) -> CliResult<Summary> {
    let mut ranges = cluster.input_ranges()?;
    let share = (SAMPLE_OFFSETS / ranges.len().max(1) as i64).max(10);
    ranges.iter_mut().for_each(|(_, held)| held.start = held.start.max(held.end - share));
    let bar = progress::over("Sampling", &ranges);
    let refuse = |record: &crate::event::Record| output_refuses(layout, record, now_ms());
    Trial::new(settings.compiled_rule()?, &settings.state)?.on_topic(cluster, &ranges, refuse, |rows| {
        bar.inc(rows.len() as u64);
        rows.iter().for_each(&mut judge);
        Ok(())
    })
}

fn report(summary: &Summary, first_invalid_ahead: Option<Source>, findings: &mut Findings) {
    let (records, invalid) = (summary.records(), summary.reasons[Reason::Invalid as usize]);
    if records == 0 {
        return findings.warning(
            CHECK,
            "It is empty, so the rule is untried. Try it on a file with `dedup-gate dry-run FILE`",
        );
    }
    let sampled = counted(records, "record");
    if invalid == records {
        findings.error(CHECK, format!("Of the last {sampled}, none is valid. Make the rule fit them"));
    } else {
        let reasons = Reason::ALL.into_iter().zip(summary.reasons).filter(|&(_, count)| count > 0);
        let counts = Vec::from_iter(reasons.map(|(reason, count)| format!("{count} {}", reason.name())));
        findings.ok(CHECK, format!("The last {sampled}, from empty state: {}", counts.join(", ")));
    }
    for (code, InvalidRecords { records, first, message }) in &summary.invalid {
        let way_on = "Fix the producer, the rule or the output topic; `dedup-gate dry-run` lists the records";
        findings.warning(CHECK, format!("{records} {code}, first at {first}: {message}. {way_on}"));
    }
    if let (OnInvalid::Stop, Some(first)) = (summary.on_invalid, first_invalid_ahead) {
        let way_on = "Fix the rule, or set rule.on_invalid to dead-letter";
        findings
            .error(CHECK, format!("With rule.on_invalid = stop, the gate would stop at {first}. {way_on}"));
    }
    for note in &summary.notes {
        findings.ok(CHECK, note.as_str());
    }
    for advice in &summary.advice {
        findings.warning(CHECK, advice.on_one_line());
    }
}
