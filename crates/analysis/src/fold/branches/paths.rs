//! Samples grouped by the whole way that led to them: their stack and their branches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use perfscope_format::{Sample, SampleType};
use rustc_hash::FxHashMap;

use super::has_branches;
use super::tables::Tables;
use crate::error::Error;
use crate::fold::{Counter, Detail};
use crate::profile::{FrameId, Profile, StackId, StackInterner, ThreadId};
use crate::recording::{Chunk, Context, Item, Recording};
use crate::resolve::{LocationId, Resolved, Unresolved};
use crate::workers;

/// The distinct paths of a recording.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Paths {
    /// The tables that the paths point into, and the trust summary. It has no entries.
    pub profile: Profile,
    /// The most frequent first.
    pub paths: Vec<Path>,
}

/// A stack and a sequence of branches, with the samples that had both.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Path {
    /// Innermost first, with a frame for each inlined call.
    pub stack: Vec<FrameId>,
    /// Oldest first.
    pub branches: Vec<Step>,
    /// The most frequent first.
    pub hits: Vec<PathHits>,
}

/// One taken branch of a path. Each end is a frame for each inlined call, innermost first, and then its function's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The branch instruction.
    pub from: Vec<FrameId>,
    /// Its target.
    pub to: Vec<FrameId>,
}

/// The samples of a path that share a thread and a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathHits {
    /// Their thread.
    pub thread: ThreadId,
    /// Their `addr` field, where a snapshot keeps the return value.
    pub value: Option<i64>,
    /// How many there are.
    pub count: u64,
}

impl Path {
    /// The number of its samples.
    pub fn count(&self) -> u64 {
        self.hits.iter().map(|hits| hits.count).sum()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    stack: StackId,
    /// The two ends of each branch in turn.
    branches: StackId,
    thread: u32,
    value: Option<i64>,
}

#[derive(Default)]
struct PathCounter {
    places: Counter,
    sequences: StackInterner<LocationId>,
    counts: FxHashMap<Key, u64>,
    frames: Vec<Resolved>,
    buffer: Vec<u8>,
}

impl Recording {
    /// Groups the samples by path, with source lines and inlined calls.
    pub fn paths(self) -> Result<Paths, Error> {
        let detail = &Detail { lines: true, addresses: true, ..Detail::default() };
        let mut counters: Vec<_> = (0..self.workers()).map(|_| PathCounter::default()).collect();
        self.refuse_itrace()?;
        let (context, census) = self.read(true, |context, batch| {
            workers::share(&mut counters, batch.chunks.into_iter(), |counter, chunk| {
                counter.count_chunk(context, detail, chunk)
            })
        })?;

        let tables = Tables::new(&context, &census, detail, counters.iter().map(|counter| &counter.places));
        let mut grouped = BTreeMap::<[Vec<u32>; 2], BTreeMap<_, u64>>::new();
        for counter in counters {
            let ((places, threads), sequences) =
                (tables.translate(&context, &counter.places), counter.sequences.into_stacks());
            for (key, count) in counter.counts {
                let path = [key.stack, key.branches]
                    .map(|id| sequences.get(id).iter().map(|at| places[at.0 as usize]).collect());
                *grouped
                    .entry(path)
                    .or_default()
                    .entry((threads[key.thread as usize], key.value))
                    .or_default() += count;
            }
        }
        let (mut paths, mut unresolved) = (Vec::new(), Unresolved::of("place"));
        for ([stack, ends], hits) in grouped {
            stack.iter().chain(&ends).for_each(|&place| _ = tables.leaf(place, 1, &mut unresolved));
            let mut hits: Vec<_> =
                hits.into_iter().map(|((thread, value), count)| PathHits { thread, value, count }).collect();
            hits.sort_by_key(|hits| Reverse(hits.count));
            let step = |&[from, to]: &[u32; 2]| Step {
                from: tables.frames(from).to_vec(),
                to: tables.frames(to).to_vec(),
            };
            let stack = stack.iter().flat_map(|&place| tables.frames(place)).copied().collect();
            paths.push(Path { stack, branches: ends.as_chunks().0.iter().map(step).collect(), hits });
        }
        paths.sort_by_cached_key(|path| Reverse(path.count()));
        let mut profile = tables.finish(&context, &unresolved);
        profile.trust.findings.extend(context.unwinding.findings(&context.timeline));
        Ok(Paths { profile, paths })
    }
}

impl PathCounter {
    fn count_chunk(&mut self, context: &Context, detail: &Detail, mut chunk: Chunk) -> Result<(), Error> {
        let mut buffer = std::mem::take(&mut self.buffer);
        chunk.load(context, &mut buffer)?;
        self.places.resolver.forget_task();
        chunk.visit(context, &buffer, |moment, _, item| {
            if let Item::Sample(sample) = item
                && let Some(thread) = self.places.enter(context, detail, moment, sample)
            {
                self.count(context, thread, sample);
            }
        });
        self.buffer = buffer;
        Ok(())
    }

    fn count(&mut self, context: &Context, thread: u32, sample: &Sample<'_>) {
        let (resolver, event) = (&mut self.places.resolver, &context.metadata.events[sample.event]);
        resolver.stack(context, sample, &mut self.frames);
        if self.frames.is_empty() {
            self.frames.push(resolver.leaf(&context.timeline, sample));
        }
        // A return probe fires in the caller, just after the call.
        if event
            .name
            .as_ref()
            .is_some_and(|name| name.starts_with("uretprobe:") || name.starts_with("kretprobe:"))
        {
            self.frames[0] = resolver.caller(&context.timeline, sample, self.frames[0].address);
        }
        let stack =
            self.sequences.intern(&self.frames.iter().map(|frame| frame.location).collect::<Vec<_>>());
        let entries =
            sample.branches.iter().rev().filter(|entry| has_branches(&event.attr) && !entry.is_empty());
        let ends = entries
            .flat_map(|entry| [entry.from, entry.to])
            .map(|address| resolver.anywhere(&context.timeline, address).location);
        let branches = self.sequences.intern(&ends.collect::<Vec<_>>());
        let value = event.attr.sample_type.contains(SampleType::ADDR).then_some(sample.addr as i64);
        *self.counts.entry(Key { stack, branches, thread, value }).or_default() += 1;
    }
}
