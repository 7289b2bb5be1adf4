//! Calls of definitions, lambdas and native functions.

use std::sync::Arc;

use lanefold_ir::Diagnostic;

use super::constant::Constant;
use super::control::filter_by_predicate;
use super::{Checker, Mode, TypeError};
use crate::code::{Argument, Def, Lambda, ValuePattern};
use crate::types::ClosureType;
use crate::{Fact, IrType, Kind, Library, Location, Reach, RuleType};

/// Further calls of a definition or a lambda with new argument types are checked as calls with unknown ones.
const MAX_INSTANCES: usize = 200;

/// The native functions of reach `Shape` that tell whether a value is a constant.
const CONSTANT_TESTS: [&str; 5] = ["is_constant", "is_zero", "is_ones", "is_full", "is_splat"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    Definition(usize),
    Closure(ClosureType),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct InstanceKey {
    callee: Callee,
    arguments: Vec<RuleType>,
    /// The constant arguments, each with its index.
    constants: Vec<(usize, Constant)>,
    mode: Mode,
    is_instantiated: bool,
}

/// The result of checking a body for one list of argument types.
#[derive(Clone, Default)]
pub(super) struct Instance {
    result: RuleType,
    error: Option<TypeError>,
    has_tested_constants: bool,
}

impl Checker<'_> {
    pub(super) fn check_generic_definition(&mut self, index: usize, def: &Def) {
        self.start_item(false);
        let parameter_count = def.params.as_ref().map_or(0, Vec::len);
        let instance = self.get_instance(self.create_generic_key(Callee::Definition(index), parameter_count));
        self.errors.extend(instance.error);
    }

    pub(super) fn infer_lambda(&mut self, lambda: &Arc<Lambda>) -> RuleType {
        let closure = ClosureType {
            lambda: lambda.clone(),
            captures: lambda.captures.iter().map(|&slot| self.variables.get(slot)).collect(),
        };
        // The enclosing body's generic check has covered it, and it may be called where anything is allowed.
        if !self.is_instantiated {
            let outer_mode = std::mem::replace(&mut self.mode, Mode { is_pure: false, has_tested_constants: true });
            let instance = self.get_instance(self.create_generic_key(Callee::Closure(closure.clone()), lambda.params));
            self.errors.extend(instance.error);
            self.mode = outer_mode;
        }
        Kind::Closure(closure).into()
    }

    fn create_generic_key(&self, callee: Callee, parameter_count: usize) -> InstanceKey {
        let arguments = vec![Kind::Any.into(); parameter_count];
        InstanceKey { callee, arguments, constants: Vec::new(), mode: self.mode, is_instantiated: false }
    }

    pub(super) fn instantiate(
        &mut self,
        callee: Callee,
        arguments: Vec<RuleType>,
        constants: Vec<(usize, Constant)>,
    ) -> Instance {
        let mut key = InstanceKey { callee, arguments, constants, mode: self.mode, is_instantiated: true };
        if !self.instances.contains_key(&key) {
            let count = self.instance_counts.entry(key.callee.clone()).or_default();
            *count += 1;
            if *count > MAX_INSTANCES {
                key.arguments.fill(Kind::Any.into());
                key.constants.clear();
            }
        }
        self.get_instance(key)
    }

    fn collect_constants(&self, arguments: &[Argument]) -> Vec<(usize, Constant)> {
        let positional = arguments.iter().take_while(|argument| !argument.is_spread).enumerate();
        positional.filter_map(|(index, argument)| Some((index, self.get_constant(&argument.value)?))).collect()
    }

    fn get_instance(&mut self, key: InstanceKey) -> Instance {
        if let Some(known) = self.instances.get(&key) {
            return known.clone().unwrap_or_else(|| Instance { result: Kind::Any.into(), ..Instance::default() });
        }
        self.instances.insert(key.clone(), None);
        let outer = (std::mem::take(&mut self.variables), self.mode, self.is_instantiated);
        self.is_instantiated = key.is_instantiated;
        let first_parameter = if let Callee::Closure(closure) = &key.callee { closure.lambda.first_param } else { 0 };
        self.variables
            .constants
            .extend(key.constants.iter().map(|&(index, constant)| (first_parameter + index, constant)));
        let (first_error, result) = (self.errors.len(), self.infer_callee(&key.callee, &key.arguments));
        let error = self.errors.drain(first_error..).min_by_key(|error| error.is_path_dependent);
        let instance = Instance { result, error, has_tested_constants: self.mode.has_tested_constants };
        (self.variables, self.mode, self.is_instantiated) = outer;
        self.instances.insert(key, Some(instance.clone()));
        instance
    }

    fn infer_callee(&mut self, callee: &Callee, arguments: &[RuleType]) -> RuleType {
        match callee {
            Callee::Closure(ClosureType { lambda, captures }) => {
                let slots = lambda.captures.iter().copied().chain(lambda.first_param..);
                slots.zip(captures.iter().chain(arguments)).for_each(|(slot, ty)| self.variables.set(slot, ty.clone()));
                self.infer(&lambda.body.code)
            }
            Callee::Definition(index) => {
                let def = &self.library.defs[*index];
                self.variables.types = arguments.to_vec();
                for (slot, pattern) in
                    def.params.iter().flatten().enumerate().filter(|(_, it)| !matches!(it, ValuePattern::Any))
                {
                    let (known, is_runtime) = match *arguments[slot].kinds() {
                        [Kind::Value { ty, is_runtime }] => (ty, is_runtime),
                        _ => (IrType::UNKNOWN, false),
                    };
                    let ty = self.bind_type_pattern(pattern, known);
                    if known.intersect(ty).is_none() {
                        self.report_on_path(
                            self.library.error(def.location, format!("argument {} cannot be a `{known}`", slot + 1)),
                        );
                    }
                    self.variables.set(slot, Kind::Value { ty, is_runtime });
                }
                def.body.as_ref().map_or(Kind::Any.into(), |body| self.infer(&body.code))
            }
        }
    }

    /// Reports the error of `instance`, which `attribute` relates to the call, and returns its result type.
    pub(super) fn complete_call(
        &mut self,
        instance: Instance,
        attribute: impl FnOnce(&Library, Diagnostic) -> Diagnostic,
    ) -> RuleType {
        self.mode.has_tested_constants |= instance.has_tested_constants;
        self.errors.extend(
            instance.error.map(|error| TypeError { diagnostic: attribute(self.library, error.diagnostic), ..error }),
        );
        instance.result
    }

    /// The argument types for a callee with `parameter_count` parameters; `None` if their number differs.
    fn match_arguments(items: &super::expression::ItemTypes, parameter_count: usize) -> Option<Vec<RuleType>> {
        if !items.has_fixed_length {
            return Some(vec![Kind::Any.into(); parameter_count]);
        }
        (items.items.len() == parameter_count).then(|| items.items.iter().map(|(ty, _)| ty.widen(0)).collect())
    }

    pub(super) fn infer_definition_call(
        &mut self,
        index: usize,
        arguments: &[Argument],
        location: Location,
    ) -> RuleType {
        let (def, items) = (&self.library.defs[index], self.infer_items(arguments));
        let patterns = def.params.as_deref().unwrap_or_default();
        let Some(types) = Self::match_arguments(&items, patterns.len()) else {
            let message = format!("`{}` takes {} argument(s), not {}", def.name, patterns.len(), items.items.len());
            return self.report_on_path(self.library.error(location, message));
        };
        for ((ty, location), pattern) in items.items.iter().zip(patterns).filter(|_| items.has_fixed_length) {
            if !matches!(pattern, ValuePattern::Any) && !self.require(ty, &Kind::VALUE.into(), *location) {
                return RuleType::default();
            }
        }
        let instance = self.instantiate(Callee::Definition(index), types, self.collect_constants(arguments));
        self.complete_call(instance, |library, error| library.attribute_to_call(error, index, location))
    }

    pub(super) fn infer_value_call(
        &mut self,
        callee: &RuleType,
        arguments: &[Argument],
        location: Location,
    ) -> RuleType {
        let items = self.infer_items(arguments);
        callee.flat_map(|kind| {
            Some(match kind {
                Kind::Closure(closure) if closure.lambda.is_variadic => Kind::Any.into(),
                Kind::Closure(closure) => match Self::match_arguments(&items, closure.lambda.params) {
                    Some(types) => {
                        let instance = self.instantiate(
                            Callee::Closure(closure.clone()),
                            types,
                            self.collect_constants(arguments),
                        );
                        self.complete_call(instance, |_, error| error)
                    }
                    None => {
                        self.report_at(location, format!("this lambda does not take {} argument(s)", items.items.len()))
                    }
                },
                Kind::Opcode(Some(opcodes)) => self.infer_op(opcodes, &items, None, location),
                Kind::Region => {
                    self.require_building("call a region", location);
                    items.items.iter().for_each(|(ty, location)| _ = self.require_operand_leaves(ty, *location));
                    Kind::Any.into()
                }
                Kind::Opcode(None) | Kind::Any => Kind::Any.into(),
                _ => self.report_mismatch(location, "a lambda or an op", callee),
            })
        })
    }

    pub(super) fn infer_native_call(&mut self, function: &Fact, arguments: &[Argument]) -> RuleType {
        let items = self.infer_items(arguments);
        // A user's function, or any that reads more than shapes, may test for constants.
        self.mode.has_tested_constants |=
            function.reach > Reach::Shape || CONSTANT_TESTS.contains(&function.name) || function.is_untyped();
        let result = (function.get_result_type)();
        if !items.has_fixed_length {
            return result;
        }
        for (index, (ty, location)) in items.items.iter().enumerate() {
            let Some(parameter) = function.get_parameter(index) else { break };
            let expected = (parameter.get_type)();
            if !ty.is_compatible(&expected) {
                let error = self.create_mismatch(*location, &format!("`{expected}`"), ty);
                return self.report(error.with_note(format!("the signature is `{}`", function.format_signature())));
            }
        }
        let Some((first, _)) = items.items.first() else { return result };
        let ir_type = if let [Kind::Type(ty) | Kind::Value { ty, .. }] = *first.kinds() { ty } else { IrType::UNKNOWN };
        match (function.name, [true, false].map(|outcome| filter_by_predicate(function.name, first, outcome))) {
            ("type", _) => Kind::Type(ir_type).into(),
            ("element", _) => Kind::Type(ir_type.get_element()).into(),
            ("constant", _) => Kind::Value { ty: ir_type, is_runtime: false }.into(),
            (_, [Some(if_true), Some(if_false)]) if if_true.kinds().is_empty() != if_false.kinds().is_empty() => {
                Kind::Bool(Some(if_false.kinds().is_empty())).into()
            }
            _ => result,
        }
    }
}
