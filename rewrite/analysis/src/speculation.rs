//! Dereferenceability, and which conditional loads can be speculated.

use lanefold_builtin::ops;
use lanefold_ir::{ConstKind, Def, Global, Op, Value};
use lanefold_plan::plan_ops;

use crate::scalar_evolution::ScalarEvolution;
use crate::truth_table::{TAUTOLOGY, TruthTableBuilder};
use crate::{Access, AddRec, Analysis, AnalysisContext, LinearExpr};

/// The maximum stride in bytes that proves the skipped bytes dereferenceable. A program may protect pages of an object.
const MAX_STRIDE: u64 = 64;
/// Sums of numbers below this cannot wrap.
const MAX_COEFFICIENT: i64 = 1 << 20;

struct LoadSpeculationAnalysis;

impl Analysis for LoadSpeculationAnalysis {
    type Key = Op;
    type Output = Option<u64>;

    fn compute(context: &AnalysisContext, op: Op) -> Option<u64> {
        let (load, (plan, _)) = (context.get_access(op)?, context.get_plan_and_condition(op)?);
        let alignment = context
            .get_alignment_if_always_accessed(&load, plan)
            .or_else(|| {
                let is_address_defined = context.get_defining_op_of_type(load.address, plan_ops().induction).is_some()
                    || context.get_dereferenceable_extent(load.address, plan).is_some();
                let alignment = is_address_defined.then(|| context.get_alignment_if_in_bounds(&load, plan))??;
                Some(alignment.min(context.get_alignment(&load)))
            })
            .or_else(|| context.get_alignment_if_in_accessed_range(&load, plan));
        alignment.filter(|_| !context.is_sanitized())
    }
}

impl<'a> AnalysisContext<'a> {
    /// The global variable whose address is `pointer`.
    pub fn get_global(&self, pointer: Value) -> Option<&'a Global> {
        let ConstKind::Foreign(text) = pointer.as_const()?.kind() else { return None };
        self.module()?.get_global(text.strip_prefix('@')?)
    }

    /// The attribute `name` of `pointer`, if that is a parameter of the function.
    pub fn get_param_attribute(&self, pointer: Value, name: &str) -> Option<&'a str> {
        (self.function.def(pointer) == Def::Param(self.function.entry())).then_some(())?;
        self.module()?.get_param_attributes(self.function, pointer).get(name)
    }

    /// The number of bytes at `pointer` that are dereferenceable when `op` executes, and its alignment.
    pub(crate) fn get_dereferenceable_extent(&self, pointer: Value, op: Op) -> Option<(u64, u64)> {
        let is_param = self.function.def(pointer) == Def::Param(self.function.entry());
        self.get_dereferenceable_extent_at_entry(pointer).filter(|_| !(is_param && self.may_be_freed(pointer, op)))
    }

    /// The number of bytes at `pointer` that are dereferenceable until the function frees memory, and its alignment.
    pub fn get_dereferenceable_extent_at_entry(&self, pointer: Value) -> Option<(u64, u64)> {
        if let Some(alloca) = self.get_defining_op_of_type(pointer, ops().alloca) {
            let attrs = self.function.descriptor(alloca).attrs.values();
            let element_count = crate::context::get_constant_int(self.function.operand(alloca, 0))?;
            return Some((self.layout.size(attrs[0].ty()?, 1)?.checked_mul(element_count)?, attrs[1].int()? as u64));
        }
        if let Some(global) = self.get_global(pointer).filter(|global| !global.may_be_null) {
            return Some((self.layout.size(global.ty, 1)?, global.align.unwrap_or(1)));
        }
        let parse_attribute = |name| self.get_param_attribute(pointer, name)?.parse().ok();
        Some((parse_attribute("dereferenceable")?, parse_attribute("align").unwrap_or(1)))
    }

    /// Whether `size` bytes at `pointer` are dereferenceable at `op`, in every iteration of the plan that contains it.
    pub fn is_dereferenceable(&self, pointer: Value, size: u64, op: Op) -> bool {
        let plan = self.find_ancestor(op, [plan_ops().plan_loop]);
        let get_max_count = || plan.map_or(u64::MAX, |plan| self.get_backedge_taken_range(plan).1);
        let address = self.get_add_rec(pointer, self.find_enclosing_plan(op).unwrap_or(op));
        address.is_some_and(|address| self.get_dereferenceable_alignment(&address, size, get_max_count, op).is_some())
    }

    /// The alignment of `address`, if `size` bytes at it are dereferenceable up to the maximum backedge-taken count.
    fn get_dereferenceable_alignment(
        &self,
        address: &AddRec,
        size: u64,
        get_max_count: impl FnOnce() -> u64,
        op: Op,
    ) -> Option<u64> {
        let ((object_size, alignment), step) =
            (self.get_dereferenceable_extent(address.base?, op)?, address.step.as_constant()?);
        let (min_start, max_start) = self.get_range(&address.start, true);
        let total_step = i128::from(step).checked_mul(get_max_count().into())?;
        let is_in_bounds = min_start + total_step.min(0) >= 0
            && max_start.checked_add(total_step.max(0))? + i128::from(size) <= object_size.into();
        let trailing_zeros = self.count_trailing_zeros(&address.start).min(step.trailing_zeros()).min(32);
        is_in_bounds.then_some(alignment.min(1 << trailing_zeros))
    }

    /// The alignment of `load`, if it stays within a dereferenceable object in every iteration that `plan` may run.
    pub(crate) fn get_alignment_if_in_bounds(&self, load: &Access, plan: Op) -> Option<u64> {
        let address = self.get_add_rec(load.address, plan)?;
        let alignment =
            self.get_dereferenceable_alignment(&address, load.size, || self.get_backedge_taken_range(plan).1, plan);
        alignment.filter(|_| !self.is_sanitized())
    }

    /// The alignment with which the conditional load `op` of a `plan.loop` can be executed unconditionally, if it can.
    pub fn get_speculation_alignment(&self, op: Op) -> Option<u64> {
        *self.get_analysis::<LoadSpeculationAnalysis>(op)
    }

    /// The alignment of `load`, if every iteration accesses its address under some condition.
    fn get_alignment_if_always_accessed(&self, load: &Access, plan: Op) -> Option<u64> {
        let (mut builder, mut coverage, mut alignment) = (TruthTableBuilder::new(*self), 0, self.get_alignment(load));
        for other in
            self.get_accesses(plan).iter().filter(|other| other.size >= load.size && other.address == load.address)
        {
            let condition = self.get_plan_and_condition(other.op).map(|(_, condition)| condition);
            coverage |= condition.and_then(|condition| builder.build_table(condition)).unwrap_or(0);
            alignment = alignment.min(self.get_alignment(other));
        }
        (coverage == TAUTOLOGY).then_some(alignment)
    }

    /// The alignment of `load`, if it stays between the first and the last byte of an unconditional access. An object is
    /// contiguous, and no op of a plan frees memory.
    fn get_alignment_if_in_accessed_range(&self, load: &Access, plan: Op) -> Option<u64> {
        let (base, accesses) = (self.strip_offsets(load.address), self.get_accesses(plan));
        let is_candidate =
            |other: &&Access| self.function.parent(other.op) == Some(plan) && self.strip_offsets(other.address) == base;
        let mut unconditional = accesses.iter().filter(is_candidate).peekable();
        (unconditional.peek().is_some() && self.runs_last_iteration(plan) && !self.has_inner_loop(plan))
            .then_some(())?;
        let count = self.get_backedge_taken_count(plan);
        let mut evolution = ScalarEvolution::new(*self, plan);
        let mut get_byte_range = |access: &Access| {
            self.get_defining_op_of_type(access.address, plan_ops().induction)?;
            let address = evolution.get_unconditional(access.address)?;
            let step = address
                .step
                .as_constant()
                .filter(|step| step.unsigned_abs() <= MAX_STRIDE && address.start.bit_width == 64)?;
            let [low, high] = [step.min(0), step.max(0)].map(|step| &address.start + &(&count * step));
            Some((low, &high + access.size as i64, address))
        };
        // A small multiple of the count plus a small constant cannot wrap, since the unconditional access does not.
        let is_nonnegative = |margin: LinearExpr| {
            let multiple = count.terms().first().and_then(|(atom, coefficient)| {
                margin.terms().iter().find(|term| term.0 == *atom).and_then(|term| term.1.checked_div(*coefficient))
            });
            let multiple = multiple.unwrap_or(0);
            let remainder = (&margin - &(&count * multiple)).as_constant();
            remainder.is_some_and(|remainder| {
                [multiple, remainder].iter().all(|number| (0..MAX_COEFFICIENT).contains(number))
            })
        };
        let (low, high, address) = get_byte_range(load)?;
        unconditional.find_map(|other| {
            let (other_low, other_high, other_address) =
                get_byte_range(other).filter(|range| range.2.base == address.base)?;
            (is_nonnegative(&low - &other_low) && is_nonnegative(&other_high - &high)).then_some(())?;
            let offset_zeros = self.count_trailing_zeros(&(&address.start - &other_address.start));
            let trailing_zeros = offset_zeros.min(self.count_trailing_zeros(&address.step)).min(32);
            Some(self.get_alignment(other).min(self.get_alignment(load)).min(1 << trailing_zeros))
        })
    }
}
