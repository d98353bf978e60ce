//! The inner loop: the common packets, straight from their bytes.

use super::memo::{Input, Memo, TARGET};
use crate::block::{Path, State};
use crate::packet::{opcode, read_cyc};
use crate::{Image, Outcomes, Packet};

/// By the form of an address: the bits that it replaces, the shift that extends its sign, and its size.
/// Forms that are left to the decoder have no size.
const FORMS: [(u64, u8, u8); 8] = [
    (0, 0, 0),
    (0xffff, 0, 2),
    (0xffff_ffff, 0, 4),
    (u64::MAX, 16, 6),
    (0xffff_ffff_ffff, 0, 6),
    (0, 0, 0),
    (u64::MAX, 0, 8),
    (0, 0, 0),
];

/// Counts packets until one needs the decoder. If that is a TNT, returns what is left of it.
pub(super) fn scan<I: Image>(path: &mut Path<I>, memo: &mut Memo) -> Option<Outcomes> {
    let is_plain = path.state == State::On && path.cursor.is_plain() && path.cursor.mode == path.graph.mode();
    if !is_plain || path.has_context_ended() {
        return None;
    }
    let Path { graph, image, cursor, returns, .. } = path;
    let until = path.context?.until;
    let bytes = &path.piece.bytes[..cursor.reader.limit];
    let (mut offset, mut at, mut last_ip) = (cursor.reader.at, path.at, cursor.last_ip);
    let mut left = None;

    while let Some(&first) = bytes.get(offset) {
        if first & 1 == 0 && first > opcode::EXTENDED {
            offset += 1;
            if let Err(rest) = memo.run(&mut at, first >> 1, returns, graph, image) {
                (cursor.offset, left) = (offset - 1, Some(Outcomes::from_marked(rest.into())));
                break;
            }
        } else if first & 0x1f == opcode::TIP {
            let (mask, shift, size @ 1..) = FORMS[usize::from(first >> 5)] else { break };
            let Some(&payload) = bytes[offset + 1..].first_chunk() else { break };
            if memo.run(&mut at, TARGET, returns, graph, image).is_err() {
                break;
            }
            last_ip ^= (last_ip ^ ((u64::from_le_bytes(payload) << shift) as i64 >> shift) as u64) & mask;
            at = graph.locate(last_ip, image);
            offset += 1 + usize::from(size);
        } else if first == opcode::PAD {
            offset += 1;
        } else if first == opcode::EXTENDED {
            let mut reader = cursor.reader;
            reader.at = offset;
            let Some(Ok(Packet::Tnt(mut outcomes))) = reader.next(bytes) else { break };
            (cursor.offset, offset) = (offset, reader.at);
            while outcomes.len() > 0 && left.is_none() {
                let failed =
                    memo.run(&mut at, outcomes.take_short().marked() as Input, returns, graph, image).err();
                left = failed.map(|rest| Outcomes::from_marked(rest.into()).followed_by(outcomes));
            }
            if left.is_some() {
                break;
            }
        } else {
            if let [opcode::MTC, reading, ..] = bytes[offset..] {
                cursor.clock.read_crystal(reading);
                offset += 2;
            } else if first & 3 == 3
                && let Ok((cycles, size)) = read_cyc(&bytes[offset..], cursor.reader.errata)
            {
                cursor.clock.add_cycles(cycles);
                offset += size;
            } else {
                break;
            }
            if cursor.clock.now().is_some_and(|now| now >= until) {
                break;
            }
        }
    }
    (cursor.reader.at, path.at, cursor.last_ip) = (offset, at, last_ip);
    left
}
