//! What a caller sees: groups, skills and search.
//!
//! A [`Directory`] turns a grant and a [`Declaration`] into a [`View`]. A declaration only ever narrows.

mod agents;
mod apps;
pub mod built_in;
mod cache;
pub mod cluster;
mod declaration;
mod directory;
mod explain;
pub mod facts;
mod findings;
mod fitting;
mod flags;
mod functions;
mod groups;
mod guidance;
mod lists;
mod memo;
mod openapi;
mod permission;
mod properties;
mod prospect;
mod restrictions;
pub mod search;
mod select;
pub mod skills;
mod synonyms;
pub mod text;
mod withheld;

pub use cache::Cache;
pub use declaration::Declaration;
pub use directory::{Directory, SkillEntry};
pub use explain::{Explained, Explanation};
pub use findings::Finding;
pub use flags::{Flag, FlagKind};
pub use functions::MAX_OPENAI_TOOLS;
pub use groups::Group;
pub use guidance::{Absent, Carrier, Cut, Lookup, Outside, absent_causes};
pub use lists::List;
pub use permission::leaves_folder;
pub use prospect::Prospect;
pub use select::{View, unknown, unknown_with_advice};
pub use withheld::Withheld;
