//! What the catalog takes of all that one upstream offers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::exclusions::Exclusions;
use super::{HintFault, Offer, admission};
use crate::upstream::{Error, Lists, News, Profile, Upstream};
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
    /// False while only other lists have been read.
    pub knows_tools: bool,
    pub prompts: Vec<Json>,
    pub resources: Vec<Json>,
    pub templates: Vec<Json>,
    pub skills: Vec<Json>,
    /// Tools that are not served, by name, with the reason.
    pub withheld: Vec<(String, String)>,
    pub exclusions: Exclusions,
    pub hint_faults: Vec<HintFault>,
    pub problems: Vec<String>,
    /// The same problems, for the prompts, resources, templates and skills in turn.
    problems_by_list: [Vec<String>; 4],
    /// How long the server says that its tools stay fresh.
    pub fresh_for: Option<Duration>,
    /// When it was made. A catalog that has this listing or a later one has all its news.
    pub made: Instant,
    pub listed_by: ListedBy,
}

/// Whose credentials a listing was read with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListedBy {
    Gateway,
    /// It is only for callers whose own account lists the same.
    Caller,
    /// It is made up, and has just the tool that connects an account.
    Nobody,
}

impl Listing {
    /// Applies the news in `lists` to the `previous` listing. A list that has failed or is late stays as it was.
    pub async fn updated(previous: Option<&Self>, upstream: &Upstream, lists: Lists) -> Result<Self, Error> {
        let mut listing = previous.cloned().unwrap_or_else(|| Self::empty(lists.profile.clone()));
        listing.profile = lists.profile;
        let [of_prompts, of_resources, of_templates, of_skills] = &mut listing.problems_by_list;
        update(&mut listing.prompts, of_prompts, Method::ListPrompts, lists.prompts, |items, problems| {
            admission::entries(items, "name", problems)
        });
        update(
            &mut listing.resources,
            of_resources,
            Method::ListResources,
            lists.resources,
            |items, problems| admission::entries(items, "uri", problems),
        );
        update(&mut listing.templates, of_templates, Method::ListTemplates, lists.templates, admit_templates);
        update(&mut listing.skills, of_skills, Method::ListSkills, lists.skills, admission::skills);
        listing.problems = listing.problems_by_list.concat();

        if let Some(Ok(tools)) = lists.tools {
            let (name, config) = (upstream.name().clone(), upstream.config().clone());
            let admit = move || admission::tools(&tools, Vec::new(), &name, &config);
            let _turn = ADMITTING.acquire().await;
            let admitted = tokio::task::spawn_blocking(admit).await.map_err(Error::invalid)?;
            (listing.tools, listing.withheld, listing.exclusions, listing.hint_faults) =
                (admitted.served, admitted.withheld, admitted.exclusions, admitted.hint_faults);
            (listing.knows_tools, listing.fresh_for) = (true, lists.fresh_for);
        }
        listing.made = Instant::now();
        Ok(listing)
    }

    pub(super) fn empty(profile: Arc<Profile>) -> Self {
        let methods = [Method::ListPrompts, Method::ListResources, Method::ListTemplates, Method::ListSkills];
        let (tools, prompts, resources, templates, skills, withheld, exclusions, problems) =
            Default::default();
        Self {
            profile,
            tools,
            knows_tools: false,
            prompts,
            resources,
            templates,
            skills,
            withheld,
            exclusions,
            hint_faults: Vec::new(),
            problems,
            problems_by_list: methods.map(|method| vec![format!("{} has no answer yet", method.as_str())]),
            fresh_for: None,
            made: Instant::now(),
            listed_by: ListedBy::Gateway,
        }
    }

    /// The same offer, under the settings of the upstream that takes over.
    pub(super) fn readmit(&self, upstream: &Upstream) -> Self {
        let definitions: Vec<_> = self.tools.iter().map(|tool| tool.as_offered()).collect();
        let others = self.unserved_tools().cloned().collect();
        let mut admitted = admission::tools(&definitions, others, upstream.name(), upstream.config());
        // Without its definition, a tool stays out until the new upstream has listed it.
        admitted.exclusions.tools.extend(self.exclusions.tools.iter().cloned());
        Self {
            tools: admitted.served,
            exclusions: admitted.exclusions,
            hint_faults: admitted.hint_faults,
            ..self.clone()
        }
    }

    /// `None` if it has no resources or templates to lose.
    pub fn without_resources(&self) -> Option<Self> {
        let has_any = !(self.resources.is_empty() && self.templates.is_empty());
        has_any.then(|| Self { resources: Vec::new(), templates: Vec::new(), ..self.clone() })
    }

    /// The names of the tools that the upstream lists and the catalog leaves out.
    pub fn unserved_tools(&self) -> impl Iterator<Item = &String> {
        self.withheld.iter().map(|(name, _)| name).chain(&self.exclusions.tools)
    }

    pub fn same_as(&self, other: &Self) -> bool {
        let same = |a: &[Json], b: &[Json]| a.iter().map(Json::text).eq(b.iter().map(Json::text));
        (self.knows_tools, self.tools.len()) == (other.knows_tools, other.tools.len())
            && self.tools.iter().zip(&other.tools).all(|(a, b)| a.same_as(b))
            && self.hint_faults == other.hint_faults
            && same(&self.prompts, &other.prompts)
            && same(&self.resources, &other.resources)
            && same(&self.templates, &other.templates)
            && same(&self.skills, &other.skills)
            && (&self.profile, &self.withheld, &self.exclusions, &self.problems)
                == (&other.profile, &other.withheld, &other.exclusions, &other.problems)
    }
}

fn update(
    list: &mut Vec<Json>,
    problems: &mut Vec<String>,
    method: Method,
    news: News,
    admit: impl FnOnce(Vec<Json>, &mut Vec<String>) -> Vec<Json>,
) {
    match news {
        Some(Ok(items)) => {
            problems.clear();
            *list = admit(items, problems);
        }
        Some(Err(error)) => *problems = vec![format!("{} failed: it {error}", method.as_str())],
        None => {}
    }
}

fn admit_templates(mut templates: Vec<Json>, problems: &mut Vec<String>) -> Vec<Json> {
    if templates.len() > MAX_TEMPLATES {
        problems.push(format!("only the first {MAX_TEMPLATES} resource templates are served"));
        templates.truncate(MAX_TEMPLATES);
    }
    admission::entries(templates, "uriTemplate", problems)
}
