//! The structural checks. Each error completes a sentence that starts with the op's name.

use lanefold_builtin::ops;
use lanefold_ir::{Function, Op, Opcode};

use crate::plan_ops;

type CheckResult = Result<(), String>;
pub type Check = fn(&Function, Op) -> CheckResult;

fn require(condition: bool, message: &str) -> CheckResult {
    if condition { Ok(()) } else { Err(message.into()) }
}

fn has_ancestor(function: &Function, op: Op, opcodes: &[Opcode]) -> bool {
    function.ancestors(op).any(|ancestor| opcodes.contains(&function.opcode(ancestor)))
}

pub fn check_in_loop(function: &Function, op: Op) -> CheckResult {
    let loops = [plan_ops().plan_loop, plan_ops().do_while];
    require(has_ancestor(function, op, &loops), "belongs in a `plan.loop` or a `plan.repeat`")
}

pub fn check_in_replicate(function: &Function, op: Op) -> CheckResult {
    require(has_ancestor(function, op, &[plan_ops().replicate]), "belongs in a `plan.lanes`")
}

pub fn check_phi(function: &Function, op: Op) -> CheckResult {
    let phi = function.defining_op(function.operand(op, 0));
    require(phi.is_some_and(|phi| function.opcode(phi) == plan_ops().phi), "needs a `plan.carry` to set")
}

pub fn check_open_region(function: &Function, op: Op) -> CheckResult {
    let block = function.only_block(op);
    let is_empty_yield = |end| function.opcode(end) == ops().region_end && function.operands(end).len() == 0;
    require(
        function.params(block).is_empty() && function.terminator(block).is_some_and(is_empty_yield),
        "needs a region that takes and yields nothing",
    )?;
    if function.opcode(op) != plan_ops().do_while {
        return Ok(());
    }
    let find_ops = |opcode| function.ops(block).filter(move |&nested| function.opcode(nested) == opcode);
    require(find_ops(plan_ops().condition).count() == 1, "needs one `plan.again`")?;
    let has_invariant_start = |phi| !function.is_defined_inside(op, function.operand(phi, 0));
    require(find_ops(plan_ops().phi).all(has_invariant_start), "needs each carry to start at a value from outside")
}

pub fn check_loop(function: &Function, op: Op) -> CheckResult {
    let (block, results) = (function.only_block(op), function.types(function.results(op).skip(1)));
    let yielded = function.terminator(block).map(|end| function.types(function.operands(end)));
    require(yielded.as_ref() == Some(&results), "needs its region to yield its results after the first")?;
    require(results.starts_with(&function.types(function.operands(op).skip(2))), "needs a result for each start")
}
