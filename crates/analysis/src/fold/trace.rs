//! A trace's part of a profile.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use perfscope_format::Sample;
use perfscope_pt::{Count, Item, Profiler};

use super::{Counter, Detail, TimeDetail};
use crate::decode::{END_OF_TIME, Memory, share_samples};
use crate::error::Error;
use crate::trace::{Itrace, Kind, Period, Pt};
use crate::workers::lock;

use crate::recording::Context;
use crate::resolve::Location;
use crate::workers;

/// Long enough to make handing a piece over cheap, and short enough to stay in a core's cache.
const PIECE_SIZE: usize = 64 << 10;

/// Counts the samples that the trace gives.
pub(super) fn count(context: &Context, detail: &Detail, counters: &mut [Counter]) -> Result<(), Error> {
    let (Some(pt), itrace) = (&context.traces.pt, &context.traces.itrace) else { return Ok(()) };
    let every_instruction = Itrace { instructions: Some(Period::Instructions(1)), ..Itrace::default() };
    let needs_no_order = Itrace { errors: None, timeless: false, ..itrace.clone() } == every_instruction
        && detail.time == TimeDetail::None
        && context.filter.times.is_everything();
    counters.iter_mut().for_each(|counter| counter.resolver.forget_task());
    if needs_no_order {
        count_exactly(context, pt, detail, counters)
    } else {
        share_samples(context, counters, |counter, moment, sample| {
            counter.count(context, detail, moment, sample, 1)
        })
    }
}

/// Workers take pieces of any ring, and count every instruction without making a sample of it.
fn count_exactly(context: &Context, pt: &Pt, detail: &Detail, counters: &mut [Counter]) -> Result<(), Error> {
    let rings = pt.rings.iter().enumerate().filter(|(_, ring)| context.filter.covers_place(0, ring.cpu));
    let pieces =
        Mutex::new(rings.flat_map(|(index, ring)| ring.pieces(PIECE_SIZE).map(move |piece| (index, piece))));
    let next = || lock(&pieces).next();
    workers::share(counters, 0..counters.len(), |counter, _| {
        let mut profiler = Profiler::new(pt.settings.config, Memory::new(context, pt, &pt.rings[0]));
        while let Some((index, piece)) = next() {
            let ring = &pt.rings[index];
            let (mut owner, mut tsc, mut errors) = (0, 0, Vec::new());
            profiler.image_mut().turn_to(ring);
            profiler.add(piece.map_err(Error::Read)?, |item| match item {
                Item::Owner(next) => owner = next,
                Item::Time(now) => tsc = now,
                Item::Error(error) => errors.push((owner, tsc, error)),
                _ => {}
            });
            let memory = profiler.image_mut();
            for (owner, tsc, error) in errors {
                let time = pt.settings.clock.map_or(END_OF_TIME, |clock| clock.time(ring.widen(tsc)));
                let (runner, moment) = (memory.owner(owner).0.runner, time.max(memory.proven_time()));
                context.traces.problems().note(&context.timeline, pt, index, runner, moment, error);
            }
        }
        let mut counts = profiler.take_counts();
        counts.sort_unstable();
        add_counts(context, pt, detail, &counts, profiler.image_mut(), counter);
        Ok(())
    })
}

/// `counts` are sorted, so that those of one function come together.
fn add_counts(
    context: &Context,
    pt: &Pt,
    detail: &Detail,
    counts: &[Count],
    memory: &Memory<'_>,
    counter: &mut Counter,
) {
    let by_function = !(detail.addresses || detail.lines || detail.inlines && detail.max_stack > 0);
    let mut sample = Sample::default();
    sample.event = pt.events.of(Kind::Instructions).unwrap_or(0) as usize;
    for same in counts.chunk_by(|a, b| (a.owner, a.section) == (b.owner, b.section)) {
        let ((owner, moment), section) = (memory.owner(same[0].owner), same[0].section);
        let (mapping, names) = (memory.mapping_of(section), memory.names_of(section));
        (sample.pid, sample.tid, sample.cpu) = (owner.runner.pid, owner.runner.tid, owner.cpu);
        let (mut places, mut total, mut symbol_at) = (Vec::new(), 0, names.symbols_in_order());
        for &Count { instructions, times, .. } in same {
            let all = times * u64::from(instructions.count());
            let mut start_of = |address| symbol_at(mapping.offset_of(address)).map(|symbol| symbol.start);
            match by_function.then(|| start_of(instructions.start())).flatten() {
                Some(start) if start_of(instructions.last()) == Some(start) => add(&mut places, start, all),
                _ => instructions.addresses().for_each(|at| add(&mut places, mapping.offset_of(at), times)),
            }
            total += all;
        }
        for (offset, times) in places {
            sample.period = times;
            let at = Location { binary: mapping.binary, offset, is_return: false };
            counter.count_at(context, detail, moment, &sample, at);
        }
        context.traces.samples.fetch_add(total, Relaxed);
    }
}

/// Adds to the count of `offset`. Blocks overlap by few instructions, so only the last places are searched.
fn add(places: &mut Vec<(u64, u64)>, offset: u64, times: u64) {
    let mut later = places.iter_mut().rev().take(16).take_while(|place| place.0 >= offset);
    match later.find(|place| place.0 == offset) {
        Some(place) => place.1 += times,
        None => places.push((offset, times)),
    }
}
