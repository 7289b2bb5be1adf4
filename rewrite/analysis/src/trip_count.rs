//! Computes the backedge-taken count of a `plan.loop` and identifies its affine induction variables.

use hashbrown::HashSet;
use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{Attr, Const, Op, Type, TypeClasses, Value};
use lanefold_plan::plan_ops;

use crate::add_rec::NoWrapPredicate;
use crate::context::get_constant_int;
use crate::linear_expr::{Atom, get_full_range};
use crate::predicate::{get_inverse_predicate, get_swapped_predicate};
use crate::scalar_evolution::ScalarEvolution;
use crate::{Access, AddRec, Analysis, AnalysisContext, Check, LinearExpr};

/// The iterations of a scan for a sentinel that the vector loop may run. A 32-bit index does not wrap in that many.
const MAX_SCAN_LENGTH: i64 = 1 << 30;

/// A condition and its expected value.
pub type Conjunct = (Value, bool);

/// A value that is an add recurrence, or an extension of one that may wrap.
pub struct Induction {
    /// The value.
    pub value: Value,
    /// Its recurrence, which is narrower than `value` if it is extended.
    pub add_rec: AddRec,
    /// Whether the extension is signed.
    pub is_signed: bool,
}

/// The trip count and the inductions of a `plan.loop` whose phis have not been replaced yet.
#[derive(Default)]
pub struct InductionInfo {
    /// The number of back edges before a countable exit is taken, as an `i64`.
    pub backedge_taken_count: Option<LinearExpr>,
    /// Whether the loop exits exactly after that count.
    pub is_exact: bool,
    /// The continue conditions that hold for that many iterations.
    pub countable_conditions: Vec<Conjunct>,
    /// The run-time checks on which these results depend.
    pub checks: Vec<Check>,
    /// The affine values that have a non-affine user, then the extensions of wrapping recurrences.
    pub inductions: Vec<Induction>,
    /// The `plan.next` of each affine phi.
    pub dead_induction_updates: Vec<Op>,
}

/// The number of iterations for which one continue condition holds.
struct ExitLimit {
    iteration_count: LinearExpr,
    predicates: Vec<NoWrapPredicate>,
    /// Without these, the count is only a lower bound.
    exactness_checks: Vec<Check>,
    required_checks: Vec<Check>,
}

impl ExitLimit {
    fn is_expandable(&self, context: &AnalysisContext) -> bool {
        let operands = self.exactness_checks.iter().chain(&self.required_checks).flat_map(|Check(lhs, rhs)| [lhs, rhs]);
        operands.chain([&self.iteration_count]).all(|expr| context.is_expandable(expr))
    }
}

/// The backedge-taken count that a counted `plan.loop` has as its operand, and its unsigned range.
struct BackedgeTakenCountAnalysis;

impl Analysis for BackedgeTakenCountAnalysis {
    type Key = Op;
    type Output = (LinearExpr, (u64, u64));

    fn compute(context: &AnalysisContext, plan: Op) -> Self::Output {
        let operand = context.function.operand(plan, 1);
        let add_rec = context.get_add_rec(operand, plan);
        let count = add_rec.map_or_else(|| LinearExpr::from_atom(64, Atom::Value(operand)), |add_rec| add_rec.start);
        let (min, max) = context.get_range(&count, false);
        (count, (min as u64, max as u64))
    }
}

impl AnalysisContext<'_> {
    /// Splits `condition` into the conditions whose conjunction it is, in evaluation order.
    pub fn collect_conjuncts(&self, condition: Value) -> Vec<Conjunct> {
        let (mut conjuncts, mut visited, mut worklist) = (Vec::new(), HashSet::new(), vec![(condition, true)]);
        while let Some((value, expected)) = worklist.pop() {
            if get_constant_int(value) == Some(expected.into()) || !visited.insert((value, expected)) {
                continue;
            }
            let is_unexpected = |operand: Value| get_constant_int(operand) == Some((!expected).into());
            match self.match_scalar_op(value).map(|matched| (matched.kind, matched.operands)) {
                Some((ElementwiseOp::And, [lhs, rhs, _])) if expected => worklist.extend([(rhs, true), (lhs, true)]),
                Some((ElementwiseOp::Or, [lhs, rhs, _])) if !expected => worklist.extend([(rhs, false), (lhs, false)]),
                Some((ElementwiseOp::Xor, [lhs, rhs, _])) if get_constant_int(rhs) == Some(1) => {
                    worklist.push((lhs, !expected))
                }
                Some((ElementwiseOp::Select, [selector, if_true, if_false])) if is_unexpected(if_false) => {
                    worklist.extend([(if_true, expected), (selector, true)])
                }
                Some((ElementwiseOp::Select, [selector, if_true, if_false])) if is_unexpected(if_true) => {
                    worklist.extend([(if_false, expected), (selector, false)])
                }
                _ => conjuncts.push((value, expected)),
            }
        }
        conjuncts
    }

    /// The operand of the `plan.again` of `plan`.
    pub(crate) fn get_latch_condition(&self, plan: Op) -> Option<Value> {
        self.get_children(plan, plan_ops().condition).next().map(|op| self.function.operand(op, 0))
    }

    /// The conditions under which the loop `plan` takes its back edge.
    pub fn get_continue_conditions(&self, plan: Op) -> Vec<Conjunct> {
        let mut conditions = Vec::new();
        for op in self.get_children(plan, plan_ops().condition) {
            conditions.append(&mut self.collect_conjuncts(self.function.operand(op, 0)));
        }
        conditions
    }

    /// Whether `plan` may run the last iteration. With an early exit, that is left to the scalar loop.
    pub fn runs_last_iteration(&self, plan: Op) -> bool {
        self.function.descriptor(plan).attr("finishes") == Some(&Attr::Int(1))
    }

    /// The backedge-taken count of a counted `plan.loop`.
    pub fn get_backedge_taken_count(&self, plan: Op) -> LinearExpr {
        self.get_analysis::<BackedgeTakenCountAnalysis>(plan).0.clone()
    }

    /// The minimum and maximum of that count.
    pub fn get_backedge_taken_range(&self, plan: Op) -> (u64, u64) {
        self.get_analysis::<BackedgeTakenCountAnalysis>(plan).1
    }

    /// The index of a header phi of the counted `plan` that is an `i64` with a constant start and a step of 1.
    pub fn find_unit_step_induction(&self, plan: Op) -> Option<usize> {
        let (function, yield_op) = (self.function, self.function.terminator(self.function.only_block(plan))?);
        function.operands(plan).skip(2).zip(function.operands(yield_op)).position(|(start, next)| {
            let Some(induction) = self.get_defining_op_of_type(next, plan_ops().induction) else { return false };
            let [first, step] = [0, 1].map(|index| get_constant_int(function.operand(induction, index)));
            function.ty(start) == Type::int(64)
                && step == Some(1)
                && get_constant_int(start).is_some_and(|start| first == Some(start.wrapping_add(1)))
        })
    }

    /// Analyzes the uncounted loop `plan`. Unless `allows_checks`, it assumes only what the trip count needs.
    pub fn analyze_inductions(&self, plan: Op, allows_checks: bool) -> InductionInfo {
        let mut evolution = ScalarEvolution::new(*self, plan);
        let info = compute_induction_info(&mut evolution, plan, allows_checks);
        let Some(count) = info.backedge_taken_count.as_ref().filter(|_| allows_checks) else { return info };
        let mut strides = Vec::new();
        for stride in self.get_accesses(plan).iter().filter_map(|access| find_symbolic_stride(&mut evolution, access)) {
            if !count.uses_value(stride) && !strides.contains(&stride) {
                strides.push(stride);
            }
        }
        if strides.is_empty() {
            return info;
        }
        // Versions the loop on each symbolic stride being 1.
        let substitutions =
            strides.iter().map(|&stride| (stride, Const::int(self.function.ty(stride), 1).into())).collect();
        let mut info =
            compute_induction_info(&mut ScalarEvolution::with_substitutions(*self, plan, substitutions), plan, true);
        let strides = strides
            .into_iter()
            .filter_map(|stride| Some(LinearExpr::from_atom(self.get_bit_width(stride)?, Atom::Value(stride))));
        info.checks.extend(strides.map(|stride| Check(&stride + -1, stride.create_constant(0))));
        info
    }
}

/// The value that makes `access` consecutive if it is 1.
fn find_symbolic_stride(evolution: &mut ScalarEvolution, access: &Access) -> Option<Value> {
    let step = evolution.get_predicated(access.address)?.step;
    let [(atom, coefficient)] = step.terms() else { return None };
    let atom = match atom {
        Atom::Unary(ElementwiseOp::Sext | ElementwiseOp::Zext, narrow) => narrow.as_atom()?,
        _ => atom,
    };
    let Atom::Value(stride) = *atom else { return None };
    let is_integer = evolution.context.function.ty(stride).is(TypeClasses::INT);
    (is_integer && step.constant == 0 && *coefficient == access.size as i64).then_some(stride)
}

fn compute_induction_info(evolution: &mut ScalarEvolution, plan: Op, allows_checks: bool) -> InductionInfo {
    let (context, mut info, mut limits) = (evolution.context, InductionInfo::default(), Vec::new());
    let conditions = context.get_continue_conditions(plan);
    let add_bound = |count: Option<LinearExpr>, bound: LinearExpr| match count {
        Some(count) => Some(count.apply_binary(ElementwiseOp::Umin, &bound)),
        None => Some(bound),
    };
    for (index, &condition) in conditions.iter().enumerate() {
        let limit = compute_exit_limit(evolution, condition, conditions.len() == 1);
        let Some(limit) = limit.filter(|limit| limit.is_expandable(&context)) else { continue };
        // A later condition may be poison in an iteration in which an earlier one exits.
        let count = if index == 0 { limit.iteration_count.clone() } else { limit.iteration_count.freeze() };
        info.backedge_taken_count = add_bound(info.backedge_taken_count, count.resize(64, false));
        info.countable_conditions.push(condition);
        limits.push(limit);
    }
    info.is_exact = limits.len() == conditions.len() && context.runs_last_iteration(plan);
    if limits.len() < conditions.len()
        && let Some(max_count) = get_max_search_length(evolution, plan, !limits.is_empty())
        && info.backedge_taken_count.as_ref().is_none_or(|count| context.get_range(count, false).1 > max_count.into())
    {
        info.backedge_taken_count = add_bound(info.backedge_taken_count, LinearExpr::from_constant(64, max_count));
    }
    let Some(count) = info.backedge_taken_count.clone() else { return info };
    let mut predicates = Vec::new();
    for limit in limits {
        info.checks.extend(limit.required_checks);
        if info.is_exact {
            info.checks.extend(limit.exactness_checks);
        }
        predicates.extend(limit.predicates);
    }
    let evaluate =
        |predicate: &NoWrapPredicate| predicate.create_checks(&count).map(|check| context.evaluate_check(&check));
    for access in context.get_accesses(plan).iter().filter(|_| allows_checks) {
        if let Some(address) = evolution.get_predicated(access.address)
            && address.predicates.iter().all(|predicate| !evaluate(predicate).contains(&Some(false)))
        {
            predicates.extend(address.predicates);
        }
    }
    info.checks.extend(predicates.iter().flat_map(|predicate| predicate.create_checks(&count)));
    let is_satisfied =
        |predicate: &NoWrapPredicate| predicates.contains(predicate) || evaluate(predicate) == [Some(true); 2];
    collect_inductions(evolution, plan, is_satisfied, &mut info);
    info
}

/// Fills `info.inductions` and `info.dead_induction_updates`.
fn collect_inductions(
    evolution: &mut ScalarEvolution,
    plan: Op,
    is_satisfied: impl Fn(&NoWrapPredicate) -> bool,
    info: &mut InductionInfo,
) {
    let (context, function) = (evolution.context, evolution.context.function);
    let mut values = Vec::with_capacity(32);
    function.visit_nested(plan, &mut |op| values.extend(function.results(op)));
    let (mut affine, mut affine_values) = (Vec::with_capacity(16), HashSet::with_capacity(14));
    for &value in &values {
        if let Some(add_rec) = evolution.get_predicated(value)
            && add_rec.start.bit_width >= 8
            && add_rec.predicates.iter().all(&is_satisfied)
        {
            affine_values.insert(value);
            affine.push(Induction { value, add_rec, is_signed: false });
        }
    }
    let is_dead_update = |op: Op| {
        function.opcode(op) == plan_ops().set_backedge_value && affine_values.contains(&function.operand(op, 0))
    };
    let is_affine_op =
        |op: Op| is_dead_update(op) || function.results(op).any(|result| affine_values.contains(&result));
    affine.retain(|induction| !function.users(induction.value).all(is_affine_op));
    info.dead_induction_updates = function.ops(function.only_block(plan)).filter(|&op| is_dead_update(op)).collect();
    info.inductions = affine;
    for value in
        values.into_iter().filter(|&value| context.get_bit_width(value).is_some() && !affine_values.contains(&value))
    {
        if let Some((add_rec, is_signed)) = evolution.get_wrapping(value) {
            info.inductions.push(Induction { value, add_rec, is_signed });
        }
    }
}

/// The number of back edges for which the loads of the exit conditions are known to stay dereferenceable. A scan for a
/// sentinel, which has neither that nor a countable exit, gets `MAX_SCAN_LENGTH`.
fn get_max_search_length(evolution: &mut ScalarEvolution, plan: Op, has_countable_exit: bool) -> Option<i64> {
    let context = evolution.context;
    let slice = context.get_backward_slice(context.get_latch_condition(plan)?, plan);
    let loads = context.collect_accesses(slice);
    let is_scan = !has_countable_exit
        && loads
            .iter()
            .any(|load| evolution.get_predicated(load.address).is_some_and(|address| !address.is_invariant()));
    let get_max_iterations = |load: Access| {
        let address = evolution.get_unconditional(load.address)?;
        let (start, step) = (address.start.as_constant()?, address.step.as_constant()?);
        let (object_size, _) = context.get_dereferenceable_extent(address.base?, plan)?;
        let max_offset = i64::try_from(object_size.checked_sub(load.size)?).ok()?;
        (0..=max_offset)
            .contains(&start)
            .then(|| if step > 0 { max_offset - start } else { -start }.checked_div(step))?
    };
    let max_count = loads.into_iter().filter_map(get_max_iterations).min().filter(|&count| count > 1);
    max_count.or(is_scan.then_some(MAX_SCAN_LENGTH))
}

/// An upper bound on the back edges that `inner_loop` takes, if one holds without a run-time check.
pub(crate) fn compute_max_backedge_count(context: AnalysisContext, inner_loop: Op) -> Option<LinearExpr> {
    let (conditions, mut evolution) =
        (context.get_continue_conditions(inner_loop), ScalarEvolution::new(context, inner_loop));
    conditions.iter().find_map(|&condition| {
        let limit = compute_exit_limit(&mut evolution, condition, conditions.len() == 1)?;
        let mut checks = limit.exactness_checks.iter().chain(&limit.required_checks);
        (limit.predicates.is_empty() && checks.all(|check| context.evaluate_check(check) == Some(true)))
            .then_some(limit.iteration_count)
    })
}

/// If `is_only_exit`, the loop would branch on poison after an induction with no-wrap flags wrapped.
fn compute_exit_limit(
    evolution: &mut ScalarEvolution,
    (condition, expected): Conjunct,
    is_only_exit: bool,
) -> Option<ExitLimit> {
    let mut limit = ExitLimit {
        iteration_count: LinearExpr::from_constant(64, 0),
        predicates: Vec::new(),
        exactness_checks: Vec::new(),
        required_checks: Vec::new(),
    };
    if get_constant_int(condition).is_some() {
        return Some(limit);
    }
    let context = evolution.context;
    let compare = context.match_scalar_op(condition).filter(|matched| matched.kind == ElementwiseOp::Icmp)?;
    let ([lhs, rhs, _], predicate) = (compare.operands, context.get_predicate(compare.op));
    let predicate = if expected { predicate } else { get_inverse_predicate(predicate, ElementwiseOp::Icmp) };
    let (variable, bound, predicate) = match evolution.get_predicated(lhs)?.is_invariant() {
        true => (rhs, lhs, get_swapped_predicate(predicate)),
        false => (lhs, rhs, predicate),
    };
    let (induction, bound) = (evolution.get_predicated(variable)?, evolution.get_predicated(bound)?);
    let (start, end, step) = (induction.get_start_address(), bound.get_start_address(), &induction.step - &bound.step);
    let cannot_wrap = |is_signed| is_only_exit && evolution.has_no_wrap_flags(variable, is_signed);
    limit.predicates = [&induction.predicates[..], &bound.predicates].concat();
    if predicate == "ne" {
        let step = step.as_constant().filter(|&step| step != 0)?;
        let (distance, stride) = (&(&end - &start) * step.signum(), start.create_constant(step.wrapping_abs()));
        limit.iteration_count = distance.apply_binary(ElementwiseOp::Udiv, &stride);
        let is_multiple = step.unsigned_abs() == 1
            || step.unsigned_abs().is_power_of_two()
                && context.count_trailing_zeros(&distance) >= step.trailing_zeros();
        let reaches_bound = is_multiple || bound.is_invariant() && (cannot_wrap(true) || cannot_wrap(false));
        if !reaches_bound {
            limit.exactness_checks.push(Check(distance, &limit.iteration_count * &stride));
        }
        return Some(limit);
    }
    (predicate != "eq" && bound.is_invariant()).then_some(())?;
    let (is_signed, is_increasing, is_strict) =
        (predicate.starts_with('s'), predicate.contains('l'), predicate.ends_with('t'));
    // Complementing both operands turns a decreasing induction into an increasing one.
    let normalize = |expr: &LinearExpr| if is_increasing { expr.clone() } else { &-expr + -1 };
    let (start, end, mut step) = (normalize(&start), normalize(&end), if is_increasing { step } else { -&step });
    let get_max_value = |is_signed| start.create_constant(get_full_range(start.bit_width, is_signed).1 as i64);
    match step.as_constant() {
        Some(step) => (step > 0).then_some(())?,
        None => {
            limit.required_checks.push(Check(&step + -1, &get_max_value(true) + -1));
            step = step.freeze().apply_binary(ElementwiseOp::Umax, &start.create_constant(1));
        }
    }
    if !cannot_wrap(is_signed) {
        limit.exactness_checks.push(Check(&step + -i64::from(is_strict), &get_max_value(is_signed) - &end));
    }
    let mut end = &end + i64::from(!is_strict);
    if context.get_range(&start, is_signed).1 > context.get_range(&end, is_signed).0 {
        end = end.apply_binary(if is_signed { ElementwiseOp::Smax } else { ElementwiseOp::Umax }, &start);
    }
    limit.iteration_count = divide_ceil(&end - &start, &step);
    Some(limit)
}

/// The unsigned quotient, rounded up without overflow.
fn divide_ceil(dividend: LinearExpr, divisor: &LinearExpr) -> LinearExpr {
    if divisor.as_constant() == Some(1) {
        return dividend;
    }
    let is_nonzero = dividend.apply_binary(ElementwiseOp::Umin, &dividend.create_constant(1));
    &(&dividend - &is_nonzero).apply_binary(ElementwiseOp::Udiv, divisor) + &is_nonzero
}
