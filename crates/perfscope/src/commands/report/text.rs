//! The tables as perf's `--stdio` prints them.

use std::fmt::Write as _;
use std::io::{self, Write};

use perfscope_analysis::profile::{Event, Profile};
use perfscope_analysis::table::{Column, Figure, Key, Row, Table};
use perfscope_analysis::{Filter, printable};
use rayon::prelude::*;

use super::graph_text::GraphText;
use super::plan::{Plan, percent};
use crate::csv;

/// Rows are formatted in parallel in jobs of this many, and written a few jobs at a time.
const ROWS_IN_JOB: usize = 512;
const JOBS_AT_ONCE: usize = 32;

pub(super) struct Text<'a> {
    pub(super) plan: &'a Plan,
    pub(super) filter: &'a Filter,
    /// What stands between cells, in place of padding.
    pub(super) separator: Option<&'a str>,
    /// Whether to leave out every line that starts with `#`.
    pub(super) quiet: bool,
}

impl Text<'_> {
    pub(super) fn write(&self, profile: &Profile, out: &mut impl Write) -> io::Result<()> {
        // A column with one value that the user chose is said once, at the top.
        let chosen = [
            (Key::Comm, "comm", &self.filter.comms),
            (Key::Dso, "dso", &self.filter.dsos),
            (Key::Symbol, "symbol", &self.filter.symbols),
        ];
        let is_constant = |key: Key| key == Key::Comm || !self.plan.cumulative;
        let mut constant: Vec<_> = chosen
            .into_iter()
            .filter(|(key, _, values)| {
                values.len() == 1 && is_constant(*key) && self.plan.keys().contains(key)
            })
            .collect();
        if constant.len() == self.plan.keys().len() {
            constant.clear();
        }
        let columns: Vec<Column> = self
            .plan
            .columns
            .iter()
            .copied()
            .filter(|&column| constant.iter().all(|(key, ..)| column != Column::Key(*key)))
            .collect();
        if !self.quiet {
            constant
                .iter()
                .try_for_each(|(_, name, values)| writeln!(out, "# {name}: {}", printable(&values[0])))?;
            write!(out, "#\n# Total Lost Samples: {}\n#\n", profile.about.lost_samples)?;
        }
        self.plan.tables(profile).try_for_each(|table| self.write_table(&table, &columns, out))
    }

    fn write_table(&self, table: &Table<'_>, columns: &[Column], out: &mut impl Write) -> io::Result<()> {
        let events: Vec<&Event> = table.events().iter().map(|&event| &table.profile()[event]).collect();
        let columns: Vec<(Column, usize)> =
            columns.iter().map(|&column| (column, self.width(table, column))).collect();
        if !self.quiet {
            write!(out, "{}#\n{}#\n", title(&events), self.headings(&columns))?;
        }
        let graphs = self.plan.graphs(table, table.rows());
        let graph_text = GraphText {
            profile: table.profile(),
            style: self.plan.graph,
            total: events[0].unfiltered.1,
            least: self.plan.least_branch(table),
        };
        let jobs: Vec<(usize, &[Row])> =
            (0..).step_by(ROWS_IN_JOB).zip(table.rows().chunks(ROWS_IN_JOB)).collect();
        let format = |&(first, rows): &(usize, &[Row])| {
            let mut text = String::with_capacity(rows.len() * 128);
            for (number, row) in (first..).zip(rows) {
                self.write_row(table, &events, &columns, row, &mut text);
                graph_text.write(
                    graphs.get(number).map_or(&[], Vec::as_slice),
                    table.totals(row)[0].children_period,
                    &mut text,
                );
            }
            text
        };
        for jobs in jobs.chunks(JOBS_AT_ONCE) {
            jobs.par_iter()
                .map(format)
                .collect::<Vec<_>>()
                .iter()
                .try_for_each(|text| out.write_all(text.as_bytes()))?;
        }
        out.write_all(b"\n\n")
    }

    pub(super) fn width(&self, table: &Table<'_>, column: Column) -> usize {
        match column {
            _ if self.separator.is_some() => 0,
            Column::Figure(figure) => figure_width(figure) * table.events().len(),
            Column::Key(key) => table.width(key).max(column.heading().len()),
        }
    }

    pub(super) fn headings(&self, columns: &[(Column, usize)]) -> String {
        let heading = |&(column, width): &(Column, usize)| match column {
            Column::Figure(Figure::Overhead) if self.plan.cumulative => format!("{:>width$}", "Self"),
            Column::Figure(_) => format!("{:>width$}", column.heading()),
            Column::Key(_) => {
                column.heading().to_owned() + &" ".repeat(width.saturating_sub(column.heading().len()))
            }
        };
        let line = |cells: Vec<String>| format!("# {}\n", cells.join(self.separator.unwrap_or("  ")));
        let rule = if self.separator.is_some() {
            String::new()
        } else {
            line(columns.iter().map(|&(_, width)| ".".repeat(width)).collect())
        };
        line(columns.iter().map(heading).collect()) + &rule
    }

    pub(super) fn write_row(
        &self,
        table: &Table<'_>,
        events: &[&Event],
        columns: &[(Column, usize)],
        row: &Row,
        out: &mut String,
    ) {
        for (position, &(column, width)) in columns.iter().enumerate() {
            out.push_str(self.separator.map_or("  ", |separator| if position == 0 { "" } else { separator }));
            match column {
                Column::Figure(figure) => {
                    for (number, (totals, event)) in table.totals(row).iter().zip(events).enumerate() {
                        out.push_str(if number > 0 && self.separator.is_some() { " " } else { "" });
                        write_figure(figure, totals.get(figure), event, width / events.len(), out);
                    }
                }
                Column::Key(key) => {
                    let (start, length) = (out.len(), table.write_cell(row, key, out));
                    match self.separator {
                        Some(separator) => {
                            out.replace_range(start.., &csv::report_cell(&out[start..], separator))
                        }
                        None if position + 1 == columns.len() => {}
                        None => pad(width - length, out),
                    }
                }
            }
        }
        out.push('\n');
    }
}

fn figure_width(figure: Figure) -> usize {
    if matches!(figure, Figure::Samples | Figure::Period) { 12 } else { 8 }
}

fn write_figure(figure: Figure, value: u64, event: &Event, width: usize, out: &mut String) {
    let _ = match figure {
        Figure::Period if event.decimals > 0 => {
            write!(out, " {:>1$}", period_text(value, event), width.saturating_sub(1))
        }
        Figure::Samples | Figure::Period => {
            write!(out, "{}{value:1$}", if width > 0 { " " } else { "" }, width.saturating_sub(1))
        }
        _ => return write_percent(percent(value, event.unfiltered.1), width, out),
    };
}

/// The same as `{:.2}%`, which is slow enough to matter in a table of a million rows.
fn write_percent(percent: f64, width: usize, out: &mut String) {
    let hundredths = (percent * 100.0 + 0.5) as u32;
    let is_near_tie = (f64::from(hundredths) - percent * 100.0).abs() > 0.499;
    if is_near_tie || hundredths >= 1000 {
        let _ = write!(out, "{percent:0$.2}%", width.saturating_sub(1));
        return;
    }
    let digit = |value: u32| char::from(b'0' + (value % 10) as u8);
    pad(width.saturating_sub(5), out);
    out.extend([digit(hundredths / 100), '.', digit(hundredths / 10), digit(hundredths), '%']);
}

fn pad(columns: usize, out: &mut String) {
    const SPACES: &str = "                                ";
    (0..columns / SPACES.len()).for_each(|_| out.push_str(SPACES));
    out.push_str(&SPACES[..columns % SPACES.len()]);
}

fn period_text(period: u64, event: &Event) -> String {
    match event.decimals.into() {
        0 => period.to_string(),
        decimals => format!("{:.decimals$}", period as f64 / 10f64.powi(decimals as i32)),
    }
}

pub(super) fn title(events: &[&Event]) -> String {
    let names = events.iter().map(|event| printable(&event.name)).collect::<Vec<_>>().join(", ");
    let names = match events {
        [_] => format!("event '{names}'"),
        [first, ..] if first.leader.is_some() => format!("events 'anon group {{ {names} }}'"),
        _ => format!("events '{names}'"),
    };
    let (mut samples, mut unit) =
        (events.iter().map(|event| event.unfiltered.0).fold(0, u64::saturating_add), ' ');
    for larger in ['K', 'M', 'G'] {
        if samples > 1000 {
            (samples, unit) = (samples / 1000, larger);
        }
    }
    let period = events.iter().map(|event| event.unfiltered.1).fold(0, u64::saturating_add);
    format!(
        "# Samples: {samples}{unit} of {names}\n# Event count (approx.): {}\n",
        period_text(period, events[0])
    )
}
