//! Path exploration by re-execution: each run replays a prefix of decisions, and then takes the first alternative.

use std::collections::VecDeque;

use hashbrown::HashMap;
use lanefold_ir::semantics::Term;

/// The decisions of one run, and its path condition.
#[derive(Default)]
pub struct Path {
    /// The index taken at each branch point. It starts as the prefix to replay.
    taken: Vec<u32>,
    prefix_length: usize,
    /// The number of alternatives at each branch point so far.
    alternative_counts: Vec<u32>,
    /// The conjuncts of the path condition.
    pub assumptions: Vec<Term>,
    decided: HashMap<Term, bool>,
}

impl Path {
    /// Returns an index below `count`.
    pub fn choose_index(&mut self, count: usize) -> usize {
        if count <= 1 {
            return 0;
        }
        let position = self.alternative_counts.len();
        self.alternative_counts.push(count as u32);
        self.taken.resize(self.taken.len().max(position + 1), 0);
        self.taken[position] as usize
    }

    /// Returns a truth value of `condition`, which is then assumed.
    pub fn decide(&mut self, condition: &Term) -> bool {
        if let Some(value) = condition.to_bool().or_else(|| self.decided.get(condition).copied()) {
            return value;
        }
        let value = self.choose_index(2) == 0;
        self.assume(if value { condition.clone() } else { !condition });
        value
    }

    pub fn assume(&mut self, condition: Term) {
        if condition.to_bool() != Some(true) {
            self.decided.extend([(!&condition, false), (condition.clone(), true)]);
            self.assumptions.push(condition);
        }
    }

    /// Returns the number of branch points so far.
    pub fn get_branch_count(&self) -> usize {
        self.alternative_counts.len()
    }
}

/// The paths that remain, in breadth-first order.
pub struct PathQueue(VecDeque<Vec<u32>>);

impl Default for PathQueue {
    fn default() -> Self {
        PathQueue([Vec::new()].into())
    }
}

impl PathQueue {
    pub fn pop_path(&mut self) -> Option<Path> {
        self.0.pop_front().map(|taken| Path { prefix_length: taken.len(), taken, ..Path::default() })
    }

    /// Adds the alternatives that the finished `path` did not take.
    pub fn add_alternatives(&mut self, path: &Path) {
        for (position, &count) in path.alternative_counts.iter().enumerate().skip(path.prefix_length) {
            self.0.extend((1..count).map(|index| [&path.taken[..position], &[index]].concat()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
