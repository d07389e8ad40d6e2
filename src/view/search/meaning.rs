//! What is embedded for a tool, and how its cosine with the query joins its score by words.

use super::Hit;
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::text::{self, Piece};

const MAX_TEXT_BYTES: usize = 1024;
const RANK_WEIGHT: f32 = 0.6;

/// A tool's vector is the sum of these texts' unit vectors, each times its weight, scaled to unit length.
pub fn texts_to_embed(_server: &ServerFacts, tool: &ToolFacts) -> Vec<(String, f32)> {
    let name = spaced(&tool.name);
    vec![(format!("{name}: {}", text::clip(&tool.description, MAX_TEXT_BYTES)), 1.0), (name, 0.5)]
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

/// Turns the scores by words of all the tools within reach into joint scores.
pub(super) fn fuse(hits: &mut Vec<Hit>, cosine: impl Fn(usize) -> Option<f32>) {
    let known: Vec<f32> = hits.iter().filter_map(|hit| cosine(hit.tool)).collect();
    let mean = known.iter().sum::<f32>() / known.len() as f32;
    let spread = (known.iter().map(|c| (c - mean).powi(2)).sum::<f32>() / known.len() as f32).sqrt();
    if !spread.is_normal() {
        return hits.retain(|hit| hit.own);
    }
    let best = known.iter().copied().fold(mean, f32::max);
    hits.retain(|hit| hit.own || cosine(hit.tool).is_some());
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    let last = hits.len();
    for (rank, hit) in hits.iter_mut().enumerate() {
        let rank = if hit.own { rank } else { last };
        let z = (cosine(hit.tool).unwrap_or(best) - mean) / spread;
        hit.score = z - RANK_WEIGHT * (rank as f32 + 2.0).ln();
    }
}
