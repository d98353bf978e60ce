//! Turns signals and `--control` into commands for the recorder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use perfscope_events::record::{Command, Remote};
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGUSR2, SIGXFSZ};

use crate::signals::{ENDING, Signals, die_of};

pub(super) struct Steering {
    signals: Signals,
    control: Option<Control>,
    /// The first signal that asked for the end, and when.
    ending: Option<(i32, Instant)>,
}

impl Steering {
    pub(super) fn new(control: Option<Control>) -> io::Result<Self> {
        // Catching SIGXFSZ turns the limit on a file's size into an error like a full disk's.
        Ok(Self {
            signals: Signals::catch(&[&ENDING[..], &[SIGUSR2, SIGXFSZ]].concat())?,
            control,
            ending: None,
        })
    }

    /// Steers until `finished` is readable. Returns the signal that ended the recording, if one did.
    pub(super) fn run(mut self, remote: &Remote, finished: impl AsFd) -> Option<i32> {
        loop {
            let fds = [finished.as_fd(), self.signals.as_fd()].into_iter();
            let fds = fds.chain(self.control.as_ref().map(|control| control.commands.as_fd()));
            let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let _ = poll(&mut fds, None);
            let ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
            self.signals.pending().for_each(|signal| self.obey(signal, remote));
            if ready[0] {
                return self.ending.map(|(signal, _)| signal);
            }
            self.control.take_if(|control| ready[2] && !control.serve(remote));
        }
    }

    fn obey(&mut self, signal: i32, remote: &Remote) {
        match (signal, self.ending) {
            (SIGXFSZ, _) => {}
            (SIGUSR2, _) => {
                [Command::Snapshot, Command::Rotate].into_iter().for_each(|command| remote.send(command))
            }
            (_, None) => {
                self.ending = Some((signal, Instant::now()));
                remote.send(Command::Stop);
            }
            // The user insists, perhaps because the output is stuck. A quick repeat is only `timeout`'s way.
            (_, Some((_, since))) if since.elapsed() > Duration::from_secs(1) => die_of(signal),
            _ => {}
        }
    }
}

/// perf's protocol: a command a line, each answered with `ack`.
pub(super) struct Control {
    commands: File,
    acknowledgements: Option<File>,
    unfinished: Vec<u8>,
}

impl Control {
    pub(super) fn open(text: &str) -> anyhow::Result<Self> {
        let (folder, names) = match text.split_once(':') {
            Some(("fifo", names)) => ("", names),
            Some(("fd", numbers)) => ("/proc/self/fd/", numbers),
            _ => bail!("--control {text}: expected fifo:COMMANDS[,ACKS] or fd:N[,N]"),
        };
        // Holding both ends of a FIFO keeps it open between one writer and the next.
        let open = |name| {
            let path = format!("{folder}{name}");
            let file = match fs::metadata(&path) {
                Ok(found) if !found.file_type().is_fifo() => Err(io::ErrorKind::InvalidInput.into()),
                _ => File::options().read(true).write(true).open(path),
            };
            file.with_context(|| {
                format!("--control {text}: cannot open '{name}', which must be a FIFO or a pipe")
            })
        };
        let (commands, acknowledgements) = names.split_once(',').map_or((names, None), |(a, b)| (a, Some(b)));
        Ok(Self {
            commands: open(commands)?,
            acknowledgements: acknowledgements.map(open).transpose()?,
            unfinished: Vec::new(),
        })
    }

    /// Carries out the commands that wait. Returns false if there will be no more.
    fn serve(&mut self, remote: &Remote) -> bool {
        let mut bytes = [0; 256];
        let Ok(length @ 1..) = self.commands.read(&mut bytes) else { return false };
        self.unfinished.extend(&bytes[..length]);
        while let Some(end) = self.unfinished.iter().position(|byte| b"\n\0".contains(byte)) {
            let line: Vec<_> = self.unfinished.drain(..=end).collect();
            match line[..end].trim_ascii() {
                b"enable" => remote.send(Command::Enable),
                b"disable" => remote.send(Command::Disable),
                b"snapshot" => remote.send(Command::Snapshot),
                b"stop" => remote.send(Command::Stop),
                b"ping" => {}
                b"" => continue,
                other => {
                    let known = "enable, disable, snapshot, stop or ping";
                    let _ = writeln!(
                        io::stderr(),
                        "perfscope: --control: '{}' is not {known}",
                        other.escape_ascii()
                    );
                }
            }
            // perf sends the NUL too, and clients that read five bytes rely on it.
            let _ = self.acknowledgements.as_mut().map(|file| file.write_all(b"ack\n\0"));
        }
        true
    }
}
