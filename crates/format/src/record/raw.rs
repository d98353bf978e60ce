//! Records as bytes.

use super::{CpuMode, RecordType};
use crate::bytes::{Cursor, Endian, Field, Sink};
use crate::error::RecordError;
use crate::layout::RECORD_HEADER;

/// One whole record, not yet decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawRecord<'a> {
    /// Its type.
    pub kind: RecordType,
    /// Its [`CpuMode`] and [flags](super::misc).
    pub misc: u16,
    bytes: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// The record at the start of `bytes`, if it is all there.
    #[inline]
    pub fn parse(bytes: &'a [u8], endian: Endian) -> Option<Self> {
        let (kind, misc, size) = Self::header(bytes, endian)?;
        (size >= RECORD_HEADER).then_some(Self { kind, misc, bytes: bytes.get(..size)? })
    }

    /// The type, `misc` and size at the start of `bytes`.
    #[inline]
    pub(crate) fn header(bytes: &[u8], endian: Endian) -> Option<(RecordType, u16, usize)> {
        let mut from = Cursor::new(bytes.first_chunk::<RECORD_HEADER>()?, endian);
        Some((RecordType(from.get()?), from.get()?, from.get::<u16>()?.into()))
    }

    /// All of it, header included.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What follows the header.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.bytes.get(RECORD_HEADER..).unwrap_or_default()
    }

    /// Where the CPU was running.
    #[inline]
    pub fn cpu_mode(&self) -> CpuMode {
        CpuMode::from_misc(self.misc)
    }
}

/// The records in a run of bytes. It ends at the first that is not whole.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    rest: &'a [u8],
    endian: Endian,
}

impl<'a> Records<'a> {
    /// Starts at the beginning of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { rest: bytes, endian }
    }

    /// The bytes that have not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = RawRecord<'a>;

    #[inline]
    fn next(&mut self) -> Option<RawRecord<'a>> {
        let record = RawRecord::parse(self.rest, self.endian)?;
        self.rest = &self.rest[record.bytes.len()..];
        Some(record)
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
