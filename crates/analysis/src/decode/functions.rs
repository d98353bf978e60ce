//! The function that an address lies in, for following calls.

use rustc_hash::FxHashMap;

use crate::interner::Interner;
use crate::recording::Context;
use crate::timeline::{BinaryIndex, Space, Task};
use crate::trace::Pt;

/// Addresses are kept by address space, so the cache is emptied when it has this many.
const MOST_CACHED: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) binary: BinaryIndex,
    pub(crate) offset: u64,
    /// The number of its function's name. The parts that a compiler splits off have the same.
    pub(crate) name: Option<u32>,
    /// Whether a function starts here.
    pub(crate) is_entry: bool,
}

impl Place {
    /// Code without symbols counts as one function for each binary.
    pub(crate) fn shares_function(self, other: Self) -> bool {
        (self.binary, self.name) == (other.binary, other.name)
    }
}

pub(crate) struct Functions<'a> {
    context: &'a Context,
    pt: &'a Pt,
    task: Task,
    places: FxHashMap<(Space, u64), Place>,
    names: Interner<String>,
}

impl<'a> Functions<'a> {
    pub(crate) fn new(context: &'a Context, pt: &'a Pt) -> Self {
        Self { context, pt, task: Task::default(), places: FxHashMap::default(), names: Interner::default() }
    }

    #[inline]
    pub(crate) fn enter(&mut self, pid: i32, tid: i32, moment: u64) -> &Task {
        if (self.task.pid, self.task.tid) != (pid, tid) || !self.task.valid.contains(&moment) {
            self.task = self.context.timeline.task(pid, tid, moment);
        }
        &self.task
    }

    /// The name as the linker spells it.
    pub(crate) fn name(&self, place: Place) -> Option<&str> {
        Some(&self.names[place.name?])
    }

    #[inline]
    pub(crate) fn at(&mut self, address: u64) -> Place {
        let space = if address >= self.pt.settings.kernel_start { self.task.kernel } else { self.task.user };
        if let Some(&place) = self.places.get(&(space, address)) {
            return place;
        }
        if self.places.len() == MOST_CACHED {
            self.places.clear();
        }
        let place = self.look_up(address);
        self.places.insert((space, address), place);
        place
    }

    fn look_up(&mut self, address: u64) -> Place {
        let mapping = self.pt.mapping(&self.context.timeline, &self.task, address);
        let (binary, offset) =
            mapping.map_or((BinaryIndex::UNKNOWN, address), |at| (at.binary, at.offset_of(address)));
        let names = self.context.names_of(binary);
        let Some(symbol) = names.symbol(offset) else {
            return Place { binary, offset, name: None, is_entry: false };
        };
        let whole = symbol.name.split_once(".cold").map(|(whole, _)| whole);
        let name = Some(self.names.intern(whole.unwrap_or(symbol.name).to_owned()));
        Place { binary, offset, name, is_entry: symbol.start == offset && whole.is_none() }
    }
}
