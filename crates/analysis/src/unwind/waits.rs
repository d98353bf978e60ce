//! Time spent waiting, from the sample that a thread leaves as it blocks and the record of its return.

use std::collections::BTreeMap;

use perfscope_format::record::misc;
use perfscope_format::wording::{counted, were};
use perfscope_format::{AttrFlags, Codec, Metadata, Notes, RawRecord, Record, RecordType, Records, Remark};
use rustc_hash::FxHashMap;

use crate::quantity;
use crate::timeline::SideBand;
use crate::trust::{Finding, percent};

/// The share of the waiting time from which being preempted is worth a mention.
const NOTABLE_SHARE: f64 = 0.05;
/// The nanoseconds below which time that is left out by design is not.
const NOTABLE_TIME: u64 = 10_000_000;

/// Rewrites each sample of a context switch into one that lasts as long as the thread was blocked, and is
/// stamped with the end of that time.
pub struct Waits {
    codec: Codec,
    event: usize,
    keep_switches: bool,
    /// A thread leaves one CPU and returns on another, so records wait here until they can be put in order.
    queue: SideBand,
    latest: u64,
    /// The time of the first record that a kernel wrote.
    start: Option<u64>,
    threads: FxHashMap<i32, State>,
    totals: Totals,
}

enum State {
    Running,
    /// It is about to leave the CPU, with this sample.
    Leaving(Vec<u8>),
    Blocked {
        since: u64,
        sample: Option<Vec<u8>>,
    },
    Preempted {
        since: u64,
    },
    Ended,
}

/// In nanoseconds, but for the counts.
#[derive(Default)]
struct Totals {
    recorded: u64,
    preempted: u64,
    without_stack: u64,
    from_before: u64,
    threads_from_before: u64,
    unpaired: u64,
}

impl Waits {
    /// The name of the event in a recording, which is also perf's.
    pub const EVENT: &str = crate::profile::WAITING_EVENT;

    /// The period of a sample that stands for a thread that was found blocked, and that no switch follows.
    pub(super) const ALREADY_BLOCKED: u64 = 0;

    pub(super) fn position(metadata: &Metadata) -> Option<usize> {
        metadata.events.iter().position(|event| event.name.as_deref() == Some(Self::EVENT))
    }

    /// Takes on the event called [`Self::EVENT`], if there is one. It must sample every context switch, with
    /// a period. The SWITCH records are dropped, unless `keep_switches` is set.
    pub fn new(metadata: &mut Metadata, keep_switches: bool) -> Option<Self> {
        let event = Self::position(metadata)?;
        for event in metadata.events.iter_mut().filter(|_| !keep_switches) {
            event.attr.flags.remove(AttrFlags::CONTEXT_SWITCH);
        }
        let (codec, threads) = (Codec::new(metadata), FxHashMap::default());
        Some(Self {
            codec,
            event,
            keep_switches,
            queue: SideBand::default(),
            latest: 0,
            start: None,
            threads,
            totals: Totals::default(),
        })
    }

    /// Rewrites what one pass over all the rings has brought.
    pub fn rewrite(&mut self, records: &mut Vec<u8>) {
        // Every ring has been read since the last pass ended, so nothing older than that can still come.
        let horizon = self.latest;
        let mut kept = Vec::with_capacity(records.len());
        for raw in Records::new(records, self.codec.endian()) {
            let id = self.codec.sample_id(&raw);
            let is_switch = matches!(raw.kind, RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE);
            let is_wait = raw.kind == RecordType::SAMPLE && id.event == self.event;
            // A real wait's switch follows at once. One that was made up says nothing of the rings.
            self.latest = self.latest.max(if is_wait { 0 } else { id.time });
            if is_switch
                || matches!(
                    raw.kind,
                    RecordType::SAMPLE | RecordType::COMM | RecordType::FORK | RecordType::EXIT
                )
            {
                self.queue.push(id.time, &raw);
            }
            if !is_wait && (self.keep_switches || !is_switch) {
                kept.extend_from_slice(raw.bytes());
            }
        }
        *records = kept;
        self.advance(horizon, records);
    }

    /// Appends the remaining waits, among them those that were not over at `end`, and says what is left out.
    pub fn finish(&mut self, end: u64, records: &mut Vec<u8>, notes: &mut Notes) {
        self.advance(u64::MAX, records);
        for (_, state) in BTreeMap::from_iter(std::mem::take(&mut self.threads)) {
            self.resume(state, end.max(self.latest), records);
        }
        notes.remarks.extend(self.totals.findings().into_iter().map(Remark::from));
    }

    fn advance(&mut self, horizon: u64, out: &mut Vec<u8>) {
        let endian = self.codec.endian();
        for (time, raw) in self.queue.release(horizon, endian).records(endian) {
            self.start = self.start.or(Some(time).filter(|&time| time > 0));
            match self.codec.decode(&raw) {
                Ok(Record::Comm(comm)) if raw.misc & misc::COMM_EXEC != 0 => {
                    _ = self.threads.insert(comm.tid, State::Running)
                }
                Ok(Record::Fork(task)) if time > 0 => _ = self.threads.insert(task.tid, State::Running),
                Ok(Record::Exit(task)) => self.runs(task.tid, State::Ended),
                Ok(Record::Sample(sample))
                    if sample.event == self.event && sample.period == Self::ALREADY_BLOCKED =>
                {
                    let blocked = State::Blocked { since: time, sample: Some(raw.bytes().into()) };
                    self.threads.entry(sample.tid).or_insert(blocked);
                }
                Ok(Record::Sample(sample)) if sample.event == self.event => {
                    self.runs(sample.tid, State::Leaving(raw.bytes().into()))
                }
                Ok(Record::Sample(sample))
                    if !matches!(self.threads.get(&sample.tid), Some(State::Leaving(_))) =>
                {
                    self.runs(sample.tid, State::Running)
                }
                Ok(Record::Switch | Record::SwitchCpuWide(_)) => self.switch(time, &raw, out),
                _ => {}
            }
        }
    }

    /// Notes that a thread is on a CPU. If it was thought to be waiting, the record of its return is lost.
    fn runs(&mut self, tid: i32, state: State) {
        let known = self.threads.entry(tid).or_insert(State::Running);
        self.totals.unpaired += u64::from(matches!(known, State::Blocked { .. }));
        if tid > 0 && !matches!(known, State::Ended) {
            *known = state;
        }
    }

    fn switch(&mut self, time: u64, raw: &RawRecord<'_>, out: &mut Vec<u8>) {
        let tid = self.codec.sample_id(raw).tid;
        // The idle task waits for nothing.
        if tid <= 0 {
            return;
        }
        let leaves = raw.misc & misc::SWITCH_OUT != 0;
        let before = self.threads.remove(&tid);
        if before.is_none() && !leaves {
            self.totals.threads_from_before += 1;
            self.totals.from_before += time.saturating_sub(self.start.unwrap_or(time));
        }
        let next = match before.unwrap_or(State::Running) {
            State::Ended => State::Ended,
            before if !leaves => {
                self.resume(before, time, out);
                State::Running
            }
            _ if raw.misc & misc::SWITCH_OUT_PREEMPT != 0 => State::Preempted { since: time },
            State::Leaving(sample) => State::Blocked { since: time, sample: Some(sample) },
            before => {
                self.totals.unpaired += u64::from(matches!(before, State::Blocked { .. }));
                State::Blocked { since: time, sample: None }
            }
        };
        self.threads.insert(tid, next);
    }

    fn resume(&mut self, state: State, time: u64, out: &mut Vec<u8>) {
        let add = |total: &mut u64, since: u64| *total = total.saturating_add(time.saturating_sub(since));
        match state {
            State::Blocked { since, sample } => {
                let written = sample.and_then(|sample| self.write_wait(&sample, since, time, out));
                add(
                    if written.is_some() {
                        &mut self.totals.recorded
                    } else {
                        &mut self.totals.without_stack
                    },
                    since,
                );
            }
            State::Preempted { since } => add(&mut self.totals.preempted, since),
            State::Running | State::Leaving(_) | State::Ended => {}
        }
    }

    fn write_wait(&self, sample: &[u8], since: u64, until: u64, out: &mut Vec<u8>) -> Option<()> {
        let mut sample = self.codec.sample(&RawRecord::parse(sample, self.codec.endian())?).ok()?;
        (sample.time, sample.period) = (until, until.saturating_sub(since));
        self.codec.encode_sample(&sample, out).ok()
    }
}

impl Totals {
    fn findings(&self) -> Vec<Finding> {
        let blocked = self.recorded as f64 + self.without_stack as f64 + self.from_before as f64;
        let time = |nanoseconds: u64| quantity(nanoseconds as f64, true);
        let mut findings = Vec::new();
        if self.without_stack > 0 || self.unpaired > 0 {
            let share = self.without_stack as f64 / blocked.max(1.0);
            let message = format!(
                "{} of waiting ({}), and {} of unknown length, are left out because their records were lost.",
                time(self.without_stack),
                percent(share),
                counted(self.unpaired, "wait"),
            );
            let remedy = "Record with larger rings (-m), or with -g, whose samples are small.";
            findings.push(Finding::new("lost_waits", message, remedy).with_share(share));
        }
        if self.from_before > NOTABLE_TIME {
            let share = self.from_before as f64 / blocked.max(1.0);
            let message = format!(
                "At least {} {} already waiting when the recording began; those {} ({}) have no stack and are left out.",
                counted(self.threads_from_before, "thread"),
                were(self.threads_from_before),
                time(self.from_before),
                percent(share),
            );
            let remedy = "Attach with -p and without -D, or start the program under the recorder.";
            findings.push(Finding::new("waits_from_before", message, remedy).with_share(share));
        }
        if self.preempted as f64 > NOTABLE_SHARE * blocked && self.preempted > NOTABLE_TIME {
            let message = format!(
                "Threads spent {} preempted, which counts neither as CPU time nor as waiting.",
                time(self.preempted)
            );
            findings.push(Finding::new("preempted", message, "Record with fewer busy threads than CPUs."));
        }
        findings
    }
}
