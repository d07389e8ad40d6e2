//! Finds the tools that do a well-known job together. An agent needs them all, and no measure of likeness joins them.

use super::subject::{Names, Role, Tool};
use super::vocabulary::JOBS;
use crate::view::text::Lexicon;

/// Other servers also take snapshots or wait, so it takes both of a job's first two steps and this many in all.
const MIN_STEPS: usize = 4;

pub(super) struct Job {
    pub name: &'static str,
    /// The tool with the plainest name for each step, in order. No tool is in two jobs.
    pub tools: Vec<usize>,
}

/// The jobs that the server can do.
pub(super) fn find(lexicon: &mut Lexicon, names: &Names) -> Vec<Job> {
    let for_step = |step| {
        let fitting = names.tools.iter().enumerate().filter(|(_, tool)| step_of(tool) == Some(step));
        fitting.min_by_key(|(_, tool)| tool.name.len()).map(|(index, _)| index)
    };
    let job = |&(name, steps): &(&'static str, &str)| {
        let steps: Vec<_> = lexicon.numbers(steps).into_iter().map(for_step).collect();
        let mut tools: Vec<_> = steps.iter().flatten().copied().collect();
        tools.sort_unstable();
        (tools.len() >= MIN_STEPS && !steps[..2].contains(&None)).then_some(Job { name, tools })
    };
    JOBS.iter().filter_map(job).collect()
}

/// The first subject of a name, or its verb if it has none.
fn step_of(tool: &Tool) -> Option<usize> {
    tool.subjects().chain(tool.name.iter().filter(|word| word.role == Role::Verb)).next()?.term
}
