//! A pointer that takes the first of several events in one record.

use super::{Advice, Throttle, order_selectors};
use crate::event::{Record, excerpt};
use crate::rule::recognition::list_setting;
use crate::rule::{Probe, Rule};
use crate::trial::Source;

pub struct Several {
    /// Each selector with an index of 0, and a probe for it and for the same with an index of 1.
    suspects: Vec<(String, Probe<2>)>,
    /// Such records can be rare, so this tries more than other advice does.
    throttle: Throttle<10_000, 61>,
    advice: Option<Advice>,
}

impl Several {
    pub fn new(rule: &Rule) -> Self {
        let settings = rule.settings();
        let order = order_selectors(settings);
        let all = settings.id.iter().chain(&order).chain(&settings.content).chain(&settings.hash_from);
        let all = Vec::from_iter(all.flat_map(|selector| selector.split(" | ")));
        let suspects = all.iter().filter_map(|&first| {
            let second = format!("{first}/").replacen("/0/", "/1/", 1);
            let second = second.strip_suffix('/').filter(|second| !all.contains(second))?;
            Some((first.into(), Probe::new([first, second], rule.schemas())))
        });
        Self { suspects: suspects.collect(), throttle: Throttle::default(), advice: None }
    }

    #[inline]
    pub fn observe(&mut self, source: Source, record: &Record) {
        if self.advice.is_none() && self.throttle.admits() {
            self.advice = self.suspects.iter().find_map(|(selector, probe)| {
                let [Some(first), Some(second)] = probe.read(record) else { return None };
                (first != second).then(|| advice(selector, source, [first, second]))
            });
        }
    }

    pub fn advice(&self) -> Option<Advice> {
        self.advice.clone()
    }
}

fn advice(selector: &str, source: Source, values: [String; 2]) -> Advice {
    let [first, second] = values.map(|value| excerpt(value.as_bytes()));
    let selector_as_path = format!("{selector}/");
    let array = selector_as_path.split("/0/").next().unwrap_or_default().trim_end_matches(':');
    Advice {
        finding: format!(
            "{selector} reads only the first element of {array}. If the others are events too, they would be \
             lost whenever the first is ignored."
        ),
        example: format!("{source} has {first} in the first element and {second} in the second"),
        remedy: format!(
            "Have the producer send one event a record. Or, to ignore only exact repeats of the whole array, \
             replace the rule with rule.id = {} and rule.mode = \"first-seen\"",
            list_setting([array])
        ),
    }
}
