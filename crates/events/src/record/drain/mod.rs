//! The loop that empties the rings. It copies and never writes, so a slow disk cannot hold it up.

mod cpu_time;
mod loss;
mod rings;
pub(crate) mod trigger;

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

pub(crate) use cpu_time::CpuTime;
pub(crate) use loss::Losses;
use perfscope_format::Notes;
pub(crate) use rings::Rings;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::file::{Backlog, Batch, Message};
use super::remote::Inbox;
use super::{Command, Settings, TraceMode, remarks};
use crate::kernel::{Control, KernelRef};
use crate::{Error, Outcome, Result, Target, Tasks, Workload};

pub(crate) struct Drain<'a> {
    pub kernel: KernelRef,
    pub settings: &'a Settings,
    pub target: &'a Target,
    pub rings: Rings,
    pub trigger: Option<Rings>,
    pub losses: Losses,
    /// Followed only when the kernel may not be sampled.
    pub cpu_time: Option<CpuTime>,
    pub inbox: Inbox,
    pub writer: Sender<Message>,
    pub backlog: &'a Backlog,
    /// `None` if the output cannot rotate; otherwise how often it does so by itself.
    pub rotation: Option<Option<Duration>>,
    /// Whether the current file has outlasted its interval.
    pub is_overdue: bool,
    pub is_sampling: bool,
    pub has_snapshot: bool,
}

impl Drain<'_> {
    /// Drains until the workload or the target ends, or until told to stop.
    pub(crate) fn run(&mut self, workload: Option<&Workload>) -> Result<()> {
        let began = Instant::now();
        let mut toggles: VecDeque<_> = self.settings.toggles.iter().copied().collect();
        let interval = self.rotation.flatten();
        let (mut next_rotation, mut next_update) = (interval, Duration::ZERO);
        loop {
            let next = toggles.front().copied().into_iter().chain(next_rotation).min();
            let patience = next.map_or(Duration::MAX, |next| next.saturating_sub(began.elapsed()));
            if self.wait(workload, patience.min(self.settings.flush_interval))? {
                return Ok(());
            }
            if self.trigger.as_mut().is_some_and(|trigger| !trigger.drain().0.is_empty()) {
                self.snapshot()?;
                self.trigger = None;
            }
            for (command, _done) in self.inbox.take() {
                match command {
                    Command::Stop => return Ok(()),
                    Command::Enable | Command::Disable => self.set_sampling(command == Command::Enable)?,
                    Command::Snapshot => self.snapshot()?,
                    Command::Rotate => self.rotate()?,
                }
            }
            self.pass()?;

            let now = began.elapsed();
            while toggles.pop_front_if(|time| *time <= now).is_some() {
                let is_odd = (self.settings.toggles.len() - toggles.len()) % 2 == 1;
                self.set_sampling(is_odd == self.settings.start_paused)?;
            }
            if let Some(due) = next_rotation.filter(|&due| due <= now) {
                // Files that end faster than they can be finished would queue without bound.
                match self.backlog.ends.load(Relaxed) {
                    0 => self.rotate()?,
                    _ => self.is_overdue = true,
                }
                next_rotation = interval.map(|interval| due.saturating_add(interval).max(now + interval / 2));
            }
            if let Some(cpu_time) = self.cpu_time.as_mut().filter(|_| next_update <= now) {
                cpu_time.update();
                next_update = now + self.settings.flush_interval;
            }
        }
    }

    /// Sleeps until there is something to do. Returns whether there is nothing left to record.
    fn wait(&mut self, workload: Option<&Workload>, limit: Duration) -> Result<bool> {
        let sets = [Some(&self.rings), self.trigger.as_ref()].into_iter().enumerate();
        let wakers = sets.flat_map(|(set, rings)| {
            rings.into_iter().flat_map(Rings::wakers).map(move |(ring, fd)| ((set, ring), fd))
        });
        let (owners, mut fds): (Vec<_>, Vec<_>) = wakers.unzip();
        fds.push(self.inbox.as_fd());
        fds.extend(workload.map(AsFd::as_fd));
        let mut fds: Vec<_> = fds.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        match poll(&mut fds, Timespec::try_from(limit).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(Error::io("wait for samples")(error)),
        }
        let states: Vec<_> = fds.iter().map(PollFd::revents).collect();
        if workload.is_some() && states.last().is_some_and(|state| !state.is_empty()) {
            return Ok(true);
        }
        let had_tasks = self.rings.has_live_tasks();
        for ((set, ring), _) in owners
            .into_iter()
            .zip(states)
            .filter(|(_, state)| state.intersects(PollFlags::HUP | PollFlags::ERR))
        {
            let rings = if set == 0 { Some(&mut self.rings) } else { self.trigger.as_mut() };
            rings.into_iter().for_each(|rings| rings.retire_waker(ring));
        }
        Ok(match self.target.tasks {
            // The workload's own end comes a moment later, with its status.
            Tasks::Workload(pid) if workload.is_some() => {
                if had_tasks && !self.rings.has_live_tasks() && self.carries_on(pid) {
                    self.rings.plan.remarks.push(remarks::detached());
                }
                false
            }
            _ => !self.rings.has_live_tasks(),
        })
    }

    fn carries_on(&self, pid: u32) -> bool {
        const EXITING: u64 = 4;
        cpu_time::stat_field(self.kernel, &format!("/proc/{pid}/stat"), 9)
            .is_some_and(|flags| flags & EXITING == 0)
    }

    pub(crate) fn set_sampling(&mut self, on: bool) -> Result<()> {
        self.is_sampling = on;
        self.rings.set_sampling(on)
    }

    /// Empties every ring once.
    fn pass(&mut self) -> Result<()> {
        let is_behind = self.backlog.bytes.load(Relaxed) > self.settings.backlog_limit;
        self.pass_shedding(is_behind)
    }

    fn pass_shedding(&mut self, shed: bool) -> Result<()> {
        // A trace that is left in its ring stops by itself, and the kernel records the gap.
        let is_continuous = self.settings.trace.mode == TraceMode::Continuous;
        let traces = if is_continuous && !shed { self.rings.drain_traces() } else { Vec::new() };
        if !traces.is_empty() && self.is_sampling {
            // The kernel disables a trace that filled its ring.
            self.rings.switch_trace(Control::Enable)?;
        }
        let (records, side_band) = self.rings.drain();
        self.losses.observe(&records[..side_band], &records[side_band..]);
        let records = if shed { self.losses.shed(&records) } else { records };
        self.send(Batch { records, traces });
        Ok(())
    }

    /// A writer that has failed says so itself, and stops this loop.
    fn send(&self, batch: Batch) {
        if batch.size() > 0 {
            self.backlog.bytes.fetch_add(batch.size(), Relaxed);
            let _ = self.writer.send(Message::Batch(batch));
        }
    }

    fn snapshot(&mut self) -> Result<()> {
        let TraceMode::Snapshot { size, .. } = self.settings.trace.mode else { return Ok(()) };
        let traces = self.rings.snapshot(size.unwrap_or(u64::MAX))?;
        // A member that is left disabled would stay so when its leader is next enabled.
        if self.is_sampling || self.rings.plan.trace().is_some_and(|trace| !trace.leads) {
            self.rings.switch_trace(Control::Enable)?;
        }
        self.has_snapshot = true;
        // The mappings go first, for a reader of a pipe.
        self.pass()?;
        self.send(Batch { records: Vec::new(), traces });
        Ok(())
    }

    fn rotate(&mut self) -> Result<()> {
        if self.rotation.is_some() {
            self.pass()?;
            self.end_file(None, Notes::default(), false);
        }
        Ok(())
    }

    /// Stops the events, and takes what is left in the rings.
    pub(crate) fn stop(&mut self) -> Result<()> {
        self.set_sampling(false)?;
        match self.settings.trace.mode {
            TraceMode::Snapshot { at_exit: true, .. } => self.snapshot()?,
            TraceMode::Snapshot { .. } if !self.has_snapshot => {
                self.rings.plan.remarks.push(remarks::no_snapshot())
            }
            _ => {}
        }
        self.pass_shedding(false)
    }

    pub(crate) fn end_file(&mut self, outcome: Option<Outcome>, mut notes: Notes, is_last: bool) {
        notes.remarks.splice(..0, self.rings.plan.remarks.iter().cloned());
        if let Some(cpu_time) = &mut self.cpu_time {
            let exact = outcome.filter(|_| matches!(self.target.tasks, Tasks::Workload(_)));
            let (user, system) =
                exact.map_or_else(|| cpu_time.elapsed(), |outcome| (outcome.user, outcome.system));
            notes.remarks.push(remarks::unseen_kernel(user, system));
        }
        notes.remarks.extend(std::mem::take(&mut self.is_overdue).then(remarks::late_switch));
        let records = self.losses.close_file(&self.rings, is_last, &mut notes);
        self.backlog.ends.fetch_add(1, Relaxed);
        let _ = self.writer.send(Message::End { records, notes, is_last });
    }
}
