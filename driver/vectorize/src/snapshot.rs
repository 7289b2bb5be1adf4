//! A snapshot of a prepared plan, which is cloned for each further vectorization factor and for the vector epilogue.

use lanefold_builtin::ops;
use lanefold_engine::simplify_block;
use lanefold_ir::{
    Attr, Const, Function, InsertionPoint, Op, OpDescriptor, OpMetadata, Result, Template, Type, TypeClasses, Types,
    Value, Values,
};
use lanefold_plan::plan_ops;

use crate::config::PlannerConfig;
use crate::scalar_loop::ScalarLoop;
use crate::vplan::VPlan;

/// The index of the first start value among the operands of a `plan.loop`.
const FIRST_START_OPERAND: usize = 2;

pub struct PlanSnapshot {
    template: Template,
    param_types: Types,
    live_outs: Values,
    origin: OpMetadata,
    /// For each `plan.carry` of the loop, in order, the index of its header phi.
    phi_indices: Vec<Option<usize>>,
    /// A header phi from which the number of executed iterations follows. `None` if no clone can resume the loop.
    counter_index: Option<usize>,
}

impl PlanSnapshot {
    pub fn new(config: &PlannerConfig, function: &Function, vplan: &VPlan) -> Result<PlanSnapshot> {
        let (plan, analysis) = (vplan.get_loop(function)?, config.analyze(function));
        let find_header_phi = |op| vplan.header_phis.iter().position(|&phi| phi == Some(op));
        let phi_indices: Vec<_> = analysis.get_children(plan, plan_ops().phi).map(find_header_phi).collect();
        let can_advance = |&op: &Op| {
            let [start_bits, step_bits] =
                [0, 1].map(|index| analysis.layout.bits(function.ty(function.operand(op, index))));
            start_bits == step_bits
                && step_bits <= Some(64)
                && function.operands(op).all(|operand| !function.is_defined_inside(plan, operand))
        };
        let is_resumable = function.params(vplan.block).is_empty()
            // A peeled iteration must not run again.
            && function.descriptor(plan).attr("peeled") == Some(&Attr::Int(0))
            && phi_indices.iter().all(Option::is_some)
            && vplan.find_ops(function, plan_ops().induction).iter().all(can_advance);
        Ok(PlanSnapshot {
            template: Template::new(function, vplan.block, vplan.first_value_index),
            param_types: function.types(function.params(vplan.block).iter().copied()),
            live_outs: vplan.live_outs.clone(),
            origin: vplan.origin,
            phi_indices,
            counter_index: analysis.find_unit_step_induction(plan).filter(|_| is_resumable),
        })
    }

    /// A clone of the plan.
    pub fn instantiate(&self, function: &mut Function) -> VPlan {
        let (first_value_index, block) = (function.value_bound(), function.create_block());
        let params: Values = self.param_types.iter().map(|&ty| function.add_param(block, ty)).collect();
        let results = self.template.instantiate(function, InsertionPoint::End(block), &params, |_, origin| origin);
        function.add_op(InsertionPoint::End(block), ops().region_end.into(), &results, &[], self.origin);
        VPlan {
            block,
            live_outs: self.live_outs.clone(),
            origin: self.origin,
            header_phis: Vec::new(),
            first_value_index,
            first_metadata_index: function.new_metadata_nodes.len(),
            is_inserted: false,
            last_stage: None,
            is_stopped: false,
        }
    }

    /// A clone that starts at the iteration at which the main vector loop, which precedes `scalar_loop`, has stopped.
    /// `None` if the header phis do not determine that iteration.
    pub fn instantiate_epilogue(
        &self,
        config: &PlannerConfig,
        function: &mut Function,
        scalar_loop: &ScalarLoop,
    ) -> Result<Option<VPlan>> {
        let (Some(counter_index), [entry]) = (self.counter_index, &scalar_loop.entries[..]) else { return Ok(None) };
        let resume_values: Values = function.arguments(entry.terminator, entry.index as usize).collect();
        let vplan = self.instantiate(function);
        let plan = vplan.get_loop(function)?;
        let phis: Vec<_> = config.analyze(function).get_children(plan, plan_ops().phi).collect();
        for (phi, &index) in phis.into_iter().zip(self.phi_indices.iter().flatten()) {
            function.set_operand(phi, 0, resume_values[index]);
        }
        let counter_start = function.operand(plan, FIRST_START_OPERAND + counter_index);
        for (index, &value) in resume_values.iter().enumerate() {
            function.set_operand(plan, FIRST_START_OPERAND + index, value);
        }
        let inductions = vplan.find_ops(function, plan_ops().induction);
        let mut builder = PreheaderBuilder { function, plan, origin: self.origin };
        let executed_count = builder.build_difference(resume_values[counter_index], counter_start);
        let remaining_count = builder.build_difference(builder.function.operand(plan, 1), executed_count);
        builder.function.set_operand(plan, 1, remaining_count);
        for induction in inductions {
            let start = builder.build_value_at(induction, executed_count);
            builder.function.set_operand(induction, 0, start);
        }
        simplify_block(function, vplan.block);
        Ok(Some(vplan))
    }
}

/// Builds scalar ops before a `plan.loop`.
struct PreheaderBuilder<'a> {
    function: &'a mut Function,
    plan: Op,
    origin: OpMetadata,
}

fn is_constant(value: Value, expected: u64) -> bool {
    value.as_const().and_then(Const::to_u64) == Some(expected)
}

impl PreheaderBuilder<'_> {
    fn build_op(&mut self, descriptor: impl Into<OpDescriptor>, operands: &[Value], ty: Type) -> Value {
        let op =
            self.function.add_op(InsertionPoint::Before(self.plan), descriptor.into(), operands, &[ty], self.origin);
        self.function.result(op)
    }

    fn build_difference(&mut self, lhs: Value, rhs: Value) -> Value {
        if is_constant(rhs, 0) { lhs } else { self.build_op(ops().sub, &[lhs, rhs], Type::int(64)) }
    }

    /// The value of the `plan.linear` op `induction` in `iteration`.
    fn build_value_at(&mut self, induction: Op, iteration: Value) -> Value {
        let [start, mut step] = [0, 1].map(|index| self.function.operand(induction, index));
        let (ty, step_type) = (self.function.ty(start), self.function.ty(step));
        // Iteration 0 yields `start` even if `step` is poison.
        if step.as_const().and_then(Const::to_u64).is_none() {
            step = self.build_op(ops().freeze, &[step], step_type);
        }
        let mut offset =
            if step_type == Type::int(64) { iteration } else { self.build_op(ops().trunc, &[iteration], step_type) };
        if !is_constant(step, 1) {
            offset = self.build_op(ops().mul, &[offset, step], step_type);
        }
        if ty.is(TypeClasses::PTR) {
            self.build_op(OpDescriptor::new(ops().gep, &[Attr::Type(Type::int(8))]), &[start, offset], ty)
        } else if is_constant(start, 0) {
            offset
        } else {
            self.build_op(ops().add, &[offset, start], ty)
        }
    }
}
