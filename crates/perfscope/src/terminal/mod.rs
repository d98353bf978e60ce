//! What commands do differently when a person is watching.

pub(crate) mod progress;
pub(crate) mod stdout;
