//! What can be wrong with a recording: as a whole, from some offset on, or in one record.

use std::{fmt, io};

/// Why a recording cannot be read at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not read it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// There is not a byte in it.
    #[error("it is empty (it ends at offset 0): the recorder never wrote to it, so record again")]
    Empty,
    /// It does not start as perf.data does.
    #[error(
        "not a recording: the bytes at offset 0 are not perf.data's signature; name a file that `record` wrote"
    )]
    NotARecording,
    /// The part that describes the events is unusable.
    #[error(
        "damaged at offset {offset} ({offset:#x}): {what}; no sample can be read without it, so copy the file again or record again"
    )]
    Header {
        /// Where, in bytes from the start of the file.
        offset: u64,
        /// What is wrong there.
        what: &'static str,
    },
    /// It is compressed, and the `zstd` feature is off.
    #[error("it is compressed: build perfscope-format with its `zstd` feature")]
    NeedsZstd,
}

/// A fault that costs part of a recording. Everything before it is intact.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Where, in bytes from the start of the file.
    pub offset: u64,
    /// What is wrong there.
    pub kind: DamageKind,
}

/// The kinds of [`Damage`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DamageKind {
    /// The recorder never completed the header: it was killed, its disk filled up, or it is still running.
    Unfinished,
    /// The input ends too soon.
    CutShort,
    /// A record has an impossible header, so the next one cannot be found.
    BadRecord,
    /// Compressed data does not inflate.
    BadCompression,
    /// Compressed data inflates to more than any recording does.
    CompressionBomb,
    /// A feature section lies outside the file.
    BadFeature,
    /// A folder lacks one of its numbered files. This has no offset.
    MissingPart,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, after) = match self.kind {
            DamageKind::Unfinished => (
                "the recorder never finished this file, which ends",
                "it was killed, its disk was full, or it is still running",
            ),
            DamageKind::MissingPart => {
                return f.write_str("one of the folder's numbered files is missing, with its records");
            }
            DamageKind::CutShort => ("the recording is cut short", "whatever followed is missing"),
            DamageKind::BadRecord => ("a record is damaged", "nothing after it could be read"),
            DamageKind::BadCompression => ("compressed data is damaged", "nothing after it could be read"),
            DamageKind::CompressionBomb => {
                ("compressed data inflates over 4096 times", "it was refused, with all that follows")
            }
            DamageKind::BadFeature => (
                "the feature sections are cut short or damaged",
                "event names, build ids or host details may be missing",
            ),
        };
        write!(f, "{before} at offset {0} ({0:#x}): {after}", self.offset)
    }
}

/// Why one record cannot be decoded or encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// It is shorter than its fields.
    #[error("the record is shorter than its fields")]
    TooShort,
    /// It is longer than a record's 16-bit size can say.
    #[error("the record is longer than 65535 bytes")]
    TooLong,
    /// It belongs to none of the recording's events.
    #[error("the record belongs to no known event")]
    UnknownEvent,
}
