//! The types of the variables that patterns bind.

use lanefold_ir::signature::{Signature, TypePattern};
use lanefold_ir::{Arity, AttrKind, Symbol, TypeClasses};

use super::Checker;
use super::builder::Substitution;
use crate::code::{Binder, Constructor, Form, GroupPattern, OpPattern, Pattern, ValuePattern, VariantPattern, Yielded};
use crate::{IrType, Kind, Location, RuleType, RuleValue};

pub(crate) fn get_attribute_type(kind: AttrKind) -> RuleType {
    match kind {
        AttrKind::Int | AttrKind::Align => Kind::Int.into(),
        AttrKind::Ints => Kind::List(Kind::Int.into()).into(),
        AttrKind::Type => Kind::TYPE.into(),
        AttrKind::Word(_) | AttrKind::String | AttrKind::Symbol => Kind::String.into(),
        AttrKind::Float => Kind::Float.into(),
        AttrKind::Bool => Kind::Bool(None).into(),
        AttrKind::Types => Kind::List(Kind::TYPE.into()).into(),
        AttrKind::Array => Kind::List(Kind::Any.into()).into(),
        AttrKind::Record(declaration) => Kind::Named(declaration.name()).into(),
        AttrKind::Any => Kind::Any.into(),
    }
}

/// The types that `select` admits in any of the opcodes of `pattern`.
fn join_signatures(pattern: &OpPattern, select: impl Fn(&Signature) -> Option<TypePattern>) -> IrType {
    let types = pattern
        .op
        .opcodes()
        .into_iter()
        .map(|opcode| select(&opcode.def().signature).map_or(IrType::UNKNOWN, IrType::of_pattern));
    types.reduce(IrType::join).unwrap_or(IrType::UNKNOWN)
}

impl Checker<'_> {
    /// Returns the types that `pattern` matches among `known`.
    pub(super) fn bind_type_pattern(&mut self, pattern: &ValuePattern, known: IrType) -> IrType {
        let matched = match pattern {
            ValuePattern::Bind(slot) => {
                self.variables.set(*slot, Kind::Type(known));
                known
            }
            ValuePattern::Same(slot) if let [Kind::Type(bound)] = self.variables.get(*slot).kinds() => *bound,
            ValuePattern::Equals(RuleValue::Type(ty)) => IrType::of_type(*ty),
            ValuePattern::Vector(parts) => {
                self.bind_value_pattern(&parts[0], RuleType::lanes());
                self.bind_type_pattern(&parts[1], known.get_element()).to_vector()
            }
            ValuePattern::Pointer(space) => {
                self.bind_value_pattern(space, Kind::Int.into());
                IrType::of_classes(TypeClasses::PTR)
            }
            ValuePattern::Declared(declaration, parameters) => {
                for (def, parameter) in declaration.parameters().iter().zip(parameters) {
                    self.bind_value_pattern(parameter, get_attribute_type(def.kind));
                }
                known
            }
            _ => known,
        };
        known.intersect(matched).unwrap_or(matched)
    }

    fn bind_value_pattern(&mut self, pattern: &ValuePattern, ty: RuleType) {
        match pattern {
            ValuePattern::Bind(slot) => self.variables.set(*slot, ty),
            ValuePattern::List(items, rest) => {
                items.iter().for_each(|item| self.bind_value_pattern(item, ty.join_items()));
                rest.iter().for_each(|rest| self.bind_value_pattern(rest, ty.clone()));
            }
            ValuePattern::Record(name, fields) => {
                let types =
                    self.library.get_constructor_def(Constructor::Named(*name)).map_or(&[][..], |def| &def.field_types);
                fields.iter().zip(types).for_each(|(field, ty)| self.bind_value_pattern(field, ty.clone()));
            }
            _ => _ = self.bind_type_pattern(pattern, IrType::UNKNOWN),
        }
    }

    /// Returns the types of the op's results, if all its opcodes have the same number.
    pub(super) fn bind_op_pattern(&mut self, pattern: &OpPattern) -> Option<Vec<IrType>> {
        let opcodes = pattern.op.opcodes();
        for (name, attribute) in &pattern.attrs {
            let kinds = opcodes.iter().flat_map(|opcode| &opcode.def().attrs).filter(|attr| attr.name == *name);
            self.bind_value_pattern(
                attribute,
                kinds.fold(RuleType::default(), |joined, attr| joined.join(&get_attribute_type(attr.kind))),
            );
        }
        let values = Kind::List(Kind::VALUE.into());
        let bindings = [
            (pattern.bind_flags, Kind::Flags),
            (pattern.bind_properties, Kind::Properties),
            (pattern.bind_results, Kind::List(Kind::TYPE.into())),
            (pattern.predicate, values.clone()),
            (pattern.rest.map(|(_, slot)| slot), values),
        ];
        let opcodes = pattern.op.opcodes();
        let regions =
            pattern.regions.iter().zip(opcodes.iter().take(1).flat_map(|op| op.def().list_variadic_regions()));
        let regions = regions
            .map(|(&slot, is_list)| (Some(slot), if is_list { Kind::List(Kind::Region.into()) } else { Kind::Region }));
        for (slot, kind) in bindings.into_iter().chain(regions) {
            slot.into_iter().for_each(|slot| self.variables.set(slot, kind.clone()));
        }
        let get_result = |index| join_signatures(pattern, |signature| signature.result(index));
        let mut results: Vec<_> = pattern
            .results
            .iter()
            .enumerate()
            .map(|(index, it)| self.bind_type_pattern(it, get_result(index)))
            .collect();
        let mut operand_types = Vec::new();
        for (index, operand) in pattern.operands.iter().enumerate() {
            let has_fixed_index = pattern.rest.is_none_or(|(start, _)| index < start);
            let declared = join_signatures(pattern, |it| Some(it.operand(index).filter(|_| has_fixed_index)?.ty));
            let ty = self.bind_operand_pattern(operand, declared);
            operand_types.extend(has_fixed_index.then_some(ty));
        }
        self.bind_structure(pattern);
        if !pattern.siblings.is_empty() {
            return None;
        }
        if results.is_empty() {
            let mut counts = opcodes
                .iter()
                .map(|it| &it.def().signature)
                .map(|it| it.more_results.is_none().then_some(it.results.len()));
            let count = counts.next()?.filter(|&first| counts.all(|count| count == Some(first)))?;
            let infer_result = |signature: &Signature, index: usize| {
                let mut substitution = Substitution::default();
                signature
                    .operands
                    .iter()
                    .zip(&operand_types)
                    .for_each(|(operand, &ty)| _ = substitution.unify(operand.ty, ty));
                substitution.apply(signature.results[index])
            };
            let join_results =
                |index| opcodes.iter().map(|opcode| infer_result(&opcode.def().signature, index)).reduce(IrType::join);
            results.extend((0..count).filter_map(join_results));
        }
        Some(results)
    }

    /// Binds the variables of the operand groups, successors, region contents and further roots of `pattern`.
    fn bind_structure(&mut self, pattern: &OpPattern) {
        let (value, successor) = (RuleType::from(Kind::VALUE), RuleType::from(Kind::Named(Symbol::new("Successor"))));
        for group in &pattern.groups {
            match *group {
                GroupPattern::Bind(slot, Arity::Optional) => self.variables.set(slot, Kind::Option(value.clone())),
                GroupPattern::Bind(slot, _) => self.variables.set(slot, Kind::List(value.clone())),
                GroupPattern::Operand(_) => {}
            }
        }
        let is_list = pattern.op.opcodes().iter().any(|opcode| opcode.def().successors.is_none());
        for &slot in &pattern.successors {
            self.variables.set(slot, if is_list { Kind::List(successor.clone()).into() } else { successor.clone() });
        }
        for region in &pattern.contents {
            region.params.iter().for_each(|&slot| self.variables.set(slot, value.clone()));
            region.rest.into_iter().for_each(|slot| self.variables.set(slot, Kind::List(value.clone())));
            match &region.yielded {
                Yielded::Op(inner) => _ = self.bind_op_pattern(inner),
                Yielded::Values(values) => {
                    values.iter().for_each(|inner| _ = self.bind_operand_pattern(inner, IrType::UNKNOWN))
                }
            }
        }
        pattern.siblings.iter().for_each(|(_, sibling)| _ = self.bind_op_pattern(sibling));
    }

    fn bind_operand_pattern(&mut self, pattern: &Pattern, mut ty: IrType) -> IrType {
        if let Form::Op(inner) = &pattern.form
            && let Some(&[result]) = self.bind_op_pattern(inner).as_deref()
        {
            ty = ty.intersect(result).unwrap_or(ty);
        }
        let (ty, is_runtime) = (self.bind_type_pattern(&pattern.ty, ty), !matches!(pattern.form, Form::Literal(_)));
        pattern.bind.into_iter().for_each(|slot| self.variables.set(slot, Kind::Value { ty, is_runtime }));
        ty
    }

    /// Binds the variables of a `let` or a `for` to the value at `location`.
    pub(super) fn bind(&mut self, binder: &Binder, ty: &RuleType, location: Location) {
        let Binder::Each(slots) = binder else { return self.variables.set(binder.get_slots()[0], ty.clone()) };
        let library = self.library;
        let get_item = |kind: &Kind, index: usize| match kind {
            Kind::Any => Some(Kind::Any.into()),
            Kind::List(element) => Some(element.clone()),
            Kind::Tuple(items) => items.get(index).filter(|_| items.len() == slots.len()).cloned(),
            Kind::Named(name) => {
                let fields = &library.get_constructor_def(Constructor::Named(*name))?.field_types;
                fields.get(index).filter(|_| fields.len() == slots.len()).cloned()
            }
            Kind::Option(_) => None,
            _ => (slots.len() == 1).then(|| kind.clone().into()),
        };
        if !slots.is_empty() && !ty.is_satisfiable(|kind| get_item(kind, 0).is_some()) {
            let error = self.create_mismatch(location, &format!("{} values", slots.len()), ty);
            _ = if ty.kinds().iter().all(Kind::is_sequence) { self.report_on_path(error) } else { self.report(error) };
        }
        slots
            .iter()
            .enumerate()
            .for_each(|(index, &slot)| self.variables.set(slot, ty.flat_map(|kind| get_item(kind, index))));
    }

    pub(super) fn bind_variant_pattern(&mut self, pattern: &VariantPattern, scrutinee: &RuleType, location: Location) {
        let (expected, fields) = match self.library.get_constructor_def(pattern.constructor) {
            Some(def) => (Kind::Named(def.type_name), def.field_types.clone()),
            None => {
                let payload = scrutinee.flat_map(|kind| match kind {
                    Kind::Option(payload) => Some(payload.clone()),
                    other => (*other == Kind::Any).then(|| Kind::Any.into()),
                });
                (Kind::Option(Kind::Any.into()), vec![payload])
            }
        };
        self.require(scrutinee, &expected.into(), location);
        pattern.fields.iter().zip(&fields).for_each(|(binder, ty)| self.bind(binder, ty, location));
    }
}
