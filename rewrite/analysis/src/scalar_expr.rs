//! SCEV expressions in the form from which IR is built.

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{Const, Type, TypeClasses, Value};

use crate::linear_expr::Atom;
use crate::{AddRec, AnalysisContext, Check, LinearExpr};

/// A loop-invariant expression tree. None of its ops has a flag.
#[derive(Clone, PartialEq, Debug)]
pub enum ScalarExpr {
    /// A value of the program, or a constant.
    Value(Value),
    /// `vscale`, as an integer of this type.
    Vscale(Type),
    /// `freeze` of the operand.
    Freeze(Box<ScalarExpr>),
    /// `zext`, `sext`, `trunc` or `ptrtoint` of the operand to the type.
    Cast(ElementwiseOp, Box<ScalarExpr>, Type),
    /// `add`, `sub`, `mul`, `udiv`, a minimum or a maximum.
    Binary(ElementwiseOp, Box<[ScalarExpr; 2]>),
    /// A pointer plus an offset in bytes.
    PointerOffset(Value, Box<ScalarExpr>),
}

fn create_binary(kind: ElementwiseOp, lhs: ScalarExpr, rhs: ScalarExpr) -> ScalarExpr {
    ScalarExpr::Binary(kind, Box::new([lhs, rhs]))
}

impl AnalysisContext<'_> {
    /// Whether `expr` can be computed without casting a non-integral pointer to an integer.
    pub(crate) fn is_expandable(&self, expr: &LinearExpr) -> bool {
        self.layout.non_integral_spaces.is_empty()
            || !expr.uses_any_value(&|value| self.layout.is_non_integral(self.function.ty(value)))
    }

    /// The tree of `expr`: its positive terms, plus its constant, minus its negative terms.
    pub fn expand(&self, expr: &LinearExpr) -> ScalarExpr {
        let ty = Type::int(expr.bit_width);
        let create_constant = |number: i64| ScalarExpr::Value(Const::int(ty, number).into());
        let expand_term = |atom, coefficient: i64| match coefficient {
            1 => self.expand_atom(atom, ty),
            _ => create_binary(ElementwiseOp::Mul, self.expand_atom(atom, ty), create_constant(coefficient)),
        };
        let positive_terms = expr.terms().iter().filter(|term| term.1 > 0);
        let addends = positive_terms.map(|(atom, coefficient)| expand_term(atom, *coefficient));
        let addends = addends.chain((expr.constant != 0).then(|| create_constant(expr.constant)));
        let mut sum = addends
            .reduce(|sum, addend| create_binary(ElementwiseOp::Add, sum, addend))
            .unwrap_or_else(|| create_constant(0));
        for (atom, coefficient) in expr.terms().iter().filter(|term| term.1 < 0) {
            sum = create_binary(ElementwiseOp::Sub, sum, expand_term(atom, coefficient.wrapping_neg()));
        }
        sum
    }

    fn expand_atom(&self, atom: &Atom, ty: Type) -> ScalarExpr {
        match atom {
            Atom::Value(value) if self.function.ty(*value).is(TypeClasses::PTR) => {
                ScalarExpr::Cast(ElementwiseOp::Ptrtoint, Box::new(ScalarExpr::Value(*value)), ty)
            }
            Atom::Value(value) => ScalarExpr::Value(*value),
            Atom::Vscale => ScalarExpr::Vscale(ty),
            Atom::Unary(ElementwiseOp::Freeze, operand) => ScalarExpr::Freeze(Box::new(self.expand(operand))),
            Atom::Unary(kind, operand) => ScalarExpr::Cast(*kind, Box::new(self.expand(operand)), ty),
            Atom::Binary(kind, operands) => create_binary(*kind, self.expand(&operands[0]), self.expand(&operands[1])),
        }
    }

    /// The tree of the value of `add_rec` in the first iteration.
    pub fn expand_start(&self, add_rec: &AddRec) -> ScalarExpr {
        match add_rec.base {
            Some(base) if add_rec.start.as_constant() == Some(0) => ScalarExpr::Value(base),
            Some(base) => ScalarExpr::PointerOffset(base, Box::new(self.expand(&add_rec.start))),
            None => self.expand(&add_rec.start),
        }
    }

    /// The two operands of each distinct check that is not known to pass. One that is known to fail is `true <= false`.
    pub fn expand_checks(&self, checks: &[Check]) -> Vec<[ScalarExpr; 2]> {
        let mut expanded = Vec::new();
        for (index, check) in checks.iter().enumerate() {
            if checks[..index].contains(check) {
                continue;
            }
            match self.evaluate_check(check) {
                Some(true) => {}
                Some(false) => expanded.push([true, false].map(|bit| ScalarExpr::Value(Const::bool(bit).into()))),
                None => expanded.push([self.expand(&check.0), self.expand(&check.1)]),
            }
        }
        expanded
    }
}
