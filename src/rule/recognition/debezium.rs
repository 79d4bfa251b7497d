//! Debezium's changes, in its own envelope or as CloudEvents.

use std::sync::Arc;

use memchr::memmem;

use super::{Recognised, list_setting};
use crate::event::schema::SchemaSource;
use crate::event::{Record, excerpt};
use crate::rule::{Mode, Preset, Probe, RuleSettings};

#[derive(Clone, Debug)]
pub struct DebeziumRecogniser {
    probe: Probe<4>,
    decodes_schemas: bool,
}

impl DebeziumRecogniser {
    pub fn new(schemas: Option<Arc<dyn SchemaSource>>) -> Self {
        let selectors = [
            "value:/op | value:/payload/op | iodebeziumop",
            "value:/source/connector",
            "value:/payload/source/connector",
            "iodebeziumconnector",
        ];
        Self { decodes_schemas: schemas.is_some(), probe: Probe::new(selectors, schemas) }
    }

    /// `None` unless the record is Debezium's and `settings` are not the rule for it.
    pub fn misfit(&self, record: &Record, settings: &RuleSettings) -> Option<Recognised> {
        // Spares most other records a second parse.
        let is_named = memmem::find(record.value?, b"connector").is_some()
            || record.headers.get("ce_iodebeziumconnector").is_some();
        if !is_named && !self.decodes_schemas {
            return None;
        }
        let [op, bare, wrapped, in_event] = self.probe.read(record);
        let (connector, form) = match (bare, wrapped, &in_event) {
            (_, _, Some(connector)) => (connector.clone(), ", as a CloudEvent"),
            (_, Some(connector), _) => (connector, ", with schemas on"),
            (connector, ..) => (connector?, ""),
        };
        op.filter(|op| matches!(&**op, "c" | "u" | "d" | "r" | "t"))?;
        let remedy = match Preset::for_connector(connector.as_bytes()) {
            Some(preset) if in_event.is_some() => for_cloud_events(preset, settings)?,
            Some(preset) if settings.preset == Some(preset) => return None,
            Some(preset) => format!("Replace the rule with rule.preset = \"{}\"", preset.name()),
            None if !settings.order.is_empty() || settings.mode == Mode::FirstSeen => return None,
            None => "It has no preset: take rule.id from the key, and rule.order from the position in the \
                     database's log"
                .into(),
        };
        let kind = format!("a change from Debezium's {} connector{form}", excerpt(connector.as_bytes()));
        Some(Recognised { kind, remedy })
    }
}

/// The presets do not read CloudEvents. With the position in the id, each change still proceeds once.
fn for_cloud_events(preset: Preset, settings: &RuleSettings) -> Option<String> {
    let better = format!("have the connector use JsonConverter, and use the preset {}", preset.name());
    // A snapshot's reads may lack a position, but have a time.
    let position: &[&str] = match preset {
        Preset::Postgres => &["iodebeziumlsn | iodebeziumtsms"],
        Preset::Mysql => &["iodebeziumfile", "iodebeziumpos", "iodebeziumrow", "iodebeziumtsms"],
        Preset::Sqlserver => &["iodebeziumchangelsn | iodebeziumtsms"],
        Preset::Mongodb => {
            return Some(format!("No rule tells a transaction's changes apart in this form, so {better}"));
        }
    };
    // A truncate has no key and no data.
    let id = [&["key | type", "iodebeziumop"], position, &["data | type"]].concat();
    let caveat = if preset == Preset::Mysql { ", and MySQL's binlog_transaction_compression" } else { "" };
    (settings.id != id || settings.mode != Mode::FirstSeen).then(|| {
        format!(
            "Replace the rule with rule.id = {} and rule.mode = \"first-seen\", set state.placement = \
             \"input-partition\", and turn off the connector's tombstones.on.delete{caveat}. Or {better}",
            list_setting(id)
        )
    })
}
