//! Conversions between Rust types and rule values, which give native functions their signatures.

use std::sync::Arc;

use lanefold_ir::{Block, ElementCount, Flags, Function, Op, Opcode, Symbol, Type, Value};
use num_bigint::BigInt;

use crate::runtime::Arguments;
use crate::{ConstructorDef, Kind, RuleType, RuleValue};

/// A Rust type that a native function can take.
pub trait FromRuleValue: Sized {
    /// Whether it takes all the remaining arguments.
    const IS_VARIADIC: bool = false;

    /// The type of the arguments that it accepts.
    fn get_parameter_type() -> RuleType;

    /// Converts `value`, whose ops and values belong to `function`.
    fn from_rule_value(value: &RuleValue, function: &Function) -> Result<Self, String>;

    #[doc(hidden)]
    #[inline(always)]
    fn extract(arguments: &Arguments, index: usize, function: &Function) -> Result<Self, String> {
        Self::from_rule_value(arguments.get(index), function)
    }
}

/// A Rust type that a native function can return.
pub trait IntoRuleValue {
    /// Its type in rules.
    fn get_rule_type() -> RuleType;

    /// Converts it.
    fn into_rule_value(self) -> RuleValue;
}

/// A record or an enum that [`rule_types!`](crate::rule_types) has declared.
pub trait DeclaredType {
    /// The record, or the variants of the enum.
    fn get_constructors() -> Vec<ConstructorDef>;
}

/// A type, or a value that stands for its type.
#[derive(Clone, Copy, Debug)]
pub struct TypeOf(pub Type);

/// A region of the matched op, as its block.
#[derive(Clone, Copy, Debug)]
pub struct RegionBlock(pub Block);

/// Kinds of metadata; `None` for all.
pub(crate) struct MetadataKinds(pub Option<Arc<[Symbol]>>);

/// A list whose items are not converted.
pub(crate) struct AnyList(pub Arc<[RuleValue]>);

/// An integer of any width, which is not converted.
pub(crate) struct AnyInt(pub RuleValue);

/// The remaining arguments of a call.
#[derive(Clone, Debug)]
pub struct Variadic<T>(pub Vec<T>);

macro_rules! parameter_types {
    ($($ty:ty: [$($kind:expr),+], |$value:ident, $function:ident| $conversion:expr;)*) => {$(
        impl FromRuleValue for $ty {
            fn get_parameter_type() -> RuleType {
                RuleType::from_iter([$($kind),+])
            }

            #[inline(always)]
            fn from_rule_value($value: &RuleValue, $function: &Function) -> Result<Self, String> {
                $conversion
            }
        }
    )*};
}

parameter_types! {
    RuleValue: [Kind::Any], |value, _function| Ok(value.clone());
    bool: [Kind::Bool(None)], |value, _function| value.to_bool();
    i64: [Kind::Int], |value, _function| value.to_integer();
    u32: [Kind::Int], |value, _function| value.to_integer();
    u64: [Kind::Int], |value, _function| value.to_integer();
    usize: [Kind::Int], |value, _function| value.to_integer();
    BigInt: [Kind::Int], |value, _function| value.number();
    ElementCount: [Kind::Int, Kind::Scalable], |value, _function| value.lanes();
    Type: [Kind::TYPE], |value, _function| value.ty();
    TypeOf: [Kind::TYPE, Kind::VALUE], |value, function| value.get_type(function).map(TypeOf);
    Value: [Kind::VALUE], |value, _function| value.value();
    Op: [Kind::Op, Kind::VALUE, Kind::Region], |value, function| value.to_op(function);
    Symbol: [Kind::String], |value, _function| match value {
        RuleValue::Symbol(text) => Ok(*text),
        _ => value.report_mismatch("a string"),
    };
    Flags: [Kind::Flags], |value, _function| match value {
        RuleValue::Flags(flags) => Ok(*flags),
        _ => value.report_mismatch("flags"),
    };
    Opcode: [Kind::Opcode(None)], |value, _function| match value {
        RuleValue::Opcode(opcode) => Ok(*opcode),
        _ => value.report_mismatch("an op, such as `vp.op`"),
    };
    RegionBlock: [Kind::Region], |value, _function| match value {
        RuleValue::Region(block) => Ok(RegionBlock(*block)),
        _ => value.report_mismatch("a region"),
    };
    AnyInt: [Kind::Int], |value, _function| if value.is_number() { Ok(AnyInt(value.clone())) } else { value.report_mismatch("an integer") };
    AnyList: [Kind::List(Kind::Any.into())], |value, _function| match value {
        RuleValue::List(items) => Ok(AnyList(items.clone())),
        _ => value.report_mismatch("a list"),
    };
}

impl<T: FromRuleValue> FromRuleValue for Vec<T> {
    fn get_parameter_type() -> RuleType {
        Kind::List(T::get_parameter_type()).into()
    }

    fn from_rule_value(value: &RuleValue, function: &Function) -> Result<Self, String> {
        value.items()?.iter().map(|item| T::from_rule_value(item, function)).collect()
    }
}

impl<T: FromRuleValue> FromRuleValue for Variadic<T> {
    const IS_VARIADIC: bool = true;

    fn get_parameter_type() -> RuleType {
        T::get_parameter_type()
    }

    fn from_rule_value(value: &RuleValue, function: &Function) -> Result<Self, String> {
        Vec::from_rule_value(value, function).map(Variadic)
    }

    fn extract(arguments: &Arguments, first_index: usize, function: &Function) -> Result<Self, String> {
        (first_index..arguments.len())
            .map(|index| T::extract(arguments, index, function))
            .collect::<Result<_, _>>()
            .map(Variadic)
    }
}

macro_rules! result_types {
    ($($ty:ty: $rule_type:expr, $conversion:expr;)*) => {$(
        impl IntoRuleValue for $ty {
            fn get_rule_type() -> RuleType {
                $rule_type.into()
            }

            #[inline(always)]
            fn into_rule_value(self) -> RuleValue {
                ($conversion)(self)
            }
        }
    )*};
}

result_types! {
    RuleValue: Kind::Any, std::convert::identity;
    bool: Kind::Bool(None), RuleValue::Bool;
    i64: Kind::Int, RuleValue::Int;
    u32: Kind::Int, RuleValue::int;
    u64: Kind::Int, RuleValue::int;
    usize: Kind::Int, RuleValue::int;
    i128: Kind::Int, RuleValue::int;
    BigInt: Kind::Int, RuleValue::int;
    AnyInt: Kind::Int, |number: AnyInt| number.0;
    ElementCount: RuleType::lanes(), RuleValue::from;
    Type: Kind::TYPE, RuleValue::Type;
    Value: Kind::VALUE, RuleValue::Value;
    Op: Kind::Op, RuleValue::Operation;
    RegionBlock: Kind::Region, |region: RegionBlock| RuleValue::Region(region.0);
    Opcode: Kind::Opcode(None), RuleValue::Opcode;
    Flags: Kind::Flags, RuleValue::Flags;
    Symbol: Kind::String, RuleValue::Symbol;
    MetadataKinds: Kind::Metadata, |kinds: MetadataKinds| RuleValue::Metadata(kinds.0);
}

impl<T: IntoRuleValue> IntoRuleValue for Vec<T> {
    fn get_rule_type() -> RuleType {
        Kind::List(T::get_rule_type()).into()
    }

    fn into_rule_value(self) -> RuleValue {
        if self.is_empty() { RuleValue::unit() } else { self.into_iter().map(T::into_rule_value).collect() }
    }
}

impl<T: IntoRuleValue> IntoRuleValue for Option<T> {
    fn get_rule_type() -> RuleType {
        Kind::Option(T::get_rule_type()).into()
    }

    fn into_rule_value(self) -> RuleValue {
        RuleValue::Option(self.map(|payload| Arc::new(payload.into_rule_value())))
    }
}

impl<T: IntoRuleValue> IntoRuleValue for Box<T> {
    fn get_rule_type() -> RuleType {
        T::get_rule_type()
    }

    fn into_rule_value(self) -> RuleValue {
        (*self).into_rule_value()
    }
}

impl<A: IntoRuleValue, B: IntoRuleValue> IntoRuleValue for (A, B) {
    fn get_rule_type() -> RuleType {
        RuleType::tuple([A::get_rule_type(), B::get_rule_type()])
    }

    fn into_rule_value(self) -> RuleValue {
        RuleValue::List(Arc::new([self.0.into_rule_value(), self.1.into_rule_value()]))
    }
}

/// Declares Rust structs and enums that native functions can return as records and enums. Make each visible to rules with
/// [`Library::add_type`](crate::Library::add_type). The fields of a variant are named in Rust, and positional in rules.
#[macro_export]
macro_rules! rule_types {
    (@value $constructor:expr, $($field:expr),*) => {{
        static NAME: std::sync::LazyLock<$crate::Symbol> = std::sync::LazyLock::new(|| $crate::Symbol::new($constructor));
        $crate::RuleValue::Record(*NAME, std::sync::Arc::new([$($crate::IntoRuleValue::into_rule_value($field)),*]))
    }};
    (@constructor $constructor:expr, $name:ident, [$($field:ident),*], $($ty:ty),*) => {
        $crate::ConstructorDef {
            name: $crate::Symbol::new($constructor),
            type_name: $crate::Symbol::new(stringify!($name)),
            field_names: vec![$(stringify!($field)),*],
            field_types: vec![$(<$ty as $crate::IntoRuleValue>::get_rule_type()),*],
            location: None,
        }
    };
    (@implement $name:ident, $constructors:expr, |$value:ident| $conversion:expr) => {
        impl $crate::DeclaredType for $name {
            fn get_constructors() -> Vec<$crate::ConstructorDef> {
                $constructors
            }
        }

        impl $crate::IntoRuleValue for $name {
            fn get_rule_type() -> $crate::RuleType {
                $crate::Kind::Named($crate::Symbol::new(stringify!($name))).into()
            }

            fn into_rule_value(self) -> $crate::RuleValue {
                let $value = self;
                $conversion
            }
        }
    };
    () => {};
    ($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $ty:ty),* $(,)? } $($rest:tt)*) => {
        $(#[$meta])*
        struct $name { $($(#[$field_meta])* $field: $ty),* }
        $crate::rule_types!(@implement $name,
            vec![$crate::rule_types!(@constructor stringify!($name), $name, [$($field),*], $($ty),*)],
            |record| $crate::rule_types!(@value stringify!($name), $(record.$field),*));
        $crate::rule_types!($($rest)*);
    };
    ($(#[$meta:meta])* enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident $({ $($field:ident: $ty:ty),* })?),* $(,)?
    } $($rest:tt)*) => {
        $(#[$meta])*
        enum $name { $($(#[$variant_meta])* $variant $({ $($field: $ty),* })?),* }
        $crate::rule_types!(@implement $name,
            vec![$($crate::rule_types!(@constructor concat!(stringify!($name), ".", stringify!($variant)), $name, [], $($($ty),*)?)),*],
            |variant| match variant {$(
                $name::$variant $({ $($field),* })? =>
                    $crate::rule_types!(@value concat!(stringify!($name), ".", stringify!($variant)), $($($field),*)?),
            )*});
        $crate::rule_types!($($rest)*);
    };
}
