//! Constant folding, and folds of `unpack` of `pack` and of `get_field` of `set_field`.

use std::sync::LazyLock;

use lanefold_ir::semantics::{ByteAddress, Choice, ExecutionState, MemoryModel, OpInvocation, ScalarValue, Term};
use lanefold_ir::{Const, ConstKind, Function, Layout, OpDescriptor, Type, TypeClasses, TypeKind, Value, Values};

use crate::{ElementwiseOp, ops};

/// The maximum lane count of a non-splat constant that folding materializes.
const MAX_LANES: u32 = 4096;

fn to_single_result(constant: Const) -> Option<Values> {
    Some([constant.into()].into())
}

/// Builds the constant of type `ty` whose lane `i` is `lane(i)`. If `is_uniform`, splats lane 0.
fn build_constant(ty: Type, is_uniform: bool, lane: impl Fn(usize) -> Option<Const>) -> Option<Const> {
    match ty.lanes() {
        None => lane(0),
        Some(_) if is_uniform => Some(Const::splat(ty, lane(0)?)),
        Some(lanes) if lanes.scalable || lanes.min > MAX_LANES => None,
        Some(lanes) => Some(Const::vector(ty, (0..lanes.min as usize).map(lane).collect::<Option<_>>()?)),
    }
}

fn get_lane(constant: Const, index: usize) -> Option<Const> {
    if constant.ty().is(TypeClasses::VECTOR) { constant.lane(index) } else { Some(constant) }
}

/// Whether `lane` is a denormal, which the function's denormal mode may flush to zero.
fn is_denormal(lane: Const) -> bool {
    let TypeKind::Float(kind) = lane.ty().kind() else { return false };
    lane.bits().and_then(|bits| bits.try_into().ok()).is_some_and(|bits| kind.is_denormal(bits))
}

/// The memory model for folding: elementwise ops access no memory, and nondeterministic values fold to zero.
pub struct NoMemory;

impl MemoryModel for NoMemory {
    fn read(&mut self, _: &Term, _: ByteAddress) -> Option<ScalarValue> {
        None
    }

    fn write(&mut self, _: &Term, _: ByteAddress, _: ScalarValue) -> Option<()> {
        None
    }

    fn allocate(&mut self, _: u64, _: u64) -> Option<u64> {
        None
    }

    fn is_in_same_object(&mut self, _: &Term, _: &Term) -> Term {
        Term::bool(true)
    }

    fn choose_bits(&mut self, choice: Choice) -> Term {
        Term::new(choice.width, 0u8)
    }
}

/// Evaluates the op's semantics on constant operands. Pointers are not folded, since their width depends on the data
/// layout.
pub fn fold_elementwise(
    _: &Function,
    descriptor: OpDescriptor,
    operands: &[Value],
    results: &[Type],
) -> Option<Values> {
    static LAYOUT: LazyLock<Layout> = LazyLock::new(Layout::default);
    let first = operands[0].as_const()?;
    if (first.is_ones() || first.is_zero())
        && crate::get_elementwise_op(descriptor.opcode) == Some(ElementwiseOp::Select)
    {
        return Some([operands[if first.is_ones() { 1 } else { 2 }]].into());
    }
    operands.iter().all(|operand| operand.as_const().is_some()).then_some(())?;
    let constants: Vec<_> = operands.iter().filter_map(|operand| operand.as_const()).collect();
    let (types, result): (Vec<_>, _) =
        (constants.iter().map(|constant| constant.ty().element()).collect(), results[0].element());
    types.iter().chain([&result]).try_for_each(|ty| ty.lane_bits().map(|_| ()))?;
    to_single_result(build_constant(
        results[0],
        constants.iter().all(|constant| constant.uniform().is_some()),
        |index| {
            let mut memory = NoMemory;
            let mut state = ExecutionState::new(&LAYOUT, 1, &mut memory);
            let lanes: Vec<_> = constants
                .iter()
                .map(|&constant| state.constant(get_lane(constant, index).filter(|&lane| !is_denormal(lane))?).ok())
                .collect::<Option<_>>()?;
            let operands: Vec<_> = lanes.iter().map(Vec::as_slice).collect();
            let scalar_values = descriptor.opcode.def().semantics?(
                &mut state,
                OpInvocation { descriptor, operands: &operands, types: &types, results: &[result] },
            );
            scalar_values.ok().filter(|_| state.reason.is_none())?.first()?.to_constant(result)
        },
    )?)
}

pub fn fold_extract(_: &Function, _: OpDescriptor, operands: &[Value], results: &[Type]) -> Option<Values> {
    let vector = operands[0].as_const()?;
    let extract_lane =
        || Some(vector.lane(operands[1].as_const()?.to_u64()? as usize).unwrap_or(Const::poison(results[0])));
    to_single_result(vector.uniform().or_else(|| vector.is_known().then(extract_lane)?)?)
}

pub fn fold_splat(_: &Function, _: OpDescriptor, operands: &[Value], results: &[Type]) -> Option<Values> {
    to_single_result(Const::splat(results[0], operands[0].as_const()?))
}

pub fn fold_step(_: &Function, _: OpDescriptor, _: &[Value], results: &[Type]) -> Option<Values> {
    to_single_result(build_constant(results[0], false, |index| Some(Const::int(results[0].element(), index)))?)
}

fn count_part_lanes(part: Type) -> usize {
    part.lanes().map_or(1, |lanes| lanes.min as usize)
}

pub fn fold_pack(_: &Function, _: OpDescriptor, operands: &[Value], results: &[Type]) -> Option<Values> {
    let parts: Vec<_> = operands.iter().map(|operand| operand.as_const()).collect::<Option<_>>()?;
    let (is_uniform, part_length) =
        (parts.iter().all(|&part| part == parts[0] && part.uniform().is_some()), count_part_lanes(parts[0].ty()));
    to_single_result(build_constant(results[0], is_uniform, |index| {
        get_lane(parts[index / part_length], index % part_length)
    })?)
}

pub fn fold_unpack(function: &Function, _: OpDescriptor, operands: &[Value], results: &[Type]) -> Option<Values> {
    if let Some(pack) = function.defining_op(operands[0]).filter(|&op| function.opcode(op) == ops().pack) {
        return (*function.types(function.operands(pack)) == *results).then(|| function.operands(pack).collect());
    }
    let vector = operands[0].as_const().filter(|vector| !matches!(vector.kind(), ConstKind::Foreign(_)))?;
    let get_lane_or_poison = |index| Some(vector.lane(index).unwrap_or(Const::poison(vector.ty().element())));
    let build_part = |(part_index, &ty): (usize, &Type)| {
        build_constant(ty, vector.uniform().is_some(), |index| {
            get_lane_or_poison(part_index * count_part_lanes(ty) + index)
        })
    };
    results.iter().enumerate().map(|entry| build_part(entry).map(Value::from)).collect()
}

/// Forwards the value that a preceding `set_field` inserted at the same path.
pub fn fold_get_field(function: &Function, descriptor: OpDescriptor, operands: &[Value], _: &[Type]) -> Option<Values> {
    const MAX_CHAIN_LENGTH: usize = 16;
    let get_set_field_op =
        |aggregate| function.defining_op(aggregate).filter(|&op| function.opcode(op) == ops().set_field);
    let first_index = |descriptor: OpDescriptor| descriptor.attrs.values()[0].ints()[0];
    let mut setters =
        std::iter::successors(get_set_field_op(operands[0]), |&op| get_set_field_op(function.operand(op, 0)))
            .take(MAX_CHAIN_LENGTH);
    let last = setters.find(|&op| first_index(function.descriptor(op)) == first_index(descriptor))?;
    (function.descriptor(last).attrs == descriptor.attrs).then(|| [function.operand(last, 1)].into())
}
