//! What every part of the gateway reads: the current [`Snapshot`], the work in progress, and where to report.

mod core;
mod early;
mod exporter;
mod guards;
mod handle;
mod load;
mod overlay;
mod own_catalog;
mod people;
mod snapshot;
mod workspaces;

pub use self::core::Core;
pub use early::Need;
pub use guards::{GuardTable, Hook, ToolGuards};
pub use handle::Handle;
pub use load::Admission;
pub use overlay::{Ingredients, Overlays};
pub use people::Person;
pub use snapshot::{Policy, Scope, Snapshot};
pub use workspaces::ClientId;
