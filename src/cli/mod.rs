//! The commands, one in each file.

mod add;
mod approve;
mod call;
mod check;
mod completions;
mod connect;
mod demo;
mod groups;
mod init;
mod key;
mod key_list;
mod login;
mod model;
mod options;
mod output;
mod pin;
mod reload;
mod revoke;
mod runtime;
mod serve;
mod stdio;
mod tools;
mod trial;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::upstream::reaper;

/// An error is a message for the user.
type Outcome = Result<ExitCode, String>;

/// An MCP gateway: many servers behind one URL, and a small set of tools for each caller.
#[derive(Parser)]
#[command(
    name = "toolcrib",
    version,
    after_help = "New here? Run `toolcrib init`, or look around with `toolcrib demo`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Move the servers of your MCP clients behind toolcrib
    Init(init::Args),
    /// Write toolcrib's entry into a client's config
    Connect(connect::Args),
    /// Let toolcrib run the servers that this project's files list
    Approve(approve::Args),
    /// Run the gateway with built-in servers, groups and skills
    Demo(demo::Args),
    /// Run the gateway
    Serve(options::ConfigFile),
    /// Run the gateway on standard input and output
    Stdio(stdio::Args),
    /// Try a server, and add it to the config
    Add(add::Args),
    /// Validate the config, connect, and report each upstream, group and skill
    Check(check::Args),
    /// Show the tools that a caller would see, why, and what they cost
    Tools(tools::Args),
    /// Call one tool through the whole pipeline
    Call(call::Args),
    /// Show the groups
    Groups(groups::Args),
    /// Show changed tool definitions, and approve them into toolcrib.lock
    Pin(pin::Args),
    /// Make and list API keys
    #[command(subcommand)]
    Key(key::Command),
    /// End a caller's tokens and delete their upstream logins, on every replica
    Revoke(revoke::Args),
    /// Get the embedding model, for search by meaning
    #[command(subcommand)]
    Model(model::Command),
    /// Print the JSON Schema of the config
    Schema,
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Sign in to an upstream that uses OAuth
    Login(login::Args),
    #[command(name = reaper::COMMAND, hide = true)]
    Reaper,
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Init(args) => init::run(args),
        Command::Connect(args) => connect::run(args),
        Command::Approve(args) => approve::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Serve(file) => serve::run(file),
        Command::Stdio(args) => stdio::run(args),
        Command::Add(args) => add::run(args),
        Command::Check(args) => check::run(args),
        Command::Tools(args) => tools::run(args),
        Command::Call(args) => call::run(args),
        Command::Groups(args) => groups::run(args),
        Command::Pin(args) => pin::run(args),
        Command::Key(command) => key::run(command),
        Command::Revoke(args) => revoke::run(args),
        Command::Model(command) => model::run(command),
        Command::Schema => {
            output::say!("{:#}", crate::config::json_schema());
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions(args) => completions::run(args),
        Command::Login(args) => login::run(args),
        Command::Reaper => {
            reaper::run();
            Ok(ExitCode::SUCCESS)
        }
    };
    crate::telemetry::logs::flush();
    outcome.unwrap_or_else(|error| {
        output::note!("error: {error}");
        ExitCode::FAILURE
    })
}
