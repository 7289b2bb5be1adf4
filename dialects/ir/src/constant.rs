//! Interned constants. They are values with no defining op.

use std::cell::RefCell;
use std::fmt;
use std::num::NonZeroU32;

use hashbrown::HashMap;
use num_bigint::{BigInt, BigUint, Sign};
use num_traits::{One, ToPrimitive, Zero};

use crate::intern::interned;
use crate::{OperandKind, Type, TypeClasses, TypeKind};

/// The canonical value of a constant: a vector of equal lanes is a `Splat`, and an all-poison vector is `Poison`.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum ConstKind {
    /// The bits of an integer or float, or zero for a null pointer.
    Bits(BigUint),
    /// Poison.
    Poison,
    /// LLVM's `undef`.
    Undef,
    /// A vector with this constant in every lane.
    Splat(Const),
    /// A fixed-length vector that is not a splat.
    Elements(Box<[Const]>),
    /// A constant of a foreign format, such as a global's address, in that format's syntax.
    Foreign(Box<str>),
}

/// An interned, typed constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Const(pub(crate) NonZeroU32);
interned!(Const, Entry, |entry: &Entry| Box::new(entry.clone()));

/// An interned constant, with its operand kind and `u64` value precomputed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    ty: Type,
    kind: ConstKind,
    class: OperandKind,
    u64_value: Option<u64>,
}

thread_local! {
    /// A per-thread cache of the constants whose lanes have at most 64 bits.
    static U64_CONSTANTS: RefCell<HashMap<(Type, u64), Const>> = RefCell::default();
}

impl Const {
    fn new(ty: Type, kind: ConstKind) -> Const {
        let (class, u64_value) = match &kind {
            ConstKind::Bits(bits) if bits.is_zero() => (OperandKind::Zero, Some(0)),
            ConstKind::Bits(bits) => {
                let is_ones = matches!(*ty.kind(), TypeKind::Int(width) if bits.count_ones() == u64::from(width));
                (if is_ones { OperandKind::Ones } else { OperandKind::Constant }, bits.to_u64())
            }
            ConstKind::Splat(lane) => match lane.class() {
                OperandKind::Constant => (OperandKind::ConstantSplat, lane.to_u64()),
                OperandKind::Other => (OperandKind::Splat, None),
                class => (class, lane.to_u64()),
            },
            ConstKind::Elements(lanes) if !lanes.iter().all(|lane| lane.is_known()) => (OperandKind::Other, None),
            ConstKind::Foreign(_) => (OperandKind::Other, None),
            ConstKind::Elements(_) | ConstKind::Poison | ConstKind::Undef => (OperandKind::Constant, None),
        };
        Const::intern(&Entry { ty, kind, class, u64_value })
    }

    /// Returns the scalar or splat of type `ty` with the bit pattern `bits`, which must fit the element type.
    pub fn from_bits(ty: Type, bits: impl Into<BigUint>) -> Const {
        let bits = bits.into();
        match bits.to_u64() {
            Some(u64_value) => Const::from_u64(ty, u64_value),
            None => Const::from_biguint(ty, bits),
        }
    }

    fn from_u64(ty: Type, bits: u64) -> Const {
        U64_CONSTANTS
            .with_borrow_mut(|cache| *cache.entry((ty, bits)).or_insert_with(|| Const::from_biguint(ty, bits.into())))
    }

    #[inline(never)]
    fn from_biguint(ty: Type, bits: BigUint) -> Const {
        let lane = Const::new(ty.element(), ConstKind::Bits(bits));
        if ty.is(TypeClasses::VECTOR) { Const::splat(ty, lane) } else { lane }
    }

    /// Returns the integer `value` truncated to the element width of `ty`, splatted if `ty` is a vector.
    pub fn int(ty: Type, value: impl Into<BigInt>) -> Const {
        let (value, width) = (value.into(), u64::from(ty.lane_bits().unwrap_or(0)));
        if let (Some(u64_value), 1..=64) = (value.to_i64(), width) {
            return Const::from_u64(ty, u64_value as u64 & u64::MAX >> (64 - width));
        }
        let fits = value.sign() != Sign::Minus && value.bits() <= width;
        Const::from_bits(ty, if fits { value } else { value & ((BigInt::one() << width) - 1) }.into_parts().1)
    }

    /// `true` or `false`.
    pub fn bool(value: bool) -> Const {
        Const::from_bits(Type::bool(), u8::from(value))
    }

    /// Returns `value` rounded to the element type of `ty`, splatted if `ty` is a vector; `None` if that is not a float
    /// type.
    pub fn float(ty: Type, value: f64) -> Option<Const> {
        let TypeKind::Float(kind) = ty.element().kind() else { return None };
        Some(Const::from_bits(ty, kind.encode(value).0))
    }

    /// Returns the null value of `ty`.
    pub fn zero(ty: Type) -> Const {
        Const::from_bits(ty, 0u8)
    }

    /// Poison of any type.
    pub fn poison(ty: Type) -> Const {
        Const::new(ty, ConstKind::Poison)
    }

    /// LLVM's `undef` of any type.
    pub fn undef(ty: Type) -> Const {
        Const::new(ty, ConstKind::Undef)
    }

    /// Returns an opaque constant of type `ty` that keeps the foreign syntax `text`.
    pub fn foreign(ty: Type, text: &str) -> Const {
        Const::new(ty, ConstKind::Foreign(text.into()))
    }

    /// Returns the vector of type `ty` that splats `lane`.
    pub fn splat(ty: Type, lane: Const) -> Const {
        match lane.kind() {
            kind @ (ConstKind::Poison | ConstKind::Undef) => Const::new(ty, kind.clone()),
            _ => Const::new(ty, ConstKind::Splat(lane)),
        }
    }

    /// Returns the fixed-length vector of type `ty` with the elements `lanes`.
    pub fn vector(ty: Type, lanes: Vec<Const>) -> Const {
        match lanes.split_first() {
            Some((&first, rest)) if rest.iter().all(|&lane| lane == first) => Const::splat(ty, first),
            _ => Const::new(ty, ConstKind::Elements(lanes.into())),
        }
    }

    /// The constant's type.
    #[inline]
    pub fn ty(self) -> Type {
        self.data().ty
    }

    /// The constant's value.
    #[inline]
    pub fn kind(self) -> &'static ConstKind {
        &self.data().kind
    }

    /// Returns the operand kind, for legality queries.
    #[inline]
    pub fn class(self) -> OperandKind {
        self.data().class
    }

    /// Returns the splat value of a vector, or a scalar itself.
    pub fn uniform(self) -> Option<Const> {
        match self.kind() {
            ConstKind::Elements(_) => None,
            _ if self.ty().is(TypeClasses::VECTOR) => self.lane(0),
            _ => Some(self),
        }
    }

    /// Returns lane `index` of a vector, or `None` if the vector is foreign.
    pub fn lane(self, index: usize) -> Option<Const> {
        match self.kind() {
            ConstKind::Splat(lane) => Some(*lane),
            ConstKind::Elements(lanes) => lanes.get(index).copied(),
            kind @ (ConstKind::Poison | ConstKind::Undef) => Some(Const::new(self.ty().element(), kind.clone())),
            ConstKind::Bits(_) | ConstKind::Foreign(_) => None,
        }
    }

    /// The bits of a scalar, or of each lane of a splat.
    pub fn bits(self) -> Option<&'static BigUint> {
        match self.kind() {
            ConstKind::Bits(bits) => Some(bits),
            ConstKind::Splat(lane) => lane.bits(),
            _ => None,
        }
    }

    /// Like [`Const::bits`], interpreted as a two's complement integer.
    pub fn signed(self) -> Option<BigInt> {
        let (bits, width) = (self.bits()?, u64::from(self.ty().lane_bits()?));
        let value = BigInt::from(bits.clone());
        Some(if bits.bits() == width { value - (BigInt::one() << width) } else { value })
    }

    /// Like [`Const::bits`], if the value fits in a `u64`.
    #[inline]
    pub fn to_u64(self) -> Option<u64> {
        self.data().u64_value
    }

    /// Whether every bit is clear.
    pub fn is_zero(self) -> bool {
        self.class() == OperandKind::Zero
    }

    /// Whether this is an integer, or a vector of them, with every bit set.
    pub fn is_ones(self) -> bool {
        self.class() == OperandKind::Ones
    }

    /// Whether no part of the constant is foreign.
    pub fn is_known(self) -> bool {
        self.class().is_constant()
    }

    /// Formats the constant as a `.lf` literal, without its type.
    pub fn literal(self) -> impl fmt::Display {
        Literal(self)
    }
}

struct Literal(Const);

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0.kind(), self.0.ty().kind()) {
            (ConstKind::Bits(bits), TypeKind::Int(1)) => write!(f, "{}", bits.is_one()),
            (ConstKind::Bits(_), TypeKind::Int(_) | TypeKind::Index) => {
                write!(f, "{}", self.0.signed().unwrap_or_default())
            }
            (ConstKind::Bits(bits), TypeKind::Float(kind)) => match bits.to_u128().and_then(|bits| kind.decode(bits)) {
                Some(value) if value.is_nan() => write!(f, "{bits:#x}"),
                Some(value) if kind.bits() <= 32 => write!(f, "{:?}", value as f32),
                Some(value) if kind.bits() == 64 => write!(f, "{value:?}"),
                _ => write!(f, "{bits:#x}"),
            },
            (ConstKind::Bits(_), _) => f.write_str("null"),
            (ConstKind::Poison, _) => f.write_str("poison"),
            (ConstKind::Undef, _) => f.write_str("undef"),
            (ConstKind::Splat(lane), _) => write!(f, "splat({})", lane.literal()),
            (ConstKind::Elements(lanes), _) => {
                write!(f, "[{}]", crate::text::commas(lanes.iter().map(|c| c.literal())))
            }
            (ConstKind::Foreign(text), _) => write!(f, "{}", crate::text::Raw(text)),
        }
    }
}

impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty(), self.literal())
    }
}

impl fmt::Debug for Const {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
