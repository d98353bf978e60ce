//! Without frame pointers, most stacks end in words that are no addresses. Each is a row, as in perf, until there
//! are so many that they would fill memory. Then they are one.

use std::sync::Mutex;

use rustc_hash::FxHashSet;

use crate::hash::scramble;
use crate::resolve::Location;
use crate::trust::Finding;
use crate::workers::lock;

/// What they are called together.
pub(super) const NAME: &str = "[unmapped callers]";

const MOST: usize = 500_000;
/// The workers pool one in this many, chosen by hash. So the verdict does not depend on who met which.
const ONE_IN: u64 = 256;

#[derive(Default)]
pub(super) struct Garbage(Mutex<FxHashSet<u64>>);

impl Garbage {
    /// Counts in `locations`, and says whether there is too much by now.
    pub(super) fn add(&self, locations: &[Location]) -> bool {
        let garbage = locations.iter().filter(|at| at.is_garbage()).map(|at| at.offset);
        let mut pooled = lock(&self.0);
        pooled.extend(garbage.filter(|&address| scramble(address) < u64::MAX / ONE_IN));
        pooled.len() > MOST / ONE_IN as usize
    }
}

pub(super) fn finding() -> Finding {
    Finding::new(
        "merged_unmapped_callers",
        format!(
            "About {MOST} or more different callers lie in no mapping, so they are shown as one, {NAME}."
        ),
        "Record with --call-graph auto, which leaves none. To see each, choose fewer samples with --time, or use `script`.",
    )
}
