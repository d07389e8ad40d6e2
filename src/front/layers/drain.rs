//! Closes each HTTP/1 connection of a stopping gateway, so that the client's next attempt reaches another one.

use futures_util::TryFutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Version};
use tower::Service;

use super::Responded;
use crate::front::connection::Request;

pub fn close<F: Future<Output = Responded>>(
    request: Request,
    mut next: impl Service<Request, Future = F>,
) -> impl Future<Output = Responded> {
    let (gateway, is_http1) = (request.gateway(), request.head.version < Version::HTTP_2);
    next.call(request).map_ok(move |mut response| {
        if is_http1 && gateway.is_stopping() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    })
}
