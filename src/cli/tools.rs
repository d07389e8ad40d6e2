//! `toolcrib tools`.

mod map;

use std::process::ExitCode;

use super::options::{ProjectConfig, QUIET, ViewOptions};
use super::output::{count, say, table};
use super::{Outcome, runtime};
use crate::gateway::{Incoming, Snapshot};
use crate::view::{Explanation, Flag, FlagKind};

/// How many skills a report lists.
pub const MAX_SKILL_ROWS: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ProjectConfig,
    #[command(flatten)]
    view: ViewOptions,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a [skills.map.NAME] table for each of --skills, to paste into the config and edit
    #[arg(long, requires = "skills", conflicts_with_all = ["json", "groups"])]
    toml: bool,
}

pub fn run(args: Args) -> Outcome {
    runtime::once_listed(args.file.load(QUIET)?, async |gateway| {
        runtime::warn_of_gaps(gateway);
        let incoming = args.view.incoming(gateway)?;
        if gateway.snapshot().overlays.is_some() && !incoming.caller.is_operator() {
            // The key's accounts may be stored there.
            gateway.meet_redis().await?;
        }
        // The report also names the tools outside the view, so every account matters.
        let snapshot = gateway.prepare_for(incoming.reader(), &Default::default(), None).await;
        if args.toml {
            return print_maps(&snapshot, &incoming);
        }
        let explained =
            snapshot.explain(&incoming.caller, &incoming.declared).map_err(|error| error.message)?;
        match args.json {
            true => say!("{}", serde_json::to_string_pretty(&explained).map_err(|error| error.to_string())?),
            false => print(&explained),
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn print_maps(snapshot: &Snapshot, Incoming { caller, declared, .. }: &Incoming) -> Outcome {
    if declared.skills.is_empty() {
        return Err("--toml needs the name of a skill in --skills. `toolcrib check` lists the skills.".into());
    }
    let directory = &snapshot.directory;
    let view = directory.view(&caller.grant, declared).map_err(|error| error.message)?;
    for entry in directory.declared_skills(declared) {
        map::print(directory, &snapshot.policy.config, (&view, declared), entry);
    }
    Ok(ExitCode::SUCCESS)
}

/// Doubtful skills come first, since many of the empty ones rightly need no tool.
pub fn print_flags(flags: &[Flag]) {
    let (empty, doubtful): (Vec<&Flag>, Vec<&Flag>) =
        flags.iter().partition(|flag| flag.kind == FlagKind::Empty);
    let skill = match flags {
        [] => return,
        [only] => &only.skill,
        _ => "NAME",
    };
    say!("\nSkills to look at ({} doubtful, {} empty):", doubtful.len(), empty.len());
    let rows = doubtful.iter().chain(&empty).take(MAX_SKILL_ROWS);
    table(rows.map(|flag| [flag.skill.clone(), format!("{}: {}", flag.kind, flag.reason)]));
    if flags.len() > MAX_SKILL_ROWS {
        let more = flags.len() - MAX_SKILL_ROWS;
        say!("  and {more} more. `toolcrib tools --json` and the dashboard list them all.");
    }
    say!("{}", Flag::next_step(skill));
}

fn print(explained: &Explanation) {
    let heading = ["TOOL", "TOKENS", "WHY"].map(String::from);
    table([heading].into_iter().chain(
        explained.tools.iter().map(|tool| [tool.name.clone(), tool.tokens.to_string(), tool.reason.clone()]),
    ));
    if !explained.hidden.is_empty() {
        say!("\nNot shown:");
        table(explained.hidden.iter().map(|tool| [tool.name.clone(), tool.reason.clone()]));
    }
    if !explained.unresolved.is_empty() {
        say!("\nNames that did not resolve:");
        table(explained.unresolved.iter().map(|text| [text.clone()]));
    }
    print_flags(&explained.flagged);
    let (tokens, whole) = (explained.tokens, explained.catalog_tokens);
    say!("\n{}, about {tokens} tokens.", count(explained.tools.len(), "tool"));
    if tokens < whole {
        let (catalog, saved) = (count(explained.catalog_tools, "tool"), whole - tokens);
        let share = 100.0 * saved as f64 / whole as f64;
        say!("The whole catalog is {catalog} and about {whole} tokens: {saved} tokens saved ({share:.1}%).");
    }
}
