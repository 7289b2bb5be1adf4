//! Selects the ranges of ops that are profitable to branch around when their mask is all false.

use std::ops::Range;

use hashbrown::HashSet;
use lanefold_builtin::{ElementwiseOp, get_elementwise_op};
use lanefold_engine::Converter;
use lanefold_ir::{
    Block, Const, Effect, Function, InsertionPoint, Op, Opcode, Registry, Result, Span, Traits, Type, TypeClasses,
    Value,
};
use lanefold_plan::plan_ops;

/// The maximum number of ops after a mask that are searched.
const MAX_LOOKAHEAD: usize = 400;
/// The maximum saving of a masked access: a scalarized one already branches on its mask.
const MAX_ACCESS_SAVING: f64 = 36.0;
/// An op that both branches need is duplicated, which counts as this fraction of its cost.
const DUPLICATION_COST_FACTOR: f64 = 0.25;

/// The consequences of one mask being all false.
struct ZeroMaskInfo<'f> {
    function: &'f Function,
    /// The masks that are then also all false.
    masks: HashSet<Value>,
    /// The mask that is then all true.
    inverse_mask: Option<Value>,
}

fn is_mask(function: &Function, value: Value) -> bool {
    function.ty(value).is(TypeClasses::VECTOR) && function.ty(value).element() == Type::bool()
}

/// The mask of a masked access.
fn get_access_mask(function: &Function, op: Op) -> Option<Value> {
    let def = Some(function.opcode(op).def()).filter(|def| def.effect >= Effect::Reads)?;
    def.signature.operands.iter().position(|operand| operand.name == "mask").map(|index| function.operand(op, index))
}

impl<'f> ZeroMaskInfo<'f> {
    fn new(function: &'f Function, mask: Value, later_ops: &[Op]) -> Self {
        let is_negation = |&op: &Op| {
            get_elementwise_op(function.opcode(op)) == Some(ElementwiseOp::Xor)
                && function.operand(op, 1).as_const().is_some_and(Const::is_ones)
        };
        let inverse_mask = function.defining_op(mask).filter(is_negation).map(|op| function.operand(op, 0));
        let mut info = ZeroMaskInfo { function, masks: HashSet::from([mask]), inverse_mask };
        for &op in later_ops.iter().filter(|&&op| function.results(op).any(|result| is_mask(function, result))) {
            let mut operands = function.operands(op);
            let is_zero_mask = match get_elementwise_op(function.opcode(op)) {
                Some(ElementwiseOp::Select) => info
                    .get_selected_operand(op)
                    .map_or_else(|| operands.skip(1).all(|value| info.is_zero(value)), |value| info.is_zero(value)),
                Some(ElementwiseOp::Or) => operands.all(|value| info.is_zero(value)),
                _ => function.opcode(op).name() == "vector.reverse" && operands.all(|value| info.is_zero(value)),
            };
            info.masks.extend(is_zero_mask.then(|| function.result(op)));
        }
        info
    }

    fn is_zero(&self, mask: Value) -> bool {
        self.masks.contains(&mask) || mask.as_const().is_some_and(Const::is_zero)
    }

    /// The operand that `op` then selects, if it is a select.
    fn get_selected_operand(&self, op: Op) -> Option<Value> {
        let function = self.function;
        let condition = (get_elementwise_op(function.opcode(op)) == Some(ElementwiseOp::Select))
            .then(|| function.operand(op, 0))?;
        let is_zero_mask = self.is_zero(condition);
        (is_zero_mask || Some(condition) == self.inverse_mask)
            .then(|| function.operand(op, 1 + usize::from(is_zero_mask)))
    }

    /// Whether `op` then folds away, regardless of its users.
    fn is_folded(&self, op: Op) -> bool {
        let function = self.function;
        self.get_selected_operand(op).is_some()
            || function.results(op).any(|result| self.masks.contains(&result))
            || function.results(op).len() == 0 && get_access_mask(function, op).is_some_and(|mask| self.is_zero(mask))
    }

    /// The maximum saving and its range in `later_ops`. An op without a cost cannot be in a range.
    fn find_best_range(&self, later_ops: &[Op], costs: &[Option<f64>]) -> (f64, Range<usize>) {
        let (function, mut best) = (self.function, (0.0, 0..0));
        let (mut saving, mut end, mut folded, mut unused) = (0.0, later_ops.len(), HashSet::new(), HashSet::new());
        for (index, &op) in later_ops.iter().enumerate().rev() {
            let ignores = |user, value| {
                unused.contains(&user) || folded.contains(&user) && self.get_selected_operand(user) != Some(value)
            };
            let is_unused = function.effect(op) < Effect::Writes
                && function.results(op).all(|result| function.users(result).all(|user| ignores(user, result)));
            let is_skippable = is_unused && unused.insert(op) || self.is_folded(op) && folded.insert(op);
            saving += costs[index]
                .map_or(f64::NEG_INFINITY, |cost| if is_skippable { cost } else { -DUPLICATION_COST_FACTOR * cost });
            if saving <= 0.0 {
                (saving, end) = (0.0, index);
                folded.clear();
                unused.clear();
            } else if saving > best.0 {
                best = (saving, index..end);
            }
        }
        best
    }
}

/// The cost that skipping `op` saves; `None` if it cannot be moved.
fn get_saving(converter: &mut Converter, function: &mut Function, op: Op) -> Result<Option<f64>> {
    let def = function.opcode(op).def();
    if def.regions > 0 || def.is_placed() || def.traits.contains(Traits::TERMINATOR) {
        return Ok(None);
    }
    let max_saving = if get_access_mask(function, op).is_some() { MAX_ACCESS_SAVING } else { f64::INFINITY };
    Ok(converter.get_legalized_cost(function, op)?.map(|cost| cost.min(max_saving)))
}

/// Marks the ranges whose saving exceeds `min_skipped_cost`.
pub struct SkipRangeMarker {
    skip_from: Opcode,
    skip_to: Opcode,
    min_skipped_cost: f64,
}

impl SkipRangeMarker {
    pub fn new(registry: &Registry, min_skipped_cost: f64) -> Result<SkipRangeMarker> {
        let find = |name| registry.find(name, Span::default());
        Ok(SkipRangeMarker { skip_from: find("plan.skip_from")?, skip_to: find("plan.skip_to")?, min_skipped_cost })
    }

    /// Marks the ranges in the loops of `plan_block`. Returns `true` if there is one.
    pub fn mark(&self, converter: &mut Converter, function: &mut Function, plan_block: Block) -> Result<bool> {
        let is_loop = |op| function.opcode(op) == plan_ops().do_while;
        let is_in_loop =
            |&op: &Op| function.regions(op).len() > 0 && (is_loop(op) || function.ancestors(op).any(is_loop));
        let mut region_ops = Vec::new();
        function.visit_block(plan_block, &mut |op| {
            if is_in_loop(&op) {
                region_ops.push(op);
            }
        });
        let mut mark = |any, region_op| Ok(any | self.mark_block(converter, function, function.only_block(region_op))?);
        region_ops.into_iter().try_fold(false, &mut mark)
    }

    fn mark_block(&self, converter: &mut Converter, function: &mut Function, block: Block) -> Result<bool> {
        if !function.ops(block).any(|op| function.results(op).any(|result| is_mask(function, result))) {
            return Ok(false);
        }
        let block_ops: Vec<_> = function.ops(block).collect();
        let values = block_ops
            .iter()
            .enumerate()
            .flat_map(|(index, &op)| function.results(op).map(move |value| (index + 1, value)));
        let masks: Vec<_> = values.filter(|&(_, value)| is_mask(function, value)).collect();
        let Some(&(first, _)) = masks.first() else { return Ok(false) };
        let mut costs = vec![None; first];
        for &op in &block_ops[first..] {
            costs.push(get_saving(converter, function, op)?);
        }
        let mut is_marked = vec![false; block_ops.len()];
        for (start, mask) in masks {
            let window = start..block_ops.len().min(start + MAX_LOOKAHEAD);
            let (later_ops, window_costs) = (&block_ops[window.clone()], &mut costs[window]);
            if is_marked[start - 1] || window_costs.iter().flatten().sum::<f64>() <= self.min_skipped_cost {
                continue;
            }
            let (saved, range) = ZeroMaskInfo::new(function, mask, later_ops).find_best_range(later_ops, window_costs);
            if saved > self.min_skipped_cost {
                self.insert_markers(function, later_ops[range.start], later_ops[range.end - 1], mask);
                window_costs[range.clone()].fill(None);
                is_marked[start..][range].fill(true);
            }
        }
        Ok(is_marked.contains(&true))
    }

    fn insert_markers(&self, function: &mut Function, first: Op, last: Op, mask: Value) {
        let (origin, next) = (function.origin(first), function.next_op(last).expect("a block ends in a terminator"));
        let from = function.add_op(InsertionPoint::Before(first), self.skip_from.into(), &[], &[Type::bool()], origin);
        function.add_op(InsertionPoint::Before(next), self.skip_to.into(), &[function.result(from), mask], &[], origin);
    }
}
