//! `rule.order`: selectors whose values compare in turn, in place of the time.

mod encoding;

pub use encoding::describe;

use self::encoding::{Encoded, MAX_DIGITS, MAX_TEXT_BYTES, NUMBER_BYTES, TEXT_BYTES};
use super::parsed::Parsed;
use super::plan::{Location, Part, Plan};
use super::{Invalid, Mode, RuleSettings, TimeFormat, event_time};
use crate::event::excerpt;

const MAX_PARTS: usize = 8;

#[derive(Clone, Debug)]
pub struct OrderPart {
    part: Part,
    comparison: Comparison,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    NumberOrTime,
    Hex,
    Text,
}

impl Comparison {
    fn prefix(self) -> &'static str {
        match self {
            Self::NumberOrTime => "",
            Self::Hex => "hex:",
            Self::Text => "text:",
        }
    }
}

pub fn compile(settings: &RuleSettings, plan: &mut Plan) -> Result<Vec<OrderPart>, String> {
    if settings.order.len() > MAX_PARTS {
        return Err(format!("rule.order: give at most {MAX_PARTS} selectors"));
    }
    if settings.mode == Mode::FirstSeen {
        return Err(
            "rule.order: rule.mode = \"first-seen\" compares no order, so remove one of the two".into()
        );
    }
    let defaults = RuleSettings::default();
    if settings.time != defaults.time || settings.time_format != defaults.time_format {
        return Err("rule.order: it replaces rule.time and rule.time_format, so remove those. \
                    To compare a time first, make it the first selector of rule.order"
            .into());
    }
    settings.order.iter().map(|text| OrderPart::compile(text, plan)).collect()
}

/// The width of every order that [`read`] returns.
pub fn width(parts: &[OrderPart]) -> usize {
    parts.iter().map(|part| if part.comparison == Comparison::Text { TEXT_BYTES } else { NUMBER_BYTES }).sum()
}

/// Bytes that compare as the record's order does.
pub fn read(plan: &Plan, parsed: &Parsed, now_ms: i64) -> Result<Box<[u8]>, Invalid> {
    let mut order = Vec::with_capacity(width(&plan.order));
    for part in &plan.order {
        order.extend_from_slice(&part.read(plan, parsed, now_ms)?);
    }
    Ok(order.into())
}

/// Refuses to compare a number with a time, since one of the two would always be stale.
pub fn check_comparable(parts: &[OrderPart], event: &[u8], stored: &[u8]) -> Result<(), Invalid> {
    let pairs = encoding::parts(event).zip(encoding::parts(stored));
    let mismatch = parts
        .iter()
        .zip(pairs)
        .find(|(_, (event, stored))| encoding::is_time(event) != encoding::is_time(stored));
    let Some((OrderPart { part, .. }, (event, _))) = mismatch else { return Ok(()) };
    let (found, before) = if encoding::is_time(event) { ("time", "number") } else { ("number", "time") };
    Err(Invalid::new(
        "invalid-order",
        format!(
            "Invalid {}: it is a {found}, but the id's last event had a {before} there. \
             If the producer has changed for good, clear the state with `dedup-gate reset` or `dedup-gate forget`",
            part.title()
        ),
    ))
}

impl OrderPart {
    fn compile(text: &str, plan: &mut Plan) -> Result<Self, String> {
        let prefixed =
            [Comparison::Hex, Comparison::Text].into_iter().find(|it| text.starts_with(it.prefix()));
        let comparison = prefixed.unwrap_or(Comparison::NumberOrTime);
        // The prefix covers all of `A | B`, and may be repeated.
        let selector = text[comparison.prefix().len()..].replace(&format!("| {}", comparison.prefix()), "| ");
        let part = plan.part("rule.order", &selector)?;
        plan.reads_timestamp |= matches!(part.location, Location::Timestamp);
        Ok(Self { part, comparison })
    }

    fn read(&self, plan: &Plan, parsed: &Parsed, now_ms: i64) -> Result<Encoded, Invalid> {
        let field = parsed.require(&self.part)?;
        let encoded = match self.comparison {
            Comparison::Hex => field.text().and_then(|text| encoding::hex(&text)),
            Comparison::Text => field.text().and_then(|text| encoding::text(&text)),
            Comparison::NumberOrTime => {
                let chosen = parsed.choose(self.part.alternatives()).unwrap_or(&self.part);
                let is_timestamp = matches!(chosen.location, Location::Timestamp);
                if !is_timestamp && let Some(number) = encoding::number(field) {
                    // An Avro timestamp's unit may change with the schema. A plain number has no known unit, so
                    // `check_comparable` must be able to tell the two apart.
                    return Ok(match (parsed.schema_time(chosen), &plan.zone) {
                        (None, _) => number,
                        (Some(time), Some(zone)) if time.is_local => {
                            encoding::time(event_time::read(chosen, TimeFormat::Rfc3339, Some(zone), parsed)?)
                        }
                        (Some(time), _) => encoding::time(time.time_ns),
                    });
                }
                match event_time::read(chosen, TimeFormat::Rfc3339, plan.zone.as_ref(), parsed) {
                    Ok(time_ns) => {
                        if let Some(max_future_ns) = plan.max_future_ns {
                            event_time::check_not_ahead(chosen, time_ns, now_ms, max_future_ns)?;
                        }
                        Some(encoding::time(time_ns))
                    }
                    // A time without an offset has advice of its own.
                    Err(invalid) if event_time::local_instant(field, None, parsed).is_some() => {
                        return Err(invalid);
                    }
                    Err(_) => None,
                }
            }
        };
        encoded.ok_or_else(|| self.unusable(&field.text().unwrap_or(field.bytes().into())))
    }

    #[cold]
    fn unusable(&self, text: &[u8]) -> Invalid {
        let expected = match self.comparison {
            Comparison::NumberOrTime => {
                format!("a number of up to {MAX_DIGITS} digits, nor an RFC 3339 time")
            }
            Comparison::Hex => format!("a hexadecimal number of up to {MAX_DIGITS} digits"),
            Comparison::Text => format!("a text of up to {MAX_TEXT_BYTES} bytes"),
        };
        let message = format!(
            "Invalid {}: {} is not {expected}. In rule.order, a selector reads a number or a time, \
             hex:SELECTOR a hexadecimal number, and text:SELECTOR bytes",
            self.part.title(),
            excerpt(text)
        );
        Invalid::new("invalid-order", message)
    }
}
