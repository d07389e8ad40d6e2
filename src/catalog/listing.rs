//! What the catalog takes of all that one upstream offers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::exclusions::Exclusions;
use super::{Offer, admission};
use crate::upstream::{Error, Profile, Upstream};
use crate::wire::Method;
use crate::wire::json::Json;

/// Every unlisted URI is tried against every template.
const MAX_TEMPLATES: usize = 1000;

/// Upstreams start together, and a thread for each would leave megabytes of half-used pages behind. With two, one long
/// list does not hold up the others.
static ADMITTING: Semaphore = Semaphore::const_new(2);

#[derive(Clone)]
pub struct Listing {
    pub profile: Arc<Profile>,
    pub tools: Vec<Arc<Offer>>,
    pub prompts: Vec<Json>,
    pub resources: Vec<Json>,
    pub templates: Vec<Json>,
    pub skills: Vec<Json>,
    /// Tools that are not served, by name, with the reason.
    pub withheld: Vec<(String, String)>,
    pub exclusions: Exclusions,
    pub problems: Vec<String>,
    /// How long the server says that its tools stay fresh.
    pub fresh_for: Option<Duration>,
}

impl Listing {
    /// Fails if the tools cannot be read. Any other list that fails stays as it was in `previous`.
    pub async fn read(upstream: &Upstream, previous: Option<&Self>) -> Result<Self, Error> {
        let lists = upstream.list(previous.is_some_and(|known| !known.tools.is_empty())).await?;
        let mut problems = Vec::new();
        let mut or_kept = |list: Result<_, Error>, method: Method, kept: fn(&Self) -> &Vec<Json>| {
            list.unwrap_or_else(|error| {
                problems.push(format!("{} failed: it {error}", method.as_str()));
                previous.map(kept).cloned().unwrap_or_default()
            })
        };
        let prompts = or_kept(lists.prompts, Method::ListPrompts, |l| &l.prompts);
        let resources = or_kept(lists.resources, Method::ListResources, |l| &l.resources);
        let mut templates = or_kept(lists.templates, Method::ListTemplates, |l| &l.templates);
        let skills = or_kept(lists.skills, Method::ListSkills, |l| &l.skills);
        if templates.len() > MAX_TEMPLATES {
            problems.push(format!("only the first {MAX_TEMPLATES} resource templates are served"));
            templates.truncate(MAX_TEMPLATES);
        }

        let (name, config) = (upstream.name().clone(), upstream.config().clone());
        let admit = move || admission::tools(&lists.tools, Vec::new(), &name, &config);
        let _turn = ADMITTING.acquire().await;
        let admitted = tokio::task::spawn_blocking(admit).await.map_err(Error::invalid)?;
        Ok(Self {
            profile: lists.profile,
            tools: admitted.served,
            prompts: admission::entries(prompts, "name", &mut problems),
            resources: admission::entries(resources, "uri", &mut problems),
            templates: admission::entries(templates, "uriTemplate", &mut problems),
            skills: admission::skills(skills, &mut problems),
            withheld: admitted.withheld,
            exclusions: admitted.exclusions,
            problems,
            fresh_for: lists.fresh_for,
        })
    }

    /// The same offer, under the settings of the upstream that takes over.
    pub(super) fn readmit(&self, upstream: &Upstream) -> Self {
        let definitions: Vec<_> = self.tools.iter().map(|tool| tool.as_offered()).collect();
        let others = self.unserved_tools().cloned().collect();
        let mut admitted = admission::tools(&definitions, others, upstream.name(), upstream.config());
        // Without its definition, a tool stays out until the new upstream has listed it.
        admitted.exclusions.tools.extend(self.exclusions.tools.iter().cloned());
        Self { tools: admitted.served, exclusions: admitted.exclusions, ..self.clone() }
    }

    /// The names of the tools that the upstream lists and the catalog leaves out.
    pub fn unserved_tools(&self) -> impl Iterator<Item = &String> {
        self.withheld.iter().map(|(name, _)| name).chain(&self.exclusions.tools)
    }

    pub fn same_as(&self, other: &Self) -> bool {
        let same = |a: &[Json], b: &[Json]| a.iter().map(Json::text).eq(b.iter().map(Json::text));
        self.tools.len() == other.tools.len()
            && self.tools.iter().zip(&other.tools).all(|(a, b)| a.same_as(b))
            && same(&self.prompts, &other.prompts)
            && same(&self.resources, &other.resources)
            && same(&self.templates, &other.templates)
            && same(&self.skills, &other.skills)
            && (&self.profile, &self.withheld, &self.exclusions, &self.problems)
                == (&other.profile, &other.withheld, &other.exclusions, &other.problems)
    }
}
