//! The lines of the result: one for each event, in each CPU, thread or cgroup that is shown apart.

use std::collections::BTreeMap;
use std::time::Duration;

use perfscope_events::{Cpus, Event, Measurement, Outcome, Reading, Readings};
use perfscope_format::{AttrFlags, EventType};

use super::Args;
use super::notes::Note;

const CONTEXT_SWITCHES: u64 = 3;

pub(super) type ThreadNames = BTreeMap<u32, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Everywhere,
    Cpu(u32),
    Thread(String),
}

/// How far a line's value can be believed, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    Exact,
    /// From the command's accounts, in place of a counter.
    Substituted,
    Scaled,
    Partial,
    Detached,
    NeverStarted,
    NeverScheduled,
    Denied,
    Unsupported,
}

impl Status {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Substituted => "substituted",
            Self::Scaled => "scaled",
            Self::Partial => "partial",
            Self::Detached => "detached",
            Self::NeverStarted => "never started",
            Self::NeverScheduled => "never scheduled",
            Self::Denied => "denied",
            Self::Unsupported => "unsupported",
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub place: Place,
    pub cgroup: Option<String>,
    pub name: String,
    pub event: Event,
    /// Whether the kernel's share was left out, on request or for lack of permission.
    pub is_user_only: bool,
    pub status: Status,
    /// In `unit`.
    pub value: Option<f64>,
    pub unit: String,
    /// The standard error of a mean, as a share of it.
    pub spread: Option<f64>,
    pub running: Duration,
    pub coverage: f64,
    /// The wall time that the value covers.
    pub wall: Duration,
    pub note: Option<Note>,
}

/// The kernel's accounts of a command that has ended.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub outcome: Outcome,
    pub ran_set_id: bool,
}

/// The kernel silently detaches counters from a set-id program, which shows as CPU time that they did not see.
/// Returns the share that they saw, if more is missing than a launch and an exit explain.
fn share_before_detaching(seen: Duration, used: Duration, ran_set_id: bool) -> Option<f64> {
    let is_unexplained = used > seen * 2 + Duration::from_millis(50);
    (seen < used && (ran_set_id || is_unexplained)).then(|| seen.div_duration_f64(used))
}

/// A run or an interval.
pub(super) struct Period<'a> {
    pub args: &'a Args,
    pub length: Duration,
    /// The command's own accounts, if they cover just this period.
    pub usage: Option<Usage>,
    pub thread_names: &'a ThreadNames,
}

impl Period<'_> {
    pub(super) fn lines(&self, readings: &Readings, cgroup: Option<&str>) -> Vec<Line> {
        let thread =
            |tid| Place::Thread(format!("{}-{tid}", self.thread_names.get(&tid).map_or("", |name| name)));
        let places: Vec<_> = if self.args.no_aggr {
            readings.by_cpu().into_iter().map(|(cpu, found)| (Place::Cpu(cpu), found)).collect()
        } else if self.args.per_thread {
            readings.by_thread().into_iter().map(|(tid, found)| (thread(tid), found)).collect()
        } else {
            Vec::new()
        };
        let mut lines = Vec::new();
        for total in readings {
            let is_same = |found: &&Measurement| found.event == total.event;
            let apart =
                places.iter().filter_map(|(place, all)| Some((place.clone(), all.iter().find(is_same)?)));
            let mut apart: Vec<_> = apart.collect();
            if apart.is_empty() {
                apart.push((Place::Everywhere, total));
            }
            lines.extend(apart.into_iter().map(|(place, found)| self.line(found, place, cgroup)));
        }
        lines
    }

    fn line(&self, found: &Measurement, place: Place, cgroup: Option<&str>) -> Line {
        let event = &found.event;
        let (scale, unit) =
            if event.is_clock() { (1e-6, "msec") } else { (event.scale, event.unit.as_str()) };
        let is_user_only = found.user_only.is_some() || event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
        let must_have_run = self.args.measures_command() && self.args.interval_print.is_none();
        let follows_command =
            must_have_run && !self.args.no_inherit && !matches!(event.cpus, Cpus::Uncore(_));
        let seen = self.usage.filter(|_| follows_command).and_then(|Usage { outcome, ran_set_id }| {
            share_before_detaching(found.enabled, outcome.user + outcome.system, ran_set_id)
        });
        let scheduled =
            if found.enabled.is_zero() { 1.0 } else { found.running.div_duration_f64(found.enabled) };
        let (status, note) = match &found.reading {
            Reading::Denied(cause) => (Status::Denied, Some(Note::refused(cause))),
            Reading::Unsupported(cause) => (Status::Unsupported, Some(Note::refused(cause))),
            Reading::NeverScheduled => (Status::NeverScheduled, Some(Note::never_scheduled())),
            // The end of the `exec` is counted before the kernel lets go, and is no part of the program.
            _ if seen.is_some() && found.enabled < Duration::from_micros(200) => {
                (Status::Detached, Some(Note::detached()))
            }
            _ if seen.is_some() => (Status::Partial, Some(Note::detached())),
            _ if must_have_run && found.enabled.is_zero() => {
                (Status::NeverStarted, Some(Note::never_started()))
            }
            _ if found.may_miss_threads => (Status::Partial, Some(Note::missed_threads())),
            Reading::Count(_) => (Status::Exact, self.caveat(found, is_user_only)),
            Reading::Estimate { .. } => {
                (Status::Scaled, self.caveat(found, is_user_only).or(Some(Note::scaled())))
            }
            _ => (Status::Partial, Some(Note::partial())),
        };
        let line = Line {
            place,
            cgroup: cgroup.map(str::to_owned),
            name: found.name.clone(),
            event: event.clone(),
            is_user_only,
            status,
            value: found
                .reading
                .value()
                .filter(|_| status <= Status::Partial)
                .map(|count| count as f64 * scale),
            unit: unit.to_owned(),
            spread: None,
            running: found.running,
            coverage: scheduled * seen.unwrap_or(1.0),
            wall: self.length,
            note,
        };
        self.without_counter(&line).unwrap_or(line)
    }

    /// What a reader of a sound count could still get wrong.
    fn caveat(&self, found: &Measurement, is_user_only: bool) -> Option<Note> {
        if let Some(cause) = &found.user_only {
            Some(Note::user_only(cause))
        } else if found.event.is_clock() && found.event.privilege_given {
            Some(Note::clock())
        } else if is_user_only && found.event.happens_only_in_kernel() {
            Some(Note::excluded())
        } else if found.event.is_uprobe() {
            (!self.args.is_system_wide()).then(Note::uprobe)
        } else {
            (matches!(found.event.cpus, Cpus::Uncore(_)) && !self.args.is_system_wide()).then(Note::uncore)
        }
    }

    /// The line of an event that the clock or the command's accounts can stand in for.
    fn without_counter(&self, line: &Line) -> Option<Line> {
        let attr = &line.event.attr;
        let known = |value, unit: &str, note| Line {
            name: line.event.family.clone(),
            status: Status::Exact,
            value: Some(value),
            unit: unit.to_owned(),
            running: self.length,
            coverage: 1.0,
            note,
            ..line.clone()
        };
        let time = |time: Option<Duration>| match time {
            Some(time) => known(time.as_nanos() as f64, "ns", None),
            None => {
                Line { status: Status::NeverStarted, value: None, ..known(0.0, "ns", Some(Note::no_usage())) }
            }
        };
        let is_denied_switches =
            (attr.kind, attr.config, line.status) == (EventType::SOFTWARE, CONTEXT_SWITCHES, Status::Denied);
        match line.event.family.to_lowercase().split([':', '/']).next()? {
            "duration_time" => Some(time(Some(self.length))),
            "user_time" => Some(time(self.usage.map(|usage| usage.outcome.user))),
            "system_time" => Some(time(self.usage.map(|usage| usage.outcome.system))),
            _ if is_denied_switches && self.args.measures_command() && !self.args.no_inherit => {
                let line = known(
                    self.usage?.outcome.context_switches as f64,
                    "",
                    line.note.clone().map(Note::from_usage),
                );
                Some(Line { status: Status::Substituted, ..line })
            }
            _ => None,
        }
    }
}

/// The mean of `values`, and its standard error as a share of it.
pub(super) fn mean_and_spread(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, if mean > 0.0 && count > 1.0 { (variance / count).sqrt() / mean } else { 0.0 })
}

/// Each line's mean over the runs. It is no better than its worst run: one without a number leaves none.
pub(super) fn means(runs: &[&[Line]]) -> Vec<Line> {
    let mut alike = BTreeMap::<_, Vec<&Line>>::new();
    for (index, line) in runs.iter().flat_map(|lines| lines.iter().enumerate()) {
        alike.entry((index, &line.place)).or_default().push(line);
    }
    let mean = |lines: Vec<&Line>| {
        let worst = *lines.iter().max_by_key(|line| line.status)?;
        let values: Option<Vec<_>> = lines.iter().map(|line| line.value).collect();
        let (value, spread) = values.map(|values| mean_and_spread(&values)).unzip();
        let count = lines.len() as u32;
        Some(Line {
            value,
            spread: (runs.len() > 1).then_some(spread.unwrap_or(0.0)),
            running: lines.iter().map(|line| line.running).sum::<Duration>() / count,
            wall: lines.iter().map(|line| line.wall).sum::<Duration>() / count,
            coverage: lines.iter().map(|line| line.coverage).sum::<f64>() / f64::from(count),
            ..worst.clone()
        })
    };
    alike.into_values().filter_map(mean).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use perfscope_events::Catalogue;

    use super::*;

    pub(in super::super) fn line(name: &str, value: f64) -> Line {
        let event = Catalogue::new().parse(name).unwrap().remove(0).events.remove(0);
        Line {
            place: Place::Everywhere,
            cgroup: None,
            name: name.to_owned(),
            is_user_only: event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL),
            event,
            status: Status::Exact,
            value: Some(value),
            unit: String::new(),
            spread: None,
            running: Duration::ZERO,
            coverage: 1.0,
            wall: Duration::from_secs(1),
            note: None,
        }
    }

    #[test]
    fn cpu_time_that_the_counters_missed_is_noticed() {
        let share = |seen, used, ran_set_id| {
            share_before_detaching(Duration::from_millis(seen), Duration::from_millis(used), ran_set_id)
        };
        assert_eq!([share(1, 4, true), share(250, 1000, false)], [Some(0.25); 2]);
        assert_eq!([share(1, 4, false), share(900, 1000, false), share(0, 0, true)], [None; 3]);
    }

    #[test]
    fn a_mean_has_its_standard_error_and_no_number_if_a_run_had_none() {
        let starved = Line { status: Status::NeverScheduled, value: None, ..line("cycles", 0.0) };
        let found = means(&[&[line("cs", 90.0), line("cycles", 5.0)], &[line("cs", 110.0), starved]]);
        assert_eq!((found[0].value, found[0].spread), (Some(100.0), Some(0.1)));
        assert_eq!((found[1].value, found[1].status), (None, Status::NeverScheduled));
    }
}
