//! The requests of a legacy session that have no body: GET opens its listening stream, and DELETE ends it.

use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use http::StatusCode;

use crate::cluster::Lost;
use crate::gateway::answer::Answer;
use crate::gateway::forwarding::{self, Destination, Forwarding};
use crate::gateway::incoming::{Incoming, Via};
use crate::gateway::parts::Gateway;
use crate::gateway::request::{Out, Reply};
use crate::gateway::sessions::Session;
use crate::gateway::state::ClientId;
use crate::gateway::subscriptions::{Stream, closed};
use crate::generator::Step;
use crate::store::Fact;
use crate::telemetry::Outcome;
use crate::wire::json::Val;
use crate::wire::{self, Method, Rope, RpcError, code};

/// The entry points at which another replica takes these requests.
pub const LISTEN: &str = "Listen";
pub const END_SESSION: &str = "EndSession";

impl Gateway {
    /// A session's stream of messages that belong to no request.
    pub fn listen(&'static self, incoming: Incoming) -> Answer {
        match self.named_session(&incoming) {
            Ok(session) => Answer::new(self.core, |out| async move {
                let ended = self
                    .unless_banned(incoming.caller.clone(), Box::pin(listen(self, incoming, session, out)))
                    .await;
                ended.unwrap_or_else(|| Reply::empty(StatusCode::OK, Outcome::Ok))
            }),
            Err(refusal) => Answer::ready(self.core, *refusal),
        }
    }

    pub fn end_session(&'static self, incoming: Incoming) -> Answer {
        let session = match self.named_session(&incoming) {
            Ok(session) => session,
            Err(refusal) => return Answer::ready(self.core, *refusal),
        };
        self.sessions.end(&session, &incoming);
        let answer = Answer::new(self.core, |_| async move {
            if let message @ Some(_) = Forwarding::new(self.core, &incoming, END_SESSION) {
                tokio::join!(
                    self.sessions.note(&session, incoming.via, Fact::Ended),
                    Forwarding::copy(message)
                );
            }
            Reply::empty(StatusCode::OK, Outcome::Ok)
        });
        answer.outliving_reader(Weak::new())
    }

    fn named_session(&self, incoming: &Incoming) -> Result<Arc<Session>, Box<Reply>> {
        let not_found =
            |error| self.record_refusal(incoming, Reply::error(StatusCode::NOT_FOUND, b"", &error));
        self.sessions.find(incoming).map_err(not_found)?.ok_or_else(|| {
            // Clients ask for a stream as a matter of course, so this is counted but leaves no audit line.
            self.metrics.count_request(Method::Other, Outcome::Refused);
            let error =
                RpcError::new(code::INVALID_REQUEST, "Without a session, this MCP endpoint takes only POST.");
            Reply::error(StatusCode::METHOD_NOT_ALLOWED, b"", &error).into()
        })
    }
}

async fn listen(gateway: &'static Gateway, incoming: Incoming, session: Arc<Session>, out: Out) -> Reply {
    if gateway.cluster.get().is_some()
        && let Some(reply) = Box::pin(among_replicas(gateway, &incoming, &session, &out)).await
    {
        return reply;
    }
    let client = ClientId::new(&incoming.caller.id, incoming.headers.as_ref(), session.id);
    let (caller, mut declared) = (incoming.caller.clone(), incoming.declared.clone());
    declared.extend(&session.declared);
    let _reading = session.inbox.readers.clone();
    gateway.ready_for_view(&caller, &declared).await;
    let mut stream = Stream::new(
        gateway.core,
        &gateway.audience,
        incoming.reader(),
        client,
        &declared,
        &session.inbox,
        Val::missing(),
    );
    stream.session = Some(&session);
    Box::pin(stream.prepare_accounts()).await;
    if let Err(error) = gateway.scope(&caller, &declared) {
        return gateway.record_refusal(&incoming, Reply::error(StatusCode::BAD_REQUEST, b"", &error));
    }
    drop(incoming);
    // The lists may have changed since the session's last stream.
    let missed = stream.changes();
    for message in [Rope::default()].into_iter().chain(missed) {
        out.emit(message).await;
    }
    session.ended.run_until_cancelled(stream.run(&out)).await;
    Reply::empty(StatusCode::OK, Outcome::Ok)
}

/// The reply, if the stream has run at its caller's home. If that is here, the session is made ready for it.
async fn among_replicas(
    gateway: &'static Gateway,
    incoming: &Incoming,
    session: &Session,
    out: &Out,
) -> Option<Reply> {
    let refuse = |status, error| Some(gateway.record_refusal(incoming, Reply::error(status, b"", &error)));
    if let Some(forwarding) = Forwarding::new(gateway.core, incoming, LISTEN) {
        let ended = || Some(Reply::empty(StatusCode::OK, Outcome::Ok));
        let forwarded = tokio::select! {
            forwarded = forwarding.run(Destination::HOME, out) => forwarded,
            () = closed(gateway.core, Some(session)) => Ok(ended()),
        };
        match forwarded {
            Ok(None) => {}
            Ok(reply) => return reply,
            Err(Lost::Interrupted) => return ended(),
            Err(lost) => return refuse(StatusCode::SERVICE_UNAVAILABLE, forwarding::error(lost)),
        }
    }
    if let Err(ended) = gateway.sessions.catch_up(session, incoming).await {
        return refuse(StatusCode::NOT_FOUND, ended);
    }
    resubscribe(gateway, incoming, session).await;
    None
}

/// Takes up the subscriptions that the session made at an earlier home.
async fn resubscribe(gateway: &'static Gateway, incoming: &Incoming, session: &Session) {
    let mut uris = gateway.sessions.recall(session).await.unwrap_or_default().subscriptions;
    uris.retain(|uri| !session.state.lock().subscriptions.contains_key(uri));
    join_all(uris.iter().map(async |uri| {
        let request =
            wire::request("0", Method::Subscribe.as_str(), |params| _ = params.key("uri").string(uri));
        let mut answer =
            gateway.handle(Incoming { via: Via::Copy, ..incoming.clone() }, request.into_bytes()).await;
        while let Step::Item(_) = answer.next().await {}
    }))
    .await;
}
