//! What an operator sees: logs, metrics and spans. Arguments and results stay out of them.

pub mod activity;
pub mod audit;
mod cluster;
pub mod logs;
mod metrics;
mod outcome;
mod propagation;
mod span;
mod trace;
mod tracer;
mod work;

pub use metrics::{Metrics, ToolCounters};
pub use outcome::Outcome;
pub use propagation::Carried;
pub use span::Span;
pub use trace::{TraceContext, TraceId, TraceParent};
pub use tracer::{Batch, Tracer};
