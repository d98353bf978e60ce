//! `report -b` and `report --total-cycles`: tables of taken branches, and of the blocks between them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{self, Write};

use anyhow::{anyhow, ensure};
use perfscope_analysis::branches::{BranchProfile, Spans, has_branches};
use perfscope_analysis::profile::{Event, EventId};
use perfscope_analysis::table::{Column, End, Figure, Key, SpanKey, SpanRow};
use perfscope_analysis::trust::{Finding, Trust};
use perfscope_analysis::{Detail, Recording, printable};
use perfscope_format::{Feature, Metadata, SampleType};
use serde_json::{Map, Value, json};

use super::Args;
use super::json::circumstance;
use super::plan::percent;
use super::text::title;
use crate::csv;
use crate::terminal::progress;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Branches")]
pub(super) struct BranchArgs {
    /// Count taken branches (the default for a recording made with -b). Sort by dso_from, dso_to, symbol_from,
    /// symbol_to, srcline_from, srcline_to, addr_from, addr_to, mispredict, abort, in_tx, cycles
    #[arg(short, long, overrides_with = "no_branch_stack", conflicts_with_all = ["children", "call_graph", "inverted", "group"])]
    branch_stack: bool,
    /// Count the samples, whatever branches they list
    #[arg(long)]
    no_branch_stack: bool,
    /// Show the hottest basic blocks, with their cycles
    #[arg(long)]
    #[arg(conflicts_with_all = ["children", "call_graph", "inverted", "group", "sort", "fields", "no_branch_stack"])]
    total_cycles: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Key(SpanKey),
    Overhead,
    Samples,
    Period,
    CycleShare,
    Cycles,
    Runs,
    MeanCycles,
}

const DEFAULT_KEYS: &str = "comm,dso_from,symbol_from,symbol_to,cycles";
const BLOCK_FIELDS: [Field; 10] = [
    Field::CycleShare,
    Field::Cycles,
    Field::MeanCycles,
    Field::Overhead,
    Field::Runs,
    Field::Key(SpanKey::Address(End::From)),
    Field::Key(SpanKey::Address(End::To)),
    Field::Key(SpanKey::At(End::From, Key::SourceLine)),
    Field::Key(SpanKey::At(End::To, Key::SourceLine)),
    Field::Key(SpanKey::Plain(Key::Dso)),
];

impl BranchArgs {
    pub(super) fn are_given(&self) -> bool {
        self.branch_stack || self.total_cycles
    }
}

/// As in perf, a recording of branches is reported as such unless something else is asked for.
pub(super) fn are_wanted(args: &Args, metadata: &Metadata) -> bool {
    let asks_otherwise = args.branches.no_branch_stack
        || args.children
        || args.call_graph.is_some()
        || args.inverted
        || args.group;
    let is_of_branches = metadata.features.contains_key(&Feature::BRANCH_STACK)
        && metadata.events.iter().any(|event| has_branches(&event.attr));
    args.branches.are_given() || is_of_branches && !asks_otherwise
}

pub(super) fn report(args: &Args, recording: Recording, out: &mut impl Write) -> anyhow::Result<Trust> {
    let (source, of_blocks) = (&args.source, args.branches.total_cycles);
    let fields = if of_blocks { BLOCK_FIELDS.to_vec() } else { chosen_fields(args)? };
    let keys: Vec<SpanKey> = fields
        .iter()
        .filter_map(|field| if let Field::Key(key) = field { Some(*key) } else { None })
        .collect();
    let (mut detail, mut flags) = (Detail::default(), 0);
    detail.threads = false;
    keys.iter().for_each(|key| key.require(&mut detail, &mut flags));
    let has_cpus =
        recording.metadata().events.iter().any(|event| event.attr.sample_type.contains(SampleType::CPU));
    ensure!(
        has_cpus || !detail.cpus,
        "the samples do not say which CPU they ran on; record with --sample-cpu to sort by it"
    );

    let spans = if of_blocks { Spans::Blocks } else { Spans::Branches(flags) };
    let mut counted = progress::showing(recording.progress(), || recording.branches(spans, &detail))
        .map_err(|error| source.input.blame(error))?;
    source.addresses.policy()?.apply(&mut counted.profile);
    source.input.check(&counted.profile.trust)?;
    if of_blocks && !counted.spans.is_empty() && counted.spans.iter().all(|span| span.timed == 0) {
        let message = "The branch records have no cycle counts, so blocks are ordered by how often they ran.";
        let remedy =
            "Record on a CPU that times branches (Intel since Skylake, Arm BRBE), without -j no_cycles.";
        counted.profile.trust.findings.push(Finding::new("untimed_branches", message, remedy));
    }

    let tables = (0..).zip(&counted.profile.events).filter(|(_, event)| event.unfiltered.0 > 0);
    let tables =
        tables.map(|(number, event)| Table::new(args, &counted, (EventId(number), event), &fields, &keys));
    let (lost, trust) = (counted.profile.about.lost_samples, &counted.profile.trust);
    if args.json {
        writeln!(
            out,
            "{}",
            json!({ "events": tables.map(|table| table.json()).collect::<Value>(), "lost_samples": lost, "trust": trust })
        )?;
    } else {
        write!(
            out,
            "{}",
            if args.quiet { String::new() } else { format!("#\n# Total Lost Samples: {lost}\n#\n") }
        )?;
        tables.into_iter().try_for_each(|table| table.write(args, out))?;
    }
    Ok(counted.profile.trust)
}

/// The columns, by the rules of any report: `--fields` replaces the shares and the default keys, unless it starts with `+`.
fn chosen_fields(args: &Args) -> anyhow::Result<Vec<Field>> {
    let adds = |list: &Option<String>| list.as_ref().is_none_or(|list| list.starts_with('+'));
    let has_default_keys = adds(&args.sort) && (adds(&args.fields) || args.sort.is_some());
    let lists = [
        adds(&args.fields).then_some("overhead"),
        args.fields.as_deref(),
        args.show_nr_samples.then_some("sample"),
        args.show_total_period.then_some("period"),
        has_default_keys.then_some(DEFAULT_KEYS),
        args.sort.as_deref(),
    ];
    let mut fields = Vec::new();
    for name in lists.into_iter().flatten().flat_map(|list| list.trim_start_matches('+').split(',')) {
        let field = match name.parse() {
            Ok(Column::Figure(Figure::Overhead)) => Field::Overhead,
            Ok(Column::Figure(Figure::Samples)) => Field::Samples,
            Ok(Column::Figure(Figure::Period)) => Field::Period,
            _ => Field::Key(name.trim().parse().map_err(|error: String| anyhow!(error))?),
        };
        fields.extend(Some(field).filter(|field| !fields.contains(field)));
    }
    Ok(fields)
}

struct Table<'a> {
    event: &'a Event,
    fields: &'a [Field],
    rows: Vec<SpanRow<'a>>,
    of_blocks: bool,
    /// Of the blocks that the filter kept.
    cycles: u64,
}

impl<'a> Table<'a> {
    fn new(
        args: &Args,
        counted: &'a BranchProfile,
        (id, event): (EventId, &'a Event),
        fields: &'a [Field],
        keys: &[SpanKey],
    ) -> Self {
        let (mut rows, of_blocks) = (counted.rows(id, keys), args.branches.total_cycles);
        let cycles = if of_blocks { rows.iter().map(|row| row.cycles).sum() } else { 0 };
        if cycles > 0 {
            rows.sort_by_key(|row| Reverse(row.cycles));
        }
        let share = |row: &SpanRow<'_>| {
            if cycles > 0 { percent(row.cycles, cycles) } else { percent(row.count, event.unfiltered.1) }
        };
        rows.retain(|row| share(row) >= args.percent_limit.unwrap_or(0.0));
        Self { event, fields, rows, of_blocks, cycles }
    }

    fn heading(&self, field: Field) -> &'static str {
        match field {
            Field::Key(SpanKey::Address(End::From)) if self.of_blocks => "Block Start",
            Field::Key(SpanKey::Address(End::To)) if self.of_blocks => "Block End",
            Field::Key(key) => key.heading(),
            Field::Overhead if self.of_blocks => "   Runs%",
            Field::Overhead => "Overhead",
            Field::Samples => "     Samples",
            Field::Period => "      Period",
            Field::CycleShare => "Sampled Cycles%",
            Field::Cycles => "Sampled Cycles",
            Field::Runs => "Runs",
            Field::MeanCycles => "Avg Cycles",
        }
    }

    fn cells<'r>(&self, row: &'r SpanRow<'_>) -> Vec<Cow<'r, str>> {
        let mut keys = row.cells.iter();
        let cell = |&field: &Field| match field {
            Field::Key(_) => keys.next().map_or("".into(), |text| printable(text)),
            Field::Overhead => format!("{:.2}%", percent(row.count, self.event.unfiltered.1)).into(),
            Field::Samples | Field::Period | Field::Runs => row.count.to_string().into(),
            _ if row.timed == 0 => "-".into(),
            Field::CycleShare => format!("{:.2}%", percent(row.cycles, self.cycles)).into(),
            Field::Cycles => row.cycles.to_string().into(),
            Field::MeanCycles => format!("{:.1}", row.cycles as f64 / row.timed as f64).into(),
        };
        self.fields.iter().map(cell).collect()
    }

    fn write(&self, args: &Args, out: &mut impl Write) -> io::Result<()> {
        let headings: Vec<Cow<'_, str>> =
            self.fields.iter().map(|&field| self.heading(field).into()).collect();
        let rows: Vec<_> = self.rows.iter().map(|row| self.cells(row)).collect();
        let width = |column: usize| {
            rows.iter().chain([&headings]).map(|cells| cells[column].chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..headings.len()).map(width).collect();
        let line = |cells: &[Cow<'_, str>]| match args.separator() {
            Some(separator) => cells
                .iter()
                .map(|cell| csv::report_cell(cell.trim(), separator))
                .collect::<Vec<_>>()
                .join(separator),
            None => self.padded(cells, &widths),
        };
        let indent = if args.field_separator.is_some() { "" } else { "  " };
        if !args.quiet {
            writeln!(out, "{}#\n# {}", title(&[self.event]), line(&headings))?;
            if args.field_separator.is_none() {
                writeln!(
                    out,
                    "# {}",
                    line(&widths.iter().map(|&width| ".".repeat(width).into()).collect::<Vec<_>>())
                )?;
            }
            writeln!(out, "#")?;
        }
        rows.iter().try_for_each(|cells| writeln!(out, "{indent}{}", line(cells)))?;
        out.write_all(b"\n\n")
    }

    fn padded(&self, cells: &[Cow<'_, str>], widths: &[usize]) -> String {
        let mut line = String::new();
        for ((cell, field), width) in cells.iter().zip(self.fields).zip(widths) {
            let padding = " ".repeat(width - cell.chars().count());
            line.extend(if matches!(field, Field::Key(_)) {
                [cell, &*padding, "  "]
            } else {
                [&*padding, cell, "  "]
            });
        }
        line.truncate(line.trim_end_matches(' ').len());
        line
    }

    fn json(&self) -> Value {
        let (samples, spans) = self.event.unfiltered;
        let object = |row: &SpanRow<'_>| {
            let keys = self
                .fields
                .iter()
                .filter_map(|field| if let Field::Key(key) = field { Some(*key) } else { None });
            let fields = keys.zip(&row.cells).flat_map(|(key, text)| {
                let usual = if let SpanKey::Plain(key) = key { circumstance(key, text) } else { None };
                usual.unwrap_or_else(|| vec![(key.name(), text.trim().into())])
            });
            let mut object: Map<_, _> = fields.map(|(name, value)| (name.into(), value)).collect();
            let figures = [("count", row.count), ("timed", row.timed), ("total_cycles", row.cycles)];
            object.extend(figures.map(|(name, figure)| (name.into(), figure.into())));
            object.insert("overhead".into(), percent(row.count, spans).into());
            object
        };
        json!({ "name": self.event.name, "samples": samples, "count": spans, "rows": self.rows.iter().map(object).collect::<Value>() })
    }
}
