//! The most that a child may do with each protected path, and with each folder on the way to one.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::config::Config;
use crate::store::state_dir;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// What editors and people add to the name of a file's copy.
const COPY_ENDINGS: [&str; 10] = ["~", "#", ".bak", ".new", ".old", ".orig", ".save", ".swo", ".swp", ".tmp"];

/// Each level includes those before it, and holds for all that is below a folder.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Nothing,
    List,
    Read,
    Full,
}

/// A device and an inode. A rule belongs to these, whatever name the file has or is given.
pub type FileId = (u64, u64);

pub fn file_id(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

/// Paths as the config gives them. They need not exist.
pub struct Protected {
    state: PathBuf,
    secret: Vec<PathBuf>,
    trusted: Vec<PathBuf>,
}

impl Protected {
    pub fn of(config: &Config) -> Self {
        let mut trusted = config.trusted_files();
        // The gateway runs its own file again, outside the sandbox. Linux marks the name once an upgrade replaces it.
        trusted.extend(std::env::current_exe().ok().map(|program| {
            let replaced = program.to_str().and_then(|name| name.strip_suffix(" (deleted)"));
            replaced.map_or_else(|| program.clone(), PathBuf::from)
        }));
        Self { state: state_dir(config), secret: config.secret_files(), trusted }
    }
}

/// Its paths have no links in them.
#[derive(Default)]
pub struct Limits {
    /// The folders in which a change could replace a protected path.
    on_the_way: BTreeMap<PathBuf, Level>,
    secret: Vec<PathBuf>,
    by_id: HashMap<FileId, Level>,
}

impl Limits {
    pub fn of(protected: &Protected) -> Self {
        let mut limits = Self::default();
        // To list a folder above it would be to list the state folder too.
        limits.add(&protected.state, Level::Nothing, Level::Nothing);
        for path in &protected.secret {
            limits.add(path, Level::Nothing, if path.is_dir() { Level::Nothing } else { Level::List });
        }
        protected.trusted.iter().for_each(|path| limits.add(path, Level::Read, Level::Read));
        for (folder, level) in limits.on_the_way.clone() {
            limits.limit_file(&folder, level);
        }
        limits
    }

    fn add(&mut self, path: &Path, own: Level, above: Level) {
        // A pipe or a terminal, such as `/dev/stdout`, keeps nothing.
        if path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
            return;
        }
        let (real, steps) = resolve(path);
        let passed = steps.iter().filter_map(|step| step.parent()).map(|folder| (folder, Level::Read));
        let holding = real.ancestors().skip(1).map(|folder| (folder, above));
        // Nothing in `/proc` can be replaced, and the child's own entry is not there yet.
        for (folder, level) in passed.chain(holding).filter(|(folder, _)| !folder.starts_with("/proc")) {
            let limit = self.on_the_way.entry(folder.to_owned()).or_insert(level);
            *limit = level.min(*limit);
        }
        self.limit_file(&real, own);
        if own == Level::Nothing {
            self.secret.push(real);
        }
    }

    fn limit_file(&mut self, path: &Path, level: Level) {
        if let Ok(file) = path.metadata() {
            let limit = self.by_id.entry(file_id(&file)).or_insert(level);
            *limit = level.min(*limit);
        }
    }

    /// By identity, so that it also holds for a hard link or a second mount.
    pub fn most_for(&self, file: FileId) -> Level {
        self.by_id.get(&file).copied().unwrap_or(Level::Full)
    }

    pub fn folders_on_the_way(&self) -> impl Iterator<Item = &Path> {
        self.on_the_way.keys().map(PathBuf::as_path).filter(|folder| !self.is_secret(folder))
    }

    pub fn is_on_the_way(&self, real: &Path) -> bool {
        self.on_the_way.contains_key(real)
    }

    pub fn is_secret(&self, real: &Path) -> bool {
        self.secret.iter().any(|secret| real.starts_with(secret))
    }

    /// Whether it is named like a backup, an editor's swap file or a rotated log, beside a secret file.
    pub fn is_copy_of_secret(&self, real: &Path) -> bool {
        fn name(path: &Path) -> Option<&str> {
            Some(path.file_name()?.to_str()?.trim_start_matches(['.', '#']))
        }
        let is_numbered =
            |end: &str| end.strip_prefix(['.', '-']).is_some_and(|end| end.starts_with(char::is_numeric));
        self.secret
            .iter()
            .filter_map(|secret| {
                name(real)?.strip_prefix(name(secret)?).filter(|_| secret.parent() == real.parent())
            })
            .any(|end| COPY_ENDINGS.contains(&end) || is_numbered(end))
    }
}

/// Where `path` leads, and each entry that is looked up on the way there. A part that is missing counts as a folder.
pub fn resolve(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let (mut real, mut steps, mut links) = (PathBuf::new(), Vec::new(), 0);
    let mut rest = std::path::absolute(path).unwrap_or_default();
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return (real, steps) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::ParentDir => _ = real.pop(),
            Component::Normal(name) => {
                real.push(name);
                steps.push(real.clone());
                if let Some(target) = real.read_link().ok().filter(|_| links < MAX_LINKS) {
                    links += 1;
                    real.pop();
                    after = target.join(after);
                }
            }
            Component::RootDir => real = PathBuf::from("/"),
            Component::CurDir | Component::Prefix(_) => {}
        }
        rest = after;
    }
}
