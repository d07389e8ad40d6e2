//! Takes what another replica forwards, at the entry point that its client used there.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{function, legacy_http, methods};
use crate::gateway::answer::Answer;
use crate::gateway::forwarding::Receiver;
use crate::gateway::incoming::Incoming;
use crate::gateway::parts::Gateway;
use crate::wire::RpcError;

impl Receiver for Gateway {
    fn enter(
        &'static self,
        entry: String,
        incoming: Incoming,
        message: Bytes,
    ) -> BoxFuture<'static, Result<Answer, RpcError>> {
        Box::pin(async move {
            match &*entry {
                methods::ENTRY => Ok(self.handle(incoming, message).await),
                legacy_http::LISTEN => Ok(self.listen(incoming)),
                legacy_http::END_SESSION => Ok(self.end_session(incoming)),
                function::ENTRY => function::from_replica(self, incoming, message),
                _ => {
                    Err(RpcError::internal("The replica that must run this request is of an older release."))
                }
            }
        })
    }

    fn origin_of(&self, caller: &Arc<str>, uri: &str) -> Option<Arc<str>> {
        self.calls.links.origin(caller, uri)
    }
}
