//! E-matching: finds the terms of an e-graph that match an opcode pattern, and that are new since an earlier round.

use egg::Id;
use lanefold_ir::OpDescriptor;
use lanefold_lang::{OpcodePattern, Part};
use smallvec::SmallVec;

use super::graph::Node;
use super::snapshot::Snapshot;

/// One e-node of a matched term.
#[derive(Clone, Copy)]
pub struct MatchedNode {
    /// The index in [`Snapshot::nodes`].
    pub index: u32,
    /// The index of the parent node in the term, and the operand index in it. `None` for the root.
    pub user: Option<(u32, u32)>,
}

/// The e-nodes of a matched term, in preorder.
pub type Term = SmallVec<MatchedNode, 3>;

/// A backtracking depth-first matcher with a step limit.
pub struct Search<'g> {
    snapshot: &'g Snapshot,
    /// The operand patterns left to match, each with its e-class, its parent's index and its operand index.
    pending: SmallVec<(&'g Part, Id, (u32, u32)), 8>,
    matched_nodes: Term,
    variables: SmallVec<(usize, Id), 8>,
    /// A match is reported only if one of its nodes is from this round or a later one.
    first_new_round: usize,
    pub remaining_steps: usize,
    pub matches: Vec<Term>,
}

impl<'g> Search<'g> {
    pub fn new(snapshot: &'g Snapshot) -> Self {
        let (pending, matched_nodes, variables, matches) = Default::default();
        Search { snapshot, pending, matched_nodes, variables, first_new_round: 0, remaining_steps: 0, matches }
    }

    /// Whether `pattern` matches at `node`, which has `descriptor` and need not be in the snapshot.
    pub fn has_match(&mut self, pattern: &'g OpcodePattern, node: &'g Node, descriptor: OpDescriptor) -> bool {
        self.match_node(pattern, (node, descriptor), MatchedNode { index: u32::MAX, user: None }, true);
        self.matches.drain(..).next().is_some()
    }

    /// Finds the matches of `pattern`, which has `depth`, that are rooted at the snapshot's node `index` and have a node
    /// from `first_new_round` or later.
    #[inline]
    pub fn find_new_matches(&mut self, pattern: &'g OpcodePattern, depth: usize, index: usize, first_new_round: usize) {
        if self.snapshot.get_latest_round(index, depth) >= first_new_round {
            let root = &self.snapshot.nodes[index];
            self.first_new_round = first_new_round;
            let matched_node = MatchedNode { index: index as u32, user: None };
            self.match_node(pattern, (&root.node, root.descriptor), matched_node, root.round >= first_new_round);
        }
    }

    fn match_node(
        &mut self,
        pattern: &'g OpcodePattern,
        (node, descriptor): (&'g Node, OpDescriptor),
        matched_node: MatchedNode,
        is_new: bool,
    ) {
        if descriptor.opcode != pattern.opcode || pattern.flags.is_some_and(|flags| flags != descriptor.flags) {
            return;
        }
        let (pending_count, count) = (self.pending.len(), node.children.len() as isize);
        let to_position = |operand_index: isize| (operand_index + if operand_index < 0 { count } else { 0 }) as usize;
        let may_match = |(operand_index, part): &(isize, Part)| {
            node.children.get(to_position(*operand_index)).is_some_and(|&child| self.may_match(part, child))
        };
        if pattern.parts.iter().all(may_match) {
            for (operand_index, part) in pattern.parts.iter().rev() {
                if matches!(part, Part::Variable(_) | Part::Op(_)) {
                    let position = to_position(*operand_index);
                    self.pending.push((
                        part,
                        node.children[position],
                        (self.matched_nodes.len() as u32, position as u32),
                    ));
                }
            }
            self.matched_nodes.push(matched_node);
            self.match_next_operand(is_new);
            self.matched_nodes.pop();
            self.pending.truncate(pending_count);
        }
    }

    /// Checks the constraints of `part` on the e-class `id` that need no backtracking.
    fn may_match(&self, part: &Part, id: Id) -> bool {
        let snapshot = self.snapshot;
        match part {
            Part::Variable(_) => true,
            Part::Constant => snapshot.get_constant(id).is_some(),
            Part::Literal(literal) => {
                snapshot.get_constant(id).is_some_and(|constant| literal.denotes_constant(constant))
            }
            Part::Op(pattern) => snapshot.nodes[snapshot.get_node_indices(id)]
                .iter()
                .any(|node| node.descriptor.opcode == pattern.opcode),
        }
    }

    /// `is_new` says whether a node matched so far is new.
    fn match_next_operand(&mut self, is_new: bool) {
        let Some(remaining_steps) = self.remaining_steps.checked_sub(1) else { return };
        self.remaining_steps = remaining_steps;
        let Some((part, id, user)) = self.pending.pop() else {
            if is_new {
                self.matches.push(Term::from(&self.matched_nodes[..]));
            }
            return;
        };
        let snapshot = self.snapshot;
        match part {
            Part::Variable(slot) => {
                if self.variables.iter().all(|(bound_slot, bound)| bound_slot != slot || *bound == id) {
                    self.variables.push((*slot, id));
                    self.match_next_operand(is_new);
                    self.variables.pop();
                }
            }
            Part::Op(pattern) => {
                for index in snapshot.get_node_indices(id) {
                    let (nested, matched_node) =
                        (&snapshot.nodes[index], MatchedNode { index: index as u32, user: Some(user) });
                    let is_new = is_new || nested.round >= self.first_new_round;
                    self.match_node(pattern, (&nested.node, nested.descriptor), matched_node, is_new);
                }
            }
            Part::Constant | Part::Literal(_) => self.match_next_operand(is_new),
        }
        self.pending.push((part, id, user));
    }
}
