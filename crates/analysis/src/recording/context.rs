//! What workers share while they handle a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use perfscope_format::section::SampleTime;
use perfscope_format::{Codec, Feature, Metadata, Record, Records, SampleType};
use rustc_hash::FxHashMap;

use super::Progress;
use super::scan::Batch;
use crate::addresses::Addresses;
use crate::error::Error;
use crate::filter::Filter;
use crate::names::{BinaryNames, NameOptions, Names};
use crate::profile::{Binary, StackId, Stacks};
use crate::timeline::{BinaryIndex, Timeline, is_timed};
use crate::trace::Traces;
use crate::trust::{Finding, Trust};
use crate::unwind::Unwinding;

pub(crate) struct Context {
    pub(crate) metadata: Metadata,
    pub(crate) codec: Codec,
    pub(crate) timeline: Timeline,
    pub(crate) names: Arc<Names>,
    pub(crate) unwinding: Unwinding,
    pub(crate) traces: Traces,
    pub(crate) filter: Filter,
    pub(crate) addresses: Addresses,
    /// Whether a moment is a time, and not a position among the records.
    pub(crate) timed: bool,
    /// Whether no names can arrive later, as they do at the end of a pipe.
    pub(crate) has_final_names: bool,
    pub(super) progress: Arc<Progress>,
    deferred: Stacks<u64>,
    deferred_by_cookie: FxHashMap<u64, StackId>,
    lacks_deferred: AtomicBool,
}

impl Context {
    pub(crate) fn new(
        metadata: &Metadata,
        name_options: &NameOptions,
        filter: &Filter,
        progress: Arc<Progress>,
    ) -> Result<Self, Error> {
        let lacks = |field| !metadata.events.iter().any(|event| event.attr.sample_type.contains(field));
        if !filter.cpus.is_empty() && lacks(SampleType::CPU) {
            return Err(Error::Request(
                "its samples do not say which CPU they ran on: record with --sample-cpu to filter by CPU"
                    .into(),
            ));
        }
        if !filter.times.is_everything() && lacks(SampleType::TIME) {
            return Err(Error::Request("its samples have no times: record with -T to filter by time".into()));
        }
        let mut timeline = Timeline::new(metadata);
        // A recorder that may not see kernel addresses can leave the mapping out.
        if name_options.kallsyms.is_some() || name_options.vmlinux.is_some() {
            timeline.assume_kernel_image();
        }
        Ok(Self {
            metadata: metadata.clone(),
            codec: Codec::new(metadata),
            timeline,
            names: Arc::new(Names::new(metadata, name_options.clone())?),
            unwinding: Unwinding::new(metadata),
            traces: Traces::default(),
            filter: filter.clone(),
            addresses: Addresses::default(),
            timed: is_timed(metadata),
            has_final_names: false,
            progress,
            deferred: Stacks::default(),
            deferred_by_cookie: FxHashMap::default(),
            lacks_deferred: AtomicBool::new(false),
        })
    }

    /// Takes in everything that the batch's samples depend on.
    pub(super) fn prepare(&mut self, batch: &mut Batch) -> Result<(), Error> {
        if let Some(metadata) = batch.metadata.take() {
            let changed = |feature| metadata.features.get(&feature) != self.metadata.features.get(&feature);
            if changed(Feature::BUILD_ID) || changed(Feature::PERFSCOPE) {
                self.timeline.learn_build_ids(&metadata);
                self.names = Arc::new(self.names.renewed(&metadata));
            }
            self.unwinding.learn(&metadata);
            self.addresses = self.addresses.of(&metadata);
            (self.codec, self.metadata) = (Codec::new(&metadata), metadata);
        }
        let side_band = std::mem::take(&mut batch.side_band);
        if batch.census.is_some() {
            self.forget_last_interval();
            // The latest function at an address is the right one here, so reloads need no places.
            self.timeline.extend(&side_band, &self.codec, |pid, key| self.names.note_mapping(pid, key));
        } else {
            self.timeline.extend_with_reloads(&side_band, &self.codec, &self.names, batch.horizon);
        }
        for raw in Records::new(&std::mem::take(&mut batch.deferred), self.codec.endian()) {
            if let Ok(Record::CallchainDeferred(chain)) = self.codec.decode(&raw) {
                self.deferred_by_cookie.insert(
                    chain.cookie,
                    self.deferred.push(chain.callchain.iter().take(chain.count as usize)),
                );
            }
        }
        if self.filter.times.need_span() && !batch.chunks.is_empty() {
            let stated =
                self.metadata.get().map(|SampleTime(span)| (span.first, span.last)).filter(|span| span.1 > 0);
            let (first, last) = batch.span.or(stated).ok_or_else(|| {
                Error::Request(
                    "its length is not known in advance, so a time cannot be a percentage: give seconds"
                        .into(),
                )
            })?;
            self.filter.times.anchor(first, last);
        }
        Ok(())
    }

    fn forget_last_interval(&mut self) {
        self.unwinding.forget_endings();
        self.unwinding.forget_before(u64::MAX, &mut self.timeline, &self.names);
        self.names.forget_generated_code();
        (self.deferred, self.deferred_by_cookie, self.lacks_deferred) = Default::default();
    }

    /// The user frames that the kernel took after the samples that hold `cookie`.
    pub(crate) fn deferred_frames(&self, cookie: u64) -> &[u64] {
        let Some(&stack) = self.deferred_by_cookie.get(&cookie) else {
            self.lacks_deferred.store(true, Relaxed);
            return &[];
        };
        self.deferred.get(stack)
    }

    /// Adds the samples that were made of traces, and what could not be decoded or joined.
    pub(crate) fn amend(&self, trust: &mut Trust) {
        self.traces.amend(&self.timeline, &self.names, trust);
        trust.findings.extend(self.lacks_deferred.load(Relaxed).then(|| {
            let message = "Some stacks lack their user frames, which the kernel was to record later.";
            let remedy = "If this is a pipe or a compressed file, read a plain copy, in which late records are found too.";
            Finding::new("missing_deferred_frames", message, remedy)
        }));
    }

    pub(crate) fn names_of(&self, binary: BinaryIndex) -> Arc<BinaryNames> {
        self.names.of(self.timeline.binary(binary))
    }

    pub(crate) fn describe(&self, binary: BinaryIndex) -> Binary {
        self.timeline.describe(binary)
    }
}
