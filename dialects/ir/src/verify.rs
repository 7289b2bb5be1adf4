//! The IR verifier.

use std::cell::RefCell;

use cranelift_entity::EntityRef;

use crate::{
    Block, Def, Diagnostic, Dominance, Function, Op, Predecessors, Region, Result, Span, Traits, Typing, TypingCache,
    Value,
};

/// Checks the types, the structure and the dominance of `function`.
pub fn verify(function: &Function) -> Result<()> {
    let dominance = Dominance::new(function);
    let mut verifier = Verifier {
        function,
        dominance: &dominance,
        predecessors: None,
        defined: vec![false; function.value_bound()],
        body_block: function.entry(),
        foreign_regions: Vec::new(),
    };
    // Visits blocks in dominance order, so a value that has not been visited cannot dominate its use.
    let unreachable = function.blocks(function.body()).filter(|&block| !dominance.is_reachable(block));
    for block in dominance.reachable().iter().copied().chain(unreachable) {
        verifier.body_block = block;
        verifier.verify_block(block)?;
    }
    Ok(())
}

thread_local!(static VERIFIED_TYPINGS: RefCell<TypingCache<()>> = const { RefCell::new(TypingCache::new()) });

struct Verifier<'a> {
    function: &'a Function,
    dominance: &'a Dominance,
    predecessors: Option<Predecessors>,
    /// The values visited so far, excluding those of closed regions.
    defined: Vec<bool>,
    /// The block of the function body that is being verified.
    body_block: Block,
    /// The regions of foreign ops that enclose the current block, outermost first.
    foreign_regions: Vec<ForeignRegion>,
}

/// A region of a foreign op that is being checked.
struct ForeignRegion {
    region: Region,
    /// `None` for a region of one block.
    dominance: Option<Dominance>,
    current_block: Block,
}

impl Verifier<'_> {
    fn verify_block(&mut self, block: Block) -> Result<()> {
        let function = self.function;
        let Some(terminator) = function.terminator(block) else {
            let start = function.owner(block).map_or(function.origin, |owner| function.origin(owner)).offset;
            return Err(Diagnostic::at(
                Span::line_from(start),
                "this op or function contains a block with no terminator",
            ));
        };
        function.params(block).iter().for_each(|param| self.defined[param.index()] = true);
        for op in function.ops(block) {
            self.verify_op(op, op == terminator).map_err(|message| Diagnostic::at(function.span(op), message))?;
            function.regions(op).try_for_each(|region| self.verify_region(op, region))?;
            if let Some(check) = function.opcode(op).def().check_structure {
                let name = function.opcode(op);
                check(function, op)
                    .map_err(|reason| Diagnostic::at(function.span(op), format!("`{name}` {reason}")))?;
            }
            function.results(op).for_each(|result| self.defined[result.index()] = true);
        }
        Ok(())
    }

    fn verify_region(&mut self, owner: Op, region: Region) -> Result<()> {
        let function = self.function;
        let mut blocks = function.blocks(region);
        let is_empty = function.blocks(region).next().is_none();
        if function.opcode(owner).is(Traits::FOREIGN) || function.opcode(owner).is(Traits::MULTI_BLOCK) && !is_empty {
            return self.verify_foreign_region(region);
        }
        let (Some(block), None) = (blocks.next(), blocks.next()) else {
            return Err(Diagnostic::at(function.span(owner), "each region of an op needs exactly one block"));
        };
        self.verify_block(block)?;
        if !function.opcode(owner).is(Traits::OPEN) {
            self.close_scope(block);
        }
        Ok(())
    }

    fn verify_foreign_region(&mut self, region: Region) -> Result<()> {
        let function = self.function;
        let mut blocks: Vec<_> = function.blocks(region).collect();
        let Some(&entry) = blocks.first() else { return Ok(()) };
        let dominance = (blocks.len() > 1).then(|| Dominance::of_region(function, region));
        if let Some(dominance) = &dominance {
            blocks.retain(|&block| !dominance.is_reachable(block));
            blocks.splice(..0, dominance.reachable().iter().copied());
        }
        let depth = self.foreign_regions.len();
        self.foreign_regions.push(ForeignRegion { region, dominance, current_block: entry });
        for &block in &blocks {
            self.foreign_regions[depth].current_block = block;
            self.verify_block(block)?;
        }
        self.foreign_regions.pop();
        blocks.into_iter().for_each(|block| self.close_scope(block));
        Ok(())
    }

    /// Whether the foreign format lets `user` use a value of `defining_block` without dominance: in a graph region, or in
    /// an unreachable block.
    fn is_exempt_from_dominance(&self, user: Op, defining_block: Block) -> bool {
        let function = self.function;
        let is_unreachable = |enclosing: &ForeignRegion| {
            enclosing.dominance.as_ref().is_some_and(|dominance| !dominance.is_reachable(enclosing.current_block))
        };
        let enclosing_ops = || [user].into_iter().chain(function.ancestors(user));
        let has_graph_regions = enclosing_ops().find_map(|op| function.opcode(op).def().has_graph_regions);
        let Some(region) = function.region_of(defining_block) else { return false };
        let owner = function.owner(defining_block);
        let is_in_scope = owner.is_none() || self.foreign_regions.iter().any(|enclosing| enclosing.region == region);
        let attachments = owner.map_or(function.origin, |owner| function.origin(owner)).attachments;
        let is_graph = function.blocks(region).nth(1).is_none()
            && has_graph_regions.is_some_and(|test| test(function, attachments));
        is_in_scope && (is_graph || self.foreign_regions.iter().any(is_unreachable))
    }

    /// Consumes the values of `block` out of scope.
    fn close_scope(&mut self, block: Block) {
        let function = self.function;
        function.params(block).iter().for_each(|param| self.defined[param.index()] = false);
        for op in function.ops(block) {
            function.results(op).for_each(|value| self.defined[value.index()] = false);
            if function.opcode(op).is(Traits::OPEN) {
                self.close_scope(function.only_block(op));
            }
        }
    }

    fn verify_op(&mut self, op: Op, is_last: bool) -> Result<(), String> {
        let (function, opcode) = (self.function, self.function.opcode(op));
        let def = opcode.def();
        if def.traits.contains(Traits::TERMINATOR) != is_last {
            let message = if is_last { "ends its block, but is no terminator" } else { "must end its block" };
            return Err(format!("`{opcode}` {message}"));
        }
        if !def.traits.contains(Traits::WEAK) {
            function.operands(op).try_for_each(|operand| self.verify_dominance(operand, op))?;
        }
        let (operands, results) = (function.types(function.operands(op)), function.types(function.results(op)));
        let typing = Typing { descriptor: function.descriptor(op), operands: &operands, results: &results };
        VERIFIED_TYPINGS.with_borrow_mut(|cache| cache.get_or_try_insert(typing, || typing.check()))?;
        if let Some(count) = def.successors.filter(|&count| count != function.successors(op).len()) {
            return Err(format!("`{opcode}` needs {count} successor(s)"));
        }
        (0..function.successors(op).len()).try_for_each(|index| self.verify_edge(op, index))
    }

    fn verify_edge(&mut self, op: Op, index: usize) -> Result<(), String> {
        let (function, to) = (self.function, self.function.successor(op, index));
        if function.opcode(op).is(Traits::FOREIGN) {
            let region = function.block_of(op).and_then(|block| function.region_of(block));
            let is_valid_successor = function.region_of(to) == region
                && region.is_some_and(|region| function.blocks(region).next() != Some(to));
            return if is_valid_successor {
                Ok(())
            } else {
                Err("a branch must go to a later block of its own region".into())
            };
        }
        let region = function.block_of(op).and_then(|block| function.region_of(block));
        if function.region_of(to) != region {
            return Err("a branch cannot enter or leave an op's region".into());
        }
        if region.and_then(|region| function.blocks(region).next()) == Some(to) {
            return Err("a branch cannot go to the entry block".into());
        }
        let (actual, expected) =
            (function.types(function.arguments(op, index)), function.types(function.params(to).iter().copied()));
        if actual != expected {
            return Err(format!("this branch passes {actual:?} to a block that takes {expected:?}"));
        }
        let is_normal = index == 0 || !can_unwind(function, op);
        let is_own_result = |value| is_normal && function.defining_op(value) == Some(op);
        function
            .arguments(op, index)
            .filter(|&value| !is_own_result(value))
            .try_for_each(|value| self.verify_dominance(value, op))
    }

    #[inline]
    fn verify_dominance(&mut self, value: Value, user: Op) -> Result<(), String> {
        let is_local = match self.function.def(value) {
            Def::Const(_) => return Ok(()),
            Def::Param(def_block) => def_block == self.body_block || def_block == self.function.entry(),
            Def::Result(op) => self.function.block_of(op) == Some(self.body_block),
            Def::Pending => false,
        };
        if is_local && self.defined[value.index()] { Ok(()) } else { self.verify_nonlocal_dominance(value, user) }
    }

    fn verify_nonlocal_dominance(&mut self, value: Value, user: Op) -> Result<(), String> {
        let function = self.function;
        let (def_block, op) = match function.def(value) {
            Def::Const(_) => return Ok(()),
            Def::Pending => (None, None),
            Def::Param(block) => (Some(block), None),
            Def::Result(op) => (function.block_of(op), Some(op)),
        };
        let is_available = match (def_block, op) {
            (None, _) => false,
            (Some(def_block), _) if function.owner(def_block).is_some() => {
                let dominates_in_region = |enclosing: &ForeignRegion| {
                    function.region_of(def_block) != Some(enclosing.region)
                        || enclosing
                            .dominance
                            .as_ref()
                            .is_none_or(|dominance| dominance.dominates(def_block, enclosing.current_block))
                };
                self.defined[value.index()]
                    && self.dominance.dominates(function.top_block(def_block), self.body_block)
                    && self.foreign_regions.iter().all(dominates_in_region)
            }
            _ if !self.dominance.is_reachable(self.body_block) => true,
            _ if !self.defined[value.index()] => false,
            (Some(def_block), _) if def_block == self.body_block => true,
            (Some(def_block), Some(op)) if function.successors(op).len() > 0 => {
                self.is_dominated_by_normal_edge(def_block, op)
            }
            (Some(def_block), _) => self.dominance.dominates(def_block, self.body_block),
        };
        match function.value_name(value) {
            _ if is_available || def_block.is_some_and(|def_block| self.is_exempt_from_dominance(user, def_block)) => {
                Ok(())
            }
            "" => Err("an operand is not defined on every path to here".into()),
            name => Err(format!("`%{name}` is not defined on every path to here")),
        }
    }

    /// Whether the result of `terminator`, which is defined only on its normal edge, dominates the current block.
    fn is_dominated_by_normal_edge(&mut self, def_block: Block, terminator: Op) -> bool {
        let function = self.function;
        if !can_unwind(function, terminator) {
            return self.dominance.dominates(def_block, self.body_block);
        }
        let normal = function.successor(terminator, 0);
        let edges = self.predecessors.get_or_insert_with(|| Predecessors::new(function)).of(normal);
        self.dominance.dominates(normal, self.body_block)
            && edges.iter().all(|edge| edge.from == def_block || self.dominance.dominates(normal, edge.from))
    }
}

/// Whether `terminator` has two successors, like `invoke`. Its result is then defined only on the first edge.
fn can_unwind(function: &Function, terminator: Op) -> bool {
    function.opcode(terminator).def().successors == Some(2)
}
