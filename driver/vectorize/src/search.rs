//! The search for a profitable plan of one loop, and its insertion into the function.

use lanefold_engine::PassContext;
use lanefold_ir::{Function, Result};
use lanefold_plan::plan_ops;

use crate::annotate::{get_profiled_trip_count, set_trip_count};
use crate::config::PlannerConfig;
use crate::cost::{LoopProfile, PlanCost, get_loop_depth};
use crate::factor::{FactorSelector, VectorizationFactor};
use crate::hints::Hints;
use crate::legality::{self, VectorizationPolicy};
use crate::report::AnalysisRemark;
use crate::scalar_loop::ScalarLoop;
use crate::snapshot::PlanSnapshot;
use crate::stage::PlanStage;
use crate::vector_width::raise_legal_vector_width;
use crate::vplan::{SkeletonOptions, VPlan};

/// The cost of one run-time comparison of addresses.
const CHECK_COST: f64 = 4.0;
const NOT_BENEFICIAL: &str = "VectorizationNotBeneficial";

/// A widened plan that the cost model accepts.
pub struct ProfitablePlan {
    pub vplan: VPlan,
    pub factor: VectorizationFactor,
    pub options: SkeletonOptions,
    /// The estimated speedup over the scalar loop.
    pub speedup: f64,
}

/// Plans one loop that has passed the CFG checks.
pub struct PlanSearch<'p, 's, 'a, 'o> {
    pub context: &'p mut PassContext<'s, 'a, 'o>,
    pub config: &'p PlannerConfig,
    pub hints: &'p Hints,
    pub policy: VectorizationPolicy,
    /// The cost of one scalar iteration.
    pub scalar_cost: f64,
    profile: LoopProfile,
    snapshot: Option<PlanSnapshot>,
    /// Whether a plan has been committed, so that the next one is its epilogue.
    is_epilogue: bool,
}

impl<'p, 's, 'a, 'o> PlanSearch<'p, 's, 'a, 'o> {
    pub fn new(
        context: &'p mut PassContext<'s, 'a, 'o>,
        config: &'p PlannerConfig,
        function: &mut Function,
        scalar_loop: &ScalarLoop,
        hints: &'p Hints,
        policy: VectorizationPolicy,
    ) -> Result<Self> {
        let profile = LoopProfile::new(&config.analyze(function), scalar_loop);
        let scalar_cost = profile.compute_cost(context.get_converter()?, function, config.settings.branch_miss_cost)?;
        Ok(PlanSearch { context, config, hints, policy, scalar_cost, profile, snapshot: None, is_epilogue: false })
    }

    fn clone_snapshot(&self, function: &mut Function, scalar_loop: &ScalarLoop) -> Result<Option<VPlan>> {
        match &self.snapshot {
            Some(snapshot) if self.is_epilogue => snapshot.instantiate_epilogue(self.config, function, scalar_loop),
            snapshot => Ok(snapshot.as_ref().map(|snapshot| snapshot.instantiate(function))),
        }
    }

    /// A prepared plan: a clone of the snapshot if possible, and otherwise a new copy of the loop.
    fn create_prepared_plan(&mut self, function: &mut Function, scalar_loop: &ScalarLoop) -> Result<VPlan> {
        if let Some(vplan) = self.clone_snapshot(function, scalar_loop)? {
            return Ok(vplan);
        }
        let mut vplan = VPlan::new(self.context, self.config, function, scalar_loop, self.policy)?;
        vplan.run_stages(self.context, self.config, function, &PlanStage::PREPARATION)?;
        // The statistics of these stages also hold for the clones, so a rollback must not discard them.
        self.context.set_savepoint();
        Ok(vplan)
    }

    /// Erases `vplan` and ends the transaction without a trace.
    pub fn abandon(&mut self, function: &mut Function, vplan: Option<VPlan>) {
        if let Some(vplan) = vplan {
            vplan.discard(function);
        }
        self.context.abort_transaction();
    }

    fn get_typical_lane_count(&self, factor: VectorizationFactor) -> u32 {
        factor.lanes().min * if factor.width.scalable { self.config.settings.typical_vscale } else { 1 }
    }

    /// The first profitable plan for `forced_factor`, or else for the candidate factors. `rejections` has the failed
    /// legality checks so far. The search runs in a transaction, which stays open if it succeeds.
    pub fn find_plan(
        &mut self,
        function: &mut Function,
        scalar_loop: &ScalarLoop,
        forced_factor: Option<VectorizationFactor>,
        mut rejections: Vec<AnalysisRemark>,
        remarks: &mut Vec<AnalysisRemark>,
    ) -> Result<Option<ProfitablePlan>> {
        let (config, policy, settings) = (self.config, self.policy, &self.config.settings);
        self.context.begin_transaction();
        let prepared = self.create_prepared_plan(function, scalar_loop)?;
        let (analysis, plan) = (config.analyze(function), prepared.get_loop(function)?);
        let dependences =
            analysis.get_dependences_up_to(plan, settings.alias_check_limits[usize::from(policy.is_forced)] as usize);
        let selector = FactorSelector {
            settings,
            hints: self.hints,
            policy,
            profiled_trip_count: get_profiled_trip_count(&analysis, scalar_loop),
            min_dependence_distance: dependences.min_dependence_distance,
            scalarized_accesses: &dependences.scalarized_accesses,
        };
        let (is_forced, mut hint_remarks) = (selector.is_forced() || forced_factor.is_some(), Vec::new());
        let factors = forced_factor
            .map_or_else(|| selector.collect_candidates(&analysis, plan, &mut hint_remarks), |factor| vec![factor]);
        let is_interleave_only = factors.first().is_some_and(|factor| factor.is_scalar());
        rejections.extend(legality::check_plan(
            &analysis,
            plan,
            (!is_interleave_only).then_some(&dependences),
            settings,
            policy,
        ));
        let check_count = dependences.runtime_checks.count_comparisons();
        let options = SkeletonOptions {
            min_profitable_trip_count: if is_forced {
                0
            } else {
                (2.0 * CHECK_COST * check_count as f64 / self.scalar_cost) as u64
            },
            max_safe_elements: dependences.min_dependence_distance.map(|(distance, _)| distance),
            min_skipped_cost: (!policy.opt_for_size).then_some(2.0 * f64::from(settings.branch_miss_cost)),
            has_runtime_checks: check_count > 0 || function.operand(plan, 0).as_const().is_none(),
        };
        if rejections.is_empty() && factors.is_empty() {
            let message = "no width of 2 or more suits the loop's types, its trip count and the target";
            rejections.push(AnalysisRemark::new(NOT_BENEFICIAL, message));
        }
        let factors = if rejections.is_empty() { factors } else { Vec::new() };
        let needs_clone = factors.len() > 1 || factors.iter().any(|factor| factor.get_epilogue_factor().is_some());
        if (needs_clone || forced_factor.is_some()) && self.snapshot.is_none() && !self.is_epilogue {
            self.snapshot = Some(PlanSnapshot::new(config, function, &prepared)?);
        }
        let (inner_depth, mut prepared) = (get_loop_depth(function, prepared.block), Some(prepared));
        for factor in factors {
            let mut vplan = prepared.take().map_or_else(|| self.create_prepared_plan(function, scalar_loop), Ok)?;
            let scalarization_remarks = vplan.widen(self.context, config, function, factor, options)?;
            let cost = PlanCost::new(self.context.get_converter()?, function, vplan.block, inner_depth)?;
            let speedup =
                self.scalar_cost * f64::from(self.get_typical_lane_count(factor)) / cost.vector_iteration_cost.max(1.0);
            let (width, min_speedup) = (factor.width, self.profile.get_min_speedup(function, factor.width));
            let rejection = if let Some(op) = cost.illegal_op {
                AnalysisRemark::new(
                    "InvalidCost",
                    format!("cannot legalize `{}` for the target", function.describe(op)),
                )
            } else if !cost.has_vector_work && !factor.is_scalar() {
                AnalysisRemark::new(
                    NOT_BENEFICIAL,
                    format!("vectorization is not profitable at VF {width}: every op is scalarized"),
                )
            } else if speedup <= min_speedup && !is_forced {
                let reason = format!("estimated speedup {speedup:.2} does not exceed {min_speedup:.2}");
                AnalysisRemark::new(NOT_BENEFICIAL, format!("vectorization is not profitable at VF {width}: {reason}"))
            } else {
                remarks.extend(hint_remarks.into_iter().chain(scalarization_remarks));
                return Ok(Some(ProfitablePlan { vplan, factor, options, speedup }));
            };
            rejections = scalarization_remarks.into_iter().chain([rejection]).collect();
            vplan.discard(function);
            self.context.rollback_transaction();
        }
        self.abandon(function, prepared);
        remarks.extend(rejections);
        Ok(None)
    }

    /// Builds the plan for `factor` again, outside a transaction and inside the function, so that an observer can run it.
    fn replay(&mut self, function: &mut Function, scalar_loop: &mut ScalarLoop, plan: ProfitablePlan) -> Result<VPlan> {
        self.abandon(function, Some(plan.vplan));
        let clone = if self.is_epilogue { self.clone_snapshot(function, scalar_loop)? } else { None };
        let stages = if clone.is_some() { &[][..] } else { &PlanStage::PREPARATION };
        let mut vplan =
            clone.map_or_else(|| VPlan::new(self.context, self.config, function, scalar_loop, self.policy), Ok)?;
        vplan.last_stage = self.config.settings.stop_after;
        vplan.insert(function, scalar_loop);
        vplan.run_stages(self.context, self.config, function, stages)?;
        vplan.widen(self.context, self.config, function, plan.factor, plan.options)?;
        Ok(vplan)
    }

    /// Inserts `plan` before `scalar_loop`. Returns `true` if the scalar loop is still reachable.
    pub fn commit(
        &mut self,
        function: &mut Function,
        scalar_loop: &mut ScalarLoop,
        plan: ProfitablePlan,
    ) -> Result<bool> {
        let (config, factor, do_while) = (self.config, plan.factor, plan_ops().do_while);
        let needs_replay = self.context.is_observed() || config.settings.stop_after.is_some();
        let mut vplan = if needs_replay { self.replay(function, scalar_loop, plan)? } else { plan.vplan };
        self.context.commit_transaction();
        self.is_epilogue = true;
        let module = config.environment.module.as_deref();
        if let Some(module) = module {
            raise_legal_vector_width(module, function, &config.settings, factor.width.min);
        }
        for marker in scalar_loop.collect_lifetime_markers(&config.analyze(function)) {
            function.erase(marker);
        }
        vplan.insert(function, scalar_loop);
        let trip_count = get_profiled_trip_count(&config.analyze(function), scalar_loop);
        let lane_count = u64::from(self.get_typical_lane_count(factor));
        for vector_loop in vplan.find_ops(function, do_while) {
            let Some(latch) = function.terminator(function.only_block(vector_loop)) else { continue };
            self.hints.mark_vectorized(function, [latch], false);
            if let Some(trip_count) =
                trip_count.filter(|_| function.ancestors(vector_loop).all(|op| function.opcode(op) != do_while))
            {
                set_trip_count(function, latch, 0, trip_count / lane_count);
            }
        }
        if let Some(trip_count) = trip_count {
            set_trip_count(function, scalar_loop.latch(), scalar_loop.latches[0].index, trip_count % lane_count);
        }
        Ok(scalar_loop.fold_middle_branch(function, module.is_none_or(|module| !module.has_block_addresses())))
    }
}
