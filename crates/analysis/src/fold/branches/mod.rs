//! Counts of taken branches, of the blocks of code between them, and of whole paths.

mod count;
mod paths;
mod tables;

pub use paths::{Path, PathHits, Paths, Step};
use perfscope_format::wording::{counted, were};
use perfscope_format::{Attr, BranchSampleType as B, Metadata, SampleType};
use rayon::prelude::*;

use self::count::{SpanCounter, Tally};
use self::tables::Tables;
use super::Detail;
use crate::error::Error;
use crate::profile::{EventId, FrameId, Profile, ThreadId};
use crate::recording::Recording;
use crate::resolve::Unresolved;
use crate::trust::{Finding, percent};
use crate::{decode, workers};

/// What [`Recording::branches`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spans {
    /// Taken branches, told apart by the bits of [`Branch::flags`](perfscope_format::record::Branch::flags) in this mask.
    Branches(u64),
    /// Blocks: the straight-line code from one branch's target to the next taken branch.
    Blocks,
}

/// The counted branch records of a recording.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct BranchProfile {
    /// The tables that the spans point into, and the trust summary. It has no entries. An event's
    /// unfiltered period is its number of spans.
    pub profile: Profile,
    /// The counts, sorted.
    pub spans: Vec<Span>,
}

/// The branches or blocks that agree in everything but their cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Span {
    /// Their event.
    pub event: EventId,
    /// Their thread.
    pub thread: ThreadId,
    /// Their CPU, if it was asked for and recorded, else -1.
    pub cpu: i32,
    /// The branch instruction, or the block's first.
    pub from: FrameId,
    /// The branch's target, or the block's last instruction.
    pub to: FrameId,
    /// The flags that were asked for.
    pub flags: u64,
    /// How many there are.
    pub count: u64,
    /// How many of them have a cycle count.
    pub timed: u64,
    /// The sum of those counts.
    pub cycles: u64,
}

impl Span {
    /// Adds the figures of another.
    pub(crate) fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.timed += other.timed;
        self.cycles += other.cycles;
    }

    fn key(&self) -> Self {
        Self { count: 0, timed: 0, cycles: 0, ..*self }
    }
}

/// Whether an event's samples list the last taken branches, rather than a call stack or nothing.
pub fn has_branches(attr: &Attr) -> bool {
    attr.sample_type.contains(SampleType::BRANCH_STACK) && !attr.branch_sample_type.contains(B::CALL_STACK)
}

/// Whether no taken branch is missing between two entries. A trace decoder's stacks state no kind at all.
fn has_every_branch(attr: &Attr) -> bool {
    let kinds = B::ANY_CALL | B::ANY_RETURN | B::IND_CALL | B::ABORT_TX | B::COND | B::IND_JUMP | B::CALL;
    has_branches(attr)
        && (attr.branch_sample_type.contains(B::ANY) || !attr.branch_sample_type.intersects(kinds))
}

impl Recording {
    /// Counts the entries of the samples' branch stacks. A filter on code keeps a span if either end passes.
    ///
    /// # Errors
    /// Besides those of reading: the recording has no branch records, or not all that blocks need.
    pub fn branches(self, spans: Spans, detail: &Detail) -> Result<BranchProfile, Error> {
        let detail = &Detail { inlines: false, ..detail.clone() };
        let mut counters: Vec<_> = (0..self.workers()).map(|_| SpanCounter::default()).collect();
        let (context, census) = self.read(true, |context, batch| {
            workers::share(&mut counters, batch.chunks.into_iter(), |counter, chunk| {
                counter.count_chunk(context, spans, detail, chunk)
            })
        })?;
        check_events(&context.metadata, spans)?;
        counters.iter_mut().for_each(|counter| counter.begin(&context));
        decode::share_samples(&context, &mut counters, |counter, moment, sample| {
            counter.count_sample(&context, spans, detail, moment, sample)
        })?;

        let mut tables =
            Tables::new(&context, &census, detail, counters.iter().map(|counter| &counter.places));
        let (mut counted, mut unresolved, mut disjoint) = (Vec::new(), Unresolved::of("branch end"), 0);
        for counter in &counters {
            let (places, threads) = tables.translate(&context, &counter.places);
            for (key, &Tally { count, timed, cycles }) in counter.counts() {
                let [from, to] =
                    [key.from, key.to].map(|end| tables.leaf(places[end.0 as usize], count, &mut unresolved));
                let (event, thread) = (EventId(key.owner.event), threads[key.owner.thread as usize]);
                counted.push(Span {
                    event,
                    thread,
                    cpu: key.owner.cpu,
                    from,
                    to,
                    flags: key.flags,
                    count,
                    timed,
                    cycles,
                });
            }
            for (event, totals) in tables.profile.events.iter_mut().zip(&counter.totals) {
                event.unfiltered.0 += totals.samples;
                event.unfiltered.1 += totals.spans;
                disjoint += totals.disjoint;
            }
        }
        let mut profile = tables.finish(&context, &unresolved);
        profile.trust.findings.extend(disjoint_finding(disjoint, &profile));
        let keeps = |frame: FrameId| {
            let function = &profile[profile[frame].function];
            context.filter.keeps_code(&profile[function.binary], function.name.as_deref())
        };
        counted.retain(|span| keeps(span.from) || keeps(span.to));
        counted.par_sort_unstable();
        counted.dedup_by(|next, kept| {
            let same = next.key() == kept.key();
            if same {
                kept.add(next);
            }
            same
        });
        Ok(BranchProfile { profile, spans: counted })
    }
}

fn check_events(metadata: &Metadata, spans: Spans) -> Result<(), Error> {
    let any = |test: fn(&Attr) -> bool| metadata.events.iter().any(|event| test(&event.attr));
    let problem = match spans {
        _ if !any(has_branches) => {
            "its samples have no branch records: record with -b, or make them from a trace with --itrace=i2003il32"
        }
        Spans::Blocks if !any(has_every_branch) => {
            "it keeps only some kinds of branch, which does not show blocks: record with -b"
        }
        _ => return Ok(()),
    };
    Err(Error::Request(problem.into()))
}

fn disjoint_finding(disjoint: u64, profile: &Profile) -> Option<Finding> {
    let share = disjoint as f64
        / (disjoint + profile.events.iter().map(|event| event.unfiltered.1).sum::<u64>()) as f64;
    let message = format!(
        "{} of branches ({}) did not join up, and {} left out of the blocks.",
        counted(disjoint, "pair"),
        percent(share),
        were(disjoint)
    );
    let remedy = "None: records are missing where recording paused, or another privilege level ran.";
    (disjoint > 0).then(|| Finding::new("disjoint_branches", message, remedy).with_share(share))
}
