//! Applying one rule at a time, with notifications to an observer.

use lanefold_ir::{Diagnostic, Function, Op, Result, Traits, Values};
use lanefold_lang::{Environment, EvalError, Library, Match, RuleId};

use crate::Stats;

/// One application of a rule, as an observer sees it.
pub struct Step<'a> {
    /// The rule.
    pub rule: RuleId,
    /// The op that it replaced, as [`Function::describe`] gives it; empty unless the observer requests descriptions.
    pub replaced: &'a str,
    /// Where that op was.
    pub span: lanefold_ir::Span,
    /// The ops that it built.
    pub built: &'a [Op],
    /// The function afterwards.
    pub function: &'a Function,
}

/// Observes a run. While there is one, conversion applies each rule of a chain on its own.
pub trait Observer {
    /// Whether another rule may be applied.
    fn may_rewrite(&self) -> bool {
        true
    }

    /// Whether the observer reads [`Step::replaced`].
    fn requests_descriptions(&self) -> bool {
        true
    }

    /// Called after each rule is applied. An error ends the run.
    fn rewritten(&mut self, _step: &Step) -> Result<()> {
        Ok(())
    }

    /// Whether the e-graph driver should work out how it got to the terms that it chooses.
    fn wants_chains(&self) -> bool {
        false
    }

    /// Called with each such chain.
    fn equated(&mut self, _chain: &crate::Explanation) {}

    /// Whether the e-graph driver should show its graphs.
    fn wants_egraphs(&self) -> bool {
        false
    }

    /// Called with the classes of each graph, once it has stopped growing.
    fn saturated(&mut self, _classes: &[crate::EClass]) {}

    /// Whether a pass should add the costs of rejected alternatives to its remarks.
    fn requests_costs(&self) -> bool {
        false
    }

    /// Called after each stage, with its name. An error ends the run.
    fn finished(&mut self, _stage: &str, _function: &Function) -> Result<()> {
        Ok(())
    }
}

/// What every driver needs to apply a rule.
pub(crate) struct Rewriter<'a, 'o> {
    pub library: &'a Library,
    pub stats: &'a mut Stats,
    pub observer: Option<&'a mut (dyn Observer + 'o)>,
}

/// Converts an error in applying a rule to `op` into a diagnostic with a location.
pub(crate) fn locate_error(error: EvalError, function: &Function, op: Op) -> Diagnostic {
    Diagnostic::from(error).or_at(function.span(op))
}

/// Erases the ops built since `op_bound` that nothing uses, other than those that yield `live_values`.
pub(crate) fn erase_dead_new_ops(function: &mut Function, op_bound: usize, live_values: &[lanefold_ir::Value]) {
    for op in (op_bound as u32..function.op_bound() as u32).rev().map(Op::from_u32) {
        if function.block_of(op).is_some()
            && function.is_dead(op)
            && !function.results(op).any(|result| live_values.contains(&result))
        {
            function.erase(op);
        }
    }
}

/// An op outside `op` that uses a value from its open region.
fn find_escaping_user(function: &Function, op: Op) -> Option<Op> {
    let inner = function.opcode(op).is(Traits::OPEN).then(|| function.collect_nested_ops(op))?;
    let values = inner.into_iter().flat_map(|inner| function.results(inner));
    values.flat_map(|value| function.users(value)).find(|&user| !function.is_proper_ancestor(op, user))
}

impl Rewriter<'_, '_> {
    pub fn may_rewrite(&self) -> bool {
        self.observer.as_ref().is_none_or(|observer| observer.may_rewrite())
    }

    /// Replaces the op of `matched`, and returns the values that replace its results.
    pub fn apply(
        &mut self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
        matched: Match,
    ) -> Result<Values> {
        let (rule, op_bound, span) = (matched.rule, function.op_bound(), function.span(op));
        let is_described = self.observer.as_ref().is_some_and(|observer| observer.requests_descriptions());
        let replaced = if is_described { function.describe(op) } else { String::new() };
        let values =
            self.library.build(environment, function, matched).map_err(|error| locate_error(error, function, op))?;
        if let Some(user) = find_escaping_user(function, op) {
            let (name, user) = (self.library.rule(rule).name, function.describe(user));
            return Err(Diagnostic::at(span, format!("rule `{name}` erases a region whose value `{user}` still uses")));
        }
        function.replace_op(op, &values);
        erase_dead_new_ops(function, op_bound, &values);
        self.stats.fired(rule, function.live_ops_since(op_bound).count());
        if let Some(observer) = &mut self.observer {
            let built: Vec<_> = function.live_ops_since(op_bound).collect();
            observer.rewritten(&Step { rule, replaced: &replaced, span, built: &built, function })?;
        }
        Ok(values)
    }
}
