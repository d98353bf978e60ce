//! A recording from start to end.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use perfscope_format::{AttrFlags, Codec, Event, Metadata, Notes, Remark};

use super::drain::{CpuTime, Drain, Losses, Rings, trigger};
use super::file::{Backlog, Files, Template};
use super::plan::{Plan, Role};
use super::preamble::{self, Encoder};
use super::remote::{self, Inbox};
use super::{Command, Hooks, Output, Remote, Settings, TraceMode, attach, buffers, describe, pt, remarks};
use crate::kernel::{Control, KernelRef, LINUX};
use crate::{Error, Outcome, Result, Target, Tasks, Workload, raise_file_limit};

/// Events that are open and have their rings, but have not started.
#[derive(Debug)]
pub struct Recorder {
    kernel: KernelRef,
    settings: Settings,
    target: Target,
    rings: Rings,
    metadata: Metadata,
    remote: Remote,
    inbox: Inbox,
}

/// How a recording went.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The last file, unless the output was a stream.
    pub path: Option<PathBuf>,
    /// The size of all the files.
    pub bytes: u64,
    /// The samples in them.
    pub samples: u64,
    /// The samples that were taken but are not in them.
    pub lost: u64,
    /// The times that a hardware trace stopped because its ring was full.
    pub trace_gaps: u64,
    /// What the last file notes for its readers.
    pub remarks: Vec<Remark>,
    /// How the workload ended, if it did so by itself.
    pub outcome: Option<Outcome>,
}

impl Recorder {
    /// Opens the events. This raises the process's soft limit on open files.
    pub fn open(settings: Settings, target: Target) -> Result<Self> {
        Self::open_on(LINUX, settings, target)
    }

    pub(crate) fn open_on(kernel: KernelRef, settings: Settings, target: Target) -> Result<Self> {
        raise_file_limit();
        let (rings, mut metadata) = thread::scope(|scope| {
            // The first event after a pause waits for every CPU, which is time enough to read sysfs.
            let host = thread::Builder::new()
                .spawn_scoped(scope, || describe::host(kernel))
                .map_err(Error::io("start a thread"))?;
            let mut plan = Plan::new(kernel, &settings, &target)?;
            let opened = attach::attach(kernel, &mut plan, &settings, &target)?;
            let buffers = buffers::map(kernel, &mut plan, &opened, &settings)?;
            Ok::<_, Error>((
                Rings { buffers, opened, plan },
                host.join().unwrap_or_else(|panic| resume_unwind(panic)),
            ))
        })?;
        describe::add_events(kernel, &rings.plan, &rings.opened, &settings, &mut metadata)?;
        let (remote, inbox) = remote::channel().map_err(Error::io("make an eventfd"))?;
        Ok(Self { kernel, settings, target, rings, metadata, remote, inbox })
    }

    /// A handle that stops and steers the recording.
    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// The events as they were opened.
    pub fn events(&self) -> &[Event] {
        &self.metadata.events
    }

    /// Where the events differ from what was asked.
    pub fn remarks(&self) -> &[Remark] {
        &self.rings.plan.remarks
    }

    /// Starts `workload`, and records until it ends, the target ends, or a [`Command::Stop`] comes.
    /// A workload that is still running then is terminated.
    ///
    /// # Errors
    /// If the workload cannot start, no file has been touched, unless the output was an empty one. If writing
    /// fails later, the file is left unfinished, and every whole record in it can be read.
    pub fn run(
        mut self,
        mut workload: Option<&mut Workload>,
        output: Output,
        hooks: &mut dyn Hooks,
    ) -> Result<Summary> {
        let starts_at_exec = matches!(self.target.tasks, Tasks::Workload(_));
        if !starts_at_exec {
            // Before procfs is read, so that no mapping falls between the two.
            self.rings.control(Control::Enable, |planned| planned.role == Role::SideBand)?;
        }
        let (template, existing) = self.preamble();
        let (losses, rotation) = (
            Losses::new(&self.metadata, &self.rings.plan),
            output.rotation.map(|rotation| rotation.interval),
        );
        let (files, first_file) = Files::start(template, existing, output, hooks)?;

        let Self { kernel, settings, target, rings, remote, inbox, .. } = self;
        let (backlog, (writer, messages)) = (Backlog::default(), mpsc::channel());
        let cpu_time =
            rings.plan.listed().any(|planned| planned.narrowed).then(|| CpuTime::start(kernel, &target));
        let mut drain = Drain {
            kernel,
            settings: &settings,
            target: &target,
            rings,
            trigger: None,
            losses,
            cpu_time,
            inbox,
            writer,
            backlog: &backlog,
            rotation,
            is_overdue: false,
            is_sampling: !settings.start_paused,
            has_snapshot: false,
        };
        // Tried now, when a refusal has no consequences; set later, or the writer's thread would inherit it.
        set_priority(settings.realtime_priority)
            .and_then(|()| set_priority(settings.realtime_priority.and(Some(0))))?;
        start(&mut drain, workload.as_deref_mut())?;

        thread::scope(|scope| {
            let write = || {
                files
                    .write(first_file, messages, &backlog, &remote)
                    .inspect_err(|_| drop(remote.post(Command::Stop)))
            };
            let writer = thread::Builder::new()
                .name("writer".into())
                .spawn_scoped(scope, write)
                .map_err(Error::io("start a thread"))?;
            let drained =
                set_priority(settings.realtime_priority).and_then(|()| drain.run(workload.as_deref()));
            let ended = end(drain, workload);
            let summary = writer.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            drained.and(ended).map(|(outcome, losses)| Summary {
                outcome,
                lost: losses.samples,
                trace_gaps: losses.trace_gaps,
                ..summary
            })
        })
    }

    /// What every file starts with, and the records of what exists now.
    fn preamble(&mut self) -> (Template, Vec<u8>) {
        let Self { kernel, settings, target, rings: Rings { buffers, opened, plan }, .. } = self;
        let codec = Codec::new(&self.metadata);
        let (mut fixed, mut existing) = (Encoder::new(&codec), Encoder::new(&codec));
        preamble::add_id_index(opened, buffers, &mut fixed);
        if let Some((trace, buffer)) = plan.trace().zip(buffers.iter().find(|buffer| buffer.aux.is_some())) {
            pt::describe(*kernel, trace, buffer.ring.control(), (settings, target), &mut fixed);
        }
        if plan.sees_kernel() && !preamble::add_kernel_maps(*kernel, &mut fixed) {
            plan.remarks.push(remarks::hidden_kernel());
        }
        if plan.tracking().contains(AttrFlags::CGROUP) {
            preamble::add_cgroups(&mut fixed);
        }
        match preamble::add_tasks(*kernel, target, plan.tracking(), &mut existing) {
            0 => {}
            private => plan.remarks.push(remarks::unreadable_maps(private)),
        }
        // A recorder that is killed leaves these at least.
        let (mut metadata, mut notes) = (self.metadata.clone(), Notes::default());
        notes.remarks = plan.remarks.clone();
        notes.remarks.extend(
            plan.listed()
                .any(|planned| planned.narrowed)
                .then(|| remarks::unseen_kernel(Duration::ZERO, Duration::ZERO)),
        );
        metadata.set_notes(&notes);
        (
            Template {
                kernel: *kernel,
                metadata,
                fixed_records: fixed.records,
                has_build_ids: settings.build_ids,
            },
            existing.records,
        )
    }
}

/// Starts the events and the workload.
fn start(drain: &mut Drain<'_>, workload: Option<&mut Workload>) -> Result<()> {
    let &mut Drain { kernel, settings, target, .. } = drain;
    let code =
        if let TraceMode::Snapshot { at_code, .. } = &settings.trace.mode { at_code.as_ref() } else { None };
    let arm = || code.map(|(path, offset)| trigger::arm(kernel, target, settings, path, *offset)).transpose();
    match (workload, &target.tasks) {
        (Some(workload), Tasks::Workload(_)) if code.is_some() => {
            drain.trigger = workload.start_and_hold(arm)?
        }
        (Some(workload), Tasks::Workload(_)) => workload.start()?,
        (workload, _) => {
            drain.trigger = arm()?;
            drain.set_sampling(!settings.start_paused)?;
            workload.map(Workload::start).transpose()?;
        }
    }
    Ok(())
}

/// Ends the events, the workload and the last file. Returns the workload's own outcome, and what was lost.
fn end(mut drain: Drain<'_>, workload: Option<&mut Workload>) -> Result<(Option<Outcome>, Losses)> {
    let stopped = drain.stop();
    let (mut own, mut terminated) = (Ok(None), Ok(None));
    if let Some(workload) = workload {
        own = workload.wait_for(Duration::ZERO);
        terminated = workload.terminate();
    }
    let mut notes = Notes::default();
    if let Ok(Some(outcome)) = &own {
        notes.facts.insert("workload_status".into(), outcome.exit_code().to_string());
        notes.remarks.extend(remarks::failed_workload(outcome.status));
    }
    drain.end_file(terminated.as_ref().ok().copied().flatten(), notes, true);
    stopped.and(terminated).and(own).map(|outcome| (outcome, drain.losses))
}

/// Sets the calling thread's real-time priority; 0 makes it an ordinary thread.
fn set_priority(priority: Option<u8>) -> Result<()> {
    let Some(priority) = priority else { return Ok(()) };
    let policy = if priority == 0 { libc::SCHED_OTHER } else { libc::SCHED_FIFO };
    // SAFETY: the parameters are plain integers, for which zero is valid, and they outlive the call.
    let errno = unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority.into();
        libc::pthread_setschedparam(libc::pthread_self(), policy, &parameters)
    };
    match errno {
        0 => Ok(()),
        _ => Err(Error::io("take real-time priority, which needs sudo or `ulimit -r`")(
            io::Error::from_raw_os_error(errno),
        )),
    }
}
