//! Which instruction each packet belongs to.

use perfscope_pt::{
    Config, Context, Encoder, Image, Item, Kind, Mode, Packet, Piece, Profiler, RawImage, Section,
};

use crate::{BASE, image, items, path, path_with, start};

#[test]
fn conditional_branches_take_a_bit_each() {
    // nop; jne 0; syscall
    let trace = &mut start();
    trace.conditional(true).conditional(false).disable(None);
    assert_eq!(path("90 75fd 0f05", trace), ">0 0 1 0 1 3 [off]");
}

#[test]
fn a_call_of_the_next_instruction_is_not_returned_to() {
    // call 7; syscall; call 12; ret
    let trace = &mut start();
    trace.call(BASE + 5).ret(BASE + 5).disable(None);
    assert_eq!(path("e802000000 0f05 e800000000 c3", trace), ">0 0 7 12 5 [off]");
}

#[test]
fn an_uncompressed_return_pops_its_call() {
    // call 7; syscall; call 13; ret; ret. The inner return goes astray, as a retpoline's does.
    let trace = &mut start();
    trace.call(BASE + 5).call(BASE + 12).ret(BASE + 14).ret(BASE + 5).disable(None);
    assert_eq!(path("e802000000 0f05 e801000000 cc c3 c3", trace), ">0 0 7 13 14 5 [off]");
}

#[test]
fn far_calls_and_returns_leave_the_return_stack_alone() {
    // call 7; syscall; call far [rax]; ret; retf
    let trace = &mut start();
    trace.call(BASE + 5).indirect(BASE + 10).indirect(BASE + 9).ret(BASE + 5).disable(None);
    assert_eq!(path("e802000000 0f05 ff18 c3 cb", trace), ">0 0 7 10 9 5 [off]");
}

#[test]
fn a_deferred_target_comes_after_later_outcomes() {
    // je 2; jmp rax; je 6; syscall
    let trace = &mut start();
    trace.defer_targets(true).conditional(true).indirect(BASE + 4).conditional(false).disable(None);
    assert_eq!(path("7400 ffe0 7400 0f05", trace), ">0 0 2 4 6 [off]");
}

#[test]
fn an_interrupt_splits_a_block_and_the_handler_returns() {
    // nop; nop; syscall; iretq
    let trace = &mut start();
    trace.interrupt(BASE + 1, Some(BASE + 4)).indirect(BASE + 1).disable(None);
    assert_eq!(path("90 90 0f05 48cf", trace), ">0 0 [interrupt@1] 4 1 2 [off]");
}

#[test]
fn an_interrupt_ends_a_jump_to_itself() {
    assert_eq!(path("90 ebfe", start().interrupt(BASE + 1, None)), ">0 0 [interrupt@1]");
}

#[test]
fn leaving_a_filter_belongs_to_the_direct_branch_with_that_target() {
    // jmp 2; jmp 4; syscall
    assert_eq!(path("eb00 eb00 0f05", start().disable(Some(BASE + 4))), ">0 0 2 [off]");
    assert_eq!(path("eb00 eb00 0f05", start().disable(None)), ">0 0 2 4 [off]");
}

#[test]
fn changes_of_address_space_belong_to_moves_to_cr3() {
    let trace = &mut start();
    trace.packet(Packet::Pip { cr3: 0x20, non_root: false }).disable(None);
    assert_eq!(path("90 0f22d8 0f22d8 90", trace), ">0 0 1 [PIP 0x1 (NR=0)@1] 4 [off]");
}

#[test]
fn a_change_of_address_space_within_an_interrupt_runs_no_code() {
    let trace = &mut start();
    trace
        .fup(BASE + 1)
        .packet(Packet::Pip { cr3: 0x20, non_root: true })
        .packet(Packet::Vmcs(0x2000))
        .disable(None);
    assert_eq!(path("90 90 0f22d8", trace), ">0 0 [PIP 0x1 (NR=1)@1] [VMCS 0x2@1] [interrupt@1]");
}

#[test]
fn the_same_bytes_are_read_anew_in_another_mode() {
    // 48 is a prefix in 64-bit code and an instruction in 32-bit code.
    let trace = &mut start();
    trace.mode(Mode::Bits32).indirect(BASE).mode(Mode::Bits16).indirect(BASE + 4).disable(None);
    assert_eq!(path("4890 ff28 b80000 0f05", trace), ">0 0 2 0 1 2 4 7 [off]");
}

#[test]
fn transactions_begin_commit_and_abort_where_their_fups_say() {
    let tsx = |in_transaction, aborted| Packet::ModeTsx { in_transaction, aborted };
    let trace = &mut start();
    trace.packet(tsx(true, false)).fup(BASE).packet(tsx(false, true)).interrupt(BASE + 7, Some(BASE + 8));
    trace.packet(tsx(false, false)).fup(BASE + 9).disable(None);
    assert_eq!(
        path("c7f802000000 90 90 90 0f05", trace),
        ">0 [MODE.TSX TXAbort:0 InTX:1@0] 0 6 [MODE.TSX TXAbort:1 InTX:0@7] [interrupt@7] \
         8 [MODE.TSX TXAbort:0 InTX:0@9] 9 [off]"
    );
}

#[test]
fn ptwrite_finds_its_instruction_with_or_without_a_fup() {
    let ptw = |payload, has_ip| Packet::Ptw { payload, wide: false, has_ip };
    let trace = &mut start();
    trace.packet(ptw(1, false)).packet(ptw(2, true)).fup(BASE + 6).disable(None);
    assert_eq!(
        path("90 f30faee0 90 f30faee0 0f05", trace),
        ">0 0 1 [PTWRITE 0x1 IP:0@1] 5 6 [PTWRITE 0x2 IP:1@6] 10 [off]"
    );
}

#[test]
fn a_fup_that_belongs_to_another_packet_is_no_interrupt() {
    for packet in [
        Packet::ExStop { has_ip: true },
        Packet::Bep { has_ip: true },
        Packet::Cfe { kind: 2, vector: 0, has_ip: true },
        Packet::Trig { triggers: 1, multiple: false, instructions: None, has_ip: true },
        Packet::ModeExec { mode: Mode::Bits64, interrupts: true },
    ] {
        let trace = &mut start();
        trace.packet(packet).packet(Packet::Mtc(1)).fup(BASE + 1).indirect(BASE + 3).disable(None);
        assert_eq!(path("90 ffe0 0f05", trace), format!(">0 0 [{packet}@1] 1 3 [off]"));
    }
}

#[test]
fn items_of_a_block_are_not_outcomes() {
    let trace = &mut start();
    trace.packet(Packet::Bbp { kind: 1, wide: false }).packet(Packet::Bip { id: 1, value: 0, wide: false });
    trace.packet(Packet::Bep { has_ip: false }).conditional(true).conditional(false).disable(None);
    assert_eq!(
        path("75fe 0f05", trace),
        ">0 [BBP SZ 4-byte Type 0x1] [BIP ID 0x01 Value 0x0] [BEP IP:0] 0 0 2 [off]"
    );
}

#[test]
fn events_are_told_while_branches_are_not_traced() {
    let trace = &mut Encoder::new();
    trace.sync(None, None).packet(Packet::Ptw { payload: 7, wide: true, has_ip: true }).fup(BASE);
    assert_eq!(path("90", trace.packet(Packet::TraceStop)), "[PTWRITE 0x7 IP:1@0] [TraceSTOP]");
}

#[test]
fn an_instruction_may_lie_across_two_sections() {
    let mut image = image("90 e9");
    image.add(BASE + 2, vec![1, 0, 0, 0, 0xcc, 0x0f, 0x05]);
    assert_eq!(path_with(Config::default(), &image, &start().disable(None).take()), ">0 0 1 7 [off]");
}

#[test]
fn each_kind_of_branch_is_recognised() {
    use Kind::*;
    let cases = [
        ("e2fe", Conditional),
        ("e3fe", Conditional),
        ("0f8400000000", Conditional),
        ("f2c20800", Return),
        ("3effe0", IndirectJump),
        ("d500a10000000000000000", IndirectJump),
        ("ff10", IndirectCall),
        ("d510ffd0", IndirectCall),
        ("ff18", FarCall),
        ("cb", FarReturn),
        ("0f34", Syscall),
        ("480f07", Sysret),
        ("cd80", Interrupt),
        ("f30f01ec", InterruptReturn),
        ("f30f01ca", InterruptReturn),
        ("0f01c3", VmEntry),
    ];
    for (code, kind) in cases {
        let found = items(Config::default(), &image(code), &start().disable(None).take());
        let Some(Item::Block(block)) = found.last() else { panic!("{code}: {found:?}") };
        assert_eq!((block.kind, block.instructions.end()), (kind, BASE + code.len() as u64 / 2), "{code}");
    }
}

/// Two processes with other code at one address; the second runs from time 100.
struct Switching<'a> {
    images: [&'a RawImage; 2],
    current: usize,
}

impl Image for Switching<'_> {
    fn section(&mut self, address: u64) -> Option<Section> {
        Some(Section { id: self.current as u32, ..self.images[self.current].section(address)? })
    }

    fn read(&mut self, section: u32, address: u64, buffer: &mut [u8]) -> usize {
        self.images[section as usize].read(0, address, buffer)
    }

    fn enter(&mut self, tsc: Option<u64>) -> Context {
        self.current = usize::from(tsc >= Some(100));
        Context {
            owner: self.current as u32,
            space: self.current as u64,
            until: [100, u64::MAX][self.current],
        }
    }
}

#[test]
fn counts_follow_a_switch_to_another_process() {
    let (first, second) = (image("75fe 0f05"), image("90 75fd 0f05"));
    let trace = &mut Encoder::new();
    trace.sync(Some(BASE), Some(1)).conditional(true).conditional(false).disable(None);
    trace
        .packet(Packet::Tsc(100))
        .enable(BASE)
        .conditional(true)
        .conditional(true)
        .conditional(false)
        .disable(None);
    let mut profiler = Profiler::new(Config::default(), Switching { images: [&first, &second], current: 0 });
    profiler.add(Piece::whole(trace.take()), |_| {});
    let mut totals = [0; 2];
    for count in profiler.take_counts() {
        assert_eq!(count.owner, count.section);
        totals[count.owner as usize] += count.times * u64::from(count.instructions.count());
    }
    assert_eq!(totals, [3, 7]);
}
