//! Small numbers for distinct values, so that hot loops compare and hash integers.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::profile::{StackId, Stacks};

/// Numbers values from 0 in the order that they are first seen.
#[derive(Clone, Debug)]
pub(crate) struct Interner<T> {
    values: Vec<T>,
    table: HashTable<u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), table: HashTable::new() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    #[inline]
    pub(crate) fn intern(&mut self, value: T) -> u32 {
        let hash = FxBuildHasher.hash_one(&value);
        if let Some(&known) = self.table.find(hash, |&known| self.values[known as usize] == value) {
            return known;
        }
        let new = self.values.len() as u32;
        self.values.push(value);
        self.table.insert_unique(hash, new, |&known| FxBuildHasher.hash_one(&self.values[known as usize]));
        new
    }

    /// Copies the value only if it is new.
    pub(crate) fn intern_borrowed<Q: Hash + Eq + ToOwned<Owned = T> + ?Sized>(&mut self, value: &Q) -> u32
    where
        T: Borrow<Q>,
    {
        let known = self.table.find(FxBuildHasher.hash_one(value), |&known| self[known].borrow() == value);
        known.copied().unwrap_or_else(|| self.intern(value.to_owned()))
    }

    pub(crate) fn values(&self) -> &[T] {
        &self.values
    }

    pub(crate) fn into_values(self) -> Vec<T> {
        self.values
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    #[inline]
    fn index(&self, number: u32) -> &T {
        &self.values[number as usize]
    }
}

/// The same for stacks, without an allocation for each.
pub(crate) struct StackInterner<T> {
    stacks: Stacks<T>,
    /// With a part of each hash, so that growing the table does not read every stack again.
    table: HashTable<(u32, StackId)>,
}

impl<T> Default for StackInterner<T> {
    fn default() -> Self {
        Self { stacks: Stacks::default(), table: HashTable::new() }
    }
}

impl<T: Hash + Eq + Copy> StackInterner<T> {
    #[inline]
    pub(crate) fn intern(&mut self, frames: &[T]) -> StackId {
        let short = FxBuildHasher.hash_one(frames) as u32;
        let widen = |short: u32| FxBuildHasher.hash_one(short);
        if let Some(&(_, known)) =
            self.table.find(widen(short), |&(hash, known)| hash == short && self.stacks.get(known) == frames)
        {
            return known;
        }
        let new = self.stacks.push(frames.iter().copied());
        self.table.insert_unique(widen(short), (short, new), |&(hash, _)| widen(hash));
        new
    }

    pub(crate) fn into_stacks(self) -> Stacks<T> {
        self.stacks
    }
}
