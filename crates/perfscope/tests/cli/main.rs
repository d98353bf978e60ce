//! The `perfscope` command, run as a user runs it.

mod export;
mod counting;
mod record;
mod stacks;
