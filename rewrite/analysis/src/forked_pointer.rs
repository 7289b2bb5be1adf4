//! Forked pointers: addresses that are affine for each outcome of a few selects.

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{Effect, Op, Value};
use lanefold_plan::plan_ops;

use crate::context::ScalarOpMatch;
use crate::scalar_evolution::ScalarEvolution;
use crate::{Analysis, AnalysisContext};

const MAX_SLICE_OPS: usize = 64;
const MAX_SELECTS: usize = 3;
/// The depth at which the cheap search for a select assumes that there is one.
const MAX_PREFILTER_DEPTH: u32 = 5;

/// An address that depends on a select.
#[derive(Clone)]
pub struct ForkedPointer {
    /// The result of the select.
    pub select: Value,
    /// The ops that compute the address from it, in order.
    pub dependent_ops: Vec<Op>,
}

struct ForkedPointerAnalysis;

impl Analysis for ForkedPointerAnalysis {
    type Key = (Op, Value);
    type Output = Option<ForkedPointer>;

    fn compute(context: &AnalysisContext, (plan, address): (Op, Value)) -> Option<ForkedPointer> {
        let function = context.function;
        ScalarEvolution::new(*context, plan).get_predicated(address).is_none().then_some(())?;
        let slice = Some(context.get_backward_slice(address, plan)).filter(|slice| slice.len() <= MAX_SLICE_OPS)?;
        let results = slice.iter().rev().flat_map(|&op| function.results(op));
        let selects: Vec<_> =
            results.filter_map(|value| context.match_address_select(value)).take(MAX_SELECTS).collect();
        // Each bit of `outcomes` chooses an operand of one select.
        let is_affine = |outcomes: usize| {
            let choose_operand = |(index, select): (usize, &ScalarOpMatch)| {
                (function.result(select.op), select.operands[1 + (outcomes >> index & 1)])
            };
            let substitutions = selects.iter().enumerate().map(choose_operand).collect();
            ScalarEvolution::with_substitutions(*context, plan, substitutions).get_unconditional(address).is_some()
        };
        let select = function.result(selects.first()?.op);
        let dependent_ops = context.retain_dependent_ops(slice, select);
        let is_pure = |&op: &Op| function.effect(op) == Effect::Pure && function.regions(op).len() == 0;
        (dependent_ops.iter().all(is_pure) && (0..1 << selects.len()).all(is_affine))
            .then_some(ForkedPointer { select, dependent_ops })
    }
}

impl AnalysisContext<'_> {
    /// The select of integers or pointers that defines `value`, if there is one.
    fn match_address_select(&self, value: Value) -> Option<ScalarOpMatch> {
        let select = self.match_scalar_op(value).filter(|matched| matched.kind == ElementwiseOp::Select)?;
        (self.get_bit_width(value)? > 1).then_some(select)
    }

    fn may_depend_on_select(&self, value: Value, plan: Op, depth: u32) -> bool {
        let function = self.function;
        function.defining_op(value).filter(|&op| function.is_proper_ancestor(plan, op)).is_some_and(|op| {
            depth == 0
                || self.match_address_select(value).is_some()
                || function.operands(op).any(|operand| self.may_depend_on_select(operand, plan, depth - 1))
        })
    }

    /// Analyzes `address` as a forked pointer of the innermost loop around `user`, if that is a `plan.loop`.
    pub fn find_forked_pointer(&self, address: Value, user: Op) -> Option<ForkedPointer> {
        let plan = self.find_ancestor(user, [plan_ops().plan_loop, plan_ops().do_while])?;
        (self.function.opcode(plan) == plan_ops().plan_loop
            && self.may_depend_on_select(address, plan, MAX_PREFILTER_DEPTH))
        .then(|| Option::clone(&self.get_analysis::<ForkedPointerAnalysis>((plan, address))))?
    }
}
