//! What is to be made of a recording's Intel PT trace.

use super::Recording;
use crate::error::Error;
use crate::trace::{Itrace, is_pt};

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
