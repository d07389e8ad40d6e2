//! Which hooks see a tool's calls, and which people must agree to them.

use std::sync::{Arc, OnceLock};

use strum::VariantArray;

use crate::access::Rule;
use crate::config::{self, Config, Phase};
use crate::net::JsonService;
use crate::view::Directory;

/// The hooks, and the `confirm` and `approve` rules of all roles.
pub struct Guards {
    /// In order of name.
    hooks: Vec<(Vec<Rule>, Arc<Hook>)>,
    consents: Vec<(Vec<Rule>, Arc<Consent>)>,
    pub webhook: Option<Arc<JsonService>>,
}

pub struct Hook {
    pub name: Arc<str>,
    pub settings: config::Hook,
    pub service: JsonService,
}

/// Whose agreement the holders of a role need.
struct Consent {
    role: String,
    /// The roles that may approve. Absent: the caller's own person confirms.
    by: Option<Vec<String>>,
}

/// The guards of one tool, for callers of any role.
pub struct ToolGuards {
    hooks: Vec<Arc<Hook>>,
    consents: Vec<Arc<Consent>>,
}

/// The guards of each tool of one catalog, under one config. Each is worked out at the tool's first call.
#[derive(Clone, Default)]
pub struct GuardTable(Arc<[OnceLock<Arc<ToolGuards>>]>);

impl Guards {
    /// Connects to nothing.
    pub fn new(config: &Config) -> Result<Self, String> {
        let open = |key: &str, service: config::Service<'_>| {
            JsonService::new(service.url, &service.headers(), service.ca_file)
                .map_err(|error| format!("{key}: {error}"))
        };
        let mut hooks = Vec::new();
        for (name, settings) in &config.hooks {
            let tools = Rule::all(name, settings.tools.as_deref().unwrap_or(&["*".to_owned()]));
            let service = open(&format!("hooks.{name}"), settings.service())?;
            hooks.push((
                tools,
                Arc::new(Hook { name: name.as_str().into(), settings: settings.clone(), service }),
            ));
        }
        let consents = config.roles.iter().flat_map(|(name, role)| {
            let approvals = role.approve.iter().map(|approve| (&approve.tools, Some(approve.by.clone())));
            let all = approvals.chain([(&role.confirm, None)]).filter(|(tools, _)| !tools.is_empty());
            all.map(|(tools, by)| (Rule::all(name, tools), Arc::new(Consent { role: name.clone(), by })))
        });
        let webhook = config.approvals.webhook.as_ref().map(|it| open("approvals.webhook", it.service()));
        Ok(Self { hooks, consents: consents.collect(), webhook: webhook.transpose()?.map(Arc::new) })
    }

    /// Closes idle connections.
    pub fn sweep(&self) {
        let hooks = self.hooks.iter().map(|(_, hook)| &hook.service);
        hooks.chain(self.webhook.as_deref()).for_each(JsonService::sweep);
    }

    fn of_tool(&self, directory: &Directory, tool: usize) -> ToolGuards {
        let catalog = &directory.catalog;
        let catches = |rules: &[Rule], tool: usize| {
            let name = &catalog.tools[tool].name;
            rules.iter().any(|rule| directory.catches_tool(rule, catalog.server_name(name.server), &name.own))
        };
        // Each tool of an agent can give the result of another, so a hook on one sees them all.
        let server = catalog.tools[tool].name.server;
        let is_agent = catalog.servers[server].upstream.config().agent.is_some();
        let hooks = self.hooks.iter().filter(|(rules, _)| {
            catches(rules, tool) || (is_agent && catalog.tools_of(server).any(|other| catches(rules, other)))
        });
        let consents = self.consents.iter().filter(|(rules, _)| catches(rules, tool));
        ToolGuards {
            hooks: hooks.map(|(_, hook)| hook.clone()).collect(),
            consents: consents.map(|(_, consent)| consent.clone()).collect(),
        }
    }
}

impl GuardTable {
    pub fn new(guards: &Guards, directory: &Directory) -> Self {
        if guards.hooks.is_empty() && guards.consents.is_empty() {
            return Self::default();
        }
        Self(directory.catalog.tools.iter().map(|_| OnceLock::new()).collect())
    }

    /// Absent unless one of the tool's guards applies to a caller with these roles.
    #[inline]
    pub fn get(
        &self,
        guards: &Guards,
        directory: &Directory,
        tool: usize,
        roles: &[String],
    ) -> Option<Arc<ToolGuards>> {
        let own = self.0.get(tool)?.get_or_init(|| guards.of_tool(directory, tool).into());
        (own.hooks.iter().any(|hook| hook.is_for(roles)) || own.consents(roles).next().is_some())
            .then(|| own.clone())
    }
}

impl ToolGuards {
    pub fn hooks<'a>(&'a self, roles: &'a [String], phase: Phase) -> impl Iterator<Item = &'a Arc<Hook>> {
        self.hooks.iter().filter(move |hook| hook.is_for(roles) && hook.settings.on.contains(&phase))
    }

    pub fn needs_confirmation(&self, roles: &[String]) -> bool {
        self.consents(roles).any(|consent| consent.by.is_none())
    }

    /// For each `approve` rule, the roles of which an approver must have one.
    pub fn approving_roles(&self, roles: &[String]) -> Vec<Vec<String>> {
        let mut all: Vec<_> = self.consents(roles).filter_map(|consent| consent.by.clone()).collect();
        all.sort();
        all.dedup();
        all
    }

    /// Who and what has a say in the calls of a caller with these roles, for an operator to read.
    pub fn describe(&self, roles: &[String]) -> impl Iterator<Item = String> {
        let confirmation = self.needs_confirmation(roles).then(|| "needs confirmation".to_owned());
        let approvals = self
            .approving_roles(roles)
            .into_iter()
            .map(|by| format!("needs approval by {}", by.join(" or ")));
        let hooks = self
            .hooks
            .iter()
            .filter(|hook| hook.is_for(roles))
            .map(|hook| format!("seen by hook {}", hook.name));
        confirmation.into_iter().chain(approvals).chain(hooks)
    }

    /// Whether these guards, for a caller with `roles`, ask all that `later` ones do of a caller with `later_roles`.
    pub fn covers(&self, roles: &[String], later: &Self, later_roles: &[String]) -> bool {
        let has_hook = |phase, later: &Arc<Hook>| {
            !later.is_enforced()
                || self.hooks(roles, phase).any(|hook| hook.name == later.name && hook.is_enforced())
        };
        let has_consent = |later: &Arc<Consent>| self.consents(roles).any(|consent| consent.by == later.by);
        Phase::VARIANTS
            .iter()
            .all(|phase| later.hooks(later_roles, *phase).all(|hook| has_hook(*phase, hook)))
            && later.consents(later_roles).all(has_consent)
    }

    /// As with `deny`, what one role demands holds whatever the others allow.
    fn consents<'a>(&'a self, roles: &'a [String]) -> impl Iterator<Item = &'a Arc<Consent>> {
        self.consents.iter().filter(|consent| roles.contains(&consent.role))
    }
}

impl Hook {
    pub fn is_enforced(&self) -> bool {
        self.settings.mode == config::HookMode::Enforce
    }

    fn is_for(&self, roles: &[String]) -> bool {
        self.settings.roles.as_ref().is_none_or(|named| named.iter().any(|role| roles.contains(role)))
    }
}
