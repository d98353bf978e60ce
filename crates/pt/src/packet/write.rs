//! Packets to bytes.

use super::{Ip, Mode, Outcomes, PSB, Packet, extended, opcode};

impl Packet {
    /// Appends the packet's bytes. Bits that it has no room for are dropped.
    pub fn write(self, out: &mut Vec<u8>) {
        use opcode::EXTENDED;
        let bit = |set: bool, position: u8| u8::from(set) << position;
        let mut put = |head: &[u8], payload: u64, size: usize| {
            out.extend_from_slice(head);
            out.extend_from_slice(&payload.to_le_bytes()[..size]);
        };
        let mut put_ip = |opcode: u8, ip: Ip| {
            let (form, payload, size) = ip.parts();
            put(&[opcode | form << 5], payload, size);
        };
        let width = |wide| if wide { 8 } else { 4 };
        match self {
            Self::Tip(ip) => put_ip(opcode::TIP, ip),
            Self::TipPge(ip) => put_ip(opcode::TIP_PGE, ip),
            Self::TipPgd(ip) => put_ip(opcode::TIP_PGD, ip),
            Self::Fup(ip) => put_ip(opcode::FUP, ip),
            Self::Pad => put(&[opcode::PAD], 0, 0),
            Self::Psb => put(&PSB, 0, 0),
            Self::PsbEnd => put(&[EXTENDED, extended::PSBEND], 0, 0),
            Self::Tnt(outcomes) => match outcomes.len() {
                1..=Outcomes::MAX_SHORT => put(&[], outcomes.marked() << 1, 1),
                _ => put(&[EXTENDED, extended::TNT], outcomes.marked(), 6),
            },
            Self::ModeExec { mode, interrupts } => {
                let width = bit(mode == Mode::Bits64, 0) | bit(mode == Mode::Bits32, 1);
                put(&[opcode::MODE, width | bit(interrupts, 2)], 0, 0);
            }
            Self::ModeTsx { in_transaction, aborted } => {
                put(&[opcode::MODE, 0x20 | bit(in_transaction, 0) | bit(aborted, 1)], 0, 0);
            }
            Self::Pip { cr3, non_root } => {
                put(&[EXTENDED, extended::PIP], cr3 >> 5 << 1 | u64::from(non_root), 6)
            }
            Self::Vmcs(address) => put(&[EXTENDED, extended::VMCS], address >> 12, 5),
            Self::Ovf => put(&[EXTENDED, extended::OVF], 0, 0),
            Self::TraceStop => put(&[EXTENDED, extended::STOP], 0, 0),
            Self::Tsc(tsc) => put(&[opcode::TSC], tsc, 7),
            Self::Tma { ctc, fast_counter } => {
                put(&[EXTENDED, extended::TMA], u64::from(ctc) | u64::from(fast_counter & 0x1ff) << 24, 5);
            }
            Self::Mtc(ctc) => put(&[opcode::MTC, ctc], 0, 0),
            Self::Cyc(cycles) => {
                let mut rest = cycles >> 5;
                out.push((cycles as u8) << 3 | bit(rest != 0, 2) | 3);
                while rest != 0 {
                    out.push((rest as u8) << 1 | bit(rest >> 7 != 0, 0));
                    rest >>= 7;
                }
            }
            Self::Cbr(ratio) => put(&[EXTENDED, extended::CBR], ratio.into(), 2),
            Self::Mnt(payload) => put(&[EXTENDED, extended::MNT, extended::MNT_LEAF], payload, 8),
            Self::Ptw { payload, wide, has_ip } => {
                put(&[EXTENDED, extended::PTW | bit(wide, 5) | bit(has_ip, 7)], payload, width(wide));
            }
            Self::ExStop { has_ip } => put(&[EXTENDED, extended::EXSTOP | bit(has_ip, 7)], 0, 0),
            Self::Mwait { hints, extensions } => {
                put(&[EXTENDED, extended::MWAIT], u64::from(hints) | u64::from(extensions) << 32, 8);
            }
            Self::Pwre(payload) => put(&[EXTENDED, extended::PWRE], payload.into(), 2),
            Self::Pwrx(payload) => put(&[EXTENDED, extended::PWRX], payload, 5),
            Self::Bbp { kind, wide } => put(&[EXTENDED, extended::BBP, kind & 0x1f | bit(!wide, 7)], 0, 0),
            Self::Bip { id, value, wide } => put(&[id << 3 | 4], value, width(wide)),
            Self::Bep { has_ip } => put(&[EXTENDED, extended::BEP | bit(has_ip, 7)], 0, 0),
            Self::Cfe { kind, vector, has_ip } => {
                put(&[EXTENDED, extended::CFE, kind & 0x1f | bit(has_ip, 7), vector], 0, 0);
            }
            Self::Evd { kind, payload } => put(&[EXTENDED, extended::EVD, kind & 0x3f], payload, 8),
            Self::Trig { triggers, multiple, instructions, has_ip } => {
                let flags = bit(multiple, 5) | bit(instructions.is_some(), 6) | bit(has_ip, 7);
                let (count, size) = instructions.map_or((0, 0), |count| (count.into(), 2));
                put(&[opcode::TRIG, flags, triggers], count, size);
            }
        }
    }
}
