//! The hypotheses of a problem, simplified and indexed by the leaves that they constrain.

use hashbrown::HashSet;
use lanefold_ir::semantics::{Operator, Term};

use super::bdd::{Bdd, BddManager};
use super::blast::Blaster;
use super::simplify::{ComparisonOracle, Simplifier, depends_only_on};
use super::terms::{Substitution, VariableKind, collect_leaves, split_conjunction};
use super::{arithmetic, work};

/// The step limit of the decision diagrams for the path condition and the comparisons that it decides.
const ORACLE_STEPS: u64 = 2_000_000;
/// The part of that limit for the path condition itself.
const PATH_CONDITION_STEPS: u64 = 100_000;
/// The maximum number of values of a variable that a case split enumerates.
const MAX_CASES: usize = 130;

pub struct Hypothesis {
    pub condition: Term,
    leaves: Vec<Term>,
}

pub struct Context<'m> {
    pub simplifier: Simplifier<'m>,
    /// The path condition, and the equations among the hypotheses that depend only on its variables.
    pub path_conditions: Vec<Term>,
    pub path_variables: HashSet<Term>,
    /// The other hypotheses.
    pub hypotheses: Vec<Hypothesis>,
    pub is_contradictory: bool,
}

/// The hypotheses that are relevant to one goal.
pub struct Slice {
    pub conditions: Vec<Term>,
    /// The further hypotheses that share a leaf with the goal.
    pub neighbors: Vec<Term>,
}

impl<'m> Context<'m> {
    /// `assumptions` are the path condition, and `conditions` further hypotheses.
    pub fn new(manager: &'m mut BddManager, assumptions: &[Term], conditions: &[Term]) -> Context<'m> {
        let variables = collect_leaves(assumptions);
        let path_variables: HashSet<Term> = variables.iter().cloned().collect();
        let (mut path_conditions, mut others, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let assumptions: Vec<_> = assumptions.iter().flat_map(split_conjunction).collect();
        // Where a pointer is poison, the hypotheses reduce to the negated guards of its accesses.
        let mut poison_flags: Substitution = (assumptions.iter())
            .filter(|assumption| variables.contains(assumption) && VariableKind::Definedness.contains(assumption))
            .map(|flag| (flag, Term::bool(true)))
            .collect();
        let conditions = conditions.iter().flat_map(|condition| split_conjunction(&poison_flags.apply(condition)));
        for (index, condition) in assumptions.iter().cloned().chain(conditions).enumerate() {
            // Equations include alignments. The many inequalities that `inbounds` implies would only slow the oracle.
            let is_equation =
                || condition.as_complement().unwrap_or(&condition).get_arguments_of(Operator::Eq).is_some();
            let is_of_path = index < assumptions.len()
                || !variables.is_empty() && is_equation() && depends_only_on(&condition, &path_variables);
            if seen.insert(condition.clone()) {
                if is_of_path { &mut path_conditions } else { &mut others }.push(condition);
            }
        }
        let (mut simplifier, mut plain_simplifier) = (Simplifier::default(), Simplifier::default());
        path_conditions.iter().chain(&others).for_each(|condition| simplifier.assume(condition));
        path_conditions.iter_mut().for_each(|condition| *condition = plain_simplifier.simplify(condition));
        let mut is_contradictory = path_conditions.iter().any(|condition| condition.to_bool() == Some(false));
        if !path_conditions.is_empty() {
            manager.restart(PATH_CONDITION_STEPS);
            let (mut blaster, mut substitution) = (Blaster::new(manager, &path_conditions, 0), Substitution::default());
            let hypothesis = path_conditions.iter().fold(Bdd::TRUE, |all, condition| {
                let function =
                    blaster.blast_condition(&substitution.apply_with(condition, &arithmetic::remove_signed_division));
                blaster.manager.and(all, function)
            });
            if !blaster.manager.is_exhausted() {
                blaster.manager.set_step_limit(ORACLE_STEPS);
                is_contradictory |= hypothesis == Bdd::FALSE;
                for variable in variables.iter().filter(|variable| variable.width() > 1) {
                    if let Some([value]) = blaster.enumerate_values(hypothesis, variable, 1).as_deref() {
                        simplifier.substitute(variable, value);
                    }
                }
                simplifier.oracle = Some(ComparisonOracle { blaster, hypothesis, variables: path_variables.clone() });
            }
        }
        let mut hypotheses = Vec::new();
        for condition in others.iter().filter(|_| !is_contradictory) {
            let condition = simplifier.simplify_hypothesis(condition);
            if condition.to_bool() != Some(true) {
                hypotheses.push(Hypothesis { leaves: collect_leaves([&condition]), condition });
            }
        }
        is_contradictory |= hypotheses.iter().any(|hypothesis| hypothesis.condition.to_bool() == Some(false));
        Context { simplifier, path_conditions, path_variables, hypotheses, is_contradictory }
    }

    /// Returns every hypothesis.
    pub fn get_conditions(&self) -> impl Iterator<Item = &Term> {
        self.path_conditions.iter().chain(self.hypotheses.iter().map(|hypothesis| &hypothesis.condition))
    }

    pub fn slice(&self, goal: &Term) -> Slice {
        let leaves: HashSet<Term> = collect_leaves([goal]).into_iter().collect();
        let uses_path =
            leaves.iter().any(|leaf| self.path_variables.contains(leaf)) || self.simplifier.oracle.is_none();
        let mut slice = Slice {
            conditions: if uses_path { self.path_conditions.clone() } else { Vec::new() },
            neighbors: Vec::new(),
        };
        work::charge(2 * self.hypotheses.len() as u64);
        for Hypothesis { condition, leaves: own_leaves } in &self.hypotheses {
            if own_leaves.iter().all(|leaf| leaves.contains(leaf) || uses_path && self.path_variables.contains(leaf)) {
                slice.conditions.push(condition.clone());
            } else if own_leaves.iter().any(|leaf| leaves.contains(leaf)) {
                slice.neighbors.push(condition.clone());
            }
        }
        slice
    }

    /// Returns the variable among `leaves` that has the fewest values on this path, with those values.
    pub fn find_case_split(&mut self, leaves: &[Term]) -> Option<(Term, Vec<Term>)> {
        let oracle = self.simplifier.oracle.as_mut()?;
        let is_candidate =
            |leaf: &&Term| leaf.width() > 1 && leaf.as_node().is_some_and(|node| node.arguments.is_empty());
        let candidates = leaves.iter().filter(is_candidate).filter(|leaf| self.path_variables.contains(*leaf));
        let enumerate =
            |leaf: &Term| Some((leaf.clone(), oracle.blaster.enumerate_values(oracle.hypothesis, leaf, MAX_CASES)?));
        candidates.filter_map(enumerate).min_by_key(|(_, values)| values.len())
    }
}
