//! Standard output for much text.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

/// Standard output with no buffer, where Rust's own would search every write for its last line.
pub(crate) fn unbuffered() -> io::Result<File> {
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // A larger pipe wakes its reader less often. Anything else refuses, which does no harm.
    let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    Ok(file)
}
