//! Takes the credentials out of what an upstream says.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::known::Secrets;
use super::masking;
use crate::config::Endpoint;
use crate::upstream::credentials::Client;
use crate::wire::json::{Edits, Val};
use crate::wire::{Message, RpcError};

/// Where its methods take a `client`, that is the one whose request the upstream answers.
pub struct Redactor {
    endpoint: Endpoint,
    /// The credentials in the settings, found when first needed.
    configured: OnceLock<Secrets>,
}

impl Redactor {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, configured: OnceLock::new() }
    }

    /// The server's words about one of the gateway's own requests, fit for a log or a caller.
    pub fn error(&self, mut error: RpcError) -> RpcError {
        error.message = Secrets::of(&self.endpoint).hide(&error.message);
        error
    }

    /// Cleans the part of a message that `report` finds. A result that succeeds has none, and passes as it is.
    #[inline]
    pub fn message(
        &self,
        client: Option<&Client>,
        message: &mut Message,
        report: impl FnOnce(&Message) -> Option<Val<'_>>,
    ) {
        if let Some(clean) = report(message).and_then(|report| self.without_secrets(client, message, report))
        {
            *message = clean;
        }
    }

    /// For a report that the gateway passes on in a message of its own.
    pub fn text(&self, client: &Client, text: &str) -> String {
        self.secrets(Some(client)).hide(text)
    }

    /// `None` if it holds none.
    #[cold]
    fn without_secrets(
        &self,
        client: Option<&Client>,
        message: &Message,
        report: Val<'_>,
    ) -> Option<Message> {
        let secrets = self.secrets(client);
        let clean = masking::rewrite_json(report, |text| secrets.hide(text));
        let mut edits = Edits::default();
        edits.replace(report, Some(clean).filter(|clean| clean != report.raw())?);
        Message::parse(edits.apply(message.root()).into_bytes()).ok()
    }

    /// The credentials in the settings, and those that `client` has sent.
    fn secrets(&self, client: Option<&Client>) -> Cow<'_, Secrets> {
        let mut secrets =
            Cow::Borrowed(self.configured.get_or_init(|| Secrets::credentials_of(&self.endpoint)));
        if let (Endpoint::Http(http), Some(client)) = (&self.endpoint, client) {
            let sent = client.http.headers();
            let passed = http.credentials.pass_headers.iter().filter(|passed| passed.is_credential());
            let passed = passed.flat_map(|passed| sent.get_all(&passed.header)).cloned();
            let tokens = client.bearer.iter().flat_map(|bearer| bearer.recent_tokens());
            passed.chain(tokens).for_each(|value| secrets.to_mut().add(&value));
        }
        secrets
    }
}
