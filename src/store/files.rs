//! Files in the state folder that several processes share. These functions block.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

const LOCK_POLL: Duration = Duration::from_millis(10);

/// Writes a file that only the user can read. A reader, or a crash, finds the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let dir = make_folder_of(path)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(dir)?.sync_all()
}

/// Removes a file, if there is one. A crash does not bring it back.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    if_found(std::fs::remove_file(path))?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// `None` in place of the error for a missing file.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Takes the sole right to change `path`, among all processes, until the result is dropped.
pub fn lock(path: &Path, patience: Duration) -> io::Result<File> {
    make_folder_of(path)?;
    let file = File::options().create(true).append(true).mode(0o600).open(path.with_extension("lock"))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() < patience => std::thread::sleep(LOCK_POLL),
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "another process keeps it locked"));
            }
        }
    }
}

/// Makes the folder of `path`, for the user alone, and returns it.
pub(super) fn make_folder_of(path: &Path) -> io::Result<&Path> {
    let dir = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map(|()| dir)
}
