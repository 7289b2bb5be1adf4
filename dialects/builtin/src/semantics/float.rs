//! The semantics of floating-point elementwise ops. They use bit-vector operations where possible, so that the solver
//! needs floating-point theory only for arithmetic. Of the fast-math flags, `nnan`, `ninf` and `nsz` are modelled.

use lanefold_ir::semantics::{Choice, ChoiceKind, ExecutionState, FloatOp, Rounding, ScalarValue, Term};
use lanefold_ir::{Flags, FloatKind, Type, TypeKind};
use smallvec::SmallVec;

use super::{ElementwiseInvocation, Evaluated};
use crate::ElementwiseOp;
use crate::elementwise::FLOAT_PREDICATES;

/// A floating-point bit pattern, with its format.
#[derive(Clone, Copy)]
struct FloatBits<'a>(&'a Term, FloatKind);

/// Returns the format of `ty`, if it is a float of at most 64 bits.
fn get_float_format(ty: Type) -> Option<FloatKind> {
    if let TypeKind::Float(kind) = *ty.kind() { kind.fraction_bits().map(|_| kind) } else { None }
}

impl FloatBits<'_> {
    fn fraction_bits(self) -> u32 {
        self.1.fraction_bits().unwrap_or(1)
    }

    fn magnitude(self) -> Term {
        self.0.magnitude()
    }

    fn infinity(self) -> Term {
        Term::signed(self.0.width() - 1, -1i128 << self.fraction_bits())
    }

    fn is_nan(self) -> Term {
        self.0.is_nan(self.1)
    }

    fn is_quiet(self) -> Term {
        self.0.extract(self.fraction_bits() - 1, 1)
    }

    fn is_signaling_nan(self) -> Term {
        self.is_nan() & !self.is_quiet()
    }

    fn is_infinite(self) -> Term {
        self.infinity().equals(&strip_choices(self.0).magnitude())
    }

    fn quiet_nan(self) -> Term {
        Term::new(self.0.width(), self.1.encode(f64::NAN.abs()).0)
    }

    /// Returns the NaN with the sign and the payload of `self`. It is quiet unless `may_signal`.
    fn to_nan(self, may_signal: &Term) -> Term {
        let payload = self.0.extract(0, self.fraction_bits() - 1);
        let exponent = Term::signed(self.0.width() - 1 - self.fraction_bits(), -1);
        let is_quiet = self.is_quiet() | !may_signal | payload.is_zero();
        self.0.sign().concat(&exponent.concat(&is_quiet).concat(&payload))
    }

    /// Whether `self` is less than `other`, with -0 ordered before +0.
    fn is_less_than(self, other: Self) -> Term {
        let to_ordering_key =
            |bits: Self| bits.0.sign().concat(&bits.0.sign().select(&!bits.magnitude(), &bits.magnitude()));
        to_ordering_key(self).less(&to_ordering_key(other), true)
    }

    /// Returns the condition for each of LLVM's ten floating-point classes, in the bit order of `is.fpclass`.
    fn classes(self) -> [Term; 10] {
        let (magnitude, negative, is_quiet) = (self.magnitude(), self.0.sign(), self.is_quiet());
        let is_below_normal = magnitude.less(&magnitude.constant_like(1u64 << self.fraction_bits()), false);
        let magnitude_classes = [
            self.is_infinite(),
            !&is_below_normal & magnitude.less(&self.infinity(), false),
            is_below_normal & !magnitude.is_zero(),
            magnitude.is_zero(),
        ];
        std::array::from_fn(|class| match class {
            0 => self.is_nan() & !&is_quiet,
            1 => self.is_nan() & &is_quiet,
            2..6 => &negative & &magnitude_classes[class - 2],
            _ => !&negative & &magnitude_classes[9 - class],
        })
    }
}

/// Returns `bits` up to the bits of a NaN and the sign of a zero.
fn strip_choices(bits: &Term) -> &Term {
    bits.strip_float_choice(FloatOp::ReplaceNan).strip_float_choice(FloatOp::FlipZero)
}

/// Whether `bits`, of type `ty`, is a signaling NaN. False if `ty` is not a floating-point type.
pub fn is_signaling_nan(ty: Type, bits: &Term) -> Term {
    get_float_format(ty).map_or(Term::bool(false), |kind| FloatBits(bits, kind).is_signaling_nan())
}

/// Returns `bits`, of type `ty`, with a nondeterministic sign if it is a zero and `flags` has `nsz`.
pub fn choose_zero_sign(state: &mut ExecutionState, flags: Flags, ty: Type, bits: Term) -> Term {
    let Some(kind) = get_float_format(ty).filter(|_| flags.contains(Flags::NSZ)) else { return bits };
    let flip = state
        .choose_bits(Choice { width: 1, ..Choice::replacing(&bits, ChoiceKind::Float, bits.magnitude().is_zero()) });
    Term::float(FloatOp::FlipZero, kind, bits.width(), &[&bits, &flip])
}

/// Returns the result `bits` of a math op, with the nondeterminism that LangRef allows. A NaN has any sign and payload,
/// and is quiet unless `may_signal`.
pub fn choose_result(
    state: &mut ExecutionState,
    op: ElementwiseInvocation,
    bits: Term,
    may_signal: impl FnOnce() -> Term,
) -> Term {
    let Some(kind) = get_float_format(op.to) else { return bits };
    let (is_nan, signed) = (bits.is_nan(kind), choose_zero_sign(state, op.descriptor.flags, op.to, bits.clone()));
    if is_nan.to_bool() == Some(false) {
        return signed;
    }
    let choice = state.choose_bits(Choice::replacing(&bits, ChoiceKind::Float, is_nan));
    Term::float(FloatOp::ReplaceNan, kind, bits.width(), &[&signed, &FloatBits(&choice, kind).to_nan(&may_signal())])
}

/// Whether `bits`, of type `ty`, violates the `nnan` or `ninf` in `flags`.
pub fn violates_fast_math_flags(flags: Flags, ty: Type, bits: &Term) -> Term {
    let Some(kind) = get_float_format(ty).filter(|_| flags.intersects(Flags::NNAN | Flags::NINF)) else {
        return Term::bool(false);
    };
    Term::bool(flags.contains(Flags::NNAN)) & FloatBits(bits, kind).is_nan()
        | Term::bool(flags.contains(Flags::NINF)) & FloatBits(bits, kind).is_infinite()
}

/// Evaluates `op` on `operands`. The caller propagates operand poison.
pub fn apply(
    state: &mut ExecutionState,
    op: ElementwiseInvocation,
    operands: &[&ScalarValue],
) -> Evaluated<ScalarValue> {
    use ElementwiseOp::*;
    let (flags, is_bitwise) = (op.descriptor.flags, matches!(op.lane, Fneg | Fabs | Copysign | IsFpclass));
    // Only a divisor's or a sign operand's zero sign can reach a result that is not a zero.
    let reads_zero_sign = |index: usize| index == 1 && matches!(op.lane, Fdiv | Copysign);
    let simplify_operand = |(index, operand): (usize, &&ScalarValue)| {
        let bits = if is_bitwise { &operand.bits } else { operand.bits.strip_float_choice(FloatOp::ReplaceNan) };
        match op.lane {
            _ if reads_zero_sign(index) => choose_zero_sign(state, flags, op.from, bits.clone()),
            _ if flags.contains(Flags::NSZ) || op.lane == Fcmp => bits.strip_float_choice(FloatOp::FlipZero).clone(),
            _ => bits.clone(),
        }
    };
    let terms: SmallVec<Term, 3> = operands.iter().enumerate().map(simplify_operand).collect();
    let ScalarValue { mut bits, poison, .. } = compute_result(state, op, &terms.iter().collect::<SmallVec<_, 3>>())?;
    let may_signal = || Term::any(operands.iter().map(|operand| is_signaling_nan(op.from, &operand.bits)));
    if let (Minnum | Maxnum, Some(kind)) = (op.lane, get_float_format(op.to)) {
        // A signaling operand yields a NaN, unless the op treats it as quiet.
        let is_signaling = may_signal();
        let yields_nan =
            state.choose_bits(Choice { width: 1, ..Choice::replacing(&bits, ChoiceKind::Float, is_signaling.clone()) });
        bits = (is_signaling & yields_nan).select(&FloatBits(&bits, kind).quiet_nan(), &bits);
    }
    Ok(ScalarValue::new(
        if is_bitwise {
            choose_zero_sign(state, flags, op.to, bits)
        } else {
            choose_result(state, op, bits, may_signal)
        },
        poison,
    ))
}

/// Evaluates `op` on `terms` with the IEEE 754 default for a NaN and for the sign of a zero.
pub fn compute_result(
    state: &mut ExecutionState,
    op: ElementwiseInvocation,
    terms: &[&Term],
) -> Evaluated<ScalarValue> {
    let is_supported =
        [op.from, op.to].iter().all(|&ty| get_float_format(ty).is_some() || !ty.is(lanefold_ir::TypeClasses::FLOAT));
    let kind = get_float_format(op.from)
        .or(get_float_format(op.to))
        .filter(|_| is_supported)
        .ok_or("floats of more than 64 bits are not supported")?;
    let width = state.width(op.to)?;
    let (a, b) = (FloatBits(terms[0], kind), FloatBits(terms[terms.len().min(2) - 1], kind));
    let build_arithmetic = |float_op| Term::float(float_op, kind, width, terms);
    let to_int = |rounding, is_signed| {
        let integral = Term::float(FloatOp::Round(rounding), kind, kind.bits(), terms);
        ScalarValue::new(
            Term::float(FloatOp::ToInt(is_signed), kind, width, &[&integral]),
            !Term::float(FloatOp::FitsInt(is_signed, width), kind, 1, &[&integral]),
        )
    };
    let select_min_or_max = |is_min: bool| if is_min { a.is_less_than(b) } else { b.is_less_than(a) }.select(a.0, b.0);
    Ok(ScalarValue::from(match op.lane {
        ElementwiseOp::Fadd => build_arithmetic(FloatOp::Add),
        ElementwiseOp::Fsub => build_arithmetic(FloatOp::Sub),
        ElementwiseOp::Fmul => build_arithmetic(FloatOp::Mul),
        ElementwiseOp::Fdiv => build_arithmetic(FloatOp::Div),
        ElementwiseOp::Frem => build_arithmetic(FloatOp::Rem),
        ElementwiseOp::Sqrt => build_arithmetic(FloatOp::Sqrt),
        ElementwiseOp::Fma => build_arithmetic(FloatOp::Fma),
        ElementwiseOp::Fmuladd => {
            let product = Term::float(FloatOp::Mul, kind, width, &terms[..2]);
            let fused = build_arithmetic(FloatOp::Fma);
            let is_fused = state.choose_bits(Choice { key: Some(fused.clone()), ..Choice::of_width(1) });
            is_fused.select(&fused, &Term::float(FloatOp::Add, kind, width, &[&product, terms[2]]))
        }
        ElementwiseOp::Ceil => build_arithmetic(FloatOp::Round(Rounding::Up)),
        ElementwiseOp::Floor => build_arithmetic(FloatOp::Round(Rounding::Down)),
        ElementwiseOp::Round => build_arithmetic(FloatOp::Round(Rounding::Away)),
        ElementwiseOp::Roundtozero => build_arithmetic(FloatOp::Round(Rounding::Zero)),
        ElementwiseOp::Rint | ElementwiseOp::Nearbyint | ElementwiseOp::Roundeven => {
            build_arithmetic(FloatOp::Round(Rounding::Even))
        }
        ElementwiseOp::Fneg => (!a.0.sign()).concat(&a.magnitude()),
        ElementwiseOp::Fabs => Term::bool(false).concat(&a.magnitude()),
        ElementwiseOp::Copysign => b.0.sign().concat(&a.magnitude()),
        ElementwiseOp::Minnum | ElementwiseOp::Maxnum | ElementwiseOp::Minimumnum | ElementwiseOp::Maximumnum => {
            let non_nan_result =
                select_min_or_max(matches!(op.lane, ElementwiseOp::Minnum | ElementwiseOp::Minimumnum));
            a.is_nan().select(b.0, &b.is_nan().select(a.0, &non_nan_result))
        }
        ElementwiseOp::Minimum | ElementwiseOp::Maximum => {
            (a.is_nan() | b.is_nan()).select(&a.quiet_nan(), &select_min_or_max(op.lane == ElementwiseOp::Minimum))
        }
        ElementwiseOp::Fptrunc | ElementwiseOp::Fpext => {
            build_arithmetic(FloatOp::Convert(get_float_format(op.to).unwrap_or(kind)))
        }
        ElementwiseOp::Sitofp | ElementwiseOp::Uitofp => {
            return Ok(ScalarValue::new(
                build_arithmetic(FloatOp::FromInt(op.lane == ElementwiseOp::Sitofp)),
                op.has_flag(Flags::NNEG) & a.0.sign(),
            ));
        }
        ElementwiseOp::Fptosi | ElementwiseOp::Fptoui => {
            return Ok(to_int(Rounding::Zero, op.lane == ElementwiseOp::Fptosi));
        }
        ElementwiseOp::Lrint | ElementwiseOp::Llrint => state.freeze(&to_int(Rounding::Even, true)),
        ElementwiseOp::Fcmp => {
            let case_mask =
                FLOAT_PREDICATES.iter().position(|&word| word == op.descriptor.attrs.values()[0].word()).unwrap_or(0);
            let (unordered, equal) =
                (a.is_nan() | b.is_nan(), a.0.equals(b.0) | a.magnitude().is_zero() & b.magnitude().is_zero());
            let ordered = [equal.clone(), !&equal & b.is_less_than(a), !&equal & a.is_less_than(b)]
                .map(|relation| relation & !&unordered);
            select_cases(case_mask as i64, ordered.into_iter().chain([unordered]))
        }
        ElementwiseOp::IsFpclass => select_cases(op.descriptor.attrs.values()[0].int().unwrap_or(0), a.classes()),
        lane => return Err(format!("`{}` does not apply to floats", lane.name())),
    }))
}

/// Returns the disjunction of the `cases` whose bit is set in `case_mask`.
fn select_cases(case_mask: i64, cases: impl IntoIterator<Item = Term>) -> Term {
    Term::any(
        cases.into_iter().enumerate().filter(|(bit, _)| case_mask >> bit & 1 == 1).map(|(_, condition)| condition),
    )
}
