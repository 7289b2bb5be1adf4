//! The space of all instances of a pattern: its independent types, lane counts, flags and attributes.

use hashbrown::HashMap;
use lanefold_ir::signature::{Element, MAX_VARIABLES, TypePattern};
use lanefold_ir::{
    Attr, AttrDef, AttrKind, Attrs, ElementCount, Flags, Function, InsertionPoint, Op, OpDescriptor, OpMetadata,
    Opcode, Role, Symbol, Type, TypeClasses, Types, Typing, Value, Values,
};

use crate::code::{Form, OpPattern, Pattern, Slot, ValuePattern};
use crate::symbolic::can_be_symbolic;
use crate::{Aspects, Library, RuleId, RuleValue};

/// The maximum number of variadic operands or results of an op with no attribute, such as `vector.pack`.
const MAX_PARTS: usize = 16;
/// The same for any other op, such as `scalar.gep`.
const MAX_INDICES: usize = 2;
/// The integer parameters of the types of sampled instances count up to this.
const MAX_SAMPLED_PARAMETER: u32 = 64;
const SAMPLING_ATTEMPTS: usize = 20;

/// An independent property of the instances.
#[derive(Clone, Debug)]
pub enum Dimension {
    /// A scalar type, or the element type of a vector.
    Element {
        /// The allowed type classes.
        classes: TypeClasses,
        /// Whether it is the type of a lane index, a stride or a count.
        is_index: bool,
    },
    /// The lane count of a type.
    Lanes {
        /// Whether the type may also be a scalar.
        may_be_scalar: bool,
    },
    /// A subset of these flags, which the pattern binds.
    Flags(Flags),
    /// An attribute that cannot be symbolic.
    Attribute(&'static AttrDef),
    /// The seed of a sampled instance, for a pattern whose instances cannot be enumerated.
    Seed,
}

/// The value of a [`Dimension`] in one instance.
#[derive(Clone, PartialEq, Debug)]
#[allow(missing_docs, reason = "each variant corresponds to the dimension of that name")]
pub enum Coordinate {
    Element(Type),
    Lanes(Option<ElementCount>),
    Flags(Flags),
    Attribute(Attr),
    Seed(u32),
}

/// The range of a symbolic attribute.
#[derive(Clone, Copy, Debug)]
pub enum AttributeRange {
    /// Any 64-bit integer.
    Integer,
    /// Any valid alignment.
    Alignment,
    /// An index of a shuffle mask, whose operands have this lane count.
    ShuffleIndex(ElementCount),
}

/// One instance. Every operand that the pattern leaves open is a parameter.
#[derive(Clone, Debug)]
pub struct GenericInstance {
    /// The function, which returns the results of `root`.
    pub function: Function,
    /// The op to match.
    pub root: Op,
    /// The range of each symbolic attribute, by its index.
    pub attribute_ranges: Vec<AttributeRange>,
}

/// A union-find node for a lane count or an element type.
#[derive(Clone, Debug)]
struct Variable {
    parent: usize,
    /// For a lane count, `VECTOR` if it may be a vector and `LANE` if it may be a scalar.
    classes: TypeClasses,
    is_lane_count: bool,
    is_index: bool,
    value: Option<Coordinate>,
    dimension: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
struct TypeTemplate {
    lanes: usize,
    element: usize,
}

#[derive(Clone, Debug)]
enum Definition {
    Parameter(&'static str),
    Literal(RuleValue),
    Op(Box<OpTemplate>),
}

#[derive(Clone, Debug)]
enum AttrTemplate {
    Fixed(Attr),
    Type(TypeTemplate),
    Enumerated(usize),
    /// Attributes with equal ids are equal.
    Symbolic(usize),
}

#[derive(Clone, Debug)]
struct OpTemplate {
    opcode: Opcode,
    required_flags: Flags,
    flags_dimension: Option<usize>,
    attrs: Vec<AttrTemplate>,
    /// Indices into [`InstanceSpace::values`].
    operands: Vec<usize>,
    /// `None` for an aggregate type that the op infers.
    results: Vec<Option<TypeTemplate>>,
}

/// The instances of one member of a rule's family, for one number of variadic operands and results.
#[derive(Clone, Debug, Default)]
pub struct InstanceSpace {
    /// The member.
    pub member: Option<Symbol>,
    /// Its dimensions.
    pub dimensions: Vec<Dimension>,
    /// The ops of the pattern.
    pub opcodes: Vec<Opcode>,
    /// The aspects that the pattern itself depends on.
    pub aspects: Aspects,
    /// Whether the pattern has instances that differ from all in its spaces in their variadic operands.
    pub is_partial: bool,
    variables: Vec<Variable>,
    /// The values in definition order.
    values: Vec<(Definition, TypeTemplate)>,
    roots: Vec<OpTemplate>,
    /// The rule, if its instances are sampled.
    sampled_rule: Option<RuleId>,
}

/// The variables of one op's signature.
type Scope = [[Option<usize>; MAX_VARIABLES]; 3];

#[derive(Default)]
struct SpaceBuilder {
    space: InstanceSpace,
    variadic_count: usize,
    /// The maximum `variadic_count` of each variadic op.
    variadic_limits: Vec<usize>,
    symbolic_attr_count: usize,
    bound_values: HashMap<Slot, usize>,
    bound_types: HashMap<Slot, TypeTemplate>,
    bound_attrs: HashMap<Slot, AttrTemplate>,
    /// The mask and the evl that the ops of `any` share.
    predicate: Vec<usize>,
}

impl Library {
    /// Returns the instance spaces of every member of the rule `id`.
    pub fn build_instance_spaces(&self, id: RuleId) -> Vec<InstanceSpace> {
        let (rule, mut spaces) = (self.rule(id), Vec::new());
        for &member in rule.members.iter().filter(|_| rule.reach < crate::Reach::Module) {
            if rule.pattern.needs_sampling(member) {
                let opcodes = std::cell::RefCell::new(Vec::new());
                rule.pattern.contains(&|pattern| {
                    opcodes.borrow_mut().extend(pattern.op.opcode(member));
                    false
                });
                let (dimensions, opcodes) = (vec![Dimension::Seed], opcodes.into_inner());
                spaces.push(InstanceSpace {
                    member,
                    dimensions,
                    opcodes,
                    aspects: Aspects::all(),
                    sampled_rule: Some(id),
                    ..Default::default()
                });
                continue;
            }
            for variadic_count in 0.. {
                let mut builder = SpaceBuilder { variadic_count, ..SpaceBuilder::default() };
                builder.space.member = member;
                let roots = [&rule.pattern].into_iter().chain(rule.pattern.siblings.iter().map(|sibling| &sibling.1));
                builder.space.roots =
                    roots.map(|root| builder.add_op(root, true)).collect::<Option<_>>().unwrap_or_default();
                let limits = std::mem::take(&mut builder.variadic_limits);
                builder.space.is_partial = limits.len() > 1 || limits.contains(&MAX_INDICES);
                spaces.extend((!builder.space.roots.is_empty()).then(|| builder.finish()));
                if limits.iter().all(|&limit| variadic_count >= limit) {
                    break;
                }
            }
        }
        spaces
    }
}

impl SpaceBuilder {
    fn add_variable(&mut self, classes: TypeClasses, is_lane_count: bool, value: Option<Coordinate>) -> usize {
        let parent = self.space.variables.len();
        self.space.variables.push(Variable { parent, classes, is_lane_count, is_index: false, value, dimension: None });
        parent
    }

    fn add_lane_count(&mut self, lanes: Option<ElementCount>) -> usize {
        let classes = if lanes.is_some() { TypeClasses::VECTOR } else { TypeClasses::LANE };
        self.add_variable(classes, true, Some(Coordinate::Lanes(lanes)))
    }

    fn add_exact_type(&mut self, ty: Type) -> TypeTemplate {
        let element = self.add_variable(TypeClasses::all(), false, Some(Coordinate::Element(ty.element())));
        TypeTemplate { lanes: self.add_lane_count(ty.lanes()), element }
    }

    fn add_type(&mut self, classes: TypeClasses) -> TypeTemplate {
        let (scalar_classes, mut shapes) = (classes - TypeClasses::VECTOR, classes & TypeClasses::VECTOR);
        shapes.set(TypeClasses::LANE, !scalar_classes.is_empty());
        let element_classes = if scalar_classes.is_empty() { TypeClasses::LANE } else { scalar_classes };
        TypeTemplate {
            lanes: self.add_variable(shapes, true, None),
            element: self.add_variable(element_classes, false, None),
        }
    }

    /// Returns `None` if the constraints on the two variables contradict each other.
    fn unify_variables(&mut self, first: usize, second: usize) -> Option<()> {
        let (first, second) = (self.space.find_root(first), self.space.find_root(second));
        let other = self.space.variables[second].clone();
        self.space.variables[second].parent = first;
        let variable = &mut self.space.variables[first];
        (variable.classes, variable.is_index) = (variable.classes & other.classes, variable.is_index | other.is_index);
        let agrees = other.value.is_none_or(|value| *variable.value.get_or_insert(value.clone()) == value);
        (agrees && !variable.classes.is_empty()).then_some(())
    }

    fn unify_types(&mut self, first: TypeTemplate, second: TypeTemplate) -> Option<()> {
        self.unify_variables(first.lanes, second.lanes)?;
        self.unify_variables(first.element, second.element)
    }

    /// Returns the template for a type of a signature whose variables are `scope`.
    fn add_signature_type(&mut self, pattern: TypePattern, scope: &mut Scope) -> Option<TypeTemplate> {
        let mut ty = match pattern.element {
            Element::Exact(ty) => self.add_exact_type(ty),
            Element::Any(classes) => self.add_type(classes),
            Element::Variable(index, classes) => {
                let (ty, index) = (self.add_type(classes), usize::from(index));
                self.space.variables[ty.element].is_index = index == 3 && classes == TypeClasses::INT;
                let lanes = *scope[0][index].get_or_insert(ty.lanes);
                self.unify_types(TypeTemplate { lanes, element: *scope[1][index].get_or_insert(ty.element) }, ty)?;
                ty
            }
        };
        if let Some(index) = pattern.lanes {
            let scalar = self.add_type(TypeClasses::LANE);
            self.unify_types(ty, scalar)?;
            ty.lanes =
                *scope[2][usize::from(index)].get_or_insert_with(|| self.add_variable(TypeClasses::VECTOR, true, None));
        }
        Some(ty)
    }

    fn constrain_type(&mut self, ty: TypeTemplate, pattern: &ValuePattern) -> Option<()> {
        let expected = match pattern {
            ValuePattern::Any => return Some(()),
            ValuePattern::Bind(slot) | ValuePattern::Same(slot) => *self.bound_types.entry(*slot).or_insert(ty),
            ValuePattern::Equals(value) => self.add_exact_type(value.ty().ok()?),
            ValuePattern::Pointer(space) => match &**space {
                ValuePattern::Equals(space) => self.add_exact_type(Type::ptr(space.to_integer().ok()?)),
                _ => self.add_type(TypeClasses::PTR),
            },
            ValuePattern::Declared(..) | ValuePattern::List(..) | ValuePattern::Record(..) => return None,
            ValuePattern::Vector(parts) => {
                self.space.aspects |= Aspects::LANES;
                let scalar = self.add_lane_count(None);
                self.constrain_type(TypeTemplate { lanes: scalar, ..ty }, &parts[1])?;
                let lanes = match &parts[0] {
                    ValuePattern::Equals(lanes) => self.add_lane_count(Some(lanes.lanes().ok()?)),
                    ValuePattern::Bind(slot) | ValuePattern::Same(slot) => {
                        self.bound_types.entry(*slot).or_insert(ty).lanes
                    }
                    _ => ty.lanes,
                };
                self.unify_variables(ty.lanes, lanes)?;
                self.add_type(TypeClasses::VECTOR)
            }
        };
        self.unify_types(ty, expected)
    }

    fn add_dimension(&mut self, dimension: Dimension) -> usize {
        self.space.dimensions.push(dimension);
        self.space.dimensions.len() - 1
    }

    fn add_attr(&mut self, opcode: Opcode, def: &'static AttrDef, pattern: &ValuePattern) -> Option<AttrTemplate> {
        let template = match pattern {
            _ if def.kind == AttrKind::Type => {
                let ty = self.add_type(TypeClasses::all());
                return self.constrain_type(ty, pattern).map(|()| AttrTemplate::Type(ty));
            }
            ValuePattern::Equals(value) => AttrTemplate::Fixed(value.to_attr(def.kind).ok()?),
            ValuePattern::Same(slot) if let Some(template) = self.bound_attrs.get(slot) => template.clone(),
            _ if can_be_symbolic(opcode.def(), def) => {
                self.symbolic_attr_count += 1;
                AttrTemplate::Symbolic(self.symbolic_attr_count)
            }
            _ => AttrTemplate::Enumerated(self.add_dimension(Dimension::Attribute(def))),
        };
        if let ValuePattern::Bind(slot) = pattern {
            self.bound_attrs.insert(*slot, template.clone());
        }
        Some(template)
    }

    fn add_op(&mut self, pattern: &OpPattern, is_root: bool) -> Option<OpTemplate> {
        let opcode = pattern.op.opcode(self.space.member)?;
        let (def, signature, mut scope) = (opcode.def(), &opcode.def().signature, Scope::default());
        if def.regions > 0 || def.is_placed() {
            return None;
        }
        self.space.opcodes.push(opcode);
        let mut get_variadic_count = |is_variadic: bool| {
            self.variadic_limits.extend(is_variadic.then_some(if def.attrs.is_empty() {
                MAX_PARTS
            } else {
                MAX_INDICES
            }));
            if is_variadic { self.variadic_count } else { 0 }
        };
        let operand_count = pattern.operands.len().max(signature.operands.len())
            + get_variadic_count(signature.more_operands.is_some() && pattern.rest.is_some());
        let result_count = pattern.results.len().max(signature.results.len()).max(usize::from(!is_root))
            + get_variadic_count(signature.more_results.is_some() && pattern.results.is_empty() && is_root);
        let mut attrs = Vec::new();
        for attr in &def.attrs {
            let attr_pattern = pattern.attrs.iter().find(|(name, _)| *name == attr.name);
            attrs.push(self.add_attr(opcode, attr, attr_pattern.map_or(&ValuePattern::Any, |entry| &entry.1))?);
        }
        let mut results: Vec<Option<TypeTemplate>> = Vec::new();
        for index in 0..result_count {
            let (type_pattern, result_pattern) = (signature.result(index)?, pattern.results.get(index));
            if is_root && def.infer.is_some() && type_pattern.element == Element::Any(TypeClasses::OTHER) {
                results.push(None);
                continue;
            }
            let previous = results
                .last()
                .copied()
                .flatten()
                .filter(|_| index > signature.results.len() && result_pattern.is_none());
            let ty = previous.or_else(|| self.add_signature_type(type_pattern, &mut scope))?;
            self.constrain_type(ty, result_pattern.unwrap_or(&ValuePattern::Any))?;
            results.push(Some(ty));
        }
        let mut operands: Vec<usize> = Vec::new();
        for index in 0..operand_count {
            let operand = signature.operand(index)?;
            let operand_pattern = (0..pattern.operands.len())
                .find(|&position| pattern.operand_index(position, operand_count, 0) == index)
                .map(|position| &pattern.operands[position]);
            let previous = operands.last().filter(|_| index > signature.operands.len() && operand_pattern.is_none());
            let ty = previous.map(|&value| self.space.values[value].1);
            let ty = ty.or_else(|| self.add_signature_type(operand.ty, &mut scope))?;
            let predicate_index = pattern.predicate.and((index + def.predicate_operands).checked_sub(operand_count));
            let value = match predicate_index.and_then(|index| self.predicate.get(index)) {
                Some(&shared) => shared,
                None => self.add_value(operand_pattern, operand.name, ty)?,
            };
            self.predicate.extend(predicate_index.filter(|&index| index == self.predicate.len()).map(|_| value));
            self.unify_types(ty, self.space.values[value].1)?;
            operands.push(value);
        }
        // Flags that the pattern does not bind only make the source less defined.
        let bound_flags = pattern.bind_flags.or(pattern.bind_properties).map(|_| def.flags - pattern.flags);
        let flags_dimension =
            bound_flags.filter(|flags| !flags.is_empty()).map(|flags| self.add_dimension(Dimension::Flags(flags)));
        Some(OpTemplate { opcode, required_flags: pattern.flags, flags_dimension, attrs, operands, results })
    }

    fn add_value(&mut self, pattern: Option<&Pattern>, name: &'static str, ty: TypeTemplate) -> Option<usize> {
        self.constrain_type(ty, pattern.map_or(&ValuePattern::Any, |pattern| &pattern.ty))?;
        let definition = match pattern.map_or(&Form::Any, |pattern| &pattern.form) {
            Form::Same(slot) => return self.bound_values.get(slot).copied(),
            Form::Any => Definition::Parameter(name),
            Form::Literal(literal) => {
                if *literal != RuleValue::Poison {
                    self.space.aspects |= if let RuleValue::List(_) = literal {
                        Aspects::LANES | Aspects::WIDTH
                    } else {
                        Aspects::empty()
                    };
                    let element = &self.space.variables[self.space.find_root(ty.element)];
                    if element.value.is_none() && !element.is_index {
                        self.space.aspects |= Aspects::WIDTH;
                    }
                }
                Definition::Literal(literal.clone())
            }
            Form::Op(inner) => {
                let op = self.add_op(inner, false)?;
                let [Some(result)] = op.results[..] else { return None };
                self.unify_types(ty, result)?;
                Definition::Op(Box::new(op))
            }
        };
        let index = self.space.values.len();
        self.space.values.push((definition, ty));
        self.bound_values.extend(pattern.and_then(|pattern| pattern.bind).map(|slot| (slot, index)));
        Some(index)
    }

    /// Makes a dimension of each variable that has several values.
    fn finish(mut self) -> InstanceSpace {
        for index in 0..self.space.variables.len() {
            let Variable { parent, classes, is_lane_count, is_index, ref value, .. } = self.space.variables[index];
            if parent != index || value.is_some() {
                continue;
            }
            let dimension = match is_lane_count {
                false => Dimension::Element { classes, is_index },
                true if classes.contains(TypeClasses::VECTOR) => {
                    Dimension::Lanes { may_be_scalar: classes.intersects(TypeClasses::LANE) }
                }
                true => continue,
            };
            self.space.variables[index].dimension = Some(self.add_dimension(dimension));
        }
        self.space
    }
}

/// The state of one call of [`InstanceSpace::instantiate`].
struct Instantiation<'a> {
    space: &'a InstanceSpace,
    coordinates: &'a [Coordinate],
    function: Function,
    values: Values,
    symbolic_attrs: Vec<(usize, Attr)>,
    attribute_ranges: Vec<AttributeRange>,
}

impl InstanceSpace {
    fn find_root(&self, mut index: usize) -> usize {
        while self.variables[index].parent != index {
            index = self.variables[index].parent;
        }
        index
    }

    /// Builds the instance at `coordinates`, which has one for each dimension. Returns `None` if it is ill-typed.
    pub fn instantiate(&self, library: &Library, coordinates: &[Coordinate]) -> Option<GenericInstance> {
        if let (Some(id), &[Coordinate::Seed(seed)]) = (self.sampled_rule, coordinates) {
            let (rule, mut sampler) = (library.rule(id), crate::Sampler::for_rule(library, id, seed.into()));
            let parameter = Some(i64::from(seed % MAX_SAMPLED_PARAMETER + 1));
            let (function, root) = (0..SAMPLING_ATTEMPTS)
                .find_map(|_| sampler.generate_function(&rule.pattern, self.member, Some(rule), parameter))?;
            return Some(GenericInstance { function, root, attribute_ranges: Vec::new() });
        }
        let mut state = Instantiation {
            space: self,
            coordinates,
            function: Function::new("sample"),
            values: Values::new(),
            symbolic_attrs: Vec::new(),
            attribute_ranges: Vec::new(),
        };
        for (definition, ty) in &self.values {
            let value = match definition {
                Definition::Parameter(name) => state.add_parameter(name, state.get_type(*ty)?),
                Definition::Literal(literal) => literal.to_constant(state.get_type(*ty)?).ok()?.into(),
                Definition::Op(template) => state.add_op(template).map(|op| state.function.result(op))?,
            };
            state.values.push(value);
        }
        let (roots, mut function): (Vec<Op>, _) =
            (self.roots.iter().map(|root| state.add_op(root)).collect::<Option<_>>()?, state.function);
        let (root, ret) = (*roots.first()?, library.registry.role(Role::Return)?);
        let results: Values = roots.iter().flat_map(|&root| function.results(root)).collect();
        function.results = function.types(results.iter().copied());
        function.add_op(InsertionPoint::End(function.entry()), ret.into(), &results, &[], OpMetadata::default());
        Some(GenericInstance { function, root, attribute_ranges: state.attribute_ranges })
    }
}

impl Instantiation<'_> {
    fn get_type(&self, ty: TypeTemplate) -> Option<Type> {
        let [lanes, element] = [ty.lanes, ty.element].map(|index| {
            let variable = &self.space.variables[self.space.find_root(index)];
            variable.value.as_ref().or(variable.dimension.map(|dimension| &self.coordinates[dimension]))
        });
        match (lanes, element?) {
            (Some(&Coordinate::Lanes(Some(lanes))), &Coordinate::Element(element)) => {
                Type::checked_vector(lanes, element).ok()
            }
            (_, &Coordinate::Element(element)) => Some(element),
            _ => None,
        }
    }

    fn add_parameter(&mut self, name: &str, ty: Type) -> Value {
        let function = &mut self.function;
        let params = function.params(function.entry());
        let is_taken = params.iter().any(|&param| function.value_name(param) == name);
        let name = if is_taken { format!("{name}.{}", params.len()) } else { name.into() };
        let param = function.add_param(function.entry(), ty);
        function.set_value_name(param, &name);
        param
    }

    fn add_symbolic_attr(&mut self, kind: AttrKind, operands: &[Type], result: Option<Type>) -> Option<Attr> {
        let mut add_integer = |range| {
            self.attribute_ranges.push(range);
            self.attribute_ranges.len() as u32 - 1
        };
        Some(match kind {
            AttrKind::Ints => {
                let range = AttributeRange::ShuffleIndex(operands.first()?.lanes()?);
                Attr::SymbolicInts((0..result?.lanes()?.min).map(|_| add_integer(range)).collect())
            }
            AttrKind::Align => Attr::SymbolicInt(add_integer(AttributeRange::Alignment)),
            _ => Attr::SymbolicInt(add_integer(AttributeRange::Integer)),
        })
    }

    fn add_op(&mut self, template: &OpTemplate) -> Option<Op> {
        let operands: Values = template.operands.iter().map(|&index| self.values[index]).collect();
        let (types, def) = (self.function.types(operands.iter().copied()), template.opcode.def());
        let mut attrs = Vec::new();
        for (attr, attr_def) in template.attrs.iter().zip(&def.attrs) {
            attrs.push(match *attr {
                AttrTemplate::Fixed(ref value) => value.clone(),
                AttrTemplate::Type(ty) => Attr::Type(self.get_type(ty)?),
                AttrTemplate::Enumerated(dimension) => {
                    let Coordinate::Attribute(value) = &self.coordinates[dimension] else { return None };
                    value.clone()
                }
                AttrTemplate::Symbolic(id)
                    if let Some(entry) = self.symbolic_attrs.iter().find(|entry| entry.0 == id) =>
                {
                    entry.1.clone()
                }
                AttrTemplate::Symbolic(id) => {
                    let result = template.results.first().and_then(|&ty| self.get_type(ty?));
                    let value = self.add_symbolic_attr(attr_def.kind, &types, result)?;
                    self.symbolic_attrs.push((id, value.clone()));
                    value
                }
            });
        }
        let flags = match template.flags_dimension.map(|dimension| &self.coordinates[dimension]) {
            Some(&Coordinate::Flags(flags)) => template.required_flags | flags,
            _ => template.required_flags,
        };
        let descriptor = OpDescriptor { opcode: template.opcode, flags, attrs: Attrs::new(&attrs) };
        let get_result =
            |ty: &Option<TypeTemplate>| ty.map_or_else(|| def.infer?(descriptor, &types), |ty| self.get_type(ty));
        let results: Types = template.results.iter().map(get_result).collect::<Option<_>>()?;
        Typing { descriptor, operands: &types, results: &results }.check().ok()?;
        let end = InsertionPoint::End(self.function.entry());
        Some(self.function.add_op(end, descriptor, &operands, &results, OpMetadata::default()))
    }
}
