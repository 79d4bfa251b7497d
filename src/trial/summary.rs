//! What a dry run adds up to.

use std::collections::BTreeMap;
use std::fmt;

use bytesize::ByteSize;
use indicatif::HumanCount;

use super::advice::Advice;
use super::{Row, Source};
use crate::rule::id_text::printable;
use crate::rule::{OnInvalid, Reason, Rule};
use crate::store::{disk_bytes_per_id, value_bytes};

pub struct Summary {
    pub on_invalid: OnInvalid,
    /// Indexed by reason.
    pub reasons: [u64; Reason::ALL.len()],
    pub distinct_ids: u64,
    pub disk_bytes_per_id: u64,
    /// By the code of the cause.
    pub invalid: BTreeMap<&'static str, InvalidRecords>,
    pub first_invalid: Option<Source>,
    pub advice: Vec<Advice>,
    /// What is worth knowing, and may be no fault of the rule.
    pub notes: Vec<String>,
}

pub struct InvalidRecords {
    pub records: u64,
    pub first: Source,
    pub message: String,
}

impl Summary {
    pub fn new(rule: &Rule) -> Self {
        let (reasons, invalid, advice, notes) = Default::default();
        Self {
            on_invalid: rule.settings().on_invalid,
            reasons,
            distinct_ids: 0,
            disk_bytes_per_id: disk_bytes_per_id(value_bytes(rule)),
            invalid,
            first_invalid: None,
            advice,
            notes,
        }
    }

    pub fn count(&mut self, row: &Row) {
        self.reasons[row.reason as usize] += 1;
        if let Err(invalid) = row.id {
            let first = || InvalidRecords { records: 0, first: row.source, message: invalid.message.clone() };
            self.invalid.entry(invalid.code).or_insert_with(first).records += 1;
            self.first_invalid.get_or_insert(row.source);
        }
    }

    pub fn records(&self) -> u64 {
        self.reasons.iter().sum()
    }

    fn write_counts(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let number = |count| HumanCount(count).to_string();
        writeln!(out, "{:<16} {:>13}", "Records", number(self.records()))?;
        for (reason, count) in Reason::ALL.into_iter().zip(self.reasons).filter(|&(_, count)| count > 0) {
            let share = 100.0 * count as f64 / self.records() as f64;
            writeln!(
                out,
                "  {:<14} {:>13} {share:>6.1}%  {}",
                reason.name(),
                number(count),
                reason.action().name()
            )?;
        }
        writeln!(out, "{:<16} {:>13}", "Distinct ids", number(self.distinct_ids))?;
        writeln!(
            out,
            "{:<16} {:>13}",
            "Disk for them",
            format!("~{}", ByteSize(self.distinct_ids * self.disk_bytes_per_id))
        )
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write_counts(out)?;
        for (code, InvalidRecords { records, first, message }) in &self.invalid {
            writeln!(
                out,
                "\nInvalid: {} {code}, first at {first}\n  {}",
                HumanCount(*records),
                printable(message)
            )?;
        }
        if let (OnInvalid::Stop, Some(first)) = (self.on_invalid, self.first_invalid) {
            writeln!(out, "\nWith rule.on_invalid = \"stop\", the gate would stop at {first}.")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "\nNote: {}", printable(note)))?;
        self.advice.iter().try_for_each(|advice| writeln!(out, "\n{advice}"))
    }
}
