//! Names generated code, and tells apart the functions that took turns at one address.
//!
//! A function that replaced another becomes a binary of its own, which the timeline maps at the moment of
//! loading. The process's plain JIT binary then stands for whatever was first at each address.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use perfscope_symbols::{Bytes, JitCode, JitFunction};
use rustc_hash::FxHashMap;

use super::file::{MappedFile, under};
use super::processes::{is_jitdump, perf_map};
use super::{BinaryKey, BinaryKind, Context, Names, Problem, lock};

/// A function that took the addresses of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reload {
    pub(crate) pid: i32,
    /// When, on the recording's clock.
    pub(crate) moment: u64,
    pub(crate) range: Range<u64>,
    pub(crate) key: BinaryKey,
}

/// A process's functions, read once; `None` if it left no file.
type LazyCode = OnceLock<Option<Arc<JitCode>>>;

/// What the JIT binaries of a recording share, by process.
#[derive(Default)]
pub(super) struct Runtimes {
    code: Mutex<FxHashMap<i32, Arc<LazyCode>>>,
    /// How many of the functions the timeline has been told of.
    placed: Mutex<FxHashMap<i32, usize>>,
}

impl Runtimes {
    pub(super) fn is_placed(&self, pid: i32) -> bool {
        lock(&self.placed).contains_key(&pid)
    }
}

/// The functions of one JIT binary.
pub(super) struct JitNames {
    pub(super) code: Arc<JitCode>,
    /// The function that the binary is, if it is a reload.
    only: Option<usize>,
    placed: usize,
    /// Whether an address was named for the latest of several functions, for want of their times.
    pub(super) guessed: AtomicBool,
}

impl JitNames {
    pub(super) fn load(context: &Context, key: &BinaryKey, pid: i32) -> Result<Self, Problem> {
        let slot = lock(&context.runtimes.code).entry(pid).or_default().clone();
        let parse = || {
            let (dumps, map) = (dumps(context, pid), open(context, pid, &perf_map(pid)));
            (map.is_some() || !dumps.is_empty())
                .then(|| Arc::new(JitCode::parse(&dumps, &map.unwrap_or_default())))
        };
        Ok(Self {
            code: slot.get_or_init(parse).clone().ok_or_else(|| Problem::no_jit_names(pid))?,
            only: key.inode.map(|(_, _, position, _)| position as usize),
            placed: lock(&context.runtimes.placed).get(&pid).copied().unwrap_or(0),
            guessed: AtomicBool::new(false),
        })
    }

    pub(super) fn function(&self, address: u64) -> Option<&JitFunction> {
        let functions = self.code.functions();
        if let Some(position) = self.only {
            return functions.get(position).filter(|function| function.range().contains(&address));
        }
        let history = self.code.history(address);
        let (&first, &latest) = (history.first()?, history.last()?);
        if latest < self.placed {
            return Some(&functions[first]);
        }
        let name = |position: usize| functions[position].symbol().name;
        self.guessed.fetch_or(history.iter().any(|&other| name(other) != name(latest)), Relaxed);
        Some(&functions[latest])
    }
}

impl Names {
    /// Has the maps and dumps read again when they are next needed, since a running process adds to them.
    pub(crate) fn forget_generated_code(&self) {
        lock(&self.binaries).retain(|key, _| !matches!(key.kind, BinaryKind::Jit { .. }));
        lock(&self.context.runtimes.code).clear();
    }

    /// The reloads that come to light as `pid` maps `key` at `moment`. They must be given to the timeline.
    pub(crate) fn jit_reloads(&self, pid: i32, key: &BinaryKey, moment: u64) -> Vec<Reload> {
        let context = &*self.context;
        let is_dump = is_jitdump(&key.path);
        if !(is_dump || key.kind == BinaryKind::Jit { pid }) || context.runtimes.is_placed(pid) {
            return Vec::new();
        }
        let reload = |position, moment, range| {
            let key = BinaryKey { inode: Some((0, 0, position, moment)), ..jit_key(pid) };
            Reload { pid, moment, range, key }
        };
        let stored = context.embedded.iter().flat_map(|names| names.jit_reloads(pid));
        let stored: Vec<_> =
            stored.map(|(position, moment, range)| reload(position, moment, range)).collect();
        if !stored.is_empty() || context.embedded(&jit_key(pid)).is_some() {
            lock(&context.runtimes.placed).insert(pid, 0);
            return stored;
        }
        // This reading is not kept: in a pipe, the process may have much more to write.
        let code = JitCode::parse(&if is_dump { dumps(context, pid) } else { Vec::new() }, &[]);
        let Some(first) = code.functions().first().and_then(JitFunction::time) else { return Vec::new() };
        // A runtime maps its dump just before it writes the first function, which ties the two clocks.
        let shift = match (context.origin.is_monotonic, moment) {
            (true, _) => 0,
            (false, 0) => return Vec::new(),
            (false, _) => moment.wrapping_sub(first),
        };
        lock(&context.runtimes.placed).insert(pid, code.functions().len());
        let replacing =
            (0..).zip(code.functions()).filter(|&(position, _)| code.replaces_another(position as usize));
        replacing
            .filter_map(|(position, function)| {
                Some(reload(position, function.time()?.wrapping_add(shift), function.range()))
            })
            .collect()
    }
}

/// The key of a process's generated code as a whole.
pub(crate) fn jit_key(pid: i32) -> BinaryKey {
    BinaryKey {
        kind: BinaryKind::Jit { pid },
        path: perf_map(pid).display().to_string(),
        ..BinaryKey::default()
    }
}

fn dumps(context: &Context, pid: i32) -> Vec<Bytes> {
    context.processes.dumps(pid).iter().filter_map(|path| open(context, pid, path.as_ref())).collect()
}

/// Hosts are not compared, since people carry these files along with a recording. Another process's would
/// have to match in both its id and its random addresses.
fn open(context: &Context, pid: i32, path: &Path) -> Option<Bytes> {
    let mirrored = context.options.symfs.as_ref().map(|root| under(root, path));
    let mut places =
        mirrored.into_iter().chain(context.processes.written_by(pid, path)).chain([PathBuf::from(path)]);
    places.find_map(|place| MappedFile::open(&place).ok()).map(Bytes::new)
}
