//! Turning the structured ops of `cf` into blocks and branches, in one linear pass.

use lanefold_ir::{
    Attachments, Attr, Block, CfgBuilder, Const, Flags, Function, InsertionPoint, Op, OpDescriptor, OpMetadata, Region,
    Symbol, Traits, Type, Value, Values,
};

use crate::slots::Slotted;
use crate::{Ops, ops};

/// Replaces `cf.if`, `cf.for`, `cf.loop`, `cf.region` and every op with a `flatten` hook in the body of `function` by branches. It also
/// splits an edge if another edge of the same branch passes different values to the same block, which phis cannot express.
pub fn flatten(function: &mut Function) {
    let profile = function
        .attachments(function.origin.attachments)
        .iter()
        .find(|note| note.0.as_str() == Attachments::NEW_BRANCH_PROFILE);
    let profile = profile.map(|&(_, text)| (Symbol::new("!prof"), text));
    let mut flattener = Flattener { function, ops: ops(), profile, slotted: Slotted::default() };
    let mut next = Some(flattener.function.entry());
    while let Some(block) = next {
        let last = flattener.block(block);
        next = flattener.function.next_block(last);
    }
    flattener.separate_edges();
    flattener.slotted.settle(function);
}

struct Flattener<'a> {
    function: &'a mut Function,
    ops: &'static Ops,
    profile: Option<(Symbol, lanefold_ir::Text)>,
    slotted: Slotted,
}

impl CfgBuilder for Flattener<'_> {
    fn function(&mut self) -> &mut Function {
        self.function
    }

    fn inline_region(&mut self, op: Op, after: Block) -> (Block, Op) {
        let (body, terminator) = self.contents(self.function.regions(op).next());
        self.function.move_block_after(body, after);
        self.block(body);
        (body, terminator)
    }

    fn build_branch(&mut self, before: Op, successor: Block, arguments: &[Value]) {
        self.jump(InsertionPoint::Before(before), successor, arguments, self.function.origin(before));
    }

    fn build_conditional_branch(&mut self, before: Op, condition: Value, successors: [(Block, &[Value]); 2]) {
        self.branch(before, condition, successors);
    }
}

impl Flattener<'_> {
    /// Flattens `block`, which is in the body, and returns the block that now holds its terminator.
    fn block(&mut self, block: Block) -> Block {
        let (mut current, mut next) = (block, self.function.ops(block).next());
        let mut first_branch = None;
        while let Some(op) = next {
            next = self.function.next_op(op);
            if let Some(first_branch) = first_branch {
                let stays = block == self.function.entry() && self.belongs_in_entry(op);
                self.function.move_op(
                    op,
                    if stays { InsertionPoint::Before(first_branch) } else { InsertionPoint::End(current) },
                );
            }
            let opcode = self.function.opcode(op);
            if self.function.regions(op).len() == 0 {
                self.slotted.note(op, opcode, self.ops);
                continue;
            }
            let hook = opcode.def().flatten;
            if hook.is_none()
                && ![self.ops.if_else, self.ops.for_range, self.ops.do_while, self.ops.region].contains(&opcode)
            {
                continue;
            }
            let join = self.function.create_block();
            self.function.move_block_after(join, current);
            self.function.results_to_params(op, join);
            match hook {
                Some(hook) => hook(self, op, current, join),
                None if opcode == self.ops.if_else => self.if_else(op, current, join),
                None if opcode == self.ops.for_range => self.for_range(op, current, join),
                None if opcode == self.ops.region => self.flatten_region(op, current, join),
                None => self.do_while(op, current, join),
            }
            first_branch = first_branch.or(self.function.previous_op(op));
            self.function.erase(op);
            current = join;
        }
        current
    }

    fn belongs_in_entry(&self, op: Op) -> bool {
        let function = &*self.function;
        let is_static = |value: Value| match function.defining_op(value) {
            Some(def) => function.opcode(def).is(Traits::ENTRY) && function.block_of(def) == Some(function.entry()),
            None => value.as_const().is_some(),
        };
        function.opcode(op).is(Traits::ENTRY) && function.operands(op).all(is_static)
    }

    /// The block of a region, and the `cf.yield` that ends it.
    fn contents(&self, region: Option<Region>) -> (Block, Op) {
        let block = region.and_then(|region| self.function.blocks(region).next());
        block.and_then(|block| Some((block, self.function.terminator(block)?))).expect("the verifier checks regions")
    }

    fn branch(&mut self, before: Op, condition: Value, edges: [(Block, &[Value]); 2]) {
        let mut origin = self.function.origin(before);
        if let Some(profile) =
            self.profile.filter(|_| self.function.get_attachment(origin.attachments, "!prof").is_none())
        {
            origin.attachments =
                self.function.add_attachments(&[self.function.attachments(origin.attachments), &[profile]].concat());
        }
        let branch =
            self.function.add_op(InsertionPoint::Before(before), self.ops.cond_br.into(), &[condition], &[], origin);
        self.function.set_successors(branch, &edges);
    }

    fn compute(&mut self, before: Op, descriptor: OpDescriptor, operands: &[Value], ty: Type) -> Value {
        let op = self.function.add_op(
            InsertionPoint::Before(before),
            descriptor,
            operands,
            &[ty],
            self.function.origin(before),
        );
        self.function.result(op)
    }

    fn is_below(&mut self, before: Op, index: Value, end: Value) -> Value {
        self.compute(
            before,
            OpDescriptor::new(self.ops.icmp, &[Attr::Word(Symbol::new("ult"))]),
            &[index, end],
            Type::bool(),
        )
    }

    fn if_else(&mut self, op: Op, mut last: Block, join: Block) {
        let mut regions = self.function.regions(op);
        let edges = [(); 2].map(|()| {
            let (arm, end) = self.contents(regions.next());
            if self.function.previous_op(end).is_none() {
                return (join, self.function.operands(end).collect());
            }
            self.function.move_block_after(arm, last);
            last = self.block(arm);
            self.function.turn_into_branch(end, self.ops.br.into(), join);
            (arm, Values::new())
        });
        self.branch(op, self.function.operand(op, 0), edges.each_ref().map(|(block, values)| (*block, &values[..])));
    }

    /// Moves a loop's block into the body and flattens it. Returns it, with its `cf.yield` and what that yields.
    fn loop_body(&mut self, op: Op, after: Block) -> (Block, Op, Values) {
        let (body, end) = self.inline_region(op, after);
        (body, end, self.function.operands(end).collect())
    }

    fn for_range(&mut self, op: Op, current: Block, join: Block) {
        let operands: Values = self.function.operands(op).collect();
        let (body, yield_op, carries) = self.loop_body(op, current);
        let (index, start, end, step) = (self.function.params(body)[0], operands[0], operands[1], operands[2]);
        let is_one = step == Const::int(self.function.ty(step), 1).into();
        let add = OpDescriptor { flags: if is_one { Flags::NUW } else { Flags::empty() }, ..self.ops.add.into() };
        let next = self.compute(yield_op, add, &[index, step], self.function.ty(index));
        for (before, index, carries) in [(op, start, &operands[3..]), (yield_op, next, &carries[..])] {
            let more = self.is_below(before, index, end);
            self.branch(before, more, [(body, &[&[index], carries].concat()), (join, carries)]);
        }
        self.function.erase(yield_op);
    }

    fn do_while(&mut self, op: Op, current: Block, join: Block) {
        let starts: Values = self.function.operands(op).collect();
        let (body, yield_op, yielded) = self.loop_body(op, current);
        self.build_branch(op, body, &starts);
        self.branch(yield_op, yielded[0], [(body, &yielded[1..]), (join, &yielded[1..])]);
        self.function.erase(yield_op);
    }

    fn flatten_region(&mut self, op: Op, mut last: Block, join: Block) {
        let blocks: Vec<_> = self.function.regions(op).flat_map(|region| self.function.blocks(region)).collect();
        for &block in &blocks {
            self.function.move_block_after(block, last);
            last = self.block(block);
            if let Some(end) =
                self.function.terminator(last).filter(|&end| self.function.opcode(end) == self.ops.region_end)
            {
                self.function.turn_into_branch(end, self.ops.br.into(), join);
            }
        }
        self.build_branch(op, blocks[0], &[]);
    }

    fn jump(&mut self, at: InsertionPoint, to: Block, arguments: &[Value], origin: OpMetadata) {
        let jump = self.function.add_op(at, self.ops.br.into(), &[], &[], origin);
        self.function.set_successors(jump, &[(to, arguments)]);
    }

    fn separate_edges(&mut self) {
        let mut first_edge: Vec<Option<(Op, usize)>> = Vec::new();
        let mut next = Some(self.function.entry());
        while let Some(block) = next {
            next = self.function.next_block(block);
            let Some(op) = self.function.terminator(block) else { continue };
            let count = self.function.successors(op).len();
            // An exception edge or an indirect one cannot be split.
            let has_distinct_successors = || self.function.successor(op, 0) != self.function.successor(op, 1);
            if count < 2 || count == 2 && has_distinct_successors() || self.function.opcode(op).is(Traits::OPAQUE) {
                continue;
            }
            first_edge.resize(self.function.block_bound(), None);
            for index in 0..count {
                let to = self.function.successor(op, index);
                match &mut first_edge[to.as_u32() as usize] {
                    Some((seen, first)) if *seen == op => self.separate_edge(block, op, *first, index),
                    slot => *slot = Some((op, index)),
                }
            }
        }
    }

    fn separate_edge(&mut self, block: Block, op: Op, first: usize, index: usize) {
        let arguments: Values = self.function.arguments(op, index).collect();
        if self.function.arguments(op, first).ne(arguments.iter().copied()) {
            let (to, forward, origin) =
                (self.function.successor(op, index), self.function.create_block(), self.function.bare_origin(op));
            self.function.move_block_after(forward, block);
            self.jump(InsertionPoint::End(forward), to, &arguments, origin);
            self.function.set_successor(op, index, forward, &[]);
        }
    }
}
