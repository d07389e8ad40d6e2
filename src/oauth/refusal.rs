//! An OAuth error: what it is about, and which setting may mend it.

use std::fmt;

/// GitHub and Slack have codes of their own.
const ABOUT_CLIENT: [&str; 5] = [
    "invalid_client",
    "unauthorized_client",
    "incorrect_client_credentials",
    "invalid_client_id",
    "bad_client_secret",
];
const ABOUT_GRANT: [&str; 5] =
    ["invalid_grant", "bad_refresh_token", "invalid_refresh_token", "token_revoked", "token_expired"];

/// It keeps no description, since that may quote a credential.
pub struct Refusal {
    code: String,
    /// Entra's number for the cause, which says much more than the code.
    number: Option<u32>,
    pub topic: Topic,
    /// Whether it is plainly about the client's id or secret.
    pub is_of_credentials: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// Who the client is, or how it proved that.
    Client,
    /// The code or token that was traded is no good.
    Grant,
    GrantType,
    Resource,
    Scope,
    Consent,
    Other,
}

impl Refusal {
    pub fn new(code: &str, description: &str) -> Self {
        let description = description.to_ascii_lowercase();
        let mentions = |word| description.contains(word);
        let digits = description.split_once("aadsts").map(|(_, rest)| rest);
        let number = digits.and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        let topic = match code {
            // Gitea and Dex say so of a refresh token that has expired or been replaced.
            "unauthorized_client"
                if mentions("parse refresh token") || mentions("token was already used") =>
            {
                Topic::Grant
            }
            "invalid_request"
                if mentions("refresh token")
                    && ["invalid", "expired", "revoked"].into_iter().any(mentions) =>
            {
                Topic::Grant
            }
            _ if ABOUT_CLIENT.contains(&code) => Topic::Client,
            _ if ABOUT_GRANT.contains(&code) => Topic::Grant,
            "unsupported_grant_type" => Topic::GrantType,
            "invalid_target" | "invalid_resource" => Topic::Resource,
            "invalid_scope" => Topic::Scope,
            "consent_required" => Topic::Consent,
            "invalid_request" if mentions("resource") => Topic::Resource,
            "invalid_request" if mentions("client") => Topic::Client,
            _ if mentions("prompt") => Topic::Consent,
            _ => Topic::Other,
        };
        // `unauthorized_client` alone does not show it, since a server may say that of an unknown code too.
        let is_of_credentials = code == "invalid_client"
            || (topic == Topic::Client && (mentions("secret") || mentions("credentials")));
        Self { code: code.to_owned(), number, topic, is_of_credentials }
    }

    pub fn code(&self) -> &str {
        &self.code
    }

    pub fn is_of_unknown_client(&self) -> bool {
        self.code == "invalid_client"
    }

    /// Whether it finds fault with the request, and says nothing of the grant or its person.
    pub fn is_of_request(&self) -> bool {
        self.code == "invalid_request" && self.topic != Topic::Grant
    }

    /// Empty, or a sentence to append.
    pub fn advice(&self) -> &'static str {
        match self.topic {
            Topic::Client if self.code == "unauthorized_client" => {
                ". Check that the client may use this grant, and oauth.client_id and its secret or key"
            }
            Topic::Client => ". Check oauth.client_id and its secret or key",
            Topic::GrantType => {
                r#". Check oauth.grant: Entra takes "on_behalf_of" in place of "token_exchange""#
            }
            Topic::Resource => r#". Set oauth.resource to the value that it expects, or to "" to send none"#,
            Topic::Scope => ". Set oauth.scopes to those that it allows",
            Topic::Consent => {
                ". Ask its administrator for consent, or set `prompt` in oauth.authorize_params"
            }
            Topic::Grant | Topic::Other => "",
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number.map(|number| format!(" (AADSTS{number})")).unwrap_or_default();
        write!(f, "the authorization server refused with {}{number}{}", self.code, self.advice())
    }
}
