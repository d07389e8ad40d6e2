//! `toolcrib approve`.

use std::process::ExitCode;

use super::Outcome;
use super::output::{confirm, say};
use crate::config::{self, Launch, ProjectApprovals, ProjectFile};
use crate::setup::changes::{Changes, Edit};
use crate::setup::from_home;

#[derive(clap::Args)]
pub struct Args {
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
    /// Take back the approval of this project
    #[arg(long)]
    undo: bool,
}

pub fn run(args: Args) -> Outcome {
    let (config, launch) = (config::user_config(), Launch::here());
    let project = launch.project().ok_or("run this in a project's folder, and not in the home folder")?;
    let mut approvals = ProjectApprovals::read(&config).map_err(|error| error.to_string())?;
    if args.undo {
        let files = approvals.withdraw(project);
        save(&approvals)?;
        files.iter().for_each(|file| say!("{} is no longer approved.", from_home(file)));
        files.is_empty().then(|| say!("Nothing in this project was approved."));
        return Ok(ExitCode::SUCCESS);
    }
    if !config.exists() {
        return Err(format!(
            "there is no {}. Run `toolcrib init` or `toolcrib add` first",
            from_home(&config)
        ));
    }
    let files = ProjectFile::all_in(project);
    if files.is_empty() {
        return Err(
            "no file here lists MCP servers, as a well-formed .mcp.json or .vscode/mcp.json would".to_owned()
        );
    }
    let new: Vec<&ProjectFile> = files.iter().filter(|file| !approvals.has(file)).collect();
    if new.is_empty() {
        say!("This project's servers are approved already.");
        return Ok(ExitCode::SUCCESS);
    }
    // Each entry is shown whole, since a variable can run code as well as a command can.
    for file in &new {
        say!("{}", from_home(&file.path));
        file.servers().iter().for_each(|(name, entry)| say!("  {name:?}: {entry}"));
    }
    say!("toolcrib will run these as you whenever a client works in this project, until the file changes.");
    if !confirm("Approve them?", args.yes)? {
        return Ok(ExitCode::FAILURE);
    }
    new.iter().for_each(|file| approvals.approve(file));
    save(&approvals)?;
    say!("Approved. `toolcrib approve --undo` takes that back.");
    Ok(ExitCode::SUCCESS)
}

fn save(approvals: &ProjectApprovals) -> Result<(), String> {
    let (mut changes, text) =
        (Changes::default(), serde_json::to_string_pretty(approvals).map_err(|error| error.to_string())?);
    changes.add(&ProjectApprovals::file_beside(&config::user_config()), Edit::Replace(text + "\n"));
    changes.commit().map(drop)
}
