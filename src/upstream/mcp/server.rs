//! Lists, calls and probes one MCP server, each on the right session.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::sessions::Pool;
use super::{calls, lists};
use crate::upstream::{
    Backend, Call, Context, Failover, Lists, Pending, Reply, Sessions, Subscription, Topic,
};
use crate::wire::Message;

pub struct Server {
    pool: Arc<Pool>,
    list_changes: Mutex<Option<lists::Subscription>>,
}

impl Server {
    pub fn new(context: Arc<Context>) -> Self {
        Self { pool: Arc::new(Pool::new(context)), list_changes: Mutex::default() }
    }
}

impl Backend for Server {
    fn list<'a>(&'a self, failover: &'a mut Failover<'_>, had_tools: bool) -> Pending<'a, Lists> {
        Box::pin(async move {
            // A listing that fails ends the subscription.
            let subscription = self.list_changes.lock().take();
            let session = self.pool.catalog_session(failover).await?;
            let subscription = match subscription.filter(|(subscribed, _)| Arc::ptr_eq(subscribed, &session))
            {
                None => lists::subscribe(&session).await,
                kept => kept,
            };
            // This reading covers every notice so far.
            session.link.context.stale.notified().now_or_never();
            let lists = lists::read(&session, had_tools).await;
            match &lists {
                Ok(_) => {
                    *self.list_changes.lock() = subscription;
                    self.pool.note_good_listing(&session);
                }
                Err(error) if failover.will_retry(error) => {}
                Err(error) => self.pool.note_failed_listing(&session, error),
            }
            lists
        })
    }

    fn call<'a>(&'a self, failover: &'a mut Failover<'_>, call: &'a Call<'a>) -> Pending<'a, Reply> {
        Box::pin(async {
            let session = self.pool.session(failover, call.principal, call.requester).await?;
            let node = call.needs.or(session.link.node_id());
            call.state.set_node(node);
            let message = calls::send(&session, call).await?;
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
            match topic {
                Topic::Resource(uri) => session.watch(uri, signals).await,
                Topic::Task(id) => {
                    session.listen(&|filter| _ = filter.key("taskIds").json(&[id]), signals).await
                }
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
