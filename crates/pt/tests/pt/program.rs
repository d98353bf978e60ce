//! A random program, a random run through it, and that run's trace.

use perfscope_pt::{Encoder, Packet};

pub(crate) const ADDRESS: u64 = 0x7f00_1234_f000;

pub(crate) struct Run {
    pub(crate) code: Vec<u8>,
    pub(crate) trace: Vec<u8>,
    pub(crate) path: Vec<u64>,
}

/// SplitMix64, so that a seed gives the same run everywhere.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % limit
    }

    fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == 0
    }
}

/// Direct branches hold the index of their target. Jumps and calls go forward, so every loop needs a packet.
#[derive(Clone, Copy)]
enum Op {
    Plain(&'static [u8]),
    Conditional(usize),
    Jump(usize),
    Call(usize),
    IndirectJump,
    IndirectCall,
    Return,
    Syscall,
}

impl Op {
    fn bytes(self, displacement: impl Fn(usize) -> i32) -> Vec<u8> {
        let direct = |opcode: &[u8], to| [opcode, &displacement(to).to_le_bytes()].concat();
        match self {
            Self::Plain(bytes) => bytes.to_vec(),
            Self::Conditional(to) => direct(&[0x0f, 0x85], to),
            Self::Jump(to) => direct(&[0xe9], to),
            Self::Call(to) => direct(&[0xe8], to),
            Self::IndirectJump => vec![0xff, 0xe0],
            Self::IndirectCall => vec![0xff, 0xd0],
            Self::Return => vec![0xc3],
            Self::Syscall => vec![0x0f, 0x05],
        }
    }
}

fn random_ops(random: &mut Random) -> Vec<Op> {
    const PLAIN: [&[u8]; 4] = [
        &[0x90],
        &[0x48, 0x01, 0xd8],
        &[0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8],
        &[0xc5, 0xfd, 0x6f, 0x04, 0x24],
    ];
    let (count, variety) = (4 + random.below(200), 14 + random.below(3) * 30);
    let op = |index: usize| {
        let later = index + 1 + random.below(count - index);
        match random.below(variety) {
            0..=2 => Op::Conditional(random.below(count)),
            3 => Op::Jump(later),
            4..=6 => Op::Call(later),
            7 => Op::IndirectJump,
            8 => Op::IndirectCall,
            9..=11 => Op::Return,
            12 => Op::Syscall,
            _ => Op::Plain(PLAIN[random.below(PLAIN.len())]),
        }
    };
    (0..count).map(op).chain([Op::IndirectJump]).collect()
}

/// With `strays`, some returns do not go back to their call, as after a longjmp.
pub(crate) fn run(seed: u64, steps: usize, strays: bool) -> Run {
    let random = &mut Random(seed);
    let ops = random_ops(random);
    let mut addresses = vec![ADDRESS];
    ops.iter().for_each(|op| addresses.push(addresses[addresses.len() - 1] + op.bytes(|_| 0).len() as u64));
    let bytes = |(op, end): (&Op, &u64)| op.bytes(|to| addresses[to].wrapping_sub(*end) as i32);
    let code = ops.iter().zip(&addresses[1..]).flat_map(bytes).collect();

    let mut encoder = Encoder::new();
    encoder.compress_returns(!random.one_in(4)).long_tnt(random.one_in(4)).defer_targets(random.one_in(3));
    encoder.sync(None, Some(0)).enable(ADDRESS);
    let (mut at, mut calls, mut path) = (0, Vec::new(), Vec::new());
    for step in 0..steps {
        path.push(addresses[at]);
        let (next, anywhere) = (at + 1, random.below(ops.len()));
        let to = match ops[at] {
            Op::Conditional(to) if random.one_in(2) => to,
            Op::Jump(to) | Op::Call(to) => to,
            Op::IndirectJump | Op::IndirectCall => anywhere,
            Op::Return => calls.pop().filter(|_| !strays || !random.one_in(10)).unwrap_or(anywhere),
            _ => next,
        };
        if matches!(ops[at], Op::IndirectCall) || matches!(ops[at], Op::Call(_)) && to != next {
            calls.push(next);
            encoder.call(addresses[next]);
        }
        match ops[at] {
            Op::Conditional(_) => encoder.conditional(to != next),
            Op::IndirectJump | Op::IndirectCall => encoder.indirect(addresses[to]),
            Op::Return => encoder.ret(addresses[to]),
            Op::Syscall => encoder.disable(None).enable(addresses[to]),
            _ => &mut encoder,
        };
        at = to;
        match random.below(150) {
            0 => encoder.sync(Some(addresses[at]), Some(step as u64)),
            1 => encoder.interrupt(addresses[at], None).enable(addresses[at]),
            2 => encoder.interrupt(addresses[at], None).sync(None, Some(step as u64)).enable(addresses[at]),
            3 => encoder.interrupt(addresses[at], Some(addresses[at])),
            4 => encoder.packet(Packet::Mtc(step as u8)),
            5 => encoder.packet(Packet::Cyc(random.below(5000) as u64)),
            6 => encoder.packet(Packet::Pad),
            _ => &mut encoder,
        };
    }
    Run { code, trace: encoder.interrupt(addresses[at], None).take(), path }
}
