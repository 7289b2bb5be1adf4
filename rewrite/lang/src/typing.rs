//! The typing of declared ops and types whose declarations compute: result types, region signatures, verifiers,
//! representations and invariants.

use std::sync::{Arc, Mutex, OnceLock};

use hashbrown::HashMap;
use lanefold_ir::{
    Arity, Attr, Declaration, Diagnostic, Function, Op, OpDescriptor, OpTyper, Opcode, RegionTypes, Registry,
    Representations, Role, Traits, Type, TypeClasses, TypeKind, Types, Typing, TypingCache, Value,
};

use crate::code::{Body, Slot, ValuePattern};
use crate::runtime::{Machine, Registers};
use crate::{Environment, FileId, Library, Location, RuleValue};

/// The maximum number of elements of a tensor or a multidimensional vector that has a representation.
const MAX_REPRESENTED_ELEMENTS: usize = 1 << 12;

#[derive(Debug)]
pub(crate) enum TypeSource {
    Pattern(ValuePattern),
    Computed(Body),
}

/// What a variable with no value yet stands for in a group of types.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Extent {
    /// The type of each member.
    Each,
    /// The list of their types.
    List,
}

/// The declared type of an operand group or of results.
#[derive(Debug)]
pub(crate) struct TypeConstraint {
    pub source: TypeSource,
    pub extent: Extent,
    pub location: Location,
}

#[derive(Debug)]
pub(crate) struct Verifier {
    pub condition: Body,
    pub reason: Option<String>,
}

/// The attributes are in the first slots, and the types of the operand groups in the next ones.
#[derive(Debug)]
pub(crate) struct OpConstraints {
    pub operands: Vec<TypeConstraint>,
    pub results: Vec<TypeConstraint>,
    /// The lists of the parameter types and of the yielded types of each region that declares them.
    pub regions: Vec<Option<[Body; 2]>>,
    pub bounds: Vec<(Slot, TypeClasses)>,
    pub verifiers: Vec<Verifier>,
    pub slots: usize,
    pub valid_typings: ValidTypings,
}

/// The typings of one op that have passed its checks.
#[derive(Default)]
pub(crate) struct ValidTypings(Mutex<TypingCache<()>>);

impl std::fmt::Debug for ValidTypings {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("ValidTypings")
    }
}

/// The parameters are in the first slots, and the parts in the next ones.
#[derive(Debug)]
pub(crate) struct TypeSemantics {
    pub verifiers: Vec<Verifier>,
    /// The list of the types of the parts, and the ops that pack and unpack them.
    pub representation: Option<(Body, [Opcode; 2])>,
    pub invariant: Option<Body>,
    pub slots: usize,
}

#[derive(Clone, Default)]
pub(crate) struct TypingRules {
    pub ops: HashMap<Opcode, Arc<OpConstraints>>,
    pub types: HashMap<Declaration, Arc<TypeSemantics>>,
    pub representations: Representations,
    /// The environment with no target, in which the clauses are evaluated.
    pub environment: OnceLock<Environment>,
}

impl TypingRules {
    /// Returns the expressions in `file` that read only types and attributes, in source order, each with its slot count.
    pub fn list_bodies(&self, file: FileId) -> Vec<(&Body, usize)> {
        let mut bodies = Vec::new();
        for op in self.ops.values() {
            let computed = op.operands.iter().chain(&op.results).filter_map(|constraint| match &constraint.source {
                TypeSource::Computed(body) => Some(body),
                TypeSource::Pattern(_) => None,
            });
            let conditions = op.verifiers.iter().map(|verifier| &verifier.condition);
            bodies.extend(
                computed.chain(op.regions.iter().flatten().flatten()).chain(conditions).map(|body| (body, op.slots)),
            );
        }
        for ty in self.types.values() {
            let conditions = ty.verifiers.iter().map(|verifier| &verifier.condition);
            bodies
                .extend(conditions.chain(ty.representation.iter().map(|entry| &entry.0)).map(|body| (body, ty.slots)));
        }
        bodies.retain(|(body, _)| body.code.location.file == file);
        bodies.sort_by_key(|(body, _)| body.code.location.span.start);
        bodies
    }
}

/// The variables of one declaration. One that has no value yet is poison.
pub(crate) struct TypingFrame<'a> {
    library: &'a Library,
    pub variables: Vec<RuleValue>,
}

pub(crate) fn collect_type_list(types: &[Type]) -> RuleValue {
    types.iter().copied().map(RuleValue::Type).collect()
}

impl<'a> TypingFrame<'a> {
    pub fn new(library: &'a Library, slot_count: usize, attrs: &[Attr]) -> Self {
        let mut variables: Vec<_> = attrs.iter().map(RuleValue::from).collect();
        variables.resize(slot_count, RuleValue::Poison);
        TypingFrame { library, variables }
    }

    fn create_registers(&self) -> Registers {
        let mut registers = Registers::new(self.variables.len(), None);
        registers[..self.variables.len()].clone_from_slice(&self.variables);
        registers
    }

    pub fn evaluate(&self, body: &Body) -> Result<RuleValue, String> {
        let (mut function, mut registers) = (Function::new(""), self.create_registers());
        let mut machine =
            Machine::new(self.library, self.library.get_typing_environment(), &mut function, None, &mut registers);
        machine.evaluate(body, self.variables.len(), |value| Ok(value.clone())).map_err(|error| {
            format!(
                "fails in its declaration at {}: {}",
                self.library.locate(body.code.location),
                Diagnostic::from(error).message()
            )
        })
    }

    /// Returns the type or the list of types that `constraint` stands for, if its variables have values.
    pub fn resolve(&self, constraint: &TypeConstraint) -> Result<Option<RuleValue>, String> {
        match &constraint.source {
            TypeSource::Pattern(pattern) => Ok(pattern.substitute(&self.variables)),
            TypeSource::Computed(body) => self.evaluate(body).map(Some),
        }
    }

    /// Checks `types` against `constraint`, and binds its variables. `subject` names them in the error.
    pub fn unify(
        &mut self,
        constraint: &TypeConstraint,
        types: &[Type],
        subject: impl Fn() -> String,
    ) -> Result<(), String> {
        let (expected, list) = (self.resolve(constraint)?, || collect_type_list(types));
        let is_match = match (&expected, &constraint.source) {
            (Some(expected @ RuleValue::List(_)), _) => *expected == list(),
            (Some(expected), _) => types.iter().all(|&ty| RuleValue::Type(ty) == *expected),
            (None, TypeSource::Pattern(pattern)) if constraint.extent == Extent::List => {
                pattern.unify(&list(), &mut self.variables)
            }
            (None, TypeSource::Pattern(pattern)) => {
                types.iter().all(|&ty| pattern.unify(&RuleValue::Type(ty), &mut self.variables))
            }
            (None, TypeSource::Computed(_)) => false,
        };
        if is_match {
            return Ok(());
        }
        let expected =
            expected.map_or_else(|| self.library.text(constraint.location).into(), |value| value.to_string());
        let actual = if let [ty] = types { ty.to_string() } else { list().to_string() };
        Err(format!("needs its {} to be `{expected}`, but it is `{actual}`", subject()))
    }

    fn verify(&self, verifiers: &[Verifier]) -> Result<(), String> {
        for Verifier { condition, reason } in verifiers {
            if !self.evaluate(condition)?.to_bool()? {
                return Err(reason.as_ref().map_or_else(
                    || format!("fails its verifier `{}`", self.library.text(condition.code.location)),
                    |reason| format!("is invalid: {reason}"),
                ));
            }
        }
        Ok(())
    }

    /// Binds the name of the operand group `index` of `opcode` to `types`, and checks them.
    pub fn bind_group(
        &mut self,
        opcode: Opcode,
        index: usize,
        constraint: &TypeConstraint,
        types: &[Type],
    ) -> Result<(), String> {
        let group = opcode.def().list_operand_groups()[index];
        self.variables[opcode.def().attrs.len() + index] = match group.arity {
            Arity::One => RuleValue::Type(types[0]),
            Arity::Optional => RuleValue::Option(types.first().map(|&ty| Arc::new(RuleValue::Type(ty)))),
            Arity::Variadic => collect_type_list(types),
        };
        self.unify(constraint, types, || format!("operand `{}`", group.name))
    }

    fn bind_results(&mut self, opcode: Opcode, constraints: &OpConstraints, results: &[Type]) -> Result<(), String> {
        let fixed_count = opcode.def().signature.results.len();
        for (index, constraint) in constraints.results.iter().enumerate() {
            let types = if index < fixed_count { results.get(index..=index) } else { results.get(index..) };
            self.unify(constraint, types.ok_or("has too few results")?, || "result".into())?;
        }
        Ok(())
    }
}

impl Library {
    fn get_typing_environment(&self) -> &Environment {
        self.typing.environment.get_or_init(|| Environment::new(self, Arc::default(), None))
    }

    fn find_type_semantics(&self, ty: Type) -> Option<(&TypeSemantics, TypingFrame<'_>)> {
        let TypeKind::Declared(declaration, parameters) = ty.kind() else { return None };
        let semantics = self.typing.types.get(declaration)?;
        Some((semantics, TypingFrame::new(self, semantics.slots, parameters.values())))
    }

    /// Runs the verifier of the declaration of `ty`, and those of the types among its parameters.
    pub fn check_type(&self, ty: Type) -> Result<(), String> {
        if let Some((semantics, frame)) = self.find_type_semantics(ty) {
            frame.verify(&semantics.verifiers).map_err(|reason| format!("the type `{ty}` {reason}"))?;
        }
        let parameters = ty.get_parameters().map_or(&[][..], |entry| entry.1);
        let attrs = parameters.iter().chain(parameters.iter().flat_map(Attr::children));
        attrs.filter_map(Attr::ty).try_for_each(|inner| self.check_type(inner))
    }

    /// Returns the types of the parts of a value of the declared type `ty`.
    pub fn get_representation(&self, ty: Type) -> Result<Types, String> {
        let count_elements = |shape: &[i64]| {
            let multiply = |count: usize, &size: &i64| count.checked_mul(size.try_into().ok()?);
            shape.iter().try_fold(1, multiply).filter(|&count| count <= MAX_REPRESENTED_ELEMENTS)
        };
        match ty.get_parameters() {
            _ if ty.is(TypeClasses::INDEX) => Ok([Type::int(64)].into()),
            Some(("signed_int" | "unsigned_int", &[Attr::Int(width @ 1..=0xffff)])) => {
                Ok([Type::int(width as u32)].into())
            }
            Some(("complex", &[Attr::Type(element)])) => Ok([element; 2].into()),
            Some(("tuple", [elements])) => Ok(elements.children().iter().filter_map(Attr::ty).collect()),
            Some(("tensor" | "vector", [shape, Attr::Type(element), ..]))
                if let Some(count) = count_elements(shape.ints()) =>
            {
                Ok(std::iter::repeat_n(*element, count).collect())
            }
            _ if let Some((TypeSemantics { representation: Some((parts, _)), .. }, frame)) =
                self.find_type_semantics(ty) =>
            {
                frame.evaluate(parts).map_err(|reason| format!("the type `{ty}` {reason}"))?.to_types()
            }
            _ => Err(format!("the type `{ty}` has no representation")),
        }
    }

    /// Returns the table in which the interpreter finds the representations of declared types.
    pub fn representations(&self) -> &Representations {
        &self.typing.representations
    }

    /// Adds the declared types of `function` to [`Library::representations`].
    pub fn register_types(&self, function: &Function) {
        let mut worklist: Vec<_> = function.distinct_types().into_iter().map(|ty| (ty, 0)).collect();
        while let Some((ty, depth)) = worklist.pop() {
            if matches!(ty.kind(), TypeKind::Declared(..))
                && depth < lanefold_ir::MAX_NESTING
                && self.typing.representations.get(ty).is_none()
                && let Ok(parts) = self.get_representation(ty)
            {
                self.typing.representations.insert(ty, &parts);
                worklist.extend(parts.into_iter().map(|part| (part, depth + 1)));
            }
        }
    }

    pub(crate) fn get_generic_packing_ops(&self) -> Option<[Opcode; 2]> {
        Some([self.registry.role(Role::Pack)?, self.registry.role(Role::Unpack)?])
    }

    /// Returns the ops that pack and unpack the representation of the types that `pattern` matches.
    pub(crate) fn find_packing_ops(&self, pattern: &ValuePattern) -> Option<[Opcode; 2]> {
        let declaration = match pattern {
            ValuePattern::Declared(declaration, _) => *declaration,
            ValuePattern::Equals(RuleValue::Type(ty)) => match ty.kind() {
                TypeKind::Declared(declaration, _) => *declaration,
                _ => return self.get_generic_packing_ops().filter(|_| ty.is_declared()),
            },
            _ => return None,
        };
        match self.typing.types.get(&declaration) {
            Some(semantics) => semantics.representation.as_ref().map(|entry| entry.1),
            None => self.get_generic_packing_ops(),
        }
    }

    /// If `op` packs or unpacks a value whose type has an invariant, returns that value and its parts.
    pub fn find_constrained_parts(&self, function: &Function, op: Op) -> Option<(Type, Vec<Value>)> {
        let is_packed_by = |ty: Type, index: usize| {
            let TypeKind::Declared(declaration, _) = ty.kind() else { return false };
            let semantics = self.typing.types.get(declaration).filter(|semantics| semantics.invariant.is_some());
            let own_ops = semantics.and_then(|semantics| semantics.representation.as_ref()).map(|entry| entry.1);
            own_ops.is_some_and(|ops| {
                [Some(ops), self.get_generic_packing_ops()]
                    .iter()
                    .flatten()
                    .any(|ops| ops[index] == function.opcode(op))
            })
        };
        match [function.results(op).next(), function.operands(op).next()]
            .map(|value| value.map(|value| function.ty(value)))
        {
            [Some(ty), _] if is_packed_by(ty, 0) => Some((ty, function.operands(op).collect())),
            [_, Some(ty)] if is_packed_by(ty, 1) => Some((ty, function.results(op).collect())),
            _ => None,
        }
    }

    /// Builds the invariant of `ty` on `parts` before `position`, and returns the `i1` condition.
    pub fn build_invariant(
        &self,
        environment: &Environment,
        function: &mut Function,
        position: Op,
        (ty, parts): (Type, &[Value]),
    ) -> Result<Option<Value>, Diagnostic> {
        let Some((TypeSemantics { invariant: Some(invariant), slots, .. }, mut frame)) = self.find_type_semantics(ty)
        else {
            return Ok(None);
        };
        let first_part = ty.get_parameters().map_or(0, |entry| entry.1.len());
        frame.variables[first_part..].iter_mut().zip(parts).for_each(|(variable, &part)| *variable = part.into());
        let mut registers = frame.create_registers();
        let mut machine = Machine::new(self, environment, function, Some(position), &mut registers);
        Ok(machine.build_before(position, invariant, *slots, &[Type::bool()])?.first().copied())
    }

    fn bind_operands(
        &self,
        descriptor: OpDescriptor,
        constraints: &OpConstraints,
        operands: &[Type],
    ) -> Result<TypingFrame<'_>, String> {
        let mut frame = TypingFrame::new(self, constraints.slots, descriptor.attrs.values());
        for (index, (constraint, range)) in
            constraints.operands.iter().zip(descriptor.get_operand_ranges(operands.len())?).enumerate()
        {
            frame.bind_group(descriptor.opcode, index, constraint, &operands[range])?;
        }
        Ok(frame)
    }

    /// Fills in each of the operand types `types` that the others, the attributes and `results` determine.
    pub(crate) fn complete_operand_types(
        &self,
        descriptor: OpDescriptor,
        mut types: Vec<Option<Type>>,
        results: Option<&[Type]>,
    ) -> Vec<Option<Type>> {
        let constraints = self.typing.ops.get(&descriptor.opcode).filter(|_| types.contains(&None));
        let (Some(constraints), Ok(ranges)) = (constraints, descriptor.get_operand_ranges(types.len())) else {
            return types;
        };
        let mut frame = TypingFrame::new(self, constraints.slots, descriptor.attrs.values());
        // A mismatch is reported once the op is complete.
        for (index, (constraint, range)) in constraints.operands.iter().zip(&ranges).enumerate() {
            let known: Option<Types> = types[range.clone()].iter().copied().collect();
            known.inspect(|known| _ = frame.bind_group(descriptor.opcode, index, constraint, known));
        }
        results.inspect(|results| _ = frame.bind_results(descriptor.opcode, constraints, results));
        for (constraint, range) in constraints.operands.iter().zip(ranges) {
            let expected =
                frame.resolve(constraint).ok().flatten().and_then(|value| value.to_types().ok()).unwrap_or_default();
            types[range]
                .iter_mut()
                .zip(expected.iter().cycle())
                .for_each(|(ty, &expected)| _ = ty.get_or_insert(expected));
        }
        types
    }

    /// Checks an op that makes a value of a parameterized type from its parts, or takes one apart.
    fn check_packing(&self, Typing { descriptor, operands, results }: Typing) -> Result<(), String> {
        if Some(descriptor.opcode) == self.registry.role(Role::Unpack) {
            return Ok(());
        }
        let is_pack = descriptor.opcode.def().signature.more_operands.is_some();
        let (whole, parts) = if is_pack { (results[0], operands) } else { (operands[0], results) };
        let own_ops = self.find_type_semantics(whole).and_then(|(semantics, _)| semantics.representation.as_ref());
        if !own_ops.is_some_and(|entry| entry.1.contains(&descriptor.opcode)) {
            return Err(format!("does not apply to `{whole}`"));
        }
        let expected = self.get_representation(whole)?;
        if expected[..] == *parts {
            Ok(())
        } else {
            Err(format!("needs the parts of `{whole}` to be {expected:?}, but they are {parts:?}"))
        }
    }

    fn check_constraints(&self, typing: Typing, regions: &[RegionTypes]) -> Result<(), String> {
        let opcode = typing.descriptor.opcode;
        let Some(constraints) = self.typing.ops.get(&opcode) else { return self.check_packing(typing) };
        let mut frame = self.bind_operands(typing.descriptor, constraints, typing.operands)?;
        frame.bind_results(opcode, constraints, typing.results)?;
        for &(slot, classes) in &constraints.bounds {
            if let Some(value) =
                frame.variables[slot].spread().iter().find(|value| value.ty().is_ok_and(|ty| !ty.is(classes)))
            {
                return Err(format!(
                    "does not accept `{value}`: its signature is `{}`",
                    opcode.def().declared_signature.as_deref().unwrap_or("")
                ));
            }
        }
        for (index, actual) in regions.iter().enumerate() {
            // The last declaration may stand for several regions.
            let index = index.min(constraints.regions.len().saturating_sub(1));
            let Some((signature, def)) = constraints.regions.get(index).zip(opcode.def().region_defs.get(index)) else {
                break;
            };
            let Some([parameters, yields]) = signature else { continue };
            let uses = actual.yields.iter().map(|types| ("yield", yields, types));
            for (verb, body, types) in [("take", parameters, &actual.parameters)].into_iter().chain(uses) {
                let expected = frame.evaluate(body)?.to_types()?;
                if expected != *types {
                    return Err(format!(
                        "needs its region `{}` to {verb} {expected:?}, but it {verb}s {types:?}",
                        def.name
                    ));
                }
            }
        }
        frame.verify(&constraints.verifiers)
    }

    /// Returns the parameter types (`side` 0) or the yielded types (`side` 1) of the region `index`.
    pub(crate) fn infer_region_types(
        &self,
        descriptor: OpDescriptor,
        operands: &[Type],
        results: Option<&[Type]>,
        (index, side): (usize, usize),
    ) -> Result<Types, String> {
        let (opcode, has_role) = (descriptor.opcode, |role| self.registry.role(role) == Some(descriptor.opcode));
        let infer = || match self
            .typing
            .ops
            .get(&opcode)
            .and_then(|constraints| Some((constraints, constraints.regions[index].as_ref()?)))
        {
            Some((constraints, bodies)) => {
                let mut frame = self.bind_operands(descriptor, constraints, operands)?;
                results.map_or(Ok(()), |results| frame.bind_results(opcode, constraints, results))?;
                let types = frame.evaluate(&bodies[side])?.to_types();
                types.map_err(|_| format!("needs its result types to type its region: write `{opcode}<T>(..)`"))
            }
            None if has_role(Role::For) => Ok(operands[..1 - side].iter().chain(&operands[3..]).copied().collect()),
            None if has_role(Role::Loop) => Ok([Type::bool()][..side].iter().chain(operands).copied().collect()),
            None if has_role(Role::If) || has_role(Role::Region) => {
                if side == 0 {
                    Ok(Types::new())
                } else {
                    results.map(Types::from).ok_or("needs its result types".into())
                }
            }
            None => Err("does not declare the types of its region: write `regions body(T) -> T`".into()),
        };
        opcode
            .def()
            .signature
            .check_arity(operands.len())
            .and_then(|()| infer())
            .map_err(|reason| format!("`{opcode}` {reason}"))
    }

    /// Checks the ops and types of `function` against what their declarations compute. It must pass [`lanefold_ir::verify`].
    pub fn verify(&self, function: &Function) -> Result<(), Diagnostic> {
        if self.typing.ops.is_empty() && self.typing.types.is_empty() {
            return Ok(());
        }
        self.verify_types(function)?;
        let mut constrained_ops = function.live_ops().filter(|&op| function.opcode(op).is(Traits::CONSTRAINED));
        constrained_ops.try_for_each(|op| {
            self.check_op_in(function, op).map_err(|reason| Diagnostic::at(function.span(op), reason))
        })
    }

    /// Checks only the types of `function`.
    pub fn verify_types(&self, function: &Function) -> Result<(), Diagnostic> {
        if self.typing.types.is_empty() {
            return Ok(());
        }
        for ty in function.distinct_types() {
            let find_definition =
                || function.live_ops().find(|&op| function.results(op).any(|result| function.ty(result) == ty));
            self.check_type(ty).map_err(|reason| {
                let origin = find_definition().map_or(function.origin, |op| function.origin(op));
                Diagnostic::at(lanefold_ir::Span::line_from(origin.offset), reason)
            })?;
        }
        Ok(())
    }

    /// Checks an op without regions, unless the same typing has passed before.
    pub(crate) fn check_op_cached(&self, typing: Typing) -> Result<(), String> {
        // The lock may be held by another thread, or by a verifier that builds this op.
        match self.typing.ops.get(&typing.descriptor.opcode).and_then(|op| op.valid_typings.0.try_lock().ok()) {
            Some(mut cache) => cache.get_or_try_insert(typing, || self.check_op(typing, &[])),
            None => self.check_op(typing, &[]),
        }
    }

    /// Checks the types of `op` and of its regions.
    pub fn check_op_in(&self, function: &Function, op: Op) -> Result<(), String> {
        let (operands, results) = (function.types(function.operands(op)), function.types(function.results(op)));
        let typing = Typing { descriptor: function.descriptor(op), operands: &operands, results: &results };
        self.check_op(typing, &function.collect_region_types(op, self.registry.role(Role::Yield)))
    }
}

impl OpTyper for Library {
    fn get_registry(&self) -> &Registry {
        &self.registry
    }

    fn check_op(&self, typing: Typing, regions: &[RegionTypes]) -> Result<(), String> {
        let opcode = typing.descriptor.opcode;
        typing.check()?;
        if !opcode.is(Traits::CONSTRAINED) {
            return Ok(());
        }
        self.check_constraints(typing, regions).map_err(|reason| format!("`{opcode}` {reason}"))
    }

    fn infer_results(&self, descriptor: OpDescriptor, operands: &[Type]) -> Result<Types, String> {
        let (opcode, has_role) = (descriptor.opcode, |role| self.registry.role(role) == Some(descriptor.opcode));
        let (signature, report_unknown) = (&opcode.def().signature, || "needs its result type".to_owned());
        let infer = || match self.typing.ops.get(&opcode) {
            Some(constraints) => {
                let (frame, mut results) = (self.bind_operands(descriptor, constraints, operands)?, Types::new());
                for (index, constraint) in constraints.results.iter().enumerate() {
                    let value = frame
                        .resolve(constraint)?
                        .filter(|value| index < signature.results.len() || value.items().is_ok());
                    results.extend(value.ok_or_else(report_unknown)?.to_types()?);
                }
                Ok(results)
            }
            None if has_role(Role::For) || has_role(Role::Loop) => {
                Ok(operands.get(signature.operands.len()..).unwrap_or_default().into())
            }
            None if let (&[whole], true) =
                (operands, opcode.is(Traits::CONSTRAINED) && signature.more_operands.is_none()) =>
            {
                self.get_representation(whole).map_err(|_| report_unknown())
            }
            None => Err(report_unknown()),
        };
        if !opcode.is(Traits::CONSTRAINED) && (opcode.def().regions == 0 || signature.more_results.is_none()) {
            return descriptor.infer(operands);
        }
        infer().map_err(|reason| format!("`{opcode}` {reason}"))
    }

    fn infer_region_parameters(
        &self,
        descriptor: OpDescriptor,
        operands: &[Type],
        results: Option<&[Type]>,
        index: usize,
    ) -> Result<Types, String> {
        self.infer_region_types(descriptor, operands, results, (index, 0))
    }
}
