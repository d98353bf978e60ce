//! What a packet does from a given node, remembered if it comes often.

use std::mem;

use crate::block::{LoopGuard, ReturnStack};
use crate::code::{Graph, NodeId};
use crate::{Image, Kind, Outcomes};

/// A packet as the table sees it: up to six outcomes below a stop bit, or [`TARGET`].
pub(super) type Input = u8;
/// A TIP packet.
pub(super) const TARGET: Input = 0;
/// No outcomes are left.
const SPENT: Input = 1;

const MOST_CALLS: usize = 3;
/// The sizes above which the table starts afresh with the next piece. They bound memory.
const MOST_STEPS: usize = (1 << 19) - 1;
const MOST_TRAIL_WORDS: usize = 1 << 24;
const FIRST_SLOTS: usize = 1 << 12;
/// One in this many missing steps is kept. Most never come again, and keeping one costs as much as working
/// it out many times.
const KEEP_EVERY: u32 = 8;
/// A node that `Step::key` has no room for.
const TOO_MANY_NODES: NodeId = (1 << 25) - 1;

/// What is left to do once a step's nodes have run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Then {
    Nothing,
    /// Push its calls, and go on with the rest of the packet, if there was no room for more.
    Call,
    /// An outcome was a return from an earlier step's call: go on from there with the rest.
    Return,
    /// The TIP was such a return.
    DropCall,
}

/// What one input does from one node. It is small, because waiting for it is most of the time.
#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
struct Step {
    /// The node and the input; `u32::MAX` in a free slot.
    key: u32,
    next: NodeId,
    /// Where its calls and nodes start in [`Memo::trails`].
    trail: u32,
    /// It is 0 unless the step is listed in [`Memo::used`], and is collected when it turns negative.
    uses: i16,
    rest: Input,
    then: Then,
}

const FREE: Step = Step { key: u32::MAX, next: 0, trail: 0, uses: 0, rest: SPENT, then: Then::Nothing };

/// The words of a trail before its nodes: the open calls' return addresses, their number, the nodes' number.
const TRAIL_HEAD: usize = MOST_CALLS + 2;

/// A hash table of steps, at most a quarter full.
#[derive(Debug)]
pub(super) struct Memo {
    /// A power of two of them, and a spare one for the last step that was not kept.
    slots: Vec<Step>,
    filled: usize,
    misses: u32,
    trails: Vec<u32>,
    used: Vec<u32>,
    /// Runs by node that have been taken out of the steps, and the nodes that have any.
    runs: Vec<u64>,
    nodes_run: Vec<NodeId>,
}

impl Memo {
    pub(super) fn new() -> Self {
        Self {
            slots: vec![FREE; FIRST_SLOTS + 1],
            filled: 0,
            misses: 0,
            trails: Vec::new(),
            used: Vec::new(),
            runs: Vec::new(),
            nodes_run: Vec::new(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.filled > MOST_STEPS || self.trails.len() > MOST_TRAIL_WORDS
    }

    /// Runs a packet from `at`, and moves `at` past the outcomes. Fails with the part that is left to the decoder.
    #[inline(always)]
    pub(super) fn run(
        &mut self,
        at: &mut NodeId,
        mut input: Input,
        returns: &mut ReturnStack,
        graph: &mut Graph,
        image: &mut impl Image,
    ) -> Result<(), Input> {
        loop {
            let mut slot = self.probe(*at, input);
            if self.slots[slot].uses <= 0 {
                slot = self.prepare(*at, input, graph, image).ok_or(input)?;
            }
            let step = &mut self.slots[slot];
            if step.then == Then::Nothing {
                (*at, step.uses) = (step.next, step.uses.wrapping_add(1));
                return Ok(());
            } else if step.then == Then::Call {
                let head = self.trails[step.trail as usize..].first_chunk().ok_or(input)?;
                let &[calls @ .., count]: &[u32; MOST_CALLS + 1] = head;
                returns.push_first(calls, count as u8);
                *at = step.next;
            } else if step.then == Then::Return {
                *at = returns.pop().ok_or(input)?;
            } else {
                returns.pop();
            }
            step.uses = step.uses.wrapping_add(1);
            if step.rest == SPENT {
                return Ok(());
            }
            input = step.rest;
        }
    }

    #[inline(always)]
    fn spare(&self) -> usize {
        self.slots.len() - 1
    }

    /// The slot of a step, or the free one where it belongs.
    ///
    /// Nodes are numbered as they are met, so the first try keeps code that runs together on the same
    /// pages. Later ones are scattered, for the nodes that have many steps.
    #[inline(always)]
    fn probe(&self, from: NodeId, input: Input) -> usize {
        let (key, mask) = (from << 7 | u32::from(input), self.spare() - 1);
        let mut slot = (from as usize * 5 + usize::from(input)) & mask;
        while self.slots[slot].key != key && self.slots[slot].key != FREE.key {
            slot = (slot + (key.wrapping_mul(0x9e37_79b9) >> 8 | 1) as usize) & mask;
        }
        slot
    }

    /// The slot of a step that is ready to be counted, unless it is one for the decoder.
    #[cold]
    fn prepare(
        &mut self,
        from: NodeId,
        input: Input,
        graph: &mut Graph,
        image: &mut impl Image,
    ) -> Option<usize> {
        let mut slot = self.probe(from, input);
        if self.slots[slot].key == FREE.key {
            if graph.len() >= TOO_MANY_NODES as usize {
                return None;
            }
            self.free_spare();
            let trail = self.trails.len();
            let Some(step) = work_out(from, input, graph, image, &mut self.trails) else {
                self.trails.truncate(trail);
                return None;
            };
            let step = Step { key: from << 7 | u32::from(input), ..step };
            self.misses = self.misses.wrapping_add(1);
            if !self.misses.is_multiple_of(KEEP_EVERY) || self.is_full() {
                slot = self.spare();
                self.slots[slot] = step;
                return Some(slot);
            }
            self.filled += 1;
            if 4 * self.filled > self.slots.len() {
                self.grow();
                slot = self.probe(from, input);
            }
            self.slots[slot] = step;
        }
        match self.slots[slot].uses {
            0 => self.used.push(slot as u32),
            _ => self.collect(slot),
        }
        Some(slot)
    }

    /// Its trail is the last one.
    fn free_spare(&mut self) {
        let spare = self.spare();
        if self.slots[spare].key != FREE.key {
            self.collect(spare);
            self.trails.truncate(mem::replace(&mut self.slots[spare], FREE).trail as usize);
        }
    }

    fn grow(&mut self) {
        self.used.clear();
        let larger = vec![FREE; 2 * self.spare() + 1];
        for step in mem::replace(&mut self.slots, larger).into_iter().filter(|step| step.key != FREE.key) {
            let slot = self.probe(step.key >> 7, step.key as Input & 0x7f);
            self.slots[slot] = step;
            self.used.extend((step.uses != 0).then_some(slot as u32));
        }
    }

    /// Moves the uses of a step to the nodes that it runs.
    fn collect(&mut self, slot: usize) {
        let step = &mut self.slots[slot];
        let uses = u64::from(mem::take(&mut step.uses) as u16);
        let (head, nodes) = self.trails[step.trail as usize..].split_at(TRAIL_HEAD);
        for &node in nodes[..head[TRAIL_HEAD - 1] as usize].iter().filter(|_| uses > 0) {
            if self.runs.len() <= node as usize {
                self.runs.resize(node as usize + 1, 0);
            }
            if self.runs[node as usize] == 0 {
                self.nodes_run.push(node);
            }
            self.runs[node as usize] += uses;
        }
    }

    /// Gives how often each node ran since the last time.
    pub(super) fn drain(&mut self, mut each: impl FnMut(NodeId, u64)) {
        self.free_spare();
        while let Some(slot) = self.used.pop() {
            self.collect(slot as usize);
        }
        for node in self.nodes_run.drain(..) {
            each(node, mem::take(&mut self.runs[node as usize]));
        }
    }
}

/// Walks from `at` as far as `input` leads, and appends the trail. `None` if it is one for the decoder.
fn work_out(
    mut at: NodeId,
    input: Input,
    graph: &mut Graph,
    image: &mut impl Image,
    trails: &mut Vec<u32>,
) -> Option<Step> {
    let trail = trails.len();
    trails.extend([0; TRAIL_HEAD]);
    let mut outcomes = Outcomes::from_marked(input.max(SPENT).into());
    let mut awaits_target = input == TARGET;
    let (mut calls, mut call_count) = ([0; MOST_CALLS], 0);
    let (mut guard, mut then) = (LoopGuard::new(at), Then::Nothing);
    while awaits_target || outcomes.len() > 0 {
        // What lies outside the section depends on the address space, which a step must not.
        let node = (graph[at].is_read() || graph.is_inside(at)).then(|| graph.read(at, image).ok())??;
        if node.pushes {
            if call_count == MOST_CALLS {
                // Steps that only go round a ring of calls would never end.
                reaches_packet(at, graph, image)?;
                break;
            }
            calls[call_count] = node.next;
            call_count += 1;
        }
        trails.push(at);
        if !node.kind.needs_packet() {
            at = node.taken;
            guard.visit(at).ok()?;
            continue;
        }
        awaits_target = false;
        match (node.kind, outcomes.next()) {
            (Kind::Conditional, Some(taken)) => at = if taken { node.taken } else { node.next },
            (Kind::Return, Some(true) | None) if call_count > 0 => {
                call_count -= 1;
                at = calls[call_count];
            }
            (Kind::Return, Some(true)) => {
                then = Then::Return;
                break;
            }
            (Kind::Return, None) => then = Then::DropCall,
            (Kind::Conditional, None) | (_, Some(_)) => return None,
            (_, None) => {}
        }
        guard = LoopGuard::new(at);
    }
    let node_count = (trails.len() - trail - TRAIL_HEAD) as u32;
    trails[trail..][..MOST_CALLS].copy_from_slice(&calls);
    trails[trail..][MOST_CALLS..TRAIL_HEAD].copy_from_slice(&[call_count as u32, node_count]);
    Some(Step {
        next: at,
        trail: trail as u32,
        rest: if awaits_target { TARGET } else { outcomes.marked() as Input },
        then: if call_count > 0 { Then::Call } else { then },
        ..FREE
    })
}

fn reaches_packet(mut at: NodeId, graph: &mut Graph, image: &mut impl Image) -> Option<()> {
    let mut guard = LoopGuard::new(at);
    loop {
        let node = graph.read(at, image).ok()?;
        if node.kind.needs_packet() {
            return Some(());
        }
        at = node.taken;
        guard.visit(at).ok()?;
    }
}
