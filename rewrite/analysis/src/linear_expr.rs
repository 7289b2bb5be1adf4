//! Loop-invariant integers as linear combinations of atoms.

use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::Value;
use smallvec::SmallVec;

/// A non-linear or opaque subexpression.
#[derive(Clone, PartialEq, Debug)]
pub(crate) enum Atom {
    /// An integer, or the address of a pointer.
    Value(Value),
    Vscale,
    /// `zext`, `sext`, `trunc` or `freeze`.
    Unary(ElementwiseOp, Arc<LinearExpr>),
    /// `mul`, `udiv`, a minimum or a maximum.
    Binary(ElementwiseOp, Arc<[LinearExpr; 2]>),
}

/// An atom and its nonzero coefficient.
pub(crate) type Term = (Atom, i64);

/// A constant plus multiples of atoms, modulo `2^bit_width`.
#[derive(Clone, Debug)]
pub struct LinearExpr {
    pub(crate) bit_width: u32,
    pub(crate) constant: i64,
    /// `None` for a constant. Most operations change only the constant, and share this list.
    terms: Option<Arc<[Term]>>,
}

/// The condition that the first expression is at most the second, unsigned.
#[derive(Clone, PartialEq, Debug)]
pub struct Check(pub LinearExpr, pub LinearExpr);

#[inline]
fn sign_extend(number: i64, bit_width: u32) -> i64 {
    number << (64 - bit_width) >> (64 - bit_width)
}

/// The mask of the low `bit_width` bits.
pub(crate) fn get_low_mask(bit_width: u32) -> u64 {
    u64::MAX.checked_shr(64 - bit_width).unwrap_or(0)
}

/// The minimum and maximum integer of `bit_width` bits.
pub(crate) fn get_full_range(bit_width: u32, is_signed: bool) -> (i128, i128) {
    let min = if is_signed { -(1 << (bit_width - 1)) } else { 0 };
    (min, min + i128::from(get_low_mask(bit_width)))
}

impl PartialEq for LinearExpr {
    #[inline]
    fn eq(&self, other: &LinearExpr) -> bool {
        self.bit_width == other.bit_width && self.constant == other.constant && self.has_same_terms(other)
    }
}

impl LinearExpr {
    #[inline]
    pub(crate) fn from_constant(bit_width: u32, constant: i64) -> LinearExpr {
        LinearExpr { bit_width, constant: sign_extend(constant, bit_width), terms: None }
    }

    pub(crate) fn from_atom(bit_width: u32, atom: Atom) -> LinearExpr {
        LinearExpr { bit_width, constant: 0, terms: Some(Arc::new([(atom, sign_extend(1, bit_width))])) }
    }

    /// The constant `constant` with the bit width of `self`.
    #[inline]
    pub(crate) fn create_constant(&self, constant: i64) -> LinearExpr {
        LinearExpr::from_constant(self.bit_width, constant)
    }

    #[inline]
    pub(crate) fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or(&[])
    }

    /// Its signed value, if it is a constant.
    #[inline]
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    fn as_unsigned_constant(&self) -> Option<u64> {
        self.as_constant().map(|constant| constant as u64 & get_low_mask(self.bit_width))
    }

    pub(crate) fn as_atom(&self) -> Option<&Atom> {
        if let ([(atom, 1)], 0) = (self.terms(), self.constant) { Some(atom) } else { None }
    }

    #[inline]
    fn has_same_terms(&self, other: &LinearExpr) -> bool {
        let (terms, other_terms) = (self.terms(), other.terms());
        terms.len() == other_terms.len() && terms.iter().all(|term| other_terms.contains(term))
    }

    /// `self - other`, if that is a constant.
    pub(crate) fn get_distance_from(&self, other: &LinearExpr) -> Option<i64> {
        self.has_same_terms(other).then(|| sign_extend(self.constant.wrapping_sub(other.constant), self.bit_width))
    }

    /// The number of nodes in its expression tree.
    pub(crate) fn count_nodes(&self) -> usize {
        let mut node_count = 1;
        for (atom, _) in self.terms() {
            node_count += 1 + atom.operands().iter().map(LinearExpr::count_nodes).sum::<usize>();
        }
        node_count
    }

    pub(crate) fn uses_value(&self, value: Value) -> bool {
        self.uses_any_value(&|other| other == value)
    }

    pub(crate) fn uses_any_value(&self, predicate: &dyn Fn(Value) -> bool) -> bool {
        self.terms().iter().any(|(atom, _)| match *atom {
            Atom::Value(value) => predicate(value),
            _ => atom.operands().iter().any(|operand| operand.uses_any_value(predicate)),
        })
    }

    /// Truncates or extends it to `bit_width` bits.
    #[inline]
    pub(crate) fn resize(&self, bit_width: u32, is_signed: bool) -> LinearExpr {
        match self.as_unsigned_constant() {
            Some(unsigned) => {
                LinearExpr::from_constant(bit_width, if is_signed { self.constant } else { unsigned as i64 })
            }
            None if bit_width == self.bit_width => self.clone(),
            None => self.resize_terms(bit_width, is_signed),
        }
    }

    fn resize_terms(&self, bit_width: u32, is_signed: bool) -> LinearExpr {
        let create_cast =
            |kind, operand: LinearExpr| LinearExpr::from_atom(bit_width, Atom::Unary(kind, Arc::new(operand)));
        if bit_width < self.bit_width {
            let truncate = |atom: &Atom| match atom {
                Atom::Unary(kind @ (ElementwiseOp::Zext | ElementwiseOp::Sext | ElementwiseOp::Trunc), operand) => {
                    operand.resize(bit_width, *kind == ElementwiseOp::Sext)
                }
                _ => create_cast(ElementwiseOp::Trunc, LinearExpr::from_atom(self.bit_width, atom.clone())),
            };
            let constant = LinearExpr::from_constant(bit_width, self.constant);
            return self
                .terms()
                .iter()
                .fold(constant, |sum, (atom, coefficient)| &sum + &(&truncate(atom) * *coefficient));
        }
        match self.as_atom() {
            Some(Atom::Unary(ElementwiseOp::Zext, operand)) => operand.resize(bit_width, false),
            Some(Atom::Unary(ElementwiseOp::Sext, operand)) if is_signed => operand.resize(bit_width, true),
            _ => create_cast(if is_signed { ElementwiseOp::Sext } else { ElementwiseOp::Zext }, self.clone()),
        }
    }

    pub(crate) fn freeze(&self) -> LinearExpr {
        match self.terms {
            None => self.clone(),
            Some(_) => {
                LinearExpr::from_atom(self.bit_width, Atom::Unary(ElementwiseOp::Freeze, Arc::new(self.clone())))
            }
        }
    }

    /// Applies `kind`, which is `mul`, `udiv`, a minimum or a maximum, to `self` and `other`. A divisor must not be zero.
    pub(crate) fn apply_binary(&self, kind: ElementwiseOp, other: &LinearExpr) -> LinearExpr {
        match (kind, self.as_unsigned_constant(), other.as_unsigned_constant()) {
            (ElementwiseOp::Udiv, _, Some(1)) | (ElementwiseOp::Umax, _, Some(0)) => self.clone(),
            (ElementwiseOp::Udiv, Some(lhs), Some(rhs)) => self.create_constant((lhs / rhs) as i64),
            (ElementwiseOp::Umin, Some(lhs), Some(rhs)) => self.create_constant(lhs.min(rhs) as i64),
            (ElementwiseOp::Umax, Some(lhs), Some(rhs)) => self.create_constant(lhs.max(rhs) as i64),
            (ElementwiseOp::Smin, Some(_), Some(_)) => self.create_constant(self.constant.min(other.constant)),
            (ElementwiseOp::Smax, Some(_), Some(_)) => self.create_constant(self.constant.max(other.constant)),
            _ => LinearExpr::from_atom(self.bit_width, Atom::Binary(kind, Arc::new([self.clone(), other.clone()]))),
        }
    }

    /// `self + other * scale`. The terms of `self` come first.
    fn add_scaled(&self, other: &LinearExpr, scale: i64) -> LinearExpr {
        let bit_width = self.bit_width;
        let multiply_add = |sum: i64, number: i64| sign_extend(sum.wrapping_add(number.wrapping_mul(scale)), bit_width);
        let constant = multiply_add(self.constant, other.constant);
        let terms = match (&self.terms, &other.terms) {
            (terms, None) => terms.clone(),
            (None, terms) if scale == 1 => terms.clone(),
            _ => {
                let mut terms = SmallVec::<Term, 4>::new();
                self.terms().iter().for_each(|term| terms.push(term.clone()));
                for (atom, coefficient) in other.terms() {
                    match terms.iter_mut().find(|(existing, _)| existing == atom) {
                        Some((_, sum)) => *sum = multiply_add(*sum, *coefficient),
                        None => terms.push((atom.clone(), multiply_add(0, *coefficient))),
                    }
                }
                terms.retain(|&(_, coefficient)| coefficient != 0);
                (!terms.is_empty()).then(|| Arc::from(&terms[..]))
            }
        };
        LinearExpr { bit_width, constant, terms }
    }
}

impl Atom {
    fn operands(&self) -> &[LinearExpr] {
        match self {
            Atom::Value(_) | Atom::Vscale => &[],
            Atom::Unary(_, operand) => std::slice::from_ref(operand),
            Atom::Binary(_, operands) => &operands[..],
        }
    }
}

impl Add for &LinearExpr {
    type Output = LinearExpr;

    #[inline]
    fn add(self, other: &LinearExpr) -> LinearExpr {
        other.as_constant().map_or_else(|| self.add_scaled(other, 1), |constant| self + constant)
    }
}

impl Add<i64> for &LinearExpr {
    type Output = LinearExpr;

    #[inline]
    fn add(self, number: i64) -> LinearExpr {
        LinearExpr { constant: sign_extend(self.constant.wrapping_add(number), self.bit_width), ..self.clone() }
    }
}

impl Mul<i64> for &LinearExpr {
    type Output = LinearExpr;

    #[inline]
    fn mul(self, scale: i64) -> LinearExpr {
        match self.as_constant() {
            Some(constant) => self.create_constant(constant.wrapping_mul(scale)),
            None => self.create_constant(0).add_scaled(self, scale),
        }
    }
}

impl Mul for &LinearExpr {
    type Output = LinearExpr;

    /// Distributes over the terms of `self`, so that `(i + 1) * n` and `i * n` differ by `n`.
    fn mul(self, other: &LinearExpr) -> LinearExpr {
        if let Some(scale) = other.as_constant() {
            return self * scale;
        }
        self.terms().iter().fold(other * self.constant, |sum, (atom, coefficient)| {
            let product = LinearExpr::from_atom(self.bit_width, atom.clone()).apply_binary(ElementwiseOp::Mul, other);
            &sum + &(&product * *coefficient)
        })
    }
}

impl Neg for &LinearExpr {
    type Output = LinearExpr;

    fn neg(self) -> LinearExpr {
        self * -1
    }
}

impl Sub for &LinearExpr {
    type Output = LinearExpr;

    fn sub(self, other: &LinearExpr) -> LinearExpr {
        self.add_scaled(other, -1)
    }
}
