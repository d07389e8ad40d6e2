//! `toolcrib pin`.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use super::options::{ProjectConfig, QUIET};
use super::output::{count, note, say};
use super::{Outcome, runtime};
use crate::catalog::listing_account;
use crate::catalog::pins::{Change, ChangeKind, Lock};
use crate::telemetry::audit::listed;
use crate::upstream::Upstream;
use crate::view::unknown;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ProjectConfig,
    /// Only the tools of these upstreams
    #[arg(value_name = "UPSTREAM")]
    upstreams: Vec<String>,
    /// Approve without asking
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args) -> Outcome {
    let mut config = args.file.load(QUIET)?;
    if let Some(name) = args.upstreams.iter().find(|name| !config.upstreams.contains_key(*name)) {
        return Err(unknown("upstream", name, config.upstreams.keys().map(String::as_str)).message);
    }
    config.upstreams.retain(|name, _| args.upstreams.is_empty() || args.upstreams.contains(name));
    let (path, audit) = (config.lock_file.clone(), config.audit.clone());
    let known = Lock::read(&path)?;
    let (exists, mut lock) = (known.is_some(), known.unwrap_or_default());

    let (mut changes, mut silent) = (Vec::new(), Vec::new());
    let asked = runtime::once_ready(config, async |gateway| {
        runtime::warn_of_gaps(gateway);
        for source in &gateway.snapshot().policy.sources {
            let status = source.status();
            match status.listing.filter(|listing| listing.knows_tools) {
                Some(listing) => changes.extend(lock.changes(source.upstream.name(), &listing)),
                None => silent.push((source.upstream.clone(), status.is_for_accounts_only)),
            }
        }
        Ok(ExitCode::SUCCESS)
    })?;
    if asked != ExitCode::SUCCESS {
        return Ok(asked);
    }

    let writes = !changes.is_empty() || (!exists && silent.is_empty());
    if writes {
        show(&changes);
        if !args.yes {
            confirm()?;
        }
        let details = approved(&changes);
        changes.into_iter().for_each(|change| lock.approve(change));
        lock.write(&path).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        runtime::audit(audit.as_ref(), "pins_approved", &path.to_string_lossy(), details);
        say!("Approved into {}.", path.display());
    } else if silent.is_empty() {
        say!("Every tool is as it was pinned.");
    }
    let (personal, down): (Vec<_>, Vec<_>) = silent.iter().partition(|(_, is_personal)| *is_personal);
    let lock = (exists || writes).then_some(&lock);
    let mut faults = Vec::from_iter(personal.iter().map(|(upstream, _)| why_unpinned(upstream, lock)));
    if !down.is_empty() {
        let names = Vec::from_iter(down.iter().map(|(upstream, _)| &**upstream.name()));
        faults.insert(0, format!("no answer from {}, whose pins stay as they were", names.join(", ")));
    }
    if faults.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(faults.join("\n")) }
}

/// What a lock file means for an upstream that only callers' own accounts can list, and how to mend that.
pub fn why_unpinned(upstream: &Upstream, lock: Option<&Lock>) -> String {
    let (name, advice) = (upstream.name(), listing_account::advice(upstream));
    let effect = match lock {
        Some(lock) if lock.has_tools_of(name) => "its pins stay as they were",
        Some(_) => "none is pinned, and all are withheld from everyone",
        None => "none is pinned, and a lock file would withhold all from everyone",
    };
    format!(
        "upstream {name} lists its tools only to callers' own accounts, so {effect}. To pin them, {advice}, and then \
         run `toolcrib pin {name}`."
    )
}

/// For the audit log.
fn approved(changes: &[Change]) -> serde_json::Value {
    let kinds =
        [("added", ChangeKind::New), ("changed", ChangeKind::Changed), ("removed", ChangeKind::Removed)];
    let lists = kinds.into_iter().filter_map(|(key, kind)| {
        let tools = changes.iter().filter(|change| change.kind == kind);
        Some((key, listed(tools.map(|change| format!("{}/{}", change.upstream, change.tool)))?))
    });
    lists.collect()
}

fn show(changes: &[Change]) {
    for change in changes {
        say!("Upstream {}: tool {:?} {}", change.upstream, change.tool, change.kind.as_phrase());
        say!("{}", if change.kind == ChangeKind::Removed { String::new() } else { change.diff() });
    }
    let of = |kind| changes.iter().filter(|change| change.kind == kind).count();
    let (new, changed, removed) = (of(ChangeKind::New), of(ChangeKind::Changed), of(ChangeKind::Removed));
    say!("{}, {changed} changed, {removed} gone.", count(new, "new tool"));
}

fn confirm() -> Result<(), String> {
    if !stdin().is_terminal() {
        return Err("nothing was approved. Run this on a terminal, or add --yes.".to_owned());
    }
    note!("Approve? [y/N]");
    // The gateway's handler now takes Ctrl-C, so the wait for an answer has to listen for it too.
    runtime::block_on(async {
        let reading = tokio::task::spawn_blocking(|| stdin().lines().next()?.ok());
        let answer = tokio::select! {
            answer = reading => answer.ok().flatten().unwrap_or_default(),
            _ = tokio::signal::ctrl_c() => String::new(),
        };
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err("nothing was approved.".to_owned()),
        }
    })
}
