//! The value domain of op semantics.
//!
//! A [`Term`] is a concrete or symbolic bit vector. A semantics function computes with terms, so on concrete operands
//! it is an interpreter and a constant folder, and on symbolic ones it builds an SMT formula.

mod float;
mod operator;
mod symbols;
mod term;

use std::sync::Arc;

pub use float::{FloatOp, Rounding};
pub use operator::{Operator, Word, get_word_mask, sign_extend_word};
pub use symbols::{SymbolicConstant, Symbols};
pub use term::{Node, Term};

use crate::{Const, ConstKind, Layout, OpDescriptor, Type, TypeKind, Types};

/// One scalar of a value, or one byte of memory.
#[derive(Clone, PartialEq, Debug)]
pub struct ScalarValue {
    /// The bit pattern, which is unspecified if the value is poison.
    pub bits: Term,
    /// Whether it is poison.
    pub poison: Term,
    /// For a pointer, the id of the object that it is based on. `None` may access any object.
    pub provenance: Option<Arc<Term>>,
}

impl From<Term> for ScalarValue {
    #[inline]
    fn from(bits: Term) -> ScalarValue {
        ScalarValue::new(bits, Term::bool(false))
    }
}

impl ScalarValue {
    /// The width of a provenance id. The id 0 stands for any object.
    pub const PROVENANCE_BITS: u32 = 16;
    /// The provenance id of an execution's own allocations.
    pub const STACK_PROVENANCE: u16 = 1;

    /// Returns this value with the provenance `id`.
    pub fn with_provenance(self, id: u16) -> ScalarValue {
        ScalarValue { provenance: Some(Arc::new(Term::new(Self::PROVENANCE_BITS, id))), ..self }
    }

    /// Returns a value with no provenance.
    #[inline]
    pub fn new(bits: Term, poison: Term) -> ScalarValue {
        ScalarValue { bits, poison, provenance: None }
    }

    /// Returns the provenance id.
    pub fn get_provenance(&self) -> Term {
        self.provenance.as_deref().cloned().unwrap_or_else(|| Term::new(Self::PROVENANCE_BITS, 0u8))
    }

    /// Applies `transform` to each of its terms.
    pub fn map_terms(&self, mut transform: impl FnMut(&Term) -> Term) -> ScalarValue {
        let provenance = self.provenance.as_deref().map(|provenance| Arc::new(transform(provenance)));
        ScalarValue { bits: transform(&self.bits), poison: transform(&self.poison), provenance }
    }

    /// Returns poison of `width` bits.
    pub fn poison(width: u32) -> ScalarValue {
        ScalarValue::new(Term::new(width, 0u8), Term::bool(true))
    }

    /// Returns this value, additionally poison if `condition` is true.
    pub fn poison_if(self, condition: &Term) -> ScalarValue {
        ScalarValue { poison: &self.poison | condition, ..self }
    }

    /// Returns `on_true` if `condition` is true, and otherwise `on_false`.
    pub fn select(condition: &Term, on_true: &ScalarValue, on_false: &ScalarValue) -> ScalarValue {
        let has_provenance = on_true.provenance.is_some() || on_false.provenance.is_some();
        ScalarValue {
            bits: condition.select(&on_true.bits, &on_false.bits),
            poison: condition.select(&on_true.poison, &on_false.poison),
            provenance: has_provenance
                .then(|| Arc::new(condition.select(&on_true.get_provenance(), &on_false.get_provenance()))),
        }
    }

    /// Converts to a constant of the scalar type `ty`, if the value is concrete and representable.
    pub fn to_constant(&self, ty: Type) -> Option<Const> {
        if self.poison.to_bool()? {
            return Some(Const::poison(ty));
        }
        self.bits
            .as_concrete()
            .filter(|bits| ty.lane_bits().is_some() || bits.bits() == 0)
            .map(|bits| Const::from_bits(ty, bits))
    }
}

/// The flattened scalars of a value, or the concatenated scalars of several values.
pub type ScalarValues = Vec<ScalarValue>;

/// The address of one byte, with the provenance of the pointer that accesses it.
#[derive(Clone, Copy)]
pub struct ByteAddress<'a> {
    /// The 64-bit address.
    pub address: &'a Term,
    /// The provenance id, if the pointer has one.
    pub provenance: Option<&'a Term>,
}

/// What a nondeterministic value is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ChoiceKind {
    /// The value of `undef`, of frozen poison or of unspecified memory.
    Value,
    /// The bits of a NaN result, or the sign of a zero under `nsz`. Zero selects the IEEE 754 default.
    Float,
}

/// A request for a nondeterministic value.
#[derive(Clone, Debug)]
pub struct Choice {
    /// Its width in bits.
    pub width: u32,
    /// What it is for.
    pub kind: ChoiceKind,
    /// A term that identifies the corresponding choice in another execution.
    pub key: Option<Term>,
    /// The condition under which a concrete execution makes the choice.
    pub condition: Term,
}

impl Choice {
    /// An unconditional choice of `width` bits.
    pub fn of_width(width: u32) -> Choice {
        Choice { width, kind: ChoiceKind::Value, key: None, condition: Term::bool(true) }
    }

    /// A choice of the bits that replace `bits` if `condition` is true.
    pub fn replacing(bits: &Term, kind: ChoiceKind, condition: Term) -> Choice {
        Choice { width: bits.width(), kind, key: Some(bits.clone()), condition }
    }
}

/// The memory and the source of nondeterminism for an execution.
pub trait MemoryModel {
    /// Reads the byte at `address` if `guard` is true. Returns `None` if it is out of bounds.
    fn read(&mut self, guard: &Term, address: ByteAddress) -> Option<ScalarValue>;

    /// Reads the byte at `address` without requiring it to be in bounds. Returns `None` if it has no value.
    fn peek(&mut self, address: ByteAddress) -> Option<ScalarValue> {
        self.read(&Term::bool(true), address)
    }

    /// Writes `byte` to `address` if `guard` is true. Returns `None` if it is out of bounds.
    fn write(&mut self, guard: &Term, address: ByteAddress, byte: ScalarValue) -> Option<()>;

    /// Returns the `count` bytes at `address` for direct access, with `None` for a poison byte. Returns `None` unless
    /// they are concrete and in one object.
    fn get_concrete_bytes(&mut self, _address: u64, _count: usize) -> Option<&mut [Option<u8>]> {
        None
    }

    /// Allocates `size` bytes aligned to `align`, and returns the address; `None` if out of memory.
    fn allocate(&mut self, size: u64, align: u64) -> Option<u64>;

    /// Whether `first` and `second` are in bounds of one allocated object, or one past its end.
    fn is_in_same_object(&mut self, first: &Term, second: &Term) -> Term;

    /// Returns a nondeterministic value.
    fn choose_bits(&mut self, choice: Choice) -> Term;
}

/// An op with the values of its operands.
#[derive(Clone, Copy)]
pub struct OpInvocation<'a> {
    /// The opcode, flags and attributes.
    pub descriptor: OpDescriptor,
    /// The operands.
    pub operands: &'a [&'a [ScalarValue]],
    /// The operand types.
    pub types: &'a [Type],
    /// The types of the results.
    pub results: &'a [Type],
}

/// The semantics of an op. An error means that the op is unsupported, not that the program is invalid.
pub type SemanticsFn = fn(&mut ExecutionState, OpInvocation) -> Result<ScalarValues, String>;

/// The state of an execution.
pub struct ExecutionState<'a> {
    /// The data layout.
    pub layout: &'a Layout,
    /// The value of `vscale`.
    pub vscale: u32,
    /// The memory model.
    pub memory: &'a mut dyn MemoryModel,
    /// The values of foreign constants and of symbolic attributes.
    pub symbols: &'a Symbols,
    /// The path condition of the current op.
    pub guard: Term,
    /// The condition under which the execution has triggered undefined behaviour.
    pub undefined: Term,
    /// The description of the undefined behaviour, once its condition is the constant true.
    pub reason: Option<String>,
}

impl<'a> ExecutionState<'a> {
    /// The maximum number of scalars in one value.
    pub const MAX_SCALARS: u64 = 1 << 20;

    /// Creates the initial state.
    pub fn new(layout: &'a Layout, vscale: u32, memory: &'a mut dyn MemoryModel) -> Self {
        ExecutionState {
            layout,
            vscale,
            memory,
            symbols: Symbols::empty(),
            guard: Term::bool(true),
            undefined: Term::bool(false),
            reason: None,
        }
    }

    /// Records undefined behaviour if `condition` is true under the current guard.
    pub fn record_ub_if(&mut self, condition: &Term, reason: impl FnOnce() -> String) {
        if condition.to_bool() == Some(false) {
            return;
        }
        let is_triggered = &self.guard & condition;
        if is_triggered.to_bool() == Some(true) {
            self.reason.get_or_insert_with(reason);
        }
        self.undefined = &self.undefined | &is_triggered;
    }

    /// Returns the bits of `scalar_value`, and records undefined behaviour if it is poison. `operand_name` is for the
    /// message.
    pub fn require_non_poison(&mut self, scalar_value: &ScalarValue, operand_name: &str) -> Term {
        self.record_ub_if(&scalar_value.poison, || format!("{operand_name} is poison"));
        scalar_value.bits.clone()
    }

    /// Returns a nondeterministic value, or zero if `choice` cannot be needed under the current guard.
    pub fn choose_bits(&mut self, choice: Choice) -> Term {
        let condition = &self.guard & &choice.condition;
        if condition.to_bool() == Some(false) {
            return Term::new(choice.width, 0u8);
        }
        self.memory.choose_bits(Choice { condition, ..choice })
    }

    /// Returns the bits of `scalar_value`, or nondeterministic bits if it is poison.
    pub fn freeze(&mut self, ScalarValue { bits, poison, .. }: &ScalarValue) -> Term {
        if poison.to_bool() == Some(false) {
            return bits.clone();
        }
        poison.select(&self.choose_bits(Choice::replacing(bits, ChoiceKind::Value, poison.clone())), bits)
    }

    /// Calls `body` with `condition` conjoined to the guard.
    pub fn with_guard<T>(&mut self, condition: &Term, body: impl FnOnce(&mut Self) -> T) -> T {
        let inner_guard = &self.guard & condition;
        let outer_guard = std::mem::replace(&mut self.guard, inner_guard);
        let result = body(self);
        self.guard = outer_guard;
        result
    }

    /// Returns the lane count of `ty` under the current `vscale`, which is 1 for a scalar.
    pub fn lanes(&self, ty: Type) -> usize {
        ty.lanes().map_or(1, |lanes| lanes.min as usize * if lanes.scalable { self.vscale as usize } else { 1 })
    }

    /// The width of a scalar, or of each lane of a vector.
    pub fn width(&self, ty: Type) -> Result<u32, String> {
        self.layout
            .bits(ty.element())
            .map(|bits| bits as u32)
            .ok_or_else(|| format!("the type `{ty}` has no semantics"))
    }

    /// Flattens `ty` into its scalar types.
    pub fn scalars(&self, ty: Type) -> Result<Types, String> {
        self.layout
            .scalars(ty, self.vscale, Self::MAX_SCALARS)
            .ok_or_else(|| format!("a value of type `{ty}` has no semantics, or is too large"))
    }

    /// The value of a constant.
    pub fn constant(&mut self, constant: Const) -> Result<ScalarValues, String> {
        if let ConstKind::Bits(bits) = constant.kind() {
            return Ok(vec![Term::new(self.width(constant.ty())?, bits.clone()).into()]);
        }
        if let Some(scalar_values) = self.read_symbol(constant) {
            return Ok(scalar_values);
        }
        let scalars = self.scalars(constant.ty())?;
        let mut scalar_value = |(index, ty): (usize, Type)| {
            let width = self.width(ty)?;
            let lane = if matches!(constant.ty().kind(), TypeKind::Vector(..)) { constant.lane(index) } else { None };
            match lane.unwrap_or(constant).kind() {
                ConstKind::Bits(bits) => Ok(Term::new(width, bits.clone()).into()),
                ConstKind::Poison => Ok(ScalarValue::poison(width)),
                ConstKind::Undef => Ok(self.choose_bits(Choice::of_width(width)).into()),
                ConstKind::Foreign(text) if &**text == "zeroinitializer" => Ok(Term::new(width, 0u8).into()),
                _ => lane
                    .and_then(|lane| self.read_symbol(lane)?.pop())
                    .ok_or_else(|| format!("the constant {} has no semantics outside LLVM", constant.literal())),
            }
        };
        scalars.into_iter().enumerate().map(&mut scalar_value).collect()
    }

    /// Evaluates one use of the foreign constant `constant`. Each use of an `undef` scalar makes a new choice.
    fn read_symbol(&mut self, constant: Const) -> Option<ScalarValues> {
        let symbol = self.symbols.constants.iter().find(|symbol| symbol.constant == constant)?;
        let mut scalar_values = symbol.scalars.clone();
        for (scalar_value, is_undef) in scalar_values.iter_mut().zip(&symbol.undef) {
            let choice = self.choose_bits(Choice::replacing(&scalar_value.bits, ChoiceKind::Value, is_undef.clone()));
            *scalar_value = ScalarValue::select(is_undef, &choice.into(), scalar_value);
        }
        Some(scalar_values)
    }
}
