//! What clients hear outside their calls: changes of lists, updates of resources and tasks, and upstreams' messages.

mod audience;
mod stream;
mod watch;

pub use audience::Audience;
pub use stream::{LISTS, Stream, closed, tag};
pub use watch::{MAX_SUBSCRIPTIONS, Watch, Watches};
