//! Resolving rules, and the sets of ops that rules and targets name.

use lanefold_ir::{Diagnostic, Result, Symbol};

use super::pattern::not_a_pattern;
use super::{ANY, Resolver, Scope, Sides};
use crate::code::{Body, Code, Form, OpPattern, Operator, Slot};
use crate::target::{Selection, Selector};
use crate::{PassTest, Reach, Rule, RuleKind, RuleTest};
use lanefold_syntax::ast::{self, ExprKind, Tree, Word};

impl<'a> Resolver<'a, &mut crate::Library> {
    pub(super) fn resolve_rule(&mut self, rule: &ast::Rule<'a>, set: Symbol, kind: RuleKind) -> Result<()> {
        let name = self.define("rule", rule.name)?;
        let (first_root, other_roots) = match &rule.pattern.kind {
            ExprKind::List(roots) if let [first, others @ ..] = &roots[..] => (*first, others),
            _ => (rule.pattern, &[][..]),
        };
        let (root, ty) =
            if let ExprKind::Typed(root, ty) = first_root.kind { (root, Some(ty)) } else { (first_root, None) };
        let call = match &root.kind {
            ExprKind::Call(call) if ty.is_none() => call,
            ExprKind::Call(_) => {
                return Err(Diagnostic::at(
                    rule.pattern.span,
                    "the result type of the matched op follows its name: `vector.add<V>(a, b)`",
                ));
            }
            _ => {
                return Err(
                    not_a_pattern(root).with_help("the left side of a rule is an op, such as `vector.add(a, b)`")
                );
            }
        };
        self.scope = Scope::default();
        if let Some((variable, selection)) = &rule.family {
            self.declare(variable.text);
            self.scope.family = Some((variable.text, Vec::new()));
            let base_dialect = self.library.registry.parallel_dialects().first().map(|dialect| format!("{dialect}."));
            let prefix = self.family_prefix(call.callee.text);
            let members =
                self.resolve_members(selection, if prefix == Some(ANY) { base_dialect.as_deref() } else { prefix })?;
            if members.is_empty() {
                return Err(Diagnostic::at(
                    call.callee.span,
                    format!("`{}` is an op for no member of the family", call.callee.text),
                ));
            }
            self.scope.family = Some((variable.text, members));
        }
        if call.callee.text.starts_with(ANY) {
            self.range_over_dialects();
        }
        let sides = rule.is_two_way.then(|| Sides::new(root.span, rule.body.span, &self.scope));
        let mut pattern = self.resolve_op_pattern(call, root)?;
        pattern.siblings = other_roots.iter().map(|root| self.resolve_further_root(root)).collect::<Result<_>>()?;
        let is_structural = |pattern: &OpPattern| {
            pattern.regions.len() + pattern.successors.len() + pattern.groups.len() + pattern.siblings.len() > 0
        };
        if rule.is_two_way && pattern.contains(&is_structural) {
            return Err(Diagnostic::at(
                rule.pattern.span,
                "a rule with regions, successors, operand groups or several roots holds one way",
            )
            .with_help("write `=>`"));
        }
        if let (Some((_, members)), Some(_)) = (&mut self.scope.family, self.scope.predicate) {
            let is_own = |member: Symbol| {
                let dialect = |name: &'static str| name.split('.').next();
                pattern.op.opcode(Some(member)).is_some_and(|root| dialect(root.name()) == dialect(member.as_str()))
            };
            members.retain(|&member| is_own(member) && pattern.admits(Some(member)));
        }
        let (mut guards, variables) = (Vec::new(), self.scope.collect_variables());
        rule.guards.iter().try_for_each(|guard| self.conjuncts(guard, &mut guards))?;
        let numbers = std::mem::take(&mut self.scope.numbers);
        let body = self.resolve_expression(rule.body)?;
        let rule = Rule {
            whole: rule.whole,
            set,
            kind,
            is_preferred: rule.is_preferred,
            is_two_way: rule.is_two_way,
            is_for_egraph: rule.is_for_egraph,
            sides,
            tests: rule.tests.iter().map(resolve_test).collect::<Result<_>>()?,
            variables,
            only_tested: rule.only_tested.map(|reason| reason.text.into()),
            guards,
            numbers,
            ..self.finish_rule(name, rule.name, pattern, body)
        };
        self.library.rules.push(rule);
        Ok(())
    }

    /// Returns the variable through whose users the root `tree` is found, and its pattern.
    fn resolve_further_root(&mut self, tree: Tree<'a>) -> Result<(Slot, OpPattern)> {
        let (ExprKind::Call(call), first_own_slot) = (&tree.kind, self.scope.slots) else {
            return Err(not_a_pattern(tree));
        };
        let pattern = self.resolve_op_pattern(call, tree)?;
        let shared = pattern.operands.iter().find_map(|operand| match operand.form {
            Form::Same(slot) if slot < first_own_slot => Some(slot),
            _ => None,
        });
        let error = || Diagnostic::at(tree.span, "each further root needs an operand that an earlier root binds");
        Ok((shared.ok_or_else(error)?, pattern))
    }

    /// Adds each operand of a chain of `&&`, so that a mismatch can name the one that fails.
    fn conjuncts(&mut self, guard: Tree<'a>, all: &mut Vec<Body>) -> Result<()> {
        match guard.kind {
            ExprKind::Binary(Operator::And, left, right) => {
                self.conjuncts(left, all).and_then(|()| self.conjuncts(right, all))
            }
            _ => self.resolve_condition(guard).map(|code| all.push(code.into())),
        }
    }

    /// Expands the family over the parallel dialects, creating one if the rule has none.
    fn range_over_dialects(&mut self) {
        let dialects = self.library.registry.parallel_dialects().iter();
        self.scope.family = Some(match self.scope.family.take() {
            Some((variable, ops)) => {
                let member = |dialect: &str, op: Symbol| Symbol::new(&[dialect, ".", op.as_str()].concat());
                (variable, dialects.flat_map(|dialect| ops.iter().map(move |&op| member(dialect, op))).collect())
            }
            None => {
                self.declare("");
                ("", dialects.map(|dialect| Symbol::new(dialect)).collect())
            }
        });
        self.scope.predicate = Some(self.declare(""));
    }

    /// Attaches the test to each rule that it names. A rule that cannot be proved then counts as tested.
    pub(super) fn resolve_pass_test(&mut self, pass: Word, test: &ast::RuleTest, names: &[Word]) -> Result<()> {
        self.library.find_pass(pass.text).map_err(|error| error.or_at(pass.span))?;
        for name in names {
            let known = self.library.rules.iter().map(|rule| rule.name.as_str());
            let unknown = || Diagnostic::unknown(name.span, "rule", name.text, known.clone());
            let index = known.clone().rposition(|known| known == name.text).ok_or_else(unknown)?;
            let rule = &mut self.library.rules[index];
            rule.pass_tests.push(PassTest { file: self.file, pass: pass.text.into(), test: resolve_test(test)? });
            if rule.reach >= Reach::Function || rule.within.is_some() || rule.pattern.is_placed() {
                rule.only_tested.get_or_insert_with(|| "it depends on the program around the op".into());
            }
        }
        Ok(())
    }

    /// A general rule with no guard and no test, from the current scope.
    pub(super) fn finish_rule(&self, name: Symbol, word: Word, pattern: OpPattern, body: Code) -> Rule {
        Rule {
            name,
            location: self.location(word.span),
            whole: word.span,
            set: name,
            kind: RuleKind::General,
            within: None,
            is_preferred: false,
            is_two_way: false,
            is_for_egraph: false,
            sides: None,
            is_lowering: !self.scope.reads_context && self.reach().0 < Reach::Context,
            is_lowered_meaning: false,
            reach: self.reach().0,
            tests: Vec::new(),
            pass_tests: Vec::new(),
            only_tested: None,
            members: self
                .scope
                .family
                .as_ref()
                .map_or(vec![None], |(_, members)| members.iter().copied().map(Some).collect()),
            pattern,
            guards: Vec::new(),
            body: body.into(),
            variables: self.scope.collect_variables(),
            numbers: Vec::new(),
            slots: self.scope.slots,
        }
    }

    fn find_group(&self, name: &str) -> Option<&[Symbol]> {
        self.library.registry.groups().iter().find(|(group, _)| group.as_str() == name).map(|(_, members)| &members[..])
    }

    /// The members of a family. Those of a group that make no op after `prefix` are left out.
    fn resolve_members(&self, selection: &ast::Selection, prefix: Option<&str>) -> Result<Vec<Symbol>> {
        let registry = &self.library.registry;
        let expand = |words: &[Word]| {
            let mut members = Vec::new();
            for word in words {
                let is_op = |member: &Symbol| {
                    prefix.is_none_or(|prefix| registry.get(&[prefix, member.as_str()].concat()).is_some())
                };
                if let Some(group) = self.find_group(word.text) {
                    members.extend(group.iter().copied().filter(is_op));
                } else if word.text.contains(['.', '*']) && prefix.is_none_or(str::is_empty) {
                    let selected = Selection { included: self.resolve_selectors(&[*word])?, excluded: Vec::new() };
                    members.extend(selected.among(registry.ops()).map(|op| Symbol::new(op.name())));
                } else if is_op(&Symbol::new(word.text)) {
                    members.push(Symbol::new(word.text));
                } else {
                    let ops = registry.ops().iter().filter_map(|op| op.name().strip_prefix(prefix?));
                    return Err(Diagnostic::unknown(
                        word.span,
                        "op or group",
                        word.text,
                        ops.chain(registry.groups().iter().map(|(name, _)| name.as_str())),
                    ));
                }
            }
            Ok(members)
        };
        let mut seen: hashbrown::HashSet<_> = expand(&selection.excluded)?.into_iter().collect();
        Ok(expand(&selection.included)?.into_iter().filter(|&member| seen.insert(member)).collect())
    }

    pub(super) fn resolve_selection(&self, selection: &ast::Selection) -> Result<Selection> {
        Ok(Selection {
            included: self.resolve_selectors(&selection.included)?,
            excluded: self.resolve_selectors(&selection.excluded)?,
        })
    }

    /// Resolves names of ops, wildcards such as `vector.*`, and groups within a dialect such as `vp.lanewise`.
    fn resolve_selectors(&self, words: &[Word]) -> Result<Vec<Selector>> {
        let (registry, mut selectors) = (&self.library.registry, Vec::new());
        for word in words {
            let (prefix, last) = word.text.split_at(word.text.rfind('.').map_or(0, |dot| dot + 1));
            if last == "*" && registry.ops().iter().any(|op| op.name().starts_with(prefix)) {
                selectors.push(Selector::Prefix(prefix.into()));
            } else if last == "*" {
                return Err(Diagnostic::unknown(
                    word.span,
                    "dialect",
                    prefix.trim_end_matches('.'),
                    registry.dialects(),
                ));
            } else if let Some(group) = self.find_group(last).filter(|_| !prefix.is_empty()) {
                selectors.extend(
                    group
                        .iter()
                        .filter_map(|member| registry.get(&[prefix, member.as_str()].concat()))
                        .map(Selector::Op),
                );
            } else {
                selectors.push(Selector::Op(registry.find(word.text, word.span)?));
            }
        }
        Ok(selectors)
    }
}

fn resolve_test(test: &ast::RuleTest) -> Result<RuleTest> {
    let resolve_setting = |(name, value): &(Word, Tree)| {
        let value =
            super::literal(value).ok_or_else(|| Diagnostic::at(value.span, "a test sets a setting to a literal"))?;
        Ok((name.text.to_owned(), name.span, value))
    };
    Ok(RuleTest {
        span: test.span,
        target: test.target.map(|name| (name.text.to_owned(), name.span)),
        settings: test.settings.iter().map(resolve_setting).collect::<Result<_>>()?,
        input: test.input,
        expected: test.expected,
        expectation_span: test.expectation_span,
    })
}
