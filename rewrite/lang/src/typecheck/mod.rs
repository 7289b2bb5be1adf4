//! Static type checking: inference of types, binding times and effects, with no annotations.
//!
//! A definition or a lambda is checked once with unknown parameter types, and again for the argument types of each call.

mod builder;
mod call;
mod constant;
mod control;
mod expression;
mod operator;
mod pattern;
mod subtype;

use hashbrown::HashMap;
use lanefold_ir::{Diagnostic, Result};

pub(crate) use self::pattern::get_attribute_type;
use crate::code::{Body, Code, Slot};
use crate::target::{Clause, ConversionRule};
use crate::{FileId, IrType, Kind, Library, Location, Rule, RuleType};

/// Type-checks the definitions, rules and target clauses of `file`, and returns the first error.
pub(crate) fn check_file(library: &Library, file: FileId) -> Result<()> {
    let mut checker = Checker::new(library);
    for (index, def) in library.defs.iter().enumerate().filter(|(_, def)| def.location.file == file) {
        checker.check_generic_definition(index, def);
    }
    library.rules.iter().filter(|rule| rule.location.file == file).for_each(|rule| checker.check_rule(rule));
    let is_in_file = |body: &Body| body.code.location.file == file;
    let clauses = library.targets.iter().flat_map(|target| &target.clauses).chain(&library.overrides);
    clauses
        .filter(|clause| clause.guard.iter().chain(&clause.cost).any(is_in_file))
        .for_each(|clause| checker.check_clause(clause));
    let conversions = library.targets.iter().flat_map(|target| &target.conversions);
    conversions.filter(|rule| rule.location.file == file).for_each(|rule| checker.check_conversion(rule));
    for (body, slot_count) in library.typing.list_bodies(file) {
        checker.start_item(true);
        checker.variables.types = vec![Kind::Any.into(); slot_count];
        checker.infer(&body.code);
    }
    checker.errors.into_iter().next().map_or(Ok(()), |error| Err(error.diagnostic))
}

#[derive(Clone)]
struct TypeError {
    diagnostic: Diagnostic,
    /// Whether a condition that the checker cannot decide may exclude it, like a test of an IR type or a list length.
    is_path_dependent: bool,
}

/// The effects that the current expression may have, and what is known about binding times there.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
struct Mode {
    /// In a guard or a target clause, which cannot build or mutate ops.
    is_pure: bool,
    /// Whether a test for constants has been evaluated, so that any value may be one.
    has_tested_constants: bool,
}

/// The type of each variable of a rule, a definition or a lambda.
#[derive(Clone, Default)]
struct Variables {
    types: Vec<RuleType>,
    constants: HashMap<Slot, constant::Constant>,
}

impl Variables {
    fn get(&self, slot: Slot) -> RuleType {
        self.types.get(slot).cloned().unwrap_or_default()
    }

    fn set(&mut self, slot: Slot, ty: impl Into<RuleType>) {
        self.types.resize(self.types.len().max(slot + 1), RuleType::default());
        self.types[slot] = ty.into();
    }
}

struct Checker<'a> {
    library: &'a Library,
    errors: Vec<TypeError>,
    variables: Variables,
    mode: Mode,
    /// `None` while the instance is being checked, so that a recursive call finds it.
    instances: HashMap<call::InstanceKey, Option<call::Instance>>,
    instance_counts: HashMap<call::Callee, usize>,
    /// Whether the current body is being checked for the argument types of a call.
    is_instantiated: bool,
    expression_depth: usize,
    loop_depth: usize,
}

impl<'a> Checker<'a> {
    fn new(library: &'a Library) -> Self {
        let (errors, variables, mode, instances, instance_counts) = Default::default();
        Checker {
            library,
            errors,
            variables,
            mode,
            instances,
            instance_counts,
            is_instantiated: false,
            expression_depth: 0,
            loop_depth: 0,
        }
    }

    /// Records an error, and returns the empty type, which causes no further errors.
    fn report(&mut self, diagnostic: Diagnostic) -> RuleType {
        self.errors.push(TypeError { diagnostic, is_path_dependent: false });
        RuleType::default()
    }

    fn report_at(&mut self, location: Location, message: impl Into<String>) -> RuleType {
        self.report(self.library.error(location, message))
    }

    fn report_on_path(&mut self, diagnostic: Diagnostic) -> RuleType {
        self.errors.push(TypeError { diagnostic, is_path_dependent: true });
        RuleType::default()
    }

    fn start_item(&mut self, is_pure: bool) {
        (self.variables, self.mode) = (Variables::default(), Mode { is_pure, has_tested_constants: false });
    }

    fn check_guard(&mut self, guard: &Code) {
        self.check_static_condition(guard);
        self.narrow(guard, true);
    }

    fn check_rule(&mut self, rule: &Rule) {
        self.start_item(true);
        self.variables.set(crate::code::MEMBER, Kind::String);
        let result_types = self.bind_op_pattern(&rule.pattern);
        rule.guards.iter().for_each(|guard| self.check_guard(&guard.code));
        self.mode.is_pure = false;
        let result = self.infer(&rule.body.code);
        self.check_replacement(&result, result_types.as_deref(), rule.body.code.get_result_location());
    }

    /// Checks that `ty` has one value for each of `result_types`, which are `None` if their number varies.
    fn check_replacement(&mut self, ty: &RuleType, result_types: Option<&[IrType]>, location: Location) {
        if !self.require_operand_leaves(ty, location) {
            return;
        }
        let Some(result_types) = result_types else { return };
        if let Some(count) = ty.kinds().iter().filter_map(Kind::count_leaves).find(|&count| count != result_types.len())
        {
            self.report_at(
                location,
                format!("the right side gives {count} value(s), but the op has {} result(s)", result_types.len()),
            );
        } else if let [expected] = result_types
            && !builder::can_have_type(ty, *expected)
        {
            self.report_at(location, format!("the right side gives a `{ty}` where a `{expected}` is needed"));
        }
    }

    fn check_clause(&mut self, clause: &Clause) {
        self.start_item(true);
        let [opcode, data, types, flags] =
            [Kind::Opcode(None), Kind::TYPE, Kind::List(Kind::TYPE.into()), Kind::Flags].map(RuleType::from);
        self.variables.types = vec![opcode, data.clone(), RuleType::lanes(), data, types, flags];
        clause.guard.iter().for_each(|guard| self.check_guard(&guard.code));
        clause.cost.iter().for_each(|cost| _ = self.check(&cost.code, &RuleType::from_iter([Kind::Int, Kind::Float])));
    }

    fn check_conversion(&mut self, rule: &ConversionRule) {
        self.start_item(true);
        self.bind_type_pattern(&rule.from, IrType::UNKNOWN);
        rule.guard.iter().for_each(|guard| self.check_guard(&guard.code));
        let expected = RuleType::from_iter([Kind::TYPE, Kind::List(Kind::TYPE.into())]);
        rule.parts.iter().for_each(|parts| _ = self.check(&parts.code, &expected));
    }
}
