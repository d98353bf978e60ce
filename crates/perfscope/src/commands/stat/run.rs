//! One run: opens the counters, starts the command, and waits for the end.

use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use perfscope_events::kernel::LINUX;
use perfscope_events::{
    Builder, Cause, Counters, Error, Outcome, Reading, Stdout, Target, Tasks, Workload, raise_file_limit,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::Args;
use super::line::{self, Line, Period, Usage};
use super::plan::{Plan, Set};
use super::print::Printer;
use crate::options::target::TargetArgs;
use crate::signals::Signals;

/// Tasks that are not our children give no notice of their end.
const LIVENESS_CHECK: Duration = Duration::from_millis(50);

pub(super) struct Run {
    /// The counts; with `-I`, those of the last interval.
    pub lines: Vec<Line>,
    pub elapsed: Duration,
    pub outcome: Option<Outcome>,
    /// The command was ended by `stat`, so its status says nothing of it.
    was_stopped: bool,
    pub signal: Option<i32>,
    /// Closing a tracepoint takes the kernel tens of milliseconds, which the result should not wait for.
    pub to_close: Vec<Counters>,
}

impl Run {
    /// How the command ended, if it failed by itself.
    pub(super) fn failure(&self) -> Option<Outcome> {
        self.outcome.filter(|outcome| !self.was_stopped && !outcome.status.success())
    }
}

enum Wake {
    Deadline,
    Ended,
    Signal(i32),
}

pub(super) fn once(
    args: &Args,
    plan: &Plan,
    signals: &mut Signals,
    printer: &mut Printer,
) -> anyhow::Result<Run> {
    hook("--pre", args.pre.as_deref())?;
    if args.sync {
        rustix::fs::sync();
    }
    Session::open(args, plan)?.run(signals, printer)
}

pub(super) fn hook(flag: &str, command: Option<&str>) -> anyhow::Result<()> {
    let Some(command) = command else { return Ok(()) };
    let status =
        Command::new("sh").args(["-c", command]).status().with_context(|| format!("cannot run {flag}"))?;
    ensure!(status.success(), "the command of {flag} failed ({status})");
    Ok(())
}

struct Session<'a> {
    args: &'a Args,
    target: Target,
    workload: Option<Workload>,
    counters: Vec<(&'a Set, Counters)>,
    thread_names: line::ThreadNames,
}

impl<'a> Session<'a> {
    fn open(args: &'a Args, plan: &'a Plan) -> anyhow::Result<Self> {
        let command = &args.target.command;
        let workload =
            (!command.is_empty()).then(|| Workload::prepare(command, Stdout::Inherit)).transpose()?;
        let chosen = TargetArgs { all_cpus: args.is_system_wide(), ..args.target.clone() };
        let mut target = chosen.target(workload.as_ref())?;
        if let (Tasks::Workload(pid), 1..) = (&target.tasks, args.delay) {
            target.tasks = Tasks::Threads(vec![*pid]);
        }
        let open = |set: &Set| {
            let builder =
                Builder::from_groups(set.groups.clone()).target(target.clone()).inherit(!args.no_inherit);
            set.cgroup.iter().fold(builder, |builder, (_, folder)| builder.cgroup(folder)).open()
        };
        let mut counters = Vec::new();
        for set in &plan.sets {
            // Only on need, because later runs of the command inherit the limit.
            let opened = open(set).or_else(|error| match error {
                Error::Refused(refusal) if matches!(refusal.cause, Cause::FileLimit(_)) => {
                    raise_file_limit();
                    open(set)
                }
                other => Err(other),
            });
            counters.push((set, opened?));
        }
        refuse_if_nothing_is_allowed(&mut counters)?;
        let threads = if args.per_thread { target.threads(LINUX)? } else { Vec::new() };
        let name = |tid| (tid, LINUX.text(format!("/proc/{tid}/comm")).unwrap_or_default());
        let thread_names = threads.iter().map(|thread| name(thread.tid)).collect();
        Ok(Self { args, target, workload, counters, thread_names })
    }

    fn run(mut self, signals: &mut Signals, printer: &mut Printer) -> anyhow::Result<Run> {
        let milliseconds = |count: u32| Duration::from_millis(count.into());
        let mut began = Instant::now();
        if self.args.delay == 0 && !matches!(self.target.tasks, Tasks::Workload(_)) {
            self.each(Counters::enable)?;
        }
        self.workload.as_mut().map(Workload::start).transpose()?;
        let mut wake = Wake::Deadline;
        if self.args.delay > 0 {
            wake = self.wait(signals, Some(began + milliseconds(self.args.delay)))?;
            began = Instant::now();
            if let Wake::Deadline = wake {
                self.each(Counters::enable)?;
            }
        }

        let timeout = self.args.timeout.map(|limit| began + milliseconds(limit));
        let (mut last_read, mut intervals) = (began, 1);
        while let Wake::Deadline = wake {
            // Ticks stay on the grid, and those that have passed are not made up for.
            let tick = self.args.interval_print.map(milliseconds).map(|step| {
                last_read + step
                    - Duration::from_nanos(((last_read - began).as_nanos() % step.as_nanos()) as u64)
            });
            wake = self.wait(signals, tick.into_iter().chain(timeout).min())?;
            let now = Instant::now();
            let is_last =
                timeout.is_some_and(|end| now >= end) || self.args.interval_count == Some(intervals);
            if is_last || !matches!(wake, Wake::Deadline) {
                break;
            }
            printer.interval(now - began, &self.take(now - last_read, None)?)?;
            (last_read, intervals) = (now, intervals + 1);
        }

        let ended = Instant::now();
        self.each(Counters::disable)?;
        let ran_set_id = self.workload.as_ref().is_some_and(ran_set_id);
        let outcome = match (&mut self.workload, &wake) {
            (Some(workload), Wake::Ended) => Some(workload.wait()?),
            (Some(workload), _) => workload.terminate()?,
            (None, _) => None,
        };
        let was_stopped = !matches!(wake, Wake::Ended);
        let is_whole_life = !was_stopped && self.args.delay == 0 && self.args.interval_print.is_none();
        let lines = self.take(
            ended - last_read,
            outcome.filter(|_| is_whole_life).map(|outcome| Usage { outcome, ran_set_id }),
        )?;
        let signal = if let Wake::Signal(signal) = wake { Some(signal) } else { signals.pending().next() };
        let to_close = self.counters.into_iter().map(|(_, counters)| counters).collect();
        Ok(Run { lines, elapsed: ended - began, outcome, was_stopped, signal, to_close })
    }

    fn each(&self, action: fn(&Counters) -> Result<(), Error>) -> Result<(), Error> {
        self.counters.iter().try_for_each(|(_, counters)| action(counters))
    }

    fn take(&mut self, length: Duration, usage: Option<Usage>) -> anyhow::Result<Vec<Line>> {
        let period = Period { args: self.args, length, usage, thread_names: &self.thread_names };
        let mut lines = Vec::new();
        for (set, counters) in &mut self.counters {
            lines.extend(period.lines(&counters.take()?, set.cgroup.as_ref().map(|(name, _)| name.as_str())));
        }
        Ok(lines)
    }

    fn wait(&self, signals: &mut Signals, deadline: Option<Instant>) -> anyhow::Result<Wake> {
        let watches_tasks = self.workload.is_none() && self.args.is_attached();
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let sleep = left.into_iter().chain(watches_tasks.then_some(LIVENESS_CHECK)).min();
            let sources = self.workload.iter().map(AsFd::as_fd).chain([signals.as_fd()]);
            let mut sources: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            match poll(&mut sources, sleep.and_then(|sleep| Timespec::try_from(sleep).ok()).as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error).context("cannot wait for the end"),
            }
            let has_ended = self.workload.is_some() && !sources[0].revents().is_empty();
            if let Some(signal) = signals.pending().next() {
                return Ok(Wake::Signal(signal));
            } else if has_ended || watches_tasks && !self.target.is_alive(LINUX) {
                return Ok(Wake::Ended);
            } else if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Wake::Deadline);
            }
        }
    }
}

/// An ordinary user's child can take on another identity in no other way. Ask before it is reaped.
fn ran_set_id(workload: &Workload) -> bool {
    let status = format!("/proc/{}/status", workload.pid());
    let differs = |key| LINUX.field(&status, key) != LINUX.field("/proc/self/status", key);
    !rustix::process::geteuid().is_root() && (differs("Uid") || differs("Gid"))
}

/// There is no point in running the command if a permission stands between the user and every count.
fn refuse_if_nothing_is_allowed(counters: &mut [(&Set, Counters)]) -> anyhow::Result<()> {
    let mut denial = None;
    for (_, counters) in counters {
        for found in &counters.read()? {
            match &found.reading {
                Reading::Denied(cause) => denial = denial.or(Some((found.name.clone(), cause.clone()))),
                Reading::Unsupported(_) => {}
                _ => return Ok(()),
            }
        }
    }
    let Some((name, cause)) = denial else { return Ok(()) };
    anyhow::bail!("cannot count {name}: {cause}\n  fix: {}", cause.remedy().unwrap_or_default())
}
