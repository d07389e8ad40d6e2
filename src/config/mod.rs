//! Settings: their schema, loading, and the import of MCP clients' own files.

mod approvals;
mod arguments;
mod audit;
pub mod caller_id;
mod cluster;
mod credentials;
mod document;
mod error;
mod expand;
mod hook;
mod identity;
mod import;
mod inherit;
mod json_schema;
mod key_files;
mod launch;
mod layers;
mod limit;
mod load;
mod login;
mod names;
mod nodes;
mod placement;
mod project_approvals;
mod protected;
mod reload;
mod results;
mod revocation;
mod role;
mod schema;
mod search;
mod service;
mod traces;
mod upstream;
mod validate;
mod value;
mod variables;
mod watched;

pub use approvals::Approvals;
pub use arguments::ArgumentSchema;
pub use audit::Audit;
pub use cluster::Cluster;
pub use credentials::{Credentials, OAuth, OAuthGrant, UserKey};
pub use document::{Table, parse_json, parse_toml, read as read_text};
pub use error::Error;
pub use expand::{
    CALLER_DIR, PROJECT_DIR, PROJECT_NAME, Piece, Variables, escape, literal, pieces, references,
};
pub use hook::{Hook, HookMode, Phase};
pub use identity::{Jwt, Tls};
pub use import::{
    ENTRY_NAME, KnownClient, Permission, Survey, Surveyed, has_relative_folder, is_client_file, names_script,
    plain, repository,
};
pub use inherit::{Inherited, looks_secret};
pub use json_schema::json_schema;
pub use launch::{Launch, config_to_add_to, is_same_file, user_config};
pub use limit::Limit;
pub use load::{from_table, from_toml, load_in, load_with};
pub use login::{Login, is_loopback, redirect_uri};
pub use names::{check as check_name, full_name, legalise, nearest};
pub use nodes::MAX_NODES;
pub use project_approvals::{ProjectApprovals, ProjectFile};
pub use results::Results;
pub use revocation::{ListedCredentials, is_same};
pub use role::Role;
pub use schema::*;
pub use search::{EmbeddingsEndpoint, Search};
pub use service::Service;
pub use traces::Traces;
pub use upstream::basic_credential;
pub use watched::{Stamp, Watched, stamp};
