//! The execution semantics of the ops.

use hashbrown::HashMap;
use lanefold_ir::semantics::{ExecutionState, ScalarValue, ScalarValues, Term};
use lanefold_ir::{Attr, Const, Function, Op, Value};

use crate::plan_ops;

/// The state of the plan loops of one function invocation.
#[derive(Default)]
pub struct PlanState {
    /// The iteration of the scalar loop.
    iteration: u64,
    lane_index: usize,
    /// The operand of the last `plan.again`.
    takes_backedge: bool,
    /// The value of each phi, once a `plan.next` has set it.
    phi_values: HashMap<Value, ScalarValues>,
    /// The value in each lane of every operand of a `plan.all`.
    lane_values: HashMap<Value, ScalarValues>,
}

/// What an interpreter provides to execute the ops of the dialect in the function `'f`.
pub trait PlanInterpreter<'f> {
    /// Why execution stops.
    type Error;

    /// The function that is being executed.
    fn function(&self) -> &'f Function;

    /// The state of its plan loops.
    fn plan_state(&mut self) -> &mut PlanState;

    /// Executes the region of `op` once, and returns what it yields.
    fn execute_region(&mut self, machine: &mut ExecutionState, op: Op) -> Result<Vec<ScalarValues>, Self::Error>;

    /// The truth value of the branch condition `condition` of `op`.
    fn evaluate_condition(
        &self,
        machine: &mut ExecutionState,
        op: Op,
        condition: &ScalarValue,
    ) -> Result<bool, Self::Error>;

    /// The current contents of `value`, which `op` reads.
    fn read_value(&self, machine: &mut ExecutionState, op: Op, value: Value) -> Result<ScalarValues, Self::Error>;

    /// Sets the contents of `value`.
    fn write_value(&mut self, value: Value, contents: ScalarValues);

    /// The error that `op` cannot be executed, for `reason`.
    fn report_unsupported(&self, op: Op, reason: &str) -> Self::Error;
}

/// Executes `op`, which must be one of [`plan_ops`], and returns its results.
pub fn execute_op<'f, I: PlanInterpreter<'f>>(
    interpreter: &mut I,
    machine: &mut ExecutionState,
    op: Op,
    operands: Vec<ScalarValues>,
) -> Result<Vec<ScalarValues>, I::Error> {
    let (function, plan) = (interpreter.function(), plan_ops());
    let (opcode, state) = (function.opcode(op), interpreter.plan_state());
    if opcode == plan.phi {
        return Ok(vec![state.phi_values.get(&function.result(op)).unwrap_or(&operands[0]).clone()]);
    } else if opcode == plan.induction {
        let (start, step) = (&operands[0][0], &operands[1][0]);
        let offset = &step.bits.resize(start.bits.width(), true) * &start.bits.constant_like(state.iteration);
        let poison = &start.poison | Term::bool(state.iteration > 0) & &step.poison;
        return Ok(vec![vec![ScalarValue::new(&start.bits + &offset, poison)]]);
    } else if opcode == plan.extract_lane {
        let lane = operands[0].get(state.lane_index).cloned();
        return Ok(vec![vec![lane.ok_or_else(|| interpreter.report_unsupported(op, "it has too few lanes"))?]]);
    } else if opcode == plan.build_vector {
        let build_splat = || vec![operands[0][0].clone(); machine.lanes(function.ty(function.result(op)))];
        return Ok(vec![state.lane_values.get(&function.operand(op, 0)).cloned().unwrap_or_else(build_splat)]);
    } else if opcode == plan.plan_loop {
        return execute_plan_loop(interpreter, machine, op, operands);
    } else if opcode == plan.set_backedge_value {
        state.phi_values.insert(function.operand(op, 0), operands[1].clone());
    } else if opcode == plan.condition {
        interpreter.plan_state().takes_backedge = interpreter.evaluate_condition(machine, op, &operands[0][0])?;
    } else if opcode == plan.do_while {
        execute_iterations(interpreter, machine, op, None)?;
    } else if opcode == plan.replicate {
        execute_replicate(interpreter, machine, op, &operands)?;
    } else {
        execute_if_then(interpreter, machine, op, &operands[0][0])?;
    }
    Ok(Vec::new())
}

fn create_poison<'f, I: PlanInterpreter<'f>>(
    interpreter: &I,
    machine: &mut ExecutionState,
    op: Op,
    value: Value,
) -> Result<ScalarValues, I::Error> {
    interpreter.read_value(machine, op, Const::poison(interpreter.function().ty(value)).into())
}

fn get_nested_values(function: &Function, op: Op) -> impl Iterator<Item = Value> {
    function.collect_nested_ops(op).into_iter().flat_map(|nested| function.results(nested))
}

fn execute_if_then<'f, I: PlanInterpreter<'f>>(
    interpreter: &mut I,
    machine: &mut ExecutionState,
    op: Op,
    condition: &ScalarValue,
) -> Result<(), I::Error> {
    let frozen = machine.freeze(condition).into();
    if interpreter.evaluate_condition(machine, op, &frozen)? {
        return interpreter.execute_region(machine, op).map(|_| ());
    }
    for value in get_nested_values(interpreter.function(), op) {
        let poison = create_poison(interpreter, machine, op, value)?;
        interpreter.write_value(value, poison);
    }
    Ok(())
}

/// Executes the region of `op` until its condition is false or `last_iteration` has run. Returns what it last yields.
fn execute_iterations<'f, I: PlanInterpreter<'f>>(
    interpreter: &mut I,
    machine: &mut ExecutionState,
    op: Op,
    last_iteration: Option<u64>,
) -> Result<Vec<ScalarValues>, I::Error> {
    let (function, mut iteration) = (interpreter.function(), 0);
    interpreter.plan_state().phi_values.retain(|&phi, _| !function.is_defined_inside(op, phi));
    loop {
        if function.opcode(op) == plan_ops().plan_loop {
            interpreter.plan_state().iteration = iteration;
        }
        let yielded = interpreter.execute_region(machine, op)?;
        if !interpreter.plan_state().takes_backedge || last_iteration == Some(iteration) {
            return Ok(yielded);
        }
        iteration += 1;
    }
}

/// A `plan.loop` may leave any number of iterations to the scalar loop. Here it executes all of them, or none.
fn execute_plan_loop<'f, I: PlanInterpreter<'f>>(
    interpreter: &mut I,
    machine: &mut ExecutionState,
    op: Op,
    mut operands: Vec<ScalarValues>,
) -> Result<Vec<ScalarValues>, I::Error> {
    let function = interpreter.function();
    let is_executed = interpreter.evaluate_condition(machine, op, &operands[0][0])?
        && function.descriptor(op).attr("finishes") != Some(&Attr::Int(0));
    let last_iteration = operands[1][0].bits.to_u64().filter(|_| operands[1][0].poison.to_bool() == Some(false));
    let mut results = vec![vec![Term::bool(is_executed).into()]];
    results.extend(if is_executed {
        execute_iterations(interpreter, machine, op, last_iteration)?
    } else {
        operands.split_off(2)
    });
    for value in function.results(op).skip(results.len()) {
        results.push(create_poison(interpreter, machine, op, value)?);
    }
    Ok(results)
}

fn execute_replicate<'f, I: PlanInterpreter<'f>>(
    interpreter: &mut I,
    machine: &mut ExecutionState,
    op: Op,
    operands: &[ScalarValues],
) -> Result<(), I::Error> {
    let (function, mask) = (interpreter.function(), &operands[1]);
    let mut read_count = |index: usize| machine.require_non_poison(&operands[index][0], "a count").to_u64();
    let (Some(first_iteration), Some(lane_count)) = (read_count(0), read_count(3)) else {
        return Err(interpreter.report_unsupported(op, "its trip count depends on the inputs"));
    };
    let is_collected =
        |&value: &Value| function.users(value).any(|user| function.opcode(user) == plan_ops().build_vector);
    let collected: Vec<_> = get_nested_values(function, op).filter(is_collected).collect();
    for &value in &collected {
        let poison = create_poison(interpreter, machine, op, value)?;
        interpreter.plan_state().lane_values.insert(value, vec![poison[0].clone(); mask.len()]);
    }
    for (lane_index, is_active) in mask.iter().enumerate().take(lane_count as usize) {
        if !interpreter.evaluate_condition(machine, op, is_active)? {
            continue;
        }
        let state = interpreter.plan_state();
        (state.iteration, state.lane_index) = (first_iteration.wrapping_add(lane_index as u64), lane_index);
        interpreter.execute_region(machine, op)?;
        for &value in &collected {
            let contents = interpreter.read_value(machine, op, value)?;
            interpreter
                .plan_state()
                .lane_values
                .entry(value)
                .and_modify(|lanes| lanes[lane_index] = contents[0].clone());
        }
    }
    Ok(())
}
