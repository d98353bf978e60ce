//! Samples that are made from a trace, merged with the recorded ones.
//!
//! One worker at a time makes the next few, and prints them while another makes more.

use std::io::Write;
use std::sync::{Mutex, PoisonError};

use super::{Printer, Stream};
use crate::decode::{Made, MadeList, Sampler};
use crate::error::Error;
use crate::recording::Context;
use crate::workers::{self, Turns, lock};

impl<P: Printer> Stream<P> {
    /// Prints the samples before `horizon`, and the waiting records that come before or among them.
    pub(super) fn print_made(
        &mut self,
        context: &Context,
        sampler: &Sampler<'_>,
        horizon: u64,
        out: &mut (dyn Write + Send),
    ) -> Result<(), Error> {
        self.sort();
        let (turns, count) = (Turns::new(out), self.workers.len());
        let source = Mutex::new((&self.waiting[..], 0..));
        workers::share(&mut self.workers, 0..count, |worker, _| {
            let mut list = MadeList::default();
            let book = |last: &Made| {
                let (waiting, numbers) = &mut *lock(&source);
                let ready = waiting.partition_point(|entry| entry.moment <= last.moment);
                (
                    waiting.split_off(..ready).unwrap_or_default(),
                    turns.book(numbers.next().unwrap_or_default()),
                )
            };
            while let Some((entries, turn)) = sampler.fill_then(&mut list, horizon, book)? {
                let mut entries = entries.iter().peekable();
                worker.text.clear();
                worker.printer.begin(context)?;
                for made in &list.samples {
                    while let Some(entry) = entries.next_if(|entry| entry.moment <= made.moment) {
                        worker.print(context, entry, &self.slots, &mut Default::default());
                        worker.printer.finish(context, &mut worker.text);
                    }
                    worker.printer.made(context, &list, made, &mut worker.text);
                }
                turn.write(&worker.text).map_err(Error::Write)?;
            }
            Ok::<_, Error>(())
        })?;
        let left = source.into_inner().unwrap_or_else(PoisonError::into_inner).0.len();
        self.waiting.drain(..self.waiting.len() - left);
        Ok(())
    }
}
