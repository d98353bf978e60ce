//! The ordered driver: records are turned into text in parallel, and written in order of time.
//!
//! It loads a few chunks at a time and sorts an index of their records. What is older than every chunk
//! still to come is cut into slices, which workers print and then write in turn.

mod made;

mod worker;

use std::io::Write;

use perfscope_format::{RawRecord, RecordType, Sample, SampleType};
use rayon::prelude::*;

use crate::decode::{Made, MadeList, Sampler};
use crate::error::Error;
use crate::recording::{Batch, Chunk, Context};
use crate::workers::{self, Turns};

use worker::{Entry, Slot, Worker};

const CHUNKS_FOR_WORKER: usize = 8;
/// Copies of stacks leave little text behind, so more are taken at once.
const CHUNKS_OF_STACKS_FOR_WORKER: usize = 48;
/// About as much input as gives text that stays in a core's cache until it is written.
const SLICE_BYTES: usize = 48 << 10;

/// How early a record is asked for from memory.
const RECORDS_AHEAD: usize = 8;

/// One worker's way of turning records into text.
pub(crate) trait Printer: Send {
    /// Called before each slice. The timeline and the metadata may have grown since the last.
    fn begin(&mut self, context: &Context) -> Result<(), Error>;
    fn sample(&mut self, context: &Context, moment: u64, sample: &Sample<'_>, misc: u16, out: &mut Vec<u8>);
    /// Completes the samples in `out`, before it is read or [`Self::made`] adds to it.
    fn finish(&mut self, _: &Context, _: &mut Vec<u8>) {}
    /// Whether [`Self::record`] prints this type.
    fn shows(&self, kind: RecordType) -> bool;
    fn record(&mut self, context: &Context, moment: u64, raw: &RawRecord<'_>, out: &mut Vec<u8>);

    /// A sample or an error from a trace.
    fn made(&mut self, context: &Context, list: &MadeList, made: &Made, out: &mut Vec<u8>);

    /// Whether [`Self::made`] needs the depth of calls.
    fn needs_depths(&self) -> bool {
        false
    }
}

pub(crate) struct Stream<P> {
    workers: Vec<Worker<P>>,
    slots: Vec<Slot>,
    waiting: Vec<Entry>,
    /// The mean size of a record, by which slices are cut.
    record_size: usize,
}

impl<P: Printer> Stream<P> {
    pub(crate) fn new(printers: impl IntoIterator<Item = P>) -> Self {
        let workers = printers.into_iter().map(Worker::new).collect();
        Self { workers, slots: Vec::new(), waiting: Vec::new(), record_size: 1 }
    }

    pub(crate) fn into_printers(self) -> impl Iterator<Item = P> {
        self.workers.into_iter().map(|worker| worker.printer)
    }

    /// Writes all that is known to come before the next batch.
    pub(crate) fn write(
        &mut self,
        context: &Context,
        batch: Batch,
        out: &mut (dyn Write + Send),
    ) -> Result<(), Error> {
        let mut chunks = batch.chunks;
        // A chunk of nothing but records without times has them ahead of everything else.
        chunks.sort_by_key(|chunk| chunk.first.min(chunk.last));
        let sampler = Sampler::new(context, self.workers.iter().any(|worker| worker.printer.needs_depths()));
        let has = |field| context.metadata.events.iter().any(|event| event.attr.sample_type.contains(field));
        // A copy of a stack is best unwound while it is in the core's cache, and a sample that reads counters
        // stands for several, which only its chunk knows.
        let prints_first = has(SampleType::STACK_USER) || has(SampleType::READ);
        let window = self.workers.len()
            * if has(SampleType::STACK_USER) { CHUNKS_OF_STACKS_FOR_WORKER } else { CHUNKS_FOR_WORKER };
        let mut rest = &mut chunks[..];
        loop {
            let (window, later) = rest.split_at_mut(rest.len().min(window));
            self.load(context, window, prints_first)?;
            let horizon =
                later.first().map_or(batch.horizon, |next| batch.horizon.min(next.first.min(next.last)));
            if let Some(sampler) = &sampler {
                self.print_made(context, sampler, horizon, out)?;
            }
            self.print(context, horizon, out)?;
            if later.is_empty() {
                return out.flush().map_err(Error::Write);
            }
            rest = later;
        }
    }

    fn load(&mut self, context: &Context, chunks: &mut [Chunk], prints: bool) -> Result<(), Error> {
        let in_use = self.slots.iter().filter(|slot| slot.last.is_some()).count();
        self.slots.resize_with(self.slots.len().max(in_use + chunks.len()), Slot::default);
        let (bytes, before) = (chunks.iter().map(Chunk::len).sum::<usize>(), self.waiting.len());
        let free = (0..).zip(&mut self.slots).filter(|(_, slot)| slot.last.is_none());
        let jobs: Vec<_> = chunks.iter_mut().zip(free).collect();
        workers::share(&mut self.workers, jobs.into_iter(), |worker, (chunk, (number, slot))| {
            slot.assign(chunk);
            if prints {
                worker.print_chunk(context, chunk, number, slot)
            } else {
                worker.index_chunk(context, chunk, number, slot)
            }
        })?;
        self.workers.iter_mut().for_each(|worker| self.waiting.append(&mut worker.entries));
        self.record_size = bytes.checked_div(self.waiting.len() - before).unwrap_or(self.record_size);
        Ok(())
    }

    /// Each ring's records are already in order, which a merging sort makes use of.
    fn sort(&mut self) {
        let position = |entry: &Entry| entry.position(&self.slots);
        self.waiting.par_sort_by(|a, b| a.moment.cmp(&b.moment).then_with(|| position(a).cmp(&position(b))));
    }

    fn print(&mut self, context: &Context, horizon: u64, out: &mut (dyn Write + Send)) -> Result<(), Error> {
        self.sort();
        let is_ready = |moment: u64| moment < horizon || horizon == u64::MAX;
        let ready = self.waiting.partition_point(|entry| is_ready(entry.moment));
        let slices =
            self.waiting[..ready].chunks((SLICE_BYTES / self.record_size.max(1)).max(32)).enumerate();
        let turns = Turns::new(out);
        workers::share(&mut self.workers, slices, |worker, (number, slice)| {
            let turn = turns.book(number);
            worker.text.clear();
            worker.printer.begin(context)?;
            let mut sample = Sample::default();
            for (at, entry) in slice.iter().enumerate() {
                slice.get(at + RECORDS_AHEAD).inspect(|later| later.prefetch(&self.slots));
                worker.print(context, entry, &self.slots, &mut sample);
            }
            worker.printer.finish(context, &mut worker.text);
            turn.write(&worker.text).map_err(Error::Write)
        })?;
        self.waiting.drain(..ready);
        self.slots.iter_mut().for_each(|slot| _ = slot.last.take_if(|last| is_ready(*last)));
        Ok(())
    }
}
