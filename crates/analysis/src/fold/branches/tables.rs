//! The named tables that branch counts point into.

use crate::fold::frames::{self, Named};
use crate::fold::merge::{distinct, position, threads};
use crate::fold::{Counter, Detail, describe};
use crate::profile::{FrameId, Profile, StackId, ThreadId};
use crate::recording::{Census, Context};
use crate::resolve::{Location, Unresolved};
use crate::trust::Trust;

pub(super) struct Tables {
    pub(super) profile: Profile,
    /// Sorted. A place is a position among them.
    locations: Vec<Location>,
    named: Named,
}

impl Tables {
    pub(super) fn new<'a>(
        context: &Context,
        census: &Census,
        detail: &Detail,
        workers: impl Iterator<Item = &'a Counter> + Clone,
    ) -> Self {
        let mut profile = describe::empty_profile(&context.metadata, census, detail);
        let locations =
            distinct(workers.clone().flat_map(|worker| worker.resolver.locations()).copied().collect());
        let named = frames::name(context, detail, &locations, &mut profile);
        profile.threads = distinct(workers.flat_map(|worker| threads(context, worker)).collect());
        profile.trust = Trust::of_records(&context.metadata, census);
        Self { profile, locations, named }
    }

    /// The place of each of a worker's locations, and the id of each of its threads.
    pub(super) fn translate(&self, context: &Context, worker: &Counter) -> (Vec<u32>, Vec<ThreadId>) {
        let places = worker.resolver.locations().iter().map(|location| position(&self.locations, location));
        let ids = threads(context, worker).map(|thread| ThreadId(position(&self.profile.threads, &thread)));
        (places.collect(), ids.collect())
    }

    /// The frame of a place, which is counted as looked up `times` times.
    pub(super) fn leaf(&self, place: u32, times: u64, unresolved: &mut Unresolved) -> FrameId {
        let (leaf, binary) = (self.named.leaves[place as usize], self.locations[place as usize].binary);
        unresolved.note_binary(binary);
        unresolved.count(binary, self.profile[self.profile[leaf].function].name.is_some(), times);
        leaf
    }

    /// The frames of a place, the innermost inlined call first.
    pub(super) fn frames(&self, place: u32) -> &[FrameId] {
        self.named.frames.get(StackId(place))
    }

    pub(super) fn finish(mut self, context: &Context, unresolved: &Unresolved) -> Profile {
        context.amend(&mut self.profile.trust);
        self.profile.trust.findings.extend(unresolved.findings(context));
        self.profile
    }
}
