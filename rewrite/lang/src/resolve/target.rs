//! Resolving targets.

use lanefold_ir::{Diagnostic, Result};

use super::{Resolver, Scope};
use crate::code::Body;
use crate::features::{Implication, parse_toggle};
use crate::library::Global;
use crate::target::{CLAUSE_VARIABLES, Clause, ConversionRule, SetClause};
use crate::{Reach, RuleKind, Target, TargetId};
use lanefold_syntax::ast::{self, Tree, Word};

impl<'a> Resolver<'a, &mut crate::Library> {
    pub(super) fn resolve_target(&mut self, name: Word, base: Option<Word>, clauses: &[ast::Clause<'a>]) -> Result<()> {
        let id = TargetId(self.library.targets.len() as u32);
        let target = Target {
            name: self.define("target", name)?,
            location: self.location(name.span),
            base: base
                .map(|base| self.library.find_target(base.text).map_err(|error| error.or_at(base.span)))
                .transpose()?,
            detects: Vec::new(),
            clauses: Vec::new(),
            conversions: Vec::new(),
            settings: Vec::new(),
        };
        self.add_clauses(id, target, clauses).map(|target| self.library.targets.push(target))
    }

    pub(super) fn extend_target(&mut self, name: Word, clauses: &[ast::Clause<'a>]) -> Result<()> {
        let id = self.library.find_target(name.text).map_err(|error| error.or_at(name.span))?;
        self.library.targets[id.0 as usize] = self.add_clauses(id, self.library.target(id).clone(), clauses)?;
        Ok(())
    }

    fn add_clauses(&mut self, id: TargetId, mut target: Target, clauses: &[ast::Clause<'a>]) -> Result<Target> {
        for clause in clauses {
            match clause {
                ast::Clause::Legality { .. } => target.clauses.extend(self.resolve_legality(clause)?),
                ast::Clause::Convert { from, guard, into } => {
                    target.conversions.push(self.resolve_conversion(from, *guard, *into)?)
                }
                ast::Clause::Set { name, value, conditions } => {
                    target.settings.push(self.set(*name, value, conditions)?)
                }
                ast::Clause::Detect(triple, conditions) => {
                    target.detects.push((triple.text.into(), resolve_conditions(conditions)?))
                }
                ast::Clause::Features { sources, implied } => {
                    let [sources, implied] =
                        [sources, implied].map(|words| words.iter().map(|word| word.text.into()).collect());
                    self.library.implications.push(Implication { sources, implied });
                }
                ast::Clause::Rule(rule) => self.resolve_rule(rule, target.name, RuleKind::Target(id))?,
                ast::Clause::Def(_) => {}
            }
        }
        Ok(target)
    }

    pub(super) fn resolve_overrides(&mut self, span: lanefold_ir::Span, clauses: &[ast::Clause<'a>]) -> Result<()> {
        for clause in clauses.iter().filter(|clause| !matches!(clause, ast::Clause::Def(_))) {
            if let ast::Clause::Set { name, value, conditions } = clause {
                let clause = self.set(*name, value, conditions)?;
                self.library.override_settings.push(clause);
                continue;
            }
            let clause = self
                .resolve_legality(clause)?
                .ok_or_else(|| Diagnostic::at(span, "an `override` holds only `legal`, `illegal` and `set` clauses"))?;
            self.library.overrides.push(clause);
        }
        Ok(())
    }

    fn resolve_legality(&mut self, clause: &ast::Clause<'a>) -> Result<Option<Clause>> {
        let ast::Clause::Legality { is_legal, ops, guard, cost, reason } = clause else { return Ok(None) };
        let ops = self.resolve_selection(ops)?;
        self.scope = Scope { judged: Some(ops.clone()), ..Scope::default() };
        CLAUSE_VARIABLES.into_iter().for_each(|name| _ = self.declare(name));
        let guard = guard.map(|guard| self.resolve_condition(guard)).transpose()?.map(Body::from);
        let cost = self.resolve_optional(*cost)?.map(Body::from);
        self.require_shape()?;
        let reason = reason.map(|reason| lanefold_ir::Symbol::new(reason.text));
        Ok(Some(Clause { is_legal: *is_legal, ops, guard, cost, reason, slots: self.scope.slots }))
    }

    fn require_shape(&self) -> Result<()> {
        match self.reach() {
            (Reach::Shape, _) => Ok(()),
            (_, span) => Err(Diagnostic::at(span, "a target can ask only about an op's shape")
                .with_help("that is its types, its attributes, and operand classes such as `is_constant(mask)`")),
        }
    }

    fn resolve_conversion(
        &mut self,
        from: Tree<'a>,
        guard: Option<Tree<'a>>,
        into: Option<(Tree<'a>, Option<[Word; 2]>)>,
    ) -> Result<ConversionRule> {
        self.scope = Scope::default();
        let pattern = self.resolve_type_pattern(from)?;
        let guard = guard.map(|guard| self.resolve_condition(guard)).transpose()?.map(Body::from);
        let (parts, ops) = match into {
            Some((parts, ops)) => {
                let find_op = |name: Word| self.library.registry.find(name.text, name.span);
                let ops =
                    ops.map(|[pack, unpack]| Ok::<_, Diagnostic>([find_op(pack)?, find_op(unpack)?])).transpose()?;
                (Some(self.resolve_expression(parts)?.into()), ops.or_else(|| self.library.get_generic_packing_ops()))
            }
            None => (None, self.library.find_packing_ops(&pattern)),
        };
        let [pack, unpack] = ops.ok_or_else(|| {
            Diagnostic::at(from.span, "this does not say what the type becomes")
                .with_help("add `=> [types]`, or give the type a `means` clause")
        })?;
        self.require_shape()?;
        Ok(ConversionRule {
            location: self.location(from.span),
            from: pattern,
            guard,
            parts,
            pack,
            unpack,
            slots: self.scope.slots,
        })
    }

    fn set(&mut self, name: Word, value: Tree<'a>, conditions: &[Word]) -> Result<SetClause> {
        let Some(&Global::Setting(index)) = self.library.globals.get(name.text) else {
            return Err(Diagnostic::unknown(
                name.span,
                "setting",
                name.text,
                self.library.settings.iter().map(|setting| setting.name.as_str()),
            ));
        };
        let rule_value = self.constant(value)?;
        self.library.settings[index].check(&rule_value).map_err(|why| Diagnostic::at(value.span, why))?;
        Ok(SetClause { setting_index: index, value: rule_value, conditions: resolve_conditions(conditions)? })
    }
}

fn resolve_conditions(conditions: &[Word]) -> Result<Vec<String>> {
    let resolve = |word: &Word| match parse_toggle(word.text) {
        Some(_) => Ok(word.text.into()),
        None => Err(Diagnostic::at(word.span, "a feature condition starts with `+` or `-`")
            .with_help(format!("write \"+{}\" to require that it is enabled", word.text))),
    };
    conditions.iter().map(resolve).collect()
}
