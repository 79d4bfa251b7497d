//! Creating topics within what the cluster allows.
//!
//! Hosted services cap some settings and forbid others, each in its own words and with its own error
//! code. So after a refusal the gate reads neither, and finds by trials what the cluster takes.

use super::needs::{self, DAY_MS, MIN_IN_SYNC, Need, TIMESTAMP_TYPE};
use crate::engine::{Fault, Topic};
use crate::kafka::admin::{Refusal, quoted};
use crate::kafka::native::{Attempt, Config, NewTopic};
use crate::kafka::{Cluster, Description};

const MAX_BYTES: &str = "max.message.bytes";
/// Twice the largest record that is decided, and then the limits that services have.
const OWN_MAX_MIB: [i64; 7] = [32, 20, 16, 10, 8, 4, 2];
/// For what the gate adds to a record that it reroutes or keeps.
const ADDED_BYTES: i64 = 64 << 10;
/// What a new output topic takes over from the input.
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

struct Setting {
    name: &'static str,
    /// The best first. Never empty.
    values: Vec<String>,
    weight: Weight,
}

enum Weight {
    Needed(Need),
    /// The user should hear when it cannot be had.
    Wanted,
    /// It only keeps the topic small.
    Tuning,
}

impl Setting {
    fn new(name: &'static str, value: impl ToString, weight: Weight) -> Self {
        Self { name, values: vec![value.to_string()], weight }
    }

    fn best(&self) -> (&'static str, &str) {
        (self.name, &self.values[0])
    }
}

struct Plan<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    partitions: u32,
    replicas: u32,
    /// After a refusal they are taken away from the end.
    settings: Vec<Setting>,
    input: &'a Config,
}

/// With as many replicas as the input. Returns a sentence for each wanted setting that was refused.
pub fn create(
    cluster: &Cluster,
    topics: &[Topic],
    shards: u32,
    retention_ms: i64,
    attempt: Attempt,
) -> Result<Vec<String>, Fault> {
    let (input, config) = (cluster.description(Topic::Input)?, cluster.configs(&[Topic::Input])?.remove(0));
    let plan = |&topic: &Topic| Plan {
        cluster,
        name: cluster.names.topic(topic),
        partitions: match topic {
            Topic::Output => input.partitions,
            Topic::Meta | Topic::Incident => 1,
            _ => shards,
        },
        replicas: input.replicas,
        settings: settings(topic, retention_ms, &input, &config),
        input: &config,
    };
    let plans = Vec::from_iter(topics.iter().map(plan));
    plans.iter().try_for_each(Plan::check_reported)?;
    let mut requests = Vec::from_iter(plans.iter().map(|plan| plan.request(plan.settings.len())));
    // All are tried first, so that a cluster which cannot take one is left with none.
    let (refusals, mut shortfalls) = (cluster.create(&requests, Attempt::Trial)?, Vec::new());
    for ((plan, request), refusal) in plans.iter().zip(&mut requests).zip(refusals) {
        if let Some(refusal) = refusal {
            *request = plan.fit(refusal, &mut shortfalls)?;
        }
    }
    if attempt == Attempt::Real {
        for (plan, refusal) in plans.iter().zip(cluster.create(&requests, attempt)?) {
            refusal.map_or(Ok(()), |refusal| Err(plan.refused(refusal)))?;
        }
    }
    Ok(shortfalls)
}

fn settings(topic: Topic, retention_ms: i64, input: &Description, config: &Config) -> Vec<Setting> {
    let needs = match topic {
        Topic::Output | Topic::Incident => vec![Need::clean_election()],
        _ => needs::of(topic, retention_ms),
    };
    let needed = |need: Need| Setting::new(need.name, need.value.clone(), Weight::Needed(need));
    let mut settings = Vec::from_iter(needs.into_iter().map(needed));
    // Before the election, which is the last need: policies insist on this one, and forbid that.
    let in_sync = Setting::new(MIN_IN_SYNC, needs::in_sync_replicas(config, input.replicas), Weight::Wanted);
    settings.insert(settings.len().saturating_sub(1), in_sync);
    match topic {
        Topic::Input | Topic::Incident => {}
        Topic::Meta => settings.push(Setting::new(TIMESTAMP_TYPE, "LogAppendTime", Weight::Tuning)),
        Topic::Output => {
            settings.push(Setting::new(TIMESTAMP_TYPE, "CreateTime", Weight::Wanted));
            settings.extend(INHERITED.iter().filter_map(|&name| {
                let entry = config.get(name).filter(|entry| entry.is_set_on_topic)?;
                Some(Setting::new(name, &entry.value, Weight::Wanted))
            }));
        }
        Topic::Changelog | Topic::Reroute | Topic::Ignored | Topic::DeadLetter => settings.extend([
            Setting { name: MAX_BYTES, values: sizes(config), weight: Weight::Wanted },
            // Only closed segments are compacted or deleted.
            Setting::new("segment.ms", DAY_MS, Weight::Tuning),
            Setting::new("segment.bytes", 256 << 20, Weight::Tuning),
        ]),
    }
    settings
}

fn sizes(input: &Config) -> Vec<String> {
    let mut sizes = OWN_MAX_MIB.map(|mib| mib << 20).to_vec();
    if let Some(bytes) = needs::number(input, MAX_BYTES).filter(|&bytes| bytes >= 1 << 20) {
        sizes.extend([bytes.saturating_add(ADDED_BYTES).min(i32::MAX.into()), bytes]);
    }
    sizes.sort_unstable();
    sizes.dedup();
    sizes.iter().rev().map(i64::to_string).collect()
}

impl Plan<'_> {
    /// With the first `count` settings.
    fn request(&self, count: usize) -> NewTopic<'_> {
        let config = self.settings[..count].iter().map(Setting::best).collect();
        NewTopic { name: self.name, partitions: self.partitions, replicas: self.replicas, config }
    }

    fn objection(&self, request: &NewTopic) -> Result<Option<Refusal>, Fault> {
        Ok(self.cluster.create(std::slice::from_ref(request), Attempt::Trial)?.remove(0))
    }

    /// A cluster that hides a setting may also drop it without a word.
    fn check_reported(&self) -> Result<(), Fault> {
        self.settings.iter().try_for_each(|setting| match &setting.weight {
            Weight::Needed(need) if !self.input.contains_key(need.name) && !need.is_met(self.input) => {
                Err(self.unfit(need, &format!("does not report {}", need.name)))
            }
            _ => Ok(()),
        })
    }

    /// Takes settings away until the cluster agrees, since it may also insist on some. Then it puts
    /// back each that it can.
    fn fit(&self, mut refusal: Refusal, shortfalls: &mut Vec<String>) -> Result<NewTopic<'_>, Fault> {
        let mut kept = self.settings.len();
        loop {
            let Some(fewer) = kept.checked_sub(1) else { return Err(self.refused(refusal)) };
            kept = fewer;
            match self.objection(&self.request(kept))? {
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
            match &setting.weight {
                Weight::Needed(need) if !need.is_default(self.input) => {
                    return Err(self.unfit(need, &format!("refuses that: {}", quoted(&refusal))));
                }
                Weight::Wanted
                    if given.is_some() || (self.input.contains_key(name) && default != Some(best)) =>
                {
                    shortfalls.push(format!(
                        "{} gets {} for {name}, since the cluster refuses {best}: {}",
                        self.name,
                        given.unwrap_or("the cluster's default"),
                        quoted(&refusal)
                    ));
                }
                _ => {}
            }
        }
        Ok(request)
    }

    /// Adds the first value that the cluster takes, if any. Returns its refusal of the best.
    fn add<'a>(&self, request: &mut NewTopic<'a>, setting: &'a Setting) -> Result<Option<Refusal>, Fault> {
        let mut first = None;
        for value in &setting.values {
            request.config.push((setting.name, value));
            let Some(refusal) = self.objection(request)? else { break };
            first.get_or_insert(refusal);
            request.config.pop();
        }
        Ok(first)
    }

    fn refused(&self, refusal: Refusal) -> Fault {
        self.cluster.admin_fault(&format!("create the topic {}", self.name), refusal)
    }

    fn unfit(&self, need: &Need, objection: &str) -> Fault {
        Fault::Fatal(format!(
            "this cluster cannot keep the gate's guarantees. The topic {} needs {need}, or {}, and the \
             cluster {objection}. Have that limit lifted, or use another cluster: see docs/services.md",
            self.name,
            need.reason(),
        ))
    }
}
