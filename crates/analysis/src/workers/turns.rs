//! Workers that finish in any order write in a fixed one.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, PoisonError};

use super::lock;

/// How far the others may run ahead of a worker that is held up, as by loading a binary's names.
const MOST_EARLY_BYTES: usize = 16 << 20;

pub(crate) struct Turns<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

struct State<'a> {
    out: &'a mut (dyn Write + Send),
    next: usize,
    /// What came before its turn.
    early: BTreeMap<usize, Vec<u8>>,
    early_bytes: usize,
    /// Fresh memory costs more to fill than the copy does.
    spare: Vec<Vec<u8>>,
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
        let state =
            State { out, next: 0, early: BTreeMap::new(), early_bytes: 0, spare: Vec::new(), failure: None };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Every number from 0 up must be booked.
    pub(crate) fn book(&self, number: usize) -> Turn<'_, 'a> {
        Turn { turns: self, number }
    }
}

/// Has every core turn `jobs` into bytes, and writes those in the order of the jobs.
pub(crate) fn write_in_order<J: Send>(
    out: &mut (dyn Write + Send),
    jobs: impl ExactSizeIterator<Item = J> + Send,
    encode: impl Fn(J, &mut Vec<u8>) + Sync,
) -> io::Result<()> {
    let turns = Turns::new(out);
    super::share(
        &mut vec![Vec::new(); rayon::current_num_threads()],
        jobs.enumerate(),
        |bytes, (number, job)| {
            let turn = turns.book(number);
            bytes.clear();
            encode(job, bytes);
            turn.write(bytes)
        },
    )
}

impl State<'_> {
    fn write_next(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.next += 1;
        self.out.write_all(bytes).inspect_err(|error| self.failure = Some(error.kind()))
    }
}

impl Turn<'_, '_> {
    /// Writes `bytes`, or leaves them to the worker whose turn comes just before.
    pub(crate) fn write(self, bytes: &[u8]) -> io::Result<()> {
        let state = lock(&self.turns.state);
        let waits = |state: &mut State<'_>| {
            state.next != self.number && state.early_bytes >= MOST_EARLY_BYTES && state.failure.is_none()
        };
        let state = &mut *self.turns.changed.wait_while(state, waits).unwrap_or_else(PoisonError::into_inner);
        if let Some(kind) = state.failure {
            return Err(kind.into());
        }
        if state.next != self.number {
            state.early_bytes += bytes.len() + size_of::<Vec<u8>>();
            let mut copy = state.spare.pop().unwrap_or_default();
            copy.clear();
            copy.extend_from_slice(bytes);
            state.early.insert(self.number, copy);
            return Ok(());
        }
        state.write_next(bytes)?;
        while let Some(bytes) = state.early.remove(&state.next) {
            state.early_bytes -= bytes.len() + size_of::<Vec<u8>>();
            state.write_next(&bytes)?;
            state.spare.push(bytes);
        }
        Ok(())
    }
}

/// A turn that is given up must not leave the later ones waiting for ever.
impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        let mut state = lock(&self.turns.state);
        if state.next <= self.number && !state.early.contains_key(&self.number) {
            state.failure.get_or_insert(io::ErrorKind::Other);
        }
        self.turns.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn early_turns_wait_for_the_first() {
        let mut out = Vec::new();
        let turns = Turns::new(&mut out);
        [2, 1, 4, 0, 3].into_iter().try_for_each(|number| turns.book(number).write(&[number as u8])).unwrap();
        drop(turns.book(5));
        assert!(turns.book(6).write(b"after a gap").is_err());
        assert_eq!(out, [0, 1, 2, 3, 4]);
    }
}
