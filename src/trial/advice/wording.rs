//! Writes values and settings for advice.

use crate::event::excerpt;
use crate::rule::RuleSettings;
use crate::rule::recognition::list_setting;

/// Such as `"paid" and nothing`.
pub fn both(values: &[Option<String>; 2]) -> String {
    let shown = |value: &Option<String>| value.as_ref().map_or("nothing".into(), |it| excerpt(it.as_bytes()));
    values.each_ref().map(shown).join(" and ")
}

/// The value of a setting that has `known`, once `more` is added.
pub fn list(known: &[String], more: &[String]) -> String {
    list_setting(known.iter().chain(more))
}

/// The selectors of the rule's order or time, without their prefixes.
pub fn order_selectors(settings: &RuleSettings) -> Vec<String> {
    let bare = |part: &String| part.replace("hex:", "").replace("text:", "");
    if settings.order.is_empty() {
        vec![settings.time.clone()]
    } else {
        settings.order.iter().map(bare).collect()
    }
}

/// Says how to make `selectors` count as content.
pub fn counting(settings: &RuleSettings, selectors: &[String]) -> String {
    let (excluded, added): (Vec<_>, Vec<_>) =
        selectors.iter().cloned().partition(|selector| settings.exclude.contains(selector));
    let exclude = list_setting(settings.exclude.iter().filter(|selector| !excluded.contains(selector)));
    let changes = [
        (!added.is_empty()).then(|| format!("rule.content = {}", list(&settings.content, &added))),
        (!excluded.is_empty()).then(|| format!("rule.exclude = {exclude}")),
    ];
    format!("set {}", Vec::from_iter(changes.into_iter().flatten()).join(" and "))
}
