//! The calls to Linux.

use std::fs::File;
use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus,
};
use rustix::fs::{Mode, OFlags};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use tokio::process::{Child, Command};

use super::limits::Level;

/// Later versions add rights over devices and sockets, which are left as they are.
const VERSION: ABI = ABI::V3;
const UNAVAILABLE: &str = "with [auth] it must run in a sandbox, and Landlock is not available here; use Linux 5.13 \
                           or later with Landlock on, or set `sandbox = false` for this upstream";
/// With these, a child of a gateway that runs as root could read memory or files past Landlock.
const BYPASSING: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::SYS_PTRACE)
    .union(CapabilitySet::SYS_MODULE)
    .union(CapabilitySet::SYS_RAWIO)
    .union(CapabilitySet::PERFMON)
    .union(CapabilitySet::BPF)
    .union(CapabilitySet::DAC_READ_SEARCH)
    .union(CapabilitySet::MKNOD);

pub struct Rules(RulesetCreated);

/// Gives a handle that reads nothing, and follows no link at the end of `path`.
pub fn open(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?.into())
}

impl Rules {
    pub fn new() -> io::Result<Self> {
        let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let first =
            required.handle_access(AccessFs::from_all(ABI::V1)).map_err(|_| io::Error::other(UNAVAILABLE))?;
        let all = first.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(VERSION));
        all.and_then(Ruleset::create).map(Self).map_err(failure)
    }

    pub fn allow(&mut self, file: &File, is_folder: bool, level: Level) -> io::Result<()> {
        let rights = match level {
            Level::Nothing => BitFlags::EMPTY,
            Level::List => AccessFs::ReadDir.into(),
            Level::Read => AccessFs::from_read(VERSION),
            Level::Full => AccessFs::from_all(VERSION),
        };
        let rights = if is_folder { rights } else { rights & AccessFs::from_file(VERSION) };
        if !rights.is_empty() {
            (&mut self.0).add_rule(PathBeneath::new(file, rights)).map_err(failure)?;
        }
        Ok(())
    }

    /// Landlock restricts one thread and what that starts, so a thread is made for the purpose.
    pub fn spawn(self, command: &mut Command) -> io::Result<Child> {
        // Until the thread ends, it is inside the child's sandbox with all of the gateway's memory.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let runtime = tokio::runtime::Handle::current();
        let start = move || {
            let mut sets = capabilities(None)?;
            if sets.permitted.intersects(BYPASSING) {
                for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
                    set.remove(BYPASSING);
                }
                set_capabilities(None, sets)?;
            }
            // This also sets `no_new_privs`, so no program gets those capabilities back.
            let status = self.0.restrict_self().map_err(failure)?;
            if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
                return Err(io::Error::other(UNAVAILABLE));
            }
            let _entered = runtime.enter();
            command.spawn()
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, start)?;
            thread.join().unwrap_or_else(|_| Err(failure("its thread failed")))
        })
    }
}

fn failure(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot set up its sandbox ({cause}); `sandbox = false` runs it without one"))
}
