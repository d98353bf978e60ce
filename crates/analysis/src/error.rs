//! Why an analysis can fail.

use std::io;

/// Why an analysis failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The recording cannot be read.
    #[error(transparent)]
    Format(#[from] perfscope_format::Error),
    /// An option names a file that cannot be used.
    #[error(transparent)]
    Names(#[from] crate::names::Error),
    /// The recording cannot be read a second time.
    #[error("cannot read the recording")]
    Read(#[source] io::Error),
    /// The result cannot be written.
    #[error("cannot write the output")]
    Write(#[source] io::Error),
    /// What was asked makes no sense for this recording. The text says why, and what to do.
    #[error("{0}")]
    Request(String),
}
