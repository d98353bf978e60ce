//! Flags that several commands share.

pub(crate) mod addresses;
pub(crate) mod cgroup;
pub(crate) mod events;
pub(crate) mod filter;
pub(crate) mod input;
pub(crate) mod names;
pub(crate) mod target;
pub(crate) mod trace;
