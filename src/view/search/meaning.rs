//! What is embedded for a tool, and how its cosine with the query joins its score by words.

use super::Hit;
use crate::embeddings::Cosine;
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::text::{self, Piece};

const MAX_TEXT_BYTES: usize = 1024;
/// What the best match by words is worth, in standard deviations of the cosine: this much at least,
const LEAST_FOR_WORDS: f32 = 1.0;
/// and this much more if some tool has every word of the query.
const MORE_FOR_ALL_WORDS: f32 = 4.0;

/// A tool's vector is the sum of these texts' unit vectors, each times its weight, scaled to unit length.
///
/// A long description is mostly about how to call the tool, so the two short texts pull the vector back
/// towards what the tool is for.
pub fn texts_to_embed(server: &ServerFacts, tool: &ToolFacts) -> Vec<(String, f32)> {
    let description = if tool.description.trim().is_empty() { &tool.title } else { &tool.description };
    let (name, description) = (spaced(&tool.name), text::clip(description, MAX_TEXT_BYTES));
    let whole = format!("{} {name}: {description}", spaced(&server.name));
    let texts = [(whole, 1.0), (text::first_sentence(description).to_owned(), 0.5), (name, 0.5)];
    texts.into_iter().filter(|(text, _)| !text.is_empty()).collect()
}

/// `list pull requests` for `listPullRequests`.
fn spaced(name: &str) -> String {
    let mut words = Vec::new();
    text::scan(text::clip(name, MAX_TEXT_BYTES), |piece, kind| {
        if kind != Piece::Whole {
            words.push(piece.to_owned());
        }
    });
    words.join(" ")
}

/// A query's cosines with the tools within reach. Each model has a range of its own, so a cosine counts
/// only against the others.
pub(super) struct Cosines<'a> {
    by_tool: &'a [Option<Cosine>],
    /// These three are of the tools' [`lead`]s,
    best: f32,
    mean: f32,
    deviation: f32,
    /// and these two of their cosines with the query.
    least: f32,
    most: f32,
    complete: bool,
}

impl<'a> Cosines<'a> {
    /// Absent unless they tell some of the tools apart.
    pub fn among(hits: &[Hit], by_tool: &'a [Option<Cosine>]) -> Option<Self> {
        let known: Vec<Cosine> = hits.iter().filter_map(|hit| cosine(by_tool, hit)).collect();
        let least = known.iter().map(|cosine| cosine.query).reduce(f32::min)?;
        let most = known.iter().map(|cosine| cosine.query).reduce(f32::max)?;
        let (leads, count) = (known.iter().copied().map(lead), known.len() as f32);
        let best = leads.clone().reduce(f32::max)?;
        let mean = leads.clone().sum::<f32>() / count;
        let deviation = (leads.map(|lead| (lead - mean).powi(2)).sum::<f32>() / count).sqrt();
        let complete = known.len() == hits.len();
        let cosines = Self { by_tool, best, mean, deviation, least, most, complete };
        (least < most && deviation.is_normal()).then_some(cosines)
    }

    /// How near the nearest tool is, from 0 for an unrelated text to 1 for the same text. Unknown while a
    /// tool has no vector, since that tool may be the nearest.
    pub fn nearness(&self) -> Option<f32> {
        // Some models give unrelated texts a cosine near 0, and others one as high as 0.7.
        let unrelated = self.least.max(0.0);
        self.complete.then(|| (self.most - unrelated) / (1.0 - unrelated))
    }

    /// Turns scores by words into joint scores. `coverage` is the best of any tool.
    pub fn fuse(&self, hits: &mut [Hit], coverage: f32) {
        let best = hits.iter().map(|hit| hit.score).fold(f32::MIN_POSITIVE, f32::max);
        let weight = LEAST_FOR_WORDS + MORE_FOR_ALL_WORDS * coverage;
        let standard = |lead: f32| (lead - self.mean) / self.deviation;
        for hit in hits {
            let words = hit.score / best;
            // A tool with no vector is taken to be as near in meaning as it is in words.
            let meaning = cosine(self.by_tool, hit).map(lead).map_or(words * standard(self.best), standard);
            hit.score = meaning + weight * words;
        }
    }
}

fn cosine(by_tool: &[Option<Cosine>], hit: &Hit) -> Option<Cosine> {
    by_tool.get(hit.tool).copied().flatten().filter(|cosine| lead(*cosine).is_finite())
}

/// How much nearer a tool is to the query than to the average tool. Without this, one word that brings a large
/// server to mind, such as "tabs", fills the list with that server's tools.
fn lead(cosine: Cosine) -> f32 {
    cosine.query - cosine.average
}
