//! One worker's counts, by integer keys.

use std::ops::Range;
use std::sync::Arc;

use perfscope_format::Sample;
use rustc_hash::FxHashMap;

use super::counts::{Counts, Key, Weight};
use super::entries::Entries;
use super::garbage::Garbage;
use super::{Detail, TimeDetail};
use crate::error::Error;
use crate::interner::Interner;
use crate::profile::{Entry, EventId, FrameId, StackId, StackInterner, Stacks, ThreadId};
use crate::recording::{Chunk, Context, Item};
use crate::resolve::{BATCH, Grain, Location, LocationId, Query, Resolved, Resolver};
use crate::timeline::NameIndex;

/// A thread under one name. Its ids are -1 where threads of one name are not told apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ThreadKey {
    pub(super) pid: i32,
    pub(super) tid: i32,
    pub(super) name: Option<NameIndex>,
}

/// What a sample is counted under, besides its place in the code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Circumstances {
    time: u64,
    event: u32,
    thread: u32,
    cpu: i32,
}

impl Circumstances {
    /// An entry in the worker's own numbers.
    #[inline]
    fn entry(self, leaf: LocationId, stack: StackId, Weight { samples, period }: Weight) -> Entry {
        let Self { time, event, thread, cpu } = self;
        Entry {
            time,
            event: EventId(event),
            thread: ThreadId(thread),
            cpu,
            leaf: FrameId(leaf.0),
            stack,
            samples,
            period,
        }
    }
}

struct Waiting {
    circumstances: Circumstances,
    weight: Weight,
    stack: Range<usize>,
    hash: u32,
}

#[derive(Default)]
pub(crate) struct Counter {
    pub(crate) resolver: Resolver,
    pub(super) threads: Interner<ThreadKey>,
    stacks: StackInterner<LocationId>,
    /// Each event's samples that the filter's threads left out.
    pub(super) left_out: FxHashMap<u32, Weight>,
    circumstances: Interner<Circumstances>,
    counts: Counts,
    /// With exact times no two samples share a key, so they go straight here.
    entries: Entries,
    garbage: Arc<Garbage>,
    /// How many of its locations `garbage` has seen.
    pooled: usize,
    /// For each location, the stack that holds nothing else.
    lone_stacks: Vec<Option<StackId>>,
    /// The thread that the resolver entered last, unless it is left out.
    thread: Option<u32>,
    last_circumstances: Option<(Circumstances, u32)>,
    /// Samples wait to be counted together, each with its sampled address and then its stack in `queries`.
    waiting: Vec<Waiting>,
    queries: Vec<Query>,
    resolved: Vec<Resolved>,
    locations: Vec<LocationId>,
    buffer: Vec<u8>,
}

impl Counter {
    /// Counters whose counts can be merged.
    pub(crate) fn team(workers: usize) -> Vec<Self> {
        let (entries, garbage) = (Entries::default(), Arc::default());
        (0..workers)
            .map(|_| Self { entries: entries.clone(), garbage: Arc::clone(&garbage), ..Self::default() })
            .collect()
    }

    pub(crate) fn count_chunk(
        &mut self,
        context: &Context,
        detail: &Detail,
        mut chunk: Chunk,
    ) -> Result<(), Error> {
        let mut buffer = std::mem::take(&mut self.buffer);
        chunk.load(context, &mut buffer)?;
        let merges_garbage = self.has_too_much_garbage();
        self.resolver.set_grain(context, Grain { merges_garbage, ..detail.grain() });
        self.resolver.forget_task();
        chunk.visit(context, &buffer, |moment, _, item| {
            if let Item::Sample(sample) = item {
                self.count(context, detail, moment, sample, 1);
            }
        });
        self.settle(context, detail);
        self.entries.flush();
        self.buffer = buffer;
        Ok(())
    }

    /// Counts `sample` as that many `samples`, whose periods add up to its own. See [`Self::settle`].
    #[inline]
    pub(crate) fn count(
        &mut self,
        context: &Context,
        detail: &Detail,
        moment: u64,
        sample: &Sample<'_>,
        samples: u64,
    ) {
        let weight = Weight { samples, period: sample.period };
        let Some(now) = self.circumstances_of(context, detail, moment, sample, weight) else { return };
        self.queries.push(self.resolver.leaf_query(sample));
        let start = self.queries.len();
        if detail.max_stack > 0 {
            self.resolver.stack_queries(context, sample, detail.max_stack, &mut self.queries);
        }
        self.waiting.push(Waiting { circumstances: now, weight, stack: start..self.queries.len(), hash: 0 });
        if self.queries.len() >= BATCH {
            self.settle(context, detail);
        }
    }

    /// Finishes counting the samples so far.
    pub(super) fn settle(&mut self, context: &Context, detail: &Detail) {
        self.resolver.resolve_all(&context.timeline, &self.queries, &mut self.resolved);
        self.queries.clear();
        self.locations.clear();
        self.locations.extend(self.resolved.iter().map(|frame| frame.location));
        let mut waiting = std::mem::take(&mut self.waiting);
        if detail.max_stack > 0 {
            waiting
                .iter_mut()
                .for_each(|sample| sample.hash = self.stacks.hash(&self.locations[sample.stack.clone()]));
            waiting.iter().for_each(|sample| self.counts.prefetch(self.stacks.guess(sample.hash)));
        } else {
            let known = self.locations.iter().filter_map(|leaf| *self.lone_stacks.get(leaf.0 as usize)?);
            known.for_each(|stack| self.counts.prefetch(stack));
        }
        for Waiting { circumstances, weight, stack, hash } in waiting.drain(..) {
            let leaf = self.locations[stack.start - 1];
            let stack = match &self.locations[stack] {
                [] => self.lone_stack(leaf),
                frames => self.stacks.intern_hashed(hash, frames),
            };
            self.add(detail, circumstances, leaf, stack, weight);
        }
        self.waiting = waiting;
    }

    /// Counts as many samples as the period of `sample`, at a location that is already known.
    pub(crate) fn count_at(
        &mut self,
        context: &Context,
        detail: &Detail,
        moment: u64,
        sample: &Sample<'_>,
        at: Location,
    ) {
        let weight = Weight { samples: sample.period, period: sample.period };
        let Some(now) = self.circumstances_of(context, detail, moment, sample, weight) else { return };
        let leaf = self.resolver.number_anew(at);
        let stack = self.lone_stack(leaf);
        self.add(detail, now, leaf, stack, weight);
    }

    /// Whether the team has met too much, with what this counter has met so far.
    pub(super) fn has_too_much_garbage(&mut self) -> bool {
        let locations = self.resolver.locations();
        self.garbage.add(&locations[std::mem::replace(&mut self.pooled, locations.len())..])
    }

    /// Its counts, and the stacks that they refer to. Its tables go first, to make room.
    pub(super) fn finish(self) -> (Entries, Stacks<LocationId>) {
        let Self { resolver, stacks, counts, circumstances, mut entries, .. } = self;
        drop(resolver);
        let stacks = stacks.into_stacks();
        counts.into_iter().for_each(|(key, weight)| {
            entries.push(circumstances[key.circumstances].entry(key.leaf, key.stack, weight))
        });
        (entries, stacks)
    }

    /// `None` if the filter leaves the sample's thread out. Its `weight` is then noted as that.
    #[inline(always)]
    fn circumstances_of(
        &mut self,
        context: &Context,
        detail: &Detail,
        moment: u64,
        sample: &Sample<'_>,
        weight: Weight,
    ) -> Option<Circumstances> {
        let event = sample.event as u32;
        let Some(thread) = self.enter(context, detail, moment, sample) else {
            self.left_out.entry(event).or_default().add(weight);
            return None;
        };
        let time = match detail.time {
            TimeDetail::None => 0,
            TimeDetail::Slices(length) => sample.time - sample.time % length.max(1),
            TimeDetail::Exact => sample.time,
        };
        Some(Circumstances { time, event, thread, cpu: if detail.cpus { sample.cpu } else { -1 } })
    }

    #[inline(always)]
    fn add(&mut self, detail: &Detail, now: Circumstances, leaf: LocationId, stack: StackId, weight: Weight) {
        if detail.time == TimeDetail::Exact {
            return self.entries.push(now.entry(leaf, stack, weight));
        }
        let circumstances = match self.last_circumstances {
            Some((last, number)) if last == now => number,
            _ => self.last_circumstances.insert((now, self.circumstances.intern(now))).1,
        };
        self.counts.add(Key { circumstances, leaf, stack }, weight);
    }

    /// Turns to a sample's thread, and gives its number unless the filter leaves it out.
    #[inline]
    pub(super) fn enter(
        &mut self,
        context: &Context,
        detail: &Detail,
        moment: u64,
        sample: &Sample<'_>,
    ) -> Option<u32> {
        if self.resolver.enter(&context.timeline, sample.pid, sample.tid, moment) {
            self.thread = self.identify_thread(context, detail);
        }
        self.thread
    }

    #[inline]
    fn lone_stack(&mut self, leaf: LocationId) -> StackId {
        if leaf.0 as usize >= self.lone_stacks.len() {
            self.lone_stacks.resize(leaf.0 as usize + 1, None);
        }
        *self.lone_stacks[leaf.0 as usize].get_or_insert_with(|| self.stacks.add_once(&[leaf]))
    }

    fn identify_thread(&mut self, context: &Context, detail: &Detail) -> Option<u32> {
        let task = self.resolver.task();
        if !context.filter.keeps_thread(
            task.pid,
            task.tid,
            &context
                .timeline
                .thread_name(task.name.or_else(|| context.timeline.first_name(task.tid)), task.tid),
        ) {
            return None;
        }
        // A thread without a name is shown by its id, so that is kept.
        let (pid, tid) = if detail.threads || task.name.is_none() { (task.pid, task.tid) } else { (-1, -1) };
        Some(self.threads.intern(ThreadKey { pid, tid, name: task.name }))
    }
}
