//! From the flags to the tables that they ask for.

use anyhow::{anyhow, ensure};
use perfscope_analysis::Detail;
use perfscope_analysis::profile::{EventId, Profile};
use perfscope_analysis::table::{Branch, Column, Figure, Key, Order, Row, Table};

use super::Args;
use super::graph_style::{GraphStyle, Shape};

const DEFAULT_KEYS: [Column; 3] = [Column::Key(Key::Comm), Column::Key(Key::Dso), Column::Key(Key::Symbol)];
const DEFAULT_THRESHOLD: f64 = 0.5;

#[derive(Clone)]
pub(super) struct Plan {
    /// What is shown, from left to right.
    pub(super) columns: Vec<Column>,
    /// What rows are ordered by.
    order: Vec<Column>,
    pub(super) cumulative: bool,
    pub(super) graph: GraphStyle,
    percent_limit: f64,
    pub(super) most_rows: usize,
    /// Whether the events of a group share a table; with `Some(true)` all do if there is no group.
    group: Option<bool>,
}

/// The columns in a list, and whether a `+` adds them to the default ones.
fn parse(flag: &str, list: Option<&str>) -> anyhow::Result<(Vec<Column>, bool)> {
    let Some(list) = list else { return Ok((Vec::new(), true)) };
    let names = list.trim_start_matches('+').split([',', ' ']).filter(|name| !name.is_empty());
    let columns = names
        .map(|name| name.parse().map_err(|error| anyhow!("{flag}: {error}")))
        .collect::<anyhow::Result<Vec<_>>>()?;
    ensure!(!columns.is_empty(), "{flag} names no column; give some, such as comm,dso,symbol");
    Ok((columns, list.starts_with('+')))
}

fn distinct(lists: &[&[Column]]) -> Vec<Column> {
    let all = lists.concat();
    all.iter()
        .enumerate()
        .filter(|(at, column)| !all[..*at].contains(column))
        .map(|(_, &column)| column)
        .collect()
}

impl Plan {
    pub(super) fn new(args: &Args, has_stacks: bool) -> anyhow::Result<Self> {
        let (sort, default_keys) = parse("--sort", args.sort.as_deref())?;
        let (fields, default_fields) = parse("--fields", args.fields.as_deref())?;
        let children = Column::Figure(Figure::Children);
        let cumulative = has_stacks
            && !args.no_children
            && (default_fields || args.children || fields.contains(&children));
        let only_if = |wanted: bool, figure| wanted.then_some(Column::Figure(figure));
        let shares: Vec<Column> = [
            only_if(default_fields && cumulative, Figure::Children),
            only_if(default_fields, Figure::Overhead),
        ]
        .into_iter()
        .flatten()
        .collect();
        let counts: Vec<Column> =
            [only_if(args.show_nr_samples, Figure::Samples), only_if(args.show_total_period, Figure::Period)]
                .into_iter()
                .flatten()
                .collect();
        let keys =
            if default_keys && (default_fields || args.sort.is_some()) { &DEFAULT_KEYS[..] } else { &[] };

        let mut graph = args.call_graph.unwrap_or_default();
        graph.shape = if has_stacks { graph.shape } else { Shape::None };
        graph.order =
            graph.order.or(Some(if cumulative || args.inverted { Order::Caller } else { Order::Callee }));
        graph.threshold = graph.threshold.or(args.percent_limit).or(Some(DEFAULT_THRESHOLD));
        Ok(Self {
            columns: distinct(&[
                &shares,
                if default_fields { &counts } else { &[] },
                &fields,
                &counts,
                keys,
                &sort,
            ]),
            order: distinct(&[&shares, keys, &sort, &fields]),
            cumulative,
            graph,
            percent_limit: args.percent_limit.unwrap_or(0.0),
            most_rows: usize::MAX,
            group: (args.group || args.no_group).then_some(args.group),
        })
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.columns.iter().filter_map(|column| column.key()).collect()
    }

    /// Switches between `--children` and `--no-children`, if the profile has the stacks for that.
    pub(super) fn toggle_children(&mut self) -> bool {
        let children = Column::Figure(Figure::Children);
        if self.graph.shape == Shape::None {
            return false;
        }
        self.cumulative ^= true;
        self.graph.order = Some(if self.cumulative { Order::Caller } else { Order::Callee });
        for columns in [&mut self.columns, &mut self.order] {
            columns.retain(|&column| column != children);
            columns.splice(..0, self.cumulative.then_some(children));
        }
        true
    }

    /// The least that the profile must tell apart.
    pub(super) fn detail(&self) -> Detail {
        let mut detail = Detail::default();
        let needs_stacks = self.cumulative || self.graph.shape != Shape::None;
        (detail.max_stack, detail.inlines, detail.threads) =
            (if needs_stacks { usize::MAX } else { 0 }, needs_stacks, false);
        self.keys().into_iter().for_each(|key| key.require(&mut detail));
        detail
    }

    /// A table for each event or group that has samples.
    pub(super) fn tables<'p>(&self, profile: &'p Profile) -> impl Iterator<Item = Table<'p>> {
        let events: Vec<EventId> = (0..profile.events.len() as u32).map(EventId).collect();
        let all_together =
            self.group == Some(true) && profile.events.iter().all(|event| event.leader.is_none());
        let together = |a: &EventId, b: &EventId| {
            all_together
                || self.group != Some(false)
                    && profile[*b].leader.is_some()
                    && profile[*a].leader == profile[*b].leader
        };
        let groups: Vec<Vec<EventId>> = events.chunk_by(together).map(<[_]>::to_vec).collect();
        groups.into_iter().filter(|events| events.iter().any(|&event| profile[event].unfiltered.0 > 0)).map(
            move |events| {
                let mut table = Table::new(profile, &events, &self.keys(), self.cumulative);
                let least: Vec<u64> = events
                    .iter()
                    .map(|&event| part_of(profile[event].unfiltered.1, self.percent_limit))
                    .collect();
                table.retain(|totals| {
                    totals.iter().zip(&least).any(|(totals, &least)| {
                        totals.children_period >= least && totals.samples + totals.children_period > 0
                    })
                });
                table.sort(&self.order);
                table.truncate(self.most_rows);
                table
            },
        )
    }

    /// The call graphs of `rows`, or nothing if none are asked for.
    pub(super) fn graphs(&self, table: &Table<'_>, rows: &[Row]) -> Vec<Vec<Branch>> {
        let event = &table.profile()[table.events()[0]];
        if self.graph.shape == Shape::None || !event.has_stacks {
            return Vec::new();
        }
        table.graphs(rows, self.graph.order.unwrap_or(Order::Caller), self.least_branch(table))
    }

    /// The period below which a branch is not shown.
    pub(super) fn least_branch(&self, table: &Table<'_>) -> u64 {
        part_of(table.profile()[table.events()[0]].unfiltered.1, self.graph.threshold.unwrap_or(0.0))
    }
}

fn part_of(total: u64, percent: f64) -> u64 {
    (total as f64 * percent / 100.0).ceil() as u64
}

pub(crate) fn percent(part: u64, total: u64) -> f64 {
    if total == 0 { 0.0 } else { 100.0 * part as f64 / total as f64 }
}
