//! What can be wrong with a binary or its debug information.

/// Why bytes could not be understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// They are some other kind of file.
    #[error("not an ELF file")]
    NotElf,
    /// They contradict their own format.
    #[error("{0}")]
    Damaged(String),
    /// They refer to this other file, which was not found.
    #[error("{0} is missing")]
    Missing(String),
}

/// The result of reading a binary.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn damaged(what: impl ToString) -> Self {
        Self::Damaged(what.to_string())
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::damaged(error)
    }
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Self::damaged(error)
    }
}
