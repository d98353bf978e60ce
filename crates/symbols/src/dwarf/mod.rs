//! Source lines and inlined calls from DWARF.
//!
//! Each unit, line table and function is parsed once, by whichever thread first needs it, and then shared.

mod functions;
mod index;
mod lines;
mod sections;
mod unit;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use self::index::Index;
use self::sections::Sections;
use crate::{Elf, Error, Result};

type Reader<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;

/// One level of what the source says is running at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// The function's name, still mangled.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The line; 0 if unknown.
    pub line: u32,
}

/// A file that split DWARF may be in.
#[derive(Clone, Copy, Debug)]
pub enum SplitFile<'a> {
    /// The binary's `.dwp` package.
    Package,
    /// One unit's `.dwo` file, at the path where the compiler wrote it.
    Object(&'a Path),
}

type OpenSplit = dyn Fn(SplitFile<'_>) -> Option<Arc<Elf>> + Send + Sync;

self_cell::self_cell! {
    struct Indexed {
        owner: Sections,
        #[not_covariant]
        dependent: Index,
    }
}

/// The DWARF of one binary. Any number of threads may look addresses up at once.
pub struct DebugInfo {
    indexed: Indexed,
    damage: OnceLock<Error>,
}

impl DebugInfo {
    /// Indexes the DWARF in `file`, with the `supplement` that [`Elf::supplement_link`] names. `open_split`
    /// is asked for split DWARF when an address needs it; what it gives is checked against the unit's id.
    pub fn new(
        file: &Elf,
        supplement: Option<&Elf>,
        open_split: impl Fn(SplitFile<'_>) -> Option<Arc<Elf>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let sections = Sections::load(file, supplement, Box::new(open_split))?;
        let damage = OnceLock::new();
        Ok(Self { indexed: Indexed::new(sections, |sections| Index::new(sections, &damage)), damage })
    }

    /// What runs at a virtual address: the innermost inlined function first, the real function last.
    /// Damage costs only what it held, and is kept for [`Self::damage`].
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        self.indexed.with_dependent(|_, index| index.frames(address, true, &self.damage))
    }

    /// The same without files and lines, whose tables then stay unread.
    pub fn functions(&self, address: u64) -> Vec<SourceFrame> {
        self.indexed.with_dependent(|_, index| index.frames(address, false, &self.damage))
    }

    /// The first thing found missing or damaged so far.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.get()
    }
}

impl fmt::Debug for DebugInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebugInfo").field("damage", &self.damage).finish_non_exhaustive()
    }
}

/// Turns a failure into an absence, and notes it in `damage`.
fn salvage<T>(result: Result<T, impl Into<Error>>, damage: &OnceLock<Error>) -> Option<T> {
    result.map_err(|error| damage.set(error.into())).ok()
}
