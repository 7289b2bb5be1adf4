//! The operand kinds that depend on a value's defining op.

use lanefold_ir::{Function, Op, OperandKind, Value};

use crate::{ElementwiseOp, ops};

/// A shuffle that repeats one lane is a splat.
pub fn classify_shuffle(function: &Function, op: Op) -> OperandKind {
    let shuffle_mask = function.descriptor(op).attrs.values()[0].ints();
    if shuffle_mask.first().is_some_and(|first| shuffle_mask.iter().all(|source_lane| source_lane == first)) {
        OperandKind::Splat
    } else {
        OperandKind::Other
    }
}

/// Recognizes a multiple of `vscale`, in the forms that front ends emit.
pub fn classify_vscale_multiple(function: &Function, op: Op) -> OperandKind {
    const MAX_DEPTH: u32 = 3;
    match_vscale_multiple(function, function.result(op), MAX_DEPTH).map_or(OperandKind::Other, OperandKind::Scaled)
}

/// Returns `k` if `value` is `vscale * k`, computed in at least 32 bits so that a lane count cannot overflow.
fn match_vscale_multiple(function: &Function, value: Value, depth: u32) -> Option<u32> {
    let op = function.defining_op(value).filter(|_| function.ty(value).lane_bits() >= Some(32))?;
    if function.opcode(op) == ops().vscale {
        return Some(1);
    }
    let elementwise_op = crate::get_elementwise_op(function.opcode(op))?;
    let operand_factor = |index| match_vscale_multiple(function, function.operand(op, index), depth.checked_sub(1)?);
    let get_constant = |index| u32::try_from(function.operand(op, index).as_const()?.to_u64()?).ok();
    let match_product = |left, right| get_constant(right)?.checked_mul(operand_factor(left)?);
    match elementwise_op {
        ElementwiseOp::Trunc | ElementwiseOp::Zext => operand_factor(0),
        ElementwiseOp::Mul => match_product(0, 1).or_else(|| match_product(1, 0)),
        ElementwiseOp::Shl => 1u32.checked_shl(get_constant(1)?)?.checked_mul(operand_factor(0)?),
        _ => None,
    }
}
