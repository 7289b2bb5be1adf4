//! The types of the binary operators.

use super::Checker;
use super::call::Callee;
use crate::code::{Code, Operator};
use crate::runtime::describe_unsupported_operator;
use crate::{Kind, Location, RuleType};

pub(super) fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Equal | Unequal | Less | AtMost | Greater | AtLeast | In)
}

fn is_comparable(left: &Kind, right: &Kind) -> bool {
    let is_count = |kind: &Kind| matches!(kind, Kind::Int | Kind::Scalable);
    match (left, right) {
        (Kind::Named(left), Kind::Named(right)) => left == right,
        _ => {
            std::mem::discriminant(left) == std::mem::discriminant(right)
                || is_count(left) && is_count(right)
                || left.is_sequence() && right.is_sequence()
        }
    }
}

/// The result type for operands that are not values of the program; `None` if the operator does not apply.
fn get_result_type(operator: Operator, left: &Kind, right: &Kind) -> Option<RuleType> {
    use Operator::*;
    let get_items = |kind: &Kind| RuleType::from(kind.clone()).join_items();
    let kind = match (operator, left, right) {
        (Range, Kind::Int | Kind::Any, Kind::Int | Kind::Any) => Kind::List(Kind::Int.into()),
        (Range, ..) => return None,
        (In, Kind::Flags | Kind::Any, Kind::Flags) | (In, _, Kind::Any) => Kind::Bool(None),
        (In, ..) if right.is_sequence() => {
            let items = get_items(right);
            let may_contain =
                *left == Kind::Any || items.is_any() || items.kinds().iter().any(|item| is_comparable(left, item));
            (may_contain || items.kinds().is_empty()).then_some(Kind::Bool(None))?
        }
        (In, ..) => return None,
        (Equal | Unequal, Kind::Any, other) | (Equal | Unequal, other, Kind::Any) if !other.is_operand() => {
            Kind::Bool(None)
        }
        (_, Kind::Any, other) | (_, other, Kind::Any) => {
            let partners = [Kind::Int, Kind::Flags, Kind::List(Kind::Any.into())];
            let applies = |partner| {
                get_result_type(operator, other, partner).or(get_result_type(operator, partner, other)).is_some()
            };
            (other.is_operand() || partners.iter().any(applies)).then_some(Kind::Any)?
        }
        (Equal | Unequal, ..) if is_comparable(left, right) => Kind::Bool(None),
        (_, Kind::Int, Kind::Int) if is_comparison(operator) => Kind::Bool(None),
        (_, Kind::Int, Kind::Int) => Kind::Int,
        (BitOr | BitAnd | Add | Subtract, Kind::Flags, Kind::Flags) => Kind::Flags,
        (Multiply | Divide, Kind::Scalable, Kind::Int) | (Multiply, Kind::Int, Kind::Scalable) => Kind::Scalable,
        (Add | Subtract | Multiply | Divide, Kind::Float | Kind::Int, Kind::Float | Kind::Int) => Kind::Float,
        (Add, Kind::Tuple(first), Kind::Tuple(second)) => {
            return Some(RuleType::from_items([&first[..], second].concat()));
        }
        (Add, ..) if left.is_sequence() && right.is_sequence() => Kind::List(get_items(left).join(&get_items(right))),
        (Multiply, _, Kind::Int) if left.is_sequence() => Kind::List(get_items(left)),
        _ => return None,
    };
    Some(kind.into())
}

impl Checker<'_> {
    pub(super) fn infer_binary(&mut self, operator: Operator, sides: &[Code; 2], location: Location) -> RuleType {
        let (left, right) = (self.infer(&sides[0]), self.infer(&sides[1]));
        let definition = self.library.operators[operator as usize];
        let is_value = |kind: &Kind| matches!(kind, Kind::Value { .. });
        let apply = |left: &Kind, right: &Kind| match is_value(left) || is_value(right) {
            true => definition
                .filter(|_| [left, right].iter().all(|it| it.is_operand() || it.is_sequence()))
                .map(|_| Kind::VALUE.into()),
            false => get_result_type(operator, left, right),
        };
        let is_valid = left.is_satisfiable(|first| right.kinds().iter().any(|second| apply(first, second).is_some()))
            && right.is_satisfiable(|second| left.kinds().iter().any(|first| apply(first, second).is_some()));
        let has_value = [&left, &right].iter().any(|side| matches!(side.kinds(), [Kind::Value { .. }]));
        match definition {
            _ if left.kinds().is_empty() || right.kinds().is_empty() => RuleType::default(),
            None if has_value => self.report_at(location, describe_unsupported_operator(operator)),
            _ if !is_valid => {
                let error =
                    self.library.error(location, format!("`{operator}` does not apply to `{left}` and `{right}`"));
                self.report(match [left.kinds(), right.kinds()].contains(&&[Kind::Scalable][..]) {
                    true => error.with_help("use `min_lanes(N)` for the minimum of a scalable lane count"),
                    false => error,
                })
            }
            _ if let Some(result) = self.fold_comparison(operator, sides) => Kind::Bool(Some(result)).into(),
            Some(index) if has_value => {
                let instance = self.instantiate(Callee::Definition(index), vec![left, right], Vec::new());
                self.complete_call(instance, |library, error| {
                    library.error(location, format!("in `{operator}`: {}", error.message()))
                })
            }
            _ => left.flat_map(|first| Some(right.flat_map(|second| apply(first, second)))),
        }
    }
}
