//! Arguments and memory for a case: edge values and random ones, biased towards runs that are defined.

use fastrand::Rng;
use lanefold::ir::{Const, Flags, Type, TypeClasses, TypeKind};

use super::case::{Case, Port, lane_count};
use super::machine::{MEMORY_SIZE, MEMORY_START};

pub fn low_bit_mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

pub fn get_constant_bits(constant: Const) -> Option<u128> {
    constant.bits().map(|bits| u128::try_from(bits).unwrap())
}

/// Returns the sign mask, the infinity pattern and the quiet NaN bit, if `ty` is a floating-point type.
pub fn get_float_masks(ty: Type) -> Option<(u128, u128, u128)> {
    let TypeKind::Float(kind) = ty.kind() else { return None };
    let (bits, fraction) = (kind.bits(), kind.fraction_bits()?);
    Some((1 << (bits - 1), low_bit_mask(bits - 1) & !low_bit_mask(fraction), 1 << (fraction - 1)))
}

pub fn is_nan(ty: Type, bits: u128) -> bool {
    get_float_masks(ty).is_some_and(|(sign, infinity, _)| bits & !sign > infinity)
}

/// Whether the op is `minnum` or `maxnum`, whose result for a signalling NaN or for zeros of opposite sign is
/// unspecified.
pub fn is_minnum_or_maxnum(case: &Case) -> bool {
    case.name().ends_with("minnum") || case.name().ends_with("maxnum")
}

/// Generates the initial bytes of the single object that all pointers point into.
pub fn generate_memory(case: &Case, rng: &mut Rng) -> Vec<u8> {
    // A load may assume that padding bits are zero, as after a store, and only bit 0 of a byte is never padding.
    let is_packed = !["gather", "strided", "histogram"].iter().any(|word| case.name().contains(word));
    let is_padded = |&ty: &Type| {
        let lanes = if is_packed { lane_count(ty) } else { 1 };
        !(ty.lane_bits().unwrap_or(64) as usize * lanes).is_multiple_of(8)
    };
    let is_mask = |ty: &&Type| ty.is(TypeClasses::VECTOR) && ty.element() == Type::bool();
    let mask = case.types.iter().filter(is_mask).take(usize::from(has_mask(case)));
    let padded = case.types.iter().filter(|ty| is_padded(ty)).count() > mask.filter(|ty| is_padded(ty)).count();
    (0..MEMORY_SIZE).map(|_| if padded { rng.u8(..2) } else { rng.u8(..) }).collect()
}

fn has_mask(case: &Case) -> bool {
    case.descriptor.opcode.def().signature.operands.iter().any(|operand| operand.name == "mask")
}

/// Generates the lanes of the input `port`.
pub fn generate_argument(case: &Case, port: &Port, rng: &mut Rng) -> Vec<u128> {
    let (count, ty, bits) = (lane_count(port.ty), port.ty.element(), port.lane_bits());
    let align = case.descriptor.attr("align").and_then(|align| align.int()).unwrap_or(1) as usize;
    let (distribution, prefix) = (rng.u8(..6), rng.usize(..=count));
    let generate_lane = |index| match port.name.split('.').next().unwrap() {
        "mask" if distribution == 0 => 1,
        "mask" if distribution == 1 => u128::from(index < prefix),
        "mask" => u128::from(rng.bool()),
        "evl" | "a_evl" if distribution < 2 => case.lanes() as u128,
        "evl" | "a_evl" | "count" => rng.u128(..=case.lanes() as u128),
        "stride" => (rng.i128(-2..=4) * rng.usize(1..=8).next_multiple_of(align) as i128) as u128,
        _ if ty.is(TypeClasses::PTR) => {
            // Near the end of the object, an access to a disabled lane faults. Near the start, lanes alias.
            let offset = match distribution {
                0 => MEMORY_SIZE - rng.usize(..64),
                1 => rng.usize(..32),
                _ => rng.usize(..MEMORY_SIZE / 2),
            };
            (MEMORY_START + offset - offset % align) as u128
        }
        _ if ty.is(TypeClasses::FLOAT) => generate_float(case, ty, rng),
        _ if distribution < 2 => rng.u128(..=8),
        _ => generate_integer(bits, rng),
    };
    (0..count).map(generate_lane).map(|lane| lane & low_bit_mask(bits)).collect()
}

fn generate_integer(bits: u32, rng: &mut Rng) -> u128 {
    let sign = 1 << (bits - 1);
    match rng.u8(..5) {
        0 => rng.choice([0, 1, u128::MAX, sign, sign - 1, sign + 1]).unwrap(),
        1 => rng.u128(..=u128::from(bits)),
        2 => rng.i128(-9..=9) as u128,
        3 => (rng.u128(..) & low_bit_mask(bits)) >> rng.u32(..bits),
        _ => rng.u128(..),
    }
}

fn generate_float(case: &Case, ty: Type, rng: &mut Rng) -> u128 {
    let (sign, infinity, quiet) = get_float_masks(ty).unwrap();
    let encode_nearest = |number: f64| {
        let TypeKind::Float(kind) = ty.kind() else { unreachable!() };
        get_constant_bits(Const::from_bits(ty, kind.encode(number).0)).unwrap()
    };
    let magnitude = match rng.u8(..6) {
        _ if case.descriptor.flags.contains(Flags::REASSOC) => {
            encode_nearest(rng.choice([0.5, 1.0, 1.0, 2.0]).unwrap())
        }
        0 => rng.choice([0, 0, 1, 2 * quiet, infinity - 1, infinity, infinity | quiet, infinity | 1]).unwrap(),
        1 | 2 => encode_nearest(f64::from(rng.u8(..20)) / 2.0),
        3 => encode_nearest(rng.f64() * 300.0),
        4 => encode_nearest(2f64.powi(rng.choice([-1, 7, 8, 15, 23, 31, 32, 52, 63, 64]).unwrap())) - rng.u128(..2),
        _ => rng.u128(..sign),
    };
    let bits = magnitude | if rng.u8(..3) == 0 { sign } else { 0 };
    if is_nan(ty, bits) && is_minnum_or_maxnum(case) { bits | quiet } else { bits }
}
