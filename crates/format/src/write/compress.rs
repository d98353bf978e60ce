//! COMPRESSED records.

use std::io;

use crate::bytes::Sink;
use crate::metadata::section::{Compressed, CompressionInfo};
use crate::record::{RecordType, write_record};

/// The most bytes in one zstd frame. Frames are independent, so a cut costs only the last.
pub(super) const FRAME: usize = 256 << 10;
const MOST_IN_RECORD: usize = 65_504;

/// How a [`Writer`](super::Writer) compresses the kernel's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    level: u32,
    kind: RecordType,
}

impl Compression {
    /// zstd at a level from 1 to 22, in the COMPRESSED records that every perf since 5.2 reads.
    #[cfg(feature = "zstd")]
    pub fn zstd(level: u32) -> Self {
        Self { level: level.clamp(1, 22), kind: RecordType::COMPRESSED }
    }

    /// The same in COMPRESSED2 records, which keep later records aligned but need perf 6.16.
    #[doc(hidden)]
    pub fn aligned(self) -> Self {
        Self { kind: RecordType::COMPRESSED2, ..self }
    }

    pub(super) fn section(self, ratio: u64) -> Compressed {
        let (level, ratio) = (self.level, ratio as u32);
        Compressed(CompressionInfo { version: 0, kind: 1, level, ratio, inflated_limit: 2 * FRAME as u32 })
    }
}

pub(super) struct Compressor {
    pub(super) settings: Compression,
    #[cfg(feature = "zstd")]
    context: zstd::bulk::Compressor<'static>,
    total_in: u64,
    total_out: u64,
}

impl Compressor {
    pub(super) fn new(settings: Compression) -> io::Result<Self> {
        Ok(Self {
            settings,
            #[cfg(feature = "zstd")]
            context: zstd::bulk::Compressor::new(settings.level as i32)?,
            total_in: 0,
            total_out: 0,
        })
    }

    pub(super) fn ratio(&self) -> u64 {
        (self.total_in + self.total_out / 2).checked_div(self.total_out).unwrap_or(0)
    }

    /// Appends `bytes` as compressed records.
    pub(super) fn compress(&mut self, bytes: &[u8], to: &mut Sink<'_>) -> io::Result<()> {
        for piece in bytes.chunks(FRAME) {
            let frame = self.frame(piece)?;
            self.total_in += piece.len() as u64;
            self.total_out += frame.len() as u64;
            for part in frame.chunks(MOST_IN_RECORD) {
                write_record(to, self.settings.kind, 0, |to| match self.settings.kind {
                    RecordType::COMPRESSED2 => {
                        _ = to.put(part.len() as u64).padded(part, part.len().next_multiple_of(8))
                    }
                    _ => _ = to.put(part),
                })
                .map_err(io::Error::other)?;
            }
        }
        Ok(())
    }

    #[cfg(feature = "zstd")]
    fn frame(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.context.compress(bytes)
    }

    #[cfg(not(feature = "zstd"))]
    fn frame(&mut self, _: &[u8]) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
