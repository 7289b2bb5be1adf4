//! Compiles ops to a [`Segment`] by running their semantics on symbolic terms, so no op's meaning is written again.

use hashbrown::{HashMap, HashSet};
use lanefold_builtin::ops;
use lanefold_ir::semantics::{ExecutionState, OpInvocation, ScalarValue, ScalarValues, Word};
use lanefold_ir::{Function, Layout, Op, Traits, Type, Types, Value};

use super::Frame;
use super::emit::Emitter;
use super::segment::{Assignments, Exit, Segment};

/// The number of scalars in a value, and of successors, above which an op is not compiled.
const MAX_SCALARS: usize = 64;
const MAX_SUCCESSORS: usize = 16;
/// The number of instructions, and of ops, after which a segment takes no further op. It bounds the depth of its terms.
const MAX_LENGTH: usize = 1000;

/// Compiles the longest sequence of ops from `first_op` on that a segment can represent, if it has any.
pub fn compile_segment(frame: &Frame, state: &ExecutionState, first_op: Op) -> Option<Segment> {
    let (emitter, values) = Default::default();
    let mut compiler = Compiler { layout: state.layout, vscale: state.vscale, emitter, values };
    let (function, mut compiled_ops, mut next_op) = (frame.function, HashSet::new(), Some(first_op));
    while let Some(op) = next_op {
        if !function.opcode(op).is(Traits::WEAK) {
            if compiler.append_op(frame, op).is_none() {
                break;
            }
            compiled_ops.insert(op);
        }
        next_op = function.next_op(op);
    }
    let mut segment = Segment { next_op, ..compiler.emitter.segment };
    segment.outputs.retain(|&(value, _)| function.users(value).any(|user| !compiled_ops.contains(&user)));
    (!compiled_ops.is_empty()).then_some(segment)
}

struct Compiler<'c> {
    layout: &'c Layout,
    vscale: u32,
    emitter: Emitter,
    /// The terms of each input and of each result so far, in the function whose ops are being compiled.
    values: HashMap<Value, ScalarValues>,
}

impl Compiler<'_> {
    fn create_state(&mut self) -> ExecutionState<'_> {
        ExecutionState::new(self.layout, self.vscale, &mut self.emitter)
    }

    /// Appends `op`. If that fails, the segment is left as it was, and no further op may be appended.
    fn append_op(&mut self, frame: &Frame, op: Op) -> Option<()> {
        let Segment { inputs, instructions, writes, op_count, .. } = &self.emitter.segment;
        let (input_count, instruction_count, write_count, op_count) =
            (inputs.len(), instructions.len(), writes.len(), *op_count);
        let compiled = self.compile_op(frame, op).filter(|_| !self.emitter.has_failed);
        let segment = &mut self.emitter.segment;
        let Some((outputs, exits)) = compiled else {
            segment.inputs.truncate(input_count);
            segment.instructions.truncate(instruction_count);
            segment.writes.truncate(write_count);
            segment.op_count = op_count;
            return None;
        };
        segment.outputs.extend(outputs);
        segment.exits = exits;
        Some(())
    }

    /// Returns the registers of the results of `op`, and its edges.
    fn compile_op(&mut self, frame: &Frame, op: Op) -> Option<(Assignments, Vec<Exit>)> {
        let function = frame.function;
        match frame.cache?.get_op(op).callee.get() {
            Some(callee) => self.inline_call(function, op, frame.interpreter.function(callee))?,
            None if function.opcode(op).def().semantics.is_some() => self.apply_semantics(function, op)?,
            None => return Some((Vec::new(), self.compile_branch(frame, op)?)),
        }
        Some((self.compile_assignments(function, function.results(op).map(|result| (result, result)))?, Vec::new()))
    }

    /// Counts an op, and returns the terms of its operands.
    fn begin_op(&mut self, function: &Function, op: Op) -> Option<Vec<ScalarValues>> {
        self.emitter.begin_op();
        let segment = &mut self.emitter.segment;
        segment.op_count += 1;
        if segment.instructions.len().max(segment.op_count as usize) > MAX_LENGTH {
            return None;
        }
        function.operands(op).map(|operand| self.get_terms(function, operand)).collect()
    }

    fn apply_semantics(&mut self, function: &Function, op: Op) -> Option<()> {
        let (semantics, operands) = (function.opcode(op).def().semantics?, self.begin_op(function, op)?);
        let operands: Vec<&[ScalarValue]> = operands.iter().map(Vec::as_slice).collect();
        let (types, results) = (function.types(function.operands(op)), function.types(function.results(op)));
        let scalar_counts: Vec<usize> =
            results.iter().map(|&ty| Some(self.list_scalars(ty)?.len())).collect::<Option<_>>()?;
        let invocation =
            OpInvocation { descriptor: function.descriptor(op), operands: &operands, types: &types, results: &results };
        let mut state = self.create_state();
        let mut scalar_values = semantics(&mut state, invocation).ok()?.into_iter();
        let undefined = state.undefined;
        for (result, count) in function.results(op).zip(scalar_counts) {
            self.values.insert(result, scalar_values.by_ref().take(count).collect());
        }
        self.emitter.abort_if(&undefined)
    }

    /// Compiles the body of `callee` in place of the call `op`, if it is a single block without calls.
    fn inline_call(&mut self, function: &Function, op: Op, callee: &Function) -> Option<()> {
        let end = callee.terminator(callee.entry()).filter(|&end| callee.opcode(end) == ops().ret)?;
        let params = callee.params(callee.entry()).iter().copied().zip(self.begin_op(function, op)?).collect();
        let caller_values = std::mem::replace(&mut self.values, params);
        for inner in callee.ops(callee.entry()).filter(|&inner| inner != end && !callee.opcode(inner).is(Traits::WEAK))
        {
            self.apply_semantics(callee, inner)?;
        }
        let results = self.begin_op(callee, end)?;
        self.values = caller_values;
        self.values.extend(function.results(op).zip(results));
        Some(())
    }

    fn compile_branch(&mut self, frame: &Frame, op: Op) -> Option<Vec<Exit>> {
        let function = frame.function;
        if !(1..=MAX_SUCCESSORS).contains(&function.successors(op).len()) {
            return None;
        }
        let operands = self.begin_op(function, op)?;
        let mut state = self.create_state();
        let conditions = frame.list_edge_conditions(&mut state, op, &operands).ok()?;
        let undefined = state.undefined;
        self.emitter.abort_if(&undefined)?;
        let compile_exit = |(edge, condition)| {
            let successor = function.successor(op, edge);
            let pairs = function.params(successor).iter().copied().zip(function.arguments(op, edge));
            let params = self.compile_assignments(function, pairs)?;
            Some(Exit { condition: self.emitter.compile_term(&condition)?, successor, params })
        };
        conditions.into_iter().map(compile_exit).collect()
    }

    /// Compiles the assignment of the second value of each pair to the first.
    fn compile_assignments(
        &mut self,
        function: &Function,
        pairs: impl Iterator<Item = (Value, Value)>,
    ) -> Option<Assignments> {
        let compile_pair = |(destination, source)| {
            let scalar_values = self.get_terms(function, source)?;
            Some((
                destination,
                scalar_values.iter().map(|scalar| self.emitter.compile_scalar(scalar)).collect::<Option<_>>()?,
            ))
        };
        pairs.map(compile_pair).collect()
    }

    fn list_scalars(&mut self, ty: Type) -> Option<Types> {
        self.create_state().scalars(ty).ok().filter(|scalars| scalars.len() <= MAX_SCALARS)
    }

    /// Returns the terms of `value`. A value that no compiled op defines becomes an input.
    fn get_terms(&mut self, function: &Function, value: Value) -> Option<ScalarValues> {
        let scalars = self.list_scalars(function.ty(value))?;
        if let Some(constant) = value.as_const() {
            return self.create_state().constant(constant).ok();
        }
        if !self.values.contains_key(&value) {
            let (mut scalar_values, mut registers) = (ScalarValues::new(), Vec::new());
            for ty in scalars {
                let width = self.create_state().width(ty).ok().filter(|&width| width <= Word::BITS)?;
                let (variable, register) = self.emitter.add_variable(width);
                scalar_values.push(variable.into());
                registers.push(register);
            }
            self.emitter.segment.inputs.push((value, registers));
            self.values.insert(value, scalar_values);
        }
        self.values.get(&value).cloned()
    }
}
