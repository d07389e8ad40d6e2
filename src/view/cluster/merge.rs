//! Average-link clustering with a cap on size. Each merge is local, so a new tool disturbs few groups.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use super::MAX_TOOLS;
use super::jobs::Job;
use super::similarity::Links;

/// Groups merge while their tools are this similar on average.
const RELATED: f32 = 0.115;
/// A tool that is left alone then joins a group this similar, and a pair one that is a little more so.
const RELATED_TO_ONE: f32 = 0.05;
const RELATED_TO_PAIR: f32 = 0.09;
/// Below this many tools, a server mostly serves one job, so its scraps need less in common.
const SMALL_SERVER: f32 = 20.0;

/// The tools of each job start out as one group. Each group is sorted, and they are in order of first tool.
pub(super) fn groups(links: Links, jobs: &[Job]) -> Vec<Vec<usize>> {
    let mut forest = Forest { members: (0..links.len()).map(|tool| vec![tool]).collect(), links };
    for job in jobs {
        for &tool in &job.tools[1..] {
            forest.merge(job.tools[0], tool);
        }
    }
    forest.merge_while(|similarity, _| similarity >= RELATED);
    let ease = (forest.members.len() as f32 / SMALL_SERVER).min(1.0).powi(2);
    forest.merge_while(|similarity, smaller| match smaller {
        1 => similarity >= ease * RELATED_TO_ONE,
        2 => similarity >= ease * RELATED_TO_PAIR,
        _ => false,
    });
    // Lone tools are pooled later, but a pool of one would still be a scrap.
    if forest.members.iter().filter(|group| group.len() == 1).count() == 1 {
        forest.merge_while(|_, smaller| smaller == 1);
    }
    forest.members.retain(|group| !group.is_empty());
    forest.members
}

/// Groups go by their first tool.
struct Forest {
    members: Vec<Vec<usize>>,
    /// The summed similarity between the tools of two groups.
    links: Links,
}

/// A similarity as bits, which sort like the positive number, then a group and its partner.
type Offer = (u32, Reverse<usize>, Reverse<usize>);

impl Forest {
    /// Merges the closest pair until `accept(similarity, size of the smaller)` holds for none.
    fn merge_while(&mut self, accept: impl Fn(f32, usize) -> bool) {
        let mut offers: BinaryHeap<_> =
            (0..self.members.len()).filter_map(|group| self.best_offer(group, &accept)).collect();
        while let Some(offer @ (_, Reverse(mut group), Reverse(partner))) = offers.pop() {
            // Merging never raises an average, so a stale offer is only too high and can be renewed late.
            if self.best_offer(group, &accept) == Some(offer) {
                group = self.merge(group.min(partner), group.max(partner));
            }
            offers.extend(self.best_offer(group, &accept));
        }
    }

    fn best_offer(&self, group: usize, accept: impl Fn(f32, usize) -> bool) -> Option<Offer> {
        let size = self.members[group].len();
        let offers = self.links[group].iter().filter_map(|(&partner, sum)| {
            let other = self.members[partner].len();
            let similarity = sum / (size * other) as f32;
            (size + other <= MAX_TOOLS && accept(similarity, size.min(other))).then_some((
                similarity.to_bits(),
                Reverse(group),
                Reverse(partner),
            ))
        });
        offers.max()
    }

    fn merge(&mut self, kept: usize, gone: usize) -> usize {
        let moved = take(&mut self.members[gone]);
        self.members[kept].extend(moved);
        self.members[kept].sort_unstable();
        for (other, sum) in take(&mut self.links[gone]) {
            self.links[other].remove(&gone);
            if other != kept {
                *self.links[other].entry(kept).or_default() += sum;
                *self.links[kept].entry(other).or_default() += sum;
            }
        }
        kept
    }
}
