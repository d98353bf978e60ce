//! One ring's path, decoded a little at a time.

use std::io;

use perfscope_pt::{Decoder, Item, Piece};

use super::Pt;
use super::memory::Memory;
use super::rings::Ring;
use crate::recording::Context;

const PIECE_SIZE: usize = 64 << 10;
/// Few enough to stay in the fastest cache.
const ITEMS_AT_ONCE: usize = 256;

pub(super) struct Path<'a> {
    pieces: Box<dyn Iterator<Item = io::Result<Piece>> + Send + 'a>,
    decoder: Decoder<Memory<'a>>,
    items: Vec<Item>,
    next: usize,
}

impl<'a> Path<'a> {
    pub(super) fn new(context: &'a Context, pt: &'a Pt, ring: &'a Ring) -> Self {
        let decoder = Decoder::new(pt.settings.config, Memory::new(context, pt, ring));
        Self { pieces: Box::new(ring.pieces(PIECE_SIZE)), decoder, items: Vec::new(), next: 0 }
    }

    pub(super) fn memory(&self) -> &Memory<'a> {
        self.decoder.image()
    }

    #[inline]
    pub(super) fn next(&mut self) -> io::Result<Option<Item>> {
        if self.next == self.items.len() {
            self.refill()?;
        }
        let item = self.items.get(self.next).copied();
        self.next += usize::from(item.is_some());
        Ok(item)
    }

    fn refill(&mut self) -> io::Result<()> {
        self.items.clear();
        self.next = 0;
        while self.items.len() < ITEMS_AT_ONCE {
            if self.decoder.step(&mut |item| self.items.push(item)) {
                continue;
            }
            let Some(piece) = self.pieces.next() else { break };
            self.decoder.load(piece?);
        }
        Ok(())
    }
}
