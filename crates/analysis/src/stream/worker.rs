//! One worker's two steps: loading a chunk and indexing its records, and printing a record in its turn.

use perfscope_format::{RawRecord, RecordType, Sample};

use super::Printer;
use crate::error::Error;
use crate::prefetch::prefetch;
use crate::recording::{Chunk, Context, Item};

/// A record that waits for its turn.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) moment: u64,
    slot: u32,
    /// Its offset in the slot's bytes, or the number of its text.
    at: u32,
}

impl Entry {
    /// The order in which records are stored, which settles ties.
    pub(super) fn position(&self, slots: &[Slot]) -> (u64, u32) {
        (slots[self.slot as usize].position, self.at)
    }

    #[inline]
    pub(super) fn prefetch(&self, slots: &[Slot]) {
        [0, 64]
            .into_iter()
            .for_each(|line| prefetch(&slots[self.slot as usize].bytes, self.at as usize + line));
    }
}

/// A loaded chunk.
#[derive(Default)]
pub(super) struct Slot {
    /// Its records, or their texts if it was printed as it was loaded.
    bytes: Vec<u8>,
    /// Where those texts start, and the last ends.
    bounds: Vec<usize>,
    position: u64,
    /// The latest moment in it, while it is in use.
    pub(super) last: Option<u64>,
}

impl Slot {
    pub(super) fn assign(&mut self, chunk: &Chunk) {
        (self.position, self.last) = (chunk.position, Some(chunk.last));
        self.bounds.clear();
    }
}

pub(super) struct Worker<P> {
    pub(super) printer: P,
    pub(super) text: Vec<u8>,
    pub(super) entries: Vec<Entry>,
    /// A chunk that is being printed as it is loaded.
    buffer: Vec<u8>,
}

impl<P: Printer> Worker<P> {
    pub(super) fn new(printer: P) -> Self {
        Self { printer, text: Vec::new(), entries: Vec::new(), buffer: Vec::new() }
    }

    /// Loads `chunk` into `slot`, whose `number` its entries get.
    pub(super) fn index_chunk(
        &mut self,
        context: &Context,
        chunk: &mut Chunk,
        number: u32,
        slot: &mut Slot,
    ) -> Result<(), Error> {
        chunk.load(context, &mut slot.bytes)?;
        chunk.visit(context, &slot.bytes, |moment, offset, item| {
            if !matches!(item, Item::Other(raw) if !self.printer.shows(raw.kind)) {
                self.entries.push(Entry { moment, slot: number, at: offset as u32 });
            }
        });
        Ok(())
    }

    /// The same, but prints its records at once and keeps only the text.
    pub(super) fn print_chunk(
        &mut self,
        context: &Context,
        chunk: &mut Chunk,
        number: u32,
        slot: &mut Slot,
    ) -> Result<(), Error> {
        let Self { printer, entries, buffer, .. } = self;
        chunk.load(context, buffer)?;
        printer.begin(context)?;
        let Slot { bytes: text, bounds, .. } = slot;
        text.clear();
        bounds.push(0);
        chunk.visit(context, buffer, |moment, offset, item| {
            match item {
                Item::Sample(sample) => {
                    let raw = RawRecord::parse(&buffer[offset..], context.codec.endian());
                    printer.sample(context, moment, sample, raw.map_or(0, |raw| raw.misc), text);
                    printer.finish(context, text);
                }
                Item::Other(raw) if printer.shows(raw.kind) => printer.record(context, moment, raw, text),
                Item::Other(_) => return,
            }
            entries.push(Entry { moment, slot: number, at: bounds.len() as u32 - 1 });
            bounds.push(text.len());
        });
        Ok(())
    }

    #[inline]
    pub(super) fn print<'a>(
        &mut self,
        context: &Context,
        entry: &Entry,
        slots: &'a [Slot],
        sample: &mut Sample<'a>,
    ) {
        let slot = &slots[entry.slot as usize];
        if let Some(&[start, end, ..]) = slot.bounds.get(entry.at as usize..) {
            return self.text.extend_from_slice(&slot.bytes[start..end]);
        }
        let Some(raw) = RawRecord::parse(&slot.bytes[entry.at as usize..], context.codec.endian()) else {
            return;
        };
        if raw.kind != RecordType::SAMPLE {
            self.printer.record(context, entry.moment, &raw, &mut self.text);
        } else if context.codec.sample_into(&raw, sample).is_ok() {
            self.printer.sample(context, entry.moment, sample, raw.misc, &mut self.text);
        }
    }
}
