//! `validate`: finds what would stop the gate, before it runs. It creates, writes and moves nothing.

mod binding;
mod topics;

use std::fmt::Display;

use crate::component::ClusterApi;
use crate::component::binding::BindingSpec;
use crate::component::transactions::VALIDATE_ID;
use crate::engine::{Fault, Layout, Offsets, Topic};

/// Passes each finding on as it is made, and counts the errors.
pub struct Findings<'a> {
    /// Takes the status (`ok`, `warning` or `error`), the name of the check, and the message.
    report: &'a mut dyn FnMut(&str, &str, &str),
    pub errors: u64,
    /// Whether an error is in the settings, rather than in the cluster.
    pub misconfigured: bool,
}

impl<'a> Findings<'a> {
    pub fn new(report: &'a mut dyn FnMut(&str, &str, &str)) -> Self {
        Self { report, errors: 0, misconfigured: false }
    }

    pub fn ok(&mut self, check: &str, message: impl Display) {
        (self.report)("ok", check, &message.to_string());
    }

    /// The gate would run, but perhaps not as intended.
    pub fn warning(&mut self, check: &str, message: impl Display) {
        (self.report)("warning", check, &message.to_string());
    }

    pub fn error(&mut self, check: &str, message: impl Display) {
        self.errors += 1;
        (self.report)("error", check, &message.to_string());
    }

    /// Reports a fault as an error.
    fn unless_failed<T>(&mut self, check: &str, result: Result<T, Fault>) -> Option<T> {
        self.misconfigured |= matches!(result, Err(Fault::Misconfigured(_)));
        result.map_err(|fault| self.error(check, fault)).ok()
    }
}

/// What a trial of the rule on the input needs to know.
pub struct ReadableInput {
    /// The limits of the topics that passed their checks.
    pub layout: Layout,
    /// Where the gate would start to read. Partitions that it would read from the beginning are left out.
    pub offsets: Offsets,
}

/// Runs each check that does not depend on a failed one. Returns `None` if the input cannot be read.
pub fn run(
    cluster: &dyn ClusterApi,
    brokers: &str,
    spec: &BindingSpec,
    findings: &mut Findings,
) -> Option<ReadableInput> {
    let versions = cluster.check_brokers();
    if let Err(Fault::Fatal(cause)) = &versions {
        findings.error("connection", cause);
        return None;
    }
    let input: Result<Vec<_>, _> =
        versions.and_then(|()| cluster.names().inputs().map(|it| cluster.description(it)).collect());
    if let Err(Fault::Kafka(cause)) = &input {
        findings.error("connection", format!("{cause}. Check kafka.brokers and kafka.properties"));
        return None;
    }
    findings.ok("connection", format!("The brokers at {brokers} answer"));
    check_transactions(cluster, findings);
    let input = findings.unless_failed("topics", input)?;
    let start = check_group(cluster, findings).then(|| binding::check(cluster, spec, findings)).flatten();
    let shards = input.iter().map(|it| it.partitions).max().unwrap_or(0);
    let start = start.unwrap_or_else(|| binding::NextStart::first(shards, spec));
    let layout = topics::check(cluster, start.shards, start.retention_ms, findings);
    input.iter().all(|it| it.readable).then_some(ReadableInput { layout, offsets: start.offsets })
}

/// Asks for the group's offsets, since a list of groups silently leaves out those that an ACL hides.
fn check_group(cluster: &dyn ClusterApi, findings: &mut Findings) -> bool {
    let (group, prefix) = (cluster.names().group(), cluster.names().own(""));
    let offsets = cluster.committed(&group, &[Topic::FIRST_INPUT.at(0)]);
    match &offsets {
        Ok(_) => findings.ok("rights", format!("The group {group} can be described")),
        Err(fault) => {
            findings.error("rights", format!("{fault}. Grant All on groups that start with {prefix}"))
        }
    }
    offsets.is_ok()
}

/// Uses a transactional id of its own, so as not to fence a running gate.
fn check_transactions(cluster: &dyn ClusterApi, findings: &mut Findings) {
    let names = cluster.names();
    let prefix = names.own("");
    let mut no_topics = Layout::default();
    no_topics.topics.iter_mut().for_each(|limits| limits.partitions = 0);
    match cluster.producer(&no_topics, &names.own(VALIDATE_ID), &names.group()).map(|it| it.close()) {
        Ok(()) => findings.ok("rights", format!("Transactional ids that start with {prefix} can be used")),
        Err(fault) => findings.error(
            "rights",
            format!(
                "{fault}. Grant All on transactional ids that start with {prefix}, and check that there are \
                 at least as many brokers as transaction.state.log.replication.factor"
            ),
        ),
    }
}
