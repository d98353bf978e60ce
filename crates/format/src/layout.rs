//! What the reader and the writer agree on. docs/formats.md describes our own parts.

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
