//! `perfscope annotate`: the hottest functions, line by line.

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use perfscope_analysis::addresses::StandIn;
use perfscope_analysis::annotate::{Line, Listing, Place};
use perfscope_analysis::profile::{EventId, FunctionId, Profile};
use perfscope_analysis::table::{Column, Figure, Key, Table};
use perfscope_analysis::{Detail, printable};
use perfscope_format::wording::counted;

use super::report::{percent, percentage};
use crate::options::input::SourceArgs;
use crate::terminal::stdout;

/// Show the source and the instructions of functions, with the share of each line
#[derive(clap::Args)]
#[command(mut_arg("dsos", |flag| flag.short('d')))]
#[command(after_help = "Examples:\n  perfscope annotate\n  perfscope annotate --no-source parse_line")]
pub(crate) struct Args {
    /// The function [default: each that has 1% of the samples]
    #[arg(value_name = "FUNCTION")]
    function: Option<String>,
    /// The same as FUNCTION
    #[arg(short, long, value_name = "FUNCTION", conflicts_with = "function")]
    symbol: Option<String>,
    /// Only functions that have this percentage of the samples
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// Show instructions only
    #[arg(long)]
    no_source: bool,
    /// Print text (always so; `report` has the interactive view)
    #[arg(long, alias = "stdio2")]
    stdio: bool,
    #[command(flatten)]
    source: SourceArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut detail = Detail::default();
    (detail.max_stack, detail.inlines, detail.threads, detail.addresses) = (0, false, false, true);
    let mut profile = args.source.count(args.source.recording()?, &detail)?;
    let wanted = args.function.as_ref().or(args.symbol.as_ref());
    let is_wanted = |function: FunctionId| {
        profile[function].name.as_ref().is_some_and(|name| wanted.is_none_or(|wanted| wanted == name))
    };
    let limit = args.percent_limit.unwrap_or(if wanted.is_some() { 0.0 } else { 1.0 });

    let mut out = BufWriter::new(stdout::LongText::default());
    let (mut findings, mut shown) = (Vec::new(), 0);
    for event in (0..profile.events.len() as u32).map(EventId) {
        let mut table = Table::new(&profile, &[event], &[Key::Symbol], false);
        table.retain(|totals| percent(totals[0].period, profile[event].unfiltered.1) >= limit);
        table.sort(&[Column::Figure(Figure::Overhead), Column::Key(Key::Symbol)]);
        for function in
            table.rows().iter().filter_map(|row| table.function(row)).filter(|&function| is_wanted(function))
        {
            let mut listing = profile.annotate(event, function);
            listing.lines.retain(|line| !args.no_source || matches!(line.place, Place::Instruction(_)));
            writeln!(out, "{}\n", title(&profile, event, function, &listing))?;
            let period = totals(&listing).1;
            listing.lines.iter().try_for_each(|line| writeln!(out, "{}", text(line, period)))?;
            writeln!(out)?;
            findings.extend(listing.findings);
            shown += 1;
        }
    }
    out.flush()?;
    if let Some(wanted) = wanted.filter(|_| shown == 0) {
        let has_samples = profile.entries.iter().any(|entry| is_wanted(profile[entry.leaf].function));
        ensure!(
            !has_samples,
            "{} has less than {limit}% of the samples; lower --percent-limit",
            printable(wanted)
        );
        let names = profile.functions.iter().filter_map(|function| function.name.clone());
        let nearest = perfscope_events::nearest(wanted, names).join(", ");
        let advice = if nearest.is_empty() {
            "`perfscope report` lists those that have".into()
        } else {
            format!("the nearest that have: {nearest}")
        };
        bail!("no function named {} has samples; {}", printable(wanted), printable(&advice));
    }
    for finding in findings {
        if !profile.trust.findings.contains(&finding) {
            profile.trust.findings.push(finding);
        }
    }
    args.source.input.conclude(&profile.trust)?;
    Ok(ExitCode::SUCCESS)
}

/// The function's samples, and the sum of their periods.
pub(crate) fn totals(listing: &Listing) -> (u64, u64) {
    let instructions = listing.lines.iter().filter(|line| matches!(line.place, Place::Instruction(_)));
    instructions
        .fold((0, 0), |sum, line| (sum.0.saturating_add(line.samples), sum.1.saturating_add(line.period)))
}

pub(crate) fn title(profile: &Profile, event: EventId, function: FunctionId, listing: &Listing) -> String {
    let (function, event, (samples, period)) = (&profile[function], &profile[event], totals(listing));
    let (name, share) =
        (function.name.as_deref().unwrap_or("[unknown]"), percent(period, event.unfiltered.1));
    printable(&format!(
        "{name} in {}: {}, {share:.2}% of {}",
        profile[function.binary].name,
        counted(samples, "sample"),
        event.name
    ))
    .into_owned()
}

/// A line with its share of the function's `period`.
pub(crate) fn text(line: &Line, period: u64) -> String {
    let share =
        if line.samples == 0 { String::new() } else { format!("{:.2}%", percent(line.period, period)) };
    let text = match &line.place {
        Place::Source(file, number) => {
            format!("{share:>7}  {}:{number}  {}", file.rsplit('/').next().unwrap_or_default(), line.text)
        }
        Place::Instruction(address) => {
            let address = StandIn::from_number(*address)
                .map_or_else(|| format!("{address:x}"), |stand_in| stand_in.to_string());
            format!("{:7}  {share:>7} {address:>8}:  {}", "", line.text)
        }
    };
    printable(text.trim_end()).into_owned()
}
