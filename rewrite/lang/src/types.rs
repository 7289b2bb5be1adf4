//! The static types of rule expressions.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use lanefold_ir::signature::{Element, TypePattern};
use lanefold_ir::text::commas;
use lanefold_ir::{Opcode, Symbol, Type, TypeClasses};

use crate::code::Lambda;

/// A type that is nested more deeply is widened to [`Kind::Any`], so that inference terminates.
const MAX_TYPE_DEPTH: usize = 8;

/// What is statically known about a type of the program.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct IrType {
    /// The classes that it may have if it is not a vector.
    pub(crate) scalars: u8,
    /// The classes that its lanes may have if it is a vector.
    pub(crate) vectors: u8,
    pub(crate) exact: Option<Type>,
}

impl IrType {
    /// Any type.
    pub const UNKNOWN: IrType = IrType::of_classes(TypeClasses::all());

    pub(crate) const fn of_classes(classes: TypeClasses) -> IrType {
        let vectors = if classes.contains(TypeClasses::VECTOR) { TypeClasses::LANE.bits() } else { 0 };
        IrType { scalars: classes.difference(TypeClasses::VECTOR).bits(), vectors, exact: None }
    }

    /// The scalars of `class`, and the vectors of them.
    pub(crate) fn of_element(class: TypeClasses) -> IrType {
        IrType::of_classes(class).join(IrType::of_classes(class).to_vector())
    }

    pub(crate) fn complement(self) -> IrType {
        IrType {
            scalars: IrType::UNKNOWN.scalars & !self.scalars,
            vectors: IrType::UNKNOWN.vectors & !self.vectors,
            exact: None,
        }
    }

    pub(crate) fn of_type(ty: Type) -> IrType {
        let class = TypeClasses::all().iter().find(|&class| ty.element().is(class)).unwrap_or(TypeClasses::OTHER);
        let element = IrType::of_classes(class);
        IrType { exact: Some(ty), ..if ty.is(TypeClasses::VECTOR) { element.to_vector() } else { element } }
    }

    /// The types that `pattern` admits.
    pub(crate) fn of_pattern(pattern: TypePattern) -> IrType {
        let element = match pattern.element {
            Element::Exact(ty) => IrType::of_type(ty),
            Element::Variable(_, classes) | Element::Any(classes) => IrType::of_classes(classes),
        };
        if pattern.lanes.is_some() { element.to_vector() } else { element }
    }

    /// The vectors whose lanes have this type.
    pub(crate) fn to_vector(self) -> IrType {
        IrType { scalars: 0, vectors: self.scalars & TypeClasses::LANE.bits(), exact: None }
    }

    pub(crate) fn get_element(self) -> IrType {
        IrType { scalars: self.scalars | self.vectors, vectors: 0, exact: self.exact.map(Type::element) }
    }

    /// The types that are in both; `None` if there is none.
    pub(crate) fn intersect(self, other: IrType) -> Option<IrType> {
        let (scalars, vectors) = (self.scalars & other.scalars, self.vectors & other.vectors);
        let is_consistent = self.exact.zip(other.exact).is_none_or(|(left, right)| left == right);
        (scalars | vectors != 0 && is_consistent).then_some(IrType {
            scalars,
            vectors,
            exact: self.exact.or(other.exact),
        })
    }

    pub(crate) fn join(self, other: IrType) -> IrType {
        let exact = self.exact.filter(|_| self.exact == other.exact);
        IrType { scalars: self.scalars | other.scalars, vectors: self.vectors | other.vectors, exact }
    }
}

impl fmt::Display for IrType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(ty) = self.exact {
            return write!(formatter, "{ty}");
        }
        let format_classes = |bits: u8| {
            TypeClasses::from_bits_truncate(bits)
                .iter_names()
                .map(|(name, _)| name.to_lowercase())
                .collect::<Vec<_>>()
                .join("|")
        };
        match (self.scalars, self.vectors) {
            (_, 0) => formatter.write_str(&format_classes(self.scalars)),
            (0, _) => write!(formatter, "vector of {}", format_classes(self.vectors)),
            _ => write!(formatter, "{}, or vector of {}", format_classes(self.scalars), format_classes(self.vectors)),
        }
    }
}

/// A lambda, with the types of the variables that it captures.
#[derive(Clone, Debug)]
pub struct ClosureType {
    pub(crate) lambda: Arc<Lambda>,
    pub(crate) captures: Arc<[RuleType]>,
}

impl PartialEq for ClosureType {
    fn eq(&self, other: &ClosureType) -> bool {
        Arc::ptr_eq(&self.lambda, &other.lambda) && self.captures == other.captures
    }
}

impl Eq for ClosureType {}

impl Hash for ClosureType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.lambda), &self.captures).hash(state);
    }
}

/// One alternative of a [`RuleType`].
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    /// Unknown until the rule is applied, like the result of an untyped fact.
    Any,
    /// A Boolean, with its value if the operand types determine it.
    Bool(Option<bool>),
    /// An integer, or a fixed lane count.
    Int,
    /// A float.
    Float,
    /// A scalable lane count.
    Scalable,
    /// A string.
    String,
    /// A set of flags.
    Flags,
    /// The flags and attributes of a matched op.
    Properties,
    /// Kinds of metadata.
    Metadata,
    /// The literal `poison`.
    Poison,
    /// A type of the program.
    Type(IrType),
    /// A value of the program.
    Value {
        /// Its type.
        ty: IrType,
        /// Whether nothing suggests that it is a constant, so that it is known only when the program runs.
        is_runtime: bool,
    },
    /// An op of the program.
    Op,
    /// A region of a matched op.
    Region,
    /// A block that a terminator branches to.
    Block,
    /// An opcode, with the candidates if they are known.
    Opcode(Option<Arc<[Opcode]>>),
    /// A list of a fixed length.
    Tuple(Arc<[RuleType]>),
    /// A list of any length.
    List(RuleType),
    /// `Some(x)` or `None`.
    Option(RuleType),
    /// A declared record or enum.
    Named(Symbol),
    /// A lambda.
    Closure(ClosureType),
}

impl Kind {
    /// A value about which nothing is known.
    pub const VALUE: Kind = Kind::Value { ty: IrType::UNKNOWN, is_runtime: false };
    /// A type about which nothing is known.
    pub const TYPE: Kind = Kind::Type(IrType::UNKNOWN);

    /// Whether it is a value of the program, or a literal that can become one.
    pub(crate) fn is_operand(&self) -> bool {
        matches!(self, Kind::Any | Kind::Value { .. } | Kind::Int | Kind::Float | Kind::Bool(_) | Kind::Poison)
    }

    pub(crate) fn is_sequence(&self) -> bool {
        matches!(self, Kind::Tuple(_) | Kind::List(_))
    }

    /// The least kind that covers both, if they are alternatives of one form.
    fn merge(&self, other: &Kind) -> Option<Kind> {
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Kind::Bool(_), Kind::Bool(_)) => Kind::Bool(None),
            (Kind::Type(left), Kind::Type(right)) => Kind::Type(left.join(*right)),
            (Kind::Value { ty: left, is_runtime: first }, Kind::Value { ty: right, is_runtime: second }) => {
                Kind::Value { ty: left.join(*right), is_runtime: *first && *second }
            }
            (Kind::Opcode(_), Kind::Opcode(None)) | (Kind::Opcode(None), Kind::Opcode(_)) => Kind::Opcode(None),
            (Kind::Opcode(Some(left)), Kind::Opcode(Some(right))) => {
                let added = right.iter().filter(|opcode| !left.contains(opcode));
                Kind::Opcode(Some(left.iter().chain(added).copied().collect()))
            }
            (Kind::Tuple(left), Kind::Tuple(right)) if left.len() == right.len() => {
                Kind::Tuple(left.iter().zip(right.iter()).map(|(left, right)| left.join(right)).collect())
            }
            (Kind::List(left), Kind::List(right)) => Kind::List(left.join(right)),
            (Kind::List(element), Kind::Tuple(items)) | (Kind::Tuple(items), Kind::List(element)) => {
                Kind::List(items.iter().fold(element.clone(), |joined, item| joined.join(item)))
            }
            (Kind::Option(left), Kind::Option(right)) => Kind::Option(left.join(right)),
            _ => return None,
        })
    }
}

/// The type of an expression: a union of kinds. It has several where the binding time is not known, as for a count that is
/// an `Int` or a `Value`, and none if the expression is never evaluated.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Default)]
pub struct RuleType(Arc<[Kind]>);

impl From<Kind> for RuleType {
    fn from(kind: Kind) -> RuleType {
        RuleType(Arc::new([kind]))
    }
}

impl FromIterator<Kind> for RuleType {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> RuleType {
        let mut members: Vec<Kind> = Vec::new();
        for mut kind in kinds {
            if kind == Kind::Any {
                return kind.into();
            }
            let mut insertion_index = members.len();
            while let Some((index, merged)) =
                members.iter().enumerate().find_map(|(index, it)| Some((index, it.merge(&kind)?)))
            {
                members.remove(index);
                (kind, insertion_index) = (merged, insertion_index.min(index));
            }
            members.insert(insertion_index, kind);
        }
        RuleType(members.into())
    }
}

impl RuleType {
    /// The type of a lane count, fixed or scalable.
    pub fn lanes() -> RuleType {
        RuleType::from_iter([Kind::Int, Kind::Scalable])
    }

    /// The type of a tuple with these items.
    pub fn tuple(items: impl IntoIterator<Item = RuleType>) -> RuleType {
        Kind::Tuple(items.into_iter().collect()).into()
    }

    /// The type that the name of a built-in type denotes.
    pub(crate) fn from_name(name: &str) -> Option<RuleType> {
        let kind = match name {
            "Bool" => Kind::Bool(None),
            "Int" => Kind::Int,
            "Float" => Kind::Float,
            "String" => Kind::String,
            "Lanes" => return Some(RuleType::lanes()),
            "Flags" => Kind::Flags,
            "Metadata" => Kind::Metadata,
            "Type" => Kind::TYPE,
            "Value" => Kind::VALUE,
            "Op" => Kind::Op,
            "Opcode" => Kind::Opcode(None),
            "Region" => Kind::Region,
            "Block" => Kind::Block,
            "Any" => Kind::Any,
            _ => return None,
        };
        Some(kind.into())
    }

    /// The members of the union.
    pub fn kinds(&self) -> &[Kind] {
        &self.0
    }

    pub(crate) fn is_any(&self) -> bool {
        self.0.contains(&Kind::Any)
    }

    /// Whether it has at most `budget` nodes, which it subtracts.
    pub(crate) fn fits_budget(&self, budget: &mut usize) -> bool {
        self.0.iter().all(|kind| {
            let children = match kind {
                Kind::Tuple(items) | Kind::Closure(ClosureType { captures: items, .. }) => &items[..],
                Kind::List(inner) | Kind::Option(inner) => std::slice::from_ref(inner),
                _ => &[],
            };
            *budget = budget.saturating_sub(1 + children.len());
            *budget > 0 && children.iter().all(|child| child.fits_budget(budget))
        })
    }

    /// The union of both.
    pub fn join(&self, other: &RuleType) -> RuleType {
        if self == other { self.clone() } else { self.0.iter().chain(other.0.iter()).cloned().collect() }
    }

    /// The union of the items of its lists and tuples, and of its other alternatives.
    pub(crate) fn join_items(&self) -> RuleType {
        let get_items = |kind: &Kind| match kind {
            Kind::Tuple(items) => items.iter().flat_map(|item| item.0.iter()).cloned().collect(),
            Kind::List(element) => element.0.to_vec(),
            other => vec![other.clone()],
        };
        self.0.iter().flat_map(get_items).collect()
    }

    /// A supertype in which tuples of several lengths are lists, and whose depth is bounded.
    pub(crate) fn widen(&self, depth: usize) -> RuleType {
        if depth == MAX_TYPE_DEPTH {
            return Kind::Any.into();
        }
        let is_growing =
            self.0.iter().filter(|kind| matches!(kind, Kind::Tuple(items) if !items.is_empty())).count() > 1;
        let widen_kind = |kind: &Kind| match kind {
            Kind::Tuple(_) if is_growing => Kind::List(RuleType::from(kind.clone()).join_items().widen(depth + 1)),
            Kind::Tuple(items) => Kind::Tuple(items.iter().map(|item| item.widen(depth + 1)).collect()),
            Kind::List(element) => Kind::List(element.widen(depth + 1)),
            Kind::Option(payload) => Kind::Option(payload.widen(depth + 1)),
            other => other.clone(),
        };
        self.0.iter().map(widen_kind).collect()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Kind::Bool(_) => formatter.write_str("Bool"),
            Kind::Scalable => formatter.write_str("Lanes"),
            Kind::Type(IrType::UNKNOWN) => formatter.write_str("Type"),
            Kind::Type(ty) => write!(formatter, "Type<{ty}>"),
            Kind::Value { ty: IrType::UNKNOWN, .. } => formatter.write_str("Value"),
            Kind::Value { ty, .. } => write!(formatter, "Value<{ty}>"),
            Kind::Opcode(_) => formatter.write_str("Opcode"),
            Kind::Tuple(items) => write!(formatter, "({})", commas(items.iter())),
            Kind::List(element) => write!(formatter, "[{element}]"),
            Kind::Option(payload) => write!(formatter, "Option<{payload}>"),
            Kind::Named(name) => write!(formatter, "{name}"),
            Kind::Closure(closure) => write!(formatter, "Function({})", commas(vec!["_"; closure.lambda.params])),
            _ => write!(formatter, "{self:?}"),
        }
    }
}

impl fmt::Display for RuleType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let has_lanes = self.0.contains(&Kind::Scalable);
        let names: Vec<_> =
            self.0.iter().filter(|kind| !has_lanes || **kind != Kind::Int).map(Kind::to_string).collect();
        formatter.write_str(&if names.is_empty() { "_".into() } else { names.join(" | ") })
    }
}

/// A record, or one variant of an enum.
#[derive(Clone, Debug)]
pub struct ConstructorDef {
    /// `Record`, or `Enum.Variant`.
    pub name: Symbol,
    /// The record or the enum.
    pub type_name: Symbol,
    /// The names of a record's fields; empty for a variant.
    pub field_names: Vec<&'static str>,
    /// The types of its fields.
    pub field_types: Vec<RuleType>,
    /// The location of its name, if a rule file declares it.
    pub location: Option<crate::Location>,
}

impl fmt::Display for ConstructorDef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let format_field = |(index, ty): (usize, &RuleType)| match self.field_names.get(index) {
            Some(name) => format!("{name}: {ty}"),
            None => ty.to_string(),
        };
        match self.field_types.is_empty() {
            true => write!(formatter, "{}", self.name),
            false => {
                write!(formatter, "{}({})", self.name, commas(self.field_types.iter().enumerate().map(format_field)))
            }
        }
    }
}
