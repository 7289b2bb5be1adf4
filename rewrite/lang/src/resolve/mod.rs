//! From syntax trees to code: every name is looked up, and every op's operands and attributes are checked.

mod constraints;
mod data;
mod deferred;
mod dialect;
mod expression;
mod pattern;
mod reverse;
mod rule;
mod shortcut;
mod target;
mod type_pattern;

use std::ops::Deref;
use std::sync::Arc;

pub use deferred::Deferred;
pub use expression::literal;
use hashbrown::{HashMap, HashSet};
use lanefold_ir::{Diagnostic, Result, Span, Symbol};
pub use reverse::{Reversed, Sides};
use strum::IntoEnumIterator;

use crate::code::{Code, Def, Expr, Operator, Slot};
use crate::library::Global;
use crate::runtime::{Machine, Registers};
use crate::target::Selection;
use crate::{Environment, FileId, Library, Location, Pipeline, Reach, RuleKind, RuleValue, Setting, Stage};
use lanefold_syntax::ast::{self, Clause, ExprKind, Item, Tree, Word};

/// The prefix of an op name that ranges over the parallel dialects.
const ANY: &str = "any.";

/// Adds the items of a file to the library.
pub fn file(library: &mut Library, file: FileId, items: &[Item], is_deferring: bool) -> Result<()> {
    let mut resolver = Resolver { library, file, defined: HashSet::new(), is_deferring, scope: Scope::default() };
    let mut members = Vec::new();
    resolver.declare_types(items)?;
    for item in items {
        match item {
            Item::Dialect(dialect @ ast::Dialect { name, declarations, .. }) => {
                members.extend(resolver.resolve_dialect(dialect)?);
                resolver.library.update_symbol_index(file, |index| {
                    let names = declarations.iter().map(ast::Declaration::get_name);
                    index
                        .op_declarations
                        .extend(names.map(|it| ([name.text, ".", it.text].concat(), resolver.location(it.span))));
                });
            }
            Item::Setting { name, default, allowed } => resolver.resolve_setting(*name, default, *allowed)?,
            _ => {}
        }
    }
    resolver.resolve_definitions(items)?;
    members.into_iter().try_for_each(|member| resolver.resolve_clauses(member))?;
    let (mut set, mut kind, mut within) = (resolver.stem(), RuleKind::General, None);
    for item in items {
        match item {
            Item::Rule(rule) => {
                resolver.resolve_rule(rule, set, kind)?;
                if let Some(rule) = resolver.library.rules.last_mut().filter(|_| within.is_some()) {
                    (rule.within, rule.is_lowering) = (within, false);
                }
            }
            Item::Heading(name, parent_opcode) => {
                within = parent_opcode.map(|op| resolver.library.registry.find(op.text, op.span)).transpose()?;
                (set, kind) = (Symbol::new(name.text), RuleKind::Named);
            }
            Item::Rules(name, rules) => rules
                .iter()
                .try_for_each(|rule| resolver.resolve_rule(rule, Symbol::new(name.text), RuleKind::Named))?,
            Item::Target { name, base, clauses } => resolver.resolve_target(*name, *base, clauses)?,
            Item::Extend(name, clauses) => resolver.extend_target(*name, clauses)?,
            Item::Override(span, clauses) => resolver.resolve_overrides(*span, clauses)?,
            _ => {}
        }
    }
    items.iter().try_for_each(|item| match item {
        Item::Pipeline(name, stages) => resolver.resolve_pipeline(*name, stages),
        Item::PassTest(pass, test, rules) => resolver.resolve_pass_test(*pass, test, rules),
        _ => Ok(()),
    })
}

/// What is known inside one rule, definition or clause.
#[derive(Default)]
struct Scope<'a> {
    variables: Vec<(&'a str, Slot)>,
    slots: usize,
    /// Each read of a variable so far, from which a lambda derives its captures.
    reads: Vec<Slot>,
    /// The variable that the rule ranges over, and its members.
    family: Option<(&'a str, Vec<Symbol>)>,
    /// In a rule over `any`, the variable for the predicate. Each member is then `dialect` or `dialect.op`.
    predicate: Option<Slot>,
    /// Whether a left side is being read as an expression, so that its `@` and `:` are passed over.
    is_reversed: bool,
    /// The ops whose operands and attributes a target's clause can name.
    judged: Option<Selection>,
    /// The facts of more than shape that are called, and where.
    reaches: Vec<(Reach, Span)>,
    calls: Vec<(usize, Span)>,
    numbers: Vec<i64>,
    swaps: u32,
    /// Whether the pattern depends on more than one op's shape and constants.
    reads_context: bool,
    /// Whether this is a lazily parsed built-in body, which must not resolve to the names of later files.
    is_deferred: bool,
}

/// `L` is a library that can be changed while a file loads, and a shared one for a deferred body.
struct Resolver<'a, L> {
    library: L,
    is_deferring: bool,
    file: FileId,
    /// What this file has defined so far: the kind of thing, and its name.
    defined: HashSet<(&'static str, Symbol)>,
    scope: Scope<'a>,
}

impl<'a, L: Deref<Target = Library>> Resolver<'a, L> {
    fn get_globals(&self) -> &HashMap<&'static str, Global> {
        if self.scope.is_deferred { &self.library.built_in_globals } else { &self.library.globals }
    }

    fn location(&self, span: Span) -> Location {
        Location { file: self.file, span }
    }

    fn stem(&self) -> Symbol {
        let name = self.library.source(self.file).name();
        let stem = std::path::Path::new(name).file_stem().map_or(name.into(), |stem| stem.to_string_lossy());
        Symbol::new(&stem.replace('-', "_"))
    }

    fn define(&mut self, what: &'static str, name: Word) -> Result<Symbol> {
        let symbol = Symbol::new(name.text);
        if !self.defined.insert((what, symbol)) {
            return Err(Diagnostic::at(name.span, format!("this file already has a {what} named `{}`", name.text)));
        }
        Ok(symbol)
    }

    fn code(&self, expr: Expr, span: Span) -> Code {
        Code { expr, location: self.location(span) }
    }

    fn declare(&mut self, name: &'a str) -> Slot {
        self.scope.variables.push((name, self.scope.slots));
        self.scope.slots += 1;
        self.scope.slots - 1
    }

    /// The value of an expression that needs no op.
    fn constant(&mut self, tree: Tree<'a>) -> Result<RuleValue> {
        let outer = std::mem::take(&mut self.scope);
        let code = self.resolve_expression(tree)?;
        self.scope = outer;
        if let Some(literal) = code.literal() {
            return Ok(literal.clone());
        }
        let environment = Environment::new(&self.library, Default::default(), None);
        let (mut function, mut registers) = (lanefold_ir::Function::new(""), Registers::default());
        let mut machine = Machine::new(&self.library, &environment, &mut function, None, &mut registers);
        Ok(machine.evaluate(&code.into(), 0, |value| Ok(value.clone()))?)
    }

    /// The slot of the variable `name`, which is a slice of the source text at the use.
    fn variable(&self, name: &str) -> Option<Slot> {
        let &(declaration, slot) = self.scope.variables.iter().rfind(|(known, _)| *known == name)?;
        self.record_reference(name, || self.find_location(declaration));
        Some(slot)
    }

    /// The same, for a variable that an expression reads.
    fn read_variable(&mut self, name: &str) -> Option<Slot> {
        self.variable(name).inspect(|&slot| self.scope.reads.push(slot))
    }

    fn find_global(&self, name: &str) -> Option<Global> {
        let global = *self.get_globals().get(name)?;
        self.record_reference(name, || self.library.get_global_location(global));
        Some(global)
    }

    /// The location of `slice`, if it is a part of the text of this file.
    fn find_location(&self, slice: &str) -> Option<Location> {
        let range = self.library.source(self.file).text().substr_range(slice)?;
        Some(self.location(Span::new(range.start, range.end)))
    }

    fn record_reference(&self, name: &str, find_definition: impl FnOnce() -> Option<Location>) {
        self.library.update_symbol_index(self.file, |index| {
            index.references.extend(self.find_location(name).zip(find_definition()))
        });
    }
}

impl<'a> Resolver<'a, &mut Library> {
    /// How much the current scope reads, and the call that reads most.
    fn reach(&self) -> (Reach, Span) {
        let calls = if self.is_deferring { &[] } else { &self.scope.calls[..] };
        let through_calls = calls.iter().map(|&(def, span)| (self.library.reach_of(def), span));
        self.scope
            .reaches
            .iter()
            .copied()
            .chain(through_calls)
            .max_by_key(|&(reach, _)| reach)
            .unwrap_or((Reach::Shape, Span::default()))
    }

    fn resolve_setting(&mut self, name: Word, default: Tree<'a>, allowed: Option<Tree<'a>>) -> Result<()> {
        let allowed = allowed.map(|allowed| self.constant(allowed)).transpose()?;
        let setting = Setting {
            name: self.define("definition", name)?,
            location: self.location(name.span),
            default: self.constant(default)?,
            allowed: allowed.map_or(Vec::new(), |list| list.spread().to_vec()),
        };
        setting.check(&setting.default).map_err(|why| Diagnostic::at(default.span, why))?;
        Arc::make_mut(&mut self.library.globals)
            .insert(setting.name.as_str(), Global::Setting(self.library.settings.len()));
        self.library.settings.push(setting);
        self.library.typing.environment.take();
        Ok(())
    }

    /// Declares every definition first, so that they can call each other in any order.
    fn resolve_definitions(&mut self, items: &[Item<'a>]) -> Result<()> {
        let mut defs = Vec::new();
        for item in items {
            match item {
                Item::Def(def) => defs.push(def),
                Item::Target { clauses, .. } | Item::Extend(_, clauses) | Item::Override(_, clauses) => {
                    defs.extend(
                        clauses
                            .iter()
                            .filter_map(|clause| if let Clause::Def(def) = clause { Some(def) } else { None }),
                    );
                }
                _ => {}
            }
        }
        let first = self.library.defs.len();
        for def in &defs {
            let (name, index) = (self.define("definition", def.name)?, self.library.defs.len());
            match Operator::iter().find(|&operator| <&str>::from(operator) == def.name.text) {
                Some(operator) if self.library.operators[operator as usize].is_some() => {
                    return Err(Diagnostic::at(def.name.span, format!("`{name}` is already defined")));
                }
                Some(operator) => self.library.operators[operator as usize] = Some(index),
                None => _ = Arc::make_mut(&mut self.library.globals).insert(name.as_str(), Global::Def(index)),
            }
            let params = def.params.as_ref().map(|params| vec![crate::code::ValuePattern::Any; params.len()]);
            let location = self.location(def.name.span);
            self.library.defs.push(Def {
                name,
                location,
                params,
                has_types: false,
                body: None,
                slots: 0,
                reach: Reach::Shape,
            });
        }
        let calls =
            (first..).zip(defs).map(|(index, def)| self.resolve_definition(index, def)).collect::<Result<Vec<_>>>()?;
        let mut is_fixed_point = false;
        while !std::mem::replace(&mut is_fixed_point, true) {
            for (index, &(callee, _)) in
                (first..).zip(&calls).flat_map(|(index, calls)| calls.iter().map(move |call| (index, call)))
            {
                let reach = self.library.defs[callee].reach;
                is_fixed_point &= self.library.defs[index].reach >= reach;
                self.library.defs[index].reach = self.library.defs[index].reach.max(reach);
            }
        }
        Ok(())
    }

    /// Resolves the body of a definition, and returns the definitions that it calls.
    fn resolve_definition(&mut self, index: usize, def: &ast::Def<'a>) -> Result<Vec<(usize, Span)>> {
        self.scope = Scope::default();
        let mut types = Vec::new();
        for param in def.params.iter().flatten() {
            let (name, ty) = if let ExprKind::Typed(name, ty) = param.kind { (name, Some(ty)) } else { (*param, None) };
            let ExprKind::Name(name) = name.kind else {
                return Err(Diagnostic::at(param.span, "a parameter is a name, perhaps with a type"));
            };
            self.declare(name);
            types.push(ty);
        }
        let has_types = types.iter().any(Option::is_some);
        let params = types.into_iter().map(|ty| self.resolve_optional_type_pattern(ty)).collect::<Result<_>>()?;
        let (slots, body, reach) = (self.scope.slots, self.resolve_expression(def.body)?, self.reach().0);
        let entry = &mut self.library.defs[index];
        *entry = Def {
            params: def.params.as_ref().map(|_| params),
            has_types,
            body: Some(body.into()),
            slots,
            location: entry.location,
            reach,
            name: entry.name,
        };
        Ok(std::mem::take(&mut self.scope.calls))
    }

    fn resolve_pipeline(&mut self, name: Word, stages: &[ast::Stage]) -> Result<()> {
        let (name, library) = (self.define("pipeline", name)?, &*self.library);
        let sets = |names: &[Word]| {
            let known = if names.is_empty() { Vec::new() } else { library.rule_sets() };
            let find = |name: &Word| {
                let unknown =
                    || Diagnostic::unknown(name.span, "rule set", name.text, known.iter().map(|set| set.as_str()));
                known.iter().copied().find(|set| set.as_str() == name.text).ok_or_else(unknown)
            };
            names.iter().map(find).collect::<Result<Vec<_>>>()
        };
        let mut resolved = Vec::new();
        for stage in stages {
            match stage {
                ast::Stage::Greedy(names) => resolved.push(Stage::Greedy(sets(names)?)),
                ast::Stage::Egraph(names) => resolved.push(Stage::Egraph(sets(names)?)),
                ast::Stage::Named(name) => {
                    resolved.extend(library.find_pass(name.text).map_err(|error| error.or_at(name.span))?)
                }
                ast::Stage::Convert { is_partial, target, sets: names } => {
                    let target = target
                        .map(|name| library.find_target(name.text).map_err(|error| error.or_at(name.span)))
                        .transpose()?;
                    resolved.push(Stage::Convert { target, sets: sets(names)?, is_partial: *is_partial });
                }
            }
        }
        self.library.pipelines.push(Pipeline { name, stages: resolved });
        Ok(())
    }
}
