//! A caller, as an upstream's credentials need it.

use std::sync::Arc;
use std::time::SystemTime;

use http::{HeaderMap, HeaderName};
use secrecy::SecretString;
use serde_json::Value;

/// Who a request is made for.
#[derive(Clone, Copy)]
pub struct Principal<'a> {
    pub id: &'a Arc<str>,
    pub is_anonymous: bool,
    /// Whether the stored logins are its own.
    pub is_operator: bool,
    pub headers: Option<&'a HeaderMap>,
    /// The header that authenticated the caller.
    pub credential_header: Option<&'a HeaderName>,
    pub claims: Option<&'a Value>,
    pub token: Option<&'a SecretString>,
    pub expires: Option<SystemTime>,
}

impl IdentityDigest {
    /// Stands for the identity of any caller who brings nothing but their account, since their id then says it all.
    pub const ACCOUNT: Self = Self([0; 32]);
}

impl Principal<'_> {
    /// The operator has the stored login, and people with no credential cannot be told apart.
    pub fn may_have_accounts(&self) -> bool {
        !self.is_operator && !self.is_anonymous
    }
}

/// A digest of a caller and all that is passed on for it. Requests share state upstream only if theirs are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct IdentityDigest(pub(super) [u8; 32]);
