//! The HTTP+SSE transport of 2024: one event stream for all replies, and an endpoint that takes posts.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};

use super::events::{open_events, pump};
use super::http::{Client, Target};
use super::intake::Intake;
use super::link::Transport;
use super::{Error, ErrorKind, Link, Loss, Owner, Request, Shared};
use crate::wire::sse::{Decoder, Event};
use crate::wire::{Rope, headers};

pub struct Channel {
    pub(super) client: Arc<Client>,
    endpoint: Target,
}

pub(super) async fn open(
    shared: Arc<Shared>,
    owner: Owner,
    replica: usize,
    client: Arc<Client>,
) -> Result<Arc<Link>, Error> {
    let elsewhere = || Error::invalid("its message endpoint is on another origin");
    let mut response =
        open_events(&client, &client.target("").ok_or_else(elsewhere)?, client.headers()).await?;
    let mut events = Decoder::new(shared.environment.max_message_size);
    let endpoint = loop {
        match events.pop() {
            Some(Event::Endpoint(endpoint)) => break endpoint,
            Some(_) => {}
            None => events
                .push(response.chunk().await?.ok_or_else(|| Error::invalid("its stream names no endpoint"))?),
        }
    };
    let endpoint = client.target(String::from_utf8_lossy(&endpoint).trim()).ok_or_else(elsewhere)?;

    let link = Link::new(shared, owner, replica, Transport::OldSse(Channel { client, endpoint }));
    let (weak, intake, closed) = (Arc::downgrade(&link), Intake::new(&link), link.closed.clone());
    tokio::spawn(async move {
        let ended = closed.run_until_cancelled(pump(intake, &mut events, &mut response)).await;
        if let Some(link) = weak.upgrade() {
            link.end(
                ended
                    .and_then(Result::err)
                    .unwrap_or_else(|| Error::new(ErrorKind::Interrupted, "closed its stream")),
            );
            link.shared.stale.notify_one();
        }
    });
    Ok(link)
}

impl Channel {
    pub async fn send(&self, link: &Link, message: Rope, request: Option<&Request<'_>>) -> Result<(), Error> {
        let mut headers = self.client.headers();
        request.inspect(|request| request.add_headers(&mut headers));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
        if let Some(revision) = link.revision.get() {
            headers.insert(&headers::VERSION, HeaderValue::from_static(revision.as_str()));
        }
        let response = self.client.send(http::Method::POST, &self.endpoint, headers, message).await?;
        let status = response.status;
        response.finish();
        match status {
            StatusCode::NOT_FOUND => {
                // The stream stays open for the calls that are on it, until they let go of the link.
                link.life.ends(Loss::Forgotten);
                link.lose();
                Err(Error::new(ErrorKind::SessionLost, "has forgotten its session"))
            }
            status if status.is_success() => Ok(()),
            status => Err(Error::status(status)),
        }
    }
}
