//! From the workers' counts to one profile, in an order that does not depend on who counted what.

use rayon::prelude::*;

use super::count::{Counter, Key, Weight};
use super::frames::{self, Named};
use super::{Detail, describe};
use crate::interner::StackInterner;
use crate::profile::{Entry, EventId, Function, Profile, StackId, Stacks, Thread, ThreadId};
use crate::recording::{Census, Context};
use crate::resolve::{Location, full_call_records};
use crate::trust::{Trust, Unresolved, why_empty};
use crate::unwind;

/// One worker's counts in the profile's frames and threads, but still with stacks of its own.
struct Part {
    stacks: Stacks,
    entries: Vec<Entry>,
    unresolved: Unresolved,
}

pub(crate) fn merge(context: &Context, census: &Census, detail: &Detail, counters: Vec<Counter>) -> Profile {
    let mut profile = describe::empty_profile(&context.metadata, census, detail);
    for (&event, weight) in counters.iter().flat_map(|counter| &counter.left_out) {
        profile.events[event as usize].count(weight.samples, weight.period, false);
    }
    let locations =
        distinct(counters.iter().flat_map(|counter| counter.resolver.locations()).copied().collect());
    let named = frames::name(context, detail, &locations, &mut profile);
    profile.threads = distinct(counters.iter().flat_map(|counter| threads(context, counter)).collect());

    let mut parts: Vec<Part> = counters
        .into_par_iter()
        .map(|counter| translate(context, counter, &locations, &named, &profile))
        .collect();
    profile.stacks = merge_stacks(&mut parts);
    let mut unresolved = Unresolved::default();
    for part in parts {
        unresolved.merge(part.unresolved);
        if profile.entries.is_empty() {
            profile.entries = part.entries
        } else {
            profile.entries.extend(part.entries)
        }
    }
    merge_entries(&mut profile.entries);
    filter_by_code(context, &mut profile);

    profile.trust = Trust::of_records(&context.metadata, census);
    context.traces.amend(context, &mut profile.trust);
    locations.chunk_by(|a, b| a.binary == b.binary).for_each(|run| unresolved.note_binary(run[0].binary));
    profile.trust.findings.extend(unresolved.findings(context));
    profile.trust.findings.extend(context.unwinding.findings(&context.timeline));
    profile.trust.findings.extend(full_call_records(&context.metadata, &profile));
    if !context.traces.gives_stacks() {
        profile.trust.findings.extend(unwind::broken_chains(&context.metadata, &profile, detail.max_stack));
    }
    profile.trust.findings.extend(why_empty(&profile, census));
    profile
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

fn translate(
    context: &Context,
    counter: Counter,
    locations: &[Location],
    named: &Named,
    profile: &Profile,
) -> Part {
    let threads: Vec<ThreadId> =
        threads(context, &counter).map(|thread| ThreadId(position(&profile.threads, &thread))).collect();
    let places: Vec<StackId> =
        counter.resolver.locations().iter().map(|location| StackId(position(locations, location))).collect();

    let (mut stacks, mut frames) = (StackInterner::default(), Vec::new());
    let stack_ids: Vec<StackId> = (counter.stacks.into_stacks().iter())
        .map(|stack| {
            frames.clear();
            stack
                .iter()
                .for_each(|location| frames.extend_from_slice(named.frames.get(places[location.0 as usize])));
            stacks.intern(&frames)
        })
        .collect();

    let mut unresolved = Unresolved::default();
    let counts = counter.counts.into_iter().map(|(key, weight)| (0, key, weight));
    let mut entries: Vec<Entry> = (counts.chain(counter.singles))
        .map(|(exact_time, key, Weight { samples, period })| {
            let (circumstances, place) =
                (counter.circumstances[key.circumstances], places[key.leaf.0 as usize]);
            let leaf = named.leaves[place.index()];
            unresolved.count(
                locations[place.index()].binary,
                profile[profile[leaf].function].name.is_some(),
                samples,
            );
            Entry {
                time: exact_time | circumstances.time,
                event: EventId(circumstances.event),
                thread: threads[circumstances.thread as usize],
                cpu: circumstances.cpu,
                leaf,
                stack: if key.stack == Key::LEAF_ONLY {
                    stacks.intern(named.frames.get(place))
                } else {
                    stack_ids[key.stack.index()]
                },
                samples,
                period,
            }
        })
        .collect();
    entries.shrink_to_fit();
    Part { stacks: stacks.into_stacks(), entries, unresolved }
}

/// Puts the parts' stacks in one sorted table, and points their entries into it.
fn merge_stacks(parts: &mut [Part]) -> Stacks {
    let tables: Vec<Stacks> = parts.iter_mut().map(|part| std::mem::take(&mut part.stacks)).collect();
    let mut all: Vec<(&[_], u32, u32)> = (0..)
        .zip(&tables)
        .flat_map(|(part, table)| (0..).zip(table.iter()).map(move |(id, stack)| (stack, part, id)))
        .collect();
    all.par_sort_unstable_by_key(|&(stack, ..)| stack);

    let mut merged = Stacks::default();
    let mut new_ids: Vec<Vec<StackId>> =
        tables.iter().map(|table| vec![StackId::default(); table.len()]).collect();
    for same in all.chunk_by(|a, b| a.0 == b.0) {
        let new = merged.push(same[0].0.iter().copied());
        same.iter().for_each(|&(_, part, id)| new_ids[part as usize][id as usize] = new);
    }
    for (part, new_ids) in parts.iter_mut().zip(new_ids) {
        part.entries.iter_mut().for_each(|entry| entry.stack = new_ids[entry.stack.index()]);
    }
    merged
}

fn merge_entries(entries: &mut Vec<Entry>) {
    entries.par_sort_unstable();
    entries.dedup_by(|next, kept| {
        let same = Entry { samples: kept.samples, period: kept.period, ..*next } == *kept;
        if same {
            (kept.samples, kept.period) =
                (kept.samples.saturating_add(next.samples), kept.period.saturating_add(next.period));
        }
        same
    });
}

/// Applies the part of the filter that needs names, and totals the events.
fn filter_by_code(context: &Context, profile: &mut Profile) {
    let keeps =
        |function: &Function| context.filter.keeps_code(&profile[function.binary], function.name.as_deref());
    let kept: Vec<bool> = profile.functions.iter().map(keeps).collect();
    profile.entries.retain(|entry| {
        let keep = kept[profile.frames[entry.leaf.index()].function.index()];
        profile.events[entry.event.index()].count(entry.samples, entry.period, keep);
        keep
    });
}
