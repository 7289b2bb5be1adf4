//! Resolving patterns.

use lanefold_ir::{Arity, Diagnostic, Flags, OpDef, Result, Traits};

use super::Resolver;
use super::expression::{Bare, count_trailing_arguments, literal};
use crate::RuleValue;
use crate::code::{Form, GroupPattern, OpPattern, Pattern, RegionPattern, Slot, ValuePattern, Yielded};
use lanefold_syntax::ast::{Call, ExprKind, Property, Tree, Word};

/// The most commutative ops in one pattern: each doubles its forms.
const MAX_SWAPS: u32 = 10;

impl<'a, L: std::ops::Deref<Target = crate::Library>> Resolver<'a, L> {
    /// Declares a variable of a pattern, unless its name starts with `_`.
    fn create_fresh_variable(&mut self, name: Word<'a>) -> Result<Slot> {
        if self.variable(name.text).is_some() {
            return Err(Diagnostic::at(name.span, format!("`{}` is already bound", name.text)));
        }
        Ok(self.declare(if name.text.starts_with('_') { "" } else { name.text }))
    }

    fn resolve_spread_variable(&mut self, list: Tree<'a>) -> Result<Slot> {
        let ExprKind::Name(text) = list.kind else {
            return Err(Diagnostic::at(list.span, "only a name can stand for a list or a region in a pattern"));
        };
        self.create_fresh_variable(Word { text, span: list.span })
    }

    pub(super) fn resolve_value_pattern(&mut self, tree: Tree<'a>) -> Result<Pattern> {
        let mut pattern =
            Pattern { form: Form::Any, bind: None, ty: ValuePattern::Any, location: self.location(tree.span) };
        match (&tree.kind, literal(tree)) {
            (
                _,
                Some(
                    rule_value @ (RuleValue::Int(_)
                    | RuleValue::Big(_)
                    | RuleValue::Float(_)
                    | RuleValue::Bool(_)
                    | RuleValue::Poison
                    | RuleValue::List(_)),
                ),
            ) => pattern.form = Form::Literal(rule_value),
            (ExprKind::Typed(inner, ty), _) => {
                return Ok(Pattern { location: pattern.location, ..self.resolve_value_pattern(inner)? }
                    .typed(self.resolve_type_pattern(ty)?));
            }
            (ExprKind::Bound(name, inner), _) => {
                pattern = self.resolve_value_pattern(inner)?;
                if pattern.bind.replace(self.create_fresh_variable(*name)?).is_some() {
                    return Err(Diagnostic::at(
                        tree.span,
                        "`@` names the result of an op or a constant, not another name",
                    ));
                }
            }
            (ExprKind::Name(name), None) if !name.contains('.') => match self.resolve_pattern_variable(name) {
                ValuePattern::Bind(slot) => pattern.bind = Some(slot),
                ValuePattern::Same(slot) => (pattern.form, self.scope.reads_context) = (Form::Same(slot), true),
                _ => {}
            },
            (ExprKind::Call(call), _) if self.is_op(call.callee.text) => {
                pattern.form = Form::Op(Box::new(self.resolve_op_pattern(call, tree)?));
                self.scope.reads_context = true;
            }
            _ => return Err(not_a_pattern(tree)),
        }
        Ok(pattern)
    }

    pub(super) fn resolve_op_pattern(&mut self, call: &Call<'a>, tree: Tree<'a>) -> Result<OpPattern> {
        let (op, defs) = self.resolve_called_op(call)?;
        let mut pattern = OpPattern::new(op, self.location(tree.span));
        pattern.predicate = self.predicate_of(call.callee);
        for property in &call.properties {
            match *property {
                Property::Rest(name) => pattern.bind_properties = Some(self.resolve_spread_variable(name)?),
                Property::Named(name, value) => match (Self::attribute(name, &defs)?, value) {
                    (Some((attr, kind)), Some(value)) => {
                        pattern.attrs.push((attr, self.resolve_attribute_pattern(kind, value)?))
                    }
                    (Some((attr, _)), None) => pattern.attrs.push((attr, self.resolve_pattern_variable(name.text))),
                    (None, None) if name.text == "flags" => {
                        pattern.bind_flags = Some(self.create_fresh_variable(name)?)
                    }
                    (None, Some(variable)) if name.text == "flags" => {
                        pattern.bind_flags = Some(self.resolve_spread_variable(variable)?)
                    }
                    (None, _) => match Self::bare(name, &defs)? {
                        Bare::Flag(flags) => pattern.flags |= flags,
                        Bare::Word(attr, word) => pattern.attrs.push((attr, ValuePattern::Equals(word))),
                    },
                },
            }
        }
        let (operands, trailing) = call.arguments.split_at(call.arguments.len() - count_trailing_arguments(defs[0]));
        if self.is_parameterized_type(call.callee.text) && !call.results.is_empty() {
            pattern.results.push(self.resolve_declared_type_pattern(call.callee, &call.results)?);
        } else {
            self.resolve_result_patterns(&mut pattern, &call.results)?;
        }
        if defs[0].segments.is_empty() {
            self.resolve_operand_patterns(&mut pattern, operands)?;
        } else {
            self.resolve_group_patterns(&mut pattern, defs[0], operands)?;
        }
        for (index, tree) in trailing.iter().enumerate() {
            match tree.kind {
                _ if defs[0].regions == 0 => pattern.successors.push(self.resolve_spread_variable(tree)?),
                ExprKind::Lambda { ref params, is_variadic, body } => {
                    pattern.regions.push(self.declare(""));
                    let mut params =
                        params.iter().map(|&name| self.create_fresh_variable(name)).collect::<Result<Vec<_>>>()?;
                    let (rest, yielded) = (params.pop_if(|_| is_variadic), self.resolve_yielded_pattern(body)?);
                    pattern.contents.push(RegionPattern {
                        index,
                        params,
                        rest,
                        yielded,
                        location: self.location(tree.span),
                    });
                }
                _ => pattern.regions.push(self.resolve_spread_variable(tree)?),
            }
        }
        self.scope.reads_context |= !trailing.is_empty() || defs.iter().any(|def| def.is_placed());
        let is_open = |operand: &Pattern| {
            matches!((&operand.form, &operand.ty), (Form::Any, ValuePattern::Any)) && operand.bind.is_none()
        };
        let can_swap = pattern.rest.map_or(pattern.operands.len(), |(start, _)| start) >= 2
            && !pattern.operands[..2].iter().all(is_open);
        if can_swap && defs.iter().any(|def| def.traits.contains(Traits::COMMUTATIVE)) {
            if self.scope.swaps == MAX_SWAPS {
                return Err(Diagnostic::at(
                    call.callee.span,
                    format!("a pattern can have at most {MAX_SWAPS} commutative ops"),
                ));
            }
            pattern.swap = 1 << self.scope.swaps;
            self.scope.swaps += 1;
        }
        Ok(pattern)
    }

    fn resolve_yielded_pattern(&mut self, body: Tree<'a>) -> Result<Yielded> {
        Ok(match &body.kind {
            ExprKind::Call(call) if self.is_op(call.callee.text) => {
                Yielded::Op(Box::new(self.resolve_op_pattern(call, body)?))
            }
            ExprKind::List(items) => {
                Yielded::Values(items.iter().map(|item| self.resolve_value_pattern(item)).collect::<Result<_>>()?)
            }
            _ => Yielded::Values(vec![self.resolve_value_pattern(body)?]),
        })
    }

    fn resolve_group_patterns(&mut self, pattern: &mut OpPattern, def: &OpDef, operands: &[Tree<'a>]) -> Result<()> {
        // No operand has a fixed index.
        pattern.rest = Some((0, self.declare("")));
        for (group, &operand) in def.segments.iter().zip(operands) {
            if group.arity == Arity::One {
                pattern.groups.push(GroupPattern::Operand(pattern.operands.len()));
                pattern.operands.push(self.resolve_value_pattern(operand)?);
            } else {
                let name = if let ExprKind::Spread(name) = operand.kind { name } else { operand };
                pattern.groups.push(GroupPattern::Bind(self.resolve_spread_variable(name)?, group.arity));
            }
        }
        Ok(())
    }

    /// The result types are matched before the operands.
    fn resolve_result_patterns(&mut self, pattern: &mut OpPattern, results: &[Tree<'a>]) -> Result<()> {
        for result in results {
            match result.kind {
                ExprKind::Spread(list) if results.len() == 1 => {
                    pattern.bind_results = Some(self.resolve_spread_variable(list)?)
                }
                _ => pattern.results.push(self.resolve_type_pattern(result)?),
            }
        }
        Ok(())
    }

    fn resolve_operand_patterns(&mut self, pattern: &mut OpPattern, operands: &[Tree<'a>]) -> Result<()> {
        for operand in operands {
            match operand.kind {
                ExprKind::Spread(_) if pattern.predicate.is_some() => {
                    return Err(Diagnostic::at(operand.span, "a pattern for an op of `any` names each operand"));
                }
                ExprKind::Spread(_) if pattern.rest.is_some() => {
                    return Err(Diagnostic::at(operand.span, "an op's pattern can have only one `..`"));
                }
                ExprKind::Spread(list)
                | ExprKind::Typed(&lanefold_syntax::ast::Expr { kind: ExprKind::Spread(list), .. }, _) => {
                    pattern.rest = Some((pattern.operands.len(), self.resolve_spread_variable(list)?));
                }
                _ => pattern.operands.push(self.resolve_value_pattern(operand)?),
            }
        }
        Ok(())
    }
}

pub fn not_a_pattern(tree: Tree) -> Diagnostic {
    Diagnostic::at(tree.span, "this is not a pattern")
        .with_help("a pattern is an op such as `vector.add(a, b)`, a name, a constant or `_`")
}

impl Pattern {
    fn typed(self, ty: ValuePattern) -> Pattern {
        Pattern { ty, ..self }
    }
}

impl OpPattern {
    pub(crate) fn new(op: crate::code::OpRef, location: crate::Location) -> OpPattern {
        OpPattern {
            op,
            flags: Flags::empty(),
            attrs: Vec::new(),
            bind_flags: None,
            bind_properties: None,
            results: Vec::new(),
            bind_results: None,
            operands: Vec::new(),
            rest: None,
            predicate: None,
            regions: Vec::new(),
            contents: Vec::new(),
            successors: Vec::new(),
            groups: Vec::new(),
            siblings: Vec::new(),
            swap: 0,
            location,
        }
    }
}
