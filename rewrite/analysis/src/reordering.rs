//! Accesses of one array whose order within an iteration determines whether the loop can be vectorized.

use hashbrown::{HashMap, HashSet};
use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{Const, Op, Value};
use lanefold_plan::plan_ops;

use crate::alias::AccessInfo;
use crate::scalar_evolution::ScalarEvolution;
use crate::{Access, AddRec, Analysis, AnalysisContext};

/// A plan with more accesses is not reordered.
const MAX_ACCESSES: usize = 64;

/// A code motion that turns a backward dependence into a forward one, and changes no other dependence.
#[derive(Clone)]
pub struct AccessReordering {
    /// The store, or the `plan.when` that contains it.
    pub store: Op,
    /// The ops to move before it, in order.
    pub moved_ops: Vec<Op>,
}

struct PreviousAccessAnalysis;

impl Analysis for PreviousAccessAnalysis {
    type Key = Op;
    type Output = Option<Op>;

    fn compute(context: &AnalysisContext, op: Op) -> Option<Op> {
        let (function, (plan, _)) = (context.function, context.get_plan_and_condition(op)?);
        let accesses = context.get_accesses(plan);
        let index = accesses.iter().position(|other| other.op == op)?;
        let previous_index = accesses[..index].iter().rposition(|other| other.address == accesses[index].address)?;
        let (previous, access) = (accesses[previous_index], accesses[index]);
        (function.ty(previous.data) == function.ty(access.data)).then_some(())?;
        context.get_plan_and_condition(previous.op)?;
        let mut evolution = ScalarEvolution::new(*context, plan);
        let are_adjacent = accesses[previous_index + 1..index].iter().all(|&other| {
            let other = AccessInfo::new(other, &mut evolution);
            [previous, access].iter().all(|&end| context.are_independent(&AccessInfo::new(end, &mut evolution), &other))
        });
        are_adjacent.then_some(previous.op)
    }
}

impl AnalysisContext<'_> {
    /// The previous access of the same element in a `plan.loop`, if no access between them depends on either.
    pub fn find_previous_access(&self, op: Op) -> Option<Op> {
        let (function, builtin) = (self.function, lanefold_builtin::ops());
        let address =
            function.operands(op).last().filter(|_| [builtin.load, builtin.store].contains(&function.opcode(op)))?;
        let is_shared = address.as_const().is_some() || function.users(address).nth(1).is_some();
        is_shared.then(|| *self.get_analysis::<PreviousAccessAnalysis>(op))?
    }

    /// Finds a store of the counted `plan` that overwrites, in a later iteration, what a later access touches.
    pub fn find_access_reordering(&self, plan: Op) -> Option<AccessReordering> {
        let (function, accesses) = (self.function, self.get_accesses(plan));
        (accesses.len() <= MAX_ACCESSES).then_some(())?;
        let is_candidate = |store: &Access, later: &Access| {
            store.address != later.address && self.strip_offsets(store.address) == self.strip_offsets(later.address)
        };
        let stores = (0..accesses.len()).filter(|&index| accesses[index].is_write);
        let pairs = stores.flat_map(|store| (store + 1..accesses.len()).map(move |later| (store, later)));
        let candidates: Vec<_> =
            pairs.filter(|&(store, later)| is_candidate(&accesses[store], &accesses[later])).collect();
        (!candidates.is_empty() && !self.has_inner_loop(plan)).then_some(())?;
        let mut evolution = ScalarEvolution::new(*self, plan);
        let infos: Vec<_> = accesses.iter().map(|&access| AccessInfo::new(access, &mut evolution)).collect();
        let positions: HashMap<Op, usize> = function.ops(function.only_block(plan)).zip(0..).collect();
        let get_top_level_op = |index: usize| function.outermost_in(plan, accesses[index].op);
        let can_swap = |first: &AccessInfo, second: &AccessInfo| {
            self.are_independent(first, second)
                || first.is_disjoint_within_iteration(second) && second.get_dependence_distance(first) == Some(None)
        };
        candidates.into_iter().find_map(|(store_index, later_index)| {
            infos[store_index].get_dependence_distance(&infos[later_index]).flatten()?;
            let (store, later) = (get_top_level_op(store_index), get_top_level_op(later_index));
            let inputs = function.with_nested_ops(later).flat_map(|op| function.operands(op));
            let slice: HashSet<_> =
                inputs.flat_map(|input| self.get_backward_slice(input, plan)).chain([later]).collect();
            let mut moved_ops: Vec<_> = slice.iter().copied().filter(|op| positions[op] >= positions[&store]).collect();
            moved_ops.sort_by_key(|op| positions[op]);
            let is_in_range =
                |&index: &usize| (positions[&store]..=positions[&later]).contains(&positions[&get_top_level_op(index)]);
            let (moved, unmoved): (Vec<_>, Vec<_>) =
                (0..accesses.len()).filter(is_in_range).partition(|&index| slice.contains(&get_top_level_op(index)));
            let can_move =
                |&index: &usize| unmoved.iter().all(|&other| other > index || can_swap(&infos[other], &infos[index]));
            (!slice.contains(&store) && moved.iter().all(can_move)).then_some(AccessReordering { store, moved_ops })
        })
    }

    /// Whether `store`, whose address advances conditionally, never reaches what `load` reads in a later iteration, as
    /// in an in-place filter.
    pub(crate) fn is_store_behind_load(&self, store: &AccessInfo, load: &AccessInfo, plan: Op) -> bool {
        let is_behind = |[first, second]: [AddRec; 2]| {
            let load_address = load.address.as_ref()?;
            let (load_step, store_steps) =
                (load_address.step.as_constant()?, [first.step.as_constant()?, second.step.as_constant()?]);
            let offset =
                first.get_distance_from(load_address).filter(|_| first.get_distance_from(&second) == Some(0))?;
            Some(
                offset.checked_add(store.size())? <= load_step
                    && store_steps.iter().all(|step| (0..=load_step).contains(step)),
            )
        };
        store.access.is_write
            && !load.access.is_write
            && store.address.is_none()
            && store.get_unique_object().is_some_and(|object| load.get_unique_object() == Some(object))
            && !self.has_inner_loop(plan)
            && self.get_bounding_add_recs(store.access.address, plan).and_then(is_behind) == Some(true)
    }

    /// For an address that depends on one conditionally updated phi: its recurrences if the condition is constant.
    fn get_bounding_add_recs(&self, address: Value, plan: Op) -> Option<[AddRec; 2]> {
        let function = self.function;
        let mut phis =
            self.get_backward_slice(address, plan).into_iter().filter(|&op| function.opcode(op) == plan_ops().phi);
        let phi = phis.next().filter(|_| phis.next().is_none())?;
        self.get_backward_slice(self.get_backedge_value(function.result(phi))?, plan).into_iter().rev().find_map(|op| {
            let value = function.results(op).next()?;
            let matched = self.match_scalar_op(value)?;
            let alternatives = match (matched.kind, matched.operands) {
                (ElementwiseOp::Select, [_, if_true, if_false]) => [if_true, if_false],
                (ElementwiseOp::Zext, [bit, ..]) if self.get_bit_width(bit) == Some(1) => {
                    [0, 1].map(|number| Const::int(function.ty(value), number).into())
                }
                _ => return None,
            };
            let [first, second] = alternatives.map(|alternative| {
                ScalarEvolution::with_substitutions(*self, plan, vec![(value, alternative)]).get_unconditional(address)
            });
            Some([first?, second?])
        })
    }
}
