//! Intel PT in a recording: from AUXTRACE records to samples, exact counts and a timeline of calls.
//!
//! | File | Job |
//! | --- | --- |
//! | `collect`, `settings`, `rings`, `schedule` | find the traces, how they were made, and who ran when |
//! | `memory` | show the decoder the code of whoever runs |
//! | `path`, `paths` | decode the rings piece by piece, on any core |
//! | `sampler`, `calls`, `functions`, `sample` | make samples of the path, with call stacks |
//! | `count`, `inject`, `timeline` | turn them into a profile, a recording or Perfetto slices |
//! | `problems` | say what could not be decoded |

mod calls;
mod collect;
mod count;
mod events;
mod functions;
mod inject;
mod itrace;
mod memory;
mod path;
mod paths;
mod problems;
mod rings;
mod sample;
mod sampler;
mod schedule;
mod settings;
#[cfg(test)]
mod tests;
mod timeline;

pub(crate) use collect::Collected;
pub(crate) use count::{count, share_samples};
pub(crate) use events::SYNTHETIC;
pub use itrace::{Branches, Errors, Itrace, ItraceError, Period};
pub(crate) use problems::perf_error;
pub(crate) use sample::{Flags, Made, MadeList, Transfer};
pub(crate) use sampler::Sampler;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use perfscope_format::{Event, Metadata};

use crate::error::Error;
use crate::recording::{Context, Recording};
use crate::trust::{Finding, Trust};
use events::Events;
use problems::Problems;
use rings::Ring;
use settings::Settings;

impl Recording {
    /// Sets what to make of an Intel PT trace. Without this, each use has the default that perf has for it.
    pub fn with_itrace(mut self, itrace: Itrace) -> Self {
        self.itrace = Some(itrace);
        self
    }

    pub(crate) fn or_itrace(mut self, default: fn() -> Itrace) -> Self {
        self.itrace.get_or_insert_with(default);
        self
    }

    /// For an analysis that reads recorded branch stacks only.
    pub(crate) fn refuse_itrace(&self) -> Result<(), Error> {
        if self.itrace.as_ref().is_some_and(Itrace::makes_anything) && self.has_trace() {
            let remedy =
                "first run `perfscope inject --itrace=i2003il32 --strip -o FILE`, and read that file";
            return Err(Error::Request(format!("paths are not counted straight from a trace; {remedy}")));
        }
        Ok(())
    }

    /// Whether it was recorded with Intel PT, and the trace is not to be ignored.
    pub fn has_trace(&self) -> bool {
        self.metadata().events.iter().any(is_pt) && self.itrace.as_ref().is_none_or(Itrace::makes_anything)
    }

    /// Whether the samples that a profile makes of its trace will have call stacks.
    pub fn has_traced_stacks(&self) -> bool {
        self.has_trace() && self.itrace.as_ref().is_none_or(|itrace| itrace.calls > 0)
    }
}

/// Whether `event` is Intel PT, which has a trace in place of samples.
pub(crate) fn is_pt(event: &Event) -> bool {
    event.name.as_ref().is_some_and(|name| name.starts_with("intel_pt/"))
}

/// The hardware traces of a recording, and what came of decoding them.
#[derive(Default)]
pub(crate) struct Traces {
    /// What to make of them. The default is nothing.
    itrace: Itrace,
    pt: Option<Pt>,
    /// What is known to be amiss before decoding.
    findings: Vec<Finding>,
    problems: Mutex<Problems>,
    samples: AtomicU64,
}

struct Pt {
    settings: Settings,
    rings: Vec<Ring>,
    events: Events,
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

    /// Adds the samples that were made, and what could not be decoded.
    pub(crate) fn amend(&self, context: &Context, trust: &mut Trust) {
        trust.samples = trust.samples.saturating_add(self.samples.load(Relaxed));
        trust.findings.extend(self.findings.iter().cloned().chain(self.problems().findings(context)));
    }

    fn problems(&self) -> MutexGuard<'_, Problems> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
