//! Walks the code from where the path stands to the instruction that an event belongs to.

use super::{Block, Item, Path, State};
use crate::code::{Node, NodeId};
use crate::{Event, Fault, Image, Kind, Outcomes, Packet};

/// Notices when a walk that consumes no packet comes back to a node, by Brent's method.
pub(crate) struct LoopGuard {
    mark: NodeId,
    steps: u32,
}

impl LoopGuard {
    #[inline]
    pub(crate) fn new(start: NodeId) -> Self {
        Self { mark: start, steps: 0 }
    }

    #[inline]
    pub(crate) fn visit(&mut self, node: NodeId) -> Result<(), Fault> {
        if node == self.mark {
            return Err(Fault::EndlessLoop);
        }
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.mark = node;
        }
        Ok(())
    }
}

impl<I: Image> Path<I> {
    #[inline]
    pub(crate) fn follow_outcomes(
        &mut self,
        outcomes: Outcomes,
        sink: &mut impl FnMut(Item),
    ) -> Result<(), Fault> {
        for taken in outcomes {
            let mut node = self.run_to_branch(sink)?;
            while !matches!(node.kind, Kind::Conditional | Kind::Return) {
                let Some(to) = self.deferred_target(sink)? else { return Ok(()) };
                self.branch_to(node, to, sink);
                node = self.run_to_branch(sink)?;
            }
            let to = match (node.kind, taken) {
                (Kind::Conditional, true) => node.taken,
                (Kind::Conditional, false) => node.next,
                (_, true) => {
                    self.returns.pop().ok_or_else(|| self.stop_at(node, Fault::UnknownCaller, sink))?
                }
                (_, false) => return Err(self.stop_at(node, Fault::Mismatch, sink)),
            };
            self.tell_time(sink);
            self.pass(node, to, taken, sink);
        }
        Ok(())
    }

    /// A processor may hold a TIP back until the TNT packet that it is filling is full.
    #[cold]
    fn deferred_target(&mut self, sink: &mut impl FnMut(Item)) -> Result<Option<u64>, Fault> {
        let mut ahead = self.cursor;
        match ahead.next(&self.piece.bytes) {
            Some(Ok(Event::Target(to))) => {
                self.cursor = ahead;
                Ok(Some(to))
            }
            // The TIP was lost, which the next step will say.
            None | Some(Err(_) | Ok(Event::Overflow)) => Ok(None),
            Some(Ok(_)) => {
                let node = self.read()?;
                Err(self.stop_at(node, Fault::Mismatch, sink))
            }
        }
    }

    #[inline]
    pub(super) fn follow_target(&mut self, to: u64, sink: &mut impl FnMut(Item)) -> Result<(), Fault> {
        let node = self.run_to_branch(sink)?;
        if node.kind == Kind::Conditional {
            return Err(self.stop_at(node, Fault::Mismatch, sink));
        }
        self.branch_to(node, to, sink);
        Ok(())
    }

    pub(super) fn follow_disable(
        &mut self,
        to: Option<u64>,
        sink: &mut impl FnMut(Item),
    ) -> Result<(), Fault> {
        let node = self.run_until(sink, |path, node| match (node.kind, to) {
            (Kind::Jump | Kind::Call, Some(to)) => path.graph.address(node.taken) == to,
            (Kind::Jump | Kind::Call, None) => {
                !path.image.is_traced(path.graph.section_of(node), path.graph.address(node.taken))
            }
            (kind, _) => kind == Kind::MoveCr3 && to.is_none(),
        })?;
        let to = to
            .or_else(|| matches!(node.kind, Kind::Jump | Kind::Call).then(|| self.graph.address(node.taken)));
        self.leave(node, to, sink);
        Ok(())
    }

    pub(super) fn follow_interrupt(
        &mut self,
        from: u64,
        to: Option<u64>,
        disables: bool,
        sink: &mut impl FnMut(Item),
    ) -> Result<(), Fault> {
        self.run_to(from, sink)?;
        if disables
            && self.cursor.reader.errata.skd022
            && let Ok(node @ Node { kind: Kind::VmEntry, .. }) = self.read()
            && node.instructions.count() == 1
        {
            self.leave(node, to, sink);
            return Ok(());
        }
        self.tell_time(sink);
        sink(Item::Interrupt { from, to, disables });
        match to {
            Some(to) if !disables => self.go_to(to),
            _ => self.state = State::Off,
        }
        Ok(())
    }

    pub(super) fn follow_note(
        &mut self,
        packet: Packet,
        mut ip: Option<u64>,
        sink: &mut impl FnMut(Item),
    ) -> Result<(), Fault> {
        match (packet, ip) {
            (Packet::ModeTsx { aborted: true, .. }, Some(at))
                if self.cursor.reader.errata.bdm64 && !self.leads_to(at) =>
            {
                self.go_to(at);
            }
            (_, Some(at)) => self.run_to(at, sink)?,
            _ => {}
        }
        let cause = match packet {
            Packet::Ptw { .. } => Some(Kind::PtWrite),
            Packet::Pip { .. } if ip.is_none() => Some(Kind::MoveCr3),
            _ => None,
        };
        if let Some(cause) = cause {
            let node = self.run_until(sink, |_, node| node.kind == cause)?;
            if node.kind == cause {
                ip = Some(node.instructions.last());
                self.tell_time(sink);
                self.pass(node, node.next, false, sink);
            } else if cause == Kind::PtWrite {
                return Err(self.stop_at(node, Fault::Mismatch, sink));
            }
        }
        self.tell_time(sink);
        sink(Item::Note { packet, ip });
        Ok(())
    }

    /// Runs up to the instruction at `ip`, which no branch that needs a packet may come before.
    pub(super) fn run_to(&mut self, ip: u64, sink: &mut impl FnMut(Item)) -> Result<(), Fault> {
        let mut guard = LoopGuard::new(self.at);
        while self.graph.address(self.at) != ip {
            let node = self.read()?;
            if node.instructions.before(ip).is_some() {
                self.run_part(node, ip, sink);
            } else if node.kind.needs_packet() {
                return Err(self.stop_at(node, Fault::Mismatch, sink));
            } else {
                self.pass(node, node.taken, node.kind.is_branch(), sink);
                guard.visit(self.at)?;
            }
        }
        Ok(())
    }

    fn leads_to(&mut self, ip: u64) -> bool {
        let (at, returns) = (self.at, self.returns.clone());
        let leads = self.run_to(ip, &mut ignore).is_ok();
        (self.at, self.returns) = (at, returns);
        leads
    }

    #[inline(always)]
    fn run_to_branch(&mut self, sink: &mut impl FnMut(Item)) -> Result<Node, Fault> {
        self.run_until(sink, |_, _| false)
    }

    /// Runs up to the first node that needs a packet or that `is_wanted`, and returns it.
    #[inline(always)]
    fn run_until(
        &mut self,
        sink: &mut impl FnMut(Item),
        is_wanted: impl Fn(&mut Self, &Node) -> bool,
    ) -> Result<Node, Fault> {
        let mut guard = LoopGuard::new(self.at);
        loop {
            let node = self.read()?;
            if node.kind.needs_packet() || is_wanted(self, &node) {
                return Ok(node);
            }
            self.pass(node, node.taken, node.kind.is_branch(), sink);
            guard.visit(self.at)?;
        }
    }

    /// Runs the instructions of `node` before the one at `ip`.
    fn run_part(&mut self, node: Node, ip: u64, sink: &mut impl FnMut(Item)) {
        if let Some(instructions) = node.instructions.before(ip).filter(|before| before.count() > 0) {
            sink(Item::Block(Block { instructions, kind: Kind::Plain, ..self.block(node, ip, false) }));
            self.at = self.graph.locate(ip, &mut self.image);
        }
    }

    /// Runs `node`, whose branch does not fit the packet, to where it is unknown what came next.
    #[cold]
    fn stop_at(&mut self, node: Node, fault: Fault, sink: &mut impl FnMut(Item)) -> Fault {
        sink(Item::Block(self.block(node, 0, false)));
        self.at = self.graph.locate(node.instructions.last(), &mut self.image);
        fault
    }

    #[inline(always)]
    fn branch_to(&mut self, node: Node, to: u64, sink: &mut impl FnMut(Item)) {
        self.tell_time(sink);
        sink(Item::Block(self.block(node, to, true)));
        self.keep_returns(node);
        self.go_to(to);
    }

    fn leave(&mut self, node: Node, to: Option<u64>, sink: &mut impl FnMut(Item)) {
        let taken =
            node.kind.is_branch() && (node.kind != Kind::Conditional || to != Some(node.instructions.end()));
        self.tell_time(sink);
        sink(Item::Block(Block { disables: true, ..self.block(node, to.unwrap_or(0), taken) }));
        self.keep_returns(node);
        self.state = State::Off;
    }

    /// A return pops the stack even when it is not compressed.
    #[inline]
    fn keep_returns(&mut self, node: Node) {
        if node.pushes {
            self.returns.push(node.next);
        } else if node.kind == Kind::Return {
            self.returns.pop();
        }
    }

    #[inline(always)]
    fn pass(&mut self, node: Node, to: NodeId, taken: bool, sink: &mut impl FnMut(Item)) {
        sink(Item::Block(self.block(node, self.graph.address(to), taken)));
        if node.pushes {
            self.returns.push(node.next);
        }
        self.at = to;
    }

    #[inline(always)]
    fn block(&self, node: Node, to: u64, taken: bool) -> Block {
        let Node { instructions, kind, .. } = node;
        Block { instructions, to, section: self.graph.section_of(&node), kind, taken, disables: false }
    }

    #[inline(always)]
    fn read(&mut self) -> Result<Node, Fault> {
        self.graph.read(self.at, &mut self.image)
    }
}

fn ignore(_: Item) {}
