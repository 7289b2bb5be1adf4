//! Finds the variables that a rule's guards require to be constants, so that the rule index can test that first.

use crate::code::{Code, Expr, Operator, Slot};
use crate::{Library, RuleId, RuleValue};

/// The native predicates that are true only for constants.
const CONSTANT_PREDICATES: [&str; 5] = ["is_constant", "is_number_constant", "is_zero", "is_ones", "is_poison"];
/// The maximum depth of definition calls to analyze.
const MAX_CALLS: usize = 4;

/// A variable, or one element of its list value.
pub type Variable = (Slot, Option<usize>);

fn variable(code: &Code) -> Option<Variable> {
    match &code.expr {
        Expr::Local(slot) => Some((*slot, None)),
        Expr::Index(parts) => match (variable(&parts[0])?, parts[1].literal()?) {
            ((slot, None), &RuleValue::Int(index)) => Some((slot, Some(index.try_into().ok()?))),
            _ => None,
        },
        _ => None,
    }
}

impl Library {
    pub(crate) fn constant_variables(&self, rule: RuleId) -> Vec<Variable> {
        self.rule(rule)
            .guards
            .iter()
            .flat_map(|guard| self.collect_required_constants(&guard.code, MAX_CALLS))
            .collect()
    }

    /// The variables that are constants whenever `condition` is true.
    fn collect_required_constants(&self, condition: &Code, calls: usize) -> Vec<Variable> {
        match &condition.expr {
            Expr::Deferred(body) => body
                .force(self, condition.location)
                .map_or(Vec::new(), |body| self.collect_required_constants(&body.code, calls)),
            Expr::Binary(Operator::And, both) => {
                both.iter().flat_map(|it| self.collect_required_constants(it, calls)).collect()
            }
            Expr::Fact(_, arguments) | Expr::Def(_, arguments) if arguments.iter().any(|it| it.is_spread) => Vec::new(),
            Expr::Fact(fact, arguments) if CONSTANT_PREDICATES.contains(&self.facts[*fact].name) => {
                arguments.iter().filter_map(|argument| variable(&argument.value)).collect()
            }
            Expr::Def(def, arguments) if calls > 0 => {
                let inner =
                    self.defs[*def].body.iter().flat_map(|body| self.collect_required_constants(&body.code, calls - 1));
                inner
                    .filter(|(_, item)| item.is_none())
                    .filter_map(|(param, _)| variable(&arguments.get(param)?.value))
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}
