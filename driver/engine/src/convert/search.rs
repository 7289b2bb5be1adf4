//! Finding the cheapest chain of rules from an illegal op to legal ops.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use lanefold_builtin::ops;
use lanefold_ir::{
    Block, Diagnostic, Function, InsertionPoint, Op, OpMetadata, Result, Symbol, Template, Traits, Values,
};
use lanefold_lang::{Candidate, EvalError, Legality, Library, Match, RuleId};
use smallvec::SmallVec;

use super::{Converter, legality_key};
use crate::rewriter::erase_dead_new_ops;
use crate::{Stats, builtin_passes};

/// The longest chain of rules from an op to legal ones.
const MAX_CHAIN_LENGTH: usize = 48;
/// The maximum number of lanes of an op that is lowered.
const MAX_LOWERED_LANES: u32 = 1 << 16;
/// The maximum number of legality keys that the search from one op may visit.
const MAX_SEARCHED_KEYS: usize = 200_000;
/// The maximum number of ops, with their operands, in the lowering of one op.
const MAX_TEMPLATE_SIZE: usize = 2_000_000;
/// The number of ops in the cached templates at which the cache is cleared.
const MAX_CACHED_OPS: usize = 200_000;
/// The trip count that cost estimates assume for a loop.
pub const ASSUMED_TRIP_COUNT: f64 = 8.0;

/// The blocks in the regions of `op`, each with its estimated execution count per execution of `op`.
pub fn get_nested_block_frequencies(function: &Function, op: Op) -> SmallVec<(Block, f64), 2> {
    if function.regions(op).len() == 0 {
        return SmallVec::new();
    }
    let frequencies = match function.descriptor(op).attr("likely").and_then(|percent| percent.int()) {
        Some(percent) => [percent, 100 - percent].map(|percent| percent as f64 / 100.0),
        None if function.opcode(op).is(Traits::CONDITIONAL) => [1.0; 2],
        None => [ASSUMED_TRIP_COUNT; 2],
    };
    function.regions(op).flat_map(|region| function.blocks(region)).zip(frequencies).collect()
}

/// A chain of rules from the ops of one legality key to legal ops.
pub struct LegalizationPath {
    /// The rule that it starts with.
    pub first_rule: Candidate,
    /// The expected cost of the legal ops.
    pub cost: f64,
    /// The statistics of one use.
    pub stats: Stats,
    /// The legal ops, as a function of the operands that are not constant.
    pub template: Function,
    /// Whether the template has ops with regions that remain to be lowered in place.
    pub(super) has_illegal_ops: bool,
    /// The compact form of `template`, created on first use.
    compiled: OnceLock<Template>,
    pub(super) use_count: AtomicU64,
}

impl LegalizationPath {
    /// Replaces `op` by a copy of the template, and returns the values that replace its results.
    pub(super) fn instantiate(&self, function: &mut Function, op: Op) -> Values {
        let (origin, mut arguments, mut last_attachments) = (function.origin(op), Values::new(), None);
        function
            .operands(op)
            .filter(|&operand| legality_key::get_known_constant(operand).is_none())
            .for_each(|operand| arguments.push(operand));
        // Each copy inherits those attachments of `op` whose keys the op of the template has.
        let map_origin = |function: &mut Function, OpMetadata { attachments: keys, .. }| {
            let attachments = match last_attachments {
                _ if keys.is_empty() => keys,
                Some((last_keys, attachments)) if last_keys == keys => attachments,
                _ => {
                    let is_inherited = |key| self.template.attachments(keys).iter().any(|entry| entry.0 == key);
                    last_attachments.insert((keys, function.filter_attachments(origin.attachments, is_inherited))).1
                }
            };
            OpMetadata { attachments, ..origin }
        };
        let compiled = self.compiled.get_or_init(|| Template::new(&self.template, self.template.entry(), 0));
        let values = compiled.instantiate(function, InsertionPoint::Before(op), &arguments, map_origin);
        function.replace_op(op, &values);
        values
    }
}

#[derive(Clone, Debug)]
enum FailureCause {
    /// No rule matches the op.
    NoRule(String),
    /// The op is one that is being lowered already.
    Cycle(String),
    TooLarge,
    TooManyLanes,
}

/// Why rules lead to no legal ops.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The rules that lead to the cause, in order.
    rule_chain: Vec<RuleId>,
    cause: FailureCause,
    reason: Option<Symbol>,
}

impl Failure {
    fn new(cause: FailureCause) -> Failure {
        Failure { rule_chain: Vec::new(), cause, reason: None }
    }

    /// Formats the reason as a sentence.
    pub fn describe(&self, library: &Library) -> String {
        let names: Vec<_> = self.rule_chain.iter().map(|&rule| format!("`{}`", library.rule(rule).name)).collect();
        let chain = names.join(", then ");
        match &self.cause {
            FailureCause::NoRule(..) if self.rule_chain.is_empty() => "no rule lowers it".into(),
            FailureCause::NoRule(op) => format!("{chain} leads to `{op}`, which is not legal and which no rule lowers"),
            FailureCause::Cycle(op) => format!("{chain} leads back to `{op}`"),
            FailureCause::TooManyLanes => format!("only ops of at most {MAX_LOWERED_LANES} lanes are lowered"),
            FailureCause::TooLarge => format!("{chain} would build too many ops: the vector has too many lanes"),
        }
    }

    /// The target's reason for rejecting an op on the path, if it gives one.
    pub fn reason(&self) -> Option<Symbol> {
        self.reason
    }

    /// A lower rank gives a more useful diagnostic.
    fn get_rank(&self) -> (bool, bool, usize) {
        (self.reason().is_none(), matches!(self.cause, FailureCause::Cycle(_)), self.rule_chain.len())
    }
}

/// The cheapest path from an illegal op to legal ops, or why there is none.
pub type SearchResult = Result<Arc<LegalizationPath>, Arc<Failure>>;

/// A lowering that matches an illegal op, and its cheapest path.
pub struct Alternative {
    /// The rule.
    pub rule: RuleId,
    /// The cheapest path on from there.
    pub outcome: Result<LegalizationPath, Failure>,
}

/// The state of the search from one op.
#[derive(Default)]
pub struct Search {
    /// The keys that are being searched, outermost first, each with the rule that is being tried.
    stack: Vec<(Box<[u32]>, Option<RuleId>)>,
    /// The depth of the outermost key on `stack` that the current search has reached again.
    min_cycle_depth: Option<usize>,
    visited: usize,
    cached_op_count: usize,
}

impl Converter<'_> {
    /// The cheapest path from the illegal op `op` to legal ops.
    pub fn find_path(&mut self, function: &Function, op: Op) -> Result<SearchResult> {
        self.key.set_op(function, op);
        self.find_path_for_current_key(function, op)
    }

    /// The same, for the op that `check_legality` has just rejected, whose key is still in `self.key`.
    #[inline]
    pub(super) fn find_path_for_current_key(&mut self, function: &Function, op: Op) -> Result<SearchResult> {
        self.key.add_constants_and_metadata(function, op);
        match self.paths.get(self.key.words()) {
            Some(cached) => Ok(cached.clone()),
            None => self.search_path(function, op),
        }
    }

    fn search_path(&mut self, function: &Function, op: Op) -> Result<SearchResult> {
        let key: Box<[u32]> = self.key.words().into();
        let depth = self.search.stack.len();
        if let Some(cycle_depth) = self.search.stack.iter().position(|(stack, _)| *stack == key) {
            self.search.min_cycle_depth =
                Some(self.search.min_cycle_depth.map_or(cycle_depth, |min_depth| min_depth.min(cycle_depth)));
            return Ok(Err(Arc::new(Failure::new(FailureCause::Cycle(function.describe(op))))));
        }
        let values = function.operands(op).chain(function.results(op));
        if values.filter_map(|value| function.ty(value).lanes()).any(|lanes| lanes.min > MAX_LOWERED_LANES) {
            return Ok(Err(Arc::new(Failure::new(FailureCause::TooManyLanes))));
        }
        if depth == 0 {
            self.begin_search();
        }
        self.search.visited += 1;
        if depth == MAX_CHAIN_LENGTH || self.search.visited > MAX_SEARCHED_KEYS {
            return Err(self.report_nontermination(function, op));
        }
        self.search.stack.push((key.clone(), None));
        let outer_cycle_depth = self.search.min_cycle_depth.take();
        let alternatives = self.try_lowerings(function, op, false);
        self.search.stack.pop();
        let best = self.select_cheapest(alternatives?, function, op)?;
        // A result that depends on the contents of `stack` cannot be cached.
        let cycle = self.search.min_cycle_depth.filter(|&cycle_depth| cycle_depth < depth);
        if cycle.is_none() {
            self.search.cached_op_count += best.as_ref().map_or(1, |path| path.template.op_bound());
            self.paths.insert(key, best.clone());
        }
        self.search.min_cycle_depth = cycle.into_iter().chain(outer_cycle_depth).min();
        Ok(best)
    }

    fn begin_search(&mut self) {
        self.search.visited = 0;
        if self.search.cached_op_count > MAX_CACHED_OPS {
            let mut evicted_stats = Stats::default();
            self.add_stats_to(&mut evicted_stats);
            (self.evicted_stats, self.search.cached_op_count) = (evicted_stats, 0);
            self.paths.clear();
        }
    }

    fn report_nontermination(&self, function: &Function, op: Op) -> Diagnostic {
        let mut rules: Vec<_> = self.search.stack.iter().filter_map(|&(_, rule)| rule).collect();
        rules.sort();
        rules.dedup();
        let names = lanefold_ir::text::commas(rules.iter().map(|&rule| format!("`{}`", self.library.rule(rule).name)));
        Diagnostic::at(
            function.span(op),
            format!("lowering this op does not terminate: {names} keep building ops with new types or attributes"),
        )
    }

    fn select_cheapest(&mut self, alternatives: Vec<Alternative>, function: &Function, op: Op) -> Result<SearchResult> {
        let matched_rules: Vec<_> = alternatives.iter().map(|alternative| alternative.rule).collect();
        let (paths, failures): (Vec<_>, Vec<_>) =
            alternatives.into_iter().map(|alternative| alternative.outcome).partition(Result::is_ok);
        let rank = |path: &LegalizationPath| (!self.library.rule(path.first_rule.rule).is_preferred, path.cost);
        if let Some(mut best) =
            paths.into_iter().flatten().reduce(|best, next| if rank(&next) < rank(&best) { next } else { best })
        {
            for rule in matched_rules.into_iter().filter(|&rule| {
                rule != best.first_rule.rule && !self.library.is_built_in(self.library.rule(rule).location.file)
            }) {
                best.stats.rules.entry(rule).or_default().passed_over += 1;
            }
            return Ok(Ok(Arc::new(best)));
        }
        let failure = failures.into_iter().filter_map(Result::err).min_by_key(Failure::get_rank);
        let mut failure = failure.unwrap_or_else(|| Failure::new(FailureCause::NoRule(function.describe(op))));
        let (mut stub, root) = legality_key::create_stub_function(function, op, ops().ret);
        if let Legality::Illegal(Some(reason)) = self.check_legality(&mut stub, root)? {
            failure.reason = Some(reason);
        }
        Ok(Err(Arc::new(failure)))
    }

    /// Every lowering that matches `op`, and where it leads.
    pub fn collect_alternatives(&mut self, function: &Function, op: Op) -> Result<Vec<Alternative>> {
        self.begin_search();
        self.key.set_op(function, op);
        self.key.add_constants_and_metadata(function, op);
        self.search.stack.push((self.key.words().into(), None));
        let alternatives = self.try_lowerings(function, op, true);
        self.search.stack.pop();
        self.search.min_cycle_depth = None;
        alternatives
    }

    /// Tries the lowerings that match `op`: all of them if `is_exhaustive`, and otherwise up to a preferred one that works.
    fn try_lowerings(&mut self, function: &Function, op: Op, is_exhaustive: bool) -> Result<Vec<Alternative>> {
        let (mut stub, root) = legality_key::create_stub_function(function, op, ops().ret);
        let mut alternatives: Vec<Alternative> = Vec::new();
        for candidate in self.lowerings.candidates(&stub, root) {
            if alternatives.last().is_some_and(|last| last.rule == candidate.rule) {
                continue;
            }
            let too_large = Failure::new(FailureCause::TooLarge);
            self.search.stack.last_mut().into_iter().for_each(|(_, rule)| *rule = Some(candidate.rule));
            let mut outcome = match self.library.try_match(&self.environment, &mut stub, root, candidate) {
                Ok(Ok(matched)) => self
                    .build_path(stub.clone(), root, candidate, matched)?
                    .map_err(|failure| failure.unwrap_or(too_large)),
                Ok(Err(_)) => continue,
                Err(EvalError::LimitExceeded) => Err(too_large),
                Err(error) => return Err(error.into()),
            };
            outcome.as_mut().err().into_iter().for_each(|failure| failure.rule_chain.insert(0, candidate.rule));
            let is_final = outcome.is_ok() && self.library.rule(candidate.rule).is_preferred && !is_exhaustive;
            alternatives.push(Alternative { rule: candidate.rule, outcome });
            if is_final {
                break;
            }
        }
        Ok(alternatives)
    }

    /// Applies a rule to a stub function and lowers what it builds. A failure of `None` is a template that grew too large.
    fn build_path(
        &mut self,
        mut template: Function,
        root: Op,
        first_rule: Candidate,
        matched: Match,
    ) -> Result<Result<LegalizationPath, Option<Failure>>> {
        let (op_bound, mut stats) = (template.op_bound(), Stats::default());
        match self.library.build(&self.environment, &mut template, matched) {
            Ok(values) => template.replace_op(root, &values),
            Err(EvalError::LimitExceeded) => return Ok(Err(None)),
            Err(error) => return Err(error.into()),
        }
        erase_dead_new_ops(&mut template, op_bound, &[]);
        stats.fired(first_rule.rule, template.live_ops_since(op_bound).count());
        for op in template.walk(template.body()) {
            if template.opcode(op) == ops().ret
                || builtin_passes::try_fold(&mut template, op)
                || template.regions(op).len() > 0 && self.selection_rules.may_match(&template, op)
                || self.structure_rules.may_match(&template, op)
                || matches!(self.check_legality(&mut template, op)?, Legality::Legal(_))
            {
                continue;
            }
            match self.find_path_for_current_key(&template, op)? {
                Ok(path) if template.size() + path.template.size() > MAX_TEMPLATE_SIZE => return Ok(Err(None)),
                Ok(path) => {
                    let op_bound = template.op_bound();
                    path.instantiate(&mut template, op);
                    template
                        .live_ops_since(op_bound)
                        .collect::<Vec<_>>()
                        .into_iter()
                        .for_each(|new| _ = self.cancel_unpack(&mut template, new));
                    stats.add(&path.stats, 1);
                }
                Err(failure) => return Ok(Err(Some(Failure::clone(&failure)))),
            }
        }
        template.erase_dead(&mut template.walk(template.body()));
        let entry = template.entry();
        let cost = self.compute_block_cost(&mut template, entry)?;
        let has_illegal_ops = template.live_ops().any(|op| self.structure_rules.may_match(&template, op));
        Ok(Ok(LegalizationPath {
            first_rule,
            cost,
            stats,
            has_illegal_ops,
            template,
            compiled: OnceLock::new(),
            use_count: AtomicU64::new(0),
        }))
    }

    /// The expected cost of running `block` once.
    fn compute_block_cost(&mut self, function: &mut Function, block: Block) -> Result<f64> {
        let mut total = 0.0;
        for op in function.ops(block).filter(|&op| !function.opcode(op).is(Traits::TERMINATOR)).collect::<Vec<_>>() {
            total += if let Legality::Legal(cost) = self.check_legality(function, op)? { cost } else { 1.0 };
            for (inner, frequency) in get_nested_block_frequencies(function, op) {
                total += frequency * self.compute_block_cost(function, inner)?;
            }
        }
        Ok(total)
    }
}
