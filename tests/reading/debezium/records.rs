//! What each connector writes for an entry of the model's log.

use dedup_gate::rule::Preset;
use serde_json::{Value, json};

use super::database::{Database, Entry};
use crate::support::{Sample, plain};

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub has_schemas: bool,
    /// For a read.
    pub is_incremental: bool,
}

pub fn record(database: &Database, entry: &Entry, style: Style) -> Sample {
    let wrap = |payload: Value| match style.has_schemas {
        true => json!({"schema": {"type": "struct", "version": database.clock_ms}, "payload": payload})
            .to_string(),
        false => payload.to_string(),
    };
    let key = wrap(json!({"id": entry.key}));
    let row = |value: Option<u32>| json!(value.map(|value| json!({"id": entry.key, "qty": value})));
    let mut value = json!({
        "before": row(entry.before),
        "after": row(entry.after),
        "source": source(database.preset, entry, style.is_incremental),
        "op": entry.op,
        "ts_ms": database.clock_ms,
    });
    if database.preset == Preset::Mongodb {
        // An update's document is looked up when the update is sent.
        let after = if entry.op == 'u' { database.table.get(&entry.key).copied() } else { entry.after };
        value["before"] = Value::Null;
        value["after"] = json!(after.map(|_| row(after).to_string()));
        let patch = json!({"updatedFields": json!({"qty": entry.after}).to_string()});
        value["updateDescription"] = json!((entry.op == 'u').then_some(patch));
    }
    match entry.op {
        '-' => Sample::default().key(key),
        't' => plain(wrap(value)),
        _ => plain(wrap(value)).key(key),
    }
}

fn source(preset: Preset, entry: &Entry, is_incremental: bool) -> Value {
    let &Entry { written_at, committed_at, row, commit_ms, .. } = entry;
    let is_read = entry.op == 'r';
    let lsn = |at: u64| format!("{:08x}:{:08x}:{:04x}", at / 256, at / 16 % 16, at % 16);
    let mut source = match preset {
        Preset::Postgres => json!({
            "lsn": (!is_incremental).then_some(written_at),
            "sequence": json!([(committed_at - 1).to_string(), written_at.to_string()]).to_string(),
        }),
        Preset::Mysql => {
            json!({"file": format!("binlog.{}", 999_998 + written_at / 200), "pos": written_at % 200, "row": row})
        }
        Preset::Sqlserver => json!({
            "commit_lsn": (!is_incremental).then(|| lsn(committed_at)),
            "change_lsn": (!is_read).then(|| lsn(written_at)),
            "event_serial_no": (!is_read).then_some(row + 1),
        }),
        Preset::Mongodb => json!({"ord": if is_read && !is_incremental { -1 } else { committed_at as i64 }}),
    };
    let is_in_seconds = is_read && (preset == Preset::Mysql || preset == Preset::Mongodb && is_incremental);
    source["ts_ms"] = json!(if is_in_seconds { commit_ms / 1000 * 1000 } else { commit_ms });
    source["snapshot"] = json!(if is_incremental { "incremental".into() } else { is_read.to_string() });
    source
}
