//! Collects hits, while an ordinary recorder follows the mappings and names that they need.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;

use anyhow::Context;
use perfscope_events::record::{Command, Hooks, Output, Recorder, Settings, Stage};
use perfscope_events::snapshot::{History, Request, Session, Totals, Unavailable};
use perfscope_events::{Catalogue, Stdout, Target, Workload};
use perfscope_format::wording::counted;
use perfscope_format::{Codec, Endian, Event, Metadata, Remark, SampleType};
use rustix::event::{PollFd, PollFlags, poll};

use super::Args;
use super::store::Spool;
use crate::signals::{ENDING, Signals};

/// What came of a session, apart from the hits themselves.
#[derive(Default)]
pub(super) struct Captured {
    pub(super) event: Event,
    pub(super) histories: BTreeMap<History, u64>,
    pub(super) totals: Totals,
    /// Whether `--count` ended it, so that the totals may include later calls.
    pub(super) is_cut_short: bool,
    pub(super) unavailable: Option<Unavailable>,
    pub(super) exit_code: u8,
}

pub(super) fn capture(args: &Args, request: &Request, spool: &Spool) -> anyhow::Result<Captured> {
    let stdout = if args.json { Stdout::Stderr } else { Stdout::Inherit };
    let command = Some(&args.target.command).filter(|command| !command.is_empty());
    let mut workload = command.map(|command| Workload::prepare(command, stdout)).transpose()?;
    let target = args.target.target(workload.as_ref())?;
    let signals = Signals::catch(&ENDING)?;
    perfscope_events::raise_file_limit();
    let session = Session::attach(request, &target)?;

    let mut settings = Settings::new(Catalogue::new().parse("dummy")?);
    settings.fields = SampleType::IDENTIFIER | SampleType::CPU;
    settings.command_line = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // A mapping matters whichever CPU made it.
    let recorder = Recorder::open(settings, Target::new(target.tasks))?;
    let lack = if session.unavailable().is_some() { ", without branches" } else { "" };
    let waiting = format!("Waiting for {}{lack}; Ctrl-C ends.", session.event().display_name());
    let mut announcement = Announcement(workload.is_none().then_some(waiting));

    let (remote, (ended, running), hits) = (recorder.remote(), io::pipe()?, spool.hits.try_clone()?);
    let side_band = spool.side_band.try_clone()?;
    let limit = args.count.map_or(u64::MAX, u64::from);
    let collector = thread::spawn(move || {
        let captured = collect(session, limit, [signals.as_fd(), ended.as_fd()], hits);
        remote.send(Command::Stop);
        captured
    });
    let summary = recorder.run(workload.as_mut(), Output::stream(side_band), &mut announcement);
    drop(running);
    let captured = collector.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let exit_code = summary?.outcome.map_or(0, |outcome| outcome.exit_code());
    Ok(Captured { exit_code, ..captured? })
}

/// What to say once the recorder has read the mappings that exist, and so every later hit can be named.
struct Announcement(Option<String>);

impl Hooks for Announcement {
    fn stages(&mut self) -> Vec<Box<dyn Stage>> {
        self.0.iter().for_each(|text| _ = writeln!(io::stderr(), "{text}"));
        Vec::new()
    }
}

/// Stores hits as sample records until there are `limit`, or one of `endings` is readable.
fn collect(
    mut session: Session,
    limit: u64,
    endings: [BorrowedFd<'_>; 2],
    hits: File,
) -> anyhow::Result<Captured> {
    const CANNOT_STORE: &str = "cannot store the hits; set TMPDIR to a folder with room, or give --count";
    let mut captured = Captured { event: session.event().clone(), ..Captured::default() };
    let codec = Codec::new(&Metadata::new(Endian::NATIVE, vec![captured.event.clone()]));
    let (mut hits, mut records) = (BufWriter::with_capacity(1 << 18, hits), Vec::new());
    let (mut room, mut oversized, mut is_over) = (limit, 0, false);
    while !is_over && room > 0 {
        let mut watched =
            [endings[0], endings[1], session.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut watched, None)).context("cannot wait for hits")?;
        is_over = watched[..2].iter().any(|fd| !fd.revents().is_empty());
        if is_over {
            session.detach();
        }
        records.clear();
        session.read(|hit| match room {
            0 => {}
            _ if codec.encode_sample(&hit.sample, &mut records).is_err() => oversized += 1,
            _ => {
                room -= 1;
                *captured.histories.entry(hit.history).or_default() += 1;
            }
        });
        hits.write_all(&records).context(CANNOT_STORE)?;
    }
    captured.totals = session.totals()?;
    captured.totals.dropped += oversized;
    (captured.is_cut_short, captured.unavailable) = (room == 0, session.unavailable().cloned());
    hits.flush().context(CANNOT_STORE)?;
    Ok(captured)
}

impl Captured {
    pub(super) fn hits(&self) -> u64 {
        self.histories.values().sum()
    }

    /// What belongs in the trust summary, besides the dropped hits.
    pub(super) fn remarks(&self) -> Vec<Remark> {
        let remark = |kind: &str, share, message: String, remedy: &str| {
            Remark::new(kind, message, remedy).with_share(share)
        };
        let mut remarks = Vec::new();
        if let Some(reason) = &self.unavailable {
            let message = format!("There are no branches, only hits, return values and stacks: {reason}.");
            remarks.push(remark(
                "no_branch_snapshot",
                None,
                message,
                &format!("For branches, {}.", reason.remedy()),
            ));
        }
        for (history, &count) in &self.histories {
            let (kind, what, remedy) = match history {
                History::Untrimmed => (
                    "untrimmed_branches",
                    "may end with the probe's own branches, because none shows where it began",
                    "Keep every branch (-j any), and let /proc/kallsyms show addresses.",
                ),
                History::Overwritten => (
                    "overwritten_branches",
                    "had no branches, because the probe's own filled the hardware's records",
                    "Keep fewer kinds (-j any_ret or -j any_call), or use --fentry or --fexit.",
                ),
                History::RecordingOff => (
                    "branch_recording_off",
                    "had no branches, because the CPU was not recording any",
                    "End other profilers that use branch records. In a virtual machine, check that it is given LBR.",
                ),
                _ => continue,
            };
            let message = format!("{count} of {} {what}.", counted(self.hits(), "hit"));
            remarks.push(remark(kind, Some(count as f64 / self.hits() as f64), message, remedy));
        }
        let Totals { skipped, unfollowed, .. } = self.totals;
        if skipped > 0 {
            let message = format!(
                "The kernel skipped the probe {}, in any task, because it fired inside a BPF program.",
                counted(skipped, "time")
            );
            remarks.push(remark(
                "skipped_probe",
                None,
                message,
                "Probe a function that interrupts and BPF helpers do not call.",
            ));
        }
        if unfollowed > 0 {
            let message = format!(
                "The command had too many threads to follow, so the hits of {} are missing.",
                counted(unfollowed, "thread")
            );
            remarks.push(remark("unfollowed_tasks", None, message, "Use -p or -a."));
        }
        remarks
    }
}
