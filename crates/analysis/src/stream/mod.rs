//! The ordered driver: records are turned into text in parallel, and written in order of time.
//!
//! It loads a few chunks at a time and sorts an index of their records. What is older than every chunk
//! still to come is cut into slices, which workers print and then write in turn.

mod made;
mod turns;

use std::io::Write;

use perfscope_format::{RawRecord, RecordType, Sample, SampleType};
use rayon::prelude::*;

use crate::error::Error;
use crate::prefetch::prefetch;
use crate::profile::{StackId, Stacks};
use crate::recording::{Batch, Chunk, Context, Item};
use crate::trace::{Made, MadeList, Sampler};
use crate::workers;
pub(crate) use turns::{Turns, write_in_order};

const CHUNKS_FOR_WORKER: usize = 8;
/// Chunks that are printed as they are loaded leave little behind, so more are taken at once.
const PRINTED_CHUNKS_FOR_WORKER: usize = 48;
/// About as much input as gives text that stays in a core's cache until it is written.
const SLICE_BYTES: usize = 48 << 10;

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

/// A record that waits for its turn.
#[derive(Clone, Copy)]
struct Entry {
    moment: u64,
    /// Its position among the records, which settles ties.
    position: u64,
    slot: u32,
    /// The event and period, which differ from the record's own if it reads counters.
    event: u32,
    /// In a printed chunk, the number of its text instead.
    period: u64,
}

impl Entry {
    #[inline]
    fn prefetch(&self, slots: &[Slot]) {
        let slot = &slots[self.slot as usize];
        [0, 64]
            .into_iter()
            .for_each(|line| prefetch(&slot.bytes, (self.position - slot.position) as usize + line));
    }
}

/// A loaded chunk.
#[derive(Default)]
struct Slot {
    bytes: Vec<u8>,
    /// The text of each record, in place of `bytes`, if the chunk was printed as it was loaded.
    texts: Stacks<u8>,
    position: u64,
    /// The latest moment in it, while it is in use.
    last: Option<u64>,
}

struct Worker<P> {
    printer: P,
    text: Vec<u8>,
    entries: Vec<Entry>,
    /// A chunk that is being printed as it is loaded.
    buffer: Vec<u8>,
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
        let workers = printers
            .into_iter()
            .map(|printer| Worker { printer, text: Vec::new(), entries: Vec::new(), buffer: Vec::new() })
            .collect();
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
        // A copy of a stack is far larger than its text, and is best unwound while it is in the core's cache.
        let prints_first = context
            .metadata
            .events
            .iter()
            .any(|event| event.attr.sample_type.contains(SampleType::STACK_USER));
        let window =
            self.workers.len() * if prints_first { PRINTED_CHUNKS_FOR_WORKER } else { CHUNKS_FOR_WORKER };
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
            (slot.position, slot.last) = (chunk.position, Some(chunk.last));
            slot.texts.clear();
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

    fn print(&mut self, context: &Context, horizon: u64, out: &mut (dyn Write + Send)) -> Result<(), Error> {
        // Each ring's records are already in order, which a merging sort makes use of.
        self.waiting.par_sort_by_key(|entry| (entry.moment, entry.position));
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

impl<P: Printer> Worker<P> {
    fn index_chunk(
        &mut self,
        context: &Context,
        chunk: &mut Chunk,
        number: u32,
        slot: &mut Slot,
    ) -> Result<(), Error> {
        chunk.load(context, &mut slot.bytes)?;
        chunk.visit(context, &slot.bytes, |moment, offset, item| {
            let (event, period) = match item {
                Item::Sample(sample) => (sample.event as u32, sample.period),
                Item::Other(raw) if self.printer.shows(raw.kind) => (0, 0),
                Item::Other(_) => return,
            };
            self.entries.push(Entry {
                moment,
                position: slot.position + offset as u64,
                slot: number,
                event,
                period,
            });
        });
        Ok(())
    }

    fn print_chunk(
        &mut self,
        context: &Context,
        chunk: &mut Chunk,
        number: u32,
        slot: &mut Slot,
    ) -> Result<(), Error> {
        let Self { printer, text, entries, buffer } = self;
        chunk.load(context, buffer)?;
        printer.begin(context)?;
        chunk.visit(context, buffer, |moment, offset, item| {
            text.clear();
            match item {
                Item::Sample(sample) => {
                    let misc =
                        RawRecord::parse(&buffer[offset..], context.codec.endian()).map_or(0, |raw| raw.misc);
                    printer.sample(context, moment, sample, misc, text);
                    printer.finish(context, text);
                }
                Item::Other(raw) if printer.shows(raw.kind) => printer.record(context, moment, raw, text),
                Item::Other(_) => return,
            }
            let period = slot.texts.push(text.iter().copied()).0.into();
            entries.push(Entry {
                moment,
                position: slot.position + offset as u64,
                slot: number,
                event: 0,
                period,
            });
        });
        Ok(())
    }

    #[inline]
    fn print<'a>(&mut self, context: &Context, entry: &Entry, slots: &'a [Slot], sample: &mut Sample<'a>) {
        let slot = &slots[entry.slot as usize];
        if !slot.texts.is_empty() {
            return self.text.extend_from_slice(slot.texts.get(StackId(entry.period as u32)));
        }
        let bytes = &slot.bytes[(entry.position - slot.position) as usize..];
        let Some(raw) = RawRecord::parse(bytes, context.codec.endian()) else { return };
        if raw.kind != RecordType::SAMPLE {
            return self.printer.record(context, entry.moment, &raw, &mut self.text);
        }
        if context.codec.sample_into(&raw, sample).is_ok() {
            let own_event = std::mem::replace(&mut sample.event, entry.event as usize);
            sample.period = entry.period;
            self.printer.sample(context, entry.moment, sample, raw.misc, &mut self.text);
            sample.event = own_event;
        }
    }
}
