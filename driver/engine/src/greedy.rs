//! The greedy driver: applies rules from a worklist until none matches.

use std::cell::OnceCell;

use lanefold_ir::text::commas;
use lanefold_ir::{Block, Diagnostic, Dominance, Function, Op, Result, Value};
use lanefold_lang::{Environment, GuardCache, Library, Match, Reach, RuleId, RuleIndex};

use crate::rewriter::{Rewriter, locate_error};

/// An op may descend from this many rewrites, plus two for each op of the function.
const BASE_GENERATIONS: usize = 1000;
/// A function may take this many rewrites for each of its ops, and for a thousand more.
const REWRITES_PER_OP: usize = 200;

/// A run may build this many ops, and [`NEW_OPS_PER_OP`] more for each that it starts with.
const BASE_NEW_OPS: usize = 4_000_000;
const NEW_OPS_PER_OP: usize = 1000;

/// One rewrite: its rule, the rewrite that built the replaced op, and the length of that chain.
struct RewriteRecord {
    rule: RuleId,
    parent: Option<u32>,
    generation: usize,
}

#[derive(Clone, Copy, Default)]
struct OpState {
    is_queued: bool,
    /// The index of the rewrite that built the op.
    creator: Option<u32>,
    /// One more than the number of edits when no rule last matched the op; 0 if that has not happened.
    mismatch_epoch: u32,
}

struct Worklist<'r> {
    rules: &'r RuleIndex<'r>,
    stack: Vec<Op>,
    /// By op index minus `first_op_index`. Older ops are not rewritten.
    states: Vec<OpState>,
    first_op_index: usize,
}

impl Worklist<'_> {
    #[inline]
    fn get_state(&mut self, op: Op) -> &mut OpState {
        let index = op.as_u32() as usize - self.first_op_index;
        if index >= self.states.len() {
            self.states.resize(index + 32, OpState::default());
        }
        &mut self.states[index]
    }

    /// Queues `op`, unless no rule has its opcode as the root.
    #[inline]
    fn push(&mut self, function: &Function, op: Op) {
        if op.as_u32() as usize >= self.first_op_index && self.rules.may_match(function, op) {
            self.push_root(op);
        }
    }

    #[inline]
    fn push_root(&mut self, op: Op) {
        if !std::mem::replace(&mut self.get_state(op).is_queued, true) {
            self.stack.push(op);
        }
    }

    fn pop(&mut self) -> Option<Op> {
        let op = self.stack.pop()?;
        self.get_state(op).is_queued = false;
        Some(op)
    }

    /// Queues the roots of the patterns that could reach `op` within `depth` ops.
    fn push_with_users(&mut self, function: &Function, op: Op, depth: usize) {
        self.push(function, op);
        if depth > 1 {
            for result in function.results(op) {
                function.users(result).for_each(|user| self.push_with_users(function, user, depth - 1));
            }
        }
    }

    /// For `values` that have lost a use: erases the dead ones, and queues the only user of a value that now has one use.
    fn release_values(&mut self, function: &mut Function, values: &mut Vec<Value>) {
        while let Some(value) = values.pop() {
            let Some(op) = function.defining_op(value).filter(|&op| function.block_of(op).is_some()) else { continue };
            if function.is_dead(op) {
                values.extend(function.operands(op));
                function.erase(op);
            } else if let Some(user) = function.users(value).next().filter(|_| function.users(value).nth(1).is_none()) {
                self.push_with_users(function, user, self.rules.depth.saturating_sub(1));
            }
        }
    }

    /// Queues the ops built since `op_bound` by the rewrite `creator`, and their older users.
    fn push_new_ops(&mut self, function: &Function, op_bound: usize, creator: u32) {
        // An edit such as `replace` also gives new operands to ops that did not use the root.
        for op in function.live_ops_since(op_bound).rev() {
            for result in function.results(op) {
                for user in function.users(result).filter(|user| (user.as_u32() as usize) < op_bound) {
                    self.push(function, user);
                }
            }
        }
        for op in function.live_ops_since(op_bound).rev() {
            self.get_state(op).creator = Some(creator);
            self.push(function, op);
        }
    }
}

/// What one run rewrites.
#[derive(Clone, Copy)]
pub enum Scope {
    Function,
    /// A block whose ops are newer than all others.
    Block(Block),
    /// A function into which rules may copy the others, which have `op_count` ops.
    Module {
        op_count: usize,
    },
}

/// Applies `rules` until none matches.
pub fn run(
    rewriter: &mut Rewriter,
    rules: &RuleIndex,
    environment: &Environment,
    function: &mut Function,
    scope: Scope,
) -> Result<()> {
    let (scope, mut op_count) = match scope {
        Scope::Function => (None, 0),
        Scope::Block(block) => (Some(block), 0),
        Scope::Module { op_count } => (None, op_count),
    };
    // Most functions have nothing to rewrite, and a scan in storage order is cheaper than a walk.
    if rules.is_empty() || scope.is_none() && !function.live_ops().any(|op| rules.may_match(function, op)) {
        return Ok(());
    }
    let (mut roots, mut first_op_index) = (Vec::new(), u32::MAX);
    visit_scope(function, scope, |op| {
        (op_count, first_op_index) = (op_count + 1, first_op_index.min(op.as_u32()));
        if rules.may_match(function, op) {
            roots.reserve(32);
            roots.push(op);
        }
    });
    if roots.is_empty() {
        return Ok(());
    }
    let (max_generation, max_rewrites) = (BASE_GENERATIONS + 2 * op_count, REWRITES_PER_OP * (op_count + 1000));
    let max_op_bound = function.op_bound() + BASE_NEW_OPS + NEW_OPS_PER_OP * op_count;
    let (first_op_index, dominance) = (scope.map_or(0, |_| first_op_index as usize), OnceCell::new());
    let mut worklist =
        Worklist { rules, stack: Vec::with_capacity(2 * roots.len()), states: Vec::new(), first_op_index };
    let (mut history, mut operands, mut users) = (Vec::<RewriteRecord>::new(), Vec::new(), Vec::new());
    let (dominance, mut epoch) = (scope.is_none().then_some(&dominance), 1);
    loop {
        let initial_epoch = epoch;
        while let Some(op) = roots.pop() {
            worklist.push_root(op);
        }
        while let Some(op) = worklist.pop().filter(|_| rewriter.may_rewrite()) {
            let state = worklist.get_state(op);
            // A match cannot succeed unless the function has changed since it failed.
            if std::mem::replace(&mut state.mismatch_epoch, epoch) == epoch {
                continue;
            }
            let Some(matched) = find_match(rewriter.library, rules, environment, dominance, function, op)? else {
                continue;
            };
            let generation = state.creator.map_or(0, |parent| history[parent as usize].generation + 1);
            history.push(RewriteRecord { rule: matched.rule, parent: state.creator, generation });
            if generation > max_generation || history.len() > max_rewrites || function.op_bound() > max_op_bound {
                return Err(report_rewrite_cycle(rewriter.library, &history, function, op));
            }
            let op_bound = function.op_bound();
            operands.extend(function.inputs(op));
            users.extend(rules.matches_contents.then(|| function.parent(op)).flatten());
            function.results(op).for_each(|result| users.extend(function.users(result)));
            rewriter.apply(environment, function, op, matched)?;
            epoch += 1;
            worklist.release_values(function, &mut operands);
            users.drain(..).for_each(|user| worklist.push_with_users(function, user, rules.depth));
            worklist.push_new_ops(function, op_bound, history.len() as u32 - 1);
        }
        if rules.reach < Reach::Function || epoch == initial_epoch || !rewriter.may_rewrite() {
            return Ok(());
        }
        // Such rules also edit ops other than their roots, and dead ops would distort their analyses.
        let (mut dead_ops, revision) = (Vec::new(), function.revision());
        visit_scope(function, scope, |op| {
            if rules.may_match(function, op) {
                roots.push(op);
            }
            if function.is_dead(op) {
                dead_ops.push(op);
            }
        });
        function.erase_dead(&mut dead_ops);
        epoch += u32::from(function.revision() != revision);
    }
}

#[inline(always)]
fn visit_scope(function: &Function, scope: Option<Block>, mut visitor: impl FnMut(Op)) {
    match scope {
        Some(block) => function.visit_block(block, &mut visitor),
        None => function.visit(function.body(), &mut visitor),
    }
}

fn find_match(
    library: &Library,
    rules: &RuleIndex,
    environment: &Environment,
    dominance: Option<&OnceCell<Dominance>>,
    function: &mut Function,
    op: Op,
) -> Result<Option<Match>> {
    let Some(block) = function.block_of(op) else { return Ok(None) };
    let is_reachable = |function: &Function| {
        dominance.is_none_or(|dominance| {
            let top_block = function.top_block(block);
            top_block == function.entry() || dominance.get_or_init(|| Dominance::new(function)).is_reachable(top_block)
        })
    };
    let mut guard_cache = GuardCache::default();
    for &candidate in rules.candidates(function, op).iter() {
        // An unreachable op may use its own result, so a nested pattern could match it indefinitely.
        if (is_reachable(function) || library.rule(candidate.rule).depth() == 1)
            && !library.is_rejected_by_guard(environment, function, op, candidate)
            && let Ok(matched) = library
                .try_match_cached(environment, function, op, candidate, &mut guard_cache)
                .map_err(|error| locate_error(error, function, op))?
        {
            return Ok(Some(matched));
        }
    }
    Ok(None)
}

/// The error that the rules in the chain of the last rewrite do not terminate.
fn report_rewrite_cycle(library: &Library, history: &[RewriteRecord], function: &Function, op: Op) -> Diagnostic {
    const MAX_INSPECTED_REWRITES: usize = 200;
    let chain = std::iter::successors(history.last(), |record| record.parent.map(|parent| &history[parent as usize]));
    let mut rules: Vec<RuleId> = chain.take(MAX_INSPECTED_REWRITES).map(|record| record.rule).collect();
    rules.sort();
    rules.dedup();
    let names = commas(rules.iter().map(|&rule| format!("`{}`", library.rule(rule).name)));
    let error = Diagnostic::at(function.span(op), format!("rewriting this op does not terminate: cycle of {names}"));
    let add_location = |error: Diagnostic, &rule: &RuleId| {
        error.with_note(format!("`{}` is at {}", library.rule(rule).name, library.locate(library.rule(rule).location)))
    };
    rules.iter().fold(error, add_location).with_help(
        "guard one of them so that it does not match what the cycle builds, or move it to a rule set of its own",
    )
}
