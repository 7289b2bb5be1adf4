//! Rewrites multiplication, division and floating-point arithmetic into equal terms that still prove the common
//! identities when those operators are left uninterpreted.

use lanefold_ir::FloatKind;
use lanefold_ir::semantics::{FloatOp, Operator, Term};

/// Whether the root of `term` is floating-point or nonlinear arithmetic.
pub fn is_expensive(term: &Term) -> bool {
    use Operator::*;
    term.as_node().is_some_and(|node| match node.operator {
        Float(..) => true,
        Mul => node.arguments[1].as_concrete().is_none(),
        Udiv | Urem | Sdiv | Srem => true,
        _ => false,
    })
}

/// Whether the root of `term` is expensive arithmetic whose first two arguments commute.
pub fn is_commutative(term: &Term) -> bool {
    let commutes =
        |operator| matches!(operator, Operator::Mul | Operator::Float(FloatOp::Add | FloatOp::Mul | FloatOp::Fma, _));
    is_expensive(term) && term.as_node().is_some_and(|node| commutes(node.operator))
}

/// Rewrites a signed division into an unsigned one, which `divide` builds.
fn expose_signs(term: Term, divide: fn(Operator, &Term, &Term) -> Term) -> Term {
    let Some(node) = term.as_node().filter(|node| matches!(node.operator, Operator::Sdiv | Operator::Srem)) else {
        return term;
    };
    let (a, b) = (&node.arguments[0], &node.arguments[1]);
    let negate_if = |condition: &Term, value: &Term| condition.select(&(value.constant_like(0) - value), value);
    let (operator, is_negative) = if node.operator == Operator::Sdiv {
        (Operator::Udiv, a.sign() ^ b.sign())
    } else {
        (Operator::Urem, a.sign())
    };
    negate_if(&is_negative, &divide(operator, &negate_if(&a.sign(), a), &negate_if(&b.sign(), b)))
}

/// Returns a term that equals `term`, and whose root is no signed division.
pub fn remove_signed_division(term: Term) -> Term {
    expose_signs(term, |operator, a, b| a.binary(operator, b))
}

/// Returns a term that equals `term`, and that makes the special cases of its root operator explicit.
pub fn expose_identities(term: Term) -> Term {
    let Some(node) = term.as_node().filter(|_| is_expensive(&term)) else { return term };
    let [a, b] = &node.arguments[..] else { return term };
    match node.operator {
        Operator::Mul => expose_neutral_element(a, b, &a.constant_like(1), &term),
        Operator::Udiv | Operator::Urem => expose_unsigned_division(node.operator, a, b),
        Operator::Float(op @ (FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div), kind) => {
            expose_float(op, kind, a, b)
        }
        _ => expose_signs(term, expose_unsigned_division),
    }
}

/// Returns a term that equals `term`, with the commuting arguments of its root in ascending order.
pub fn order_operands(term: Term) -> Term {
    let Some(node) = term.as_node().filter(|_| is_commutative(&term)) else { return term };
    let (mut arguments, [a, b]) = (node.arguments.clone(), [&node.arguments[0], &node.arguments[1]]);
    (arguments[0], arguments[1]) = (a.less(b, false).select(a, b), a.less(b, false).select(b, a));
    Term::node(term.width(), node.operator, arguments)
}

/// Returns terms that determine the value of a floating-point sum, product or quotient, in a canonical order.
pub fn get_float_key(term: &Term) -> Option<Vec<Term>> {
    let node = term.as_node()?;
    let (Operator::Float(op, _), [a, b]) = (node.operator, &node.arguments[..]) else { return None };
    let (tag, mut operands, sign) = match op {
        FloatOp::Add => (0, [a.clone(), b.clone()], Term::bool(false)),
        FloatOp::Sub => (0, [a.clone(), (!b.sign()).concat(&b.magnitude())], Term::bool(false)),
        FloatOp::Mul | FloatOp::Div => {
            let ([a_sign, b_sign], tag) = ([a, b].map(Term::sign), if op == FloatOp::Mul { 1 } else { 2 });
            let [a_base, b_base] = [&a_sign, &b_sign].map(|sign| sign.as_complement().unwrap_or(sign));
            (
                tag,
                [a.magnitude(), b.magnitude()],
                a_base ^ b_base ^ Term::bool((*a_base == a_sign) != (*b_base == b_sign)),
            )
        }
        _ => return None,
    };
    if op != FloatOp::Div {
        operands.sort_by_key(|operand| operand.as_node().map(|node| node.fingerprint));
    }
    let Operator::Float(_, kind) = node.operator else { return None };
    Some([Term::new(8, 4 * kind as u8 + tag), sign].into_iter().chain(operands).collect())
}

/// Removes a neutral operand of floating-point arithmetic, and the canonicalization of a NaN operand.
pub fn simplify_float(term: Term) -> Term {
    let Some(node) = term.as_node() else { return term };
    let (Operator::Float(op @ (FloatOp::Add | FloatOp::Mul), kind), [a, b]) = (node.operator, &node.arguments[..])
    else {
        return term;
    };
    let [neutral, nan] = [if op == FloatOp::Add { -0.0 } else { 1.0 }, f64::NAN.abs()]
        .map(|value| Term::new(a.width(), kind.encode(value).0));
    let [a, b] = [a, b].map(|operand| match operand.as_select() {
        Some([condition, replacement, value]) if *replacement == nan && *condition == value.is_nan(kind) => value,
        _ => operand,
    });
    match [(a, b), (b, a)].into_iter().find(|(operand, _)| **operand == neutral) {
        Some((_, other)) => other.is_nan(kind).select(&nan, other),
        None => term.with_arguments(vec![a.clone(), b.clone()]),
    }
}

/// Returns `general`, unless one of `a` and `b` is `neutral`.
fn expose_neutral_element(a: &Term, b: &Term, neutral: &Term, general: &Term) -> Term {
    a.equals(neutral).select(b, &b.equals(neutral).select(a, general))
}

fn expose_unsigned_division(operator: Operator, a: &Term, b: &Term) -> Term {
    let (general, [zero, one]) = (a.binary(operator, b), [0, 1].map(|value| a.constant_like(value)));
    if b.as_concrete().is_some() {
        return general;
    }
    if operator == Operator::Udiv {
        let nontrivial = a.less(b, false).select(&zero, &a.equals(b).select(&one, &general));
        return b.is_zero().select(&!&zero, &b.equals(&one).select(a, &nontrivial));
    }
    let below_divisor = general.less(b, false).select(&general, &zero);
    (b.is_zero() | a.less(b, false)).select(a, &a.equals(b).select(&zero, &below_divisor))
}

/// Exposes that all NaN operands are equivalent, the neutral operands, and the rule of signs.
fn expose_float(op: FloatOp, kind: FloatKind, a: &Term, b: &Term) -> Term {
    let [one, nan] = [1.0, f64::NAN.abs()].map(|value| Term::new(a.width(), kind.encode(value).0));
    let apply = |op, a: &Term, b: &Term| Term::float(op, kind, a.width(), &[a, b]);
    let with_sign = |sign: Term, value: &Term| sign.concat(&value.magnitude());
    let result = if matches!(op, FloatOp::Add | FloatOp::Sub) {
        let b = &if op == FloatOp::Sub { with_sign(!b.sign(), b) } else { b.clone() };
        let general = apply(FloatOp::Add, a, b);
        // Adding a zero changes nothing but the sign of another zero.
        let [is_a_zero, is_b_zero] = [a, b].map(|operand| operand.magnitude().is_zero());
        is_a_zero.select(&is_b_zero.select(&(a & b), b), &is_b_zero.select(a, &general))
    } else {
        let [a_magnitude, b_magnitude] = [a, b].map(|operand| with_sign(Term::bool(false), operand));
        let magnitude = match op {
            FloatOp::Mul => {
                expose_neutral_element(&a_magnitude, &b_magnitude, &one, &apply(op, &a_magnitude, &b_magnitude))
            }
            _ => b_magnitude.equals(&one).select(&a_magnitude, &apply(op, &a_magnitude, &b_magnitude)),
        };
        with_sign(a.sign() ^ b.sign(), &magnitude)
    };
    (a.is_nan(kind) | b.is_nan(kind) | result.is_nan(kind)).select(&nan, &result)
}
