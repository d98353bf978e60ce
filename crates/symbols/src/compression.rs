//! The compressions that debug sections and kernel modules come in.

use std::io::{self, Read, Write};

use crate::{Error, Result};

/// No whole file is expanded beyond this.
const LARGEST_FILE: u64 = 1 << 30;

/// Expands a whole xz, zstd or gzip file. Gives `None` if it is none of these.
pub fn decompress(file: &[u8]) -> Option<Result<Vec<u8>>> {
    Some(match file {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => xz(file),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => zstd(file, LARGEST_FILE),
        [0x1f, 0x8b, ..] => expand(flate2::bufread::GzDecoder::new(file), file.len(), LARGEST_FILE),
        _ => return None,
    })
}

pub(crate) fn zlib(packed: &[u8], limit: u64) -> Result<Vec<u8>> {
    expand(flate2::bufread::ZlibDecoder::new(packed), packed.len(), limit)
}

pub(crate) fn zstd(packed: &[u8], limit: u64) -> Result<Vec<u8>> {
    expand(zstd::Decoder::with_buffer(packed).map_err(Error::damaged)?, packed.len(), limit)
}

/// The buffer starts at a size that the input justifies, so a false `limit` allocates nothing.
fn expand(decoder: impl Read, packed: usize, limit: u64) -> Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(limit.min(packed as u64 * 8) as usize);
    decoder.take(limit).read_to_end(&mut plain).map_err(Error::damaged)?;
    Ok(plain)
}

fn xz(mut packed: &[u8]) -> Result<Vec<u8>> {
    struct Limited(Vec<u8>);

    impl Write for Limited {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if self.0.len() as u64 > LARGEST_FILE {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut plain = Limited(Vec::new());
    lzma_rs::xz_decompress(&mut packed, &mut plain).map_err(Error::damaged)?;
    Ok(plain.0)
}
