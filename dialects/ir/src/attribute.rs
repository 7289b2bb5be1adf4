//! Attributes: of ops, and as the parameters of types.

use std::fmt;
use std::num::NonZeroU32;

use crate::intern::interned;
use crate::text::{commas, quote_string};
use crate::{Declaration, Symbol, Type};

/// The value of an attribute.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Attr {
    /// An integer.
    Int(i64),
    /// An integer array, such as a shuffle mask.
    Ints(Box<[i64]>),
    /// A type.
    Type(Type),
    /// An enum keyword, such as a comparison predicate.
    Word(Symbol),
    /// The bits of an `f64`.
    Float(u64),
    /// A Boolean.
    Bool(bool),
    /// A string.
    String(Symbol),
    /// A reference to a function or a global, by its name as it follows `@`.
    Symbol(Symbol),
    /// A list of attributes.
    Array(Attrs),
    /// A structured attribute, such as dense elements or a declared one: the name of its constructor, and its fields.
    Record(Symbol, Attrs),
    /// In a proof, an integer that is a term: its index in [`Symbols`](crate::semantics::Symbols).
    SymbolicInt(u32),
    /// In a proof, an array of such integers.
    SymbolicInts(Box<[u32]>),
}

impl Attr {
    /// Returns the record with the constructor `name`.
    pub fn from_fields(name: &str, fields: &[Attr]) -> Attr {
        Attr::Record(Symbol::new(name), Attrs::new(fields))
    }

    /// Returns the array of `types`.
    pub fn from_types(types: &[Type]) -> Attr {
        Attr::Array(Attrs::new(&Vec::from_iter(types.iter().copied().map(Attr::Type))))
    }

    /// Returns the items of an array or the fields of a record, or an empty slice for any other variant.
    pub fn children(&self) -> &'static [Attr] {
        if let Attr::Array(items) | Attr::Record(_, items) = self { items.values() } else { &[] }
    }

    /// Returns the name in an [`Attr::Symbol`].
    pub fn symbol(&self) -> Option<Symbol> {
        if let Attr::Symbol(name) = self { Some(*name) } else { None }
    }

    /// Returns the value of an [`Attr::Int`].
    pub fn int(&self) -> Option<i64> {
        if let Attr::Int(value) = self { Some(*value) } else { None }
    }

    /// Returns the elements of an [`Attr::Ints`], or an empty slice for any other variant.
    pub fn ints(&self) -> &[i64] {
        if let Attr::Ints(values) = self { values } else { &[] }
    }

    /// Returns the length of an integer array, or 0 for any other variant.
    pub fn array_length(&self) -> usize {
        if let Attr::SymbolicInts(indices) = self { indices.len() } else { self.ints().len() }
    }

    /// Returns the type of an [`Attr::Type`].
    pub fn ty(&self) -> Option<Type> {
        if let Attr::Type(ty) = self { Some(*ty) } else { None }
    }

    /// Returns the keyword of an [`Attr::Word`], or an empty string for any other variant.
    pub fn word(&self) -> &'static str {
        if let Attr::Word(word) = self { word.as_str() } else { "" }
    }
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Attr::Int(value) => write!(f, "{value}"),
            Attr::Ints(values) => write!(f, "{values:?}"),
            Attr::Type(ty) => write!(f, "{ty}"),
            Attr::Word(word) => write!(f, "{word}"),
            Attr::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Attr::Bool(value) => write!(f, "{value}"),
            Attr::String(text) => f.write_str(&quote_string(text.as_str())),
            Attr::Symbol(name) => write!(f, "@{name}"),
            Attr::Array(items) => write!(f, "[{}]", commas(items.values())),
            Attr::Record(name, fields) => write!(f, "#{name}<{}>", commas(fields.values())),
            Attr::SymbolicInt(index) => write!(f, "?{index}"),
            Attr::SymbolicInts(indices) => write!(f, "?{indices:?}"),
        }
    }
}

/// The type constraint of an attribute.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum AttrKind {
    /// Any integer.
    Int,
    /// An alignment in bytes: a power of two up to 2^32.
    Align,
    /// An integer array.
    Ints,
    /// A type.
    Type,
    /// One of these keywords; any keyword if the list is empty.
    Word(&'static [&'static str]),
    /// A float.
    Float,
    /// A Boolean.
    Bool,
    /// A string.
    String,
    /// A reference to a function or a global.
    Symbol,
    /// A list of types.
    Types,
    /// A list of any attributes.
    Array,
    /// A record of this declaration.
    Record(Declaration),
    /// Any attribute.
    Any,
}

#[derive(Clone, Copy)]
struct KeywordList(NonZeroU32);
interned!(KeywordList, [&'static str], |keywords: &[&'static str]| keywords.into());

impl AttrKind {
    /// Returns the enum attribute kind that allows `keywords`. The list is interned, so equal lists share storage.
    pub fn from_keywords(keywords: &[&'static str]) -> AttrKind {
        AttrKind::Word(KeywordList::intern(keywords).data())
    }

    /// Whether `value` satisfies this constraint.
    pub fn admits(self, value: &Attr) -> bool {
        match (self, value) {
            (AttrKind::Align, &Attr::Int(bytes)) => bytes.count_ones() == 1 && (1..=1 << 32).contains(&bytes),
            (AttrKind::Word(words), Attr::Word(word)) => words.is_empty() || words.contains(&word.as_str()),
            (AttrKind::Int, Attr::Int(_)) | (AttrKind::Ints, Attr::Ints(_)) | (AttrKind::Type, Attr::Type(_)) => true,
            (AttrKind::Int | AttrKind::Align, Attr::SymbolicInt(_)) | (AttrKind::Ints, Attr::SymbolicInts(_)) => true,
            (AttrKind::Float, Attr::Float(_)) | (AttrKind::Bool, Attr::Bool(_)) => true,
            (AttrKind::String, Attr::String(_)) | (AttrKind::Symbol, Attr::Symbol(_)) => true,
            (AttrKind::Array, Attr::Array(_)) | (AttrKind::Any, _) => true,
            (AttrKind::Types, Attr::Array(items)) => items.values().iter().all(|item| item.ty().is_some()),
            (AttrKind::Record(declaration), Attr::Record(name, fields)) => {
                *name == declaration.name() && declaration.check_parameters(fields.values()).is_ok()
            }
            _ => false,
        }
    }
}

impl fmt::Display for AttrKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            AttrKind::Int => f.write_str("a number"),
            AttrKind::Align => f.write_str("a power of two up to 2^32"),
            AttrKind::Ints => f.write_str("a list of numbers"),
            AttrKind::Type => f.write_str("a type"),
            AttrKind::Word([]) => f.write_str("a word"),
            AttrKind::Word(words) => write!(f, "one of {}", words.join(", ")),
            AttrKind::Float => f.write_str("a float"),
            AttrKind::Bool => f.write_str("`true` or `false`"),
            AttrKind::String => f.write_str("a string"),
            AttrKind::Symbol => f.write_str("a symbol"),
            AttrKind::Types => f.write_str("a list of types"),
            AttrKind::Array => f.write_str("a list of attributes"),
            AttrKind::Record(declaration) => write!(f, "a `{}`", declaration.name()),
            AttrKind::Any => f.write_str("an attribute"),
        }
    }
}

/// An attribute in an op's definition.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct AttrDef {
    /// The attribute's name.
    pub name: &'static str,
    /// The constraint on its value.
    pub kind: AttrKind,
    /// The default value, used if the attribute is omitted.
    pub default: Option<Attr>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct AttrList(NonZeroU32);
interned!(AttrList, [Attr], |values: &[Attr]| values.into());

/// An op's attribute values, interned, in the order of its definition.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Attrs(Option<AttrList>);

impl Attrs {
    /// Interns `values`.
    pub fn new(values: &[Attr]) -> Attrs {
        Attrs((!values.is_empty()).then(|| AttrList::intern(values)))
    }

    /// Returns the attribute values in definition order.
    #[inline]
    pub fn values(self) -> &'static [Attr] {
        self.0.map_or(&[], AttrList::data)
    }

    /// Returns the interner index, for hashing. It is not stable across runs.
    pub fn index(self) -> usize {
        self.0.map_or(0, AttrList::index)
    }
}

impl fmt::Debug for Attrs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.values().fmt(f)
    }
}
