//! Looks up selectors that are no part of the rule. It parses the record anew, so it is for advice only.

use std::sync::Arc;

use super::parsed::Parsed;
use super::plan::{Part, Plan};
use crate::event::Record;
use crate::event::json::Canonical;
use crate::event::schema::SchemaSource;

#[derive(Clone, Debug)]
pub struct Probe<const N: usize> {
    plan: Plan,
    /// `None` for a text that is no selector.
    parts: [Option<Part>; N],
}

impl<const N: usize> Probe<N> {
    pub fn new(selectors: [&str; N], schemas: Option<Arc<dyn SchemaSource>>) -> Self {
        let mut plan = Plan::default();
        let parts = selectors.map(|selector| plan.part("advice", selector).ok());
        plan.reads_timestamp |= selectors.contains(&"timestamp");
        plan.set_schemas(schemas);
        Self { plan, parts }
    }

    /// What each selector finds, unless that is null: a scalar's text, or else JSON.
    pub fn read(&self, record: &Record) -> [Option<String>; N] {
        let mut parsed = Parsed::new(record);
        let is_readable = parsed.read(&self.plan, &mut Canonical::default()).is_ok();
        self.parts.each_ref().map(|part| {
            let field = parsed.get(&part.as_ref().filter(|_| is_readable)?.location)?;
            let text = field.text().unwrap_or(field.bytes().into());
            (!field.is_null()).then(|| String::from_utf8_lossy(&text).into_owned())
        })
    }
}
