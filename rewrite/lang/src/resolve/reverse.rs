//! Reading a two-way rule from right to left.

use hashbrown::HashSet;
use lanefold_ir::{Span, Symbol};
use typed_arena::Arena;

use super::{Resolver, Scope};
use crate::code::{Body, OpPattern, Slot};
use crate::{Library, RuleId};
use lanefold_syntax::ast::{ExprKind, Statement};

/// The source positions of the two sides of a rule, and the scope that precedes both.
#[derive(Clone, Debug)]
pub struct Sides {
    left: Span,
    right: Span,
    family: Option<(Symbol, Vec<Symbol>)>,
    predicate: Option<Slot>,
    slots: usize,
}

impl Sides {
    pub(super) fn new(left: Span, right: Span, scope: &Scope) -> Sides {
        let family = scope.family.as_ref().map(|(name, members)| (Symbol::new(name), members.clone()));
        Sides { left, right, family, predicate: scope.predicate, slots: scope.slots }
    }
}

/// A rule's right side resolved as a pattern, and its left side as the replacement.
#[derive(Debug)]
pub struct Reversed {
    pub pattern: OpPattern,
    pub body: Body,
    pub slots: usize,
}

impl Library {
    /// `None` unless the right side is a pattern that binds all that the left side needs.
    pub(crate) fn reversed(&self, id: RuleId) -> Option<Reversed> {
        let (sides, file, arena) = (self.rule(id).sides.as_ref()?, self.rule(id).location.file, Arena::new());
        let (text, variable) = (self.source(file).text(), sides.family.as_ref().map_or("", |family| family.0.as_str()));
        let left = lanefold_syntax::parse_pattern(text, sides.left, variable, &arena).ok()?;
        let ExprKind::Block(right) = &lanefold_syntax::parse_body(text, sides.right, variable, &arena).ok()?.kind
        else {
            return None;
        };
        let [Statement { binder: None, value: right }] = right[..] else { return None };
        let ExprKind::Call(call) = &right.kind else { return None };
        let scope = Scope {
            variables: sides.family.iter().map(|_| (variable, crate::code::MEMBER)).collect(),
            slots: sides.slots,
            family: sides.family.as_ref().map(|(_, members)| (variable, members.clone())),
            predicate: sides.predicate,
            is_reversed: true,
            is_deferred: self.is_built_in(file),
            ..Scope::default()
        };
        let mut resolver = Resolver { library: self, file, defined: HashSet::new(), is_deferring: true, scope };
        let pattern = resolver.is_op(call.callee.text).then(|| resolver.resolve_op_pattern(call, right).ok())??;
        let body = resolver.resolve_expression(left).ok()?.into();
        Some(Reversed { pattern, body, slots: resolver.scope.slots })
    }
}
