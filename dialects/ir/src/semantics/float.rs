//! Floating-point arithmetic on terms, for formats of up to 64 bits. Arithmetic yields the canonical quiet
//! NaN, which [`FloatOp::ReplaceNan`] then makes nondeterministic.

use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, Round};

use super::{Operator, Term};
use crate::FloatKind;

/// A rounding mode for rounding to an integral value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Rounding {
    /// To nearest, ties to even.
    Even,
    /// To nearest, ties away from zero.
    Away,
    /// Toward positive infinity.
    Up,
    /// Toward negative infinity.
    Down,
    /// Toward zero.
    Zero,
}

/// An operation on floats of one format. Results round to nearest, ties to even.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[allow(missing_docs, reason = "the names are IEEE 754's")]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    /// C's `fmod`.
    Rem,
    Fma,
    Sqrt,
    Round(Rounding),
    /// Converts to this format.
    Convert(FloatKind),
    /// Converts from an integer. The field is its signedness.
    FromInt(bool),
    /// Converts an integral value to an integer of this signedness. The result is unspecified on overflow.
    ToInt(bool),
    /// Whether an integral value is in range for an integer of this signedness and width.
    FitsInt(bool, u32),
    /// The first argument, or the second, which is a NaN, if the first is a NaN.
    ReplaceNan,
    /// The first argument, with its sign flipped if it is a zero and the second argument is true.
    FlipZero,
}

impl FloatKind {
    /// Returns the number of trailing significand bits, for a format of up to 64 bits.
    pub fn fraction_bits(self) -> Option<u32> {
        [(FloatKind::F16, 10), (FloatKind::BF16, 7), (FloatKind::F32, 23), (FloatKind::F64, 52)]
            .into_iter()
            .find(|row| row.0 == self)
            .map(|row| row.1)
    }
}

impl Term {
    /// Applies `op` in the format `kind`, for a result of `width` bits.
    pub fn float(op: FloatOp, kind: FloatKind, width: u32, arguments: &[&Term]) -> Term {
        let constant = match kind {
            _ if matches!(op, FloatOp::ReplaceNan | FloatOp::FlipZero) => {
                arguments[0].as_concrete().map(|_| expand_choice(op, kind, arguments[0], arguments[1]))
            }
            FloatKind::F16 => fold::<Half>(op, kind, width, arguments),
            FloatKind::BF16 => fold::<BFloat>(op, kind, width, arguments),
            FloatKind::F32 => fold::<Single>(op, kind, width, arguments),
            FloatKind::F64 => fold::<Double>(op, kind, width, arguments),
            _ => None,
        };
        constant.unwrap_or_else(|| {
            let mut arguments: Vec<Term> = arguments.iter().copied().cloned().collect();
            if matches!(op, FloatOp::Add | FloatOp::Mul | FloatOp::Fma) {
                arguments[..2].sort_by_key(|term| term.as_node().map(|node| node.fingerprint));
            }
            Term::node(width, Operator::Float(op, kind), arguments)
        })
    }

    /// Returns the first argument if the root operator is `op`, and otherwise the term itself.
    pub fn strip_float_choice(&self, op: FloatOp) -> &Term {
        match self.as_node() {
            Some(node) if matches!(node.operator, Operator::Float(root, _) if root == op) => &node.arguments[0],
            _ => self,
        }
    }

    /// Rewrites a root [`FloatOp::ReplaceNan`] or [`FloatOp::FlipZero`] into bit-vector operations.
    pub fn expand_float_choice(&self) -> Option<Term> {
        let node = self.as_node()?;
        let Operator::Float(op @ (FloatOp::ReplaceNan | FloatOp::FlipZero), kind) = node.operator else { return None };
        Some(expand_choice(op, kind, &node.arguments[0], &node.arguments[1]))
    }

    /// Returns all bits but the sign bit.
    pub fn magnitude(&self) -> Term {
        self.extract(0, self.width() - 1)
    }

    /// Whether the term is a NaN in the format `kind`.
    pub fn is_nan(&self, kind: FloatKind) -> Term {
        let magnitude = self.strip_float_choice(FloatOp::ReplaceNan).strip_float_choice(FloatOp::FlipZero).magnitude();
        magnitude.constant_like(-1i128 << kind.fraction_bits().unwrap_or(0)).less(&magnitude, false)
    }
}

fn expand_choice(op: FloatOp, kind: FloatKind, value: &Term, choice: &Term) -> Term {
    if op == FloatOp::ReplaceNan {
        value.is_nan(kind).select(choice, value)
    } else {
        (value.sign() ^ choice & value.magnitude().is_zero()).concat(&value.magnitude())
    }
}

fn fold<F: Float>(op: FloatOp, kind: FloatKind, width: u32, arguments: &[&Term]) -> Option<Term> {
    let get_operand = |index: usize| arguments[index].as_concrete()?.to_u128().map(F::from_bits);
    let encode_double = |kind: FloatKind, value: f64| {
        Term::new(width, kind.encode(if value.is_nan() { f64::NAN.abs() } else { value }).0)
    };
    let to_double = || get_operand(0).map(|value| kind.decode(value.to_bits()).unwrap_or(f64::NAN));
    let to_integer = || to_double().map(BigInt::from_f64);
    let result = match op {
        FloatOp::Add => get_operand(0)? + get_operand(1)?,
        FloatOp::Sub => get_operand(0)? - get_operand(1)?,
        FloatOp::Mul => get_operand(0)? * get_operand(1)?,
        FloatOp::Div => get_operand(0)? / get_operand(1)?,
        FloatOp::Rem => get_operand(0)?.c_fmod(get_operand(1)?),
        FloatOp::Fma => get_operand(0)?.mul_add(get_operand(1)?, get_operand(2)?),
        // An `f64` has more than twice the precision of the narrower formats, so double rounding of `sqrt` is exact.
        FloatOp::Sqrt => return Some(encode_double(kind, to_double()?.sqrt())),
        FloatOp::Convert(to) => return Some(encode_double(to, to_double()?)),
        FloatOp::Round(rounding) => get_operand(0)?.round_to_integral(match rounding {
            Rounding::Even => Round::NearestTiesToEven,
            Rounding::Away => Round::NearestTiesToAway,
            Rounding::Up => Round::TowardPositive,
            Rounding::Down => Round::TowardNegative,
            Rounding::Zero => Round::TowardZero,
        }),
        FloatOp::ReplaceNan | FloatOp::FlipZero => return None,
        FloatOp::FromInt(true) => F::from_i128(arguments[0].to_signed()?.to_i128()?),
        FloatOp::FromInt(false) => F::from_u128(arguments[0].as_concrete()?.to_u128()?),
        FloatOp::ToInt(_) => return Some(Term::signed(width, to_integer()?.unwrap_or_default())),
        FloatOp::FitsInt(is_signed, width) => {
            let limit = BigInt::from(1) << (width - u32::from(is_signed));
            let range = if is_signed { -&limit } else { BigInt::ZERO }..limit;
            return Some(Term::bool(to_integer()?.is_some_and(|value| range.contains(&value))));
        }
    };
    Some(Term::new(width, if result.value.is_nan() { F::NAN } else { result.value }.to_bits()))
}
