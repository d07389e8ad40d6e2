//! Trace context and spans.

pub mod collector;
mod context;
mod export;
mod spans;

use crate::functions;
use crate::support::*;
use collector::{Collector, assert_span, traceparent};

pub const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
pub const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const OTHER: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// A gateway that exports, in front of one mock called `up`. `more` is as for [`Collector::config`].
async fn traced(wire: Wire, more: &str) -> (Collector, Mock, Gateway) {
    let collector = Collector::start().await;
    let (mock, gateway) = Gateway::over(wire, &collector.config(more)).await;
    (collector, mock, gateway)
}

/// A value of the last call's context: in its `_meta`, and in its headers.
fn received(mock: &Mock, key: &str) -> [Option<String>; 2] {
    let call = mock.calls().pop().unwrap();
    let in_header = call.headers.get(key).map(|value| value.to_str().unwrap());
    [call.json["params"]["_meta"][key].as_str(), in_header].map(|value| value.map(str::to_owned))
}
