//! What the printing functions of MLIR's runtime libraries write.

use lanefold_ir::semantics::ExecutionState;
use lanefold_ir::{FloatKind, Type, TypeKind};

use super::load_bits;

/// The prefix of a function that takes a pointer to each descriptor.
pub const C_INTERFACE: &str = "_mlir_ciface_";
const MAX_RANK: u64 = 64;
const MAX_PRINTED_ELEMENTS: u64 = 1 << 24;

/// Formats `value` as `%g` does.
fn format_float(value: f64) -> String {
    let trim = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text.into() }
    };
    let scientific = format!("{value:.5e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        None => scientific.to_lowercase(),
        Some((_, exponent @ -4..6)) => trim(&format!("{value:.*}", (5 - exponent) as usize)),
        Some((digits, exponent)) => format!("{}e{exponent:+03}", trim(digits)),
    }
}

fn format_number(bits: u64, ty: Type) -> String {
    match *ty.kind() {
        TypeKind::Float(kind) => format_float(kind.decode(bits.into()).unwrap_or(f64::NAN)),
        TypeKind::Int(width) => (bits.cast_signed() << (64 - width) >> (64 - width)).to_string(),
        _ => bits.to_string(),
    }
}

/// Returns the type that ends the name of a printing function.
fn parse_element_type(name: &str) -> Option<Type> {
    Some(match name.get(name.len().checked_sub(3)?..)? {
        "F32" => Type::float(FloatKind::F32),
        "F64" => Type::float(FloatKind::F64),
        "I16" => Type::int(16),
        "I32" => Type::int(32),
        "I64" => Type::int(64),
        "U64" | "Ind" => Type::new(&TypeKind::Index),
        _ => return None,
    })
}

fn load_words(state: &mut ExecutionState, address: u64, count: u64) -> Result<Vec<u64>, String> {
    (0..count).map(|index| load_bits(state, Type::int(64), address.wrapping_add(8 * index))).collect()
}

fn load_string(state: &mut ExecutionState, address: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    while let byte @ 1.. = load_bits(state, Type::int(8), address.wrapping_add(bytes.len() as u64))?
        && state.reason.is_none()
    {
        bytes.push(byte as u8);
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// `dimensions` has the size and the stride in bytes of each remaining dimension, after `depth` others.
fn format_elements(
    state: &mut ExecutionState,
    ty: Type,
    address: u64,
    dimensions: &[(u64, u64)],
    depth: usize,
) -> Result<String, String> {
    let Some((&(size, stride), inner)) = dimensions.split_first() else {
        return load_bits(state, ty, address).map(|bits| format_number(bits, ty));
    };
    let format_item =
        |index: u64| format_elements(state, ty, address.wrapping_add(index.wrapping_mul(stride)), inner, depth + 1);
    let separator = format!(", {}{}", if inner.is_empty() { "" } else { "\n" }, " ".repeat(depth + 1));
    Ok(format!("[{}]", (0..size).map(format_item).collect::<Result<Vec<_>, _>>()?.join(&separator)))
}

fn format_memref(state: &mut ExecutionState, ty: Type, rank: u64, descriptor: u64) -> Result<String, String> {
    let words = load_words(state, descriptor, 3 + 2 * rank.min(MAX_RANK))?;
    let ((sizes, strides), byte_count) = (words[3..].split_at(words.len() / 2 - 1), u64::from(state.width(ty)? / 8));
    if rank > MAX_RANK
        || sizes.iter().fold(1u64, |count, &size| count.saturating_mul(size.max(1))) > MAX_PRINTED_ELEMENTS
    {
        return Err(format!("a printed memref can have at most {MAX_PRINTED_ELEMENTS} elements"));
    }
    let dimensions =
        Vec::from_iter(sizes.iter().zip(strides).map(|(&size, stride)| (size, stride.wrapping_mul(byte_count))));
    let first = words[1].wrapping_add(words[2].wrapping_mul(byte_count));
    let elements = format_elements(state, ty, first, if rank == 0 { &[(1, 0)] } else { &dimensions }, 0)?;
    let strides = Vec::from_iter(strides.iter().map(|stride| stride.cast_signed()));
    Ok(format!(
        "Memref base@ = {:#x} rank = {rank} offset = {} sizes = {sizes:?} strides = {strides:?} data = \n{elements}\n",
        words[1], words[2]
    ))
}

/// Returns what a call of the function `name` prints, or `None` if it is unknown.
pub fn format_call(state: &mut ExecutionState, name: &str, arguments: &[u64]) -> Result<Option<String>, String> {
    let plain_name = name.trim_start_matches(C_INTERFACE);
    let memref_kind = plain_name
        .strip_prefix("printMemref")
        .map(|suffix| suffix.split_once('d').and_then(|parts| parts.0.parse().ok()));
    Ok(Some(match (plain_name, memref_kind, parse_element_type(name), arguments) {
        ("printOpen", ..) => "( ".into(),
        ("printClose", ..) => " )".into(),
        ("printComma", ..) => ", ".into(),
        ("printNewline", ..) => "\n".into(),
        ("printString", .., &[address]) => load_string(state, address)?,
        ("puts", .., &[address]) => load_string(state, address)? + "\n",
        (_, None, Some(ty), &[bits]) => format_number(bits, ty),
        (_, Some(Some(rank)), Some(ty), &[descriptor]) => format_memref(state, ty, rank, descriptor)?,
        (_, Some(None), Some(ty), &[rank, descriptor]) => {
            format!("Unranked {}", format_memref(state, ty, rank, descriptor)?)
        }
        (_, Some(None), Some(_), &[pair]) => {
            return load_words(state, pair, 2).and_then(|arguments| format_call(state, plain_name, &arguments));
        }
        _ => return Ok(None),
    }))
}
