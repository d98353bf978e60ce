//! Output files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

pub(crate) type Sink<'a> = BufWriter<&'a mut (dyn Write + Send)>;

pub(crate) fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
}

/// Writes to `path`, or for `-` to standard output. A file that exists is replaced only if `fill` succeeds.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut Sink<'_>) -> io::Result<()>) -> anyhow::Result<()> {
    let buffered = |out: &mut (dyn Write + Send)| {
        let mut sink: Sink<'_> = BufWriter::with_capacity(1 << 16, out);
        fill(&mut sink)?;
        sink.flush()
    };
    if is_standard_output(path) {
        return buffered(&mut io::stdout()).context("cannot write to standard output");
    }
    let written = match draft(path) {
        Ok(Some((mut draft, target))) => {
            buffered(draft.as_file_mut()).and_then(|()| Ok(draft.persist(target).map(drop)?))
        }
        Ok(None) => File::options().append(true).open(path).and_then(|mut stream| buffered(&mut stream)),
        Err(error) => Err(error),
    };
    written.with_context(|| cannot_write(path))
}

/// Fails before any work is done if `path` cannot be written or is the `input`.
pub(crate) fn check(path: &Path, input: Option<&Path>) -> anyhow::Result<()> {
    if is_standard_output(path) {
        return Ok(());
    }
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let is_input = input.and_then(identity).is_some_and(|input| Some(input) == identity(path));
    ensure!(!is_input && input != Some(path), "{} is the input; name another output with -o", path.display());
    draft(path).map(drop).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// A new file beside the one that it is to replace, and that one's path. A device or a pipe has none.
fn draft(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let (target, mode) = match fs::metadata(path) {
        Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        // `/dev/stdout` may lead to a file that the shell holds open.
        Ok(old) if !old.is_file() || path.starts_with("/dev/fd") || path == Path::new("/dev/stdout") => {
            return Ok(None);
        }
        Ok(old) => (path.canonicalize()?, old.mode() & 0o777),
        Err(_) => (std::path::absolute(path)?, 0o666),
    };
    let folder = target.parent().unwrap_or(&target);
    let draft = tempfile::Builder::new()
        .prefix(".perfscope")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder);
    // The draft's random name would only confuse.
    Ok(Some((draft.map_err(|error| error.kind())?, target)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        fs::write(&path, "old").unwrap();
        let failed =
            write(&path, |out| out.write_all(&[0; 1 << 20]).and(Err(io::ErrorKind::StorageFull.into())));
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_link_and_a_private_mode_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write(&link, |out| out.write_all(b"new")).unwrap();
        assert!(link.is_symlink() && check(&link, Some(&file)).is_err());
        assert_eq!(
            (fs::read_to_string(&file).unwrap(), fs::metadata(&file).unwrap().mode() & 0o777),
            ("new".into(), 0o600)
        );
    }
}
