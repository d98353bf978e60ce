//! Small numbers for values and for call paths.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Numbers distinct values from 0, in the order in which they are first seen.
#[derive(Clone, Debug)]
pub(super) struct Interner<T> {
    pub(super) values: Vec<T>,
    ids: HashTable<u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ids: HashTable::new() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub(super) fn id(&mut self, value: T) -> u32 {
        self.find(&value).unwrap_or_else(|| self.add(value))
    }

    /// Like [`Self::id`], but copies the value only if it is new.
    pub(super) fn id_of<Q: Hash + Eq + ToOwned<Owned = T> + ?Sized>(&mut self, value: &Q) -> u32
    where
        T: Borrow<Q>,
    {
        self.find(value).unwrap_or_else(|| self.add(value.to_owned()))
    }

    fn find<Q: Hash + Eq + ?Sized>(&self, value: &Q) -> Option<u32>
    where
        T: Borrow<Q>,
    {
        self.ids
            .find(FxBuildHasher.hash_one(value), |&id| self.values[id as usize].borrow() == value)
            .copied()
    }

    fn add(&mut self, value: T) -> u32 {
        let id = self.values.len() as u32;
        self.values.push(value);
        let hash = |&id: &u32| FxBuildHasher.hash_one(&self.values[id as usize]);
        self.ids.insert_unique(hash(&id), id, hash);
        id
    }
}

/// A call path: that of `parent`, then `frame`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) parent: u32,
    pub(super) frame: u32,
}

/// Call paths that share their beginnings. A node comes after its parent.
#[derive(Clone, Debug)]
pub(super) struct Tree {
    nodes: Interner<Node>,
    /// The nodes along the path that was added last, which the next one mostly repeats.
    last_path: Vec<u32>,
}

impl Default for Tree {
    fn default() -> Self {
        let mut nodes = Interner::default();
        nodes.id(Node { parent: Self::ROOT, frame: u32::MAX });
        Self { nodes, last_path: Vec::new() }
    }
}

impl Tree {
    /// The empty path.
    pub(super) const ROOT: u32 = 0;

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes.values
    }

    pub(super) fn child(&mut self, parent: u32, frame: u32) -> u32 {
        self.nodes.id(Node { parent, frame })
    }

    /// The node of a path, outermost frame first.
    pub(super) fn path(&mut self, frames: impl IntoIterator<Item = u32>) -> u32 {
        let mut node = Self::ROOT;
        for (depth, frame) in frames.into_iter().enumerate() {
            node = match self.last_path.get(depth) {
                Some(&known) if self.nodes()[known as usize].frame == frame => known,
                _ => {
                    let child = self.child(node, frame);
                    self.last_path.truncate(depth);
                    self.last_path.push(child);
                    child
                }
            };
        }
        node
    }

    /// Turns each node's own weight into that of all the paths through it.
    pub(super) fn accumulate<W: Copy + std::ops::AddAssign>(&self, weights: &mut [W]) {
        for (id, node) in self.nodes().iter().enumerate().skip(1).rev() {
            let weight = weights[id];
            weights[node.parent as usize] += weight;
        }
    }
}
