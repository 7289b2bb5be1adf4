//! Whether the two sides of a rewrite treat all lane counts, or all integer widths, alike. One instance then stands for
//! all of them.

use lanefold_builtin::get_elementwise_op;
use lanefold_ir::{ConstKind, Function, Op, Opcode, Type, TypeClasses, Value};
use lanefold_lang::Aspects;

use super::operands::{Kinds, Operand, is_control_operand};

/// The ops, by the last part of their name, that only copy elements.
const MOVES: [&str; 21] = [
    "select",
    "merge",
    "unpredictable",
    "freeze",
    "extract",
    "insert",
    "splat",
    "shuffle",
    "reverse",
    "splice",
    "splice_left",
    "splice_right",
    "interleave",
    "deinterleave",
    "pack",
    "unpack",
    "get_part",
    "set_part",
    "compress",
    "get_field",
    "set_field",
];

fn is_control_flow(opcode: Opcode) -> bool {
    opcode.name().starts_with("cf.")
}

fn is_move(opcode: Opcode) -> bool {
    let suffix = opcode.name().split_once('.').map_or("", |(_, suffix)| suffix);
    is_control_flow(opcode) || opcode.def().semantics.is_some() && MOVES.contains(&suffix)
}

fn is_lanewise(opcode: Opcode) -> bool {
    get_elementwise_op(opcode).is_some()
        || opcode.def().predicate_operands > 0
        || ["vp.select", "vp.merge", "cf.return"].contains(&opcode.name())
}

/// Returns the aspects on which a pattern with `opcodes` depends. A declared op is judged by its expansion.
pub fn find_pattern_aspects(opcodes: &[Opcode]) -> Aspects {
    let mut aspects = Aspects::empty();
    aspects.set(Aspects::LANES, opcodes.iter().any(|&opcode| opcode.def().semantics.is_some() && !is_lanewise(opcode)));
    aspects.set(Aspects::WIDTH, !opcodes.iter().copied().all(is_move));
    aspects
}

fn is_evl_operand(function: &Function, op: Op, index: usize) -> bool {
    function.opcode(op).def().signature.operand(index).is_some_and(|operand| operand.name == "evl")
}

/// Whether each lane of the results depends only on that lane of the operands, and on whether it is below each evl.
fn has_independent_lanes(function: &Function, operands: &[Operand], source: &Function) -> bool {
    let list_uses = |function: &Function, value: Value| {
        let uses = function
            .live_ops()
            .flat_map(|op| function.operands(op).enumerate().map(move |(index, operand)| (op, index, operand)));
        uses.filter(|entry| entry.2 == value)
            .map(|(op, index, _)| is_evl_operand(function, op, index))
            .collect::<Vec<_>>()
    };
    let is_unconstrained_evl = |evl: Value| match operands.iter().find(|operand| operand.value == evl) {
        Some(operand) => {
            (operand.kinds.contains(Kinds::OPAQUE) || operand.kinds == Kinds::ZERO)
                && operand.may_be_undef.as_concrete().is_some()
                && [function, source].into_iter().all(|function| !list_uses(function, evl).contains(&false))
                && list_uses(source, evl).contains(&true)
        }
        None => evl.as_const().is_some_and(|constant| constant.is_zero()),
    };
    function.live_ops().all(|op| {
        is_lanewise(function.opcode(op))
            && function
                .operands(op)
                .enumerate()
                .all(|(index, operand)| !is_evl_operand(function, op, index) || is_unconstrained_evl(operand))
    })
}

fn contains_type(ty: Type, probe_type: Type) -> bool {
    ty.element() == probe_type
        || ty.is(TypeClasses::OTHER)
            && (0..2).filter_map(|index| ty.field(index)).any(|field| contains_type(field, probe_type))
}

/// Whether values of `probe_type` are only copied.
fn only_moves(function: &Function, probe_type: Type) -> bool {
    let is_probe = |value: Value| contains_type(function.ty(value), probe_type);
    function.live_ops().all(|op| {
        let is_copied = |(index, operand): (usize, Value)| {
            !is_probe(operand)
                || !is_control_operand(function.descriptor(op), index)
                    && operand.as_const().is_none_or(|constant| *constant.kind() == ConstKind::Poison)
        };
        let touches_probe = function.operands(op).chain(function.results(op)).any(is_probe);
        !touches_probe || is_move(function.opcode(op)) && function.operands(op).enumerate().all(is_copied)
    })
}

/// Returns the aspects, other than the `known` ones, on which the semantics of a rewrite depend.
pub fn find_semantic_aspects(
    functions: [&Function; 2],
    operands: &[Operand],
    probe_type: Option<Type>,
    known: Aspects,
) -> Aspects {
    let mut aspects = Aspects::empty();
    if !known.contains(Aspects::LANES) {
        aspects.set(
            Aspects::LANES,
            !functions.iter().all(|function| has_independent_lanes(function, operands, functions[0])),
        );
    }
    aspects
        .set(Aspects::WIDTH, probe_type.is_some_and(|ty| !functions.iter().all(|function| only_moves(function, ty))));
    aspects
}
