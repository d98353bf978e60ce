//! What differs between architectures.

use super::rule::Rule;

/// An instruction set whose stacks can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    X86_64,
    /// arm64.
    Aarch64,
}

impl Architecture {
    /// The architecture that `uname -m` calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// The numbers of those two registers in the kernel's `perf_regs.h`.
    pub fn stack_pointer_and_program_counter(self) -> (u32, u32) {
        let abi = self.abi();
        [abi.stack_pointer, abi.program_counter].map(|dwarf| abi.perf_numbers[usize::from(dwarf)]).into()
    }

    pub(super) fn abi(self) -> &'static Abi {
        match self {
            Self::X86_64 => &super::x86_64::ABI,
            Self::Aarch64 => &super::aarch64::ABI,
        }
    }
}

/// A register's DWARF number.
pub(super) type Register = u8;

#[derive(Debug)]
pub(super) struct Abi {
    pub machine: object::elf::Machine,
    pub vendor: gimli::Vendor,
    /// The kernel's number for each register, by DWARF number.
    pub perf_numbers: &'static [u32],
    pub program_counter: Register,
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// A bit for each register that a call preserves.
    pub preserved: u64,
    /// Whether the saved frame pointer and return address are always the top of a frame.
    pub record_ends_frame: bool,
    /// The sizes that addresses may have, where the bits above can hold a signature.
    pub address_bits: &'static [u32],
    /// The rule for instructions that speak for themselves, whatever a table says.
    pub certain_rule: fn(Site<'_>) -> Option<Rule>,
    /// The rule for the instructions at which a thread was interrupted, where no table covers them.
    pub likely_rule: fn(Site<'_>) -> Option<Rule>,
}

/// The code around a program counter or a return address.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub before: &'a [u8],
    pub after: &'a [u8],
    pub interrupted: bool,
    /// Whether it is one of the linker's stubs for calls to other libraries.
    pub in_stub: bool,
}

impl Site<'_> {
    /// Whether it lies in `sequence`, at one of the given offsets.
    pub(super) fn is_within(&self, sequence: &[u8], offsets: &[usize]) -> bool {
        let mut halves = offsets.iter().map(|&offset| sequence.split_at(offset));
        halves.any(|(before, after)| self.before.ends_with(before) && self.after.starts_with(after))
    }
}
