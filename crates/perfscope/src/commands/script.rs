//! `perfscope script`: every sample as text.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use perfscope_analysis::{FieldChoice, ScriptOptions};
use perfscope_format::RecordType;

use crate::header::{self, HeaderArgs};
use crate::options::input::SourceArgs;
use crate::options::trace::TraceViewArgs;
use crate::terminal::{progress, stdout};

/// Print every sample in order of time, as perf script does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perfscope script | inferno-collapse-perf
  perfscope script -G -F comm,tid,time,ip,sym
  perfscope record -o - -- make | perfscope script -F +srcline")]
pub(crate) struct Args {
    /// The fields to print, such as comm,tid,ip,sym; or changes to the default ones, such as +pid,-period
    #[arg(short = 'F', long, value_name = "FIELDS", allow_hyphen_values = true)]
    fields: Vec<FieldChoice>,
    /// Print one line a sample, without its stack
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,
    /// Print source files with their folders
    #[arg(long)]
    full_source_path: bool,
    /// Also print mappings
    #[arg(long)]
    show_mmap_events: bool,
    /// Also print forks, exits and new names
    #[arg(long)]
    show_task_events: bool,
    /// Also print context switches
    #[arg(long)]
    show_switch_events: bool,
    /// Also print where records were lost
    #[arg(long)]
    show_lost_events: bool,
    #[command(flatten)]
    view: TraceViewArgs,
    #[command(flatten)]
    header: HeaderArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    fn options(&self) -> ScriptOptions {
        let mut options = ScriptOptions::default();
        options.fields = self.fields.clone();
        options.max_stack = if self.hide_call_graph { 0 } else { self.source.names.max_stack() };
        options.inlines = self.source.names.inlines();
        options.nanoseconds = self.ns;
        self.view.amend(&mut options);
        options.full_source_paths = self.full_source_path;
        let records: [(bool, &[RecordType]); 4] = [
            (self.show_mmap_events, &[RecordType::MMAP, RecordType::MMAP2]),
            (self.show_task_events, &[RecordType::COMM, RecordType::FORK, RecordType::EXIT]),
            (self.show_switch_events, &[RecordType::SWITCH, RecordType::SWITCH_CPU_WIDE]),
            (self.show_lost_events, &[RecordType::LOST]),
        ];
        options.records =
            records.into_iter().filter(|(shown, _)| *shown).flat_map(|(_, kinds)| kinds).copied().collect();
        options
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (input, recording) =
        (&args.source.input, args.view.apply(&args.source.trace, args.source.recording()?)?);
    let mut out = stdout::LongText::default();
    if args.header.is_wanted() {
        header::write(recording.metadata(), args.source.addresses.policy()?, &mut out)?;
    }
    if args.header.header_only {
        input.warn_of(recording.damage())?;
    } else {
        let watched = recording.progress();
        let print = || recording.script(&args.options(), &mut out);
        // Text that scrolls by shows progress enough.
        let trust = if io::stdout().is_terminal() { print() } else { progress::showing(watched, print) };
        input.conclude(&trust.map_err(|error| input.blame(error))?)?;
    }
    Ok(ExitCode::SUCCESS)
}
