//! From records to profiles, text and the trust summary.

mod branches;
mod division;
mod grain;
mod recorder;
mod timeline;
mod trust;
