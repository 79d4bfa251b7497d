//! Creating topics within what the cluster allows.
//!
//! Hosted services cap some settings and forbid others, each in its own words and with its own error
//! code. So the gate does not interpret a refusal. It finds out what the cluster accepts by sending
//! validate-only requests.

use super::required::{self, DAY_MS, MIN_IN_SYNC, Requirement, TIMESTAMP_TYPE};
use crate::component::cluster::{Attempt, ClusterApi, Config, Description, NewTopic, TopicRefusal};
use crate::engine::{Fault, Topic};

const MAX_BYTES: &str = "max.message.bytes";
/// The sizes to try: twice the largest record that the gate decides, then the caps of known hosted services.
const OWN_MAX_MIB: [i64; 7] = [32, 20, 16, 10, 8, 4, 2];
/// Room for what the gate adds to a record that it reroutes or keeps.
const ADDED_BYTES: i64 = 64 << 10;
/// What a new output topic copies from the input.
const INHERITED: [&str; 8] = [
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    MAX_BYTES,
    "compression.type",
    "delete.retention.ms",
    "message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms",
];

struct PlannedConfig {
    name: &'static str,
    /// The values to try, the best first. Never empty.
    values: Vec<String>,
    importance: Importance,
}

enum Importance {
    Required(Requirement),
    /// The user gets a warning if the cluster refuses it.
    Preferred,
    /// It only keeps the topic small.
    Tuning,
}

impl PlannedConfig {
    fn new(name: &'static str, value: impl ToString, importance: Importance) -> Self {
        Self { name, values: vec![value.to_string()], importance }
    }

    fn best(&self) -> (&'static str, &str) {
        (self.name, &self.values[0])
    }
}

struct TopicPlan<'a> {
    cluster: &'a dyn ClusterApi,
    name: &'a str,
    partitions: u32,
    replicas: u32,
    /// After a refusal, the last ones are dropped first.
    settings: Vec<PlannedConfig>,
    input: &'a Config,
}

/// Gives each topic as many replicas as the input. Returns a warning for each preferred setting that was refused.
pub fn create(
    cluster: &dyn ClusterApi,
    topics: &[Topic],
    shards: u32,
    retention_ms: i64,
    attempt: Attempt,
) -> Result<Vec<String>, Fault> {
    let (input, config) =
        (cluster.description(Topic::FIRST_INPUT)?, cluster.configs(&[Topic::FIRST_INPUT])?.remove(0));
    let widest = cluster.widest_input()?;
    let plan = |&topic: &Topic| TopicPlan {
        cluster,
        name: cluster.names().topic(topic),
        partitions: match topic {
            Topic::Output => widest,
            Topic::Meta | Topic::Incident => 1,
            _ => shards,
        },
        replicas: input.replicas,
        settings: settings(topic, retention_ms, &input, &config),
        input: &config,
    };
    let plans = Vec::from_iter(topics.iter().map(plan));
    plans.iter().try_for_each(TopicPlan::check_reported)?;
    let mut requests = Vec::from_iter(plans.iter().map(|plan| plan.request(plan.settings.len())));
    // Validate all topics first, so that none is created if one cannot be.
    let (refusals, mut warnings) = (cluster.create(&requests, Attempt::Trial)?, Vec::new());
    for ((plan, request), refusal) in plans.iter().zip(&mut requests).zip(refusals) {
        if let Some(refusal) = refusal {
            *request = plan.fit(refusal, &mut warnings)?;
        }
    }
    if attempt == Attempt::Real {
        let refusal = cluster.create(&requests, attempt)?.into_iter().flatten().next();
        refusal.map_or(Ok(()), |refusal| Err(refusal.fault))?;
    }
    Ok(warnings)
}

fn settings(topic: Topic, retention_ms: i64, input: &Description, config: &Config) -> Vec<PlannedConfig> {
    let requirements = match topic {
        Topic::Output | Topic::Incident => vec![Requirement::clean_election()],
        _ => required::of(topic, retention_ms),
    };
    let required = |requirement: Requirement| {
        PlannedConfig::new(requirement.name, requirement.value.clone(), Importance::Required(requirement))
    };
    let mut settings = Vec::from_iter(requirements.into_iter().map(required));
    // It goes before the election setting, which is the last requirement and so is dropped first. Topic
    // policies often demand min.insync.replicas, and forbid the election setting.
    let in_sync = PlannedConfig::new(
        MIN_IN_SYNC,
        required::in_sync_replicas(config, input.replicas),
        Importance::Preferred,
    );
    settings.insert(settings.len().saturating_sub(1), in_sync);
    match topic {
        Topic::Input(_) | Topic::Incident => {}
        Topic::Meta => settings.push(PlannedConfig::new(TIMESTAMP_TYPE, "LogAppendTime", Importance::Tuning)),
        Topic::Output => {
            settings.push(PlannedConfig::new(TIMESTAMP_TYPE, "CreateTime", Importance::Preferred));
            settings.extend(INHERITED.iter().filter_map(|&name| {
                let entry = config.get(name).filter(|entry| entry.is_set_on_topic)?;
                Some(PlannedConfig::new(name, &entry.value, Importance::Preferred))
            }));
        }
        Topic::Changelog | Topic::Reroute | Topic::Ignored | Topic::DeadLetter => settings.extend([
            PlannedConfig { name: MAX_BYTES, values: sizes(config), importance: Importance::Preferred },
            // Only closed segments are compacted or deleted.
            PlannedConfig::new("segment.ms", DAY_MS, Importance::Tuning),
            PlannedConfig::new("segment.bytes", 256 << 20, Importance::Tuning),
        ]),
    }
    settings
}

fn sizes(input: &Config) -> Vec<String> {
    let mut sizes = OWN_MAX_MIB.map(|mib| mib << 20).to_vec();
    if let Some(bytes) = required::number(input, MAX_BYTES).filter(|&bytes| bytes >= 1 << 20) {
        sizes.extend([bytes.saturating_add(ADDED_BYTES).min(i32::MAX.into()), bytes]);
    }
    sizes.sort_unstable();
    sizes.dedup();
    sizes.iter().rev().map(i64::to_string).collect()
}

impl TopicPlan<'_> {
    /// With the first `count` settings.
    fn request(&self, count: usize) -> NewTopic<'_> {
        let config = self.settings[..count].iter().map(PlannedConfig::best).collect();
        NewTopic { name: self.name, partitions: self.partitions, replicas: self.replicas, config }
    }

    fn try_create(&self, request: &NewTopic) -> Result<Option<TopicRefusal>, Fault> {
        Ok(self.cluster.create(std::slice::from_ref(request), Attempt::Trial)?.remove(0))
    }

    /// A cluster that hides a setting may also ignore it silently.
    fn check_reported(&self) -> Result<(), Fault> {
        self.settings.iter().try_for_each(|setting| match &setting.importance {
            Importance::Required(requirement)
                if !self.input.contains_key(requirement.name) && !requirement.is_met(self.input) =>
            {
                Err(self.unsupported(requirement, &format!("does not report {}", requirement.name)))
            }
            _ => Ok(()),
        })
    }

    /// Drops settings until the cluster accepts the topic, and then adds back each one that it accepts. It
    /// does not start from no settings, since a policy may demand some.
    fn fit(&self, mut refusal: TopicRefusal, warnings: &mut Vec<String>) -> Result<NewTopic<'_>, Fault> {
        let mut kept = self.settings.len();
        loop {
            let Some(fewer) = kept.checked_sub(1) else { return Err(refusal.fault) };
            kept = fewer;
            match self.try_create(&self.request(kept))? {
                Some(again) => refusal = again,
                None => break,
            }
        }
        let mut request = self.request(kept);
        for setting in &self.settings[kept..] {
            let Some(refusal) = self.add(&mut request, setting)? else { continue };
            let (name, best) = setting.best();
            let given = request.config.iter().find(|(given, _)| *given == name).map(|(_, value)| *value);
            let default = self.input.get(name).filter(|entry| !entry.is_set_on_topic).map(|it| &*it.value);
            match &setting.importance {
                Importance::Required(requirement) if !requirement.is_default(self.input) => {
                    return Err(self.unsupported(requirement, &format!("refuses that: {}", refusal.quoted)));
                }
                Importance::Preferred
                    if given.is_some() || (self.input.contains_key(name) && default != Some(best)) =>
                {
                    warnings.push(format!(
                        "{} gets {} for {name}, since the cluster refuses {best}: {}",
                        self.name,
                        given.unwrap_or("the cluster's default"),
                        refusal.quoted
                    ));
                }
                _ => {}
            }
        }
        Ok(request)
    }

    /// Adds the first value that the cluster accepts, if any. Returns the refusal of the best value, if any.
    fn add<'a>(
        &self,
        request: &mut NewTopic<'a>,
        setting: &'a PlannedConfig,
    ) -> Result<Option<TopicRefusal>, Fault> {
        let mut first = None;
        for value in &setting.values {
            request.config.push((setting.name, value));
            let Some(refusal) = self.try_create(request)? else { break };
            first.get_or_insert(refusal);
            request.config.pop();
        }
        Ok(first)
    }

    fn unsupported(&self, requirement: &Requirement, objection: &str) -> Fault {
        Fault::Fatal(format!(
            "this cluster cannot keep the gate's guarantees. The topic {} needs {requirement}, or {}, and the \
             cluster {objection}. Have that limit lifted, or use another cluster: see docs/services.md",
            self.name,
            requirement.reason(),
        ))
    }
}
