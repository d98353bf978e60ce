//! The optional features of the kernel, found by trying them, since vendors backport.

use perfscope_format::{AttrFlags, ReadFormat, SampleType};

use crate::kernel::{KernelRef, Scope, dummy};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Abilities {
    /// An event counts its lost records (6.0).
    pub counts_lost: bool,
    /// Samples of inherited events may hold counter values (6.12).
    pub inherits_reads: bool,
    /// Which of `BUILD_ID` (5.12), `TEXT_POKE` (5.9) and `KSYMBOL` (5.1) it knows.
    pub flags: AttrFlags,
}

impl Abilities {
    pub(crate) fn probe(kernel: KernelRef) -> Self {
        let accepts = |flags, sample_type, read_format| {
            let mut attr = dummy();
            (attr.sample_type, attr.read_format) = (sample_type, read_format);
            attr.flags |= flags;
            kernel.open(&attr, Scope::CALLER, None).is_ok()
        };
        let optional = AttrFlags::BUILD_ID | AttrFlags::TEXT_POKE | AttrFlags::KSYMBOL;
        let known = optional.iter().filter(|&flag| accepts(flag, SampleType::empty(), ReadFormat::empty()));
        Self {
            flags: known.collect(),
            counts_lost: accepts(AttrFlags::empty(), SampleType::empty(), ReadFormat::LOST),
            inherits_reads: accepts(AttrFlags::INHERIT, SampleType::READ | SampleType::TID, ReadFormat::ID),
        }
    }
}
