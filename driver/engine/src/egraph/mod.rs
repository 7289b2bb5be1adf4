//! The e-graph driver: runs equality saturation on a function's pure ops, and extracts the cheapest program.
//!
//! All other ops remain in place as a side-effect skeleton. Unidirectional rules run greedily before and after.

mod equalities;
mod explanation;
mod extract;
mod graph;
mod placement;
mod regroup;
mod saturate;
mod search;
mod snapshot;
mod template;
mod window;
mod write;

use std::cell::RefCell;

use lanefold_ir::{Function, Op, Result, Traits};
use lanefold_lang::{Environment, Legality, Library, RuleId, RuleIndex};

pub use explanation::{Explanation, RewriteStep};
pub use saturate::StopReason;
pub use window::EClass;

use crate::rewriter::Rewriter;
use crate::{Converter, Stats, greedy};
use equalities::Equalities;
use placement::{PlacementInfo, get_loop_weight};
use saturate::Limits;
use template::TemplateCache;
use window::Window;

/// The maximum number of ops in one e-graph. A longer function is split into windows, so that time grows linearly.
const MAX_WINDOW_OPS: usize = 500;
/// The penalty for an illegal op on top of its lowering's cost, which breaks ties in favour of legal ops; and the cost
/// of an op with no lowering.
const LOWERING_COST: f64 = 0.01;
const UNLEGALIZABLE_COST: f64 = 1e6;

/// The rules of one stage, as the e-graph driver applies them.
pub struct Rules<'a> {
    /// The rule lists of the greedy driver, in order.
    greedy: Vec<RuleIndex<'a>>,
    /// The same lists, without the rules that run in the e-graph.
    one_way: Vec<RuleIndex<'a>>,
    equalities: Equalities,
    templates: RefCell<TemplateCache>,
    environment: Environment,
    /// The environment for rules in the e-graph, where use counts are unavailable.
    egraph_environment: Environment,
    limits: Limits,
}

impl<'a> Rules<'a> {
    pub fn new(library: &'a Library, environment: Environment, lists: &[Vec<RuleId>], two_way: Vec<RuleId>) -> Self {
        let get_setting =
            |name| environment.setting(library, name).and_then(|value| value.to_integer().ok()).unwrap_or(0);
        let one_way = |list: &Vec<RuleId>| {
            RuleIndex::with_roots(library, list.clone(), |id, root| !library.is_equality(id, root))
        };
        Rules {
            greedy: lists.iter().map(|list| RuleIndex::new(library, list.clone())).collect(),
            one_way: lists.iter().map(one_way).collect(),
            equalities: Equalities::new(library, two_way),
            templates: RefCell::new(TemplateCache::new()),
            limits: Limits { nodes_per_op: get_setting("egraph_nodes"), rounds: get_setting("egraph_rounds") },
            egraph_environment: environment.clone().without_use_counts(),
            environment,
        }
    }
}

/// The cost model of a target. Without a target, each op costs 1.
pub struct Costs<'c, 'a>(pub Option<&'c mut Converter<'a>>);

impl Costs<'_, '_> {
    fn get_op_cost(&mut self, function: &mut Function, op: Op) -> Result<f64> {
        let Some(converter) = &mut self.0 else { return Ok(1.0) };
        Ok(match converter.check_legality(function, op)? {
            Legality::Legal(cost) => cost,
            Legality::Illegal(_) => {
                converter.get_legalized_cost(function, op)?.map_or(UNLEGALIZABLE_COST, |cost| cost + LOWERING_COST)
            }
        })
    }

    /// Returns the total cost of the rewritable ops of `function`, weighted by loop depth.
    pub fn of_function(&mut self, function: &mut Function) -> Result<f64> {
        let (placement, mut total_cost) = (PlacementInfo::new(function), 0.0);
        for op in function.walk(function.body()) {
            if let Some(block) =
                function.block_of(op).filter(|_| !function.opcode(op).is(Traits::OPAQUE | Traits::TERMINATOR))
            {
                total_cost +=
                    self.get_op_cost(function, op)? * get_loop_weight(placement.get_loop_depth(function, block));
            }
        }
        Ok(total_cost)
    }
}

#[derive(Clone, Copy)]
enum Phase {
    Greedy,
    OneWay,
    Explore,
}

struct Driver<'d, 'c, 'a> {
    rules: &'d Rules<'a>,
    costs: Costs<'c, 'a>,
}

/// A copy of the function after some phases.
#[derive(Clone)]
struct Candidate {
    phases: Vec<Phase>,
    function: Function,
    stats: Stats,
    cost: f64,
}

/// Rewrites `function`. The greedy driver's result is one of the candidates, and is preferred at equal cost.
pub fn run<'a>(
    rewriter: &mut Rewriter,
    rules: &Rules<'a>,
    costs: Costs<'_, 'a>,
    function: &mut Function,
) -> Result<()> {
    let (library, mut driver) = (rewriter.library, Driver { rules, costs });
    let new_candidate =
        || Candidate { phases: Vec::new(), function: function.clone(), stats: Stats::default(), cost: 0.0 };
    let greedy = driver.run_phases(library, new_candidate(), &[Phase::Greedy])?;
    let mut explored = driver.run_phases(library, new_candidate(), &[Phase::OneWay, Phase::Explore, Phase::OneWay])?;
    if greedy.cost < explored.cost {
        explored = driver.run_phases(library, greedy.clone(), &[Phase::Explore, Phase::OneWay])?;
    }
    let is_better = explored.cost < greedy.cost - extract::COST_EPSILON;
    // The saturation statistics count even if the greedy result is selected.
    rewriter.stats.add(&explored.stats.get_egraph_stats(), u64::from(!is_better));
    let best = if is_better { explored } else { greedy };
    if rewriter.observer.is_some() {
        return best.phases.iter().try_for_each(|&phase| driver.run_phase(rewriter, function, phase));
    }
    rewriter.stats.add(&best.stats, 1);
    *function = best.function;
    Ok(())
}

impl Driver<'_, '_, '_> {
    fn run_phases(&mut self, library: &Library, mut candidate: Candidate, phases: &[Phase]) -> Result<Candidate> {
        let mut rewriter = Rewriter { library, stats: &mut candidate.stats, observer: None };
        phases.iter().try_for_each(|&phase| self.run_phase(&mut rewriter, &mut candidate.function, phase))?;
        candidate.phases.extend(phases);
        candidate.cost = self.costs.of_function(&mut candidate.function)?;
        Ok(candidate)
    }

    fn run_phase(&mut self, rewriter: &mut Rewriter, function: &mut Function, phase: Phase) -> Result<()> {
        let lists = match phase {
            Phase::Greedy => &self.rules.greedy,
            Phase::OneWay => &self.rules.one_way,
            Phase::Explore => return self.explore(rewriter, function),
        };
        lists.iter().try_for_each(|list| {
            greedy::run(rewriter, list, &self.rules.environment, function, greedy::Scope::Function)
        })
    }

    fn explore(&mut self, rewriter: &mut Rewriter, function: &mut Function) -> Result<()> {
        let (placement, rules) = (PlacementInfo::new(function), self.rules);
        let terms = placement.order_terms(function);
        for ops in terms.lists.iter().flat_map(|list| list.chunks(MAX_WINDOW_OPS)) {
            if !rewriter.may_rewrite()
                || ops.iter().all(|&op| rules.equalities.find_by_root(function.opcode(op)).is_empty())
            {
                continue;
            }
            let (analysis, span) =
                (graph::EClassAnalysis::new(rewriter.library, &rules.egraph_environment), function.span(ops[0]));
            let is_explained = rewriter.observer.as_ref().is_some_and(|observer| observer.wants_chains());
            let mut window = Window::new(analysis, function, &placement, ops, is_explained);
            window.saturate(rules, &mut self.costs, rewriter.stats).map_err(|error| error.or_at(span))?;
            if let Some(observer) = rewriter.observer.as_mut().filter(|observer| observer.wants_egraphs()) {
                observer.saturated(&window.classes(function));
            }
            let explanations = window.write_back(function, &placement, &terms, &mut self.costs)?;
            rewriter
                .observer
                .iter_mut()
                .for_each(|observer| explanations.iter().for_each(|explanation| observer.equated(explanation)));
        }
        Ok(())
    }
}
