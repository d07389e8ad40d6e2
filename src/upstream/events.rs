//! Event streams that belong to no request, on either HTTP transport.

use std::sync::Weak;

use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue};

use super::http::{Client, Response, Target};
use super::{Error, Link};
use crate::wire::sse::{Decoder, Event};
use crate::wire::{Rope, headers};

pub(super) async fn open_events(
    client: &Client,
    target: &Target,
    mut headers: HeaderMap,
) -> Result<Response, Error> {
    headers.insert(ACCEPT, HeaderValue::from_static(headers::EVENT_STREAM));
    let response = client.send(http::Method::GET, target, headers, Rope::default()).await?;
    match response.status.is_success() && headers::has_content_type(&response.headers, headers::EVENT_STREAM)
    {
        true => Ok(response),
        false => Err(Error::status(response.status)),
    }
}

/// Hands a link the messages of a stream that all its requests share, until the stream ends.
pub(super) async fn pump(
    link: &Weak<Link>,
    events: &mut Decoder,
    response: &mut Response,
) -> Result<(), Error> {
    loop {
        while let Some(event) = events.pop() {
            let Some(link) = link.upgrade() else { return Ok(()) };
            match event {
                Event::Message(text) => link.receive_text(text).await,
                Event::TooLong(remains) => {
                    link.receive_unreadable(
                        &remains,
                        Error::too_large(link.shared.environment.max_message_size),
                    );
                }
                Event::Endpoint(_) => {}
            }
        }
        let Some(chunk) = response.chunk().await? else { return Ok(()) };
        events.push(chunk);
    }
}
