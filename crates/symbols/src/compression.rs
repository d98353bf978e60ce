//! The compressions that debug sections and kernel modules come in.

use std::io::Read;

use crate::{Error, Result};

/// Debug information stays far below this ratio. What goes beyond it is a bomb.
const MOST_RATIO: u64 = 256;
/// Less in tests, whose unoptimised encoders would take long over a bomb of the real size.
const ALWAYS_ALLOWED: u64 = if cfg!(test) { 64 << 10 } else { 16 << 20 };

/// Twice the dictionary of `xz -9`.
const MOST_XZ_MEMORY_KIB: u32 = 128 << 10;

/// Expands a whole xz, zstd or gzip file. Gives `None` if it is none of these.
pub fn decompress(file: &[u8]) -> Option<Result<Vec<u8>>> {
    Some(match file {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            expand(lzma_rust2::XzReader::new_mem_limit(file, false, MOST_XZ_MEMORY_KIB), file, u64::MAX)
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => zstd(file, u64::MAX),
        [0x1f, 0x8b, ..] => expand(flate2::bufread::GzDecoder::new(file), file, u64::MAX),
        _ => return None,
    })
}

pub(crate) fn zlib(packed: &[u8], stated_size: u64) -> Result<Vec<u8>> {
    expand(flate2::bufread::ZlibDecoder::new(packed), packed, stated_size)
}

pub(crate) fn zstd(packed: &[u8], stated_size: u64) -> Result<Vec<u8>> {
    expand(zstd::Decoder::with_buffer(packed).map_err(Error::damaged)?, packed, stated_size)
}

/// The buffer starts at a size that the input justifies, so a false `stated_size` allocates nothing.
fn expand(decoder: impl Read, packed: &[u8], stated_size: u64) -> Result<Vec<u8>> {
    let allowed = ALWAYS_ALLOWED + packed.len() as u64 * MOST_RATIO;
    let mut plain = Vec::with_capacity(stated_size.min(packed.len() as u64 * 8) as usize);
    decoder.take(stated_size.min(allowed + 1)).read_to_end(&mut plain).map_err(Error::damaged)?;
    if plain.len() as u64 > allowed {
        return Err(Error::damaged(format_args!("compressed data inflates over {MOST_RATIO} times")));
    }
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::{GzEncoder, ZlibEncoder};
    use lzma_rust2::{XzOptions, XzWriter};

    use super::*;

    fn every_way(plain: &[u8]) -> [Result<Vec<u8>>; 5] {
        let all = |encoder: &mut dyn Read| {
            let mut packed = Vec::new();
            encoder.read_to_end(&mut packed).unwrap();
            packed
        };
        let (level, size) = (Compression::new(2), plain.len() as u64);
        let mut xz = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
        std::io::Write::write_all(&mut xz, plain).unwrap();
        let zstd_frame = zstd::encode_all(plain, 1).unwrap();
        [
            decompress(&xz.finish().unwrap()).unwrap(),
            decompress(&zstd_frame).unwrap(),
            decompress(&all(&mut GzEncoder::new(plain, level))).unwrap(),
            zlib(&all(&mut ZlibEncoder::new(plain, level)), size),
            zstd(&zstd_frame, size),
        ]
    }

    #[test]
    fn a_bomb_is_refused_in_every_compression() {
        assert!(every_way(&[7; 50_000]).iter().all(|plain| plain.as_deref() == Ok(&[7; 50_000])));
        for refused in every_way(&vec![0; 1 << 20]) {
            assert!(refused.is_err_and(|error| error.to_string().contains("256 times")));
        }
    }
}
