//! Resolving the clauses of declared ops and types that compute: their types, verifiers and meanings.

use lanefold_ir::{Arity, Declaration, Diagnostic, Opcode, Result, Span, Symbol, Traits};
use lanefold_syntax::ast::{self, ExprKind, OpDeclaration, Property, Tree, TypeDeclaration, Word};

use super::type_pattern::is_variable_name;
use super::{Resolver, Scope};
use crate::code::{Argument, Body, Expr, Form, GroupPattern, OpPattern, OpRef, Pattern, ValuePattern};
use crate::typing::{Extent, OpConstraints, TypeConstraint, TypeSemantics, TypeSource, Verifier};
use crate::{Reach, Rule, RuleId, RuleKind};

/// A declaration whose clauses remain to be resolved.
pub(super) enum Member<'d, 'a> {
    Op(Opcode, &'d OpDeclaration<'a>),
    /// With the ops that pack and unpack its values.
    Type(Declaration, &'d TypeDeclaration<'a>, Option<[Opcode; 2]>),
}

/// Whether `tree` may mention a type variable, or a name that `is_field` accepts.
pub(super) fn has_variables(tree: Tree, is_field: &dyn Fn(&str) -> bool) -> bool {
    let has_any = |trees: &[Tree]| trees.iter().any(|tree| has_variables(tree, is_field));
    match &tree.kind {
        ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Text(_) => false,
        ExprKind::Name(name) => is_variable_name(name) || name.split('.').next().is_some_and(is_field),
        ExprKind::Negate(inner) | ExprKind::Pointer(inner) => has_variables(inner, is_field),
        ExprKind::Vector(first, second) | ExprKind::Binary(_, first, second) => has_any(&[first, second]),
        ExprKind::List(items) | ExprKind::Parameterized(_, items) => has_any(items),
        ExprKind::Call(call) => {
            has_any(&call.arguments) || call.properties.iter().any(|it| matches!(it, Property::Rest(_)))
        }
        _ => true,
    }
}

/// The types in the `means` clause of a type, each with its name if it has one.
pub(super) fn list_parts<'a>(means: Tree<'a>) -> Vec<(Option<&'a str>, Tree<'a>)> {
    let split = |part: Tree<'a>| match part.kind {
        ExprKind::Typed(&ast::Expr { kind: ExprKind::Name(name), .. }, ty) => (Some(name), ty),
        ExprKind::Spread(list) => (None, list),
        _ => (None, part),
    };
    if let ExprKind::List(parts) = &means.kind {
        parts.iter().copied().map(split).collect()
    } else {
        vec![split(means)]
    }
}

fn strip_spread<'a>(tree: Tree<'a>) -> (Tree<'a>, bool) {
    if let ExprKind::Spread(list) = tree.kind { (list, true) } else { (tree, false) }
}

impl<'a> Resolver<'a, &mut crate::Library> {
    pub(super) fn resolve_clauses(&mut self, member: Member<'_, 'a>) -> Result<()> {
        match member {
            Member::Type(declaration, declared, ops) => self.resolve_type_semantics(declaration, declared, ops),
            Member::Op(opcode, op) => {
                if opcode.is(Traits::CONSTRAINED) {
                    self.resolve_constraints(opcode, op)?;
                }
                op.means.map_or(Ok(()), |body| self.resolve_semantics(opcode, op, body))
            }
        }
    }

    /// Whether the type `tree` is computed from variables, and so is no pattern.
    fn is_computed(&self, tree: Tree<'a>) -> bool {
        let is_field = |name: &str| self.scope.variables.iter().any(|&(known, _)| known == name);
        let has_any = |trees: &[Tree<'a>]| trees.iter().any(|tree| self.is_computed(tree));
        match &tree.kind {
            ExprKind::Name(name) if is_variable_name(name) && !name.contains('.') => false,
            ExprKind::Spread(inner) | ExprKind::Pointer(inner) => self.is_computed(inner),
            ExprKind::Vector(lanes, element) => has_any(&[lanes, element]),
            ExprKind::List(items) | ExprKind::Parameterized(_, items) => has_any(items),
            _ => has_variables(tree, &is_field),
        }
    }

    fn resolve_type_constraint(&mut self, tree: Tree<'a>, extent: Extent) -> Result<TypeConstraint> {
        let source = match self.is_computed(tree) {
            true => TypeSource::Computed(self.resolve_expression(tree)?.into()),
            false => TypeSource::Pattern(self.resolve_type_pattern(tree)?),
        };
        Ok(TypeConstraint { source, extent, location: self.location(tree.span) })
    }

    fn resolve_type_list(&mut self, items: &[Tree<'a>], span: Span) -> Result<Body> {
        let items = self.resolve_arguments(items)?;
        Ok(self.code(Expr::List(items), span).into())
    }

    fn resolve_verifiers(&mut self, verifiers: &[ast::Verifier<'a>]) -> Result<Vec<Verifier>> {
        let resolve = |verifier: &ast::Verifier<'a>| {
            let condition = self.with_scope(|resolver| resolver.resolve_condition(verifier.condition))?.into();
            Ok(Verifier { condition, reason: verifier.reason.map(|reason| reason.text.into()) })
        };
        let verifiers = verifiers.iter().map(resolve).collect::<Result<_>>()?;
        match self.reach() {
            (Reach::Shape, _) => Ok(verifiers),
            (_, span) => Err(Diagnostic::at(
                span,
                "the types and the verifier of a declaration can ask only about types and attributes",
            )),
        }
    }

    fn resolve_constraints(&mut self, opcode: Opcode, op: &OpDeclaration<'a>) -> Result<()> {
        self.scope = Scope::default();
        // The attributes take the first slots, and the operands' names the next ones.
        opcode.def().attrs.iter().for_each(|attr| _ = self.declare(attr.name));
        let (mut operands, mut results, mut regions) = (Vec::new(), Vec::new(), Vec::new());
        let names: Vec<_> = op.operands.iter().map(|_| self.declare("")).collect();
        for (operand, slot) in op.operands.iter().zip(names) {
            let (ty, is_list) = strip_spread(operand.ty);
            operands.push(self.resolve_type_constraint(ty, if is_list { Extent::List } else { Extent::Each })?);
            // An operand may have the name of its type, as `index` does.
            if self.library.registry.named_type(operand.name.text).is_none() {
                self.scope.variables.push((operand.name.text, slot));
            }
        }
        let region_types = op.regions.iter().flat_map(|region| &region.signature).flatten().flatten();
        let get_list_name = |tree: &Tree<'a>| match strip_spread(tree) {
            (&ast::Expr { kind: ExprKind::Name(name), .. }, true) => Some(name),
            _ => None,
        };
        let list_names: Vec<_> = region_types.filter_map(get_list_name).collect();
        for result in &op.results {
            let is_list = get_list_name(result).is_some_and(|name| list_names.contains(&name));
            results.push(
                self.resolve_type_constraint(
                    strip_spread(result).0,
                    if is_list { Extent::List } else { Extent::Each },
                )?,
            );
        }
        for ast::RegionDeclaration { name, signature, .. } in &op.regions {
            regions.push(match signature {
                Some([parameters, yields]) => {
                    Some([self.resolve_type_list(parameters, name.span)?, self.resolve_type_list(yields, name.span)?])
                }
                None => None,
            });
        }
        let resolve_bound = |(name, kinds): &(Word, Vec<Word>)| {
            let known = self.scope.variables.iter().map(|variable| variable.0);
            let slot = self
                .variable(name.text)
                .ok_or_else(|| Diagnostic::unknown(name.span, "type variable", name.text, known))?;
            Ok((slot, super::dialect::kinds_of(kinds)?))
        };
        let bounds = op.bounds.iter().map(resolve_bound).collect::<Result<_>>()?;
        let verifiers = self.resolve_verifiers(&op.verifiers)?;
        let constraints = OpConstraints {
            operands,
            results,
            regions,
            bounds,
            verifiers,
            slots: self.scope.slots,
            valid_typings: Default::default(),
        };
        self.library.typing.ops.insert(opcode, constraints.into());
        Ok(())
    }

    fn resolve_type_semantics(
        &mut self,
        declaration: Declaration,
        declared: &TypeDeclaration<'a>,
        ops: Option<[Opcode; 2]>,
    ) -> Result<()> {
        self.scope = Scope::default();
        declared.parameters.iter().for_each(|parameter| _ = self.declare(parameter.name.text));
        let parts = declared.means.map_or(Vec::new(), list_parts);
        parts.iter().for_each(|_| _ = self.declare(""));
        let resolve_part =
            |&(_, ty): &(_, Tree<'a>)| Ok(Argument { value: self.resolve_expression(ty)?, is_spread: true });
        let types = parts.iter().map(resolve_part).collect::<Result<_>>()?;
        let representation = ops.map(|ops| (self.code(Expr::List(types), declared.name.span).into(), ops));
        let verifiers = self.resolve_verifiers(&declared.verifiers)?;
        for ((name, ty), slot) in parts.iter().zip(declared.parameters.len()..).filter(|_| declared.invariant.is_some())
        {
            let error =
                || Diagnostic::at(ty.span, "a type with an invariant names each of its parts: `means (value: i32)`");
            self.scope.variables.push((name.ok_or_else(error)?, slot));
        }
        let invariant = self.resolve_optional(declared.invariant)?.map(Body::from);
        let semantics = TypeSemantics { verifiers, representation, invariant, slots: self.scope.slots };
        self.library.typing.types.insert(declaration, semantics.into());
        Ok(())
    }

    fn resolve_declared_pattern(&mut self, ty: Tree<'a>) -> Result<ValuePattern> {
        if self.is_computed(ty) { Ok(ValuePattern::Any) } else { self.resolve_type_pattern(ty) }
    }

    /// Adds a `means` clause, as a rule whose pattern is the op's declaration.
    fn resolve_semantics(&mut self, opcode: Opcode, op: &OpDeclaration<'a>, body: Tree<'a>) -> Result<()> {
        self.scope = Scope::default();
        let (def, location) = (opcode.def(), self.location(op.name.span));
        if let Some(member) = op.member {
            self.declare(lanefold_syntax::FAMILY_VARIABLE);
            self.scope.family = Some((lanefold_syntax::FAMILY_VARIABLE, vec![Symbol::new(member.text)]));
        }
        let mut pattern = OpPattern::new(OpRef::Fixed(opcode), location);
        (pattern.bind_flags, pattern.bind_results) = (Some(self.declare("flags")), Some(self.declare("result_types")));
        pattern.attrs = def.attrs.iter().map(|attr| (attr.name, ValuePattern::Bind(self.declare(attr.name)))).collect();
        let is_type_name = |name: &str| self.library.registry.named_type(name).is_some();
        let names: Vec<_> = op
            .operands
            .iter()
            .map(|operand| if is_type_name(operand.name.text) { "" } else { operand.name.text })
            .collect();
        let slots: Vec<_> = names.into_iter().map(|name| self.declare(name)).collect();
        for result in op.results.iter().filter(|_| def.signature.more_results.is_none()) {
            pattern.results.push(self.resolve_declared_pattern(result)?);
        }
        for (operand, &slot) in op.operands.iter().zip(&slots) {
            if operand.arity == Arity::One {
                pattern.groups.push(GroupPattern::Operand(pattern.operands.len()));
                let ty = self.resolve_declared_pattern(operand.ty)?;
                pattern.operands.push(Pattern { form: Form::Any, bind: Some(slot), ty, location });
            } else {
                pattern.groups.push(GroupPattern::Bind(slot, operand.arity));
                pattern.rest =
                    Some(if def.segments.is_empty() { (pattern.operands.len(), slot) } else { (0, self.declare("")) });
            }
        }
        pattern.groups.retain(|_| !def.segments.is_empty());
        self.scope.variables.extend(op.operands.iter().map(|operand| operand.name.text).zip(slots));
        pattern.regions = op.regions.iter().map(|region| self.declare(region.name.text)).collect();
        pattern.successors = op.successors.iter().map(|name| self.declare(name.text)).collect();
        let body = self.resolve_expression(body)?;
        self.scope.reads_context = !op.regions.is_empty() || def.is_placed();
        let rule = Rule {
            kind: RuleKind::Semantics,
            is_lowered_meaning: op.is_lowered_by_meaning,
            ..self.finish_rule(Symbol::new(opcode.name()), op.name, pattern, body)
        };
        self.library.semantics_rules.insert(opcode, RuleId(self.library.rules.len() as u32));
        self.library.rules.push(rule);
        Ok(())
    }
}
