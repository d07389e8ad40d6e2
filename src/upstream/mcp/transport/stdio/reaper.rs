//! A tiny second process that kills the children's process groups if the gateway dies without doing so.
//!
//! The kernel's parent-death signal reaches only a direct child, and `npx` puts the server two levels down.

use std::collections::HashSet;
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

/// The hidden subcommand that calls [`run`].
pub const COMMAND: &str = "reap-children";

static REAPER: LazyLock<Option<Mutex<Child>>> = LazyLock::new(|| {
    let reaper = std::env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        command.arg(COMMAND).env_clear().process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    });
    reaper
        .inspect_err(|error| tracing::warn!("children may outlive a crash of the gateway: {error}"))
        .ok()
        .map(Mutex::new)
});

/// Reads groups to watch (`N`) and to forget (`-N`), and kills the rest when its input ends.
pub fn run() {
    let mut groups = HashSet::new();
    let lines = std::io::stdin().lock().lines().map_while(Result::ok);
    for number in lines.filter_map(|line| line.parse::<i32>().ok()) {
        match number {
            2.. => groups.insert(number),
            _ => groups.remove(&number.saturating_neg()),
        };
    }
    for group in groups.into_iter().filter_map(Pid::from_raw) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

pub(super) fn watch(group: Pid) {
    tell(group.as_raw_nonzero().get());
}

pub(super) fn forget(group: Pid) {
    tell(-group.as_raw_nonzero().get());
}

fn tell(number: i32) {
    if let Some(reaper) = &*REAPER
        && let Some(input) = &mut reaper.lock().stdin
    {
        let _ = input.write_all(format!("{number}\n").as_bytes());
    }
}
