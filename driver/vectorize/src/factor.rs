//! Selects the candidate vectorization factors (VF), interleave counts (UF) and tail styles.

use lanefold_analysis::{Access, AnalysisContext};
use lanefold_ir::{ElementCount, Op};
use lanefold_plan::plan_ops;

use crate::hints::Hints;
use crate::legality::VectorizationPolicy;
use crate::report::AnalysisRemark;
use crate::settings::{Settings, TailStyle};

/// The maximum number of lanes in a vector iteration.
const MAX_LANES: u32 = 1 << 10;
/// A loop of up to this many ops is interleaved as far as the target allows, and each doubling of them halves that.
const SMALL_LOOP_OPS: usize = 16;
/// From this VF × UF on, the remainder is long enough for a vector epilogue.
const EPILOGUE_MIN_LANES: u32 = 64;
/// So does one of several parts with this many lanes each, or with branches for its tail to mispredict.
const EPILOGUE_MIN_PART_LANES: u32 = 16;
/// More lanes than this in the epilogue of many parts leave too much to the scalar loop.
const MAX_EPILOGUE_LANES: u32 = 8;
/// With more lanes than this, a scalarized masked access spills their addresses.
const MAX_MASKED_LANES: u32 = 32;
/// The maximum VF × UF, beyond two parts, of a loop with an early exit, which discards the rest of its last vector iteration.
const MAX_EARLY_EXIT_LANES: u64 = 32;
/// A loop whose unknown trip count is below this, such as the remainder of an unrolled loop, stays scalar.
const MIN_UNKNOWN_TRIP_COUNT: u64 = 9;
/// The maximum VF × UF for which the interleave count may be twice the target's.
const MAX_DOUBLED_LANES: u32 = 32;
/// After this many iterations a store has reached the cache.
const STORES_IN_FLIGHT: u64 = 128;

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct VectorizationFactor {
    pub width: ElementCount,
    pub interleave: u32,
    pub tail: TailStyle,
}

impl VectorizationFactor {
    /// The lanes of a vector iteration.
    pub fn lanes(self) -> ElementCount {
        ElementCount { min: self.width.min * self.interleave, ..self.width }
    }

    pub fn is_scalar(self) -> bool {
        self.width == ElementCount::fixed(1)
    }

    /// The factor of the vector epilogue, if this factor has one.
    pub fn get_epilogue_factor(self) -> Option<VectorizationFactor> {
        let quarter_lanes = self.lanes().min / 4;
        let min = if self.interleave > 2 { self.width.min.min(MAX_EPILOGUE_LANES) } else { quarter_lanes }.max(2);
        let narrower = VectorizationFactor { width: ElementCount::fixed(min), interleave: 1, tail: TailStyle::Scalar };
        (self.tail == TailStyle::Epilogue && !self.is_scalar() && (min < self.lanes().min || self.width.scalable))
            .then_some(narrower)
    }
}

/// The constraints on the factor of one loop.
pub struct FactorSelector<'a> {
    pub settings: &'a Settings,
    pub hints: &'a Hints,
    pub policy: VectorizationPolicy,
    /// The minimum dependence distance, and its two accesses.
    pub min_dependence_distance: Option<(u64, [Access; 2])>,
    /// The accesses that run one lane at a time.
    pub scalarized_accesses: &'a [Op],
    /// The trip count from the profile.
    pub profiled_trip_count: Option<u64>,
}

fn floor_power_of_two(count: u64) -> u32 {
    1 << count.clamp(1, MAX_LANES.into()).ilog2()
}

/// The properties of a counted plan that determine its factor.
struct LoopSummary {
    /// The maximum number of iterations that it runs.
    trip_count: u64,
    is_count_known: bool,
    /// Whether it has an early exit.
    has_early_exit: bool,
    /// The number of its ops, or of those in its largest inner loop.
    op_count: usize,
    has_phi: bool,
    has_inner_loop: bool,
    is_strided: bool,
    is_masked: bool,
    /// Whether it has data that is best moved a whole register at a time. Half a register of words loads and extends in
    /// one instruction.
    is_packed: bool,
    /// How many lanes of its widest type fill a register, and of its narrowest.
    min_lanes: u32,
    max_lanes: u32,
}

impl LoopSummary {
    fn new(analysis: &AnalysisContext, plan: Op, register_bits: u32, scalarized_accesses: &[Op]) -> LoopSummary {
        let (function, accesses) = (analysis.function, analysis.get_accesses(plan));
        let get_phis = || analysis.get_children(plan, plan_ops().phi).map(|phi| function.result(phi));
        // The bins of a histogram are not held in vectors.
        let widened = accesses.iter().filter(|access| !scalarized_accesses.contains(&access.op));
        let data = widened.map(|access| access.data).chain(get_phis());
        let widths: Vec<_> =
            data.filter_map(|value| analysis.layout.bits(function.ty(value))).map(|bits| bits.max(8)).collect();
        let get_lane_count = |bits: Option<&u64>| floor_power_of_two(u64::from(register_bits) / bits.unwrap_or(&32));
        let (min_lanes, max_lanes) = (get_lane_count(widths.iter().max()), get_lane_count(widths.iter().min()));
        let has_early_exit = !analysis.runs_last_iteration(plan);
        let (min_backedges, backedges) = analysis.get_backedge_taken_range(plan);
        let is_strided = |access: &Access| {
            let linear = analysis.get_defining_op_of_type(access.address, plan_ops().induction);
            let step = linear.and_then(|op| function.operand(op, 1).as_const()?.signed());
            step.is_some_and(|step| *step.magnitude() > access.size.into())
        };
        let fills_register =
            |access: &Access| access.is_write && access.size * 8 * u64::from(max_lanes) == register_bits.into();
        let nested_ops = function.collect_nested_ops(plan);
        let inner_loops = nested_ops.iter().copied().filter(|&op| function.opcode(op) == plan_ops().do_while);
        LoopSummary {
            trip_count: backedges.saturating_add(u64::from(!has_early_exit)),
            is_count_known: min_backedges == backedges,
            has_early_exit,
            op_count: inner_loops.map(|op| function.collect_nested_ops(op).len()).max().unwrap_or(nested_ops.len()),
            has_phi: get_phis().next().is_some(),
            has_inner_loop: analysis.has_inner_loop(plan),
            is_strided: accesses.iter().any(is_strided),
            is_masked: accesses
                .iter()
                .any(|access| function.parent(access.op).is_some_and(|op| function.opcode(op) == plan_ops().if_then)),
            is_packed: accesses.iter().any(|access| access.size < 4 || fills_register(access)),
            min_lanes,
            max_lanes,
        }
    }

    fn is_exact_fit(&self, lanes: ElementCount) -> bool {
        !lanes.scalable && self.is_count_known && self.trip_count.is_multiple_of(lanes.min.into())
    }

    /// The divisor of the target's maximum interleave count. Interleaving helps most with a loop-carried dependence or an
    /// early exit, and least with strided accesses, whose shuffles need registers.
    fn get_interleave_divisor(&self) -> u32 {
        let kind = match self.is_strided {
            _ if self.has_phi || self.has_early_exit || self.has_inner_loop => 1,
            true => 4,
            false => 2,
        };
        self.op_count.div_ceil(SMALL_LOOP_OPS).next_power_of_two() as u32 * kind
    }
}

impl FactorSelector<'_> {
    fn get_requested_width(&self) -> Option<ElementCount> {
        let hinted = self.hints.width.map(|min| ElementCount { min, scalable: self.hints.scalable == Some(true) });
        // Beside a width, clang disables scalable vectors only to say that this width is a fixed one.
        let forbids_scalable = self.hints.scalable == Some(false) && hinted.is_none();
        let option = self.settings.width.filter(|_| !self.hints.forbids_widening());
        option.map(|width| ElementCount { scalable: width.scalable && !forbids_scalable, ..width }).or(hinted)
    }

    fn get_requested_interleave_count(&self) -> Option<u32> {
        self.settings.interleave.filter(|_| self.hints.interleave != Some(1)).or(self.hints.interleave)
    }

    /// Whether a hint or an option overrides the cost model.
    pub fn is_forced(&self) -> bool {
        self.hints.is_forced() || self.get_requested_width().is_some()
    }

    /// The maximum number of lanes in a vector iteration. A load that overlaps only part of a store just before it stalls, so the planner by itself
    /// takes no more than divide their distance.
    fn get_max_safe_lanes(&self) -> u64 {
        match self.min_dependence_distance {
            Some((distance @ ..=STORES_IN_FLIGHT, [load, _])) if !load.is_write && !self.is_forced() => {
                1 << distance.trailing_zeros()
            }
            min_dependence_distance => min_dependence_distance.map_or(u64::MAX, |(distance, _)| distance),
        }
    }

    fn select_tail_style(&self, is_exact_fit: bool) -> Option<TailStyle> {
        let Settings { tail, folded_tail, preferred_tail, .. } = *self.settings;
        let hinted = self.hints.predicate.map(|is_folded| if is_folded { folded_tail } else { TailStyle::Scalar });
        match tail.filter(|tail| !tail.is_folded() || self.hints.predicate != Some(false)).or(hinted) {
            requested if self.policy.opt_for_size && !is_exact_fit => {
                requested.filter(|tail| tail.is_folded()).or(Some(folded_tail))
            }
            None => (preferred_tail != TailStyle::Scalar && !is_exact_fit).then_some(preferred_tail),
            requested => requested,
        }
    }

    /// The candidate factors for the counted `plan`, best first. `remarks` gets one for each overridden hint.
    pub fn collect_candidates(
        &self,
        analysis: &AnalysisContext,
        plan: Op,
        remarks: &mut Vec<AnalysisRemark>,
    ) -> Vec<VectorizationFactor> {
        let (settings, summary) =
            (self.settings, LoopSummary::new(analysis, plan, self.settings.register_bits, self.scalarized_accesses));
        let is_short = !summary.is_count_known && summary.trip_count < MIN_UNKNOWN_TRIP_COUNT;
        if is_short && !settings.is_scalable && !self.is_forced() {
            return Vec::new();
        }
        let (min_lanes, max_count) = (summary.min_lanes, summary.max_lanes);
        let mut preferred = match self.get_requested_width() {
            Some(width) if width.scalable && !settings.is_scalable => {
                remarks.push(AnalysisRemark::new(
                    "ScalableVFUnfeasible",
                    "this target has no scalable vectors, so the width is a fixed one",
                ));
                vec![ElementCount::fixed(width.min)]
            }
            Some(width) => vec![width, ElementCount::fixed(width.min)],
            None => {
                let is_scalable = settings.is_scalable && self.hints.scalable != Some(false);
                let min = if self.is_forced() { min_lanes.max(2) } else { min_lanes };
                // A dot product takes a whole register of its narrow lanes.
                let is_dot_product = settings.has_dot_products && max_count == 4 * min_lanes && summary.has_phi;
                [
                    ElementCount { min: if is_dot_product { max_count } else { min }, scalable: is_scalable },
                    ElementCount::fixed(min),
                ]
                .into_iter()
                .filter(|width| width.min > 1)
                .collect()
            }
        };
        preferred.dedup();
        let mut factors: Vec<_> =
            preferred.into_iter().filter_map(|width| self.select_factor(&summary, width, remarks)).collect();
        // A narrower factor has less to shuffle and to spill.
        let narrow_factor = |factor: &VectorizationFactor| VectorizationFactor {
            interleave: (factor.interleave / 2).max(1),
            width: ElementCount { min: min_lanes.min(factor.width.min), ..factor.width },
            ..*factor
        };
        let is_automatic = !self.is_forced() && self.get_requested_interleave_count().is_none();
        factors.extend(
            factors.last().map(narrow_factor).filter(|narrow_factor| is_automatic && !factors.contains(narrow_factor)),
        );
        factors
    }

    /// The factor near `width` that the dependences and the trip count allow.
    fn select_factor(
        &self,
        summary: &LoopSummary,
        width: ElementCount,
        remarks: &mut Vec<AnalysisRemark>,
    ) -> Option<VectorizationFactor> {
        let (tail, is_requested) =
            (self.select_tail_style(summary.is_exact_fit(width)), self.get_requested_width().is_some());
        let is_in_order = width == ElementCount::fixed(1) || tail == Some(TailStyle::Evl) && width.scalable;
        // Nothing bounds vscale, so a scalable vector is tried only where the safe distance covers a typical one.
        let vscale_margin =
            if width.scalable && !is_requested { u64::from(4 * self.settings.typical_vscale) } else { 1 };
        let bounds = FactorBounds {
            lanes: if is_in_order { u64::MAX } else { self.get_max_safe_lanes() } / vscale_margin,
            trip_count: self
                .profiled_trip_count
                .filter(|_| !self.is_forced())
                .map_or(summary.trip_count, |profiled| profiled.min(summary.trip_count)),
            tail,
        };
        let width = self.clamp_width(width, bounds, remarks)?;
        let mut factor = VectorizationFactor {
            width,
            interleave: self.select_interleave_count(summary, width, bounds, remarks),
            tail: TailStyle::Scalar,
        };
        if !is_requested && self.get_requested_interleave_count().is_none() && !width.scalable {
            factor = self.rebalance_factor(summary, factor, bounds);
        }
        let (VectorizationFactor { width, interleave, .. }, lanes) = (factor, factor.lanes());
        let is_exact_fit = summary.is_exact_fit(lanes);
        let has_long_parts = interleave > 1
            && !width.scalable
            && (width.min >= EPILOGUE_MIN_PART_LANES || summary.is_masked || summary.has_inner_loop);
        // The epilogue of a loop with an early exit would search again.
        let needs_vector_epilogue = (lanes.min >= EPILOGUE_MIN_LANES || has_long_parts)
            && !is_exact_fit
            && !is_requested
            && !summary.has_early_exit;
        let tail = if self.policy.opt_for_size { self.select_tail_style(is_exact_fit) } else { tail };
        factor.tail = tail.unwrap_or(if needs_vector_epilogue { TailStyle::Epilogue } else { TailStyle::Scalar });
        (lanes.min > 1 && (width.min > 1 || is_requested)).then_some(factor)
    }

    /// `width`, or a narrower one if it exceeds `bounds`.
    fn clamp_width(
        &self,
        mut width: ElementCount,
        bounds: FactorBounds,
        remarks: &mut Vec<AnalysisRemark>,
    ) -> Option<ElementCount> {
        let (is_requested, is_folded) =
            (self.get_requested_width().is_some(), bounds.tail.is_some_and(TailStyle::is_folded));
        let mut lower = |width: &mut ElementCount, max_count, reason: String| {
            width.min = floor_power_of_two(max_count);
            let message = format!("the width is lowered to {}, since {reason}", width.min);
            remarks.extend(is_requested.then(|| AnalysisRemark::new("VectorizationFactor", message)));
        };
        if u64::from(width.min) > bounds.lanes {
            (!width.scalable).then_some(())?;
            lower(&mut width, bounds.lanes, format!("the dependence distance is {}", bounds.lanes));
        }
        if u64::from(width.min) > bounds.trip_count && !(is_requested && is_folded) {
            (!is_requested || bounds.trip_count > 1).then_some(())?;
            let max_count = if is_folded { bounds.trip_count.next_power_of_two() } else { bounds.trip_count };
            lower(&mut width, max_count, format!("the maximum trip count is {}", bounds.trip_count));
        }
        Some(width)
    }

    /// Whether the planner by itself leaves the loop without interleaving.
    fn forbids_interleaving(&self, summary: &LoopSummary, width: ElementCount, bounds: FactorBounds) -> bool {
        let is_dot_product =
            width.scalable && width.min == summary.max_lanes && self.settings.has_dot_products && summary.has_phi;
        bounds.tail.is_some_and(TailStyle::is_folded)
            || self.policy.opt_for_size
            || width == ElementCount::fixed(1)
            || is_dot_product
    }

    /// The interleave count.
    fn select_interleave_count(
        &self,
        summary: &LoopSummary,
        width: ElementCount,
        bounds: FactorBounds,
        remarks: &mut Vec<AnalysisRemark>,
    ) -> u32 {
        let max_lanes =
            if summary.has_early_exit { MAX_EARLY_EXIT_LANES.max(2 * u64::from(width.min)) } else { u64::MAX };
        let max_iterations = bounds.trip_count.min(max_lanes);
        let max_profitable_count = if self.forbids_interleaving(summary, width, bounds) {
            1
        } else {
            let count = self.settings.max_interleave / summary.get_interleave_divisor();
            // Each iteration of a search or an inner loop has scalar work that its parts share.
            let has_overhead = summary.has_inner_loop || summary.has_early_exit && !summary.has_phi;
            if has_overhead && !width.scalable && !self.is_forced() && 2 * count * width.min <= MAX_DOUBLED_LANES {
                2 * count
            } else {
                count
            }
        };
        let preferred = self
            .get_requested_interleave_count()
            .unwrap_or(floor_power_of_two((max_iterations / u64::from(width.min)).min(max_profitable_count.into())));
        let (max_count, reason) = match bounds.tail {
            Some(TailStyle::Evl) => (1, "an EVL-based loop cannot be interleaved"),
            _ => {
                ((bounds.lanes.min(MAX_LANES.into()) / u64::from(width.min)).max(1) as u32, "a higher count is unsafe")
            }
        };
        if preferred <= max_count && (!width.scalable || preferred.is_power_of_two()) {
            return preferred;
        }
        let count = floor_power_of_two(preferred.min(max_count).into());
        let message = format!("the interleave count is lowered to {count}: {reason}");
        remarks.extend(self.get_requested_interleave_count().map(|_| AnalysisRemark::new("InterleaveCount", message)));
        count
    }

    /// The automatically selected fixed `factor`, with parts that fill a register, and with lanes enough for masked accesses.
    fn rebalance_factor(
        &self,
        summary: &LoopSummary,
        factor: VectorizationFactor,
        bounds: FactorBounds,
    ) -> VectorizationFactor {
        let (narrow, mut lanes) = (factor.width.min, factor.lanes().min);
        let width = ElementCount::fixed(if summary.has_phi || summary.is_packed {
            summary.max_lanes.clamp(narrow, lanes)
        } else {
            narrow
        });
        if summary.is_masked && !self.forbids_interleaving(summary, factor.width, bounds) {
            lanes = lanes.max(floor_power_of_two(
                u64::from(self.settings.masked_lanes).min(bounds.trip_count).min(bounds.lanes),
            ));
            // Each part of a phi takes a register.
            let max_count =
                if summary.has_phi { self.settings.max_interleave.saturating_mul(width.min) } else { u32::MAX };
            lanes = lanes.min(max_count).min(MAX_MASKED_LANES.max(width.min));
        }
        VectorizationFactor { width, interleave: lanes / width.min, ..factor }
    }
}

/// The bounds on VF × UF.
#[derive(Clone, Copy)]
struct FactorBounds {
    /// The maximum number of lanes that are safe.
    lanes: u64,
    /// The iterations to expect.
    trip_count: u64,
    /// The tail style, if it is already determined.
    tail: Option<TailStyle>,
}
