//! One module a command. Each has an `Args` for its flags and a `run` that returns the exit status.

mod export;
mod pt;
mod record;
mod version;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Export(export::Args),
    Pt(pt::Args),
    Record(Box<record::Args>),
    Version(version::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Export(args) => export::run(args),
            Self::Pt(args) => pt::run(args),
            Self::Record(args) => record::run(*args),
            Self::Version(args) => version::run(args),
        }
    }
}
