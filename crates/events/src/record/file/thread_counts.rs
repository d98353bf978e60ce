//! Adds up the counts that inherited events put in their samples.
//!
//! The kernel gives each thread's own count under the id that all of them share. perf 6.1 takes the
//! difference between one thread's count and another's. A running total is right for every reader.

use std::collections::HashMap;

use perfscope_format::record::Counts;
use perfscope_format::{
    AttrFlags, Codec, Endian, Metadata, ReadFormat, Record, RecordType, Records, SampleType, Words,
};

#[derive(Default)]
pub(super) struct ThreadCounts {
    codec: Codec,
    /// By event: the layout of its counts, if they are per thread.
    formats: Vec<Option<ReadFormat>>,
    /// By id. An id belongs to one ring, so its samples come in order.
    totals: HashMap<u64, u64>,
    /// By id and thread.
    latest: HashMap<(u64, i32), u64>,
}

impl ThreadCounts {
    pub(super) fn needed_for(metadata: &Metadata) -> Option<Self> {
        let formats = metadata.events.iter().map(|event| &event.attr).map(|attr| {
            let is_per_thread =
                attr.flags.contains(AttrFlags::INHERIT) && attr.sample_type.contains(SampleType::READ);
            is_per_thread.then_some(attr.read_format)
        });
        let stage = Self { codec: Codec::new(metadata), formats: formats.collect(), ..Self::default() };
        stage.formats.iter().any(Option::is_some).then_some(stage)
    }

    /// Each file counts from zero, as its readers assume.
    pub(super) fn restart(&mut self) {
        self.totals.clear();
    }

    /// Clears the flag by which newer readers expect counts per thread.
    pub(super) fn describe(&self, metadata: &mut Metadata) {
        let events = metadata.events.iter_mut().zip(&self.formats);
        events
            .filter(|(_, format)| format.is_some())
            .for_each(|(event, _)| event.attr.flags.remove(AttrFlags::INHERIT));
    }

    pub(super) fn add_up(&mut self, records: &[u8]) -> Vec<u8> {
        let (mut out, mut bytes) = (Vec::with_capacity(records.len()), Vec::new());
        for raw in Records::new(records, Endian::NATIVE) {
            let sample = (raw.kind == RecordType::SAMPLE).then(|| self.codec.sample(&raw).ok()).flatten();
            let Some((format, mut sample)) =
                sample.and_then(|sample| Some((self.formats[sample.event]?, sample)))
            else {
                out.extend_from_slice(raw.bytes());
                continue;
            };
            let words = self.totals_in(sample.read, format, sample.tid);
            bytes.clear();
            sample.read = Counts::new(format, Words::store(words, &mut bytes));
            // It is as long as before, so it fits.
            let _ = self.codec.encode(&Record::Sample(sample), raw.misc, &Default::default(), &mut out);
        }
        out
    }

    fn totals_in(&mut self, counts: Counts<'_>, format: ReadFormat, tid: i32) -> Vec<u64> {
        let mut words: Vec<_> = counts.words().iter().collect();
        let stride = 1 + (format & (ReadFormat::ID | ReadFormat::LOST)).bits().count_ones() as usize;
        let first =
            if format.contains(ReadFormat::GROUP) { words.len() - stride * counts.iter().count() } else { 0 };
        for (word, count) in words[first..].iter_mut().step_by(stride).zip(counts.iter()) {
            let id = count.id.unwrap_or(0);
            let before = self.latest.insert((id, tid), count.value).unwrap_or(0);
            let total = self.totals.entry(id).or_default();
            // A count that went down is a new thread's, with a reused id.
            *total += count.value.checked_sub(before).unwrap_or(count.value);
            *word = *total;
        }
        words
    }
}
