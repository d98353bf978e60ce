//! A profile of each interval of a recording that is still being made.

use std::time::Duration;

use super::{Counter, Detail, merge};
use crate::error::Error;
use crate::profile::Profile;
use crate::recording::Recording;
use crate::workers;

impl Recording {
    /// Counts a pipe from perfscope's recorder as it comes, and gives `show` the profile of each `interval`.
    /// Threads that have ended are forgotten, so memory does not grow with time.
    pub fn watch(
        mut self,
        detail: &Detail,
        interval: Duration,
        mut show: impl FnMut(Profile),
    ) -> Result<(), Error> {
        self.interval = Some(interval);
        let workers = self.workers();
        self.read(true, |context, batch| {
            let mut counters = Counter::team(workers);
            workers::share(&mut counters, batch.chunks.into_iter(), |counter, chunk| {
                counter.count_chunk(context, detail, chunk)
            })?;
            show(merge(context, &batch.census.unwrap_or_default(), detail, counters));
            Ok(())
        })
        .map(drop)
    }
}
