//! The metadata of a committed plan: alias scopes from its run-time checks, and branch weights.

use lanefold_analysis::{AnalysisContext, Dependences};
use lanefold_ir::{Block, Function, InsertionPoint, Op, OpMetadata, Symbol};
use lanefold_llvm::{add_node, declare_scope};

use crate::scalar_loop::ScalarLoop;

const PROFILE: &str = "!prof";

fn set_metadata(function: &mut Function, op: Op, kind: &str, text: &str) {
    let attachments = function.with_attachment(function.origin(op).attachments, Symbol::new(kind), text);
    function.set_attachments(op, attachments);
}

/// For each checked access and metadata kind: the existing scopes, and the indices of the pointer groups to add.
pub struct ScopeMetadata(Vec<(Op, &'static str, Vec<String>, Vec<usize>)>);

impl ScopeMetadata {
    pub fn new(analysis: &AnalysisContext, dependences: &Dependences) -> ScopeMetadata {
        let get_existing_scopes = |op, kind| {
            analysis
                .get_metadata(op, kind)
                .into_iter()
                .flat_map(|list| list.operands())
                .map(|node| node.text.to_owned())
                .collect()
        };
        let lists =
            dependences.runtime_checks.collect_alias_scopes().into_iter().flat_map(|entry| {
                [(entry.op, "!alias.scope", entry.scopes), (entry.op, "!noalias", entry.noalias_scopes)]
            });
        ScopeMetadata(lists.map(|(op, kind, groups)| (op, kind, get_existing_scopes(op, kind), groups)).collect())
    }

    /// Gives each pointer group a scope, and declares it at the start of `block`: it holds for one run of the loop.
    pub fn attach(self, function: &mut Function, block: Block, origin: OpMetadata) {
        let Some((last, first)) = self.0.iter().flat_map(|list| &list.3).max().zip(function.ops(block).next()) else {
            return;
        };
        let domain = add_node(function, []);
        let scopes: Vec<_> = (0..=*last).map(|_| add_node(function, [&*domain])).collect();
        scopes.iter().for_each(|scope| declare_scope(function, InsertionPoint::Before(first), scope, origin));
        for (op, kind, mut operands, groups) in self.0 {
            operands.extend(groups.into_iter().map(|group| scopes[group].clone()));
            set_metadata(function, op, kind, &format!("!{{{}}}", operands.join(", ")));
        }
    }
}

/// How many iterations the loop runs on average, if its latch has branch weights.
pub fn get_profiled_trip_count(analysis: &AnalysisContext, scalar_loop: &ScalarLoop) -> Option<u64> {
    let weights: Vec<_> = analysis
        .get_metadata(scalar_loop.latch(), PROFILE)?
        .operands()
        .filter_map(|node| node.as_integer())
        .map(|entry| u64::from(entry as u32))
        .collect();
    let backedge_index = scalar_loop.latches[0].index as usize;
    let (backedge_weight, exit_weight) =
        (*weights.get(backedge_index).filter(|_| weights.len() == 2)?, weights[1 - backedge_index]);
    (backedge_weight + exit_weight / 2).checked_div(exit_weight).map(|backedges| backedges + 1)
}

/// Sets the branch weights of `latch`, whose back edge is `backedge_index`, for `trip_count` iterations.
pub fn set_trip_count(function: &mut Function, latch: Op, backedge_index: u32, trip_count: u64) {
    let backedge_weight = trip_count.saturating_sub(1).min(i32::MAX as u64);
    let (first, second) = if backedge_index == 0 { (backedge_weight, 1) } else { (1, backedge_weight) };
    set_metadata(function, latch, PROFILE, &format!("!{{!\"branch_weights\", i32 {first}, i32 {second}}}"));
}
