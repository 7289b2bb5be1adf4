//! The operators of terms, and their results on concrete bit vectors: machine words, or big integers above 128 bits.

use num_bigint::{BigInt, BigUint};
use num_traits::{One, ToPrimitive, Zero};

use super::FloatOp;
use crate::FloatKind;

/// The operator of a symbolic node. Division and shifts are total, as in SMT-LIB; comparisons yield one bit.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[allow(missing_docs, reason = "the names are SMT-LIB's")]
pub enum Operator {
    /// The free variable with this id.
    Variable(u32),
    /// The uninterpreted function with this id.
    Function(u32),
    Add,
    Sub,
    Mul,
    Udiv,
    Urem,
    Sdiv,
    Srem,
    And,
    Or,
    Xor,
    Shl,
    Lshr,
    Ashr,
    Eq,
    Ult,
    Slt,
    /// Concatenation, with the first argument in the high bits.
    Concat,
    /// Bit extraction, starting at this bit offset.
    Extract(u32),
    SignExtend,
    Ite,
    Float(FloatOp, FloatKind),
}

/// A concrete bit vector of up to [`Word::BITS`] bits. The bits above its width are zero.
pub type Word = u128;

/// Returns the word whose low `width` bits are set. `width` must be at least 1.
#[inline(always)]
pub fn get_word_mask(width: u32) -> Word {
    Word::MAX >> Word::BITS.saturating_sub(width)
}

/// Returns the two's complement value of the `width` bits of `word`.
#[inline(always)]
pub fn sign_extend_word(word: Word, width: u32) -> i128 {
    (word << (Word::BITS - width)).cast_signed() >> (Word::BITS - width)
}

impl Operator {
    /// Whether the result has one bit, whatever the width of the arguments.
    #[inline(always)]
    pub fn is_comparison(self) -> bool {
        matches!(self, Operator::Eq | Operator::Ult | Operator::Slt)
    }

    /// Applies a binary operator to two words of `width` bits, without truncating the result to its width. Returns
    /// `None` for any other operator.
    #[inline(always)]
    pub fn apply_to_words(self, width: u32, a: Word, b: Word) -> Option<Word> {
        use Operator::*;
        let (to_signed, get_shift_amount) = (|word| sign_extend_word(word, width), || b.min(width.into()) as u32);
        Some(match self {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Udiv => a.checked_div(b).unwrap_or(Word::MAX),
            Urem => a.checked_rem(b).unwrap_or(a),
            Sdiv if b == 0 && to_signed(a) < 0 => 1,
            Sdiv if b == 0 => Word::MAX,
            Sdiv => to_signed(a).wrapping_div(to_signed(b)).cast_unsigned(),
            Srem if b == 0 => a,
            Srem => to_signed(a).wrapping_rem(to_signed(b)).cast_unsigned(),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl => a.unbounded_shl(get_shift_amount()),
            Lshr => a.unbounded_shr(get_shift_amount()),
            Ashr => to_signed(a).unbounded_shr(get_shift_amount()).cast_unsigned(),
            Eq => (a == b).into(),
            Ult => (a < b).into(),
            Slt => (to_signed(a) < to_signed(b)).into(),
            _ => return None,
        })
    }

    /// The same as [`Operator::apply_to_words`], for any width.
    pub(super) fn apply_to_integers(self, width: u32, a: BigUint, b: BigUint) -> Option<BigInt> {
        use Operator::*;
        let shift_amount = b.to_u32().map_or(width, |shift| shift.min(width));
        let [a, b] = [a, b].map(|value| match self {
            Sdiv | Srem | Slt | Ashr => sign_extend_integer(value, width),
            _ => value.into(),
        });
        Some(match self {
            Sdiv if b.is_zero() && a < BigInt::ZERO => BigInt::one(),
            Udiv | Sdiv if b.is_zero() => -BigInt::one(),
            Urem | Srem if b.is_zero() => a,
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Udiv | Sdiv => a / b,
            Urem | Srem => a % b,
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl => a << shift_amount,
            Lshr | Ashr => a >> shift_amount,
            Eq => (a == b).into(),
            Ult | Slt => (a < b).into(),
            _ => return None,
        })
    }
}

/// Returns the two's complement value of the `width` bits of `value`.
pub(super) fn sign_extend_integer(value: BigUint, width: u32) -> BigInt {
    let value = BigInt::from(value);
    if value.bits() == width.into() { value - (BigInt::one() << width) } else { value }
}

#[cfg(test)]
mod tests {
    use super::Operator::*;
    use super::*;

    #[test]
    fn words_and_big_integers_agree_on_boundary_values() {
        for width in [1, 2, 7, 8, 32, 63, 64, 65, 127, 128] {
            let (mask, bits) = (get_word_mask(width), Word::from(width));
            let values = [0, 1, 2, 3, bits - 1, bits, bits + 1, mask / 3, mask / 2, mask / 2 + 1, mask - 1, mask];
            for operator in [Add, Sub, Mul, Udiv, Urem, Sdiv, Srem, And, Or, Xor, Shl, Lshr, Ashr, Eq, Ult, Slt] {
                for (a, b) in values.iter().flat_map(|a| values.map(|b| (a & mask, b & mask))) {
                    let expected = operator.apply_to_integers(width, a.into(), b.into()).unwrap() & BigInt::from(mask);
                    let actual = operator.apply_to_words(width, a, b).unwrap() & mask;
                    assert_eq!(BigInt::from(actual), expected, "{operator:?} of {a} and {b} at {width} bits");
                }
            }
        }
    }
}
