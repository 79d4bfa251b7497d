//! Settings, and one file for each command.

use std::process::ExitCode;

pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
