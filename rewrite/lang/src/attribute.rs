//! Conversions between attributes and the values that rules compute with.

use lanefold_ir::{Attr, AttrKind, Attrs, Declaration, Symbol};

use crate::{RuleValue, SymbolicId};

/// The constructor that tells a symbol from a string where no declaration does.
const NESTED_SYMBOL: &str = "Attribute.Symbol";

impl From<&Attr> for RuleValue {
    fn from(attr: &Attr) -> RuleValue {
        match attr {
            Attr::Int(value) => RuleValue::int(*value),
            Attr::Ints(values) => values.iter().map(|&value| RuleValue::int(value)).collect(),
            Attr::Type(ty) => RuleValue::Type(*ty),
            Attr::Word(text) | Attr::String(text) | Attr::Symbol(text) => RuleValue::Symbol(*text),
            Attr::Float(bits) => RuleValue::Float(f64::from_bits(*bits)),
            Attr::Bool(value) => RuleValue::Bool(*value),
            Attr::Array(items) => items.values().iter().map(|item| RuleValue::from_attr(item, AttrKind::Any)).collect(),
            Attr::Record(name, fields) => {
                RuleValue::Record(*name, fields.values().iter().map(RuleValue::from).collect())
            }
            Attr::SymbolicInt(index) => RuleValue::Symbolic(SymbolicId(*index)),
            Attr::SymbolicInts(indices) => {
                indices.iter().map(|&index| RuleValue::Symbolic(SymbolicId(index))).collect()
            }
        }
    }
}

impl RuleValue {
    /// Converts an attribute of `kind`, so that [`RuleValue::to_attr`] restores it.
    #[inline]
    pub(crate) fn from_attr(attr: &Attr, kind: AttrKind) -> RuleValue {
        match attr {
            Attr::Symbol(name) if kind == AttrKind::Any => {
                RuleValue::Record(Symbol::new(NESTED_SYMBOL), [RuleValue::Symbol(*name)].into())
            }
            Attr::Record(name, fields) if kind == AttrKind::Any => RuleValue::Record(
                *name,
                fields.values().iter().map(|field| RuleValue::from_attr(field, kind)).collect(),
            ),
            _ => attr.into(),
        }
    }

    pub(crate) fn to_attr(&self, kind: AttrKind) -> Result<Attr, String> {
        let may_be_symbolic = matches!(kind, AttrKind::Int | AttrKind::Align | AttrKind::Ints);
        may_be_symbolic.then(|| self.to_symbolic_attr()).flatten().unwrap_or_else(|| self.to_concrete_attr(kind))
    }

    pub(crate) fn to_concrete_attr(&self, kind: AttrKind) -> Result<Attr, String> {
        let convert_items = |items: &[RuleValue], kind| {
            items
                .iter()
                .map(|item| item.to_concrete_attr(kind))
                .collect::<Result<Vec<_>, _>>()
                .map(|items| Attrs::new(&items))
        };
        Ok(match (kind, self) {
            (AttrKind::Int | AttrKind::Align, _) => Attr::Int(self.to_integer()?),
            (AttrKind::Any, _) if self.is_number() => Attr::Int(self.to_integer()?),
            (AttrKind::Ints, _) => {
                Attr::Ints(self.items()?.iter().map(RuleValue::to_integer).collect::<Result<_, _>>()?)
            }
            (AttrKind::Type, _) | (AttrKind::Any, RuleValue::Type(_)) => Attr::Type(self.ty()?),
            (AttrKind::Word(_), RuleValue::Symbol(word)) => Attr::Word(*word),
            (AttrKind::Float, RuleValue::Int(value)) => Attr::Float((*value as f64).to_bits()),
            (AttrKind::Float | AttrKind::Any, RuleValue::Float(value)) => Attr::Float(value.to_bits()),
            (AttrKind::Bool | AttrKind::Any, RuleValue::Bool(value)) => Attr::Bool(*value),
            (AttrKind::String | AttrKind::Any, RuleValue::Symbol(text)) => Attr::String(*text),
            (AttrKind::Symbol, RuleValue::Symbol(name)) => Attr::Symbol(crate::symbols::canonicalize_symbol(*name)),
            (AttrKind::Types, RuleValue::List(items)) => Attr::Array(convert_items(items, AttrKind::Type)?),
            (AttrKind::Array | AttrKind::Any, RuleValue::List(items)) => {
                Attr::Array(convert_items(items, AttrKind::Any)?)
            }
            (AttrKind::Record(declaration), RuleValue::Record(name, fields)) if *name == declaration.name() => {
                Attr::Record(*name, Attrs::new(&convert_parameters(declaration, fields)?))
            }
            (AttrKind::Any | AttrKind::Symbol, RuleValue::Record(name, fields)) if name.as_str() == NESTED_SYMBOL => {
                fields[0].to_concrete_attr(AttrKind::Symbol)?
            }
            (AttrKind::Any, RuleValue::Record(name, fields)) => {
                Attr::Record(*name, convert_items(fields, AttrKind::Any)?)
            }
            _ => return self.report_mismatch(&kind.to_string()),
        })
    }
}

/// Converts `values` to the kinds of the parameters of `declaration`.
pub(crate) fn convert_parameters(declaration: Declaration, values: &[RuleValue]) -> Result<Vec<Attr>, String> {
    declaration.check_arity(values.len())?;
    declaration.parameters().iter().zip(values).map(|(def, value)| value.to_concrete_attr(def.kind)).collect()
}
