//! How a command ends, and its exit code.

use super::logging;
use crate::engine::Fault;

pub type CliResult<T = ()> = Result<T, CliError>;

/// `?` turns any error into [`CliError::Failed`].
#[derive(Debug)]
pub enum CliError {
    Failed(anyhow::Error),
    /// Wrong usage or settings: trying again cannot help.
    Usage(String),
    /// `inspect` found no record, and has said so.
    NoRecord,
    /// The reader of standard output has closed it, as `head` does.
    ClosedPipe,
}

impl CliError {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    pub(super) fn report(self) -> u8 {
        match self {
            Self::ClosedPipe => 0,
            Self::Failed(error) => {
                logging::last_words(&format!("{error:#}"));
                1
            }
            Self::Usage(message) => {
                logging::last_words(&message);
                2
            }
            Self::NoRecord => 3,
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for CliError {
    fn from(error: E) -> Self {
        let error = error.into();
        match error.downcast_ref() {
            Some(Fault::Misconfigured(message)) => Self::usage(message),
            _ if error.is::<crate::settings::Error>() => Self::Usage(error.to_string()),
            _ => Self::Failed(error),
        }
    }
}
