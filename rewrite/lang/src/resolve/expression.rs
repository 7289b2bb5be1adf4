//! Resolving expressions.

use std::sync::Arc;

use hashbrown::HashMap;
use lanefold_ir::{AttrKind, Diagnostic, Flags, OpDef, Result, Span, Symbol, Traits};

use super::{ANY, Resolver, shortcut};
use crate::code::{Argument, Binder, Build, Code, Expr, If, Lambda, MEMBER, OpRef, Operator, Repeat, Slot};
use crate::library::Global;
use crate::runtime::negate;
use crate::{Reach, RuleValue};
use lanefold_syntax::ast::{self, Call, ExprKind, Property, Tree, Word};

/// The literal that `tree` is, if it is one.
pub fn literal(tree: Tree) -> Option<RuleValue> {
    Some(match &tree.kind {
        ExprKind::Int(value) => RuleValue::int(value.clone()),
        ExprKind::Float(value) => RuleValue::Float(*value),
        ExprKind::Text(text) => RuleValue::from(*text),
        ExprKind::Name("true") => RuleValue::Bool(true),
        ExprKind::Name("false") => RuleValue::Bool(false),
        ExprKind::Name("poison") => RuleValue::Poison,
        ExprKind::Name("inf") => RuleValue::Float(f64::INFINITY),
        ExprKind::Name("vscale") => RuleValue::Scalable(1),
        ExprKind::Negate(operand) => negate(&literal(operand)?).ok()?,
        ExprKind::List(items) => items.iter().map(|item| literal(item)).collect::<Option<_>>()?,
        _ => return None,
    })
}

/// The number of arguments after the operands of `def`: its regions or its successors.
pub fn count_trailing_arguments(def: &OpDef) -> usize {
    def.regions + def.successors.unwrap_or(1)
}

/// What a bare name in an op's braces denotes, if it is not an attribute.
pub enum Bare {
    Flag(Flags),
    /// One of the words that this attribute can be.
    Word(&'static str, RuleValue),
}

impl<'a, L: std::ops::Deref<Target = crate::Library>> Resolver<'a, L> {
    pub(super) fn resolve_expression(&mut self, tree: Tree<'a>) -> Result<Code> {
        if let ExprKind::Block(statements) = &tree.kind
            && let [ast::Statement { binder: None, value }] = statements[..]
        {
            return self.resolve_expression(value);
        }
        if let (true, ExprKind::Bound(_, inner) | ExprKind::Typed(inner, _)) = (self.scope.is_reversed, &tree.kind) {
            return self.resolve_expression(inner);
        }
        let expr = match literal(tree) {
            Some(rule_value) => {
                self.scope.numbers.extend(
                    rule_value
                        .spread()
                        .iter()
                        .filter_map(|item| if let RuleValue::Int(number) = *item { Some(number) } else { None }),
                );
                Expr::Literal(rule_value)
            }
            None => self.resolve_compound(tree)?,
        };
        Ok(self.code(expr, tree.span))
    }

    pub(super) fn resolve_optional(&mut self, tree: Option<Tree<'a>>) -> Result<Option<Code>> {
        tree.map(|tree| self.resolve_expression(tree)).transpose()
    }

    fn resolve_pair(&mut self, first: Tree<'a>, second: Tree<'a>) -> Result<Box<[Code; 2]>> {
        Ok(Box::new([self.resolve_expression(first)?, self.resolve_expression(second)?]))
    }

    /// Runs `resolve`, then forgets the variables that it declared.
    pub(super) fn with_scope<T>(&mut self, resolve: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.scope.variables.len();
        let resolved = resolve(self);
        self.scope.variables.truncate(outer);
        resolved
    }

    fn resolve_compound(&mut self, tree: Tree<'a>) -> Result<Expr> {
        Ok(match &tree.kind {
            ExprKind::Deferred => Expr::Deferred(Box::new(self.scope.defer())),
            ExprKind::Name(text) => self.resolve_name(Word { text, span: tree.span })?,
            ExprKind::Field(record, name) => {
                let record = self.resolve_expression(record)?;
                self.resolve_field(record, *name)?
            }
            ExprKind::Let(..) | ExprKind::Binary(Operator::And, ..) => {
                self.with_scope(|resolver| resolver.resolve_condition(tree))?.expr
            }
            ExprKind::Match(scrutinee, arms) => self.resolve_match(tree.span, scrutinee, arms)?,
            ExprKind::Call(call) if let Some(constructor) = self.find_constructor(call.callee.text) => {
                self.resolve_construction(constructor, call.callee, &call.arguments)?
            }
            ExprKind::List(items) => Expr::List(self.resolve_arguments(items)?),
            ExprKind::Vector(lanes, element) => Expr::Vector(self.resolve_pair(lanes, element)?),
            ExprKind::Pointer(space) => Expr::Pointer(Box::new(self.resolve_expression(space)?)),
            ExprKind::Parameterized(name, parameters) => self.resolve_declared_type(*name, parameters)?,
            ExprKind::Call(call) if self.is_op(call.callee.text) => Expr::Build(Box::new(self.resolve_build(call)?)),
            ExprKind::Call(call) => self.resolve_call(call)?,
            ExprKind::Index(list, index) => Expr::Index(self.resolve_pair(list, index)?),
            ExprKind::Not(operand) => Expr::Not(Box::new(self.resolve_expression(operand)?)),
            ExprKind::Negate(operand) => Expr::Negate(Box::new(self.resolve_expression(operand)?)),
            ExprKind::Binary(operator, left, right) => Expr::Binary(*operator, self.resolve_pair(left, right)?),
            ExprKind::Lambda { params, is_variadic, body } => self.with_scope(|resolver| {
                let (first_param, first_read) = (resolver.scope.slots, resolver.scope.reads.len());
                params.iter().for_each(|param| _ = resolver.declare(param.text));
                let body = resolver.resolve_expression(body)?.into();
                let mut captures = resolver.scope.reads.split_off(first_read);
                captures.retain(|&slot| slot < first_param);
                captures.sort_unstable();
                captures.dedup();
                resolver.scope.reads.extend(&captures);
                Ok(Expr::Lambda(Arc::new(Lambda {
                    captures,
                    first_param,
                    params: params.len(),
                    is_variadic: *is_variadic,
                    body,
                })))
            })?,
            ExprKind::Block(statements) => self.with_scope(|resolver| {
                let mut resolved = Vec::with_capacity(statements.len());
                for (index, statement) in statements.iter().enumerate() {
                    if matches!(statement.value.kind, ExprKind::Let(..))
                        && statement.binder.is_none()
                        && index + 1 < statements.len()
                    {
                        return Err(Diagnostic::at(statement.value.span, "this pattern may not match")
                            .with_help("test it in a guard or with `if let`, or use `match`"));
                    }
                    let value = resolver.resolve_expression(statement.value)?;
                    let binder = statement.binder.as_ref().map(|binder| resolver.resolve_binder(binder));
                    shortcut::add_statement(&mut resolved, binder, value);
                }
                Ok(Expr::Block(resolved.into()))
            })?,
            ExprKind::Beside(side, anchor, body) => {
                self.scope.reaches.push((Reach::Context, tree.span));
                Expr::Beside(*side, self.resolve_pair(anchor, body)?)
            }
            ExprKind::If { condition, likely, then, otherwise } => {
                let (condition, likely, then) = self.with_scope(|resolver| {
                    Ok((
                        resolver.resolve_condition(condition)?,
                        resolver.resolve_optional(*likely)?,
                        resolver.resolve_expression(then)?,
                    ))
                })?;
                Expr::If(Box::new(If { condition, likely, arms: [Some(then), self.resolve_optional(*otherwise)?] }))
            }
            ExprKind::Repeat { over, carries, body } => self.with_scope(|resolver| {
                let range = resolver.resolve_optional(over.as_ref().map(|&(_, range)| range))?;
                let start = match &carries[..] {
                    [] => None,
                    [(_, start)] => Some(resolver.resolve_expression(start)?),
                    _ => {
                        let starts = resolver.resolve_arguments(&carries.iter().map(|it| it.1).collect::<Vec<_>>())?;
                        Some(resolver.code(Expr::List(starts), tree.span))
                    }
                };
                let over = over.as_ref().map(|(binder, _)| resolver.resolve_binder(binder)).zip(range);
                let slots: Vec<_> = carries.iter().map(|(name, _)| resolver.declare(name.text)).collect();
                let carried = if let [slot] = slots[..] { Binder::One(slot) } else { Binder::Each(slots) };
                let carries = Some(carried).zip(start);
                Ok(Expr::Repeat(Box::new(Repeat { over, carries, body: resolver.resolve_expression(body)? })))
            })?,
            ExprKind::Spread(_) => {
                return Err(Diagnostic::at(tree.span, "`..` spreads a list only among arguments or items"));
            }
            _ => return Err(Diagnostic::at(tree.span, "`@` and `:` belong in a pattern, on the left of `=>`")),
        })
    }

    pub(super) fn resolve_binder(&mut self, binder: &ast::Binder<'a>) -> Binder {
        match binder {
            ast::Binder::One(name) => Binder::One(self.declare(name.text)),
            ast::Binder::Each(names) => Binder::Each(names.iter().map(|name| self.declare(name.text)).collect()),
        }
    }

    pub(super) fn resolve_arguments(&mut self, trees: &[Tree<'a>]) -> Result<Box<[Argument]>> {
        let argument = |tree: &Tree<'a>| match tree.kind {
            ExprKind::Spread(list) => Ok(Argument { value: self.resolve_expression(list)?, is_spread: true }),
            _ => Ok(Argument { value: self.resolve_expression(tree)?, is_spread: false }),
        };
        trees.iter().map(argument).collect()
    }

    fn report_unknown_name(&self, name: Word, what: &str) -> Diagnostic {
        let variables = self.scope.variables.iter().map(|&(name, _)| name);
        let error =
            Diagnostic::unknown(name.span, what, name.text, variables.chain(self.get_globals().keys().copied()));
        match self
            .library
            .registry
            .ops()
            .iter()
            .find(|op| op.name().strip_suffix(name.text).is_some_and(|start| start.ends_with('.')))
        {
            Some(op) if error.help().is_none() => {
                error.with_help(format!("an op is named with its dialect, such as `{op}`"))
            }
            _ if name.text.starts_with('_') => {
                error.with_help("a name that starts with `_` in a pattern binds nothing")
            }
            _ => error,
        }
    }

    pub(super) fn resolve_name(&mut self, name: Word) -> Result<Expr> {
        if let Some(slot) = self.read_variable(name.text) {
            return Ok(Expr::Local(slot));
        }
        if let Some(constructor) = self.find_constructor(name.text) {
            return self.resolve_construction(constructor, name, &[]);
        }
        if let Some(access) = self.resolve_dotted_fields(name)? {
            return Ok(access);
        }
        if let Some(field) = self.find_judged_field(name)? {
            return Ok(Expr::JudgedField(field));
        }
        // A definition may have the name `index`.
        if let Some(ty) = self
            .library
            .registry
            .named_type(name.text)
            .filter(|ty| !ty.is(lanefold_ir::TypeClasses::INDEX) || !self.get_globals().contains_key(name.text))
        {
            return Ok(Expr::Literal(RuleValue::Type(ty)));
        }
        match self.find_global(name.text) {
            Some(Global::Setting(index)) => Ok(Expr::Setting(index)),
            Some(Global::Def(index)) if self.library.defs[index].params.is_none() => {
                self.scope.calls.push((index, name.span));
                Ok(Expr::Def(index, Box::default()))
            }
            Some(_) => Err(Diagnostic::at(
                name.span,
                format!("`{0}` needs its arguments, with no space before them: `{0}(..)`", name.text),
            )),
            None if self.is_op(name.text) => self.resolve_op(name).map(|op| match op {
                OpRef::Fixed(opcode) => Expr::Literal(RuleValue::Opcode(opcode)),
                OpRef::Member(_) => {
                    self.scope.reads.push(MEMBER);
                    Expr::Op(op)
                }
            }),
            None if matches!(name.text, "float" | "double" | "half") => {
                Err(self.library.registry.unknown_type(name.text, name.span))
            }
            None => Flags::from_word(name.text)
                .map(|flags| Expr::Literal(RuleValue::Flags(flags)))
                .ok_or_else(|| self.report_unknown_name(name, "name")),
        }
    }

    /// The operand or attribute `name` of the ops that the current clause judges.
    fn find_judged_field(&self, name: Word) -> Result<Option<&'static str>> {
        let is_value = |global: &Global| !matches!(global, Global::Fact(_) | Global::Edit(_));
        let is_taken = self.get_globals().get(name.text).is_some_and(is_value)
            || lanefold_ir::Type::from_word(name.text).is_some();
        let Some(judged) = self.scope.judged.as_ref().filter(|_| !is_taken) else { return Ok(None) };
        let find = |def: &OpDef| {
            def.signature
                .operands
                .iter()
                .map(|operand| operand.name)
                .chain(def.attrs.iter().map(|attr| attr.name))
                .find(|&field| field == name.text)
        };
        let ops = || judged.among(self.library.registry.ops());
        let Some(field) = ops().find_map(|op| find(op.def())) else { return Ok(None) };
        match ops().find(|op| find(op.def()).is_none()) {
            Some(op) => Err(Diagnostic::at(name.span, format!("`{op}` has no operand or attribute `{field}`"))
                .with_help(format!("leave it out with `except {op}`"))),
            None => Ok(Some(field)),
        }
    }

    fn resolve_call(&mut self, call: &Call<'a>) -> Result<Expr> {
        let (name, count) = (call.callee, call.arguments.len());
        let is_counted = !call.arguments.iter().any(|argument| matches!(argument.kind, ExprKind::Spread(_)));
        let report_arity = |takes: String| {
            Err(Diagnostic::at(name.span, format!("`{}` takes {takes}, but has {count} argument(s)", name.text)))
        };
        let variable = self.read_variable(name.text);
        match (variable, variable.is_none().then(|| self.find_global(name.text)).flatten()) {
            (Some(slot), _) => Ok(Expr::Apply(slot, self.resolve_arguments(&call.arguments)?)),
            (_, Some(Global::Def(index))) => match &self.library.defs[index].params {
                Some(params) if !is_counted || params.len() == count => {
                    self.scope.calls.push((index, name.span));
                    Ok(Expr::Def(index, self.resolve_arguments(&call.arguments)?))
                }
                params => report_arity(format!("{} argument(s)", params.as_ref().map_or(0, Vec::len))),
            },
            (_, Some(Global::Fact(index))) => match &self.library.facts[index] {
                fact if is_counted && !fact.accepts_argument_count(count) => {
                    report_arity(format!("({})", fact.format_parameter_names()))
                }
                fact => {
                    self.scope.reaches.extend((fact.reach > Reach::Shape).then_some((fact.reach, name.span)));
                    let arguments = self.resolve_arguments(&call.arguments)?;
                    Ok(shortcut::simplify_native_call(&self.library, index, arguments))
                }
            },
            (_, Some(Global::Edit(edit))) if is_counted && edit.arity() != count => {
                report_arity(format!("{} argument(s)", edit.arity()))
            }
            (_, Some(Global::Edit(edit))) => {
                self.scope.reaches.push((if edit.is_on_symbols() { Reach::Module } else { Reach::Context }, name.span));
                Ok(Expr::Edit(edit, self.resolve_arguments(&call.arguments)?))
            }
            _ => Err(self.report_unknown_name(name, "function")),
        }
    }

    pub(super) fn is_op(&self, name: &str) -> bool {
        name.contains('.') || self.scope.family.as_ref().is_some_and(|(variable, _)| *variable == name)
    }

    /// The prefix of `name`, if it ends with the family's variable.
    pub(super) fn family_prefix<'n>(&self, name: &'n str) -> Option<&'n str> {
        let variable = Some(self.scope.family.as_ref()?.0).filter(|variable| !variable.is_empty())?;
        name.strip_suffix(variable).filter(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    }

    pub(super) fn predicate_of(&self, name: Word) -> Option<Slot> {
        self.scope.predicate.filter(|_| name.text.starts_with(ANY))
    }

    pub(super) fn resolve_op(&self, name: Word) -> Result<OpRef> {
        let (registry, prefix) = (&self.library.registry, self.family_prefix(name.text));
        let (is_any, is_generic) = (name.text.starts_with(ANY), self.scope.predicate.is_some());
        if is_any && !is_generic {
            return Err(Diagnostic::at(name.span, "`any` can be used only in a rule that replaces an op of `any`"));
        }
        let Some((_, members)) = self.scope.family.as_ref().filter(|_| is_any || prefix.is_some()) else {
            self.library.update_symbol_index(self.file, |index| {
                index.references.extend(index.op_declarations.get(name.text).map(|&it| (self.location(name.span), it)));
            });
            return registry.find(name.text, name.span).map(OpRef::Fixed);
        };
        let (mut table, mut full) = (HashMap::with_capacity(members.len()), prefix.unwrap_or(name.text).to_owned());
        for &member in members {
            let whole = member.as_str();
            let (dialect, own) = if is_generic { whole.split_once('.').unwrap_or((whole, "")) } else { ("", whole) };
            prefix.into_iter().for_each(|prefix| full.replace_range(prefix.len().., own));
            let opcode = match full.strip_prefix(ANY) {
                Some(last) => registry
                    .find_parallel_op(dialect, last)
                    .ok_or_else(|| self.report_unknown_parallel_op(&full, name.span))?,
                None => registry.find(&full, name.span)?,
            };
            table.insert(member, opcode);
        }
        Ok(OpRef::Member(Arc::new(table)))
    }

    fn report_unknown_parallel_op(&self, name: &str, span: Span) -> Diagnostic {
        let registry = &self.library.registry;
        let base_dialect =
            |op: &lanefold_ir::Opcode| op.name().strip_prefix(registry.parallel_dialects().first()?)?.strip_prefix('.');
        Diagnostic::unknown(
            span,
            "op",
            name,
            registry.ops().iter().filter_map(base_dialect).map(|last| [ANY, last].concat()),
        )
    }

    /// Resolves the op of a pattern or of a right side, and checks its number of operands. Also returns what it may be.
    pub(super) fn resolve_called_op(&self, call: &Call) -> Result<(OpRef, Vec<&'static OpDef>)> {
        let op = self.resolve_op(call.callee)?;
        let mut defs: Vec<_> = op.opcodes().into_iter().map(|opcode| opcode.def()).collect();
        if self.predicate_of(call.callee).is_some() {
            defs.retain(|def| def.predicate_operands == 0);
        }
        let fixed = call.arguments.iter().filter(|argument| !matches!(argument.kind, ExprKind::Spread(_))).count();
        for def in &defs {
            let error = |why: &str| Diagnostic::at(call.callee.span, format!("`{}` {why}", def.name));
            if def.traits.contains(Traits::TERMINATOR | Traits::OPAQUE)
                || def.traits.contains(Traits::TERMINATOR | Traits::FOREIGN)
            {
                return Err(error("cannot be matched or built by name"));
            }
            let trailing_count = count_trailing_arguments(def);
            let is_uniform = def.regions == defs[0].regions
                && def.successors == defs[0].successors
                && def.segments == defs[0].segments;
            let written_count = if def.segments.is_empty() { fixed } else { call.arguments.len() };
            let named = written_count.checked_sub(trailing_count).filter(|_| is_uniform).ok_or_else(|| {
                match def.successors {
                    Some(0) => error(&format!("takes {} region(s) after its operands", def.regions)),
                    Some(count) => error(&format!("takes {count} successor(s) after its operands")),
                    None => error("takes a list of successors after its operands"),
                }
            })?;
            if def.segments.is_empty() {
                let count = if fixed == call.arguments.len() { named } else { named.max(def.signature.operands.len()) };
                def.signature.check_arity(count).map_err(|why| error(&why))?;
            } else if named != def.segments.len() {
                let names = lanefold_ir::text::commas(def.segments.iter().map(|group| group.name));
                return Err(error(&format!("takes one argument for each operand group ({names}), but has {named}")));
            }
        }
        Ok((op, defs))
    }

    /// The attribute `name` of the ops `defs`; `None` if none of them has it.
    pub(super) fn attribute(name: Word, defs: &[&'static OpDef]) -> Result<Option<(&'static str, AttrKind)>> {
        let find = |def: &OpDef| def.attr_index(name.text).map(|index| (def.attrs[index].name, def.attrs[index].kind));
        let found = defs.iter().find_map(|def| find(def));
        match defs.iter().find(|def| found.is_some() && find(def).is_none()) {
            Some(def) => Err(Diagnostic::at(name.span, format!("`{}` has no attribute `{}`", def.name, name.text))),
            None => Ok(found),
        }
    }

    pub(super) fn bare(name: Word, defs: &[&'static OpDef]) -> Result<Bare> {
        let words = || {
            defs.iter().flat_map(|def| &def.attrs).flat_map(|attr| {
                if let AttrKind::Word(words) = attr.kind { words } else { &[] }.iter().map(|&word| (attr.name, word))
            })
        };
        if let Some((attr, word)) = words().find(|&(_, word)| word == name.text) {
            return Ok(Bare::Word(attr, word.into()));
        }
        let Some(flags) = Flags::from_word(name.text) else {
            let known = defs.iter().flat_map(|def| def.attrs.iter().map(|attr| attr.name).chain(def.flags.words()));
            return Err(Diagnostic::unknown(
                name.span,
                "flag or attribute",
                name.text,
                known.chain(words().map(|(_, word)| word)).chain(["flags"]),
            ));
        };
        match defs.iter().find(|def| !def.flags.contains(flags)) {
            Some(def) => Err(Diagnostic::at(name.span, format!("`{}` cannot have the flag `{}`", def.name, name.text))),
            None => Ok(Bare::Flag(flags)),
        }
    }

    fn resolve_build(&mut self, call: &Call<'a>) -> Result<Build> {
        let (op, defs) = self.resolve_called_op(call)?;
        if let Some(def) = defs.iter().find(|def| def.traits.contains(Traits::OPAQUE)) {
            return Err(Diagnostic::at(call.callee.span, format!("`{}` can be matched, but not built", def.name)));
        }
        let mut build = Build {
            op,
            attrs: Vec::new(),
            flags: Flags::empty(),
            carried: Vec::new(),
            results: if self.is_parameterized_type(call.callee.text) {
                let ty = self.resolve_declared_type(call.callee, &call.results)?;
                Box::new([Argument { value: self.code(ty, call.callee.span), is_spread: false }])
            } else {
                self.resolve_arguments(&call.results)?
            },
            operands: self.resolve_arguments(&call.arguments)?,
            predicate: self.predicate_of(call.callee),
        };
        // Each operand group is one argument.
        build.operands.iter_mut().for_each(|argument| argument.is_spread &= defs[0].segments.is_empty());
        self.scope
            .reads
            .extend(matches!(build.op, OpRef::Member(_)).then_some(MEMBER).into_iter().chain(build.predicate));
        for property in &call.properties {
            let (name, value) = match *property {
                Property::Named(name, value) => (name, value),
                Property::Rest(carried) => {
                    build.carried.push(self.resolve_expression(carried)?);
                    continue;
                }
            };
            match (Self::attribute(name, &defs)?, value) {
                (Some((attr, kind)), Some(value)) => {
                    build.attrs.push((attr, self.resolve_attribute_value(kind, value)?))
                }
                (Some((attr, _)), None) => build.attrs.push((attr, self.resolve_named_argument(name)?)),
                (None, None) if name.text == "flags" => build.carried.push(self.resolve_named_argument(name)?),
                (None, _) => match Self::bare(name, &defs)? {
                    _ if value.is_some() => {
                        return Err(Diagnostic::at(name.span, format!("`{}` takes no value", name.text)));
                    }
                    Bare::Flag(flags) => build.flags |= flags,
                    Bare::Word(attr, word) => build.attrs.push((attr, self.code(Expr::Literal(word), name.span))),
                },
            }
        }
        let is_given = |attr: &&lanefold_ir::AttrDef| {
            attr.default.is_some() || build.attrs.iter().any(|(name, _)| *name == attr.name)
        };
        match defs.iter().find_map(|def| Some((def, def.attrs.iter().find(|attr| !is_given(attr))?))) {
            Some((def, attr)) if !call.properties.iter().any(|property| matches!(property, Property::Rest(_))) => {
                Err(missing_attribute(call.callee.span, def, attr.name))
            }
            _ => Ok(build),
        }
    }

    /// Whether `name` is a type with parameters, whose constructor op is written with them: `modular.int<7>(x)`.
    pub(super) fn is_parameterized_type(&self, name: &str) -> bool {
        self.library
            .registry
            .find_type_declaration(name)
            .is_some_and(|declaration| !declaration.parameters().is_empty())
    }

    fn resolve_declared_type(&mut self, name: Word, parameters: &[Tree<'a>]) -> Result<Expr> {
        let defs = self.find_type_declaration(name, parameters.len())?.parameters();
        let mut arguments = vec![self.code(Expr::Literal(name.text.into()), name.span)];
        for (def, parameter) in defs.iter().zip(parameters) {
            arguments.push(self.resolve_attribute_value(def.kind, parameter)?);
        }
        let constructor =
            self.library.facts.iter().position(|fact| fact.name == "declared_type").expect("it is a standard function");
        Ok(Expr::Fact(constructor, arguments.into_iter().map(|value| Argument { value, is_spread: false }).collect()))
    }

    fn resolve_named_argument(&mut self, name: Word) -> Result<Code> {
        self.resolve_name(name).map(|expr| self.code(expr, name.span))
    }

    fn resolve_attribute_value(&mut self, kind: AttrKind, value: Tree<'a>) -> Result<Code> {
        match (kind, &value.kind) {
            (AttrKind::Word(words), ExprKind::Name(word)) if words.contains(word) && self.variable(word).is_none() => {
                Ok(self.code(Expr::Literal(RuleValue::Symbol(Symbol::new(word))), value.span))
            }
            _ => self.resolve_expression(value),
        }
    }
}

fn missing_attribute(span: Span, def: &OpDef, attr: &str) -> Diagnostic {
    Diagnostic::at(span, format!("`{}` needs its `{attr}`", def.name))
        .with_help(format!("write `{}{{{attr}: ..}}(..)`", def.name))
}
