//! What real processors write against the manual.

use perfscope_pt::{Config, Cpu, Encoder, Packet};

use crate::{BASE, image, path, path_with, start};

fn on_model(model: u8, code: &str, trace: &[u8]) -> String {
    let mut config = Config::default();
    config.cpu = Some(Cpu::new(6, model));
    path_with(config, &image(code), trace)
}

#[test]
fn bdm64_a_wrong_branch_before_an_abort_is_not_followed() {
    let trace = &mut start();
    trace.conditional(false).packet(Packet::ModeTsx { in_transaction: false, aborted: true });
    let trace = trace.interrupt(BASE + 5, None).take();
    assert_eq!(on_model(0x3d, "7403 90 ffe0 90", &trace), ">0 0 [MODE.TSX TXAbort:1 InTX:0@5] [interrupt@5]");
    assert_eq!(on_model(0x5e, "7403 90 ffe0 90", &trace), ">0 0 2 3 [Mismatch@3]");
}

#[test]
fn bdm70_a_psb_may_have_an_address_before_tracing_starts() {
    assert_eq!(path("90 0f05", start().enable(BASE + 1).disable(None)), ">1 1 [off]");
}

#[test]
fn skd007_an_overflow_may_replace_the_end_of_a_cyc() {
    let mut encoder = start();
    let trace = [encoder.take(), vec![0xf7], encoder.overflow(Some(BASE + 1)).disable(None).take()].concat();
    assert_eq!(on_model(0x5e, "90 0f05", &trace), ">0 [Overflow@0] >1 1 [off]");
}

#[test]
fn skd010_any_address_will_do_after_an_overflow() {
    let expected = ">0 [Overflow@0] >1 1 [off]";
    assert_eq!(
        path("90 0f05", start().overflow(None).conditional(true).indirect(BASE + 1).disable(None)),
        expected
    );
    assert_eq!(path("90 0f05", start().overflow(None).sync(Some(BASE + 1), None).disable(None)), expected);
    let begin = Packet::ModeTsx { in_transaction: true, aborted: false };
    assert_eq!(
        path("90 0f05", start().overflow(None).packet(begin).fup(BASE + 1).disable(None)),
        format!(">0 [Overflow@0] [{begin}@1] >1 1 [off]")
    );
}

#[test]
fn apl11_and_apl12_packets_after_an_overflow_do_not_turn_tracing_on() {
    let strays: [fn(&mut Encoder) -> &mut Encoder; 3] = [
        |trace| trace.disable(Some(BASE)),
        |trace| trace.fup(BASE),
        |trace| trace.fup(BASE).sync(None, None),
    ];
    for stray in strays {
        let found = path("90 0f05", stray(start().overflow(None)).enable(BASE + 1).disable(None));
        assert_eq!(found, ">0 [Overflow@0] >1 1 [off]");
    }
}

#[test]
fn skd022_a_vm_entry_that_looks_interrupted_did_run() {
    let trace = start().interrupt(BASE + 1, None).take();
    assert_eq!(on_model(0x5e, "90 0f01c2", &trace), ">0 0 1 [off]");
    assert_eq!(on_model(0x3d, "90 0f01c2", &trace), ">0 0 [interrupt@1]");
}

#[test]
fn skl014_the_filters_say_which_branch_left_them() {
    let mut image = image("eb00 eb00 0f05");
    image.add_filter(BASE..BASE + 4);
    assert_eq!(path_with(Config::default(), &image, &start().disable(None).take()), ">0 0 2 [off]");
}

#[test]
fn skz84_a_corrupt_tma_and_its_extra_byte_are_skipped() {
    let mut encoder = start();
    let trace = [encoder.take(), vec![2, 0x73, 1, 1, 1, 1, 0, 6], encoder.disable(None).take()].concat();
    assert_eq!(on_model(0x55, "0f05", &trace), ">0 0 [off]");
    assert_eq!(on_model(0x5e, "0f05", &trace), ">0 [BadPacket@0]");
}
