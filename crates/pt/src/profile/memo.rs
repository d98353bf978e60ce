//! What a packet does from a given node, worked out once.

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
/// The number of steps above which the table starts afresh with the next piece. It bounds memory.
const MOST_STEPS: usize = 1 << 19;
const FIRST_SLOTS: usize = 1 << 12;
/// A node that `Step::key` has no room for.
const TOO_MANY_NODES: NodeId = (1 << 25) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    /// The packet is used up, at `next`.
    Done,
    /// There is no room for more calls: go on from `next` with `rest`.
    More,
    /// An outcome was a return from an earlier step's call: go on from there with `rest`.
    Return,
    /// The TIP was such a return.
    UncompressedReturn,
    /// Only the decoder can tell. Nothing is counted.
    Unusual,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Step {
    /// The node and the input; `u32::MAX` in a free slot.
    key: u32,
    next: NodeId,
    uses: u32,
    /// Where its nodes start in [`Memo::trails`].
    trail: u32,
    /// The return addresses of the calls that are still open at its end.
    calls: [NodeId; MOST_CALLS],
    call_count: u8,
    rest: Input,
    end: End,
}

const FREE: Step = Step {
    key: u32::MAX,
    next: 0,
    uses: 0,
    trail: 0,
    calls: [0; MOST_CALLS],
    call_count: 0,
    rest: SPENT,
    end: End::Unusual,
};

/// A hash table of steps with linear probing, at most half full.
#[derive(Debug)]
pub(super) struct Memo {
    slots: Vec<Step>,
    filled: usize,
    /// For each step, the number of nodes that it runs and then those nodes.
    trails: Vec<NodeId>,
    /// The slots whose `uses` is not 0.
    used: Vec<u32>,
    /// Runs by node that have been taken out of the steps, and the nodes that have any.
    runs: Vec<u64>,
    nodes_run: Vec<NodeId>,
}

impl Memo {
    pub(super) fn new() -> Self {
        Self {
            slots: vec![FREE; FIRST_SLOTS],
            filled: 0,
            trails: Vec::new(),
            used: Vec::new(),
            runs: Vec::new(),
            nodes_run: Vec::new(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.filled > MOST_STEPS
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
            let key = *at << 7 | u32::from(input);
            let mut slot = self.home(key);
            // `uses` is 0 until the step is listed in `used`, and must not wrap.
            if self.slots[slot].key != key || self.slots[slot].uses as i32 <= 0 {
                slot = self.prepare(*at, input, graph, image).ok_or(input)?;
            }
            let step = &mut self.slots[slot];
            if step.end == End::Return && returns.is_empty() {
                return Err(input);
            }
            step.uses += 1;
            returns.push_first(step.calls, step.call_count);
            *at = step.next;
            match step.end {
                End::Done => return Ok(()),
                End::More | End::Unusual => {}
                End::UncompressedReturn => {
                    returns.pop();
                    return Ok(());
                }
                End::Return => {
                    *at = returns.pop().unwrap_or_default();
                    if step.rest == SPENT {
                        return Ok(());
                    }
                }
            }
            input = step.rest;
        }
    }

    #[inline(always)]
    fn home(&self, key: u32) -> usize {
        (u64::from(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & (self.slots.len() - 1)
    }

    #[inline]
    fn probe(&self, key: u32) -> usize {
        let mut slot = self.home(key);
        while self.slots[slot].key != key && self.slots[slot].key != FREE.key {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    /// The slot of a step that is ready to be counted, unless the step is unusual.
    #[inline(never)]
    fn prepare(
        &mut self,
        from: NodeId,
        input: Input,
        graph: &mut Graph,
        image: &mut impl Image,
    ) -> Option<usize> {
        if graph.len() >= TOO_MANY_NODES as usize {
            return None;
        }
        let key = from << 7 | u32::from(input);
        let mut slot = self.probe(key);
        if self.slots[slot].key != key {
            if 2 * self.filled >= self.slots.len() {
                self.grow();
                slot = self.probe(key);
            }
            let trail = self.trails.len();
            self.trails.push(0);
            let step = work_out(from, input, graph, image, &mut self.trails).unwrap_or_else(|| {
                self.trails.truncate(trail + 1);
                FREE
            });
            self.trails[trail] = (self.trails.len() - trail - 1) as u32;
            self.slots[slot] = Step { key, trail: trail as u32, ..step };
            self.filled += 1;
        }
        if self.slots[slot].end == End::Unusual {
            return None;
        }
        if (self.slots[slot].uses as i32) < 0 {
            self.collect();
        }
        if self.slots[slot].uses == 0 {
            self.used.push(slot as u32);
        }
        Some(slot)
    }

    fn grow(&mut self) {
        self.collect();
        let larger = vec![FREE; 2 * self.slots.len()];
        for step in std::mem::replace(&mut self.slots, larger) {
            if step.key != FREE.key {
                let slot = self.probe(step.key);
                self.slots[slot] = step;
            }
        }
    }

    /// Moves the uses of steps to the nodes that they run.
    fn collect(&mut self) {
        for slot in self.used.drain(..) {
            let step = &mut self.slots[slot as usize];
            let uses = u64::from(std::mem::take(&mut step.uses));
            let trail = &self.trails[step.trail as usize..];
            for &node in trail[1..=trail[0] as usize].iter().filter(|_| uses > 0) {
                if self.runs.len() <= node as usize {
                    self.runs.resize(node as usize + 1, 0);
                }
                if self.runs[node as usize] == 0 {
                    self.nodes_run.push(node);
                }
                self.runs[node as usize] += uses;
            }
        }
    }

    /// Gives how often each node ran since the last time.
    pub(super) fn drain(&mut self, mut each: impl FnMut(NodeId, u64)) {
        self.collect();
        for node in self.nodes_run.drain(..) {
            each(node, std::mem::take(&mut self.runs[node as usize]));
        }
    }
}

/// Walks from `at` as far as `input` leads, and appends the nodes to `trail`. `None` if it is unusual.
fn work_out(
    mut at: NodeId,
    input: Input,
    graph: &mut Graph,
    image: &mut impl Image,
    trail: &mut Vec<NodeId>,
) -> Option<Step> {
    let mut outcomes = Outcomes::from_marked(input.max(SPENT).into());
    let mut guard = LoopGuard::new(at);
    let mut step = FREE;
    step.end = loop {
        if input != TARGET && outcomes.len() == 0 {
            break End::Done;
        }
        // What lies outside the section depends on the address space, which a step must not.
        let node = (graph[at].is_read() || graph.is_inside(at)).then(|| graph.read(at, image).ok())??;
        if node.pushes {
            if usize::from(step.call_count) == MOST_CALLS {
                // Steps that only go round a ring of calls would never end.
                reaches_packet(at, graph, image)?;
                break End::More;
            }
            step.calls[usize::from(step.call_count)] = node.next;
            step.call_count += 1;
        }
        trail.push(at);
        if !node.kind.needs_packet() {
            at = node.taken;
            guard.visit(at).ok()?;
            continue;
        }
        at = match (node.kind, outcomes.next()) {
            (Kind::Conditional, Some(taken)) => [node.next, node.taken][usize::from(taken)],
            (Kind::Return, Some(true)) if step.call_count == 0 => break End::Return,
            (Kind::Return, None) if step.call_count == 0 => break End::UncompressedReturn,
            (Kind::Return, outcome @ (Some(true) | None)) => {
                step.call_count -= 1;
                if outcome.is_none() {
                    break End::Done;
                }
                step.calls[usize::from(step.call_count)]
            }
            (Kind::Conditional, None) | (_, Some(_)) => return None,
            (_, None) => break End::Done,
        };
        guard = LoopGuard::new(at);
    };
    Some(Step { next: at, rest: if input == TARGET { TARGET } else { outcomes.marked() as Input }, ..step })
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
