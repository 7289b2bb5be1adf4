//! Which ops hold which.

use std::iter::successors;

use super::{Block, Def, Function, Op, Value};

impl Function {
    /// The op whose region holds `op`.
    #[inline]
    pub fn parent(&self, op: Op) -> Option<Op> {
        self.owner(self.block_of(op)?)
    }

    /// The ops that hold `op`, from the innermost.
    #[inline]
    pub fn ancestors(&self, op: Op) -> impl Iterator<Item = Op> + '_ {
        successors(self.parent(op), |&inner| self.parent(inner))
    }

    /// Whether `op` is in a region of `owner`, at any depth.
    #[inline]
    pub fn is_proper_ancestor(&self, owner: Op, op: Op) -> bool {
        self.ancestors(op).any(|ancestor| ancestor == owner)
    }

    /// The op directly in `owner` that is `op` or holds it. `owner` must hold `op`.
    #[inline]
    pub fn outermost_in(&self, owner: Op, op: Op) -> Op {
        self.ancestors(op).take_while(|&ancestor| ancestor != owner).last().unwrap_or(op)
    }

    /// Whether `first` comes before `second`, which is in the same block. It takes time linear in their distance.
    pub fn is_before(&self, first: Op, second: Op) -> bool {
        let walk_from =
            |op| successors(self.next_op(op), |&op| self.next_op(op)).map(Some).chain(std::iter::repeat(None));
        let decide = |(after_first, after_second): (Option<Op>, Option<Op>)| match () {
            _ if after_first.is_none() || after_second == Some(first) => Some(false),
            _ => (after_second.is_none() || after_first == Some(second)).then_some(true),
        };
        first != second && walk_from(first).zip(walk_from(second)).find_map(decide) == Some(true)
    }

    /// The op directly in `region` that is `op` or holds it.
    pub fn find_ancestor_in(&self, region: super::Region, op: Op) -> Option<Op> {
        let is_in_region = |&op: &Op| self.block_of(op).and_then(|block| self.region_of(block)) == Some(region);
        [op].into_iter().chain(self.ancestors(op)).find(is_in_region)
    }

    /// Whether every path to `second` passes the start of `first`. An op dominates itself and the ops that it holds.
    pub fn dominates(&self, first: Op, second: Op) -> bool {
        let decide = || {
            let region = self.region_of(self.block_of(first)?)?;
            let second = self.find_ancestor_in(region, second)?;
            Some(match [self.block_of(first)?, self.block_of(second)?] {
                [from, to] if from == to => first == second || self.is_before(first, second),
                [from, _] if self.blocks(region).next() == Some(from) => true,
                [from, to] => crate::Dominance::of_region(self, region).dominates(from, to),
            })
        };
        decide() == Some(true)
    }

    /// Whether `value` is available before `op`.
    pub fn is_available(&self, value: Value, op: Op) -> bool {
        match self.def(value) {
            Def::Const(_) => true,
            Def::Result(def) => def != op && !self.is_proper_ancestor(def, op) && self.dominates(def, op),
            Def::Param(block) => self.ops(block).next().is_some_and(|first| self.dominates(first, op)),
            Def::Pending => false,
        }
    }

    /// The types at the boundary of each region of `op`. A terminator with `yield_opcode` leaves a region.
    pub fn collect_region_types(&self, op: Op, yield_opcode: Option<crate::Opcode>) -> Vec<crate::RegionTypes> {
        let collect_types = |region| {
            let terminators = self.blocks(region).filter_map(|block| self.terminator(block));
            let exits = terminators.filter(|&terminator| Some(self.opcode(terminator)) == yield_opcode);
            let params = self.blocks(region).next().map_or(&[][..], |entry| self.params(entry));
            let yields = exits.map(|exit| self.types(self.operands(exit))).collect();
            crate::RegionTypes { parameters: self.types(params.iter().copied()), yields }
        };
        self.regions(op).map(collect_types).collect()
    }

    /// The block where `value` is defined; `None` for a constant.
    #[inline]
    pub fn defining_block(&self, value: Value) -> Option<Block> {
        match self.def(value) {
            Def::Result(op) => self.block_of(op),
            Def::Param(block) => Some(block),
            Def::Const(_) | Def::Pending => None,
        }
    }

    /// Whether `value` is defined in a region of `owner`, at any depth.
    #[inline]
    pub fn is_defined_inside(&self, owner: Op, value: Value) -> bool {
        let inner = self.defining_block(value).and_then(|block| self.owner(block));
        inner.is_some_and(|inner| inner == owner || self.is_proper_ancestor(owner, inner))
    }

    /// The block of the body that holds `block`, or is it.
    #[inline]
    pub fn top_block(&self, block: Block) -> Block {
        successors(Some(block), |&inner| self.block_of(self.owner(inner)?)).last().unwrap_or(block)
    }

    /// The block of the first region of `op`, which must have one.
    pub fn only_block(&self, op: Op) -> Block {
        self.regions(op).flat_map(|region| self.blocks(region)).next().expect("the op has a region with a block")
    }

    /// Every op in `block`, in the order of [`Function::walk`].
    pub fn walk_block(&self, block: Block) -> Vec<Op> {
        let mut ops = Vec::with_capacity(128);
        self.visit_block(block, &mut |op| ops.push(op));
        ops
    }

    /// Every op that `op` holds, in the order of [`Function::walk`].
    pub fn collect_nested_ops(&self, op: Op) -> Vec<Op> {
        let mut ops = Vec::with_capacity(if self.regions(op).len() > 0 { 64 } else { 0 });
        self.visit_nested(op, &mut |inner| ops.push(inner));
        ops
    }

    /// Every op that `op` holds, and then `op`.
    pub fn with_nested_ops(&self, op: Op) -> impl Iterator<Item = Op> + use<> {
        self.collect_nested_ops(op).into_iter().chain([op])
    }
}
