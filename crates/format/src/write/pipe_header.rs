//! The records that stand in for a file's header in a pipe.

use crate::bytes::Sink;
use crate::error::RecordError;
use crate::layout::{FEATURE_PIECE_MAGIC, MAGIC, PIPE_HEADER};
use crate::metadata::section::{BuildIds, Section};
use crate::metadata::{Feature, Metadata};
use crate::record::{RecordType, write_record};

const MOST_IN_RECORD: usize = 65_000;

pub(super) fn write_events(metadata: &Metadata, to: &mut Sink<'_>) -> Result<(), RecordError> {
    to.put(MAGIC).put(PIPE_HEADER);
    // perf 6.1 looks for the ids at the end of the attribute as it knows it.
    let attr_size = metadata.attr_size().max(128);
    metadata.events.iter().try_for_each(|event| {
        let attr = event.attr.to_sized_bytes(to.endian, attr_size);
        write_record(to, RecordType::ATTR, 0, |to| {
            to.put(&attr[..]);
            // Any more are in EVENT_DESC.
            event
                .ids
                .iter()
                .take(MOST_IN_RECORD.saturating_sub(attr_size) / 8)
                .for_each(|&id| _ = to.put(id));
        })
    })
}

pub(super) fn write_feature(feature: Feature, section: &[u8], to: &mut Sink<'_>) -> Result<(), RecordError> {
    let padded = section.len().next_multiple_of(8);
    match feature {
        Feature::TRACING_DATA => {
            let size = u32::try_from(padded).map_err(|_| RecordError::TooLong)?;
            write_record(to, RecordType::TRACING_DATA, 0, |to| _ = to.put(size).put(0u32))?;
            to.padded(section, padded);
        }
        // In a file these records have no type.
        Feature::BUILD_ID => {
            _ = to.put(&BuildIds::parse(section, to.endian).unwrap_or_default().to_bytes(to.endian)[..])
        }
        _ if feature <= Feature::PMU_CAPS && section.len() <= MOST_IN_RECORD => {
            write_record(to, RecordType::FEATURE, 0, |to| {
                _ = to.put(u64::from(feature.0)).padded(section, padded)
            })?;
        }
        _ => {
            for offset in (0..section.len().max(1)).step_by(MOST_IN_RECORD) {
                let piece = &section[offset..section.len().min(offset + MOST_IN_RECORD)];
                write_record(to, RecordType::EVENT_TYPE, 0, |to| {
                    to.put(FEATURE_PIECE_MAGIC).put(feature.0).put(piece.len() as u32).put(offset as u64);
                    // perf 7 wants a whole, terminated name in this type of record.
                    to.padded(piece, (piece.len() + 1).next_multiple_of(8).max(64));
                })?;
            }
        }
    }
    Ok(())
}
