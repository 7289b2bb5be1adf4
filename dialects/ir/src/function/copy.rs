//! Copying ops, within one function or from another.

use hashbrown::HashMap;

use super::{Attachments, Block, Function, InsertionPoint, Op, OpMetadata, Region, Value, Values};
use crate::Dominance;

/// The state of one copy into a function.
struct Copier<'a> {
    /// The function to copy from, with the origin of the copies; `None` for the destination itself.
    source: Option<(&'a Function, OpMetadata)>,
    values: &'a mut HashMap<Value, Value>,
}

impl Copier<'_> {
    fn get_source<'f>(&'f self, destination: &'f Function) -> &'f Function {
        self.source.map_or(destination, |(source, _)| source)
    }

    /// A value of another function that has no copy yet gets a placeholder.
    #[inline]
    fn map_values(&mut self, destination: &mut Function, mut values: Values) -> Values {
        for value in values.iter_mut().filter(|value| value.as_const().is_none()) {
            *value = match self.source {
                None => self.values.get(value).copied().unwrap_or(*value),
                Some((source, _)) => {
                    *self.values.entry(*value).or_insert_with(|| destination.add_pending(source.ty(*value)))
                }
            };
        }
        values
    }

    #[inline]
    fn define(&mut self, destination: &mut Function, old: Value, new: Value) {
        if let Some(placeholder) = self.values.insert(old, new).filter(|_| self.source.is_some()) {
            destination.replace_uses(placeholder, new);
        }
    }

    /// Metadata describes an op within its own function, so a copy in another has only the location of its destination.
    fn map_origin(&self, destination: &mut Function, op: Op) -> OpMetadata {
        let Some((source, origin)) = self.source else { return destination.origin(op) };
        let mut attachments = destination.attachments(origin.attachments).to_vec();
        for &(key, text) in source.attachments(source.origin(op).attachments) {
            attachments
                .extend((!key.as_str().starts_with('!')).then(|| (key, destination.add_text(source.text(text)))));
        }
        OpMetadata { attachments: destination.add_attachments(&attachments), ..source.origin(op) }
    }

    #[inline]
    fn copy_op(&mut self, destination: &mut Function, op: Op, at: InsertionPoint) -> Op {
        let source = self.get_source(destination);
        let (descriptor, results, regions) = (source.descriptor(op), source.results(op), source.regions(op));
        let (types, operands) = (source.types(results.clone()), source.collect_operands(op));
        let (operands, origin) = (self.map_values(destination, operands), self.map_origin(destination, op));
        let copy = destination.add_op(at, descriptor, &operands, &types, origin);
        results.zip(destination.results(copy)).for_each(|(old, new)| self.define(destination, old, new));
        if regions.len() != descriptor.opcode.def().regions {
            destination.set_regions(copy, &vec![Vec::new(); regions.len()]);
        }
        for (old, new) in regions.zip(destination.regions(copy)) {
            self.copy_blocks(destination, old, None).into_iter().for_each(|block| destination.append_block(block, new));
        }
        copy
    }

    /// Returns detached copies of the reachable blocks of `region`. `arguments` replace the parameters of its entry block.
    fn copy_blocks(&mut self, destination: &mut Function, region: Region, arguments: Option<&[Value]>) -> Vec<Block> {
        let source = self.get_source(destination);
        let mut blocks: Vec<_> = source.blocks(region).collect();
        if blocks.len() > 1 {
            blocks = Dominance::of_region(source, region).reachable().to_vec();
        }
        let copies: HashMap<Block, Block> = blocks.iter().map(|&block| (block, destination.create_block())).collect();
        for (block_index, block) in blocks.iter().enumerate() {
            let source = self.get_source(destination);
            let (params, ops) = (source.params(*block).to_vec(), Vec::from_iter(source.ops(*block)));
            for (index, param) in params.into_iter().enumerate() {
                let ty = self.get_source(destination).ty(param);
                let argument = arguments.filter(|_| block_index == 0).map(|arguments| arguments[index]);
                let new = argument.unwrap_or_else(|| destination.add_param(copies[block], ty));
                self.define(destination, param, new);
            }
            for op in ops {
                let (copy, source) =
                    (self.copy_op(destination, op, InsertionPoint::End(copies[block])), self.get_source(destination));
                let copy_edge = |(index, to)| (copies[&to], source.arguments(op, index).collect());
                let edges: Vec<(Block, Values)> = source.successors(op).enumerate().map(copy_edge).collect();
                let edges: Vec<_> =
                    edges.into_iter().map(|(to, values)| (to, self.map_values(destination, values))).collect();
                if !edges.is_empty() {
                    destination.set_successors(copy, &edges);
                }
            }
        }
        blocks.iter().map(|block| copies[block]).collect()
    }

    fn copy_block(
        &mut self,
        destination: &mut Function,
        block: Block,
        at: InsertionPoint,
        arguments: &[Value],
    ) -> Values {
        let source = self.get_source(destination);
        let (params, mut ops) = (source.params(block).to_vec(), Vec::from_iter(source.ops(block)));
        let yielded = ops.pop().map_or_else(Values::new, |terminator| source.collect_operands(terminator));
        self.values.extend(params.into_iter().zip(arguments.iter().copied()));
        ops.into_iter().for_each(|op| _ = self.copy_op(destination, op, at));
        self.map_values(destination, yielded)
    }
}

impl Function {
    /// Copies the ops of `block`, a block of an op's region, to `at`, with `arguments` for its parameters. Returns what
    /// its terminator is given.
    pub fn copy_block(&mut self, block: Block, at: InsertionPoint, arguments: &[Value]) -> Values {
        Copier { source: None, values: &mut HashMap::new() }.copy_block(self, block, at, arguments)
    }

    /// The same for a block of `source`. The copies get the attachments of `location`. A value that the block does not
    /// define becomes a pending value.
    pub fn import_block(
        &mut self,
        (source, location): (&Function, Attachments),
        block: Block,
        at: InsertionPoint,
        arguments: &[Value],
    ) -> Values {
        let source = Some((source, OpMetadata { attachments: location, ..OpMetadata::default() }));
        Copier { source, values: &mut HashMap::new() }.copy_block(self, block, at, arguments)
    }

    /// Returns detached copies of the reachable blocks of `region`, which is in `source` or else in this function.
    /// `arguments` replace the parameters of its entry block.
    pub fn copy_region(
        &mut self,
        source: Option<(&Function, Attachments)>,
        region: Region,
        arguments: Option<&[Value]>,
    ) -> Vec<Block> {
        let source = source.map(|(source, attachments)| (source, OpMetadata { attachments, ..OpMetadata::default() }));
        Copier { source, values: &mut HashMap::new() }.copy_blocks(self, region, arguments)
    }

    /// Copies `op`, less its successors, to `at`. `copies` maps each value that has a copy to it.
    pub fn copy_op(&mut self, op: Op, at: InsertionPoint, copies: &mut HashMap<Value, Value>) -> Op {
        Copier { source: None, values: copies }.copy_op(self, op, at)
    }
}
