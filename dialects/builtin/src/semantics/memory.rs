//! Addresses, loads and stores.

use std::sync::Arc;

use lanefold_ir::semantics::{
    ByteAddress, Choice, ExecutionState, OpInvocation, Operator, ScalarValue, ScalarValues, Term,
};
use lanefold_ir::{Flags, Type, TypeClasses, TypeKind};

use super::integer::has_overflow;
use super::vector::bitcast_scalars;
use super::{ElementwiseInvocation, Evaluated, compute_enabled_lanes, get_operand};
use crate::ElementwiseOp;

fn get_type_size(state: &ExecutionState, ty: Type) -> Evaluated<u64> {
    state.layout.size(ty, state.vscale).ok_or_else(|| format!("the type `{ty}` has no size"))
}

pub fn evaluate_gep(state: &mut ExecutionState, op: OpInvocation) -> Evaluated {
    let flags = op.descriptor.flags;
    let wrap_flags = [(Flags::NUW, false), (Flags::NUSW | Flags::INBOUNDS, true)]
        .into_iter()
        .filter(|(flag, _)| flags.intersects(*flag));
    let mut lane = |lane: usize| {
        let scalar_value = |index: usize| &op.operands[index][lane.min(op.operands[index].len() - 1)];
        let (mut address, mut ty) =
            (scalar_value(0).clone(), op.descriptor.attrs.values()[0].ty().ok_or("a gep needs an element type")?);
        for (depth, index_value) in (1..op.operands.len()).map(scalar_value).enumerate() {
            let (body, index) = (state.layout.body(ty), index_value.bits.resize(address.bits.width(), true));
            let (factor, scale) = match body.kind() {
                TypeKind::Struct { .. } if depth > 0 => {
                    let field = index_value.bits.to_u64().and_then(|field| {
                        Some((body.field(field)?, *state.layout.offsets(body, state.vscale)?.get(field as usize)?))
                    });
                    let (field, offset) = field.ok_or("a gep needs the number of a field")?;
                    ty = field;
                    (index.constant_like(1), offset)
                }
                _ => {
                    ty = match body.kind() {
                        _ if depth == 0 => ty,
                        TypeKind::Array(_, element) => *element,
                        _ => body.element(),
                    };
                    (index.clone(), get_type_size(state, ty)?)
                }
            };
            let (scale, base) = (factor.constant_like(scale), address.bits.clone());
            let offset = &factor * &scale;
            let next = &base + &offset;
            let overflows = wrap_flags.clone().map(|(_, is_signed)| {
                let is_negative = Term::bool(is_signed) & offset.sign();
                let wraps = is_negative.select(&base.less(&next, false), &next.less(&base, false));
                has_overflow(Operator::Mul, &factor, &scale, is_signed) | wraps
            });
            let mut poison = Term::any(overflows) | &index_value.poison;
            if flags.contains(Flags::INBOUNDS) && offset.to_bool() != Some(false) {
                poison = poison
                    | !offset.is_zero()
                        & !state.memory.is_in_same_object(&extend_address(&base), &extend_address(&next));
            }
            address = ScalarValue { bits: next, ..address }.poison_if(&poison);
        }
        Ok(address)
    };
    (0..op.operands.iter().map(|scalar_values| scalar_values.len()).max().unwrap_or(1)).map(&mut lane).collect()
}

/// Resizes `address` to 64 bits, the address width of the memory model for every pointer width.
fn extend_address(address: &Term) -> Term {
    address.resize(64, false)
}

/// A 64-bit address, with its provenance.
#[derive(Clone)]
struct Pointer {
    address: Term,
    provenance: Option<Arc<Term>>,
}

impl Pointer {
    fn add_offset(&self, bytes: &Term) -> Pointer {
        Pointer { address: &self.address + bytes, provenance: self.provenance.clone() }
    }

    fn advance(&self, bytes: usize) -> Pointer {
        self.add_offset(&Term::new(64, bytes))
    }

    fn as_byte_address(&self) -> ByteAddress<'_> {
        ByteAddress { address: &self.address, provenance: self.provenance.as_deref() }
    }
}

/// Whether `address` has a bit of `low_mask`. Addresses that differ by a multiple of the alignment give one term.
fn is_misaligned(address: &Term, low_mask: &Term) -> Term {
    if let Some([condition, first, second]) = address.as_select() {
        return condition.select(&is_misaligned(first, low_mask), &is_misaligned(second, low_mask));
    }
    let (base, offset) = address.split_base_and_offset();
    let address = if low_mask.as_concrete().is_some() { base + (offset & low_mask) } else { address.clone() };
    !(address & low_mask).is_zero()
}

/// Converts `pointer`, and records undefined behaviour if it is poison or not aligned to `align`.
fn check_address(state: &mut ExecutionState, pointer: &ScalarValue, align: &Term) -> Pointer {
    let address = extend_address(&state.require_non_poison(pointer, "the address"));
    let describe = || {
        let [address, align] = [&address, align].map(|term| term.to_u64().unwrap_or(0));
        format!("the address {address:#x} is not aligned to {align} bytes")
    };
    state.record_ub_if(&is_misaligned(&address, &(align - align.constant_like(1))), describe);
    Pointer { address, provenance: pointer.provenance.clone() }
}

fn record_out_of_bounds(state: &mut ExecutionState, verb: &str, address: &Term) {
    state.record_ub_if(&Term::bool(true), || {
        format!("it {verb} the byte at {:#x}, which is out of bounds", address.to_u64().unwrap_or(0))
    });
}

fn read_byte(state: &mut ExecutionState, pointer: &Pointer) -> ScalarValue {
    let byte = if state.guard.to_bool() == Some(false) {
        Some(ScalarValue::poison(8))
    } else {
        state.memory.read(&state.guard, pointer.as_byte_address())
    };
    byte.unwrap_or_else(|| {
        record_out_of_bounds(state, "reads", &pointer.address);
        ScalarValue::poison(8)
    })
}

fn write_byte(state: &mut ExecutionState, pointer: &Pointer, byte: ScalarValue) {
    if state.guard.to_bool() != Some(false)
        && state.memory.write(&state.guard, pointer.as_byte_address(), byte).is_none()
    {
        record_out_of_bounds(state, "writes", &pointer.address);
    }
}

/// The address of a bit field: `bit_offset` bits into the byte at `address`, in memory order.
struct BitAddress {
    address: Pointer,
    bit_offset: u32,
}

impl BitAddress {
    /// Returns the address of `lane` in a packed vector of `lanes` lanes at `base`. Padding is in the most significant
    /// bits.
    fn of_lane(state: &ExecutionState, base: &Pointer, width: u32, lanes: usize, lane: usize) -> BitAddress {
        let padding = if state.layout.big_endian { (lanes * width as usize).wrapping_neg() % 8 } else { 0 };
        let offset = padding + lane * width as usize;
        BitAddress { address: base.advance(offset / 8), bit_offset: offset as u32 % 8 }
    }

    fn byte_addresses(&self, width: u32) -> Vec<Pointer> {
        (0..(self.bit_offset + width).div_ceil(8)).map(|byte| self.address.advance(byte as usize)).collect()
    }

    /// Returns the index of the field's least significant bit in the integer formed by its `bytes` bytes.
    fn low_bit(&self, state: &ExecutionState, width: u32, bytes: usize) -> u32 {
        if state.layout.big_endian { 8 * bytes as u32 - self.bit_offset - width } else { self.bit_offset }
    }

    /// Loads a scalar of `width` bits. Only a pointer keeps the provenance of its bytes.
    fn load(&self, state: &mut ExecutionState, width: u32, ty: Type) -> ScalarValue {
        let bytes: ScalarValues = self.byte_addresses(width).iter().map(|address| read_byte(state, address)).collect();
        let combined = bitcast_scalars(&bytes, 8 * bytes.len() as u32, state.layout.big_endian).remove(0);
        let provenance = bytes[0].provenance.clone().filter(|_| ty.element().is(TypeClasses::PTR));
        let bits = combined.bits.extract(self.low_bit(state, width, bytes.len()), width);
        ScalarValue { bits, poison: combined.poison, provenance }
    }

    /// Stores `scalar_value`. The other bits of its bytes are kept if `preserves_other_bits`, and otherwise cleared.
    /// Poison is tracked per byte.
    fn store(&self, state: &mut ExecutionState, scalar_value: &ScalarValue, preserves_other_bits: bool) {
        let (width, is_big_endian) = (scalar_value.bits.width(), state.layout.big_endian);
        let byte_addresses = self.byte_addresses(width);
        let (total_bits, low) = (8 * byte_addresses.len() as u32, self.low_bit(state, width, byte_addresses.len()));
        let split_into_bytes = |bits: &Term| {
            bitcast_scalars(
                &[bits.resize(total_bits, false).binary(Operator::Shl, &Term::new(total_bits, low)).into()],
                8,
                is_big_endian,
            )
        };
        for ((address, mask), value) in byte_addresses
            .iter()
            .zip(split_into_bytes(&scalar_value.bits.constant_like(-1)))
            .zip(split_into_bytes(&scalar_value.bits))
        {
            let mut byte = ScalarValue { bits: value.bits, ..scalar_value.clone() };
            if preserves_other_bits && width % 8 != 0 {
                let old = read_byte(state, address);
                byte = ScalarValue::new(old.bits & !mask.bits | byte.bits, old.poison | byte.poison);
            }
            write_byte(state, address, byte);
        }
    }
}

/// Appends each scalar and vector field of `ty` to `leaves`, with its byte offset added to `start`.
fn collect_leaf_types(state: &ExecutionState, ty: Type, start: u64, leaves: &mut Vec<(Type, u64)>) -> Evaluated<()> {
    if !state.layout.body(ty).is(TypeClasses::OTHER) {
        leaves.push((state.layout.body(ty), start));
        return Ok(());
    }
    let (body, offsets) = (
        state.layout.body(ty),
        state.layout.offsets(ty, state.vscale).ok_or_else(|| format!("the type `{ty}` has no layout"))?,
    );
    (0..)
        .map_while(|index| body.field(index))
        .zip(offsets)
        .try_for_each(|(field, offset)| collect_leaf_types(state, field, start + offset, leaves))
}

fn evaluate_unmasked_access(state: &mut ExecutionState, op: OpInvocation, align: &Term) -> Evaluated {
    let (mut stored, ty) = (get_operand(op, "value"), *op.results.first().unwrap_or(&op.types[0]));
    let (base, mut leaves, mut loaded) =
        (check_address(state, &op.operands[op.operands.len() - 1][0], align), Vec::new(), ScalarValues::new());
    state.scalars(ty).and_then(|_| collect_leaf_types(state, ty, 0, &mut leaves))?;
    for (leaf_type, offset) in leaves {
        let (base, width, lanes) = (base.advance(offset as usize), state.width(leaf_type)?, state.lanes(leaf_type));
        match stored.as_mut().and_then(|scalar_values| scalar_values.split_off(..lanes)) {
            Some(scalar_values) if width % 8 != 0 => {
                let (is_big_endian, padding) = (state.layout.big_endian, (lanes * width as usize).wrapping_neg() % 8);
                let mut bits = bitcast_scalars(scalar_values, 1, is_big_endian);
                let padding_index = if is_big_endian { 0 } else { bits.len() };
                // LLVM leaves padding bits unspecified, but zeroes them for fixed-size types.
                let mut pad = || {
                    ScalarValue::from(if leaf_type.is_scalable() {
                        state.choose_bits(Choice::of_width(1))
                    } else {
                        Term::bool(false)
                    })
                };
                bits.splice(
                    padding_index..padding_index,
                    std::iter::repeat_with(&mut pad).take(padding).collect::<ScalarValues>(),
                );
                for (index, byte) in bitcast_scalars(&bits, 8, is_big_endian).into_iter().enumerate() {
                    write_byte(state, &base.advance(index), byte);
                }
            }
            Some(scalar_values) => scalar_values.iter().enumerate().for_each(|(lane, scalar_value)| {
                BitAddress::of_lane(state, &base, width, lanes, lane).store(state, scalar_value, false)
            }),
            None => loaded.extend(
                (0..lanes)
                    .map(|lane| BitAddress::of_lane(state, &base, width, lanes, lane).load(state, width, leaf_type)),
            ),
        }
    }
    Ok(loaded)
}

/// The bytes that are out of bounds are poison.
fn evaluate_speculative_load(state: &mut ExecutionState, op: OpInvocation, align: &Term) -> Evaluated {
    let page = op.descriptor.attr("page").and_then(|page| state.symbols.get_integer(page));
    let (page, width) = (page.ok_or("the page size has no value")?, state.width(op.results[0])?);
    let size = (state.scalars(op.results[0])?.len() * width as usize).div_ceil(8);
    if width % 8 != 0 {
        return Err("the lanes of a speculative load must be whole bytes".into());
    }
    let anchor = check_address(state, &op.operands[0][0], &align.constant_like(1));
    let base = check_address(state, &op.operands[1][0], align);
    read_byte(state, &anchor);
    for end in [&base, &base.advance(size - 1)] {
        let is_in_page = (&end.address ^ &anchor.address).less(&page, false);
        state.record_ub_if(&!is_in_page, || "it reads outside the page of its anchor".into());
    }
    let peek_byte =
        |offset| state.memory.peek(base.advance(offset).as_byte_address()).unwrap_or(ScalarValue::poison(8));
    let bytes: ScalarValues = (0..size).map(peek_byte).collect();
    Ok(bitcast_scalars(&bytes, width, state.layout.big_endian))
}

fn to_stack_pointer(address: &Term, width: u32) -> ScalarValue {
    ScalarValue::from(address.resize(width, false)).with_provenance(ScalarValue::STACK_PROVENANCE)
}

/// Evaluates a memory op, which is any op with an `align` attribute.
pub fn evaluate_access(state: &mut ExecutionState, op: OpInvocation) -> Evaluated {
    let align = op.descriptor.attr("align").and_then(|align| state.symbols.get_integer(align));
    let align = &align.ok_or("the alignment has no value")?;
    let allocate = |state: &mut ExecutionState, size: u64| {
        let address = state.memory.allocate(size, align.to_u64().ok_or("the alignment is not a constant")?);
        address.map(|address| Term::new(64, address)).ok_or("the allocation exceeds the interpreter's memory limit")
    };
    match op.descriptor.opcode.name() {
        "scalar.load" | "scalar.store" | "vector.load" | "vector.store" => evaluate_unmasked_access(state, op, align),
        "vector.speculative_load" => evaluate_speculative_load(state, op, align),
        name @ ("scalar.scratch" | "scalar.memo") => {
            let bytes = op.descriptor.attr("bytes").and_then(|bytes| bytes.int()).unwrap_or(4);
            let address = allocate(state, bytes as u64)?;
            if name == "scalar.memo" {
                // A random 32-bit value is almost never zero, so zero is chosen separately.
                let [is_nonzero, word] = [1, 32].map(|width| state.choose_bits(Choice::of_width(width)));
                let slot =
                    BitAddress { address: Pointer { address: address.clone(), provenance: None }, bit_offset: 0 };
                slot.store(state, &is_nonzero.select(&word, &Term::new(32, 0u8)).into(), false);
            }
            Ok(vec![to_stack_pointer(&address, state.width(op.results[0])?)])
        }
        "scalar.alloca" => {
            let count = state.require_non_poison(&op.operands[0][0], "the count").resize(64, false);
            let element_size = get_type_size(state, op.descriptor.attrs.values()[0].ty().unwrap_or(op.results[0]))?;
            // An allocation of symbolic size ends at the address of an empty allocation.
            let (concrete_count, symbolic_size) = count
                .to_u64()
                .map_or((0, &count * count.constant_like(element_size)), |count| (count, Term::new(64, 0u8)));
            let address = allocate(state, element_size.saturating_mul(concrete_count))? - symbolic_size;
            Ok(vec![to_stack_pointer(&address, state.width(op.results[0])?)])
        }
        name => evaluate_masked_access(state, op, name, align),
    }
}

/// Accesses the enabled lanes in ascending order. A poison mask lane is frozen.
fn evaluate_masked_access(state: &mut ExecutionState, op: OpInvocation, name: &str, align: &Term) -> Evaluated {
    let (stored, passthru, pointers) =
        (get_operand(op, "value"), get_operand(op, "passthru"), get_operand(op, "address").unwrap_or_default());
    let data = op.results.first().map_or(op.types[0], |ty| ty.field(0).unwrap_or(*ty));
    let (width, mut enabled, mut loaded) = (state.width(data)?, compute_enabled_lanes(state, op), ScalarValues::new());
    let (lanes, mut active_count) = (enabled.len(), Term::new(32, 0u8));
    // A first-fault load may stop after any lane. This model stops after lane 0.
    enabled
        .iter_mut()
        .skip(1)
        .filter(|_| name == "vp.load_ff")
        .for_each(|is_enabled| *is_enabled = Term::bool(false).into());
    for (lane, is_enabled) in enabled.iter().enumerate() {
        let is_enabled = state.freeze(is_enabled);
        // Each slot is a memory element that this lane may access, with the condition under which it does.
        let slots: Vec<(Term, usize)> = match name {
            "masked.expandload" | "masked.compressstore" => (0..=lane)
                .map(|slot| (&is_enabled & active_count.equals(&active_count.constant_like(slot)), slot))
                .collect(),
            _ => vec![(is_enabled.clone(), lane)],
        };
        let mut value = passthru.map_or(ScalarValue::poison(width), |scalar_values| scalar_values[lane].clone());
        for (condition, slot) in slots.into_iter().filter(|(condition, _)| condition.to_bool() != Some(false)) {
            state.with_guard(&condition, |state| {
                let base = check_address(state, &pointers[lane.min(pointers.len() - 1)], align);
                let (bit_address, is_packed) = match get_operand(op, "stride") {
                    Some(stride) => {
                        let offset =
                            state.require_non_poison(&stride[0], "the stride").resize(64, true) * Term::new(64, lane);
                        (BitAddress::of_lane(state, &base.add_offset(&offset), width, 1, 0), false)
                    }
                    None if name.ends_with("gather") || name.ends_with("scatter") => {
                        (BitAddress::of_lane(state, &base, width, 1, 0), false)
                    }
                    None => (BitAddress::of_lane(state, &base, width, lanes, slot), true),
                };
                match stored {
                    Some(scalar_values) => bit_address.store(state, &scalar_values[lane], is_packed),
                    None => value = ScalarValue::select(&condition, &bit_address.load(state, width, data), &value),
                }
            });
        }
        active_count = active_count + is_enabled.resize(32, false);
        loaded.extend(stored.is_none().then_some(value));
    }
    loaded.extend(
        get_operand(op, "evl")
            .filter(|_| name == "vp.load_ff")
            .map(|evl| (!evl[0].bits.is_zero()).resize(32, false).into()),
    );
    Ok(loaded)
}

pub fn evaluate_histogram(state: &mut ExecutionState, op: OpInvocation, lane: ElementwiseOp) -> Evaluated {
    let (invocation, width) = (
        ElementwiseInvocation { lane, descriptor: op.descriptor, from: op.types[1], to: op.types[1] },
        state.width(op.types[1])?,
    );
    for (pointer, is_enabled) in op.operands[0].iter().zip(op.operands[2]) {
        let is_enabled = state.freeze(is_enabled);
        state.with_guard(&is_enabled, |state| {
            let address = check_address(state, pointer, &Term::new(64, 1u8));
            let bit_address = BitAddress::of_lane(state, &address, width, 1, 0);
            let old = bit_address.load(state, width, op.types[1]);
            invocation.apply(state, &[&old, &op.operands[1][0]]).map(|new| bit_address.store(state, &new, false))
        })?;
    }
    Ok(ScalarValues::new())
}
