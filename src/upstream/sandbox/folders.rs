//! Makes the folders that programs expect to make for themselves, where the sandbox would not let them.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

use super::limits::{Limits, resolve};

/// Where npx, uvx and most other programs keep what they download.
pub const IN_HOME: [&str; 4] = [".cache", ".config", ".local/share", ".npm"];
const TEMPORARY_PREFIX: &str = "toolcrib-child-";

/// Returns the child's own temporary folder, if it needs one.
pub fn provide(command: &mut Command, limits: &Limits, own_folder: &Path) -> io::Result<Option<TempDir>> {
    let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let real = |name| variable(command.as_std(), name).map(|path| resolve(path).0);
    let (home, temporary) = (real("HOME"), real("TMPDIR").unwrap_or_else(|| resolve(Path::new("/tmp")).0));
    let own = resolve(own_folder).0;
    let is_hidden = |folder: &Path| limits.is_secret(folder) && !folder.starts_with(&own);

    match home {
        Some(home) if is_hidden(&home) => {
            make(own_folder)?;
            command.env("HOME", own_folder);
        }
        // A home that cannot be written is no worse than it is without the sandbox.
        Some(home) if limits.is_on_the_way(&home) && home.is_dir() => {
            IN_HOME.iter().for_each(|name| drop(make(&home.join(name))));
        }
        _ => {}
    }

    if is_hidden(&temporary) {
        make(own_folder)?;
        command.env("TMPDIR", own_folder);
    } else if limits.is_on_the_way(&temporary) {
        // Not in the state folder: browsers put sockets here, and a socket's path has at most 107 bytes.
        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(0o700));
        if let Ok(folder) = builder.tempdir_in(temporary) {
            command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, folder.path())));
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

/// Whether it is some child's own temporary folder.
pub fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()))
}

/// The absolute path that the child gets in this variable.
pub fn variable<'a>(command: &'a std::process::Command, name: &str) -> Option<&'a Path> {
    let value = command.get_envs().find(|(key, _)| *key == name)?.1?;
    Some(Path::new(value)).filter(|path| path.is_absolute())
}
