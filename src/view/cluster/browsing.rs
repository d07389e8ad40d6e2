//! Finds the tools that drive a browser. An agent needs them all, and no measure of likeness joins them.

use super::subject::Names;
use super::vocabulary::BROWSING_STEPS;
use crate::view::text::Lexicon;

/// Other servers also take snapshots or wait, so it takes both of the first two steps and this many in all.
const MIN_STEPS: usize = 4;

/// The tool with the plainest name for each step, in order. Empty unless the server drives a browser.
pub(super) fn tools(lexicon: &mut Lexicon, names: &Names) -> Vec<usize> {
    let for_step = |step| {
        let tools = names.tools.iter().enumerate();
        let fitting =
            tools.filter(|(_, tool)| tool.subjects().next().is_some_and(|word| word.term == Some(step)));
        fitting.min_by_key(|(_, tool)| tool.name.len()).map(|(index, _)| index)
    };
    let steps: Vec<_> = lexicon.numbers(BROWSING_STEPS).into_iter().map(for_step).collect();
    let mut tools: Vec<_> = steps.iter().flatten().copied().collect();
    if tools.len() < MIN_STEPS || steps[..2].contains(&None) {
        return Vec::new();
    }
    tools.sort_unstable();
    tools
}
