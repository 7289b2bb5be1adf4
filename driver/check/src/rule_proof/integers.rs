//! The unbounded integers of the rule language as terms. Each has a range, which gives a width at which it is exact.

use lanefold_ir::semantics::{Operator as TermOperator, Term};
use lanefold_lang::{Operator, RuleValue, SymbolicId};
use num_bigint::BigInt;

use super::state::PathState;

/// The maximum shift amount that stays symbolic.
const MAX_SHIFT: u32 = 300;
/// The maximum number of values of an integer that are enumerated where a rule needs it to be concrete.
const MAX_ENUMERATED_VALUES: u32 = 36;

/// A two's complement term whose value is in `low..=high` on the current path.
#[derive(Clone, Debug)]
pub struct Integer {
    pub term: Term,
    pub low: BigInt,
    pub high: BigInt,
}

fn get_signed_width(value: &BigInt) -> u32 {
    (if *value < BigInt::ZERO { !value } else { value.clone() }).bits() as u32 + 1
}

impl Integer {
    pub fn from_constant(value: impl Into<BigInt>) -> Integer {
        let value = value.into();
        Integer { term: Term::signed(get_signed_width(&value), value.clone()), low: value.clone(), high: value }
    }

    /// Interprets `bits` as a signed or an unsigned number.
    pub fn from_bits(bits: &Term, is_signed: bool) -> Integer {
        let limit = BigInt::from(1) << (bits.width() - u32::from(is_signed));
        let term = if is_signed { bits.clone() } else { bits.resize(bits.width() + 1, false) };
        Integer { term, low: if is_signed { -&limit } else { BigInt::ZERO }, high: limit - 1 }
    }

    fn get_width(&self) -> u32 {
        get_signed_width(&self.low).max(get_signed_width(&self.high))
    }

    pub fn resize(&self, width: u32) -> Term {
        if self.low == self.high { Term::signed(width, self.low.clone()) } else { self.term.resize(width, true) }
    }

    fn align_with(&self, other: &Integer) -> [Term; 2] {
        [self, other].map(|integer| integer.resize(self.get_width().max(other.get_width())))
    }

    /// Computes an integer whose range is that of `bounds`, at a width that also holds both operands.
    fn combine(&self, other: &Integer, bounds: &[BigInt], operation: impl FnOnce(&Term, &Term) -> Term) -> Integer {
        let [low, high] = [bounds.iter().min(), bounds.iter().max()].map(|bound| bound.cloned().unwrap_or_default());
        let width = [get_signed_width(&low), get_signed_width(&high), self.get_width(), other.get_width()];
        let width = width.into_iter().max().unwrap_or(1);
        Integer { term: operation(&self.resize(width), &other.resize(width)), low, high }
    }

    /// The same for an operation that is monotonic in each operand.
    fn combine_monotonic(
        &self,
        other: &Integer,
        fold: impl Fn(&BigInt, &BigInt) -> BigInt,
        operator: TermOperator,
    ) -> Integer {
        let corners = [&self.low, &self.high].map(|first| [&other.low, &other.high].map(|second| fold(first, second)));
        self.combine(other, corners.as_flattened(), |first, second| first.binary(operator, second))
    }

    pub fn is_less(&self, other: &Integer) -> Term {
        let [first, second] = self.align_with(other);
        if self.high < other.low || self.low >= other.high {
            Term::bool(self.high < other.low)
        } else {
            first.less(&second, true)
        }
    }

    pub fn is_equal(&self, other: &Integer) -> Term {
        let [first, second] = self.align_with(other);
        if self.high < other.low || other.high < self.low { Term::bool(false) } else { first.equals(&second) }
    }

    pub fn is_between(&self, low: BigInt, high: BigInt) -> Term {
        !self.is_less(&Integer::from_constant(low)) & !Integer::from_constant(high).is_less(self)
    }

    pub fn select_extremum(&self, other: &Integer, is_minimum: bool) -> Integer {
        let pick =
            |first: &BigInt, second: &BigInt| if is_minimum { first.min(second) } else { first.max(second) }.clone();
        let takes_self = if is_minimum { self.is_less(other) } else { other.is_less(self) };
        self.combine(other, &[pick(&self.low, &other.low), pick(&self.high, &other.high)], |first, second| {
            takes_self.select(first, second)
        })
    }

    /// Returns the index of the highest set bit of the magnitude, or 0 for zero.
    pub fn compute_log2(&self) -> Integer {
        let (width, value) = (self.get_width(), self.resize(self.get_width()));
        let magnitude = if self.low < BigInt::ZERO {
            value.sign().select(&(value.constant_like(0) - &value), &value)
        } else {
            value
        };
        let high = BigInt::from(self.low.bits().max(self.high.bits()).saturating_sub(1));
        let result_width = get_signed_width(&width.into());
        let term = (1..width).fold(Term::new(result_width, 0u8), |lower, bit| {
            magnitude.extract(bit, 1).select(&Term::new(result_width, bit), &lower)
        });
        Integer { term, low: BigInt::ZERO, high }
    }

    fn apply_bitwise(&self, other: &Integer, operator: TermOperator) -> Integer {
        let limit = BigInt::from(1) << (self.get_width().max(other.get_width()) - 1);
        let nonnegative: Vec<_> = [self, other].into_iter().filter(|integer| integer.low >= BigInt::ZERO).collect();
        let bounds = match nonnegative.iter().map(|integer| &integer.high).min() {
            Some(high) if operator == TermOperator::And => [BigInt::ZERO, high.clone()],
            _ => [if nonnegative.len() == 2 { BigInt::ZERO } else { -&limit }, limit - 1],
        };
        self.combine(other, &bounds, |first, second| first.binary(operator, second))
    }

    /// Euclidean division by a nonzero `divisor`.
    fn divide(&self, divisor: &Integer, is_remainder: bool) -> Integer {
        let get_magnitude = |integer: &Integer| integer.high.clone().max(-&integer.low);
        let are_nonnegative = self.low >= BigInt::ZERO && divisor.low >= BigInt::ZERO;
        let bounds = match is_remainder {
            true => [BigInt::ZERO, get_magnitude(divisor)],
            false => [if are_nonnegative { BigInt::ZERO } else { -get_magnitude(self) }, get_magnitude(self)],
        };
        self.combine(divisor, &bounds, |a, b| {
            if are_nonnegative {
                return a.binary(if is_remainder { TermOperator::Urem } else { TermOperator::Udiv }, b);
            }
            let (quotient, remainder) = (a.binary(TermOperator::Sdiv, b), a.binary(TermOperator::Srem, b));
            let (value, step) =
                if is_remainder { (remainder.clone(), b.clone()) } else { (quotient, b.constant_like(-1)) };
            remainder.sign().select(&b.sign().select(&(&value - &step), &(&value + &step)), &value)
        })
    }
}

impl PathState {
    pub fn get_integer(&self, value: &RuleValue) -> Option<Integer> {
        match value {
            RuleValue::Symbolic(id) => Some(self.integers[id.0 as usize].clone()),
            _ => value.is_number().then(|| value.number().ok().map(Integer::from_constant)).flatten(),
        }
    }

    pub fn add_integer(&mut self, integer: Integer) -> SymbolicId {
        let index = self.integers.iter().position(|known| known.term == integer.term).unwrap_or_else(|| {
            self.symbols.integers.push(integer.term.clone());
            self.integers.push(integer);
            self.integers.len() - 1
        });
        SymbolicId(index as u32)
    }

    pub fn intern_integer(&mut self, integer: Integer) -> RuleValue {
        match integer.term.to_signed() {
            Some(value) => RuleValue::int(value),
            None if integer.low == integer.high => RuleValue::int(integer.low),
            None => RuleValue::Symbolic(self.add_integer(integer)),
        }
    }

    /// Narrows the range of `value`. A path on which it becomes empty is infeasible, and keeps the old range.
    fn restrict_range(&mut self, value: &RuleValue, low: Option<BigInt>, high: Option<BigInt>) {
        let RuleValue::Symbolic(id) = value else { return };
        let integer = &mut self.integers[id.0 as usize];
        let low = low.map_or(integer.low.clone(), |low| low.max(integer.low.clone()));
        let high = high.map_or(integer.high.clone(), |high| high.min(integer.high.clone()));
        if low <= high {
            (integer.low, integer.high) = (low, high);
        }
    }

    /// Branches on `left < right`, which are integers.
    fn decide_less(&mut self, left: &RuleValue, right: &RuleValue) -> Option<bool> {
        let (first, second) = (self.get_integer(left)?, self.get_integer(right)?);
        let is_less = self.path.decide(&first.is_less(&second));
        let (gap, [lesser, greater]) =
            if is_less { (1, [(left, first), (right, second)]) } else { (0, [(right, second), (left, first)]) };
        self.restrict_range(lesser.0, None, Some(greater.1.high - gap));
        self.restrict_range(greater.0, Some(lesser.1.low + gap), None);
        Some(is_less)
    }

    /// Branches on `condition`, which is `left == right`.
    pub fn decide_equal(&mut self, condition: &Term, left: &RuleValue, right: &RuleValue) -> bool {
        let is_equal = self.path.decide(condition);
        for (value, other) in [(left, right), (right, left)] {
            match self.get_integer(value).zip(self.get_integer(other)) {
                Some((_, other)) if is_equal => self.restrict_range(value, Some(other.low), Some(other.high)),
                Some((integer, other)) if other.low == other.high && other.low == integer.low => {
                    self.restrict_range(value, Some(other.low + 1), None)
                }
                _ => {}
            }
        }
        is_equal
    }

    /// Applies `operator` to two integers, or returns `None` if they are not.
    pub fn apply_to_integers(
        &mut self,
        operator: Operator,
        left: &RuleValue,
        right: &RuleValue,
    ) -> Option<Result<RuleValue, String>> {
        let (a, b) = (self.get_integer(left)?, self.get_integer(right)?);
        let result = match operator {
            Operator::Less | Operator::AtLeast => {
                return Some(Ok((self.decide_less(left, right)? == (operator == Operator::Less)).into()));
            }
            Operator::Greater | Operator::AtMost => {
                return Some(Ok((self.decide_less(right, left)? == (operator == Operator::Greater)).into()));
            }
            Operator::Add => a.combine_monotonic(&b, |a, b| a + b, TermOperator::Add),
            Operator::Subtract => a.combine_monotonic(&b, |a, b| a - b, TermOperator::Sub),
            Operator::Multiply => a.combine_monotonic(&b, |a, b| a * b, TermOperator::Mul),
            Operator::BitAnd => a.apply_bitwise(&b, TermOperator::And),
            Operator::BitOr => a.apply_bitwise(&b, TermOperator::Or),
            Operator::BitXor => a.apply_bitwise(&b, TermOperator::Xor),
            Operator::Divide | Operator::Remainder if !self.path.decide(&!b.is_equal(&Integer::from_constant(0))) => {
                return Some(Err("this divides by zero".into()));
            }
            Operator::Divide | Operator::Remainder => a.divide(&b, operator == Operator::Remainder),
            Operator::ShiftLeft | Operator::ShiftRight => {
                if !self.decide_less(&RuleValue::Int(-1), right)? {
                    return Some(Err("this shifts by a negative number".into()));
                }
                if !self.decide_less(right, &RuleValue::int(MAX_SHIFT + 1))? {
                    return Some(Err(self.abandon(format!("shifts of numbers by more than {MAX_SHIFT}"))));
                }
                let (amount, to_amount) =
                    (self.get_integer(right)?, |amount: &BigInt| u32::try_from(amount).unwrap_or(0).min(MAX_SHIFT));
                match operator {
                    Operator::ShiftLeft => a.combine_monotonic(&amount, |a, b| a << to_amount(b), TermOperator::Shl),
                    _ => a.combine_monotonic(&amount, |a, b| a >> to_amount(b), TermOperator::Ashr),
                }
            }
            _ => return None,
        };
        Some(Ok(self.intern_integer(result)))
    }

    /// Branches on the value of the integer `id`.
    pub fn concretize(&mut self, id: SymbolicId) -> Result<BigInt, String> {
        let (value, integer) = (RuleValue::Symbolic(id), self.integers[id.0 as usize].clone());
        let is_small = &integer.high - &integer.low < MAX_ENUMERATED_VALUES.into();
        let low =
            if is_small { integer.low.clone() } else { integer.low.clone().max((-1).into()).min(integer.high.clone()) };
        let high = integer.high.clone().min(&low + (MAX_ENUMERATED_VALUES - 1));
        if !self.path.decide(&integer.is_between(low.clone(), high.clone())) {
            return Err(self
                .abandon(format!("numbers outside {low}..={high} where the rule needs an index, a bound or a type")));
        }
        let number = &low + self.path.choose_index(usize::try_from(high - &low).unwrap_or(0) + 1);
        self.path.assume(integer.is_equal(&Integer::from_constant(number.clone())));
        self.restrict_range(&value, Some(number.clone()), Some(number.clone()));
        Ok(number)
    }
}
