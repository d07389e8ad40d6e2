//! Splits a server's tools into small groups by domain, and names them.
//!
//! Tools are compared by the subjects in their names, their descriptions and their parameters, and then
//! merged by average linkage. Group names are URLs, so the tools are sorted first: the order of a server's
//! list would be a hint, but it can differ from one start to the next.

mod describe;
mod jobs;
mod merge;
mod name;
mod similarity;
mod subject;
mod topic;
mod vocabulary;

use self::jobs::Job;
use self::subject::Names;
use self::topic::Topic;
use super::facts::{ServerFacts, ToolFacts};
use super::text::Lexicon;

/// The most tools in an automatic group.
pub const MAX_TOOLS: usize = 8;
/// The most tools in a group that is pooled for want of a topic.
const MAX_POOLED: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster {
    /// Made of `a-z`, `0-9` and `-`, and unique within the server.
    pub name: String,
    /// One line on when to use the group.
    pub description: String,
    /// Indexes into the tools that were split, in order of name.
    pub tools: Vec<usize>,
}

/// Puts each tool in exactly one group of at most [`MAX_TOOLS`]. The groups are in order of name.
pub fn split(server: &ServerFacts, tools: &[&ToolFacts]) -> Vec<Cluster> {
    let (order, sorted) = sort(tools);
    let mut lexicon = Lexicon::default();
    let names = Names::read(&mut lexicon, server, &sorted);
    let jobs = jobs::find(&mut lexicon, &names);
    let merged = merge::groups(similarity::links(&mut lexicon, &names, &sorted), &jobs);
    let (groups, topics): (Vec<_>, Vec<_>) = with_topics(&names, merged, &jobs).into_iter().unzip();
    let mut clusters: Vec<_> = (name::all(&names, &groups, &topics).into_iter().zip(&groups).zip(&topics))
        .map(|((name, group), topics)| Cluster {
            name,
            description: describe::group(server, &names, group, topics),
            tools: group.iter().map(|&tool| order[tool]).collect(),
        })
        .collect();
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    clusters
}

/// Finds each group's topics. Lone tools, and small groups with no topic, are pooled rather than left as scraps.
fn with_topics(names: &Names, groups: Vec<Vec<usize>>, jobs: &[Job]) -> Vec<(Vec<usize>, Vec<Topic>)> {
    let with_topic = |group: Vec<usize>| {
        let topics = match jobs.iter().find(|job| group.contains(&job.tools[0])) {
            Some(job) => vec![Topic::named(job.name, group.clone())],
            None => topic::of_group(names, &group),
        };
        (group, topics)
    };
    let is_scrap = |(group, topics): &(Vec<_>, Vec<_>)| {
        group.len() == 1 || group.len() <= MAX_POOLED && topics.is_empty()
    };
    let (scraps, mut kept): (Vec<_>, Vec<_>) = groups.into_iter().map(with_topic).partition(is_scrap);
    let pool: Vec<_> = scraps.into_iter().flat_map(|(group, _)| group).collect();
    let parts = pool.len().div_ceil(MAX_TOOLS);
    let cut = |part: usize| {
        let mut group = pool[part * pool.len() / parts..(part + 1) * pool.len() / parts].to_vec();
        group.sort_unstable();
        group
    };
    kept.extend((0..parts).map(cut).map(with_topic));
    kept
}

/// One line on when to use the group that holds a whole server.
pub fn describe(server: &ServerFacts, tools: &[&ToolFacts]) -> String {
    let (_, sorted) = sort(tools);
    describe::server(server, &Names::read(&mut Lexicon::default(), server, &sorted))
}

fn sort<'a>(tools: &[&'a ToolFacts]) -> (Vec<usize>, Vec<&'a ToolFacts>) {
    let mut numbered: Vec<_> = tools.iter().copied().enumerate().collect();
    numbered.sort_by_key(|&(_, tool)| (&tool.name, &tool.shown));
    numbered.into_iter().unzip()
}

#[cfg(test)]
mod tests;
