//! Resolving the patterns for types and attributes.

use lanefold_ir::{AttrDef, AttrKind, Declaration, Diagnostic, Result, Symbol};
use lanefold_syntax::ast::{ExprKind, Tree, Word};

use super::Resolver;
use crate::RuleValue;
use crate::code::{Constructor, Operator, ValuePattern};

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_uppercase() || c == '_')
}

impl<'a, L: std::ops::Deref<Target = crate::Library>> Resolver<'a, L> {
    pub(super) fn resolve_pattern_variable(&mut self, name: &'a str) -> ValuePattern {
        match self.variable(name) {
            _ if name.starts_with('_') => ValuePattern::Any,
            Some(slot) => ValuePattern::Same(slot),
            None => ValuePattern::Bind(self.declare(name)),
        }
    }

    pub(super) fn resolve_optional_type_pattern(&mut self, tree: Option<Tree<'a>>) -> Result<ValuePattern> {
        tree.map_or(Ok(ValuePattern::Any), |tree| self.resolve_type_pattern(tree))
    }

    /// Resolves a pattern for a type or a lane count. Its variables start with a capital, so that a misspelled type is
    /// not taken for one.
    pub(super) fn resolve_type_pattern(&mut self, tree: Tree<'a>) -> Result<ValuePattern> {
        Ok(match tree.kind {
            ExprKind::Name(name) if is_variable_name(name) => self.resolve_pattern_variable(name),
            ExprKind::Name(name) if name != "vscale" => {
                let registry = &self.library.registry;
                ValuePattern::Equals(RuleValue::Type(
                    registry.named_type(name).ok_or_else(|| registry.unknown_type(name, tree.span))?,
                ))
            }
            ExprKind::Vector(lanes, element) => {
                ValuePattern::Vector(Box::new([self.resolve_type_pattern(lanes)?, self.resolve_type_pattern(element)?]))
            }
            ExprKind::Parameterized(name, ref parameters) => self.resolve_declared_type_pattern(name, parameters)?,
            ExprKind::Pointer(space) => ValuePattern::Pointer(Box::new(self.resolve_type_pattern(space)?)),
            ExprKind::Binary(Operator::Multiply, _, count) if matches!(count.kind, ExprKind::Name(_)) => {
                return Err(Diagnostic::at(tree.span, "a variable stands for the whole lane count")
                    .with_help("write `vector<N x T>`, with the guard `scalable(N)`"));
            }
            _ => ValuePattern::Equals(self.constant(tree)?),
        })
    }

    /// Returns the declaration of the type `name`, if it takes `parameter_count` parameters.
    pub(super) fn find_type_declaration(&self, name: Word, parameter_count: usize) -> Result<Declaration> {
        let registry = &self.library.registry;
        let declaration = registry.find_type_declaration(name.text).ok_or_else(|| match registry.get(name.text) {
            Some(_) => Diagnostic::at(name.span, "expected the op's operands in `(..)`, with no space before them"),
            None => registry.unknown_type(name.text, name.span),
        })?;
        declaration
            .check_arity(parameter_count)
            .map(|()| declaration)
            .map_err(|reason| Diagnostic::at(name.span, reason))
    }

    pub(super) fn resolve_declared_type_pattern(
        &mut self,
        name: Word,
        parameters: &[Tree<'a>],
    ) -> Result<ValuePattern> {
        let declaration = self.find_type_declaration(name, parameters.len())?;
        let resolve = |(index, def): (usize, &AttrDef)| match (parameters.get(index), &def.default) {
            (Some(tree), _) => self.resolve_attribute_pattern(def.kind, tree),
            (None, default) => {
                Ok(default.as_ref().map_or(ValuePattern::Any, |value| ValuePattern::Equals(value.into())))
            }
        };
        let patterns = declaration.parameters().iter().enumerate().map(resolve).collect::<Result<_>>()?;
        Ok(ValuePattern::Declared(declaration, patterns))
    }

    fn resolve_list_pattern(&mut self, kind: AttrKind, items: &[Tree<'a>]) -> Result<ValuePattern> {
        let item_kind = match kind {
            AttrKind::Ints => AttrKind::Int,
            AttrKind::Types => AttrKind::Type,
            _ => AttrKind::Any,
        };
        let (mut patterns, mut rest) = (Vec::new(), None);
        for item in items {
            match item.kind {
                _ if rest.is_some() => return Err(Diagnostic::at(item.span, "in a list pattern, `..` comes last")),
                ExprKind::Spread(list) => rest = Some(Box::new(self.resolve_attribute_pattern(kind, list)?)),
                _ => patterns.push(self.resolve_attribute_pattern(item_kind, item)?),
            }
        }
        Ok(ValuePattern::List(patterns.into(), rest))
    }

    fn resolve_record_pattern(&mut self, name: Symbol, callee: Word, fields: &[Tree<'a>]) -> Result<ValuePattern> {
        self.check_field_count(Constructor::Named(name), callee.span, fields.len())?;
        let declaration = self.library.registry.find_attribute_declaration(name.as_str());
        let get_kind =
            |index: usize| declaration.map_or(AttrKind::Any, |declaration| declaration.parameters()[index].kind);
        let fields =
            fields.iter().enumerate().map(|(index, field)| self.resolve_attribute_pattern(get_kind(index), field));
        Ok(ValuePattern::Record(name, fields.collect::<Result<_>>()?))
    }

    /// Resolves a pattern for an attribute or for a parameter of a type.
    pub(super) fn resolve_attribute_pattern(&mut self, kind: AttrKind, tree: Tree<'a>) -> Result<ValuePattern> {
        let is_list = matches!(kind, AttrKind::Ints | AttrKind::Types | AttrKind::Array | AttrKind::Any);
        let literal = super::literal(tree);
        let value = match (kind, &tree.kind) {
            (AttrKind::Type, _) | (AttrKind::Any, ExprKind::Parameterized(..) | ExprKind::Vector(..)) => {
                return self.resolve_type_pattern(tree);
            }
            (AttrKind::Word(words), ExprKind::Name(word)) if words.contains(word) => RuleValue::from(*word),
            (_, ExprKind::Name("true" | "false")) => self.constant(tree)?,
            (_, ExprKind::Name(name)) if !name.contains('.') => return Ok(self.resolve_pattern_variable(name)),
            (_, ExprKind::List(items)) if is_list && literal.is_none() => {
                return self.resolve_list_pattern(kind, items);
            }
            (_, ExprKind::Call(call))
                if let Some(Constructor::Named(name)) = self.find_constructor(call.callee.text) =>
            {
                return self.resolve_record_pattern(name, call.callee, &call.arguments);
            }
            _ => self.constant(tree)?,
        };
        match value.to_attr(kind) {
            Ok(attr) if kind.admits(&attr) => Ok(ValuePattern::Equals((&attr).into())),
            _ => Err(Diagnostic::at(tree.span, format!("this attribute is {kind}"))),
        }
    }
}
