//! The cost of one scalar iteration and of one vector iteration. An op's cost is its cost after legalization.

use hashbrown::{HashMap, HashSet};
use lanefold_analysis::AnalysisContext;
use lanefold_builtin::{ElementwiseOp, get_elementwise_op, ops};
use lanefold_engine::{ASSUMED_TRIP_COUNT, Converter, get_nested_block_frequencies};
use lanefold_ir::{Block, Effect, ElementCount, Function, Op, Result, Traits, TypeClasses, Value};
use lanefold_plan::plan_ops;

use crate::scalar_loop::ScalarLoop;

/// The part of a loop's increment, compare and branch that unrolling removes or that other work hides.
const UNROLLING_SAVING: f64 = 2.25;

/// How often each op of a loop runs in one iteration, and how often a branch in it is mispredicted.
pub struct LoopProfile {
    ops: Vec<(Op, f64)>,
    misprediction_count: f64,
    /// Whether its counters alone end it, at its latch, so that unrolling removes most of its branches.
    is_unrollable: bool,
}

/// The probability of each edge of the terminator `end`: by its branch weights, or else uniform among those that stay in the loop.
fn get_branch_probabilities(analysis: &AnalysisContext, scalar_loop: &ScalarLoop, terminator: Op) -> Vec<f64> {
    let function = analysis.function;
    let profile_weights: Vec<_> = analysis
        .get_metadata(terminator, "!prof")
        .into_iter()
        .flat_map(|node| node.operands())
        .filter_map(|node| node.as_integer())
        .collect();
    let weights: Vec<_> = match profile_weights.len() == function.successors(terminator).len() {
        true => profile_weights.into_iter().map(|weight| weight as u32 as f64).collect(),
        false => function
            .successors(terminator)
            .map(|successor| f64::from(u8::from(scalar_loop.loops.contains_block(scalar_loop.id, successor))))
            .collect(),
    };
    let total = weights.iter().sum::<f64>().max(1.0);
    weights.into_iter().map(|weight| weight / total).collect()
}

/// The values of the loop that follow from its counters alone, so that a branch on one is predicted well.
fn collect_predictable_values(analysis: &AnalysisContext, scalar_loop: &ScalarLoop) -> HashSet<Value> {
    let (function, latch) = (analysis.function, scalar_loop.latches[0]);
    let is_outside = |value| {
        function.defining_block(value).is_none_or(|block| !scalar_loop.loops.contains_block(scalar_loop.id, block))
    };
    let is_induction = |&(index, &param): &(usize, &Value)| {
        let next = function.argument(latch.terminator, latch.index as usize, index);
        let step = analysis
            .get_defining_op_of_type(next, ops().add)
            .or_else(|| analysis.get_defining_op_of_type(next, ops().gep));
        step.is_some_and(|op| function.operands(op).all(|operand| operand == param || is_outside(operand)))
    };
    let inductions = function.params(scalar_loop.header()).iter().enumerate().filter(is_induction);
    let mut predictable: HashSet<_> = inductions.map(|(_, &param)| param).collect();
    for op in scalar_loop.ops(function) {
        let invariant_operands = function.operands(op).filter(|&operand| is_outside(operand));
        predictable.extend(invariant_operands.filter(|_| function.successors(op).len() > 0));
        if function.effect(op) == Effect::Pure
            && function.operands(op).all(|value| is_outside(value) || predictable.contains(&value))
        {
            predictable.extend(function.results(op));
        }
    }
    predictable
}

impl LoopProfile {
    pub fn new(analysis: &AnalysisContext, scalar_loop: &ScalarLoop) -> LoopProfile {
        let function = analysis.function;
        let predictable = collect_predictable_values(analysis, scalar_loop);
        let is_predictable = |op: Op| {
            function.operands(op).all(|condition| condition.as_const().is_some() || predictable.contains(&condition))
        };
        let is_unrollable =
            scalar_loop.get_unique_latch_exit(function).is_some() && is_predictable(scalar_loop.latch());
        let mut profile = LoopProfile { ops: Vec::new(), misprediction_count: 0.0, is_unrollable };
        let mut frequencies = HashMap::<Block, f64>::from([(scalar_loop.header(), 1.0)]);
        for &block in &scalar_loop.blocks {
            let depth = scalar_loop.loops.enclosing_loops(block).take_while(|&id| id != scalar_loop.id).count();
            let frequency = if scalar_loop.is_innermost() {
                frequencies.get(&block).copied().unwrap_or(0.0)
            } else {
                ASSUMED_TRIP_COUNT.powi(depth as i32)
            };
            profile.ops.extend(
                function.ops(block).filter(|&op| !function.opcode(op).is(Traits::WEAK)).map(|op| (op, frequency)),
            );
            let Some(terminator) = function.terminator(block).filter(|_| scalar_loop.is_innermost()) else { continue };
            let probabilities = get_branch_probabilities(analysis, scalar_loop, terminator);
            if scalar_loop.blocks.len() > 1 && !is_predictable(terminator) {
                profile.misprediction_count += frequency * (1.0 - probabilities.iter().copied().fold(0.0, f64::max));
            }
            function.successors(terminator).zip(probabilities).for_each(|(successor, probability)| {
                *frequencies.entry(successor).or_default() += frequency * probability
            });
        }
        profile
    }

    /// The minimum profitable speedup for vectors of `width`. Its margin covers what the estimate leaves out.
    pub fn get_min_speedup(&self, function: &Function, width: ElementCount) -> f64 {
        let may_skip_division =
            || self.ops.iter().any(|&(op, frequency)| frequency < 1.0 && function.effect(op) == Effect::Traps);
        match self.misprediction_count > 0.0 {
            // The mask of two lanes costs more than two branches do on data that is predictable.
            true if width == ElementCount::fixed(2) => 2.0,
            // The vector loop divides in every lane.
            true if may_skip_division() => 1.45,
            // An early exit discards part of a vector iteration.
            _ if !self.is_unrollable => 1.25,
            _ => 1.1,
        }
    }

    pub fn compute_cost(
        &self,
        converter: &mut Converter,
        function: &mut Function,
        mispredict_penalty: u32,
    ) -> Result<f64> {
        let mut total = self.misprediction_count * f64::from(mispredict_penalty);
        for &(op, frequency) in &self.ops {
            total += frequency * get_op_cost(converter, function, op)?.unwrap_or(1.0);
        }
        Ok((total - if self.is_unrollable { UNROLLING_SAVING } else { 0.0 }).max(1.0))
    }
}

fn get_op_cost(converter: &mut Converter, function: &mut Function, op: Op) -> Result<Option<f64>> {
    let opcode = function.opcode(op);
    match [plan_ops().phi, plan_ops().set_backedge_value, plan_ops().do_while, ops().region_end, ops().br]
        .contains(&opcode)
    {
        true => Ok(Some(0.0)),
        false if [plan_ops().condition, plan_ops().if_then].contains(&opcode) => Ok(Some(1.0)),
        false => converter.get_legalized_cost(function, op),
    }
}

/// The estimated cost of a widened plan.
#[derive(Default)]
pub struct PlanCost {
    /// The cost of one vector iteration.
    pub vector_iteration_cost: f64,
    /// Whether it computes anything on vectors.
    pub has_vector_work: bool,
    /// An op that cannot be legalized.
    pub illegal_op: Option<Op>,
}

impl PlanCost {
    /// Estimates the plan in `plan_block`, whose scalar loop has `inner_depth` levels of loops inside it. If the vector
    /// loop has been removed, all of its ops count.
    pub fn new(
        converter: &mut Converter,
        function: &mut Function,
        plan_block: Block,
        inner_depth: usize,
    ) -> Result<PlanCost> {
        let has_loop = get_loop_depth(function, plan_block) > inner_depth;
        let mut estimate =
            PlanCost { vector_iteration_cost: if has_loop { -UNROLLING_SAVING } else { 0.0 }, ..PlanCost::default() };
        estimate.add(converter, function, plan_block, if has_loop { 0.0 } else { 1.0 }, !has_loop).map(|()| estimate)
    }

    /// Adds the ops of `block`, which runs `frequency` times per vector iteration.
    fn add(
        &mut self,
        converter: &mut Converter,
        function: &mut Function,
        block: Block,
        frequency: f64,
        is_in_loop: bool,
    ) -> Result<()> {
        let (mut next, sunk_ops) = (function.ops(block).next(), collect_sunk_ops(function, block));
        while let Some(op) = next {
            next = function.next_op(op);
            match get_op_cost(converter, function, op)? {
                Some(_) if sunk_ops.contains(&op) => {}
                Some(cost) => self.vector_iteration_cost += frequency * cost,
                None => self.illegal_op = self.illegal_op.or(Some(op)),
            }
            self.has_vector_work = self.has_vector_work || computes_on_vectors(function, op);
            let is_loop = function.opcode(op) == plan_ops().do_while;
            for (inner, relative_frequency) in get_nested_block_frequencies(function, op) {
                let frequency = match is_in_loop {
                    true => frequency * relative_frequency,
                    false if is_loop => 1.0,
                    // A branch outside the vector loop is assumed to be taken.
                    false => frequency * relative_frequency.max(1.0),
                };
                self.add(converter, function, inner, frequency, is_in_loop || is_loop)?;
            }
        }
        Ok(())
    }
}

fn computes_on_vectors(function: &Function, op: Op) -> bool {
    let opcode = function.opcode(op);
    // A population count sums the lanes of a mask that is held in a word.
    get_elementwise_op(opcode) == Some(ElementwiseOp::Ctpop)
        || function.operands(op).chain(function.results(op)).any(|value| function.ty(value).is(TypeClasses::VECTOR))
            && ![ops().extract, ops().insert, ops().splat].contains(&opcode)
            && !opcode.name().starts_with("plan.")
}

/// How deep the `plan.repeat` ops of `block` are nested.
pub fn get_loop_depth(function: &Function, block: Block) -> usize {
    let (is_loop, mut depth) = (|op: &Op| function.opcode(*op) == plan_ops().do_while, 0);
    function.visit_block(block, &mut |op| {
        if is_loop(&op) {
            depth = depth.max(1 + function.ancestors(op).filter(is_loop).count());
        }
    });
    depth
}

/// If `block` is the body of a loop, the ops that only compute its live-outs. LLVM moves them after the loop.
fn collect_sunk_ops(function: &Function, block: Block) -> HashSet<Op> {
    let (mut sunk_ops, last) = (HashSet::new(), function.terminator(block));
    let Some(parent) = last.and_then(|op| function.parent(op)).filter(|&op| function.opcode(op) == plan_ops().do_while)
    else {
        return sunk_ops;
    };
    for op in std::iter::successors(last, |&op| function.previous_op(op)).skip(1) {
        let mut users = function.results(op).flat_map(|result| function.users(result));
        if function.effect(op) == Effect::Pure
            && function.regions(op).len() == 0
            && users.all(|user| sunk_ops.contains(&user) || !function.is_proper_ancestor(parent, user))
        {
            sunk_ops.insert(op);
        }
    }
    sunk_ops
}
