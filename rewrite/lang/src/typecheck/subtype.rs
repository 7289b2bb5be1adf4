//! Compatibility of types, and the errors for a mismatch.
//!
//! Every alternative of a union must be compatible, but for those that differ only in binding time or in length: of a
//! count that is an `Int` or a `Value`, a guard may have established either.

use std::mem::discriminant;

use lanefold_ir::Diagnostic;

use super::Checker;
use crate::code::Code;
use crate::{Kind, Location, RuleType, RuleValue};

impl Kind {
    fn is_scalar(&self) -> bool {
        self.is_operand() || *self == Kind::Scalable
    }

    fn is_same_family(&self, other: &Kind) -> bool {
        self == other || self.is_scalar() && other.is_scalar() || self.is_sequence() && other.is_sequence()
    }

    fn is_compatible(&self, expected: &Kind) -> bool {
        match (self, expected) {
            (Kind::Any, _) | (_, Kind::Any) | (Kind::Value { .. }, Kind::Bool(_)) => true,
            (Kind::Tuple(items), Kind::List(element)) => items.iter().all(|item| item.is_compatible(element)),
            (Kind::Tuple(items), Kind::Tuple(expected)) => {
                items.len() == expected.len()
                    && items.iter().zip(expected.iter()).all(|(item, expected)| item.is_compatible(expected))
            }
            (Kind::List(element), Kind::Tuple(expected)) => {
                expected.iter().all(|expected| element.is_compatible(expected))
            }
            (Kind::List(inner), Kind::List(expected)) | (Kind::Option(inner), Kind::Option(expected)) => {
                inner.is_compatible(expected)
            }
            (Kind::Named(name), Kind::Named(expected)) => name == expected,
            _ => discriminant(self) == discriminant(expected),
        }
    }

    /// The number of items in its nested lists that are not lists, if that is fixed.
    pub(super) fn count_leaves(&self) -> Option<usize> {
        match self {
            Kind::Any | Kind::List(_) => None,
            Kind::Tuple(items) => items.iter().map(RuleType::count_leaves).sum(),
            _ => Some(1),
        }
    }
}

impl RuleType {
    pub(super) fn of_value(value: &RuleValue) -> RuleType {
        let kind = match value {
            RuleValue::Bool(value) => Kind::Bool(Some(*value)),
            RuleValue::Int(_) | RuleValue::Big(_) | RuleValue::Symbolic(_) => Kind::Int,
            RuleValue::Float(_) => Kind::Float,
            RuleValue::Scalable(_) => Kind::Scalable,
            RuleValue::Symbol(_) => Kind::String,
            RuleValue::Type(ty) => Kind::Type(crate::IrType::of_type(*ty)),
            RuleValue::Value(value) => value
                .as_const()
                .map_or(Kind::VALUE, |it| Kind::Value { ty: crate::IrType::of_type(it.ty()), is_runtime: false }),
            RuleValue::Poison => Kind::Poison,
            RuleValue::Flags(_) => Kind::Flags,
            RuleValue::Metadata(_) => Kind::Metadata,
            RuleValue::Opcode(opcode) => Kind::Opcode(Some([*opcode].into())),
            RuleValue::List(items) => return RuleType::from_items(items.iter().map(RuleType::of_value).collect()),
            _ => Kind::Any,
        };
        kind.into()
    }

    /// The type of a list literal: a tuple, unless it is long.
    pub(super) fn from_items(items: Vec<RuleType>) -> RuleType {
        const MAX_TUPLE_LENGTH: usize = 16;
        let is_long = items.len() > MAX_TUPLE_LENGTH;
        let tuple = RuleType::tuple(items);
        if is_long { Kind::List(tuple.join_items()).into() } else { tuple }
    }

    /// Whether each family of its alternatives has a member that satisfies `predicate`.
    pub(super) fn is_satisfiable(&self, predicate: impl Fn(&Kind) -> bool) -> bool {
        let kinds = self.kinds();
        kinds
            .iter()
            .all(|kind| *kind == Kind::Any || kinds.iter().any(|other| kind.is_same_family(other) && predicate(other)))
    }

    pub(super) fn is_compatible(&self, expected: &RuleType) -> bool {
        self.is_satisfiable(|kind| expected.kinds().iter().any(|expected| kind.is_compatible(expected)))
    }

    pub(super) fn count_leaves(&self) -> Option<usize> {
        let mut counts = self.kinds().iter().map(Kind::count_leaves);
        counts.next()?.filter(|&first| counts.all(|count| count == Some(first)))
    }

    fn has_operand_leaves(&self) -> bool {
        self.is_satisfiable(|kind| {
            kind.is_operand() || kind.is_sequence() && RuleType::from(kind.clone()).join_items().has_operand_leaves()
        })
    }

    pub(super) fn filter(&self, predicate: impl Fn(&Kind) -> bool) -> RuleType {
        self.kinds().iter().filter(|kind| predicate(kind)).cloned().collect()
    }

    /// The union of what `map` makes of its alternatives.
    pub(super) fn flat_map(&self, mut map: impl FnMut(&Kind) -> Option<RuleType>) -> RuleType {
        self.kinds().iter().filter_map(&mut map).fold(RuleType::default(), |joined, ty| joined.join(&ty))
    }
}

impl Checker<'_> {
    /// The error that the expression at `location` has the type `actual`, where `expected` describes what is needed.
    pub(super) fn create_mismatch(&self, location: Location, expected: &str, actual: &RuleType) -> Diagnostic {
        let error = self.library.error(location, format!("expected {expected}, but this is `{actual}`"));
        match actual.kinds() {
            [Kind::Option(_)] => error.with_help("get its value with `if let Some(x) = ..` or `match`"),
            [Kind::Scalable] => {
                error.with_help("`count(N)` is a lane count as a value, and `min_lanes(N)` is its minimum")
            }
            [Kind::Value { .. }] if expected == "`Int`" => {
                error.with_help("`signed` and `unsigned` give the number in a constant")
            }
            [.., Kind::Tuple(items)] if items.is_empty() => {
                error.with_help("a `let`, and an `if` without `else`, have the value `()`")
            }
            _ => error,
        }
    }

    pub(super) fn report_mismatch(&mut self, location: Location, expected: &str, actual: &RuleType) -> RuleType {
        self.report(self.create_mismatch(location, expected, actual))
    }

    pub(super) fn require(&mut self, actual: &RuleType, expected: &RuleType, location: Location) -> bool {
        let is_compatible = actual.is_compatible(expected);
        if !is_compatible {
            self.report_mismatch(location, &format!("`{expected}`"), actual);
        }
        is_compatible
    }

    /// Infers the type of `code`, which must be compatible with `expected`.
    pub(super) fn check(&mut self, code: &Code, expected: &RuleType) -> RuleType {
        let actual = self.infer(code);
        if self.require(&actual, expected, code.get_result_location()) { actual } else { RuleType::default() }
    }

    /// Requires values of the program or literals, in any nesting of lists.
    pub(super) fn require_operand_leaves(&mut self, ty: &RuleType, location: Location) -> bool {
        let is_valid = ty.has_operand_leaves();
        if !is_valid {
            self.report_mismatch(location, "a value of the program", ty);
        }
        is_valid
    }
}
