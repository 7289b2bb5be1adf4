//! Sample instances of ops that have parameterized types, operand groups, regions or successors.

use lanefold_ir::signature::{Bindings, Element};
use lanefold_ir::{
    Arity, Attr, AttrKind, Attrs, Block, Const, Declaration, Flags, InsertionPoint, Op, OpDef, OpDescriptor,
    OpMetadata, OpTyper, Opcode, Role, Symbol, Traits, Type, TypeClasses, TypeKind, Types, Typing, Value, Values,
};

use crate::RuleValue;
use crate::code::{Form, GroupPattern, OpPattern, Pattern, RegionPattern, ValuePattern, Yielded};
use crate::instance::InstanceBuilder;
use crate::typing::{Extent, TypeConstraint, TypeSource, TypingFrame};

/// The name of the pointer parameter through which unknown regions are modelled.
pub const REGION_LOG: &str = "region.log";
/// The size in bytes of the entry for one value in the log, and the number of entries of one execution of a region.
const ENTRY_BYTES: i64 = 256;
const ENTRIES_PER_CALL: i64 = 16;
/// The maximum total width of the arguments of a region that is modelled as a table.
const MAX_TABLE_INDEX_BITS: u32 = 40;
const MAX_DEPTH: usize = 3;
/// The bound on the constants that determine a trip count.
const MAX_TRIP_COUNT: i64 = 6;

/// The memory that stands for the unknown regions of an instance.
#[derive(Clone, Copy)]
pub(crate) struct RegionLog {
    log: Value,
    /// A stack slot with the offset of the next free entry.
    cursor: Value,
    /// Whether regions are pure functions, rather than having effects.
    is_pure: bool,
}

impl OpPattern {
    /// Whether instances of this pattern for `opcode` need more than its signature.
    pub(crate) fn needs_declared_instance(&self, opcode: Opcode) -> bool {
        opcode.def().regions > 0 || opcode.is(Traits::CONSTRAINED | Traits::TERMINATOR)
    }

    /// Whether the instances of the pattern cannot be enumerated, and are sampled for a proof.
    pub(crate) fn needs_sampling(&self, member: Option<Symbol>) -> bool {
        let is_enumerable = |kind| {
            matches!(kind, AttrKind::Int | AttrKind::Align | AttrKind::Ints | AttrKind::Type | AttrKind::Word(_))
        };
        self.contains(&|pattern| {
            let is_open = |opcode: Opcode| {
                pattern.needs_declared_instance(opcode)
                    || !opcode.def().attrs.iter().all(|attr| is_enumerable(attr.kind))
            };
            let mut types = pattern.operands.iter().map(|operand| &operand.ty).chain(&pattern.results);
            pattern.op.opcode(member).is_some_and(is_open) || types.any(|ty| matches!(ty, ValuePattern::Declared(..)))
        })
    }
}

/// The kind of the value that the child `index` of `pattern` matches, where `pattern` matches one of `kind`.
fn get_child_kind(pattern: &ValuePattern, kind: AttrKind, index: usize) -> AttrKind {
    match (pattern, kind) {
        (&ValuePattern::Declared(declaration, _), _) | (ValuePattern::Record(..), AttrKind::Record(declaration)) => {
            declaration.parameters()[index].kind
        }
        (ValuePattern::List(items, _), _) if index == items.len() => kind,
        (ValuePattern::List(..), AttrKind::Types) => AttrKind::Type,
        (ValuePattern::Vector(_), _) if index == 1 => AttrKind::Type,
        _ => AttrKind::Int,
    }
}

impl InstanceBuilder<'_, '_> {
    /// Returns a random value of `kind`.
    pub fn generate_attribute(&mut self, kind: AttrKind, depth: usize) -> Option<RuleValue> {
        let generate_list = |builder: &mut Self, generate: &dyn Fn(&mut Self) -> Option<RuleValue>| {
            (0..builder.pick(&[0, 1, 1, 2, 2, 2, 3])).map(|_| generate(builder)).collect::<Option<RuleValue>>()
        };
        Some(match kind {
            AttrKind::Int | AttrKind::Any => RuleValue::Int(match (self.sampler.rng.u8(..8), self.generic_parameter) {
                (..6, Some(parameter)) => parameter,
                (6.., _) if !self.numbers.is_empty() => self.number(),
                _ => self.pick(&[0, 1, 2, 2, 3, 3, 4, 5, 7]),
            }),
            AttrKind::Align => RuleValue::Int(self.pick(&[1, 4, 16])),
            AttrKind::Ints | AttrKind::Array => {
                generate_list(self, &|builder| Some(RuleValue::Int(builder.pick(&[1, 2, 2, 3]))))?
            }
            AttrKind::Types => generate_list(self, &|builder| builder.generate_attribute(AttrKind::Type, depth + 1))?,
            AttrKind::Type if depth > 0 => {
                let is_main = !self.one_in(4);
                RuleValue::Type(self.pick_type(TypeClasses::LANE, is_main)?)
            }
            AttrKind::Type => RuleValue::Type(self.pick_any_type()?),
            AttrKind::Word(words) if !words.is_empty() => self.pick(words).into(),
            AttrKind::Float => RuleValue::Float(self.pick(&[0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 3.25])),
            AttrKind::Bool => self.one_in(2).into(),
            AttrKind::String => self.pick(&["", "", "text"]).into(),
            AttrKind::Record(declaration) if declaration.name().as_str() == "Dense" => {
                let shape = self.generate_attribute(AttrKind::Ints, depth)?.to_attr(AttrKind::Ints).ok()?;
                let element = self.pick_type(TypeClasses::INT | TypeClasses::FLOAT, true)?;
                let ty = Declaration::find_built_in_type("tensor")?
                    .instantiate(&[shape.clone(), Attr::Type(element)])
                    .ok()?;
                let element_kind = if element.is(TypeClasses::FLOAT) { AttrKind::Float } else { AttrKind::Int };
                let elements =
                    (0..shape.ints().iter().product()).map(|_: i64| self.generate_attribute(element_kind, depth));
                RuleValue::Record(declaration.name(), [RuleValue::Type(ty), elements.collect::<Option<_>>()?].into())
            }
            AttrKind::Record(declaration) if declaration.name().as_str().contains('.') => {
                let fields = declaration.parameters().iter().map(|def| self.generate_attribute(def.kind, depth + 1));
                RuleValue::Record(declaration.name(), fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Returns a type that the instance already has, one that some declaration names, `index`, a vector or a scalar.
    fn pick_any_type(&mut self) -> Option<Type> {
        let (library, existing) = (self.sampler.library, self.function.distinct_types());
        let mut constraints: Vec<_> = library.typing.ops.iter().collect();
        constraints.sort_by_key(|entry| entry.0.name());
        let sources = constraints
            .into_iter()
            .flat_map(|(_, op)| op.operands.iter().chain(&op.results).map(|it| (&it.source, op.slots)));
        let declared: Vec<_> = sources
            .filter_map(|(source, slots)| {
                if let TypeSource::Pattern(pattern @ ValuePattern::Declared(declaration, _)) = source
                    && declaration.name().as_str() != "function"
                {
                    Some((pattern, slots))
                } else {
                    None
                }
            })
            .collect();
        if !existing.is_empty() && self.one_in(3) {
            Some(self.pick(&existing))
        } else if !declared.is_empty() && !self.one_in(3) {
            let (pattern, slots) = self.pick(&declared);
            self.generate_type(pattern, &mut vec![RuleValue::Poison; slots], &ValuePattern::Any)
        } else if self.one_in(6) {
            Some(Type::new(&TypeKind::Index))
        } else {
            let (is_main, is_vector) = (existing.is_empty(), self.one_in(6));
            let lane = self.pick_type(TypeClasses::LANE, is_main)?;
            Some(if is_vector { Type::vector(lanefold_ir::ElementCount::fixed(2), lane) } else { lane })
        }
    }

    /// Returns a value that may match both `declared`, whose variables are `frame`, and the rule's pattern `hint`.
    fn generate_value(
        &mut self,
        declared: &ValuePattern,
        frame: &mut [RuleValue],
        hint: &ValuePattern,
        kind: AttrKind,
        depth: usize,
    ) -> Option<RuleValue> {
        let is_structured = |pattern: &ValuePattern| !pattern.list_children().is_empty();
        let value = match declared.substitute(frame).or_else(|| hint.substitute(&self.variables)) {
            Some(value) => value,
            None if depth <= MAX_DEPTH
                && let Some(shape) = [hint, declared].into_iter().find(|pattern| is_structured(pattern)) =>
            {
                let count = shape.list_children().len();
                let get_child = |pattern: &ValuePattern, index: usize| {
                    let children = pattern.list_children();
                    let is_alike =
                        std::mem::discriminant(pattern) == std::mem::discriminant(shape) && children.len() == count;
                    if is_alike { children[index].clone() } else { ValuePattern::Any }
                };
                let generate_child = |index| {
                    self.generate_value(
                        &get_child(declared, index),
                        frame,
                        &get_child(hint, index),
                        get_child_kind(shape, kind, index),
                        depth + 1,
                    )
                };
                shape.assemble((0..count).map(generate_child).collect::<Option<_>>()?)?
            }
            None => self.generate_attribute(kind, depth)?,
        };
        (declared.unify(&value, frame) && hint.unify(&value, &mut self.variables)).then_some(value)
    }

    pub fn generate_type(
        &mut self,
        declared: &ValuePattern,
        frame: &mut [RuleValue],
        hint: &ValuePattern,
    ) -> Option<Type> {
        let ty = self.generate_value(declared, frame, hint, AttrKind::Type, 0)?.ty().ok()?;
        self.sampler.library.check_type(ty).ok().map(|()| ty)
    }

    fn add_named_op(&mut self, name: &str, attrs: &[Attr], operands: &[Value], results: &[Type]) -> Option<Op> {
        let descriptor = OpDescriptor::new(self.sampler.library.registry.get(name)?, attrs);
        Typing { descriptor, operands: &self.function.types(operands.iter().copied()), results }.check().ok()?;
        Some(self.function.add_op(
            InsertionPoint::End(self.block),
            descriptor,
            operands,
            results,
            OpMetadata::default(),
        ))
    }

    fn compute(&mut self, name: &str, attrs: &[Attr], operands: &[Value], result: Type) -> Option<Value> {
        self.add_named_op(name, attrs, operands, &[result]).map(|op| self.function.result(op))
    }

    fn with_block<T>(&mut self, block: Block, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer_block = std::mem::replace(&mut self.block, block);
        let result = build(self);
        self.block = outer_block;
        result
    }

    fn get_region_log(&mut self) -> Option<RegionLog> {
        if self.region_log.is_none() {
            let (entry, pointer, one) = (self.function.entry(), Type::ptr(0), Const::int(Type::int(32), 1));
            let log = self.function.add_param(entry, pointer);
            self.function.set_value_name(log, REGION_LOG);
            let cursor = self.with_block(entry, |builder| {
                let cursor = builder.compute(
                    "scalar.alloca",
                    &[Attr::Type(Type::int(64)), Attr::Int(8)],
                    &[one.into()],
                    pointer,
                )?;
                builder.store(Const::zero(Type::int(64)).into(), cursor).map(|()| cursor)
            })?;
            self.region_log = Some(RegionLog { log, cursor, is_pure: self.one_in(3) });
        }
        self.region_log
    }

    fn convert_index(&mut self, value: Value) -> Option<Value> {
        let is_index = self.function.ty(value).is(TypeClasses::INDEX);
        if is_index { self.compute("builtin.unpack", &[], &[value], Type::int(64)) } else { Some(value) }
    }

    fn store(&mut self, value: Value, address: Value) -> Option<()> {
        let value = self.convert_index(value)?;
        let name = if self.function.ty(value).is(TypeClasses::VECTOR) { "vector.store" } else { "scalar.store" };
        self.add_named_op(name, &[Attr::Int(1)], &[value, address], &[]).map(|_| ())
    }

    fn load(&mut self, ty: Type, address: Value) -> Option<Value> {
        let (stored_type, cast) = match ty.kind() {
            TypeKind::Index => (Type::int(64), Some("builtin.pack")),
            TypeKind::Int(bits) if bits % 8 != 0 => (Type::int(bits.next_multiple_of(8)), Some("scalar.trunc")),
            _ => (ty, None),
        };
        let name = if ty.is(TypeClasses::VECTOR) { "vector.load" } else { "scalar.load" };
        let value = self.compute(name, &[Attr::Int(1)], &[address], stored_type)?;
        cast.map_or(Some(value), |cast| self.compute(cast, &[], &[value], ty))
    }

    fn offset_address(&mut self, base: Value, offset: Value) -> Option<Value> {
        self.compute("scalar.gep", &[Attr::Type(Type::int(8))], &[base, offset], Type::ptr(0))
    }

    /// Returns the offset in the log of the row for `params` of the table of the pure region `id`.
    fn compute_table_offset(&mut self, id: i64, params: &[Value]) -> Option<Value> {
        let (word, mut total_bits) = (Type::int(64), 0);
        let mut row = Value::from(Const::int(word, id));
        for &param in params {
            let bits = self.function.ty(param).lane_bits()?;
            total_bits = Some(total_bits + bits).filter(|&total| total <= MAX_TABLE_INDEX_BITS)?;
            let digit = self.compute("scalar.zext", &[], &[param], word)?;
            row = self.compute("scalar.shl", &[], &[row, Const::int(word, bits).into()], word)?;
            row = self.compute("scalar.or", &[], &[row, digit], word)?;
        }
        self.compute("scalar.mul", &[], &[row, Const::int(word, ENTRY_BYTES * ENTRIES_PER_CALL).into()], word)
    }

    /// Builds an uninterpreted function of `params`. A pure one reads its results from a table. One with effects reads
    /// them from the next entry of the log, and then writes its identity and its arguments there.
    fn build_unknown_body(&mut self, params: &[Value], yield_types: &[Type]) -> Option<Values> {
        let (RegionLog { log, cursor, is_pure }, word) = (self.region_log?, Type::int(64));
        let (id, create_word) = (i64::from(self.block.as_u32()), |value: i64| Value::from(Const::int(word, value)));
        (params.len().max(yield_types.len()) < ENTRIES_PER_CALL as usize).then_some(())?;
        let offset = if is_pure { self.compute_table_offset(id, params)? } else { self.load(word, cursor)? };
        let row = self.offset_address(log, offset)?;
        let mut results = Values::new();
        for (index, &ty) in (0..).zip(yield_types) {
            // The condition of a loop becomes false after a few executions.
            results.push(if index == 0 && ty == Type::bool() && yield_types.len() == params.len() + 1 {
                let limit = create_word(ENTRY_BYTES * ENTRIES_PER_CALL * self.sampler.rng.i64(0..MAX_TRIP_COUNT));
                self.compute(
                    "scalar.icmp",
                    &[Attr::Word(Symbol::new("ult"))],
                    &[(!is_pure).then_some(offset)?, limit],
                    ty,
                )?
            } else {
                self.offset_address(row, create_word(index * ENTRY_BYTES)).and_then(|address| self.load(ty, address))?
            });
        }
        if !is_pure {
            for (index, &value) in (0..).zip([Const::int(Type::int(8), id).into()].iter().chain(params)) {
                self.offset_address(row, create_word(index * ENTRY_BYTES))
                    .and_then(|address| self.store(value, address))?;
            }
            let next = self.compute("scalar.add", &[], &[offset, create_word(ENTRY_BYTES * ENTRIES_PER_CALL)], word)?;
            self.store(next, cursor)?;
        }
        Some(results)
    }

    fn build_contents(&mut self, contents: &RegionPattern, params: &[Value], yield_types: &[Type]) -> Option<Values> {
        contents.params.iter().zip(params).for_each(|(&slot, &param)| self.bound[slot] = Some(param));
        match &contents.yielded {
            Yielded::Op(inner) => {
                let result = if let [ty] = yield_types { Some(*ty) } else { None };
                self.op(inner, result).map(|op| self.function.results(op).collect())
            }
            Yielded::Values(values) => {
                values.iter().zip(yield_types).map(|(value, &ty)| self.add_operand(Some(value), "x", ty)).collect()
            }
        }
    }

    fn add_operand(&mut self, pattern: Option<&Pattern>, name: &str, ty: Type) -> Option<Value> {
        self.value(pattern, name, Element::Exact(ty).scalar(), &mut Bindings::default())
    }

    /// Returns the pattern of each operand of each group of an op of `def`.
    fn distribute_operand_patterns<'p>(
        &mut self,
        pattern: &'p OpPattern,
        def: &OpDef,
    ) -> Vec<Vec<Option<&'p Pattern>>> {
        let mut generate_group =
            |arity| vec![None; self.pick(if arity == Arity::Optional { &[0, 1] } else { &[0, 1, 1, 2][..] })];
        if !def.segments.is_empty() {
            let get_group = |(index, group): (usize, &lanefold_ir::OperandGroup)| match pattern.groups.get(index) {
                Some(&GroupPattern::Operand(index)) => vec![Some(&pattern.operands[index])],
                _ if group.arity == Arity::One => vec![None],
                _ => generate_group(group.arity),
            };
            return def.segments.iter().enumerate().map(get_group).collect();
        }
        let (fixed_count, is_variadic) = (def.signature.operands.len(), def.signature.more_operands.is_some());
        let extra_count = if is_variadic && pattern.rest.is_some() { generate_group(Arity::Variadic).len() } else { 0 };
        let mut patterns = vec![None; pattern.operands.len().max(fixed_count) + extra_count];
        for (index, operand) in pattern.operands.iter().enumerate() {
            let position = pattern.operand_index(index, patterns.len(), 0);
            patterns[position] = Some(operand);
        }
        let variadic = patterns.split_off(fixed_count);
        patterns.into_iter().map(|operand| vec![operand]).chain(is_variadic.then_some(variadic)).collect()
    }

    /// Returns a type for `constraint`, which may bind variables of `frame`.
    fn generate_constrained_type(
        &mut self,
        constraint: &TypeConstraint,
        frame: &mut TypingFrame,
        hint: &ValuePattern,
        position: usize,
    ) -> Option<Type> {
        match (frame.resolve(constraint).ok()?, &constraint.source) {
            (Some(RuleValue::List(types)), _) => types.get(position)?.ty().ok(),
            (Some(ty), _) => ty.ty().ok(),
            (None, TypeSource::Pattern(_)) if constraint.extent == Extent::List => Some(self.pick_small_type(hint)),
            (None, TypeSource::Pattern(pattern)) => self.generate_type(pattern, &mut frame.variables, hint),
            (None, TypeSource::Computed(_)) => None,
        }
    }

    fn pick_small_type(&mut self, hint: &ValuePattern) -> Type {
        hint.substitute(&self.variables)
            .and_then(|ty| ty.ty().ok())
            .unwrap_or_else(|| Type::int(self.pick(&[8, 8, 16, 32])))
    }

    /// Adds the operands of an op, and returns them with the size of each group.
    fn add_declared_operands(
        &mut self,
        pattern: &OpPattern,
        opcode: Opcode,
        frame: &mut TypingFrame,
    ) -> Option<Vec<Values>> {
        let (library, def, mut bindings) = (self.sampler.library, opcode.def(), Bindings::default());
        let (constraints, patterns) = (library.typing.ops.get(&opcode), self.distribute_operand_patterns(pattern, def));
        let is_generated = |pattern: &&Pattern| matches!(pattern.form, Form::Op(_) | Form::Same(_));
        let mut order: Vec<_> = (0..patterns.len()).collect();
        order.sort_by_key(|&index| !patterns[index].iter().flatten().any(is_generated));
        let (mut groups, fixes_trip_count) =
            (vec![Values::new(); patterns.len()], def.regions > 0 && (opcode.is(Traits::LOOP) || !self.one_in(3)));
        for index in order {
            let (group, constraint) =
                (def.list_operand_groups()[index], constraints.map(|constraints| &constraints.operands[index]));
            for (position, &operand) in patterns[index].iter().enumerate() {
                let hint = operand.map_or(&ValuePattern::Any, |operand| &operand.ty);
                let signature_type = def.signature.operand(index + position)?.ty;
                let is_open =
                    constraint.map_or(bindings.resolve(signature_type).is_none(), |it| frame.resolve(it) == Ok(None));
                let mut value = if is_open && operand.filter(is_generated).is_some() {
                    self.value(
                        operand,
                        group.name,
                        Element::Any(TypeClasses::all()).scalar(),
                        &mut Bindings::default(),
                    )?
                } else {
                    let ty = match constraint {
                        Some(constraint) => self.generate_constrained_type(constraint, frame, hint, position)?,
                        None if opcode.is(Traits::CONSTRAINED) => {
                            self.generate_type(&ValuePattern::Any, &mut [], hint)?
                        }
                        None => bindings.resolve(signature_type).unwrap_or_else(|| self.pick_small_type(hint)),
                    };
                    self.add_operand(operand, group.name, ty)?
                };
                let (ty, is_leaf) =
                    (self.function.ty(value), operand.is_none_or(|operand| matches!(operand.form, Form::Any)));
                if fixes_trip_count
                    && is_leaf
                    && group.arity == Arity::One
                    && ty != Type::bool()
                    && ty.is(TypeClasses::INT | TypeClasses::INDEX)
                {
                    value =
                        Const::int(ty, self.sampler.rng.i64(i64::from(group.name == "step")..=MAX_TRIP_COUNT)).into();
                    operand
                        .and_then(|operand| operand.bind)
                        .into_iter()
                        .for_each(|slot| self.bound[slot] = Some(value));
                }
                bindings.unify(signature_type, ty);
                groups[index].push(value);
            }
            let types = self.function.types(groups[index].iter().copied());
            constraint.map_or(Ok(()), |constraint| frame.bind_group(opcode, index, constraint, &types)).ok()?;
        }
        Some(groups)
    }

    fn generate_result_types(
        &mut self,
        pattern: &OpPattern,
        opcode: Opcode,
        frame: &mut TypingFrame,
        expected: Option<Type>,
    ) -> Option<Types> {
        let (signature, constraints) = (&opcode.def().signature, self.sampler.library.typing.ops.get(&opcode));
        let extra_count = signature.more_results.map_or(0, |_| self.pick(&[0, 1, 1, 2]));
        let count = [usize::from(expected.is_some()), pattern.results.len(), signature.results.len() + extra_count]
            .into_iter()
            .find(|&count| count > 0);
        let generate = |index: usize| {
            let hint = expected.map_or_else(
                || pattern.results.get(index).cloned().unwrap_or(ValuePattern::Any),
                |ty| ValuePattern::Equals(RuleValue::Type(ty)),
            );
            match constraints.and_then(|constraints| constraints.results.get(index).or(constraints.results.last())) {
                Some(constraint) => self.generate_constrained_type(
                    constraint,
                    frame,
                    &hint,
                    index.saturating_sub(signature.results.len()),
                ),
                None if opcode.is(Traits::CONSTRAINED) => self.generate_type(&ValuePattern::Any, &mut [], &hint),
                None => Some(self.pick_small_type(&hint)),
            }
        };
        (0..count.unwrap_or(0)).map(generate).collect()
    }

    /// Each successor returns its own number, and its argument.
    fn add_successors(&mut self, op: Op) -> Option<()> {
        let (byte, count) = (Type::int(8), self.function.opcode(op).def().successors.filter(|&count| count > 0)?);
        let mut successors = Vec::new();
        for index in 0..count {
            let (block, argument) = (self.function.add_block(self.function.body()), self.leaf("argument", byte, None));
            let results = [Const::int(byte, index).into(), self.function.add_param(block, byte)];
            let descriptor = self.sampler.library.registry.role(Role::Return)?.into();
            self.function.add_op(InsertionPoint::End(block), descriptor, &results, &[], OpMetadata::default());
            successors.push((block, [argument]));
        }
        self.function.results = [byte; 2].into();
        self.function.set_successors(op, &successors);
        Some(())
    }

    pub fn add_declared_op(&mut self, pattern: &OpPattern, opcode: Opcode, result: Option<Type>) -> Option<Op> {
        let (library, def) = (self.sampler.library, opcode.def());
        // The ops of a vector plan are valid only in one.
        if def.flatten.is_some()
            || opcode.is(Traits::OPAQUE | Traits::OPEN)
            || opcode.is(Traits::TERMINATOR) && self.block != self.function.entry()
        {
            return None;
        }
        let generate_attr = |attr: &lanefold_ir::AttrDef| match (
            pattern.attrs.iter().find(|entry| entry.0 == attr.name),
            &attr.default,
        ) {
            (None, Some(default)) => Some(default.clone()),
            (hint, _) => self
                .generate_value(
                    &ValuePattern::Any,
                    &mut [],
                    hint.map_or(&ValuePattern::Any, |entry| &entry.1),
                    attr.kind,
                    0,
                )?
                .to_attr(attr.kind)
                .ok(),
        };
        let attrs: Vec<_> = def.attrs.iter().map(generate_attr).collect::<Option<_>>()?;
        let constraints = library.typing.ops.get(&opcode);
        let mut frame =
            TypingFrame::new(library, constraints.map_or(attrs.len(), |constraints| constraints.slots), &attrs);
        if let (Some(ty), Some([TypeConstraint { source: TypeSource::Pattern(declared), extent: Extent::Each, .. }])) =
            (result, constraints.map(|it| &it.results[..]))
        {
            declared.unify(&RuleValue::Type(ty), &mut frame.variables).then_some(())?;
        }
        if def.regions > 0 {
            self.get_region_log()?;
        }
        let groups = self.add_declared_operands(pattern, opcode, &mut frame)?;
        let (operands, mut descriptor) =
            (groups.concat(), OpDescriptor { opcode, flags: Flags::empty(), attrs: Attrs::new(&attrs) });
        let types = self.function.types(operands.iter().copied());
        descriptor = OpDescriptor {
            flags: pattern.flags | self.flags(def.flags, &types),
            ..descriptor.with_segment_sizes(groups.iter().map(Values::len))
        };
        let results = library
            .infer_results(descriptor, &types)
            .ok()
            .or_else(|| self.generate_result_types(pattern, opcode, &mut frame, result))?;
        let mut blocks = Vec::new();
        for index in 0..def.regions {
            let [parameter_types, yield_types] =
                [0, 1].map(|side| library.infer_region_types(descriptor, &types, Some(&results), (index, side)).ok());
            let (block, yield_types) = (self.function.create_block(), yield_types?);
            let params: Values = parameter_types?.into_iter().map(|ty| self.function.add_param(block, ty)).collect();
            self.with_block(block, |builder| {
                let values = match pattern.contents.iter().find(|contents| contents.index == index) {
                    Some(contents) => builder.build_contents(contents, &params, &yield_types)?,
                    None => builder.build_unknown_body(&params, &yield_types)?,
                };
                builder.add_named_op(library.registry.role(Role::Yield)?.name(), &[], &values, &[])
            })?;
            blocks.push(block);
        }
        let op = self.function.add_op(
            InsertionPoint::End(self.block),
            descriptor,
            &operands,
            &results,
            OpMetadata::default(),
        );
        self.function.regions(op).zip(blocks).for_each(|(region, block)| self.function.append_block(block, region));
        if opcode.is(Traits::TERMINATOR) {
            self.add_successors(op)?;
        }
        library
            .check_op_in(&self.function, op)
            .and_then(|()| def.check_structure.map_or(Ok(()), |check| check(&self.function, op)))
            .ok()?;
        Some(op)
    }
}
