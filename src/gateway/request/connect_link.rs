//! The link at which a caller connects their own account, and the refusal that carries it.

use std::sync::Arc;

use http::header::HOST;
use serde_json::json;

use super::admitted::Request;
use super::error::{CallError, ErrorKind};
use crate::gateway::state::{Core, Handle};
use crate::store::Purpose;
use crate::upstream;
use crate::wire::{RpcError, code};

pub const CONNECTIONS: &str = "/connections";

impl Core {
    /// Says whom a link was made for. It shows nothing of them and grants nothing: the browser must still sign in.
    fn link_tag(&self, caller: &str, upstream: &str) -> String {
        self.sealer.seal(Purpose::ConnectLink, &[caller, upstream], &0)
    }

    pub fn is_link_for(&self, tag: &str, caller: &str, upstream: &str) -> bool {
        self.sealer.open::<u8>(Purpose::ConnectLink, &[caller, upstream], tag.as_bytes()).is_some()
    }
}

impl Request {
    /// The upstream gave no usable reply. If an account would mend that, the caller gets the link.
    pub fn upstream_error(&self, handle: &Arc<Handle>, error: &upstream::Error) -> CallError {
        match error.wants_account {
            true => self.needs_account(handle.upstream_name(), &error.detail),
            false => CallError::upstream(handle, error),
        }
    }

    /// `cause` completes the sentence "The upstream …". The error has the form of MCP's for a URL elicitation.
    pub fn needs_account(&self, upstream: &str, cause: &str) -> CallError {
        let snapshot = self.core.current();
        let server = &snapshot.policy.config.server;
        let host = self.headers.as_ref().and_then(|headers| headers.get(HOST)?.to_str().ok());
        let base = server.base_url(host.unwrap_or(&server.listen.to_string()));
        let url =
            format!("{base}{CONNECTIONS}/{upstream}?for={}", self.core.link_tag(&self.caller.id, upstream));
        let advice = format!(
            "Upstream \"{upstream}\" {cause}. The request did not run. Ask the user to connect their own account at \
             {url} and then repeat the request."
        );
        let elicitation = json!({
            "mode": "url",
            "elicitationId": format!("{upstream}-{:032x}", fastrand::u128(..)),
            "url": url,
            "message": format!("Connect your {upstream} account to continue."),
        });
        let data = json!({ "elicitations": [elicitation], "upstream": upstream });
        let rpc = RpcError::new(code::URL_ELICITATION_REQUIRED, advice).with_data(data);
        CallError::new(ErrorKind::NeedsAccount, rpc).because(format!("The upstream {cause}"))
    }
}
