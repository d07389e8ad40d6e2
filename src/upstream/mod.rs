//! The servers behind the gateway, of every kind, behind one interface.
//!
//! An [`Upstream`] takes a [`Call`] and gives a [`Reply`]. It hands the work to the backend of its kind, such as `mcp`
//! or [`a2a`]. All kinds share `credentials`, `health` (breakers and failover), `route` (redirects, cookies and
//! pauses over HTTP) and `secrets`.

pub mod a2a;
mod accounts;
mod backend;
mod call;
mod context;
mod continuity;
pub mod credentials;
mod error;
mod health;
mod instance;
mod mcp;
mod probing;
mod records;
mod route;
mod sandbox;
mod saving;
mod secrets;
mod signal;
#[cfg(test)]
pub mod testing;
mod workspace;

pub use backend::{Backend, Lists, News, Opening, Origin, Pending, Reading, Reply, Session, Sessions};
pub use call::{
    Accepts, Attempt, Call, CallState, Headers, Observer, Round, SendQueue, Span, Subscription, Topic,
};
pub use context::{Context, Environment, Serving};
pub use continuity::{Continuity, Loss, SessionRecord};
pub use credentials::{Client, Principal};
pub use error::{Error, ErrorKind, MAY_HAVE_RUN};
pub use health::{Breaker, Failover, NodeId, Retry};
pub use instance::Upstream;
pub use mcp::{is_installed, reaper};
pub use records::{Record, Records};
pub use saving::ListingRecords;
pub use signal::{Answer, Question, Signal, Unsolicited};
pub use workspace::{Owner, Requester, Roots, Workspace};

pub use crate::net::Backoff;
pub use crate::wire::Profile;
