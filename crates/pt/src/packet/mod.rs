//! The packets of the "Intel Processor Trace" chapter of Intel's manual, volume 3.

mod display;
mod read;
mod write;

pub use read::{Packets, find_psb};
pub(crate) use read::{Reader, read_cyc};

pub(crate) const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];

/// First bytes. Those of the four address packets hold the address's form in their top three bits.
pub(crate) mod opcode {
    pub(crate) const PAD: u8 = 0x00;
    pub(crate) const TIP_PGD: u8 = 0x01;
    pub(crate) const EXTENDED: u8 = 0x02;
    pub(crate) const TIP: u8 = 0x0d;
    pub(crate) const TIP_PGE: u8 = 0x11;
    pub(crate) const TSC: u8 = 0x19;
    pub(crate) const FUP: u8 = 0x1d;
    pub(crate) const MTC: u8 = 0x59;
    pub(crate) const MODE: u8 = 0x99;
    pub(crate) const TRIG: u8 = 0xd9;
}

/// Second bytes, after [`opcode::EXTENDED`].
mod extended {
    pub(super) const CBR: u8 = 0x03;
    pub(super) const PTW: u8 = 0x12;
    pub(super) const CFE: u8 = 0x13;
    pub(super) const PWRE: u8 = 0x22;
    pub(super) const PSBEND: u8 = 0x23;
    pub(super) const BEP: u8 = 0x33;
    pub(super) const PIP: u8 = 0x43;
    pub(super) const EVD: u8 = 0x53;
    pub(super) const EXSTOP: u8 = 0x62;
    pub(super) const BBP: u8 = 0x63;
    pub(super) const TMA: u8 = 0x73;
    pub(super) const PSB: u8 = 0x82;
    pub(super) const STOP: u8 = 0x83;
    pub(super) const PWRX: u8 = 0xa2;
    pub(super) const TNT: u8 = 0xa3;
    pub(super) const MWAIT: u8 = 0xc2;
    pub(super) const MNT: u8 = 0xc3;
    pub(super) const VMCS: u8 = 0xc8;
    pub(super) const OVF: u8 = 0xf3;
    /// The third byte of MNT.
    pub(super) const MNT_LEAF: u8 = 0x88;
}

/// One packet. `has_ip` says that a FUP with the packet's address follows. `Display` gives perf's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "fields have the manual's names")]
pub enum Packet {
    /// Padding.
    Pad,
    /// A point to start decoding from. Packets up to [`Packet::PsbEnd`] give the state.
    Psb,
    /// The end of the state.
    PsbEnd,
    /// The outcomes of conditional branches and compressed returns.
    Tnt(Outcomes),
    /// The target of an indirect branch or an interrupt.
    Tip(Ip),
    /// Tracing starts.
    TipPge(Ip),
    /// Tracing stops.
    TipPgd(Ip),
    /// The address at which something asynchronous happened.
    Fup(Ip),
    /// The width of the code from the next target on, and the interrupt flag.
    ModeExec { mode: Mode, interrupts: bool },
    /// A transaction begins, commits or aborts.
    ModeTsx { in_transaction: bool, aborted: bool },
    /// The address space changes.
    Pip { cr3: u64, non_root: bool },
    /// The virtual machine changes; the address of its control structure.
    Vmcs(u64),
    /// Packets were dropped.
    Ovf,
    /// An address filter stopped tracing for good.
    TraceStop,
    /// The low 56 bits of the time stamp counter.
    Tsc(u64),
    /// The crystal clock at the last TSC packet, and the TSC ticks since it last ticked.
    Tma { ctc: u16, fast_counter: u16 },
    /// Eight bits of the crystal clock.
    Mtc(u8),
    /// Core cycles since the last such packet.
    Cyc(u64),
    /// The ratio of the core clock to the bus clock.
    Cbr(u8),
    /// Model-specific data.
    Mnt(u64),
    /// The operand of a PTWRITE instruction, of eight bytes if `wide` and else of four.
    Ptw { payload: u64, wide: bool, has_ip: bool },
    /// Execution stops, to sleep or to change frequency.
    ExStop { has_ip: bool },
    /// The operands of an MWAIT instruction.
    Mwait { hints: u32, extensions: u32 },
    /// A sleep state is entered: bit 7 if by hardware, the sub-state from bit 8, the state from bit 12.
    Pwre(u16),
    /// A sleep state is left: the deepest state from bit 0, the last from bit 4, the reason from bit 8.
    Pwrx(u64),
    /// A block of items begins, such as a PEBS record.
    Bbp { kind: u8, wide: bool },
    /// An item of a block.
    Bip { id: u8, value: u64, wide: bool },
    /// The block ends.
    Bep { has_ip: bool },
    /// A control-flow event, such as an interrupt with its vector.
    Cfe { kind: u8, vector: u8, has_ip: bool },
    /// Data of the next control-flow event.
    Evd { kind: u8, payload: u64 },
    /// Triggers fired, `instructions` after the last packet that gave a position.
    Trig { triggers: u8, multiple: bool, instructions: Option<u16>, has_ip: bool },
}

/// The width of the running code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// 16-bit code.
    Bits16 = 16,
    /// 32-bit code.
    Bits32 = 32,
    /// 64-bit code.
    #[default]
    Bits64 = 64,
}

/// An address as a packet holds it: the bits that differ from the last one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ip {
    /// No address.
    Suppressed,
    /// The low 16 bits.
    Low16(u16),
    /// The low 32 bits.
    Low32(u32),
    /// The low 48 bits.
    Low48(u64),
    /// 48 bits, to be sign-extended.
    Signed48(u64),
    /// All bits.
    Full(u64),
}

const LOW_48: u64 = (1 << 48) - 1;

impl Ip {
    /// The shortest form of `address` after `last`.
    pub fn compress(address: u64, last: u64) -> Self {
        let signed = Self::Signed48(address & LOW_48);
        match address ^ last {
            0..=0xffff => Self::Low16(address as u16),
            0x1_0000..=0xffff_ffff => Self::Low32(address as u32),
            _ if signed.expand(last) == Some(address) => signed,
            0x1_0000_0000..=LOW_48 => Self::Low48(address & LOW_48),
            _ => Self::Full(address),
        }
    }

    /// The whole address, given the last one.
    pub fn expand(self, last: u64) -> Option<u64> {
        Some(match self {
            Self::Suppressed => return None,
            Self::Low16(bits) => last & !0xffff | u64::from(bits),
            Self::Low32(bits) => last & !0xffff_ffff | u64::from(bits),
            Self::Low48(bits) => last & !LOW_48 | bits,
            Self::Signed48(bits) => ((bits << 16) as i64 >> 16) as u64,
            Self::Full(bits) => bits,
        })
    }

    /// The form's number, the payload and its size.
    fn parts(self) -> (u8, u64, usize) {
        match self {
            Self::Suppressed => (0, 0, 0),
            Self::Low16(bits) => (1, bits.into(), 2),
            Self::Low32(bits) => (2, bits.into(), 4),
            Self::Signed48(bits) => (3, bits, 6),
            Self::Low48(bits) => (4, bits, 6),
            Self::Full(bits) => (6, bits, 8),
        }
    }
}

/// Up to 47 branch outcomes. Iterating gives the oldest first, and `true` for "taken".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcomes {
    bits: u64,
    count: u8,
}

impl Outcomes {
    /// The most that one packet holds.
    pub const MAX: usize = 47;
    /// The most that a one-byte packet holds.
    pub(crate) const MAX_SHORT: usize = 6;

    /// Appends an outcome.
    ///
    /// # Panics
    /// If there are [`Outcomes::MAX`] already.
    pub fn push(&mut self, taken: bool) {
        assert!(self.len() < Self::MAX, "a TNT packet holds at most {} outcomes", Self::MAX);
        *self = Self { bits: self.bits << 1 | u64::from(taken), count: self.count + 1 };
    }

    /// From outcomes below a stop bit, so `marked` is not 0.
    #[inline]
    pub(crate) fn from_marked(marked: u64) -> Self {
        let count = marked.ilog2();
        Self { bits: marked ^ 1 << count, count: count as u8 }
    }

    #[inline]
    pub(crate) fn marked(self) -> u64 {
        1 << self.count | self.bits
    }

    /// Removes the oldest outcomes, as many as a one-byte packet holds.
    pub(crate) fn take_short(&mut self) -> Self {
        let count = self.count.min(Self::MAX_SHORT as u8);
        self.count -= count;
        let bits = self.bits >> self.count;
        self.bits ^= bits << self.count;
        Self { bits, count }
    }

    /// These outcomes, then `later`.
    pub(crate) fn followed_by(self, later: Self) -> Self {
        Self { bits: self.bits << later.count | later.bits, count: self.count + later.count }
    }
}

impl Iterator for Outcomes {
    type Item = bool;

    #[inline]
    fn next(&mut self) -> Option<bool> {
        self.count = self.count.checked_sub(1)?;
        let oldest = self.bits & 1 << self.count;
        self.bits ^= oldest;
        Some(oldest != 0)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count.into(), Some(self.count.into()))
    }
}

impl ExactSizeIterator for Outcomes {}
