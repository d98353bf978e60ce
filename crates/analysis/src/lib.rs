//! Turn perf.data recordings into profiles, ordered samples and exports.
//!
//! Open a [`Recording`], then count it into a [`profile::Profile`] or print its samples in order.

pub mod addresses;
pub mod annotate;
pub mod diff;
mod error;
pub mod export;
mod filter;
mod fold;
mod interner;
pub mod names;
pub mod profile;
mod recording;
pub mod redact;
mod resolve;
mod script;
mod stream;
pub mod table;
mod timeline;
mod trace;
pub mod trust;
pub mod unwind;
mod workers;

pub use error::Error;
pub use filter::{Filter, Times};
pub use fold::{Detail, TimeDetail, branches};
pub use recording::{Census, EventCensus, Progress, Recording};
pub use script::{FieldChoice, ScriptOptions};
pub use trace::{Branches, Errors, Itrace, ItraceError, Period};
