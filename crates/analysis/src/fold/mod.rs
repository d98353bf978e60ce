//! The unordered driver: workers count chunks in any order, and their counts become a [`Profile`].

pub mod branches;
mod count;
mod counts;
mod describe;
mod empty;
mod entries;
mod frames;
mod garbage;
mod live;
mod merge;
mod trace;

use crate::error::Error;
use crate::profile::Profile;
use crate::recording::Recording;
use crate::resolve::{Grain, Sources};
use crate::trace::Itrace;
use crate::workers;
use count::Counter;
use merge::merge;

/// What a [`Profile`] tells apart. Each thing costs time and memory, so the default is functions with
/// their stacks, by thread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Detail {
    /// The most frames kept of each stack, from the innermost; 0 for no stacks.
    pub max_stack: usize,
    /// Whether inlined calls become frames.
    pub inlines: bool,
    /// Whether frames have source lines.
    pub lines: bool,
    /// Whether each address is a frame. If not, a frame's offset is that of its function.
    pub addresses: bool,
    /// Whether addresses without a symbol are told apart. If not, a binary has one such function, at 0.
    pub unnamed: bool,
    /// Whether threads of one name are told apart. If not, their ids are -1.
    pub threads: bool,
    /// Whether entries have a CPU.
    pub cpus: bool,
    /// Whether entries have a time.
    pub time: TimeDetail,
}

impl Default for Detail {
    fn default() -> Self {
        Self {
            max_stack: usize::MAX,
            inlines: true,
            lines: false,
            addresses: false,
            unnamed: true,
            threads: true,
            cpus: false,
            time: TimeDetail::None,
        }
    }
}

impl Detail {
    fn grain(&self) -> Grain {
        Grain {
            merges_functions: !self.addresses,
            sources: match (self.lines, self.inlines) {
                (true, _) => Sources::Lines,
                (false, true) => Sources::Inlines,
                (false, false) => Sources::Nothing,
            },
            merges_unnamed: !(self.addresses || self.unnamed),
            merges_garbage: false,
        }
    }
}

/// How finely entries are told apart in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeDetail {
    /// Not at all.
    None,
    /// By slices of this many nanoseconds.
    Slices(u64),
    /// To the nanosecond, so that there is an entry for each sample, in order of time.
    Exact,
}

impl Recording {
    /// Counts and names the samples.
    pub fn profile(self, detail: &Detail) -> Result<Profile, Error> {
        let mut counters = Counter::team(self.workers());
        let (context, census) = self.or_itrace(Itrace::for_profile).read(true, |context, mut batch| {
            // So entries with exact times come out nearly sorted.
            batch.chunks.sort_by_key(|chunk| chunk.first);
            workers::share(&mut counters, batch.chunks.into_iter(), |counter, chunk| {
                counter.count_chunk(context, detail, chunk)
            })
        })?;
        trace::count(&context, detail, &mut counters)?;
        counters.iter_mut().for_each(|counter| counter.settle(&context, detail));
        let profile = merge(&context, &census, detail, counters);
        workers::discard(context);
        Ok(profile)
    }
}
