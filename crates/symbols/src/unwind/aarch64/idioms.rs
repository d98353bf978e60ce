//! Instruction sequences whose effect on the stack is known without a table.

use super::{FP, LR, PC, SP};
use crate::unwind::abi::Site;
use crate::unwind::rule::{Recipe, Rule};

/// `mov x8, #SYS_rt_sigreturn; svc #0`
const SIGNAL_RETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];

/// Where x0 lies in a signal frame: after `siginfo_t`, the head of `ucontext_t` and the fault address.
const SIGNAL_CONTEXT: i32 = 128 + 176 + 8;

const RET: u32 = 0xd65f_03c0;
const RETAA: u32 = 0xd65f_0bff;
const RETAB: u32 = 0xd65f_0fff;
const PACIASP: u32 = 0xd503_233f;
const PACIBSP: u32 = 0xd503_237f;
const AUTIASP: u32 = 0xd503_23bf;
const AUTIBSP: u32 = 0xd503_23ff;
const BTI_C: u32 = 0xd503_245f;
const MOV_FP_SP: u32 = 0x9100_03fd;
/// `stp x16, x30, [sp, #-16]!`
const STUB_PUSH: u32 = 0xa9bf_7bf0;
const BR_X17: u32 = 0xd61f_0220;

pub(super) fn certain_rule(site: Site<'_>) -> Option<Rule> {
    if site.is_within(SIGNAL_RETURN, if site.interrupted { &[0, 4] } else { &[0] }) {
        let saved = (0..=PC).zip((SIGNAL_CONTEXT..).step_by(8));
        return Some(Rule::Table(Recipe { is_signal_return: true, ..Recipe::new(SP, 0, PC, saved) }));
    }
    match next(site)? {
        _ if !site.interrupted => None,
        _ if site.in_stub => Some(in_link_register(bytes_pushed_by_stub(site))),
        RET | RETAA | RETAB => Some(in_link_register(0)),
        _ => None,
    }
}

pub(super) fn likely_rule(site: Site<'_>) -> Option<Rule> {
    match next(site)? {
        BTI_C | PACIASP | PACIBSP | AUTIASP | AUTIBSP => Some(in_link_register(0)),
        MOV_FP_SP => Some(in_link_register(size_of_frame_pushed_by(earlier(site).next()?)?)),
        other => size_of_frame_pushed_by(other).map(|_| in_link_register(0)),
    }
}

/// Only the header that the stubs share pushes anything.
fn bytes_pushed_by_stub(site: Site<'_>) -> i32 {
    let mut this_stub = earlier(site).take(5).take_while(|&instruction| instruction != BR_X17);
    if this_stub.any(|instruction| instruction == STUB_PUSH) { 16 } else { 0 }
}

/// The size in `stp x29, x30, [sp, #-size]!`.
fn size_of_frame_pushed_by(instruction: u32) -> Option<i32> {
    const STP: u32 = 0xa9a0_0000 | (LR as u32) << 10 | (SP as u32) << 5 | FP as u32;
    (instruction & 0xffe0_7fff == STP).then(|| 8 * (128 - (instruction >> 15 & 0x7f) as i32))
}

/// `CFA = sp + size`, `return address = x30`
fn in_link_register(size: i32) -> Rule {
    Rule::Table(Recipe { is_signed: true, ..Recipe::new(SP, size, LR, []) })
}

fn next(site: Site<'_>) -> Option<u32> {
    site.after.first_chunk().copied().map(u32::from_le_bytes)
}

/// The instructions before the site, nearest first.
fn earlier(site: Site<'_>) -> impl Iterator<Item = u32> {
    site.before.as_rchunks().1.iter().rev().copied().map(u32::from_le_bytes)
}
