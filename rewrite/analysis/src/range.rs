//! Value ranges of linear expressions.

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{Op, Value};

use crate::linear_expr::{Atom, Term, get_full_range};
use crate::scalar_evolution::ScalarEvolution;
use crate::{AddRec, AnalysisContext, Check, LinearExpr};

impl AnalysisContext<'_> {
    /// The unsigned minimum and maximum of `value` in the loop `scope`, if it is an integer of at most 64 bits.
    pub fn get_unsigned_range(&self, value: Value, scope: Op) -> Option<(u64, u64)> {
        let known = self.compute_bit_info(value)?;
        let invariant = ScalarEvolution::new(*self, scope).get_unconditional(value).filter(AddRec::is_invariant);
        let (min, max) =
            invariant.map_or((0, i128::MAX), |add_rec| self.get_range(&add_rec.get_start_address(), false));
        Some((min.max(known.ones.into()) as u64, max.min(known.max.into()) as u64))
    }

    /// The minimum and maximum of `expr`.
    pub(crate) fn get_range(&self, expr: &LinearExpr, is_signed: bool) -> (i128, i128) {
        let add_term = |(low, high): (i128, i128), (atom, coefficient): &Term| {
            let ((min, max), coefficient) = (self.get_atom_range(atom, expr.bit_width), i128::from(*coefficient));
            let (first, second) = (min.checked_mul(coefficient)?, max.checked_mul(coefficient)?);
            Some((low.checked_add(first.min(second))?, high.checked_add(first.max(second))?))
        };
        let (min, max) = get_full_range(expr.bit_width, is_signed);
        let wrap = |(low, high): (i128, i128)| {
            let start = (low.checked_sub(min)? & (max - min)) + min;
            Some((start, start.checked_add(high.checked_sub(low)?)?)).filter(|&(_, end)| end <= max)
        };
        let constant = i128::from(expr.constant);
        expr.terms().iter().try_fold((constant, constant), add_term).and_then(wrap).unwrap_or((min, max))
    }

    /// An interval that contains an integer congruent to `atom` modulo `2^bit_width`.
    fn get_atom_range(&self, atom: &Atom, bit_width: u32) -> (i128, i128) {
        let full_range = get_full_range(bit_width, false);
        match atom {
            Atom::Value(value) => {
                self.compute_bit_info(*value).map_or(full_range, |known| (known.ones.into(), known.max.into()))
            }
            Atom::Vscale | Atom::Unary(ElementwiseOp::Freeze, _) | Atom::Binary(ElementwiseOp::Mul, _) => full_range,
            Atom::Unary(kind, operand) => self.get_range(operand, *kind == ElementwiseOp::Sext),
            Atom::Binary(kind, operands) => {
                let is_signed = matches!(kind, ElementwiseOp::Smin | ElementwiseOp::Smax);
                let [lhs, rhs] = operands.each_ref().map(|operand| self.get_range(operand, is_signed));
                match kind {
                    ElementwiseOp::Udiv => (lhs.0 / rhs.1.max(1), lhs.1 / rhs.0.max(1)),
                    ElementwiseOp::Umin | ElementwiseOp::Smin => (lhs.0.min(rhs.0), lhs.1.min(rhs.1)),
                    _ => (lhs.0.max(rhs.0), lhs.1.max(rhs.1)),
                }
            }
        }
    }

    /// The number of low bits of `expr` that are known to be zero.
    pub(crate) fn count_trailing_zeros(&self, expr: &LinearExpr) -> u32 {
        let count_in_atom = |atom: &Atom| match atom {
            Atom::Value(value) => self.compute_bit_info(*value).map_or(0, |known| known.trailing_zeros()),
            Atom::Unary(ElementwiseOp::Zext | ElementwiseOp::Sext | ElementwiseOp::Trunc, operand) => {
                self.count_trailing_zeros(operand)
            }
            _ => 0,
        };
        let counts = expr.terms().iter().map(|(atom, coefficient)| count_in_atom(atom) + coefficient.trailing_zeros());
        counts.fold(expr.constant.trailing_zeros(), u32::min).min(expr.bit_width)
    }

    /// The result of `check`, if it is known at compile time.
    pub(crate) fn evaluate_check(&self, Check(lhs, rhs): &Check) -> Option<bool> {
        let ((lhs_min, lhs_max), (rhs_min, rhs_max)) = (self.get_range(lhs, false), self.get_range(rhs, false));
        (lhs_max <= rhs_min || lhs == rhs).then_some(true).or((lhs_min > rhs_max).then_some(false))
    }
}
