//! Where memory that was dereferenceable at function entry may have been freed.

use std::sync::Arc;

use hashbrown::HashSet;
use lanefold_ir::{Attr, Block, Effect, Op, Traits, Value};
use lanefold_plan::plan_ops;

use crate::{Analysis, AnalysisContext, CallKind};

struct BlocksAfterFreeAnalysis;

impl Analysis for BlocksAfterFreeAnalysis {
    type Key = ();
    type Output = HashSet<Block>;

    fn compute(context: &AnalysisContext, (): ()) -> HashSet<Block> {
        let (function, mut blocks) = (context.function, HashSet::new());
        let is_dereferenceable = |&param: &Value| context.get_param_attribute(param, "dereferenceable").is_some();
        let never_frees = || context.has_attribute("nofree") && context.has_attribute("nosync");
        if !function.params(function.entry()).iter().any(is_dereferenceable) || never_frees() {
            return blocks;
        }
        let contains_free = |&block: &Block| function.walk_block(block).into_iter().any(|op| context.may_free(op));
        let mut worklist: Vec<_> = function.blocks(function.body()).filter(contains_free).collect();
        while let Some(block) = worklist.pop() {
            if blocks.insert(block) {
                worklist.extend(function.terminator(block).into_iter().flat_map(|end| function.successors(end)));
            }
        }
        blocks
    }
}

impl AnalysisContext<'_> {
    /// Whether `op` may free memory, or synchronize with a thread that does.
    fn may_free(&self, op: Op) -> bool {
        let def = self.function.opcode(op).def();
        if let Some(call) = self.get_call_site(op) {
            let is_nosync = call.attributes.contains("nosync") || call.callee.starts_with("llvm.");
            return !(call.attributes.contains("nofree") && is_nosync) && self.get_call_kind(op) == CallKind::Unknown;
        }
        let calls_function =
            def.llvm.as_ref().is_some_and(|spelling| spelling.starts_with('@') && !spelling.starts_with("@llvm."));
        def.effect == Effect::Writes
            && !def.traits.contains(Traits::WEAK)
            && (def.traits.contains(Traits::OPAQUE) || calls_function)
    }

    /// The blocks of the function body that contain an op that may free memory, or that are reachable from one.
    pub fn get_blocks_after_free(&self) -> Arc<HashSet<Block>> {
        self.get_analysis::<BlocksAfterFreeAnalysis>(())
    }

    /// Whether the object behind the parameter `pointer` may have been freed when `op` executes.
    pub(crate) fn may_be_freed(&self, pointer: Value, op: Op) -> bool {
        let (function, has_attribute) = (self.function, |name| self.get_param_attribute(pointer, name).is_some());
        // Freeing counts as a write, which `noalias` forbids through any other pointer.
        if has_attribute("noalias") && (has_attribute("nofree") || has_attribute("readonly")) {
            return false;
        }
        match [op].into_iter().chain(function.ancestors(op)).find(|&op| function.opcode(op) == plan_ops().plan_loop) {
            Some(plan) => function.descriptor(plan).attr("after_free") != Some(&Attr::Int(0)),
            None => function
                .block_of(op)
                .is_none_or(|block| self.get_blocks_after_free().contains(&function.top_block(block))),
        }
    }
}
