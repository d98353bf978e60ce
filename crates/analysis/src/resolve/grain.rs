//! Which addresses share a number. The fewer are told apart, the more of the work stays in the CPU's cache.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Location;
use crate::names::{BinaryNames, Names};
use crate::timeline::{BinaryIndex, Timeline};

/// What a resolver need not tell apart. By default each place in a binary has a number of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Grain {
    /// The addresses of one function. That takes names which will not change.
    pub(crate) merges_functions: bool,
    /// Whether those still differ in a binary that has inlines or lines.
    pub(crate) keeps_sources: bool,
    /// The addresses that no mapping holds and, with `merges_functions`, a binary's without a name.
    pub(crate) merges_unnamed: bool,
}

/// A symbol's start and the place of its name, or `None` for all addresses without one.
type FunctionKey = (BinaryIndex, Option<(u64, usize)>);

/// Gives out the numbers.
#[derive(Default)]
pub(super) struct Numbering {
    pub(super) grain: Grain,
    pub(super) names: Option<Arc<Names>>,
    /// For each number, the lowest location seen. So their order does not depend on which came first.
    pub(super) locations: Vec<Location>,
    functions: FxHashMap<FunctionKey, u32>,
    /// The names of each binary so far, unless its addresses stay apart.
    binaries: FxHashMap<BinaryIndex, Option<Arc<BinaryNames>>>,
}

impl Numbering {
    /// Code without frame pointers fills stacks with garbage, which this keeps out of every table.
    #[inline]
    pub(super) fn simplify(&self, location: Location) -> Location {
        let is_unmapped = matches!(location.binary, BinaryIndex::UNKNOWN | BinaryIndex::UNKNOWN_KERNEL);
        if is_unmapped && self.grain.merges_unnamed {
            return Location { binary: location.binary, ..Location::default() };
        }
        location
    }

    /// The number of a location that has none yet.
    #[inline(never)]
    pub(super) fn add(&mut self, timeline: &Timeline, location: Location) -> u32 {
        let new = self.locations.len() as u32;
        let number =
            self.function(timeline, location).map_or(new, |key| *self.functions.entry(key).or_insert(new));
        match self.locations.get_mut(number as usize) {
            Some(lowest) => *lowest = location.min(*lowest),
            None => self.locations.push(location),
        }
        number
    }

    fn function(
        &mut self,
        timeline: &Timeline,
        Location { binary, offset, .. }: Location,
    ) -> Option<FunctionKey> {
        let all = self.names.as_ref().filter(|_| self.grain.merges_functions)?;
        let look_up = || {
            Some(all.of(timeline.binary(binary)))
                .filter(|names| !(self.grain.keeps_sources && names.has_source()))
        };
        let symbol = self.binaries.entry(binary).or_insert_with(look_up).as_ref()?.symbol(offset);
        let symbol = symbol.map(|symbol| (symbol.start, symbol.name.as_ptr().addr()));
        (symbol.is_some() || self.grain.merges_unnamed).then_some((binary, symbol))
    }
}
