//! Bytes to packets.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{Ip, Mode, Outcomes, PSB, Packet, extended, opcode};
use crate::config::Errata;
use crate::{Config, Error, Fault};

/// The offset of the first PSB packet in `trace`.
pub fn find_psb(trace: &[u8]) -> Option<usize> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(&PSB));
    let first = FINDER.find(trace)?;
    // The packet before may end in the pattern's bytes, but the one after cannot start with them.
    let repeats = trace[first + PSB.len()..].chunks(2).take_while(|pair| *pair == &PSB[..2]).count();
    Some(first + 2 * repeats)
}

/// The packets of a trace with their offsets, from its first PSB on. After an error it skips to the next.
#[derive(Clone, Debug)]
pub struct Packets<'a> {
    trace: &'a [u8],
    reader: Reader,
}

impl<'a> Packets<'a> {
    /// Reads `trace` from its first PSB.
    pub fn new(trace: &'a [u8], config: &Config) -> Self {
        Self { trace, reader: Reader::new(trace, Errata::of(config.cpu)) }
    }

    /// Reads from the first byte instead, which must start a packet.
    pub fn from_start(mut self) -> Self {
        self.reader.at = 0;
        self
    }

    /// The offset of the next packet.
    pub fn offset(&self) -> u64 {
        self.reader.at as u64
    }
}

impl Iterator for Packets<'_> {
    type Item = Result<(u64, Packet), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.offset();
        Some(match self.reader.next(self.trace)? {
            Ok(packet) => Ok((offset, packet)),
            Err(fault) => Err(Error::new(offset, fault)),
        })
    }
}

/// A position among packets. It is `Copy`, so looking ahead is reading from a copy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader {
    pub(crate) at: usize,
    /// Where the next PSB starts, or the trace ends. No packet is read across it, so damage stays before it.
    pub(crate) limit: usize,
    /// Inside a block, whether its items are wide. Their first bytes are those of TNT packets elsewhere.
    block: Option<bool>,
    pub(crate) errata: Errata,
}

impl Reader {
    pub(crate) fn new(trace: &[u8], errata: Errata) -> Self {
        let at = find_psb(trace).unwrap_or(trace.len());
        Self { at, limit: at, block: None, errata }
    }

    #[inline]
    pub(crate) fn is_in_block(&self) -> bool {
        self.block.is_some()
    }

    pub(crate) fn skip_to_psb(&mut self) {
        self.at = self.limit;
    }

    #[inline]
    pub(crate) fn next(&mut self, trace: &[u8]) -> Option<Result<Packet, Fault>> {
        if self.at == self.limit {
            let rest = trace.get(self.at + PSB.len()..)?;
            self.at += PSB.len();
            self.limit = self.at + find_psb(rest).unwrap_or(rest.len());
            self.block = None;
            return Some(Ok(Packet::Psb));
        }
        let read = self.read(&trace[self.at..self.limit]);
        self.at = read.map_or(self.limit, |(_, size)| self.at + size);
        Some(read.map(|(packet, _)| {
            match packet {
                Packet::Bbp { wide, .. } => self.block = Some(wide),
                Packet::Bep { .. } | Packet::Ovf => self.block = None,
                _ => {}
            }
            packet
        }))
    }

    #[inline]
    fn read(&self, bytes: &[u8]) -> Result<(Packet, usize), Fault> {
        let first = bytes[0];
        Ok(match (first, self.block) {
            (opcode::PAD, _) => (Packet::Pad, 1),
            (opcode::EXTENDED, _) => self.read_extended(bytes)?,
            (_, Some(wide)) if first & 7 == 4 => {
                let size = if wide { 8 } else { 4 };
                (Packet::Bip { id: first >> 3, value: number(bytes, 1, size)?, wide }, 1 + size)
            }
            _ if first & 1 == 0 => (Packet::Tnt(Outcomes::from_marked((first >> 1).into())), 1),
            _ if first & 3 == 3 => {
                let (cycles, size) = read_cyc(bytes, self.errata)?;
                (Packet::Cyc(cycles), size)
            }
            (opcode::TSC, _) => (Packet::Tsc(number(bytes, 1, 7)?), 8),
            (opcode::MTC, _) => (Packet::Mtc(number(bytes, 1, 1)? as u8), 2),
            (opcode::MODE, _) => (read_mode(number(bytes, 1, 1)? as u8)?, 2),
            (opcode::TRIG, _) => read_trig(bytes)?,
            _ => read_ip(bytes)?,
        })
    }

    fn read_extended(&self, bytes: &[u8]) -> Result<(Packet, usize), Fault> {
        let second = number(bytes, 1, 1)? as u8;
        let has_ip = second & 0x80 != 0;
        let with = |size, make: &dyn Fn(u64) -> Packet| Ok((make(number(bytes, 2, size)?), 2 + size));
        match second {
            extended::PSBEND => Ok((Packet::PsbEnd, 2)),
            extended::OVF => Ok((Packet::Ovf, 2)),
            extended::STOP => Ok((Packet::TraceStop, 2)),
            extended::TNT if number(bytes, 2, 6)? != 0 => with(6, &|n| Packet::Tnt(Outcomes::from_marked(n))),
            extended::PIP => with(6, &|n| Packet::Pip { cr3: n >> 1 << 5, non_root: n & 1 != 0 }),
            extended::VMCS => with(5, &|n| Packet::Vmcs(n << 12)),
            extended::CBR => with(2, &|n| Packet::Cbr(n as u8)),
            extended::TMA => match number(bytes, 2, 5)? {
                n if n & 0xfe_00ff_0000 == 0 => {
                    Ok((Packet::Tma { ctc: n as u16, fast_counter: (n >> 24) as u16 }, 7))
                }
                _ if self.errata.skz84 => with(6, &|_| Packet::Pad),
                _ => Err(Fault::BadPacket),
            },
            extended::MNT if number(bytes, 2, 1)? as u8 == extended::MNT_LEAF => {
                Ok((Packet::Mnt(number(bytes, 3, 8)?), 11))
            }
            extended::MWAIT => with(8, &|n| Packet::Mwait { hints: n as u32, extensions: (n >> 32) as u32 }),
            extended::PWRE => with(2, &|n| Packet::Pwre(n as u16)),
            extended::PWRX => with(5, &Packet::Pwrx),
            extended::BBP => with(1, &|n| Packet::Bbp { kind: n as u8 & 0x1f, wide: n & 0x80 == 0 }),
            extended::CFE => with(2, &|n| Packet::Cfe {
                kind: n as u8 & 0x1f,
                vector: (n >> 8) as u8,
                has_ip: n & 0x80 != 0,
            }),
            extended::EVD => Ok((
                Packet::Evd { kind: number(bytes, 2, 1)? as u8 & 0x3f, payload: number(bytes, 3, 8)? },
                11,
            )),
            // A whole PSB ends the bytes, so this is part of one.
            extended::PSB if PSB.starts_with(bytes) => Err(Fault::CutPacket),
            _ if second & 0x7f == extended::EXSTOP => Ok((Packet::ExStop { has_ip }, 2)),
            _ if second & 0x7f == extended::BEP => Ok((Packet::Bep { has_ip }, 2)),
            _ if second & 0x5f == extended::PTW => {
                let wide = second & 0x20 != 0;
                with(if wide { 8 } else { 4 }, &|payload| Packet::Ptw { payload, wide, has_ip })
            }
            _ => Err(Fault::BadPacket),
        }
    }
}

/// The little-endian number of `size` bytes at `start`.
#[inline]
fn number(bytes: &[u8], start: usize, size: usize) -> Result<u64, Fault> {
    let mut word = [0; 8];
    word[..size].copy_from_slice(bytes.get(start..start + size).ok_or(Fault::CutPacket)?);
    Ok(u64::from_le_bytes(word))
}

#[inline]
fn read_ip(bytes: &[u8]) -> Result<(Packet, usize), Fault> {
    let packet = match bytes[0] & 0x1f {
        opcode::TIP => Packet::Tip,
        opcode::TIP_PGE => Packet::TipPge,
        opcode::TIP_PGD => Packet::TipPgd,
        opcode::FUP => Packet::Fup,
        _ => return Err(Fault::BadPacket),
    };
    let (ip, size) = match bytes[0] >> 5 {
        0 => (Ip::Suppressed, 1),
        1 => (Ip::Low16(number(bytes, 1, 2)? as u16), 3),
        2 => (Ip::Low32(number(bytes, 1, 4)? as u32), 5),
        3 => (Ip::Signed48(number(bytes, 1, 6)?), 7),
        4 => (Ip::Low48(number(bytes, 1, 6)?), 7),
        6 => (Ip::Full(number(bytes, 1, 8)?), 9),
        _ => return Err(Fault::BadPacket),
    };
    Ok((packet(ip), size))
}

/// The cycles and the size of the CYC packet that `bytes` start with.
#[inline]
pub(crate) fn read_cyc(bytes: &[u8], errata: Errata) -> Result<(u64, usize), Fault> {
    let mut cycles = u64::from(bytes[0] >> 3);
    if bytes[0] & 4 == 0 || errata.skd007 && bytes[1..].starts_with(&[opcode::EXTENDED, extended::OVF]) {
        return Ok((cycles, 1));
    }
    for (index, shift) in (1..).zip((5..64).step_by(7)) {
        let byte = *bytes.get(index).ok_or(Fault::CutPacket)?;
        cycles |= u64::from(byte >> 1) << shift;
        if byte & 1 == 0 {
            return Ok((cycles, index + 1));
        }
    }
    Err(Fault::BadPacket)
}

fn read_mode(payload: u8) -> Result<Packet, Fault> {
    let bit = |n: u8| payload >> n & 1 != 0;
    let exec = |mode| Ok(Packet::ModeExec { mode, interrupts: bit(2) });
    match (payload >> 5, payload & 3) {
        (0, 0) => exec(Mode::Bits16),
        (0, 1) => exec(Mode::Bits64),
        (0, 2) => exec(Mode::Bits32),
        (1, 0..=2) => Ok(Packet::ModeTsx { in_transaction: bit(0), aborted: bit(1) }),
        _ => Err(Fault::BadPacket),
    }
}

fn read_trig(bytes: &[u8]) -> Result<(Packet, usize), Fault> {
    let [flags, triggers] = (number(bytes, 1, 2)? as u16).to_le_bytes();
    let instructions = if flags & 0x40 != 0 { Some(number(bytes, 3, 2)? as u16) } else { None };
    let packet =
        Packet::Trig { triggers, multiple: flags & 0x20 != 0, instructions, has_ip: flags & 0x80 != 0 };
    Ok((packet, if instructions.is_some() { 5 } else { 3 }))
}
