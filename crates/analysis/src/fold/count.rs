//! One worker's counts, by integer keys.

use perfscope_format::Sample;
use rustc_hash::FxHashMap;

use super::{Detail, TimeDetail};
use crate::error::Error;
use crate::interner::{Interner, StackInterner};
use crate::profile::StackId;
use crate::recording::{Chunk, Context, Item};
use crate::resolve::{Location, LocationId, Resolved, Resolver};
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
pub(super) struct Circumstances {
    pub(super) time: u64,
    pub(super) event: u32,
    pub(super) thread: u32,
    pub(super) cpu: i32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) circumstances: u32,
    pub(super) leaf: LocationId,
    /// [`Key::LEAF_ONLY`], or a stack of this worker.
    pub(super) stack: StackId,
}

impl Key {
    pub(super) const LEAF_ONLY: StackId = StackId(u32::MAX);
}

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub(super) samples: u64,
    pub(super) period: u64,
}

impl Weight {
    #[inline]
    pub(super) fn add(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
    }
}

/// The weight of each key. Most stacks and leaves have only one key, which is found without hashing.
#[derive(Default)]
pub(super) struct Counts {
    by_leaf: Vec<(Key, Weight)>,
    by_stack: Vec<(Key, Weight)>,
    others: FxHashMap<Key, Weight>,
}

impl Counts {
    #[inline]
    fn add(&mut self, key: Key, weight: Weight) {
        let (slots, index) = match key.stack {
            Key::LEAF_ONLY => (&mut self.by_leaf, key.leaf.0 as usize),
            stack => (&mut self.by_stack, stack.index()),
        };
        if index >= slots.len() {
            slots.resize(index + 1, Default::default());
        }
        match &mut slots[index] {
            (first, total) if *first == key => total.add(weight),
            unused if unused.1.samples == 0 => *unused = (key, weight),
            _ => self.others.entry(key).or_default().add(weight),
        }
    }

    pub(super) fn into_iter(self) -> impl Iterator<Item = (Key, Weight)> {
        self.by_leaf
            .into_iter()
            .chain(self.by_stack)
            .filter(|(_, weight)| weight.samples > 0)
            .chain(self.others)
    }
}

#[derive(Default)]
pub(crate) struct Counter {
    pub(crate) resolver: Resolver,
    pub(super) threads: Interner<ThreadKey>,
    pub(super) circumstances: Interner<Circumstances>,
    pub(super) stacks: StackInterner<LocationId>,
    pub(super) counts: Counts,
    /// With exact times no two samples share a key, so they need no table.
    pub(super) singles: Vec<(u64, Key, Weight)>,
    /// Each event's samples that the filter's threads left out.
    pub(super) left_out: FxHashMap<u32, Weight>,
    /// The thread that the resolver entered last, unless it is left out.
    thread: Option<u32>,
    last_circumstances: Option<(Circumstances, u32)>,
    frames: Vec<Resolved>,
    locations: Vec<LocationId>,
    buffer: Vec<u8>,
}

impl Counter {
    pub(crate) fn count_chunk(
        &mut self,
        context: &Context,
        detail: &Detail,
        mut chunk: Chunk,
    ) -> Result<(), Error> {
        let mut buffer = std::mem::take(&mut self.buffer);
        chunk.load(context, &mut buffer)?;
        self.resolver.forget_task();
        chunk.visit(context, &buffer, |moment, _, item| {
            if let Item::Sample(sample) = item {
                self.count(context, detail, moment, sample, 1);
            }
        });
        self.buffer = buffer;
        Ok(())
    }

    /// Counts `sample` as that many `samples`, whose periods add up to its own.
    #[inline]
    pub(crate) fn count(
        &mut self,
        context: &Context,
        detail: &Detail,
        moment: u64,
        sample: &Sample<'_>,
        samples: u64,
    ) {
        let thread = self.enter(context, detail, moment, sample);
        let (event, weight) = (sample.event as u32, Weight { samples, period: sample.period });
        let Some(thread) = thread else { return self.left_out.entry(event).or_default().add(weight) };

        let time = match detail.time {
            TimeDetail::Slices(length) => sample.time - sample.time % length.max(1),
            _ => 0,
        };
        let now = Circumstances { time, event, thread, cpu: if detail.cpus { sample.cpu } else { -1 } };
        let circumstances = match self.last_circumstances {
            Some((last, number)) if last == now => number,
            _ => self.last_circumstances.insert((now, self.circumstances.intern(now))).1,
        };
        let leaf = self.resolver.leaf(&context.timeline, sample).location;
        let stack = if detail.max_stack > 0 { self.stack(context, detail, sample) } else { Key::LEAF_ONLY };
        let key = Key { circumstances, leaf, stack };
        match detail.time {
            TimeDetail::Exact => self.singles.push((sample.time, key, weight)),
            _ => self.counts.add(key, weight),
        }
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
        let (event, weight) = (sample.event as u32, Weight { samples: sample.period, period: sample.period });
        let Some(thread) = self.enter(context, detail, moment, sample) else {
            return self.left_out.entry(event).or_default().add(weight);
        };
        let cpu = if detail.cpus { sample.cpu } else { -1 };
        let circumstances = self.circumstances.intern(Circumstances { time: 0, event, thread, cpu });
        let key = Key { circumstances, leaf: self.resolver.number(at), stack: Key::LEAF_ONLY };
        self.counts.add(key, weight);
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
    fn stack(&mut self, context: &Context, detail: &Detail, sample: &Sample<'_>) -> StackId {
        self.resolver.stack(context, sample, &mut self.frames);
        self.locations.clear();
        self.locations.extend(self.frames.iter().take(detail.max_stack).map(|frame| frame.location));
        if self.locations.is_empty() { Key::LEAF_ONLY } else { self.stacks.intern(&self.locations) }
    }

    fn identify_thread(&mut self, context: &Context, detail: &Detail) -> Option<u32> {
        let task = self.resolver.task();
        if !context.filter.keeps_thread(
            task.pid,
            task.tid,
            &context.timeline.thread_name(task.name, task.tid),
        ) {
            return None;
        }
        // A thread without a name is shown by its id, so that is kept.
        let (pid, tid) = if detail.threads || task.name.is_none() { (task.pid, task.tid) } else { (-1, -1) };
        Some(self.threads.intern(ThreadKey { pid, tid, name: task.name }))
    }
}
