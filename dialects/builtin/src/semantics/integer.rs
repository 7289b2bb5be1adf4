//! The elementwise ops on integers and pointers.

use lanefold_ir::Flags;
use lanefold_ir::semantics::{ExecutionState, Operator, ScalarValue, Term};

use super::{ElementwiseInvocation, Evaluated};
use crate::ElementwiseOp;

/// Evaluates `op` on `operands`. The caller propagates operand poison.
pub fn apply(
    state: &mut ExecutionState,
    op: ElementwiseInvocation,
    operands: &[&ScalarValue],
) -> Evaluated<ScalarValue> {
    let (a, b) = (&operands[0].bits, &operands[operands.len().min(2) - 1].bits);
    let (width, no_poison) = (state.width(op.to)?, Term::bool(false));
    let signed_min =
        || Term::bool(true).resize(a.width(), false).binary(Operator::Shl, &a.constant_like(a.width() - 1));
    let bits = || (0..a.width()).map(|index| a.extract(index, 1));
    let (bits, poison) = match op.lane {
        ElementwiseOp::Add => apply_wrapping(op, Operator::Add, a, b),
        ElementwiseOp::Sub => apply_wrapping(op, Operator::Sub, a, b),
        ElementwiseOp::Mul => apply_wrapping(op, Operator::Mul, a, b),
        ElementwiseOp::Sdiv | ElementwiseOp::Srem | ElementwiseOp::Udiv | ElementwiseOp::Urem => {
            apply_division(state, op, operands, &signed_min())
        }
        ElementwiseOp::And => (a & b, no_poison),
        ElementwiseOp::Or => (a | b, op.has_flag(Flags::DISJOINT) & !(a & b).is_zero()),
        ElementwiseOp::Xor => (a ^ b, no_poison),
        ElementwiseOp::Shl | ElementwiseOp::Lshr | ElementwiseOp::Ashr => apply_shift(op, a, b),
        ElementwiseOp::Smin | ElementwiseOp::Umin => {
            (a.less(b, op.lane == ElementwiseOp::Smin).select(a, b), no_poison)
        }
        ElementwiseOp::Smax | ElementwiseOp::Umax => {
            (a.less(b, op.lane == ElementwiseOp::Smax).select(b, a), no_poison)
        }
        ElementwiseOp::UaddSat => {
            (has_overflow(Operator::Add, a, b, false).select(&a.constant_like(-1), &(a + b)), no_poison)
        }
        ElementwiseOp::UsubSat => (a.less(b, false).select(&a.constant_like(0), &(a - b)), no_poison),
        ElementwiseOp::SaddSat | ElementwiseOp::SsubSat => {
            let operator = if op.lane == ElementwiseOp::SaddSat { Operator::Add } else { Operator::Sub };
            (
                has_overflow(operator, a, b, true)
                    .select(&a.sign().select(&signed_min(), &!signed_min()), &a.binary(operator, b)),
                no_poison,
            )
        }
        ElementwiseOp::Abs => {
            (a.sign().select(&(a.constant_like(0) - a), a), op.has_flag(Flags::MIN_POISON) & a.equals(&signed_min()))
        }
        ElementwiseOp::Ctlz => {
            (count_zeros_after_last_set_bit(bits(), a), op.has_flag(Flags::ZERO_POISON) & a.is_zero())
        }
        ElementwiseOp::Cttz => {
            (count_zeros_after_last_set_bit(bits().rev(), a), op.has_flag(Flags::ZERO_POISON) & a.is_zero())
        }
        ElementwiseOp::Ctpop => (bits().fold(a.constant_like(0), |sum, bit| sum + bit.resize(width, false)), no_poison),
        ElementwiseOp::Bswap => (reverse_chunks(a, 8), no_poison),
        ElementwiseOp::Bitreverse => (reverse_chunks(a, 1), no_poison),
        ElementwiseOp::Fshl | ElementwiseOp::Fshr => {
            let amount = operands[2].bits.resize(2 * width, false).binary(Operator::Urem, &Term::new(2 * width, width));
            let (operator, low) =
                if op.lane == ElementwiseOp::Fshl { (Operator::Shl, width) } else { (Operator::Lshr, 0) };
            (a.concat(b).binary(operator, &amount).extract(low, width), no_poison)
        }
        ElementwiseOp::Trunc => {
            let loses_bits = |is_signed| !a.resize(width, false).resize(a.width(), is_signed).equals(a);
            (
                a.resize(width, false),
                op.has_flag(Flags::NUW) & loses_bits(false) | op.has_flag(Flags::NSW) & loses_bits(true),
            )
        }
        ElementwiseOp::Zext
        | ElementwiseOp::Ptrtoint
        | ElementwiseOp::Ptrtoaddr
        | ElementwiseOp::Inttoptr
        | ElementwiseOp::Addrspacecast => (a.resize(width, false), op.has_flag(Flags::NNEG) & a.sign()),
        ElementwiseOp::Sext => (a.resize(width, true), no_poison),
        ElementwiseOp::Icmp => (
            apply_comparison(op.descriptor.attrs.values()[0].word(), a, b),
            op.has_flag(Flags::SAMESIGN) & (a.sign() ^ b.sign()),
        ),
        lane => return Err(format!("`{}` does not apply to integers", lane.name())),
    };
    Ok(ScalarValue::new(bits, poison))
}

/// Whether `operator` overflows on `a` and `b`, as a signed operation if `is_signed`.
pub fn has_overflow(operator: Operator, a: &Term, b: &Term, is_signed: bool) -> Term {
    let wide_width = if operator == Operator::Mul { 2 * a.width() } else { a.width() + 1 };
    !a.resize(wide_width, is_signed)
        .binary(operator, &b.resize(wide_width, is_signed))
        .equals(&a.binary(operator, b).resize(wide_width, is_signed))
}

fn apply_wrapping(op: ElementwiseInvocation, operator: Operator, a: &Term, b: &Term) -> (Term, Term) {
    let wrap_flags =
        [(Flags::NUW, false), (Flags::NSW, true)].into_iter().filter(|(flag, _)| op.descriptor.flags.contains(*flag));
    (a.binary(operator, b), Term::any(wrap_flags.map(|(_, is_signed)| has_overflow(operator, a, b, is_signed))))
}

fn apply_division(
    state: &mut ExecutionState,
    op: ElementwiseInvocation,
    operands: &[&ScalarValue],
    signed_min: &Term,
) -> (Term, Term) {
    let (a, b) = (&operands[0].bits, state.require_non_poison(operands[1], "the divisor"));
    let is_signed = matches!(op.lane, ElementwiseOp::Sdiv | ElementwiseOp::Srem);
    state.record_ub_if(&b.is_zero(), || "division by zero".into());
    // A poison dividend may be the minimum signed integer.
    let overflows =
        Term::bool(is_signed) & (a.equals(signed_min) | &operands[0].poison) & b.equals(&b.constant_like(-1));
    state.record_ub_if(&overflows, || "the minimum signed integer, or poison, is divided by -1".into());
    let (quotient, remainder) =
        if is_signed { (Operator::Sdiv, Operator::Srem) } else { (Operator::Udiv, Operator::Urem) };
    let result =
        a.binary(if matches!(op.lane, ElementwiseOp::Sdiv | ElementwiseOp::Udiv) { quotient } else { remainder }, &b);
    (result, op.has_flag(Flags::EXACT) & !a.binary(remainder, &b).is_zero())
}

fn apply_shift(op: ElementwiseInvocation, a: &Term, amount: &Term) -> (Term, Term) {
    let operator = [(ElementwiseOp::Shl, Operator::Shl), (ElementwiseOp::Lshr, Operator::Lshr)]
        .into_iter()
        .find(|spec| spec.0 == op.lane)
        .map_or(Operator::Ashr, |spec| spec.1);
    let result = a.binary(operator, amount);
    let inverse_shifts = [(Flags::NUW, Operator::Lshr), (Flags::NSW, Operator::Ashr), (Flags::EXACT, Operator::Shl)];
    let loses_bits = inverse_shifts
        .into_iter()
        .filter(|(flag, _)| op.descriptor.flags.contains(*flag))
        .map(|(_, inverse)| !result.binary(inverse, amount).equals(a));
    let poison = Term::any(loses_bits) | a.constant_like(a.width() - 1).less(amount, false);
    (result, poison)
}

/// Counts the zeros that follow the last set bit in `bits`. The result has the width of `operand`.
fn count_zeros_after_last_set_bit(bits: impl Iterator<Item = Term>, operand: &Term) -> Term {
    bits.zip((0..operand.width()).rev()).fold(operand.constant_like(operand.width()), |count, (bit, zero_count)| {
        bit.select(&operand.constant_like(zero_count), &count)
    })
}

fn reverse_chunks(a: &Term, chunk_bits: u32) -> Term {
    (1..a.width() / chunk_bits)
        .fold(a.extract(0, chunk_bits), |high, index| high.concat(&a.extract(index * chunk_bits, chunk_bits)))
}

fn apply_comparison(predicate: &str, a: &Term, b: &Term) -> Term {
    let is_signed = predicate.starts_with('s');
    match predicate.trim_start_matches(['s', 'u']) {
        "eq" => a.equals(b),
        "ne" => !a.equals(b),
        "lt" => a.less(b, is_signed),
        "gt" => b.less(a, is_signed),
        "le" => !b.less(a, is_signed),
        _ => !a.less(b, is_signed),
    }
}
