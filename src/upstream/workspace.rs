//! What keeps one caller's projects apart: a name that the client gives, and the client's roots.
//!
//! A legacy server asks for roots once and remembers them. So each workspace has a session or process of its own,
//! and the gateway answers for the client there.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;

use crate::wire::RpcError;
use crate::wire::json::Json;

const MAX_ROOTS_BYTES: usize = 16 << 10;

/// Whose session it is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    /// Only lists are read on it.
    Catalog,
    Everyone,
    Caller {
        caller: Arc<str>,
        /// The client's session, where the upstream is isolated by session.
        session: Option<u128>,
        workspace: Workspace,
    },
}

impl Owner {
    pub fn caller(&self) -> Option<&Arc<str>> {
        if let Self::Caller { caller, .. } = self { Some(caller) } else { None }
    }
}

/// Which of a caller's clients a request comes from, as far as one upstream tells them apart.
#[derive(Debug, Clone, Default)]
pub struct Requester {
    /// The client's session, if it has one.
    pub session: Option<u128>,
    pub workspace: Workspace,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Workspace {
    pub project: Option<Arc<[u8]>>,
    pub roots: Option<Arc<Roots>>,
}

/// Two are equal if they have the same URIs in the same order, since a relative path starts at the first.
#[derive(Debug)]
pub struct Roots {
    uris: Vec<String>,
    pub(super) answer: Bytes,
}

impl Roots {
    /// From a client's result of `roots/list`.
    pub fn read(answer: &[u8]) -> Result<Self, RpcError> {
        let invalid = |why: &str| {
            RpcError::invalid_params(format!("The client's roots {why}. The request did not run."))
        };
        if answer.len() > MAX_ROOTS_BYTES {
            return Err(invalid("take more than 16 KiB"));
        }
        let answer = Json::parse(Bytes::copy_from_slice(answer))?;
        let roots = Some(answer.root().get("roots")).filter(|roots| roots.is_array());
        let uris = roots.and_then(|roots| roots.items().map(|root| root.get("uri").as_string()).collect());
        let uris = uris.ok_or_else(|| invalid("are not a list of objects that each have a `uri`"))?;
        Ok(Self { uris, answer: answer.text().clone() })
    }
}

impl PartialEq for Roots {
    fn eq(&self, other: &Self) -> bool {
        self.uris == other.uris
    }
}

impl Eq for Roots {}

impl Hash for Roots {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.uris.hash(state);
    }
}
