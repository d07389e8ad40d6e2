//! The link at which a caller connects their own account, and the refusal that carries it.

use std::sync::Arc;

use http::StatusCode;
use serde_json::json;

use super::admitted::Request;
use super::error::{CallError, ErrorKind};
use crate::catalog::listing_account;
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
        let (upstream, name) = (handle.upstream(), handle.upstream_name());
        if error.wants_account {
            return self.needs_account(name, &error.detail);
        }
        let mut failure = CallError::upstream(handle, error);
        let upstream::ErrorKind::Status(status) = error.kind else { return failure };
        if status == StatusCode::FORBIDDEN && upstream.takes_account_of(self.principal()) {
            failure.rpc.message = self.forbidden_advice(name);
        } else if status == StatusCode::UNAUTHORIZED && self.caller.is_operator() && upstream.takes_accounts()
        {
            failure.rpc.message = operator_advice(upstream, error);
        }
        failure
    }

    /// A 403 is often about one call, so the link is only offered, and nobody is asked to open it.
    fn forbidden_advice(&self, upstream: &str) -> String {
        let (refused, which) = match self.core.people.is_connected(&self.caller.id, upstream) {
            Some(false) => ("a caller with no account", "their own"),
            _ => ("the user's own account", "another"),
        };
        format!(
            "Upstream \"{upstream}\" refused this request from {refused} (HTTP 403 Forbidden). It did not run, and \
             repeating it will not help. The user can ask for access there, or connect {which} account at {}",
            self.connect_link(upstream)
        )
    }

    fn connect_link(&self, upstream: &str) -> String {
        self.link(&format!("{CONNECTIONS}/{upstream}?for={}", self.core.link_tag(&self.caller.id, upstream)))
    }

    /// `cause` completes the sentence "The upstream …". The error has the form of MCP's for a URL elicitation.
    pub fn needs_account(&self, upstream: &str, cause: &str) -> CallError {
        let url = self.connect_link(upstream);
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

/// The operator connects no account, so a link would not help.
fn operator_advice(upstream: &upstream::Upstream, error: &upstream::Error) -> String {
    let (name, advice) = (upstream.name(), listing_account::advice(upstream));
    let cause = match listing_account::has_key(upstream) {
        Some(true) => &error.detail,
        Some(false) => "takes each caller's own API key, and the operator has none",
        None => "takes each caller's own account, and the operator has no working login",
    };
    format!(
        "Upstream \"{name}\" {cause}. The request did not run. Add `--as KEY` to use the account that a key has \
         connected, or {advice}."
    )
}
