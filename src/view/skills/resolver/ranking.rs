//! Estimates how likely a skill is to need each tool that it does not name, on a server that it uses.
//!
//! The weights are in log-odds, and were fitted like those of [`super::evidence`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::evidence::{flag, weigh};
use super::fit::{self, Fit, resemblance};
use super::lookup::Resolver;
use super::profile::{Profile, Risk};
use super::servers::Choice;
use crate::view::memo::Memo;
use crate::view::skills::vocabulary::Word;
use crate::view::skills::{Reason, Skill};

/// No list grows longer than this with tools that the skill does not name.
pub const LONGEST: usize = 24;

/// What a skill names of one server. Tools go by their place on the server.
#[derive(Debug, Default)]
pub struct Named {
    pub tools: BTreeSet<usize>,
    pub banned: BTreeSet<usize>,
    /// The tools that only the skill's other files name, and with no server.
    pub in_files: BTreeMap<usize, Reason>,
    /// The words of each name that looks like a tool's and matches none.
    pub unknown: Vec<Vec<Word>>,
    /// Whether the skill has a list of the server's tools, such as `allowed-tools`.
    pub is_listed: bool,
}

/// The log-odds and the place of some of a server's tools, best first.
type Ranking = Arc<[(f32, u32)]>;

/// How each server's tools suit each skill. That is most of the work of resolving, and no other server bears on it.
#[derive(Default)]
pub struct Rankings {
    best_fits: Memo<f32>,
    lists: Memo<Ranking>,
}

impl Rankings {
    pub fn sweep(&mut self) {
        self.best_fits.sweep();
        self.lists.sweep();
    }
}

/// Weighs tools against one skill, unless an earlier rebuild has.
pub struct Ranker<'a> {
    resolver: &'a Resolver,
    skill: &'a Skill,
    known: &'a mut Rankings,
    /// By server.
    fits: HashMap<usize, Vec<Fit>>,
}

impl<'a> Ranker<'a> {
    pub fn new(resolver: &'a Resolver, skill: &'a Skill, known: &'a mut Rankings) -> Self {
        Self { resolver, skill, known, fits: HashMap::default() }
    }

    /// See [`fit::best`].
    pub fn best_fit(&mut self, server: usize) -> f32 {
        let summary = &self.resolver.summaries[server];
        self.known.best_fits.get((&self.skill.id, &summary.id), || {
            let profile = summary.profile();
            fit::best(self.fits.entry(server).or_insert_with(|| fit::fits(self.skill, profile)), profile)
        })
    }

    /// The best tools that may be given, less those at the `given` places. `is_main` says that no other server of the
    /// skill is more certain.
    pub fn rank(&mut self, choice: &Choice, named: &Named, given: &[usize], is_main: bool) -> Ranking {
        let summary = &self.resolver.summaries[choice.server];
        let Named { tools, banned, in_files, unknown, is_listed } = named;
        let names = (tools, banned, Vec::from_iter(in_files.keys()), unknown, is_listed);
        self.known.lists.get((&self.skill.id, &summary.id, names, given, choice.is_stand_in, is_main), || {
            let profile = summary.profile();
            let fits = self.fits.remove(&choice.server).unwrap_or_else(|| fit::fits(self.skill, profile));
            let ranked = rank(&fits, profile, named, choice.is_stand_in, is_main).into_iter();
            let open = ranked.filter(|(_, place)| !given.contains(place) && !banned.contains(place));
            open.take(LONGEST).map(|(odds, place)| (odds, place as u32)).collect()
        })
    }
}

fn rank(
    fits: &[Fit],
    profile: &Profile,
    named: &Named,
    is_stand_in: bool,
    is_main: bool,
) -> Vec<(f32, usize)> {
    // An author who lists tools means the list, so the text must speak of something that no listed tool does.
    let is_missing = |fit: &Fit| {
        let words = |place: usize| profile.tools[place].name.iter().map(|(word, _)| word.stem);
        let is_done_by =
            |&listed: &usize| words(fit.place).all(|word| words(listed).any(|other| other == word));
        fit.in_a_sentence >= 0.6 && !named.tools.iter().any(is_done_by)
    };
    let may_be_given = |fit: &&Fit| match named.in_files.contains_key(&fit.place) {
        true => fit.is_called_for || profile.tools[fit.place].risk < Risk::Removes,
        false => fit.is_called_for && !is_stand_in && (!named.is_listed || is_missing(fit)),
    };
    let most_anywhere = fits.iter().map(|fit| fit.anywhere).fold(f32::EPSILON, f32::max);
    let odds = |fit: &Fit| {
        let tool = &profile.tools[fit.place];
        let has = |test: fn(Word) -> bool| flag(tool.name.iter().any(|(word, _)| test(*word)));
        let resembles = named.unknown.iter().map(|words| resemblance(words, tool)).fold(0.0, f32::max);
        let clues = [
            (-1.4, 1.0),
            // Each tool is less likely on a large server, and where the author took care to name tools.
            (-0.8, (profile.tools.len() as f32).ln()),
            (-1.4, (named.tools.len() as f32).ln_1p()),
            (-1.7, flag(named.is_listed)),
            (0.8, flag(is_main)),
            // The text speaks of what the tool does.
            (1.0, fit.in_a_sentence.powi(2)),
            (0.3, fit.in_summary),
            (1.1, fit.anywhere / most_anywhere),
            (1.7, fit.description),
            (1.2, resembles.powi(2)),
            (1.4, flag(named.in_files.contains_key(&fit.place))),
            // Most jobs on the server need it.
            (0.6, (tool.referrers as f32).ln_1p()),
            (0.6, tool.centrality),
            (-1.2, (tool.name.len() as f32).ln_1p()),
            (0.3, flag(tool.name.len() == 1)),
            (0.3, 1.0 - has(Word::is_verb)),
            (1.0, has(Word::opens)),
            (1.4, has(Word::operates)),
            // A long text has "remove" or "clear" near most nouns. A summary that has it means it.
            (-2.4, has(Word::removes) * flag(fit.in_summary < 0.7)),
        ];
        (weigh(&clues), fit.place)
    };
    let mut ranked: Vec<_> = fits.iter().filter(may_be_given).map(odds).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    ranked
}
