//! `toolcrib demo`.

mod servers;
mod setup;

use std::net::SocketAddr;

use super::output::{say, table};
use super::{Outcome, runtime, serve};
use crate::front::Listeners;
use crate::telemetry::logs;

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address. The default is 127.0.0.1:8750, or a free port if that is taken
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
}

pub fn run(args: Args) -> Outcome {
    if args.listen.is_some_and(|address| !address.ip().is_loopback()) {
        let why = "the demo has no keys, so it listens only on loopback. Try --listen 127.0.0.1:8750.";
        return Err(why.into());
    }
    let dir = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    runtime::block_on(async {
        let mut config = setup::start(dir.path())
            .await
            .map_err(|error| format!("cannot start the demo's servers: {error}"))?;
        logs::start(&config.log, "warn")?;
        config.server.state_dir = Some(dir.path().join("state"));
        config.server.listen = args.listen.unwrap_or(config.server.listen);
        if config.server.listen.port() == 0 {
            config.admin.listen.get_or_insert(config.server.listen);
        }
        let listeners = match Listeners::bind(&config) {
            Err(_) if args.listen.is_none() => {
                config.server.listen.set_port(0);
                config.admin.listen = Some(config.server.listen);
                Listeners::bind(&config)
            }
            bound => bound,
        }?;
        introduce(&listeners.url(&config), listeners.admin_address);
        serve::serve(config, None, listeners).await
    })
}

fn introduce(url: &str, admin: Option<SocketAddr>) {
    say!(
        "toolcrib is running at {url}\n\nFour built-in servers stand behind that URL. Give an MCP client one of these:\n"
    );
    let views = [
        ("", "every tool"),
        ("/numbers", "one group (also: writing, planning, text, dates)"),
        ("?skills=weekly-review", "what one skill needs (also: plan-deadline, analyze-numbers, edit-draft)"),
        ("?search=true", "five tools that find and run the others"),
        ("?readonly=true", "only tools that change nothing"),
    ];
    table(views.map(|(view, what)| [format!("{url}{view}"), what.to_owned()]));
    let curl = |view: &str, rest: String| {
        say!(
            "  curl '{url}{view}' -H 'content-type: application/json' \\\n    -d '{{\"jsonrpc\":\"2.0\",\"id\":1,{rest}}}'"
        )
    };
    say!("\nOr try it from another terminal:\n");
    curl("?skills=weekly-review", r#""method":"tools/list""#.to_owned());
    for (tool, arguments) in setup::TRY {
        curl("", format!(r#""method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}"#));
    }
    admin
        .iter()
        .for_each(|admin| say!("  curl http://{admin}/metrics\n\nThe dashboard is at http://{admin}/"));
    say!(
        "\nFor your own servers: toolcrib serve --config FILE, where FILE may be your client's MCP config.\nCtrl-C stops the demo."
    );
}
