//! The `perfscope` command: arguments, tables, terminal views and wiring.

mod commands;
mod header;
mod options;
mod output;
mod signals;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Count, record and analyse with Linux perf_events.
#[derive(Parser)]
#[command(name = "perfscope", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let status = match Cli::parse_from(commands::with_equals(std::env::args_os().collect())).command.run() {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "perfscope: {error:#}");
            ExitCode::FAILURE
        }
    };
    terminal::pager::finish().map_or(ExitCode::FAILURE, |()| status)
}

/// A reader such as `head` has seen enough, which is no fault.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|e| e.kind() == io::ErrorKind::BrokenPipe)
}
