//! The lines of a table on the screen: the rows that the user kept, and the graphs that they expanded.

use std::collections::BTreeMap;

use perfscope_analysis::Filter;
use perfscope_analysis::profile::Event;
use perfscope_analysis::table::{Column, Key, Row, Table};
use rustc_hash::FxHashSet;

use crate::commands::report::graph_text::GraphText;
use crate::commands::report::plan::{Plan, percent};
use crate::commands::report::text::Text;

/// What the user chose. It is all text, so that it outlasts a profile in a live view.
#[derive(Default)]
pub(super) struct Choices {
    pub(super) filter: String,
    pub(super) zooms: Vec<(Key, String)>,
    pub(super) expanded: FxHashSet<String>,
}

pub(super) struct List<'t> {
    pub(super) table: &'t Table<'t>,
    plan: &'t Plan,
    events: Vec<&'t Event>,
    columns: Vec<(Column, usize)>,
    /// A row, and for a line of its graph which.
    lines: Vec<(Row, Option<usize>)>,
    graphs: BTreeMap<String, Vec<String>>,
}

impl<'t> List<'t> {
    pub(super) fn new(table: &'t Table<'t>, plan: &'t Plan, choices: &Choices) -> Self {
        let events = table.events().iter().map(|&event| &table.profile()[event]).collect();
        let mut list =
            Self { table, plan, events, columns: Vec::new(), lines: Vec::new(), graphs: BTreeMap::new() };
        list.columns = list.with_text(|text| {
            plan.columns.iter().map(|&column| (column, text.width(table, column))).collect()
        });
        list.choose(choices);
        list
    }

    pub(super) fn choose(&mut self, choices: &Choices) {
        let filter = choices.filter.to_lowercase();
        self.lines.clear();
        for row in self
            .table
            .rows()
            .iter()
            .filter(|row| choices.zooms.iter().all(|(key, text)| self.table.text(row, *key) == *text))
        {
            let name =
                if filter.is_empty() && choices.expanded.is_empty() { String::new() } else { self.name(row) };
            if !name.to_lowercase().contains(&filter) {
                continue;
            }
            self.lines.push((*row, None));
            if choices.expanded.contains(&name) {
                let graph = self.graphs.get(&name).cloned().unwrap_or_else(|| self.graph(row));
                self.lines.extend((0..graph.len()).map(|line| (*row, Some(line))));
                self.graphs.insert(name, graph);
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    /// The row that a line belongs to, and the line that the row is on.
    pub(super) fn row(&self, line: usize) -> Option<(Row, usize)> {
        self.lines.get(line).map(|&(row, part)| (row, line - part.map_or(0, |part| part + 1)))
    }

    /// What tells a row from the others.
    pub(super) fn name(&self, row: &Row) -> String {
        self.plan.keys().into_iter().map(|key| self.table.text(row, key)).collect::<Vec<_>>().join("\t")
    }

    pub(super) fn heading(&self) -> String {
        let headings = self.with_text(|text| text.headings(&self.columns));
        headings.lines().next().unwrap_or_default().replacen('#', " ", 1)
    }

    pub(super) fn line(&self, number: usize) -> (String, f64) {
        let (row, part) = &self.lines[number];
        if let Some(part) = part {
            return (self.graphs[&self.name(row)][*part].clone(), 0.0);
        }
        let mut line = String::new();
        self.with_text(|text| text.write_row(self.table, &self.events, &self.columns, row, &mut line));
        let is_expanded = self.lines.get(number + 1).is_some_and(|next| next.1.is_some());
        let mark = if is_expanded {
            "-"
        } else if self.events[0].has_stacks {
            "+"
        } else {
            " "
        };
        (
            line.trim_end().replacen(' ', mark, 1),
            percent(self.table.totals(row)[0].children_period, self.events[0].unfiltered.1),
        )
    }

    fn graph(&self, row: &Row) -> Vec<String> {
        let period = self.table.totals(row)[0].children_period;
        // A light row still has a graph worth reading, so the threshold is of the row and not of the whole.
        let least = (period as f64 * self.plan.graph.threshold.unwrap_or(0.0) / 100.0).ceil() as u64;
        let graphs = self
            .plan
            .graph
            .order
            .filter(|_| self.events[0].has_stacks)
            .map(|order| self.table.graphs(&[*row], order, least));
        let mut text = String::new();
        let graph_text = GraphText {
            profile: self.table.profile(),
            style: self.plan.graph,
            total: self.events[0].unfiltered.1,
            least,
        };
        graphs.iter().flatten().for_each(|branches| graph_text.write(branches, period, &mut text));
        text.lines()
            .filter(|line| line.contains(|letter| letter != ' ' && letter != '|'))
            .map(str::to_owned)
            .collect()
    }

    fn with_text<T>(&self, work: impl FnOnce(&Text<'_>) -> T) -> T {
        work(&Text { plan: self.plan, filter: &Filter::default(), separator: None, quiet: true })
    }
}
