//! Whether the exit conditions of a loop can be evaluated for many iterations, before the rest of the loop runs.

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{Effect, Op, Traits, TypeKind};
use lanefold_plan::plan_ops;

use crate::alias::{AccessInfo, get_small_constant};
use crate::interleave_group::MAX_FACTOR;
use crate::scalar_evolution::ScalarEvolution;
use crate::{Access, AnalysisContext, CallKind, InterleaveGroup, LinearExpr};

/// What evaluating the exit conditions of a `plan.loop` ahead of its body requires.
#[derive(Default)]
pub struct ExitSpeculation {
    /// The loads of the conditions, in program order.
    pub loads: Vec<Op>,
    /// Whether one of them may be out of bounds after the exit, so that they must all be first-fault loads.
    pub needs_first_fault: bool,
    /// In that case, the loads whose addresses vary, in groups that one wide load serves.
    pub streams: Vec<InterleaveGroup>,
    /// `i64` iteration counts below which no store of the loop overwrites what the conditions read.
    pub iteration_limits: Vec<LinearExpr>,
}

impl AnalysisContext<'_> {
    /// How to speculate the exit conditions of the counted `plan`, or else an op that prevents it.
    pub fn analyze_exit_speculation(&self, plan: Op) -> Result<ExitSpeculation, Op> {
        let function = self.function;
        let slice = self.get_latch_condition(plan).map_or(Vec::new(), |latch| self.get_backward_slice(latch, plan));
        let is_unspeculatable = |&op: &Op| match self.get_access(op) {
            Some(access) => access.is_write,
            None if function.opcode(op).is(Traits::OPAQUE) => self.get_call_kind(op) != CallKind::Speculatable,
            None => function.opcode(op).def().effect > Effect::Pure && !self.is_lane_input(op),
        };
        if let Some(op) = slice.iter().flat_map(|&op| function.with_nested_ops(op)).find(is_unspeculatable) {
            return Err(op);
        }
        let loads = self.collect_accesses(slice);
        let may_fault = |load: &Access| {
            let min_alignment = self.get_alignment(load).min(load.size);
            self.get_alignment_if_in_bounds(load, plan).is_none_or(|alignment| alignment < min_alignment)
        };
        let mut speculation = ExitSpeculation { needs_first_fault: loads.iter().any(may_fault), ..Default::default() };
        for load in loads {
            if speculation.needs_first_fault {
                self.is_executed_unless_exit(load.op, plan).then_some(()).ok_or(load.op)?;
                if function.is_defined_inside(plan, load.address) {
                    self.add_to_streams(load, plan, &mut speculation.streams).ok_or(load.op)?;
                }
            }
            self.collect_iteration_limits(load, plan, &mut speculation.iteration_limits).ok_or(load.op)?;
            speculation.loads.push(load.op);
        }
        Ok(speculation)
    }

    /// Whether every iteration of `plan` that continues executes `load`.
    fn is_executed_unless_exit(&self, load: Op, plan: Op) -> bool {
        let is_implied = |guard: Op| {
            let condition = self.function.operand(guard, 0);
            self.get_compute_ops(guard) == [load]
                && self.get_latch_condition(plan).is_some_and(|latch| self.implies_any(latch, &[condition]))
        };
        self.function.parent(load).filter(|&parent| parent != plan).is_none_or(is_implied)
    }

    /// Adds `load` to a group of `streams`, or to a new one. `None` if it cannot be part of a first-fault load, which
    /// needs a short stride and elements that do not straddle pages.
    fn add_to_streams(&self, load: Access, plan: Op, streams: &mut Vec<InterleaveGroup>) -> Option<()> {
        let (function, size) = (self.function, load.size as i64);
        let induction = self.get_defining_op_of_type(load.address, plan_ops().induction)?;
        let step = i64::try_from(function.operand(induction, 1).as_const()?.signed()?).ok()?;
        let is_supported = matches!(size, 1 | 2 | 4 | 8)
            && self.layout.bits(function.ty(load.data)) == Some(8 * load.size)
            && self.get_alignment(&load) >= load.size
            && step % size == 0
            && (1..=MAX_FACTOR).contains(&(step / size).unsigned_abs())
            && *function.ty(load.address).kind() == TypeKind::Ptr(0)
            && !self.is_sanitized();
        is_supported.then_some(())?;
        let (factor, mut evolution) = (step / size, ScalarEvolution::new(*self, plan));
        let info = AccessInfo::new(load, &mut evolution);
        for InterleaveGroup { members, .. } in streams.iter_mut() {
            let lowest = AccessInfo::new(self.get_access(members[0].0)?, &mut evolution);
            let is_similar = function.ty(lowest.access.data) == function.ty(load.data)
                && self.strip_offsets(lowest.access.address) == self.strip_offsets(load.address);
            let Some((_, distance)) = lowest.get_step_and_offset(&info).filter(|_| is_similar) else { continue };
            let offset = distance / size;
            if distance % size == 0
                && members.iter().all(|member| (1..factor.abs()).contains(&(offset - member.1).abs()))
            {
                members.push((load.op, offset));
                members.iter_mut().for_each(|member| member.1 -= offset.min(0));
                members.sort_by_key(|member| member.1);
                return Some(());
            }
        }
        streams.push(InterleaveGroup { factor, members: vec![(load.op, 0)] });
        Some(())
    }

    /// Adds to `limits` the iteration counts below which no store of `plan` overwrites the input of `load`. `None` if
    /// there are none for some store.
    fn collect_iteration_limits(&self, load: Access, plan: Op, limits: &mut Vec<LinearExpr>) -> Option<()> {
        let (accesses, mut evolution) = (self.get_accesses(plan), ScalarEvolution::new(*self, plan));
        let load_index = accesses.iter().position(|access| access.op == load.op)?;
        let load = AccessInfo::new(load, &mut evolution);
        for (index, &store) in accesses.iter().enumerate().filter(|(_, access)| access.is_write) {
            let store = AccessInfo::new(store, &mut evolution);
            let distance = load.get_dependence_distance(&store);
            if self.are_independent(&store, &load)
                || distance == Some(None) && (load_index < index || load.is_disjoint_within_iteration(&store))
            {
                continue;
            }
            let [load_type, store_type] = [&load, &store].map(|info| self.function.ty(info.access.address));
            (distance.is_none() && load_type == store_type && !self.layout.is_non_integral(load_type)).then_some(())?;
            for limit in [count_iterations_before(&load, &store)?, count_iterations_before(&store, &load)?] {
                if !limits.contains(&limit) {
                    limits.push(limit);
                }
            }
        }
        Some(())
    }
}

/// For how many iterations the ascending access `info` stays below the first address of `other`, modulo the address space.
fn count_iterations_before(info: &AccessInfo, other: &AccessInfo) -> Option<LinearExpr> {
    let (address, other_address) = (info.address.as_ref()?, other.address.as_ref()?);
    let step = get_small_constant(&address.step).filter(|&step| step >= 0)?.max(1);
    // The address of an access that never executes may be poison.
    let distance = (&other_address.get_start_address() - &address.get_start_address()).freeze();
    let margin = &distance.apply_binary(ElementwiseOp::Umax, &distance.create_constant(info.size())) + -info.size();
    Some(margin.apply_binary(ElementwiseOp::Udiv, &distance.create_constant(step)).resize(64, false))
}
