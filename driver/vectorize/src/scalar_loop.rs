//! The scalar loop, and the CFG updates that insert a VPlan before its header.

use lanefold_analysis::AnalysisContext;
use lanefold_builtin::ops;
use lanefold_ir::{
    Block, Const, Edge, Function, InsertionPoint, LoopInfo, Op, OpMetadata, Predecessors, Traits, Value, Values,
};

/// A natural loop, with its entry edges and back edges.
pub struct ScalarLoop<'l> {
    pub loops: &'l LoopInfo,
    pub id: usize,
    /// Its blocks, those of inner loops included.
    pub blocks: Vec<Block>,
    pub entries: Vec<Edge>,
    pub latches: Vec<Edge>,
    /// Whether unreachable code branches into it, so that its blocks must stay.
    has_unreachable_predecessors: bool,
    /// Whether memory may have been freed between the function's entry and the loop.
    pub is_after_free: bool,
}

impl<'l> ScalarLoop<'l> {
    pub fn new(loops: &'l LoopInfo, predecessors: &Predecessors, id: usize, is_after_free: bool) -> Self {
        let (latches, mut entries): (_, Vec<_>) =
            predecessors.of(loops.all[id].header).iter().partition(|edge| loops.contains_block(id, edge.from));
        let blocks = loops.blocks(id);
        let has_unreachable_predecessors =
            blocks.iter().flat_map(|&block| predecessors.of(block)).any(|edge| loops.is_unreachable(edge.from));
        entries.retain(|edge: &Edge| !loops.is_unreachable(edge.from));
        ScalarLoop { loops, id, blocks, entries, latches, has_unreachable_predecessors, is_after_free }
    }

    pub fn header(&self) -> Block {
        self.loops.all[self.id].header
    }

    /// The back-edge branch, which carries the loop's metadata.
    pub fn latch(&self) -> Op {
        self.latches[0].terminator
    }

    pub fn is_innermost(&self) -> bool {
        self.loops.all[self.id].children.is_empty()
    }

    /// The back-edge branches of its inner loops.
    pub fn collect_inner_latches(&self, function: &Function) -> Vec<Op> {
        let get_backedge_branch = |&block: &Block| {
            let (terminator, mut inner) =
                (function.terminator(block)?, self.loops.enclosing_loops(block).take_while(|&id| id != self.id));
            inner
                .any(|id| function.successors(terminator).any(|successor| successor == self.loops.all[id].header))
                .then_some(terminator)
        };
        self.blocks.iter().filter_map(get_backedge_branch).collect()
    }

    /// Its ops, less the debug records.
    pub fn ops<'f>(&'f self, function: &'f Function) -> impl Iterator<Item = Op> + 'f {
        self.blocks.iter().flat_map(|&block| function.ops(block)).filter(|&op| !function.opcode(op).is(Traits::WEAK))
    }

    /// All lifetime markers of the variables that have one in the loop. A plan has none, so they must all be erased.
    pub fn collect_lifetime_markers(&self, analysis: &AnalysisContext) -> Vec<Op> {
        let function = analysis.function;
        let is_marker =
            |&op: &Op| analysis.get_call_site(op).is_some_and(|call| call.callee.starts_with("llvm.lifetime."));
        let variables = self.ops(function).filter(is_marker).filter_map(|marker| function.operands(marker).last());
        let mut markers: Vec<_> = variables.flat_map(|value| function.users(value)).filter(is_marker).collect();
        markers.sort();
        markers.dedup();
        markers
    }

    /// Whether `op` is outside the loop, in reachable code.
    fn is_outside_loop(&self, function: &Function, op: Op) -> bool {
        let block = function.block_of(op).map(|block| function.top_block(block));
        block.is_some_and(|block| !self.loops.contains_block(self.id, block) && !self.loops.is_unreachable(block))
    }

    /// The edge that leaves the loop, if there is just one and it leaves from the one latch.
    pub fn get_unique_latch_exit(&self, function: &Function) -> Option<Edge> {
        let edges = self.blocks.iter().filter_map(|&from| Some((from, function.terminator(from)?))).flat_map(
            |(from, terminator)| {
                (0..function.successors(terminator).len() as u32).map(move |index| Edge { from, terminator, index })
            },
        );
        let mut exits = edges.filter(|edge| {
            !self.loops.contains_block(self.id, function.successor(edge.terminator, edge.index as usize))
        });
        let is_last = |exit: &Edge| self.latches.len() == 1 && exit.terminator == self.latch();
        exits.next().filter(|exit| {
            exits.next().is_none() && is_last(exit) && self.loops.enclosing_loops(exit.from).next() == Some(self.id)
        })
    }

    /// The values of the loop that are used after its `exit`.
    pub fn get_live_outs(&self, function: &Function, exit: Edge) -> Values {
        let defined = self.blocks.iter().flat_map(|&block| {
            function.params(block).iter().copied().chain(function.ops(block).flat_map(|op| function.results(op)))
        });
        let is_passed =
            |value| function.arguments(exit.terminator, exit.index as usize).any(|arguments| arguments == value);
        defined
            .filter(|&value| is_passed(value) || function.users(value).any(|user| self.is_outside_loop(function, user)))
            .collect()
    }

    /// What each entry passes for the header's parameter at `position`, if they all agree.
    pub fn get_common_start(&self, function: &Function, position: usize) -> Option<Value> {
        let mut arguments =
            self.entries.iter().map(|edge| function.argument(edge.terminator, edge.index as usize, position));
        arguments.next().filter(|&first| arguments.all(|other| other == first))
    }

    /// Redirects every entry edge to `block`, which ends by yielding the results of a `plan.loop`, and from there to the loop's
    /// header or past its exit.
    pub fn insert_preheader(&mut self, function: &mut Function, block: Block, live_outs: &[Value]) {
        let (header, phi_count) = (self.header(), function.params(self.header()).len());
        let varying_params: Vec<_> =
            (0..phi_count).filter(|&index| self.get_common_start(function, index).is_none()).collect();
        function.move_block_after(block, self.entries[0].from);
        for Edge { terminator, index, .. } in std::mem::take(&mut self.entries) {
            let arguments: Values = varying_params
                .iter()
                .map(|&position| function.argument(terminator, index as usize, position))
                .collect();
            function.set_successor(terminator, index as usize, block, &arguments);
        }
        let terminator = function.terminator(block).expect("a plan's block has an end");
        let (results, origin): (Values, _) = (function.operands(terminator).collect(), function.origin(terminator));
        function.erase(terminator);
        let (resume_values, exit_values) = results[1..].split_at(phi_count);
        let terminator = match self.get_unique_latch_exit(function) {
            Some(exit) => {
                let edges =
                    [(header, resume_values), (self.split_exit_edge(function, exit, live_outs, origin), exit_values)];
                let branch =
                    function.add_op(InsertionPoint::End(block), ops().cond_br.into(), &results[..1], &[], origin);
                function.set_successors(branch, &[edges[1], edges[0]]);
                branch
            }
            None => build_branch(function, block, header, resume_values, origin),
        };
        self.entries = vec![Edge { from: block, terminator, index: function.successors(terminator).len() as u32 - 1 }];
    }

    /// Puts a block on the exit edge, through whose parameters each of `live_outs` passes.
    fn split_exit_edge(&self, function: &mut Function, exit: Edge, live_outs: &[Value], origin: OpMetadata) -> Block {
        let (join, index) = (function.create_block(), exit.index as usize);
        let arguments: Values = function.arguments(exit.terminator, index).collect();
        function.move_block_after(join, exit.from);
        build_branch(function, join, function.successor(exit.terminator, index), &arguments, origin);
        for &value in live_outs {
            let param = function.add_param(join, function.ty(value));
            function.replace_uses_if(value, param, |function, user| self.is_outside_loop(function, user));
        }
        function.set_successor(exit.terminator, index, join, live_outs);
        join
    }

    /// Folds the middle-block branch if its condition is constant. If that makes the scalar loop unreachable and
    /// `may_erase` is set, erases the loop. Returns `true` if the loop remains.
    pub fn fold_middle_branch(&mut self, function: &mut Function, may_erase: bool) -> bool {
        let Edge { from, terminator, .. } = self.entries[0];
        let constant_condition =
            function.operands(terminator).next().and_then(Value::as_const).filter(|value| value.bits().is_some());
        let Some(is_done) = constant_condition
            .map(Const::is_ones)
            .filter(|&is_done| may_erase && !self.has_unreachable_predecessors || !is_done)
        else {
            return true;
        };
        let (edge, origin) = (usize::from(!is_done), function.origin(terminator));
        let (successor, arguments): (_, Values) =
            (function.successor(terminator, edge), function.arguments(terminator, edge).collect());
        function.erase(terminator);
        self.entries =
            vec![Edge { from, terminator: build_branch(function, from, successor, &arguments, origin), index: 0 }];
        if is_done {
            self.blocks.iter().for_each(|&block| function.erase_block(block));
        }
        !is_done
    }

    /// The source location for the ops that represent the whole loop.
    pub fn get_origin(&self, function: &mut Function) -> OpMetadata {
        function.bare_origin(self.latch())
    }
}

fn build_branch(function: &mut Function, from: Block, successor: Block, arguments: &[Value], origin: OpMetadata) -> Op {
    let build_branch = function.add_op(InsertionPoint::End(from), ops().br.into(), &[], &[], origin);
    function.set_successors(build_branch, &[(successor, arguments)]);
    build_branch
}
