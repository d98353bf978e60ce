//! A profile as Perfetto's own profiler would have written it.

use std::io::{self, Write};
use std::mem::replace;

use rustc_hash::FxHashMap;

use super::{Mark, Timeline, Track};
use crate::export::labels::{label, process_names};
use crate::export::protobuf::Message;
use crate::interner::Interner;
use crate::profile::{BinaryId, Entry, EventId, Profile, StackId, Unit};

/// Writes each event's samples with their stacks, and each wait as a slice on its thread's track.
///
/// Fails with [`io::ErrorKind::InvalidInput`] unless the profile has exact times.
pub fn write(out: impl Write, profile: &Profile) -> io::Result<()> {
    if profile.about.time_slice != Some(1) && !profile.entries.is_empty() {
        let message =
            "a Perfetto trace needs the time of each sample, which this input lacks; export it as pprof";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let mut timeline = Timeline::new(out);
    timeline.trust(profile.about.time_span.map_or(0, |(first, _)| first), &profile.trust)?;
    let mut entries: Vec<_> = profile.entries.iter().collect();
    entries.sort_by_key(|entry| entry.time);
    let tracks = describe_threads(&mut timeline, profile, &entries)?;

    for (id, event) in (0..).map(EventId).zip(&profile.events).filter(|(_, event)| event.samples > 0) {
        // trace_packet_defaults.perf_sample_defaults.timebase.name
        timeline.begin_sequence(|packet| {
            packet.message(59, |defaults| {
                _ = defaults.message(12, |perf| _ = perf.message(1, |base| _ = base.text(10, &event.name)))
            });
        });
        let mut interned = Interned::new(profile);
        let mut counts = FxHashMap::<u32, u64>::default();
        for entry in entries.iter().filter(|entry| entry.event == id) {
            let (thread, stack) = (&profile[entry.thread], entry.stack.0 + 1);
            if !replace(&mut interned.stacks[entry.stack.index()], true) {
                timeline.packet(|packet| _ = packet.message(12, |data| interned.stack(data, entry.stack)))?;
            }
            if event.unit == Unit::WaitingNanoseconds {
                let track = tracks[&(thread.pid, thread.tid)];
                timeline.mark(track, entry.began(profile), Mark::Begin, Some("waiting"), Some(stack))?;
                timeline.end(track, entry.time)?;
                continue;
            }
            let cpu = entry.cpu.max(0) as u32;
            let mode = if profile[profile[profile[entry.leaf].function].binary].kernel { 1u8 } else { 2 };
            for nth in 0..entry.samples {
                // Perfetto wants the running total of each CPU.
                let count = counts.entry(cpu).or_default();
                *count = count.saturating_add(
                    entry.period / entry.samples + u64::from(nth < entry.period % entry.samples),
                );
                timeline.packet(|packet| {
                    // timestamp, perf_sample: cpu, pid, tid, callstack_iid, cpu_mode, timebase_count
                    packet.number(8, entry.time).message(66, |sample| {
                        sample.number(1, cpu).number(2, thread.pid as u32).number(3, thread.tid as u32);
                        sample.number(4, stack).number(5, mode).number(6, *count);
                    });
                })?;
            }
        }
    }
    timeline.finish().map(drop)
}

/// Perfetto keeps one name a thread, so each gets its last.
fn describe_threads(
    timeline: &mut Timeline<impl Write>,
    profile: &Profile,
    by_time: &[&Entry],
) -> io::Result<FxHashMap<(i32, i32), Track>> {
    let mut processes = process_names(profile);
    let mut tracks = FxHashMap::default();
    for thread in by_time.iter().rev().map(|entry| &profile[entry.thread]) {
        if let Some(name) = processes.remove(&thread.pid) {
            timeline.process(thread.pid, name)?;
        }
        if let std::collections::hash_map::Entry::Vacant(track) = tracks.entry((thread.pid, thread.tid)) {
            track.insert(timeline.thread(thread.pid, thread.tid, &thread.name)?);
        }
    }
    Ok(tracks)
}

/// What a sequence has been told already. An `iid` is one more than the profile's id.
struct Interned<'a> {
    profile: &'a Profile,
    stacks: Vec<bool>,
    frames: Vec<bool>,
    binaries: Vec<bool>,
    /// By the field of `InternedData` that holds them.
    strings: FxHashMap<u32, Interner<Vec<u8>>>,
}

const FUNCTION_NAMES: u32 = 5;
const BUILD_IDS: u32 = 16;
const MAPPING_PATHS: u32 = 17;
const SOURCE_PATHS: u32 = 18;

impl<'a> Interned<'a> {
    fn new(profile: &'a Profile) -> Self {
        let [stacks, frames, binaries] = [profile.stacks.len(), profile.frames.len(), profile.binaries.len()]
            .map(|length| vec![false; length]);
        Self { profile, stacks, frames, binaries, strings: FxHashMap::default() }
    }

    fn stack(&mut self, data: &mut Message, id: StackId) {
        let profile = self.profile;
        for &id in &profile[id] {
            if replace(&mut self.frames[id.index()], true) {
                continue;
            }
            let frame = &profile[id];
            let binary = self.binary(data, profile[frame.function].binary);
            let name = self.string(data, FUNCTION_NAMES, label(profile, frame.function).as_bytes());
            let file = frame.file.as_ref().map(|file| self.string(data, SOURCE_PATHS, file.as_bytes()));
            // frames: iid, function_name_id, mapping_id, rel_pc, source_path_iid, line_number
            data.message(6, |out| {
                out.number(1, id.0 + 1).number(2, name).number(3, binary).number(4, frame.offset);
                file.inspect(|file| _ = out.number(5, *file).number(6, frame.line));
            });
        }
        // callstacks: iid, frame_ids
        data.message(7, |out| {
            out.number(1, id.0 + 1);
            profile[id].iter().rev().for_each(|frame| _ = out.number(2, frame.0 + 1));
        });
    }

    fn binary(&mut self, data: &mut Message, id: BinaryId) -> u32 {
        if !replace(&mut self.binaries[id.index()], true) {
            let binary = &self.profile[id];
            let build_id = self.string(data, BUILD_IDS, &binary.build_id);
            let parts = binary.path.split('/').filter(|part| !part.is_empty());
            let parts: Vec<_> = parts.map(|part| self.string(data, MAPPING_PATHS, part.as_bytes())).collect();
            // mappings: iid, build_id, path_string_ids
            data.message(19, |mapping| {
                mapping.number(1, id.0 + 1).number(2, build_id);
                parts.into_iter().for_each(|part| _ = mapping.number(7, part));
            });
        }
        id.0 + 1
    }

    fn string(&mut self, data: &mut Message, field: u32, text: &[u8]) -> u32 {
        let table = self.strings.entry(field).or_default();
        let known = table.values().len() as u32;
        let iid = table.intern_borrowed(text) + 1;
        if iid > known {
            data.message(field, |entry| _ = entry.number(1, iid).text(2, text));
        }
        iid
    }
}
