//! Compiles the settings into what one pass over a record must find.

use std::sync::Arc;

use super::debezium::{self, Envelope};
use super::order::{self, OrderPart};
use super::selector::{Root, Selector};
use super::{Mode, RuleSettings};
use crate::event::json::{Pointer, PointerTree};
use crate::event::schema::SchemaSource;
use crate::event::time::Zone;
use crate::event::{Attribute, PayloadQuery, Query};

/// Where a selector's value is, once a record is parsed.
#[derive(Clone, Debug)]
pub enum Location {
    Attribute(Attribute),
    Whole(Root),
    Slot(Root, usize),
    Key,
    Header(String),
    Timestamp,
    Alternatives(Vec<Part>),
}

impl Location {
    pub fn slot(&self) -> Option<usize> {
        if let Self::Slot(_, slot) = self { Some(*slot) } else { None }
    }

    pub fn is_in_event(&self) -> bool {
        matches!(self, Self::Attribute(_) | Self::Whole(Root::Data) | Self::Slot(Root::Data, _))
    }
}

#[derive(Clone, Debug)]
pub struct Part {
    pub location: Location,
    /// What is left out below it, when it is content.
    pub excluded: PointerTree,
    /// For messages.
    pub setting: &'static str,
    pub selector: String,
}

impl Part {
    /// The parts of `A | B`, or else just this one.
    pub fn alternatives(&self) -> &[Self] {
        match &self.location {
            Location::Alternatives(parts) => parts,
            _ => std::slice::from_ref(self),
        }
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        match self.location {
            Location::Attribute(Attribute::Known(known)) => format!("CloudEvent.{known:?}"),
            Location::Attribute(_) => {
                // An attribute's name is ASCII, and never empty.
                let (initial, rest) = self.selector.trim_start_matches("attribute:").split_at(1);
                format!("CloudEvent.{}{rest} ({} in {})", initial.to_uppercase(), self.selector, self.setting)
            }
            _ => format!("{} (in {})", self.selector, self.setting),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Set by a preset, which needs none of the parts below.
    pub debezium: Option<Box<Envelope>>,
    pub id: Vec<Part>,
    /// `None` where the rule needs no time.
    pub time: Option<Part>,
    pub order: Vec<OrderPart>,
    pub content: Vec<Part>,
    /// Whether `content` is `hash_from`, which a record must have.
    pub content_required: bool,
    pub max_future_ns: Option<i128>,
    pub reads_event: bool,
    /// Whether the id or the content needs the record's timestamp as text.
    pub reads_timestamp: bool,
    pub event: Query,
    pub value: PayloadQuery,
    pub key: PayloadQuery,
    pub zone: Option<Zone>,
    /// Whether a tombstone's id is read with the selectors. Otherwise it is the key's bytes.
    pub id_reads_key: bool,
}

impl Plan {
    pub fn compile(settings: &RuleSettings) -> Result<Self, String> {
        let mut plan = Self { max_future_ns: max_future_ns(&settings.max_future)?, ..Self::default() };
        if let Some(preset) = settings.preset {
            debezium::check_alone(settings)?;
            plan.debezium = Some(Envelope::compile(preset, &mut plan)?.into());
            return Ok(plan);
        }
        if settings.id.is_empty() {
            return Err("rule.id: give at least one selector, such as [\"subject\"]".into());
        }
        plan.id = settings.id.iter().map(|text| plan.part("rule.id", text)).collect::<Result<_, _>>()?;
        plan.id_reads_key = plan.id.iter().any(reaches_into_key);
        plan.zone = settings.time_zone.as_deref().map(zone).transpose()?;
        Selector::parse("rule.time", &settings.time)?;
        if !settings.order.is_empty() {
            plan.order = order::compile(settings, &mut plan)?;
        } else if settings.mode == Mode::Versioned {
            plan.time = Some(plan.part("rule.time", &settings.time)?);
        }
        plan.add_content(settings)?;
        plan.reads_timestamp |=
            plan.id.iter().chain(&plan.content).any(|part| matches!(part.location, Location::Timestamp));
        Ok(plan)
    }

    pub fn set_schemas(&mut self, schemas: Option<Arc<dyn SchemaSource>>) {
        for query in [&mut self.event.data, &mut self.value, &mut self.key] {
            query.schemas = schemas.clone();
        }
    }

    fn add_content(&mut self, settings: &RuleSettings) -> Result<(), String> {
        for text in &settings.content {
            Selector::parse("rule.content", text)?;
        }
        let (setting, selectors) = match &settings.hash_from {
            Some(selector) => ("rule.hash_from", std::slice::from_ref(selector)),
            None => ("rule.content", &settings.content[..]),
        };
        if selectors.is_empty() && settings.mode == Mode::Versioned {
            return Err("rule.content: give at least one selector, or every update would be SameData".into());
        }
        self.content_required = settings.hash_from.is_some();
        let exclusions =
            settings.exclude.iter().map(|text| Exclusion::parse(text)).collect::<Result<Vec<_>, _>>()?;
        for text in selectors {
            let mut part = self.part(setting, text)?;
            match &mut part.location {
                Location::Alternatives(parts) => {
                    parts.iter_mut().try_for_each(|part| self.exclude_below(part, &exclusions))?;
                }
                // These two are written in the pass that reads them.
                &mut Location::Whole(root @ (Root::Data | Root::Value)) => {
                    let excluded = Exclusion::below(&exclusions, root, &Pointer::default(), &part)?;
                    self.payload_query(root).write_without(excluded);
                }
                _ => self.exclude_below(&mut part, &exclusions)?,
            }
            self.content.push(part);
        }
        match exclusions.iter().find(|exclusion| !self.hashes(exclusion.root)) {
            Some(Exclusion { text, root, .. }) if !self.content_required => Err(format!(
                "rule.exclude: {text:?} would have no effect, since rule.content hashes nothing of the {0}: \
                 set rule.content = [\"{0}{1}\"], or point into what is hashed",
                root.name(),
                if *root == Root::Key { ":" } else { "" }
            )),
            _ => Ok(()),
        }
    }

    fn exclude_below(&mut self, part: &mut Part, exclusions: &[Exclusion]) -> Result<(), String> {
        if let Selector::Payload(root, base) = Selector::parse(part.setting, &part.selector)? {
            let excluded = Exclusion::below(exclusions, root, &base, part)?;
            let followed =
                self.payload_query(root).pointers().iter().filter_map(|pointer| pointer.after(&base));
            part.excluded = PointerTree::for_writing(&followed.collect::<Vec<_>>(), &excluded);
        }
        Ok(())
    }

    fn hashes(&self, wanted: Root) -> bool {
        self.content.iter().flat_map(Part::alternatives).any(
            |part| matches!(part.location, Location::Whole(root) | Location::Slot(root, _) if root == wanted),
        )
    }

    pub fn part(&mut self, setting: &'static str, text: &str) -> Result<Part, String> {
        let location = match Selector::parse(setting, text)? {
            Selector::Attribute(name) => Location::Attribute(self.event.want(&name)),
            Selector::Payload(root, pointer) => {
                let payload_query = self.payload_query(root);
                payload_query.used = true;
                if pointer.is_root() {
                    Location::Whole(root)
                } else {
                    Location::Slot(root, payload_query.want(&pointer))
                }
            }
            Selector::Key => Location::Key,
            Selector::Header(name) => Location::Header(name),
            Selector::Timestamp => Location::Timestamp,
            Selector::Alternatives(texts) => {
                let parts =
                    texts.iter().map(|text| self.part(setting, text)).collect::<Result<Vec<_>, _>>()?;
                self.reads_timestamp |= parts.iter().any(|part| matches!(part.location, Location::Timestamp));
                Location::Alternatives(parts)
            }
        };
        self.reads_event |= location.is_in_event();
        Ok(Part { location, excluded: PointerTree::default(), setting, selector: text.into() })
    }

    fn payload_query(&mut self, root: Root) -> &mut PayloadQuery {
        match root {
            Root::Data => &mut self.event.data,
            Root::Value => &mut self.value,
            Root::Key => &mut self.key,
        }
    }
}

struct Exclusion<'a> {
    text: &'a str,
    root: Root,
    pointer: Pointer,
}

impl<'a> Exclusion<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        match Selector::parse("rule.exclude", text) {
            Ok(Selector::Payload(root, pointer)) if !pointer.is_root() => Ok(Self { text, root, pointer }),
            Ok(Selector::Alternatives(_)) => Err(format!(
                "rule.exclude: list each pointer of {text:?} on its own, or write a bar within a name as ~|"
            )),
            Err(error) if text.contains(':') => Err(error),
            _ => {
                Err(format!("rule.exclude: {text:?} must be a data: or value: pointer, such as data:/sentAt"))
            }
        }
    }

    /// Those of `all` that lie within `part`, which selects `base`, as seen from there.
    fn below(all: &[Self], root: Root, base: &Pointer, part: &Part) -> Result<Vec<Pointer>, String> {
        let same_root = all.iter().filter(|exclusion| exclusion.root == root);
        same_root
            .filter_map(|exclusion| Some((exclusion.text, exclusion.pointer.seen_from(base)?)))
            .map(|(text, pointer)| match pointer.is_root() {
                true => Err(format!(
                    "rule.exclude: {text:?} leaves out all of {:?} in {}",
                    part.selector, part.setting
                )),
                false => Ok(pointer),
            })
            .collect()
    }
}

fn reaches_into_key(part: &Part) -> bool {
    match &part.location {
        Location::Whole(root) | Location::Slot(root, _) => *root == Root::Key,
        Location::Alternatives(parts) => {
            parts.iter().any(|part| matches!(part.location, Location::Key) || reaches_into_key(part))
        }
        _ => false,
    }
}

fn zone(name: &str) -> Result<Zone, String> {
    Zone::named(name).ok_or_else(|| {
        format!("rule.time_zone: {name:?} is not a time zone: write a name such as Europe/Oslo or UTC, or an offset such as +01:00")
    })
}

fn max_future_ns(text: &str) -> Result<Option<i128>, String> {
    if text == "off" {
        return Ok(None);
    }
    match humantime::parse_duration(text) {
        Ok(duration) => Ok(Some(duration.as_nanos() as i128)),
        Err(error) => {
            Err(format!("rule.max_future: {text:?} is neither a duration such as 24h, nor off: {error}"))
        }
    }
}
