//! Read and write perf.data of any version, byte order or architecture.

#![forbid(unsafe_code)]

mod attr;
mod bytes;

pub use attr::{Attr, AttrFlags, BranchSampleType, EventType, ReadFormat, SampleType};
pub use bytes::{Endian, Words};
