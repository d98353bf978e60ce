//! Where code bytes come from.

use std::fmt;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

/// The memory of the traced programs.
pub trait Image {
    /// The section that holds `address` in the current context.
    fn section(&mut self, address: u64) -> Option<Section>;

    /// Copies the code from `address` on, and returns how many bytes there were.
    fn read(&mut self, section: u32, address: u64, buffer: &mut [u8]) -> usize;

    /// Makes the context at time `tsc` the current one. The default has one context for all time.
    fn enter(&mut self, tsc: Option<u64>) -> Context {
        let _ = tsc;
        Context { owner: 0, space: 0, until: u64::MAX }
    }

    /// Whether the address filters let `address` be traced, for a branch in `section`.
    /// Some processors do not say which direct branch left the filters (erratum SKL014).
    fn is_traced(&mut self, section: u32, address: u64) -> bool {
        let _ = (section, address);
        true
    }
}

/// A range of code that never changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// The same number means the same bytes at the same addresses, in any context. Not `u32::MAX`.
    pub id: u32,
    /// Its addresses.
    pub range: Range<u64>,
}

/// Who runs, in which address space, for a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    /// Whom instructions are counted for, such as a thread.
    pub owner: u32,
    /// The same number means the same sections.
    pub space: u64,
    /// The TSC value from which another context may hold.
    pub until: u64,
}

/// One address space that never changes. A reference to it is an [`Image`].
#[derive(Clone, Default)]
pub struct RawImage {
    sections: Vec<(Range<u64>, Arc<ReadCode>)>,
    filters: Vec<Range<u64>>,
}

type ReadCode = dyn Fn(u64, &mut [u8]) -> usize + Send + Sync;

impl fmt::Debug for RawImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.sections.iter().map(|(range, _)| range)).finish()
    }
}

impl RawImage {
    /// Puts `code` at `address`, over any that is there. Sections are numbered from 0 in this order.
    pub fn add(&mut self, address: u64, code: Vec<u8>) {
        self.add_with(address..address.saturating_add(code.len() as u64), move |offset, buffer| {
            code.get(offset as usize..).unwrap_or_default().read(buffer).unwrap_or(0)
        });
    }

    /// The same for code that is read when it is needed. `read` copies it from an offset within `range`
    /// on, and returns how many bytes there were.
    pub fn add_with(
        &mut self,
        range: Range<u64>,
        read: impl Fn(u64, &mut [u8]) -> usize + Send + Sync + 'static,
    ) {
        self.sections.push((range, Arc::new(read)));
    }

    /// Says that tracing was limited to `range`, and to any others given.
    pub fn add_filter(&mut self, range: Range<u64>) {
        self.filters.push(range);
    }

    /// The section that holds `address`, as far as later ones leave it visible.
    pub fn section_at(&self, address: u64) -> Option<Section> {
        let id = self.sections.iter().rposition(|(range, _)| range.contains(&address))?;
        let mut range = self.sections[id].0.clone();
        for (later, _) in &self.sections[id + 1..] {
            if later.end <= address {
                range.start = range.start.max(later.end);
            } else {
                range.end = range.end.min(later.start);
            }
        }
        Some(Section { id: id as u32, range })
    }
}

impl Image for &RawImage {
    fn section(&mut self, address: u64) -> Option<Section> {
        self.section_at(address)
    }

    fn read(&mut self, section: u32, address: u64, buffer: &mut [u8]) -> usize {
        let section = self.sections.get(section as usize).filter(|(range, _)| range.contains(&address));
        section.map_or(0, |(range, read)| read(address - range.start, buffer).min(buffer.len()))
    }

    fn is_traced(&mut self, _: u32, address: u64) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|range| range.contains(&address))
    }
}
