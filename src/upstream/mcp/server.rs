//! Lists, calls and probes one MCP server, each on the right session.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::comparison::Comparison;
use super::handshake::may_be_refusal;
use super::reader::{LISTS, Reader};
use super::session::Session;
use super::sessions::Pool;
use super::{calls, own_lists};
use crate::generator::boxed;
use crate::upstream::{
    Backend, Call, Context, Error, ErrorKind, Failover, Lists, Opening, Origin, Pending, Principal, Reading,
    Reply, Requester, Sessions, Subscription, Topic,
};
use crate::wire::{Message, Profile};

pub struct Server {
    pool: Arc<Pool>,
    /// That of the session whose lists were read last.
    reader: Mutex<Option<Arc<Reader>>>,
    /// What the server said of itself when it was last listed.
    profile: Mutex<Option<Arc<Profile>>>,
    comparison: Comparison,
}

impl Server {
    pub fn new(context: Arc<Context>) -> Self {
        let (reader, profile, comparison) = Default::default();
        Self { pool: Arc::new(Pool::new(context)), reader, profile, comparison }
    }

    /// The session to read the lists on. `None` if that would take a start which the reading does not call for.
    async fn session_to_read(
        &self,
        failover: &mut Failover<'_>,
        mut opening: Opening,
    ) -> Result<Option<Arc<Session>>, Error> {
        if opening == Opening::Never && self.profile.lock().is_some() {
            if let Some(copy) = self.pool.listable_copy(failover) {
                return Ok(Some(copy));
            }
            let open = self.pool.open_sessions();
            let is_due = match self.pool.is_child() {
                true => self.comparison.is_reading_due(open).await && !self.pool.caller_has_only_copy(),
                false => !open.is_empty(),
            };
            match self.pool.start_failure() {
                Some(error) => return Err(error),
                None if is_due => opening = Opening::Brief,
                None => return Ok(None),
            }
        }
        self.pool.catalog_session(failover, opening).await.map(Some)
    }

    async fn read_lists(&self, failover: &mut Failover<'_>, reading: Reading) -> Result<Lists, Error> {
        // A reader keeps its session open, so one whose session is lost must go before the next session opens.
        let reader = self.reader.lock().take().filter(|reader| !reader.session.link.is_lost());
        let Some(session) = self.session_to_read(failover, reading.opening).await? else {
            return self.known_lists().ok_or_else(|| Error::unavailable("is not running"));
        };
        let reader = reader.filter(|reader| Arc::ptr_eq(&reader.session.link, &session.link));
        let is_new = reader.is_none();
        let reader = match reader {
            Some(reader) => reader,
            None => Arc::new(Reader::start(&session).await),
        };
        // This reading covers every notice so far.
        session.link.context.stale.notified().now_or_never();
        let mut lists = reader.read(reading.had_tools, |error| failover.will_retry(error)).await;
        if let Some(Err(error)) = &lists.tools {
            let has_given_way = session.link.is_lost() && self.pool.may_have_one_copy();
            if has_given_way
                || (is_new && blames_handshake(&session, error) && self.pool.history.request_verification())
            {
                session.link.lose();
                return Err(Error { kind: ErrorKind::SessionLost, ..error.clone() });
            }
            let error = if is_new {
                error.clone()
            } else {
                self.pool.renew_if_forgotten(&session, error.clone()).await
            };
            if failover.will_retry(&error) {
                return Err(error);
            }
        }
        if matches!(lists.tools, Some(Ok(_))) && reader.is_blocked().await {
            session.connection.close();
            let error = Error::new(ErrorKind::SessionLost, "stopped answering when it was asked for a list");
            if failover.will_retry(&error) {
                return Err(error);
            }
            session.link.context.stale.notify_one();
        }
        self.note_outcome(&session, &mut lists);
        *self.profile.lock() = Some(lists.profile.clone());
        *self.reader.lock() = Some(reader);
        Ok(lists)
    }

    fn note_outcome(&self, session: &Session, lists: &mut Lists) {
        // They may be those of one project. Its client is shown them along with the catalog's.
        if lists.origin == Origin::Used && !self.pool.is_catalogs(session) {
            lists.resources = None;
        }
        self.comparison.note(lists);
        match &lists.tools {
            Some(Ok(_)) => self.pool.note_good_listing(session),
            Some(Err(error)) => self.pool.note_failed_listing(session, error),
            None => {}
        }
    }

    fn known_lists(&self) -> Option<Lists> {
        self.profile.lock().clone().map(Lists::unchanged)
    }

    /// No news of any list, if a caller has the only copy of the child that can run.
    fn lists_without_copy(&self) -> Option<Lists> {
        self.known_lists().filter(|_| self.pool.caller_has_only_copy())
    }
}

/// Whether the first listing of a session may have failed because of its handshake: some servers break a moment after
/// the probe, and some refuse only what follows `initialize`.
fn blames_handshake(session: &Session, error: &Error) -> bool {
    !session.is_modern()
        && !session.link.calls.have_begun()
        && (may_be_refusal(error) || session.link.is_lost())
}

impl Backend for Server {
    fn list<'a>(&'a self, failover: &'a mut Failover<'_>, reading: Reading) -> Pending<'a, Lists> {
        Box::pin(async move {
            match self.lists_without_copy().filter(|_| reading.opening != Opening::Never) {
                Some(lists) => Ok(lists),
                None => self
                    .read_lists(failover, reading)
                    .await
                    .or_else(|error| self.lists_without_copy().ok_or(error)),
            }
        })
    }

    fn list_for<'a>(
        &'a self,
        failover: &'a mut Failover<'_>,
        caller: &'a Principal<'a>,
    ) -> Pending<'a, Option<Lists>> {
        Box::pin(async move {
            let session = self.pool.session(failover, *caller, &Requester::default()).await?;
            match own_lists::read(&session).await {
                Ok(lists) => Ok(Some(lists)),
                Err(error) => Err(self.pool.renew_if_forgotten(&session, error).await),
            }
        })
    }

    fn recall(&self, saved: &Lists) {
        if self.profile.lock().is_some() {
            return;
        }
        *self.profile.lock() = Some(saved.profile.clone());
        self.comparison.note(saved);
        let failures = LISTS.iter().zip(saved.news());
        let failures = failures
            .filter_map(|((method, _), news)| Some((*method, news.as_ref()?.as_ref().err()?.clone())));
        self.pool.recall(&saved.profile, failures.collect());
    }

    fn late_lists(&self) -> BoxFuture<'_, Lists> {
        Box::pin(async {
            let Some(reader) = self.reader.lock().clone() else { return std::future::pending().await };
            let mut lists = reader.late().await;
            self.note_outcome(&reader.session, &mut lists);
            lists
        })
    }

    fn call<'a>(&'a self, failover: &'a mut Failover<'_>, call: &'a Call<'a>) -> Pending<'a, Reply> {
        boxed(move || async move {
            let session = self.pool.session(failover, call.principal, call.requester).await?;
            let node = call.needs.or(session.link.node_id());
            call.state.set_node(node);
            let message = match calls::send(&session, call).await {
                Ok(message) if !message.raw_error().exists() => message,
                Ok(refusal) => Box::pin(self.pool.unless_forgotten(&session, call.method, refusal)).await?,
                Err(error) => return Err(Box::pin(self.pool.renew_if_forgotten(&session, error)).await),
            };
            Ok(Reply { message, node, session: Some(session) })
        })
    }

    fn subscribe<'a>(
        &'a self,
        failover: &'a mut Failover<'_>,
        &Subscription { topic, principal, requester, signals, .. }: &'a Subscription<'a>,
    ) -> Pending<'a, Message> {
        Box::pin(async move {
            let session = self.pool.session(failover, principal, requester).await?;
            let updates = async {
                match topic {
                    Topic::Resource(uri) => session.watch(uri, signals).await,
                    Topic::Task(id) => {
                        session.listen(&|filter| _ = filter.key("taskIds").json(&[id]), signals).await
                    }
                }
            };
            // Its stream was opened with credentials that the caller may have withdrawn since.
            let retired = async {
                session.link.closed.cancelled().await;
                session.link.context.is_personal().then_some(())
            };
            tokio::select! {
                biased;
                ended = updates => ended,
                Some(()) = retired => Err(Error::unavailable("has ended the subscription")),
            }
        })
    }

    fn probe(&self, node: usize, limit: Duration) -> Pending<'_, ()> {
        Box::pin(self.pool.probe(node, limit))
    }

    fn transport_name(&self) -> &'static str {
        self.pool.transport_name()
    }

    fn sessions(&self) -> Option<&dyn Sessions> {
        Some(&*self.pool)
    }
}
