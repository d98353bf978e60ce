//! `--call-graph auto` and `--off-cpu`: what they ask of the kernel, and the stages that finish the job.

use anyhow::bail;
use perfscope_analysis::unwind::{LiveUnwinder, Waits, sample_sleepers};
use perfscope_events::kernel::LINUX;
use perfscope_events::record::{CallGraph, Settings, Stage};
use perfscope_events::{Catalogue, Error, Target, Tasks};
use perfscope_format::section::ClockData;
use perfscope_format::{AttrFlags, Metadata, Notes, Remark, SampleType};
use rustix::time::{ClockId, clock_gettime};

use super::sampling::{FieldArgs, SamplingArgs};

/// Where no tables can be read, frame pointers are the best there is.
pub(crate) const AUTO: CallGraph = if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
    CallGraph::Both { stack_size: CallGraph::MAX_STACK_SIZE }
} else {
    CallGraph::FramePointers { depth: 0 }
};

/// Reads `auto[,SIZE]`, and perf's modes.
pub(super) fn call_graph(text: &str) -> anyhow::Result<CallGraph> {
    match text.split_once(',').map_or(text, |(mode, _)| mode) {
        _ if text == "auto" => Ok(AUTO),
        "auto" => match text.replacen("auto", "dwarf", 1).parse()? {
            CallGraph::Dwarf { stack_size } => Ok(CallGraph::Both { stack_size }),
            other => Ok(other),
        },
        "fp" | "dwarf" | "lbr" => Ok(text.parse()?),
        _ => bail!("expected auto[,SIZE], fp[,DEPTH], dwarf[,SIZE] or lbr"),
    }
}

/// Adds the event that samples each thread as it leaves its CPU.
pub(super) fn add_waits(
    settings: &mut Settings,
    catalogue: &Catalogue,
    some_cpus: bool,
) -> anyhow::Result<()> {
    if some_cpus {
        bail!("--off-cpu must see a thread return on whichever CPU it does: leave out -C");
    }
    if settings.call_graph == Some(CallGraph::Lbr) {
        bail!("--off-cpu cannot take stacks from branch records: use --call-graph auto");
    }
    for mut group in catalogue.parse("context-switches/period=1,branch_type=no/")? {
        for event in &mut group.events {
            event.name = Waits::EVENT.into();
            event.attr.sample_type |= SampleType::PERIOD;
            // Threads switch in the kernel, so without it the event would quietly never fire.
            event.privilege_given = true;
        }
        settings.events.push(group);
    }
    settings.side_band |= AttrFlags::CONTEXT_SWITCH;
    Ok(())
}

/// The stages that the flags call for.
pub(super) fn stages(sampling: &SamplingArgs, fields: &FieldArgs, target: &Target) -> Vec<Box<dyn Stage>> {
    let mut stages: Vec<Box<dyn Stage>> = Vec::new();
    if sampling.off_cpu
        && sampling.delay.is_none()
        && matches!(target.tasks, Tasks::Processes(_) | Tasks::Threads(_))
    {
        stages.push(Box::new(Sleepers {
            target: target.clone(),
            metadata: Metadata::default(),
            samples: Vec::new(),
            remark: None,
        }));
    }
    if let Some(CallGraph::Both { .. }) = sampling.call_graph() {
        stages.push(Box::new(Unwind { keep_registers: fields.user_regs.is_some(), unwinder: None }));
    }
    if sampling.off_cpu {
        stages.push(Box::new(Weigh { keep_switches: fields.switch_events, waits: None }));
    }
    stages
}

/// Samples the threads that are blocked from the start.
struct Sleepers {
    target: Target,
    metadata: Metadata,
    samples: Vec<u8>,
    remark: Option<Remark>,
}

impl Stage for Sleepers {
    fn start(&mut self, metadata: &mut Metadata) -> Result<(), Error> {
        self.metadata = metadata.clone();
        Ok(())
    }

    fn running(&mut self) {
        let threads = self.target.threads(LINUX).unwrap_or_default();
        let threads = threads.iter().map(|thread| (thread.pid, thread.tid));
        self.remark = sample_sleepers(&self.metadata, threads, || now(&self.metadata), &mut self.samples);
    }

    fn batch(&mut self, records: &mut Vec<u8>) -> Result<(), Error> {
        records.extend(std::mem::take(&mut self.samples));
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>, _: &mut Metadata, notes: &mut Notes) -> Result<(), Error> {
        notes.remarks.extend(self.remark.take());
        Ok(())
    }
}

/// Unwinds each sample, and drops its copy of the stack.
struct Unwind {
    keep_registers: bool,
    unwinder: Option<LiveUnwinder>,
}

impl Stage for Unwind {
    fn start(&mut self, metadata: &mut Metadata) -> Result<(), Error> {
        let unwinder = LiveUnwinder::new(metadata, self.keep_registers);
        self.unwinder = Some(unwinder.map_err(|error| Error::Invalid(error.to_string()))?);
        Ok(())
    }

    fn batch(&mut self, records: &mut Vec<u8>) -> Result<(), Error> {
        self.unwinder.iter_mut().for_each(|unwinder| unwinder.rewrite(records));
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>, _: &mut Metadata, notes: &mut Notes) -> Result<(), Error> {
        self.unwinder.iter().for_each(|unwinder| unwinder.finish(notes));
        Ok(())
    }
}

/// Gives each blocked stack the length of its wait.
struct Weigh {
    keep_switches: bool,
    waits: Option<Waits>,
}

impl Stage for Weigh {
    fn start(&mut self, metadata: &mut Metadata) -> Result<(), Error> {
        self.waits = Waits::new(metadata, self.keep_switches);
        Ok(())
    }

    fn batch(&mut self, records: &mut Vec<u8>) -> Result<(), Error> {
        self.waits.iter_mut().for_each(|waits| waits.rewrite(records));
        Ok(())
    }

    fn finish(
        &mut self,
        records: &mut Vec<u8>,
        metadata: &mut Metadata,
        notes: &mut Notes,
    ) -> Result<(), Error> {
        self.waits.iter_mut().for_each(|waits| waits.finish(now(metadata), records, notes));
        Ok(())
    }
}

/// The time on the recording's clock; 0 if only the kernel can read that.
fn now(metadata: &Metadata) -> u64 {
    let clock = metadata.get().and_then(|ClockData(clock)| ClockId::try_from(clock.clockid as i32).ok());
    clock.map(clock_gettime).map_or(0, |now| now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}
