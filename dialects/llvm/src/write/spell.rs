//! Memoized formatting of types and constants in LLVM syntax.

use lanefold_ir::text::commas;
use lanefold_ir::{Const, ConstKind, FloatKind, Type, TypeKind};
use num_traits::ToPrimitive;

use crate::syntax::FLOAT_KEYWORDS;

#[derive(Default)]
pub struct SpellingCache {
    types: Vec<Option<Box<str>>>,
    constants: Vec<Option<Box<str>>>,
    /// A requested type that has no LLVM equivalent.
    pub unsupported_type: Option<Type>,
}

#[inline(always)]
fn get_or_format(
    table: &mut Vec<Option<Box<str>>>,
    index: usize,
    format_text: impl FnOnce() -> Option<String>,
) -> Option<&str> {
    if table.get(index).is_none_or(Option::is_none) {
        insert_text(table, index, format_text());
    }
    table[index].as_deref()
}

#[cold]
fn insert_text(table: &mut Vec<Option<Box<str>>>, index: usize, text: Option<String>) {
    table.resize(table.len().max(index + 1), None);
    table[index] = text.map(String::into_boxed_str);
}

impl SpellingCache {
    #[inline(always)]
    pub fn ty(&mut self, ty: Type) -> &str {
        get_or_format(&mut self.types, ty.index(), || format_type(ty)).unwrap_or_else(|| {
            self.unsupported_type = Some(ty);
            ""
        })
    }

    #[inline]
    pub fn constant(&mut self, constant: Const) -> &str {
        get_or_format(&mut self.constants, constant.index(), || format_constant(constant)).unwrap_or("")
    }
}

fn format_type(ty: Type) -> Option<String> {
    Some(match ty.kind() {
        TypeKind::Int(bits) => format!("i{bits}"),
        TypeKind::Float(kind) => FLOAT_KEYWORDS.iter().find(|(_, keyword_kind)| keyword_kind == kind)?.0.into(),
        TypeKind::Ptr(0) => "ptr".into(),
        TypeKind::Ptr(space) => format!("ptr addrspace({space})"),
        TypeKind::Vector(lanes, element) => format!("<{lanes} x {}>", format_type(*element)?),
        TypeKind::Array(length, element) => format!("[{length} x {}]", format_type(*element)?),
        TypeKind::Struct { fields, packed } => {
            let fields = commas(fields.iter().map(|&field| format_type(field)).collect::<Option<Vec<_>>>()?);
            if *packed { format!("<{{ {fields} }}>") } else { format!("{{ {fields} }}") }
        }
        TypeKind::Foreign(text) => text.as_str().into(),
        TypeKind::Declared(..) | TypeKind::Index => return None,
    })
}

fn format_constant(constant: Const) -> Option<String> {
    let format_typed = |lane: Const| Some(format!("{} {}", format_type(lane.ty())?, format_constant(lane)?));
    Some(match (constant.kind(), constant.ty().kind()) {
        (ConstKind::Bits(bits), TypeKind::Float(kind)) => format_float(*kind, bits.to_u128()?),
        (ConstKind::Splat(_), _) if constant.is_zero() => "zeroinitializer".into(),
        (ConstKind::Splat(lane), _) => format!("splat ({})", format_typed(*lane)?),
        (ConstKind::Elements(lanes), _) => {
            format!("<{}>", commas(lanes.iter().map(|&lane| format_typed(lane)).collect::<Option<Vec<_>>>()?))
        }
        (ConstKind::Foreign(text), _) => text.to_string(),
        _ => constant.literal().to_string(),
    })
}

/// The letter after `0x` in a constant of a format that is not written as a double.
pub fn hex_letter(kind: FloatKind) -> Option<char> {
    match kind {
        FloatKind::F16 => Some('H'),
        FloatKind::BF16 => Some('R'),
        FloatKind::F80 => Some('K'),
        FloatKind::F128 => Some('L'),
        FloatKind::PpcF128 => Some('M'),
        FloatKind::F32 | FloatKind::F64 => None,
    }
}

fn format_float(kind: FloatKind, bits: u128) -> String {
    if let Some(letter) = hex_letter(kind) {
        let bits = if kind.bits() == 128 { bits.rotate_left(64) } else { bits };
        return format!("0x{letter}{bits:0width$X}", width = kind.bits() as usize / 4);
    }
    let value = kind.decode(bits).unwrap_or(f64::NAN);
    let decimal = format!("{value:.6e}");
    match decimal.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if decimal.parse() == Ok(value) => format!("{digits}e{exponent:+03}"),
        _ => format!("0x{:016X}", value.to_bits()),
    }
}
