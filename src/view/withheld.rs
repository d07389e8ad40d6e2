//! The tools that an upstream lists and no caller is shown, under the names and in the groups that they would have.

use std::sync::Arc;

use super::Directory;
use super::groups::matching;
use crate::catalog::{Name, shown_name};
use crate::config::{Config, full_name};

pub struct Withheld<'a> {
    pub upstream: &'a Arc<str>,
    pub name: Name,
    pub reason: &'a str,
    /// The written groups that name it, and its upstream's. Domains are made of served tools alone.
    pub groups: Vec<&'a str>,
}

impl Directory {
    /// For operators only.
    pub fn withheld<'a>(&'a self, config: &'a Config) -> Vec<Withheld<'a>> {
        let mut all = Vec::new();
        for (server, offering) in self.catalog.servers.iter().enumerate() {
            let (upstream, prefix) = (offering.upstream.name(), &offering.upstream.config().prefix);
            for (own, reason) in offering.listing.iter().flat_map(|listing| &listing.withheld) {
                let shown = shown_name(upstream, prefix, own, config.server.max_name_length);
                let name = Name { server, own: own.as_str().into(), full: full_name(prefix, own), shown };
                let groups =
                    Vec::from_iter((!config.groups.contains_key(&**upstream)).then_some(&**upstream));
                all.push(Withheld { upstream, name, reason, groups });
            }
        }
        for (name, group) in &config.groups {
            for member in matching(&group.tools, all.iter().map(|tool| &tool.name)) {
                all[member].groups.push(name);
            }
        }
        all
    }
}
