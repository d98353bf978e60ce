//! One module a command. Each has an `Args` for its flags and a `run` that returns the exit status.

mod version;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Version(version::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Version(args) => version::run(args),
        }
    }
}
