//! Matching the patterns for types and attributes, and substituting into them.

use lanefold_ir::{Type, TypeKind};

use crate::RuleValue;
use crate::attribute::convert_parameters;
use crate::code::ValuePattern;

impl ValuePattern {
    /// Whether it matches `value`. Each variable is bound where the pattern first names it.
    #[inline]
    pub(crate) fn matches(&self, value: &RuleValue, frame: &mut [RuleValue]) -> bool {
        self.match_value::<false>(value, frame)
    }

    /// The same for patterns that are matched in any order. A variable is bound if it is still poison.
    pub(crate) fn unify(&self, value: &RuleValue, frame: &mut [RuleValue]) -> bool {
        self.match_value::<true>(value, frame)
    }

    fn match_all<const IS_UNORDERED: bool>(
        patterns: &[ValuePattern],
        values: &[RuleValue],
        frame: &mut [RuleValue],
    ) -> bool {
        patterns.len() == values.len()
            && patterns.iter().zip(values).all(|(pattern, value)| pattern.match_value::<IS_UNORDERED>(value, frame))
    }

    fn match_value<const IS_UNORDERED: bool>(&self, value: &RuleValue, frame: &mut [RuleValue]) -> bool {
        match (self, value) {
            (ValuePattern::Any, _) => true,
            (ValuePattern::Bind(slot) | ValuePattern::Same(slot), _) => {
                let is_unbound = if IS_UNORDERED {
                    frame[*slot] == RuleValue::Poison
                } else {
                    matches!(self, ValuePattern::Bind(_))
                };
                if is_unbound {
                    frame[*slot].assign(value.clone());
                }
                is_unbound || is_identical(&frame[*slot], value)
            }
            (ValuePattern::Equals(expected), _) => is_identical(expected, value),
            (ValuePattern::Vector(parts), RuleValue::Type(ty)) => {
                ty.lanes().is_some_and(|lanes| parts[0].match_value::<IS_UNORDERED>(&lanes.into(), frame))
                    && parts[1].match_value::<IS_UNORDERED>(&RuleValue::Type(ty.element()), frame)
            }
            (ValuePattern::Pointer(pattern), RuleValue::Type(ty)) => {
                matches!(ty.kind(), TypeKind::Ptr(space) if pattern.match_value::<IS_UNORDERED>(&RuleValue::int(*space), frame))
            }
            (ValuePattern::Declared(expected, patterns), RuleValue::Type(ty)) => match ty.kind() {
                TypeKind::Declared(declaration, parameters) if declaration == expected => {
                    let values = declaration.parameters().iter().zip(parameters.values());
                    let values: Vec<_> = values.map(|(def, value)| RuleValue::from_attr(value, def.kind)).collect();
                    Self::match_all::<IS_UNORDERED>(patterns, &values, frame)
                }
                TypeKind::Vector(lanes, element) if !lanes.scalable && expected.name().as_str() == "vector" => {
                    let shape = [RuleValue::int(lanes.min)].into_iter().collect();
                    Self::match_all::<IS_UNORDERED>(patterns, &[shape, RuleValue::Type(*element)], frame)
                }
                _ => false,
            },
            (ValuePattern::List(patterns, None), RuleValue::List(items)) => {
                Self::match_all::<IS_UNORDERED>(patterns, items, frame)
            }
            (ValuePattern::List(patterns, Some(rest)), RuleValue::List(items)) => {
                items.split_at_checked(patterns.len()).is_some_and(|(first, others)| {
                    Self::match_all::<IS_UNORDERED>(patterns, first, frame)
                        && rest.match_value::<IS_UNORDERED>(&others.iter().cloned().collect(), frame)
                })
            }
            (ValuePattern::Record(expected, patterns), RuleValue::Record(name, fields)) => {
                expected == name && Self::match_all::<IS_UNORDERED>(patterns, fields, frame)
            }
            _ => false,
        }
    }

    /// Returns the only value that it matches, if no variable in it is poison in `frame`.
    pub(crate) fn substitute(&self, frame: &[RuleValue]) -> Option<RuleValue> {
        match self {
            ValuePattern::Any => None,
            ValuePattern::Bind(slot) | ValuePattern::Same(slot) => {
                Some(frame[*slot].clone()).filter(|value| *value != RuleValue::Poison)
            }
            ValuePattern::Equals(value) => Some(value.clone()),
            _ => self.assemble(
                self.list_children().into_iter().map(|child| child.substitute(frame)).collect::<Option<_>>()?,
            ),
        }
    }

    /// The patterns directly in it.
    pub(crate) fn list_children(&self) -> Vec<&ValuePattern> {
        match self {
            ValuePattern::Vector(parts) => parts.iter().collect(),
            ValuePattern::Pointer(space) => vec![space],
            ValuePattern::Declared(_, patterns) | ValuePattern::Record(_, patterns) => patterns.iter().collect(),
            ValuePattern::List(patterns, rest) => patterns.iter().chain(rest.as_deref()).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns the value that has its structure, with `children` for [`ValuePattern::list_children`].
    pub(crate) fn assemble(&self, mut children: Vec<RuleValue>) -> Option<RuleValue> {
        Some(match self {
            ValuePattern::Vector(_) => {
                RuleValue::Type(Type::checked_vector(children[0].lanes().ok()?, children[1].ty().ok()?).ok()?)
            }
            ValuePattern::Pointer(_) => RuleValue::Type(Type::ptr(children[0].to_integer().ok()?)),
            ValuePattern::Declared(declaration, _) => {
                RuleValue::Type(declaration.instantiate(&convert_parameters(*declaration, &children).ok()?).ok()?)
            }
            ValuePattern::Record(name, _) => RuleValue::Record(*name, children.into()),
            ValuePattern::List(_, rest) => {
                let others = children.pop_if(|_| rest.is_some()).unwrap_or_else(RuleValue::unit);
                children.into_iter().chain(others.items().ok()?.iter().cloned()).collect()
            }
            _ => return None,
        })
    }
}

/// Equality that tells the two zeros apart, and finds a NaN equal to itself.
#[inline]
fn is_identical(first: &RuleValue, second: &RuleValue) -> bool {
    let are_identical = |first: &[RuleValue], second: &[RuleValue]| {
        first.len() == second.len() && first.iter().zip(second).all(|(first, second)| is_identical(first, second))
    };
    match (first, second) {
        (RuleValue::Float(first), RuleValue::Float(second)) => first.to_bits() == second.to_bits(),
        (RuleValue::List(first), RuleValue::List(second)) => are_identical(first, second),
        (RuleValue::Record(name, first), RuleValue::Record(other_name, second)) => {
            name == other_name && are_identical(first, second)
        }
        _ => first == second,
    }
}
