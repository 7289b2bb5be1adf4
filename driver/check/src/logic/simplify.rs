//! Simplification of terms under hypotheses.

use hashbrown::{HashMap, HashSet};
use lanefold_ir::semantics::{Operator, Term};

use super::bdd::Bdd;
use super::blast::Blaster;
use super::normal_form::NormalForms;
use super::terms::collect_leaves;
use super::work;

/// Decides the comparisons that depend only on the variables of the path condition.
pub struct ComparisonOracle<'m> {
    pub blaster: Blaster<'m>,
    /// The conjunction of the hypotheses about `variables`.
    pub hypothesis: Bdd,
    pub variables: HashSet<Term>,
}

impl ComparisonOracle<'_> {
    fn decide(&mut self, comparison: &Term) -> Option<bool> {
        let function = self.blaster.blast_condition(comparison);
        let value = [false, true].into_iter().find(|&value| {
            self.blaster.manager.and(self.hypothesis, if value { !function } else { function }) == Bdd::FALSE
        });
        value.filter(|_| !self.blaster.manager.is_exhausted())
    }
}

#[derive(Clone)]
struct Simplified {
    term: Term,
    /// Whether all its leaves are variables of the oracle.
    is_decidable: bool,
}

#[derive(Default)]
pub struct Simplifier<'m> {
    pub oracle: Option<ComparisonOracle<'m>>,
    results: HashMap<Term, Simplified>,
    known_conditions: HashMap<Term, bool>,
    normal_forms: NormalForms,
}

impl Simplifier<'_> {
    /// Replaces `hypothesis` by true in each term that is simplified from now on.
    pub fn assume(&mut self, hypothesis: &Term) {
        let (condition, value) = hypothesis.as_complement().map_or((hypothesis, true), |condition| (condition, false));
        self.known_conditions.insert(condition.clone(), value);
    }

    /// Replaces `variable` by the constant `value` from now on.
    pub fn substitute(&mut self, variable: &Term, value: &Term) {
        self.results.insert(variable.clone(), Simplified { term: value.clone(), is_decidable: true });
    }

    /// Simplifies and assumes `hypothesis`, without replacing it by true.
    pub fn simplify_hypothesis(&mut self, hypothesis: &Term) -> Term {
        let (condition, value) = hypothesis.as_complement().map_or((hypothesis, true), |condition| (condition, false));
        let Some(node) = condition.as_node() else { return hypothesis.clone() };
        let rebuilt = condition.with_arguments(node.arguments.iter().map(|argument| self.simplify(argument)).collect());
        let rebuilt = self.normal_forms.get_representative(rebuilt);
        let simplified = if value { rebuilt } else { !rebuilt };
        self.assume(&simplified);
        simplified
    }

    pub fn simplify(&mut self, term: &Term) -> Term {
        self.visit(term).term
    }

    fn visit(&mut self, term: &Term) -> Simplified {
        let Some(node) = term.as_node() else { return Simplified { term: term.clone(), is_decidable: true } };
        if let Some(value) = self.get_known_value(term) {
            return Simplified { term: value, is_decidable: true };
        }
        if let Some(result) = self.results.get(term) {
            return result.clone();
        }
        work::charge(8);
        let result = match (node.operator, term.expand_float_choice()) {
            (Operator::Variable(_), _) => {
                let is_decidable = self.oracle.as_ref().is_some_and(|oracle| oracle.variables.contains(term));
                Simplified { term: term.clone(), is_decidable }
            }
            (_, Some(expanded)) => self.visit(&expanded),
            (Operator::Ite, _) if let Some(is_true) = self.simplify(&node.arguments[0]).to_bool() => {
                self.visit(&node.arguments[if is_true { 1 } else { 2 }])
            }
            (operator, None) => {
                let mut is_decidable = !matches!(operator, Operator::Function(_) | Operator::Float(..));
                let arguments = node.arguments.iter().map(|argument| {
                    let simplified = self.visit(argument);
                    is_decidable &= simplified.is_decidable;
                    simplified.term
                });
                let rebuilt = term.with_arguments(arguments.collect());
                let mut simplified =
                    self.get_known_value(&rebuilt).unwrap_or_else(|| self.normal_forms.get_representative(rebuilt));
                let is_comparison = matches!(operator, Operator::Eq | Operator::Ult | Operator::Slt);
                if let Some(oracle) =
                    self.oracle.as_mut().filter(|_| is_comparison && is_decidable && simplified.as_node().is_some())
                {
                    simplified = oracle.decide(&simplified).map_or(simplified, Term::bool);
                }
                let term = self.get_known_value(&simplified).unwrap_or(simplified);
                Simplified { is_decidable: is_decidable || term.as_concrete().is_some(), term }
            }
        };
        self.results.insert(term.clone(), result.clone());
        result
    }

    fn get_known_value(&self, term: &Term) -> Option<Term> {
        if term.width() == 1 { self.known_conditions.get(term).copied().map(Term::bool) } else { None }
    }
}

/// Whether every leaf of `term` is one of `variables`.
pub fn depends_only_on(term: &Term, variables: &HashSet<Term>) -> bool {
    collect_leaves([term]).iter().all(|leaf| variables.contains(leaf))
}
