//! Downloads through elfutils' client, which brings TLS, proxies and the cache that gdb shares.

use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::Context;
use super::binary::{hex, same_build};
use super::file::{ElfFile, one_at_a_time};

#[derive(Clone, Copy)]
pub(super) enum Artifact {
    Executable,
    DebugInfo,
}

/// Gives `None` if no server is to be asked, or if none has the file.
pub(super) fn fetch(context: &Context, artifact: Artifact, build_id: &[u8]) -> io::Result<Option<ElfFile>> {
    let is_asked = std::env::var("DEBUGINFOD_URLS").is_ok_and(|urls| !urls.trim().is_empty());
    if !is_asked || context.options.offline || build_id.is_empty() {
        return Ok(None);
    }
    let mut client = Command::new("debuginfod-find");
    client.arg(match artifact {
        Artifact::Executable => "executable",
        Artifact::DebugInfo => "debuginfo",
    });
    // Its messages tell a missing file from a failure, so they must not be translated.
    client.arg(hex(build_id)).env("LC_ALL", "C").stdin(Stdio::inherit());
    let output = one_at_a_time(|| client.output())
        .map_err(|error| io::Error::other(format!("cannot run debuginfod-find: {error}")))?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        let message = message.lines().last().unwrap_or_default();
        return if message.contains("No such file") { Ok(None) } else { Err(io::Error::other(message)) };
    }
    let file = ElfFile::open(&PathBuf::from(String::from_utf8_lossy(&output.stdout).trim_end()))?;
    if !same_build(build_id, file.elf.build_id()) {
        return Err(io::Error::other("the server sent another build"));
    }
    Ok(Some(file))
}
