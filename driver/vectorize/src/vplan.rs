//! One vector plan for one loop, and the sequence of rule sets that transforms it.

use lanefold_analysis::{MUST_SCALARIZE, preserve_analyses};
use lanefold_engine::{PassContext, simplify_block};
use lanefold_ir::{Attr, Block, Diagnostic, Function, Op, OpDescriptor, OpMetadata, Opcode, Result, Symbol, Values};
use lanefold_plan::plan_ops;

use crate::annotate::ScopeMetadata;
use crate::branch_on_mask::SkipRangeMarker;
use crate::config::PlannerConfig;
use crate::factor::VectorizationFactor;
use crate::legality::{self, VectorizationPolicy};
use crate::linearize::{FlowOps, linearize};
use crate::report::AnalysisRemark;
use crate::scalar_loop::ScalarLoop;
use crate::stage::PlanStage;

/// The maximum nesting depth of branches on masks.
const MAX_SKIP_DEPTH: usize = 3;

/// A plan in its own block, which is unreachable until it is inserted.
pub struct VPlan {
    pub block: Block,
    /// The values of the scalar loop that the plan must provide if it runs the last iteration.
    pub live_outs: Values,
    pub origin: OpMetadata,
    /// The `plan.carry` of each header phi of the scalar loop, unless a rule has erased it.
    pub header_phis: Vec<Option<Op>>,
    /// The sizes of the function's tables before this plan.
    pub first_value_index: usize,
    pub first_metadata_index: usize,
    pub is_inserted: bool,
    /// The stage after which no other runs.
    pub last_stage: Option<PlanStage>,
    pub is_stopped: bool,
}

/// The inputs of the skeleton besides the vectorization factor.
#[derive(Clone, Copy, Default)]
pub struct SkeletonOptions {
    /// The trip count from which the run-time checks are profitable.
    pub min_profitable_trip_count: u64,
    /// The maximum number of iterations that may run in parallel.
    pub max_safe_elements: Option<u64>,
    /// The saving that justifies a branch on a mask; `None` if the code may not grow.
    pub min_skipped_cost: Option<f64>,
    /// Whether a run-time check of addresses, strides or wrapping can fail.
    pub has_runtime_checks: bool,
}

fn with_attributes(descriptor: OpDescriptor, changes: &[(&str, Attr)]) -> OpDescriptor {
    let defs = descriptor.opcode.def().attrs.iter().enumerate();
    let values = defs.filter_map(|(index, def)| {
        let changed = changes.iter().find(|(name, _)| *name == def.name).map(|(_, value)| value);
        changed.or(descriptor.attrs.values().get(index)).or(def.default.as_ref()).cloned()
    });
    OpDescriptor::new(descriptor.opcode, &values.collect::<Vec<_>>())
}

impl VPlan {
    /// Copies `scalar_loop` into a new plan.
    pub fn new(
        context: &PassContext,
        config: &PlannerConfig,
        function: &mut Function,
        scalar_loop: &ScalarLoop,
        policy: VectorizationPolicy,
    ) -> Result<VPlan> {
        let (exit, analysis) = (scalar_loop.get_unique_latch_exit(function), config.analyze(function));
        let live_outs = exit.map_or(Values::new(), |exit| scalar_loop.get_live_outs(function, exit));
        let is_scope_declaration =
            |op| analysis.get_call_site(op).is_some_and(|call| call.callee.ends_with("noalias.scope.decl"));
        let declares_alias_scopes = scalar_loop.ops(function).any(is_scope_declaration);
        let attributes = [
            ("finishes", Attr::Int(exit.is_some().into())),
            ("may_check", Attr::Int((!policy.opt_for_size).into())),
            ("after_free", Attr::Int(scalar_loop.is_after_free.into())),
        ];
        let (flow_ops, first_value_index) = (FlowOps::new(&context.library().registry)?, function.value_bound());
        let descriptor = with_attributes(plan_ops().plan_loop.into(), &attributes);
        let mut vplan = VPlan {
            block: linearize(function, scalar_loop, flow_ops, descriptor, &live_outs, declares_alias_scopes),
            origin: scalar_loop.get_origin(function),
            header_phis: Vec::new(),
            first_value_index,
            first_metadata_index: function.new_metadata_nodes.len(),
            live_outs,
            is_inserted: false,
            last_stage: None,
            is_stopped: false,
        };
        vplan.header_phis =
            config.analyze(function).get_children(vplan.get_loop(function)?, plan_ops().phi).map(Some).collect();
        Ok(vplan)
    }

    /// Inserts the plan before `scalar_loop`, unless that has been done.
    pub fn insert(&mut self, function: &mut Function, scalar_loop: &mut ScalarLoop) {
        if !std::mem::replace(&mut self.is_inserted, true) {
            scalar_loop.insert_preheader(function, self.block, &self.live_outs);
        }
    }

    /// The `plan.loop`, which exists until the skeleton is built.
    pub fn get_loop(&self, function: &Function) -> Result<Op> {
        let plan = function.ops(self.block).find(|&op| function.opcode(op) == plan_ops().plan_loop);
        plan.ok_or_else(|| Diagnostic::new("a rule removed a `plan.loop` before the planner had chosen its width"))
    }

    /// Runs `stages`, up to `last_stage`.
    pub fn run_stages(
        &mut self,
        context: &mut PassContext,
        config: &PlannerConfig,
        function: &mut Function,
        stages: &[PlanStage],
    ) -> Result<()> {
        for &stage in stages {
            if self.is_stopped {
                break;
            }
            if stage.has_rule_set() {
                context.apply_rule_set(config.get_rule_set(stage), function, self.block)?;
            } else {
                context.report_stage(stage.into(), function)?;
            }
            if stage.needs_simplification() {
                simplify_block(function, self.block);
            }
            self.is_stopped = self.last_stage == Some(stage);
        }
        Ok(())
    }

    /// Records `factor` and `options` on the `plan.loop`, and marks the accesses that must be scalarized. Returns the
    /// alias scopes that the run-time checks justify.
    fn record_factor(
        &self,
        config: &PlannerConfig,
        function: &mut Function,
        factor: VectorizationFactor,
        options: SkeletonOptions,
    ) -> Result<Option<ScopeMetadata>> {
        let (plan, lanes, analysis) = (self.get_loop(function)?, factor.lanes(), config.analyze(function));
        let attributes = [
            // Interleaving alone keeps the order of all accesses, and so needs no check.
            ("stage", Attr::Word(Symbol::new(if factor.is_scalar() { "checked" } else { "chosen" }))),
            ("lanes", Attr::Int(lanes.min.into())),
            ("scalable", Attr::Int(lanes.scalable.into())),
            ("tail", Attr::Word(Symbol::new(factor.tail.into()))),
            ("least", Attr::Int(options.min_profitable_trip_count as i64)),
            ("most", Attr::Int(options.max_safe_elements.unwrap_or(0).min(u32::MAX.into()) as i64)),
        ];
        let descriptor = with_attributes(function.descriptor(plan), if self.is_stopped { &[] } else { &attributes });
        // Dependences need a counted plan, and `last_stage` may come before that.
        let is_counted = descriptor.attr("stage").is_some_and(|stage| stage.word() != "copied");
        let dependences = (is_counted && !factor.is_scalar()).then(|| analysis.get_dependences(plan));
        let scopes = dependences.as_ref().map(|dependences| ScopeMetadata::new(&analysis, dependences));
        // No cached analysis of a `plan.loop` reads these attributes or this attachment.
        preserve_analyses(function, |function| {
            function.set_descriptor(plan, descriptor);
            for &access in dependences.iter().flat_map(|dependences| &dependences.scalarized_accesses) {
                if function.get_attachment(function.origin(access).attachments, MUST_SCALARIZE).is_none() {
                    let attachments =
                        function.with_attachment(function.origin(access).attachments, Symbol::new(MUST_SCALARIZE), "");
                    function.set_attachments(access, attachments);
                }
            }
        });
        Ok(scopes)
    }

    /// Transforms the prepared plan to vector form. Returns the reasons why some ops remain scalarized.
    pub fn widen(
        &mut self,
        context: &mut PassContext,
        config: &PlannerConfig,
        function: &mut Function,
        factor: VectorizationFactor,
        options: SkeletonOptions,
    ) -> Result<Vec<AnalysisRemark>> {
        use PlanStage::*;
        let scopes = self.record_factor(config, function, factor, options)?;
        self.run_stages(context, config, function, &[RecordFactor, AddRuntimeChecks])?;
        if let Some(scopes) = scopes.filter(|_| !self.is_stopped) {
            scopes.attach(function, self.block, self.origin);
        }
        self.run_stages(context, config, function, &[Skeleton])?;
        let mut remarks = Vec::new();
        if !factor.is_scalar() {
            self.run_stages(context, config, function, &[Widen])?;
            let (mut replicates, analysis) = (self.find_ops(function, plan_ops().replicate), config.analyze(function));
            if replicates
                .iter()
                .any(|&replicate| analysis.get_children(replicate, plan_ops().set_backedge_value).next().is_some())
            {
                self.run_stages(context, config, function, &[SpeculateRareUpdates, Widen])?;
                replicates = self.find_ops(function, plan_ops().replicate);
            }
            let analysis = config.analyze(function);
            remarks.extend(
                replicates
                    .into_iter()
                    .flat_map(|replicate| legality::explain_scalarization(&analysis, replicate, &config.settings)),
            );
        }
        self.run_stages(context, config, function, &[MergeReplicateRegions, ReplicateByVf, Dissolve])?;
        if let Some(min_skipped_cost) = options.min_skipped_cost.filter(|_| !self.is_stopped) {
            let marker = SkipRangeMarker::new(&context.library().registry, min_skipped_cost)?;
            for _ in 0..MAX_SKIP_DEPTH {
                if !marker.mark(context.get_converter()?, function, self.block)? {
                    break;
                }
                self.run_stages(context, config, function, &[BranchOnMask])?;
            }
        }
        if factor.interleave > 1 && !factor.is_scalar() && !self.is_stopped {
            let sets = [config.get_rule_set(Interleave), Symbol::new("resize_vector"), Symbol::new("expand_vp")];
            let target = context.library().find_target("in_parts")?;
            context.convert_block(target, ("part_lanes", factor.width.min), &sets, function, self.block)?;
            simplify_block(function, self.block);
        }
        let op_bound = function.op_bound();
        self.run_stages(context, config, function, &[Peephole])?;
        if function.op_bound() > op_bound {
            simplify_block(function, self.block);
        }
        Ok(remarks)
    }

    /// The ops of the plan that have `opcode`.
    pub fn find_ops(&self, function: &Function, opcode: Opcode) -> Vec<Op> {
        let mut ops = Vec::new();
        function.visit_block(self.block, &mut |op| {
            if function.opcode(op) == opcode {
                ops.push(op);
            }
        });
        ops
    }

    pub fn discard(self, function: &mut Function) {
        function.erase_block(self.block);
        function.new_metadata_nodes.truncate(self.first_metadata_index);
    }
}
