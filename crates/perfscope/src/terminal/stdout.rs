//! Standard output for much text.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use super::pager;

/// Standard output with no buffer, where Rust's own would search every write for its last line. On a
/// terminal the first write starts a pager, so that progress shows until then.
#[derive(Default)]
pub(crate) struct LongText(Option<File>);

impl Write for LongText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(file) = &mut self.0 {
            return file.write(bytes);
        }
        pager::start()?;
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        // A larger pipe wakes its reader less often. Anything else refuses, which does no harm.
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        self.0.insert(file).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
