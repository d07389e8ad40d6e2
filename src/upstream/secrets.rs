//! Keeps an upstream's own settings out of what is logged of its words. Programs often print their arguments,
//! their environment or a rejected header when they fail.

use std::path::Path;

use secrecy::ExposeSecret;

use super::Link;
use crate::config::{CALLER_DIR, Endpoint};
use crate::wire::RpcError;

/// Hiding anything shorter would garble ordinary words.
const SHORTEST: usize = 8;
const SHORTEST_WITH_NO_DIGIT: usize = 12;

/// Longest first, so that a whole value goes before its parts.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(endpoint: &Endpoint) -> Self {
        let values: Vec<&str> = match endpoint {
            Endpoint::Http(http) => {
                let headers = http.headers.values().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
                let urls = [&http.url].into_iter().chain(&http.replicas);
                headers
                    .chain(
                        http.credentials
                            .oauth
                            .iter()
                            .flat_map(|oauth| &oauth.client_secret)
                            .map(ExposeSecret::expose_secret),
                    )
                    .chain(http.url.password())
                    .chain(urls.flat_map(|url| url.query().into_iter().chain(url.path().split('/'))))
                    .collect()
            }
            Endpoint::Stdio(child) => {
                let is_flag = |text: &str| text.starts_with("--") && !text.contains('=');
                let args = child.args.iter().map(ExposeSecret::expose_secret).filter(|text| !is_flag(text));
                // An error about a file is of no use without its name.
                let is_file = |text: &str| child.cwd.as_deref().unwrap_or(Path::new("")).join(text).exists();
                args.chain(child.env.values().map(ExposeSecret::expose_secret))
                    .flat_map(|text| text.split(CALLER_DIR))
                    .filter(|text| !is_file(text))
                    .collect()
            }
        };
        Self::among(&values)
    }

    fn among(values: &[&str]) -> Self {
        // A secret is often one part of a value: `--token=X`, `Bearer X`, a URL's password, a line of a key.
        let parts = values
            .iter()
            .flat_map(|value| value.split(|c: char| c.is_whitespace() || "=:@&?,;\"'\\".contains(c)));
        let parts = parts.filter(|part| {
            part.len() >= SHORTEST_WITH_NO_DIGIT || part.contains(|c: char| c.is_ascii_digit())
        });
        let mut secrets: Vec<String> = parts
            .chain(values.iter().copied())
            .filter(|text| text.len() >= SHORTEST)
            .map(str::to_owned)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub fn hide(&self, text: &str) -> String {
        // Tokens that the gateway obtained or passed on are in no setting, but are quoted with their scheme.
        let is_token = |letter: char| letter.is_ascii_alphanumeric() || "-._~+/=".contains(letter);
        let tokens =
            text.split("Bearer ").skip(1).filter_map(|rest| rest.split(|letter| !is_token(letter)).next());
        let secrets = tokens
            .filter(|token| {
                token.len() >= SHORTEST
                    && !token.chars().all(|letter| letter.is_ascii_lowercase() || letter == '.')
            })
            .take(8)
            .chain(self.0.iter().map(String::as_str));
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

impl Link {
    /// The server's words about one of the gateway's own requests, fit for a log or a caller.
    pub fn redact(&self, mut error: RpcError) -> RpcError {
        error.message = Secrets::of(&self.shared.config.endpoint).hide(&error.message);
        error
    }

    /// The server's words about a caller's request. They lose only the credentials that the gateway sent with it.
    pub fn redact_credentials(&self, mut error: RpcError) -> RpcError {
        if let Endpoint::Http(http) = &self.shared.config.endpoint {
            let headers: Vec<&str> = http.headers.values().filter_map(|value| value.to_str().ok()).collect();
            error.message = Secrets::among(&headers).hide(&error.message);
        }
        error
    }
}
