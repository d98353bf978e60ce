//! A profile as the rows of `report`: grouped by keys, with each row's own and cumulative cost.

mod classes;
mod column;
mod graph;
mod order;
mod spans;

pub use column::{Column, Figure, Key};
pub use graph::{Branch, Order};
pub use spans::{End, SpanKey, SpanRow};

use std::borrow::Cow;

use crate::interner::Interner;
use crate::profile::{Entry, EventId, FunctionId, Profile};
use classes::{Circumstances, Code};

/// The entries of some events, grouped by keys.
pub struct Table<'p> {
    profile: &'p Profile,
    events: Vec<EventId>,
    cumulative: bool,
    codes: Vec<Code<'p>>,
    circumstances: Vec<Circumstances<'p>>,
    /// For each frame, and for each entry, its class.
    code_of: Vec<u32>,
    circumstances_of: Vec<u32>,
    rows: Vec<Row>,
    /// For each row, those of each event.
    totals: Vec<Totals>,
}

/// A row of a [`Table`], which has its text and figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    circumstances: u32,
    code: u32,
    number: u32,
    /// The most calls between it and a sampled function.
    height: u32,
}

impl Row {
    fn identity(&self) -> (u32, u32) {
        (self.circumstances, self.code)
    }
}

/// The cost of a row in one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Its own samples.
    pub samples: u64,
    /// The sum of their periods.
    pub period: u64,
    /// The part of that sum that lies in the kernel.
    pub kernel_period: u64,
    /// The sum for the samples that have it anywhere in their stack, if the table is cumulative.
    pub children_period: u64,
}

impl Totals {
    /// The count behind a figure. A share is this over the event's period.
    pub fn get(&self, figure: Figure) -> u64 {
        match figure {
            Figure::Overhead | Figure::Period => self.period,
            Figure::Children => self.children_period,
            Figure::Kernel => self.kernel_period,
            Figure::User => self.period - self.kernel_period,
            Figure::Samples => self.samples,
        }
    }
}

impl<'p> Table<'p> {
    /// Groups the entries of `events`. A `cumulative` table also has a row for every caller.
    pub fn new(profile: &'p Profile, events: &[EventId], keys: &[Key], cumulative: bool) -> Self {
        let (mut codes, mut circumstances) =
            (Interner::with_room(profile.functions.len()), Interner::default());
        let code_of = if keys.contains(&Key::Symbol)
            && !keys.iter().any(|key| matches!(key, Key::SourceLine | Key::SourceFile))
        {
            // Each function is a class of its own, so none need be looked up.
            for function in (0..profile.functions.len() as u32).map(FunctionId) {
                codes.add_once(Code::of_function(profile, keys, function, None));
            }
            profile.frames.iter().map(|frame| frame.function.0).collect()
        } else {
            profile.frames.iter().map(|frame| codes.intern(Code::of(profile, keys, frame))).collect()
        };
        let usual_names =
            classes::usual_names(profile, profile.entries.iter().map(|entry| (entry.thread, entry.samples)));
        let mut circumstances_of = Vec::with_capacity(profile.entries.len());
        for run in profile.entries.chunk_by(|a, b| (a.thread, a.cpu, a.time) == (b.thread, b.cpu, b.time)) {
            let class = circumstances.intern(Circumstances::of(profile, keys, &usual_names, &run[0]));
            circumstances_of.resize(circumstances_of.len() + run.len(), class);
        }
        let (codes, circumstances) = (codes.into_values(), circumstances.into_values());
        let mut table = Self {
            profile,
            events: events.to_vec(),
            cumulative,
            codes,
            circumstances,
            code_of,
            circumstances_of,
            rows: Vec::new(),
            totals: Vec::new(),
        };
        table.count();
        table
    }

    /// The profile that it was made of.
    pub fn profile(&self) -> &'p Profile {
        self.profile
    }

    /// Its events.
    pub fn events(&self) -> &[EventId] {
        &self.events
    }

    /// Its rows.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// A row's cost in each event.
    #[inline]
    pub fn totals(&self, row: &Row) -> &[Totals] {
        &self.totals[row.number as usize * self.events.len()..][..self.events.len()]
    }

    /// A row's text under one of the table's keys. It may hold any character.
    pub fn text(&self, row: &Row, key: Key) -> Cow<'p, str> {
        classes::text(
            self.profile,
            key,
            &self.circumstances[row.circumstances as usize],
            &self.codes[row.code as usize],
        )
    }

    /// Enough rows to have every text under `key`, in an order that is quick to read.
    pub fn distinct_rows(&self, key: Key) -> Vec<Row> {
        let of_code = matches!(key, Key::Dso | Key::Symbol | Key::SourceLine | Key::SourceFile);
        let mut chosen = vec![None; if of_code { self.codes.len() } else { self.circumstances.len() }];
        self.rows
            .iter()
            .for_each(|row| chosen[if of_code { row.code } else { row.circumstances } as usize] = Some(*row));
        chosen.into_iter().flatten().collect()
    }

    /// A row's function, if [`Key::Symbol`] is among the keys.
    pub fn function(&self, row: &Row) -> Option<FunctionId> {
        self.codes[row.code as usize].function
    }

    /// Keeps the first rows.
    pub fn truncate(&mut self, rows: usize) {
        self.rows.truncate(rows);
    }

    /// Keeps the rows whose cost in each event passes a test.
    pub fn retain(&mut self, keep: impl Fn(&[Totals]) -> bool) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.retain(|row| keep(self.totals(row)));
        self.rows = rows;
    }

    fn count(&mut self) {
        let profile = self.profile;
        let column_of = |entry: &Entry| self.events.iter().position(|&event| event == entry.event);
        let mut entries: Vec<(u32, u32, &Entry)> = Vec::with_capacity(profile.entries.len());
        entries.extend(
            profile
                .entries
                .iter()
                .zip(&self.circumstances_of)
                .filter_map(|(entry, &class)| Some((class, column_of(entry)? as u32, entry))),
        );
        self.rows.reserve(self.codes.len());
        self.totals.reserve(self.codes.len() * self.events.len());
        // With the entries of each circumstance together, a row is found by its code alone.
        entries.sort_by_key(|&(class, ..)| class);
        // For each code: its latest row, and the entry that was last added to it.
        let mut seen: Vec<Option<(u32, u32)>> = vec![None; self.codes.len()];
        for (turn, &(circumstances, column, entry)) in (0..).zip(&entries) {
            let callers = if self.cumulative { &profile[entry.stack] } else { &[] };
            for (height, frame) in (0..).zip([entry.leaf].iter().chain(callers)) {
                let code = self.code_of[frame.index()];
                let number = match seen[code as usize] {
                    Some((_, last_turn)) if last_turn == turn => continue,
                    Some((number, _)) if self.rows[number as usize].circumstances == circumstances => number,
                    _ => {
                        self.rows.push(Row {
                            circumstances,
                            code,
                            number: self.rows.len() as u32,
                            height: 0,
                        });
                        self.totals.resize(self.rows.len() * self.events.len(), Totals::default());
                        self.rows.len() as u32 - 1
                    }
                };
                seen[code as usize] = Some((number, turn));
                let (row, totals) = (
                    &mut self.rows[number as usize],
                    &mut self.totals[number as usize * self.events.len() + column as usize],
                );
                row.height = row.height.max(height);
                totals.children_period = totals.children_period.saturating_add(entry.period);
                if height == 0 {
                    let in_kernel = profile[profile[profile[entry.leaf].function].binary].kernel;
                    totals.samples = totals.samples.saturating_add(entry.samples);
                    totals.period = totals.period.saturating_add(entry.period);
                    totals.kernel_period =
                        totals.kernel_period.saturating_add(if in_kernel { entry.period } else { 0 });
                }
            }
        }
    }
}
