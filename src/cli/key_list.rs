//! `toolcrib key list`.

use std::process::ExitCode;
use std::time::SystemTime;

use serde::Serialize;

use super::options::{ConfigFile, QUIET};
use super::output::{say, table};
use super::{Outcome, runtime};
use crate::access::Bans;
use crate::store::{KeyUse, Store};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ConfigFile,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    roles: &'a [String],
    expires: Option<String>,
    last_used: Option<String>,
    status: &'static str,
}

pub fn run(args: Args) -> Outcome {
    let (config, _) = args.file.watch(QUIET)?;
    let used = runtime::block_on(async {
        let read = async { KeyUse::read(&Store::records(&config)?).await };
        read.await.map_err(|error| format!("cannot read when keys were last used: {error}"))
    })?;
    let auth = config.auth.unwrap_or_default();
    let bans = Bans::new(&auth.blocked);
    let keys = auth.keys.iter().map(|(name, key)| Listed {
        name,
        roles: &key.roles,
        expires: key.expires.and_then(in_utc),
        last_used: used.last(&key.sha256).and_then(in_utc),
        status: match key.expires {
            _ if bans.blocks(&format!("key:{name}")) => "blocked",
            Some(end) if end <= SystemTime::now() => "expired",
            _ => "active",
        },
    });
    if args.json {
        say!("{:#}", serde_json::json!({ "keys": keys.collect::<Vec<_>>() }));
    } else if auth.keys.is_empty() {
        say!("The config has no keys. `toolcrib key new NAME` makes one.");
    } else {
        let heading = ["NAME", "ROLES", "EXPIRES", "LAST USED", "STATUS"].map(str::to_owned);
        table([heading].into_iter().chain(keys.map(row)));
    }
    Ok(ExitCode::SUCCESS)
}

fn row(key: Listed<'_>) -> [String; 5] {
    let roles = if key.roles.is_empty() { "none".to_owned() } else { key.roles.join(",") };
    let [expires, last_used] =
        [key.expires, key.last_used].map(|time| time.unwrap_or_else(|| "never".to_owned()));
    [key.name.to_owned(), roles, expires, last_used, key.status.to_owned()]
}

fn in_utc(time: SystemTime) -> Option<String> {
    jiff::Timestamp::try_from(time).ok().map(|time| time.to_string())
}
