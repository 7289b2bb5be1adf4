//! The hooks that canonicalize a `plan.repeat`, and that replace it and `plan.when` by branches.

use hashbrown::HashSet;
use lanefold_builtin::ops;
use lanefold_ir::{Block, CfgBuilder, Const, Function, InsertionPoint, Op, Type, Values};

use crate::plan_ops;

/// Moves the phis of the loop `do_while` to the start of its body, and their back-edge values to its end.
pub fn group_phis(function: &mut Function, do_while: Op) {
    let (plan, body) = (plan_ops(), function.only_block(do_while));
    let Some(first_non_phi) = function.ops(body).find(|&op| function.opcode(op) != plan.phi) else { return };
    let mut reversed = std::iter::successors(function.terminator(body), |&op| function.previous_op(op));
    let condition = reversed.find(|&op| function.opcode(op) == plan.condition);
    let is_misplaced = |&op: &Op| [plan.phi, plan.set_backedge_value].contains(&function.opcode(op));
    let remaining = std::iter::successors(Some(first_non_phi), |&op| function.next_op(op));
    let misplaced: Vec<_> = remaining.take_while(|&op| Some(op) != condition).filter(is_misplaced).collect();
    for op in misplaced {
        if function.opcode(op) == plan.set_backedge_value {
            if let Some(condition) = condition {
                function.move_op(op, InsertionPoint::Before(condition));
            }
        } else if function.defining_block(function.operand(op, 0)) != Some(body) {
            function.move_op(op, InsertionPoint::Before(first_non_phi));
        }
    }
}

/// The phis become the parameters of the loop header.
pub fn flatten_do_while(builder: &mut dyn CfgBuilder, do_while: Op, current: Block, join: Block) {
    let (plan, function) = (plan_ops(), builder.function());
    let is_loop_control = |&op: &Op| [plan.phi, plan.set_backedge_value, plan.condition].contains(&function.opcode(op));
    let control_ops: Vec<_> = function.ops(function.only_block(do_while)).filter(is_loop_control).collect();
    let (header, yield_op) = builder.inline_region(do_while, current);
    let function = builder.function();
    let (mut starts, mut backedge_values, mut condition) = (Values::new(), Values::new(), Const::bool(false).into());
    for op in control_ops {
        let (opcode, operand) = (function.opcode(op), function.operand(op, 0));
        if opcode == plan.phi {
            starts.push(operand);
            backedge_values.push(function.result(op));
            function.results_to_params(op, header);
        } else if opcode == plan.condition {
            condition = operand;
        } else if let Some(index) = function.params(header).iter().position(|&param| param == operand) {
            backedge_values[index] = function.operand(op, 1);
        }
        function.erase(op);
    }
    builder.build_branch(do_while, header, &starts);
    builder.build_conditional_branch(yield_op, condition, [(header, &backedge_values), (join, &[])]);
    builder.function().erase(yield_op);
}

/// Each live-out value becomes a parameter of the join block, and is poison if the region is skipped.
pub fn flatten_if_then(builder: &mut dyn CfgBuilder, if_then: Op, current: Block, join: Block) {
    let (body, yield_op) = builder.inline_region(if_then, current);
    let function = builder.function();
    let get_blocks =
        || std::iter::successors(Some(body), |&block| function.next_block(block).filter(|&next| next != join));
    let blocks: HashSet<_> = get_blocks().collect();
    let is_outside = |function: &Function, user| function.block_of(user).is_some_and(|block| !blocks.contains(&block));
    let get_definitions =
        |block| function.params(block).iter().copied().chain(function.ops(block).flat_map(|op| function.results(op)));
    let live_outs: Values = get_blocks()
        .flat_map(get_definitions)
        .filter(|&value| function.all_users(value).any(|user| is_outside(function, user)))
        .collect();
    for &value in &live_outs {
        let param = function.add_param(join, function.ty(value));
        function.replace_uses_if(value, param, is_outside);
    }
    let poisons: Values = live_outs.iter().map(|&value| Const::poison(function.ty(value)).into()).collect();
    let (operands, origin) = ([function.operand(if_then, 0)], function.origin(if_then));
    let freeze =
        function.add_op(InsertionPoint::Before(if_then), ops().freeze.into(), &operands, &[Type::bool()], origin);
    let condition = function.result(freeze);
    builder.build_conditional_branch(if_then, condition, [(body, &[]), (join, &poisons)]);
    builder.build_branch(yield_op, join, &live_outs);
    builder.function().erase(yield_op);
}
