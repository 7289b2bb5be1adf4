//! The primitives that change a function. Each takes constant time for each op or use that it touches.

use std::mem::take;

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::{
    Block, BlockData, Def, Function, Op, OpData, OpDescriptor, OpMetadata, Region, RegionData, Run, Text, Use, UseData,
};
use super::{Value, ValueData};
use crate::{Const, Traits, Type, Types};

/// A place for an op.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum InsertionPoint {
    /// After every op of this block.
    End(Block),
    /// Just before this op.
    Before(Op),
}

impl Function {
    /// A function with an empty entry block.
    pub fn new(name: impl Into<String>) -> Function {
        let mut function = Function {
            name: name.into(),
            results: Types::new(),
            origin: OpMetadata::default(),
            new_metadata_nodes: Vec::new(),
            ops: Default::default(),
            values: Default::default(),
            uses: Default::default(),
            blocks: Default::default(),
            regions: Default::default(),
            edges: Vec::new(),
            attachments: Vec::new(),
            param_attachments: Default::default(),
            text: String::new(),
            assumed: Vec::new(),
            assumed_bits: Vec::new(),
            edit_count: 0,
            analysis_storage: Default::default(),
        };
        function.clear();
        function
    }

    /// Empties the function but for a fresh entry block, and keeps its memory for reuse.
    pub fn clear(&mut self) {
        self.edit_count += 1;
        self.results.clear();
        self.origin = OpMetadata::default();
        self.new_metadata_nodes.clear();
        self.ops.clear();
        self.values.clear();
        self.uses.clear();
        self.blocks.clear();
        self.regions.clear();
        self.edges.clear();
        self.attachments.clear();
        self.param_attachments.clear();
        self.text.clear();
        self.assumed.clear();
        self.assumed_bits.clear();
        let body = self.regions.push(RegionData::default());
        self.add_block(body);
    }

    #[inline]
    fn add_value(&mut self, ty: Type, def: Def) -> Value {
        self.edit_count += 1;
        self.values.push(ValueData { ty, def, first_use: None.into(), name: Text::default() })
    }

    /// A value that stands in for one that is not yet defined.
    pub fn add_pending(&mut self, ty: Type) -> Value {
        self.add_value(ty, Def::Pending)
    }

    /// A new block that is in no region yet.
    #[inline]
    pub fn create_block(&mut self) -> Block {
        self.blocks.push(BlockData {
            params: SmallVec::new(),
            first: None.into(),
            last: None.into(),
            region: None.into(),
            previous: None.into(),
            next: None.into(),
            name: Text::default(),
        })
    }

    /// A new block at the end of `region`.
    #[inline]
    pub fn add_block(&mut self, region: Region) -> Block {
        let block = self.create_block();
        self.append_block(block, region);
        block
    }

    /// Moves `block` to the end of `region`.
    #[inline]
    pub fn append_block(&mut self, block: Block, region: Region) {
        self.unlink_block(block);
        self.link_block(block, region, self.regions[region].last.expand());
    }

    /// Moves `block` to just after `after`, which must be in a region.
    #[inline]
    pub fn move_block_after(&mut self, block: Block, after: Block) {
        self.unlink_block(block);
        self.link_block(block, self.blocks[after].region.unwrap(), Some(after));
    }

    #[inline]
    fn link_block(&mut self, block: Block, region: Region, previous: Option<Block>) {
        self.edit_count += 1;
        let next = match previous {
            Some(previous) => std::mem::replace(&mut self.blocks[previous].next, block.into()),
            None => std::mem::replace(&mut self.regions[region].first, block.into()),
        };
        match next.expand() {
            Some(next) => self.blocks[next].previous = block.into(),
            None => self.regions[region].last = block.into(),
        }
        let data = &mut self.blocks[block];
        (data.region, data.previous, data.next) = (region.into(), previous.into(), next);
    }

    #[inline]
    fn unlink_block(&mut self, block: Block) {
        self.edit_count += 1;
        let data = &mut self.blocks[block];
        let (Some(region), previous, next) = (data.region.take(), data.previous, data.next) else { return };
        match previous.expand() {
            Some(previous) => self.blocks[previous].next = next,
            None => self.regions[region].first = next,
        }
        match next.expand() {
            Some(next) => self.blocks[next].previous = previous,
            None => self.regions[region].last = previous,
        }
    }

    /// Adds a parameter to `block`.
    #[inline]
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.add_value(ty, Def::Param(block));
        self.blocks[block].params.push(param);
        param
    }

    /// Makes `params`, which must be parameters of `block`, its only ones.
    pub fn set_params(&mut self, block: Block, params: &[Value]) {
        self.edit_count += 1;
        self.blocks[block].params = params.into();
    }

    /// Turns the results of `op` into parameters of `block`, uses and names included.
    #[inline]
    pub fn results_to_params(&mut self, op: Op, block: Block) {
        self.edit_count += 1;
        for value in take(&mut self.ops[op].results).ids().map(Value) {
            self.values[value].def = Def::Param(block);
            self.blocks[block].params.push(value);
        }
    }

    /// Adds an op at `at`, with as many empty regions as its definition says, and with no successors.
    #[inline(always)]
    pub fn add_op(
        &mut self,
        at: InsertionPoint,
        descriptor: OpDescriptor,
        operands: &[Value],
        results: &[Type],
        origin: OpMetadata,
    ) -> Op {
        let (op, def) = (self.ops.next_key(), descriptor.opcode.def());
        let data = OpData {
            descriptor,
            origin,
            operands: self.add_uses(op, operands),
            results: Run::new(self.values.len(), results.len()),
            children: if def.regions == 0 { Run::default() } else { Run::new(self.regions.len(), def.regions) },
            is_terminator: def.traits.contains(Traits::TERMINATOR),
            is_weak: def.traits.contains(Traits::WEAK),
            block: None.into(),
            previous: None.into(),
            next: None.into(),
        };
        self.ops.push(data);
        for &ty in results {
            self.add_value(ty, Def::Result(op));
        }
        for _ in 0..def.regions {
            self.regions.push(RegionData { owner: op.into(), ..RegionData::default() });
        }
        self.link_op(op, at);
        op
    }

    /// Gives a new op for which [`OpDef::has_own_region_count`](crate::OpDef::has_own_region_count) holds its regions, each with these blocks.
    pub fn set_regions(&mut self, op: Op, regions: &[Vec<Block>]) {
        self.edit_count += 1;
        assert!(self.opcode(op).def().has_own_region_count(), "its definition fixes its regions");
        self.ops[op].children = Run::new(self.regions.len(), regions.len());
        for blocks in regions {
            let region = self.regions.push(RegionData { owner: op.into(), ..RegionData::default() });
            blocks.iter().for_each(|&block| self.append_block(block, region));
        }
    }

    /// Sets the successors of the terminator `op`, and what it passes to each.
    #[inline]
    pub fn set_successors<A: AsRef<[Value]>>(&mut self, op: Op, successors: &[(Block, A)]) {
        self.edit_count += 1;
        assert!(self.ops[op].is_terminator, "only a terminator has successors");
        self.drop_edges(op);
        self.ops[op].children = Run::new(self.edges.len(), successors.len());
        for (block, arguments) in successors {
            let arguments = self.add_uses(op, arguments.as_ref());
            self.edges.push((*block, arguments));
        }
    }

    /// Changes where the edge `index` of `op` goes, and what it passes.
    pub fn set_successor(&mut self, op: Op, index: usize, block: Block, arguments: &[Value]) {
        self.edit_count += 1;
        let edge = self.ops[op].children.range().nth(index).expect("the op has this edge");
        self.drop_uses(self.edges[edge].1);
        self.edges[edge] = (block, self.add_uses(op, arguments));
    }

    /// Turns the terminator `op` into the branch `head`, which passes the op's operands to `block`.
    #[inline]
    pub fn turn_into_branch(&mut self, op: Op, descriptor: OpDescriptor, block: Block) {
        self.edit_count += 1;
        self.drop_edges(op);
        let data = &mut self.ops[op];
        (data.descriptor, data.children) = (descriptor, Run::new(self.edges.len(), 1));
        self.edges.push((block, take(&mut data.operands)));
    }

    /// Changes the opcode of `op` to another that has the same structure.
    pub fn set_opcode(&mut self, op: Op, opcode: crate::Opcode) {
        self.edit_count += 1;
        self.ops[op].descriptor = opcode.into();
    }

    /// Moves `op` to `at`.
    #[inline]
    pub fn move_op(&mut self, op: Op, at: InsertionPoint) {
        self.unlink_op(op);
        self.link_op(op, at);
    }

    #[inline(always)]
    fn link_op(&mut self, op: Op, at: InsertionPoint) {
        self.link_op_range(op, op, at);
    }

    /// Inserts the linked ops from `first` to `last` at `at`. Those after `first` must already name the block.
    #[inline(always)]
    pub(super) fn link_op_range(&mut self, first: Op, last: Op, at: InsertionPoint) {
        self.edit_count += 1;
        let (block, next, previous) = match at {
            InsertionPoint::End(block) => (block, None, std::mem::replace(&mut self.blocks[block].last, last.into())),
            InsertionPoint::Before(next) => {
                let data = &mut self.ops[next];
                (data.block.unwrap(), Some(next), std::mem::replace(&mut data.previous, last.into()))
            }
        };
        match previous.expand() {
            Some(previous) => self.ops[previous].next = first.into(),
            None => self.blocks[block].first = first.into(),
        }
        let data = &mut self.ops[first];
        (data.block, data.previous) = (block.into(), previous);
        self.ops[last].next = next.into();
    }

    #[inline]
    fn unlink_op(&mut self, op: Op) {
        self.edit_count += 1;
        let data = &mut self.ops[op];
        let (Some(block), previous, next) = (data.block.take(), data.previous, data.next) else { return };
        match previous.expand() {
            Some(previous) => self.ops[previous].next = next,
            None => self.blocks[block].first = next,
        }
        match next.expand() {
            Some(next) => self.ops[next].previous = previous,
            None => self.blocks[block].last = previous,
        }
    }

    #[inline]
    fn add_uses(&mut self, user: Op, values: &[Value]) -> Run {
        let run = Run::new(self.uses.len(), values.len());
        for &value in values {
            let next = self.link_use(self.uses.next_key(), value);
            self.uses.push(UseData { value, user, previous: None.into(), next: next.into() });
        }
        run
    }

    /// Makes `at` the first use of `value`, and returns the use that was first. Constants list no uses.
    #[inline]
    pub(super) fn link_use(&mut self, at: Use, value: Value) -> Option<Use> {
        let next = std::mem::replace(&mut self.values.get_mut(value)?.first_use, at.into()).expand()?;
        self.uses[next].previous = at.into();
        Some(next)
    }

    #[inline]
    fn drop_uses(&mut self, run: Run) {
        for at in run.range().map(Use::new) {
            let UseData { value, previous, next, .. } = self.uses[at];
            let Some(data) = self.values.get_mut(value) else { continue };
            match previous.expand() {
                Some(previous) => self.uses[previous].next = next,
                None => data.first_use = next,
            }
            if let Some(next) = next.expand() {
                self.uses[next].previous = previous;
            }
        }
    }

    #[inline]
    fn drop_edges(&mut self, op: Op) {
        if self.ops[op].is_terminator {
            take(&mut self.ops[op].children).range().for_each(|edge| self.drop_uses(self.edges[edge].1));
        }
    }

    /// Makes every use of `old` a use of `new`.
    #[inline]
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        self.edit_count += 1;
        let mut current = self.values[old].first_use.take();
        while let Some(at) = current {
            let next = self.link_use(at, new);
            let data = &mut self.uses[at];
            current = data.next.expand();
            (data.value, data.previous, data.next) = (new, None.into(), next.into());
        }
    }

    /// Makes `new` the value that the ops which `is_chosen` accepts use in place of `old`.
    pub fn replace_uses_if(&mut self, old: Value, new: Value, is_chosen: impl Fn(&Function, Op) -> bool) {
        self.edit_count += 1;
        let mut current = self.values.get(old).and_then(|data| data.first_use.expand()).filter(|_| old != new);
        while let Some(at) = current {
            current = self.uses[at].next.expand();
            if is_chosen(self, self.uses[at].user) {
                self.drop_uses(Run::new(at.index(), 1));
                let next = self.link_use(at, new);
                let data = &mut self.uses[at];
                (data.value, data.previous, data.next) = (new, None.into(), next.into());
            }
        }
    }

    /// Makes `value` the operand of `op` at `index`.
    pub fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        self.edit_count += 1;
        let position = Use::new(self.ops[op].operands.range().nth(index).expect("the op has this operand"));
        self.drop_uses(Run::new(position.index(), 1));
        let next = self.link_use(position, value);
        self.uses[position] = UseData { value, user: op, previous: None.into(), next: next.into() };
    }

    /// Changes the flags and attributes of `op`. The opcode must stay.
    pub fn set_descriptor(&mut self, op: Op, descriptor: OpDescriptor) {
        self.edit_count += 1;
        assert_eq!(self.opcode(op), descriptor.opcode);
        self.ops[op].descriptor = descriptor;
    }

    /// Erases `block` and its ops. Nothing that can run may branch to it.
    pub fn erase_block(&mut self, block: Block) {
        while let Some(op) = self.terminator(block) {
            self.erase(op);
        }
        for param in take(&mut self.blocks[block].params) {
            self.replace_uses(param, Const::poison(self.ty(param)).into());
        }
        self.unlink_block(block);
    }

    /// Makes every use of `old` a use of `new`, which takes its name unless it has one.
    #[inline]
    pub fn replace_value(&mut self, old: Value, new: Value) {
        let name = take(&mut self.values[old].name);
        if let Some(data) = self.values.get_mut(new).filter(|data| data.name == Text::default()) {
            data.name = name;
        }
        self.replace_uses(old, new);
    }

    /// Erases `op`, and uses `values` in place of its results.
    #[inline]
    pub fn replace_op(&mut self, op: Op, values: &[Value]) {
        self.results(op).zip(values).for_each(|(old, &new)| self.replace_value(old, new));
        self.erase(op);
    }

    /// Erases `op` and the ops that it holds. Any use of its results that is left turns to poison.
    #[inline]
    pub fn erase(&mut self, op: Op) {
        for region in self.regions(op) {
            while let Some(block) = self.regions[region].last.expand() {
                while let Some(inner) = self.terminator(block) {
                    self.erase(inner);
                }
                self.unlink_block(block);
            }
        }
        let operands = take(&mut self.ops[op].operands);
        self.drop_uses(operands);
        self.drop_edges(op);
        self.unlink_op(op);
        for result in self.results(op) {
            if self.values[result].first_use.is_some() {
                self.replace_uses(result, Const::poison(self.ty(result)).into());
            }
        }
    }

    /// Erases those of `candidates` that are dead, and in turn the ops that only they kept alive.
    pub fn erase_dead(&mut self, candidates: &mut Vec<Op>) {
        while let Some(op) = candidates.pop() {
            if self.block_of(op).is_some() && self.is_dead(op) {
                candidates.extend(self.operands(op).filter_map(|operand| self.defining_op(operand)));
                self.visit_nested(op, &mut |nested| {
                    candidates.extend(self.inputs(nested).filter_map(|input| self.defining_op(input)));
                });
                self.erase(op);
            }
        }
    }
}
