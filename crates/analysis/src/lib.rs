//! Turn perf.data recordings into profiles, ordered samples and exports.
//!
//! Open a `Recording`, then count it into a `Profile` or print its samples in order.
//!
//! **This crate is a part of the `perfscope` command, and promises nothing.** Any release may change any item, so
//! none is listed. To embed perfscope, use `perfscope-events`, `perfscope-format` or `perfscope-pt`.

#![cfg_attr(doc, doc(hidden))]

pub mod addresses;
pub mod annotate;
mod chain_survey;
mod decode;
pub mod diff;
mod error;
mod escape;
pub mod export;
mod filter;
mod fold;
mod hash;
mod inject;
mod interner;
mod name_collector;
pub mod names;
mod prefetch;
pub mod profile;
mod quantity;
mod recording;
pub mod redact;
mod resolve;
mod script;
mod stream;
pub mod table;
mod text;
mod timeline;
mod trace;
pub mod trust;
pub mod unwind;
mod workers;

pub use error::Error;
pub use escape::printable;
pub use filter::{Filter, Times};
pub use fold::{Detail, TimeDetail, branches};
pub use name_collector::NameCollector;
pub use quantity::quantity;
pub use recording::{Census, EventCensus, Progress, Recording};
pub use script::{FieldChoice, ScriptOptions};
pub use trace::{Branches, Errors, Itrace, ItraceError, Period};
