//! What the upstreams offer, under the names and URIs that callers see.

mod admission;
mod exclusions;
mod hints;
mod listing;
pub mod listing_account;
mod names;
mod offer;
pub mod pins;
mod renaming;
mod restriction;
mod saved;
mod schema;
mod source;
mod stand_in;
mod status;
mod tool;
mod upkeep;
mod uris;

use std::collections::HashSet;
use std::sync::Arc;

use foldhash::HashMap;

pub use hints::HintFault;
pub use listing::{ListedBy, Listing};
pub use names::{BUILT_IN, Name, has_prefix, shown as shown_name};
pub use offer::{Offer, Run};
pub use renaming::{Renaming, is_legal_argument};
pub use restriction::{Miss, Restriction, is_typo};
pub use schema::{
    NAMED as NAMED_SCHEMAS, NESTED as NESTED_SCHEMAS, each_dangling, rebase as rebase_schema,
    target as schema_target,
};
pub use source::Source;
pub use stand_in::connect_name;
pub use status::{Stage, Status, Vouched};
pub use tool::{Presentation, Tool};
pub use upkeep::Upkeep;
pub use uris::{Uris, folders};

use crate::upstream::{Principal, Profile, Upstream};
use crate::wire::Rope;
use crate::wire::json::Json;
use names::Candidate;

/// Immutable. Its parts refer to each other by index.
#[derive(Default)]
pub struct Catalog {
    pub servers: Vec<Server>,
    pub tools: Vec<Arc<Tool>>,
    pub prompts: Vec<Prompt>,
    pub resources: Vec<Resource>,
    pub templates: Vec<Resource>,
    /// Entries of the Skills extension. `uri` is that of the skill's folder.
    pub skills: Vec<Resource>,
    pub uris: Uris,
    tool_names: HashMap<String, usize>,
    prompt_names: HashMap<String, usize>,
    resource_uris: HashMap<(usize, String), usize>,
}

#[derive(Clone)]
pub struct Server {
    pub upstream: Arc<Upstream>,
    /// Absent until it has answered once.
    pub listing: Option<Arc<Listing>>,
    /// Present if its tools are pinned.
    pub pinned: Option<Vouched>,
}

impl Server {
    /// Whether its tools are pinned, and may have changed since they were listed.
    pub fn awaits_check(&self) -> bool {
        self.pinned.is_some_and(|vouched| !vouched.holds(&self.upstream))
    }
}

pub struct Prompt {
    pub name: Name,
    pub definition: Json,
}

pub struct Resource {
    pub server: usize,
    pub uri: String,
    pub shown: String,
    pub definition: Json,
}

impl Server {
    /// Whether its tools have been read. Its other lists may have come before them.
    pub fn knows_tools(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.knows_tools)
    }

    /// Whether its resources were listed by an account that this caller may not use.
    pub fn hides_resources_from(&self, caller: Principal<'_>) -> bool {
        let is_own = self.listing.as_ref().is_some_and(|listing| listing.listed_by == ListedBy::Caller);
        !is_own && self.upstream.hides_resources_from(caller)
    }

    pub fn profile(&self) -> Option<&Profile> {
        Some(&self.listing.as_ref()?.profile)
    }
}

impl Catalog {
    /// `servers` are in order of name. `reserved` are the folder URIs of the gateway's own skills.
    pub fn build(servers: Vec<Server>, reserved: HashSet<String>, max_name_length: usize) -> Self {
        let listings = || {
            servers.iter().enumerate().filter_map(|(index, server)| Some((index, server.listing.as_deref()?)))
        };
        let candidate = |server: usize, own: Arc<str>| {
            let upstream = &servers[server].upstream;
            // A name that starts with another upstream's prefix would get that one's calls and grants.
            let mut prefixes = servers.iter().map(|other| &other.upstream.config().prefix);
            let prefix = match upstream.config().prefix.as_str() {
                "" if prefixes.any(|prefix| has_prefix(&own, prefix)) => upstream.name(),
                prefix => prefix,
            };
            Candidate { server, upstream: upstream.name(), prefix, own }
        };
        let entries = |list: fn(&Listing) -> &Vec<Json>, key: &'static str| {
            listings().flat_map(move |(server, listing)| {
                list(listing)
                    .iter()
                    .map(move |entry| (server, entry.root().get(key).as_string().unwrap_or_default(), entry))
            })
        };
        let offers = || {
            listings().flat_map(|(server, listing)| listing.tools.iter().map(move |offer| (server, offer)))
        };
        let skills = || {
            let entries = entries(|listing| &listing.skills, "uri");
            entries.map(|(server, uri, entry)| (server, uri.trim_end_matches("/SKILL.md").to_owned(), entry))
        };

        let mut uris =
            Uris::new(servers.iter().map(|server| server.upstream.name().clone()).collect(), reserved);
        entries(|listing| &listing.resources, "uri").for_each(|(server, uri, _)| uris.claim(server, &uri));
        entries(|listing| &listing.templates, "uriTemplate")
            .for_each(|(server, uri, _)| uris.claim_template(server, &uri));
        skills().for_each(|(server, folder, _)| uris.claim_folder(server, &folder));
        for (server, offer) in offers().filter(|(_, offer)| offer.has_app) {
            let pages = tool::app_uris(offer.definition.root()).filter_map(|uri| uri.as_str());
            pages.for_each(|uri| uris.claim(server, &uri));
        }
        let resource = |(server, uri, definition): (usize, String, &Json)| Resource {
            server,
            shown: uris.shown(server, &uri).into_owned(),
            uri,
            definition: definition.clone(),
        };

        let candidates: Vec<_> =
            offers().map(|(server, offer)| candidate(server, offer.name.clone())).collect();
        let named = names::assign(&candidates, max_name_length).into_iter().zip(offers());
        let tools: Vec<_> =
            named.map(|(name, (_, offer))| Arc::new(Tool::new(name, offer.clone(), &uris))).collect();

        let listed = || entries(|listing| &listing.prompts, "name");
        let candidates: Vec<_> = listed().map(|(server, name, _)| candidate(server, name.into())).collect();
        let named = names::assign(&candidates, max_name_length).into_iter().zip(listed());
        let prompts: Vec<_> =
            named.map(|(name, (_, _, entry))| Prompt { name, definition: entry.clone() }).collect();

        let resources: Vec<_> = entries(|listing| &listing.resources, "uri").map(resource).collect();
        Self {
            tool_names: tools.iter().map(|tool| tool.name.shown.clone()).zip(0..).collect(),
            prompt_names: prompts.iter().map(|prompt| prompt.name.shown.clone()).zip(0..).collect(),
            resource_uris: resources
                .iter()
                .map(|resource| (resource.server, resource.uri.clone()))
                .zip(0..)
                .collect(),
            templates: entries(|listing| &listing.templates, "uriTemplate")
                .map(resource)
                .map(|template| Resource {
                    shown: uris.shown_template(template.server, &template.uri).into_owned(),
                    ..template
                })
                .collect(),
            skills: skills().map(resource).collect(),
            tools,
            prompts,
            resources,
            uris,
            servers,
        }
    }

    pub fn tool(&self, shown: &str) -> Option<usize> {
        self.tool_names.get(shown).copied()
    }

    /// A tool by the name that its server gave it, which no setting changes.
    pub fn own_tool(&self, server: usize, own: &str) -> Option<usize> {
        self.tools.binary_search_by(|tool| (tool.name.server, &*tool.name.own).cmp(&(server, own))).ok()
    }

    pub fn tools_of(&self, server: usize) -> std::ops::Range<usize> {
        let first_of = |server| self.tools.partition_point(|tool| tool.name.server < server);
        first_of(server)..first_of(server + 1)
    }

    pub fn prompt(&self, shown: &str) -> Option<usize> {
        self.prompt_names.get(shown).copied()
    }

    /// A listed resource, by the URI that its server gave it.
    pub fn resource(&self, server: usize, uri: &str) -> Option<usize> {
        self.resource_uris.get(&(server, uri.to_owned())).copied()
    }

    pub fn server(&self, name: &str) -> Option<usize> {
        self.servers.binary_search_by(|server| (**server.upstream.name()).cmp(name)).ok()
    }

    pub fn server_name(&self, server: usize) -> &Arc<str> {
        self.servers[server].upstream.name()
    }
}

/// Writes a definition with one member changed.
pub fn write_with(out: &mut Rope, definition: &Json, key: &str, value: &str) {
    out.fields(|fields| {
        fields.key(key).string(value);
        fields.copy(definition.root(), &[key]);
    });
}
