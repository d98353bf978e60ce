//! The records inside COMPRESSED records: one zstd stream, cut anywhere.

use super::input::Window;
use crate::error::DamageKind;

/// Real recordings stay far below this ratio, even with stack copies that are mostly zeros.
const MOST_RATIO: u64 = 4096;
const ALWAYS_ALLOWED: u64 = 16 << 20;

/// Inflates a window at a time, so that memory does not depend on what the stream claims.
#[derive(Default)]
pub(super) struct Inflater {
    pub(super) window: Window,
    #[cfg(feature = "zstd")]
    decoder: Option<zstd::stream::raw::Decoder<'static>>,
    compressed: Vec<u8>,
    used: usize,
    total_in: u64,
    total_out: u64,
}

impl Inflater {
    /// Takes the next piece of the stream, once [`Self::refill`] has used up the last.
    pub(super) fn feed(&mut self, compressed: &[u8]) {
        compressed.clone_into(&mut self.compressed);
        self.used = 0;
        self.total_in += compressed.len() as u64;
    }

    /// Inflates more, and says whether it got anywhere.
    pub(super) fn refill(&mut self) -> Result<bool, DamageKind> {
        if self.total_in == 0 {
            return Ok(false);
        }
        let used = self.used;
        let added = self.inflate().map_err(|_| DamageKind::BadCompression)?;
        self.total_out += added as u64;
        if self.total_out > ALWAYS_ALLOWED + self.total_in * MOST_RATIO {
            return Err(DamageKind::CompressionBomb);
        }
        Ok(added > 0 || self.used > used)
    }

    #[cfg(feature = "zstd")]
    fn inflate(&mut self) -> std::io::Result<usize> {
        use zstd::stream::raw::{Decoder, Operation};
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new()?),
        };
        self.window.refill(|room| {
            let status = decoder.run_on_buffers(&self.compressed[self.used..], room)?;
            self.used += status.bytes_read;
            Ok(status.bytes_written)
        })
    }

    #[cfg(not(feature = "zstd"))]
    fn inflate(&mut self) -> std::io::Result<usize> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
