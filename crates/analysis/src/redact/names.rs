//! The names of the sampled places, stored under their stand-ins.

use std::sync::{Mutex, MutexGuard};

use perfscope_format::CpuMode;

use super::layout::{Layout, REACH};
use super::records::NO_REFERENCE;
use super::scrubber::Scrubber;
use crate::names::{BinaryKey, BinaryKind, Disguise, EmbeddedNames, Location};
use crate::recording::Context;
use crate::resolve;
use crate::workers::lock;

pub(super) fn gather(
    context: &Context,
    mut places: Vec<resolve::Location>,
    scrubber: Scrubber<'_>,
) -> EmbeddedNames {
    places.sort_unstable();
    places.dedup();
    let of_binary = |places: &[resolve::Location]| {
        let offsets = places.iter().flat_map(|place| [place.line_offset(None), place.offset]);
        let mut offsets: Vec<u64> = offsets.collect();
        offsets.sort_unstable();
        offsets.dedup();
        (context.timeline.binary(places[0].binary).clone(), offsets)
    };
    let sampled: Vec<_> = places.chunk_by(|a, b| a.binary == b.binary).map(of_binary).collect();
    let disguise = StandIns { layout: scrubber.layout, scrubber: Mutex::new(scrubber) };
    EmbeddedNames::gather_disguised(&context.names, &sampled, true, &disguise)
}

struct StandIns<'a> {
    layout: &'a Layout,
    scrubber: Mutex<Scrubber<'a>>,
}

impl<'a> StandIns<'a> {
    fn scrubber(&self) -> MutexGuard<'_, Scrubber<'a>> {
        lock(&self.scrubber)
    }
}

impl Disguise for StandIns<'_> {
    fn key(&self, key: &BinaryKey) -> BinaryKey {
        let kind = match &key.kind {
            BinaryKind::Kernel { reference } => {
                let symbol = reference.as_ref().map_or(NO_REFERENCE, |(symbol, _)| symbol);
                BinaryKind::Kernel { reference: Some((symbol.into(), self.layout.image.base)) }
            }
            &BinaryKind::Module { base } => {
                BinaryKind::Module { base: self.layout.code(base, CpuMode::Kernel) }
            }
            kind => kind.clone(),
        };
        BinaryKey { kind, path: self.scrubber().path(&key.path).into(), ..key.clone() }
    }

    fn location(&self, key: &BinaryKey, location: &mut Location<'_>) {
        let mut scrubber = self.scrubber();
        if scrubber.details.paths {
            for file in location.source.iter_mut().filter_map(|frame| frame.file.as_mut()) {
                *file = scrubber.path(file).into();
            }
        }
        let mode = match key.kind {
            BinaryKind::File | BinaryKind::Vdso => return,
            BinaryKind::Jit { .. } => CpuMode::User,
            _ => CpuMode::Kernel,
        };
        let (old, new) = (location.offset, self.layout.code(location.offset, mode));
        (location.offset, location.address) = (new, None);
        // A symbol that reaches further than any code would tell the distance to its neighbour.
        location.symbol.take_if(|symbol| symbol.size > REACH);
        if let Some(symbol) = &mut location.symbol {
            symbol.start = new.wrapping_sub(old.wrapping_sub(symbol.start));
        }
    }

    fn text(&self, key: &BinaryKey, text: &str) -> String {
        // The path may hold spaces, which would end it in free text.
        let path = self.key(key).path;
        self.scrubber().text(&text.replace(&key.path, &path))
    }
}
