//! Explanations: the sequence of rewrites from an original term to the extracted term.

use std::rc::Rc;

use egg::{Id, TreeTerm};
use hashbrown::HashSet;
use lanefold_ir::text::commas;
use lanefold_ir::{Function, Span, Value};

use super::graph::{Graph, Kind, Node};

/// The maximum depth to which a term is printed.
const MAX_PRINTED_DEPTH: usize = 3;

/// One application of a rule to a subterm.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct RewriteStep {
    /// The rule's name, or a built-in e-graph operation in parentheses.
    pub rule: &'static str,
    /// Whether the rule is applied from right to left.
    pub is_reversed: bool,
    /// The subterm before the rewrite.
    pub from: String,
    /// The subterm after the rewrite.
    pub to: String,
}

/// The rewrites from an op's original term to the extracted term.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Explanation {
    /// The op's source span.
    pub span: Span,
    /// The original term.
    pub from: String,
    /// The rewrites, in order.
    pub rewrite_steps: Vec<RewriteStep>,
    /// The extracted term.
    pub to: String,
}

impl std::fmt::Display for Explanation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "{}", self.from)?;
        for RewriteStep { rule, is_reversed, from, to } in &self.rewrite_steps {
            writeln!(f, "  {rule}{}: {from} => {to}", if *is_reversed { ", from right to left" } else { "" })?;
        }
        writeln!(f, "chosen: {}", self.to)
    }
}

struct ExplanationBuilder<'t, 'a> {
    graph: &'t Graph<'a>,
    function: &'t Function,
    rewrite_steps: Vec<RewriteStep>,
    visited: HashSet<*const TreeTerm<Node>>,
}

#[derive(Clone, Copy)]
enum TermSide {
    Start,
    Finish,
}

pub fn format_leaf(function: &Function, value: Value) -> String {
    match (value.as_const(), function.value_name(value)) {
        (Some(constant), _) => constant.literal().to_string(),
        (None, "") => format!("%v{}", value.as_u32()),
        (None, name) => format!("%{name}"),
    }
}

impl ExplanationBuilder<'_, '_> {
    /// Formats `term` to `depth` levels, before or after its nested rewrites according to `end`.
    fn format_term(&self, term: &TreeTerm<Node>, end: TermSide, depth: usize) -> String {
        let descriptor = match self.graph.analysis.kind(&term.node) {
            Kind::Leaf(value) => return format_leaf(self.function, value),
            Kind::Op(..) if depth == 0 => return "..".into(),
            Kind::Op(descriptor, _) => descriptor,
        };
        let operands = term.child_proofs.iter().filter_map(|steps| match end {
            TermSide::Start => steps.first(),
            TermSide::Finish => steps.last(),
        });
        format!("{descriptor}({})", commas(operands.map(|operand| self.format_term(operand, end, depth - 1))))
    }

    /// Appends the rewrites in `steps`, and visits each shared term once.
    fn collect_steps(&mut self, steps: &[Rc<TreeTerm<Node>>]) {
        for (index, term) in steps.iter().enumerate() {
            if !self.visited.insert(Rc::as_ptr(term)) {
                continue;
            }
            if let Some((rule, previous)) = term.forward_rule.or(term.backward_rule).zip(steps[..index].last()) {
                let (from, to) = (
                    self.format_term(previous, TermSide::Finish, MAX_PRINTED_DEPTH),
                    self.format_term(term, TermSide::Start, MAX_PRINTED_DEPTH),
                );
                self.rewrite_steps.push(RewriteStep {
                    rule: rule.as_str(),
                    is_reversed: term.forward_rule.is_none(),
                    from,
                    to,
                });
            }
            term.child_proofs.iter().for_each(|inner| self.collect_steps(inner));
        }
    }
}

/// Explains the equivalence of `from`, the term of `op`, and `to`. Returns `None` if they are identical.
pub fn build_explanation(
    graph: &mut Graph,
    function: &Function,
    op: lanefold_ir::Op,
    from: Id,
    to: Id,
) -> Option<Explanation> {
    let steps = graph.explain_id_equivalence(from, to).explanation_trees;
    let mut builder = ExplanationBuilder { graph, function, rewrite_steps: Vec::new(), visited: HashSet::new() };
    builder.collect_steps(&steps);
    let [from, to] = [(steps.first()?, TermSide::Start), (steps.last()?, TermSide::Finish)]
        .map(|(item, end)| builder.format_term(item, end, 2 * MAX_PRINTED_DEPTH));
    (!builder.rewrite_steps.is_empty()).then_some(Explanation {
        span: function.span(op),
        from,
        rewrite_steps: builder.rewrite_steps,
        to,
    })
}
