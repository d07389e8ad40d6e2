//! Small bodies that anyone may post, with no credential.

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use super::connection::Request;

/// The largest token that the gateway accepts fits.
const MAX_SIZE: usize = 64 << 10;

/// The error is a status and a sentence.
pub async fn read(request: Request) -> Result<(Request<()>, Bytes), (StatusCode, &'static str)> {
    let patience = request.gateway().current().policy.config.server.read_timeout;
    let Request { connection, head, body } = request;
    match timeout(patience, Limited::new(body, MAX_SIZE).collect()).await {
        Ok(Ok(body)) => Ok((Request { connection, head, body: () }, body.to_bytes())),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err((StatusCode::PAYLOAD_TOO_LARGE, "The request is larger than 64 KiB."))
        }
        Ok(Err(_)) => Err((StatusCode::BAD_REQUEST, "The request was cut short.")),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "The request came too slowly.")),
    }
}
