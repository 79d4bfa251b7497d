//! Reads a topic of Debezium's records as a consumer would, and compares it with the workload's history.

use serde_json::Value;

use super::workload::{Change, History, Operation, Rows};
use crate::support::Record;

pub struct Stream {
    /// The streamed changes. Snapshot reads are left out.
    pub history: History,
    /// The table that the records build, snapshot reads included.
    pub rows: Rows,
    pub reads: u64,
    pub incremental_reads: u64,
}

impl Stream {
    pub fn new(records: &[Record]) -> Self {
        let mut stream = Self { history: History::new(), rows: Rows::new(), reads: 0, incremental_reads: 0 };
        records.iter().for_each(|record| stream.apply(record));
        stream
    }

    fn apply(&mut self, record: &Record) {
        let id = record.key.as_deref().map(|key| number(&embedded(&payload(key)["id"])));
        let Some(value) = record.value.as_deref().map(payload) else {
            let id = id.expect("a tombstone's key");
            self.rows.remove(&id);
            let shares_position =
                self.history.by_row[&id].last().is_some_and(|delete| delete.shares_position);
            return self.history.push(Some(id), Change { operation: Operation::Tombstone, shares_position });
        };
        let after = embedded(&value["after"]);
        match id {
            Some(id) if after.is_null() => _ = self.rows.remove(&id),
            Some(id) => _ = self.rows.insert(id, number(&after["qty"])),
            None => self.rows.clear(),
        }
        // For an update in MongoDB, `after` is the document when the connector looked it up, which may be later.
        let updated = embedded(&value["updateDescription"]["updatedFields"]);
        let written = if updated.is_null() { &after } else { &updated };
        let operation = match value["op"].as_str() {
            Some("r") => {
                self.reads += 1;
                self.incremental_reads += u64::from(value["source"]["snapshot"] == "incremental");
                return;
            }
            Some("c") => Operation::Create(number(&written["qty"])),
            Some("u") => Operation::Update(number(&written["qty"])),
            Some("d") => Operation::Delete,
            Some("t") => Operation::Truncate,
            _ => panic!("an unknown operation in {value}"),
        };
        self.history.push(id, Change { operation, shares_position: !value["source"]["txnNumber"].is_null() });
    }

    /// The first row that lacks one of its changes, or has them in another order.
    pub fn first_loss(&self, expected: &History) -> Option<String> {
        expected.by_row.iter().find_map(|(id, expected)| {
            let mut found = self.history.by_row[id].iter();
            let index = expected.iter().position(|change| !found.any(|found| found == change))?;
            Some(format!("row {id} lacks its change {index}, {:?}, or an earlier one", expected[index]))
        })
    }

    /// The first row whose changes with a position of their own are not exactly the expected ones.
    pub fn first_repeat(&self, expected: &History) -> Option<String> {
        let own_position = |changes: &[Change]| -> Vec<Operation> {
            changes.iter().filter(|change| !change.shares_position).map(|change| change.operation).collect()
        };
        expected.by_row.iter().find_map(|(id, expected)| {
            let (found, expected) = (own_position(&self.history.by_row[id]), own_position(expected));
            let index = (0..found.len()).find(|&index| found.get(index) != expected.get(index))?;
            Some(format!("row {id} has {:?} in place of {:?}", found[index], expected.get(index)))
        })
    }
}

/// A key or a value, without the schema that the JSON converter may have put around it.
fn payload(bytes: &[u8]) -> Value {
    let mut json: Value = serde_json::from_slice(bytes).expect("JSON from Debezium");
    json.get_mut("payload").map(Value::take).unwrap_or(json)
}

/// The MongoDB connector writes ids and documents as strings of JSON.
fn embedded(value: &Value) -> Value {
    value.as_str().map_or_else(|| value.clone(), |text| serde_json::from_str(text).expect("embedded JSON"))
}

pub fn number(value: &Value) -> u32 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number")) as u32
}
