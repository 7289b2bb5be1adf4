//! The proof of a rule on every instance of its pattern, as far as the work limit allows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use lanefold_ir::{Type, TypeClasses};
use lanefold_lang::{Aspects, Coordinate, Dimension, GenericInstance, InstanceSpace, Library, REGION_LOG, RuleId};

use super::coverage::{Coverage, Shape};
use super::domain::{Point, Points, find_limitation};
use super::independence::find_pattern_aspects;
use super::instance::{InstanceProver, InstanceResult, Interruption, Subject};
use super::{Proof, ProofOptions};
use crate::logic::{Prover, Solver, work};

/// The work for a rule that cannot be proved completely, and the maximum work for one that may be.
const BOUNDED_WORK: u64 = work::SECOND;
const COMPLETE_WORK: u64 = 8 * work::SECOND;
/// The minimum work limit of a solver query, and of the paths of one instance.
const QUERY_WORK: u64 = work::SECOND / 5;
/// The work of building one instance.
const WORK_PER_POINT: u64 = 60;
const WORK_PER_SAMPLE: u64 = 5000;

/// The progress in one instance space.
struct SpaceSearch<'s> {
    space: &'s InstanceSpace,
    aspects: Aspects,
    points: Points,
    visited_count: u64,
    coverage: Coverage,
    /// The size of the smallest instance that the solver did not decide.
    undecided_size: u32,
}

impl<'s> SpaceSearch<'s> {
    fn new(space: &'s InstanceSpace, mut aspects: Aspects) -> Self {
        aspects |= space.aspects | find_pattern_aspects(&space.opcodes);
        if space.dimensions.iter().filter(|dimension| matches!(dimension, Dimension::Lanes { .. })).count() != 1 {
            aspects |= Aspects::LANES;
        }
        if !space
            .dimensions
            .iter()
            .any(|dimension| matches!(dimension, Dimension::Flags(flags) if flags.intersects(lanefold_ir::Flags::FAST)))
        {
            aspects |= Aspects::FLAGS;
        }
        SpaceSearch {
            space,
            aspects,
            points: Points::new(space, aspects),
            visited_count: 0,
            coverage: Coverage::default(),
            undecided_size: u32::MAX,
        }
    }

    /// Returns the types that vary with `point`, or else those of the operands.
    fn get_shape(&self, point: &Point, instance: &GenericInstance) -> Shape {
        let (function, has_data_dimension) = (
            &instance.function,
            self.space
                .dimensions
                .iter()
                .any(|dimension| matches!(dimension, Dimension::Element { is_index: false, .. })),
        );
        let is_varied = |ty: Type| {
            let is_data = |(dimension, coordinate): (&Dimension, &Coordinate)| {
                matches!(dimension, Dimension::Element { is_index: false, .. })
                    && *coordinate == Coordinate::Element(ty.element())
            };
            !has_data_dimension || self.space.dimensions.iter().zip(&point.coordinates).any(is_data)
        };
        let mut types = function.distinct_types();
        let log_type = function
            .params(function.entry())
            .iter()
            .find(|&&param| function.value_name(param) == REGION_LOG)
            .map(|&param| function.ty(param));
        types.retain(|&ty| Some(ty) != log_type);
        types.retain(|&ty| is_varied(ty) && (!ty.is(TypeClasses::OTHER) || ty.is_declared()));
        Shape { types, probe_type: point.probe_type, has_independent_lanes: !self.aspects.contains(Aspects::LANES) }
    }

    fn record(&mut self, shape: &Shape, result: InstanceResult) {
        let coverage = &mut self.coverage;
        coverage.limitations.extend(result.limitation);
        if result.undecided_reason.is_some() || result.has_undecided_undef {
            self.undecided_size = self.undecided_size.min(shape.estimate_size());
        }
        match result {
            InstanceResult { undecided_reason: Some(_), .. } => coverage.tested.insert(shape),
            InstanceResult { has_unexplored_paths: true, has_proved_path: true, .. } => coverage.partial.insert(shape),
            InstanceResult { has_unexplored_paths: true, .. } => coverage.untried_count += 1,
            InstanceResult { has_proved_path: true, .. } => coverage.proved.insert(shape),
            _ => {}
        }
    }

    fn finish(mut self) -> Coverage {
        let is_sampled = matches!(self.space.dimensions[..], [Dimension::Seed]);
        self.coverage.untried_count =
            self.coverage.untried_count.saturating_add(if is_sampled { 0 } else { self.points.remaining_count });
        self.coverage.limitations.extend(self.space.dimensions.iter().filter_map(find_limitation));
        self.coverage.limitations.extend(self.space.is_partial.then(|| "other lists of variadic operands".into()));
        self.coverage
    }
}

/// Proves `rule` on the instances of its members in turn, from the smallest types to the rarest.
pub fn prove_instances(library: &Library, rule: RuleId, solver: &dyn Solver, options: &ProofOptions) -> Proof {
    let (spaces, start, effort) = (library.build_instance_spaces(rule), work::get_spent(), u64::from(options.effort));
    let mut searches: Vec<_> = spaces.iter().map(|space| SpaceSearch::new(space, Aspects::empty())).collect();
    let mut prover = InstanceProver::new(library, rule, Prover::new(solver, options.seed));
    let get_priority =
        |search: &SpaceSearch, index: usize| Some(Reverse((search.points.peek_weight()?, search.visited_count, index)));
    let mut queue: BinaryHeap<_> =
        searches.iter().zip(0..).filter_map(|(search, index)| get_priority(search, index)).collect();
    let (mut has_proof, mut is_completable, mut undecided_reason) = (false, true, None);
    let (mut checkpoint, mut sampled_instances) = (None, hashbrown::HashSet::new());
    let mut remaining_count = searches.iter().map(|search| search.points.remaining_count).fold(0, u64::saturating_add);
    for visited_count in 1u64.. {
        let Some(Reverse((weight, _, index))) = queue.pop() else { break };
        let (spent, search) = ((work::get_spent() - start) / effort, &mut searches[index]);
        // The first instances are the cheapest, so the forecast leaves them out.
        let (early_work, early_count) =
            if spent > BOUNDED_WORK / 2 { *checkpoint.get_or_insert((spent, visited_count - 1)) } else { (0, 0) };
        let forecast = ((spent - early_work) / (visited_count - early_count))
            .saturating_mul(remaining_count)
            .saturating_add(spent);
        let is_affordable = is_completable && forecast <= COMPLETE_WORK + COMPLETE_WORK / 4;
        // The smallest instances of every member are tried even if the first members use up the lower limit.
        if spent > COMPLETE_WORK
            || spent > BOUNDED_WORK && !is_affordable && has_proof && (weight > 0 || spent > 3 * BOUNDED_WORK)
        {
            break;
        }
        let Some(point) = search.points.next() else { continue };
        work::charge(if let [Coordinate::Seed(_)] = point.coordinates[..] { WORK_PER_SAMPLE } else { WORK_PER_POINT });
        (search.visited_count, remaining_count) = (search.visited_count + 1, remaining_count.saturating_sub(1));
        if let Some((candidate, instance)) =
            library.forms(rule, search.space.member).next().zip(search.space.instantiate(library, &point.coordinates))
            && (!matches!(point.coordinates[..], [Coordinate::Seed(_)])
                || sampled_instances.insert(instance.function.to_string()))
        {
            let shape = search.get_shape(&point, &instance);
            let share = effort
                * if has_proof {
                    QUERY_WORK.max(COMPLETE_WORK / 2 / (visited_count + remaining_count))
                } else {
                    COMPLETE_WORK / 2
                };
            // A larger instance than an undecided one goes to the solver only if its types are common.
            prover.prover.query_limit =
                if shape.estimate_size() < search.undecided_size || weight <= 1 { share } else { 0 };
            let subject = Subject {
                instance: &instance,
                candidate,
                probe_type: point.probe_type,
                aspects: search.aspects,
                has_undef: search
                    .space
                    .opcodes
                    .iter()
                    .any(|opcode| opcode.def().mlir.is_none() || opcode.def().llvm.is_some()),
            };
            let path_share = effort * QUERY_WORK.max(COMPLETE_WORK / 2 / (visited_count + remaining_count));
            match prover.prove(&subject, work::get_spent() + path_share) {
                Err(Interruption::Refuted(failure)) => return Proof::Refuted(vec![*failure]),
                Err(Interruption::SolverFailed(reason)) => return Proof::Unknown(reason),
                Err(Interruption::Observed(aspects)) => {
                    remaining_count = remaining_count.saturating_sub(search.points.remaining_count);
                    *search = SpaceSearch::new(search.space, search.aspects | aspects);
                    remaining_count = remaining_count.saturating_add(search.points.remaining_count);
                }
                Ok(result) => {
                    has_proof |= result.has_proved_path && result.undecided_reason.is_none();
                    if let (None, Some(reason)) = (&undecided_reason, &result.undecided_reason) {
                        undecided_reason =
                            Some(format!("{reason}, on `{}`", instance.function.describe(instance.root)));
                    }
                    search.record(&shape, result);
                    is_completable &= search.coverage.has_only_proofs();
                }
            }
        }
        queue.extend(get_priority(search, index));
    }
    let mut coverage = Coverage::default();
    searches.into_iter().for_each(|search| coverage.merge(search.finish()));
    match undecided_reason {
        _ if coverage.proved.count > 0 && coverage.is_complete() => Proof::Proved(coverage),
        _ if coverage.proved.count + coverage.partial.count > 0 => Proof::Bounded(coverage),
        Some(reason) => Proof::Unknown(reason),
        None => Proof::Unknown(
            coverage
                .limitations
                .first()
                .map_or("no instance of it could be generated".into(), |limitation| format!("it needs {limitation}")),
        ),
    }
}
