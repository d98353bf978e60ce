//! From a sample's addresses to places in binaries. Each worker has a resolver of its own.

mod call_records;
mod grain;
mod locations;
mod mappings;
mod stack;
mod stretches;
mod unresolved;

pub(crate) use call_records::full_call_records;
pub(crate) use grain::{Grain, Sources};
pub(crate) use unresolved::Unresolved;

use perfscope_format::{CpuMode, Sample};

use crate::hash;
use crate::recording::Context;
use crate::timeline::{BinaryIndex, Space, Task, Timeline};
use crate::unwind::Walker;
use grain::Numbering;
use locations::Locations;
use mappings::RecentMappings;

/// About how many queries are best resolved at once.
pub(crate) const BATCH: usize = 256;

/// A place in a binary, which is the same in every process that maps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Location {
    pub(crate) binary: BinaryIndex,
    /// The offset in its file; for the kernel and code without a file, the address.
    pub(crate) offset: u64,
    /// Whether a call returns here, so that the line that matters is the one just before.
    pub(crate) is_return: bool,
}

impl Location {
    /// Stands for all that [are garbage](Self::is_garbage). In a call chain this address would be a marker.
    pub(crate) const GARBAGE: Self = Self { binary: BinaryIndex::UNKNOWN, offset: u64::MAX, is_return: true };

    /// Whether it is a caller that no mapping holds: a word that was taken for a frame where there is no frame pointer.
    #[inline]
    pub(crate) fn is_garbage(&self) -> bool {
        self.is_return && self.binary == BinaryIndex::UNKNOWN
    }
    #[inline]
    fn is_unmapped(&self) -> bool {
        matches!(self.binary, BinaryIndex::UNKNOWN | BinaryIndex::UNKNOWN_KERNEL)
    }

    /// Where to look for its source line, given where its function starts.
    pub(crate) fn line_offset(&self, function_start: Option<u64>) -> u64 {
        self.offset.saturating_sub((self.is_return && function_start != Some(self.offset)).into())
    }
}

/// A location's number in one resolver, which others share if its [`Grain`] says so. They count up from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct LocationId(pub(crate) u32);

/// A frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resolved {
    pub(crate) address: u64,
    /// Its own [`Location::offset`], whatever else has its number.
    pub(crate) offset: u64,
    pub(crate) location: LocationId,
}

/// An address that is still to be resolved.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Query {
    address: u64,
    scope: Scope,
}

impl Query {
    #[inline]
    fn slot(self) -> usize {
        hash::slot(self.address ^ u64::from(self.scope.0) << 32, CACHE_BITS)
    }
}

/// Everything besides the address that decides a location, in one word.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Scope(u32);

impl Scope {
    const KERNEL: u32 = 1;
    const RETURN: u32 = 2;
    /// No real scope is zero, so an unused slot of the cache matches nothing.
    const USED: u32 = 4;

    #[inline]
    fn of(task: &Task, mode: CpuMode) -> Self {
        match mode {
            CpuMode::Kernel => Self(Self::user(task.kernel).0 | Self::KERNEL),
            CpuMode::User => Self::user(task.user),
            _ => Self::user(Space::EMPTY),
        }
    }

    #[inline]
    fn user(space: Space) -> Self {
        Self(space.0 << 3 | Self::USED)
    }

    /// The same for addresses that calls return to.
    #[inline]
    fn returning(self) -> Self {
        Self(self.0 | Self::RETURN)
    }

    #[inline]
    fn locate(self, timeline: &Timeline, recent: &mut RecentMappings, address: u64) -> Location {
        let space = Space(self.0 >> 3);
        let (mapping, unknown) = match self.0 & Self::KERNEL {
            0 => (recent.find(timeline, space, address), BinaryIndex::UNKNOWN),
            _ => (timeline.kernel_mapping(space, address), BinaryIndex::UNKNOWN_KERNEL),
        };
        let (binary, offset) =
            mapping.map_or((unknown, address), |mapping| (mapping.binary, mapping.offset_of(address)));
        Location { binary, offset, is_return: self.0 & Self::RETURN != 0 }
    }
}

/// Small enough to stay in the CPU's cache.
const CACHE_BITS: u32 = 11;
const RECENT_TASKS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Cached {
    address: u64,
    offset: u64,
    scope: Scope,
    location: LocationId,
}

impl Cached {
    #[inline]
    fn answers(&self, query: Query) -> bool {
        (self.address == query.address) & (self.scope == query.scope)
    }
}

pub(crate) struct Resolver {
    task: Task,
    /// By thread id. In order of time the CPUs take turns, and so do their threads.
    recent: Vec<Task>,
    /// What was last seen at each hash.
    cache: Box<[Cached; 1 << CACHE_BITS]>,
    mappings: RecentMappings,
    /// The positions and locations of the queries that the cache could not answer.
    misses: Vec<(usize, Location)>,
    queries: Vec<Query>,
    locations: Locations,
    numbering: Numbering,
    walker: Walker,
}

impl Default for Resolver {
    fn default() -> Self {
        Self {
            task: Task::default(),
            recent: vec![Task::default(); RECENT_TASKS],
            cache: Box::new([Cached::default(); _]),
            mappings: RecentMappings::default(),
            misses: Vec::new(),
            queries: Vec::new(),
            numbering: Numbering::default(),
            locations: Locations::default(),
            walker: Walker::default(),
        }
    }
}

impl Resolver {
    /// Sets what need not be told apart. Once an address has been resolved, only garbage can still be merged.
    pub(crate) fn set_grain(&mut self, context: &Context, grain: Grain) {
        self.numbering.grain = grain;
        self.numbering.names = context.has_final_names.then(|| context.names.clone());
    }

    pub(crate) fn grain(&self) -> Grain {
        self.numbering.grain
    }

    /// Call this when the timeline has grown.
    pub(crate) fn forget_task(&mut self) {
        self.task = Task::default();
        self.recent.fill(Task::default());
    }

    /// Turns to a thread at a moment, and says whether that is another than before.
    #[inline]
    pub(crate) fn enter(&mut self, timeline: &Timeline, pid: i32, tid: i32, moment: u64) -> bool {
        let fits = |task: &Task| (task.pid, task.tid) == (pid, tid) && task.valid.contains(&moment);
        if fits(&self.task) {
            return false;
        }
        let recent = &mut self.recent[tid as usize % RECENT_TASKS];
        if !fits(recent) {
            *recent = timeline.task(pid, tid, moment);
        }
        self.task = recent.clone();
        true
    }

    /// The thread that was entered last.
    #[inline]
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// The sampled address, in the thread that was entered last.
    #[inline]
    pub(crate) fn leaf(&mut self, timeline: &Timeline, sample: &Sample<'_>) -> Resolved {
        self.resolve(timeline, self.leaf_query(sample))
    }

    /// The same, to be resolved later.
    #[inline]
    pub(crate) fn leaf_query(&self, sample: &Sample<'_>) -> Query {
        Query { address: sample.ip, scope: Scope::of(&self.task, sample.mode) }
    }

    /// An address in the sample's mode that a call returns to.
    pub(crate) fn caller(&mut self, timeline: &Timeline, sample: &Sample<'_>, address: u64) -> Resolved {
        self.resolve(timeline, Query { address, scope: Scope::of(&self.task, sample.mode).returning() })
    }

    /// An address that comes with no mode, such as a branch's or a datum's.
    pub(crate) fn anywhere(&mut self, timeline: &Timeline, address: u64) -> Resolved {
        self.resolve(timeline, self.anywhere_query(timeline, address))
    }

    /// The same, to be resolved later.
    pub(crate) fn anywhere_query(&self, timeline: &Timeline, address: u64) -> Query {
        let in_user = timeline.user_mapping(self.task.user, address).is_some();
        // Every architecture keeps its kernel above its programs.
        let in_kernel = !in_user
            && address >> 31 != 0
            && (address >> 63 != 0
                || address >> 32 == 0 && timeline.kernel_mapping(self.task.kernel, address).is_some());
        Query {
            address,
            scope: Scope::of(&self.task, if in_kernel { CpuMode::Kernel } else { CpuMode::User }),
        }
    }

    #[inline]
    fn resolve(&mut self, timeline: &Timeline, query: Query) -> Resolved {
        let Query { address, scope } = query;
        match &self.cache[query.slot()] {
            known if known.answers(query) => {
                Resolved { address, offset: known.offset, location: known.location }
            }
            _ => {
                let location = scope.locate(timeline, &mut self.mappings, address);
                let number = self.number(timeline, location);
                self.remember(query, location, number)
            }
        }
    }

    /// Replaces `resolved` with the answers to `queries`. A [`BATCH`] is far quicker than one by one.
    pub(crate) fn resolve_all(
        &mut self,
        timeline: &Timeline,
        queries: &[Query],
        resolved: &mut Vec<Resolved>,
    ) {
        let mut misses = std::mem::take(&mut self.misses);
        misses.resize(queries.len(), Default::default());
        let mut missed = 0;
        resolved.clear();
        // No predictor could learn which are in the cache, so this does not branch on it.
        resolved.extend(queries.iter().enumerate().map(|(at, &query)| {
            let known = &self.cache[query.slot()];
            misses[missed].0 = at;
            missed += usize::from(!known.answers(query));
            Resolved { address: query.address, offset: known.offset, location: known.location }
        }));
        // A sampled address mostly comes twice, as it starts its stack too.
        let mut last = (Query::default(), Location::default());
        for (at, location) in &mut misses[..missed] {
            let query = queries[*at];
            if query != last.0 {
                last = (query, query.scope.locate(timeline, &mut self.mappings, query.address));
                self.numbering.stretches.prefetch(last.1);
            }
            *location = last.1;
        }
        let mut left = 0;
        for miss in 0..missed {
            let (at, location) = misses[miss];
            if let Some(number) = self.numbering.stretches.get(location) {
                resolved[at] = self.remember(queries[at], location, LocationId(number));
            } else {
                self.locations.prefetch(self.numbering.simplify(location));
                misses[left] = (at, location);
                left += 1;
            }
        }
        for &(at, location) in &misses[..left] {
            let number = self.number(timeline, location);
            resolved[at] = self.remember(queries[at], location, number);
        }
        self.misses = misses;
    }

    #[inline]
    fn remember(
        &mut self,
        query: Query,
        Location { offset, .. }: Location,
        location: LocationId,
    ) -> Resolved {
        let Query { address, scope } = query;
        self.cache[query.slot()] = Cached { address, offset, scope, location };
        Resolved { address, offset, location }
    }

    #[inline]
    pub(crate) fn number(&mut self, timeline: &Timeline, location: Location) -> LocationId {
        let location = self.numbering.simplify(location);
        LocationId(self.locations.intern(location, || self.numbering.add(timeline, location)))
    }

    /// A further number, without looking whether `location` has one. Merging joins them.
    pub(crate) fn number_anew(&mut self, location: Location) -> LocationId {
        self.numbering.locations.push(location);
        LocationId(self.numbering.locations.len() as u32 - 1)
    }

    /// A location that has the number `id`.
    #[inline]
    pub(crate) fn location(&self, id: LocationId) -> Location {
        self.numbering.locations[id.0 as usize]
    }

    /// The same for every number so far.
    pub(crate) fn locations(&self) -> &[Location] {
        &self.numbering.locations
    }

    /// How many locations it remembers.
    pub(crate) fn size(&self) -> usize {
        self.locations.len()
    }
}
