//! DAG extraction: selects one e-node per e-class to minimize the total cost, counting each shared value once.
//!
//! Optimal extraction is NP-hard. This is a local search from the original program that changes one selection at a time
//! while the cost decreases. A second search first applies every change that is profitable if other e-classes share its
//! new terms.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

const MAX_SWEEPS: usize = 6;
/// Cost differences below this are rounding error.
pub const COST_EPSILON: f64 = 1e-6;

/// An e-node that can be selected for an e-class.
pub struct CandidateNode {
    /// The node's own cost, which is positive unless it is a leaf.
    pub cost: f64,
    pub operands: SmallVec<usize, 4>,
}

/// An acyclic selection of one e-node per e-class, with the resulting use counts.
#[derive(Clone)]
pub struct Extraction<'w> {
    candidates: &'w [Vec<CandidateNode>],
    roots: &'w [usize],
    /// The selected node index per e-class; `None` if the e-class has no finite term yet.
    pub selected: Vec<Option<usize>>,
    pub use_counts: Vec<u32>,
    pub cost: f64,
}

/// Returns the cheapest extraction found. `initial_selection` must cover `roots` and their transitive operands.
pub fn extract<'w>(
    candidates: &'w [Vec<CandidateNode>],
    roots: &'w [usize],
    initial_selection: Vec<Option<usize>>,
) -> Extraction<'w> {
    let mut conservative =
        Extraction { candidates, roots, selected: initial_selection, use_counts: vec![0; candidates.len()], cost: 0.0 };
    conservative.update_use_counts(roots, true);
    let mut optimistic = conservative.clone();
    optimistic.select_optimistically();
    let is_different = optimistic.collect_live_selections() != conservative.collect_live_selections();
    conservative.improve();
    if !is_different {
        return conservative;
    }
    optimistic.improve();
    if optimistic.cost < conservative.cost - COST_EPSILON { optimistic } else { conservative }
}

impl<'w> Extraction<'w> {
    fn get_selected_node(&self, class: usize) -> &'w CandidateNode {
        &self.candidates[class][self.selected[class].expect("a live e-class has a selected node")]
    }

    /// Increments the use count of each of `classes` if `is_added`, and otherwise decrements it. Propagates to the
    /// operands of e-classes that become live or dead.
    fn update_use_counts(&mut self, classes: &[usize], is_added: bool) {
        let mut worklist: SmallVec<usize, 16> = classes.into();
        while let Some(class) = worklist.pop() {
            self.use_counts[class] = if is_added { self.use_counts[class] + 1 } else { self.use_counts[class] - 1 };
            if self.use_counts[class] == u32::from(is_added) {
                let candidate = self.get_selected_node(class);
                self.cost += if is_added { candidate.cost } else { -candidate.cost };
                worklist.extend(&candidate.operands);
            }
        }
    }

    /// Replaces `old` with `new` in the use counts and cost. New operands are counted first, so shared operands stay
    /// live.
    fn replace_node(&mut self, old: &CandidateNode, new: &CandidateNode) {
        self.update_use_counts(&new.operands, true);
        self.update_use_counts(&old.operands, false);
        self.cost += new.cost - old.cost;
    }

    fn reaches_class(&self, candidate: &CandidateNode, class: usize) -> bool {
        let (mut queue, mut seen, mut next) = (candidate.operands.to_vec(), hashbrown::HashSet::new(), 0);
        while let Some(&current_class) = queue.get(next).filter(|&&current_class| current_class != class) {
            queue
                .extend(self.get_selected_node(current_class).operands.iter().filter(|&&operand| seen.insert(operand)));
            next += 1;
        }
        next < queue.len()
    }

    /// Returns the live e-classes in topological order, operands first.
    fn collect_live_classes(&self) -> Vec<usize> {
        let (mut order, mut remaining_uses) = (Vec::new(), self.use_counts.clone());
        let mut worklist = self.roots.to_vec();
        while let Some(class) = worklist.pop() {
            remaining_uses[class] -= 1;
            if remaining_uses[class] == 0 {
                order.push(class);
                worklist.extend_from_slice(&self.get_selected_node(class).operands);
            }
        }
        order.reverse();
        order
    }

    fn collect_live_selections(&self) -> Vec<Option<usize>> {
        self.selected.iter().zip(&self.use_counts).map(|(selected, &count)| selected.filter(|_| count > 0)).collect()
    }

    /// Selects nodes for the dead e-classes, and returns each e-class's cost amortized over its users.
    fn estimate_costs(&mut self, live_classes: &[usize], user_counts: &dyn Fn(usize) -> u32) -> Vec<f64> {
        let (candidates, mut amortized_costs) = (self.candidates, vec![f64::INFINITY; self.candidates.len()]);
        for &class in live_classes {
            amortized_costs[class] =
                compute_total_cost(self.get_selected_node(class), &amortized_costs) / f64::from(self.use_counts[class]);
        }
        let (mut users, mut queue) = (vec![SmallVec::<_, 2>::new(); candidates.len()], BinaryHeap::new());
        // Non-negative floats have the same order as their bit patterns.
        let build_queue_entry = |class: usize, candidate: usize, amortized_costs: &[f64]| {
            Some(compute_total_cost(&candidates[class][candidate], amortized_costs))
                .filter(|cost| cost.is_finite())
                .map(|cost| Reverse((cost.to_bits(), class, candidate)))
        };
        for class in (0..candidates.len()).filter(|&class| self.use_counts[class] == 0) {
            self.selected[class] = None;
            for (index, candidate) in candidates[class].iter().enumerate() {
                candidate
                    .operands
                    .iter()
                    .filter(|&&item| self.use_counts[item] == 0)
                    .for_each(|&item| users[item].push((class, index)));
                queue.extend(build_queue_entry(class, index, &amortized_costs));
            }
        }
        while let Some(Reverse((cost, class, candidate))) = queue.pop() {
            if self.selected[class].is_none() {
                (self.selected[class], amortized_costs[class]) =
                    (Some(candidate), f64::from_bits(cost) / f64::from(user_counts(class)));
                queue.extend(
                    users[class]
                        .iter()
                        .filter_map(|&(user, candidate)| build_queue_entry(user, candidate, &amortized_costs)),
                );
            }
        }
        amortized_costs
    }

    /// Selects the node of `class` with the minimum `score` that creates no cycle, if it improves on the current node.
    fn reselect_node(&mut self, class: usize, mut score: impl FnMut(&mut Self, &'w CandidateNode) -> f64) {
        if self.use_counts[class] == 0 || self.candidates[class].len() == 1 {
            return;
        }
        let (current, mut improvements) = (self.get_selected_node(class), Vec::new());
        let current_score = score(self, current);
        for (index, candidate) in self.candidates[class].iter().enumerate() {
            if self.selected[class] != Some(index)
                && candidate.operands.iter().all(|&operand| operand != class && self.selected[operand].is_some())
            {
                improvements.extend(
                    Some((score(self, candidate), index)).filter(|&(score, _)| score < current_score - COST_EPSILON),
                );
            }
        }
        improvements.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some(&(_, index)) =
            improvements.iter().find(|&&(_, index)| !self.reaches_class(&self.candidates[class][index], class))
        {
            self.replace_node(current, &self.candidates[class][index]);
            self.selected[class] = Some(index);
        }
    }

    fn improve(&mut self) {
        for _ in 0..MAX_SWEEPS {
            let (previous_cost, live_classes) = (self.cost, self.collect_live_classes());
            self.estimate_costs(&live_classes, &|_| 1);
            for class in live_classes {
                self.reselect_node(class, |extraction, candidate| {
                    let (current, previous_cost) = (extraction.get_selected_node(class), extraction.cost);
                    if std::ptr::eq(current, candidate) {
                        return 0.0;
                    }
                    extraction.replace_node(current, candidate);
                    let change = extraction.cost - previous_cost;
                    extraction.replace_node(candidate, current);
                    extraction.cost = previous_cost;
                    change
                });
            }
            if self.cost > previous_cost - COST_EPSILON {
                break;
            }
        }
    }

    fn select_optimistically(&mut self) {
        let (live_classes, mut user_counts) =
            (self.collect_live_classes(), vec![(0, usize::MAX); self.candidates.len()]);
        for &class in &live_classes {
            for &operand in self.candidates[class].iter().flat_map(|candidate| &candidate.operands) {
                let (count, last) = user_counts[operand];
                user_counts[operand] = (count + u32::from(last != class), class);
            }
        }
        let amortized_costs = self.estimate_costs(&live_classes, &|class| user_counts[class].0.max(1));
        live_classes.into_iter().for_each(|class| {
            self.reselect_node(class, |_, candidate| compute_total_cost(candidate, &amortized_costs))
        });
    }
}

fn compute_total_cost(candidate: &CandidateNode, amortized_costs: &[f64]) -> f64 {
    candidate.cost + candidate.operands.iter().map(|&operand| amortized_costs[operand]).sum::<f64>()
}
