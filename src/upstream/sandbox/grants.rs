//! Gives a child all that is not protected, entry by entry.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::Errno;

use super::folders::{IN_HOME, is_temporary, variable};
use super::kernel::{self, Rules};
use super::limits::{FileId, Level, Limits, file_id, resolve};

/// For each folder on the way. An entry takes a few microseconds, and `/tmp` may have a million.
const MAX_ENTRIES: usize = 1024;

/// The rules that a child got. The kernel holds on to their inodes, so no other file can take one's number.
#[derive(Default)]
pub struct Grants(HashMap<FileId, Level>);

impl Grants {
    /// The child also gets its `own` folders, wherever they are.
    pub fn make<'a>(
        rules: &mut Rules,
        limits: &Limits,
        command: &Command,
        own: impl IntoIterator<Item = &'a Path>,
    ) -> io::Result<Self> {
        let mut grants = Self::default();
        let mut grant = |path: &Path| grants.add(rules, limits, path);
        let is_open = |path: &PathBuf| {
            !is_temporary(path) && !limits.is_secret(path) && !limits.is_copy_of_secret(path)
        };
        for folder in limits.folders_on_the_way() {
            grant(folder)?;
            let mut entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            entries.by_ref().take(MAX_ENTRIES).filter(is_open).try_for_each(|path| grant(&path))?;
            if entries.next().is_some() {
                tracing::warn!(
                    folder = %folder.display(),
                    "a sandboxed child gets only {MAX_ENTRIES} of this folder's entries, and those that its settings name"
                );
            }
        }
        // These must work even in a folder that is too large, or that the gateway may not list.
        for step in named_by(command).iter().flat_map(|path| resolve(path).1) {
            if step.parent().is_some_and(|folder| limits.is_on_the_way(folder)) && is_open(&step) {
                grant(&step)?;
            }
        }
        own.into_iter().try_for_each(grant)?;
        Ok(grants)
    }

    fn add(&mut self, rules: &mut Rules, limits: &Limits, path: &Path) -> io::Result<()> {
        let (metadata, file) = match kernel::open(path).and_then(|file| Ok((file.metadata()?, file))) {
            Ok(opened) => opened,
            Err(error) if is_out_of_reach(&error) => return Ok(()),
            Err(error) => return Err(error),
        };
        let id = file_id(&metadata);
        let level = limits.most_for(id);
        // What a link leads to is judged where it lies.
        if !metadata.is_symlink() && level != Level::Nothing && self.0.insert(id, level).is_none() {
            rules.allow(&file, metadata.is_dir(), level)?;
        }
        Ok(())
    }

    pub fn are_within(&self, limits: &Limits) -> bool {
        self.0.iter().all(|(file, level)| *level <= limits.most_for(*file))
    }
}

/// Whether the fault is the entry's own, as with a dead mount, and not a shortage that would leave out others too.
fn is_out_of_reach(error: &io::Error) -> bool {
    !matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}

/// All that may be a path in the command's program, arguments and environment.
fn named_by(command: &Command) -> Vec<PathBuf> {
    let cwd = command.get_current_dir().unwrap_or(Path::new("."));
    let values = command.get_envs().filter_map(|(_, value)| value);
    let texts =
        command.get_args().chain([command.get_program()]).chain(values).filter_map(|text| text.to_str());
    let in_home = variable(command, "HOME").into_iter().flat_map(|home| IN_HOME.map(|name| home.join(name)));
    texts
        .flat_map(|text| text.split([':', '=']))
        .map(|path| cwd.join(path))
        .chain(in_home)
        .chain([cwd.to_owned()])
        .collect()
}
