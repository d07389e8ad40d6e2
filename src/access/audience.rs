//! Where a token may be used, by its `aud`.

use super::AuthFailure;
use crate::oauth::same_but_for_slash;

/// The URL of a view, as the resource that a token was issued for.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ViewUrl {
    /// Empty for `/mcp` itself.
    group: String,
    /// Empty for a token that works with any query.
    query: String,
}

impl ViewUrl {
    /// Queries are compared as they are read, since a provider may escape other characters than the client did.
    pub fn covers(&self, group: &str, query: Option<&str>) -> bool {
        let (own, sent) = (self.query.as_bytes(), query.unwrap_or_default().as_bytes());
        self.group == group
            && (own.is_empty() || own == sent || form_urlencoded::parse(own).eq(form_urlencoded::parse(sent)))
    }
}

/// `None` for a token that is meant for the whole gateway, and else the views whose URLs it names.
pub fn views<'a>(
    named: impl Iterator<Item = &'a str>,
    audiences: &[String],
) -> Result<Option<Vec<ViewUrl>>, AuthFailure> {
    let mut views = Vec::new();
    for named in named {
        for own in audiences {
            if named == own || (own.starts_with("http") && same_but_for_slash(named, own)) {
                return Ok(None);
            }
            views.extend(view_under(own.trim_end_matches('/'), named));
        }
    }
    if views.is_empty() { Err(AuthFailure::WRONG_AUDIENCE) } else { Ok(Some(views)) }
}

/// `own` must be the URL of the MCP endpoint or of a group.
fn view_under(own: &str, named: &str) -> Option<ViewUrl> {
    let (path, query) = named.split_once('?').unwrap_or((named, ""));
    let group = match path.trim_end_matches('/').strip_prefix(own)? {
        "" if own.ends_with("/mcp") => "",
        "" => own.rsplit_once("/mcp/")?.1,
        rest => rest.strip_prefix('/').filter(|_| own.ends_with("/mcp"))?,
    };
    Some(ViewUrl { group: group.to_owned(), query: query.to_owned() })
}
