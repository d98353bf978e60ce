//! Workers that finish in any order write in a fixed one.

use std::io::{self, Write};
use std::sync::{Condvar, Mutex, PoisonError};

pub(crate) struct Turns<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

struct State<'a> {
    out: &'a mut (dyn Write + Send),
    next: usize,
    /// The kind of the error that ended all writing.
    failure: Option<io::ErrorKind>,
}

/// The right to write once those with lower numbers have.
pub(crate) struct Turn<'t, 'a> {
    turns: &'t Turns<'a>,
    number: usize,
}

impl<'a> Turns<'a> {
    pub(crate) fn new(out: &'a mut (dyn Write + Send)) -> Self {
        Self { state: Mutex::new(State { out, next: 0, failure: None }), changed: Condvar::new() }
    }

    /// Every number from 0 up must be booked.
    pub(crate) fn book(&self, number: usize) -> Turn<'_, 'a> {
        Turn { turns: self, number }
    }
}

impl Turn<'_, '_> {
    pub(crate) fn write(self, bytes: &[u8]) -> io::Result<()> {
        let state = self.turns.state.lock().unwrap_or_else(PoisonError::into_inner);
        let waits = |state: &mut State<'_>| state.next != self.number && state.failure.is_none();
        let mut state = self.turns.changed.wait_while(state, waits).unwrap_or_else(PoisonError::into_inner);
        if let Some(kind) = state.failure {
            return Err(kind.into());
        }
        state.next += 1;
        state.out.write_all(bytes).inspect_err(|error| state.failure = Some(error.kind()))
    }
}

/// A turn that is given up must not leave the later ones waiting for ever.
impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        let mut state = self.turns.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.next <= self.number {
            state.failure.get_or_insert(io::ErrorKind::Other);
        }
        self.turns.changed.notify_all();
    }
}
