//! Samples of packets that do not steer the path. Their payloads are laid out as in perf's files.

use perfscope_pt::Packet;

use super::{Maker, State};
use crate::decode::sample::{Made, MadeList, Transfer};
use crate::trace::Kind;

const BUS_KILOHERTZ: u64 = 100_000;

pub(super) fn payload(flags: u32, value: u64) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..4].copy_from_slice(&flags.to_le_bytes());
    bytes[4..].copy_from_slice(&value.to_le_bytes());
    bytes
}

impl Maker<'_> {
    pub(super) fn note(&mut self, state: &mut State, packet: Packet, ip: Option<u64>, list: &mut MadeList) {
        let (kind, bytes) = match packet {
            Packet::ModeTsx { in_transaction, aborted } => {
                (state.in_transaction, state.is_aborting) = (in_transaction, aborted && ip.is_some());
                if let Some(ip) = ip {
                    let mut made = self.made(state, state.time, ip);
                    made.flags.transfer = if aborted { Transfer::Abort } else { Transfer::None };
                    self.push_with_history(state, Kind::Transactions, made, list);
                }
                return;
            }
            Packet::Cbr(ratio) if std::mem::replace(&mut state.ratio, ratio) != ratio => {
                let nominal = self.pt.settings.config.timing.nominal_ratio;
                let bus = match self.pt.settings.clock {
                    Some(clock) if nominal > 0 => {
                        (clock.ticks(1_000_000) / u64::from(nominal) + 500) / 1000 * 1000
                    }
                    _ => BUS_KILOHERTZ,
                };
                let flags = u32::from(ratio) | u32::from(nominal) << 16;
                let frequency = bus.saturating_mul(ratio.into()).min(u32::MAX.into());
                return self.push_payload(state, Kind::Cbr, None, payload(flags, frequency), list);
            }
            Packet::Ptw { payload: value, has_ip, .. } => (Kind::PtWrite, payload(has_ip.into(), value)),
            Packet::Mwait { hints, extensions } => {
                (Kind::Mwait, payload(0, u64::from(hints) | u64::from(extensions) << 32))
            }
            Packet::Pwre(value) => (Kind::Pwre, payload(0, value.into())),
            Packet::ExStop { has_ip } => (Kind::ExStop, payload(has_ip.into(), 0)),
            Packet::Pwrx(value) => (Kind::Pwrx, payload(0, value)),
            _ => return,
        };
        self.push_payload(state, kind, ip, bytes, list);
    }

    pub(super) fn push_payload(
        &mut self,
        state: &State,
        kind: Kind,
        ip: Option<u64>,
        bytes: [u8; 12],
        list: &mut MadeList,
    ) {
        if self.pt.events.of(kind).is_some() {
            let start = list.bytes.len() as u32;
            list.bytes.extend(bytes);
            let made = Made {
                extra: start..list.bytes.len() as u32,
                ..self.made(state, state.time, ip.unwrap_or(0))
            };
            self.push(kind, made, list);
        }
    }
}
