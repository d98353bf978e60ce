//! Packets as text, in the form of `perf script -D`.

use std::fmt;

use super::{Ip, Packet};

impl fmt::Display for Ip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suppressed => f.write_str("no ip"),
            _ => write!(f, "{:#x}", self.parts().1),
        }
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bit = u8::from;
        match *self {
            Self::Pad => write!(f, "PAD"),
            Self::Psb => write!(f, "PSB"),
            Self::PsbEnd => write!(f, "PSBEND"),
            Self::Tnt(outcomes) => {
                let letters: String = outcomes.map(|taken| if taken { 'T' } else { 'N' }).collect();
                write!(f, "TNT {letters} ({})", outcomes.len())
            }
            Self::Tip(ip) => write!(f, "TIP {ip}"),
            Self::TipPge(ip) => write!(f, "TIP.PGE {ip}"),
            Self::TipPgd(ip) => write!(f, "TIP.PGD {ip}"),
            Self::Fup(ip) => write!(f, "FUP {ip}"),
            Self::ModeExec { mode, interrupts } => {
                write!(f, "MODE.Exec IF:{} {}", bit(interrupts), mode as u8)
            }
            Self::ModeTsx { in_transaction, aborted } => {
                write!(f, "MODE.TSX TXAbort:{} InTX:{}", bit(aborted), bit(in_transaction))
            }
            Self::Pip { cr3, non_root } => write!(f, "PIP {:#x} (NR={})", cr3 >> 5, bit(non_root)),
            Self::Vmcs(address) => write!(f, "VMCS {:#x}", address >> 12),
            Self::Ovf => write!(f, "OVF"),
            Self::TraceStop => write!(f, "TraceSTOP"),
            Self::Tsc(tsc) => write!(f, "TSC {tsc:#x}"),
            Self::Tma { ctc, fast_counter } => write!(f, "TMA CTC {ctc:#x} FC {fast_counter:#x}"),
            Self::Mtc(ctc) => write!(f, "MTC {ctc:#x}"),
            Self::Cyc(cycles) => write!(f, "CYC {cycles:#x}"),
            Self::Cbr(ratio) => write!(f, "CBR {ratio:#x}"),
            Self::Mnt(payload) => write!(f, "MNT {payload:#x}"),
            Self::Ptw { payload, has_ip, .. } => write!(f, "PTWRITE {payload:#x} IP:{}", bit(has_ip)),
            Self::ExStop { has_ip } => write!(f, "EXSTOP IP:{}", bit(has_ip)),
            Self::Mwait { hints, extensions } => {
                let payload = u64::from(hints) | u64::from(extensions) << 32;
                write!(f, "MWAIT {payload:#x} Hints {:#x} Extensions {:#x}", hints & 0xff, extensions & 3)
            }
            Self::Pwre(n) => {
                write!(f, "PWRE {n:#x} HW:{} CState:{} Sub-CState:{}", n >> 7 & 1, n >> 12, n >> 8 & 15)
            }
            Self::Pwrx(n) => {
                let (last, deepest, reason) = (n >> 4 & 15, n & 15, n >> 8 & 15);
                write!(f, "PWRX {n:#x} Last CState:{last} Deepest CState:{deepest} Wake Reason {reason:#x}")
            }
            Self::Bbp { kind, wide } => write!(f, "BBP SZ {}-byte Type {kind:#x}", if wide { 8 } else { 4 }),
            Self::Bip { id, value, .. } => write!(f, "BIP ID {id:#04x} Value {value:#x}"),
            Self::Bep { has_ip } => write!(f, "BEP IP:{}", bit(has_ip)),
            Self::Cfe { kind, vector, has_ip } => {
                write!(f, "CFE IP:{} Type {kind:#04x} Vector {vector:#x}", bit(has_ip))
            }
            Self::Evd { kind, payload } => write!(f, "EVD Type {kind:#04x} Payload {payload:#x}"),
            Self::Trig { triggers, multiple, instructions, has_ip } => {
                write!(f, "TRIG {triggers:#x} IP:{} MULT:{}", bit(has_ip), bit(multiple))?;
                instructions.map_or(Ok(()), |count| write!(f, " ICNT:{count}"))
            }
        }
    }
}
