//! Equality saturation: applies bidirectional rules to an e-graph, within deterministic limits.

use egg::Id;
use lanefold_ir::Result;
use strum::Display;

use super::Costs;
use super::equalities::{Equalities, Equality};
use super::graph::{Graph, commute_operands};
use super::regroup::{Proposal, Regroupings};
use super::search::{Search, Term};
use super::snapshot::{Snapshot, SnapshotNode};
use super::template::TemplateCache;
use crate::Stats;

/// A rule's match limit per iteration and op, and its search step limit per match.
const MATCHES_PER_OP: usize = 2;
const STEPS_PER_MATCH: usize = 200;
/// The match limit of a regrouping rule, most of whose matches add nothing to the graph.
const REGROUPINGS_PER_OP: usize = 16;
/// Added to the op count when computing the limits, so that a small function is explored thoroughly.
const BASE_OPS: usize = 50;

/// The reason that equality saturation stopped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Display)]
pub enum StopReason {
    /// No rule added an e-node or a union.
    #[strum(to_string = "saturated")]
    Saturated,
    /// The node limit was reached.
    #[strum(to_string = "ended by `egraph_nodes`")]
    Nodes,
    /// The iteration limit was reached.
    #[strum(to_string = "ended by `egraph_rounds`")]
    Rounds,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub nodes_per_op: usize,
    pub rounds: usize,
}

/// The schedule of one rule. A rule that exceeds its match limit in one iteration is temporarily banned, and its limit
/// doubles.
#[derive(Clone, Copy, Default)]
struct Schedule {
    times_banned: u32,
    banned_until: usize,
    /// The iteration after the rule's last complete search. Older terms have been matched already.
    first_new_round: usize,
}

struct Match<'s> {
    equality: &'s Equality,
    term: Term,
}

pub struct Saturation<'s, 'a> {
    graph: &'s mut Graph<'a>,
    equalities: &'s Equalities,
    stats: &'s mut Stats,
    op_count: usize,
    schedules: Vec<Schedule>,
    snapshot: Snapshot,
    regroupings: Regroupings<'s>,
}

impl<'s, 'a> Saturation<'s, 'a> {
    pub fn new(graph: &'s mut Graph<'a>, equalities: &'s Equalities, op_count: usize, stats: &'s mut Stats) -> Self {
        let (schedules, (snapshot, regroupings)) =
            (vec![Schedule::default(); equalities.rules.len()], Default::default());
        Saturation { graph, equalities, stats, op_count: op_count + BASE_OPS, schedules, snapshot, regroupings }
    }

    pub fn run(mut self, limits: Limits, templates: &mut TemplateCache, costs: &mut Costs) -> Result<StopReason> {
        let (max_nodes, mut admitted) = (limits.nodes_per_op.saturating_mul(self.op_count), Vec::new());
        templates.trim();
        self.rebuild();
        for iteration in 0..limits.rounds {
            self.snapshot.update(self.graph, &mut templates.interner, iteration, self.equalities.max_depth);
            let matches = self.search(iteration);
            let [.., regroupings] = &matches;
            let inner_nodes = regroupings.iter().map(|found| &self.snapshot.nodes[found.term[1].index as usize]);
            self.regroupings.inner_classes.extend(inner_nodes.map(|node| node.class));
            self.regroupings.admit_deferred(self.graph, &self.snapshot, &mut admitted);
            let mut is_changed = self.apply_all(&mut admitted);
            for Match { equality, term } in matches.iter().flatten() {
                if self.graph.total_size() > max_nodes {
                    self.rebuild();
                    return Ok(StopReason::Nodes);
                }
                if equality.is_regrouping && self.has_identity(term) {
                    continue;
                }
                if let Some((template, inputs)) =
                    templates.get_or_build(&self.graph.analysis, &self.snapshot, costs, equality, term)?
                {
                    let root = self.snapshot.nodes[term[0].index as usize].class;
                    let proposal = Proposal { equality, template, inputs, root };
                    self.regroupings.submit(self.graph, (&self.snapshot, self.equalities), proposal, &mut admitted);
                    is_changed |= self.apply_all(&mut admitted);
                }
            }
            if is_changed {
                self.rebuild();
            } else if self.schedules.iter().all(|schedule| schedule.first_new_round > iteration) {
                return Ok(StopReason::Saturated);
            } else {
                self.schedules.iter_mut().for_each(|schedule| schedule.banned_until = 0);
            }
        }
        Ok(StopReason::Rounds)
    }

    /// Whether an op of `term` has been found equal to one of its operands in this iteration.
    fn has_identity(&self, term: &Term) -> bool {
        term.iter().any(|matched_node| {
            let SnapshotNode { node, class, .. } = &self.snapshot.nodes[matched_node.index as usize];
            node.children.iter().any(|&child| self.graph.find(child) == self.graph.find(*class))
        })
    }

    /// Restores congruence, up to the order of a commutative op's operands.
    fn rebuild(&mut self) {
        self.graph.rebuild();
        let graph = &*self.graph;
        let nodes = graph.classes().flat_map(|class| class.nodes.iter().map(move |node| (class.id, node)));
        let find_commuted_class = |(id, node)| Some((id, node, graph.lookup(commute_operands(graph, node)?)?));
        let commuted_nodes: Vec<_> = nodes
            .filter(|(_, node)| node.children.first() < node.children.get(1))
            .filter_map(find_commuted_class)
            .filter(|(id, _, commuted_node)| id != commuted_node)
            .map(|item| item.1.clone())
            .collect();
        for node in &commuted_nodes {
            let ids = [Some(node.clone()), commute_operands(self.graph, node)]
                .map(|item| item.map(|item| self.graph.add_uncanonical(item)));
            if let [Some(original), Some(commuted_node)] = ids {
                self.graph.union_trusted(original, commuted_node, "(commuting)");
            }
        }
        if !commuted_nodes.is_empty() {
            self.graph.rebuild();
        }
    }

    /// Returns the matches that are new since each rule's last search: left to right, right to left, and regroupings.
    fn search(&mut self, iteration: usize) -> [Vec<Match<'s>>; 3] {
        let (mut search, mut matches) = (Search::new(&self.snapshot), <[Vec<_>; 3]>::default());
        // By rule: the matches and the search steps so far, and whether they have reached the limit.
        let mut usage = vec![(0, 0, false); self.schedules.len()];
        let first_new_round = self.schedules.iter().map(|schedule| schedule.first_new_round).min().unwrap_or(0);
        for (index, root) in self.snapshot.nodes.iter().enumerate() {
            if self.snapshot.get_latest_round(index, self.equalities.max_depth) < first_new_round {
                continue;
            }
            // The inner ops that regroupings create are not regrouped, which would enumerate every order.
            let is_primary = self.snapshot.is_primary(root.class);
            let equalities = self.equalities.find_by_root(root.descriptor.opcode).iter();
            let may_match = |equality: &&Equality| {
                root.operand_features.contains(equality.required_features) && (is_primary || !equality.is_regrouping)
            };
            for equality in equalities.filter(may_match) {
                let (schedule, (match_count, step_count, is_exhausted)) =
                    (&self.schedules[equality.rule_index], &mut usage[equality.rule_index]);
                if schedule.banned_until > iteration || *is_exhausted {
                    continue;
                }
                let matches_per_op = if equality.is_regrouping { REGROUPINGS_PER_OP } else { MATCHES_PER_OP };
                let max_matches = (matches_per_op * self.op_count) << schedule.times_banned.min(16);
                let max_steps = max_matches * STEPS_PER_MATCH;
                search.remaining_steps = max_steps - *step_count;
                search.find_new_matches(
                    &equality.direction.opcode_pattern,
                    equality.depth,
                    index,
                    schedule.first_new_round,
                );
                *step_count = max_steps - search.remaining_steps;
                if !search.matches.is_empty() {
                    let priority =
                        if equality.is_regrouping { 2 } else { usize::from(equality.direction.is_reversed()) };
                    let remaining_matches = max_matches - *match_count;
                    *match_count += search.matches.len();
                    let terms = search.matches.drain(..).take(remaining_matches);
                    matches[priority].extend(terms.map(|term| Match { equality, term }));
                }
                *is_exhausted = *match_count > max_matches || *step_count == max_steps;
            }
        }
        for ((schedule, &rule), (.., is_exhausted)) in self.schedules.iter_mut().zip(&self.equalities.rules).zip(usage)
        {
            if is_exhausted {
                schedule.banned_until = iteration + 2 + schedule.times_banned as usize;
                schedule.times_banned += 1;
                self.stats.rules.entry(rule).or_default().times_banned += 1;
            } else if schedule.banned_until <= iteration {
                schedule.first_new_round = iteration + 1;
            }
        }
        matches
    }

    /// Adds and drains `proposals`. Returns whether the graph has changed.
    fn apply_all(&mut self, proposals: &mut Vec<Proposal>) -> bool {
        let mut is_changed = false;
        for Proposal { equality, template, inputs, .. } in proposals.drain(..) {
            let (size, rule) = (self.graph.total_size(), equality.direction.rule());
            let id_count = self.graph.nodes().len();
            let [left, right] = template.instantiate(self.graph, &inputs);
            if !equality.is_regrouping {
                let (new_ids, sides) =
                    (id_count..self.graph.nodes().len(), [left, right].map(|id| self.graph.find(id)));
                let is_inner_class = |id: &Id| self.graph.find(*id) == *id && !sides.contains(id);
                self.snapshot.primary_ids.extend(new_ids.map(Id::from).filter(is_inner_class));
            }
            if self.graph.find(left) != self.graph.find(right) {
                self.graph.union_trusted(left, right, self.graph.analysis.library.rule(rule).name.as_str());
                self.stats.fired(rule, self.graph.total_size().saturating_sub(size));
                is_changed = true;
            }
            is_changed |= self.graph.total_size() != size;
        }
        is_changed
    }
}
