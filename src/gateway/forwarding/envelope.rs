//! The heads of the frames that replicas exchange. Replicas of two releases may meet, so the names stay as they are.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::access::ClientCertificate;
use crate::gateway::incoming::Via;
use crate::telemetry::Outcome;
use crate::view::Declaration;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Run(Box<Envelope>),
    /// Asks which upstream gave this caller this URI.
    Link(Arc<str>, String),
}

/// All of an `Incoming` but its headers, which travel as headers. The caller is identified again by those.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    /// Which of the gateway's entry points takes the message.
    #[serde(rename = "entrance")]
    pub entry: String,
    pub via: Via,
    pub caller: Arc<str>,
    pub certificate: Option<Arc<ClientCertificate>>,
    pub address: Option<IpAddr>,
    pub declared: Declaration,
    /// What a declaration leaves out when it is stored: the path's group, `readonly` and `search`.
    pub narrowed: (Option<String>, bool, bool),
    pub streams: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Head {
    Message,
    Reply {
        status: u16,
        outcome: Outcome,
        retry_after: Option<u64>,
    },
    /// It did not run, since this is not its caller's home.
    Misdirected,
}
