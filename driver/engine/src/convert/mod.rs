//! The conversion driver: replaces each op that the target does not accept by the cheapest legal ops that rules reach.
//!
//! A lowering reads only its op's legality key and constants, so the chain of rules for a key is found once, into a template of
//! legal ops. Converting an op is then a copy of that template.

mod legality_key;
mod search;
mod signature;
mod types;

use std::sync::atomic::Ordering;

use hashbrown::HashMap;
use lanefold_ir::{Block, Diagnostic, Function, Op, Result, Symbol, TypeClasses, Value};
use lanefold_lang::{Environment, Legality, Library, Rule, RuleId, RuleIndex, RuleKind, TargetId};

pub use search::{
    ASSUMED_TRIP_COUNT, Alternative, Failure, LegalizationPath, SearchResult, get_nested_block_frequencies,
};

use crate::engine::select_rules;
use crate::greedy::Scope;
use crate::rewriter::{Rewriter, locate_error};
use crate::{Stats, greedy};
use legality_key::LegalityKey;

/// Converts functions to one target, and caches the result for each legality key.
pub struct Converter<'a> {
    library: &'a Library,
    environment: Environment,
    lowerings: RuleIndex<'a>,
    /// The rules that read context, which run greedily first.
    context_rules: RuleIndex<'a>,
    /// Those that also run on what lowering builds: the rules of a user's target, and the user's rules for ops with regions.
    selection_rules: RuleIndex<'a>,
    /// The lowerings of ops with regions or successors, which have no template and are applied in place.
    structure_rules: RuleIndex<'a>,
    /// By opcode, once known: the cost, if it is legal for every legality key.
    uniform_costs: Vec<Option<Option<f64>>>,
    legality_cache: HashMap<Box<[u32]>, Legality>,
    paths: HashMap<Box<[u32]>, SearchResult>,
    search: search::Search,
    /// The statistics of the paths that have been evicted.
    evicted_stats: Stats,
    key: LegalityKey,
}

/// The work that remains after one pass over a function.
#[derive(Default)]
struct PendingCleanup {
    /// Ops that may have lost their last use.
    maybe_dead: Vec<Op>,
    /// Ops that may now fold.
    maybe_folding: Vec<Op>,
    errors: Vec<Diagnostic>,
}

/// Whether a conversion to `target` with the rules of `sets` has `rule`.
pub(crate) fn is_conversion_rule(library: &Library, rule: &Rule, target: Option<TargetId>, sets: &[Symbol]) -> bool {
    match rule.kind {
        _ if rule.reach == lanefold_lang::Reach::Module => false,
        RuleKind::Target(default_target) => library.walk_base_targets(target).any(|id| id == default_target),
        RuleKind::Semantics => rule.is_lowered_meaning,
        kind => kind == RuleKind::General || sets.contains(&rule.set),
    }
}

impl<'a> Converter<'a> {
    /// A converter for the environment's target, with the general rules, the target's own and those of `sets`.
    pub fn new(library: &'a Library, environment: Environment, sets: &[Symbol]) -> Self {
        let rules = select_rules(library, |rule| is_conversion_rule(library, rule, environment.target, sets));
        Converter::with_rules(library, environment, rules)
    }

    /// A converter with the rules of `sets` alone.
    pub(crate) fn with_only(library: &'a Library, environment: Environment, sets: &[Symbol]) -> Self {
        Converter::with_rules(library, environment, select_rules(library, |rule| sets.contains(&rule.set)))
    }

    fn with_rules(library: &'a Library, environment: Environment, rules: Vec<RuleId>) -> Self {
        let (mut lowerings, context_rules): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|&id| library.rule(id).is_lowering);
        lowerings.sort_by_key(|&id| !library.rule(id).is_preferred);
        let has_regions = |rule: &Rule| {
            rule.members.iter().filter_map(|&member| rule.root(member)).any(|root| root.def().regions > 0)
        };
        let (structure_rules, context_rules): (Vec<_>, Vec<_>) = context_rules.into_iter().partition(|&id| {
            let rule = library.rule(id);
            rule.is_lowered_meaning || library.is_built_in(rule.location.file) && has_regions(rule)
        });
        let is_selection_rule = |rule: &Rule| {
            !library.is_built_in(rule.location.file) && (matches!(rule.kind, RuleKind::Target(_)) || has_regions(rule))
        };
        Converter {
            library,
            structure_rules: RuleIndex::new(library, structure_rules),
            selection_rules: RuleIndex::new(
                library,
                context_rules.iter().copied().filter(|&id| is_selection_rule(library.rule(id))),
            ),
            lowerings: RuleIndex::new(library, lowerings),
            context_rules: RuleIndex::new(library, context_rules),
            environment,
            uniform_costs: Vec::new(),
            legality_cache: HashMap::new(),
            paths: HashMap::new(),
            search: search::Search::default(),
            evicted_stats: Stats::default(),
            key: LegalityKey::default(),
        }
    }

    /// The layout, target and settings that it converts for.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn add_stats_to(&self, stats: &mut Stats) {
        stats.add(&self.evicted_stats, 1);
        self.paths.values().flatten().for_each(|path| stats.add(&path.stats, path.use_count.load(Ordering::Relaxed)));
    }

    /// Whether the target accepts `op`.
    #[inline]
    pub fn check_legality(&mut self, function: &mut Function, op: Op) -> Result<Legality> {
        let opcode = function.opcode(op);
        if let Some(Some(Some(cost))) = self.uniform_costs.get(opcode.index()) {
            return Ok(Legality::Legal(*cost));
        }
        self.check_keyed_legality(function, op)
    }

    fn check_keyed_legality(&mut self, function: &mut Function, op: Op) -> Result<Legality> {
        let opcode = function.opcode(op);
        self.key.set_op(function, op);
        if let Some(&legality) = self.legality_cache.get(self.key.words()) {
            return Ok(legality);
        }
        self.uniform_costs.resize(self.uniform_costs.len().max(opcode.index() + 1), None);
        self.uniform_costs[opcode.index()].get_or_insert_with(|| self.library.uniform_cost(&self.environment, opcode));
        let legality = self
            .library
            .check_legality(&self.environment, function, op)
            .map_err(|error| locate_error(error, function, op))?;
        self.legality_cache.insert(self.key.words().into(), legality);
        Ok(legality)
    }

    /// What `op` costs once it is legalized; `None` if it cannot be.
    pub fn get_legalized_cost(&mut self, function: &mut Function, op: Op) -> Result<Option<f64>> {
        Ok(match self.check_legality(function, op)? {
            Legality::Legal(cost) => Some(cost),
            Legality::Illegal(_) => self.find_path_for_current_key(function, op)?.ok().map(|path| path.cost),
        })
    }

    pub(crate) fn run(
        &mut self,
        rewriter: &mut Rewriter,
        function: &mut Function,
        is_partial: bool,
    ) -> Result<(), Vec<Diagnostic>> {
        greedy::run(rewriter, &self.context_rules, &self.environment, function, Scope::Function)
            .map_err(|error| vec![error])?;
        self.lower_and_select(rewriter, function, is_partial)
    }

    /// Alternates between lowering and the selection rules until those no longer match.
    pub(crate) fn lower_and_select(
        &mut self,
        rewriter: &mut Rewriter,
        function: &mut Function,
        is_partial: bool,
    ) -> Result<(), Vec<Diagnostic>> {
        // A selection rule may build an op that is lowered to its own pattern again.
        const MAX_SELECTION_ROUNDS: usize = 16;
        for round in (0..=MAX_SELECTION_ROUNDS).take(if self.selection_rules.is_empty() { 0 } else { usize::MAX }) {
            self.lower(rewriter, function, true)?;
            let revision = function.revision();
            if round < MAX_SELECTION_ROUNDS {
                greedy::run(rewriter, &self.selection_rules, &self.environment, function, Scope::Function)
                    .map_err(|error| vec![error])?;
            }
            if function.revision() == revision {
                break;
            }
        }
        self.lower(rewriter, function, is_partial)
    }

    pub(crate) fn lower(
        &mut self,
        rewriter: &mut Rewriter,
        function: &mut Function,
        is_partial: bool,
    ) -> Result<(), Vec<Diagnostic>> {
        let mut cleanup = PendingCleanup::default();
        let outcome = self.lower_all(rewriter, function, is_partial, &mut cleanup);
        cleanup.errors.extend(outcome.err());
        if cleanup.errors.is_empty() { Ok(()) } else { Err(cleanup.errors) }
    }

    fn lower_all(
        &mut self,
        rewriter: &mut Rewriter,
        function: &mut Function,
        is_partial: bool,
        cleanup: &mut PendingCleanup,
    ) -> Result<()> {
        // Converting types can make an operand constant, and so change what is legal.
        const MAX_ROUNDS: usize = 8;
        for round in 0..MAX_ROUNDS {
            let revision = function.revision();
            self.lower_ops(rewriter, function, self.collect_possibly_illegal_ops(function), is_partial, cleanup)?;
            if round > 0 && function.revision() == revision {
                break;
            }
            let has_changed =
                cleanup.errors.is_empty() && rewriter.may_rewrite() && self.convert_types(function, cleanup)?;
            function.erase_dead(&mut cleanup.maybe_dead);
            if !has_changed {
                break;
            }
        }
        Ok(())
    }

    /// Partially lowers the ops in `block`. The caller folds the resulting packs and unpacks.
    pub(crate) fn lower_block(&mut self, rewriter: &mut Rewriter, function: &mut Function, block: Block) -> Result<()> {
        let worklist = function.walk_block(block).into_iter().rev().collect();
        self.lower_ops(rewriter, function, worklist, true, &mut PendingCleanup::default())
    }

    /// Lowers each op of `worklist`, starting with the last.
    fn lower_ops(
        &mut self,
        rewriter: &mut Rewriter,
        function: &mut Function,
        mut worklist: Vec<Op>,
        is_partial: bool,
        cleanup: &mut PendingCleanup,
    ) -> Result<()> {
        while let Some(op) = worklist.pop().filter(|_| rewriter.may_rewrite()) {
            if function.block_of(op).is_none() {
                continue;
            }
            let Legality::Illegal(reason) = self.check_legality(function, op)? else { continue };
            if self.lower_in_place(rewriter, function, op, &mut worklist)? {
                continue;
            }
            match self.find_path_for_current_key(function, op)? {
                Ok(path) => self.apply(rewriter, &path, function, op, &mut worklist, cleanup)?,
                Err(failure) if !is_partial => cleanup.errors.push(self.report_failure(&failure, reason, function, op)),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Applies the first of `structure_rules` that matches `op`. Returns whether there is one.
    fn lower_in_place(
        &mut self,
        rewriter: &mut Rewriter,
        function: &mut Function,
        op: Op,
        worklist: &mut Vec<Op>,
    ) -> Result<bool> {
        for candidate in self.structure_rules.candidates(function, op) {
            let matched = self.library.try_match(&self.environment, function, op, candidate);
            if let Ok(matched) = matched.map_err(|error| locate_error(error, function, op))? {
                let op_bound = function.op_bound();
                rewriter.apply(&self.environment, function, op, matched)?;
                worklist.extend(function.live_ops_since(op_bound).rev());
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The ops that are not known to be legal for every legality key, last first.
    fn collect_possibly_illegal_ops(&self, function: &Function) -> Vec<Op> {
        let may_be_illegal =
            |&op: &Op| !matches!(self.uniform_costs.get(function.opcode(op).index()), Some(Some(Some(_))));
        let mut ops = Vec::new();
        if function.live_ops().any(|op| may_be_illegal(&op)) {
            function.visit(function.body(), &mut |op| {
                if may_be_illegal(&op) {
                    ops.push(op)
                }
            });
        }
        ops.reverse();
        ops
    }

    fn apply(
        &mut self,
        rewriter: &mut Rewriter,
        path: &LegalizationPath,
        function: &mut Function,
        op: Op,
        worklist: &mut Vec<Op>,
        cleanup: &mut PendingCleanup,
    ) -> Result<()> {
        let mut is_used = false;
        let inputs = function.collect_operands(op);
        for result in function.results(op) {
            is_used |= function.users(result).next().is_some();
            if function.ty(result).is(TypeClasses::OTHER | TypeClasses::INDEX) {
                cleanup.maybe_folding.extend(function.users(result));
            }
        }
        let values = if rewriter.observer.is_some() {
            let op_bound = function.op_bound();
            let matched = self
                .library
                .try_match(&self.environment, function, op, path.first_rule)
                .map_err(|error| locate_error(error, function, op))?;
            let matched = matched.map_err(|_| {
                Diagnostic::at(
                    function.span(op),
                    "a fact declared as `Reach::Shape` or `Reach::Constants` reads other ops",
                )
            })?;
            let values = rewriter.apply(&self.environment, function, op, matched)?;
            worklist.extend(function.live_ops_since(op_bound).rev());
            values
        } else {
            path.use_count.fetch_add(1, Ordering::Relaxed);
            let (op_bound, values) = (function.op_bound(), path.instantiate(function, op));
            if path.has_illegal_ops {
                worklist.extend(function.live_ops_since(op_bound).rev());
            }
            values
        };
        let is_unused = |&&input: &&Value| function.users(input).next().is_none();
        cleanup.maybe_dead.extend(inputs.iter().filter(is_unused).filter_map(|&input| function.defining_op(input)));
        // Ops that were already dead in the input are kept.
        if is_used && values.len() > 1 {
            cleanup.maybe_dead.extend(values.iter().filter_map(|&value| function.defining_op(value)));
        }
        Ok(())
    }

    fn report_failure(&self, failure: &Failure, reason: Option<Symbol>, function: &Function, op: Op) -> Diagnostic {
        let target = self.environment.target.map_or("", |target| self.library.target(target).name.as_str());
        let foreign_name = function.get_foreign_name(op);
        let name = foreign_name.unwrap_or(function.opcode(op).name());
        let error = Diagnostic::at(function.span(op), format!("cannot legalize `{name}` for the target `{target}`"));
        if let Some(name) = foreign_name {
            let hint = self.library.registry.find_dialect_hint(name);
            return error
                .with_note("it fits no declaration")
                .with_help(hint.unwrap_or("declare it and lower it with `--rules`, or keep it with `--partial`"));
        }
        let error = error
            .with_note(format!("the target does not accept `{}`", function.describe(op)))
            .with_note(failure.describe(self.library));
        match reason.or(failure.reason()) {
            Some(reason) => error.with_help(reason.as_str()),
            None => error.with_help("add a rule that lowers it with `--rules`, or keep it with `--partial`"),
        }
    }
}
