//! Memory dependences: how many iterations of a plan may run in parallel.
//!
//! Widening executes an access for all lanes before the next access of the body. So it reverses the order of a later
//! access in one iteration and an earlier access in a following iteration.

use std::sync::Arc;

use lanefold_ir::{ElementCount, MetadataNode, Op, Value};
use lanefold_plan::plan_ops;

use crate::alias::{AccessInfo, get_small_constant};
use crate::nested_access::NestedAccess;
use crate::runtime_checks::RowCheck;
use crate::scalar_evolution::ScalarEvolution;
use crate::{Access, AddRec, Analysis, AnalysisContext, Check, RuntimeChecks};

/// One unknown pair prevents vectorization; further ones only make the remarks more complete.
const MAX_UNKNOWN_PAIRS: usize = 64;

/// The memory dependences of a loop.
#[derive(Default)]
pub struct Dependences {
    /// The pairs that no run-time check can separate, with their underlying objects if each has only one.
    pub unknown_pairs: Vec<([Access; 2], Option<[Value; 2]>)>,
    /// The accesses that share a non-affine address, as in a histogram, and so must run one lane at a time.
    pub scalarized_accesses: Vec<Op>,
    /// The minimum distance in iterations of a backward dependence, and its two accesses.
    pub min_dependence_distance: Option<(u64, [Access; 2])>,
    /// The pairs of underlying objects that the run-time checks separate.
    pub checked_objects: Vec<[Value; 2]>,
    /// The run-time checks.
    pub runtime_checks: RuntimeChecks,
}

struct DependenceAnalysis;

impl Analysis for DependenceAnalysis {
    type Key = Op;
    type Output = Dependences;

    fn compute(context: &AnalysisContext, plan: Op) -> Dependences {
        DependenceBuilder::new(*context, plan).build(usize::MAX)
    }
}

impl AnalysisContext<'_> {
    /// The dependences of a counted `plan.loop`.
    pub fn get_dependences(&self, plan: Op) -> Arc<Dependences> {
        self.get_analysis::<DependenceAnalysis>(plan)
    }

    /// The same, but the analysis may stop with an incomplete result once it needs more than `max_checks` comparisons.
    pub fn get_dependences_up_to(&self, plan: Op, max_checks: usize) -> Arc<Dependences> {
        if let Some(dependences) = self.find_cached_analysis::<DependenceAnalysis>(plan) {
            return dependences;
        }
        let dependences = Arc::new(DependenceBuilder::new(*self, plan).build(max_checks));
        if dependences.runtime_checks.count_comparisons() <= max_checks {
            self.cache_analysis::<DependenceAnalysis>(plan, dependences.clone());
        }
        dependences
    }

    /// The number of iterations of `plan` that may run in parallel once its checks pass; `None` for any number.
    pub fn get_max_safe_lanes(&self, plan: Op) -> Option<u64> {
        let dependences = self.get_dependences(plan);
        if dependences.unknown_pairs.is_empty() {
            dependences.min_dependence_distance.map(|(distance, _)| distance)
        } else {
            Some(1)
        }
    }

    /// The run-time checks that allow `lanes` iterations of `plan` to run in parallel.
    pub fn create_alias_checks(&self, plan: Op, lanes: ElementCount) -> Vec<Check> {
        self.get_dependences(plan).runtime_checks.create_checks(lanes, &self.get_backedge_taken_count(plan))
    }

    /// Whether `access` has metadata that may mark it as free of loop-carried dependences.
    pub fn has_parallel_metadata(&self, access: Op) -> bool {
        ["!llvm.access.group", "!llvm.mem.parallel_loop_access"]
            .iter()
            .any(|kind| self.get_metadata(access, kind).is_some())
    }

    /// Whether the metadata of `plan` marks `access` as free of loop-carried dependences.
    fn is_annotated_parallel(&self, access: Op, plan: Op) -> bool {
        let Some(loop_id) = self.get_metadata(plan, "!llvm.loop").filter(|_| self.has_parallel_metadata(access)) else {
            return false;
        };
        let refers_to = |kind, expected: &str| {
            let node = self.get_metadata(access, kind);
            node.is_some_and(|node| node.text == expected || node.operands().any(|operand| operand.text == expected))
        };
        let is_group_list = |hint: &MetadataNode| {
            hint.operands().next().and_then(|name| name.as_string()) == Some("llvm.loop.parallel_accesses")
        };
        let mut groups = loop_id.operands().skip(1).filter(is_group_list).flat_map(|hint| hint.operands().skip(1));
        refers_to("!llvm.mem.parallel_loop_access", loop_id.text)
            || groups.any(|group| refers_to("!llvm.access.group", group.text))
    }
}

/// An access of the loop, with the properties that each of its pairs needs.
struct LoopAccess {
    info: AccessInfo,
    inner_loop: Option<Op>,
    is_parallel: bool,
}

struct DependenceBuilder<'a> {
    context: AnalysisContext<'a>,
    plan: Op,
    max_backedge_taken_count: u64,
    dependences: Dependences,
}

impl<'a> DependenceBuilder<'a> {
    fn new(context: AnalysisContext<'a>, plan: Op) -> Self {
        let max_backedge_taken_count = context.get_backedge_taken_range(plan).1;
        DependenceBuilder { context, plan, max_backedge_taken_count, dependences: Dependences::default() }
    }

    fn describe_access(&self, access: Access, evolution: &mut ScalarEvolution) -> LoopAccess {
        let (context, info) = (&self.context, AccessInfo::new(access, evolution));
        // Despite an annotation, the lanes would share a stack slot or an invariant store address.
        let is_invariant_store = access.is_write && info.address.as_ref().is_some_and(AddRec::is_invariant);
        let is_parallel = !is_invariant_store
            && context.is_annotated_parallel(access.op, self.plan)
            && !info.may_access_alloca(context);
        LoopAccess { inner_loop: context.find_ancestor(access.op, [plan_ops().do_while]), is_parallel, info }
    }

    /// Stops early once it needs more than `max_checks` comparisons, or has `MAX_UNKNOWN_PAIRS` unknown pairs.
    fn build(mut self, max_checks: usize) -> Dependences {
        let (context, plan) = (self.context, self.plan);
        let mut evolution = ScalarEvolution::new(context, plan);
        let accesses: Vec<_> =
            context.get_accesses(plan).iter().map(|&access| self.describe_access(access, &mut evolution)).collect();
        for (index, later) in accesses.iter().enumerate() {
            // An inner loop repeats an access, so it can depend on itself.
            for earlier in &accesses[..index + usize::from(later.inner_loop.is_some())] {
                if earlier.is_parallel && later.is_parallel || context.are_independent(&earlier.info, &later.info) {
                    continue;
                }
                self.add_conflict(earlier, later, &mut evolution);
                let Dependences { runtime_checks, unknown_pairs, .. } = &self.dependences;
                if runtime_checks.count_comparisons() > max_checks || unknown_pairs.len() >= MAX_UNKNOWN_PAIRS {
                    return self.dependences;
                }
            }
        }
        self.dependences
    }

    fn add_conflict(&mut self, earlier: &LoopAccess, later: &LoopAccess, evolution: &mut ScalarEvolution) {
        let (context, pair) = (self.context, [earlier.info.access, later.info.access]);
        if earlier.info.address.is_none() && pair[0].address == pair[1].address && !context.has_inner_loop(self.plan) {
            return self.dependences.scalarized_accesses.extend(pair.map(|access| access.op));
        }
        if context.is_store_behind_load(&later.info, &earlier.info, self.plan) {
            return;
        }
        let is_repeated = earlier.inner_loop.is_some() && later.inner_loop.is_some();
        if !is_repeated && earlier.info.address.is_some() && later.info.address.is_some() {
            return self.add_pair(&earlier.info, &later.info);
        }
        let nested = NestedAccess::new(&earlier.info, self.plan, evolution).zip(NestedAccess::new(
            &later.info,
            self.plan,
            evolution,
        ));
        if nested.and_then(|(first, second)| self.add_nested_pair(&first, &second, evolution)).is_none() {
            self.dependences.unknown_pairs.push((pair, get_unique_objects(&earlier.info, &later.info)));
        }
    }

    /// Adds two accesses that an inner loop repeats, so that either may come first. `None` if no check separates them.
    fn add_nested_pair(
        &mut self,
        first: &NestedAccess,
        second: &NestedAccess,
        evolution: &mut ScalarEvolution,
    ) -> Option<()> {
        let (pair, steps) = ([first.info.access, second.info.access], [&first.inner_step, &second.inner_step]);
        let Some(row_size) = steps.into_iter().flatten().next() else {
            self.add_pair(&first.info, &second.info);
            self.add_pair(&second.info, &first.info);
            return Some(());
        };
        let has_one_row_size = steps.into_iter().flatten().all(|step| step == row_size);
        let Some(aligned) = second.align_rows(first, row_size).filter(|_| has_one_row_size) else {
            let addresses = self.get_comparable_addresses(&first.info, &second.info)?;
            // Two ranges of one object most likely overlap.
            (addresses[0].base != addresses[1].base).then_some(())?;
            let ranges = [first.get_inner_range(evolution)?, second.get_inner_range(evolution)?];
            self.add_checked_objects(&first.info, &second.info);
            self.dependences.runtime_checks.add_disjoint_ranges(pair, addresses, ranges);
            return Some(());
        };
        // Two rows are disjoint if the part of one that a vector iteration covers ends before the next row.
        let (outer_step, offset) = first.info.get_step_and_offset(&aligned).filter(|&(step, _)| step != 0)?;
        let (outer_stride, padding) = (outer_step.abs(), offset.abs() + first.info.size().max(aligned.size()));
        match get_small_constant(row_size) {
            Some(0) => {}
            Some(size) => self.add_distance(((size.abs() - padding).max(0) / outer_stride + 1) as u64, pair),
            None => {
                let check = RowCheck { inner_step: row_size.clone(), outer_stride, padding };
                self.dependences.runtime_checks.add_row_check(check);
            }
        }
        self.add_pair(&first.info, &aligned);
        self.add_pair(&aligned, &first.info);
        Some(())
    }

    /// Records that the accesses of `pair` may overlap `distance` iterations apart.
    fn add_distance(&mut self, distance: u64, pair: [Access; 2]) {
        // An invariant load is hoisted, so it must be disjoint from every store even if the loop runs once.
        if distance <= self.max_backedge_taken_count.max(1)
            && self.dependences.min_dependence_distance.is_none_or(|(min_distance, _)| distance < min_distance)
        {
            self.dependences.min_dependence_distance = Some((distance, pair));
        }
    }

    /// The addresses of the two accesses, if a run-time check can compare them.
    fn get_comparable_addresses<'i>(&self, first: &'i AccessInfo, second: &'i AccessInfo) -> Option<[&'i AddRec; 2]> {
        let [pointer_type, other_type] = [first, second].map(|info| self.context.function.ty(info.access.address));
        let (first, second) = (first.address.as_ref()?, second.address.as_ref()?);
        (first.start.bit_width == second.start.bit_width
            && pointer_type == other_type
            && (first.base == second.base || !self.context.layout.is_non_integral(pointer_type)))
        .then_some([first, second])
    }

    fn add_checked_objects(&mut self, earlier: &AccessInfo, later: &AccessInfo) {
        let checked_objects = &mut self.dependences.checked_objects;
        let is_new = |&[first, second]: &[Value; 2]| {
            !checked_objects.contains(&[first, second]) && !checked_objects.contains(&[second, first])
        };
        if let Some(objects) = get_unique_objects(earlier, later).filter(is_new) {
            checked_objects.push(objects);
        }
    }

    fn add_pair(&mut self, earlier: &AccessInfo, later: &AccessInfo) {
        let pair = [earlier.access, later.access];
        let Some(addresses) = self.get_comparable_addresses(earlier, later) else {
            return self.dependences.unknown_pairs.push((pair, get_unique_objects(earlier, later)));
        };
        match earlier.get_dependence_distance(later) {
            Some(Some(distance)) => self.add_distance(distance, pair),
            Some(None) => {}
            None => {
                self.add_checked_objects(earlier, later);
                self.dependences.runtime_checks.add_pair(pair, addresses);
            }
        }
    }
}

fn get_unique_objects(first: &AccessInfo, second: &AccessInfo) -> Option<[Value; 2]> {
    Some([first.get_unique_object()?, second.get_unique_object()?])
}
