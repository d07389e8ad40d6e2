//! `toolcrib completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::output::say;
use super::{Cli, Outcome};

#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> Outcome {
    // The generator would offer hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut cli = clap::Command::new("toolcrib").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "toolcrib", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
    Ok(ExitCode::SUCCESS)
}
