//! A recording in which the trace has become ordinary samples.

use std::io::{self, Write};

use perfscope_format::record::AuxtraceError;
use perfscope_format::{
    AttrFlags, Codec, Endian, Feature, Metadata, RawRecord, Record, RecordType, Remark, Sample, SampleId,
    SampleType, Writer,
};

use crate::decode::{Made, MadeList};
use crate::error::Error;
use crate::recording::{Context, Recording};
use crate::stream::{Printer, Stream};
use crate::trace::{Itrace, perf_error};
use crate::trust::Trust;

impl Recording {
    /// Decodes the Intel PT trace, and writes the samples in its place to the writer that `open` gives.
    ///
    /// With `strip`, only those samples are kept, and the records that name their code and threads.
    /// What could not be decoded is noted in the new recording.
    pub fn inject(
        self,
        strip: bool,
        open: impl FnOnce(&Metadata) -> io::Result<Writer>,
    ) -> Result<Trust, Error> {
        let (workers, mut open, mut written) = (self.workers(), Some(open), None);
        let (context, census) = self.or_itrace(Itrace::for_inject).read(false, |context, batch| {
            let (metadata, dropped_events) = metadata_for(context, strip)?;
            let Some(open) = open.take() else { return Ok(()) };
            let mut rounds = Rounds(open(&metadata).map_err(Error::Write)?);
            let encoder = || Encoder { codec: Codec::new(&metadata), metadata: &metadata, dropped_events };
            Stream::new(std::iter::repeat_with(encoder).take(workers)).write(context, batch, &mut rounds)?;
            written = Some((rounds.0, metadata));
            Ok(())
        })?;
        let mut trust = Trust::of_records(&context.metadata, &census);
        let known = trust.findings.len();
        trust.samples *= u64::from(!strip);
        context.amend(&mut trust);
        if let Some((writer, mut metadata)) = written {
            let mut notes = metadata.notes().unwrap_or_default();
            notes.remarks.extend(trust.findings[known..].iter().cloned().map(Remark::from));
            metadata.set_notes(&notes);
            writer.finish(&metadata).map_err(Error::Write)?;
        }
        Ok(trust)
    }
}

/// The new recording's metadata, and the number of events at the start of the old that it lacks.
fn metadata_for(context: &Context, strip: bool) -> Result<(Metadata, usize), Error> {
    let refuse = |why: &str| Err(Error::Request(why.into()));
    let Some(pt) = &context.traces.pt else {
        return refuse("it has no Intel PT trace to decode; record one with `-e intel_pt//u`");
    };
    let mut metadata = context.metadata.clone();
    let recorded = metadata.events.len() - pt.events.count();
    if pt.events.count() == 0 {
        return refuse("these letters make no samples; add `i` or `b`, as in --itrace=i2003il32");
    }
    for feature in [Feature::AUXTRACE, Feature::SAMPLE_TIME] {
        metadata.features.remove(&feature);
    }
    if context.traces.itrace.last_branches > 0 {
        metadata.features.insert(Feature::BRANCH_STACK, Vec::new());
    }
    if !strip {
        let has_ids =
            metadata.events.iter().all(|event| event.attr.sample_type.contains(SampleType::IDENTIFIER));
        return if has_ids {
            Ok((metadata, 0))
        } else {
            refuse("its events cannot be told from new ones; add --strip")
        };
    }
    metadata.events.drain(..recorded);
    metadata.features.remove(&Feature::GROUP_DESC);
    metadata.events[0].attr.flags |= AttrFlags::MMAP | AttrFlags::MMAP2 | AttrFlags::COMM | AttrFlags::TASK;
    Ok((metadata, recorded))
}

/// Records come in order of time, so each batch of them is a finished round.
struct Rounds(Writer);

impl Write for Rounds {
    fn write(&mut self, records: &[u8]) -> io::Result<usize> {
        self.0.write(records)?;
        self.0.finish_round()?;
        Ok(records.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// What was read fits a record, and so does what [`Itrace`] allows, so encoding cannot fail.
struct Encoder<'a> {
    metadata: &'a Metadata,
    codec: Codec,
    dropped_events: usize,
}

impl Printer for Encoder<'_> {
    fn begin(&mut self, _: &Context) -> Result<(), Error> {
        Ok(())
    }

    fn sample(&mut self, context: &Context, _: u64, sample: &Sample<'_>, misc: u16, out: &mut Vec<u8>) {
        // A sample that reads counters comes once for each of them.
        if self.dropped_events == 0 && context.codec.event_of_id(sample.id) == Some(sample.event) {
            let mut sample = sample.clone();
            sample.aux = &[];
            _ = self.codec.encode(&Record::Sample(sample), misc, &SampleId::default(), out);
        }
    }

    fn shows(&self, kind: RecordType) -> bool {
        match kind {
            RecordType::AUX | RecordType::ITRACE_START => false,
            RecordType::MMAP | RecordType::MMAP2 | RecordType::COMM | RecordType::FORK | RecordType::EXIT => {
                true
            }
            RecordType::KSYMBOL | RecordType::TIME_CONV => true,
            _ => self.dropped_events == 0 && kind.is_kernel(),
        }
    }

    fn record(&mut self, context: &Context, _: u64, raw: &RawRecord<'_>, out: &mut Vec<u8>) {
        match context.codec.decode(raw) {
            Ok(record) if self.dropped_events > 0 => {
                let mut id = context.codec.sample_id(raw);
                (id.event, id.id) = (0, self.metadata.events[0].ids[0]);
                _ = self.codec.encode(&record, raw.misc, &id, out);
            }
            _ if self.dropped_events > 0 => {}
            _ => out.extend_from_slice(raw.bytes()),
        }
    }

    fn made(&mut self, _: &Context, list: &MadeList, made: &Made, out: &mut Vec<u8>) {
        if let Some(fault) = made.fault {
            const MESSAGE_SIZE: usize = 64;
            let (code, message) = perf_error(fault);
            let time = if self.metadata.endian == Endian::Little {
                made.time.to_le_bytes()
            } else {
                made.time.to_be_bytes()
            };
            let mut rest = [&time, message.as_bytes()].concat();
            rest.resize(8 + MESSAGE_SIZE, 0);
            let Made { cpu, pid, tid, ip, .. } = *made;
            let error = AuxtraceError { kind: 1, code, cpu, pid, tid, format: 1, ip, rest: &rest };
            _ = self.codec.encode(&Record::AuxtraceError(error), 0, &SampleId::default(), out);
            return;
        }
        let mut sample = list.sample(made);
        sample.event -= self.dropped_events;
        // Readers look addresses up by the time, so it must not lag behind the mappings.
        (sample.id, sample.time) = (self.metadata.events[sample.event].ids[0], made.moment);
        _ = self.codec.encode_sample(&sample, out);
    }
}
