//! Parsing and formatting constants as MLIR attributes.

use lanefold_ir::text::{commas, parse_literal};
use lanefold_ir::{Const, ConstKind, Cursor, Registry, Syntax, Type, TypeClasses, TypeKind};
use num_traits::ToPrimitive;

use crate::types::format_type;

/// A decimal is read through an `f64`, so a wider float would lose bits.
fn is_exact(ty: Type) -> bool {
    ty.element().is(TypeClasses::INT) || ty.lane_bits().is_some_and(|bits| bits <= 64)
}

/// Parses the attribute `text` as a constant of type `ty`.
pub fn read(text: &str, ty: Type, registry: &Registry) -> Option<Const> {
    let mut cursor = Cursor::over(text, Syntax::Mlir);
    let is_dense = cursor.eat_word("dense") && cursor.eat(b'<');
    let constant = match (is_dense, ty.is(TypeClasses::VECTOR), cursor.peek()) {
        (true, true, b'[') | (false, false, _) => parse_literal(&mut cursor, ty).ok()?,
        (true, true, _) => Const::splat(ty, parse_literal(&mut cursor, ty.element()).ok()?),
        _ => return None,
    };
    let is_fully_parsed = (!is_dense || cursor.eat(b'>'))
        && (cursor.is_done() || cursor.eat(b':') && Ok(cursor.rest()) == format_type(ty, registry).as_deref());
    (is_fully_parsed && is_exact(ty) && constant.is_known()).then_some(constant)
}

/// Poison may be any value, so it is written as zero.
fn format_lane(lane: Const) -> Option<String> {
    let bits = match lane.kind() {
        ConstKind::Poison | ConstKind::Undef => return format_lane(Const::zero(lane.ty())),
        _ => lane.bits()?,
    };
    Some(match lane.ty().kind() {
        TypeKind::Int(_) | TypeKind::Index => lane.literal().to_string(),
        TypeKind::Float(kind) => {
            match kind.decode(bits.to_u128()?).filter(|value| value.is_finite()).map(|item| format!("{item:?}")) {
                Some(text) if text.contains('.') => text,
                _ => format!("{bits:#x}"),
            }
        }
        _ => return None,
    })
}

/// Formats `constant` as an attribute.
pub fn format_attribute(constant: Const, registry: &Registry) -> Result<String, String> {
    let (ty, unsupported_error) =
        (format_type(constant.ty(), registry)?, || format!("MLIR has no attribute for `{constant}`"));
    let value = match constant.kind() {
        ConstKind::Elements(lanes) => lanes
            .iter()
            .map(|&lane| format_lane(lane))
            .collect::<Option<Vec<_>>>()
            .map(|item| format!("[{}]", commas(item))),
        _ if constant.ty().lane_bits().is_none() => None,
        _ => constant.uniform().and_then(format_lane),
    };
    let value = value.ok_or_else(unsupported_error)?;
    Ok(match constant.ty() {
        bool if bool == Type::bool() => value,
        vector if vector.is(TypeClasses::VECTOR) => format!("dense<{value}> : {ty}"),
        _ => format!("{value} : {ty}"),
    })
}
