//! Which ops can be hoisted out of a `plan.lanes` and executed for all lanes at once.

use hashbrown::HashSet;
use lanefold_builtin::ops;
use lanefold_ir::{Effect, Op, TypeClasses, Value};
use lanefold_plan::plan_ops;

use crate::alias::AccessInfo;
use crate::scalar_evolution::ScalarEvolution;
use crate::{Access, AnalysisContext};

/// The key of the attachment that marks each of [`Dependences::scalarized_accesses`](crate::Dependences).
pub const MUST_SCALARIZE: &str = "serial";

impl AnalysisContext<'_> {
    /// Whether the access `op` must run one lane at a time.
    pub fn must_scalarize(&self, op: Op) -> bool {
        self.function.get_attachment(self.function.origin(op).attachments, MUST_SCALARIZE).is_some()
    }

    /// The innermost `plan.lanes` that contains `op`.
    #[inline]
    pub fn find_enclosing_replicate(&self, op: Op) -> Option<Op> {
        self.find_ancestor(op, [plan_ops().replicate])
    }

    /// Whether `op` is a `plan.lane` or a `plan.linear`, whose lanes are all known before its `plan.lanes` runs.
    pub(crate) fn is_lane_input(&self, op: Op) -> bool {
        let (opcode, plan) = (self.function.opcode(op), plan_ops());
        opcode == plan.extract_lane || opcode == plan.induction
    }

    /// Whether `value` is equal in all lanes of the `plan.lanes` that contains `user`, or of every one if none does.
    pub fn is_uniform(&self, value: Value, user: Op) -> bool {
        match self.find_enclosing_replicate(user) {
            Some(replicate) => !self.function.is_defined_inside(replicate, value),
            None => self.function.defining_op(value).is_none_or(|op| self.find_enclosing_replicate(op).is_none()),
        }
    }

    /// Whether the vector of `value` in all lanes is available before the `plan.lanes` around `user`.
    pub fn has_vector_value(&self, value: Value, user: Op) -> bool {
        (self.function.defining_op(value).is_some_and(|op| self.is_lane_input(op)) || self.is_uniform(value, user))
            && self.function.ty(value).is(TypeClasses::LANE)
    }

    /// The `plan.lanes` that runs `op` once per lane, unconditionally or under a condition that has a vector value.
    pub fn get_replicate_region(&self, op: Op) -> Option<Op> {
        let (function, parent, plan) = (self.function, self.function.parent(op)?, plan_ops());
        let is_guarded =
            function.opcode(parent) == plan.if_then && self.has_vector_value(function.operand(parent, 0), op);
        if is_guarded { function.parent(parent) } else { Some(parent) }
            .filter(|&region| function.opcode(region) == plan.replicate)
    }

    /// Whether `op` can run for all lanes before the rest of its `plan.lanes`.
    pub fn can_widen(&self, op: Op) -> bool {
        let (function, Some(replicate)) = (self.function, self.get_replicate_region(op)) else { return false };
        let can_hoist = |access: &Access| self.can_hoist_access(access, replicate, &[op]);
        function.operands(op).all(|operand| self.has_vector_value(operand, op))
            && !self.must_scalarize(op)
            && match function.regions(op).len() {
                0 => self.get_access(op).is_none_or(|access| can_hoist(&access)),
                _ => {
                    self.get_live_ins(op).into_iter().all(|live_in| self.has_vector_value(live_in, op))
                        && self.collect_accesses([op]).iter().all(can_hoist)
                }
            }
    }

    /// Whether `access` is independent of every earlier access in `replicate` that is not in or among `ignored_ops`.
    pub fn can_hoist_access(&self, access: &Access, replicate: Op, ignored_ops: &[Op]) -> bool {
        let function = self.function;
        let get_earlier_siblings = |op| std::iter::successors(function.previous_op(op), |&op| function.previous_op(op));
        let enclosing_ops =
            std::iter::successors(Some(access.op), |&op| function.parent(op)).take_while(|&op| op != replicate);
        let mut earlier = self.collect_accesses(enclosing_ops.flat_map(get_earlier_siblings));
        let is_ignored =
            |other: &Access| ignored_ops.iter().any(|&op| op == other.op || function.is_proper_ancestor(op, other.op));
        earlier.retain(|other| (other.is_write || access.is_write) && !is_ignored(other));
        earlier.is_empty() || {
            let mut evolution = ScalarEvolution::new(*self, replicate);
            let info = AccessInfo::new(*access, &mut evolution);
            earlier.into_iter().all(|other| self.are_independent(&AccessInfo::new(other, &mut evolution), &info))
        }
    }

    /// Whether `value`, which is defined in `inner_loop`, is equal in all lanes of the outer loop.
    pub fn is_uniform_in_inner_loop(&self, value: Value, inner_loop: Op) -> bool {
        let (function, mut visited, mut worklist) = (self.function, HashSet::new(), vec![value]);
        while let Some(value) = worklist.pop() {
            let Some(op) =
                function.defining_op(value).filter(|&op| !self.is_uniform(value, inner_loop) && visited.insert(op))
            else {
                continue;
            };
            if function.opcode(op) == plan_ops().phi && function.parent(op) == Some(inner_loop) {
                worklist.extend(self.get_backedge_value(value));
            } else if self.match_scalar_op(value).is_none() && function.opcode(op) != ops().gep
                || function.effect(op) > Effect::Pure
            {
                return false;
            }
            worklist.extend(function.operands(op));
        }
        true
    }
}
