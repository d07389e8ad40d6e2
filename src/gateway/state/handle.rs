//! Where a call goes. A handle is complete in itself, so no stage of a call needs the catalog that it came from.

use std::sync::Arc;

use crate::catalog::{Server, Tool, connect_name};
use crate::telemetry::ToolCounters;
use crate::upstream::{NodeId, Upstream};
use crate::view::Directory;
use crate::wire::Method;

/// A tool, prompt, resource or task of one upstream. The handles of tools are made once for each catalog.
#[derive(Clone)]
pub struct Handle {
    pub server: Server,
    pub method: Method,
    /// The name, URI or task id, as the upstream knows it.
    pub subject: Arc<str>,
    pub tool: Option<Arc<Tool>>,
    pub counters: Option<Arc<ToolCounters>>,
    /// The groups whose limits a call counts against.
    pub groups: Arc<[String]>,
    /// Whether `results.inline_limit` is set.
    pub stores_results: bool,
    /// Whether a call's arguments may need a change: for stored results, or for names that are shown differently.
    pub rewrites_arguments: bool,
    /// The upstream's node that holds the task.
    pub needs: Option<NodeId>,
    /// Whether it leads to no tool, but to the caller's account at the upstream. `subject` is then the name that was called.
    pub is_stand_in: bool,
}

impl Handle {
    pub fn new(directory: &Directory, server: usize, method: Method, subject: Arc<str>) -> Self {
        Self {
            server: directory.catalog.servers[server].clone(),
            method,
            subject,
            tool: None,
            counters: None,
            groups: [directory.catalog.server_name(server).to_string()].into(),
            stores_results: directory.by_reference,
            rewrites_arguments: false,
            needs: None,
            is_stand_in: false,
        }
    }

    pub fn stand_in(directory: &Directory, server: usize, name: Arc<str>) -> Self {
        Self { is_stand_in: true, ..Self::new(directory, server, Method::CallTool, name) }
    }

    /// One handle for each tool of `directory`, in its order.
    pub fn of_tools(
        directory: &Directory,
        counters: impl IntoIterator<Item = Arc<ToolCounters>>,
    ) -> Arc<[Arc<Self>]> {
        let tools = directory.catalog.tools.iter().zip(&directory.budget_groups).zip(counters);
        let handles = tools.map(|((tool, groups), counters)| {
            let server = directory.catalog.servers[tool.name.server].clone();
            let is_stand_in = server.has_stand_in();
            Self {
                subject: if is_stand_in {
                    connect_name(&server.upstream).into()
                } else {
                    tool.name.own.clone()
                },
                server,
                method: Method::CallTool,
                tool: Some(tool.clone()),
                counters: Some(counters),
                groups: groups.clone(),
                stores_results: directory.by_reference,
                rewrites_arguments: directory.by_reference || tool.offer.renaming.is_some(),
                needs: None,
                is_stand_in,
            }
        });
        handles.map(Arc::new).collect()
    }

    pub fn upstream(&self) -> &Arc<Upstream> {
        &self.server.upstream
    }

    pub fn upstream_name(&self) -> &Arc<str> {
        self.server.upstream.name()
    }
}
