//! `perfscope version`, which programs that drive perf run first.

use std::io::{self, Write};
use std::process::ExitCode;

/// Print the version
#[derive(clap::Args)]
#[command(after_help = "Example:\n  perfscope version")]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "perfscope version {}", env!("CARGO_PKG_VERSION"))?;
    Ok(ExitCode::SUCCESS)
}
