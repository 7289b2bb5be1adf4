//! `undef` operands. Each use of `undef`, or of a value computed from it, may see other bits. So may each lane of
//! a broadcast, since LLVM folds a splat of `undef` to `undef`.
//!
//! A target that uses an operand once refines the source on `undef` if it does on every value. For any other operand,
//! both functions are expanded so that each use has its own computation.

use hashbrown::{HashMap, HashSet};
use lanefold_builtin::ops;
use lanefold_ir::semantics::{SymbolicConstant, Term};
use lanefold_ir::{Const, Effect, Function, InsertionPoint, Op, OpMetadata, Traits, Type, TypeClasses, Value};

use crate::inputs::Inputs;
use crate::logic::VariableKind;

/// The maximum number of ops in an expanded function.
const MAX_OPS: usize = 4000;
/// The index of the first variable that tells whether a scalar is `undef`.
const FIRST_FLAG: usize = 1 << 26;
/// The operands, by name, on which `undef` is undefined behaviour.
const DEFINED_OPERANDS: [&str; 4] = ["address", "stride", "evl", "a_evl"];

/// A parameter that may be `undef`.
pub struct UndefCandidate {
    pub index: usize,
    /// Whether it is `undef` in all lanes or in none.
    pub is_splat: bool,
    pub condition: Term,
}

/// Two functions in which symbolic constants replace the parameters that may be `undef`.
pub struct UndefVariant {
    pub functions: [Function; 2],
    pub inputs: Inputs,
}

/// Whether the results of `op` are as indeterminate as its operands, and computing it again has no effect.
fn propagates_undef(function: &Function, op: Op) -> bool {
    let def = function.opcode(op).def();
    def.regions == 0 && def.effect <= Effect::Traps && def.semantics.is_some() && !def.traits.contains(Traits::DISTINCT)
}

/// Whether `op` may copy one scalar of its operands into several lanes.
fn is_broadcast(function: &Function, op: Op) -> bool {
    match function.opcode(op).name() {
        "vector.splat" | "vp.splat" | "vector.lane_mask" => true,
        "vector.gep" => function.operands(op).any(|operand| !function.ty(operand).is(TypeClasses::VECTOR)),
        "vector.shuffle" => {
            let indices = function.descriptor(op).attrs.values()[0].ints();
            let is_repeated = |(lane, index): (usize, &i64)| *index >= 0 && indices[..lane].contains(index);
            indices.is_empty()
                || function.ty(function.result(op)).is_scalable()
                || indices.iter().enumerate().any(is_repeated)
        }
        _ => false,
    }
}

/// Takes each lane of the result of `op` from a separate use of it, and returns the ops that it adds.
fn separate_lanes(function: &mut Function, op: Op, vscale: u32) -> Option<Vec<Op>> {
    let (vector, uses) = (function.result(op), list_uses(function, function.result(op)));
    let (ty, position) = (function.ty(vector), InsertionPoint::Before(function.next_op(op)?));
    let lanes = ty.lanes().map(|lanes| lanes.min * if lanes.scalable { vscale } else { 1 })?;
    let (mut rebuilt, mut new_ops) = (Value::from(Const::poison(ty)), Vec::new());
    for index in (0..lanes).map(|lane| Const::int(Type::int(64), lane).into()) {
        let extract =
            function.add_op(position, ops().extract.into(), &[vector, index], &[ty.element()], OpMetadata::default());
        let insert = function.add_op(
            position,
            ops().insert.into(),
            &[rebuilt, function.result(extract), index],
            &[ty],
            OpMetadata::default(),
        );
        rebuilt = function.result(insert);
        new_ops.extend([extract, insert]);
    }
    uses.into_iter().for_each(|(user, index)| function.set_operand(user, index, rebuilt));
    Some(new_ops)
}

fn list_uses(function: &Function, value: Value) -> Vec<(Op, usize)> {
    let mut users = HashSet::new();
    let find_uses = |op: Op| {
        function.operands(op).enumerate().filter(move |entry| entry.1 == value).map(move |(index, _)| (op, index))
    };
    function.users(value).filter(|&op| users.insert(op)).flat_map(find_uses).collect()
}

/// Whether `value` can reach more than one use.
fn is_duplicated(function: &Function, value: Value) -> bool {
    let mut users = function.users(value);
    match (users.next(), users.next()) {
        (Some(user), None)
            if is_broadcast(function, user)
                || function.ancestors(user).any(|op| function.opcode(op).is(Traits::LOOP)) =>
        {
            true
        }
        (Some(user), None) => {
            propagates_undef(function, user) && function.results(user).any(|result| is_duplicated(function, result))
        }
        (_, second) => second.is_some(),
    }
}

fn requires_defined_value(function: &Function, value: Value) -> bool {
    list_uses(function, value).into_iter().any(|(op, index)| {
        let (opcode, name) = (
            function.opcode(op),
            function.opcode(op).def().signature.operand(index).map_or("", |operand| operand.name),
        );
        let is_unconditional = function.block_of(op) == Some(function.entry());
        is_unconditional
            && (DEFINED_OPERANDS.contains(&name) && !opcode.name().ends_with("gep")
                || [ops().if_else, ops().cond_br, ops().switch].contains(&opcode))
    })
}

/// Copies each op that depends on `sources` until each result has one use. Returns `None` if that takes too many ops.
fn separate_uses(function: &mut Function, sources: &[Value], vscale: u32) -> Option<()> {
    let (mut indeterminate, mut dependent_ops): (HashSet<Value>, _) = (sources.iter().copied().collect(), Vec::new());
    for op in function.walk(function.body()) {
        if propagates_undef(function, op) && function.operands(op).any(|operand| indeterminate.contains(&operand)) {
            indeterminate.extend(function.results(op));
            dependent_ops.push(op);
            for new_op in if is_broadcast(function, op) { separate_lanes(function, op, vscale)? } else { Vec::new() } {
                indeterminate.insert(function.result(new_op));
                dependent_ops.push(new_op);
            }
        }
    }
    for &op in dependent_ops.iter().rev() {
        for (position, result) in function.results(op).enumerate() {
            for (user, index) in list_uses(function, result).into_iter().skip(1) {
                let copy = function.copy_op(op, InsertionPoint::Before(op), &mut HashMap::new());
                function.set_operand(user, index, function.results(copy).nth(position)?);
            }
        }
        (function.size() <= MAX_OPS).then_some(())?;
    }
    Some(())
}

/// Returns the variant of `functions` that checks the `candidates` that the target duplicates, if there are any. The error
/// means that it would be too large.
pub fn build_undef_variant(
    functions: [&Function; 2],
    inputs: &Inputs,
    candidates: &[UndefCandidate],
) -> Option<Result<UndefVariant, ()>> {
    let get_param = |function: &Function, index: usize| function.params(function.entry())[index];
    let [source, target] = functions;
    let is_relevant = |candidate: &&UndefCandidate| {
        is_duplicated(target, get_param(target, candidate.index))
            && !requires_defined_value(source, get_param(source, candidate.index))
    };
    let candidates =
        Some(Vec::from_iter(candidates.iter().filter(is_relevant))).filter(|candidates| !candidates.is_empty())?;
    let (mut functions, mut inputs, mut constants) = (functions.map(Function::clone), inputs.clone(), Vec::new());
    for &&UndefCandidate { index, is_splat, ref condition } in &candidates {
        let (constant, scalars) = (
            Const::foreign(source.ty(get_param(source, index)), &format!("?undef{index}")),
            inputs.arguments[index].clone(),
        );
        let create_flag = |lane| {
            VariableKind::Definedness.create_variable(FIRST_FLAG + (index << 12) + if is_splat { 0 } else { lane }, 1)
                & condition
        };
        inputs.symbols.constants.push(SymbolicConstant {
            constant,
            undef: (0..scalars.len()).map(create_flag).collect(),
            scalars,
        });
        constants.push(Value::from(constant));
        functions.iter_mut().for_each(|function| function.replace_uses(get_param(function, index), constant.into()));
    }
    let is_expanded = functions.iter_mut().all(|function| separate_uses(function, &constants, inputs.vscale).is_some());
    Some(if is_expanded { Ok(UndefVariant { functions, inputs }) } else { Err(()) })
}
