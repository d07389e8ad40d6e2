//! A config file, with all the files that loading it read, so that a change to any of them is noticed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::expand::Scope;
use super::{Config, Error, Launch, ListedCredentials, Variables};

/// Changes with a file's content or permissions. It is absent while there is no file.
pub type Stamp = Option<(u64, u64, i64, i64)>;
type Stamps = BTreeMap<PathBuf, Stamp>;

/// How many looks in a row must find the files as the look before them did.
const STILL_LOOKS: usize = 2;

thread_local! {
    /// Present while [`Watched::load`] runs. Every reader of a file reports here, so none can be forgotten.
    static READ: RefCell<Option<Reads>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Reads {
    stamps: Stamps,
    /// The first read that failed for a reason that may pass with no change to the file.
    failure: Option<Error>,
}

#[derive(Default)]
pub struct Watched {
    path: PathBuf,
    launch: Launch,
    /// As they were just before they were read, and at the last look.
    loaded: Stamps,
    seen: Stamps,
    /// How many looks have found no further change.
    still_looks: usize,
    /// The error of the last load, if a read failed in it and must be retried.
    retrying: Option<String>,
    /// The credentials that the files listed when they could last be parsed.
    listed: Option<ListedCredentials>,
}

impl Watched {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }

    pub fn launched(self, launch: Launch) -> Self {
        Self { launch, ..self }
    }

    /// The files of a failed attempt are watched too, since mending any of them may be the fix.
    pub fn load(&mut self) -> Result<Config, Error> {
        READ.set(Some(Reads::default()));
        let variables = super::variables::current();
        let config = super::load::load(&self.path, &variables, &self.launch);
        self.note_credentials(&config, &variables);
        let config = config.map_err(|error| error.with_credentials(self.listed.clone()));
        let Reads { stamps, failure } = READ.take().unwrap_or_default();
        let config = config.map(|config| Config { files_read: stamps.keys().cloned().collect(), ..config });
        (self.loaded, self.seen) = (stamps.clone(), stamps);
        let must_retry = failure.is_some();
        let config = match (config, failure) {
            // The load went on without the file, so it may have skipped or changed a server.
            (Ok(config), Some(failure)) => Err(failure.with_credentials(config.listed)),
            (config, _) => config,
        };
        self.retrying = config.as_ref().err().filter(|_| must_retry).map(Error::to_string);
        config
    }

    /// Loads the files if they have changed and have been still for some looks, as a writer may not be done.
    /// A load in which a read failed is tried again, and is returned when its outcome differs.
    pub fn load_if_changed(&mut self) -> Option<Result<Config, Error>> {
        let now = self.look();
        let is_still = std::mem::replace(&mut self.seen, now) == self.seen;
        self.still_looks = if is_still { self.still_looks.saturating_add(1) } else { 0 };
        let is_changed = self.seen != self.loaded;
        if self.still_looks < STILL_LOOKS || !(is_changed || self.retrying.is_some()) {
            return None;
        }
        let before = (self.retrying.clone(), self.loaded.clone());
        let config = self.load();
        let is_repeat = self.retrying.is_some() && (&before.0, &before.1) == (&self.retrying, &self.loaded);
        (!is_repeat && self.look() == self.loaded).then_some(config)
    }

    /// A file that cannot be parsed lists what it did before, so that the other files can still take keys away.
    fn note_credentials(&mut self, loaded: &Result<Config, Error>, variables: &Variables) {
        let (before, path) = (self.listed.take(), std::path::absolute(&self.path).unwrap_or_default());
        let scope = Scope { variables, dir: path.parent().unwrap_or(&path) };
        let listed = loaded.as_ref().map_or_else(Error::credentials, Config::credentials).cloned();
        self.listed = listed.or_else(|| Some(before.as_ref()?.with_present_key_files(scope)));
        self.listed.iter_mut().zip(&before).for_each(|(listed, before)| listed.fill_gaps(before));
    }

    fn look(&self) -> Stamps {
        self.loaded.keys().map(|path| (path.clone(), plain_stamp(path))).collect()
    }
}

pub(super) fn note(path: &Path) {
    with_reads(|reads| _ = reads.stamps.entry(path.to_owned()).or_insert_with(|| plain_stamp(path)));
}

pub(super) fn note_failure(path: &Path, error: &io::Error) {
    // For these, the file's stamp changes when it is mended.
    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory) {
        return;
    }
    let failure = || Error::new(path.display(), format!("cannot read the file: {error}"));
    with_reads(|reads| _ = reads.failure.get_or_insert_with(failure));
}

/// Runs a `read` whose failure must not fail the load.
pub(super) fn unnoted<T>(read: impl FnOnce() -> T) -> T {
    let (reads, outcome) = (READ.take(), read());
    READ.set(reads);
    outcome
}

fn with_reads(change: impl FnOnce(&mut Reads)) {
    READ.with_borrow_mut(|reads| reads.as_mut().map(change));
}

/// Links are followed, so a link that now leads elsewhere is a change. One that leads nowhere has a stamp of its own.
pub fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().or_else(|_| path.symlink_metadata()).ok()?;
    Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

/// The times of a pipe or a device change with its use, and say nothing of a new config.
fn plain_stamp(path: &Path) -> Stamp {
    stamp(path).filter(|_| path.is_file() || path.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_still_growing_is_not_loaded() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("config.toml");
        let mut text = String::new();
        let mut add = |name: &str| {
            text += &format!("upstreams.{name}.command = 'server'\n");
            std::fs::write(&path, &text).unwrap();
        };
        add("a");
        let mut watched = Watched::new(&path);
        watched.load().unwrap();
        assert!(watched.load_if_changed().is_none());
        for name in ["b", "c"] {
            add(name);
            assert!(watched.load_if_changed().is_none());
        }
        assert!(watched.load_if_changed().is_none());
        assert_eq!(watched.load_if_changed().unwrap().unwrap().upstreams.len(), 3);
        assert!(watched.load_if_changed().is_none());
    }

    #[test]
    fn a_failed_read_fails_the_load_once_and_is_retried() {
        let dir = tempfile::tempdir().unwrap();
        let (path, env_file) = (dir.path().join("mcp.json"), dir.path().join("loop"));
        let servers = r#"{"servers": {"a": {"command": "a"}, "b": {"command": "b", "envFile": "loop"}}}"#;
        std::fs::write(&path, servers).unwrap();
        std::os::unix::fs::symlink(&env_file, &env_file).unwrap();
        let mut watched = Watched::new(&path);
        let error = watched.load().unwrap_err();
        assert!(error.to_string().contains("loop: cannot read the file"), "{error}");
        assert!(error.credentials().is_some());
        assert!(watched.load_if_changed().is_none());

        // A missing file has the same stamp as the loop, so only a retry notices this.
        std::fs::remove_file(&env_file).unwrap();
        assert_eq!(watched.load_if_changed().unwrap().unwrap().upstreams.len(), 1);
        assert!(watched.load_if_changed().is_none());
    }
}
