//! The e-graph for one window of consecutive ops: construction, saturation and write-back.

use egg::Id;
use hashbrown::{HashMap, HashSet};
use lanefold_ir::{Function, Op, Result};

use super::explanation::{Explanation, build_explanation};
use super::extract::{COST_EPSILON, CandidateNode, extract};
use super::graph::{EClassAnalysis, Graph, Kind, Node, build_scratch_op, collect_operand_data};
use super::placement::{PlacementInfo, TermOrder, get_loop_weight};
use super::saturate::Saturation;
use super::write::{Selection, Writer};
use super::{Costs, Rules};
use crate::Stats;

/// The minimum cost of an op, so that no cycle has zero cost.
const MIN_OP_COST: f64 = 1e-3;

pub struct Window<'a> {
    graph: Graph<'a>,
    /// Each op with its node.
    ops: Vec<(Op, Id)>,
    /// The indices in `ops` of the ops that are used outside the window, or have no uses.
    roots: Vec<usize>,
}

impl<'a> Window<'a> {
    pub fn new(
        analysis: EClassAnalysis<'a>,
        function: &Function,
        placement: &PlacementInfo,
        ops: &[Op],
        is_explained: bool,
    ) -> Self {
        let mut graph =
            if is_explained { Graph::new(analysis).with_explanations_enabled() } else { Graph::new(analysis) };
        let mut ids: HashMap<Op, Id> = HashMap::with_capacity(ops.len());
        for &op in ops {
            let mut id_of = |value| {
                function.defining_op(value).and_then(|def| ids.get(&def).copied()).unwrap_or_else(|| {
                    let depth = function
                        .defining_block(value)
                        .map_or(0, |def_block| placement.get_loop_depth(function, def_block));
                    let leaf = graph.analysis.leaf(function, value, depth);
                    graph.add_uncanonical(leaf)
                })
            };
            let children = function.operands(op).map(&mut id_of).collect();
            let node = graph.analysis.op(Kind::of(function, op), children);
            ids.insert(op, graph.add_uncanonical(node));
        }
        let is_root = |&index: &usize| {
            let mut users = function.users(function.result(ops[index])).peekable();
            users.peek().is_none() || users.any(|user| !ids.contains_key(&user))
        };
        Window {
            graph,
            ops: ops.iter().map(|op| (*op, ids[op])).collect(),
            roots: (0..ops.len()).filter(is_root).collect(),
        }
    }

    pub fn saturate(&mut self, rules: &Rules, costs: &mut Costs, stats: &mut Stats) -> Result<()> {
        let stop_reason = Saturation::new(&mut self.graph, &rules.equalities, self.ops.len(), stats).run(
            rules.limits,
            &mut rules.templates.borrow_mut(),
            costs,
        )?;
        *stats.egraphs.entry(stop_reason).or_default() += 1;
        Ok(())
    }

    pub fn classes(&self, function: &Function) -> Vec<EClass> {
        let class_indices: HashMap<Id, usize> = self.graph.classes().map(|class| class.id).zip(0..).collect();
        let describe_node = |node: &Node| {
            let name = match self.graph.analysis.kind(node) {
                Kind::Leaf(value) => super::explanation::format_leaf(function, value),
                Kind::Op(descriptor, _) => descriptor.to_string(),
            };
            (name, node.children.iter().map(|&child| class_indices[&self.graph.find(child)]).collect())
        };
        self.graph.classes().map(|class| class.nodes.iter().map(describe_node).collect()).collect()
    }

    fn compute_node_cost(&self, node: &Node, costs: &mut Costs, scratch: &mut Function) -> Result<f64> {
        let Kind::Op(descriptor, ty) = self.graph.analysis.kind(node) else { return Ok(0.0) };
        let operands = collect_operand_data(&self.graph, node);
        let op = build_scratch_op(scratch, descriptor, &operands, ty);
        Ok((costs.get_op_cost(scratch, op)? + MIN_OP_COST)
            * get_loop_weight(operands.iter().map(|item| item.depth).max().unwrap_or(0)))
    }

    /// Replaces the ops with the extracted terms, if those are cheaper. Returns their explanations, if explanations are
    /// enabled.
    pub fn write_back(
        mut self,
        function: &mut Function,
        placement: &PlacementInfo,
        terms: &TermOrder,
        costs: &mut Costs,
    ) -> Result<Vec<Explanation>> {
        let (graph, mut scratch) = (&self.graph, Function::new(""));
        let class_indices: HashMap<Id, usize> = graph.classes().map(|class| class.id).zip(0..).collect();
        let get_class_index = |id: Id| class_indices[&graph.find(id)];
        let (mut nodes, mut candidates): (Vec<&[Node]>, Vec<Vec<CandidateNode>>) = Default::default();
        for class in graph.classes() {
            let is_leaf =
                |node: &&Node| matches!(graph.analysis.kind(node), Kind::Leaf(value) if value.as_const().is_some());
            let class_nodes = class.nodes.iter().find(is_leaf).map_or(&class.nodes[..], std::slice::from_ref);
            let build_candidate = |node: &Node| {
                let operands = node.children.iter().map(|&child| get_class_index(child)).collect();
                Ok(CandidateNode { cost: self.compute_node_cost(node, costs, &mut scratch)?, operands })
            };
            candidates.push(class_nodes.iter().map(build_candidate).collect::<Result<_>>()?);
            nodes.push(class_nodes);
        }
        // Initially selects each e-class's first node in program order, which is acyclic because operands precede their
        // users.
        let (mut initial_selection, mut old_cost, mut counted) = (vec![None; candidates.len()], 0.0, HashSet::new());
        for &(_, id) in self.ops.iter().filter(|&&(_, id)| counted.insert(id)) {
            old_cost += self.compute_node_cost(graph.id_to_node(id), costs, &mut scratch)?;
            for id in graph.id_to_node(id).children.iter().copied().chain([id]) {
                let canonical = egg::Language::map_children(graph.id_to_node(id).clone(), |child| graph.find(child));
                initial_selection[get_class_index(id)].get_or_insert_with(|| {
                    nodes[get_class_index(id)].iter().position(|node| *node == canonical).unwrap_or(0)
                });
            }
        }
        let roots: Vec<_> = self.roots.iter().map(|&index| get_class_index(self.ops[index].1)).collect();
        let extraction = extract(&candidates, &roots, initial_selection);
        if extraction.cost > old_cost - COST_EPSILON {
            return Ok(Vec::new());
        }
        let get_live_selection = |class: usize| extraction.selected[class].filter(|_| extraction.use_counts[class] > 0);
        let describe_selection = |class: usize| {
            get_live_selection(class)
                .map(|index| (graph.analysis.kind(&nodes[class][index]), &candidates[class][index].operands[..]))
        };
        let selected: Selection = (0..candidates.len()).map(describe_selection).collect();
        let ops: Vec<_> = self.ops.iter().map(|&(op, id)| (op, get_class_index(id))).collect();
        let explanations = if graph.are_explanations_enabled() {
            self.build_explanations(function, &selected, &ops)
        } else {
            Vec::new()
        };
        Writer { function, placement, terms, selected: &selected }.write(&ops);
        Ok(explanations)
    }

    fn build_explanations(
        &mut self,
        function: &Function,
        selected: &Selection,
        classes: &[(Op, usize)],
    ) -> Vec<Explanation> {
        fn add_selected_term(
            graph: &mut Graph,
            selected: &Selection,
            class: usize,
            ids: &mut [Option<Id>],
        ) -> Option<Id> {
            if ids[class].is_none() {
                let (kind, operands) = selected[class]?;
                let children = operands
                    .iter()
                    .map(|&operand| add_selected_term(graph, selected, operand, ids))
                    .collect::<Option<_>>()?;
                let node = graph.analysis.op(kind, children);
                ids[class] = Some(graph.add_uncanonical(node));
            }
            ids[class]
        }
        let mut ids = vec![None; selected.len()];
        let explain = |&index: &usize| {
            let to = add_selected_term(&mut self.graph, selected, classes[index].1, &mut ids)?;
            build_explanation(&mut self.graph, function, self.ops[index].0, self.ops[index].1, to)
        };
        self.roots.iter().filter_map(explain).collect()
    }
}

/// An e-class: each e-node's label, with the e-class indices of its operands.
pub type EClass = Vec<(String, Vec<usize>)>;
