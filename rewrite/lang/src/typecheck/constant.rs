//! Constant propagation, which decides conditions such as `mode == "wide"` for the literal arguments of a call.

use lanefold_ir::Symbol;

use super::Checker;
use crate::code::{Code, Expr, Operator};
use crate::runtime::apply_operator;
use crate::{Kind, RuleValue};

/// Arithmetic is not folded, so that a recursive definition has finitely many constant arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Constant {
    Int(i64),
    String(Symbol),
}

impl Checker<'_> {
    pub(super) fn get_constant(&self, code: &Code) -> Option<Constant> {
        match &code.expr {
            Expr::Literal(RuleValue::Int(value)) => Some(Constant::Int(*value)),
            Expr::Literal(RuleValue::Symbol(text)) => Some(Constant::String(*text)),
            Expr::Local(slot) => self.variables.constants.get(slot).copied(),
            Expr::Fact(index, arguments) if self.library.facts[*index].name == "len" => {
                let Expr::Local(slot) = arguments.first().filter(|argument| !argument.is_spread)?.value.expr else {
                    return None;
                };
                let ty = self.variables.get(slot);
                if let [Kind::Tuple(items)] = ty.kinds() { Some(Constant::Int(items.len() as i64)) } else { None }
            }
            _ => None,
        }
    }

    /// The result of a comparison of constants.
    pub(super) fn fold_comparison(&self, operator: Operator, sides: &[Code; 2]) -> Option<bool> {
        let get_value = |side: &Code| match self.get_constant(side) {
            Some(Constant::Int(value)) => Some(RuleValue::Int(value)),
            Some(Constant::String(text)) => Some(RuleValue::Symbol(text)),
            None => side.literal().filter(|_| operator == Operator::In).cloned(),
        };
        super::operator::is_comparison(operator).then_some(())?;
        apply_operator(operator, &get_value(&sides[0])?, &get_value(&sides[1])?).ok()?.to_bool().ok()
    }
}
