//! Tells approvers that a call waits for them.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::net::{Error, JsonService};
use crate::store::approvals::Approval;

const TIMEOUT: Duration = Duration::from_secs(10);
/// In seconds, before each attempt.
const PAUSES: [u64; 4] = [0, 1, 5, 30];

/// The message has no arguments, since more people read a chat than may approve.
pub(super) async fn send(service: Arc<JsonService>, approval: Approval, link: String) {
    // A chat takes `text` for markup, so it holds no name that a person or an issuer has chosen.
    let body = json!({
        "text": format!("A call of {} waits for approval: {link}", approval.tool),
        "url": link,
        "id": approval.id,
        "caller": approval.caller.id,
        "caller_name": approval.caller.name,
        "tool": approval.tool,
        "upstream": approval.upstream,
        "by": approval.missing.concat(),
        "expires": humantime::format_rfc3339_seconds(UNIX_EPOCH + approval.expires).to_string(),
    });
    for pause in PAUSES {
        sleep(Duration::from_secs(pause)).await;
        let sent = timeout(TIMEOUT, service.post(body.to_string().into())).await;
        let error = match sent.unwrap_or_else(|_| Err(Error::timed_out(TIMEOUT))) {
            Ok(response) => return response.finish(),
            Err(error) => error,
        };
        tracing::warn!(
            reason = error.detail,
            tool = approval.tool,
            "approvals.webhook did not take a message"
        );
        if error.is_lasting {
            return;
        }
    }
}
