//! Looks up each name that a skill uses. A name with its server is certain, and a bare one is only a claim.

use indexmap::IndexMap;
use wildmatch::WildMatch;

use super::lookup::Resolver;
use crate::view::skills::reading::Setting;
use crate::view::skills::resolution::Draft;
use crate::view::skills::spelling::{Qualified, alias_terms, alias_words, is_compound, is_pattern, qualify};
use crate::view::skills::{Source, vocabulary};

/// How many names a skill's patterns may be tried on, besides one pass over the catalog.
const PATTERN_BUDGET: usize = 10_000;

/// A name as a skill has it, with the tools that it may mean.
#[derive(Debug, Clone)]
pub struct Claim<'a> {
    pub written: &'a str,
    /// The author's name for the server, if the name is surely a tool's and has one.
    pub alias: Option<&'a str>,
    /// The part that names the tool.
    pub tool: &'a str,
    pub source: &'a Source,
    pub setting: Setting,
    pub tools: Vec<usize>,
    /// Whether the name also says whose tools they are.
    pub is_certain: bool,
}

impl Claim<'_> {
    /// Whether it was likely meant as a tool, whatever the catalog has.
    pub fn looks_like_a_tool(&self) -> bool {
        let is_plain = || {
            self.setting >= Setting::Sentence
                && !self.written.contains(['.', '/'])
                && self.tool.starts_with(char::is_lowercase)
                && (self.tool.contains('_') || self.setting >= Setting::Quoted)
                && is_compound(self.tool)
                && vocabulary::split(self.tool).iter().any(|word| word.is_verb())
        };
        self.setting > Setting::Banned && !is_pattern(self.tool) && (self.alias.is_some() || is_plain())
    }

    /// Reports a name that led to no tool. Most identifiers in a text, and the client's own tools, were never meant to.
    pub fn explain(&self, claims: &Claims, draft: &mut Draft) {
        let Self { written, source, setting, .. } = *self;
        let is_listed = *source == Source::Declared
            || setting == Setting::Listed && written.starts_with(char::is_lowercase);
        let why = match self.alias.and_then(|alias| claims.servers.get_key_value(alias)) {
            _ if setting == Setting::Banned || source.is_file() && !self.is_certain => return,
            Some((alias, named)) if named.upstreams.is_empty() => {
                format!("needs an upstream with the name or alias {alias:?}")
            }
            Some((alias, _)) if self.tools.is_empty() || !self.is_certain => {
                format!("matches no tool of the server {alias:?}")
            }
            _ if self.tools.is_empty() && (is_listed || written.starts_with("mcp__")) => {
                "matches no tool".to_owned()
            }
            _ if !self.tools.is_empty()
                && (is_listed || setting >= Setting::Sentence && is_compound(written)) =>
            {
                let owner = |&tool: &usize| &*claims.resolver.server(claims.resolver.tools[tool].server).name;
                let mut servers: Vec<_> = self.tools.iter().map(owner).collect();
                servers.dedup();
                servers.truncate(4);
                format!("may be a tool of {}, but the skill does not show that it is", servers.join(" or "))
            }
            _ => return,
        };
        draft.miss(written, &format!("in {source} {why}"));
    }
}

/// A server that the skill names as one.
#[derive(Debug, Clone)]
pub struct NamedServer<'a> {
    pub source: &'a Source,
    /// The upstreams that answer to the name.
    pub upstreams: Vec<usize>,
    /// Whether it is named on its own, and not only as the owner of a tool.
    pub is_alone: bool,
}

pub struct Claims<'a> {
    resolver: &'a Resolver,
    /// How many more names the patterns may be tried on.
    pub budget: usize,
    pub names: Vec<Claim<'a>>,
    /// By the author's name for each.
    pub servers: IndexMap<&'a str, NamedServer<'a>>,
}

impl<'a> Claims<'a> {
    pub fn new(resolver: &'a Resolver) -> Self {
        let budget = PATTERN_BUDGET + resolver.tools.len();
        Self { resolver, budget, names: Vec::new(), servers: IndexMap::new() }
    }

    /// Gives the upstreams that answer to the name.
    pub fn add_server(&mut self, alias: &'a str, source: &'a Source, is_alone: bool) -> Vec<usize> {
        let upstreams = || self.resolver.servers_or_variant(alias);
        let server = self.servers.entry(alias).or_insert_with(|| NamedServer {
            source,
            upstreams: upstreams(),
            is_alone,
        });
        if is_alone && !server.is_alone && !source.is_prose() {
            (server.source, server.is_alone) = (source, true);
        }
        server.upstreams.clone()
    }

    /// Reports each server that is named on its own and that no upstream answers to, nor a chosen one stands for.
    pub fn explain_servers(&self, is_chosen: impl Fn(usize) -> bool, draft: &mut Draft) {
        for (alias, named) in
            self.servers.iter().filter(|(_, named)| named.is_alone && !named.source.is_file())
        {
            let mut alike = alias_terms(alias).flat_map(|term| self.resolver.with_brand(term));
            if named.upstreams.is_empty() && !alike.any(|&server| is_chosen(server)) {
                draft.miss(alias, &format!("in {} is the name or alias of no upstream", named.source));
            }
        }
    }

    /// Takes a name in any spelling.
    pub fn add(&mut self, written: &'a str, source: &'a Source, setting: Setting) {
        let mut claim = Claim {
            written,
            alias: None,
            tool: written,
            source,
            setting,
            tools: Vec::new(),
            is_certain: true,
        };
        // Without a prefix a shown name is a bare one, and needs the same evidence.
        if *source == Source::Declared || written.contains("__") {
            claim.tools = self.shown(written, setting);
        }
        if claim.tools.is_empty() {
            match self.split(written) {
                Some(Qualified { server, tool }) if is_surely_a_tool(&claim, server, tool) => {
                    return self.add_qualified(Claim { alias: Some(server), tool, ..claim }, server);
                }
                Some(Qualified { server, tool }) => {
                    claim = self.perhaps_qualified(Claim { tool, ..claim }, server)
                }
                None => claim = self.bare(claim),
            }
        }
        if !claim.tools.is_empty() || setting >= Setting::Sentence {
            self.names.push(claim);
        }
    }

    fn split(&self, written: &'a str) -> Option<Qualified<'a>> {
        let resolver = self.resolver;
        let fits = |server: &str, tool: &str| {
            u8::from(!resolver.servers(server).is_empty()) + u8::from(!resolver.named(tool).is_empty())
        };
        qualify(written, fits).filter(|_| resolver.named(written).is_empty())
    }

    fn add_qualified(&mut self, mut claim: Claim<'a>, alias: &'a str) {
        let is_whole = matches!(claim.tool, "" | "*");
        if alias_words(alias) == [env!("CARGO_PKG_NAME")] {
            // The whole gateway is no choice of tools.
            if !is_whole {
                let tools = self.shown(claim.tool, claim.setting);
                self.names.push(Claim { tools, alias: None, ..claim });
            }
            return;
        }
        if claim.tool.contains("__") {
            claim.tools = self.shown(claim.tool, claim.setting);
        }
        if claim.tools.is_empty() {
            // In running text, `mcp__server__*` speaks of the server and does not ask for all of it.
            let is_alone = is_whole && (claim.tool.is_empty() || claim.setting != Setting::Listed);
            let upstreams = self.add_server(alias, claim.source, is_alone);
            if is_alone {
                return;
            }
            claim.tools = self.on_servers(claim.tool, &upstreams);
        }
        if claim.tools.is_empty() {
            (claim.tools, claim.is_certain) = (self.resolver.named(claim.tool).to_vec(), false);
        }
        self.names.push(claim);
    }

    /// For text such as `a/b` and `a.b`, which is far more often a path or a field than a tool.
    fn perhaps_qualified(&mut self, mut claim: Claim<'a>, alias: &str) -> Claim<'a> {
        let is_plausible =
            is_compound(claim.tool) || claim.setting == Setting::Quoted && !claim.written.contains('.');
        if is_plausible && !is_pattern(claim.written) && !self.resolver.named(claim.tool).is_empty() {
            claim.tools = self.on_servers(claim.tool, &self.resolver.servers(alias));
            if claim.tools.is_empty() && is_compound(claim.tool) {
                return self.bare(Claim { setting: claim.setting.min(Setting::Sample), ..claim });
            }
        }
        Claim { is_certain: !claim.tools.is_empty(), ..claim }
    }

    fn bare(&mut self, claim: Claim<'a>) -> Claim<'a> {
        let tools = if !is_pattern(claim.tool) {
            let named = self.resolver.named(claim.tool).iter().copied();
            // `Fetch` is the client's own tool, and `list-issues` is as likely a command or a phrase.
            named.filter(|&tool| self.resolver.tools[tool].name == claim.tool).collect()
        } else if claim.setting == Setting::Listed && claim.tool.contains(char::is_alphanumeric) {
            self.on_servers(claim.tool, &Vec::from_iter(0..self.resolver.summaries.len()))
        } else {
            Vec::new()
        };
        Claim { tools, is_certain: false, ..claim }
    }

    fn shown(&mut self, name: &str, setting: Setting) -> Vec<usize> {
        if is_pattern(name) && setting != Setting::Listed {
            return Vec::new();
        }
        self.resolver.shown(name, &mut self.budget)
    }

    fn on_servers(&mut self, name: &str, servers: &[usize]) -> Vec<usize> {
        let tools = &self.resolver.tools;
        if !is_pattern(name) {
            let named = self.resolver.named(name).iter().copied();
            let mut found: Vec<_> = named.filter(|&tool| servers.contains(&tools[tool].server)).collect();
            if found.iter().any(|&tool| tools[tool].name == name) {
                found.retain(|&tool| tools[tool].name == name);
            }
            return found;
        }
        let matcher = WildMatch::new(name);
        let tried = servers.iter().flat_map(|&server| &self.resolver.tools_of[server]).take(self.budget);
        let tried = tried.inspect(|_| self.budget -= 1);
        tried.copied().filter(|&tool| matcher.matches(&tools[tool].name)).collect()
    }
}

fn is_surely_a_tool(claim: &Claim, server: &str, tool: &str) -> bool {
    let Claim { written, setting, .. } = *claim;
    let with_colon = || {
        written[server.len()..].starts_with(':')
            && setting > Setting::Sample
            && is_compound(tool)
            && !written.contains(['/', '.'])
            && (server.starts_with(char::is_uppercase) || setting == Setting::Quoted && tool.contains('_'))
    };
    setting == Setting::Listed
        || written.starts_with("mcp__")
        || written.starts_with("mcp_") && is_compound(tool) && !written.contains(['/', '.'])
        || written.starts_with(server) && with_colon()
}
