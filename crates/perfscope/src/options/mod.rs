//! Flags that several commands share.

pub(crate) mod target;
