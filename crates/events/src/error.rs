//! What can go wrong in this crate.

use std::io;

use crate::{ParseError, Refusal};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, whose text gives the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel would not open or map an event.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A list of events has a mistake in it.
    #[error(transparent)]
    Parse(#[from] ParseError),
    /// The request makes no sense, or cannot be met on this machine.
    #[error("{0}")]
    Invalid(String),
    /// A workload's command could not be run.
    #[error("cannot run {program}")]
    Launch {
        /// The command's first word.
        program: String,
        /// Why `exec` failed.
        source: io::Error,
    },
    /// Any other system call failed.
    #[error("cannot {action}")]
    Io {
        /// What was being done, such as "read the counter".
        action: String,
        /// The system's error.
        source: io::Error,
    },
}

impl Error {
    /// For `map_err`: says what was being done.
    pub(crate) fn io<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        |source| Self::Io { action: action.into(), source: source.into() }
    }
}
