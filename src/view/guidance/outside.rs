//! A tool that the caller's roles allow and its view leaves out.

use std::fmt;

use super::{Carrier, NOTHING_DECLARED, declared_names, leave_path, mend_skills};
use crate::view::built_in::BuiltIn;
use crate::view::{Declaration, Directory, Group, View};

/// What keeps a tool out of a view.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Path,
    Readonly,
    /// No declared skill or group has it.
    Declaration,
    /// With `search=true` and nothing declared, only the built-in tools are listed.
    Search,
    /// It is built in, and `search=true` is not set.
    NoSearch,
}

/// How a caller asked for a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// Directly, so it must be listed.
    Listed,
    /// Through a built-in tool, which also reaches tools that are not listed.
    BuiltIn,
}

pub struct Outside {
    /// Absent for a built-in tool.
    pub tool: Option<usize>,
    /// At least one.
    pub cuts: Vec<Cut>,
    /// For the caller.
    pub advice: String,
}

impl View {
    /// Each part of the declaration that keeps this tool out of the list.
    pub fn cuts(&self, directory: &Directory, declared: &Declaration, tool: usize) -> Vec<Cut> {
        let path = declared.path_group.as_deref().and_then(|name| directory.group(name));
        let cuts = [
            (Cut::Path, path.is_some_and(|group| !group.holds(tool))),
            (Cut::Readonly, declared.readonly && !directory.catalog.tools[tool].offer.read_only),
            (Cut::Declaration, self.declared_tools(declared).is_some_and(|tools| !tools.contains(tool))),
            (Cut::Search, declared.search && declared.names_nothing()),
        ];
        cuts.into_iter().filter_map(|(cut, applies)| applies.then_some(cut)).collect()
    }

    /// Whether only the path or `readonly` keeps this tool from the built-in tools.
    pub fn is_cut_from_reach(&self, directory: &Directory, tool: usize) -> bool {
        !self.reach.contains(tool)
            && !directory.app_only.contains(tool)
            && directory.decide_tool(&self.grant, tool).is_allowed()
    }

    /// Explains a name that `lookup` does not find in this view.
    /// Absent if the roles hide the tool, as if there is none.
    pub fn outside(
        &self,
        directory: &Directory,
        (declared, carrier): (&Declaration, Carrier),
        name: &str,
        lookup: Lookup,
    ) -> Option<Outside> {
        let allowed = directory.view(&self.grant, &Declaration::default()).ok()?;
        let tool = self.find_tool(directory, &allowed.tools, name);
        let is_for_app = tool.is_some_and(|tool| directory.app_only.contains(tool));
        let mut cuts = match tool {
            // No wider view would let a model have it.
            Some(_) if is_for_app && lookup == Lookup::BuiltIn => return None,
            Some(tool) => self.cuts(directory, declared, tool),
            None if !self.search && BuiltIn::named(name)?.needs_search() => vec![Cut::NoSearch],
            None => return None,
        };
        if lookup == Lookup::BuiltIn {
            cuts.retain(|cut| matches!(cut, Cut::Path | Cut::Readonly));
        }
        // A bare name that several listed tools share is cut by nothing.
        cuts.first()?;

        let group = tool.and_then(|tool| allowed.smallest_group(directory, tool));
        let is_searchable = tool.is_some() && !is_for_app;
        let ways = Ways { declared, carrier, group: group.map(|group| group.name.as_str()), is_searchable };
        let causes: Vec<String> = cuts.iter().map(|cut| ways.cause(*cut)).collect();
        let steps: Vec<String> = cuts.iter().filter_map(|cut| ways.step(*cut)).collect();
        let mut sentences =
            vec![format!("Tool \"{name:.200}\" exists, but is outside this view: {}.", causes.join("; "))];
        if !steps.is_empty() {
            sentences.push(carrier.change("To use it", &steps));
        }
        if self.search
            && is_searchable
            && cuts.iter().any(|cut| matches!(cut, Cut::Declaration | Cut::Search))
        {
            let opening = if steps.is_empty() { "Run" } else { "Then run" };
            sentences.push(format!("{opening} it through call_tool. describe_tools gives its arguments."));
        } else if cuts.contains(&Cut::Declaration) {
            sentences.extend(mend_skills(declared));
        }
        Some(Outside { tool, cuts, advice: sentences.join(" ") })
    }

    /// The group that adds the fewest tools along with this one, among those that the caller may be told of.
    fn smallest_group<'a>(&self, directory: &'a Directory, tool: usize) -> Option<&'a Group> {
        let size = |group: &Group| group.tools.iter().filter(|tool| self.tools.contains(**tool)).count();
        let holding = directory.groups.iter().filter(|group| group.holds(tool));
        holding
            .filter(|group| self.may_name(directory, group))
            .min_by_key(|group| (size(group), !group.written))
    }
}

/// The ways that one caller has to reach one tool.
struct Ways<'a> {
    declared: &'a Declaration,
    carrier: Carrier,
    group: Option<&'a str>,
    is_searchable: bool,
}

impl Ways<'_> {
    fn path(&self) -> &str {
        self.declared.path_group.as_deref().unwrap_or_default()
    }

    fn cause(&self, cut: Cut) -> String {
        let search = self.carrier.switch("search");
        match cut {
            Cut::Path => format!("it is not in the path's group {:?}", self.path()),
            Cut::Readonly => "it is not marked read-only, and the view is readonly".to_owned(),
            Cut::Declaration => match declared_names(self.declared) {
                Some(names) => format!("it is not a tool of {names}"),
                None => NOTHING_DECLARED.to_owned(),
            },
            Cut::Search => format!("{search} lists only the built-in tools"),
            Cut::NoSearch => format!("the built-in tools come only with {search}"),
        }
    }

    /// Absent where `call_tool` gets past the cut as the view stands.
    fn step(&self, cut: Cut) -> Option<String> {
        let (carrier, search) = (self.carrier, self.carrier.switch("search"));
        Some(match (cut, self.group) {
            (Cut::Path, Some(group)) => format!("use /mcp/{group} or /mcp in place of /mcp/{}", self.path()),
            (Cut::Path, None) => leave_path(self.path()),
            (Cut::Readonly, _) => carrier.drop_readonly(),
            (Cut::NoSearch, _) => format!("add {search}"),
            (Cut::Declaration | Cut::Search, _) if self.declared.search && self.is_searchable => return None,
            (Cut::Search, None) => format!("drop {search}"),
            (Cut::Declaration | Cut::Search, group) => {
                let listing = group.map_or_else(
                    || "declare no skills or groups".to_owned(),
                    |group| format!("add {}", carrier.option("groups", group)),
                );
                match self.is_searchable {
                    true => format!("{listing} (or add {search} and run it through call_tool)"),
                    false => listing,
                }
            }
        })
    }
}

impl Cut {
    /// As a metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Readonly => "readonly",
            Self::Declaration => "declaration",
            Self::Search => "search",
            Self::NoSearch => "no_search",
        }
    }
}

/// For operators. It quotes nothing that the caller sent.
impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Path => "outside the path's group",
            Self::Readonly => "not read-only",
            Self::Declaration => "in no declared skill or group",
            Self::Search => "not listed with search=true",
            Self::NoSearch => "built in, and search=true is not set",
        })
    }
}
