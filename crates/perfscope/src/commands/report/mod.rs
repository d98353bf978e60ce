//! `perfscope report`: where the samples fell.

mod branches;
mod browser;
mod graph_style;
mod graph_text;
mod json;
mod live;
mod plan;
mod stats;
mod text;

pub(crate) use live::Live;
pub(crate) use plan::percent;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::ensure;
use perfscope_analysis::Filter;
use perfscope_analysis::profile::Profile;
use perfscope_analysis::table::Key;
use perfscope_analysis::trust::Trust;
use perfscope_format::SampleType;

use crate::csv;
use crate::header::{self, HeaderArgs};
use crate::options::input::{Opened, SourceArgs};
use crate::terminal::{can_draw, progress, stdout};
use graph_style::GraphStyle;
use plan::Plan;

/// Show where the samples of a recording fell
#[derive(Default, clap::Args)]
#[command(mut_arg("dsos", |flag| flag.short('d')))]
#[command(after_help = "Examples:
  perfscope report --stdio
  perfscope report --no-children -g none --sort dso,symbol
  perfscope report -g folded,0,caller --comms make --percent-limit 1
  perfscope report --json | jq '.events[0].rows[0]'")]
pub(crate) struct Args {
    /// Print text, even on a terminal
    #[arg(long)]
    stdio: bool,
    /// Print JSON
    #[arg(long, conflicts_with_all = ["header", "header_only", "field_separator", "group", "quiet"])]
    json: bool,
    /// Only count the records of each type
    #[arg(long, alias = "stat")]
    #[arg(conflicts_with_all = ["sort", "fields", "call_graph", "percent_limit", "field_separator", "branch_stack", "total_cycles"])]
    stats: bool,
    /// What tells rows apart: comm, pid, tgid, cpu, time, dso, symbol, srcline, srcfile [default: comm,dso,symbol]
    #[arg(short, long, value_name = "KEYS")]
    sort: Option<String>,
    /// The columns: any keys, and overhead, overhead_children, overhead_sys, overhead_us, sample, period
    #[arg(short = 'F', long, value_name = "COLUMNS")]
    fields: Option<String>,
    /// Show each row's number of samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Show the sum of each row's periods
    #[arg(long)]
    show_total_period: bool,
    /// Give callers the cost of what they call (the default if there are stacks)
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count each sample only where it fell
    #[arg(long)]
    no_children: bool,
    /// How to show stacks: graph, flat, folded or none; a threshold in percent; caller or callee; percent,
    /// period or count [default: graph,0.5]
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "graph")]
    call_graph: Option<GraphStyle>,
    /// Start stacks at the outermost caller, as -g caller does
    #[arg(short = 'G', long)]
    inverted: bool,
    /// Leave out rows and branches below this percentage
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// Show events side by side: those of each group (the default), or all if there is no group
    #[arg(long, overrides_with = "no_group")]
    group: bool,
    /// Give each event a table of its own
    #[arg(long)]
    no_group: bool,
    /// Put this between cells, in place of padding
    #[arg(short = 't', long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Leave out the lines that start with #
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    header: HeaderArgs,
    #[command(flatten)]
    branches: branches::BranchArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    fn separator(&self) -> Option<&str> {
        self.field_separator.as_deref().map(csv::separator)
    }

    /// Whether a person is there, and has asked for nothing that only text can give.
    fn is_interactive(&self) -> bool {
        let wants_text = self.stdio
            || self.json
            || self.quiet
            || self.field_separator.is_some()
            || self.header.is_wanted();
        !wants_text && can_draw() && io::stdin().is_terminal() && io::stdout().is_terminal()
    }
}

pub(crate) fn percentage(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).ok_or("give a number from 0 to 100")
}

pub(crate) fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    // In JSON each event has its own rows.
    args.no_group |= args.json;
    let mut out = BufWriter::with_capacity(1 << 16, stdout::LongText::default());
    let trust = report(&args, &mut out)?;
    out.flush()?;
    trust.map_or(Ok(()), |trust| args.source.input.conclude(&trust))?;
    Ok(ExitCode::SUCCESS)
}

fn report(args: &Args, out: &mut impl Write) -> anyhow::Result<Option<Trust>> {
    let source = &args.source;
    let recording = match source.open()? {
        Opened::Recording(recording) => *recording,
        Opened::Folded(profile) => {
            ensure!(
                !args.stats && !args.header.is_wanted(),
                "folded stacks have no header and no records; leave out --stats and --header"
            );
            ensure!(!args.branches.are_given(), "folded stacks have no branch records; record with -b");
            let plan = Plan::new(args, true)?;
            let has_key = |key: &Key| matches!(key, Key::Comm | Key::Dso | Key::Symbol);
            ensure!(
                plan.keys().iter().all(has_key),
                "folded stacks hold only names; sort by symbol, or read the recording"
            );
            return show(args, &plan, *profile, out).map(Some);
        }
    };
    if args.header.is_wanted() {
        header::write(recording.metadata(), args.source.addresses.policy()?, out)?;
    }
    if args.header.header_only {
        return source.input.warn_of(recording.damage()).map(|()| None);
    }
    if args.stats {
        ensure!(
            source.filter.filter() == Filter::default(),
            "--stats counts every record; leave out the filters"
        );
        let (mut metadata, census, trust) = progress::showing(recording.progress(), || recording.census())
            .map_err(|error| source.input.blame(error))?;
        source.input.check(&trust)?;
        let addresses = source.addresses.policy()?;
        for name in metadata.events.iter_mut().filter_map(|event| event.name.as_mut()) {
            *name = addresses.conceal_in(name).into();
        }
        if args.json {
            stats::write_json(&metadata, &census, &trust, out)
        } else {
            stats::write(&metadata, &census, out)
        }?;
        return Ok(Some(trust));
    }

    if branches::are_wanted(args, recording.metadata()) {
        return branches::report(args, recording, out).map(Some);
    }
    let has = |field| recording.metadata().events.iter().any(|event| event.attr.sample_type.contains(field));
    let has_stacks = has(SampleType::CALLCHAIN) || recording.has_traced_stacks();
    let plan = Plan::new(args, has_stacks)?;
    ensure!(
        has(SampleType::CPU) || !plan.keys().contains(&Key::Cpu),
        "the samples do not say which CPU they ran on; record with --sample-cpu to sort by it"
    );
    ensure!(
        has(SampleType::TIME) || !plan.keys().contains(&Key::Time),
        "the samples have no times; record with -T to sort by them"
    );
    let wants_stacks = args.call_graph.is_some_and(|style| style.shape != graph_style::Shape::None);
    ensure!(
        has_stacks || !wants_stacks,
        "-g needs call stacks, and the recording has none; record with -g or --call-graph"
    );
    let profile = source
        .count(recording, &if args.is_interactive() { browser::detail(&plan) } else { plan.detail() })?;
    show(args, &plan, profile, out).map(Some)
}

fn show(args: &Args, plan: &Plan, mut profile: Profile, out: &mut impl Write) -> anyhow::Result<Trust> {
    if args.json {
        json::write(plan, &profile, out)?;
    } else if args.is_interactive() && !profile.entries.is_empty() {
        browser::browse(plan, &profile)?;
    } else {
        let (filter, separator) = (&args.source.filter.filter(), args.separator());
        text::Text { plan, filter, separator, quiet: args.quiet }.write(&profile, out)?;
    }
    let trust = std::mem::take(&mut profile.trust);
    // Freeing a large profile name by name only delays the exit.
    std::mem::forget(profile);
    Ok(trust)
}
