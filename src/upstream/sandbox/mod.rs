//! Keeps stdio servers away from the gateway's secrets and from other callers' folders, with Landlock.
//!
//! Landlock only allows, and a right on a folder holds for all that is below it. So the folders on the way to a
//! protected path get next to no rights (`limits`), and each of their other entries gets all (`grants`).

mod folders;
mod grants;
#[cfg_attr(not(target_os = "linux"), path = "no_kernel.rs")]
mod kernel;
mod limits;

use std::io;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::watch;

use self::grants::Grants;
use self::limits::{Limits, Protected};
use crate::config::Config;

/// Follows an error that the sandbox may have caused.
pub const HINT: &str = "; it runs in a sandbox, and if that is what denied it, the operator can move its files to \
                        a folder of their own, or set `sandbox = false` for this upstream";

/// What the config in force protects, which is nothing without `[auth]`.
#[derive(Clone)]
pub struct Sandbox(watch::Sender<Option<Arc<Protected>>>);

/// What one child was started under. The default is that of a server with `sandbox = false`.
#[derive(Default)]
pub struct Confinement {
    protected: Option<watch::Receiver<Option<Arc<Protected>>>>,
    /// Absent if the child may use everything.
    grants: Option<Grants>,
    /// Removed when the child has gone.
    temporary: Option<TempDir>,
}

impl Sandbox {
    pub fn new(config: &Config) -> Self {
        let sandbox = Self(watch::Sender::new(None));
        sandbox.protect(config);
        sandbox
    }

    /// Also has each running child checked against the files as they now are.
    pub fn protect(&self, config: &Config) {
        let applies = cfg!(target_os = "linux") && config.auth.is_some();
        self.0.send_replace(applies.then(|| Arc::new(Protected::of(config))));
    }

    pub fn is_on(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Starts a child that may use `own_folder`, although that is in the state folder.
    pub fn spawn(&self, command: &mut Command, own_folder: &Path) -> io::Result<(Child, Confinement)> {
        let mut changes = self.0.subscribe();
        let protected = changes.borrow_and_update().clone();
        let mut confinement = Confinement { protected: Some(changes), ..Confinement::default() };
        let Some(protected) = protected else { return Ok((command.spawn()?, confinement)) };

        let mut rules = kernel::Rules::new()?;
        confinement.temporary = folders::provide(command, &Limits::of(&protected), own_folder)?;
        // Making folders may have changed what is on the way.
        let limits = Limits::of(&protected);
        let own = confinement.temporary.iter().map(TempDir::path).chain([own_folder]);
        confinement.grants = Some(Grants::make(&mut rules, &limits, command.as_std(), own)?);
        Ok((rules.spawn(command)?, confinement))
    }
}

impl Confinement {
    pub fn is_confined(&self) -> bool {
        self.grants.is_some()
    }

    /// Returns once a reload protects something that the child can reach. Its rules cannot be changed from outside.
    pub async fn outdated(&mut self) {
        while let Some(changes) = &mut self.protected
            && changes.changed().await.is_ok()
        {
            let Some(protected) = changes.borrow_and_update().clone() else { continue };
            if !self.grants.as_ref().is_some_and(|grants| grants.are_within(&Limits::of(&protected))) {
                return;
            }
        }
        std::future::pending().await
    }
}

/// Whether a line of a child's standard error tells of something that the sandbox may have refused.
pub fn is_denial(line: &str) -> bool {
    let line = line.to_lowercase();
    let signs = ["permission denied", "permissiondenied", "eacces", "not permitted", "no new privileges"];
    signs.iter().any(|sign| line.contains(sign))
}
