//! What the reader and the writer agree on. docs/formats.md describes our own parts.

use crate::bytes::{Field, Sink};
use crate::error::RecordError;
use crate::record::RecordType;

/// `PERFILE2` as a word, so that its spelling gives the byte order.
pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
/// The signature before Linux 3.4, the same in either byte order.
pub(crate) const OLD_MAGIC: &[u8] = b"PERFFILE";
pub(crate) const PIPE_HEADER: u64 = 16;
pub(crate) const FILE_HEADER: u64 = 104;
pub(crate) const RECORD_HEADER: usize = 8;
/// Starts the copy of the features that lies between the attributes and the data, for a killed recorder.
pub(crate) const EARLY_FEATURES_MAGIC: &[u8] = b"PSEARLY1";
/// Starts an EVENT_TYPE record that holds a piece of a feature. perf skips that type of record, but
/// stops at a FEATURE record whose number it does not know.
pub(crate) const FEATURE_PIECE_MAGIC: &[u8] = b"PSPIECE1";

stored_in_order! {
    /// A range of the file.
    #[derive(Copy)]
    #[allow(unreachable_pub)]
    Span {
        offset: u64,
        size: u64,
    }
}

impl Span {
    pub(crate) fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

/// Appends a record whose body `write_body` writes, or nothing if it comes out too long.
pub(crate) fn write_record(
    to: &mut Sink<'_>,
    kind: RecordType,
    misc: u16,
    write_body: impl FnOnce(&mut Sink<'_>),
) -> Result<(), RecordError> {
    let start = to.out.len();
    to.put(kind.0).put(misc).put(0u16);
    write_body(to);
    let end = to.out.len();
    let Ok(size) = u16::try_from(end - start) else {
        to.out.truncate(start);
        return Err(RecordError::TooLong);
    };
    size.write(to);
    to.out.copy_within(end.., start + RECORD_HEADER - 2);
    to.out.truncate(end);
    Ok(())
}
