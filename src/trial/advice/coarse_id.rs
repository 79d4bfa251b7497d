//! Events about different things that share an id, so that one makes the other stale.

use super::difference::{Difference, selector};
use super::versions::{VersionPair, Versions};
use super::{Advice, Evidence, both, list};
use crate::rule::{Action, Mode, Reason, Root, RuleSettings};

#[derive(Default)]
pub struct CoarseId {
    compared: u64,
    /// How often each selector differed, whatever the decision.
    differing: Evidence<String>,
    /// The same, for the events that were ignored.
    ignored: Evidence<String>,
}

impl CoarseId {
    pub fn observe(&mut self, settings: &RuleSettings, versions: &Versions, pair: &VersionPair) {
        // With equal content, only a subject can tell events apart, and an id from the payload overrules it.
        let is_id_in_payload = settings.id.iter().any(|selector| selector.contains(":/"));
        if pair.observed.reason == Reason::SameData
            && settings.mode == Mode::Versioned
            && (is_id_in_payload || pair.subjects[0] == pair.subjects[1])
        {
            return;
        }
        self.compared += 1;
        let Some((selector, values)) = distinction(settings, versions, pair) else { return };
        self.differing.add(selector.clone(), String::new);
        if pair.observed.reason.action() == Action::Ignore {
            self.ignored.add(selector, || pair.example(&format!("{values} there")));
        }
    }

    pub fn advice(&self, settings: &RuleSettings) -> Option<Advice> {
        let (selector, _, example) = self.ignored.strongest()?;
        // A field that seldom differs, such as an assignee's id, is part of the entity's state.
        let is_usual = self.differing.count(selector) * 2 >= self.compared;
        (is_usual || settings.mode == Mode::FirstSeen).then(|| Advice {
            finding: format!(
                "Events that differ in {selector} share an id, so some of them would be ignored."
            ),
            example,
            remedy: format!(
                "If they are distinct events, set rule.id = {}",
                list(&settings.id, std::slice::from_ref(selector))
            ),
        })
    }
}

/// The selector that best tells the two events apart, and its values.
fn distinction(settings: &RuleSettings, versions: &Versions, pair: &VersionPair) -> Option<(String, String)> {
    let attribute = |name: &str, values: &[Option<String>; 2]| {
        let differs = values[0] != values[1] && values.iter().all(Option::is_some);
        differs.then(|| (name.into(), both(values)))
    };
    // In an id, `data:` finds nothing in a plain record.
    let is_event = pair.types[1].is_some() || pair.event_ids[1].is_some();
    let root = if is_event { versions.hashed.root } else { Root::Value };
    let field = |field: &Difference| (selector(root, &field.path.outside_arrays), field.shown());
    let mut changed = pair
        .differences
        .iter()
        .filter(|field| !versions.is_stamp(field) && versions.hashed.exclusion(&field.path.exact).is_none());
    let other_id = changed.clone().find(|field| {
        field.name.is_identifier() && field.has_both_values() && field.path.exact == field.path.outside_arrays
    });
    let entity = attribute("subject", &pair.subjects).or_else(|| other_id.map(field));
    if settings.mode == Mode::Versioned {
        return entity;
    }
    // Under `first-seen`, any other difference is lost too. That is meant if the producer gives both
    // one CloudEvent id, or if there is none and the rule asks for one event of each type.
    let has = |selector: &str| settings.id.iter().any(|it| it == selector);
    let is_one_event = match &pair.event_ids {
        [None, None] => has("type"),
        [old, new] => old == new && !has("id"),
    };
    entity.or_else(|| attribute("type", &pair.types)).or_else(|| {
        let changed = changed.next().filter(|_| !is_one_event)?;
        attribute("id", &pair.event_ids).or_else(|| Some(field(changed)))
    })
}
