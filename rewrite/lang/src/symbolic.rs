//! Symbolic execution of rules. The machine runs the same bytecode, and delegates to a [`SymbolicExecutor`] whatever
//! depends on a constant, a setting or a fact that a proof leaves open.

use std::cell::RefCell;
use std::rc::Rc;

use lanefold_ir::{Attr, AttrDef, AttrKind, Attrs, Const, Effect, Function, Op, OpDef, OpDescriptor, Type, Value};
use num_bigint::BigInt;

use crate::code::{Operator, ValuePattern};
use crate::{Environment, Fact, MatchContext, RuleValue};

/// The index of a symbolic integer in its executor.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct SymbolicId(pub u32);

bitflags::bitflags! {
    /// Properties of an instance that a proof enumerates only if the rule depends on them.
    #[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
    pub struct Aspects: u8 {
        /// The lane count.
        const LANES = 1;
        /// The width of an integer element.
        const WIDTH = 2;
        /// The fast-math flags that have no modelled semantics.
        const FLAGS = 4;
    }
}

/// Explores one path through a rule. Each method may branch, and records the condition of the branch that it takes.
pub trait SymbolicExecutor {
    /// Returns the result of `fact`, or `None` if the fact is to be called as usual.
    fn call_fact(
        &self,
        fact: &Fact,
        context: &MatchContext,
        arguments: &[RuleValue],
    ) -> Option<Result<RuleValue, String>>;

    /// Returns the value of the setting at `index`.
    fn load_setting(&self, index: usize) -> RuleValue;

    /// Applies `operator`, or returns `None` if the result depends on nothing symbolic.
    fn apply_operator(
        &self,
        operator: Operator,
        left: &RuleValue,
        right: &RuleValue,
    ) -> Option<Result<RuleValue, String>>;

    /// Returns the value of the integer `id` on this path.
    fn concretize(&self, id: SymbolicId) -> Result<BigInt, String>;

    /// Converts a symbolic integer, or a value that is constant on this path, to a constant of type `ty`.
    fn convert_to_constant(&self, value: &RuleValue, ty: Type) -> Option<Const>;

    /// Returns the symbolic integer that equals the integer `value`.
    fn convert_to_symbolic(&self, value: &RuleValue) -> Result<SymbolicId, String>;

    /// Returns the truth value of `value`, if it is an `i1` constant on this path.
    fn evaluate_condition(&self, value: Value) -> Option<bool>;

    /// Records that the rule has built `op`, which a concrete execution may have folded.
    fn record_op(&self, function: &Function, op: Op);

    /// Records that the rule depends on `aspects`.
    fn observe(&self, aspects: Aspects);
}

thread_local!(static EXECUTOR: RefCell<Option<Rc<dyn SymbolicExecutor>>> = const { RefCell::new(None) });

/// Calls `action` with the executor of this thread, if it has one.
#[cold]
pub(crate) fn with_executor<T>(action: impl FnOnce(&dyn SymbolicExecutor) -> T) -> Option<T> {
    EXECUTOR.with_borrow(Clone::clone).map(|executor| action(&*executor))
}

impl Environment {
    /// Calls `body` with a copy of this environment in which rules are applied under `executor`.
    pub fn execute_symbolically<T>(
        &self,
        executor: Rc<dyn SymbolicExecutor>,
        body: impl FnOnce(&Environment) -> T,
    ) -> T {
        let outer = EXECUTOR.replace(Some(executor));
        let result = body(&Environment { is_symbolic: true, ..self.clone() });
        EXECUTOR.set(outer);
        result
    }
}

impl ValuePattern {
    /// The aspects of a type that this pattern tests or binds separately.
    pub(crate) fn get_aspects(&self) -> Aspects {
        match self {
            ValuePattern::Any | ValuePattern::Bind(_) | ValuePattern::Pointer(_) => Aspects::empty(),
            ValuePattern::Vector(parts) => Aspects::LANES | parts[1].get_aspects(),
            ValuePattern::Same(_) | ValuePattern::Equals(_) => Aspects::WIDTH,
            ValuePattern::Declared(..) | ValuePattern::List(..) | ValuePattern::Record(..) => {
                Aspects::WIDTH | Aspects::LANES
            }
        }
    }
}

/// Whether the semantics of `def` accept a symbolic value for `attr`. A `means` clause accepts any integer.
pub(crate) fn can_be_symbolic(def: &OpDef, attr: &AttrDef) -> bool {
    match attr.kind {
        _ if def.traits.contains(lanefold_ir::Traits::CONSTRAINED) => false,
        AttrKind::Int => def.semantics.is_none(),
        AttrKind::Align => def.semantics.is_none() || def.effect >= Effect::Reads,
        AttrKind::Ints => def.name == "vector.shuffle",
        _ => false,
    }
}

/// Concretizes each symbolic attribute of `descriptor` that its op does not accept.
pub(crate) fn concretize_attrs(descriptor: OpDescriptor) -> Result<OpDescriptor, String> {
    let def = descriptor.opcode.def();
    let concretize = |(attr, value): (&AttrDef, &Attr)| match value {
        Attr::SymbolicInt(_) | Attr::SymbolicInts(_) if !can_be_symbolic(def, attr) => {
            RuleValue::from(value).to_concrete_attr(attr.kind)
        }
        _ => Ok(value.clone()),
    };
    let values = def.attrs.iter().zip(descriptor.attrs.values()).map(concretize).collect::<Result<Vec<_>, _>>()?;
    Ok(OpDescriptor { attrs: Attrs::new(&values), ..descriptor })
}

impl RuleValue {
    /// Converts an integer or a list of integers that is not concrete to a symbolic attribute.
    #[inline]
    pub(crate) fn to_symbolic_attr(&self) -> Option<Result<Attr, String>> {
        match self {
            RuleValue::Symbolic(id) => Some(Ok(Attr::SymbolicInt(id.0))),
            RuleValue::List(items) if items.iter().any(|item| matches!(item, RuleValue::Symbolic(_))) => {
                with_executor(|executor| {
                    let indices = items.iter().map(|item| executor.convert_to_symbolic(item).map(|id| id.0));
                    indices.collect::<Result<_, _>>().map(Attr::SymbolicInts)
                })
            }
            _ => None,
        }
    }
}
