//! Chooses what to count and where.

use std::path::PathBuf;

use super::{Counters, opener};
use crate::kernel::{KernelRef, LINUX};
use crate::{Catalogue, Error, Event, EventGroup, Result, Target};

const REOPENINGS: usize = 5;

/// Opens [`Counters`] or a [`Sampler`](crate::Sampler) on something other than the calling thread.
///
/// ```
/// use perfscope_events::{Builder, Target, Tasks};
///
/// // Every thread of this process, and any that they start.
/// let process = Target::new(Tasks::Processes(vec![std::process::id()]));
/// let mut counters = Builder::new("task-clock")?.target(process).inherit(true).open()?;
/// let (_, readings) = counters.measure(|| std::thread::spawn(|| vec![1; 1 << 20]).join())?;
/// println!("{readings}");
/// # Ok::<(), perfscope_events::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    pub(crate) kernel: KernelRef,
    pub(super) groups: Vec<EventGroup>,
    pub(super) inherit: bool,
    pub(super) target: Option<Target>,
    pub(super) cgroup: Option<PathBuf>,
}

impl Builder {
    /// Starts from a list of events in the syntax of [`Catalogue::parse`].
    pub fn new(list: &str) -> Result<Self> {
        Ok(Self::from_groups(Catalogue::new().parse(list)?))
    }

    /// Starts from events that are already parsed, or built by hand.
    pub fn from_groups(groups: Vec<EventGroup>) -> Self {
        Self { kernel: LINUX, groups, inherit: false, target: None, cgroup: None }
    }

    /// Measures these processes, threads or CPUs. A [workload](crate::Tasks::Workload) starts counting at its `exec`.
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Measures the members of the cgroup whose folder this is, on every CPU or on those of the target.
    pub fn cgroup(self, folder: impl Into<PathBuf>) -> Self {
        Self { cgroup: Some(folder.into()), ..self }
    }

    /// Whether threads and processes that are started later are counted too. They are not by default.
    pub fn inherit(self, inherit: bool) -> Self {
        Self { inherit, ..self }
    }

    /// Opens the counters, switched off.
    ///
    /// # Errors
    /// A target that does not exist or is another user's, or a term that only sampling uses. An event that is
    /// unsupported or denied is no error: its [`Reading`](crate::Reading) says so.
    pub fn open(self) -> Result<Counters> {
        if let Some(event) = self.events().find(|event| event.attr.sample_period != 0) {
            return Err(Error::Invalid(format!("{}: a period or frequency is for sampling", event.name)));
        }
        self.open_any()
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.groups.iter().flat_map(|group| &group.events)
    }

    pub(super) fn open_any(self) -> Result<Counters> {
        if let Some((event, (term, _))) = self.events().find_map(|e| Some((e, e.recorder_terms.first()?))) {
            return Err(Error::Invalid(format!("{}: the term '{term}' is only for recording", event.name)));
        }
        // A thread that starts while a group is half open inherits that half, and makes the group unreadable.
        let mut counters = opener::open(&self)?;
        for _ in 0..REOPENINGS {
            if !self.inherit
                || counters.read().is_ok() && !counters.rows.iter().any(|row| row.may_miss_threads)
            {
                break;
            }
            drop(counters);
            counters = opener::open(&self)?;
        }
        Ok(counters)
    }
}
