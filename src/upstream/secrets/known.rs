//! The secrets that the gateway gives an upstream.

use std::borrow::Cow;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;

use super::masking::{self, SHORTEST};
use crate::config::{CALLER_DIR, Credentials, Endpoint, HttpEndpoint};

/// The name of a value that is known to be a credential.
const SECRET: &str = "secret";

/// Longest first, so that a whole value goes before its parts.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Every setting, for text that goes to the log.
    pub fn of(endpoint: &Endpoint) -> Self {
        let values: Vec<Cow<'_, str>> = match endpoint {
            Endpoint::Http(http) => http_settings(http).map(|(_, value)| value).collect(),
            Endpoint::Stdio(child) => {
                let args = child.args.iter().map(ExposeSecret::expose_secret);
                let args = args.filter(|arg| !arg.starts_with("--") || arg.contains('='));
                args.chain(child.env.values().map(ExposeSecret::expose_secret)).map(Cow::from).collect()
            }
        };
        let found = values.iter().flat_map(|value| Credentials::found_in(SECRET, value));
        Self::credentials_of(endpoint).with_settings(endpoint, found.collect())
    }

    /// The credentials alone, for text that a caller must be able to act on.
    pub(super) fn credentials_of(endpoint: &Endpoint) -> Self {
        let found = match endpoint {
            Endpoint::Http(http) => {
                http_settings(http).flat_map(|(name, value)| Credentials::found_in(name, &value)).collect()
            }
            Endpoint::Stdio(child) => {
                let args =
                    Credentials::found_in_arguments(child.args.iter().map(ExposeSecret::expose_secret));
                let env = child.env.iter().chain(&child.inherited.variables);
                env.flat_map(|(name, value)| Credentials::found_in(name, value.expose_secret()))
                    .chain(args)
                    .collect()
            }
        };
        Self::default().with_settings(endpoint, found)
    }

    pub(super) fn add(&mut self, credential: &HeaderValue) {
        self.extend(Credentials::found_in(SECRET, &text_of(credential)).iter().map(String::as_str));
    }

    pub fn hide(&self, text: &str) -> String {
        // A token that the upstream got elsewhere is in no setting, but is quoted with its scheme.
        let is_token = |letter: char| letter.is_ascii_alphanumeric() || "-._~+/=".contains(letter);
        let tokens =
            text.split("Bearer ").skip(1).filter_map(|rest| rest.split(|letter| !is_token(letter)).next());
        let is_no_word =
            |token: &str| token.contains(char::is_numeric) || Credentials::looks_generated(token);
        let tokens = tokens.filter(|token| token.len() >= SHORTEST && is_no_word(token)).take(8);
        self.0.iter().map(String::as_str).chain(tokens).fold(text.to_owned(), masking::hide)
    }

    fn with_settings(mut self, endpoint: &Endpoint, found: Vec<String>) -> Self {
        // An error about a file is of no use without its name.
        let is_file = |text: &str| match endpoint {
            Endpoint::Stdio(child) => child.cwd.as_deref().unwrap_or(Path::new("")).join(text).exists(),
            Endpoint::Http(_) => false,
        };
        self.extend(found.iter().flat_map(|text| text.split(CALLER_DIR)).filter(|text| !is_file(text)));
        self
    }

    fn extend<'a>(&mut self, found: impl Iterator<Item = &'a str>) {
        for secret in found.filter(|text| text.len() >= SHORTEST) {
            self.0.extend([secret.to_owned(), BASE64_STANDARD_NO_PAD.encode(secret)]);
        }
        self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.0.dedup();
    }
}

/// Each with its name.
fn http_settings(http: &HttpEndpoint) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    let headers = http.headers.iter().map(|(name, value)| (name.as_str(), text_of(value)));
    let client_secret = http.credentials.oauth.iter().flat_map(|oauth| &oauth.client_secret);
    let urls = [&http.url].into_iter().chain(&http.other_urls).flat_map(|url| {
        let query = url.query().into_iter().flat_map(|query| query.split('&'));
        // Azure Functions takes its key as `code`.
        let query = query.map(|pair| match pair.split_once('=') {
            Some(("code", key)) => (SECRET, key),
            named => named.unwrap_or((SECRET, pair)),
        });
        query.chain(url.path().split('/').map(|segment| ("", segment)))
    });
    let urls = urls.map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy()));
    headers.chain(client_secret.map(|secret| (SECRET, secret.expose_secret().into()))).chain(urls)
}

fn text_of(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}
