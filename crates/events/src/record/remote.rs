//! Steering a recorder from other threads.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{EventfdFlags, eventfd};

/// Something for a running recorder to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// Finish the file, and terminate the workload.
    Stop,
    /// Start sampling.
    Enable,
    /// Pause sampling. Mappings and names are still followed.
    Disable,
    /// Save the newest part of the trace, in snapshot mode.
    Snapshot,
    /// Start another file, if the output has a rotation.
    Rotate,
}

/// A command, and a channel whose closing tells the sender that it is done.
type Order = (Command, Sender<()>);

/// Sends commands to a [`super::Recorder`].
#[derive(Clone, Debug)]
pub struct Remote {
    orders: Sender<Order>,
    bell: Arc<OwnedFd>,
}

/// The recorder's end. Its descriptor is readable while a command waits.
#[derive(Debug)]
pub(crate) struct Inbox {
    orders: Receiver<Order>,
    bell: Arc<OwnedFd>,
}

pub(crate) fn channel() -> io::Result<(Remote, Inbox)> {
    let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let (sender, receiver) = mpsc::channel();
    Ok((Remote { orders: sender, bell: bell.clone() }, Inbox { orders: receiver, bell }))
}

impl Remote {
    /// Returns once the recorder has acted on `command`, or has ended. Files are finished a little later: a rotated
    /// one when [`Hooks::rotated`](super::Hooks::rotated) hears of it, and the last when the recorder returns.
    pub fn send(&self, command: Command) {
        let _ = self.post(command).recv();
    }

    pub(crate) fn post(&self, command: Command) -> Receiver<()> {
        let (done, awaited) = mpsc::channel();
        // Both fail only when there is nobody left to tell.
        let _ = self.orders.send((command, done));
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        awaited
    }
}

impl Inbox {
    pub(crate) fn take(&self) -> Vec<Order> {
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        self.orders.try_iter().collect()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
