//! Packets to bytes and back.

use perfscope_pt::{Config, Event, Events, Ip, Mode, Outcomes, Packet, Packets, find_psb};
use proptest::prelude::*;

use crate::{BASE, seeded, start};

fn every_packet(n: u64, flag: bool, other: bool) -> Vec<Packet> {
    let bits = |count: u32| n & ((1 << count) - 1);
    let sized = if flag { n } else { bits(32) };
    let ips = [
        Ip::Suppressed,
        Ip::Low16(n as u16),
        Ip::Low32(n as u32),
        Ip::Low48(bits(48)),
        Ip::Signed48(bits(48)),
    ];
    let ip = *ips.get(n as usize % 6).unwrap_or(&Ip::Full(n));
    let mut outcomes = Outcomes::default();
    (0..n % 48).for_each(|bit| outcomes.push(n >> (bit + 8) & 1 != 0));
    vec![
        Packet::Psb,
        Packet::PsbEnd,
        Packet::Pad,
        Packet::Tnt(outcomes),
        Packet::Tip(ip),
        Packet::TipPge(ip),
        Packet::TipPgd(ip),
        Packet::Fup(ip),
        Packet::ModeExec {
            mode: [Mode::Bits16, Mode::Bits32, Mode::Bits64][n as usize % 3],
            interrupts: flag,
        },
        Packet::ModeTsx { in_transaction: flag, aborted: other && !flag },
        Packet::Pip { cr3: bits(47) << 5, non_root: flag },
        Packet::Vmcs(bits(40) << 12),
        Packet::Ovf,
        Packet::TraceStop,
        Packet::Tsc(bits(56)),
        Packet::Tma { ctc: n as u16, fast_counter: bits(9) as u16 },
        Packet::Mtc(n as u8),
        Packet::Cyc(n >> (n % 64)),
        Packet::Cbr(n as u8),
        Packet::Mnt(n),
        Packet::Ptw { payload: sized, wide: flag, has_ip: other },
        Packet::ExStop { has_ip: flag },
        Packet::Mwait { hints: n as u32, extensions: (n >> 32) as u32 },
        Packet::Pwre(n as u16),
        Packet::Pwrx(bits(40)),
        Packet::Bbp { kind: bits(5) as u8, wide: flag },
        Packet::Bip { id: bits(5) as u8, value: sized, wide: flag },
        Packet::Bep { has_ip: flag },
        Packet::Cfe { kind: bits(5) as u8, vector: (n >> 8) as u8, has_ip: flag },
        Packet::Evd { kind: bits(6) as u8, payload: n },
        Packet::Trig {
            triggers: n as u8,
            multiple: flag,
            instructions: other.then_some(n as u16),
            has_ip: !flag,
        },
    ]
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn every_packet_round_trips(n: u64, flag: bool, other: bool) {
        let (packets, mut bytes) = (every_packet(n, flag, other), Vec::new());
        packets.iter().for_each(|packet| packet.write(&mut bytes));
        let read: Vec<_> = Packets::new(&bytes, &Config::default()).map(|read| read.unwrap().1).collect();
        prop_assert_eq!(read, packets);
    }

    #[test]
    fn addresses_round_trip(last: u64, change: u64, shift in 0..64u32) {
        let address = last ^ change >> shift;
        prop_assert_eq!(Ip::compress(address, last).expand(last), Some(address));
    }
}

#[test]
fn bytes_are_those_of_the_manual() {
    let cases: [(&[u8], &str); 7] = [
        (&[0xee], "TNT TTNTTT (6)"),
        (&[0x4d, 0x78, 0x56, 0x34, 0x12], "TIP 0x12345678"),
        (&[0x02, 0x73, 0x34, 0x12, 0x00, 0x05, 0x01], "TMA CTC 0x1234 FC 0x105"),
        (&[0x0f, 0x02], "CYC 0x21"),
        (&[0x99, 0x22], "MODE.TSX TXAbort:1 InTX:0"),
        (&[0x02, 0x43, 0x03, 0, 0, 0, 0, 0], "PIP 0x1 (NR=1)"),
        (&[0x02, 0x92, 1, 0, 0, 0], "PTWRITE 0x1 IP:1"),
    ];
    for (bytes, text) in cases {
        let read =
            Packets::new(bytes, &Config::default()).from_start().map(|read| read.unwrap().1.to_string());
        assert_eq!(read.collect::<Vec<_>>(), [text]);
    }
}

#[test]
fn a_payload_that_ends_like_a_psb_does_not_move_it() {
    let mut bytes = Vec::new();
    [Packet::Tip(Ip::Low16(0x8202)), Packet::Psb, Packet::PsbEnd]
        .iter()
        .for_each(|packet| packet.write(&mut bytes));
    assert_eq!(find_psb(&bytes), Some(3));
}

#[test]
fn events_have_whole_addresses() {
    let kernel = 0xffff_ffff_8100_0000;
    let trace = start().interrupt(BASE + 1, Some(kernel)).indirect(kernel + 8).disable(None).take();
    assert_eq!(
        Events::new(&trace, &Config::default()).collect::<Result<Vec<_>, _>>().unwrap(),
        [
            Event::Sync(Some(BASE)),
            Event::Interrupt { from: BASE + 1, to: Some(kernel), disables: false },
            Event::Target(kernel + 8),
            Event::Disable(None),
        ]
    );
}
