//! Errors are told in their place, nothing is made up, and decoding goes on.

use perfscope_pt::{Config, Encoder, Fault, Item, Packet, Resume};

use crate::{BASE, image, items, path, path_with, start};

fn early() -> Config {
    let mut config = Config::default();
    config.resume = Resume::NextAddress;
    config
}

#[test]
fn loops_that_need_no_packet_end_in_an_error() {
    // A jump to itself, two jumps, a call of itself, and a ring of four calls.
    for code in ["ebfe", "eb00 ebfc", "e8fbffffff", "e801000000 90 e801000000 90 e801000000 90 e8e9ffffff"] {
        let packets: [fn(&mut Encoder) -> &mut Encoder; 4] = [
            |trace| trace.conditional(true),
            |trace| trace.indirect(BASE),
            |trace| trace.disable(None),
            |trace| trace.interrupt(BASE + 99, None),
        ];
        for add in packets {
            let found = path(code, add(&mut start()).sync(None, None));
            assert!(found.contains("[EndlessLoop@") && found.len() < 80, "{code}: {found}");
        }
    }
}

#[test]
fn missing_code_costs_the_trace_up_to_the_next_psb_or_address() {
    let trace = &mut start();
    trace
        .indirect(BASE + 50)
        .indirect(BASE + 60)
        .indirect(BASE)
        .indirect(BASE + 2)
        .sync(Some(BASE + 2), None);
    let (image, trace) = (image("ffe0 0f05"), trace.disable(None).take());
    assert_eq!(path_with(Config::default(), &image, &trace), ">0 0 [NoCode@50] >2 2 [off]");
    assert_eq!(path_with(early(), &image, &trace), ">0 0 [NoCode@50] >0 0 2 [off]");
}

#[test]
fn packets_that_do_not_fit_the_code_are_a_mismatch() {
    assert_eq!(path("90 7400", start().indirect(BASE)), ">0 0 1 [Mismatch@1]");
    assert_eq!(path("ffe0", start().conditional(true).disable(None)), ">0 0 [Mismatch@0]");
    assert_eq!(path("c3", start().conditional(false)), ">0 0 [Mismatch@0]");
    assert_eq!(path("7400 90", start().interrupt(BASE + 2, None)), ">0 0 [Mismatch@0]");
    assert_eq!(path("c3", start().conditional(true)), ">0 0 [UnknownCaller@0]");
    assert_eq!(
        path("90 06 90909090909090909090909090909090", start().disable(None)),
        ">0 0 [BadInstruction@1]"
    );
}

#[test]
fn an_overflow_loses_the_path_and_the_calls() {
    let trace = &mut start();
    trace.conditional(true).overflow(Some(BASE + 7)).conditional(true);
    assert_eq!(path("e800000000 7400 c3", trace), ">0 0 5 [Overflow@7] >7 7 [UnknownCaller@7]");
    assert_eq!(path("0f05", start().overflow(None).enable(BASE).disable(None)), ">0 [Overflow@0] >0 0 [off]");
}

#[test]
fn an_overflow_may_cut_a_psb_short() {
    let trace = &mut Encoder::new();
    trace.packet(Packet::Psb).fup(BASE + 9).overflow(Some(BASE)).disable(None);
    assert_eq!(path("0f05", trace), "[Overflow] >0 0 [off]");
}

#[test]
fn nothing_is_walked_beyond_the_last_packet() {
    assert_eq!(path("7400 90 90 0f05", start().conditional(true)), ">0 0 [unfinished@2]");
}

#[test]
fn garbage_is_told_with_its_offset_and_skipped() {
    let mut trace = start().take();
    let offset = trace.len() as u64;
    trace.extend([0x02, 0xff, 0x06, 0x06]);
    trace.extend(start().disable(None).take());
    assert_eq!(path_with(Config::default(), &image("0f05"), &trace), ">0 [BadPacket@0] >0 0 [off]");
    let found = items(Config::default(), &image("0f05"), &trace);
    assert!(found.iter().any(|item| matches!(item, Item::Error(error) if error.offset == offset)));
}

#[test]
fn a_cut_packet_does_not_swallow_the_next_psb() {
    let mut trace = start().take();
    trace.extend([0xcd, 0x00]);
    assert_eq!(path_with(Config::default(), &image("0f05"), &trace), ">0 [CutPacket@0]");
    trace.extend(start().disable(None).take());
    assert_eq!(path_with(Config::default(), &image("0f05"), &trace), ">0 [CutPacket@0] >0 0 [off]");
}

#[test]
fn a_trace_without_a_psb_says_so() {
    let found = items(Config::default(), &image("90"), b"not a trace");
    assert!(matches!(found[..], [Item::Owner(_), Item::Error(error)] if error.fault == Fault::NoPsb));
}

#[test]
fn packets_out_of_order_are_unexpected() {
    assert_eq!(path("90", start().fup(BASE).conditional(true)), ">0 [UnexpectedPacket@0]");
    assert_eq!(path("90", Encoder::new().sync(None, None).conditional(true)), "[UnexpectedPacket]");
    assert_eq!(path("90", start().sync(None, None)), ">0 [UnexpectedPacket@0]");
    let trace = &mut start();
    trace.packet(Packet::Evd { kind: 0, payload: 1 }).packet(Packet::Cfe {
        kind: 2,
        vector: 0,
        has_ip: false,
    });
    assert_eq!(path("90", trace), ">0 [EVD Type 0x00 Payload 0x1] [UnexpectedPacket@0]");
}
