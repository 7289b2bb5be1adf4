//! Expands declared ops and the invariants of declared types into built-in ops.

use lanefold_builtin::ops;
use lanefold_ir::{Function, InsertionPoint, Result};
use lanefold_lang::{Environment, Library};

use super::MAX_DEPTH;

/// Makes each part of a value of a declared type poison where the type's invariant is false. A proof then assumes the
/// invariant of what the source unpacks, and must show it for what the target packs.
pub fn insert_invariants(library: &Library, environment: &Environment, function: &mut Function) -> Result<()> {
    for op in Vec::from_iter(function.live_ops()) {
        let Some((ty, parts)) = library.find_constrained_parts(function, op) else { continue };
        let is_unpack = parts.first().is_some_and(|&part| function.defining_op(part) == Some(op));
        let (position, first_new_op) = (function.next_op(op).filter(|_| is_unpack).unwrap_or(op), function.op_bound());
        let Some(condition) = library.build_invariant(environment, function, position, (ty, &parts))? else { continue };
        for (index, part) in parts.into_iter().enumerate() {
            let (descriptor, origin) = (ops().poison_unless.into(), function.origin(op));
            let check = function.add_op(
                InsertionPoint::Before(position),
                descriptor,
                &[condition, part],
                &[function.ty(part)],
                origin,
            );
            match is_unpack {
                true => function
                    .replace_uses_if(part, function.result(check), |_, user| (user.as_u32() as usize) < first_new_op),
                false => function.set_operand(op, index, function.result(check)),
            }
        }
    }
    Ok(())
}

/// Replaces each declared op of `function` by its `means` clause.
pub fn expand_semantics(library: &Library, environment: &Environment, mut function: Function) -> Result<Function> {
    let mut worklist: Vec<_> = function.live_ops().map(|op| (op, 0)).collect();
    while let Some((op, depth)) = worklist.pop() {
        let Some(rule) = library.semantics(function.opcode(op)).filter(|_| function.block_of(op).is_some()) else {
            continue;
        };
        let Some(form) = library.forms(rule, library.rule(rule).members[0]).next() else { continue };
        if depth == MAX_DEPTH {
            return Err(library.error(library.rule(rule).location, "this op's `means` clause is recursive"));
        }
        let types = function.types(function.operands(op).chain(function.results(op)));
        if types.iter().any(|&ty| ty.is_declared() && library.get_representation(ty).is_err()) {
            continue;
        }
        if let Ok(matched) = library.try_match(environment, &mut function, op, form)? {
            let bound = function.op_bound();
            let values = library.build(environment, &mut function, matched)?;
            function.replace_op(op, &values);
            worklist.extend(function.live_ops_since(bound).map(|new| (new, depth + 1)));
        }
    }
    Ok(function)
}
