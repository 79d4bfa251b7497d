//! Prints findings as they are made, and turns them into an exit code.

use std::fmt::Display;

use anyhow::anyhow;
use serde_json::json;

use crate::cli::output::printable;
use crate::cli::request::counted;
use crate::cli::{Failure, Outcome, Output};
use crate::engine::Fault;

pub struct Findings<'a> {
    output: &'a mut Output,
    errors: u64,
    /// Whether `run` would exit with 2.
    misconfigured: bool,
    /// The checks go on without standard output, so that the exit code stays true.
    printed: Outcome,
}

impl<'a> Findings<'a> {
    pub fn new(output: &'a mut Output) -> Self {
        Self { output, errors: 0, misconfigured: false, printed: Ok(()) }
    }

    pub fn ok(&mut self, check: &str, message: impl Display) {
        self.print("ok", check, &message.to_string());
    }

    /// The gate would run, but perhaps not as meant.
    pub fn warning(&mut self, check: &str, message: impl Display) {
        self.print("warning", check, &message.to_string());
    }

    pub fn error(&mut self, check: &str, message: impl Display) {
        self.errors += 1;
        self.print("error", check, &message.to_string());
    }

    /// Reports a fault as an error.
    pub fn unless_failed<T>(&mut self, check: &str, result: Result<T, Fault>) -> Option<T> {
        self.misconfigured |= matches!(result, Err(Fault::Misconfigured(_)));
        result.map_err(|fault| self.error(check, fault)).ok()
    }

    pub fn verdict(self) -> Outcome {
        let found = format!("validate found {}", counted(self.errors, "error"));
        match self.errors {
            0 => self.printed,
            _ if self.misconfigured => Err(Failure::Usage(found)),
            _ => Err(anyhow!(found).into()),
        }
    }

    fn print(&mut self, status: &str, check: &str, message: &str) {
        if self.printed.is_ok() {
            let object = json!({ "status": status, "check": check, "message": message });
            let text = format!("{status:<8} {check:<11} {}", printable(message));
            self.printed = self.output.report(&object, text).and_then(|()| self.output.flush());
        }
    }
}
