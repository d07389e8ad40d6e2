//! Takes in the messages of a stream that all of a link's requests share, within the budget for buffered bytes.
//!
//! Every call on the link waits behind a message that waits for room. So that wait ends when no client is reading,
//! and soon in any case if the calls may be other callers'. The message is then dropped, and its call is told.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use crate::budget::{Hold, SHARED_WAIT, SMALL_RESULT};
use crate::turns;
use crate::upstream::Error;
use crate::upstream::mcp::incoming::{self, own_number};
use crate::upstream::mcp::link::Link;
use crate::upstream::mcp::router::Delivery;
use crate::wire::json::Json;
use crate::wire::{Kind, Line, Message, Remains, RpcError};

/// After a wait in vain, the link does not wait again for this long, unless its caller has begun to read.
const SPENT_FOR: Duration = Duration::from_secs(30);

pub(super) struct Intake {
    /// The size of the largest message.
    pub limit: usize,
    held: Hold,
    patience: Patience,
    has_dropped: bool,
}

struct Patience {
    link: Arc<Link>,
    is_one_callers: bool,
    /// When a wait was last in vain, and the progress at its start. A row of large messages then costs one wait.
    spent: Option<(Instant, u64)>,
}

impl Intake {
    pub fn new(link: &Arc<Link>) -> Self {
        let environment = &link.context.environment;
        // On a session that callers share, only the whole message says whose it is.
        let caller = link.owner.caller();
        Self {
            limit: environment.max_message_size,
            held: environment.budget.hold(caller.unwrap_or(&link.context.name)),
            patience: Patience { link: link.clone(), is_one_callers: caller.is_some(), spent: None },
            has_dropped: false,
        }
    }

    /// Returns false if the message that has grown to `size` must be discarded.
    pub async fn make_room(&mut self, size: usize) -> bool {
        let has_room = self.patience.wait(&self.held, self.held.grow(size, None)).await;
        if size == 0 || !has_room {
            self.held.release();
        }
        self.has_dropped |= !has_room;
        has_room
    }

    pub async fn deliver(&mut self, line: Line) {
        let was_dropped = std::mem::take(&mut self.has_dropped);
        let link = &self.patience.link.clone();
        match line {
            Line::Whole(text) => self.read(link, text).await,
            Line::TooLong(remains) => {
                let error = if was_dropped { Error::no_room() } else { Error::too_large(self.limit) };
                fail_unreadable(link, &remains, error);
            }
        }
        self.held.release();
    }

    async fn read(&mut self, link: &Arc<Link>, text: Bytes) {
        match turns::scan(text.clone()).await {
            Ok(json) if json.root().is_array() => {
                let items: Vec<_> =
                    json.root().items().filter_map(|item| Message::parse(item.bytes()).ok()).collect();
                for message in items {
                    self.sort(link, message).await;
                }
            }
            // A structured log line may have an `id` too.
            Ok(json)
                if ["jsonrpc", "method", "result", "error"]
                    .iter()
                    .all(|key| !json.root().get(key).exists()) => {}
            json => match json.map_err(RpcError::from).and_then(Message::new) {
                Ok(message) => self.sort(link, message).await,
                Err(error) => fail_unreadable(link, &Remains::of(&text), Error::invalid(error.message)),
            },
        }
    }

    async fn sort(&mut self, link: &Arc<Link>, message: Message) {
        link.liveness.hear(&message);
        let Some(id) = own_number(message.id()).filter(|_| message.kind() == Kind::Response) else {
            // The mailbox that it goes to counts it from here on.
            self.held.release();
            return incoming::receive(link, message, None);
        };
        let length = message.json().text().len();
        let caller = (length > SMALL_RESULT).then(|| link.router.lock().caller_of(id)).flatten();
        let heir = caller.map(|caller| link.context.environment.budget.hold(&caller));
        if let Some(heir) = &heir
            && !Box::pin(self.patience.wait(heir, self.held.hand_to(heir, length))).await
        {
            return link.router.lock().deliver_reply(id, Err(Error::no_room()), None);
        }
        link.router.lock().deliver_reply(id, Ok(message), heir);
    }
}

impl Patience {
    /// Says whether `held` got its `room`.
    async fn wait(&mut self, held: &Hold, room: impl Future<Output = ()>) -> bool {
        let mut room = pin!(room);
        if room.as_mut().now_or_never().is_some() {
            return true;
        }
        let is_worth_waiting = |(when, progress): (Instant, u64)| {
            when.elapsed() > SPENT_FOR || (self.is_one_callers && progress != held.progress())
        };
        while self.spent.is_none_or(is_worth_waiting) {
            let progress = held.progress();
            // It is the gateway that keeps the server from answering.
            self.link.liveness.hear_answer();
            if timeout(SHARED_WAIT, room.as_mut()).await.is_ok() {
                self.spent = None;
                return true;
            }
            self.spent = Some((Instant::now(), progress));
        }
        false
    }
}

/// Fails the one request that a bad message answers. Other noise is harmless.
fn fail_unreadable(link: &Link, remains: &Remains, error: Error) {
    let id = remains.id().filter(|_| !remains.has_method()).and_then(|id| Json::parse(id).ok());
    match id.and_then(|id| own_number(id.root())) {
        Some(id) => {
            link.liveness.hear_answer();
            link.router.lock().deliver(id, Delivery::Reply(Err(error)));
        }
        None => tracing::debug!(upstream = &*link.context.name, "ignored output: it {error}"),
    }
}
