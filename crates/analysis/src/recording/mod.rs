//! A recording being read: scanned on one thread, and handed to the workers in batches.
//!
//! A plain file is one batch whose chunks stay on disk. A pipe or a compressed file is many, in memory.

mod census;
mod chunk;
mod context;
mod itrace;
mod progress;
mod reservations;
mod scan;
mod throttling;

pub use census::{Census, EventCensus};
pub(crate) use chunk::{Chunk, Item};
pub(crate) use context::Context;
pub use progress::Progress;
pub(crate) use scan::Batch;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use perfscope_format::{Damage, Metadata, Reader};

use crate::addresses::Addresses;
use crate::error::Error;
use crate::filter::Filter;
use crate::names::NameOptions;
use crate::trace::{Itrace, Traces};
use crate::trust::Trust;
use scan::Scanner;

/// A recording, ready to be read once.
///
/// ```no_run
/// use perfscope_analysis::{Detail, Recording};
///
/// let profile = Recording::open("perf.data")?.profile(&Detail::default())?;
/// for entry in &profile.entries {
///     println!("{} {:?}", entry.period, profile[profile[entry.leaf].function].name);
/// }
/// eprintln!("{}", profile.trust);
/// # Ok::<(), perfscope_analysis::Error>(())
/// ```
pub struct Recording {
    reader: Reader,
    names: NameOptions,
    filter: Filter,
    pub(crate) itrace: Option<Itrace>,
    addresses: Addresses,
    chunk_size: usize,
    workers: usize,
    /// In a live view, how long each batch lasts.
    pub(crate) interval: Option<Duration>,
    progress: Arc<Progress>,
}

impl Recording {
    /// Opens a file, a folder or a named pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let mut recording = Self::new(Reader::open(&path)?);
        recording.names.use_kernel_copy(path.as_ref());
        recording.names.recorded_at =
            path.as_ref().metadata().ok().filter(|file| file.is_file()).and_then(|file| file.modified().ok());
        Ok(recording)
    }

    /// Takes over a reader that has given no block yet.
    pub fn new(reader: Reader) -> Self {
        let progress = Arc::new(Progress::new(reader.progress().1));
        let workers = rayon::current_num_threads();
        Self {
            reader,
            names: NameOptions::default(),
            filter: Filter::default(),
            itrace: None,
            addresses: Addresses::default(),
            chunk_size: 256 << 10,
            workers,
            interval: None,
            progress,
        }
    }

    /// Sets where names are looked for.
    pub fn with_names(self, names: NameOptions) -> Self {
        Self { names: names.or(self.names), ..self }
    }

    /// Sets which samples count.
    pub fn with_filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Sets how [`Self::script`] shows kernel and physical addresses. For a profile, see [`Addresses::apply`].
    pub fn with_addresses(self, addresses: Addresses) -> Self {
        Self { addresses, ..self }
    }

    /// Sets how the work is divided, which changes no result.
    pub fn with_division(self, workers: usize, chunk_size: usize) -> Self {
        Self { workers: workers.max(1), chunk_size: chunk_size.clamp(1, 1 << 20), ..self }
    }

    /// The events and features that are known before the records are read.
    pub fn metadata(&self) -> &Metadata {
        self.reader.metadata()
    }

    /// The damage that shows before the records are read.
    pub fn damage(&self) -> &[Damage] {
        self.reader.damage()
    }

    /// Something to watch from another thread while this one works.
    pub fn progress(&self) -> Arc<Progress> {
        self.progress.clone()
    }

    /// Counts the records, and gives the metadata as it is at their end.
    pub fn census(mut self) -> Result<(Metadata, Census, Trust), Error> {
        let mut scanner = Scanner::new(&mut self.reader, &self.progress, self.chunk_size);
        while scanner.next_batch()?.is_some() {}
        let mut census = scanner.into_census();
        census.unreadable += census.unplaced_samples;
        let trust = Trust::of_records(self.reader.metadata(), &census);
        Ok((self.reader.metadata().clone(), census, trust))
    }

    pub(crate) fn workers(&self) -> usize {
        self.workers
    }

    /// Hands each batch to `handle`, while the next is being scanned.
    pub(crate) fn read(
        self,
        needs_names: bool,
        mut handle: impl FnMut(&Context, Batch) -> Result<(), Error>,
    ) -> Result<(Context, Census), Error> {
        let Self { mut reader, progress, chunk_size, interval, .. } = self;
        let mut context = Context::new(reader.metadata(), &self.names, &self.filter, progress.clone())?;
        context.addresses = self.addresses.of(reader.metadata());
        context.has_final_names = !reader.is_pipe_mode();
        if needs_names {
            let names = context.names.clone();
            thread::spawn(move || names.preload_kernel());
        }

        let itrace = self.itrace.unwrap_or_default();
        let keeps_traces = itrace.makes_anything();
        // Not a scoped thread: a failure here must not wait for a pipe that has gone quiet.
        let (sender, batches) = mpsc::sync_channel(0);
        let scanning = thread::spawn(move || {
            let mut scanner = Scanner::new(&mut reader, &progress, chunk_size);
            if keeps_traces {
                scanner.keep_traces();
            }
            scanner.interval = interval;
            while let Some(batch) = scanner.next_batch()? {
                if sender.send(batch).is_err() {
                    break;
                }
            }
            Ok::<_, Error>(scanner.into_census())
        });
        for mut batch in batches {
            context.prepare(&mut batch)?;
            if let Some(traces) = batch.traces.take() {
                context.traces = Traces::new(traces, &itrace, &mut context.metadata)?;
            }
            handle(&context, batch)?;
        }
        let mut census = scanning.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        census.unreadable += context.progress.unreadable();
        Ok((context, census))
    }
}
