//! What skills are matched against on one server. It depends on no other server, so rebuilds share it.

use std::sync::{Arc, OnceLock};

use super::brands::{self, Brand};
use super::profile::Profile;
use super::topics;
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::memo::Id;
use crate::view::skills::spelling::alias_terms;
use crate::view::skills::vocabulary::Term;

#[derive(Debug)]
pub struct Summary {
    pub id: Id,
    pub facts: ServerFacts,
    pub tools: Vec<Arc<ToolFacts>>,
    pub(super) brands: Vec<Brand>,
    /// Every word of its names.
    pub(super) alias_parts: Vec<Term>,
    /// How much its tools use each term, from 0 to 1.
    pub(super) topics: Vec<(Term, f32)>,
    profile: OnceLock<Profile>,
}

impl Summary {
    pub fn new(facts: ServerFacts, tools: Vec<Arc<ToolFacts>>) -> Self {
        Self {
            id: Id::default(),
            brands: brands::of(&facts, &tools),
            alias_parts: facts.names().flat_map(alias_terms).collect(),
            topics: topics::of(&tools),
            profile: OnceLock::new(),
            facts,
            tools,
        }
    }

    pub(super) fn profile(&self) -> &Profile {
        self.profile.get_or_init(|| Profile::new(&self.tools, &self.brands))
    }
}
