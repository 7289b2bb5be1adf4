//! If-conversion: a copy of a loop's blocks, in one block, with an op for each edge and each join.

use hashbrown::HashMap;
use lanefold_builtin::ops;
use lanefold_ir::{
    Attr, Block, Const, Diagnostic, Effect, Function, InsertionPoint, Op, OpDescriptor, OpMetadata, Opcode, Registry,
    Result, Span, Symbol, Traits, Transforms, Type, Types, Value, Values,
};
use lanefold_plan::plan_ops;

use crate::scalar_loop::ScalarLoop;

/// The ops that represent control flow. A rule file declares them.
#[derive(Clone, Copy)]
pub struct FlowOps {
    edge: Opcode,
    case: Opcode,
    default: Opcode,
    any: Opcode,
    join: Opcode,
}

impl FlowOps {
    pub fn new(registry: &Registry) -> Result<FlowOps> {
        let find = |name| {
            registry.find(name, Span::default()).map_err(|_| Diagnostic::new("the vectorizer's rules are not loaded"))
        };
        Ok(FlowOps {
            edge: find("plan.edge")?,
            case: find("plan.case")?,
            default: find("plan.default")?,
            any: find("plan.any")?,
            join: find("plan.join")?,
        })
    }
}

/// An edge in the copy.
struct MaskedEdge {
    to: Block,
    /// Whether the iteration passes along it.
    mask: Value,
    arguments: Values,
}

struct Linearizer<'lhs> {
    function: &'lhs mut Function,
    scalar_loop: &'lhs ScalarLoop<'lhs>,
    flow_ops: FlowOps,
    plan: Op,
    origin: OpMetadata,
    copies: HashMap<Value, Value>,
    /// Whether the loop declares noalias scopes, which then say nothing about two iterations.
    declares_alias_scopes: bool,
}

/// Copies the loop into a `plan.loop`, in a new block that is in no region and ends by yielding the plan's results.
pub fn linearize(
    function: &mut Function,
    scalar_loop: &ScalarLoop,
    flow_ops: FlowOps,
    descriptor: OpDescriptor,
    live_outs: &[Value],
    declares_alias_scopes: bool,
) -> Block {
    let (block, origin, params) =
        (function.create_block(), scalar_loop.get_origin(function), function.params(scalar_loop.header()).to_vec());
    let start = |(index, &param)| {
        scalar_loop.get_common_start(function, index).unwrap_or_else(|| function.add_param(block, function.ty(param)))
    };
    let starts: Values = params.iter().enumerate().map(start).collect();
    let unknown = [Const::bool(true).into(), Const::poison(Type::int(64)).into()];
    let types: Types =
        [Type::bool()].into_iter().chain(function.types(params.iter().chain(live_outs).copied())).collect();
    let plan = function.add_op(
        InsertionPoint::End(block),
        descriptor,
        &[&unknown[..], &starts].concat(),
        &types,
        function.origin(scalar_loop.latch()),
    );
    function.add_op(
        InsertionPoint::End(block),
        ops().region_end.into(),
        &function.results(plan).collect::<Values>(),
        &[],
        origin,
    );
    let mut linearizer = Linearizer {
        function,
        scalar_loop,
        flow_ops,
        plan,
        origin,
        copies: HashMap::with_capacity(56),
        declares_alias_scopes,
    };
    let body = linearizer.add_region_block(plan);
    let (backedge_values, _) = linearizer.copy_iteration(scalar_loop.id, body, &starts);
    let yielded: Values =
        backedge_values.into_iter().chain(live_outs.iter().map(|&value| linearizer.map_value(value))).collect();
    linearizer.add(body, ops().region_end.into(), &yielded, &[]);
    block
}

/// For each node of an acyclic graph in order, an earlier one that runs exactly when it does. An edge to the number of
/// nodes leaves the graph.
fn find_control_equivalents(successors: &[Vec<usize>]) -> Vec<Option<usize>> {
    fn find_common_ancestor(
        mut lhs: usize,
        mut rhs: usize,
        tree: &[usize],
        is_deeper: fn(usize, usize) -> bool,
    ) -> usize {
        while lhs != rhs {
            if is_deeper(lhs, rhs) { lhs = tree[lhs] } else { rhs = tree[rhs] }
        }
        lhs
    }
    let count = successors.len();
    let (mut dominator, mut post_dominator) = (vec![usize::MAX; count], vec![count; count]);
    for (from, targets) in successors.iter().enumerate() {
        for &to in targets.iter().filter(|&&to| to < count) {
            dominator[to] = if dominator[to] == usize::MAX {
                from
            } else {
                find_common_ancestor(dominator[to], from, &dominator, |lhs, rhs| lhs > rhs)
            };
        }
    }
    for (from, targets) in successors.iter().enumerate().rev() {
        post_dominator[from] = targets
            .iter()
            .copied()
            .reduce(|lhs, rhs| find_common_ancestor(lhs, rhs, &post_dominator, |lhs, rhs| lhs < rhs))
            .unwrap_or(count);
    }
    (0..count)
        .map(|index| Some(dominator[index]).filter(|&earlier| post_dominator.get(earlier) == Some(&index)))
        .collect()
}

/// For each block of the loop `id`, or inner loop, the indices in that list of its successors, or the list's length.
pub fn compute_successor_indices(function: &Function, scalar_loop: &ScalarLoop, id: usize) -> Vec<Vec<usize>> {
    let (loops, nodes) = (scalar_loop.loops, &scalar_loop.loops.all[id].blocks);
    let indices: HashMap<_, _> = nodes.iter().copied().zip(0..).skip(1).collect();
    let targets = |&node: &Block| {
        let inner = loops.enclosing_loops(node).next().filter(|&inner| inner != id);
        let ends = inner
            .map_or(vec![node], |inner| loops.blocks(inner))
            .into_iter()
            .filter_map(|block| function.terminator(block));
        let live_outs = ends
            .flat_map(|terminator| function.successors(terminator))
            .filter(|&to| inner.is_none_or(|inner| !loops.contains_block(inner, to)));
        live_outs.map(|to| indices.get(&to).copied().unwrap_or(nodes.len())).collect()
    };
    nodes.iter().map(targets).collect()
}

/// The masks of the edges after which an iteration must take a back edge. They depend on the exits alone, where the masks
/// of the back edges depend on every branch before them. `edge_masks` has the edges from each of the loop's `nodes`.
fn collect_continue_masks(nodes: &[Block], edge_masks: &[Vec<(Block, Value)>]) -> Vec<Value> {
    let mut reaches_backedge: HashMap<Block, bool> = [(nodes[0], true)].into();
    let mut masks = Vec::new();
    for (&node, edges) in nodes.iter().zip(edge_masks).rev() {
        let continue_masks: Vec<_> =
            edges.iter().filter(|edge| reaches_backedge.get(&edge.0) == Some(&true)).map(|edge| edge.1).collect();
        reaches_backedge.insert(node, continue_masks.len() == edges.len());
        masks.extend(if continue_masks.len() == edges.len() { Vec::new() } else { continue_masks });
    }
    if reaches_backedge[&nodes[0]] { vec![Const::bool(true).into()] } else { masks }
}

impl Linearizer<'_> {
    fn map_value(&self, value: Value) -> Value {
        self.copies.get(&value).copied().unwrap_or(value)
    }

    fn add(&mut self, block: Block, descriptor: OpDescriptor, operands: &[Value], results: &[Type]) -> Op {
        self.function.add_op(InsertionPoint::End(block), descriptor, operands, results, self.origin)
    }

    fn add_value_op(&mut self, block: Block, descriptor: OpDescriptor, operands: &[Value], ty: Type) -> Value {
        let op = self.add(block, descriptor, operands, &[ty]);
        self.function.result(op)
    }

    fn add_region_block(&mut self, op: Op) -> Block {
        let region = self.function.regions(op).next().expect("the op has a region");
        self.function.add_block(region)
    }

    /// Calls `build_body` on the region of a new op at the end of `block`.
    fn build_region_op<T>(
        &mut self,
        block: Block,
        opcode: Opcode,
        operands: &[Value],
        build_body: impl FnOnce(&mut Self, Block) -> T,
    ) -> T {
        let op = self.add(block, opcode.into(), operands, &[]);
        let inner = self.add_region_block(op);
        let result = build_body(self, inner);
        self.add(inner, ops().region_end.into(), &[], &[]);
        result
    }

    fn build_guarded<T>(&mut self, block: Block, mask: Value, build_body: impl FnOnce(&mut Self, Block) -> T) -> T {
        if mask == Const::bool(true).into() {
            build_body(self, block)
        } else {
            self.build_region_op(block, plan_ops().if_then, &[mask], build_body)
        }
    }

    fn build_any(&mut self, block: Block, masks: &[Value]) -> Value {
        match masks {
            [only] => *only,
            _ => self.add_value_op(block, self.flow_ops.any.into(), masks, Type::bool()),
        }
    }

    /// The block arguments of whichever of `edges` is taken.
    fn build_joins(&mut self, block: Block, masked_edges: &[MaskedEdge]) -> Values {
        let joined = |index: usize| {
            let first = masked_edges[0].arguments[index];
            let (ty, others) = (
                self.function.ty(first),
                masked_edges.iter().filter(|masked_edge| masked_edge.arguments[index] != first),
            );
            others.fold(first, |otherwise, masked_edge| {
                self.add_value_op(
                    block,
                    self.flow_ops.join.into(),
                    &[masked_edge.mask, masked_edge.arguments[index], otherwise],
                    ty,
                )
            })
        };
        (0..masked_edges[0].arguments.len()).map(joined).collect()
    }

    /// Fills `block` with one iteration of the loop `id`. Returns the next values of its phis, and the edges that leave.
    fn copy_iteration(&mut self, id: usize, block: Block, starts: &[Value]) -> (Values, Vec<MaskedEdge>) {
        let (loops, mut incoming_edges) = (self.scalar_loop.loops, HashMap::<Block, Vec<MaskedEdge>>::new());
        let (nodes, mut masks, mut live_outs) = (&loops.all[id].blocks, Vec::new(), Vec::new());
        let (successors, mut edge_masks) = (compute_successor_indices(self.function, self.scalar_loop, id), Vec::new());
        let phis: Values = starts
            .iter()
            .map(|&start| self.add_value_op(block, plan_ops().phi.into(), &[start], self.function.ty(start)))
            .collect();
        for (&node, equivalent) in nodes.iter().zip(find_control_equivalents(&successors)) {
            let (mask, arguments) = match incoming_edges.remove(&node) {
                Some(masked_edges) => {
                    let edges: Values = masked_edges.iter().map(|masked_edge| masked_edge.mask).collect();
                    (
                        equivalent.map_or_else(|| self.build_any(block, &edges), |index| masks[index]),
                        self.build_joins(block, &masked_edges),
                    )
                }
                None => (Const::bool(true).into(), phis.clone()),
            };
            masks.push(mask);
            let masked_edges = match loops.enclosing_loops(node).next().filter(|&inner| inner != id) {
                Some(inner) => self.copy_inner_loop(inner, block, mask, &arguments),
                None => self.copy_block(node, block, mask, &arguments),
            };
            edge_masks.push(masked_edges.iter().map(|masked_edge| (masked_edge.to, masked_edge.mask)).collect());
            for masked_edge in masked_edges {
                if loops.contains_block(id, masked_edge.to) {
                    incoming_edges.entry(masked_edge.to).or_default().push(masked_edge)
                } else {
                    live_outs.push(masked_edge)
                }
            }
        }
        let backedges = incoming_edges.remove(&nodes[0]).unwrap_or_default();
        let continue_masks =
            if let [only] = &backedges[..] { vec![only.mask] } else { collect_continue_masks(nodes, &edge_masks) };
        let (latch_condition, backedge_values) =
            (self.build_any(block, &continue_masks), self.build_joins(block, &backedges));
        phis.iter()
            .zip(&backedge_values)
            .for_each(|(&phi, &next)| _ = self.add(block, plan_ops().set_backedge_value.into(), &[phi, next], &[]));
        self.add(block, plan_ops().condition.into(), &[latch_condition], &[]);
        (backedge_values, live_outs)
    }

    fn copy_inner_loop(&mut self, id: usize, block: Block, mask: Value, starts: &[Value]) -> Vec<MaskedEdge> {
        let repeat = |this: &mut Self, block| {
            this.build_region_op(block, plan_ops().do_while, &[], |this, body| this.copy_iteration(id, body, starts).1)
        };
        let live_outs = self.build_guarded(block, mask, repeat);
        let is_only = live_outs.len() == 1;
        live_outs
            .into_iter()
            .map(|masked_edge| MaskedEdge {
                mask: if is_only { mask } else { self.build_edge_mask(block, mask, masked_edge.mask, true) },
                ..masked_edge
            })
            .collect()
    }

    fn build_edge_mask(&mut self, block: Block, from: Value, condition: Value, taken: bool) -> Value {
        self.add_value_op(
            block,
            OpDescriptor::new(self.flow_ops.edge, &[Attr::Int(taken.into())]),
            &[from, condition],
            Type::bool(),
        )
    }

    /// Copies the ops of `original` to the end of `block`, and returns the edges that leave it.
    fn copy_block(&mut self, original: Block, block: Block, mask: Value, arguments: &[Value]) -> Vec<MaskedEdge> {
        self.copies.extend(self.function.params(original).iter().copied().zip(arguments.iter().copied()));
        let mut all = Vec::with_capacity(32);
        all.extend(self.function.ops(original).filter(|&op| !self.function.opcode(op).is(Traits::WEAK)));
        let terminator = all.pop().expect("a block has a terminator");
        for op in all {
            let is_invariant = |operand| !self.function.is_defined_inside(self.plan, self.map_value(operand));
            match self.function.effect(op) {
                Effect::Pure if self.function.operands(op).all(is_invariant) => {
                    self.copy(op, InsertionPoint::Before(self.plan))
                }
                Effect::Pure => self.copy(op, InsertionPoint::End(block)),
                _ => self.build_guarded(block, mask, |this, inner| this.copy(op, InsertionPoint::End(inner))),
            }
        }
        self.build_edges(terminator, block, mask)
    }

    fn copy(&mut self, op: Op, index: InsertionPoint) {
        let copy = self.function.copy_op(op, index, &mut self.copies);
        if self.declares_alias_scopes {
            let is_kept = |key: Symbol| !matches!(key.as_str(), "!alias.scope" | "!noalias");
            let attachments = self.function.filter_attachments(self.function.origin(op).attachments, is_kept);
            self.function.set_attachments(copy, attachments);
        }
        // A pure op or a call may execute in disabled lanes. Any other op keeps its condition.
        let is_speculated = self.function.effect(op) == Effect::Pure || self.function.opcode(op).is(Traits::CALL);
        let transforms = if is_speculated { Transforms::WIDEN | Transforms::SPECULATE } else { Transforms::WIDEN };
        self.function.apply_metadata_policy(copy, transforms);
        lanefold_llvm::drop_ub_implying_attributes(self.function, copy);
    }

    /// One masked edge for each distinct successor and argument list of `terminator`.
    fn build_edges(&mut self, terminator: Op, block: Block, from: Value) -> Vec<MaskedEdge> {
        let operands: Values = self.function.operands(terminator).map(|operand| self.map_value(operand)).collect();
        // Each distinct edge, with the successor indices that it represents.
        let (mut distinct_edges, mut indices): (Vec<(MaskedEdge, Vec<usize>)>, _) = (Vec::new(), HashMap::new());
        for (index, to) in self.function.successors(terminator).enumerate() {
            let arguments: Values =
                self.function.arguments(terminator, index).map(|argument| self.map_value(argument)).collect();
            let edge_index = *indices.entry((to, arguments.clone())).or_insert(distinct_edges.len());
            distinct_edges.extend(
                (edge_index == distinct_edges.len()).then(|| (MaskedEdge { to, mask: from, arguments }, Vec::new())),
            );
            distinct_edges[edge_index].1.push(index);
        }
        let cases = |distinct_edges: &[(MaskedEdge, Vec<usize>)]| {
            distinct_edges.iter().flat_map(|entry| &entry.1).map(|&index| operands[index]).collect::<Values>()
        };
        // An edge that exits the whole loop needs no mask.
        for index in (0..distinct_edges.len())
            .filter(|&index| {
                distinct_edges.len() > 1
                    && self.scalar_loop.loops.contains_block(self.scalar_loop.id, distinct_edges[index].0.to)
            })
            .collect::<Vec<_>>()
        {
            distinct_edges[index].0.mask = if self.function.opcode(terminator) == ops().cond_br {
                self.build_edge_mask(block, from, operands[0], index == 0)
            } else {
                let (opcode, cases) = if index == 0 {
                    (self.flow_ops.default, cases(&distinct_edges[1..]))
                } else {
                    (self.flow_ops.case, cases(&distinct_edges[index..=index]))
                };
                self.add_value_op(block, opcode.into(), &[&[from, operands[0]], &cases[..]].concat(), Type::bool())
            };
        }
        distinct_edges.into_iter().map(|entry| entry.0).collect()
    }
}
