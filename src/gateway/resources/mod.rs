//! Resources and skills' files: listing them, reading them, and finding whose a URI is.

mod links;
mod list;
mod read;
mod skills;

pub use links::{Links, not_found};
pub use list::{own_list, own_templates};
pub use read::{locate, read};
pub use skills::{Found, get as get_skill, read_directory, read_file};
