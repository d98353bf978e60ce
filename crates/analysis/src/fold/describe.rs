//! The parts of a profile that come from the recording's metadata.

use perfscope_format::section::{Arch, ClockData, Cmdline, GroupDesc, Hostname};
use perfscope_format::tracepoint::Tracepoints;
use perfscope_format::{EventType, Metadata, SampleType};

use super::{Detail, TimeDetail};
use crate::profile::{About, Event, EventId, Profile, Unit};
use crate::recording::Census;

/// A profile with the recording's events and no samples.
pub(super) fn empty_profile(metadata: &Metadata, census: &Census, detail: &Detail) -> Profile {
    let about = About {
        command: metadata.get::<Cmdline>().unwrap_or_default().0,
        host: metadata.get::<Hostname>().unwrap_or_default().0,
        arch: metadata.get::<Arch>().unwrap_or_default().0,
        time_span: census.sample_span.filter(|&(_, last)| last > 0),
        wall_clock_offset: metadata
            .get()
            .map(|ClockData(clocks)| clocks.wall_time.wrapping_sub(clocks.clock_time) as i64),
        time_slice: match detail.time {
            TimeDetail::None => None,
            TimeDetail::Slices(length) => Some(length.max(1)),
            TimeDetail::Exact => Some(1),
        },
        lost_samples: census.lost(),
    };
    Profile { about, events: events(metadata), ..Profile::default() }
}

/// The recording's events, with no samples counted.
pub(crate) fn events(metadata: &Metadata) -> Vec<Event> {
    const CLOCKS: [u64; 2] = [0, 1];
    let tracepoints = Tracepoints::of(metadata);
    let mut events: Vec<Event> = (metadata.events.iter())
        .map(|event| {
            let attr = &event.attr;
            let tracepoint = tracepoints
                .get(attr.config)
                .filter(|_| event.name.is_none() && attr.kind == EventType::TRACEPOINT);
            let name = tracepoint.map_or_else(|| event.display_name(), |tracepoint| tracepoint.name().into());
            let unit = match () {
                () if name == "offcpu-time" => Unit::WaitingNanoseconds,
                () if attr.kind == EventType::SOFTWARE && CLOCKS.contains(&attr.config) => {
                    Unit::CpuNanoseconds
                }
                () => Unit::Count,
            };
            Event {
                name,
                unit,
                has_stacks: attr.sample_type.contains(SampleType::CALLCHAIN),
                ..Event::default()
            }
        })
        .collect();
    for group in metadata.get::<GroupDesc>().unwrap_or_default().0 {
        let members = events.iter_mut().skip(group.leader as usize).take(group.members as usize);
        members.for_each(|event| event.leader = Some(EventId(group.leader)));
    }
    events
}
