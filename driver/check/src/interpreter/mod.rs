//! The IR interpreter. On a symbolic condition it executes both arms of a `cf.if` and merges their results.

mod cache;
mod call;
mod compile;
mod emit;
mod expand;
mod segment;

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell, RefMut};
use std::sync::Arc;

use lanefold_builtin::ops;
use lanefold_ir::semantics::{ExecutionState, OpInvocation, ScalarValue, ScalarValues, SemanticsFn, Term};
use lanefold_ir::{Block, Diagnostic, Function, Layout, Op, Region, Result, Traits, Value};
use lanefold_lang::{Environment, Library};
use smallvec::SmallVec;

use crate::guarded::{self, Unrolling, merge_values};
use crate::logic::work;
use crate::runtime::Runtime;
use cache::FunctionCache;
pub(crate) use expand::expand_semantics;
use expand::insert_invariants;
use segment::Segment;

/// The maximum depth of calls, and of nested `means` expansions.
const MAX_DEPTH: usize = 200;
/// The work of executing one op and of computing one scalar, apart from the terms that they build.
const WORK_PER_STEP: u64 = 50;
const WORK_PER_SCALAR: u64 = 8;

/// The reason that an execution stopped early, with the span of the op.
#[derive(Clone, Debug)]
pub enum InterpError {
    /// The program has undefined behaviour.
    Undefined(Diagnostic),
    /// The op has no semantics, or the execution exceeded a limit.
    UnsupportedOrLimit(Diagnostic),
}

impl From<InterpError> for Diagnostic {
    fn from((InterpError::Undefined(error) | InterpError::UnsupportedOrLimit(error)): InterpError) -> Diagnostic {
        error
    }
}

/// Executes functions, with each declared op expanded by its `means` clause.
pub struct Interpreter<'a> {
    functions: Vec<Cow<'a, Function>>,
    /// The maximum number of ops in one execution.
    pub max_steps: u64,
    total_steps: std::cell::Cell<u64>,
    runtime: Option<RefCell<Runtime>>,
    /// By function index. It is empty without a runtime, since segments ignore provenance.
    caches: Vec<OnceCell<FunctionCache>>,
}

impl<'a> Interpreter<'a> {
    /// Returns `layout` extended with the representation of each type that `library` declares.
    pub fn layout(library: &Library, layout: &Layout) -> Layout {
        Layout { representations: library.representations().clone(), ..layout.clone() }
    }

    /// An interpreter for `functions`, which may call each other.
    pub fn new(
        library: &Library,
        layout: &Arc<Layout>,
        functions: impl IntoIterator<Item = &'a Function>,
    ) -> Result<Self> {
        let create_environment = || Environment::new(library, layout.clone(), None);
        let expand = |function: &'a Function| {
            let is_declared = |op| {
                library.semantics(function.opcode(op)).is_some()
                    || library.find_constrained_parts(function, op).is_some()
            };
            library.register_types(function);
            if !function.live_ops().any(is_declared) {
                return Ok(Cow::Borrowed(function));
            }
            let environment = create_environment();
            let mut expanded = expand_semantics(library, &environment, function.clone())?;
            insert_invariants(library, &environment, &mut expanded)?;
            library.register_types(&expanded);
            Ok(Cow::Owned(expanded))
        };
        let functions = functions.into_iter().map(expand).collect::<Result<_>>()?;
        Ok(Interpreter { functions, max_steps: 100_000_000, total_steps: 0.into(), runtime: None, caches: Vec::new() })
    }

    /// Gives semantics to globals and to the functions of the runtime libraries, and compiles hot ops. It is for one run, whose memory is not
    /// compared with another's.
    pub fn with_runtime(self) -> Self {
        let caches = self.functions.iter().map(|_| OnceCell::new()).collect();
        Interpreter { runtime: Some(RefCell::default()), caches, ..self }
    }

    /// Returns what the program has printed.
    pub fn take_output(&self) -> String {
        self.runtime.as_ref().map_or_else(String::new, |runtime| std::mem::take(&mut runtime.borrow_mut().output))
    }

    /// Returns the number of ops executed so far.
    pub fn total_steps(&self) -> u64 {
        self.total_steps.get()
    }

    /// Returns the function at `index`, with its declared ops expanded.
    pub fn function(&self, index: usize) -> &Function {
        &self.functions[index]
    }

    /// Runs the function at `index`, and returns its results.
    pub fn run(
        &self,
        state: &mut ExecutionState,
        index: usize,
        arguments: Vec<ScalarValues>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        self.run_unrolled(state, index, arguments, None)
    }

    /// The same. With `unrolling`, the conditions of the function's branches may be symbolic.
    pub(crate) fn run_unrolled(
        &self,
        state: &mut ExecutionState,
        index: usize,
        arguments: Vec<ScalarValues>,
        unrolling: Option<&mut Unrolling>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let mut steps = 0;
        let result = self.call(state, index, arguments, &mut steps, 0, unrolling);
        work::charge(WORK_PER_STEP * steps);
        self.total_steps.set(self.total_steps() + steps);
        result
    }

    fn call(
        &self,
        state: &mut ExecutionState,
        index: usize,
        arguments: Vec<ScalarValues>,
        steps: &mut u64,
        depth: usize,
        unrolling: Option<&mut Unrolling>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let function = self.function(index);
        let cache = self.caches.get(index).map(|cache| cache.get_or_init(|| FunctionCache::new(function)));
        let values =
            cache.and_then(FunctionCache::take_table).unwrap_or_else(|| vec![Vec::new(); function.value_bound()]);
        let mut frame =
            Frame { interpreter: self, function, cache, progress: Default::default(), values, steps, depth };
        let results = match unrolling.filter(|_| function.next_block(function.entry()).is_some()) {
            Some(unrolling) => guarded::run_function(&mut frame, state, arguments, unrolling),
            None => frame.run_region(state, Some(function.body()), arguments),
        };
        if let Some(cache) = cache {
            cache.recycle_table(frame.values);
        }
        results
    }
}

pub(crate) struct Frame<'f, 'a> {
    interpreter: &'f Interpreter<'a>,
    pub function: &'f Function,
    pub progress: lanefold_plan::PlanState,
    cache: Option<&'f FunctionCache>,
    /// By value id.
    values: Vec<ScalarValues>,
    steps: &'f mut u64,
    depth: usize,
}

impl Frame<'_, '_> {
    pub fn build_unsupported_error(&self, op: Op, reason: impl std::fmt::Display) -> InterpError {
        InterpError::UnsupportedOrLimit(Diagnostic::at(
            self.function.span(op),
            format!("cannot run `{}`: {reason}", self.function.opcode(op)),
        ))
    }

    /// Fails if the execution has unconditionally triggered undefined behaviour.
    fn check_undefined_behaviour(&self, state: &ExecutionState, op: Op) -> Result<(), InterpError> {
        let Some(reason) = &state.reason else { return Ok(()) };
        Err(InterpError::Undefined(Diagnostic::at(
            self.function.span(op),
            format!("undefined behaviour in `{}`: {reason}", self.function.opcode(op)),
        )))
    }

    pub fn get_values(
        &self,
        state: &mut ExecutionState,
        op: Op,
        values: impl Iterator<Item = Value>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let get_value = |value: Value| match value.as_const() {
            Some(constant) => state.constant(constant).map_err(|reason| self.build_unsupported_error(op, reason)),
            None => Ok(self.values[value.as_u32() as usize].clone()),
        };
        values.map(get_value).collect()
    }

    pub fn assign(&mut self, destinations: impl Iterator<Item = Value>, values: Vec<ScalarValues>) {
        destinations
            .zip(values)
            .for_each(|(destination, scalar_values)| self.values[destination.as_u32() as usize] = scalar_values);
    }

    /// Runs `block`, and returns its terminator with the values of its operands.
    pub fn run_block(
        &mut self,
        state: &mut ExecutionState,
        block: Block,
        arguments: Vec<ScalarValues>,
    ) -> Result<(Op, Vec<ScalarValues>), InterpError> {
        let function = self.function;
        self.assign(function.params(block).iter().copied(), arguments);
        let end = self.run_to_terminator(state, block)?;
        Ok((end, self.get_values(state, end, function.operands(end))?))
    }

    /// Runs `block`, whose parameters have their values, and returns the first terminator that no segment covers.
    fn run_to_terminator(&mut self, state: &mut ExecutionState, block: Block) -> Result<Op, InterpError> {
        let (function, max_steps) = (self.function, self.interpreter.max_steps);
        // The ops of a segment that aborts are interpreted, so that none of them is compiled again.
        let (mut next_op, mut aborted_segment) = (function.ops(block).next(), None::<&Segment>);
        while let Some(op) = next_op {
            let (def, cache) = (function.opcode(op).def(), self.cache.map(|cache| cache.get_op(op)));
            (next_op, aborted_segment) =
                (function.next_op(op), aborted_segment.filter(|segment| segment.next_op != Some(op)));
            if def.traits.contains(Traits::WEAK) {
                continue;
            }
            // A segment's inlined calls would bypass the depth limit.
            if let Some(cache) = cache.filter(|_| aborted_segment.is_none() && self.depth < MAX_DEPTH)
                && let Some(segment) = cache.get_segment(self, state, op)
            {
                if *self.steps + segment.op_count <= max_steps
                    && let Some(op) = segment.run(function, &mut self.values, state.memory)
                {
                    *self.steps += segment.op_count;
                    next_op = Some(op);
                    continue;
                }
                aborted_segment = Some(segment);
            }
            *self.steps += 1;
            if *self.steps > max_steps {
                return Err(self.build_unsupported_error(op, format_args!("the run has taken {max_steps} steps")));
            }
            if let Some(semantics) = def.semantics {
                self.apply_semantics(state, op, semantics)?;
                continue;
            }
            if def.traits.contains(Traits::TERMINATOR) {
                return Ok(op);
            }
            let operands = self.get_values(state, op, function.operands(op))?;
            let results = match cache.and_then(|cache| cache.callee.get()) {
                Some(callee) => self.call_function(state, op, callee, operands)?,
                None => self.run_op(state, op, operands)?,
            };
            self.check_undefined_behaviour(state, op)?;
            self.assign(function.results(op), results);
        }
        Err(InterpError::UnsupportedOrLimit(Diagnostic::new("a block has no terminator")))
    }

    /// Evaluates `condition`, which must be concrete.
    pub fn evaluate_condition(
        &self,
        state: &mut ExecutionState,
        op: Op,
        condition: &ScalarValue,
    ) -> Result<bool, InterpError> {
        let bits = state.require_non_poison(condition, "the condition");
        self.check_undefined_behaviour(state, op)?;
        bits.to_bool().ok_or_else(|| self.build_unsupported_error(op, "its trip count depends on the inputs"))
    }

    /// Returns successor indices of the terminator `end` with conditions. The first true condition selects the successor.
    pub fn list_edge_conditions(
        &self,
        state: &mut ExecutionState,
        end: Op,
        operands: &[ScalarValues],
    ) -> Result<SmallVec<(usize, Term), 2>, InterpError> {
        let mut get_selector = || state.require_non_poison(&operands[0][0], "the condition");
        let conditions = match self.function.opcode(end) {
            opcode if opcode == ops().br => [(0, Term::bool(true))].into(),
            opcode if opcode == ops().cond_br => [(0, get_selector()), (1, Term::bool(true))].into(),
            opcode if opcode == ops().switch => {
                let selector = get_selector();
                let cases =
                    operands.iter().enumerate().skip(1).map(|(edge, case)| (edge, selector.equals(&case[0].bits)));
                cases.chain([(0, Term::bool(true))]).collect()
            }
            opcode if opcode.is(Traits::OPAQUE) => {
                return Err(self.build_unsupported_error(end, "it has no semantics outside LLVM"));
            }
            opcode if opcode != ops().unreachable => {
                return Err(self.build_unsupported_error(end, "it has no `means` clause"));
            }
            _ => {
                state.record_ub_if(&Term::bool(true), || "it is reached".into());
                SmallVec::new()
            }
        };
        self.check_undefined_behaviour(state, end).map(|()| conditions)
    }

    pub fn run_region(
        &mut self,
        state: &mut ExecutionState,
        region: Option<Region>,
        mut arguments: Vec<ScalarValues>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let function = self.function;
        let Some(mut block) = region.and_then(|region| function.blocks(region).next()) else { return Ok(Vec::new()) };
        loop {
            let (end, operands) = self.run_block(state, block, arguments)?;
            if function.opcode(end) == ops().ret || function.opcode(end) == ops().region_end {
                return Ok(operands);
            }
            let conditions = self.list_edge_conditions(state, end, &operands)?;
            let edge = match conditions.iter().find(|(_, condition)| condition.to_bool() != Some(false)) {
                Some((edge, condition)) if condition.is_concrete() => *edge,
                _ => return Err(self.build_unsupported_error(end, "its successor depends on the inputs")),
            };
            arguments = self.get_values(state, end, function.arguments(end, edge))?;
            block = function.successor(end, edge);
        }
    }

    fn get_runtime(&self) -> Result<RefMut<'_, Runtime>, String> {
        Ok(self.interpreter.runtime.as_ref().ok_or("it has semantics only in `lanefold run`")?.borrow_mut())
    }

    fn run_op(
        &mut self,
        state: &mut ExecutionState,
        op: Op,
        mut operands: Vec<ScalarValues>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let (function, first) = (self.function, self.function.regions(op).next());
        match function.opcode(op) {
            opcode if opcode == ops().if_else => self.run_if(state, op, &operands[0][0]),
            opcode if opcode == ops().for_range => {
                let mut iter_args = operands.split_off(3);
                let [mut index, end, step] = [0, 1, 2].map(|operand_index| operands[operand_index][0].clone());
                while self.evaluate_condition(
                    state,
                    op,
                    &ScalarValue::new(index.bits.less(&end.bits, false), &index.poison | &end.poison),
                )? {
                    iter_args.insert(0, vec![index.clone()]);
                    iter_args = self.run_region(state, first, iter_args)?;
                    index = ScalarValue::new(&index.bits + &step.bits, step.poison.clone());
                }
                Ok(iter_args)
            }
            opcode if opcode == ops().do_while => loop {
                operands = self.run_region(state, first, operands)?;
                if !self.evaluate_condition(state, op, &operands.remove(0)[0])? {
                    return Ok(operands);
                }
            },
            opcode if lanefold_plan::plan_ops().contains(opcode) => {
                lanefold_plan::execute_op(self, state, op, operands)
            }
            opcode if opcode == ops().region => self.run_region(state, first, operands),
            opcode if opcode == ops().address || opcode == ops().data => {
                let (attr, functions) = (&function.descriptor(op).attrs.values()[0], &self.interpreter.functions);
                let address = self.get_runtime().and_then(|mut runtime| runtime.get_address(state, attr, functions));
                address.map(|address| vec![address]).map_err(|reason| self.build_unsupported_error(op, reason))
            }
            opcode if opcode == ops().indirect_call => {
                let callee = self.get_runtime().and_then(|runtime| runtime.find_symbol(&operands.remove(0)));
                self.run_call(state, op, callee.map_err(|reason| self.build_unsupported_error(op, reason))?, operands)
            }
            opcode if opcode.name() == "llvm.pure_call" && self.interpreter.runtime.is_some() => {
                self.run_call(state, op, function.descriptor(op).attrs.values()[0].word(), operands)
            }
            opcode if opcode == ops().call || opcode == ops().variadic_call => self.run_call(
                state,
                op,
                function.descriptor(op).attrs.values()[0].symbol().map_or("", |name| name.as_str()),
                operands,
            ),
            opcode if opcode.is(Traits::OPAQUE) => self.run_foreign_call(state, op, operands),
            _ => {
                let type_error = function.results(op).find_map(|result| state.scalars(function.ty(result)).err());
                Err(self.build_unsupported_error(op, type_error.as_deref().unwrap_or("it has no `means` clause")))
            }
        }
    }

    /// Evaluates `op` with its `semantics` function, without copying its operands.
    fn apply_semantics(
        &mut self,
        state: &mut ExecutionState,
        op: Op,
        semantics: SemanticsFn,
    ) -> Result<(), InterpError> {
        let (function, mut constants) = (self.function, SmallVec::<ScalarValues, 4>::new());
        for constant in function.operands(op).filter_map(Value::as_const) {
            constants.push(state.constant(constant).map_err(|reason| self.build_unsupported_error(op, reason))?);
        }
        let mut next_constant = constants.iter();
        let scalar_values = |value: Value| {
            value.as_const().map_or_else(|| self.values.get(value.as_u32() as usize), |_| next_constant.next())
        };
        let operands: SmallVec<&[ScalarValue], 4> =
            function.operands(op).filter_map(scalar_values).map(Vec::as_slice).collect();
        let (types, results) = (function.types(function.operands(op)), function.types(function.results(op)));
        let invocation =
            OpInvocation { descriptor: function.descriptor(op), operands: &operands, types: &types, results: &results };
        let scalar_values = semantics(state, invocation).map_err(|reason| self.build_unsupported_error(op, reason))?;
        drop(operands);
        work::charge(WORK_PER_SCALAR * scalar_values.len() as u64);
        self.check_undefined_behaviour(state, op)?;
        if results.len() == 1 {
            self.values[function.result(op).as_u32() as usize] = scalar_values;
            return Ok(());
        }
        let mut scalar_values = scalar_values.into_iter();
        for (result, &ty) in function.results(op).zip(&results) {
            let count = state.scalars(ty).map_err(|reason| self.build_unsupported_error(op, reason))?.len();
            self.values[result.as_u32() as usize] = scalar_values.by_ref().take(count).collect();
        }
        Ok(())
    }

    fn run_if(
        &mut self,
        state: &mut ExecutionState,
        op: Op,
        condition: &ScalarValue,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let (is_true, mut regions) = (state.require_non_poison(condition, "the condition"), self.function.regions(op));
        self.check_undefined_behaviour(state, op)?;
        if let Some(is_true) = is_true.to_bool() {
            return self.run_region(state, regions.nth(usize::from(!is_true)), Vec::new());
        }
        let then = state.with_guard(&is_true, |state| self.run_region(state, regions.next(), Vec::new()))?;
        let otherwise = state.with_guard(&!&is_true, |state| self.run_region(state, regions.next(), Vec::new()))?;
        Ok(merge_values(&is_true, &then, &otherwise))
    }
}
