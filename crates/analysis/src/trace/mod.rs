//! The Intel PT traces of a recording: where they are, how they were made, who ran when, and what to make of them.
//! `decode` follows them.

mod collect;
mod events;
mod itrace;
mod problems;
mod rings;
mod schedule;
mod settings;

pub(crate) use collect::Collected;
pub(crate) use events::{BRANCHES, Kind, SYNTHETIC};
pub use itrace::{Branches, Errors, Itrace, ItraceError, Period};
pub(crate) use problems::perf_error;
pub(crate) use rings::Ring;
pub(crate) use schedule::Runner;
pub(crate) use settings::TscClock;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use perfscope_format::{Event, Metadata};

use crate::error::Error;
use crate::names::Names;
use crate::timeline::{Mapping, Task, Timeline};
use crate::trust::{Finding, Trust};
use crate::workers::lock;
use events::Events;
use problems::Problems;
use settings::Settings;

/// Whether `event` is Intel PT, which has a trace in place of samples.
pub(crate) fn is_pt(event: &Event) -> bool {
    event.name.as_ref().is_some_and(|name| name.starts_with("intel_pt/"))
}

/// The hardware traces of a recording, and what came of decoding them.
#[derive(Default)]
pub(crate) struct Traces {
    /// What to make of them. The default is nothing.
    pub(crate) itrace: Itrace,
    pub(crate) pt: Option<Pt>,
    /// What is known to be amiss before decoding.
    findings: Vec<Finding>,
    problems: Mutex<Problems>,
    pub(crate) samples: AtomicU64,
}

pub(crate) struct Pt {
    pub(crate) settings: Settings,
    pub(crate) rings: Vec<Ring>,
    pub(crate) events: Events,
}

impl Pt {
    pub(crate) fn mapping(&self, timeline: &Timeline, task: &Task, address: u64) -> Option<Mapping> {
        if address >= self.settings.kernel_start {
            timeline.kernel_mapping(task.kernel, address).copied()
        } else {
            timeline.user_mapping(task.user, address).copied()
        }
    }
}

impl Traces {
    pub(crate) fn has_pt(&self) -> bool {
        self.pt.is_some()
    }

    /// Prepares to decode, and adds an event to `metadata` for each kind of sample that will be made.
    pub(crate) fn new(collected: Collected, itrace: &Itrace, metadata: &mut Metadata) -> Result<Self, Error> {
        let mut traces = Self { itrace: itrace.clone(), ..Self::default() };
        if !collected.has_data() || !itrace.makes_anything() {
            return Ok(traces);
        }
        match Settings::read(&collected, metadata, itrace.timeless) {
            Err(finding) => traces.findings.push(finding),
            Ok(settings) => {
                traces.findings = problems::foreseen(&settings, &collected);
                let rings = rings::assemble(collected, &settings).map_err(Error::Read)?;
                traces.pt = Some(Pt { events: Events::add(itrace, &settings, metadata), settings, rings });
            }
        }
        Ok(traces)
    }

    pub(crate) fn gives_stacks(&self) -> bool {
        self.pt.is_some() && self.itrace.calls > 0
    }

    pub(crate) fn amend(&self, timeline: &Timeline, names: &Names, trust: &mut Trust) {
        trust.samples = trust.samples.saturating_add(self.samples.load(Relaxed));
        trust.findings.extend(self.findings.iter().cloned());
        trust.findings.extend(self.pt.iter().flat_map(|pt| self.problems().findings(pt, timeline, names)));
    }

    pub(crate) fn problems(&self) -> MutexGuard<'_, Problems> {
        lock(&self.problems)
    }
}
