//! The processor's stack of return addresses, which compressed returns refer to.

use crate::code::NodeId;

pub(crate) const RETURN_STACK_DEPTH: usize = 64;

/// A ring, indexed by a byte so that it needs no bounds checks.
#[derive(Clone, Debug)]
pub(crate) struct ReturnStack {
    ring: [NodeId; 256],
    top: u8,
    depth: u8,
}

impl ReturnStack {
    pub(crate) fn new() -> Self {
        Self { ring: [0; 256], top: 0, depth: 0 }
    }

    pub(crate) fn clear(&mut self) {
        self.depth = 0;
    }

    #[inline]
    pub(crate) fn push(&mut self, node: NodeId) {
        self.push_first([node], 1);
    }

    /// Pushes the first `count` of `nodes`. Writing them all is cheaper than a branch on how many.
    #[inline]
    pub(crate) fn push_first<const N: usize>(&mut self, nodes: [NodeId; N], count: u8) {
        for (index, &node) in nodes.iter().enumerate() {
            self.ring[usize::from(self.top.wrapping_add(index as u8))] = node;
        }
        self.top = self.top.wrapping_add(count);
        self.depth = (self.depth + count).min(RETURN_STACK_DEPTH as u8);
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<NodeId> {
        self.depth = self.depth.checked_sub(1)?;
        self.top = self.top.wrapping_sub(1);
        Some(self.ring[usize::from(self.top)])
    }

    pub(crate) fn replace_each(&mut self, mut replace: impl FnMut(NodeId) -> NodeId) {
        for below in 1..=self.depth {
            let node = &mut self.ring[usize::from(self.top.wrapping_sub(below))];
            *node = replace(*node);
        }
    }
}
