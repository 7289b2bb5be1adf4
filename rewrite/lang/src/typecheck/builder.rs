//! The expressions that have effects: building ops, and editing them.

use lanefold_ir::signature::{Element, MAX_VARIABLES, TypePattern};
use lanefold_ir::{Diagnostic, Opcode, Traits, Type, TypeClasses};

use super::Checker;
use super::expression::ItemTypes;
use super::pattern::get_attribute_type;
use crate::code::{Argument, Build};
use crate::runtime::Edit;
use crate::{IrType, Kind, Location, RuleType};

/// What denotes an op of the program: the op, one of its results, or one of its regions.
pub(super) fn get_op_reference_type() -> RuleType {
    RuleType::from_iter([Kind::Op, Kind::VALUE, Kind::Region])
}

/// What is known about the type variables of a signature.
#[derive(Default)]
pub(super) struct Substitution([Option<IrType>; MAX_VARIABLES]);

impl Substitution {
    pub fn apply(&self, pattern: TypePattern) -> IrType {
        match pattern.element {
            Element::Variable(variable, _) if let Some(element) = self.0[usize::from(variable)] => {
                if pattern.lanes.is_some() { element.to_vector() } else { element }
            }
            _ => IrType::of_pattern(pattern),
        }
    }

    /// Returns the types that `pattern` admits if `ty` is not among them.
    pub fn unify(&mut self, pattern: TypePattern, ty: IrType) -> Result<(), IrType> {
        let expected = self.apply(pattern);
        let common = expected.intersect(ty).ok_or(expected)?;
        if let Element::Variable(variable, _) = pattern.element {
            self.0[usize::from(variable)] = Some(if pattern.lanes.is_some() { common.get_element() } else { common });
        }
        Ok(())
    }
}

/// The IR types that an operand of type `ty` may have.
fn get_operand_type(ty: &RuleType) -> IrType {
    let types = ty.kinds().iter().map(|kind| match kind {
        Kind::Value { ty, .. } | Kind::Type(ty) => *ty,
        Kind::Float => IrType::of_element(TypeClasses::FLOAT),
        Kind::Bool(_) => IrType::of_element(TypeClasses::INT),
        _ => IrType::UNKNOWN,
    });
    types.reduce(IrType::join).unwrap_or(IrType::UNKNOWN)
}

/// Whether an operand of type `ty` may be, or become, a value of type `expected`.
pub(super) fn can_have_type(ty: &RuleType, expected: IrType) -> bool {
    let is_boolean = matches!(ty.kinds(), [Kind::Bool(_)]);
    get_operand_type(ty).intersect(expected).is_some()
        && expected.exact.is_none_or(|exact| !is_boolean || exact.element() == Type::bool())
}

impl Checker<'_> {
    pub(super) fn require_building(&mut self, action: &str, location: Location) {
        if self.mode.is_pure {
            self.report_on_path(self.library.error(location, format!("a condition cannot {action}")));
        }
    }

    pub(super) fn infer_build(&mut self, build: &Build, location: Location) -> RuleType {
        let mut opcodes = build.op.opcodes();
        let carried_type = RuleType::from_iter([Kind::Flags, Kind::Properties, Kind::Metadata]);
        build.carried.iter().for_each(|carried| _ = self.check(carried, &carried_type));
        for (name, value) in &build.attrs {
            let attr = opcodes.iter().flat_map(|opcode| &opcode.def().attrs).find(|attr| attr.name == *name);
            let expected = attr.map_or(Kind::Any.into(), |attr| get_attribute_type(attr.kind));
            let is_float = matches!(expected.kinds(), [Kind::Float]);
            self.check(value, &if is_float { expected.join(&Kind::Int.into()) } else { expected });
        }
        let results = self.infer_items(&build.results);
        results.items.iter().for_each(|(ty, location)| _ = self.require(ty, &Kind::TYPE.into(), *location));
        if let Some((region, operands)) =
            build.operands.split_last().filter(|_| opcodes.iter().any(|it| it.is(Traits::OPEN)))
        {
            self.require_building(&format!("build `{}`", opcodes[0]), location);
            self.infer_items(operands)
                .items
                .iter()
                .for_each(|(ty, location)| _ = self.require_operand_leaves(ty, *location));
            return self.infer(&region.value);
        }
        // The forms with fewer operands cover every shape, and the others differ only in their mask and evl.
        opcodes.retain(|opcode| build.predicate.is_none() || opcode.def().predicate_operands == 0);
        let operands = self.infer_items(&build.operands);
        self.infer_op(&opcodes, &operands, (!build.results.is_empty()).then_some(&results), location)
    }

    /// The result of building any of `opcodes`. Operands that some of them accept are valid, since a guard may select those.
    pub(super) fn infer_op(
        &mut self,
        opcodes: &[Opcode],
        operands: &ItemTypes,
        results: Option<&ItemTypes>,
        location: Location,
    ) -> RuleType {
        let Some(def) = opcodes.first().map(|opcode| opcode.def()) else { return RuleType::default() };
        let (values, trailing) =
            operands.items.split_at(operands.items.len().saturating_sub(def.regions + def.successors.unwrap_or(1)));
        let successor = RuleType::from(Kind::Named(lanefold_ir::Symbol::new("Successor")));
        let trailing_type: RuleType = match def.successors {
            Some(0) => Kind::Region.into(),
            Some(_) => successor,
            None => Kind::List(successor).into(),
        };
        let is_lambda = |ty: &RuleType| def.regions > 0 && matches!(ty.kinds(), [Kind::Closure(_)]);
        let is_valid =
            values.iter().all(|(ty, location)| !def.segments.is_empty() || self.require_operand_leaves(ty, *location))
                && trailing.iter().all(|(ty, location)| is_lambda(ty) || self.require(ty, &trailing_type, *location));
        let Some(first) = opcodes.first().filter(|_| is_valid) else { return RuleType::default() };
        let is_runtime = values.iter().any(|(ty, _)| self.is_runtime_value(ty));
        if is_runtime || opcodes.iter().all(|opcode| opcode.def().fold.is_none()) {
            self.require_building(&format!("build `{first}`: to compare values, use `same(a, b)`"), location);
        }
        let values = (operands.has_fixed_length && def.segments.is_empty()).then_some(values);
        let outcomes: Vec<_> =
            opcodes.iter().map(|&opcode| self.apply_signature(opcode, values, results, is_runtime, location)).collect();
        match outcomes.iter().flatten().cloned().reduce(|joined, ty| joined.join(&ty)) {
            Some(ty) => ty,
            None => {
                outcomes.into_iter().find_map(Result::err).map(|error| self.report_on_path(error)).unwrap_or_default()
            }
        }
    }

    /// `operands` is `None` if their number is unknown, and `results` is `None` if they are to be inferred.
    fn apply_signature(
        &self,
        opcode: Opcode,
        operands: Option<&[(RuleType, Location)]>,
        results: Option<&ItemTypes>,
        is_runtime: bool,
        location: Location,
    ) -> Result<RuleType, Diagnostic> {
        let (signature, mut substitution) = (&opcode.def().signature, Substitution::default());
        if let Some(operands) = operands {
            signature
                .check_arity(operands.len())
                .map_err(|reason| self.library.error(location, format!("`{opcode}` {reason}")))?;
            for (operand, (ty, location)) in (0..).map_while(|index| signature.operand(index)).zip(operands) {
                let expected = substitution.apply(operand.ty);
                let unified = if can_have_type(ty, expected) {
                    substitution.unify(operand.ty, get_operand_type(ty))
                } else {
                    Err(expected)
                };
                unified.map_err(|expected| {
                    self.library.error(
                        *location,
                        format!(
                            "`{opcode}` needs its operand `{}` to be `{expected}`, but this is `{ty}`",
                            operand.name
                        ),
                    )
                })?;
            }
        }
        let types: Vec<_> = match results {
            Some(ItemTypes { has_fixed_length: true, items }) => {
                let check_result = |(index, (ty, location)): (usize, &(RuleType, Location))| {
                    let report = |expected: String| {
                        self.library.error(*location, format!("`{opcode}` has {expected}, but this is `{ty}`"))
                    };
                    let pattern = signature
                        .result(index)
                        .ok_or_else(|| report(format!("{} result(s)", signature.results.len())))?;
                    let expected = substitution.apply(pattern);
                    expected
                        .intersect(get_operand_type(ty))
                        .ok_or_else(|| report(format!("a result of type `{expected}`")))
                };
                items.iter().enumerate().map(check_result).collect::<Result<_, _>>()?
            }
            _ if signature.more_results.is_some() => return Ok(Kind::Any.into()),
            _ => signature.results.iter().map(|&pattern| substitution.apply(pattern)).collect(),
        };
        let mut values: Vec<RuleType> = types.into_iter().map(|ty| Kind::Value { ty, is_runtime }.into()).collect();
        Ok(if values.len() == 1 { values.remove(0) } else { RuleType::tuple(values) })
    }

    pub(super) fn infer_edit(&mut self, edit: Edit, arguments: &[Argument], location: Location) -> RuleType {
        if self.mode.is_pure {
            self.report_at(location, format!("a condition cannot call `{}`", <&str>::from(edit)));
        }
        let (op, value) = (get_op_reference_type(), RuleType::from(Kind::VALUE));
        let list = |element: &RuleType| RuleType::from(Kind::List(element.clone()));
        let operand = RuleType::from_iter([
            Kind::VALUE,
            Kind::Int,
            Kind::Float,
            Kind::Bool(None),
            Kind::Poison,
            Kind::List(Kind::Any.into()),
        ]);
        let (name, types) = (RuleType::from(Kind::String), list(&Kind::TYPE.into()));
        let parameters = match edit {
            Edit::Replace => vec![value.clone(), operand],
            Edit::ReplaceInside | Edit::ReplaceOutside => vec![op, value.clone(), operand],
            Edit::Erase => vec![op],
            Edit::DropFlags => vec![op, Kind::Flags.into()],
            Edit::DropMetadata => vec![op, Kind::Metadata.into()],
            Edit::MergeMetadata => vec![op.clone(), op],
            Edit::Inline => vec![Kind::Region.into()],
            Edit::Move => vec![list(&op)],
            Edit::Recompute => vec![value.join(&list(&value)), list(&op), list(&list(&operand))],
            Edit::InlineFunction => vec![name, list(&operand)],
            Edit::CreateFunction | Edit::CreatePublicFunction => vec![name, types, Kind::Any.into()],
            Edit::DeclareFunction => vec![name, types.clone(), types],
            Edit::CreateGlobal => vec![name, value.clone()],
            Edit::CloneSymbol => vec![name.clone(), name],
            Edit::EraseSymbol => vec![name],
        };
        let ItemTypes { items, has_fixed_length } = self.infer_items(arguments);
        for ((ty, location), expected) in items.iter().zip(&parameters).filter(|_| has_fixed_length) {
            self.require(ty, expected, *location);
        }
        match (edit, items.first()) {
            (Edit::Inline, _) => list(&value),
            (Edit::Recompute, Some((outputs, _))) if has_fixed_length => outputs.clone(),
            (Edit::Recompute | Edit::InlineFunction, _) => Kind::Any.into(),
            _ => RuleType::tuple([]),
        }
    }
}
