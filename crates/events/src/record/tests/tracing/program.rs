//! A small program, and the trace of a pseudo-random run of it.

use perfscope_pt::Encoder;

use super::super::CODE;

#[rustfmt::skip]
const BYTES: [u8; 14] = [
    0xe8, 5, 0, 0, 0, // 0: call 10
    0x75, 0xf9,       // 5: jne 0
    0x90,             // 7: nop
    0xff, 0xe0,       // 8: jmp *%rax, to 0
    0x74, 1,          // 10: je 13
    0x90,             // 12: nop
    0xc3,             // 13: ret
];

/// An x86-64 ELF file with the program in its second page, which loads at `CODE`.
pub(super) fn executable() -> Vec<u8> {
    let header = [0x01_0102_464c_457f, 0, 0x1_003e_0002, CODE, 64, 0, 0x38_0040 << 32, 0x40_0001];
    let segment = [0x5_0000_0001, 4096, CODE, CODE, 4096, 4096, 4096];
    let mut file: Vec<_> = header.into_iter().chain(segment).flat_map(u64::to_le_bytes).collect();
    file.resize(4096, 0);
    file.extend(BYTES);
    file.resize(8192, 0xcc);
    file
}

#[derive(Default)]
pub(super) struct Run {
    /// Every address that ran.
    pub path: Vec<u64>,
    seed: u64,
}

impl Run {
    /// The trace of one time slice, about 1 KiB, which begins at `tsc` and ends before `tsc + 1000`.
    pub(super) fn slice(&mut self, tsc: u64) -> Vec<u8> {
        let mut trace = Encoder::new();
        trace.sync(None, Some(tsc)).enable(CODE);
        for lap in 1..400 {
            if lap % 100 == 0 {
                trace.sync(Some(CODE), Some(tsc + lap));
            }
            self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (skips, repeats) = (self.seed >> 63 == 1, self.seed >> 62 & 1 == 1);
            trace.call(CODE + 5).conditional(skips).ret(CODE + 5).conditional(repeats);
            self.ran(if skips { &[0, 10, 13, 5] } else { &[0, 10, 12, 13, 5] });
            if !repeats {
                trace.indirect(CODE);
                self.ran(&[7, 8]);
            }
        }
        trace.interrupt(CODE, None).take()
    }

    fn ran(&mut self, offsets: &[u64]) {
        self.path.extend(offsets.iter().map(|offset| CODE + offset));
    }
}
