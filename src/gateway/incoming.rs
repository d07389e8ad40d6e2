//! What a listener knows of a message, apart from its body.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use serde::{Deserialize, Serialize};

use crate::access::{ANONYMOUS, Caller};
use crate::upstream::Principal;
use crate::view::{Carrier, Declaration};
use crate::wire::headers;

#[derive(Clone)]
pub struct Incoming {
    pub caller: Arc<Caller>,
    /// The client's address, where requests are audited or traced.
    pub address: Option<IpAddr>,
    pub declared: Declaration,
    /// Absent on a pipe.
    pub headers: Option<HeaderMap>,
    /// On a pipe, the token that `initialize` gave.
    pub session_token: Option<Bytes>,
    /// Whether messages can go ahead of the reply.
    pub streams: bool,
    pub via: Via,
}

/// From whom a message came.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    Client,
    /// Another replica forwarded it, since this one is its caller's home.
    ToHome,
    /// Another replica forwarded it, since this one holds the call that it continues.
    ToHolder,
    /// It is a copy of a message that another replica answers and records.
    Copy,
}

/// Whose account is read, and with which of a request's headers.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub caller: &'a Arc<Caller>,
    pub headers: Option<&'a HeaderMap>,
}

impl Incoming {
    pub fn reader(&self) -> Reader<'_> {
        Reader { caller: &self.caller, headers: self.headers.as_ref() }
    }

    /// What it declares, and where its sender would change that.
    pub(super) fn declaration(&self) -> (&Declaration, Carrier) {
        (&self.declared, if self.headers.is_some() { Carrier::Url } else { Carrier::CommandLine })
    }

    /// The token of the session that it names.
    pub(super) fn named_session(&self) -> Option<&[u8]> {
        let in_header = self.headers.as_ref().and_then(|headers| headers.get(&headers::SESSION));
        let token = in_header.map(|value| value.as_bytes()).or(self.session_token.as_deref());
        token.filter(|token| !token.is_empty())
    }

    pub(super) fn principal(&self) -> Principal<'_> {
        principal(&self.caller, self.headers.as_ref())
    }
}

/// A caller, as an upstream's credentials need it.
#[inline]
pub(super) fn principal<'a>(caller: &'a Caller, headers: Option<&'a HeaderMap>) -> Principal<'a> {
    Principal {
        is_anonymous: *caller.id == *ANONYMOUS,
        is_operator: caller.is_operator(),
        id: &caller.id,
        headers,
        credential_header: caller.credential_header.as_ref(),
        claims: caller.claims.as_deref(),
        token: caller.token.as_ref(),
        expires: caller.expires,
    }
}
