//! From the workers' counts to one profile, in an order that does not depend on who counted what.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::count::Counter;
use super::empty::why_empty;
use super::entries::{self, Entries};
use super::frames::{self, Named};
use super::{Detail, TimeDetail, describe, garbage};
use crate::profile::{Entry, FrameId, Function, Profile, StackId, Stacks, Thread, ThreadId};
use crate::recording::{Census, Context};
use crate::resolve::{Location, LocationId, Unresolved, full_call_records};
use crate::trust::Trust;
use crate::unwind;

/// What one worker's numbers stand for in the profile.
struct Dictionary {
    threads: Vec<ThreadId>,
    /// Positions among the distinct locations.
    places: Vec<StackId>,
    stacks: Vec<StackId>,
}

pub(crate) fn merge(
    context: &Context,
    census: &Census,
    detail: &Detail,
    mut counters: Vec<Counter>,
) -> Profile {
    let mut profile = describe::empty_profile(&context.metadata, census, detail);
    for (&event, weight) in counters.iter().flat_map(|counter| &counter.left_out) {
        profile.events[event as usize].count(weight.samples, weight.period, false);
    }
    let merges_garbage = counters.iter_mut().fold(false, |_, counter| counter.has_too_much_garbage());
    let (locations, places) = merge_locations(&counters, merges_garbage);

    profile.threads = distinct(counters.iter().flat_map(|counter| threads(context, counter)).collect());

    let threads: Vec<Vec<_>> = (counters.iter())
        .map(|counter| {
            threads(context, counter).map(|thread| ThreadId(position(&profile.threads, &thread))).collect()
        })
        .collect();
    let (entries, stacks): (Vec<_>, Vec<_>) = counters.into_par_iter().map(Counter::finish).unzip();
    let named = frames::name(context, detail, &locations, &mut profile);
    let stacks =
        stacks.into_par_iter().zip(&places).map(|(own, places)| stacks_of_frames(own, places, &named));
    let (merged, stacks) = merge_stacks(stacks.collect());
    let dictionaries: Vec<_> = (threads.into_iter().zip(places).zip(stacks))
        .map(|((threads, places), stacks)| Dictionary { threads, places, stacks })
        .collect();
    let (entries, nameless) = Entries::finish(entries, |worker, run, unresolved| {
        dictionaries[worker].translate(run, &locations, &named, unresolved)
    });
    (profile.stacks, profile.entries) = (merged, entries);
    let mut unresolved = Unresolved::default();
    nameless.into_iter().for_each(|part| unresolved.merge(part));
    join_and_filter(context, detail, &mut profile);

    profile.trust = Trust::of_records(&context.metadata, census);
    context.amend(&mut profile.trust);
    locations.chunk_by(|a, b| a.binary == b.binary).for_each(|run| unresolved.note_binary(run[0].binary));
    profile.trust.findings.extend(unresolved.findings(context));
    profile.trust.findings.extend(context.unwinding.findings(&context.timeline));
    profile.trust.findings.extend(full_call_records(&context.metadata, &profile));
    if !context.traces.gives_stacks() {
        profile.trust.findings.extend(unwind::broken_chains(&context.metadata, &profile, detail.max_stack));
    }
    profile.trust.findings.extend(merges_garbage.then(garbage::finding));
    profile.trust.findings.extend(why_empty(&profile, census));
    profile
}

/// The distinct locations in order, and for each worker the position there of each of its own.
fn merge_locations(counters: &[Counter], merges_garbage: bool) -> (Vec<Location>, Vec<Vec<StackId>>) {
    let merged = |at: Location| if merges_garbage && at.is_garbage() { Location::GARBAGE } else { at };
    let mut all = Vec::with_capacity(counters.iter().map(|counter| counter.resolver.locations().len()).sum());
    for (worker, counter) in (0u32..).zip(counters) {
        all.extend(counter.resolver.locations().iter().zip(0u32..).map(|(&at, id)| (merged(at), worker, id)));
    }
    all.par_sort_unstable_by_key(|(at, ..)| {
        u128::from(at.binary.0) << 65 | u128::from(at.offset) << 1 | u128::from(at.is_return)
    });
    let mut places: Vec<_> =
        counters.iter().map(|counter| vec![StackId::default(); counter.resolver.locations().len()]).collect();
    let mut locations = Vec::with_capacity(all.len());
    for same in all.chunk_by(|a, b| a.0 == b.0) {
        same.iter().for_each(|&(_, worker, id)| {
            places[worker as usize][id as usize] = StackId(locations.len() as u32)
        });
        locations.push(same[0].0);
    }
    (locations, places)
}

pub(super) fn distinct<T: Ord + Send>(mut values: Vec<T>) -> Vec<T> {
    values.par_sort_unstable();
    values.dedup();
    values
}

/// The position of a value that is known to be in `sorted`.
pub(super) fn position<T: Ord>(sorted: &[T], value: &T) -> u32 {
    sorted.partition_point(|other| other < value) as u32
}

pub(super) fn threads(context: &Context, counter: &Counter) -> impl Iterator<Item = Thread> {
    (counter.threads.values().iter()).map(|key| Thread {
        pid: key.pid,
        tid: key.tid,
        name: context
            .timeline
            .thread_name(key.name.or_else(|| context.timeline.first_name(key.tid)), key.tid)
            .into_owned(),
    })
}

impl Dictionary {
    /// Puts the profile's numbers in `entries`, and counts those without a name.
    fn translate(
        &self,
        entries: &mut [Entry],
        locations: &[Location],
        named: &Named,
        mut unresolved: Unresolved,
    ) -> Unresolved {
        for entry in entries {
            let place = self.places[entry.leaf.index()].index();
            unresolved.count(locations[place].binary, named.has_name[place], entry.samples);
            entry.thread = self.threads[entry.thread.index()];
            entry.leaf = named.leaves[place];
            entry.stack = self.stacks[entry.stack.index()];
        }
        unresolved
    }
}

fn stacks_of_frames(own: Stacks<LocationId>, places: &[StackId], named: &Named) -> Stacks {
    // Most locations are one frame, which this finds in one step.
    let lone = |&place: &StackId| if let &[frame] = named.frames.get(place) { Some(frame) } else { None };
    let lone: Vec<Option<FrameId>> = places.iter().map(lone).collect();
    own.map(|location| FrameId(location.0)).expand(|location| match &lone[location.index()] {
        Some(frame) => std::slice::from_ref(frame),
        None => named.frames.get(places[location.index()]),
    })
}

/// The distinct stacks in order, and for each table the position there of each of its own.
fn merge_stacks(tables: Vec<Stacks>) -> (Stacks, Vec<Vec<StackId>>) {
    // Most comparisons are settled by the first frames, without reaching for the stacks.
    let prefix = |stack: &[FrameId]| {
        [0, 1, 2, 3]
            .map(|at| stack.get(at).map_or(0, |frame| frame.0 + 1))
            .into_iter()
            .fold(0, |sum, frame| sum << 32 | u128::from(frame))
    };
    let mut all: Vec<(u128, u32, StackId)> = Vec::with_capacity(tables.iter().map(Stacks::len).sum());
    for (part, table) in (0..).zip(&tables) {
        all.extend(table.iter().zip(0..).map(|(stack, id)| (prefix(stack), part, StackId(id))));
    }
    let frames = |&(_, part, id): &(u128, u32, StackId)| tables[part as usize].get(id);
    let order = |a: &(u128, u32, StackId), b: &(u128, u32, StackId)| {
        a.0.cmp(&b.0).then_with(|| if a.0 as u32 == 0 { Ordering::Equal } else { frames(a).cmp(frames(b)) })
    };
    all.par_sort_unstable_by(order);

    let mut merged = Stacks::default();
    let mut new_ids: Vec<Vec<StackId>> =
        tables.iter().map(|table| vec![StackId::default(); table.len()]).collect();
    for same in all.chunk_by(|a, b| order(a, b).is_eq()) {
        let new = merged.push_slice(frames(&same[0]));
        same.iter().for_each(|&(_, part, id)| new_ids[part as usize][id.index()] = new);
    }
    (merged, new_ids)
}

/// Joins the entries, applies the part of the filter that needs names, and totals the events.
fn join_and_filter(context: &Context, detail: &Detail, profile: &mut Profile) {
    let keeps =
        |function: &Function| context.filter.keeps_code(&profile[function.binary], function.name.as_deref());
    let kept: Option<Vec<bool>> =
        context.filter.looks_at_code().then(|| profile.functions.iter().map(keeps).collect());
    entries::join(&mut profile.entries, detail.time == TimeDetail::Exact, |entry| {
        let keep = kept.as_ref().is_none_or(|kept| kept[profile.frames[entry.leaf.index()].function.index()]);
        profile.events[entry.event.index()].count(entry.samples, entry.period, keep);
        keep
    });
}
