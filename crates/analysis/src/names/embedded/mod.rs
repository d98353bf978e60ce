//! The names that a recording carries in its private section `names`. docs/names.md gives the layout.

mod binary;
mod codec;

pub(super) use binary::EmbeddedBinary;

use std::ops::Range;
use std::sync::Arc;

use perfscope_format::{Metadata, PrivateSection};
use perfscope_symbols::{SourceFrame, Symbol};
use rayon::prelude::*;

use self::codec::{Decoder, Encode};
use super::jit::jit_key;
use super::{BinaryKey, BinaryKind, Names, Problem};

const NAME: &str = "names";
const VERSION: u32 = 1;

/// All that is known of one place in a binary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The place: a file offset in a file or the vDSO, and a run-time address in anything else.
    pub offset: u64,
    /// Its ELF virtual address.
    pub address: Option<u64>,
    /// The symbol that covers it.
    pub symbol: Option<Symbol<'a>>,
    /// Its inlined functions and lines, innermost first.
    pub source: Vec<SourceFrame>,
}

/// How a copy of a recording differs from the original. `()` changes nothing.
pub(crate) trait Disguise: Sync {
    fn key(&self, key: &BinaryKey) -> BinaryKey {
        key.clone()
    }

    fn location(&self, _: &BinaryKey, _: &mut Location<'_>) {}

    /// Text about a binary.
    fn text(&self, _: &BinaryKey, text: &str) -> String {
        text.into()
    }
}

impl Disguise for () {}

/// The symbols, inlined functions and lines of the places that were sampled.
///
/// Places in the kernel and in modules are kept as distances from the reference symbol and the base in
/// their [`BinaryKey`], so the section holds no kernel address, and stays true if those are moved.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct EmbeddedNames {
    binaries: Vec<Arc<EmbeddedBinary>>,
}

impl EmbeddedNames {
    /// Adds the binary that a reader will know as `key`. Its `locations` come from
    /// [`BinaryNames::location`](super::BinaryNames::location), and may be edited first.
    #[cfg(test)]
    pub(crate) fn add<'a>(&mut self, key: &BinaryKey, locations: impl IntoIterator<Item = Location<'a>>) {
        self.binaries.extend(EmbeddedBinary::new(key, locations).map(Arc::new));
    }

    /// Looks up the sampled offsets of each binary, and keeps the reasons for missing or doubtful names too.
    pub(crate) fn gather(names: &Names, sampled: &[(BinaryKey, Vec<u64>)], with_source: bool) -> Self {
        Self::gather_disguised(names, sampled, with_source, &())
    }

    /// The same for a copy of the recording in which addresses and paths are changed.
    pub(crate) fn gather_disguised(
        names: &Names,
        sampled: &[(BinaryKey, Vec<u64>)],
        with_source: bool,
        disguise: &impl Disguise,
    ) -> Self {
        let gather = |(key, offsets): &(BinaryKey, Vec<u64>)| {
            let names = names.of(key);
            let locate = |&offset: &u64| match with_source {
                true => names.location(offset),
                false => Location {
                    offset,
                    address: names.address(offset),
                    symbol: names.symbol(offset),
                    source: Vec::new(),
                },
            };
            // Loading a binary's tables takes one core, and would keep any other that came waiting.
            let mut locations: Vec<_> = offsets.iter().take(1).map(locate).collect();
            locations.par_extend(offsets.par_iter().skip(1).with_min_len(256).map(locate));
            let is_complete = locations.iter().all(|location| location.symbol.is_some());
            let is_void = names.was_rewritten();
            locations.iter_mut().for_each(|location| disguise.location(key, location));
            let mut binary =
                EmbeddedBinary::new(&disguise.key(key), locations.into_iter().filter(|_| !is_void))?;
            let file = names.image().ok().and_then(|image| image.file.file.as_ref());
            if let Some(file) = file.filter(|_| key.kind == BinaryKind::File && key.build_id.is_empty()) {
                binary.version = file.version().into();
            }
            if is_void {
                binary.why_missing = names.problem();
            } else {
                binary.doubt = names.doubt();
                binary.why_missing = if is_complete { None } else { names.why_missing() };
            }
            for problem in binary.why_missing.iter_mut().chain(&mut binary.doubt) {
                problem.cause = disguise.text(key, &problem.cause);
            }
            Some(Arc::new(binary))
        };
        Self { binaries: sampled.par_iter().with_max_len(1).filter_map(gather).collect() }
    }

    /// Puts the section into `metadata`, in place of any that was there.
    pub(crate) fn store(&self, metadata: &mut Metadata) {
        let mut bytes = Vec::new();
        self.binaries.encode(&mut bytes);
        metadata.set_private(PrivateSection { name: NAME, version: VERSION, bytes: &bytes });
    }

    pub(super) fn read(metadata: &Metadata) -> Result<Self, Problem> {
        match metadata.private(NAME) {
            None => Ok(Self::default()),
            Some(PrivateSection { version: VERSION, bytes, .. }) => {
                let binaries =
                    Decoder(bytes).get().ok_or_else(|| Problem::unreadable_section("are damaged"))?;
                Ok(Self { binaries })
            }
            Some(PrivateSection { version, .. }) => {
                Err(Problem::unreadable_section(&format!("are of version {version}")))
            }
        }
    }

    pub(super) fn of(&self, key: &BinaryKey) -> Option<Arc<EmbeddedBinary>> {
        EmbeddedBinary::find(&self.binaries, key).cloned()
    }

    /// The position, moment and range of each stored function that replaced another in a process.
    pub(super) fn jit_reloads(&self, pid: i32) -> impl Iterator<Item = (u64, u64, Range<u64>)> {
        let path = jit_key(pid).path;
        self.binaries.iter().filter_map(move |binary| binary.as_reload(&path))
    }

    pub(super) fn has_kernel(&self) -> bool {
        self.binaries.iter().any(|binary| binary.is_kernel())
    }
}
