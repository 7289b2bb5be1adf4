//! The operators. On values of the program they call the definitions that a rule file gives them.

use std::fmt::Display;
use std::ops::{BitAnd, BitOr, BitXor, Range};

use num_bigint::BigInt;
use num_traits::{Euclid, Signed, ToPrimitive};

use super::builder::Builder;
use super::bytecode::Operand;
use super::machine::Frame;
use super::{Execution, Machine};
use crate::RuleValue;
use crate::code::Operator;
use crate::symbolic::with_executor;

/// The widest number that a rule may compute, in bits.
const MAX_BITS: u64 = 1 << 24;

/// What an item of a repeated list costs in steps, so that the limit on steps also bounds memory.
const STEPS_PER_ITEM: usize = 16;

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn apply_operator(
        &mut self,
        frame: Frame,
        operator: Operator,
        left: Operand,
        right: Operand,
    ) -> Execution<RuleValue> {
        if let (&RuleValue::Int(left), &RuleValue::Int(right)) = (self.read(frame, left), self.read(frame, right))
            && operator != Operator::Range
            && operator != Operator::ShiftLeft
        {
            return Ok(apply_to_integers(operator, &i128::from(left), &i128::from(right))?);
        }
        self.apply_general_operator(frame, operator, [left, right])
    }

    #[inline(never)]
    fn apply_general_operator(
        &mut self,
        frame: Frame,
        operator: Operator,
        operands: [Operand; 2],
    ) -> Execution<RuleValue> {
        let (view, builder) = (Self::view(self.registers, frame), &mut self.builder);
        match (operator, view.read(operands[0]), view.read(operands[1])) {
            (Operator::Range, start, end) => Ok(builder.convert_range(start, end)?.map(RuleValue::Int).collect()),
            (_, RuleValue::Value(_), _) | (_, _, RuleValue::Value(_)) => {
                match self.library.operators[operator as usize] {
                    Some(definition) => self.call_operator(frame, definition, operands),
                    None => Err(describe_unsupported_operator(operator).into()),
                }
            }
            (_, left, right)
                if builder.is_symbolic
                    && let Some(Some(result)) =
                        with_executor(|executor| executor.apply_operator(operator, left, right)) =>
            {
                Ok(result?)
            }
            (Operator::Add, RuleValue::List(first), RuleValue::List(second)) => {
                builder.consume_fuel(first.len() + second.len())?;
                Ok(first.iter().chain(second.iter()).cloned().collect())
            }
            (Operator::Multiply, RuleValue::List(items), count) => {
                let count: usize = count.to_integer()?;
                builder.consume_fuel(count.saturating_mul(items.len().max(1) * STEPS_PER_ITEM))?;
                Ok((0..count).flat_map(|_| items.iter().cloned()).collect())
            }
            (_, left, right) => {
                let result = apply(operator, left, right)?;
                if let RuleValue::Big(number) = &result {
                    builder.consume_fuel(number.bits() as usize / 64)?;
                }
                Ok(result)
            }
        }
    }
}

pub(crate) fn describe_unsupported_operator(operator: Operator) -> String {
    format!(
        "`{operator}` does not apply to values of the program: name the op, or use `signed` or `unsigned` on a constant"
    )
}

impl Builder<'_> {
    pub fn convert_range(&mut self, start: &RuleValue, end: &RuleValue) -> Execution<Range<i64>> {
        if let RuleValue::Scalable(_) = end {
            return Err(format!(
                "cannot unroll over `{end}` lanes: loop over `0..count(N)`, or add the guard `!scalable(N)`"
            )
            .into());
        }
        let (start, end): (i64, i64) = (start.to_integer()?, end.to_integer()?);
        self.consume_fuel(end.saturating_sub(start).try_into().unwrap_or(0))?;
        Ok(start..end)
    }
}

/// Applies `operator` to operands that are not values of the program.
pub(crate) fn apply(operator: Operator, left: &RuleValue, right: &RuleValue) -> Result<RuleValue, String> {
    use Operator::*;
    let scalable =
        |min: Option<u32>| min.map(RuleValue::Scalable).ok_or_else(|| "this lane count is out of range".to_owned());
    let is_count = |operand: &RuleValue| operand.is_number() || matches!(operand, RuleValue::Scalable(_));
    let is_comparable =
        std::mem::discriminant(left) == std::mem::discriminant(right) || is_count(left) && is_count(right);
    match (operator, left, right) {
        _ if left.is_number() && right.is_number() => apply_to_integers(operator, &left.number()?, &right.number()?),
        (Equal | Unequal, ..) if is_comparable => Ok(((left == right) == (operator == Equal)).into()),
        (In, RuleValue::Flags(some), RuleValue::Flags(all)) => Ok(all.contains(*some).into()),
        (In, _, RuleValue::List(items)) => Ok(items.contains(left).into()),
        (BitOr | Add, RuleValue::Flags(left), RuleValue::Flags(right)) => Ok(RuleValue::Flags(*left | *right)),
        (BitAnd, RuleValue::Flags(left), RuleValue::Flags(right)) => Ok(RuleValue::Flags(*left & *right)),
        (Subtract, RuleValue::Flags(left), RuleValue::Flags(right)) => Ok(RuleValue::Flags(*left - *right)),
        (Multiply, RuleValue::Scalable(min), factor) | (Multiply, factor, RuleValue::Scalable(min)) => {
            scalable(min.checked_mul(factor.to_integer()?))
        }
        (Divide, RuleValue::Scalable(min), divisor) => scalable(min.checked_div(divisor.to_integer()?)),
        (Add | Subtract | Multiply | Divide, RuleValue::Float(_), _)
        | (Add | Subtract | Multiply | Divide, _, RuleValue::Float(_)) => {
            let float = |operand: &RuleValue| {
                if let RuleValue::Float(value) = operand {
                    Ok(*value)
                } else {
                    operand.number().map(|n| n.to_f64().unwrap_or(f64::NAN))
                }
            };
            let (left, right) = (float(left)?, float(right)?);
            Ok(RuleValue::Float(
                [(Add, left + right), (Subtract, left - right), (Multiply, left * right)]
                    .iter()
                    .find(|row| row.0 == operator)
                    .map_or(left / right, |row| row.1),
            ))
        }
        (_, RuleValue::Scalable(_), _) | (_, _, RuleValue::Scalable(_)) => Err(format!(
            "`{operator}` does not apply to a scalable lane count: use `min_lanes(N)`, or test `!scalable(N)` first"
        )),
        _ => Err(format!("`{operator}` does not apply to {} and {}", left.describe(), right.describe())),
    }
}

/// An integer type that holds every sum and product of two numbers that come in it.
trait WideInt:
    Signed
    + Euclid
    + Ord
    + ToPrimitive
    + Into<BigInt>
    + Clone
    + Display
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
}
impl WideInt for i128 {}
impl WideInt for BigInt {}

#[inline]
fn apply_to_integers<N: WideInt>(operator: Operator, left: &N, right: &N) -> Result<RuleValue, String> {
    let shift = || right.to_u64().filter(|&shift| shift <= MAX_BITS).ok_or_else(|| format!("cannot shift by {right}"));
    let (a, b) = (left.clone(), right.clone());
    let value = match operator {
        Operator::Equal => (left == right).into(),
        Operator::Unequal => (left != right).into(),
        Operator::Less => (left < right).into(),
        Operator::AtMost => (left <= right).into(),
        Operator::Greater => (left > right).into(),
        Operator::AtLeast => (left >= right).into(),
        Operator::Divide | Operator::Remainder if right.is_zero() => return Err("this divides by zero".into()),
        Operator::Add => RuleValue::int(a + b),
        Operator::Subtract => RuleValue::int(a - b),
        Operator::Multiply => RuleValue::int(a * b),
        Operator::Divide => RuleValue::int(Euclid::div_euclid(left, right)),
        Operator::Remainder => RuleValue::int(Euclid::rem_euclid(left, right)),
        Operator::BitAnd => RuleValue::int(a & b),
        Operator::BitOr => RuleValue::int(a | b),
        Operator::BitXor => RuleValue::int(a ^ b),
        Operator::ShiftLeft => RuleValue::int(a.into() << shift()?),
        Operator::ShiftRight => RuleValue::int(a.into() >> shift()?),
        Operator::Or | Operator::And | Operator::In | Operator::Range => {
            return Err(format!("`{operator}` does not apply to two numbers"));
        }
    };
    match value {
        RuleValue::Big(number) if number.bits() > MAX_BITS => Err(format!("this number has more than {MAX_BITS} bits")),
        value => Ok(value),
    }
}

pub fn negate(operand: &RuleValue) -> Result<RuleValue, String> {
    if let RuleValue::Float(value) = operand {
        Ok(RuleValue::Float(-value))
    } else if let RuleValue::Symbolic(_) = operand
        && let Some(Some(result)) =
            with_executor(|executor| executor.apply_operator(Operator::Subtract, &RuleValue::Int(0), operand))
    {
        result
    } else {
        operand.number().map(|value| RuleValue::int(-value))
    }
}

/// The item of `list` at `index`, or for a list of indices the list of those items.
pub fn get_item(list: &RuleValue, index: &RuleValue) -> Result<RuleValue, String> {
    if let RuleValue::List(indices) = index {
        return indices.iter().map(|index| get_item(list, index)).collect();
    }
    let items = list.items()?;
    items
        .get(index.to_integer::<usize>()?)
        .cloned()
        .ok_or_else(|| format!("there is no item {index} in a list of {}", items.len()))
}
