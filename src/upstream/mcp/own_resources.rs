//! The resources that a server lists in one session. A call may add some, and not every server says so.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::lists::read_pages;
use super::session::Session;
use crate::wire::Method;
use crate::wire::json::Json;

/// After this long, a caller gets what the session listed last.
const WAIT: Duration = Duration::from_secs(2);

/// Asks the server again, unless nothing has happened in the session that could have changed its resources.
pub async fn read(session: Arc<Session>) -> Arc<[Json]> {
    let link = &session.link;
    let has_state = !link.transport.is_stateless() || link.context.is_personal();
    let may_differ = link.resource_changes.load(Relaxed) > 0
        || (has_state && link.calls.have_begun() && session.profile.has("resources"));
    let is_stuck = || session.resources.reading_since.lock().is_some_and(|since| since.elapsed() >= WAIT);
    if may_differ && !is_stuck() && session.skipped.reason(Method::ListResources).is_none() {
        // In a task of its own, so that a slow list is there for the next request.
        drop(timeout(WAIT, tokio::spawn(refresh(session.clone(), Instant::now()))).await);
    }
    session.resources.listed.lock().clone()
}

/// Requests that come together share a reading, if that began after they came.
async fn refresh(session: Arc<Session>, asked: Instant) {
    let own = &session.resources;
    let mut began = own.turn.lock().await;
    if began.is_some_and(|began| began > asked) {
        return;
    }
    *began = Some(Instant::now());
    *own.reading_since.lock() = *began;
    if let Ok(pages) = read_pages(&session, Method::ListResources, "resources").await {
        *own.listed.lock() = pages.items.into();
    }
    *own.reading_since.lock() = None;
}
