//! The known bits and the unsigned upper bound of an integer.

use lanefold_builtin::{ElementwiseOp, ops};
use lanefold_ir::{KnownBits, Value};

use crate::AnalysisContext;
use crate::context::get_constant_int;
use crate::linear_expr::get_low_mask;

/// The maximum recursion depth.
const MAX_DEPTH: u32 = 6;

/// What is known of an integer of at most 64 bits that is not poison.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct BitInfo {
    /// The bits that are set.
    pub ones: u64,
    /// The bits that may be set.
    pub possible_ones: u64,
    /// The unsigned maximum.
    pub max: u64,
}

impl BitInfo {
    fn from_bits(ones: u64, possible_ones: u64) -> BitInfo {
        BitInfo { ones, possible_ones, max: possible_ones }
    }

    /// A multiple of `1 << trailing_zeros` that is at most `max`.
    fn from_max(max: u64, trailing_zeros: u32) -> BitInfo {
        BitInfo {
            ones: 0,
            possible_ones: get_low_mask(64 - max.leading_zeros()) & !get_low_mask(trailing_zeros.min(64)),
            max,
        }
    }

    /// What holds for a value that is either of the two.
    fn union(self, other: BitInfo) -> BitInfo {
        BitInfo {
            ones: self.ones & other.ones,
            possible_ones: self.possible_ones | other.possible_ones,
            max: self.max.max(other.max),
        }
    }

    pub fn trailing_zeros(self) -> u32 {
        self.possible_ones.trailing_zeros()
    }
}

impl AnalysisContext<'_> {
    /// The known bits of an integer of at most 64 bits.
    pub fn compute_known_bits(&self, value: Value) -> Option<KnownBits> {
        self.compute_bit_info(value).map(|known| KnownBits { ones: known.ones, maybe: known.possible_ones })
    }

    /// The bits of `value` that are known to be set, and those known to be clear.
    pub fn compute_known_ones_and_zeros(&self, value: Value) -> (u64, u64) {
        let known = self.compute_bit_info(value).zip(self.get_bit_width(value));
        known.map_or((0, 0), |(known, bit_width)| (known.ones, get_low_mask(bit_width) & !known.possible_ones))
    }

    pub(crate) fn compute_bit_info(&self, value: Value) -> Option<BitInfo> {
        self.compute_bit_info_to_depth(value, MAX_DEPTH)
    }

    fn compute_bit_info_to_depth(&self, value: Value, depth: u32) -> Option<BitInfo> {
        let mask = get_low_mask(self.get_bit_width(value)?);
        let constant = get_constant_int(value).map(|bits| BitInfo::from_bits(bits, bits));
        let known = constant.or_else(|| self.compute_bits_from_definition(value, mask, depth));
        Some(known.map_or(BitInfo::from_bits(0, mask), |known| BitInfo {
            ones: known.ones & mask,
            possible_ones: known.possible_ones & mask,
            max: known.max.min(known.possible_ones & mask),
        }))
    }

    fn compute_bits_from_definition(&self, value: Value, mask: u64, depth: u32) -> Option<BitInfo> {
        if let Some(assumed) = self.function.assumed_bits(value) {
            return Some(BitInfo::from_bits(assumed.ones, assumed.maybe));
        }
        if let Some(load) = self.get_defining_op_of_type(value, ops().load) {
            let bounds: Vec<_> =
                self.get_metadata(load, "!range")?.operands().map(|bound| bound.as_integer()).collect();
            let [Some(low @ 0..), Some(high @ 1..)] = bounds[..] else { return None };
            return (low < high).then(|| BitInfo::from_max(high as u64 - 1, 0));
        }
        let (matched, depth) = (self.match_scalar_op(value)?, depth.checked_sub(1)?);
        let get_operand = |index: usize| self.compute_bit_info_to_depth(matched.operands[index], depth);
        let get_shift_amount =
            || get_constant_int(matched.operands[1]).filter(|&amount| amount < u64::from(mask.count_ones()));
        let from_bound =
            |max: Option<u64>, zeros| BitInfo::from_max(max.filter(|&max| max <= mask).unwrap_or(mask), zeros);
        let combine = |transfer: &dyn Fn(BitInfo, BitInfo) -> BitInfo| Some(transfer(get_operand(0)?, get_operand(1)?));
        let get_common_zeros = |lhs: BitInfo, rhs: BitInfo| lhs.trailing_zeros().min(rhs.trailing_zeros());
        match matched.kind {
            ElementwiseOp::Zext => get_operand(0),
            ElementwiseOp::Trunc => get_operand(0).map(|source| BitInfo { max: source.max.min(mask), ..source }),
            ElementwiseOp::Sext => {
                let signed_max = get_low_mask(self.get_bit_width(matched.operands[0])? - 1);
                get_operand(0).filter(|source| source.max <= signed_max)
            }
            ElementwiseOp::Select => Some(get_operand(1)?.union(get_operand(2)?)),
            ElementwiseOp::Shl => {
                let (amount, source) = (get_shift_amount()?, get_operand(0)?);
                Some(BitInfo::from_bits(source.ones << amount, source.possible_ones << amount))
            }
            ElementwiseOp::Lshr => Some(BitInfo::from_max(get_operand(0)?.max >> get_shift_amount().unwrap_or(0), 0)),
            ElementwiseOp::Ctpop | ElementwiseOp::Ctlz | ElementwiseOp::Cttz => {
                Some(BitInfo::from_max(mask.count_ones().into(), 0))
            }
            ElementwiseOp::And => combine(&|lhs, rhs| BitInfo {
                ones: lhs.ones & rhs.ones,
                possible_ones: lhs.possible_ones & rhs.possible_ones,
                max: lhs.max.min(rhs.max),
            }),
            ElementwiseOp::Or => {
                combine(&|lhs, rhs| BitInfo::from_bits(lhs.ones | rhs.ones, lhs.possible_ones | rhs.possible_ones))
            }
            ElementwiseOp::Xor => combine(&|lhs, rhs| {
                let ones = lhs.ones & !rhs.possible_ones | rhs.ones & !lhs.possible_ones;
                BitInfo::from_bits(ones, (lhs.possible_ones | rhs.possible_ones) & !(lhs.ones & rhs.ones))
            }),
            ElementwiseOp::Add => {
                combine(&|lhs, rhs| from_bound(lhs.max.checked_add(rhs.max), get_common_zeros(lhs, rhs)))
            }
            ElementwiseOp::Sub => {
                combine(&|lhs, rhs| from_bound((rhs.max <= lhs.ones).then_some(lhs.max), get_common_zeros(lhs, rhs)))
            }
            ElementwiseOp::Mul => combine(&|lhs, rhs| {
                from_bound(lhs.max.checked_mul(rhs.max), lhs.trailing_zeros() + rhs.trailing_zeros())
            }),
            ElementwiseOp::Udiv => combine(&|lhs, rhs| BitInfo::from_max(lhs.max / rhs.ones.max(1), 0)),
            ElementwiseOp::Urem => combine(&|lhs, rhs| BitInfo::from_max(lhs.max.min(rhs.max.saturating_sub(1)), 0)),
            ElementwiseOp::Umin => combine(&|lhs, rhs| BitInfo { max: lhs.max.min(rhs.max), ..lhs.union(rhs) }),
            ElementwiseOp::Umax | ElementwiseOp::Smin | ElementwiseOp::Smax => combine(&BitInfo::union),
            _ => None,
        }
    }
}
