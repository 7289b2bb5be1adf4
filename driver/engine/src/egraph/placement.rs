//! Placement information for a function's ops: program order, loop depth and dominance.

use lanefold_builtin::ops;
use lanefold_ir::{Block, Dominance, Function, LoopInfo, Op, Predecessors, Traits, Value};

use super::graph::is_undef;

/// The loop depth above which the weight no longer increases.
const MAX_WEIGHTED_DEPTH: u32 = 4;

/// Returns the estimated execution frequency of an op at loop depth `depth`.
pub fn get_loop_weight(depth: u32) -> f64 {
    crate::convert::ASSUMED_TRIP_COUNT.powi(depth.min(MAX_WEIGHTED_DEPTH) as i32)
}

pub struct PlacementInfo {
    dominance: Dominance,
    predecessors: Predecessors,
    loops: LoopInfo,
}

/// The ops that an e-graph can represent, in dominance order.
pub struct TermOrder {
    /// The first list is for the function body. Each block of a foreign op has its own list, since it may be isolated
    /// from above.
    pub lists: Vec<Vec<Op>>,
    /// The program-order position of each op, by op id. Ops created later have position 0.
    order: Vec<u32>,
    count: u32,
}

impl TermOrder {
    fn add_block(&mut self, function: &Function, block: Block, list: usize) {
        for op in function.ops(block) {
            let def = function.opcode(op).def();
            // A terminator's result is defined only on some of its outgoing edges.
            let is_excluded_operand = |value: Value| {
                is_undef(value)
                    || function.defining_op(value).is_some_and(|def| function.opcode(def).is(Traits::TERMINATOR))
            };
            if def.is_term() && !function.operands(op).any(is_excluded_operand) {
                self.lists[list].push(op);
            }
            let is_pinned = def.traits.intersects(Traits::OPEN | Traits::PINNED_REGION);
            for inner in function.regions(op).filter(|_| !is_pinned).flat_map(|region| function.blocks(region)) {
                let is_isolated = def.traits.contains(Traits::FOREIGN);
                self.lists.extend(is_isolated.then(Vec::new));
                self.add_block(function, inner, if is_isolated { self.lists.len() - 1 } else { list });
            }
            self.count += 1;
            self.order[op.as_u32() as usize] = self.count;
        }
    }

    pub fn is_before(&self, first: Op, second: Op) -> bool {
        let get_order = |op: Op| self.order.get(op.as_u32() as usize).copied().unwrap_or(0);
        get_order(first) < get_order(second)
    }
}

/// Returns `block` and its enclosing blocks, up to the function body or a foreign op's region.
fn enclosing_blocks(function: &Function, block: Block) -> impl Iterator<Item = Block> + '_ {
    let is_native = |&owner: &Op| !function.opcode(owner).is(Traits::FOREIGN);
    std::iter::successors(Some(block), move |&inner| function.block_of(function.owner(inner).filter(is_native)?))
}

fn is_loop(function: &Function, op: Op) -> bool {
    [ops().for_range, ops().do_while].contains(&function.opcode(op))
}

impl PlacementInfo {
    pub fn new(function: &Function) -> PlacementInfo {
        let (dominance, predecessors) = (Dominance::new(function), Predecessors::new(function));
        PlacementInfo { loops: LoopInfo::new(function, &dominance, &predecessors), dominance, predecessors }
    }

    pub fn order_terms(&self, function: &Function) -> TermOrder {
        let mut terms = TermOrder { lists: vec![Vec::new()], order: vec![0; function.op_bound()], count: 0 };
        self.dominance.reachable().iter().for_each(|&block| terms.add_block(function, block, 0));
        terms
    }

    /// Returns the loop depth of `block`.
    pub fn get_loop_depth(&self, function: &Function, block: Block) -> u32 {
        let owners =
            function.owner(block).into_iter().flat_map(|owner| [owner].into_iter().chain(function.ancestors(owner)));
        let enclosing_loops = self.loops.enclosing_loops(function.top_block(block)).take(MAX_WEIGHTED_DEPTH as usize);
        (owners.filter(|&owner| is_loop(function, owner)).count() + enclosing_loops.count()) as u32
    }

    /// Whether the values defined so far in `def_block` are visible in `block`. Both blocks belong to one op list.
    pub fn is_visible_from(&self, function: &Function, def_block: Block, block: Block) -> bool {
        let base = enclosing_blocks(function, block).last().unwrap_or(block);
        enclosing_blocks(function, block).any(|outer| outer == def_block)
            || enclosing_blocks(function, def_block).count() == 1
                && (function.owner(base).is_some() || self.dominance.dominates(def_block, base))
    }

    /// Returns the op before which an op on `operands` can be inserted instead of `insertion_op`, hoisted out of as
    /// many loops as possible.
    pub fn find_hoist_point(&self, function: &Function, mut insertion_op: Op, operands: &[Value]) -> Op {
        while let Some(hoist_point) = self.hoist_one_level(function, insertion_op, operands) {
            insertion_op = hoist_point;
        }
        insertion_op
    }

    fn hoist_one_level(&self, function: &Function, insertion_op: Op, operands: &[Value]) -> Option<Op> {
        if let Some(owner) = function.ancestors(insertion_op).find(|&owner| function.opcode(owner) != ops().if_else) {
            let is_invariant = operands.iter().all(|&operand| !function.is_defined_inside(owner, operand));
            return (is_loop(function, owner) && is_invariant).then_some(owner);
        }
        let block = function.top_block(function.block_of(insertion_op)?);
        let id = self.loops.enclosing_loops(block).next()?;
        let mut def_blocks = operands.iter().filter_map(|&operand| function.defining_block(operand));
        let mut entries = self
            .predecessors
            .of(self.loops.all[id].header)
            .iter()
            .filter(|edge| !self.loops.contains_block(id, edge.from));
        let (entry, is_single_entry) = (entries.next()?, entries.next().is_none());
        let can_hoist = is_single_entry
            && !function.opcode(entry.terminator).is(Traits::OPAQUE)
            && self.loops.enclosing_loops(entry.from).next() == self.loops.all[id].parent
            && def_blocks.all(|def_block| !self.loops.contains_block(id, function.top_block(def_block)));
        can_hoist.then_some(entry.terminator)
    }
}
