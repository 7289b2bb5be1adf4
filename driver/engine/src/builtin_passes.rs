//! The dialect-independent passes: flattening, dead-code elimination, CSE, constant folding, hoisting and block merging.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use lanefold_ir::{Block, Dominance, Effect, Function, InsertionPoint, Op, Traits, Transforms, Values};

use crate::Pass;

/// The built-in passes, for [`Library::add_pass`](lanefold_lang::Library::add_pass).
pub fn create_builtin_passes() -> [Pass; 7] {
    let create_pass = |name, transform: fn(&mut Function)| {
        Pass::new(name, "primitive", move |_, function| {
            transform(function);
            Ok(())
        })
    };
    [
        create_pass("flatten", lanefold_builtin::flatten),
        create_pass("dce", |function| function.erase_dead(&mut function.walk(function.body()))),
        create_pass("cse", eliminate_common_subexpressions),
        create_pass("fold", |function| fold_ops(function, &function.walk(function.body()))),
        create_pass("hoist", |function| hoist_invariants(function, &function.walk(function.body()))),
        Pass::new("merge_blocks", "primitive", |context, function| {
            // Foreign text may name a block that nothing branches to.
            if !context.engine.has_block_addresses() {
                merge_blocks(function);
            }
            Ok(())
        }),
        Pass::on_module("remove_dead_symbols", "primitive", |module| {
            crate::module::remove_dead_symbols(module);
            Ok(())
        }),
    ]
}

/// Erases the unreachable blocks of the body, and merges each block into its only predecessor if that ends in `cf.br`.
fn merge_blocks(function: &mut Function) {
    let dominance = Dominance::new(function);
    let unreachable: Vec<_> =
        function.blocks(function.body()).filter(|&block| !dominance.is_reachable(block)).collect();
    unreachable.into_iter().for_each(|block| function.erase_block(block));
    let predecessors = lanefold_ir::Predecessors::new(function);
    for &block in dominance.reachable() {
        let &[edge] = predecessors.of(block) else { continue };
        if function.opcode(edge.terminator) != lanefold_builtin::ops().br {
            continue;
        }
        let arguments: Values = function.arguments(edge.terminator, 0).collect();
        function
            .params(block)
            .to_vec()
            .into_iter()
            .zip(arguments)
            .for_each(|(param, argument)| function.replace_uses(param, argument));
        Vec::from_iter(function.ops(block))
            .into_iter()
            .for_each(|op| function.move_op(op, InsertionPoint::Before(edge.terminator)));
        function.erase(edge.terminator);
        function.erase_block(block);
    }
}

/// Runs folding, hoisting, CSE and dead-code elimination on `block`.
pub fn simplify_block(function: &mut Function, block: Block) {
    let mut ops = function.walk_block(block);
    fold_ops(function, &ops);
    hoist_invariants(function, &ops);
    AvailableOps::with_capacity(ops.len()).visit_block(function, block, block, &|_, _| true);
    function.erase_dead(&mut ops);
}

/// Moves loop-invariant pure ops out of each structured loop among `ops`, from the innermost.
fn hoist_invariants(function: &mut Function, ops: &[Op]) {
    for &op in ops.iter().rev() {
        if function.regions(op).len() > 0 && function.opcode(op).is(Traits::LOOP) {
            hoist_from_loop(function, op);
        }
    }
}

/// From an open loop it also sinks the pure ops that are used only after the loop.
fn hoist_from_loop(function: &mut Function, loop_op: Op) {
    let (def, body) = (function.opcode(loop_op).def(), function.only_block(loop_op));
    if let Some(canonicalize) = def.canonicalize_region {
        canonicalize(function, loop_op);
    }
    let is_open = def.traits.contains(Traits::OPEN);
    let (mut variant_ops, mut next) = (Vec::with_capacity(64), function.ops(body).next());
    while let Some(op) = next {
        next = function.next_op(op);
        let def = function.opcode(op).def();
        if def.effect != Effect::Pure || def.regions > 0 || def.traits.contains(Traits::TERMINATOR) {
            continue;
        }
        let is_variant =
            |operand| function.defining_block(operand) == Some(body) || function.is_defined_inside(loop_op, operand);
        if function.operands(op).any(is_variant) {
            variant_ops.push(op);
            continue;
        }
        function.move_op(op, InsertionPoint::Before(loop_op));
        // A `cf.for` may run no iteration, and an earlier op of a loop may not return.
        if !is_open {
            function.apply_metadata_policy(op, Transforms::SPECULATE);
        }
    }
    for op in variant_ops.into_iter().rev().filter(|_| is_open) {
        let is_in_loop = |user| function.block_of(user) == Some(body) || function.is_proper_ancestor(loop_op, user);
        if !function.results(op).any(|result| function.users(result).any(is_in_loop))
            && let Some(next) = function.next_op(loop_op)
        {
            function.move_op(op, InsertionPoint::Before(next));
        }
    }
}

/// Replaces `op` by its folded results, if it has any. Returns `true` if it did.
pub fn try_fold(function: &mut Function, op: Op) -> bool {
    get_folded_results(function, op).inspect(|values| function.replace_op(op, values)).is_some()
}

#[inline]
pub fn get_folded_results(function: &Function, op: Op) -> Option<Values> {
    let fold = function.opcode(op).def().fold.filter(|_| function.block_of(op).is_some())?;
    fold(function, function.descriptor(op), &function.collect_operands(op), &function.types(function.results(op)))
}

fn fold_ops(function: &mut Function, ops: &[Op]) {
    let (mut worklist, mut remaining) = (Vec::new(), ops.iter().copied());
    while let Some(op) = worklist.pop().or_else(|| remaining.next()) {
        let Some(values) = get_folded_results(function, op) else { continue };
        for result in function.results(op) {
            worklist.extend(function.users(result));
        }
        function.replace_op(op, &values);
    }
}

fn eliminate_common_subexpressions(function: &mut Function) {
    let (dominance, mut available) = (Dominance::new(function), AvailableOps::with_capacity(0));
    for &block in dominance.reachable() {
        available.visit_block(function, block, block, &|first, second| dominance.dominates(first, second));
    }
}

/// The scoped hash table of CSE.
struct AvailableOps {
    /// Each op with its hash and the block of the function body that contains it.
    table: HashTable<(u64, Op, Block)>,
    /// The entries of the enclosing nested blocks, which are removed when their block ends.
    scoped_entries: Vec<(u64, Op)>,
}

fn hash_op(function: &Function, op: Op) -> u64 {
    let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let descriptor = function.descriptor(op);
    let seed = mix(0, (descriptor.opcode.index() as u64) << 32 | descriptor.attrs.index() as u64);
    let hash = function.operands(op).fold(seed, |hash, operand| mix(hash, operand.as_u32().into()));
    hash ^ hash >> 32
}

fn are_equivalent(function: &Function, first: Op, second: Op) -> bool {
    let get_types = |op| function.results(op).map(|result| function.ty(result));
    function.descriptor(first) == function.descriptor(second)
        && function.operands(first).eq(function.operands(second))
        && get_types(first).eq(get_types(second))
}

impl AvailableOps {
    fn with_capacity(capacity: usize) -> AvailableOps {
        AvailableOps { table: HashTable::with_capacity(capacity), scoped_entries: Vec::with_capacity(capacity) }
    }

    /// `top_block` is the block of the body that contains `block`. Blocks are visited in depth-first order, so an entry
    /// that does not dominate an equivalent op is rarely useful again, and is replaced by it.
    fn visit_block(
        &mut self,
        function: &mut Function,
        block: Block,
        top_block: Block,
        dominates: &dyn Fn(Block, Block) -> bool,
    ) {
        let (scope_start, mut next) = (self.scoped_entries.len(), function.ops(block).next());
        while let Some(op) = next {
            next = function.next_op(op);
            let def = function.opcode(op).def();
            for region in function.regions(op) {
                let mut next_block = function.blocks(region).next();
                while let Some(nested) = next_block {
                    next_block = function.next_block(nested);
                    // A foreign region may be isolated from the values outside it.
                    let mut isolated = def.traits.contains(Traits::FOREIGN).then(|| AvailableOps::with_capacity(0));
                    isolated.as_mut().unwrap_or(self).visit_block(function, nested, top_block, dominates);
                }
            }
            if function.regions(op).len() > 0
                || def.effect > Effect::Traps
                || def.traits.intersects(Traits::TERMINATOR | Traits::DISTINCT)
            {
                continue;
            }
            let hash = hash_op(function, op);
            match self.table.entry(
                hash,
                |entry| entry.0 == hash && are_equivalent(function, entry.1, op),
                |entry| entry.0,
            ) {
                Entry::Occupied(earlier) if dominates(earlier.get().2, top_block) => {
                    function.intersect_metadata(earlier.get().1, op);
                    function.replace_op(op, &function.results(earlier.get().1).collect::<Values>())
                }
                entry => {
                    entry.insert((hash, op, top_block));
                    if block != top_block {
                        self.scoped_entries.push((hash, op));
                    }
                }
            }
        }
        for (hash, op) in self.scoped_entries.drain(scope_start..) {
            _ = self.table.find_entry(hash, |entry| entry.1 == op).map(|entry| entry.remove());
        }
    }
}
