//! Interned types.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::OnceLock;

use smallvec::SmallVec;

use crate::intern::interned;
use crate::{Attr, Attrs, Declaration, FloatKind, Symbol};

/// The lane count of a vector: `min`, times the run-time `vscale` if it is scalable.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct ElementCount {
    /// The minimum lane count, at `vscale` 1.
    pub min: u32,
    /// Whether the count is multiplied by `vscale`.
    pub scalable: bool,
}

impl ElementCount {
    /// Exactly `count` lanes.
    pub fn fixed(count: u32) -> ElementCount {
        ElementCount { min: count, scalable: false }
    }
}

/// The structure of a type.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum TypeKind {
    /// A signless integer of this many bits.
    Int(u32),
    /// A floating-point number.
    Float(FloatKind),
    /// A pointer into this address space.
    Ptr(u32),
    /// A vector of integers, floats or pointers.
    Vector(ElementCount, Type),
    /// An array of this length.
    Array(u64, Type),
    /// A struct with unnamed fields.
    Struct {
        /// The field types, in order.
        fields: Box<[Type]>,
        /// Whether the fields follow each other with no padding.
        packed: bool,
    },
    /// MLIR's `index`, which has 64 bits.
    Index,
    /// A type that a dialect declares, such as `modular.int<7>`, or a built-in type of MLIR, with its parameters.
    Declared(Declaration, Attrs),
    /// A type of a foreign format, in that format's syntax.
    Foreign(Symbol),
}

bitflags::bitflags! {
    /// A set of type classes.
    #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
    pub struct TypeClasses: u8 {
        /// Integers.
        const INT = 1;
        /// Floats.
        const FLOAT = 2;
        /// Pointers.
        const PTR = 4;
        /// Vectors.
        const VECTOR = 8;
        /// Every other type.
        const OTHER = 16;
        /// The type `index`.
        const INDEX = 32;
        /// The valid vector element types.
        const LANE = 7;
    }
}

/// An interned type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(NonZeroU32);
interned!(Type, TypeKind, |kind: &TypeKind| Box::new(kind.clone()));

/// A short list of types.
pub type Types = SmallVec<Type, 6>;

impl TypeKind {
    /// The width of an integer or a float.
    pub(crate) fn bits(&self) -> Option<u32> {
        match self {
            TypeKind::Int(bits) => Some(*bits),
            TypeKind::Float(kind) => Some(kind.bits()),
            TypeKind::Index => Some(64),
            _ => None,
        }
    }
}

impl Type {
    /// The maximum integer width, as in LLVM.
    pub const MAX_INT_BITS: u32 = 1 << 23;

    /// Interns the type `kind`.
    pub fn new(kind: &TypeKind) -> Type {
        Type::intern(kind)
    }

    /// The integer type of `bits` bits.
    pub fn int(bits: u32) -> Type {
        static COMMON: [OnceLock<Type>; 65] = [const { OnceLock::new() }; _];
        let new = || Type::new(&TypeKind::Int(bits));
        COMMON.get(bits as usize).map_or_else(new, |common| *common.get_or_init(new))
    }

    /// The integer type of one bit.
    pub fn bool() -> Type {
        Type::int(1)
    }

    /// The float type of this format.
    pub fn float(kind: FloatKind) -> Type {
        Type::new(&TypeKind::Float(kind))
    }

    /// The pointer type of this address space.
    pub fn ptr(address_space: u32) -> Type {
        Type::new(&TypeKind::Ptr(address_space))
    }

    /// The vector of `lanes` values of `element`.
    pub fn vector(lanes: ElementCount, element: Type) -> Type {
        Type::new(&TypeKind::Vector(lanes, element))
    }

    /// Returns the vector of `lanes` elements of type `element`, or an error if that type is invalid.
    pub fn checked_vector(lanes: ElementCount, element: Type) -> Result<Type, String> {
        if lanes.min == 0 {
            Err("a vector needs at least one lane".into())
        } else if !element.is(TypeClasses::LANE) && !matches!(element.kind(), TypeKind::Foreign(_)) {
            Err(format!("vector elements must be integers, floats or pointers, not `{element}`"))
        } else {
            Ok(Type::vector(lanes, element))
        }
    }

    /// Returns the non-packed struct type with the field types `fields`.
    pub fn record(fields: &[Type]) -> Type {
        Type::new(&TypeKind::Struct { fields: fields.into(), packed: false })
    }

    /// Parses a scalar type keyword, such as `i32`, `f64` or `ptr`.
    pub fn from_word(word: &str) -> Option<Type> {
        match word.strip_prefix('i').map(str::parse) {
            Some(Ok(bits @ 1..=Type::MAX_INT_BITS)) => Some(Type::int(bits)),
            _ if word == "ptr" => Some(Type::ptr(0)),
            _ => word.parse().ok().map(Type::float),
        }
    }

    /// The type's structure.
    #[inline]
    pub fn kind(self) -> &'static TypeKind {
        self.data()
    }

    /// Whether the type is in one of `classes`.
    #[inline]
    pub fn is(self, classes: TypeClasses) -> bool {
        classes.intersects(match self.kind() {
            TypeKind::Int(_) => TypeClasses::INT,
            TypeKind::Float(_) => TypeClasses::FLOAT,
            TypeKind::Ptr(_) => TypeClasses::PTR,
            TypeKind::Vector(..) => TypeClasses::VECTOR,
            TypeKind::Index => TypeClasses::INDEX,
            _ => TypeClasses::OTHER,
        })
    }

    /// The lane count, if this is a vector.
    #[inline]
    pub fn lanes(self) -> Option<ElementCount> {
        match self.kind() {
            TypeKind::Vector(lanes, _) => Some(*lanes),
            _ => None,
        }
    }

    /// Returns the element type of a vector, or any other type unchanged.
    #[inline]
    pub fn element(self) -> Type {
        match self.kind() {
            TypeKind::Vector(_, element) => *element,
            _ => self,
        }
    }

    /// Replaces the element type with `element`, and keeps the lane count.
    pub fn with_element(self, element: Type) -> Type {
        self.lanes().map_or(element, |lanes| Type::vector(lanes, element))
    }

    /// The width of an integer or float, or of each lane of a vector of them.
    #[inline]
    pub fn lane_bits(self) -> Option<u32> {
        self.element().kind().bits()
    }

    /// Whether the type is or contains a scalable vector.
    pub fn is_scalable(self) -> bool {
        match self.kind() {
            TypeKind::Vector(lanes, _) => lanes.scalable,
            TypeKind::Array(_, element) => element.is_scalable(),
            TypeKind::Struct { fields, .. } => fields.iter().any(|field| field.is_scalable()),
            _ => false,
        }
    }

    /// Whether a rule file or MLIR declares the type, so that it has no layout of its own in LLVM.
    pub fn is_declared(self) -> bool {
        matches!(self.kind(), TypeKind::Declared(..) | TypeKind::Index)
    }

    /// Returns the name and the parameters of a declared type.
    pub fn get_parameters(self) -> Option<(&'static str, &'static [Attr])> {
        let TypeKind::Declared(declaration, parameters) = self.kind() else { return None };
        Some((declaration.name().as_str(), parameters.values()))
    }

    /// Returns the dimensions and the element type of a ranked tensor, memref or multidimensional vector.
    pub fn get_shape(self) -> Option<(&'static [i64], Type)> {
        match self.get_parameters()? {
            ("tensor" | "memref" | "vector", [shape, element, ..]) => Some((shape.ints(), element.ty()?)),
            _ => None,
        }
    }

    /// Returns the offset and then the strides of a memref whose suffix is a `strided` layout. A dynamic one is `None`.
    pub fn get_strided_layout(self) -> Option<Vec<Option<i64>>> {
        let ("memref", [shape, _, Attr::String(suffix)]) = self.get_parameters()? else { return None };
        let text: String = suffix.as_str().split_whitespace().collect();
        let (strides, rest) = text.strip_prefix("strided<[")?.strip_suffix('>')?.split_once(']')?;
        let offset = if rest.is_empty() { "0" } else { rest.strip_prefix(",offset:")? };
        let parse_number = |text: &str| if text == "?" { Some(None) } else { text.parse().ok().map(Some) };
        let numbers: Vec<_> =
            [offset].into_iter().chain(strides.split_terminator(',')).map(parse_number).collect::<Option<_>>()?;
        (numbers.len() == shape.ints().len() + 1).then_some(numbers)
    }

    /// Returns the type of struct field or array element `index`.
    pub fn field(self, index: u64) -> Option<Type> {
        match self.kind() {
            TypeKind::Array(length, element) => (index < *length).then_some(*element),
            TypeKind::Struct { fields, .. } => fields.get(usize::try_from(index).ok()?).copied(),
            _ => None,
        }
    }
}

impl fmt::Display for ElementCount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.scalable { "vscale x " } else { "" }, self.min)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind() {
            TypeKind::Int(bits) => write!(f, "i{bits}"),
            TypeKind::Float(kind) => write!(f, "{kind}"),
            TypeKind::Ptr(0) => f.write_str("ptr"),
            TypeKind::Ptr(space) => write!(f, "ptr<{space}>"),
            TypeKind::Vector(lanes, element) => write!(f, "vector<{lanes} x {element}>"),
            TypeKind::Array(length, element) => write!(f, "array<{length} x {element}>"),
            TypeKind::Struct { fields, packed } => {
                write!(f, "{}<{}>", if *packed { "packed" } else { "struct" }, crate::text::commas(fields.iter()))
            }
            TypeKind::Index => f.write_str("index"),
            TypeKind::Declared(declaration, parameters) => match declaration.strip_defaults(parameters.values()) {
                [] => write!(f, "{}", declaration.name()),
                values => write!(f, "{}<{}>", declaration.name(), crate::text::commas(values)),
            },
            TypeKind::Foreign(text) => write!(f, "{}", crate::text::Raw(text.as_str())),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
