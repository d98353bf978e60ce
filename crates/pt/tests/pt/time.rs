//! The clock.

use perfscope_pt::Packet::{self, Cbr, Cyc, Mtc, Ovf, Psb, Tma, Tsc};
use perfscope_pt::{Clock, Config, Encoder, Item, Timing};

use crate::{BASE, image, items};

/// The time after the packets, with 10 TSC ticks to a crystal tick.
fn after(mtc_period: u8, nominal_ratio: u8, packets: &[Packet]) -> Option<u64> {
    let mut clock = Clock::new(Timing::new(mtc_period, (20, 2), nominal_ratio));
    packets.iter().for_each(|&packet| clock.update(packet));
    clock.now()
}

fn tma(ctc: u16, fast_counter: u16) -> Packet {
    Tma { ctc, fast_counter }
}

#[test]
fn there_is_no_time_before_a_tsc_and_mtc_needs_a_tma() {
    assert_eq!(after(0, 0, &[tma(0, 0), Mtc(1), Cyc(9)]), None);
    assert_eq!(after(0, 0, &[Tsc(1000), Mtc(1)]), Some(1000));
}

#[test]
fn mtc_counts_from_the_crystal_tick_before_the_tsc() {
    assert_eq!(after(3, 0, &[Tsc(1000), tma(0x15, 4), Mtc(3)]), Some(1000 - 4 + 3 * 10));
}

#[test]
fn mtc_wraps_and_may_skip() {
    assert_eq!(after(0, 0, &[Tsc(1000), tma(0xfe, 0), Mtc(0xff), Mtc(4)]), Some(1060));
}

#[test]
fn a_slow_mtc_has_bits_that_the_tma_lacks() {
    assert_eq!(after(12, 0, &[Tsc(0), tma(0xfff0, 0), Mtc(0x70), Mtc(0x90)]), Some(160 + 0x20 * 4096 * 10));
}

#[test]
fn cycles_follow_the_core_frequency_until_the_next_exact_time() {
    assert_eq!(after(0, 20, &[Tsc(1000), Cbr(30), Cyc(3), Cbr(10), Cyc(5)]), Some(1012));
    assert_eq!(after(0, 20, &[Tsc(1000), tma(0, 0), Cbr(20), Cyc(99), Mtc(1)]), Some(1010));
}

#[test]
fn without_a_ratio_cycles_are_measured_between_mtcs_but_not_across_dropped_packets() {
    assert_eq!(after(0, 0, &[Tsc(0), tma(0, 0), Cyc(40), Mtc(1), Cyc(20)]), Some(15));
    for dropped in [Psb, Ovf] {
        assert_eq!(after(0, 0, &[Tsc(0), tma(0, 0), Cyc(40), Mtc(1), Cyc(4), dropped, Cyc(20)]), Some(11));
        assert_eq!(after(0, 0, &[Tsc(0), tma(0, 0), Cyc(4), dropped, Cyc(9), Mtc(1), Cyc(20)]), Some(10));
    }
}

#[test]
fn a_time_comes_just_before_the_branch_whose_packet_follows_it() {
    let trace = Encoder::new().sync(Some(BASE), Some(5)).packet(Tsc(9)).disable(None).take();
    let found = items(Config::default(), &image("eb00 0f05"), &trace);
    assert!(matches!(
        found[..],
        [_, Item::Time(5), _, Item::Begin(_), Item::Block(_), Item::Time(9), Item::Block(_)]
    ));
}
