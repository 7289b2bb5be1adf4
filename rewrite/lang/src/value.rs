//! What rule expressions compute with.

use std::fmt;
use std::sync::Arc;

use lanefold_ir::text::commas;
use lanefold_ir::{
    Const, ElementCount, Flags, Function, Op, OpDescriptor, Opcode, Symbol, Type, TypeClasses, Types, Value,
};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

use crate::SymbolicId;
use crate::code::Lambda;
use crate::symbolic::with_executor;

/// A lambda with its captured variables.
#[derive(Debug)]
pub struct Closure {
    pub(crate) lambda: Arc<Lambda>,
    pub(crate) captures: Box<[RuleValue]>,
}

impl PartialEq for Closure {
    fn eq(&self, other: &Closure) -> bool {
        Arc::ptr_eq(&self.lambda, &other.lambda) && self.captures == other.captures
    }
}

/// The value of an expression in a rule. All but [`RuleValue::Value`] exist only while the rule is applied.
#[derive(Clone, PartialEq, Debug)]
pub enum RuleValue {
    /// A Boolean.
    Bool(bool),
    /// An integer; also a fixed lane count.
    Int(i64),
    /// A float.
    Float(f64),
    /// The lane count `vscale` times this.
    Scalable(u32),
    /// A string, a predicate, or the member of a family.
    Symbol(Symbol),
    /// A type.
    Type(Type),
    /// A value of the program.
    Value(Value),
    /// Poison of whichever type is needed.
    Poison,
    /// A set of flags.
    Flags(Flags),
    /// The flags and attributes of a matched op.
    Properties(OpDescriptor),
    /// An op, to be called.
    Opcode(Opcode),
    /// A region of the matched op. Calling it copies its ops, and returns the yielded values.
    Region(lanefold_ir::Block),
    /// The block that a successor leads to.
    Block(lanefold_ir::Block),
    /// An op of the program, as an insertion point or the argument of a fact.
    Operation(Op),
    /// In a proof, an integer that depends on a symbolic constant.
    Symbolic(SymbolicId),
    /// A list or tuple.
    List(Arc<[RuleValue]>),
    /// An integer that does not fit [`RuleValue::Int`].
    Big(Arc<BigInt>),
    /// The keys of the metadata to carry over from the matched op; `None` for all.
    Metadata(Option<Arc<[Symbol]>>),
    /// A lambda, to be called.
    Closure(Arc<Closure>),
    /// `Some(x)` or `None`.
    Option(Option<Arc<RuleValue>>),
    /// A record, or a variant of an enum: the name of its constructor, and its fields.
    Record(Symbol, Arc<[RuleValue]>),
}

impl From<bool> for RuleValue {
    fn from(value: bool) -> RuleValue {
        RuleValue::Bool(value)
    }
}

impl From<ElementCount> for RuleValue {
    fn from(lanes: ElementCount) -> RuleValue {
        if lanes.scalable { RuleValue::Scalable(lanes.min) } else { RuleValue::int(lanes.min) }
    }
}

impl From<Const> for RuleValue {
    fn from(constant: Const) -> RuleValue {
        RuleValue::Value(constant.into())
    }
}

impl From<Value> for RuleValue {
    fn from(value: Value) -> RuleValue {
        RuleValue::Value(value)
    }
}

impl From<&str> for RuleValue {
    fn from(word: &str) -> RuleValue {
        RuleValue::Symbol(Symbol::new(word))
    }
}

impl FromIterator<RuleValue> for RuleValue {
    fn from_iter<I: IntoIterator<Item = RuleValue>>(items: I) -> RuleValue {
        RuleValue::List(items.into_iter().collect())
    }
}

impl RuleValue {
    /// An integer.
    #[inline]
    pub fn int(value: impl Into<BigInt> + ToPrimitive) -> RuleValue {
        value.to_i64().map_or_else(|| RuleValue::Big(Arc::new(value.into())), RuleValue::Int)
    }

    #[inline(always)]
    fn owns_memory(&self) -> bool {
        use RuleValue::*;
        matches!(self, List(_) | Big(_) | Metadata(_) | Closure(_) | Option(_) | Record(..))
    }

    /// Drops it, and skips the call of the drop glue if it owns no memory.
    #[inline(always)]
    pub(crate) fn discard(self) {
        if !self.owns_memory() {
            std::mem::forget(self);
        }
    }

    #[inline(always)]
    pub(crate) fn assign(&mut self, value: RuleValue) {
        std::mem::replace(self, value).discard();
    }

    /// The type that this is, or that this value of `function` has.
    #[inline]
    pub fn get_type(&self, function: &Function) -> Result<Type, String> {
        match self {
            RuleValue::Type(ty) => Ok(*ty),
            RuleValue::Value(value) => Ok(function.ty(*value)),
            _ => self.report_mismatch("a type or a value of the program"),
        }
    }

    /// The empty list, which is the value of what has none.
    pub fn unit() -> RuleValue {
        RuleValue::List(Arc::default())
    }

    /// One item as itself, and any other number as a list.
    pub(crate) fn one_or_list(mut items: impl ExactSizeIterator<Item = RuleValue>) -> RuleValue {
        if items.len() == 1 { items.next().unwrap_or(RuleValue::Poison) } else { items.collect() }
    }

    /// The error for a value that is not `expected`.
    #[cold]
    pub fn report_mismatch<T>(&self, expected: &str) -> Result<T, String> {
        Err(format!("expected {expected}, but this is {}", self.describe()))
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            RuleValue::Int(_) | RuleValue::Big(_) | RuleValue::Float(_) => format!("the number {self}"),
            RuleValue::Symbolic(_) => self.to_string(),
            RuleValue::Scalable(_) => format!("the scalable count `{self}`"),
            RuleValue::Type(_) => format!("the type `{self}`"),
            RuleValue::Value(value) if value.as_const().is_none() => "a value of the program".into(),
            RuleValue::List(items) if items.is_empty() => "nothing".into(),
            RuleValue::List(items) => format!("a list of {}", items.len()),
            _ => format!("`{self}`"),
        }
    }

    /// Converts a Boolean or a constant `i1`.
    #[inline(always)]
    pub fn to_bool(&self) -> Result<bool, String> {
        if let RuleValue::Bool(value) = self { Ok(*value) } else { self.convert_constant_to_bool() }
    }

    #[cold]
    fn convert_constant_to_bool(&self) -> Result<bool, String> {
        match self {
            RuleValue::Value(value) => {
                match value.as_const().filter(|constant| constant.ty() == Type::bool() && constant.bits().is_some()) {
                    Some(constant) => Ok(constant.is_ones()),
                    None if let Some(Some(is_true)) = with_executor(|executor| executor.evaluate_condition(*value)) => {
                        Ok(is_true)
                    }
                    None => self.report_mismatch("a condition that is known when the rule is applied"),
                }
            }
            _ => self.report_mismatch("`true` or `false`"),
        }
    }

    /// Whether it is an integer.
    pub fn is_number(&self) -> bool {
        matches!(self, RuleValue::Int(_) | RuleValue::Big(_) | RuleValue::Symbolic(_))
    }

    pub(crate) fn as_value(&self) -> Option<Value> {
        if let RuleValue::Value(value) = self { Some(*value) } else { None }
    }

    /// The integer.
    pub fn number(&self) -> Result<BigInt, String> {
        match self {
            RuleValue::Int(value) => Ok((*value).into()),
            RuleValue::Big(value) => Ok(BigInt::clone(value)),
            RuleValue::Symbolic(id) if let Some(value) = with_executor(|executor| executor.concretize(*id)) => value,
            _ => self.report_mismatch("an integer"),
        }
    }

    /// The integer, which must fit `T`.
    #[inline]
    pub fn to_integer<T: TryFrom<i128>>(&self) -> Result<T, String> {
        let value = if let RuleValue::Int(value) = *self { Some(value.into()) } else { self.number()?.to_i128() };
        value.and_then(|value| value.try_into().ok()).ok_or_else(|| format!("the number {self} is out of range here"))
    }

    /// The lane count.
    pub fn lanes(&self) -> Result<ElementCount, String> {
        if let RuleValue::Scalable(min) = *self {
            Ok(ElementCount { min, scalable: true })
        } else {
            self.to_integer().map(ElementCount::fixed)
        }
    }

    /// The type.
    pub fn ty(&self) -> Result<Type, String> {
        if let RuleValue::Type(ty) = self { Ok(*ty) } else { self.report_mismatch("a type") }
    }

    /// The types in the list, or this one type.
    pub fn to_types(&self) -> Result<Types, String> {
        self.spread().iter().map(RuleValue::ty).collect()
    }

    /// The value of the program.
    #[inline]
    pub fn value(&self) -> Result<Value, String> {
        self.as_value().map_or_else(|| self.report_mismatch("a value of the program"), Ok)
    }

    /// The op of `function` that this is, or whose result or region it is.
    pub fn to_op(&self, function: &Function) -> Result<Op, String> {
        let op = match *self {
            RuleValue::Operation(op) => Some(op),
            RuleValue::Value(value) => function.defining_op(value),
            RuleValue::Region(block) => function.owner(block),
            _ => None,
        };
        op.filter(|&op| function.block_of(op).is_some())
            .map_or_else(|| self.report_mismatch("an op of the program"), Ok)
    }

    /// The items of the list.
    pub fn items(&self) -> Result<&[RuleValue], String> {
        if let RuleValue::List(items) = self { Ok(items) } else { self.report_mismatch("a list") }
    }

    /// The items of a list; anything else is its own one item.
    pub(crate) fn spread(&self) -> &[RuleValue] {
        if let RuleValue::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// Whether this is a set of metadata kinds that includes `key`.
    pub(crate) fn selects_metadata(&self, key: Symbol) -> bool {
        let RuleValue::Metadata(keys) = self else { return false };
        keys.as_ref().map_or_else(|| key.as_str().starts_with('!'), |keys| keys.contains(&key))
    }

    /// Whether this literal denotes `constant`.
    pub fn denotes_constant(&self, constant: Const) -> bool {
        match *self {
            RuleValue::Int(number @ 0..) if constant.ty().element().is(TypeClasses::INT) => {
                constant.to_u64() == Some(number as u64)
            }
            _ => self.to_constant(constant.ty()) == Ok(constant),
        }
    }

    /// The constant of type `ty` that this literal, or list of literals, denotes.
    pub fn to_constant(&self, ty: Type) -> Result<Const, String> {
        let (lane, bits) = (ty.element(), ty.lane_bits().unwrap_or(0));
        let constant = match self {
            RuleValue::Poison => Some(Const::poison(ty)),
            RuleValue::Bool(value) if lane == Type::bool() => Some(Const::int(ty, u8::from(*value))),
            RuleValue::Int(_) | RuleValue::Big(_) => match self.number()? {
                value if lane.is(TypeClasses::INT | TypeClasses::INDEX) => {
                    Const::fits(&value, bits).then(|| Const::int(ty, value))
                }
                value if lane.is(TypeClasses::PTR) => (value.bits() == 0).then(|| Const::zero(ty)),
                value => value.to_f64().and_then(|value| Const::float(ty, value)),
            },
            RuleValue::Float(value) => Const::float(ty, *value),
            RuleValue::Value(value) if let Some(constant) = value.as_const() => match constant.ty() {
                given if given == ty => Some(constant),
                given => (given == lane).then(|| Const::splat(ty, constant)),
            },
            RuleValue::Value(_) | RuleValue::Symbolic(_) => {
                with_executor(|executor| executor.convert_to_constant(self, ty)).flatten()
            }
            RuleValue::List(lanes) if ty.lanes() == Some(ElementCount::fixed(lanes.len() as u32)) => {
                Some(Const::vector(ty, lanes.iter().map(|item| item.to_constant(lane)).collect::<Result<_, _>>()?))
            }
            _ => None,
        };
        constant.ok_or_else(|| format!("{} cannot be a `{ty}`", self.describe()))
    }
}

impl fmt::Display for RuleValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            RuleValue::Bool(value) => write!(f, "{value}"),
            RuleValue::Int(value) => write!(f, "{value}"),
            RuleValue::Big(value) => write!(f, "{value}"),
            RuleValue::Symbolic(_) => f.write_str("a number that depends on the constants"),
            RuleValue::Float(value) => write!(f, "{value:?}"),
            RuleValue::Scalable(min) => write!(f, "vscale x {min}"),
            RuleValue::Symbol(word) => write!(f, "\"{word}\""),
            RuleValue::Type(ty) => write!(f, "{ty}"),
            RuleValue::Value(value) => match value.as_const() {
                Some(constant) => write!(f, "{constant}"),
                None => f.write_str("a value"),
            },
            RuleValue::Poison => f.write_str("poison"),
            RuleValue::List(items) => write!(f, "[{}]", commas(items.iter())),
            RuleValue::Flags(flags) => write!(f, "{{{}}}", commas(flags.words())),
            RuleValue::Properties(descriptor) => write!(f, "{descriptor}"),
            RuleValue::Metadata(_) => f.write_str("metadata"),
            RuleValue::Opcode(opcode) => write!(f, "{opcode}"),
            RuleValue::Closure(_) => f.write_str("a lambda"),
            RuleValue::Option(None) => f.write_str("None"),
            RuleValue::Option(Some(payload)) => write!(f, "Some({payload})"),
            RuleValue::Record(name, fields) if fields.is_empty() => write!(f, "{name}"),
            RuleValue::Record(name, fields) => write!(f, "{name}({})", commas(fields.iter())),
            RuleValue::Region(_) => f.write_str("a region"),
            RuleValue::Block(_) => f.write_str("a block"),
            RuleValue::Operation(_) => f.write_str("an op of the program"),
        }
    }
}
