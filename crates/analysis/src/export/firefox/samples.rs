//! A thread's table of samples. It is most of the file, so it is spelled by hand, in pieces for every core.

use serde_json::Value;

use crate::script::text::Text;

const SAMPLES_IN_PIECE: usize = 8192;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// In nanoseconds.
    pub(super) time: u64,
    pub(super) period: u64,
    /// A stack of the profile at first, and then a node of the thread's tree.
    pub(super) stack: u32,
    pub(super) is_waiting: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Column {
    Stack,
    /// Milliseconds since this time.
    Time(u64),
    /// In units of this period.
    Weight(f64),
    CpuMicroseconds,
}

/// A piece of the file.
pub(super) enum Piece<'a> {
    Text(&'a [u8]),
    Values(Column, &'a [Sample]),
}

impl Column {
    /// The column as a further member of an object.
    pub(super) fn pieces(self, samples: &[Sample]) -> impl Iterator<Item = Piece<'_>> {
        let opening = match self {
            Self::Stack => r#","stack":["#,
            Self::Time(_) => r#","time":["#,
            Self::Weight(_) => r#","weight":["#,
            Self::CpuMicroseconds => r#","threadCPUDelta":["#,
        };
        let before = std::iter::once(opening).chain(std::iter::repeat(","));
        let values = before.zip(samples.chunks(SAMPLES_IN_PIECE));
        let values = values.flat_map(move |(before, samples)| {
            [Piece::Text(before.as_bytes()), Piece::Values(self, samples)]
        });
        values.chain([Piece::Text(b"]")])
    }
}

impl Piece<'_> {
    pub(super) fn write(self, out: &mut Vec<u8>) {
        let (column, samples) = match self {
            Self::Text(text) => return out.extend_from_slice(text),
            Self::Values(column, samples) => (column, samples),
        };
        // A clock's periods take few values.
        let mut weights: [Option<(u64, String)>; 13] = Default::default();
        for sample in samples {
            match column {
                // The profiler has no root node.
                Column::Stack => match sample.stack.checked_sub(1) {
                    Some(node) => out.decimal(node, 0),
                    None => out.put("null"),
                },
                Column::Time(start) => {
                    let time = sample.time - start;
                    out.decimal(time / 1_000_000, 0).put(".").digits(time % 1_000_000, 6)
                }
                Column::Weight(unit) => {
                    let known = &mut weights[sample.period as usize % 13];
                    known.take_if(|(period, _)| *period != sample.period);
                    let spell = || (sample.period, Value::from(sample.period as f64 / unit).to_string());
                    out.put(&known.get_or_insert_with(spell).1)
                }
                Column::CpuMicroseconds => {
                    out.decimal(if sample.is_waiting { 0 } else { sample.period / 1000 }, 0)
                }
            }
            .put(",");
        }
        out.pop();
    }
}
