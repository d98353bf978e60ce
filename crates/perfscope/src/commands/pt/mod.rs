//! `perfscope pt`: raw Intel PT traces, outside a perf.data file.

mod decode;
mod dump;
mod image;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use perfscope_pt::{Config, Cpu};

/// Decode a raw Intel PT trace
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perfscope pt decode trace.pt --image /bin/ls:4000:15000:555555558000
  perfscope pt dump trace.pt

For a recording, use `perfscope script --itrace` or `perfscope report --itrace`.")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Decode(decode::Args),
    Dump(dump::Args),
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Decode(args) => decode::run(args),
        Command::Dump(args) => dump::run(args),
    }
}

#[derive(clap::Args)]
struct TraceArgs {
    /// The file of packets, or - for standard input
    trace: PathBuf,

    /// The processor that made the trace, for its errata, such as 6/85/4 or 6/0x55
    #[arg(long, value_name = "FAMILY/MODEL[/STEPPING]", value_parser = parse_cpu)]
    cpu: Option<Cpu>,
}

impl TraceArgs {
    fn open(&self) -> anyhow::Result<Box<dyn Read + Send>> {
        if self.trace.as_os_str() == "-" {
            return Ok(Box::new(io::stdin()));
        }
        Ok(Box::new(File::open(&self.trace).with_context(|| self.cannot_read())?))
    }

    fn cannot_read(&self) -> String {
        format!("cannot read the trace {:?}", self.trace)
    }

    fn config(&self) -> Config {
        let mut config = Config::default();
        config.cpu = self.cpu;
        config
    }
}

fn parse_cpu(text: &str) -> Result<Cpu, &'static str> {
    let number = |part: &str| match part.strip_prefix("0x") {
        Some(digits) => u16::from_str_radix(digits, 16).ok(),
        None => part.parse().ok(),
    };
    match text.split('/').map(number).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[family, model @ ..=255] | &[family, model @ ..=255, _]) => Ok(Cpu::new(family, model as u8)),
        _ => Err("expected the numbers of /proc/cpuinfo, such as 6/85/4; write hexadecimal ones with 0x"),
    }
}
