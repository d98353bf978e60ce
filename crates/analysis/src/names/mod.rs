//! Finds the files behind a recording's binaries, makes sure that they are the ones that ran, and names
//! addresses from them.

mod binary;
mod debug_files;
mod debuginfod;
mod embedded;
mod file;
mod jit;
mod kcore;
mod kernel;
mod locate;
mod lookup;
mod mapping;
mod origin;
mod problem;
mod processes;
#[cfg(test)]
mod tests;

pub(crate) use binary::hex;
pub use binary::{BinaryKey, BinaryKind};
pub use embedded::Location;
pub(crate) use embedded::{Disguise, EmbeddedNames};
pub(crate) use file::read_source;
pub(crate) use jit::{Reload, jit_key};
pub use lookup::BinaryNames;
pub use perfscope_symbols::{Elf, SourceFrame, Symbol};
pub use problem::Problem;
pub(crate) use processes::is_jitdump;

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use perfscope_format::{Feature, Metadata};
use perfscope_symbols::SimpleperfSymbols;
use rustc_hash::FxHashMap;

use self::embedded::EmbeddedBinary;
use self::kernel::KernelLists;
use self::origin::Origin;
use self::processes::Processes;
use crate::workers::lock;

/// Where to look for names, and how to show them.
#[derive(Clone, Debug, Default)]
pub struct NameOptions {
    /// A folder to take as the root of every path.
    pub symfs: Option<PathBuf>,
    /// A copy of the recorded kernel's /proc/kallsyms.
    pub kallsyms: Option<PathBuf>,
    /// The recorded kernel's ELF file.
    pub vmlinux: Option<PathBuf>,
    /// A copy of the recorded kernel's code, as `perf record --kcore` makes it.
    pub kcore: Option<PathBuf>,
    /// Show names as the linker spells them.
    pub keep_mangled: bool,
    /// When the recording ended, such as its file's modification time. A binary that has no build id and
    /// was written later is not used.
    pub recorded_at: Option<SystemTime>,
    /// Never ask a debuginfod server, whatever `DEBUGINFOD_URLS` says.
    pub offline: bool,
}

/// An option names a file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for {flag}: {cause}; give {wanted}", path.display())]
pub struct Error {
    flag: &'static str,
    path: PathBuf,
    cause: io::Error,
    wanted: &'static str,
}

/// What all the binaries of one recording share.
struct Context {
    options: NameOptions,
    origin: Origin,
    embedded: Result<EmbeddedNames, Problem>,
    simpleperf: SimpleperfSymbols,
    kernel: Arc<KernelLists>,
    processes: Arc<Processes>,
    runtimes: jit::Runtimes,
    /// Why a download failed. No other is tried, since each might wait as long.
    download_failure: OnceLock<String>,
    kcore: kcore::Kcore,
}

impl Context {
    fn embedded(&self, key: &BinaryKey) -> Option<Arc<EmbeddedBinary>> {
        self.embedded.as_ref().ok()?.of(key)
    }

    fn display<'a>(&self, raw: &'a str) -> Cow<'a, str> {
        if self.options.keep_mangled { raw.into() } else { perfscope_symbols::demangle(raw) }
    }

    /// The folder that recorded paths start from.
    fn root(&self) -> &Path {
        self.options.symfs.as_deref().unwrap_or(Path::new("/"))
    }
}

/// The names of every binary in a recording. Files are read when first needed, and once.
pub struct Names {
    context: Arc<Context>,
    binaries: Mutex<FxHashMap<BinaryKey, Arc<BinaryNames>>>,
}

impl Names {
    /// Prepares to name the addresses of the recording that `metadata` describes.
    pub fn new(metadata: &Metadata, options: NameOptions) -> Result<Self, Error> {
        Self::on(Path::new("/"), metadata, options)
    }

    fn on(machine: &Path, metadata: &Metadata, options: NameOptions) -> Result<Self, Error> {
        let check = |flag, path: &Option<PathBuf>, wanted, test: fn(&Path) -> io::Result<()>| match path {
            Some(path) => test(path).map_err(|cause| Error { flag, path: path.clone(), cause, wanted }),
            None => Ok(()),
        };
        check("--symfs", &options.symfs, "a folder that mirrors the recorded machine's root", |path| {
            path.read_dir().map(drop)
        })?;
        check("--kallsyms", &options.kallsyms, "a copy of the recorded machine's /proc/kallsyms", |path| {
            file::open(path).map(drop)
        })?;
        check("--vmlinux", &options.vmlinux, "the recorded kernel's uncompressed ELF file", |path| {
            file::ElfFile::open(path).map(drop)
        })?;
        Ok(Self::with(metadata, options, Arc::new(KernelLists::on(machine)), Arc::default()))
    }

    /// The same, now that a pipe has brought more `metadata`. What was learnt of this machine is kept.
    pub(crate) fn renewed(&self, metadata: &Metadata) -> Self {
        let Context { options, kernel, processes, .. } = &*self.context;
        Self::with(metadata, options.clone(), kernel.clone(), processes.clone())
    }

    fn with(
        metadata: &Metadata,
        options: NameOptions,
        kernel: Arc<KernelLists>,
        processes: Arc<Processes>,
    ) -> Self {
        let feature = |number| metadata.features.get(&Feature(number)).map_or(&[][..], Vec::as_slice);
        let context = Context {
            origin: Origin::of(metadata, options.recorded_at),
            embedded: EmbeddedNames::read(metadata),
            simpleperf: SimpleperfSymbols::parse(feature(128), feature(132)),
            kernel,
            processes,
            runtimes: Default::default(),
            download_failure: OnceLock::new(),
            kcore: kcore::Kcore::default(),
            options,
        };
        Self { context: Arc::new(context), binaries: Mutex::default() }
    }

    /// The names of one binary. This reads nothing yet.
    pub fn of(&self, key: &BinaryKey) -> Arc<BinaryNames> {
        let mut binaries = lock(&self.binaries);
        if let Some(names) = binaries.get(key) {
            return names.clone();
        }
        let names = Arc::new(BinaryNames::new(key.clone(), self.context.clone()));
        binaries.entry(key.clone()).or_insert(names).clone()
    }

    /// Tells that process `pid` mapped `key` as code. That is how jitdump files are found, and the files of
    /// a process in another mount namespace.
    pub fn note_mapping(&self, pid: i32, key: &BinaryKey) {
        self.context.processes.note(pid, key);
    }

    /// Notes that a binary may be reached through the files that `pid` sees.
    pub(crate) fn note_witness(&self, pid: i32, key: &BinaryKey) {
        self.context.processes.note_witness(pid, key);
    }

    /// Like [`Self::note_mapping`] for a process that is running now, and takes hold of the files at once, so
    /// that they can be read after they are deleted or the process's mount namespace is gone.
    pub fn hold_mapping(&self, pid: i32, key: &BinaryKey) {
        self.note_mapping(pid, key);
        let processes = &self.context.processes;
        match key.kind {
            BinaryKind::Jit { pid } => _ = processes.hold(pid, &processes::perf_map(pid)),
            BinaryKind::File if processes::is_jitdump(&key.path) => {
                _ = processes.hold(pid, key.path.as_ref())
            }
            BinaryKind::File => {
                let names = self.of(key);
                match names.image() {
                    Ok(image) if image.root != self.context.root() => _ = names.dwarf_files(),
                    Ok(_) => {}
                    // The next process to map it may live long enough.
                    Err(_) => _ = lock(&self.binaries).remove(key),
                }
            }
            _ => {}
        }
    }

    /// Lets go of binaries that nothing maps any more.
    pub(crate) fn forget(&self, keys: &[BinaryKey]) {
        keys.iter().for_each(|key| _ = lock(&self.binaries).remove(key));
        self.context.processes.forget(keys);
    }

    /// Reads the kernel's list of symbols if it will be needed. That is slow, so run it beside other work.
    pub fn preload_kernel(&self) {
        let is_embedded = self.context.embedded.as_ref().is_ok_and(EmbeddedNames::has_kernel);
        if self.context.origin.samples_kernel && !is_embedded {
            kernel::preload(&self.context);
        }
    }

    /// A raw name as it should be shown.
    pub fn display<'a>(&self, raw: &'a str) -> Cow<'a, str> {
        self.context.display(raw)
    }

    /// What is wrong with the names that the recording carries, if anything.
    pub fn problem(&self) -> Option<Problem> {
        let of_simpleperf =
            || self.context.simpleperf.damage().map(|_| Problem::unreadable_section("are damaged"));
        self.context.embedded.as_ref().err().cloned().or_else(of_simpleperf)
    }
}
