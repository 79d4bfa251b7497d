//! Notifications that hold only an id, so that each later one has the same content.

use super::difference::Hashed;
use super::{Advice, Observed, Throttle, counting, order_selectors};
use crate::rule::recognition::Notification;
use crate::rule::{Facts, Mode, Root, Rule, Selector, id_text};

pub struct OnlyId {
    applies: bool,
    hashed: Hashed,
    throttle: Throttle,
    tried: u64,
    notifications: u64,
    first: Option<(String, Facts)>,
    times_differ: bool,
}

impl OnlyId {
    pub fn new(rule: &Rule) -> Self {
        let settings = rule.settings();
        // Any other selector, such as `time` or a header, may tell notifications apart.
        let is_constant = |text: &String| {
            matches!(Selector::parse("rule", text), Ok(Selector::Payload(Root::Data | Root::Value, _)))
                || ["type", "source", "subject", "key"].contains(&text.as_str())
        };
        let is_per_event = settings.mode == Mode::FirstSeen || settings.id.iter().any(|it| it == "id");
        Self {
            applies: !is_per_event
                && settings.hash_from.is_none()
                && settings.content.iter().all(is_constant),
            hashed: Hashed::new(settings),
            throttle: Throttle::default(),
            tried: 0,
            notifications: 0,
            first: None,
            times_differ: false,
        }
    }

    #[inline]
    pub fn observe(&mut self, rule: &Rule, observed: &Observed) {
        if !self.applies || observed.facts.hash.is_none() || !self.throttle.admits() {
            return;
        }
        self.tried += 1;
        let notification = rule.recogniser().notification.read(&observed.record);
        if notification.is_some_and(|notification| self.hashes_only_the_id(&notification, observed.id)) {
            self.notifications += 1;
            let (_, first) = self.first.get_or_insert_with(|| {
                let (source, id) = (observed.provenance.source, id_text::excerpt(observed.id));
                (format!("{source}, of the id {id}, is {}", Notification::KIND), observed.facts.clone())
            });
            self.times_differ |=
                first.time_ns != observed.facts.time_ns || first.order != observed.facts.order;
        }
    }

    fn hashes_only_the_id(&self, notification: &Notification, id: &[u8]) -> bool {
        let id = String::from_utf8_lossy(id);
        // A subject such as `orders/7` may have more than the member does. Bare data must be the whole id.
        let is_the_id = notification
            .id
            .as_ref()
            .is_none_or(|(pointer, text)| id == *text || !pointer.is_root() && id.contains(text));
        is_the_id && !notification.stamps.iter().any(|stamp| self.hashed.includes(stamp))
    }

    pub fn advice(&self, rule: &Rule) -> Option<Advice> {
        let (example, _) = self.first.as_ref()?;
        let settings = rule.settings();
        (self.times_differ && self.notifications * 10 >= self.tried * 9).then(|| Advice {
            finding: "The events hold only an id, so every later one of an id and type would be ignored as SameData."
                .into(),
            example: example.clone(),
            remedy: format!(
                "If each says that something changed, {}",
                counting(settings, &order_selectors(settings))
            ),
        })
    }
}
