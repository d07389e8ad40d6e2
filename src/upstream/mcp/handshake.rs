//! Finds out which era a server speaks, and opens the conversation in that era.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::link::Link;
use super::request::{Request, own_capabilities};
use super::transport::listening;
use crate::upstream::{Error, ErrorKind, Owner};
use crate::wire::json::{Json, Val};
use crate::wire::{self, Message, Method, Profile, Revision, code, meta};

/// A legacy server may ignore the probe, so after this long `initialize` is sent beside it.
const PROBE_ALONE: Duration = Duration::from_secs(1);
/// How long a new session waits for the server to ask for roots: if it has never done so at the start of a session,
/// and if it has.
const ASKS_WITHIN: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
/// A server does not say when it has taken its roots in, and a file server first checks each on disk.
const TAKES_EFFECT: Duration = Duration::from_millis(300);

/// Shakes hands in the `known` revision, or in whichever the server takes.
pub async fn shake(connection: &Arc<Connection>, known: Option<Revision>) -> Result<Profile, Error> {
    let profile = match known {
        Some(revision) if revision.is_modern() => discover(connection).await?,
        Some(revision) => initialize(connection, revision).await?,
        None => detect(connection).await?,
    };
    let link = &connection.link;
    link.revision.get_or_init(|| profile.revision);
    if !profile.revision.is_modern() {
        link.transport.send(link, wire::notification(Method::Initialized.as_str(), |_| {})).await?;
        if let Some(channel) = connection.channel.streamable() {
            listening::start(link, channel).await;
        }
    }
    await_roots(connection).await;
    Ok(profile)
}

async fn detect(connection: &Arc<Connection>) -> Result<Profile, Error> {
    let mut probe = pin!(discover(connection));
    let mut legacy = pin!(initialize(connection, Revision::LAST_LEGACY));
    match timeout(PROBE_ALONE, &mut probe).await {
        Ok(Ok(profile)) => Ok(profile),
        Ok(Err(error)) if error.kind == ErrorKind::Unavailable => Err(error),
        // A modern server that wants a login may refuse `initialize` for another reason, which would hide that.
        Ok(Err(error)) if error.is_about_credentials() => legacy.await.map_err(|_| error),
        Ok(Err(_)) => legacy.await,
        // A server of both eras follows `initialize` if it gets one, so that answer decides.
        Err(_) => {
            let mut probed = None;
            let initialized = loop {
                tokio::select! {
                    outcome = &mut legacy => break outcome,
                    outcome = &mut probe, if probed.is_none() => probed = Some(outcome),
                    () = sleep(PROBE_ALONE), if matches!(probed, Some(Ok(_))) => {
                        break Err(Error::new(ErrorKind::TimedOut, "ignores initialize"));
                    }
                }
            };
            match (initialized, probed) {
                (Ok(profile), _) | (Err(_), Some(Ok(profile))) => Ok(profile),
                (Err(error), Some(Err(_))) => Err(error),
                (Err(error), None) => probe.await.map_err(|_| error),
            }
        }
    }
}

async fn discover(connection: &Arc<Connection>) -> Result<Profile, Error> {
    let has_modern =
        |versions: Val<'_>| versions.items().any(|version| version.is(Revision::MODERN.as_str()));
    let request = Request::new(Method::Discover, &|_| {});
    let mut reply = connection.request(&request).await?;
    // A refusal that offers a revision we speak calls for another try in that revision.
    if reply.error().is_some_and(|error| has_modern(error.data().get("supported"))) {
        reply = connection.request(&request).await?;
    }
    let reply = accepted(&connection.link, reply)?;
    match has_modern(reply.result().get("supportedVersions")) {
        true => profile(Revision::MODERN, &reply),
        false => Err(Error::invalid(format!("it does not support revision {}", Revision::MODERN))),
    }
}

async fn initialize(connection: &Arc<Connection>, revision: Revision) -> Result<Profile, Error> {
    let params = |params: &mut wire::Fields<'_>| {
        params.key("protocolVersion").string(revision.as_str());
        params
            .key("capabilities")
            .fields(|out| own_capabilities(out, false, connection.link.context.config.roots));
        params.key("clientInfo").raw(meta::IMPLEMENTATION);
    };
    let reply =
        accepted(&connection.link, connection.request(&Request::new(Method::Initialize, &params)).await?)?;
    let chosen = reply.result().get("protocolVersion").as_str().unwrap_or_default();
    match Revision::parse(chosen.as_bytes()) {
        Some(revision) => profile(revision.min(Revision::LAST_LEGACY), &reply),
        // The first SDKs still name a draft of the first revision.
        None if chosen == "2024-10-07" => profile(Revision::V2024_11_05, &reply),
        None => Err(Error::invalid(format!("it chose the unknown revision {chosen:.32}"))),
    }
}

/// Returns once a new session has its roots, so that its first call does not overtake them.
async fn await_roots(connection: &Arc<Connection>) {
    let link = &connection.link;
    if !matches!(&link.owner, Owner::Caller { workspace, .. } if workspace.roots.is_some()) {
        return;
    }
    let patience = ASKS_WITHIN[usize::from(link.asks_for_roots.load(Ordering::Relaxed))];
    if timeout(patience, link.gave_roots.notified()).await.is_ok() {
        drop(connection.ping(ASKS_WITHIN[0]).await);
        sleep(TAKES_EFFECT).await;
    }
}

fn profile(revision: Revision, reply: &Message) -> Result<Profile, Error> {
    let result = Json::parse(reply.result().raw().to_vec().into()).map_err(Error::invalid)?;
    Ok(Profile::new(revision, result))
}

fn accepted(link: &Link, reply: Message) -> Result<Message, Error> {
    reply.into_result().map_err(|error| {
        let supported = String::from_utf8_lossy(error.data().get("supported").raw());
        let detail = match error.code {
            code::UNSUPPORTED_VERSION => format!("supports only the revisions {supported:.200}"),
            _ => format!(
                "refused the handshake: {:.200}",
                link.context.redactor.error(error.clone()).to_string()
            ),
        };
        Error::new(ErrorKind::Invalid, detail)
    })
}
