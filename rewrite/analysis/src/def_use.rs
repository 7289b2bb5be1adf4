//! Def-use queries on the regions of a plan: slices, live-ins and live-outs.

use hashbrown::HashSet;
use lanefold_builtin::ops;
use lanefold_ir::{Op, Value};
use lanefold_plan::plan_ops;

use crate::{Analysis, AnalysisContext};

/// Whether a loop contains a `plan.repeat`.
struct InnerLoopAnalysis;

impl Analysis for InnerLoopAnalysis {
    type Key = Op;
    type Output = bool;

    fn compute(context: &AnalysisContext, plan: Op) -> bool {
        let (function, do_while, mut has_inner_loop) = (context.function, plan_ops().do_while, false);
        function.visit_nested(plan, &mut |op| has_inner_loop |= function.opcode(op) == do_while);
        has_inner_loop
    }
}

impl AnalysisContext<'_> {
    /// Whether the loop `plan` contains another loop.
    pub fn has_inner_loop(&self, plan: Op) -> bool {
        *self.get_analysis::<InnerLoopAnalysis>(plan)
    }

    /// The innermost `plan.loop` or `plan.lanes` that contains `op`.
    pub fn find_enclosing_plan(&self, op: Op) -> Option<Op> {
        self.find_ancestor(op, [plan_ops().plan_loop, plan_ops().replicate])
    }

    /// The ops directly in `parent` on which `value` depends, in order. An op with a region stands for its contents.
    pub fn get_backward_slice(&self, value: Value, parent: Op) -> Vec<Op> {
        let (function, mut slice, mut worklist) = (self.function, HashSet::with_capacity(28), Vec::with_capacity(16));
        worklist.push(value);
        while let Some(value) = worklist.pop() {
            let Some(op) = function.defining_op(value).filter(|&op| function.is_proper_ancestor(parent, op)) else {
                continue;
            };
            let top_level_op = function.outermost_in(parent, op);
            if slice.insert(top_level_op) {
                worklist.extend(function.operands(top_level_op));
                function.visit_nested(top_level_op, &mut |nested| worklist.extend(function.operands(nested)));
            }
        }
        function.ops(function.only_block(parent)).filter(|op| slice.contains(op)).take(slice.len()).collect()
    }

    /// Those of `ops`, which are in program order, that depend on `source`.
    pub(crate) fn retain_dependent_ops(&self, mut ops: Vec<Op>, source: Value) -> Vec<Op> {
        let (function, mut dependent_values) = (self.function, HashSet::<Value>::from([source]));
        ops.retain(|&op| {
            let mut operands = function.with_nested_ops(op).flat_map(|op| function.operands(op));
            let is_dependent = operands.any(|operand| dependent_values.contains(&operand));
            if is_dependent {
                dependent_values.extend(function.with_nested_ops(op).flat_map(|op| function.results(op)));
            }
            is_dependent
        });
        ops
    }

    /// The ops of a `plan.lanes` or `plan.repeat` other than its lane inputs, phis, latch ops and terminator.
    pub fn get_compute_ops(&self, parent: Op) -> Vec<Op> {
        let (function, plan) = (self.function, plan_ops());
        let excluded =
            [plan.extract_lane, plan.induction, plan.phi, plan.set_backedge_value, plan.condition, ops().region_end];
        function.ops(function.only_block(parent)).filter(|&op| !excluded.contains(&function.opcode(op))).collect()
    }

    /// The non-uniform values that the ops in `parent` use and that are defined outside it.
    pub fn get_live_ins(&self, parent: Op) -> Vec<Value> {
        let (function, mut visited) = (self.function, HashSet::new());
        let operands = function.collect_nested_ops(parent).into_iter().flat_map(|op| function.operands(op));
        let is_live_in = |&value: &Value| !function.is_defined_inside(parent, value) && !self.is_uniform(value, parent);
        operands.filter(is_live_in).filter(|&value| visited.insert(value)).collect()
    }

    /// The values defined in `parent` for which [`Self::is_live_out`] holds.
    pub fn get_live_outs(&self, parent: Op) -> Vec<Value> {
        let mut live_outs = Vec::new();
        self.function.visit_nested(parent, &mut |op| {
            live_outs.extend(self.function.results(op).filter(|&value| self.is_live_out(value, parent)));
        });
        live_outs
    }

    /// Whether an op outside `parent`, other than a `plan.all`, uses `value`.
    pub fn is_live_out(&self, value: Value, parent: Op) -> bool {
        let function = self.function;
        function
            .users(value)
            .any(|user| !function.is_proper_ancestor(parent, user) && function.opcode(user) != plan_ops().build_vector)
    }

    /// The `plan.all` ops that use a value defined in `parent`.
    pub fn get_build_vector_ops(&self, parent: Op) -> Vec<Op> {
        let (function, opcode, mut build_vector_ops) = (self.function, plan_ops().build_vector, Vec::new());
        function.visit_nested(parent, &mut |op| {
            for value in function.results(op) {
                build_vector_ops.extend(function.users(value).filter(|&user| function.opcode(user) == opcode));
            }
        });
        build_vector_ops
    }

    /// Whether `value` has no `plan.all` user, and no user but `allowed_users` in the `plan.lanes` around `op`.
    pub fn is_used_only_by(&self, value: Value, allowed_users: &[Op], op: Op) -> bool {
        let (function, replicate) = (self.function, self.find_enclosing_replicate(op));
        let is_live_out_use = |user| {
            replicate.is_some_and(|replicate| !function.is_proper_ancestor(replicate, user))
                && function.opcode(user) != plan_ops().build_vector
        };
        function.users(value).all(|user| allowed_users.contains(&user) || is_live_out_use(user))
    }

    /// The ops strictly between `first` and `last`, and their live-out values. `None` unless `last` follows in the block.
    pub fn get_ops_between(&self, first: Op, last: Op) -> Option<(Vec<Op>, Vec<Value>)> {
        let function = self.function;
        let get_later_ops = || std::iter::successors(function.next_op(first), |&op| function.next_op(op));
        let ops: Vec<_> = get_later_ops().take(get_later_ops().position(|op| op == last)?).collect();
        let members: HashSet<_> = ops.iter().copied().collect();
        let results = ops.iter().flat_map(|&op| function.results(op));
        let live_outs = results.filter(|&value| function.users(value).any(|user| !members.contains(&user))).collect();
        Some((ops, live_outs))
    }
}
