//! Finds the kernel's tracepoints, whether or not tracefs is mounted.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use super::glob;
use crate::kernel::KernelRef;

const DEBUGFS: &str = "/sys/kernel/debug";
const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// The root of tracefs. If it is not mounted, a privileged caller gets a mount that no other process sees.
pub(crate) fn root(kernel: KernelRef) -> io::Result<PathBuf> {
    let mut remedy = "tracefs is not mounted: run `sudo mount -t tracefs nodev /sys/kernel/tracing`";
    for root in MOUNT_POINTS.map(Path::new) {
        match kernel.list_folder(&root.join("events")) {
            Ok(_) => return Ok(root.to_owned()),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !root.starts_with(DEBUGFS) => {
                remedy = "only root may read tracefs: use sudo, or run \
                          `sudo mount -o remount,mode=750,gid=$(id -g) /sys/kernel/tracing`";
            }
            Err(_) => {}
        }
    }
    static PRIVATE: OnceLock<Option<OwnedFd>> = OnceLock::new();
    let mount = PRIVATE.get_or_init(|| detached_mount().ok()).as_ref();
    mount
        .map(|fd| PathBuf::from(format!("/proc/self/fd/{}", fd.as_raw_fd())))
        .filter(|root| kernel.list_folder(&root.join("events")).is_ok())
        .ok_or_else(|| io::Error::new(io::ErrorKind::PermissionDenied, remedy))
}

fn detached_mount() -> io::Result<OwnedFd> {
    let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

/// The `system:name` and id of each tracepoint that the two patterns match.
pub(super) fn tracepoints(kernel: KernelRef, systems: &str, names: &str) -> io::Result<Vec<(String, u64)>> {
    let events = root(kernel)?.join("events");
    let matching = |folder: &Path, pattern: &str| match glob::is_pattern(pattern) {
        true => {
            let entries = kernel.list_folder(folder).unwrap_or_default();
            entries.into_iter().filter(|entry| glob::matches(pattern, entry)).collect()
        }
        false => vec![pattern.to_owned()],
    };
    let mut found = Vec::new();
    for system in matching(&events, systems) {
        for name in matching(&events.join(&system), names) {
            match kernel.read_file(&events.join(&system).join(&name).join("id")) {
                Ok(id) => found.extend(
                    String::from_utf8_lossy(&id).trim().parse().map(|id| (format!("{system}:{name}"), id)),
                ),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    return Err(io::Error::new(error.kind(), "only root may read tracepoint ids: use sudo"));
                }
                Err(_) => {}
            }
        }
    }
    Ok(found)
}
