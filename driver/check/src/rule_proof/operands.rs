//! What a path knows about the values of an instance. An operand is arbitrary until the rule asks for its kind.

use std::rc::Rc;

use lanefold_builtin::{ElementwiseOp, NoMemory, get_elementwise_op};
use lanefold_ir::semantics::{ExecutionState, OpInvocation, ScalarValue, ScalarValues, SymbolicConstant, Term};
use lanefold_ir::signature::Element;
use lanefold_ir::{
    Const, ConstKind, Effect, Function, Layout, Op, OpDescriptor, OperandKind, Type, TypeClasses, Types, Value, Values,
};
use lanefold_lang::Aspects;

use super::state::{PathState, Question};
use crate::inputs::create_symbolic_argument;
use crate::logic::{VariableKind, work};

bitflags::bitflags! {
    /// Disjoint kinds of values, which the facts about operands distinguish.
    #[derive(Clone, Copy, PartialEq, Debug)]
    pub struct Kinds: u16 {
        const OPAQUE = 1;
        /// A splat that is not a constant.
        const SPLAT = 2;
        /// A multiple of `vscale`.
        const SCALED = 4;
        const ZERO = 8;
        const ONES = 16;
        /// Any other scalar or splat constant with defined bits.
        const NUMBER = 32;
        const POISON = 64;
        /// `undef`, or a vector constant with unequal lanes.
        const MIXED = 128;
        const UNIFORM_CONSTANT = 8 | 16 | 32;
        const CONSTANT = 8 | 16 | 32 | 64 | 128;
    }
}

/// Whether the operand at `index` of `descriptor` is a lane index, a stride, a count or an evl.
pub fn is_control_operand(descriptor: OpDescriptor, index: usize) -> bool {
    let operand = descriptor.opcode.def().signature.operand(index);
    operand.is_some_and(|operand| {
        operand.name.ends_with("evl") || operand.ty.element == Element::Variable(3, TypeClasses::INT)
    })
}

/// A parameter of an instance.
pub struct Operand {
    pub value: Value,
    pub ty: Type,
    /// The kinds that it may still have.
    pub kinds: Kinds,
    /// For the kind `SCALED`, the factor.
    pub factor: u32,
    /// The condition under which the facts that the rule has queried allow it to be `undef`.
    pub may_be_undef: Term,
    variable_kind: VariableKind,
    /// Its scalars when they were last read.
    scalars: Option<ScalarValues>,
}

impl Operand {
    pub fn collect(function: &Function) -> Vec<Operand> {
        let create_operand = |&value: &Value| {
            let (ty, mut kinds) = (function.ty(value), Kinds::all());
            let is_control = |op| {
                function
                    .operands(op)
                    .enumerate()
                    .any(|(index, operand)| operand == value && is_control_operand(function.descriptor(op), index))
            };
            kinds.set(Kinds::SPLAT, ty.is(TypeClasses::VECTOR));
            kinds.set(Kinds::SCALED, ty.is(TypeClasses::INT) && ty.lane_bits() >= Some(32));
            kinds.set(Kinds::ONES, ty.element().is(TypeClasses::INT));
            kinds.set(Kinds::NUMBER, ty.lane_bits() > Some(1));
            kinds.set(Kinds::ZERO, ty.element().is(TypeClasses::LANE));
            let variable_kind =
                if function.users(value).any(is_control) { VariableKind::Control } else { VariableKind::Data };
            Operand { value, ty, kinds, factor: 1, may_be_undef: Term::bool(true), variable_kind, scalars: None }
        };
        function.params(function.entry()).iter().map(create_operand).collect()
    }
}

/// An op, as seen from one of its results.
pub struct Definition {
    descriptor: OpDescriptor,
    operands: Values,
    operand_types: Types,
    result_types: Types,
    result_index: usize,
    /// Its kind if it is not folded.
    class: OperandKind,
    /// Whether the rule built it, so that it folds if its operands are constants.
    is_new: bool,
}

fn has_symbol(constant: Const) -> bool {
    match constant.kind() {
        ConstKind::Splat(lane) => has_symbol(*lane),
        ConstKind::Elements(lanes) => lanes.iter().copied().any(has_symbol),
        kind => matches!(kind, ConstKind::Foreign(_)),
    }
}

fn get_concrete_kind(constant: Const) -> Kinds {
    match constant.kind() {
        _ if constant.is_zero() => Kinds::ZERO,
        _ if constant.is_ones() => Kinds::ONES,
        _ if constant.bits().is_some() => Kinds::NUMBER,
        ConstKind::Poison => Kinds::POISON,
        _ => Kinds::MIXED,
    }
}

/// Returns the condition under which the constant `scalars` of type `ty` has one of `kinds`, other than `MIXED`.
fn build_kind_condition(scalars: &[ScalarValue], ty: Type, kinds: Kinds) -> Term {
    let first = &scalars[0].bits;
    let is_uniform = Term::all(scalars.iter().map(|scalar| !&scalar.poison & scalar.bits.equals(first)));
    let is_ones = Term::bool(ty.element().is(TypeClasses::INT)) & (!first).is_zero();
    let is_kind = |kind| Term::bool(kinds.contains(kind));
    let is_number =
        first.is_zero().select(&is_kind(Kinds::ZERO), &is_ones.select(&is_kind(Kinds::ONES), &is_kind(Kinds::NUMBER)));
    is_uniform & is_number | is_kind(Kinds::POISON) & Term::all(scalars.iter().map(|scalar| &scalar.poison))
}

impl PathState {
    pub fn record_op(&mut self, function: &Function, op: Op, is_new: bool) {
        let (operand_types, result_types) =
            (function.types(function.operands(op)), function.types(function.results(op)));
        for (result_index, result) in function.results(op).enumerate() {
            let definition = Definition {
                descriptor: function.descriptor(op),
                operands: function.collect_operands(op),
                operand_types: operand_types.clone(),
                result_types: result_types.clone(),
                result_index,
                class: function.class(result),
                is_new,
            };
            self.definitions.insert(result, definition.into());
        }
    }

    pub fn find_operand(&self, value: Value) -> Option<usize> {
        self.operands.iter().position(|operand| operand.value == value)
    }

    /// Returns the type of `value`, unless it is an argument or a result of a structured op.
    pub fn get_type(&self, value: Value) -> Option<Type> {
        let get_result_type =
            || self.definitions.get(&value).map(|definition| definition.result_types[definition.result_index]);
        value
            .as_const()
            .map(Const::ty)
            .or_else(|| Some(self.operands[self.find_operand(value)?].ty))
            .or_else(get_result_type)
    }

    /// Branches on whether `value` has one of `kinds`.
    pub fn has_kind(&mut self, value: Value, kinds: Kinds) -> bool {
        if let Some(index) = self.find_operand(value) {
            let possible = self.operands[index].kinds;
            let has_kind = kinds.contains(possible) || kinds.intersects(possible) && self.path.choose_index(2) == 1;
            self.operands[index].kinds = if has_kind { possible & kinds } else { possible - kinds };
            return has_kind;
        }
        if let Some(constant) = value.as_const().filter(|&constant| !has_symbol(constant)) {
            return kinds.contains(get_concrete_kind(constant));
        }
        let definition = self.definitions.get(&value).cloned();
        if let Some(selected) = definition.as_ref().and_then(|definition| self.fold_select(definition)) {
            return self.has_kind(selected, kinds);
        }
        if value.as_const().is_none()
            && !definition.as_ref().is_some_and(|definition| self.is_folded(value, definition))
        {
            return definition.is_some_and(|definition| kinds.contains(Kinds::SPLAT) && self.is_splat_op(&definition));
        }
        let (Some(ty), false) = (self.get_type(value), kinds.contains(Kinds::CONSTANT)) else { return true };
        self.aspects |= if ty.is(TypeClasses::VECTOR) { Aspects::LANES } else { Aspects::empty() };
        self.evaluate(value).is_some_and(|scalars| self.path.decide(&build_kind_condition(&scalars, ty, kinds)))
    }

    /// Returns the operand to which a new select with a constant condition folds.
    fn fold_select(&mut self, definition: &Definition) -> Option<Value> {
        (definition.is_new && get_elementwise_op(definition.descriptor.opcode) == Some(ElementwiseOp::Select))
            .then_some(())?;
        let arm =
            [Kinds::ONES, Kinds::ZERO].into_iter().position(|kind| self.has_kind(definition.operands[0], kind))?;
        Some(definition.operands[1 + arm])
    }

    fn is_folded(&mut self, value: Value, definition: &Definition) -> bool {
        let def = definition.descriptor.opcode.def();
        let is_concrete = |operand: &Value| operand.as_const().is_some_and(|constant| !has_symbol(constant));
        let is_integer = |ty: &Type| ty.element().is(TypeClasses::INT) && !ty.is_scalable();
        let may_fail = def.effect != Effect::Pure
            || !definition.operand_types.iter().chain(&definition.result_types).all(is_integer);
        definition.is_new
            && def.fold.is_some()
            && !definition.operands.iter().all(is_concrete)
            && definition.operands.iter().all(|&operand| self.has_kind(operand, Kinds::CONSTANT))
            && (!may_fail || self.answer(Question::Folds(value), 2) == 0)
    }

    fn is_splat_op(&mut self, definition: &Definition) -> bool {
        let Some(mask @ lanefold_ir::Attr::SymbolicInts(_)) = definition.descriptor.attrs.values().first() else {
            return definition.class == OperandKind::Splat;
        };
        let indices: Vec<_> =
            (0..mask.array_length()).filter_map(|lane| self.symbols.get_array_element(mask, lane)).collect();
        self.path.decide(&Term::all(indices.iter().map(|index| index.equals(&indices[0]))))
    }

    /// Returns the scalars of the operand at `index`, and assumes that they have one of its kinds.
    pub fn read_operand(&mut self, index: usize, layout: &Layout) -> Option<ScalarValues> {
        let Operand { ty, kinds, factor, variable_kind, .. } = self.operands[index];
        let vscale = if layout.body(ty).is_scalable() || kinds == Kinds::SCALED { self.get_vscale() } else { 1 };
        let mut scalars = create_symbolic_argument(layout, ty, vscale, index, variable_kind)?;
        work::charge(10 * scalars.len() as u64);
        let (first, operand) = (scalars.first()?.clone(), &mut self.operands[index]);
        match kinds {
            Kinds::POISON => scalars.iter_mut().for_each(|scalar| *scalar = ScalarValue::poison(scalar.bits.width())),
            Kinds::ZERO | Kinds::ONES => {
                scalars.fill(first.bits.constant_like(-i32::from(kinds == Kinds::ONES)).into())
            }
            Kinds::SCALED => scalars.fill(first.bits.constant_like(factor * vscale).into()),
            _ if Kinds::UNIFORM_CONSTANT.contains(kinds) => {
                scalars.fill(first.bits.into());
                self.path.assume(build_kind_condition(&scalars[..1], ty, kinds));
            }
            _ if (Kinds::UNIFORM_CONSTANT | Kinds::SPLAT).contains(kinds) => scalars.fill(first),
            _ => {}
        }
        // Terms from before its kinds were narrowed must keep their meaning.
        for (old, new) in operand.scalars.replace(scalars.clone()).iter().flatten().zip(&scalars) {
            self.path.assume(old.poison.equals(&new.poison) & (old.bits.equals(&new.bits) | &new.poison));
        }
        Some(scalars)
    }

    /// Returns the scalars of `value`, or `None` if it depends on memory or on an op with no built-in semantics.
    pub fn evaluate(&mut self, value: Value) -> Option<ScalarValues> {
        let (layout, mut memory) = (Layout::default(), NoMemory);
        if let Some(index) = self.find_operand(value) {
            return self.read_operand(index, &layout);
        }
        let definition: Option<Rc<Definition>> = self.definitions.get(&value).cloned();
        let operands =
            definition.iter().flat_map(|definition| &definition.operands).map(|&operand| self.evaluate(operand));
        let operands = operands.collect::<Option<Vec<_>>>()?;
        let is_scalable = self.get_type(value)?.is_scalable()
            || definition
                .as_ref()
                .is_some_and(|definition| definition.class != OperandKind::Other && definition.operands.is_empty());
        let vscale = if is_scalable { self.get_vscale() } else { 1 };
        let mut state = ExecutionState::new(&layout, vscale, &mut memory);
        state.symbols = &self.symbols;
        let Some(definition) = definition else { return state.constant(value.as_const()?).ok() };
        let (def, operands) = (definition.descriptor.opcode.def(), Vec::from_iter(operands.iter().map(Vec::as_slice)));
        let invocation = OpInvocation {
            descriptor: definition.descriptor,
            operands: &operands,
            types: &definition.operand_types,
            results: &definition.result_types,
        };
        if definition.is_new && !self.folded_values.contains(&value) {
            self.folded_values.push(value);
        }
        let scalars = def.semantics.filter(|_| def.effect <= Effect::Traps)?(&mut state, invocation).ok()?;
        scalars.chunks(scalars.len() / definition.result_types.len()).nth(definition.result_index).map(<[_]>::to_vec)
    }

    /// Replaces each `freeze` of `function` that the rule has seen as a constant by that constant, as folding does.
    pub fn fold_freezes(&mut self, function: &mut Function) {
        for value in std::mem::take(&mut self.folded_values) {
            let is_freeze = |op: &Op| {
                function.block_of(*op).is_some()
                    && get_elementwise_op(function.opcode(*op)) == Some(ElementwiseOp::Freeze)
            };
            if let Some(op) = function.defining_op(value).filter(is_freeze)
                && self.has_kind(value, Kinds::CONSTANT)
                && let Some(scalars) = self.evaluate(value)
            {
                function.replace_op(op, &[self.add_symbolic_constant(function.ty(value), scalars).into()]);
            }
        }
    }

    /// Returns a constant of type `ty` whose value is `scalars`.
    pub fn add_symbolic_constant(&mut self, ty: Type, scalars: ScalarValues) -> Const {
        let constants = &mut self.symbols.constants;
        if let Some(known) = constants.iter().find(|known| known.constant.ty() == ty && known.scalars == scalars) {
            return known.constant;
        }
        let constant = Const::foreign(ty, &format!("?{}", constants.len()));
        constants.push(SymbolicConstant { constant, scalars, undef: Vec::new() });
        constant
    }
}
