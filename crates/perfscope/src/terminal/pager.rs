//! A pager for long text on a terminal.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::stdio::{dup2_stderr, dup2_stdout};

static RUNNING: Mutex<Option<Child>> = Mutex::new(None);

/// Sends all later output through `PERF_PAGER`, `PAGER` or less, if a person is reading it.
pub(super) fn start() -> io::Result<()> {
    let chosen = std::env::var_os("PERF_PAGER").or_else(|| std::env::var_os("PAGER"));
    if !io::stdout().is_terminal()
        || !super::can_draw()
        || chosen.as_ref().is_some_and(|pager| pager.is_empty() || pager == "cat")
    {
        return Ok(());
    }
    let mut command = Command::new(if chosen.is_some() { "sh" } else { "less" });
    if let Some(pager) = chosen {
        command.arg("-c").arg(pager);
    }
    // These make less leave a short text on the screen and end at once.
    command.env("LESS", std::env::var_os("LESS").unwrap_or("FSX".into())).stdin(Stdio::piped());
    let Ok(mut pager) = command.spawn() else { return Ok(()) };
    if let Some(pipe) = pager.stdin.take() {
        dup2_stdout(pipe.as_fd())?;
        if io::stderr().is_terminal() {
            dup2_stderr(pipe.as_fd())?;
        }
    }
    if let Ok(mut running) = RUNNING.lock() {
        *running = Some(pager);
    }
    Ok(())
}

/// Ends the text, and waits until it has been read.
pub(crate) fn finish() -> io::Result<()> {
    if let Some(mut pager) = RUNNING.lock().ok().and_then(|mut running| running.take()) {
        let nowhere = File::create("/dev/null")?;
        dup2_stdout(&nowhere)?;
        dup2_stderr(&nowhere)?;
        pager.wait()?;
    }
    Ok(())
}
