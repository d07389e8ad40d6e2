//! The paths of the main listener.

pub const A2A: &str = "/a2a";
pub const FUNCTIONS: &str = "/v1/tools";
pub const OPENAPI: &str = "/v1/openapi.json";

/// The interfaces that serve callers.
#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Mcp,
    A2a,
    Functions,
}

impl Api {
    #[inline]
    pub fn at(path: &str) -> Option<Self> {
        match path {
            _ if below(path, "/mcp").is_some() => Some(Self::Mcp),
            _ if below(path, A2A).is_some() => Some(Self::A2a),
            _ => (below(path, FUNCTIONS).is_some() || path == OPENAPI).then_some(Self::Functions),
        }
    }
}

/// What follows `root` in `path`, with no slash at either end.
#[inline]
pub fn below<'a>(path: &'a str, root: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(root)?.trim_end_matches('/');
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}

/// The path that the gateway's URL has behind a proxy, with no slash at either end.
pub fn prefix(base_url: &str) -> Option<&str> {
    base_url.splitn(4, '/').nth(3)
}

/// The group that an MCP URL is for.
pub fn group(path: &str) -> Option<&str> {
    below(path, "/mcp").filter(|group| !group.is_empty())
}
