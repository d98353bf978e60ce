//! Signals as something to poll, so that a measurement can end tidily.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use signal_hook::low_level::emulate_default_handler;

/// The signals that ask for the end: Ctrl-C, `kill`, and a closed terminal.
pub(crate) const ENDING: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];

/// Catches signals. The descriptor is readable while one is pending.
pub(crate) struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    /// Catches `signals`, except a hang-up under `nohup`.
    pub(crate) fn catch(signals: &[i32]) -> io::Result<Self> {
        let wanted = signals.iter().filter(|&&signal| signal != SIGHUP || !is_ignored(SIGHUP));
        let (read, write) = UnixStream::pair()?;
        SignalDelivery::with_pipe(read, write, SignalOnly, wanted).map(Self)
    }

    /// The signals since the last call.
    pub(crate) fn pending(&mut self) -> impl Iterator<Item = i32> + use<> {
        self.0.pending()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}

/// If the parent left SIGCHLD ignored, the kernel would discard a workload's status.
pub(crate) fn keep_child_statuses() {
    if is_ignored(SIGCHLD) {
        _ = signal_hook::flag::register(SIGCHLD, Arc::default());
    }
}

fn is_ignored(signal: i32) -> bool {
    let ignored = perfscope_events::kernel::LINUX.field("/proc/self/status", "SigIgn");
    ignored.and_then(|hex| u64::from_str_radix(&hex, 16).ok()).is_some_and(|set| set >> (signal - 1) & 1 == 1)
}

/// Dies of a signal that was caught. Shells and drivers tell an interruption from a failure by that.
pub(crate) fn die_of(signal: i32) {
    let _ = emulate_default_handler(signal);
}
