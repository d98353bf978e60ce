//! Count and sample with Linux perf_events.

// This crate is where the system calls and shared memory are. Each block says why it is sound.
#![allow(unsafe_code)]

mod catalogue;
mod error;
#[doc(hidden)]
pub mod kernel;
mod refusal;
#[doc(hidden)]
pub mod ring;
mod target;
mod workload;

pub use catalogue::{Catalogue, Cpus, Entry, Event, EventGroup, FunctionMiss, ParseError, Pmu, Source};
pub use error::{Error, Result};
pub use refusal::{Cause, Refusal};
pub use target::{Target, Tasks, Thread, raise_file_limit};
pub use workload::{Outcome, Stdout, Workload};
