//! Guided regrouping. Associativity and commutativity give a chain of `n` ops exponentially many groupings, so a
//! regrouping enters the e-graph only if it can lead to a cheaper program.

use std::sync::Arc;

use egg::Id;
use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};

use super::equalities::{Equalities, Equality};
use super::graph::{Graph, Kind, Node, commute_operands};
use super::search::Search;
use super::snapshot::Snapshot;
use super::template::{Grouping, Inputs, Operand, Template};

/// The step limit of the search for a rule that matches a new inner node.
const MAX_LOOKAHEAD_STEPS: usize = 1000;

/// A template with its inputs, which has not been added to the graph yet.
pub struct Proposal<'s> {
    pub equality: &'s Equality,
    pub template: Arc<Template>,
    pub inputs: Inputs,
    /// The e-class of the matched term.
    pub root: Id,
}

/// A regrouping that waits for a reason to enter the graph.
struct Deferred<'s> {
    proposal: Proposal<'s>,
    inner: Node,
    rank_change: RankChange,
}

#[derive(Default)]
pub struct Regroupings<'s> {
    /// In order of arrival. An entry is `None` once it is admitted.
    deferred: Vec<Option<Deferred<'s>>>,
    /// The index in `deferred` of each normalized inner node.
    indices: HashMap<Node, usize>,
    /// The e-classes that a regrouping rule has matched as its inner op, which are below the root of their chain.
    pub inner_classes: HashSet<Id>,
}

/// What a regrouping does to the operands of lower rank.
#[derive(Clone, Copy, PartialEq)]
enum RankChange {
    /// They are combined, into a value that folds or leaves a loop.
    Combines,
    /// One moves towards the root of the chain, where it may meet another.
    Lifts,
    Neither,
}

impl RankChange {
    fn is_useful(self, is_below_root: bool) -> bool {
        self == RankChange::Combines || self == RankChange::Lifts && is_below_root
    }
}

/// Returns the rank of `operand`: 0 for a constant, and otherwise one more than its loop depth.
fn get_rank(snapshot: &Snapshot, inputs: &[Id], operand: Operand) -> u32 {
    if let Operand::Input(index) = operand { snapshot[inputs[index]].data.depth + 1 } else { 0 }
}

/// Returns the canonical form of `node`, with a commutative op's operands in ascending order.
fn normalize_node(graph: &Graph, node: Node) -> Node {
    let node = egg::Language::map_children(node, |child| graph.find(child));
    commute_operands(graph, &node).filter(|commuted_node| *commuted_node < node).unwrap_or(node)
}

/// Whether a primary e-class has `node`, in either operand order.
fn is_computed(graph: &Graph, snapshot: &Snapshot, node: &Node) -> bool {
    let class = graph.lookup(node.clone()).or_else(|| graph.lookup(commute_operands(graph, node)?));
    class.is_some_and(|class| snapshot.is_primary(class))
}

fn compare_ranks(snapshot: &Snapshot, proposal: &Proposal, groupings: [Grouping; 2]) -> RankChange {
    let [(matched_inner, matched_outer), (new_inner, new_outer)] = groupings.map(|grouping| {
        let get_operand_rank = |operand| get_rank(snapshot, &proposal.inputs, operand);
        let inner_operands = proposal.template.steps[grouping.inner].operands.iter().copied();
        (inner_operands.map(get_operand_rank).max(), get_operand_rank(grouping.outer_operand))
    });
    match (new_inner < matched_inner, new_outer < matched_outer) {
        (true, _) => RankChange::Combines,
        (false, true) => RankChange::Lifts,
        (false, false) => RankChange::Neither,
    }
}

/// Whether a rule that depends on the grouping of its operands matches at `node`.
fn enables_rule(graph: &Graph, snapshot: &Snapshot, equalities: &Equalities, node: &Node) -> bool {
    let Kind::Op(descriptor, _) = graph.analysis.kind(node) else { return false };
    let (mut search, features) = (Search::new(snapshot), snapshot.get_operand_features(node));
    search.remaining_steps = MAX_LOOKAHEAD_STEPS;
    equalities.find_by_root(descriptor.opcode).iter().any(|equality| {
        equality.depends_on_grouping
            && features.contains(equality.required_features)
            && search.has_match(&equality.direction.opcode_pattern, node, descriptor)
    })
}

impl<'s> Regroupings<'s> {
    /// Appends `proposal` to `admitted`, unless it is a regrouping with no prospect of a saving.
    pub fn submit(
        &mut self,
        graph: &mut Graph,
        (snapshot, equalities): (&Snapshot, &Equalities),
        proposal: Proposal<'s>,
        admitted: &mut Vec<Proposal<'s>>,
    ) {
        let Some(groupings) = proposal.template.regrouping else { return admitted.push(proposal) };
        let rank_change = compare_ranks(snapshot, &proposal, groupings);
        if rank_change.is_useful(self.inner_classes.contains(&proposal.root)) {
            return admitted.push(proposal);
        }
        let inner = proposal.template.build_inner_node(graph, groupings[1], &proposal.inputs);
        if is_computed(graph, snapshot, &inner) {
            return admitted.push(proposal);
        }
        match self.indices.entry(normalize_node(graph, inner)) {
            Entry::Occupied(entry) => {
                let first = &mut self.deferred[*entry.get()];
                // Two e-classes that propose one inner node can share it.
                if first.as_ref().is_none_or(|first| graph.find(first.proposal.root) != graph.find(proposal.root)) {
                    admitted.extend(first.take().map(|first| first.proposal));
                    admitted.push(proposal);
                }
            }
            Entry::Vacant(entry) if enables_rule(graph, snapshot, equalities, entry.key()) => admitted.push(proposal),
            Entry::Vacant(entry) => {
                self.deferred.push(Some(Deferred { proposal, inner: entry.key().clone(), rank_change }));
                entry.insert(self.deferred.len() - 1);
            }
        }
    }

    /// Appends to `admitted` the deferred regroupings that later rewrites have made useful.
    pub fn admit_deferred(&mut self, graph: &Graph, snapshot: &Snapshot, admitted: &mut Vec<Proposal<'s>>) {
        for entry in &mut self.deferred {
            let is_useful = |Deferred { proposal, inner, rank_change }: &mut Deferred| {
                rank_change.is_useful(self.inner_classes.contains(&graph.find(proposal.root)))
                    || is_computed(graph, snapshot, inner)
            };
            admitted.extend(entry.take_if(is_useful).map(|deferred| deferred.proposal));
        }
    }
}
