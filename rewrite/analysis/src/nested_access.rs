//! The addresses of a loop nest, as recurrences of the outer loop and of one inner loop.

use lanefold_builtin::{ElementwiseOp, ops};
use lanefold_ir::{Op, Value};
use lanefold_plan::plan_ops;

use crate::alias::{AccessInfo, get_small_constant};
use crate::context::{ScalarOpMatch, get_constant_int};
use crate::runtime_checks::InnerRange;
use crate::scalar_evolution::ScalarEvolution;
use crate::trip_count::compute_max_backedge_count;
use crate::{AddRec, LinearExpr};

/// The maximum number of rows between two accesses with a symbolic row size that are compared.
const MAX_ROW_DISTANCE: i64 = 4;

/// The largest index of a table that is checked as a whole, whichever of its elements the loop accesses.
const MAX_TABLE_INDEX: u64 = 255;

/// An access whose address is affine in the outer loop, and in the inner loop that contains it, if any.
pub(crate) struct NestedAccess {
    /// The access, with its address in the first inner iteration.
    pub info: AccessInfo,
    /// The increment per inner iteration. `None` if the address is invariant in the inner loop.
    pub inner_step: Option<LinearExpr>,
    extent: Extent,
}

/// What bounds the multiples of the inner step.
enum Extent {
    Single,
    InnerLoop(Op),
    MaxIndex(LinearExpr),
}

fn evaluate_invariant(evolution: &mut ScalarEvolution, expr: &LinearExpr) -> Option<LinearExpr> {
    Some(evolution.evaluate_expr(expr).filter(AddRec::is_invariant)?.start)
}

/// An upper bound on the unsigned 64-bit `index` in the counted `plan`: a small constant, or that of a shifted induction.
fn get_max_index(index: Value, plan: Op, evolution: &mut ScalarEvolution) -> Option<LinearExpr> {
    let context = evolution.context;
    let max = context.compute_bit_info(index)?.max;
    if max <= MAX_TABLE_INDEX {
        return Some(LinearExpr::from_constant(64, max as i64));
    }
    let is_constant_mask =
        |matched: &ScalarOpMatch| matched.kind == ElementwiseOp::And && matched.operands[1].as_const().is_some();
    let unmasked = context.match_scalar_op(index).filter(is_constant_mask).map_or(index, |matched| matched.operands[0]);
    let shift = context.match_scalar_op(unmasked).filter(|matched| matched.kind == ElementwiseOp::Lshr)?;
    let (induction, amount) = (evolution.get_unconditional(shift.operands[0])?, get_constant_int(shift.operands[1])?);
    let start =
        get_small_constant(&induction.start).filter(|&start| start >= 0 && induction.step.as_constant() == Some(1))?;
    // Dividing first keeps the sum from wrapping.
    let divisor =
        induction.start.create_constant(1i64.checked_shl(amount.try_into().ok()?).filter(|&divisor| divisor > 1)?);
    let quotient = context.get_backedge_taken_count(plan).apply_binary(ElementwiseOp::Udiv, &divisor);
    Some(&quotient + (start as u64).div_ceil(1 << amount) as i64)
}

impl NestedAccess {
    /// `evolution` is that of the outer loop `plan`.
    pub fn new(info: &AccessInfo, plan: Op, evolution: &mut ScalarEvolution) -> Option<NestedAccess> {
        if info.address.is_some() {
            return Some(NestedAccess { info: info.clone(), inner_step: None, extent: Extent::Single });
        }
        NestedAccess::from_inner_loop(info.clone(), evolution)
            .or_else(|| NestedAccess::from_bounded_index(info.clone(), plan, evolution))
    }

    /// An element of an invariant array whose index is not affine but has a known bound, as if a loop visited them all.
    fn from_bounded_index(mut info: AccessInfo, plan: Op, evolution: &mut ScalarEvolution) -> Option<NestedAccess> {
        let (context, function) = (evolution.context, evolution.context.function);
        let gep = context
            .get_defining_op_of_type(info.access.address, ops().gep)
            .filter(|&op| function.operands(op).len() == 2)?;
        let element = function.descriptor(gep).attrs.values()[0].ty()?;
        let element_size = context.get_allocation_size(element)?;
        let (base, index) = (
            evolution.get_unconditional(function.operand(gep, 0)).filter(AddRec::is_invariant)?,
            function.operand(gep, 1),
        );
        (base.start.bit_width == 64 && context.get_bit_width(index) == Some(64)).then_some(())?;
        let (inner_step, extent) =
            (base.start.create_constant(element_size as i64), Extent::MaxIndex(get_max_index(index, plan, evolution)?));
        info.address = Some(base);
        Some(NestedAccess { info, inner_step: Some(inner_step), extent })
    }

    fn from_inner_loop(mut info: AccessInfo, evolution: &mut ScalarEvolution) -> Option<NestedAccess> {
        let context = evolution.context;
        let inner_loop = context.find_ancestor(info.access.op, [plan_ops().do_while])?;
        let inner = context.get_add_rec(info.access.address, inner_loop)?;
        let inner_step = evaluate_invariant(evolution, &inner.step)?;
        info.address =
            Some(evolution.get_unconditional(inner.base?)?.add_recurrence(evolution.evaluate_expr(&inner.start)?));
        Some(NestedAccess { info, inner_step: Some(inner_step), extent: Extent::InnerLoop(inner_loop) })
    }

    /// What the inner loop adds to the address. `None` if its trip count is unknown before the outer loop.
    pub fn get_inner_range(&self, evolution: &mut ScalarEvolution) -> Option<InnerRange> {
        let (context, start) = (evolution.context, &self.info.address.as_ref()?.start);
        let count = match &self.extent {
            Extent::Single => return Some(InnerRange::create_empty(start.bit_width)),
            &Extent::InnerLoop(op) => evaluate_invariant(evolution, &compute_max_backedge_count(context, op)?)?,
            Extent::MaxIndex(index) => index.clone(),
        };
        let step = self.inner_step.clone()?;
        (context.is_expandable(&count) && count.bit_width <= start.bit_width)
            .then(|| InnerRange { step, backedge_taken_count: count.resize(start.bit_width, false) })
    }

    /// This access, moved by whole rows of `row_size` bytes to a constant offset from `other` that is as small as possible.
    pub fn align_rows(&self, other: &NestedAccess, row_size: &LinearExpr) -> Option<AccessInfo> {
        let move_by_rows = |row_count: i64| {
            let mut info = self.info.clone();
            info.address = info.address.map(|address| address.add_recurrence((row_size * row_count).into()));
            other.info.get_step_and_offset(&info).map(|_| info)
        };
        match get_small_constant(row_size).filter(|&size| size != 0) {
            Some(size) => {
                let (_, offset) = self.info.get_step_and_offset(&other.info)?;
                move_by_rows((offset + size.abs() / 2).div_euclid(size.abs()) * size.signum())
            }
            None => (-MAX_ROW_DISTANCE..=MAX_ROW_DISTANCE).find_map(move_by_rows),
        }
    }
}
