//! Counts by name, in bounded memory. A crowd of new names pushes out only rows that lead in nothing.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::tally::Tally;

const MAX_ROWS: usize = 2000;
/// A full table keeps this many rows by each of its four rankings, and drops the rest.
const LEADERS: usize = 250;

#[derive(Default, Clone)]
pub struct Table<T> {
    rows: HashMap<Arc<str>, Row<T>>,
    /// The most calls that a name with no row can have made.
    most_forgotten: u64,
    has_dropped: bool,
}

#[derive(Clone)]
pub struct Row<T> {
    /// Since the row was made.
    pub tally: Tally,
    pub about: T,
    /// The most calls that its name can have made before that. Ranking by these too, as the Space-Saving algorithm
    /// does, lets a name that is busy now stay beside those that were busy long ago.
    head_start: u64,
}

impl<T: Default> Table<T> {
    pub fn rows(&self) -> impl Iterator<Item = (&str, &Row<T>)> {
        self.rows.iter().map(|(name, row)| (&**name, row))
    }

    pub fn get(&self, name: &str) -> Option<&Row<T>> {
        self.rows.get(name)
    }

    /// Whether it has ever been full, so that rows may be missing or short.
    pub fn has_dropped(&self) -> bool {
        self.has_dropped
    }

    /// Gives what else the row holds.
    pub(super) fn add(&mut self, name: &str, tally: Tally) -> &mut T {
        let known = self.rows.get_key_value(name).map(|(name, _)| name.clone());
        if known.is_none() && self.rows.len() >= MAX_ROWS {
            self.keep_leaders();
        }
        let new = || Row { tally: Tally::default(), about: T::default(), head_start: self.most_forgotten };
        let row = self.rows.entry(known.unwrap_or_else(|| name.into())).or_insert_with(new);
        row.tally.add(tally);
        &mut row.about
    }

    fn keep_leaders(&mut self) {
        let rankings: [fn(&Row<T>) -> u64; 4] =
            [|row| row.tally.calls, |row| row.tally.failures, |row| row.tally.refusals, Row::most_calls];
        let (mut rows, mut leaders) = (Vec::from_iter(&self.rows), HashSet::default());
        for rank in rankings {
            rows.select_nth_unstable_by_key(LEADERS, |(_, row)| Reverse(rank(row)));
            leaders.extend(rows[..LEADERS].iter().map(|(name, _)| Arc::clone(name)));
        }
        let dropped = self.rows.extract_if(|name, _| !leaders.contains(name));
        self.most_forgotten = dropped.map(|(_, row)| row.most_calls()).fold(self.most_forgotten, u64::max);
        self.has_dropped = true;
    }
}

impl<T> Row<T> {
    fn most_calls(&self) -> u64 {
        self.head_start + self.tally.calls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(calls: u64, failures: u64, refusals: u64) -> Tally {
        Tally { calls, failures, refusals, ..Tally::default() }
    }

    #[test]
    fn a_crowd_pushes_out_neither_the_heavy_nor_the_failing_nor_the_refused() {
        let mut table = Table::<()>::default();
        let leaders = [("heavy", tally(9, 0, 0)), ("failing", tally(1, 1, 0)), ("refused", tally(1, 0, 1))];
        leaders.iter().for_each(|(name, tally)| _ = table.add(name, tally.clone()));
        for visitor in 0..50_000 {
            table.add(&visitor.to_string(), tally(2, 0, 0));
            assert!(table.rows.len() <= MAX_ROWS);
        }
        for (name, tally) in leaders {
            assert_eq!(table.get(name).map(|row| row.tally.calls), Some(tally.calls), "{name}");
        }
    }

    #[test]
    fn a_steady_newcomer_stays_though_every_ranking_is_full_of_larger_counts() {
        let mut table = Table::<()>::default();
        (0..LEADERS + 50).for_each(|old| _ = table.add(&format!("old {old}"), tally(1000, 500, 500)));
        for visitor in 0..50_000 {
            table.add(&visitor.to_string(), tally(1, 0, 0));
            if visitor % 200 == 0 {
                table.add("steady", tally(1, 0, 0));
            }
        }
        assert!(table.get("steady").is_some_and(|row| row.tally.calls > 200));
    }
}
