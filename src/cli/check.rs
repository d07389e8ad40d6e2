//! `toolcrib check`.

use std::process::ExitCode;

use super::options::{ProjectConfig, QUIET};
use super::output::{count, say, table};
use super::tools::{MAX_SKILL_ROWS, print_flags};
use super::{Outcome, pin, runtime};
use crate::catalog::BUILT_IN;
use crate::catalog::pins::Lock;
use crate::gateway::Snapshot;
use crate::view::Group;
use crate::view::cluster::MAX_TOOLS;

/// VS Code refuses a request with more tools than this.
const CLIENT_CAP: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ProjectConfig,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
}

#[derive(Default)]
struct Findings {
    faults: Vec<String>,
    warnings: Vec<String>,
}

pub fn run(args: Args) -> Outcome {
    runtime::once_ready(args.file.load(QUIET)?, async |gateway| {
        let snapshot = gateway.snapshot();
        let config = &snapshot.policy.config;
        let mut found = Findings { warnings: config.notes.clone(), ..Findings::default() };
        upstreams(&snapshot, &mut found).await;
        groups(&snapshot, &mut found);
        skills(&snapshot, &mut found);
        keys(&snapshot, &mut found);
        restrictions(&snapshot, &mut found);
        for source in snapshot.policy.sources.iter().filter(|source| source.status().is_up()) {
            let (name, dead) = (source.upstream.name(), source.upstream.dead_nodes().await);
            let faults = dead.iter().map(|of| format!("upstream {name}: URL {} {}", of.node, of.cause));
            found.faults.extend(faults);
        }
        match crate::embeddings::check(&config.search).await {
            Ok(report) => say!("\nSearch\n  {report}"),
            Err(fault) => found.faults.push(fault),
        }
        if let Some(redis) = &gateway.redis {
            found.faults.extend(redis.check().await.err().map(|down| down.to_string()));
        }
        found.faults.extend(snapshot.policy.identities.issuer_faults().await);
        if let Some(issued) = snapshot.policy.identities.issued() {
            found.faults.extend(crate::login::provider_fault(issued, &config.server).await);
            found.warnings.extend(issued.settings.role_warning(config));
        }
        found.faults.extend(config.server.tls.as_ref().and_then(|tls| crate::front::Tls::load(tls).err()));

        say!("");
        found.warnings.iter().for_each(|warning| say!("warning: {warning}"));
        found.faults.iter().for_each(|fault| say!("fault: {fault}"));
        say!("{}, {}.", count(found.faults.len(), "fault"), count(found.warnings.len(), "warning"));
        let passes = found.faults.is_empty() && (!args.strict || found.warnings.is_empty());
        Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

async fn upstreams(snapshot: &Snapshot, found: &mut Findings) {
    // An agent's tools come from its card alone, which does not show that calls can reach it.
    let agents = snapshot.policy.sources.iter().map(async |source| {
        let agent = source.upstream.agent().filter(|_| source.status().is_up())?;
        agent.check_endpoint().await.err().map(|error| error.detail)
    });
    let mut unreachable = futures_util::future::join_all(agents).await.into_iter();
    say!("Upstreams");
    found.faults.extend(snapshot.pins.fault.clone());
    let lock = Lock::read(&snapshot.policy.config.lock_file).ok().flatten();
    table(snapshot.policy.sources.iter().zip(&snapshot.directory.catalog.servers).map(|(source, server)| {
        let (name, mut status) = (source.upstream.name().to_string(), source.status());
        status.error = status.error.or(unreachable.next().flatten());
        if status.is_for_accounts_only {
            if lock.as_ref().is_some_and(|lock| !lock.has_tools_of(&name)) {
                found.faults.push(pin::why_unpinned(&source.upstream, lock.as_ref()));
            }
            let refusal = status.error.filter(|_| !status.is_refusal_expected);
            found.warnings.extend(refusal.map(|why| format!("upstream {name} {why}")));
            return [name, "up".into(), String::new(), "listed by each caller's own account".into()];
        }
        let Some(listing) = server.listing.as_ref().filter(|_| status.is_up()) else {
            let why = status.error.as_deref().unwrap_or("has not answered in time");
            found.faults.push(format!("upstream {name} {why}"));
            return [name, "down".into(), String::new(), String::new()];
        };
        for (tool, why) in &listing.withheld {
            found.warnings.push(format!("upstream {name}: tool {tool:?} is withheld: {why}"));
        }
        found.warnings.extend(listing.problems.iter().map(|problem| format!("upstream {name}: {problem}")));
        let counts = [
            (listing.tools.len(), "tool"),
            (listing.prompts.len(), "prompt"),
            (listing.resources.len() + listing.templates.len(), "resource"),
        ];
        let speaks = format!("{}, {}", source.upstream.transport_name(), listing.profile.revision);
        [name, "up".into(), speaks, counts.map(|(number, noun)| count(number, noun)).join(", ")]
    }));
    warn_of_cap(found, "/mcp", snapshot.directory.catalog.tools.len());
}

fn groups(snapshot: &Snapshot, found: &mut Findings) {
    say!("\nGroups");
    table(snapshot.directory.groups.iter().map(|group| {
        let (name, tools) = (&group.name, group.tools.len());
        if group.written && tools == 0 && group.prompts.is_empty() && group.resources.is_empty() {
            found.warnings.push(format!("group {name} is empty: its patterns match nothing. `toolcrib tools` shows the names."));
        } else if group.written && tools > MAX_TOOLS && !snapshot.policy.config.upstreams.contains_key(name) {
            found.warnings.push(format!("group {name} is oversized: it has {tools} tools, and models choose best among {MAX_TOOLS} or fewer"));
        }
        idle_changes(snapshot, group, found);
        warn_of_cap(found, &format!("/mcp/{name}"), tools);
        [name.clone(), count(tools, "tool"), if group.written { "written" } else { "automatic" }.into()]
    }));
}

/// New names and descriptions that have no effect.
fn idle_changes(snapshot: &Snapshot, group: &Group, found: &mut Findings) {
    let (catalog, name) = (&snapshot.directory.catalog, &group.name);
    let Some(written) = snapshot.policy.config.groups.get(name) else { return };
    let members = || group.tools.iter().map(|tool| &catalog.tools[*tool].name);
    let is_member = |tool: &String| members().any(|member| member.shown == *tool || member.full == *tool);
    for (key, table) in [("rename", &written.rename), ("describe", &written.describe)] {
        for tool in table.keys().filter(|tool| !is_member(tool)) {
            found.warnings.push(format!("groups.{name}.{key}: {tool} is not a tool of the group"));
        }
    }
    for (tool, new) in written.rename.iter().filter(|(tool, new)| tool != new) {
        if catalog.tool(new).is_some() || BUILT_IN.contains(&new.as_str()) {
            found.warnings.push(format!("groups.{name}.rename: {tool} keeps its name, since {new} is taken"));
        }
    }
}

fn skills(snapshot: &Snapshot, found: &mut Findings) {
    let (config, directory) = (&snapshot.policy.config, &snapshot.directory);
    let missing = config.skills.dirs.iter().filter(|dir| !dir.is_dir());
    found.faults.extend(missing.map(|dir| format!("skills.dirs: {} is not a folder", dir.display())));
    found.warnings.extend(snapshot.skill_problems.iter().cloned());
    for name in config.skills.map.keys().filter(|name| directory.skill(name).is_none()) {
        let warning = format!("skills.map.{name} names no loaded skill, so it applies only to an inline one");
        found.warnings.push(warning);
    }
    for entry in &directory.skills {
        warn_of_cap(found, &format!("skill {}", entry.name), entry.resolution.tools.len());
    }
    match directory.skills.len() {
        0 => {}
        1..=MAX_SKILL_ROWS => {
            say!("\nSkills");
            let skills = directory.skills.iter();
            table(skills.map(|entry| [entry.name.clone(), count(entry.resolution.tools.len(), "tool")]));
        }
        skills => say!("\nSkills\n  {skills} are loaded. The dashboard lists them all."),
    }
    // These are no warnings, since many skills rightly need no tool.
    print_flags(&directory.skills.iter().filter_map(|entry| entry.flag(config)).collect::<Vec<_>>());
}

fn keys(snapshot: &Snapshot, found: &mut Findings) {
    let policy = &snapshot.policy;
    for name in policy.config.auth.iter().flat_map(|auth| auth.keys.keys()) {
        let Some(caller) = policy.identities.by_key_name(name) else { continue };
        if caller.has_expired() {
            found.warnings.push(format!("key {name} has expired"));
        }
        let view = snapshot.directory.view(&caller.grant, &Default::default());
        if view.is_ok_and(|view| view.servers(&snapshot.directory).is_empty() && view.skills.is_clear()) {
            let warning = format!("key {name} can use nothing. `toolcrib tools --as {name}` says why.");
            found.warnings.push(warning);
        }
    }
}

fn restrictions(snapshot: &Snapshot, found: &mut Findings) {
    for finding in snapshot.directory.idle_restrictions(&snapshot.policy.config) {
        let list = if finding.is_near_miss { &mut found.faults } else { &mut found.warnings };
        list.push(finding.text);
    }
}

fn warn_of_cap(found: &mut Findings, view: &str, tools: usize) {
    if tools > CLIENT_CAP {
        found.warnings.push(format!("{view} has {tools} tools, and VS Code takes at most {CLIENT_CAP}. Give clients a group, skills or ?search=true."));
    }
}
