//! The pass: it visits each loop of a function, vectorizes it if that is legal and profitable, and emits remarks.

use hashbrown::HashMap;
use lanefold_engine::{PassContext, Remark, RemarkKind};
use lanefold_ir::{Dominance, ElementCount, Function, LoopInfo, Predecessors, Result};

use crate::config::PlannerConfig;
use crate::factor::VectorizationFactor;
use crate::hints::{Hints, LOOP_METADATA};
use crate::legality::{self, VectorizationPolicy};
use crate::nest::{LoopEstimate, select_outer_loops};
use crate::report::{self, AnalysisRemark};
use crate::scalar_loop::ScalarLoop;
use crate::search::PlanSearch;
use crate::settings::TailStyle;
use crate::vector_width::would_change_calling_convention;

pub fn vectorize_loops(context: &mut PassContext, function: &mut Function) -> Result<()> {
    if function.next_block(function.entry()).is_none() {
        return Ok(());
    }
    let config = &*context.get_or_create_state(PlannerConfig::new)?;
    let analysis = config.analyze(function);
    let blocks_after_free = analysis.get_blocks_after_free();
    let has_fixed_vector_abi = would_change_calling_convention(&analysis, &config.settings);
    let mut planner = Planner { context, config, has_fixed_vector_abi };
    // This maps the header of each outer loop that has been processed to whether its inner loops are finished too.
    let (mut outer_results, mut has_selected_nests) = (HashMap::new(), false);
    // Outer loops come first, while their inner loops are unchanged.
    loop {
        let predecessors = Predecessors::new(function);
        let loops = LoopInfo::new(function, &Dominance::new(function), &predecessors);
        let get_loop =
            |id: usize| ScalarLoop::new(&loops, &predecessors, id, blocks_after_free.contains(&loops.all[id].header));
        let is_candidate = |&id: &usize| {
            let header = loops.all[id].header;
            !outer_results.contains_key(&header)
                && !loops.enclosing_loops(header).any(|id| outer_results.get(&loops.all[id].header) == Some(&true))
        };
        let (inner, outer): (Vec<_>, Vec<_>) =
            (0..loops.all.len()).filter(is_candidate).partition(|&id| loops.all[id].children.is_empty());
        let is_forced = |&id: &usize| {
            let latch = predecessors.of(loops.all[id].header).iter().find(|edge| loops.contains_block(id, edge.from));
            Hints::new(latch.and_then(|edge| config.analyze(function).get_metadata(edge.terminator, LOOP_METADATA)))
                .is_forced()
        };
        if let Some(id) = outer.iter().copied().rfind(is_forced) {
            outer_results.insert(loops.all[id].header, planner.process_loop(function, get_loop(id))?);
            continue;
        }
        let nests = match std::mem::replace(&mut has_selected_nests, true) {
            true => Vec::new(),
            false => select_outer_loops(&loops, &outer, |id| planner.estimate_speedup(function, &get_loop(id)))?,
        };
        // Later loops come first, so the entry edges of each remaining loop stay valid. The inner loops of a selected
        // nest are vectorized too, since they do all its work if a run-time check fails.
        for &id in if nests.is_empty() { &inner } else { &nests } {
            planner.process_loop(function, get_loop(id))?;
        }
        if nests.is_empty() {
            return Ok(());
        }
    }
}

struct Planner<'p, 's, 'a, 'o> {
    context: &'p mut PassContext<'s, 'a, 'o>,
    config: &'p PlannerConfig,
    /// Whether wider legal vectors would change the function's calling convention.
    has_fixed_vector_abi: bool,
}

impl Planner<'_, '_, '_, '_> {
    /// Vectorizes `scalar_loop` if possible, and emits its remarks. Returns `true` if it was vectorized.
    fn process_loop(&mut self, function: &mut Function, mut scalar_loop: ScalarLoop) -> Result<bool> {
        let analysis = self.config.analyze(function);
        let hints = Hints::new(analysis.get_metadata(scalar_loop.latch(), LOOP_METADATA));
        let exclusion = self.check_hints(&hints);
        let mut remark = Remark {
            kind: if hints.is_forced() { RemarkKind::Failure } else { RemarkKind::Missed },
            name: if hints.is_forced() { "FailedRequestedVectorization" } else { "MissedDetails" },
            function: function.name.clone(),
            span: function.span(scalar_loop.latch()),
            source: report::get_loop_location(&analysis, &scalar_loop),
            message: ["loop not vectorized", if hints.is_forced() { ", though it is marked for that" } else { "" }]
                .concat(),
            arguments: Vec::new(),
            costs: Vec::new(),
        };
        let mut reasons: Vec<_> =
            hints.invalid_hint_messages.iter().map(|message| AnalysisRemark::new("InvalidHint", message)).collect();
        if self.context.requests_costs() && exclusion.is_none() {
            remark.costs = self.compute_costs_by_width(function, &scalar_loop, &hints)?;
        }
        if let Some(AnalysisRemark { name, message, .. }) = exclusion {
            remark =
                Remark { kind: RemarkKind::Missed, name, message: format!("loop not vectorized: {message}"), ..remark };
        } else if let Some((factor, speedup)) = self.vectorize_loop(function, &mut scalar_loop, &hints, &mut reasons)? {
            let (width, count, tail) =
                (factor.width.to_string(), factor.interleave.to_string(), <&str>::from(factor.tail).replace('_', "-"));
            let (name, action) =
                if factor.is_scalar() { ("Interleaved", "interleaved") } else { ("Vectorized", "vectorized") };
            let message =
                format!("loop {action}: width {width}, interleave {count}, tail {tail}, estimated gain {speedup:.1}x");
            let arguments = vec![("VectorizationFactor", width), ("InterleaveCount", count)];
            remark = Remark { kind: RemarkKind::Passed, name, message, arguments, ..remark };
        }
        let create_remark = |AnalysisRemark { name, message, source }| Remark {
            kind: RemarkKind::Analysis,
            name,
            message,
            source: source.or_else(|| remark.source.clone()),
            arguments: Vec::new(),
            costs: Vec::new(),
            ..remark.clone()
        };
        reasons.dedup_by(|later, earlier| later.message == earlier.message);
        let analysis_remarks: Vec<_> = reasons.into_iter().map(create_remark).collect();
        let is_vectorized = remark.kind == RemarkKind::Passed;
        for remark in [remark].into_iter().chain(analysis_remarks) {
            self.context.emit_remark(remark);
        }
        Ok(is_vectorized)
    }

    /// Why the hints or the settings exclude the loop, if they do.
    fn check_hints(&self, hints: &Hints) -> Option<AnalysisRemark> {
        let (name, message) = match hints.enable {
            _ if hints.is_vectorized => ("AllDisabled", "it is vectorized already"),
            Some(false) => ("MissedExplicitlyDisabled", "a hint disables vectorization"),
            _ if hints.forbids_widening() && hints.interleave == Some(1) => {
                ("AllDisabled", "its hints set the width and the interleave count to 1")
            }
            None if hints.disables_nonforced => {
                ("MissedExplicitlyDisabled", "a hint disables every transform that is not forced")
            }
            None if self.config.settings.only_forced => ("MissedDetails", "only forced loops are vectorized"),
            _ => return None,
        };
        Some(AnalysisRemark::new(name, message))
    }

    /// The failed checks of the loop's CFG, and those of its instructions and its function.
    fn check_legality(&self, function: &Function, scalar_loop: &ScalarLoop) -> [Vec<AnalysisRemark>; 2] {
        let analysis = self.config.analyze(function);
        let mut rejections = legality::check_instructions(&analysis, scalar_loop, &self.config.settings);
        if self.has_fixed_vector_abi {
            let message =
                "raising `min-legal-vector-width` would change the calling convention of the function's vectors";
            rejections.push(AnalysisRemark::new("FunctionAttribute", message));
        }
        [legality::check_loop_cfg(&analysis, scalar_loop), rejections]
    }

    fn get_policy(&self, function: &Function, hints: &Hints) -> VectorizationPolicy {
        let analysis = self.config.analyze(function);
        VectorizationPolicy {
            is_forced: hints.is_forced() || self.config.settings.width.is_some(),
            opt_for_size: ["optsize", "minsize"].iter().any(|name| analysis.has_attribute(name)),
        }
    }

    /// What vectorizing `scalar_loop` would gain. It leaves the function unchanged.
    fn estimate_speedup(&mut self, function: &mut Function, scalar_loop: &ScalarLoop) -> Result<LoopEstimate> {
        let hints = Hints::new(self.config.analyze(function).get_metadata(scalar_loop.latch(), LOOP_METADATA));
        let policy = self.get_policy(function, &hints);
        if hints.is_explicit() || policy.opt_for_size || self.check_hints(&hints).is_some() {
            return Ok(LoopEstimate::Excluded);
        }
        if self.check_legality(function, scalar_loop).iter().any(|rejections| !rejections.is_empty()) {
            return Ok(LoopEstimate::Speedup(1.0));
        }
        let mut search = PlanSearch::new(self.context, self.config, function, scalar_loop, &hints, policy)?;
        let Some(plan) = search.find_plan(function, scalar_loop, None, Vec::new(), &mut Vec::new())? else {
            return Ok(LoopEstimate::Speedup(1.0));
        };
        search.abandon(function, Some(plan.vplan));
        Ok(LoopEstimate::Speedup(plan.speedup))
    }

    /// The cost of one iteration of the scalar loop, and at each safe width without interleaving.
    fn compute_costs_by_width(
        &mut self,
        function: &mut Function,
        scalar_loop: &ScalarLoop,
        hints: &Hints,
    ) -> Result<Vec<(ElementCount, f64)>> {
        let (settings, mut costs) = (&self.config.settings, Vec::new());
        if self.check_legality(function, scalar_loop).iter().any(|rejections| !rejections.is_empty()) {
            return Ok(costs);
        }
        let policy = VectorizationPolicy { is_forced: hints.is_forced(), opt_for_size: false };
        let mut search = PlanSearch::new(self.context, self.config, function, scalar_loop, hints, policy)?;
        for min in (1..).map(|exponent| 1 << exponent).take_while(|&min| min <= settings.register_bits / 8) {
            let width = ElementCount { min, scalable: settings.is_scalable };
            let factor = Some(VectorizationFactor { width, interleave: 1, tail: TailStyle::Scalar });
            let Some(plan) = search.find_plan(function, scalar_loop, factor, Vec::new(), &mut Vec::new())? else {
                continue;
            };
            if costs.is_empty() {
                costs.push((ElementCount::fixed(1), search.scalar_cost));
            }
            if plan.options.max_safe_elements.is_none_or(|max_lanes| max_lanes >= min.into()) {
                costs.push((width, search.scalar_cost / plan.speedup));
            }
            search.abandon(function, Some(plan.vplan));
        }
        Ok(costs)
    }

    /// Returns the factor and the estimated speedup of the main vector loop, if there is one.
    fn vectorize_loop(
        &mut self,
        function: &mut Function,
        scalar_loop: &mut ScalarLoop,
        hints: &Hints,
        remarks: &mut Vec<AnalysisRemark>,
    ) -> Result<Option<(VectorizationFactor, f64)>> {
        let (config, [cfg_rejections, rejections]) = (self.config, self.check_legality(function, scalar_loop));
        if !cfg_rejections.is_empty() {
            remarks.extend(cfg_rejections.into_iter().chain(rejections));
            return Ok(None);
        }
        let policy = self.get_policy(function, hints);
        let mut search = PlanSearch::new(self.context, config, function, scalar_loop, hints, policy)?;
        let Some(plan) = search.find_plan(function, scalar_loop, None, rejections, remarks)? else { return Ok(None) };
        // If a run-time check fails, the scalar loop runs every iteration, so LLVM may still unroll it.
        let (factor, speedup, may_unroll) = (plan.factor, plan.speedup, plan.options.has_runtime_checks);
        let mut has_scalar_loop = search.commit(function, scalar_loop, plan)?;
        let epilogue_factor =
            factor.get_epilogue_factor().filter(|_| has_scalar_loop && config.settings.stop_after.is_none());
        if epilogue_factor.is_some()
            && let Some(epilogue) =
                search.find_plan(function, scalar_loop, epilogue_factor, Vec::new(), &mut Vec::new())?
        {
            has_scalar_loop = search.commit(function, scalar_loop, epilogue)?;
        }
        if has_scalar_loop {
            hints.mark_vectorized(function, scalar_loop.latches.iter().map(|edge| edge.terminator), may_unroll);
            for latch in if hints.is_forced() { scalar_loop.collect_inner_latches(function) } else { Vec::new() } {
                Hints::new(config.analyze(function).get_metadata(latch, LOOP_METADATA)).mark_vectorized(
                    function,
                    [latch],
                    true,
                );
            }
        }
        Ok(Some((factor, speedup)))
    }
}
