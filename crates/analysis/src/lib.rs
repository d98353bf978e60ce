//! Turn perf.data recordings into profiles, ordered samples and exports.

pub mod export;
pub mod names;
pub mod profile;
pub mod trust;
