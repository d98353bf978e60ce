//! Makes samples of the rings' paths, in order of time.

mod notes;
mod pace;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use perfscope_format::record::context;
use perfscope_pt::{Block, Fault, Item};
use rustc_hash::FxHashMap;

use super::calls::{Calls, Step};
use super::functions::Functions;
use super::memory::END_OF_TIME;
use super::path::Entry;
use super::paths::{Paths, Position, Turn};
use super::sample::{Flags, Made, MadeList, Transfer};
use crate::error::Error;
use crate::recording::Context;
use crate::trace::{Branches, Itrace, Kind, Pt, Runner};
use crate::workers::lock;
use pace::Pace;

/// How much [`Sampler::fill`] makes at once: about what stays in a core's cache once it is text.
const SAMPLES_AT_ONCE: usize = 2048;
const BYTES_AT_ONCE: usize = 64 << 10;

/// For any number of workers, which take turns.
pub(crate) struct Sampler<'a> {
    paths: Paths<'a>,
    progress: Mutex<Progress<'a>>,
}

struct Progress<'a> {
    rings: Vec<(Position<'a>, State)>,
    /// The rings that have not ended, by the time that they have reached.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    maker: Maker<'a>,
}

/// Where a ring's path stands.
struct State {
    ring: usize,
    runner: Runner,
    /// The runner's position in [`Maker::threads`].
    thread: usize,
    time: u64,
    /// The time before the last [`Item::Time`], which holds until the last instruction of the next block.
    earlier_time: u64,
    proven_time: u64,
    instructions: u64,
    pace: Option<Pace>,
    in_transaction: bool,
    is_aborting: bool,
    ratio: u8,
}

#[derive(Default)]
struct Thread {
    calls: Calls,
    /// From, to and flags; newest first.
    last_branches: VecDeque<[u64; 3]>,
}

/// What the rings share.
struct Maker<'a> {
    context: &'a Context,
    pt: &'a Pt,
    itrace: &'a Itrace,
    threads: Vec<Thread>,
    thread_numbers: FxHashMap<(i32, i32), usize>,
    /// Present if calls are followed.
    functions: Option<Functions<'a>>,
    /// A bit for each [`Transfer`] that gets a sample: within the trace, and where it ends.
    wanted_branches: [u32; 2],
    to_skip: u64,
    /// Whether the filter lets every time and CPU through.
    keeps_all: bool,
}

impl<'a> Sampler<'a> {
    /// `None` without a trace to decode. With `depths`, each sample has [`Made::depth`].
    pub(crate) fn new(context: &'a Context, depths: bool) -> Option<Self> {
        let (pt, itrace) = (context.traces.pt.as_ref()?, &context.traces.itrace);
        let start = |ring| {
            let state = State {
                ring,
                runner: Runner { pid: -1, tid: -1 },
                thread: 0,
                time: 0,
                earlier_time: 0,
                proven_time: 0,
                instructions: 0,
                pace: itrace.instructions.map(|period| Pace::new(period, pt.settings.clock)),
                in_transaction: false,
                is_aborting: false,
                ratio: 0,
            };
            (Position::default(), state)
        };
        let maker = Maker {
            context,
            pt,
            itrace,
            threads: Vec::new(),
            thread_numbers: FxHashMap::default(),
            functions: (depths || itrace.calls > 0).then(|| Functions::new(context, pt)),
            wanted_branches: [false, true].map(|ends_trace| wanted_branches(itrace, ends_trace)),
            to_skip: itrace.skip,
            keeps_all: context.filter.times.is_everything() && context.filter.cpus.is_empty(),
        };
        let queue = (0..pt.rings.len()).map(|ring| Reverse((0, ring))).collect();
        let progress = Mutex::new(Progress { rings: (0..pt.rings.len()).map(start).collect(), queue, maker });
        Some(Self { paths: Paths::new(context, pt), progress })
    }

    /// Replaces `list` with the next samples before the time `horizon`. Returns whether there were any.
    /// A trace without time comes after everything that has one.
    pub(crate) fn fill(&self, list: &mut MadeList, horizon: u64) -> Result<bool, Error> {
        Ok(self.fill_then(list, horizon, |_| ())?.is_some())
    }

    /// The same, and shows the last sample to `then` before any later ones are made.
    pub(crate) fn fill_then<T>(
        &self,
        list: &mut MadeList,
        horizon: u64,
        then: impl FnOnce(&Made) -> T,
    ) -> Result<Option<T>, Error> {
        let turn = self.paths.take_turn();
        lock(&self.progress).fill(&turn, list, horizon)?;
        Ok(list.samples.last().map(then))
    }
}

impl<'a> Progress<'a> {
    fn fill(&mut self, turn: &Turn<'_, 'a>, list: &mut MadeList, horizon: u64) -> Result<(), Error> {
        list.clear();
        let horizon = if self.maker.pt.settings.clock.is_none() && horizon < u64::MAX { 0 } else { horizon };
        let has_room =
            |list: &MadeList| list.samples.len() < SAMPLES_AT_ONCE && list.bytes.len() < BYTES_AT_ONCE;
        while let Some(&Reverse((time, ring))) = self.queue.peek()
            && (time < horizon || horizon == u64::MAX)
            && has_room(list)
        {
            self.queue.pop();
            let rival = self.queue.peek().map_or((u64::MAX, usize::MAX), |rival| rival.0);
            let (position, state) = &mut self.rings[ring];
            while let Some(entry) = turn.next(ring, position).map_err(Error::Read)? {
                match entry {
                    Entry::Item(Item::Block(block)) => self.maker.block(state, block, list),
                    Entry::Item(item) => self.maker.other(state, *item, list),
                    Entry::Runner(runner) => self.maker.switch(state, *runner),
                    Entry::Proven(time) => state.proven_time = state.proven_time.max(*time),
                }
                if state.time != time && ((state.time, ring) > rival || state.time >= horizon)
                    || !has_room(list)
                {
                    self.queue.push(Reverse((state.time, ring)));
                    break;
                }
            }
        }
        let samples = list.samples.iter().filter(|made| made.fault.is_none()).count();
        self.maker.context.traces.samples.fetch_add(samples as u64, Relaxed);
        Ok(())
    }
}

fn wanted_branches(itrace: &Itrace, ends_trace: bool) -> u32 {
    let bits = |transfers: &[Transfer]| transfers.iter().map(|&transfer| 1 << transfer as u32).sum::<u32>();
    let calls = if ends_trace { u32::MAX } else { bits(&Transfer::CALLS) | bits(&[Transfer::Abort]) };
    let returns = bits(&Transfer::RETURNS) | bits(&[Transfer::Begin]);
    itrace.branches.map_or(0, |branches| match branches {
        Branches::All => u32::MAX,
        Branches::Calls => calls,
        Branches::Returns => returns,
        Branches::CallsAndReturns => calls | returns,
    })
}

impl Maker<'_> {
    fn switch(&mut self, state: &mut State, runner: Runner) {
        // Each CPU has an idle thread of its own.
        let key = (runner.tid, if runner.tid > 0 { -1 } else { self.pt.rings[state.ring].cpu });
        if std::mem::replace(&mut state.runner, runner) != runner {
            state.proven_time = 0;
        }
        state.thread = *self.thread_numbers.entry(key).or_insert_with(|| {
            self.threads.push(Thread::default());
            self.threads.len() - 1
        });
    }

    #[inline]
    fn block(&mut self, state: &mut State, block: &Block, list: &mut MadeList) {
        let (instructions, count) = (block.instructions, u64::from(block.instructions.count()));
        let is_branch = block.taken || block.disables;
        let transfer = if is_branch { Transfer::of(block.kind) } else { Transfer::None };
        if state.pace.as_mut().is_some_and(|pace| !pace.passes(count)) {
            self.sample_instructions(state, block, transfer, list);
        }
        state.instructions += count;
        state.earlier_time = state.time;
        if is_branch {
            let is_indirect = block.kind == perfscope_pt::Kind::IndirectJump;
            let (from, next) = (instructions.last(), instructions.end());
            self.branch(
                state,
                Step { transfer, from, next, to: block.to, is_indirect, ends_trace: block.disables },
                list,
            );
        }
    }

    fn sample_instructions(
        &mut self,
        state: &mut State,
        block: &Block,
        transfer: Transfer,
        list: &mut MadeList,
    ) {
        let last = block.instructions.last();
        for (ip, length) in block.instructions.iter() {
            let Some(period) = state.pace.as_mut().and_then(|pace| pace.step(ip == last)) else { continue };
            let time = if ip == last { state.time } else { state.earlier_time };
            let mut made = Made { length, period, ..self.made(state, time, ip) };
            if ip == last && transfer != Transfer::None {
                (made.addr, made.flags.transfer, made.flags.ends_trace) =
                    (block.to, transfer, block.disables);
            } else if ip == last && block.kind == perfscope_pt::Kind::Conditional {
                made.flags.transfer = Transfer::Conditional;
            }
            self.push_with_history(state, Kind::Instructions, made, list);
        }
    }

    #[inline(always)]
    fn branch(&mut self, state: &mut State, step: Step, list: &mut MadeList) {
        let Step { transfer, from, to, ends_trace, .. } = step;
        let moment = self.moment(state, state.time);
        let thread = &mut self.threads[state.thread];
        if let Some(functions) = &mut self.functions {
            functions.enter(state.runner.pid, state.runner.tid, moment);
            thread.calls.follow(step, functions);
        }
        if self.itrace.last_branches > 0 {
            let flags = u64::from(state.in_transaction) << 2 | u64::from(transfer == Transfer::Abort) << 3;
            thread.last_branches.truncate(self.itrace.last_branches - 1);
            thread.last_branches.push_front([from, to, flags]);
        }
        if self.wanted_branches[usize::from(ends_trace)] >> transfer as u32 & 1 != 0 {
            let mut made = Made {
                addr: to,
                length: step.next.wrapping_sub(from) as u8,
                ..self.made(state, state.time, from)
            };
            (made.flags.transfer, made.flags.ends_trace) = (transfer, ends_trace);
            made.in_kernel = (if from == 0 { to } else { from }) >= self.pt.settings.kernel_start;
            self.push(Kind::Branches, made, list);
        }
    }

    #[inline(never)]
    fn other(&mut self, state: &mut State, item: Item, list: &mut MadeList) {
        let step = |transfer, from, to, ends_trace| Step {
            transfer,
            from,
            next: from,
            to,
            is_indirect: false,
            ends_trace,
        };
        match item {
            Item::Time(tsc) => {
                let Some(clock) = self.pt.settings.clock else { return };
                let tsc = self.pt.rings[state.ring].widen(tsc);
                state.time = state.time.max(clock.time(tsc));
                state.pace.iter_mut().for_each(|pace| pace.set_time(tsc));
                return;
            }
            Item::Begin(ip) => {
                state.pace.iter_mut().for_each(Pace::restart);
                self.branch(state, step(Transfer::Begin, 0, ip, false), list);
            }
            Item::Interrupt { from, to, disables } => {
                let transfer = match to {
                    _ if std::mem::take(&mut state.is_aborting) => Transfer::Abort,
                    Some(_) => Transfer::HardwareInterrupt,
                    None => Transfer::Asynchronous,
                };
                self.branch(state, step(transfer, from, to.unwrap_or(0), disables), list);
            }
            Item::Error(error) => {
                let moment = self.moment(state, state.time);
                self.context.traces.problems().note(
                    &self.context.timeline,
                    self.pt,
                    state.ring,
                    state.runner,
                    moment,
                    error,
                );
                self.lose_path(state);
                let is_shown = self.itrace.errors.is_some_and(|shown| match error.fault {
                    Fault::Overflow => shown.overflows,
                    Fault::Gap => shown.losses,
                    _ => true,
                });
                let made =
                    Made { fault: Some(error.fault), ..self.made(state, state.time, error.ip.unwrap_or(0)) };
                list.samples.extend(is_shown.then_some(made));
            }
            Item::Unfinished(_) => self.lose_path(state),
            Item::Sync(offset) => {
                state.in_transaction = false;
                self.push_payload(state, Kind::Psb, None, notes::payload(0, offset), list);
            }
            Item::Note { packet, ip } => self.note(state, packet, ip, list),
            _ => {}
        }
        state.earlier_time = state.time;
        state.pace.iter_mut().for_each(Pace::catch_up);
    }

    fn lose_path(&mut self, state: &State) {
        let thread = &mut self.threads[state.thread];
        thread.calls.forget();
        thread.last_branches.clear();
    }

    #[inline]
    fn moment(&self, state: &State, time: u64) -> u64 {
        if self.pt.settings.clock.is_some() { time.max(state.proven_time) } else { END_OF_TIME }
    }

    #[inline(always)]
    fn made(&self, state: &State, time: u64, ip: u64) -> Made {
        Made {
            moment: self.moment(state, time),
            time,
            ip,
            period: 1,
            instructions: state.instructions,
            pid: state.runner.pid,
            tid: state.runner.tid,
            cpu: self.pt.rings[state.ring].cpu,
            depth: self.threads[state.thread].calls.depth() as u32,
            flags: Flags { in_transaction: state.in_transaction, ..Flags::default() },
            in_kernel: ip >= self.pt.settings.kernel_start,
            ..Made::default()
        }
    }

    /// Adds the call chain and the last branches, as far as they are wanted.
    #[inline(always)]
    fn push_with_history(&mut self, state: &State, kind: Kind, mut made: Made, list: &mut MadeList) {
        if self.itrace.calls > 0 || self.itrace.last_branches > 0 {
            let (thread, start) = (&self.threads[state.thread], list.bytes.len() as u32);
            self.add_call_chain(thread, made.ip, &mut list.bytes);
            made.branches_start = Some(list.bytes.len() as u32);
            thread.last_branches.iter().flatten().for_each(|word| list.bytes.extend(word.to_le_bytes()));
            made.extra = start..list.bytes.len() as u32;
        }
        self.push(kind, made, list);
    }

    fn add_call_chain(&self, thread: &Thread, ip: u64, bytes: &mut Vec<u8>) {
        let mut level = None;
        for address in [ip].into_iter().chain(thread.calls.return_addresses()).take(self.itrace.calls) {
            let marker =
                if address >= self.pt.settings.kernel_start { context::KERNEL } else { context::USER };
            if level.replace(marker) != Some(marker) {
                bytes.extend(marker.to_le_bytes());
            }
            bytes.extend(address.to_le_bytes());
        }
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, made: Made, list: &mut MadeList) {
        let Some(event) = self.pt.events.of(kind) else { return };
        if self.to_skip > 0 {
            self.to_skip -= 1;
        } else if self.keeps_all || self.context.filter.covers_place(made.time, made.cpu) {
            return list.samples.push(Made { event, ..made });
        }
        // A sample that is dropped must not fill the list, or it would look like the last.
        list.bytes.truncate(list.bytes.len() - made.extra.len());
    }
}
