//! Writing outputs whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use crate::cli::Outcome;

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether `path` names a file that is open already, and so perhaps holds what others have written to it.
pub fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
}

/// Resolves the symbolic links at the end of `path`, whether or not their target exists.
pub fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |path: &PathBuf| fs::read_link(path).ok().map(|target| path.with_file_name("").join(target));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

pub fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn add_path(error: io::Error, path: &Path) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Lets `produce` write the output, which replaces the contents of `path` only if it succeeds.
pub fn write<T>(path: &Path, produce: impl FnOnce(&mut dyn Write) -> Outcome<T>) -> Outcome<T> {
    let existing = fs::metadata(path).ok().filter(|_| !is_standard(path));
    // A pipe or a device cannot be replaced, so its output is buffered in memory.
    if is_standard(path) || is_descriptor(path) || existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        let mut buffer = Vec::new();
        let produced = produce(&mut buffer)?;
        let append = || File::options().append(true).open(path)?.write_all(&buffer);
        if is_standard(path) { io::stdout().write_all(&buffer) } else { append().map_err(|it| add_path(it, path)) }?;
        return Ok(produced);
    }
    replace(&follow_links(path), existing.map(|existing| existing.permissions()), produce)
}

/// Atomically replaces the directory entry `path` with a new file that `produce` writes.
pub fn replace<T>(
    path: &Path,
    permissions: Option<Permissions>,
    produce: impl FnOnce(&mut dyn Write) -> Outcome<T>,
) -> Outcome<T> {
    let directory = get_parent_directory(path);
    // An unnamed file leaves nothing behind if the process is killed.
    let file = unnamed::create_file(directory).or_else(|_| tempfile::tempfile_in(directory));
    let mut file = file.map_err(|error| add_path(error, path))?;
    let produced = produce(&mut file)?;
    publish_file(file, path, permissions).map_err(|error| add_path(error, path))?;
    Ok(produced)
}

/// Gives the unnamed `file` the name `path`. It is copied only where it cannot be linked.
fn publish_file(mut file: File, path: &Path, permissions: Option<Permissions>) -> io::Result<()> {
    let set_permissions = |file: &File| permissions.clone().map_or(Ok(()), |it| file.set_permissions(it));
    set_permissions(&file)?;
    if unnamed::link_file(&file, path).is_ok() {
        return Ok(());
    }
    // A link cannot replace a file, so that takes a temporary name and a rename.
    let (directory, mut builder) = (get_parent_directory(path), tempfile::Builder::new());
    builder.prefix(".lanefold");
    if let Ok(link) = builder.make_in(directory, |temporary| unnamed::link_file(&file, temporary)) {
        return Ok(link.persist(path)?);
    }
    let mut copy = builder.make_in(directory, |temporary| File::create_new(temporary))?;
    set_permissions(copy.as_file())?;
    file.rewind()?;
    io::copy(&mut file, copy.as_file_mut())?;
    copy.persist(path)?;
    Ok(())
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    pub fn create_file(directory: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(rustix::fs::open(directory, flags, Mode::from_raw_mode(0o666))?.into())
    }

    pub fn link_file(file: &File, path: &Path) -> io::Result<()> {
        // Linking the descriptor itself, with `AT_EMPTY_PATH`, needs a capability.
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, source, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub use tempfile::tempfile_in as create_file;

    pub fn link_file(_file: &File, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
