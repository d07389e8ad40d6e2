//! What enters the call path.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tower::Service;

use super::admitted::Request;
use super::error::CallError;
use super::output::{Output, Target};
use super::reply::Out;

/// One call on behalf of a request. A built-in tool makes further calls for the same request.
pub struct ToolCall<'a> {
    pub request: &'a Arc<Request>,
    /// Takes the progress and the questions that come before the result.
    pub out: &'a Out,
    pub callee: Callee<'a>,
}

pub enum Callee<'a> {
    /// A name in the caller's list of tools. The call has the request's arguments.
    Named(Cow<'a, str>),
    /// What an adapter or a built-in tool has looked up itself: a prompt, a resource, a task or an unlisted tool.
    Resolved(Target),
}

pub type Pending<'a> = BoxFuture<'a, Result<Output, CallError>>;

/// The call path, for the code that it runs and that enters it again. It is always ready.
pub trait CallService:
    for<'a> Service<ToolCall<'a>, Response = Output, Error = CallError, Future = Pending<'a>> + Copy + Send
{
    fn enter<'a>(mut self, request: &'a Arc<Request>, out: &'a Out, callee: Callee<'a>) -> Pending<'a> {
        self.call(ToolCall { request, out, callee })
    }
}
