//! A small program, and the trace of a pseudo-random run of it.

use perfscope_pt::Encoder;

use super::super::CODE;

#[rustfmt::skip]
pub(super) const BYTES: [u8; 14] = [
    0xe8, 5, 0, 0, 0, // 0: call 10
    0x75, 0xf9,       // 5: jne 0
    0x90,             // 7: nop
    0xff, 0xe0,       // 8: jmp *%rax, to 0
    0x74, 1,          // 10: je 13
    0x90,             // 12: nop
    0xc3,             // 13: ret
];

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
