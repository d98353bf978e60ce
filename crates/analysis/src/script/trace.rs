//! The lines of samples that are made from a trace, and the fields that only they have.

use perfscope_format::{Attr, AttrFlags, EventType, Sample, SampleType};

use super::fields::Fields;
use super::places::Verdict;
use super::printer::{Layout, SamplePrinter};
use super::put_address;
use super::tails::{Tail, TailKey, Tails};
use crate::decode::{Flags, Made, MadeList, Transfer};
use crate::interner::Interner;
use crate::recording::Context;
use crate::text::Text;
use crate::timeline::Space;
use crate::trace::{BRANCHES, SYNTHETIC, perf_error};

const PAYLOAD_WIDTH: usize = 34;
const INDENT: usize = 4;

/// Whether each sample is one branch, from `ip` to `addr`.
pub(super) fn is_branch(attr: &Attr) -> bool {
    (attr.kind, attr.config, attr.sample_period) == (EventType::HARDWARE, BRANCHES, 1)
        && !attr.flags.contains(AttrFlags::FREQ)
        && attr.sample_type.contains(SampleType::ADDR)
}

/// Text that comes again. Hundreds of lines in a row start alike.
#[derive(Default)]
pub(super) struct Memory {
    /// The event, thread, CPU, time, moment and privilege of `head`.
    head_key: Option<(u32, i32, i32, u64, u64, bool)>,
    /// Nothing if the filter leaves the thread out.
    head: Option<Vec<u8>>,
    /// The event and the address spaces of `head`, as numbered in `settings`.
    setting: u32,
    settings: Interner<(u32, Space, Space)>,
    tails: Tails,
    path_width: Option<usize>,
}

impl Memory {
    pub(super) fn forget_head(&mut self) {
        self.head_key = None;
    }
}

impl SamplePrinter<'_> {
    #[inline]
    pub(super) fn write_made(&mut self, context: &Context, list: &MadeList, made: &Made, out: &mut Vec<u8>) {
        if let Some(fault) = made.fault {
            return write_error(context, made, perf_error(fault), out);
        }
        let head_key = Some((made.event, made.tid, made.cpu, made.time, made.moment, made.in_kernel));
        if self.traced.head_key != head_key {
            let mut head = self.traced.head.take().unwrap_or_default();
            head.clear();
            let is_kept = self.enter(context, made.pid, made.tid, made.moment)
                && !self.layouts[made.event as usize].fields.is_empty();
            self.head(
                &list.sample(made).sample_id(),
                || if made.in_kernel { "K" } else { "U" }.into(),
                &mut head,
            );
            (self.traced.head_key, self.traced.head) = (head_key, is_kept.then_some(head));
            let task = self.resolver.task();
            self.traced.setting = self.traced.settings.intern((made.event, task.user, task.kernel));
        }
        let Some(head) = &self.traced.head else { return };
        let line_start = out.len();
        out.put(head);
        let verdict = if made.is_plain() && made.period == 1 {
            self.write_remembered_tail(context, list, made, out)
        } else {
            self.write_tail(context, list, made, out)
        };
        let is_kept =
            verdict.map_or_else(|| !context.filter.looks_at_code(), |verdict| self.places.count(verdict));
        if !is_kept {
            out.truncate(line_start);
        }
    }

    #[inline]
    fn write_remembered_tail(
        &mut self,
        context: &Context,
        list: &MadeList,
        made: &Made,
        out: &mut Vec<u8>,
    ) -> Option<Verdict> {
        let key = TailKey::new(made, self.traced.setting);
        if let Some(Tail { text, verdict }) = self.traced.tails.get(key) {
            out.put(text);
            return verdict;
        }
        let (start, verdict) = (out.len(), self.write_tail(context, list, made, out));
        self.traced.tails.insert(key, Tail { text: &out[start..], verdict });
        verdict
    }

    /// Returns the verdict on `ip`, if the filter or the trust summary must see it.
    #[inline(never)]
    fn write_tail(
        &mut self,
        context: &Context,
        list: &MadeList,
        made: &Made,
        out: &mut Vec<u8>,
    ) -> Option<Verdict> {
        let sample = list.sample(made);
        self.tail(context, &sample, Some(made), out);
        crate::stream::Printer::finish(self, context, out);
        let is_named =
            self.layouts[sample.event].fields.contains(Fields::SYM) || context.filter.looks_at_code();
        // Where a trace begins, `ip` is 0 and no address that should have a name.
        let leaf =
            (is_named && made.ip != 0).then(|| self.resolver.leaf(&context.timeline, &sample).location)?;
        Some(self.places.verdict(context, &self.resolver, leaf))
    }

    /// What follows the flags in the line of a branch.
    #[inline]
    pub(super) fn write_branch(
        &mut self,
        context: &Context,
        sample: &Sample<'_>,
        made: Option<&Made>,
        out: &mut Vec<u8>,
    ) {
        let Layout { fields, place, .. } = self.layouts[sample.event];
        if let Some(made) = made.filter(|_| fields.contains(Fields::CALLINDENT)) {
            self.write_call(context, fields, made, out);
        }
        for (field, before, address) in [(Fields::IP, " ", sample.ip), (Fields::ADDR, " => ", sample.addr)] {
            if fields.contains(field) {
                put_address(context, out.put(before), address, 16);
                if fields.intersects(Fields::PLACE) {
                    self.gaps.leave(self.resolver.anywhere_query(&context.timeline, address), place, out);
                }
            }
        }
        self.write_instruction(context, fields, made, out);
        out.put("\n");
    }

    /// The function that is entered or left, indented by its depth.
    fn write_call(&mut self, context: &Context, fields: Fields, made: &Made, out: &mut Vec<u8>) {
        let transfer = made.flags.transfer;
        if fields.contains(Fields::DSO) && !fields.intersects(Fields::IP | Fields::ADDR) {
            let from = self.resolver.anywhere(&context.timeline, made.ip).location;
            let binary = self.places.binary(context, self.resolver.location(from).binary);
            let start = out.put("(").len();
            let width = *self.traced.path_width.get_or_insert_with(|| context.timeline.longest_path());
            out.name(&binary.0.path).pad_to(start + width).put(")\t");
        }
        let address = match () {
            () if transfer.calls() || transfer == Transfer::Begin => Some(made.addr).filter(|&to| to != 0),
            () if transfer.returns() || made.flags.ends_trace => Some(made.ip),
            () => None,
        };
        let start = out.len();
        if let Some(address) = address {
            out.pad_to(start + INDENT * (made.depth as usize + usize::from(transfer.returns())));
            let id = self.resolver.anywhere(&context.timeline, address).location;
            let location = self.resolver.location(id);
            match self.places.binary(context, location.binary).1.symbol(location.offset) {
                Some(symbol) => out.put(self.places.shown(context, symbol.name)),
                None => put_address(context, out, address, 16),
            };
        }
        let width = (out.len() - start + INDENT).next_multiple_of(32);
        out.pad_to(start + width);
    }

    #[inline]
    pub(super) fn write_instruction(
        &mut self,
        context: &Context,
        fields: Fields,
        made: Option<&Made>,
        out: &mut Vec<u8>,
    ) {
        let Some(made) = made else { return };
        if fields.contains(Fields::INSNLEN) {
            out.put(" ilen: ").decimal(made.length, 0);
        }
        if fields.contains(Fields::INSN) && made.length > 0 {
            let id = self.resolver.anywhere(&context.timeline, made.ip).location;
            let location = self.resolver.location(id);
            let binary = self.places.binary(context, location.binary);
            out.put(" insn:");
            for &byte in binary.1.code(location.offset).unwrap_or_default().iter().take(made.length.into()) {
                out.put(if byte < 16 { " 0" } else { " " }).hex(byte.into(), 0);
            }
        }
    }
}

trait Pad {
    fn pad_to(&mut self, length: usize) -> &mut Self;
}

impl Pad for Vec<u8> {
    #[inline]
    fn pad_to(&mut self, length: usize) -> &mut Self {
        self.resize(self.len().max(length), b' ');
        self
    }
}

/// The fields that say what sort of thing happened: `flags` and `synth`.
pub(super) fn write_kind(
    context: &Context,
    fields: Fields,
    sample: &Sample<'_>,
    made: Option<&Made>,
    out: &mut Vec<u8>,
) {
    if fields.contains(Fields::FLAGS) {
        write_flags(made.map(|made| made.flags).unwrap_or_default(), out);
    }
    if fields.contains(Fields::SYNTH) {
        write_payload(context, &context.metadata.events[sample.event].attr, sample.raw, out);
    }
}

fn write_flags(flags: Flags, out: &mut Vec<u8>) {
    let name = match flags.transfer {
        Transfer::None => "",
        Transfer::Jump => "jmp",
        Transfer::Conditional => "jcc",
        Transfer::Call => "call",
        Transfer::Return => "return",
        Transfer::Syscall => "syscall",
        Transfer::Sysret => "sysret",
        Transfer::Interrupt => "int",
        Transfer::InterruptReturn => "iret",
        Transfer::VmEntry => "vmentry",
        Transfer::HardwareInterrupt => "hw int",
        Transfer::Asynchronous => "async",
        Transfer::Abort => "tx abrt",
        Transfer::Begin => "tr strt",
    };
    let start = out.put("  ").len();
    out.put(if flags.ends_trace { "tr end  " } else { "" }).put(name);
    out.pad_to(start + 18).put(if flags.in_transaction { "(x) " } else { "    " });
}

/// The payload of a PTWRITE, power or PSB sample.
fn write_payload(context: &Context, attr: &Attr, raw: &[u8], out: &mut Vec<u8>) {
    if attr.kind != SYNTHETIC {
        return;
    }
    let mut bytes = [0; 12];
    bytes.iter_mut().zip(raw).for_each(|(to, &from)| *to = from);
    let [flags, _, nominal, _, value @ ..] = bytes;
    let (start, has_ip, n) = (out.len(), flags & 1, u64::from_le_bytes(value));
    let hex = |value: u64| if value == 0 { "0".into() } else { format!("{value:#x}") };
    match attr.config {
        0 => {
            // A program may write any address.
            put_address(
                context,
                out.format(format_args!(" IP: {has_ip} payload: {}", if n == 0 { "" } else { "0x" })),
                n,
                0,
            );
            let text = &value[..8 - n.leading_zeros() as usize / 8];
            let is_text = text.iter().all(|&byte| byte.is_ascii_graphic() || byte == b' ');
            out.put(" ").put(if is_text { text } else { &[] }).put(" ")
        }
        1 => out.format(format_args!(" hints: {} extensions: {} ", hex(n & 0xff), hex(n >> 32 & 3))),
        2 => out.format(format_args!(
            " hw: {} cstate: {} sub-cstate: {} ",
            n >> 7 & 1,
            n >> 12 & 15,
            n >> 8 & 15
        )),
        3 => out.format(format_args!(" IP: {has_ip} ")),
        4 => out.format(format_args!(
            " deepest cstate: {} last cstate: {} wake reason: {} ",
            n & 15,
            n >> 4 & 15,
            hex(n >> 8 & 15)
        )),
        5 => {
            out.format(format_args!(" cbr: {flags:2} freq: {:4} MHz ", ((n & 0xffff_ffff) + 500) / 1000));
            match (1000 * u32::from(flags)).checked_div(nominal.into()) {
                Some(permille) => out.format(format_args!("({:3}%) ", (permille + 5) / 10)),
                None => out,
            }
        }
        6 => out.format(format_args!(" psb offs: {}", hex(n))),
        _ => out,
    }
    .pad_to(start + PAYLOAD_WIDTH);
}

#[cold]
fn write_error(context: &Context, made: &Made, (code, message): (u32, &str), out: &mut Vec<u8>) {
    let Made { time, cpu, pid, tid, ip, .. } = *made;
    out.put(" instruction trace error type 1");
    if time != 0 {
        out.put(" time ").decimal(time / 1_000_000_000, 0).put(".").digits(time % 1_000_000_000, 9);
    }
    out.format(format_args!(" cpu {cpu} pid {pid} tid {tid} ip {}", if ip == 0 { "" } else { "0x" }));
    put_address(context, out, ip, 0).format(format_args!(" code {code}: {message}\n"));
}
