//! From a sample's addresses to places in binaries. Each worker has a resolver of its own.

mod call_records;
mod locations;
mod stack;

pub(crate) use call_records::full_call_records;

use perfscope_format::{CpuMode, Sample};

use crate::timeline::{BinaryIndex, Space, Task, Timeline};
use crate::unwind::Walker;
use locations::Locations;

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
    /// Where to look for its source line, given where its function starts.
    pub(crate) fn line_offset(&self, function_start: Option<u64>) -> u64 {
        self.offset.saturating_sub((self.is_return && function_start != Some(self.offset)).into())
    }
}

/// A location's number in one resolver. They count up from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct LocationId(pub(crate) u32);

/// A frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resolved {
    pub(crate) address: u64,
    pub(crate) location: LocationId,
}

/// Everything besides the address that decides a location, in one word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Scope(u32);

impl Scope {
    const KERNEL: u32 = 1;
    const RETURN: u32 = 2;
    /// No real scope is zero, so an unused slot of the cache matches nothing.
    const USED: u32 = 4;

    #[inline]
    pub(crate) fn of(task: &Task, mode: CpuMode) -> Self {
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
    pub(crate) fn returning(self) -> Self {
        Self(self.0 | Self::RETURN)
    }

    #[inline(never)]
    fn number(self, timeline: &Timeline, address: u64, locations: &mut Locations) -> u32 {
        locations.intern(self.locate(timeline, address))
    }

    #[inline]
    fn locate(self, timeline: &Timeline, address: u64) -> Location {
        let space = Space(self.0 >> 3);
        let (mapping, unknown) = match self.0 & Self::KERNEL {
            0 => (timeline.user_mapping(space, address), BinaryIndex::UNKNOWN),
            _ => (timeline.kernel_mapping(space, address), BinaryIndex::UNKNOWN_KERNEL),
        };
        let (binary, offset) =
            mapping.map_or((unknown, address), |mapping| (mapping.binary, mapping.offset_of(address)));
        Location { binary, offset, is_return: self.0 & Self::RETURN != 0 }
    }
}

const CACHE_BITS: u32 = 15;
const RECENT_TASKS: usize = 64;

pub(crate) struct Resolver {
    task: Task,
    /// By thread id. In order of time the CPUs take turns, and so do their threads.
    recent: Vec<Task>,
    /// The address, scope and location last seen at each hash.
    cache: Vec<(u64, u32, u32)>,
    locations: Locations,
    walker: Walker,
}

impl Default for Resolver {
    fn default() -> Self {
        Self {
            task: Task::default(),
            recent: vec![Task::default(); RECENT_TASKS],
            cache: vec![(0, 0, 0); 1 << CACHE_BITS],
            locations: Locations::default(),
            walker: Walker::default(),
        }
    }
}

impl Resolver {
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
        self.resolve(timeline, Scope::of(&self.task, sample.mode), sample.ip)
    }

    /// An address that comes with no mode, such as a branch's or a datum's.
    pub(crate) fn anywhere(&mut self, timeline: &Timeline, address: u64) -> Resolved {
        let in_user = timeline.user_mapping(self.task.user, address).is_some();
        // Every architecture keeps its kernel above its programs.
        let in_kernel = !in_user
            && address >> 31 != 0
            && (address >> 63 != 0
                || address >> 32 == 0 && timeline.kernel_mapping(self.task.kernel, address).is_some());
        self.resolve(
            timeline,
            Scope::of(&self.task, if in_kernel { CpuMode::Kernel } else { CpuMode::User }),
            address,
        )
    }

    #[inline(always)]
    pub(crate) fn resolve(&mut self, timeline: &Timeline, scope: Scope, address: u64) -> Resolved {
        let hash =
            (address ^ u64::from(scope.0) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
        let slot = &mut self.cache[hash as usize];
        if (slot.0, slot.1) != (address, scope.0) {
            *slot = (address, scope.0, scope.number(timeline, address, &mut self.locations));
        }
        Resolved { address, location: LocationId(slot.2) }
    }

    pub(crate) fn number(&mut self, location: Location) -> LocationId {
        LocationId(self.locations.intern(location))
    }

    #[inline]
    pub(crate) fn location(&self, id: LocationId) -> Location {
        self.locations.values[id.0 as usize]
    }

    /// Every location so far, in the order of their ids.
    pub(crate) fn locations(&self) -> &[Location] {
        &self.locations.values
    }
}
