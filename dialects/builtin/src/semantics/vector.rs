//! The semantics of permutations, aggregate accesses and lane-counting ops.

use lanefold_ir::semantics::{ExecutionState, OpInvocation, ScalarValue, ScalarValues, Term};
use lanefold_ir::{Flags, Type, TypeClasses};

use super::{Evaluated, check_evl, compute_enabled_lanes, float, memory};

/// Returns the element of `scalar_values` at `index`, or poison if `index` is out of range.
fn extract_lane(scalar_values: &[ScalarValue], index: &Term) -> ScalarValue {
    let fallback = ScalarValue::poison(scalar_values[0].bits.width());
    if index.as_concrete().is_some() {
        return index.to_u64().and_then(|index| scalar_values.get(index as usize)).cloned().unwrap_or(fallback);
    }
    scalar_values.iter().enumerate().fold(fallback, |otherwise, (lane, scalar_value)| {
        ScalarValue::select(&is_lane(index, lane), scalar_value, &otherwise)
    })
}

fn is_lane(index: &Term, lane: usize) -> Term {
    let index = index.resize(index.width().max(32), false);
    index.equals(&index.constant_like(lane))
}

/// Bitcasts `scalar_values` to elements of `width` bits. A result element is poison only if it overlaps a poison input.
pub fn bitcast_scalars(scalar_values: &[ScalarValue], width: u32, is_big_endian: bool) -> ScalarValues {
    let from = scalar_values.first().map_or(1, |scalar_value| scalar_value.bits.width()) as usize;
    let build_element = |index: usize| {
        let (start, end) = (index * width as usize, (index + 1) * width as usize);
        let slices = (start / from..end.div_ceil(from)).map(|source_index| {
            let (low, high) = (
                start.max(source_index * from) - source_index * from,
                end.min((source_index + 1) * from) - source_index * from,
            );
            let bits = scalar_values[source_index]
                .bits
                .extract(if is_big_endian { from - high } else { low } as u32, (high - low) as u32);
            ScalarValue::new(bits, scalar_values[source_index].poison.clone())
        });
        slices.reduce(|earlier, later| {
            let bits = if is_big_endian { earlier.bits.concat(&later.bits) } else { later.bits.concat(&earlier.bits) };
            ScalarValue::new(bits, earlier.poison | later.poison)
        })
    };
    (0..scalar_values.len() * from / width as usize).filter_map(build_element).collect()
}

pub fn evaluate_vector_op(state: &mut ExecutionState, op: OpInvocation) -> Evaluated {
    let (name, result) =
        (op.descriptor.opcode.name(), op.results.first().copied().ok_or("this op has no semantics function")?);
    match name {
        "scalar.gep" | "vector.gep" => return memory::evaluate_gep(state, op),
        "scalar.get_field" | "scalar.set_field" => return evaluate_field_access(state, op),
        _ => {}
    }
    let (count, width) = (state.scalars(result)?.len(), state.width(result.field(0).unwrap_or(result))?);
    let scalar_values = |index: usize| op.operands.get(index).copied().unwrap_or_default();
    let (a, b) = (scalar_values(0), scalar_values(1));
    let int_attribute = op.descriptor.attrs.values().first().and_then(|attr| attr.int()).unwrap_or(0);
    let get_lane = |scalar_values: &[ScalarValue], index: i64| {
        usize::try_from(index)
            .ok()
            .and_then(|index| scalar_values.get(index))
            .cloned()
            .unwrap_or(ScalarValue::poison(width))
    };
    let build_lanes = |lane: &dyn Fn(i64) -> ScalarValue| Ok((0..count as i64).map(lane).collect());
    let build_window = |start: i64| {
        let (concatenated, start) =
            ([a, b].concat(), if (0..=count as i64).contains(&start) { start } else { i64::MIN / 2 });
        build_lanes(&|lane| get_lane(&concatenated, start + lane))
    };
    let scaled_start = |part: Type| int_attribute * if part.is_scalable() { state.vscale.into() } else { 1 };
    match name {
        "scalar.vscale" => Ok(vec![ScalarValue::new(
            Term::new(width, state.vscale),
            Term::bool(state.vscale.checked_shr(width).unwrap_or(0) != 0),
        )]),
        "scalar.opaque" => Ok(a.to_vec()),
        "scalar.unpredictable" => Ok(b
            .iter()
            .zip(scalar_values(2))
            .map(|(b, c)| ScalarValue::select(&a[0].bits, b, c).poison_if(&a[0].poison))
            .collect()),
        "scalar.bitcast" | "vector.bitcast" if result.element().is(TypeClasses::PTR) => Ok(a.to_vec()),
        "scalar.bitcast" | "vector.bitcast" => Ok(bitcast_scalars(a, width, state.layout.big_endian)),
        "vector.extract" => Ok(vec![extract_lane(a, &b[0].bits).poison_if(&b[0].poison)]),
        "vector.insert" => {
            let index = &scalar_values(2)[0];
            let is_out_of_range = !Term::any((0..count).map(|lane| is_lane(&index.bits, lane))) | &index.poison;
            build_lanes(&|lane| {
                ScalarValue::select(&is_lane(&index.bits, lane as usize), &b[0], &a[lane as usize])
                    .poison_if(&is_out_of_range)
            })
        }
        "vector.splat" => Ok(vec![a[0].clone(); count]),
        "vector.step" => build_lanes(&|lane| Term::signed(width, lane).into()),
        "vector.pack" => {
            let all = op.operands.concat();
            build_lanes(&|lane| get_lane(&all, lane))
        }
        "vector.unpack" => Ok((0..count * op.results.len()).map(|lane| get_lane(a, lane as i64)).collect()),
        "vector.get_part" => build_lanes(&|lane| {
            get_lane(
                a,
                if scaled_start(result) + count as i64 > a.len() as i64 { -1 } else { scaled_start(result) + lane },
            )
        }),
        "vector.set_part" => {
            let part = scaled_start(op.types[1])..scaled_start(op.types[1]) + b.len() as i64;
            build_lanes(&|lane| {
                if part.end > count as i64 {
                    get_lane(a, -1)
                } else if part.contains(&lane) {
                    get_lane(b, lane - part.start)
                } else {
                    get_lane(a, lane)
                }
            })
        }
        "vector.shuffle" => {
            let (concatenated, shuffle_mask) = ([a, b].concat(), &op.descriptor.attrs.values()[0]);
            let get_index = |lane| state.symbols.get_array_element(shuffle_mask, lane % shuffle_mask.array_length());
            let indices =
                (0..count).map(get_index).collect::<Option<Vec<_>>>().ok_or("the shuffle mask has no value")?;
            Ok(indices.iter().map(|index| extract_lane(&concatenated, index)).collect())
        }
        "vector.reverse" => Ok(a.iter().rev().cloned().collect()),
        "vector.splice" | "vector.splice_left" if int_attribute >= count as i64 => build_window(-1),
        "vector.splice" | "vector.splice_left" => {
            build_window(if int_attribute < 0 { count as i64 + int_attribute } else { int_attribute })
        }
        "vector.splice_right" => build_window(count as i64 - int_attribute),
        "vector.interleave" => build_lanes(&|lane| get_lane(if lane % 2 == 0 { a } else { b }, lane / 2)),
        "vector.deinterleave" => Ok(a.iter().step_by(2).chain(a.iter().skip(1).step_by(2)).cloned().collect()),
        "vector.lane_mask" => {
            let widen = |scalar_value: &ScalarValue| scalar_value.bits.resize(scalar_value.bits.width() + 32, false);
            build_lanes(&|lane| {
                ScalarValue::new(
                    (widen(&a[0]) + widen(&a[0]).constant_like(lane)).less(&widen(&b[0]), false),
                    &a[0].poison | &b[0].poison,
                )
            })
        }
        _ => evaluate_predicated(state, op, width),
    }
}

/// Evaluates the ops that have a mask or EVL operand.
fn evaluate_predicated(state: &mut ExecutionState, op: OpInvocation, width: u32) -> Evaluated {
    let (enabled, operands) = (compute_enabled_lanes(state, op), op.operands);
    let evl = &operands[operands.len() - 1][0].bits;
    let build_enabled_lanes = |lane: &dyn Fn(usize) -> ScalarValue| {
        Ok(enabled
            .iter()
            .enumerate()
            .map(|(index, is_enabled)| lane(index).poison_if(&(!&is_enabled.bits | &is_enabled.poison)))
            .collect())
    };
    match op.descriptor.opcode.name() {
        name @ ("vp.select" | "vp.merge") => {
            let evaluate_lane = |(index, is_enabled): (usize, &ScalarValue)| {
                let selected = ScalarValue::select(&is_enabled.bits, &operands[1][index], &operands[2][index])
                    .poison_if(&is_enabled.poison);
                let is_beyond_evl = Term::bool(name == "vp.select") & !evl.constant_like(index).less(evl, false);
                let poison = is_beyond_evl
                    | float::violates_fast_math_flags(op.descriptor.flags, op.results[0].element(), &selected.bits);
                let bits = float::choose_zero_sign(state, op.descriptor.flags, op.results[0].element(), selected.bits);
                ScalarValue { bits, ..selected }.poison_if(&poison)
            };
            Ok(enabled.iter().enumerate().map(evaluate_lane).collect())
        }
        "vp.splat" => build_enabled_lanes(&|_| operands[0][0].clone()),
        "vp.reverse" => build_enabled_lanes(&|lane| extract_lane(operands[0], &(evl - evl.constant_like(lane + 1)))),
        "vp.splice" => {
            let (first, offset) =
                (check_evl(state, &operands[3][0], enabled.len()), op.descriptor.attrs.values()[0].int().unwrap_or(0));
            let start = if offset < 0 { &first + first.constant_like(offset) } else { first.constant_like(offset) };
            state.record_ub_if(&!start.less(&first, false), || "the offset lies outside the first vector's evl".into());
            build_enabled_lanes(&|lane| {
                let index = &start + start.constant_like(lane);
                ScalarValue::select(
                    &index.less(&first, false),
                    &extract_lane(operands[0], &index),
                    &extract_lane(operands[1], &(&index - &first)),
                )
            })
        }
        "vector.compress" => {
            let (mut packed, mut next) = (operands[2].to_vec(), Term::new(32, 0u8));
            for (scalar_value, is_enabled) in operands[0].iter().zip(&enabled) {
                let is_enabled = state.freeze(is_enabled);
                packed = packed
                    .iter()
                    .enumerate()
                    .map(|(lane, old)| ScalarValue::select(&(&is_enabled & is_lane(&next, lane)), scalar_value, old))
                    .collect();
                next = next + is_enabled.resize(32, false);
            }
            Ok(packed)
        }
        "vector.first_set" | "vp.first_set" => {
            let lanes = operands[0];
            state.record_ub_if(&Term::bool(lanes.len().checked_shr(width).unwrap_or(0) != 0), || {
                "the result cannot hold the number of lanes".into()
            });
            let lane_count = if enabled.is_empty() { Term::new(width, lanes.len()) } else { evl.resize(width, false) };
            let fallback = ScalarValue::new(lane_count, Term::bool(op.descriptor.flags.contains(Flags::ZERO_POISON)));
            let first_set = lanes.iter().enumerate().rev().fold(fallback, |later, (lane, scalar_value)| {
                let candidate =
                    ScalarValue::select(&scalar_value.bits.is_zero(), &later, &Term::new(width, lane).into())
                        .poison_if(&scalar_value.poison);
                enabled.get(lane).map_or(candidate.clone(), |is_enabled| {
                    ScalarValue::select(&is_enabled.bits, &candidate, &later).poison_if(&is_enabled.poison)
                })
            });
            Ok(vec![first_set])
        }
        "vp.length" => {
            let [lanes, is_scalable] = [0, 1].map(|index| op.descriptor.attrs.values()[index].int().unwrap_or(0));
            let remaining = operands[0][0].bits.resize(evl.width().max(64), false);
            let max_lanes = remaining.constant_like(lanes * if is_scalable == 1 { state.vscale.into() } else { 1 });
            Ok(vec![ScalarValue::new(
                remaining.less(&max_lanes, false).select(&remaining, &max_lanes).resize(32, false),
                operands[0][0].poison.clone(),
            )])
        }
        name => Err(format!("`{name}` has no semantics function")),
    }
}

fn evaluate_field_access(state: &mut ExecutionState, op: OpInvocation) -> Evaluated {
    let (mut ty, mut start) = (op.types[0], 0);
    for &index in op.descriptor.attrs.values()[0].ints() {
        let get_field_type = |index| state.layout.body(ty).field(index).ok_or("there is no such field");
        for earlier in 0..index as u64 {
            start += state.scalars(get_field_type(earlier)?)?.len();
        }
        ty = get_field_type(index as u64)?;
    }
    let (aggregate, end) = (op.operands[0], start + state.scalars(ty)?.len());
    Ok(op.operands.get(1).map_or_else(
        || aggregate[start..end].to_vec(),
        |value| [&aggregate[..start], value, &aggregate[end..]].concat(),
    ))
}
