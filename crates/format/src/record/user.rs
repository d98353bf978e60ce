//! The records that recorders add.

use super::Text;
use crate::bytes::{Cursor, Endian, Field, Sink, Words, until_nul};

stored_in_order! {
    /// The ring, CPU and thread of each event id.
    IdIndex<'a> {
        /// The number of ids.
        count: u64,
        /// Four words for each: id, ring, CPU, thread. Two more each may follow for guests: pid and vCPU.
        entries: Words<'a>,
    }

    /// How to decode a hardware trace.
    AuxtraceInfo<'a> {
        /// 1 is Intel PT, 2 Intel BTS, 3 CoreSight, 4 Arm SPE.
        kind: u32,
        /// Zero.
        reserved: u32,
        /// Settings whose meaning depends on `kind`.
        words: Words<'a>,
    }

    /// The header of a piece of hardware trace, whose bytes follow the record as a [`Payload`](crate::Payload).
    Auxtrace {
        /// The payload's length.
        size: u64,
        /// Its position in the stream of its ring.
        offset: u64,
        /// The cycle clock when it was read.
        reference: u64,
        /// The ring.
        index: u32,
        /// The thread, or -1 for a CPU's ring.
        tid: i32,
        /// The CPU, or -1 for a thread's ring.
        cpu: i32,
        /// Zero.
        reserved: u32,
    }

    /// An error in decoding a hardware trace.
    AuxtraceError<'a> {
        /// 1 for instruction traces.
        kind: u32,
        /// The decoder's number for the error.
        code: u32,
        /// The CPU.
        cpu: i32,
        /// The process.
        pid: i32,
        /// The thread.
        tid: i32,
        /// The layout of `rest`.
        format: u32,
        /// The address being decoded.
        ip: u64,
        /// From format 1 on a 64-bit time, then the message.
        rest: &'a [u8],
    }

    /// The followed threads.
    ThreadMap<'a> {
        /// How many.
        count: u64,
        /// For each, a 64-bit id and a 16-byte name.
        entries: &'a [u8],
    }

    /// The followed CPUs.
    CpuMap<'a> {
        /// The layout of `data`: 0 is a list, 1 a mask, 2 a range.
        kind: u16,
        /// The CPUs.
        data: &'a [u8],
    }

    /// The settings of `perf stat record`.
    StatConfig<'a> {
        /// How many.
        count: u64,
        /// A tag and a value for each.
        entries: Words<'a>,
    }

    /// A reading of `perf stat record`.
    Stat {
        /// The event.
        id: u64,
        /// The position in the CPU map.
        cpu: u32,
        /// The position in the thread map.
        thread: u32,
        /// The count.
        value: u64,
        /// The nanoseconds that the event was enabled.
        enabled: u64,
        /// The nanoseconds that it counted.
        running: u64,
    }

    /// The end of an interval of `perf stat record`.
    StatRound {
        /// 1 for the last.
        kind: u64,
        /// When.
        time: u64,
    }

    /// More about an event.
    EventUpdate<'a> {
        /// What `data` is: 0 a unit, 1 a scale, 2 a name, 3 CPUs.
        kind: u64,
        /// The event.
        id: u64,
        /// The value.
        data: &'a [u8],
    }

    /// How to turn cycle-clock values into times: `zero + (cycles * mult >> shift)`.
    TimeConv<'a> {
        /// The shift.
        shift: u64,
        /// The multiplier.
        mult: u64,
        /// The time at cycle 0.
        zero: u64,
        /// In later versions `time_cycles`, `time_mask`, and a byte each for `cap_user_time_zero` and
        /// `cap_user_time_short`.
        rest: &'a [u8],
    }
}

impl<'a> EventUpdate<'a> {
    /// The event's name, if that is what it gives.
    pub fn name(&self) -> Option<Text<'a>> {
        (self.kind == 2).then(|| Text(until_nul(self.data)))
    }
}

impl<'a> ThreadMap<'a> {
    /// Each thread's id and name.
    pub fn threads(&self, endian: Endian) -> impl Iterator<Item = (i32, Text<'a>)> {
        self.entries.chunks_exact(24).filter_map(move |entry| {
            let mut from = Cursor::new(entry, endian);
            Some((from.get::<u64>()? as i32, from.get()?))
        })
    }
}

/// Values that a BPF program declares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BpfMetadata<'a> {
    /// The program's name.
    pub program: Text<'a>,
    /// Each key and its value.
    pub entries: Vec<(Text<'a>, Text<'a>)>,
}

impl BpfMetadata<'_> {
    const PROGRAM_SIZE: usize = 512;
    const KEY_SIZE: usize = 64;
    const VALUE_SIZE: usize = 256;
}

impl<'a> Field<'a> for BpfMetadata<'a> {
    fn read(from: &mut Cursor<'a>) -> Option<Self> {
        let text = |from: &mut Cursor<'a>, size: usize| from.take(size as u64).map(until_nul).map(Text);
        let program = text(from, Self::PROGRAM_SIZE)?;
        let entries = (0..from.get::<u64>()?)
            .map(|_| Some((text(from, Self::KEY_SIZE)?, text(from, Self::VALUE_SIZE)?)));
        Some(Self { program, entries: entries.collect::<Option<_>>()? })
    }

    fn write(&self, to: &mut Sink<'_>) {
        to.padded(self.program.0, Self::PROGRAM_SIZE).put(self.entries.len() as u64);
        for (key, value) in &self.entries {
            to.padded(key.0, Self::KEY_SIZE).padded(value.0, Self::VALUE_SIZE);
        }
    }
}
