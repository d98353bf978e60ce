//! Exact counts without listing the path.
//!
//! Most of a trace is TNT and TIP packets, and what such a packet does depends only on where the path
//! stands. [`Memo`] remembers that, and from then on a packet costs a table look-up and an increment.
//! Anything else, and any error, is left to the [`Decoder`], so the two cannot disagree about it.

mod memo;
mod scan;

use rustc_hash::FxHashMap;

use crate::block::State;
use crate::{Config, Decoder, Event, Image, Instructions, Item, Piece};
use memo::Memo;

/// How often some instructions ran. The instructions of different counts may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Count {
    /// The [`Context::owner`](crate::Context::owner) that ran them.
    pub owner: u32,
    /// The [`Section::id`](crate::Section::id) of their code.
    pub section: u32,
    /// The instructions.
    pub instructions: Instructions,
    /// How often each of them ran.
    pub times: u64,
}

/// Counts how often each instruction ran. Its memory follows the code that ran, not the trace's length.
#[derive(Debug)]
pub struct Profiler<I> {
    decoder: Decoder<I>,
    memo: Memo,
    /// The owner of what the memo has counted since it was last drained.
    owner: u32,
    counts: FxHashMap<(u32, u32, Instructions), u64>,
}

impl<I: Image> Profiler<I> {
    /// A profiler that has counted nothing.
    pub fn new(config: Config, image: I) -> Self {
        Self {
            decoder: Decoder::new(config, image),
            memo: Memo::new(),
            owner: 0,
            counts: FxHashMap::default(),
        }
    }

    /// The image, to point it at another CPU's or thread's history between pieces.
    pub fn image_mut(&mut self) -> &mut I {
        self.decoder.image_mut()
    }

    /// Counts `piece`; pieces may come in any order. `sink` gets every item but blocks and most times.
    pub fn add(&mut self, piece: Piece, mut sink: impl FnMut(Item)) {
        if self.decoder.path.is_full() || self.memo.is_full() {
            self.drain();
            self.memo = Memo::new();
        }
        self.decoder.load(piece);
        while self.decoder.path.state != State::Done {
            let mut owner = self.owner;
            let Self { decoder, memo, counts, .. } = self;
            let mut count = |item| match item {
                Item::Block(block) => {
                    *counts.entry((owner, block.section, block.instructions)).or_default() += 1
                }
                _ => {
                    if let Item::Owner(next) = item {
                        owner = next;
                    }
                    sink(item);
                }
            };
            match scan::scan(&mut decoder.path, memo) {
                Some(outcomes) => decoder.path.take(Ok(Event::Outcomes(outcomes)), &mut count),
                None => drop(decoder.step(&mut count)),
            }
            if owner != self.owner {
                self.drain();
                self.owner = owner;
            }
        }
    }

    /// Takes the counts so far, in no particular order.
    pub fn take_counts(&mut self) -> Vec<Count> {
        let count = |((owner, section, instructions), times)| Count { owner, section, instructions, times };
        let mut counts: Vec<Count> = std::mem::take(&mut self.counts).into_iter().map(count).collect();
        let graph = &self.decoder.path.graph;
        self.memo.drain(|id, times| {
            counts.push(count(((self.owner, graph.section_of(&graph[id]), graph[id].instructions), times)));
        });
        counts
    }

    fn drain(&mut self) {
        let graph = &self.decoder.path.graph;
        self.memo.drain(|id, times| {
            let node = &graph[id];
            *self.counts.entry((self.owner, graph.section_of(node), node.instructions)).or_default() += times;
        });
    }
}
