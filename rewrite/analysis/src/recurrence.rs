//! Reductions and select recurrences: phis of a `plan.lanes` that each lane can accumulate separately.

use hashbrown::{HashMap, HashSet};
use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{Effect, Flags, Op, TypeClasses, Value};
use lanefold_plan::plan_ops;

use crate::context::{ScalarOpMatch, get_constant_int};
use crate::predicate::{get_inverse_predicate, get_swapped_predicate};
use crate::{Access, Analysis, AnalysisContext, Conjunct};

/// The maximum depth of the selects and min/max ops that update a rarely changing phi.
const MAX_UPDATE_DEPTH: u32 = 6;

/// A phi that is only combined with other values by one associative op.
#[derive(Clone)]
pub struct Reduction {
    /// The op.
    pub kind: ElementwiseOp,
    /// The fast-math flags that every step has.
    pub flags: Flags,
    /// The ops from the phi to its back-edge value, in order.
    pub chain: Vec<Op>,
    /// Whether the chain truncates the value, so that only its low bits are reduced.
    pub is_narrowed: bool,
}

/// Phis that are all updated under the same condition.
#[derive(Clone)]
pub struct SelectRecurrence {
    /// The condition, and its value in an iteration that updates them.
    pub condition: Conjunct,
    /// If the first phi is a running minimum or maximum, the predicate by which a candidate replaces it.
    pub predicate: Option<&'static str>,
    /// The `plan.next` of each phi, with its new value.
    pub members: Vec<(Op, Value)>,
}

/// The role of one op in a reduction chain.
#[derive(PartialEq)]
enum ReductionStep {
    Accumulate(ElementwiseOp),
    Forward,
    /// It keeps this many bits.
    Truncate(u32),
}

struct ReductionAnalysis;

impl Analysis for ReductionAnalysis {
    type Key = Op;
    type Output = Option<Reduction>;

    fn compute(context: &AnalysisContext, setter: Op) -> Option<Reduction> {
        context.compute_reduction(setter)
    }
}

struct SelectRecurrenceAnalysis;

impl Analysis for SelectRecurrenceAnalysis {
    type Key = Op;
    type Output = Option<SelectRecurrence>;

    fn compute(context: &AnalysisContext, setter: Op) -> Option<SelectRecurrence> {
        context.get_replicate_region(setter)?;
        match context.match_conditional_update(setter) {
            Some((condition, new_value)) if context.has_vector_value(condition.0, setter) => {
                (context.has_vector_value(new_value, setter) && context.is_isolated_cycle(setter, None))
                    .then(|| SelectRecurrence { condition, predicate: None, members: vec![(setter, new_value)] })
            }
            _ => context.match_min_max_recurrence(setter),
        }
    }
}

impl AnalysisContext<'_> {
    /// The reduction whose back-edge value the `plan.next` op `setter` sets, if it is one.
    pub fn match_reduction(&self, setter: Op) -> Option<Reduction> {
        Option::clone(&self.get_analysis::<ReductionAnalysis>(setter))
    }

    /// The recurrence whose first phi the `plan.next` op `setter` sets: a find-last, or a min/max with dependent phis.
    pub fn match_select_recurrence(&self, setter: Op) -> Option<SelectRecurrence> {
        Option::clone(&self.get_analysis::<SelectRecurrenceAnalysis>(setter))
    }

    fn classify_reduction_step(
        &self,
        matched: ScalarOpMatch,
        is_in_chain: impl Fn(Value) -> bool,
    ) -> Option<ReductionStep> {
        let operand_count = self.function.operands(matched.op).len();
        let chain_operands = [0, 1, 2].map(|index| index < operand_count && is_in_chain(matched.operands[index]));
        let allows_reassociation = matched.flags.contains(Flags::REASSOC);
        let low_mask = get_constant_int(matched.operands[1]).filter(|mask| mask.wrapping_add(1).is_power_of_two());
        Some(match (matched.kind, chain_operands) {
            (ElementwiseOp::Select, [false, true, true]) | (ElementwiseOp::Zext | ElementwiseOp::Sext, _) => {
                ReductionStep::Forward
            }
            (ElementwiseOp::Trunc, _) => ReductionStep::Truncate(self.get_bit_width(self.function.result(matched.op))?),
            (ElementwiseOp::Sub, [true, false, false]) => ReductionStep::Accumulate(ElementwiseOp::Add),
            (ElementwiseOp::Fsub, [true, false, false])
            | (ElementwiseOp::Fmuladd | ElementwiseOp::Fma, [false, false, true])
                if allows_reassociation =>
            {
                ReductionStep::Accumulate(ElementwiseOp::Fadd)
            }
            (ElementwiseOp::Fadd | ElementwiseOp::Fmul, _) if !allows_reassociation => return None,
            (ElementwiseOp::And, [true, false, false]) if let Some(mask) = low_mask => {
                ReductionStep::Truncate(mask.count_ones())
            }
            (kind, [true, false, false] | [false, true, false])
                if self.function.opcode(matched.op).def().neutral.is_some() =>
            {
                ReductionStep::Accumulate(kind)
            }
            _ => return None,
        })
    }

    /// The ops in `replicate`, other than `setter`, that depend on `phi`, in topological order. `None` if one of them is
    /// not an unconditional elementwise op.
    fn collect_forward_slice(&self, phi: Value, setter: Op, replicate: Op) -> Option<Vec<ScalarOpMatch>> {
        let (function, mut postorder, mut visited) = (self.function, Vec::new(), HashSet::new());
        let get_users = |value| {
            function.users(value).filter(|&user| user != setter && function.is_proper_ancestor(replicate, user))
        };
        let mut stack = vec![(None, get_users(phi))];
        while let Some((current, users)) = stack.last_mut() {
            match users.next() {
                Some(user) if visited.insert(user) => {
                    let result = function.results(user).next().filter(|_| function.parent(user) == Some(replicate))?;
                    stack.push((Some(self.match_scalar_op(result)?), get_users(result)));
                }
                Some(_) => {}
                None => {
                    postorder.extend(current.take());
                    stack.pop();
                }
            }
        }
        postorder.reverse();
        Some(postorder)
    }

    fn compute_reduction(&self, setter: Op) -> Option<Reduction> {
        use ElementwiseOp::{Add, And, Mul, Or, Xor};
        let (function, replicate) = (self.function, self.get_replicate_region(setter)?);
        let (phi, backedge_value) = (function.operand(setter, 0), function.operand(setter, 1));
        let (mut kind, mut narrow_width, mut flags, mut chain) = (None, None, Flags::FAST, Vec::new());
        // For each value of the chain, whether every path to it has a truncation.
        let mut is_truncated = HashMap::<_, _>::from([(phi, false)]);
        for matched in self.collect_forward_slice(phi, setter, replicate)? {
            let step = self.classify_reduction_step(matched, |value| is_truncated.contains_key(&value))?;
            match step {
                ReductionStep::Accumulate(step_kind) => {
                    (*kind.get_or_insert(step_kind) == step_kind).then_some(())?;
                    flags &= matched.flags;
                }
                ReductionStep::Truncate(bit_width) => {
                    (*narrow_width.get_or_insert(bit_width) == bit_width).then_some(())?
                }
                ReductionStep::Forward => {
                    (matched.kind == ElementwiseOp::Select || narrow_width.is_some()).then_some(())?
                }
            }
            let are_operands_truncated =
                function.operands(matched.op).all(|operand| is_truncated.get(&operand) != Some(&false));
            is_truncated.insert(
                function.result(matched.op),
                matches!(step, ReductionStep::Truncate(_)) || are_operands_truncated,
            );
            chain.push(matched.op);
        }
        let is_narrowed = narrow_width.is_some();
        let has_valid_uses = |(&value, &is_truncated): (&Value, &bool)| {
            (is_truncated || !is_narrowed || !self.is_live_out(value, replicate))
                && function.users(value).all(|user| function.opcode(user) != plan_ops().build_vector)
        };
        // Only these ops commute with truncation.
        let kind = kind.filter(|kind| !is_narrowed || matches!(kind, Add | Mul | And | Or | Xor))?;
        (is_truncated.contains_key(&backedge_value) && is_truncated.iter().all(has_valid_uses)).then_some(Reduction {
            kind,
            flags,
            chain,
            is_narrowed,
        })
    }

    /// If `setter` selects between its phi and another value: the condition that selects that value, and the value.
    fn match_conditional_update(&self, setter: Op) -> Option<(Conjunct, Value)> {
        let (phi, backedge_value) = (self.function.operand(setter, 0), self.function.operand(setter, 1));
        let [condition, if_true, if_false] =
            self.match_scalar_op(backedge_value).filter(|matched| matched.kind == ElementwiseOp::Select)?.operands;
        ((if_true == phi) != (if_false == phi))
            .then_some(((condition, if_false == phi), if if_false == phi { if_true } else { if_false }))
    }

    /// Whether only `compare` and its update use the phi of `setter`, and only `setter` uses that update in the loop.
    fn is_isolated_cycle(&self, setter: Op, compare: Option<Op>) -> bool {
        let (function, backedge_value) = (self.function, self.function.operand(setter, 1));
        let is_allowed_user =
            |user| user == setter || [compare, function.defining_op(backedge_value)].contains(&Some(user));
        function.users(function.operand(setter, 0)).all(is_allowed_user)
            && self.is_used_only_by(backedge_value, &[setter], setter)
    }

    fn match_min_max_recurrence(&self, setter: Op) -> Option<SelectRecurrence> {
        let (function, replicate, phi) =
            (self.function, self.get_replicate_region(setter)?, self.function.operand(setter, 0));
        let mut users = function.users(phi).filter_map(|user| self.match_scalar_op(function.results(user).next()?));
        let compare = users.find(|user| matches!(user.kind, ElementwiseOp::Icmp | ElementwiseOp::Fcmp))?;
        let ([lhs, rhs, _], condition, predicate) =
            (compare.operands, function.result(compare.op), self.get_predicate(compare.op));
        let (candidate, predicate) =
            if rhs == phi { (lhs, predicate) } else { (rhs, get_swapped_predicate(predicate)) };
        let is_dependent = |&other: &Op| {
            other != setter && self.match_conditional_update(other).is_some_and(|(update, _)| update.0 == condition)
        };
        let dependents: Vec<_> =
            self.get_children(replicate, plan_ops().set_backedge_value).filter(is_dependent).collect();
        let ((_, expected), _) =
            self.match_conditional_update(setter).or_else(|| self.match_conditional_update(*dependents.first()?))?;
        let predicate = if expected { predicate } else { get_inverse_predicate(predicate, compare.kind) };
        let min_max_kind = match (predicate, compare.kind) {
            ("slt" | "sle", _) => Some(ElementwiseOp::Smin),
            ("sgt" | "sge", _) => Some(ElementwiseOp::Smax),
            ("ult" | "ule", ElementwiseOp::Icmp) => Some(ElementwiseOp::Umin),
            ("ugt" | "uge", ElementwiseOp::Icmp) => Some(ElementwiseOp::Umax),
            ("olt" | "ole" | "ogt" | "oge", _) => None,
            _ => return None,
        };
        let update = self.match_scalar_op(function.operand(setter, 1))?;
        let is_min_max = Some(update.kind) == min_max_kind
            && [phi, candidate].iter().all(|value| update.operands[..2].contains(value));
        (is_min_max || self.match_conditional_update(setter) == Some(((condition, expected), candidate)))
            .then_some(())?;
        let mut members = vec![(setter, candidate)];
        for dependent in dependents {
            members.push((
                dependent,
                self.match_conditional_update(dependent).filter(|(update, _)| update.1 == expected)?.1,
            ));
        }
        let is_update =
            |user| members.iter().any(|&(member, _)| function.defining_op(function.operand(member, 1)) == Some(user));
        let is_valid_member = |&(member, new_value): &(Op, Value)| {
            self.has_vector_value(new_value, setter) && self.is_isolated_cycle(member, Some(compare.op))
        };
        (!function.ty(phi).is(TypeClasses::PTR)
            && members.iter().all(is_valid_member)
            && function.users(condition).all(is_update))
        .then_some(SelectRecurrence { condition: (condition, expected), predicate: Some(predicate), members })
    }

    /// Whether `value` equals the phi of `setter` unless a min/max or a comparison with the phis replaces it.
    fn is_rare_update(&self, value: Value, setter: Op, depth: u32) -> bool {
        use ElementwiseOp::{Maxnum, Minnum, Select, Smax, Smin, Umax, Umin};
        let is_rare = |value| self.is_rare_update(value, setter, depth - 1);
        let is_candidate = |value| self.has_vector_value(value, setter);
        let is_rare_choice =
            |lhs, rhs| is_rare(lhs) && (is_candidate(rhs) || is_rare(rhs)) || is_candidate(lhs) && is_rare(rhs);
        match self.match_scalar_op(value).filter(|_| depth > 0).map(|matched| (matched.kind, matched.operands)) {
            Some((Select, [condition, if_true, if_false])) if is_candidate(condition) => {
                is_rare(if_true) && is_rare(if_false)
            }
            Some((Select, [_, lhs, rhs]) | (Smin | Smax | Umin | Umax | Minnum | Maxnum, [lhs, rhs, _])) => {
                is_rare_choice(lhs, rhs)
            }
            _ => value == self.function.operand(setter, 0),
        }
    }

    /// Whether `replicate` contains only rarely updated phis, and ops that are safe to execute with stale phi values.
    pub fn has_only_rare_updates(&self, replicate: Op) -> bool {
        let (function, setters) =
            (self.function, self.get_children(replicate, plan_ops().set_backedge_value).collect::<Vec<_>>());
        // The first lane executes such a load with the same address.
        let has_uniform_address = |load: Access| {
            !self.get_backward_slice(load.address, replicate).into_iter().any(|op| self.is_lane_input(op))
        };
        let is_speculatable = |op: Op| {
            function.regions(op).len() == 0 && function.effect(op) == Effect::Pure
                || self.get_access(op).is_some_and(|access| !access.is_write && has_uniform_address(access))
        };
        let has_valid_uses = |value| {
            let is_backedge_value = || setters.iter().any(|&setter| function.operand(setter, 1) == value);
            function.users(value).all(|user| {
                function.is_proper_ancestor(replicate, user)
                    || function.opcode(user) != plan_ops().build_vector && is_backedge_value()
            })
        };
        !setters.is_empty()
            && setters.iter().all(|&setter| self.is_rare_update(function.operand(setter, 1), setter, MAX_UPDATE_DEPTH))
            && self.get_compute_ops(replicate).into_iter().all(is_speculatable)
            && function.collect_nested_ops(replicate).into_iter().all(|op| function.results(op).all(has_valid_uses))
    }
}
