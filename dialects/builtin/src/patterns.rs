//! Type patterns that many signatures share.

use lanefold_ir::signature::{Element, TypePattern};
use lanefold_ir::{Type, TypeClasses};

/// The first type variable.
pub const fn t(type_classes: TypeClasses) -> Element {
    Element::Variable(0, type_classes)
}

/// The second type variable.
pub const fn u(type_classes: TypeClasses) -> Element {
    Element::Variable(1, type_classes)
}

/// The first type variable, constrained to vector element types.
pub const LANE: Element = t(TypeClasses::LANE);
pub const DATA: TypePattern = LANE.vector();
/// A vector with the element type of `DATA` and an independent lane count.
pub const RESIZED_DATA: TypePattern = TypePattern { lanes: Some(1), element: LANE };
pub const POINTER: Element = Element::Variable(2, TypeClasses::PTR);
pub const INDEX: Element = Element::Variable(3, TypeClasses::INT);
pub const ANY: TypePattern = Element::Any(TypeClasses::all()).scalar();
pub const NOT_VECTOR: TypeClasses = TypeClasses::all().difference(TypeClasses::VECTOR);

pub fn bit() -> Element {
    Element::Exact(Type::bool())
}

pub fn mask() -> (&'static str, TypePattern) {
    ("mask", bit().vector())
}

pub fn length() -> TypePattern {
    Element::Exact(Type::int(32)).scalar()
}

pub fn evl() -> (&'static str, TypePattern) {
    ("evl", length())
}

/// Returns `Ok` if `condition` is true, and otherwise the error `message`.
pub fn require(condition: bool, message: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(message.into()) }
}
