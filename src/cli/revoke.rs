//! `toolcrib revoke`.

use std::process::ExitCode;
use std::time::Duration;

use tokio::time::sleep;

use super::options::{ConfigFile, QUIET};
use super::output::{note, say};
use super::{Outcome, runtime};
use crate::access::Bans;
use crate::config::{Auth, Config, caller_id};
use crate::store::{Change, Revocations, Store, state_dir, unix_time};
use crate::upstream::credentials::{Disconnected, disconnect_all};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ConfigFile,
    /// The caller's id, as in `caller` of the audit log: jwt:ISSUER#SUBJECT, key:NAME or cert:NAME
    caller: String,
}

pub fn run(args: Args) -> Outcome {
    let (config, _) = args.file.watch(QUIET)?;
    let auth =
        config.auth.as_ref().ok_or("the config has no [auth] table, so it has no callers to revoke")?;
    let caller = caller_id::read(&args.caller, auth)?;
    let place = place(&config);
    if config.cluster.is_none() && !state_dir(&config).exists() {
        note!(
            "warning: no gateway has used {place} yet. If yours runs as another user or on another machine, run this \
             command there."
        );
    }
    runtime::block_on(async {
        let failed = |error| format!("cannot store the revocation in {place}: {error}");
        let store = Store::open(&config).map_err(failed)?;
        Revocations::of(&caller).store(&store.kv).await.map_err(failed)?;
        runtime::audit(config.audit.as_ref(), "caller_revoked", &caller, serde_json::Value::Null);
        let announced = store.feed.announce(&Change::Revoked { caller: caller.clone() }).await;
        announced.map_err(|error| {
            format!("cannot tell the gateways of the revocation; run this again: {error}")
        })?;
        let logins = disconnect_all(&config, &store.accounts(), &caller).await.map_err(|error| {
            format!("cannot delete all upstream logins of {caller}; run this again: {error}")
        })?;
        let is_known =
            crate::login::forget(&config, &store, &caller).await.map_err(failed)? || !logins.is_empty();
        store.feed.settle().await;
        // A token's `iat` has whole seconds, so one from the rest of this second would count as revoked.
        sleep(Duration::from_secs(1) - Duration::from_nanos(unix_time().subsec_nanos().into())).await;
        say!("Revoked {caller} in {place}.");
        for (upstream, outcome) in logins {
            match outcome {
                Disconnected::Forgotten(why) => {
                    say!("Deleted their login at {upstream}, but did not revoke it: {why}.")
                }
                _ => say!("Deleted their login at {upstream}, and revoked it."),
            }
        }
        match is_known || !would_be_known(&caller, auth) {
            true => say!("{}", effect(&caller, auth)),
            false => say!(
                "But nobody with this id is signed in or has an upstream login, so check its spelling. The log has each \
                 person's id beside their name, in the line \"a person signed in\"."
            ),
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn place(config: &Config) -> String {
    match config.cluster {
        Some(_) => "Redis".to_owned(),
        None => state_dir(config).display().to_string(),
    }
}

/// Only those who sign in through `[auth.login]` leave a record.
fn would_be_known(caller: &str, auth: &Auth) -> bool {
    let is_of = |issuer: &str| caller.starts_with(&format!("jwt:{issuer}#"));
    auth.login.as_ref().is_some_and(|login| is_of(&login.issuer))
        && !auth.jwt.iter().any(|jwt| is_of(&jwt.issuer))
}

/// What has ended, and what has not.
fn effect(caller: &str, auth: &Auth) -> String {
    let block = format!("add {caller:?} to auth.blocked");
    let lasting = "Its browser sessions, upstream sessions and upstream logins have ended.";
    let (ended, left) = match caller.split_once(':') {
        Some(("key", name)) if auth.keys.contains_key(name) => (
            lasting,
            format!(
                "The key itself still works, and its calls and streams go on. To stop it, remove [auth.keys.{name}] \
                 or {block}."
            ),
        ),
        Some(("key", name)) => (lasting, format!("The config has no key called {name}.")),
        Some(("cert", _)) => (
            lasting,
            format!(
                "The certificate itself still works, and its calls and streams go on. To stop it, {block}."
            ),
        ),
        _ => (
            "Their tokens, browser sessions, calls, streams, upstream sessions and upstream logins have ended.",
            format!("They can sign in again. To keep them out, {block}."),
        ),
    };
    let is_blocked = Bans::new(&auth.blocked).blocks(caller);
    format!("{ended}\n{}", if is_blocked { "auth.blocked keeps this caller out." } else { &left })
}
