//! What the scan sets aside for decoding.

use std::sync::Arc;

use perfscope_format::record::{Auxtrace, misc};
use perfscope_format::{Block, Codec, EventType, Metadata, Payload, RawRecord, Record, RecordType, SampleId};
use rustc_hash::FxHashMap;

use super::schedule::{Runner, Switch};

const INTEL_PT: u32 = 1;
const TRUNCATED: u64 = 1;

/// A recording's traces, and the records that say how to read them.
#[derive(Default)]
pub(crate) struct Collected {
    /// The kind and the words of the AUXTRACE_INFO record.
    pub(super) info: Option<(u32, Vec<u64>)>,
    pub(super) buffers: Vec<(Auxtrace, Payload)>,
    /// Whether the buffers came in samples, and so may overlap.
    pub(super) sampled: bool,
    /// The ring that ran full, and its offset at that point.
    pub(super) truncations: Vec<(SampleId, u64)>,
    pub(super) switches: FxHashMap<i32, Vec<Switch>>,
    pub(super) has_switch_records: bool,
    pub(super) pids: FxHashMap<i32, i32>,
    pub(super) text_pokes: u64,
    may_have_traces: bool,
    sample_times: Vec<u64>,
    /// The times of the first and the last record that has one.
    span: Option<(u64, u64)>,
}

impl Collected {
    pub(crate) fn new(metadata: &Metadata) -> Self {
        // Traces come from PMUs that the kernel numbers as it finds them. Others pay nothing for the search.
        let may_have_traces = metadata.events.iter().any(|event| event.attr.kind.0 > EventType::BREAKPOINT.0);
        Self { may_have_traces, ..Self::default() }
    }

    pub(crate) fn scan(&mut self, block: &Block<'_>) {
        if !self.may_have_traces {
            return;
        }
        for raw in block.records() {
            match (raw.kind, &block.payload) {
                (_, Some(payload)) => self.note_buffer(&raw, block.codec, payload),
                (RecordType::SAMPLE, _) if self.is_pt() => self.note_sample(&raw, block.codec),
                (kind, _) if self.is_pt() || kind == RecordType::AUXTRACE_INFO => {
                    self.note_side_band(&raw, block.codec)
                }
                _ => {}
            }
        }
    }

    /// Whether the recording is one of Intel PT, which can only be decoded once all of it has been scanned.
    pub(crate) fn is_pt(&self) -> bool {
        matches!(self.info, Some((INTEL_PT, _)))
    }

    pub(super) fn has_data(&self) -> bool {
        !self.buffers.is_empty()
    }

    /// The stretch of time that the trace lies in.
    pub(crate) fn span(&self) -> Option<(u64, u64)> {
        self.span
    }

    fn note_buffer(&mut self, raw: &RawRecord<'_>, codec: &Codec, payload: &Payload) {
        // Of a trace that cannot be decoded it is enough to know that there is one.
        if let (Ok(Record::Auxtrace(header)), true) = (codec.decode(raw), self.is_pt() || !self.has_data()) {
            self.buffers.push((header, payload.clone()));
        }
    }

    fn note_sample(&mut self, raw: &RawRecord<'_>, codec: &Codec) {
        let Some(sample) = codec.sample(raw).ok().filter(|sample| !sample.aux.is_empty()) else { return };
        let header =
            Auxtrace { size: sample.aux.len() as u64, tid: sample.tid, cpu: -1, ..Auxtrace::default() };
        // A thread's samples lie in the file ring by ring.
        let place = self.sample_times.partition_point(|&time| time <= sample.time);
        self.sample_times.insert(place, sample.time);
        self.buffers.insert(place, (header, Payload::InMemory(Arc::new(sample.aux.to_vec()))));
        self.pids.insert(sample.tid, sample.pid);
        self.sampled = true;
    }

    fn note_side_band(&mut self, raw: &RawRecord<'_>, codec: &Codec) {
        let (Ok(record), id) = (codec.decode(raw), codec.sample_id(raw)) else { return };
        if !matches!(id.time, 0 | u64::MAX) {
            let (first, last) = self.span.unwrap_or((id.time, id.time));
            self.span = Some((first.min(id.time), last.max(id.time)));
        }
        self.has_switch_records |= matches!(record, Record::Switch | Record::SwitchCpuWide(_));
        let (own, leaves) = (Runner { pid: id.pid, tid: id.tid }, raw.misc & misc::SWITCH_OUT != 0);
        let mut switch =
            |from, to| self.switches.entry(id.cpu).or_default().push(Switch { time: id.time, from, to });
        match record {
            Record::AuxtraceInfo(info) => self.info = Some((info.kind, info.words.iter().collect())),
            Record::Aux(aux) if aux.flags & TRUNCATED != 0 => {
                self.truncations.push((id, aux.offset.wrapping_add(aux.size)));
            }
            Record::Switch if leaves => switch(Some(own), None),
            Record::SwitchCpuWide(next) if leaves => {
                switch(Some(own), Some(Runner { pid: next.pid, tid: next.tid }))
            }
            Record::Switch | Record::SwitchCpuWide(_) => switch(None, Some(own)),
            Record::ItraceStart(thread) => {
                switch(None, Some(Runner { pid: thread.pid, tid: thread.tid }));
                self.pids.insert(thread.tid, thread.pid);
            }
            Record::Comm(comm) => _ = self.pids.insert(comm.tid, comm.pid),
            Record::Fork(fork) => _ = self.pids.insert(fork.tid, fork.pid),
            Record::TextPoke(_) => self.text_pokes += 1,
            _ => {}
        }
    }
}
