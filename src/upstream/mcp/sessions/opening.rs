//! Opens one session, trying each transport and era until the server's are known.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::{Detected, Pool, Slot};
use crate::config::Endpoint;
use crate::upstream::mcp::link::Transport;
use crate::upstream::mcp::{Error, ErrorKind, Link, Owner, Session, handshake, old_sse, stdio, streamable};
use crate::wire::Revision;

/// A child may have to install itself first.
const CHILD_HANDSHAKE: Duration = Duration::from_secs(120);
const HTTP_HANDSHAKE: Duration = Duration::from_secs(30);

impl Pool {
    pub(super) async fn open(
        &self,
        slot: &Slot,
        owner: &Owner,
        is_main: bool,
        permit: Option<Arc<OwnedSemaphorePermit>>,
        replica: usize,
        limit: Option<Duration>,
    ) -> Result<Session, Error> {
        let attempt = async |known: Option<Revision>, old_sse: bool| {
            let link = self.connect(slot, owner.clone(), replica, old_sse, permit.clone()).await?;
            let profile = handshake::shake(&link, known).await?;
            link.await_roots().await;
            Ok::<_, Error>(Session::new(link, profile, permit.clone()))
        };
        let configured = self.shared.config.protocol;
        let legacy =
            Some(configured.unwrap_or(Revision::LAST_LEGACY)).filter(|revision| !revision.is_modern());
        let opening = async {
            let known = self.detected.lock().filter(|_| !is_main);
            if let Some(Detected { revision, old_sse }) = known {
                return attempt(Some(revision), old_sse).await;
            }
            let error = match attempt(configured, false).await {
                Err(error) if legacy.is_some() => error,
                outcome => return outcome,
            };
            match error.kind {
                // Some legacy children exit on a request that they do not know.
                ErrorKind::Interrupted if self.shared.is_child() && configured.is_none() => {
                    attempt(legacy, false).await
                }
                ErrorKind::Status(
                    StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED,
                )
                | ErrorKind::Invalid
                    if !self.shared.is_child() =>
                {
                    attempt(legacy, true).await.map_err(|_| error)
                }
                _ => Err(error),
            }
        };
        let limit = limit.unwrap_or(if self.shared.is_child() { CHILD_HANDSHAKE } else { HTTP_HANDSHAKE });
        let silent =
            |_| Error::new(ErrorKind::TimedOut, format!("did not finish the handshake within {limit:?}"));
        let session = timeout(limit, opening).await.map_err(silent).flatten();
        let session = self.shared.nodes[replica].breaker.observe(session)?;
        if is_main {
            self.learn(&session);
        }
        Ok(session)
    }

    async fn connect(
        &self,
        slot: &Slot,
        owner: Owner,
        replica: usize,
        old_sse: bool,
        permit: Option<Arc<OwnedSemaphorePermit>>,
    ) -> Result<Arc<Link>, Error> {
        let shared = self.shared.clone();
        let client = match &self.shared.config.endpoint {
            Endpoint::Stdio(_) if self.room.is_closed() => {
                return Err(Error::unavailable("is shutting down"));
            }
            Endpoint::Stdio(endpoint) => return stdio::open(shared, owner, endpoint, permit),
            Endpoint::Http(_) => shared.client(replica, slot.client.as_ref())?,
        };
        if old_sse {
            return old_sse::open(shared, owner, replica, client).await;
        }
        Ok(Link::new(shared, owner, replica, Transport::Streamable(streamable::Channel::new(client)?.into())))
    }

    fn learn(&self, session: &Session) {
        let old_sse = matches!(session.link.transport, Transport::OldSse(_));
        let detected = Detected { revision: session.profile.revision, old_sse };
        self.stateless.store(session.is_modern() && !self.shared.is_child(), Ordering::Relaxed);
        self.spreads.store(session.link.node_id().is_some(), Ordering::Relaxed);
        // Callers' children still speak what they started with, but a server that changed has lost their sessions.
        if self.detected.lock().replace(detected).is_some_and(|before| before != detected)
            && !self.shared.is_child()
        {
            self.slots.clear();
            self.lanes.iter().for_each(|lane| lane.session.store(None));
        }
    }
}
