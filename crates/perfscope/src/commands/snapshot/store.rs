//! Joins the hits and the recorder's mappings into one recording.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use perfscope_analysis::names::NameCollector;
use perfscope_format::{
    AttrFlags, Codec, Endian, Feature, Reader, Record, RecordType, Records, SampleId, Writer,
};
use tempfile::{NamedTempFile, TempDir};

use super::capture::Captured;

/// A private folder for the two parts.
pub(super) struct Spool(TempDir);

impl Spool {
    pub(super) fn new() -> io::Result<Self> {
        tempfile::tempdir().map(Self)
    }

    /// Bare sample records.
    pub(super) fn hits(&self) -> PathBuf {
        self.0.path().join("hits")
    }

    /// A recording of one event that takes no samples.
    pub(super) fn side_band(&self) -> PathBuf {
        self.0.path().join("side-band.data")
    }

    /// A place for the whole, if it is not to be kept.
    pub(super) fn joined(&self) -> PathBuf {
        self.0.path().join("hits.data")
    }

    /// Writes a file that only its owner may read. One that exists is replaced only if all goes well.
    pub(super) fn join(&self, captured: &Captured, path: &Path) -> anyhow::Result<()> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let draft = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        self.write(captured, draft.reopen()?)?;
        Ok(draft.persist(path).map(drop)?)
    }

    fn write(&self, captured: &Captured, file: File) -> anyhow::Result<()> {
        let mut reader = Reader::open(self.side_band())?;
        let mut metadata = reader.metadata().clone();
        // The records of both events end in the same fields, so the probe's can stand for both.
        let mut event = captured.event.clone();
        for follower in metadata.events.drain(..) {
            event.ids.extend(follower.ids);
            event.attr.flags |= follower.attr.flags
                & (AttrFlags::MMAP
                    | AttrFlags::MMAP2
                    | AttrFlags::COMM
                    | AttrFlags::COMM_EXEC
                    | AttrFlags::TASK);
        }
        metadata.events.push(event);
        metadata.features.remove(&Feature::SAMPLE_TIME);
        if captured.unavailable.is_none() {
            metadata.features.insert(Feature::BRANCH_STACK, Vec::new());
        }
        let mut notes = metadata.notes().unwrap_or_default();
        notes.remarks.splice(..0, captured.remarks());
        metadata.set_notes(&notes);

        let mut writer = Writer::file(file, &metadata, None)?;
        let mut names = NameCollector::new(&metadata)?;
        let mut write = |records: &[u8]| {
            names.observe(records);
            writer.write(records)
        };
        while let Some(block) = reader.next_block()? {
            // The hits follow all of these, so no round is finished before the end.
            let mut kept = block.records().filter(|raw| raw.kind != RecordType::FINISHED_ROUND);
            kept.try_for_each(|raw| write(raw.bytes()))?;
        }
        let (mut hits, mut bytes) = (File::open(self.hits())?, Vec::new());
        while (&mut hits).take(1 << 20).read_to_end(&mut bytes)? > 0 {
            let whole = Records::new(&bytes, Endian::NATIVE).map(|raw| raw.bytes().len()).sum();
            write(&bytes[..whole])?;
            bytes.drain(..whole);
        }
        if captured.totals.dropped > 0 {
            let id = SampleId { id: captured.event.ids.first().copied().unwrap_or(0), ..SampleId::default() };
            Codec::new(&metadata).encode(
                &Record::LostSamples(captured.totals.dropped),
                0,
                &id,
                &mut bytes,
            )?;
            writer.write(&bytes)?;
        }
        names.finish(&mut metadata);
        writer.finish(&metadata)?;
        Ok(())
    }
}
