//! What following a trace needs to know of an instruction: its length, and how it branches.

use iced_x86::{Code, Decoder, DecoderError, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use crate::{Fault, Mode};

pub(super) const LONGEST_INSTRUCTION: usize = 15;

/// What the last instruction of a block does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// It does not branch.
    Plain,
    /// PTWRITE.
    PtWrite,
    /// A move to CR3, which changes the address space.
    MoveCr3,
    /// A jump to an address in the instruction.
    Jump,
    /// A call of an address in the instruction.
    Call,
    /// A conditional jump or a loop instruction.
    Conditional,
    /// A near return.
    Return,
    /// A jump through a register or memory, or a far one.
    IndirectJump,
    /// A near call through a register or memory.
    IndirectCall,
    /// A far call.
    FarCall,
    /// A far return.
    FarReturn,
    /// SYSCALL or SYSENTER.
    Syscall,
    /// SYSRET or SYSEXIT.
    Sysret,
    /// A software interrupt.
    Interrupt,
    /// A return from an interrupt.
    InterruptReturn,
    /// VMLAUNCH or VMRESUME.
    VmEntry,
}

impl Kind {
    /// Whether it can go anywhere but to the next instruction.
    #[inline]
    pub fn is_branch(self) -> bool {
        !matches!(self, Self::Plain | Self::PtWrite | Self::MoveCr3)
    }

    /// Whether only the trace can say where it went.
    #[inline]
    pub(crate) fn needs_packet(self) -> bool {
        self.is_branch() && !matches!(self, Self::Jump | Self::Call)
    }
}

/// Up to 16 instructions that follow each other in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Instructions {
    start: u64,
    /// Four bits each, the first lowest.
    lengths: u64,
}

impl Instructions {
    pub(super) const MAX: u32 = 16;

    pub(super) fn none_at(start: u64) -> Self {
        Self { start, lengths: 0 }
    }

    /// The address of the first.
    #[inline]
    pub fn start(self) -> u64 {
        self.start
    }

    /// The address of the last.
    #[inline]
    pub fn last(self) -> u64 {
        self.end().wrapping_sub(self.lengths >> (4 * self.count().saturating_sub(1)))
    }

    /// The address after the last.
    #[inline]
    pub fn end(self) -> u64 {
        const LOW_NIBBLES: u64 = 0x0f0f_0f0f_0f0f_0f0f;
        let pairs = (self.lengths & LOW_NIBBLES) + (self.lengths >> 4 & LOW_NIBBLES);
        self.start.wrapping_add(pairs.wrapping_mul(0x0101_0101_0101_0101) >> 56)
    }

    /// How many there are.
    #[inline]
    pub fn count(self) -> u32 {
        (u64::BITS - self.lengths.leading_zeros()).div_ceil(4)
    }

    /// The address and the length of each.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = (u64, u8)> {
        std::iter::from_fn(move || {
            let (address, length) = (self.start, self.lengths & 15);
            self = Self { start: address.wrapping_add(length), lengths: self.lengths >> 4 };
            (length != 0).then_some((address, length as u8))
        })
    }

    /// The address of each.
    #[inline]
    pub fn addresses(self) -> impl Iterator<Item = u64> {
        self.iter().map(|(address, _)| address)
    }

    /// Those before the one at `address`, if that is among them.
    pub(crate) fn before(self, address: u64) -> Option<Self> {
        let count = self.addresses().position(|each| each == address)?;
        Some(Self { lengths: self.lengths & ((1 << (4 * count)) - 1), ..self })
    }
}

/// Instructions up to the first that is not plain.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) instructions: Instructions,
    pub(super) kind: Kind,
    /// Where a direct branch goes.
    pub(super) target: u64,
}

/// Reads a run from `code`, which lies at `start`. It ends early before bytes that are no instruction.
pub(super) fn read_run(code: &[u8], start: u64, mode: Mode) -> Result<Run, Fault> {
    let mut run = Run { instructions: Instructions::none_at(start), kind: Kind::Plain, target: 0 };
    let mut decoder = Decoder::with_ip(mode as u32, code, start, DecoderOptions::NO_INVALID_CHECK);
    let mut instruction = Instruction::default();
    for index in 0..Instructions::MAX {
        decoder.decode_out(&mut instruction);
        let (length, kind, target) = match decoder.last_error() {
            DecoderError::None => {
                (instruction.len(), kind_of(&instruction), instruction.near_branch_target())
            }
            _ if index > 0 => break,
            error => {
                let fault =
                    if error == DecoderError::NoMoreBytes { Fault::NoCode } else { Fault::BadInstruction };
                let (length, kind) = read_rex2(code).filter(|_| mode == Mode::Bits64).ok_or(fault)?;
                return Ok(Run {
                    instructions: Instructions { start, lengths: length as u64 },
                    kind,
                    target: 0,
                });
            }
        };
        run.instructions.lengths |= (length as u64) << (4 * index);
        (run.kind, run.target) = (kind, target);
        if kind != Kind::Plain {
            break;
        }
    }
    Ok(run)
}

/// Reads an instruction with APX's REX2 prefix, which iced lacks, as the REX one of the same shape.
fn read_rex2(code: &[u8]) -> Option<(usize, Kind)> {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = code.split_at(code.iter().take_while(is_prefix).count());
    let [0xd5, payload, rest @ ..] = rest else { return None };
    let escape: &[u8] = if payload & 0x80 != 0 { &[0x0f] } else { &[] };
    let legacy = [prefixes, &[0x40 | payload & 15], escape, rest].concat();
    let instruction = Decoder::new(64, &legacy, DecoderOptions::NO_INVALID_CHECK).decode();
    // JMPABS has the opcode of a load from an absolute address, and is traced like an indirect jump.
    let kind =
        if instruction.code() == Code::Mov_EAX_moffs32 { Kind::IndirectJump } else { kind_of(&instruction) };
    let length = instruction.len() + 1 - escape.len();
    let is_direct = matches!(kind, Kind::Jump | Kind::Call | Kind::Conditional);
    (!instruction.is_invalid() && !is_direct && length <= LONGEST_INSTRUCTION).then_some((length, kind))
}

fn kind_of(instruction: &Instruction) -> Kind {
    use Mnemonic::*;
    let is_direct =
        matches!(instruction.op0_kind(), OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64);
    match instruction.mnemonic() {
        Mov if instruction.op0_register() == Register::CR3 => Kind::MoveCr3,
        Jmp if is_direct => Kind::Jump,
        Jmp => Kind::IndirectJump,
        Call if is_direct => Kind::Call,
        Call if matches!(instruction.code(), Code::Call_rm16 | Code::Call_rm32 | Code::Call_rm64) => {
            Kind::IndirectCall
        }
        Call => Kind::FarCall,
        Ret => Kind::Return,
        Retf => Kind::FarReturn,
        Syscall | Sysenter => Kind::Syscall,
        Sysret | Sysretq | Sysexit | Sysexitq => Kind::Sysret,
        Int | Int1 | Int3 => Kind::Interrupt,
        Iret | Iretd | Iretq | Uiret | Erets | Eretu => Kind::InterruptReturn,
        Vmlaunch | Vmresume => Kind::VmEntry,
        Ptwrite => Kind::PtWrite,
        // Its operand is where an abort goes, and an abort is traced like an interrupt.
        Xbegin => Kind::Plain,
        _ if is_direct => Kind::Conditional,
        _ => Kind::Plain,
    }
}
