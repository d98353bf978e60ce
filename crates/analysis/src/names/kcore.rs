//! The kernel's code as it ran, from the copy that `perf record --kcore` puts beside a recording.
//!
//! The kernel patches itself while it boots, so its ELF file is not quite the code that a trace went through.

use std::path::Path;
use std::sync::OnceLock;

use super::file::ElfFile;
use super::{BinaryKey, BinaryKind, NameOptions};

#[derive(Default)]
pub(super) struct Kcore(OnceLock<Option<ElfFile>>);

impl Kcore {
    /// The bytes from `address` to the end of their segment.
    pub(super) fn code(&self, options: &NameOptions, key: &BinaryKey, address: u64) -> Option<&[u8]> {
        use BinaryKind::{Kernel, KernelSymbol, Module};
        let path = options
            .kcore
            .as_ref()
            .filter(|_| matches!(key.kind, Kernel { .. } | Module { .. } | KernelSymbol { .. }))?;
        let elf = &self.0.get_or_init(|| ElfFile::open(path).ok()).as_ref()?.elf;
        let segment =
            elf.segments().iter().find(|segment| address.wrapping_sub(segment.address) < segment.size)?;
        let bytes = elf.bytes().get(usize::try_from(segment.offset).ok()?..)?;
        bytes.get((address - segment.address) as usize..bytes.len().min(segment.size as usize))
    }
}

impl NameOptions {
    /// Takes the kernel's code and symbols from `recording`, if that is a folder with copies of them.
    pub(crate) fn use_kernel_copy(&mut self, recording: &Path) {
        let copy = |name| Some(recording.join("kcore_dir").join(name)).filter(|path| path.is_file());
        (self.kcore, self.kallsyms) = (copy("kcore"), copy("kallsyms"));
    }

    /// These options, with what opening the recording has `found` in place of those that are not set.
    pub(crate) fn or(self, found: Self) -> Self {
        Self {
            recorded_at: self.recorded_at.or(found.recorded_at),
            kcore: self.kcore.or(found.kcore),
            kallsyms: self.kallsyms.or(found.kallsyms.filter(|_| self.vmlinux.is_none())),
            ..self
        }
    }
}
