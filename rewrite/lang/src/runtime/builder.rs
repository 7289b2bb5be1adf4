//! Building ops: their descriptors, operands, result types and metadata.

use std::cell::RefCell;

use lanefold_ir::signature::{self, Bindings, Element, TypePattern};
use lanefold_ir::{
    Attachments, Attr, Flags, Function, InsertionPoint, METADATA_POLICIES, Op, OpDescriptor, OpMetadata, Opcode,
    Symbol, Traits, Transforms, Type, TypeClasses, Types, Typing, TypingCache, Value, Values,
};
use smallvec::SmallVec;

use super::bytecode::{Address, BuildOp, DescriptorPlan, Item, Register};
use super::control::collect_leaves;
use super::machine::Frame;
use super::registers::FrameView;
use super::{EvalError, Execution, MAX_STEPS, Machine};
use crate::RuleValue;
use crate::symbolic::{concretize_attrs, with_executor};

/// The fuel that a new op consumes, so that the step limit also bounds memory.
const FUEL_PER_OP: usize = 20;

/// The kinds of metadata that an op carries over from the root.
type CarriedMetadata = SmallVec<RuleValue, 2>;

thread_local!(static INFERRED_TYPES: RefCell<TypingCache<(OpDescriptor, Types)>> = const { RefCell::new(TypingCache::new()) });

/// The part of the machine that edits the function.
pub(super) struct Builder<'a> {
    pub function: &'a mut Function,
    pub root: Option<Op>,
    /// `None` in a guard.
    pub insertion_point: Option<InsertionPoint>,
    /// The index of the first op that this execution builds.
    pub first_new_op: usize,
    pub is_symbolic: bool,
    /// If a call moves the ops of a region of the root instead of copying them: the regions that have been called.
    pub moved_regions: Option<Vec<lanefold_ir::Block>>,
    consumed_fuel: usize,
    /// The root's attachments, and those of them that every new op inherits.
    inherited_location: Option<(Attachments, Attachments)>,
}

impl<'a> Builder<'a> {
    #[inline]
    pub fn new(function: &'a mut Function, root: Option<Op>, is_symbolic: bool) -> Self {
        Builder {
            first_new_op: function.op_bound(),
            function,
            root,
            // A guard may build an op that folds, which on symbolic constants stays in the function.
            insertion_point: if is_symbolic { root.map(InsertionPoint::Before) } else { None },
            is_symbolic,
            moved_regions: None,
            consumed_fuel: 0,
            inherited_location: None,
        }
    }

    #[inline(always)]
    pub fn consume_fuel(&mut self, amount: usize) -> Execution {
        self.consumed_fuel += amount.min(MAX_STEPS + 1);
        if self.consumed_fuel > MAX_STEPS { Err(EvalError::LimitExceeded.into()) } else { Ok(()) }
    }

    /// The operand or attribute `name` of the root.
    pub fn get_root_field(&self, name: &str) -> Result<RuleValue, String> {
        let field = self.root.and_then(|op| {
            let descriptor = self.function.descriptor(op);
            let operand_index =
                descriptor.opcode.def().signature.operands.iter().position(|operand| operand.name == name);
            let operand = operand_index.map(|index| RuleValue::Value(self.function.operand(op, index)));
            operand.or_else(|| descriptor.attr(name).map(RuleValue::from))
        });
        field.ok_or_else(|| format!("this op has no operand or attribute `{name}`"))
    }

    /// The result of a right side as values of `types`.
    pub fn convert_results(&self, result: &RuleValue, types: &[Type]) -> Result<Values, String> {
        let leaves = collect_leaves(result);
        if leaves.len() != types.len() {
            return Err(format!(
                "the right side gives {} value(s), but the op has {} result(s)",
                leaves.len(),
                types.len()
            ));
        }
        self.convert_all(leaves.into_iter(), types, "the right side gives")
    }

    pub fn convert_all<'v>(
        &self,
        items: impl Iterator<Item = &'v RuleValue>,
        types: &[Type],
        subject: &str,
    ) -> Result<Values, String> {
        let mut values = Values::new();
        for (item, &ty) in items.zip(types) {
            values.push(self.convert(item, ty, subject)?);
        }
        Ok(values)
    }

    /// `item` as a value of type `ty`. The error for another type starts with `subject`.
    #[inline]
    pub fn convert(&self, item: &RuleValue, ty: Type, subject: &str) -> Result<Value, String> {
        match *item {
            RuleValue::Value(value) if self.function.ty(value) == ty => Ok(value),
            RuleValue::Value(value) => {
                Err(format!("{subject} a `{}` where a `{ty}` is needed", self.function.ty(value)))
            }
            _ => item.to_constant(ty).map(Value::from),
        }
    }

    /// Adds an op without checking its types.
    #[inline]
    pub fn add_op(
        &mut self,
        descriptor: OpDescriptor,
        operands: &[Value],
        results: &[Type],
        metadata: &[RuleValue],
    ) -> Execution<Op> {
        let (Some(insertion_point), Some(root)) = (self.insertion_point, self.root) else {
            return Err(format!(
                "a condition cannot build `{}`: to compare values, use `same(a, b)`",
                descriptor.opcode
            )
            .into());
        };
        self.consume_fuel(FUEL_PER_OP + operands.len() + results.len())?;
        let origin = self.function.origin(root);
        let attachments = match self.inherited_location {
            _ if origin.attachments.is_empty() => origin.attachments,
            _ if !metadata.is_empty() => self.inherit_metadata(root, metadata, descriptor.opcode, operands, results),
            Some((all, location)) if all == origin.attachments => location,
            _ => self.inherited_location.insert((origin.attachments, self.function.bare_origin(root).attachments)).1,
        };
        Ok(self.function.add_op(insertion_point, descriptor, operands, results, OpMetadata { attachments, ..origin }))
    }

    /// The attachments of `root` that `metadata` selects, and that the policy allows on the new op.
    #[inline(never)]
    fn inherit_metadata(
        &mut self,
        root: Op,
        metadata: &[RuleValue],
        opcode: Opcode,
        operands: &[Value],
        results: &[Type],
    ) -> Attachments {
        let function = &*self.function;
        let old_type = function.results(root).chain(function.operands(root)).next().map(|value| function.ty(value));
        let new_type = results.first().copied().or(operands.first().map(|&value| function.ty(value)));
        let mut transforms = Transforms::empty();
        transforms.set(Transforms::MASK, opcode.def().has_mask());
        transforms.set(Transforms::WIDEN, old_type.map(Type::lanes) != new_type.map(Type::lanes));
        transforms.set(Transforms::RETYPE, old_type.map(Type::element) != new_type.map(Type::element));
        let is_carried = |kinds: &RuleValue, key: Symbol| {
            // A rule that names a kind which the policy does not list vouches for it.
            let is_custom = || {
                matches!(kinds, RuleValue::Metadata(Some(_)))
                    && !METADATA_POLICIES.iter().any(|it| it.key == key.as_str())
            };
            kinds.selects_metadata(key) && (transforms.preserves(key) || is_custom())
        };
        let is_kept =
            |key: Symbol| key.as_str() == Attachments::LOCATION || metadata.iter().any(|kinds| is_carried(kinds, key));
        self.function.filter_attachments(function.origin(root).attachments, is_kept)
    }

    /// Builds or folds an op. `results` is `None` if the result types are to be inferred.
    #[inline]
    fn build_op(
        &mut self,
        descriptor: OpDescriptor,
        operands: &[Value],
        results: Option<&[Type]>,
        metadata: &[RuleValue],
    ) -> Execution<Built> {
        let descriptor = if self.is_symbolic { concretize_attrs(descriptor)? } else { descriptor };
        let (descriptor, results) = infer_types(descriptor, &self.function.types(operands.iter().copied()), results)?;
        match descriptor.opcode.def().fold.and_then(|fold| fold(self.function, descriptor, operands, &results)) {
            Some(values) => Ok(Built::Folded(RuleValue::one_or_list(values.into_iter().map(RuleValue::Value)))),
            None => {
                let op = self.add_op(descriptor, operands, &results, metadata)?;
                if self.is_symbolic {
                    with_executor(|executor| executor.record_op(self.function, op));
                }
                Ok(Built::Op(op))
            }
        }
    }

    /// Converts the literals in `arguments` to constants, of the types that the other operands and `results` imply.
    pub fn convert_operands(
        &self,
        opcode: Opcode,
        arguments: &[RuleValue],
        results: &[Type],
    ) -> Result<Values, String> {
        let (signature, mut bindings, mut values) = (&opcode.def().signature, Bindings::default(), Values::new());
        signature.check_arity(arguments.len()).map_err(|reason| format!("`{opcode}` {reason}"))?;
        let pair_with_patterns = || (0..).map_while(|index| signature.operand(index)).zip(arguments);
        for (operand, argument) in pair_with_patterns() {
            if let RuleValue::Value(value) = argument {
                bindings.unify(operand.ty, self.function.ty(*value));
            }
        }
        signature.results.iter().zip(results).for_each(|(&pattern, &ty)| _ = bindings.unify(pattern, ty));
        for (operand, argument) in pair_with_patterns() {
            values.push(argument.as_value().map_or_else(|| convert_literal(opcode, operand, argument, &bindings), Ok)?);
        }
        Ok(values)
    }
}

enum Built {
    Op(Op),
    Folded(RuleValue),
}

fn convert_literal(
    opcode: Opcode,
    operand: signature::Operand,
    literal: &RuleValue,
    bindings: &Bindings,
) -> Result<Value, String> {
    let resolve_default =
        || bindings.resolve(TypePattern { element: Element::Exact(get_default_type(literal)?), ..operand.ty });
    let ty = bindings.resolve(operand.ty).or_else(resolve_default);
    let ty = ty.ok_or_else(|| format!("{} has no type here: write `constant(T, ..)`", literal.describe()));
    let constant = ty.and_then(|ty| literal.to_constant(ty));
    constant.map(Value::from).map_err(|reason| format!("in the operand `{}` of `{opcode}`: {reason}", operand.name))
}

/// The type of a literal that nothing else determines.
pub(super) fn get_default_type(literal: &RuleValue) -> Option<Type> {
    match literal {
        _ if literal.is_number() => Some(Type::int(64)),
        RuleValue::Bool(_) => Some(Type::bool()),
        _ => None,
    }
}

/// The result types, and `descriptor` without the fast-math flags that these types cannot have. It is memoized.
#[inline]
fn infer_types(
    descriptor: OpDescriptor,
    operands: &[Type],
    results: Option<&[Type]>,
) -> Result<(OpDescriptor, Types), String> {
    let compute = || check_types(descriptor, operands, results);
    match results {
        // An empty list has the same key as results that are to be inferred.
        Some([]) => compute(),
        _ => INFERRED_TYPES.with_borrow_mut(|cache| {
            cache.get_or_try_insert(Typing { descriptor, operands, results: results.unwrap_or_default() }, compute)
        }),
    }
}

pub(super) fn add_result_type_hint(opcode: Opcode) -> impl Fn(String) -> String {
    move |reason| if reason.ends_with("result type") { format!("{reason}: write `{opcode}<T>(..)`") } else { reason }
}

#[inline(never)]
fn check_types(
    mut descriptor: OpDescriptor,
    operands: &[Type],
    results: Option<&[Type]>,
) -> Result<(OpDescriptor, Types), String> {
    let add_hint = add_result_type_hint(descriptor.opcode);
    let results =
        results.map_or_else(|| descriptor.infer(operands).map_err(add_hint), |explicit| Ok(explicit.into()))?;
    if !operands.iter().chain(&results).any(|ty| ty.element().is(TypeClasses::FLOAT)) {
        descriptor.flags -= Flags::FAST;
    }
    Typing { descriptor, operands, results: &results }.check().map(|()| (descriptor, results.clone()))
}

/// Evaluates `plan`, and adds the metadata kinds that it carries over to `metadata`.
#[inline]
pub(super) fn compute_descriptor(
    plan: &DescriptorPlan,
    frame: FrameView,
    metadata: &mut CarriedMetadata,
) -> Result<OpDescriptor, String> {
    let (opcode, mut flags, attrs, carried) = match plan {
        DescriptorPlan::Constant(descriptor) => return Ok(*descriptor),
        DescriptorPlan::Computed { opcode, flags, attrs, carried } => (frame.read(*opcode), *flags, attrs, carried),
    };
    let &RuleValue::Opcode(opcode) = opcode else { return opcode.report_mismatch("an op") };
    let def = opcode.def();
    let mut values: SmallVec<Option<Attr>, 4> = def.attrs.iter().map(|_| None).collect();
    for &operand in carried {
        match frame.read(operand) {
            RuleValue::Flags(carried_flags) => flags |= *carried_flags,
            RuleValue::Properties(source) => {
                flags |= source.flags;
                for (value, attr) in values.iter_mut().zip(&def.attrs) {
                    *value = source.attr(attr.name).cloned().or(value.take());
                }
            }
            kinds @ RuleValue::Metadata(_) => metadata.push(kinds.clone()),
            other => return other.report_mismatch("flags, properties or metadata"),
        }
    }
    for &(name, operand) in attrs {
        let index = def.attr_index(name).ok_or_else(|| format!("`{opcode}` has no attribute `{name}`"))?;
        values[index] = Some(frame.read(operand).to_attr(def.attrs[index].kind)?);
    }
    Ok(OpDescriptor { opcode, flags: flags & def.flags, attrs: def.complete_attrs(values)? })
}

/// The operands, if each of `items` is a value of the program already.
#[inline]
fn collect_values(frame: FrameView, items: &[Item]) -> Option<Values> {
    let mut values = Values::new();
    for item in items {
        match frame.read(item.operand) {
            RuleValue::Value(value) => values.push(*value),
            RuleValue::List(list) if item.is_spread => {
                for element in list.iter() {
                    values.push(element.as_value()?);
                }
            }
            _ => return None,
        }
    }
    Some(values)
}

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn execute_build(
        &mut self,
        frame: Frame,
        destination: Register,
        build: &BuildOp,
    ) -> Execution<Option<Address>> {
        let (view, mut result_types) = (Self::view(self.registers, frame), Types::new());
        let mut metadata: CarriedMetadata = SmallVec::new();
        build.metadata.iter().for_each(|&operand| metadata.push(view.read(operand).clone()));
        let descriptor = compute_descriptor(&build.descriptor, view, &mut metadata)?;
        for item in &build.result_types {
            let value = view.read(item.operand);
            for ty in if item.is_spread { value.spread() } else { std::slice::from_ref(value) } {
                result_types.push(ty.ty()?);
            }
        }
        if let Some(body) = &build.open_region {
            let arguments = self.collect_items(frame, &build.operands)?;
            let operands = self.builder.convert_operands(descriptor.opcode, &arguments, &[])?;
            let value = self.build_open_region(frame, descriptor, &operands, body)?;
            self.write(frame, destination, value);
            return Ok(Some(body.addresses.end));
        }
        let results = (!build.result_types.is_empty()).then_some(&result_types[..]);
        let value = match build.predicate.filter(|_| descriptor.opcode.def().predicate_operands > 0) {
            Some(operand) => {
                let items: Vec<_> = build.operands.iter().copied().chain([Item { operand, is_spread: true }]).collect();
                self.build_from_items(frame, descriptor, &items, results, &metadata)?
            }
            None => self.build_from_items(frame, descriptor, &build.operands, results, &metadata)?,
        };
        self.write(frame, destination, value);
        Ok(None)
    }

    pub(super) fn build_with_defaults(&mut self, frame: Frame, opcode: Opcode, items: &[Item]) -> Execution<RuleValue> {
        let attrs = opcode.def().complete_attrs(std::iter::repeat(None))?;
        self.build_from_items(frame, OpDescriptor { attrs, ..opcode.into() }, items, None, &[])
    }

    /// `items` has the operands, and then the regions or the successors.
    fn build_from_items(
        &mut self,
        frame: Frame,
        descriptor: OpDescriptor,
        items: &[Item],
        results: Option<&[Type]>,
        metadata: &[RuleValue],
    ) -> Execution<RuleValue> {
        let def = descriptor.opcode.def();
        if def.regions > 0 || def.traits.intersects(Traits::TERMINATOR | Traits::CONSTRAINED) {
            let arguments = self.collect_items(frame, items)?;
            return self.build_structured_op(frame, descriptor, &arguments, results, metadata);
        }
        let operands = match collect_values(Self::view(self.registers, frame), items) {
            Some(operands) => operands,
            None => {
                let arguments = self.collect_items(frame, items)?;
                self.builder.convert_operands(descriptor.opcode, &arguments, results.unwrap_or_default())?
            }
        };
        Ok(match self.builder.build_op(descriptor, &operands, results, metadata)? {
            Built::Folded(value) => value,
            Built::Op(op) => RuleValue::one_or_list(self.builder.function.results(op).map(RuleValue::Value)),
        })
    }
}
