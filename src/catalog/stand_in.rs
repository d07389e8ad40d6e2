//! The one tool that is shown for an upstream whose own tools only a connected account can list.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::listing::{ListedBy, Listing};
use super::{Catalog, Server, admission};
use crate::config::{self, full_name};
use crate::upstream::{Profile, Upstream};
use crate::wire::json::{Json, Val};

const NAME: &str = "connect";

impl Listing {
    pub fn stand_in(upstream: &Upstream) -> Self {
        let name = upstream.name();
        let definition = json!({
            "name": own_name(upstream),
            "title": format!("Connect {name}"),
            "description": format!(
                "Connects the user's own {name} account. The tools of {name} appear once it is connected. Call this \
                 when the user wants anything from {name}: it gives a link for them to open."
            ),
            "inputSchema": { "type": "object", "properties": {} },
            "annotations": { "readOnlyHint": true },
        });
        // The operator's filters and corrections are about the upstream's own tools.
        let unfiltered = config::Upstream {
            include_tools: Vec::new(),
            exclude_tools: Vec::new(),
            hints: BTreeMap::new(),
            ..upstream.config().clone()
        };
        let definition = Json::parse(definition.to_string().into()).unwrap_or_default();
        let mut listing = Self::empty(Arc::new(Profile::of_tools(Val::missing())));
        listing.tools = admission::tools(&[definition], Vec::new(), name, &unfiltered).served;
        (listing.knows_tools, listing.listed_by) = (true, ListedBy::Nobody);
        listing
    }
}

impl Server {
    pub fn has_stand_in(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.listed_by == ListedBy::Nobody)
    }
}

impl Catalog {
    pub fn is_stand_in(&self, tool: usize) -> bool {
        self.servers[self.tools[tool].name.server].has_stand_in()
    }

    pub fn stand_ins(&self) -> impl Iterator<Item = usize> {
        let servers = self.servers.iter().enumerate().filter(|(_, server)| server.has_stand_in());
        servers.flat_map(|(server, _)| self.tools_of(server))
    }
}

/// The name that callers know the stand-in by.
pub fn connect_name(upstream: &Upstream) -> String {
    full_name(&upstream.config().prefix, &own_name(upstream))
}

/// It names its upstream even where the other tools have no prefix.
fn own_name(upstream: &Upstream) -> String {
    if upstream.config().prefix.is_empty() { full_name(upstream.name(), NAME) } else { NAME.to_owned() }
}
