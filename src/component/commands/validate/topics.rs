//! Whether each topic is safe and may be used, or could be created.

use super::Findings;
use crate::component::cluster::{Attempt, ClusterApi, Description};
use crate::component::topics;
use crate::engine::{Layout, Topic};

const CHECK: &str = "topics";

/// Returns the limits of the topics that passed.
pub fn check(cluster: &dyn ClusterApi, shards: u32, retention_ms: i64, findings: &mut Findings) -> Layout {
    let mut layout = Layout::default();
    for topic in cluster.names().in_use() {
        let name = cluster.names().topic(topic);
        let Some(mut described) = findings.unless_failed("rights", cluster.describe(&[topic])) else {
            continue;
        };
        let Some(description) = described.remove(0) else {
            let trial = topics::create(cluster, &[topic], shards, retention_ms, Attempt::Trial);
            if let Some(warnings) = findings.unless_failed(CHECK, trial) {
                findings.ok(CHECK, format!("{name} is missing, and the gate can create it"));
                warnings.iter().for_each(|warning| findings.warning(CHECK, warning));
            }
            continue;
        };
        let lacking = lacking_rights(topic, &description);
        for right in &lacking {
            findings.error("rights", format!("{name} cannot be used. Grant {right} on it"));
        }
        let checked = topics::check(cluster, &[topic], shards, retention_ms);
        let Some(limits) = findings.unless_failed(CHECK, checked) else { continue };
        if !topic.is_input() {
            layout.topics[topic.index()] = limits[topic.index()];
        }
        // An error here means that the input cannot be described, which is already reported.
        if let Ok(Some(warning)) = topics::durability_warning(cluster, topic) {
            findings.warning(CHECK, warning);
        }
        if lacking.is_empty() {
            let Description { partitions, replicas, .. } = description;
            findings
                .ok(CHECK, format!("{name} is fit for use. Partitions: {partitions}, replicas: {replicas}"));
        }
    }
    if layout.of(Topic::Output).restamps {
        let name = cluster.names().topic(Topic::Output);
        findings.warning(
            CHECK,
            format!("Records lose their timestamps in {name}. Give it message.timestamp.type=CreateTime"),
        );
    }
    layout
}

fn lacking_rights(topic: Topic, description: &Description) -> Vec<&'static str> {
    let reads = !matches!(topic, Topic::Output | Topic::Incident);
    let lacks =
        [("Read", reads && !description.readable), ("Write", !topic.is_input() && !description.writable)];
    lacks.into_iter().filter_map(|(right, lacks)| lacks.then_some(right)).collect()
}
