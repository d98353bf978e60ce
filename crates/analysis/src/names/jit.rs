//! Finds the files in which a runtime describes the code that it generated.

use std::path::{Path, PathBuf};

use perfscope_symbols::{Bytes, JitCode};

use super::file::{MappedFile, under};
use super::processes::perf_map;
use super::{Context, Problem};

pub(super) fn load(context: &Context, pid: i32) -> Result<JitCode, Problem> {
    let read = |path: &Path| places(context, pid, path).iter().find_map(|path| MappedFile::open(path).ok());
    let map = read(&perf_map(pid));
    let dumps = context.processes.dumps(pid);
    let dumps: Vec<_> = dumps.iter().filter_map(|path| read(path.as_ref())).map(Bytes::new).collect();
    if map.is_none() && dumps.is_empty() {
        return Err(Problem::no_jit_names(pid));
    }
    Ok(JitCode::parse(map.as_ref().map_or(&[], AsRef::as_ref), &dumps))
}

fn places(context: &Context, pid: i32, path: &Path) -> Vec<PathBuf> {
    // Hosts are not compared, since people carry these files along with a recording. Another process's
    // would have to match in both its id and its random addresses.
    let mirrored = context.options.symfs.as_ref().map(|root| under(root, path));
    mirrored.into_iter().chain(context.processes.written_by(pid, path)).chain([path.into()]).collect()
}
