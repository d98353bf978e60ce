//! Cuts a trace at PSB packets, so that memory is bounded and cores can share the work.

use std::io::{self, Read};
use std::mem;

use crate::find_psb;
use crate::packet::PSB;

/// Room for a PSB+ and the packet after it, which the piece before must see to know where it ends.
const OVERLAP: usize = 1024;

/// The longest stretch without a PSB that is decoded. Processors write one at least every 64 KiB or so.
const LONGEST_PIECE: usize = 32 << 20;

/// Part of a trace that decodes on its own. The items of all pieces, in order, are those of the whole.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    pub(crate) bytes: Vec<u8>,
    /// Where in `bytes` the next piece starts.
    pub(crate) end: usize,
    pub(crate) offset: u64,
    pub(crate) start: Start,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Start {
    #[default]
    Fresh,
    /// At a PSB+ that the piece before has dealt with.
    Continued,
    AfterGap,
}

impl Piece {
    /// A whole trace as one piece.
    pub fn whole(bytes: Vec<u8>) -> Self {
        Self { end: bytes.len(), bytes, offset: 0, start: Start::Fresh }
    }

    /// Its bytes, without those that belong to the next piece.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.end]
    }

    /// Where it starts in the trace.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

/// The pieces of a trace, read as they are needed.
#[derive(Debug)]
pub struct Pieces<R> {
    reader: R,
    size: usize,
    next: Piece,
    exhausted: bool,
}

impl<R: Read> Pieces<R> {
    /// Cuts at the first PSB after every `size` bytes.
    pub fn new(reader: R, size: usize) -> Self {
        Self {
            reader,
            size: size.clamp(PSB.len(), LONGEST_PIECE / 2),
            next: Piece::default(),
            exhausted: false,
        }
    }

    /// Counts offsets from `offset`. If `after_gap`, the first item is a [`Fault::Gap`](crate::Fault::Gap).
    pub fn starting_at(mut self, offset: u64, after_gap: bool) -> Self {
        self.next.offset = offset;
        self.next.start = if after_gap { Start::AfterGap } else { Start::Fresh };
        self
    }

    fn fill(&mut self, size: usize) -> io::Result<()> {
        let missing = size.saturating_sub(self.next.bytes.len());
        if !self.exhausted {
            self.next.bytes.reserve(missing);
            self.exhausted =
                (&mut self.reader).take(missing as u64).read_to_end(&mut self.next.bytes)? < missing;
        }
        Ok(())
    }

    /// Where the next piece ends, and how the one after it starts.
    fn find_cut(&mut self) -> io::Result<(usize, Start)> {
        let mut reach = 4 * OVERLAP;
        loop {
            self.fill(self.size + reach)?;
            let bytes = &self.next.bytes;
            // The first PSB is no place to cut: nothing before it can be decoded.
            let from = find_psb(bytes).map_or(bytes.len(), |first| self.size.max(first + PSB.len()));
            match bytes.get(from..).and_then(find_psb).map(|found| from + found) {
                Some(cut) if self.exhausted || cut + OVERLAP <= bytes.len() => {
                    return Ok((cut, Start::Continued));
                }
                _ if self.exhausted => return Ok((bytes.len(), Start::Fresh)),
                _ if bytes.len() >= LONGEST_PIECE => return Ok((bytes.len() - OVERLAP, Start::AfterGap)),
                _ => reach *= 2,
            }
        }
    }
}

impl<R: Read> Iterator for Pieces<R> {
    type Item = io::Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        let (end, start) = match self.find_cut() {
            Ok((0, _)) if self.next.start != Start::AfterGap => return None,
            Ok(cut) => cut,
            Err(error) => {
                (self.exhausted, self.next) = (true, Piece::default());
                return Some(Err(error));
            }
        };
        let offset = self.next.offset.wrapping_add(end as u64);
        let rest = Piece { bytes: self.next.bytes[end..].to_vec(), end: 0, offset, start };
        let mut piece = Piece { end, ..mem::replace(&mut self.next, rest) };
        piece.bytes.truncate(if start == Start::Continued { end + OVERLAP } else { end });
        Some(Ok(piece))
    }
}
