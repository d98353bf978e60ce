//! Writers of a [`Profile`](crate::profile::Profile) in the formats that people keep, and the reader of folded text.
//!
//! ```
//! use perfscope_analysis::export::{Measure, folded, svg::FlameGraph};
//!
//! let profile = folded::read(&b"main;parse 3\nmain;print 1\n"[..])?;
//! let mut picture = Vec::new();
//! FlameGraph::of(&profile, &Measure::all(&profile)[0]).write(&mut picture)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod firefox;
pub mod folded;
mod labels;
mod measure;
pub mod page;
pub mod parquet;
pub mod perfetto;
pub mod pprof;
mod protobuf;
pub mod svg;
#[cfg(test)]
pub(crate) mod testing;
mod tree;

pub use labels::label;
pub use measure::Measure;
