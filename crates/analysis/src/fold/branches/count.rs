//! One worker's counts of branches or blocks.
//!
//! A recording repeats few branches many times. So an entry is first looked up as it is stored, in a small
//! cache, and only a miss resolves its addresses.

use perfscope_format::Sample;
use perfscope_format::record::Branch;

use super::{Spans, has_branches, has_every_branch};
use crate::error::Error;
use crate::fold::{Counter, Detail};
use crate::hash;
use crate::interner::Interner;
use crate::recording::{Chunk, Context, Item};
use crate::resolve::LocationId;
use crate::timeline::Space;

const CACHE_BITS: u32 = 15;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub(super) event: u32,
    pub(super) thread: u32,
    pub(super) cpu: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) owner: Owner,
    pub(super) from: LocationId,
    pub(super) to: LocationId,
    pub(super) flags: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) count: u64,
    pub(super) timed: u64,
    pub(super) cycles: u64,
}

/// What an event had, before any filter on threads or code.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) samples: u64,
    pub(super) spans: u64,
    /// The neighbouring entries that no straight-line code joins.
    pub(super) disjoint: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    span: Branch,
    /// The owner and its address spaces, numbered from 1.
    setting: u32,
    key: u32,
}

#[derive(Default)]
pub(super) struct SpanCounter {
    /// The locations and threads that the keys refer to.
    pub(super) places: Counter,
    /// By event.
    pub(super) totals: Vec<Totals>,
    settings: Interner<(Owner, Space, Space)>,
    cache: Vec<Slot>,
    keys: Interner<Key>,
    tallies: Vec<Tally>,
    buffer: Vec<u8>,
}

impl SpanCounter {
    pub(super) fn counts(&self) -> impl Iterator<Item = (&Key, &Tally)> {
        self.keys.values().iter().zip(&self.tallies)
    }

    pub(super) fn count_chunk(
        &mut self,
        context: &Context,
        spans: Spans,
        detail: &Detail,
        mut chunk: Chunk,
    ) -> Result<(), Error> {
        let mut buffer = std::mem::take(&mut self.buffer);
        chunk.load(context, &mut buffer)?;
        self.begin(context);
        chunk.visit(context, &buffer, |moment, _, item| {
            if let Item::Sample(sample) = item {
                self.count_sample(context, spans, detail, moment, sample);
            }
        });
        self.buffer = buffer;
        Ok(())
    }

    /// Call this when the timeline or the events may have grown.
    pub(super) fn begin(&mut self, context: &Context) {
        self.places.resolver.forget_task();
        self.cache.resize(1 << CACHE_BITS, Slot::default());
        self.totals.resize(context.metadata.events.len(), Totals::default());
    }

    #[inline]
    pub(super) fn count_sample(
        &mut self,
        context: &Context,
        spans: Spans,
        detail: &Detail,
        moment: u64,
        sample: &Sample<'_>,
    ) {
        let suits = if spans == Spans::Blocks { has_every_branch } else { has_branches };
        if suits(&context.metadata.events[sample.event].attr) {
            let thread = self.places.enter(context, detail, moment, sample);
            let cpu = if detail.cpus { sample.cpu } else { -1 };
            self.count(
                context,
                spans,
                sample,
                thread.map(|thread| Owner { event: sample.event as u32, thread, cpu }),
            );
        }
    }

    fn count(&mut self, context: &Context, spans: Spans, sample: &Sample<'_>, owner: Option<Owner>) {
        let task = self.places.resolver.task();
        let setting = owner.map(|owner| (owner, self.settings.intern((owner, task.user, task.kernel)) + 1));
        let mut totals = self.totals[sample.event];
        totals.samples += 1;
        let mut add = |span, cycles| {
            totals.spans += 1;
            if let Some((owner, setting)) = setting {
                self.add(context, owner, setting, span, cycles);
            }
        };
        let entries = sample.branches.iter().filter(|entry| !entry.is_empty());
        match spans {
            Spans::Branches(mask) => {
                entries.for_each(|entry| add(Branch { flags: entry.flags & mask, ..entry }, entry.cycles()))
            }
            Spans::Blocks => {
                // An entry's cycles are those of the block that it ends.
                for (newer, older) in entries.clone().zip(entries.skip(1)) {
                    match older.runs_on_to(&newer) {
                        true => add(Branch { from: older.to, to: newer.from, flags: 0 }, newer.cycles()),
                        false => totals.disjoint += 1,
                    }
                }
            }
        }
        self.totals[sample.event] = totals;
    }

    #[inline]
    fn add(&mut self, context: &Context, owner: Owner, setting: u32, span: Branch, cycles: u16) {
        let mixed = span.from
            ^ span.to.rotate_left(21)
            ^ span.flags.rotate_left(40)
            ^ u64::from(setting).rotate_left(52);
        let index = hash::slot(mixed, CACHE_BITS);
        let slot = &self.cache[index];
        let key = if slot.span == span && slot.setting == setting {
            slot.key
        } else {
            let key = self.resolve(context, owner, span);
            self.cache[index] = Slot { span, setting, key };
            key
        };
        let tally = &mut self.tallies[key as usize];
        tally.count += 1;
        tally.timed += u64::from(cycles > 0);
        tally.cycles += u64::from(cycles);
    }

    #[inline(never)]
    fn resolve(&mut self, context: &Context, owner: Owner, span: Branch) -> u32 {
        let [from, to] = [span.from, span.to]
            .map(|address| self.places.resolver.anywhere(&context.timeline, address).location);
        let key = self.keys.intern(Key { owner, from, to, flags: span.flags });
        self.tallies.resize(self.keys.values().len(), Tally::default());
        key
    }
}
