//! The JSON that the page shows. `page/api.js` has its types. An upstream's URL and command may hold secrets, and stay out.

mod activity;
mod callers;
mod catalog;
mod status;
mod view;

pub use activity::activity;
pub use callers::people;
pub use catalog::{catalog, withheld};
pub use status::{Serial, status};
pub use view::view;
