//! Sample ops: small functions built to match a pattern, over many types, lane counts and operand classes.

use std::sync::Arc;

use fastrand::Rng;
use lanefold_ir::signature::{Bindings, Element, TypePattern};
use lanefold_ir::{
    Attr, AttrDef, AttrKind, Attrs, Block, Const, ElementCount, Flags, FloatKind, Function, InsertionPoint, Layout,
    OpDescriptor, OperandKind, TypeClasses,
};
use lanefold_ir::{Op, OpMetadata, Opcode, Result, Symbol, Type, Types, Typing, Value, Values};
use smallvec::SmallVec;

use crate::code::{Form, OpPattern, OpRef, Pattern, ValuePattern};
use crate::{Candidate, Environment, EvalError, Library, Match, Reach, Rule, RuleId, RuleKind, RuleValue};

/// A function that contains one sample op, and returns its results.
#[derive(Clone, Debug)]
pub struct Instance {
    /// The function.
    pub function: Function,
    /// The op.
    pub root: Op,
    /// The layout, target and settings to apply rules in.
    pub environment: Environment,
}

/// Draws instances from a seeded stream.
pub struct Sampler<'a> {
    pub(crate) library: &'a Library,
    pub(crate) rng: Rng,
    /// The targets that convert types, and `None`.
    targets: Vec<Option<crate::TargetId>>,
    layouts: [Arc<Layout>; 2],
    /// The lane counts to draw from.
    pub lanes: Vec<ElementCount>,
    /// The scalar types to draw from.
    pub scalars: Vec<Type>,
}

/// The state of one attempt at an instance.
pub(crate) struct InstanceBuilder<'s, 'a> {
    pub sampler: &'s mut Sampler<'a>,
    pub function: Function,
    member: Option<Symbol>,
    pub numbers: &'s [i64],
    /// Read from right to left, a rule builds only the flags that its pattern names or binds.
    is_two_way: bool,
    pub bound: Vec<Option<Value>>,
    /// The mask and the evl that the ops of `any` share.
    predicate: Values,
    /// Whether some operands get known bits, for a rule that queries them.
    fixes_bits: bool,
    /// Most types follow these two, so that the ops of a pattern tend to agree.
    lanes: ElementCount,
    pub scalar: Type,
    /// The block that new ops are appended to.
    pub block: Block,
    /// The values of the rule's variables for types and attributes. One that has none yet is poison.
    pub variables: Vec<RuleValue>,
    /// In an instance for a proof, the next integer parameter of a type. Its operands are then all parameters.
    pub generic_parameter: Option<i64>,
    pub region_log: Option<crate::declared_instance::RegionLog>,
}

impl<'a> Sampler<'a> {
    /// A sampler whose draws depend only on `seed`.
    pub fn new(library: &'a Library, seed: u64) -> Self {
        let fixed = [1, 2, 2, 3, 4, 4, 8].map(ElementCount::fixed);
        let floats = [FloatKind::F16, FloatKind::F32, FloatKind::F32, FloatKind::F64].map(Type::float);
        Sampler {
            library,
            targets: library
                .targets()
                .filter(|&id| library.packing_ops(Some(id)).next().is_some())
                .map(Some)
                .chain([None])
                .collect(),
            rng: Rng::with_seed(seed),
            layouts: [false, true].map(|big_endian| Arc::new(Layout { big_endian, ..Layout::default() })),
            lanes: fixed.into_iter().chain([1, 2, 4].map(|min| ElementCount { min, scalable: true })).collect(),
            scalars: [1, 4, 8, 8, 12, 16, 24, 32, 32, 64]
                .map(Type::int)
                .into_iter()
                .chain(floats)
                .chain([Type::ptr(0)])
                .collect(),
        }
    }

    /// The same, but also with long vectors, rare types, and the numbers in the rule's guards as lane counts and widths.
    pub fn for_rule(library: &'a Library, rule: RuleId, seed: u64) -> Self {
        let mut sampler = Sampler::new(library, seed);
        let numbers = || library.rule(rule).numbers.iter().filter_map(|&number| u32::try_from(number).ok());
        sampler.lanes.extend(
            [7, 16]
                .into_iter()
                .chain(numbers().flat_map(|number| [number, number + 1]).filter(|lanes| (5..=65).contains(lanes)))
                .map(ElementCount::fixed),
        );
        sampler.scalars.extend(
            numbers()
                .flat_map(|bits| [bits, bits.saturating_mul(2)])
                .filter(|bits| (2..=128).contains(bits))
                .map(Type::int)
                .chain([3, 7, 48, 128].map(Type::int))
                .chain([Type::float(FloatKind::BF16), Type::ptr(1)]),
        );
        sampler
    }

    fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
        items[rng.usize(..items.len())].clone()
    }

    pub(crate) fn generate_function(
        &mut self,
        pattern: &OpPattern,
        member: Option<Symbol>,
        rule: Option<&Rule>,
        generic_parameter: Option<i64>,
    ) -> Option<(Function, Op)> {
        // A sample has no module around it.
        if rule.is_some_and(|rule| rule.reach == Reach::Module) {
            return None;
        }
        let function = Function::new("sample");
        let (lanes, scalar) = (Self::pick(&mut self.rng, &self.lanes), Self::pick(&mut self.rng, &self.scalars));
        let ret = self.library.registry.role(lanefold_ir::Role::Return)?;
        let mut builder = InstanceBuilder {
            sampler: self,
            block: function.entry(),
            function,
            variables: vec![RuleValue::Poison; rule.map_or(1, |rule| rule.slots)],
            generic_parameter,
            region_log: None,
            member,
            numbers: rule.map_or(&[], |rule| &rule.numbers),
            is_two_way: rule.is_some_and(|rule| rule.is_two_way),
            bound: vec![None; rule.map_or(1, |rule| rule.slots)],
            predicate: Values::new(),
            fixes_bits: generic_parameter.is_none()
                && rule.is_some_and(|rule| rule.reach == Reach::Function && rule.within.is_none()),
            lanes,
            scalar,
        };
        let roots = [pattern].into_iter().chain(pattern.siblings.iter().map(|sibling| &sibling.1));
        let (roots, mut function): (Vec<Op>, _) =
            (roots.map(|root| builder.op(root, None)).collect::<Option<_>>()?, builder.function);
        let (root, results): (_, Values) = (roots[0], roots.iter().flat_map(|&root| function.results(root)).collect());
        if !function.opcode(root).is(lanefold_ir::Traits::TERMINATOR) {
            function.results = function.types(results.iter().copied());
            function.add_op(InsertionPoint::End(function.entry()), ret.into(), &results, &[], OpMetadata::default());
        }
        Some((function, root))
    }

    /// One try at a well-typed op with `opcode`, for no target.
    pub fn op(&mut self, opcode: Opcode) -> Option<Instance> {
        let location = crate::Location { file: crate::FileId(0), span: Default::default() };
        let pattern = OpPattern { rest: Some((0, 0)), ..OpPattern::new(OpRef::Fixed(opcode), location) };
        let (function, root) = self.generate_function(&pattern, None, None, None)?;
        Some(Instance { function, root, environment: Environment::new(self.library, self.layouts[0].clone(), None) })
    }

    /// One attempt to generate an instance of the pattern of `rule`, for one member of its family. Its guard may be false.
    pub fn instance(&mut self, rule: RuleId, member: Option<Symbol>) -> Option<Instance> {
        let data = self.library.rule(rule);
        let (function, root) = self.generate_function(&data.pattern, member, Some(data), None)?;
        Some(Instance { function, root, environment: self.generate_environment(data.kind) })
    }

    /// One attempt to generate an instance that `rule` matches.
    pub fn matching(&mut self, rule: RuleId, member: Option<Symbol>) -> Result<Option<(Instance, Match)>, EvalError> {
        let Some(mut instance) = self.instance(rule, member) else { return Ok(None) };
        let found = self.library.try_match(
            &instance.environment,
            &mut instance.function,
            instance.root,
            Candidate { rule, member, swaps: 0 },
        )?;
        Ok(found.ok().map(|found| (instance, found)))
    }

    fn generate_environment(&mut self, kind: RuleKind) -> Environment {
        let target =
            if let RuleKind::Target(target) = kind { Some(target) } else { Self::pick(&mut self.rng, &self.targets) };
        let mut environment =
            Environment::new(self.library, self.layouts[usize::from(self.rng.u8(..4) == 0)].clone(), target);
        for (value, setting) in environment.settings.iter_mut().zip(&self.library.settings) {
            *value = match value {
                _ if self.rng.bool() => continue,
                _ if !setting.allowed.is_empty() => Self::pick(&mut self.rng, &setting.allowed),
                RuleValue::Bool(value) => RuleValue::Bool(!*value),
                RuleValue::Int(value) => RuleValue::Int(*value + self.rng.i64(1..=2)),
                _ => continue,
            };
        }
        environment
    }
}

impl InstanceBuilder<'_, '_> {
    pub fn one_in(&mut self, count: u8) -> bool {
        self.sampler.rng.u8(..count) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        Sampler::pick(&mut self.sampler.rng, items)
    }

    fn pick_lane_count(&mut self, is_main: bool) -> ElementCount {
        let ElementCount { min, scalable } = self.lanes;
        match self.sampler.rng.u8(..4) {
            _ if is_main => self.lanes,
            0 => self.lanes,
            1 => ElementCount { min: min * 2, scalable },
            2 => ElementCount { min: min.div_ceil(2), scalable },
            _ => Sampler::pick(&mut self.sampler.rng, &self.sampler.lanes),
        }
    }

    pub fn pick_type(&mut self, kinds: TypeClasses, is_main: bool) -> Option<Type> {
        if kinds.contains(TypeClasses::VECTOR) && (!kinds.intersects(TypeClasses::LANE) || !self.one_in(3)) {
            let (is_usual, lanes) = (!self.one_in(3), kinds & TypeClasses::LANE);
            return Some(Type::vector(
                self.pick_lane_count(is_usual),
                self.pick_type(if lanes.is_empty() { TypeClasses::LANE } else { lanes }, is_main)?,
            ));
        }
        if !kinds.intersects(TypeClasses::LANE) {
            return Some(Type::record(&[self.pick_type(TypeClasses::VECTOR, true)?, Type::int(32)]));
        }
        if is_main && self.scalar.is(kinds) {
            return Some(self.scalar);
        }
        let candidates: SmallVec<_, 32> = self.sampler.scalars.iter().copied().filter(|ty| ty.is(kinds)).collect();
        (!candidates.is_empty()).then(|| self.pick(&candidates))
    }

    /// A type that fits `pattern`, and as far as it can `hint`.
    fn ty(&mut self, pattern: TypePattern, hint: &ValuePattern, bindings: &mut Bindings) -> Option<Type> {
        let (lanes_hint, element_hint) =
            if let ValuePattern::Vector(parts) = hint { (Some(&parts[0]), &parts[1]) } else { (None, hint) };
        let element = match (element_hint, bindings.resolve(pattern.element.scalar()), pattern.element) {
            (ValuePattern::Declared(..), None, _) => self.generate_type(&ValuePattern::Any, &mut [], element_hint)?,
            (ValuePattern::Equals(RuleValue::Type(ty)), ..) => *ty,
            (ValuePattern::Pointer(space), ..) => {
                Type::ptr(if let ValuePattern::Equals(space) = &**space { space.to_integer().ok()? } else { 0 })
            }
            (_, Some(ty), _) | (.., Element::Exact(ty)) => ty,
            (.., Element::Variable(3, TypeClasses::INT)) if pattern.lanes.is_none() && !self.one_in(3) => {
                Type::int(self.pick(&[32, 64]))
            }
            (.., Element::Variable(index, kinds)) => self.pick_type(kinds, index == 0)?,
            (.., Element::Any(kinds)) => {
                let is_main = !self.one_in(3);
                self.pick_type(kinds, is_main)?
            }
        };
        let lanes = match (lanes_hint, pattern.lanes) {
            (Some(ValuePattern::Equals(lanes)), _) => lanes.lanes().ok(),
            (_, Some(variable)) => {
                bindings.lanes[usize::from(variable)].or_else(|| Some(self.pick_lane_count(variable == 0)))
            }
            (Some(_), None) => element.lanes().or(Some(self.lanes)),
            (None, None) => None,
        };
        let ty = lanes.map_or(Ok(element), |lanes| Type::checked_vector(lanes, element.element())).ok()?;
        bindings.unify(pattern, ty).then_some(ty)
    }

    pub fn op(&mut self, pattern: &OpPattern, result: Option<Type>) -> Option<Op> {
        let (opcode, mut bindings) = (pattern.op.opcode(self.member)?, Bindings::default());
        let (def, signature) = (opcode.def(), &opcode.def().signature);
        if pattern.needs_declared_instance(opcode) {
            return self.add_declared_op(pattern, opcode, result);
        }
        if def.is_placed()
            || result.is_some_and(|ty| signature.result(0).is_none_or(|first| !bindings.unify(first, ty)))
        {
            return None;
        }
        let extra = if signature.more_operands.is_some() && pattern.rest.is_some() {
            self.pick(&[0, 1, 1, 2, self.lanes.min as usize])
        } else {
            0
        };
        let count = pattern.operands.len().max(signature.operands.len() + extra);
        let mut patterns = vec![None; count];
        pattern
            .operands
            .iter()
            .enumerate()
            .for_each(|(index, operand)| patterns[pattern.operand_index(index, count, 0)] = Some(operand));
        // The pattern's type constraints are applied first, since they determine the remaining types.
        let mut results: Types = result.into_iter().collect();
        for (index, hint) in
            pattern.results.iter().enumerate().skip(results.len()).take_while(|(_, hint)| is_telling(hint))
        {
            results.push(self.ty(signature.result(index)?, hint, &mut bindings)?);
        }
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by_key(|&index| {
            !patterns[index]
                .is_some_and(|operand| is_telling(&operand.ty) || matches!(operand.form, Form::Op(_) | Form::Same(_)))
        });
        let mut operands: Vec<Option<Value>> = vec![None; count];
        for index in order {
            let operand = signature.operand(index)?;
            if let Some(at) = pattern.predicate.and(index.checked_sub(pattern.operands.len())) {
                if self.predicate.len() == at {
                    let value = self.value(None, operand.name, operand.ty, &mut bindings)?;
                    self.predicate.push(value);
                }
                operands[index] = Some(self.predicate[at]);
                continue;
            }
            let like_previous = operands[..index]
                .last()
                .copied()
                .flatten()
                .filter(|_| index > signature.operands.len() && opcode.def().attrs.is_empty());
            let shape =
                like_previous.map_or(operand.ty, |previous| Element::Exact(self.function.ty(previous)).scalar());
            operands[index] = Some(self.value(patterns[index], operand.name, shape, &mut bindings)?);
        }
        let operands: Values = operands.into_iter().flatten().collect();
        let types = self.function.types(operands.iter().copied());
        let attrs: Vec<_> = def.attrs.iter().map(|attr| self.attr(attr, pattern)).collect::<Option<_>>()?;
        let is_bound = pattern.bind_flags.or(pattern.bind_properties).is_some();
        let free = if self.is_two_way && !is_bound { Flags::empty() } else { def.flags };
        let descriptor =
            OpDescriptor { opcode, flags: pattern.flags | self.flags(free, &types), attrs: Attrs::new(&attrs) };
        results.extend(def.infer.filter(|_| results.is_empty()).and_then(|infer| infer(descriptor, &types)));
        while results.len() < signature.results.len() {
            results.push(self.ty(signature.results[results.len()], &ValuePattern::Any, &mut bindings)?);
        }
        if let (Some(_), true, Some(whole)) = (signature.more_results, results.is_empty(), types.first()) {
            let lanes = self.pick_lane_count(false);
            let (part, each) =
                if self.one_in(2) { (whole.element(), 1) } else { (Type::vector(lanes, whole.element()), lanes.min) };
            results =
                std::iter::repeat_n(part, whole.lanes().map_or(1, |lanes| lanes.min.div_ceil(each)) as usize).collect();
        }
        Typing { descriptor, operands: &types, results: &results }.check().ok()?;
        Some(self.function.add_op(
            InsertionPoint::End(self.block),
            descriptor,
            &operands,
            &results,
            OpMetadata::default(),
        ))
    }

    pub fn flags(&mut self, allowed: Flags, operands: &[Type]) -> Flags {
        let has_floats = operands.iter().any(|ty| ty.element().is(TypeClasses::FLOAT));
        let allowed = if has_floats { allowed } else { allowed - Flags::FAST };
        let some = self.sampler.rng.u32(..);
        allowed & Flags::from_bits_truncate(self.pick(&[0, 0, !0, some, some]))
    }

    pub fn number(&mut self) -> i64 {
        match self.sampler.rng.u8(..3) {
            0 if !self.numbers.is_empty() => self.pick(self.numbers).wrapping_add(self.pick(&[0, 0, 1, -1])),
            1 => self.sampler.rng.i64(-(self.lanes.min as i64)..=self.lanes.min.into()),
            _ => self.pick(&[0, 1, 2, 3, 4, 7, 8, 16, 96, -1, -2, 127, -128, 516]),
        }
    }

    pub fn attr(&mut self, def: &AttrDef, pattern: &OpPattern) -> Option<Attr> {
        if let Some((_, ValuePattern::Equals(value))) = pattern.attrs.iter().find(|(name, _)| *name == def.name) {
            return value.to_attr(def.kind).ok();
        }
        Some(match def.kind {
            AttrKind::Int => Attr::Int(if self.one_in(3) { 0 } else { self.number() }),
            AttrKind::Align => Attr::Int(self.pick(&[1, 1, 2, 4, 8, 16, 32])),
            AttrKind::Word([]) => return None,
            AttrKind::Word(words) => Attr::Word(Symbol::new(self.pick(words))),
            AttrKind::Type => {
                let (kinds, is_main) =
                    (if self.one_in(4) { TypeClasses::VECTOR } else { TypeClasses::LANE }, self.one_in(2));
                Attr::Type(self.pick_type(kinds, is_main)?)
            }
            AttrKind::Ints => {
                let (count, end) = (self.pick_lane_count(false).min, 2 * i64::from(self.lanes.min));
                let is_zero = self.one_in(3);
                Attr::Ints((0..count).map(|_| if is_zero { 0 } else { self.sampler.rng.i64(-1..end) }).collect())
            }
            kind => self.generate_attribute(kind, 0)?.to_attr(kind).ok()?,
        })
    }

    pub fn value(
        &mut self,
        pattern: Option<&Pattern>,
        name: &str,
        shape: TypePattern,
        bindings: &mut Bindings,
    ) -> Option<Value> {
        let (form, hint) = pattern.map_or((&Form::Any, &ValuePattern::Any), |pattern| (&pattern.form, &pattern.ty));
        // Operands are not drawn in the order of the pattern, so either mention of a variable may come first.
        let slot = if let Form::Same(slot) = form { Some(*slot) } else { pattern.and_then(|pattern| pattern.bind) };
        let value = match (slot.and_then(|slot| self.bound[slot]), form) {
            (Some(known), _) => known,
            (_, Form::Op(inner)) => {
                let result =
                    if is_telling(hint) { Some(self.ty(shape, hint, bindings)?) } else { bindings.resolve(shape) };
                self.op(inner, result).and_then(|op| self.function.results(op).next())?
            }
            (_, Form::Literal(literal)) => literal.to_constant(self.ty(shape, hint, bindings)?).ok()?.into(),
            _ => {
                let ty = self.ty(shape, hint, bindings)?;
                let leaf = self.leaf(name, ty, bindings.lanes[0]);
                self.with_fixed_bits(leaf).unwrap_or(leaf)
            }
        };
        slot.into_iter().for_each(|slot| self.bound[slot] = Some(value));
        hint.unify(&RuleValue::Type(self.function.ty(value)), &mut self.variables);
        bindings.unify(shape, self.function.ty(value)).then_some(value)
    }

    /// With some probability, the integer parameter `leaf` with some of its bits cleared or set.
    fn with_fixed_bits(&mut self, leaf: Value) -> Option<Value> {
        let ty = self.function.ty(leaf);
        if !self.fixes_bits || !ty.is(TypeClasses::INT) || leaf.as_const().is_some() || self.one_in(4) {
            return None;
        }
        let name = self.pick(&["scalar.and", "scalar.and", "scalar.or", "scalar.lshr"]);
        let (opcode, number) = (self.sampler.library.registry.get(name)?, Const::int(ty, self.number()));
        let at = InsertionPoint::End(self.function.entry());
        let op = self.function.add_op(at, opcode.into(), &[leaf, number.into()], &[ty], OpMetadata::default());
        Some(self.function.result(op))
    }

    /// A parameter or a constant of type `ty`, of some operand class.
    pub fn leaf(&mut self, name: &str, ty: Type, lanes: Option<ElementCount>) -> Value {
        let length = lanes.filter(|_| name.ends_with("evl"));
        let choice = if ty.lane_bits().is_none() || self.generic_parameter.is_some() {
            u8::MAX
        } else {
            self.sampler.rng.u8(..if name == "mask" || length.is_some() { 8 } else { 14 })
        };
        let lane = |builder: &mut Self| {
            let number = builder.number();
            Const::float(ty.element(), number as f64).unwrap_or_else(|| Const::int(ty.element(), number))
        };
        let class = match (choice, length, ty.lanes()) {
            (4..9, ..) if name == "index" => return Const::int(ty, self.sampler.rng.u32(..self.lanes.min)).into(),
            (0, ..) => return Const::zero(ty).into(),
            (1 | 2, Some(lanes), _) if lanes.scalable => OperandKind::Scaled(lanes.min),
            (1 | 2, Some(lanes), _) => return Const::int(ty, lanes.min).into(),
            (3, Some(lanes), _) => return Const::int(ty, self.sampler.rng.u32(..=lanes.min)).into(),
            (1, ..) if ty.element().is(TypeClasses::INT) => return Const::int(ty, -1).into(),
            (2, _, Some(lanes)) if !lanes.scalable => {
                return Const::vector(ty, (0..lanes.min).map(|_| lane(self)).collect()).into();
            }
            (3, _, Some(_)) => OperandKind::Splat,
            (2 | 3, _, None) => return lane(self).into(),
            (8, _, Some(_)) => return Const::splat(ty, lane(self)).into(),
            _ => OperandKind::Other,
        };
        let (entry, count) = (self.function.entry(), self.function.params(self.function.entry()).len());
        let (param, is_taken) = (
            self.function.add_param(entry, ty),
            self.function.params(entry).iter().any(|&param| self.function.value_name(param) == name),
        );
        self.function.set_value_name(param, &if is_taken { format!("{name}.{count}") } else { name.into() });
        self.function.assume(param, class);
        param
    }
}

/// Whether the pattern narrows down the type.
fn is_telling(pattern: &ValuePattern) -> bool {
    match pattern {
        ValuePattern::Equals(_) | ValuePattern::Pointer(_) | ValuePattern::Declared(..) => true,
        ValuePattern::Vector(parts) => parts.iter().any(is_telling),
        _ => false,
    }
}

/// Applies `rule` to a few instances for each member of its family, and reports the first mistake that shows.
pub(crate) fn try_rule(library: &Library, rule: RuleId) -> Result<()> {
    let (mut sampler, members) = (Sampler::new(library, 0), &library.rule(rule).members);
    let (expected, attempts) = ((24 / members.len()).max(3), (200 / members.len()).max(30));
    for &member in members {
        let mut found = 0;
        for _ in 0..attempts {
            let tried = sampler.matching(rule, member).and_then(|matched| {
                matched
                    .map(|(mut instance, found)| library.build(&instance.environment, &mut instance.function, found))
                    .transpose()
            });
            match tried {
                Err(EvalError::InvalidRule(error)) => return Err(error),
                Ok(Some(_)) if found + 1 == expected => break,
                outcome => found += usize::from(matches!(outcome, Ok(Some(_)))),
            }
        }
    }
    Ok(())
}
