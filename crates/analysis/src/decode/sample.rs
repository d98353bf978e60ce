//! Samples made from a trace. They are small, because there can be one for each instruction.

use std::ops::Range;

use perfscope_format::record::BranchStack;
use perfscope_format::{CpuMode, Endian, Sample, Words};
use perfscope_pt::{Fault, Kind};

/// What sort of branch a sample is of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Transfer {
    #[default]
    None,
    Jump,
    Conditional,
    Call,
    Return,
    Syscall,
    Sysret,
    Interrupt,
    InterruptReturn,
    VmEntry,
    HardwareInterrupt,
    /// An interrupt whose handler is not traced.
    Asynchronous,
    Abort,
    Begin,
}

impl Transfer {
    pub(super) const CALLS: [Self; 5] =
        [Self::Call, Self::Syscall, Self::Interrupt, Self::VmEntry, Self::HardwareInterrupt];
    pub(super) const RETURNS: [Self; 3] = [Self::Return, Self::Sysret, Self::InterruptReturn];

    #[inline]
    pub(super) fn of(kind: Kind) -> Self {
        match kind {
            Kind::Jump | Kind::IndirectJump => Self::Jump,
            Kind::Conditional => Self::Conditional,
            Kind::Call | Kind::IndirectCall | Kind::FarCall => Self::Call,
            Kind::Return | Kind::FarReturn => Self::Return,
            Kind::Syscall => Self::Syscall,
            Kind::Sysret => Self::Sysret,
            Kind::Interrupt => Self::Interrupt,
            Kind::InterruptReturn => Self::InterruptReturn,
            Kind::VmEntry => Self::VmEntry,
            _ => Self::None,
        }
    }

    #[inline]
    pub(crate) fn calls(self) -> bool {
        Self::CALLS.contains(&self)
    }

    #[inline]
    pub(crate) fn returns(self) -> bool {
        Self::RETURNS.contains(&self)
    }
}

/// What perf shows as `flags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flags {
    pub(crate) transfer: Transfer,
    pub(crate) ends_trace: bool,
    pub(crate) in_transaction: bool,
}

/// A sample, or an error in its place among the samples.
#[derive(Clone, Debug, Default)]
pub(crate) struct Made {
    /// When to look its addresses up. It can be later than `time`.
    pub(crate) moment: u64,
    pub(crate) time: u64,
    pub(crate) ip: u64,
    pub(crate) addr: u64,
    pub(crate) period: u64,
    /// How many instructions its ring has run up to here.
    pub(crate) instructions: u64,
    pub(crate) pid: i32,
    pub(crate) tid: i32,
    pub(crate) cpu: i32,
    pub(crate) event: u32,
    /// The number of open calls after it, if calls are followed.
    pub(crate) depth: u32,
    /// In [`MadeList::bytes`]: its call chain up to `branches_start` and then its branches, or else its payload.
    pub(super) extra: Range<u32>,
    pub(super) branches_start: Option<u32>,
    pub(crate) flags: Flags,
    /// The length of the instruction at `ip`, or 0.
    pub(crate) length: u8,
    pub(crate) in_kernel: bool,
    /// If it is an error.
    pub(crate) fault: Option<Fault>,
}

impl Made {
    /// Whether it has no call chain, branches or payload.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.extra.is_empty()
    }
}

/// Samples in order of time.
#[derive(Default)]
pub(crate) struct MadeList {
    pub(crate) samples: Vec<Made>,
    pub(super) bytes: Vec<u8>,
}

impl MadeList {
    pub(super) fn clear(&mut self) {
        self.samples.clear();
        self.bytes.clear();
    }

    /// The form that recorded samples have.
    #[inline]
    pub(crate) fn sample(&self, made: &Made) -> Sample<'_> {
        let mut sample = Sample::default();
        sample.event = made.event as usize;
        sample.mode = if made.in_kernel { CpuMode::Kernel } else { CpuMode::User };
        (sample.ip, sample.addr, sample.period) = (made.ip, made.addr, made.period);
        (sample.pid, sample.tid, sample.cpu, sample.time) = (made.pid, made.tid, made.cpu, made.time);
        let bytes = |start: u32, end: u32| &self.bytes[start as usize..end as usize];
        match made.branches_start {
            Some(middle) => {
                sample.callchain = Words::new(bytes(made.extra.start, middle), Endian::Little);
                sample.branches = BranchStack::new(Words::new(bytes(middle, made.extra.end), Endian::Little));
            }
            None => sample.raw = bytes(made.extra.start, made.extra.end),
        }
        sample
    }
}
