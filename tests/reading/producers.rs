//! Records shaped as real producers send them. The expected reasons are model-labelled.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::support::{Gate, Sample};

#[derive(Deserialize)]
struct Case {
    name: String,
    records: Vec<CaseRecord>,
    expect: Vec<String>,
}

#[derive(Deserialize)]
struct CaseRecord {
    key: Option<String>,
    headers: Vec<(String, Option<String>)>,
    value: Option<String>,
    value_base64: Option<String>,
}

impl From<CaseRecord> for Sample {
    fn from(record: CaseRecord) -> Self {
        let bytes = record.value_base64.map(|encoded| BASE64_STANDARD.decode(encoded).unwrap());
        let value = bytes.or(record.value.map(String::into_bytes));
        let mut sample = Self { key: record.key.map(String::into_bytes), value, ..Self::default() };
        for (name, value) in record.headers {
            sample.headers.push(name.as_bytes(), value.as_deref().map(str::as_bytes));
        }
        sample
    }
}

#[test]
fn every_producers_records_get_the_expected_reasons() {
    for line in include_str!("producers.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        let mut gate = Gate::default();
        let reasons: Vec<_> =
            case.records.into_iter().map(|record| gate.decide(&record.into()).name()).collect();
        assert_eq!(reasons, case.expect, "{}", case.name);
    }
}
