//! The decision procedure for a [`Problem`]: simplification, decision diagrams, case splits, and then the SMT solver.

use fastrand::Rng;
use hashbrown::HashSet;
use lanefold_ir::semantics::{ChoiceKind, Operator, Term};

use super::arithmetic::{expose_identities, is_expensive, order_operands, remove_signed_division};
use super::bdd::{Bdd, BddManager};
use super::blast::Blaster;
use super::context::Context;
use super::problem::Component;
use super::simplify::Simplifier;
use super::smt::{Answer, Query, Solver};
use super::terms::{Substitution, VariableKind, collect_leaves, split_conjunction, split_disjunction, visit_subterms};
use super::{MemoryFunction, Model, Problem, work};

/// The range of the step limit of the decision diagram for one goal.
const MIN_BDD_STEPS: u64 = 150_000;
const MAX_BDD_STEPS: u64 = 3_000_000;
/// The width up to which decision diagrams interpret all integer arithmetic.
const MAX_EXACT_WIDTH: u32 = 8;
/// The maximum number of hypotheses that are added to a goal because they share a leaf with it.
const MAX_NEIGHBORS: usize = 24;
/// The maximum number of conditions on which a goal is split.
const MAX_COFACTOR_DEPTH: usize = 6;
/// The maximum number of goals that get a solver query each.
const MAX_SEPARATE_QUERIES: usize = 3;
/// The maximum number of spurious models of one query, each of which adds an instantiation of the source's choices.
const MAX_REFINEMENTS: usize = 8;
/// The maximum number of models from decision diagrams that are tried on one problem.
const MAX_CONFIRMATIONS: usize = 4;
/// The number of random models on which a problem is tested before it goes to the solver.
const RANDOM_MODEL_COUNT: usize = 8;

/// The result of deciding a [`Problem`].
pub enum Decision {
    Valid,
    /// The target differs on this model from the source under any of its choices.
    Invalid(Model),
    /// The work limit was reached, or no instantiation of the source's choices sufficed.
    Undecided,
    /// The solver failed, for this reason.
    Failed(String),
}

enum Satisfiability {
    Unsat,
    /// The model may be spurious. The flag tells whether uninterpreted arithmetic is known not to suffice.
    Sat(Model, bool),
    Unknown,
}

enum Confirmation {
    Counterexample,
    /// These source choices match the target, or the model violates the assumptions.
    Spurious(Substitution),
    Unknown,
}

/// A formula that has to be unsatisfiable, and that the local procedures left open.
struct OpenGoal {
    formula: Term,
    needs_exact_arithmetic: bool,
}

/// Decides problems, and remembers the valid ones.
#[derive(Default)]
pub struct Prover<'s> {
    solver: Option<&'s dyn Solver>,
    /// The work limit of one solver query or case split. At 0, there are neither.
    pub query_limit: u64,
    /// The work at which every further attempt gives up.
    pub deadline: Option<u64>,
    /// The seed of the random tests.
    seed: u64,
    /// The number of models of single goals that may still be tried on the whole problem.
    remaining_confirmations: usize,
    manager: BddManager,
    /// The most steps that a decision diagram has needed to prove a goal. Wider types may take several times as many.
    max_useful_steps: u64,
    /// The manager for the path conditions at each depth of case splits.
    oracle_managers: Vec<BddManager>,
    unsatisfiable: HashSet<Term>,
    valid_problems: HashSet<Term>,
}

impl<'s> Prover<'s> {
    pub fn new(solver: &'s dyn Solver, seed: u64) -> Self {
        Prover { solver: Some(solver), seed, ..Prover::default() }
    }

    fn get_remaining_work(&self) -> u64 {
        self.deadline.map_or(u64::MAX, |deadline| deadline.saturating_sub(work::get_spent()))
    }

    pub fn decide(&mut self, problem: &Problem) -> Decision {
        if problem.goals.is_empty() {
            return Decision::Valid;
        }
        let key = problem.get_key();
        if key.as_node().is_some() && self.valid_problems.contains(&key) {
            return Decision::Valid;
        }
        self.remaining_confirmations = MAX_CONFIRMATIONS;
        let mut primary = problem.match_choices();
        let mut conditions = vec![!primary.apply(&problem.undefined)];
        // The source is undefined if it is under any choices.
        if !problem.source_choices.is_empty() {
            conditions.extend([0, -1].map(|value| !problem.set_choices(value).apply(&problem.undefined)));
        }
        let decision = self.with_context(&problem.assumptions, &conditions, |prover, context| {
            prover.eliminate_freezes(problem, context);
            let mut open_goals = Vec::new();
            for component in problem.split_into_components() {
                open_goals.extend(prover.reduce_component(problem, context, &component, &mut primary)?);
                if prover.get_remaining_work() == 0 {
                    return Ok(Decision::Undecided);
                }
            }
            let deadline = work::get_spent() + prover.query_limit;
            if open_goals.is_empty()
                || prover.split_cases(problem, context, &open_goals, &Model::default(), deadline)?
            {
                return Ok(Decision::Valid);
            }
            prover.test_randomly(problem, context)?;
            Ok(prover.ask_solver(problem, context, open_goals))
        });
        let decision = decision.map_or(Decision::Valid, |result| result.unwrap_or_else(Decision::Invalid));
        if let Decision::Valid = decision {
            self.valid_problems.insert(key);
        }
        decision
    }

    /// Assumes each frozen value of the target not to be poison where the hypotheses imply that, as they do for the mask of
    /// a vectorized branch. The two sides then mostly simplify to equal terms.
    fn eliminate_freezes(&mut self, problem: &Problem, context: &mut Context) {
        let requests = problem.target_choices.iter().map(|choice| &choice.request);
        for request in
            requests.filter(|request| request.kind == ChoiceKind::Value && request.condition.as_node().is_some())
        {
            let condition = context.simplifier.simplify(&request.condition);
            if condition.as_node().is_some()
                && self.is_refuted_by_skeleton(&condition, &context.slice(&condition).conditions)
            {
                [&condition, &request.condition]
                    .into_iter()
                    .for_each(|condition| context.simplifier.assume(&!condition));
            }
        }
    }

    /// Looks for a counterexample among random models that satisfy the path condition.
    fn test_randomly(&mut self, problem: &Problem, context: &Context) -> Result<(), Model> {
        let mut rng = Rng::with_seed(self.seed);
        for _ in 0..RANDOM_MODEL_COUNT {
            let (mut model, density) = (Model::from_seed(rng.u64(..)), [1, 8, 8, 15][rng.usize(..4)]);
            if let Some(oracle) = &context.simplifier.oracle {
                model = oracle.blaster.extend_model(oracle.hypothesis, model, || rng.u8(..16) < density);
            }
            if let Confirmation::Counterexample = self.confirm(problem, &model) {
                return Err(model);
            }
        }
        Ok(())
    }

    /// Calls `body` with a context for the hypotheses, unless they are contradictory.
    fn with_context<T>(
        &mut self,
        assumptions: &[Term],
        conditions: &[Term],
        body: impl FnOnce(&mut Self, &mut Context) -> T,
    ) -> Option<T> {
        let mut manager = self.oracle_managers.pop().unwrap_or_default();
        let mut context = Context::new(&mut manager, assumptions, conditions);
        let result = (!context.is_contradictory).then(|| body(self, &mut context));
        drop(context);
        self.oracle_managers.push(manager);
        result
    }

    /// Returns what remains to be proved of `component`, or a counterexample.
    fn reduce_component(
        &mut self,
        problem: &Problem,
        context: &mut Context,
        component: &Component,
        primary: &mut Substitution,
    ) -> Result<Vec<OpenGoal>, Model> {
        let instantiated = context.simplifier.simplify(&primary.apply(&component.violation));
        let open_goals = self.reduce_formula(problem, context, &instantiated, &Model::default())?;
        if open_goals.is_empty() || component.choices.is_empty() {
            return Ok(open_goals);
        }
        let is_of_component = |condition: &Term| {
            let mut choices = collect_leaves([condition])
                .into_iter()
                .filter(|leaf| VariableKind::SourceChoice.contains(leaf))
                .peekable();
            choices.peek().is_some() && choices.all(|choice| component.choices.contains(&choice))
        };
        let is_defined = Term::all(split_conjunction(&!&problem.undefined).into_iter().filter(is_of_component));
        let violation = &component.violation & is_defined;
        let quantified = context.simplifier.simplify(&violation);
        match self.solve_in_context(context, &quantified, true) {
            Satisfiability::Unsat => return Ok(Vec::new()),
            Satisfiability::Sat(model, _) if self.is_counterexample(problem, &model) => return Err(model),
            _ => {}
        }
        let alternatives =
            problem.list_alternatives(component).into_iter().map(|mut alternative| alternative.apply(&violation));
        let formula = instantiated & context.simplifier.simplify(&Term::all(alternatives));
        self.reduce_formula(problem, context, &formula, &Model::default())
    }

    /// Returns the disjuncts of the simplified `formula` that are not shown unsatisfiable, or a counterexample. `cases` has
    /// the values of the variables that have been substituted.
    fn reduce_formula(
        &mut self,
        problem: &Problem,
        context: &Context,
        formula: &Term,
        cases: &Model,
    ) -> Result<Vec<OpenGoal>, Model> {
        let mut open_goals = Vec::new();
        for formula in split_disjunction(formula) {
            if self.is_refuted_by_cofactors(context, &formula, MAX_COFACTOR_DEPTH) {
                continue;
            }
            let needs_exact_arithmetic = match self.solve_in_context(context, &formula, false) {
                Satisfiability::Unsat => continue,
                Satisfiability::Unknown => false,
                Satisfiability::Sat(model, is_complete) => {
                    let model = cases.clone().merge(&model);
                    if self.is_counterexample(problem, &model) {
                        return Err(model);
                    }
                    is_complete
                }
            };
            open_goals.push(OpenGoal { formula, needs_exact_arithmetic });
        }
        Ok(open_goals)
    }

    /// Tries to show that `formula` is unsatisfiable for each value of the conditions that select operands of expensive
    /// arithmetic, since congruence then often follows from structural equality.
    fn is_refuted_by_cofactors(&mut self, context: &Context, formula: &Term, depth: usize) -> bool {
        let mut conditions = Vec::new();
        visit_subterms([formula], |term| {
            let operands = term.as_node().filter(|_| is_expensive(term)).into_iter().flat_map(|node| &node.arguments);
            for [condition, ..] in operands.filter_map(Term::as_select) {
                conditions.extend((!conditions.contains(&condition)).then_some(condition));
            }
        });
        let Some(&condition) = conditions.first().filter(|_| conditions.len() <= depth) else {
            return depth < MAX_COFACTOR_DEPTH
                && matches!(self.solve_in_context(context, formula, false), Satisfiability::Unsat);
        };
        [condition.clone(), !condition].iter().all(|literal| {
            let mut simplifier = Simplifier::default();
            simplifier.assume(literal);
            let cofactor = simplifier.simplify(formula) & literal;
            self.is_refuted_by_cofactors(context, &cofactor, depth - 1)
        })
    }

    fn solve_in_context(&mut self, context: &Context, formula: &Term, quantifies: bool) -> Satisfiability {
        if formula.to_bool() == Some(false) || self.unsatisfiable.contains(formula) {
            return Satisfiability::Unsat;
        }
        if self.get_remaining_work() == 0 {
            return Satisfiability::Unknown;
        }
        let mut slice = context.slice(formula);
        match self.solve_locally(formula, &slice.conditions, quantifies) {
            Satisfiability::Sat(model, _) if slice.neighbors.len() > MAX_NEIGHBORS => Satisfiability::Sat(model, false),
            Satisfiability::Sat(model, _) if !slice.neighbors.is_empty() => {
                slice.conditions.append(&mut slice.neighbors);
                match self.solve_locally(formula, &slice.conditions, quantifies) {
                    Satisfiability::Unknown => Satisfiability::Sat(model, false),
                    result => result,
                }
            }
            result => result,
        }
    }

    /// Decides `formula` and `conditions` with a decision diagram. If `quantifies`, `formula` must hold for all source
    /// choices.
    fn solve_locally(&mut self, formula: &Term, conditions: &[Term], quantifies: bool) -> Satisfiability {
        let key = Term::all(conditions).concat(&Term::bool(quantifies)).concat(formula);
        if self.unsatisfiable.contains(&key) {
            return Satisfiability::Unsat;
        }
        if !quantifies && self.is_refuted_by_skeleton(formula, conditions) {
            self.unsatisfiable.insert(key);
            return Satisfiability::Unsat;
        }
        let mut result = Satisfiability::Unknown;
        // Each attempt knows more about arithmetic than the one before, at a higher cost.
        let attempts = [
            (remove_signed_division as fn(Term) -> Term, 0),
            (remove_signed_division, MAX_EXACT_WIDTH),
            (expose_identities, 0),
        ];
        let mut is_narrow = false;
        for (transform, exact_width) in attempts {
            if exact_width > 0 && !is_narrow {
                continue;
            }
            let mut substitution = Substitution::default();
            let terms: Vec<_> =
                [formula].into_iter().chain(conditions).map(|term| substitution.apply_with(term, &transform)).collect();
            let step_limit =
                (self.query_limit / 100).max(6 * self.max_useful_steps).clamp(MIN_BDD_STEPS, MAX_BDD_STEPS);
            self.manager.restart(step_limit);
            let mut blaster = Blaster::new(&mut self.manager, &terms, exact_width);
            let mut function = blaster.blast_condition(&terms[0]);
            if quantifies {
                is_narrow = blaster.get_uninterpreted_width().is_some_and(|width| width <= MAX_EXACT_WIDTH);
                let Some(quantified) = blaster.quantify_source_choices(function) else { continue };
                function = quantified;
            }
            let is_unconditional = function == Bdd::FALSE;
            for condition in &terms[1..] {
                if function != Bdd::FALSE {
                    let hypothesis = blaster.blast_condition(condition);
                    function = blaster.manager.and(function, hypothesis);
                }
            }
            if blaster.manager.is_exhausted() {
                return if let Satisfiability::Sat(model, _) = result {
                    Satisfiability::Sat(model, false)
                } else {
                    result
                };
            }
            if function == Bdd::FALSE {
                self.max_useful_steps = self.max_useful_steps.max(step_limit - blaster.manager.get_remaining_steps());
                self.unsatisfiable.insert(if is_unconditional && !quantifies { formula.clone() } else { key });
                return Satisfiability::Unsat;
            }
            result = Satisfiability::Sat(
                blaster.extend_model(function, Model::default(), || false),
                !blaster.lacks_congruence,
            );
            is_narrow = blaster.get_uninterpreted_width().is_some_and(|width| width <= MAX_EXACT_WIDTH);
            if !blaster.has_uninterpreted_arithmetic() {
                break;
            }
        }
        result
    }

    /// Tries to show that `formula`, if it reads memory, contradicts `conditions` whatever its comparisons yield.
    fn is_refuted_by_skeleton(&mut self, formula: &Term, conditions: &[Term]) -> bool {
        if !collect_leaves([formula]).iter().any(MemoryFunction::is_application) {
            return false;
        }
        self.manager.restart(MIN_BDD_STEPS / 5);
        let mut blaster = Blaster::new(&mut self.manager, [], 0);
        blaster.abstracts_comparisons = true;
        // A small conjunct comes first, so that a large one is blasted in its own order.
        let mut conjuncts =
            formula.get_arguments_of(Operator::And).map_or(vec![formula], |conjuncts| conjuncts.iter().collect());
        conjuncts.sort_by_cached_key(|conjunct| collect_leaves([*conjunct]).len());
        let function = conjuncts.into_iter().chain(conditions).try_fold(Bdd::TRUE, |all, term| {
            let function = blaster.blast_condition(term);
            Some(blaster.manager.and(all, function)).filter(|&all| all != Bdd::FALSE)
        });
        function.is_none() && !blaster.manager.is_exhausted()
    }

    /// Tries to prove `goals` for each value of a variable that the path condition restricts to few values.
    fn split_cases(
        &mut self,
        problem: &Problem,
        context: &mut Context,
        goals: &[OpenGoal],
        cases: &Model,
        deadline: u64,
    ) -> Result<bool, Model> {
        let formula = Term::any(goals.iter().map(|goal| &goal.formula));
        let Some((variable, values)) = context.find_case_split(&collect_leaves([&formula])) else { return Ok(false) };
        for value in values {
            if work::get_spent() > deadline {
                return Ok(false);
            }
            let (mut substitution, mut cases) = (Substitution::from_iter([(&variable, value.clone())]), cases.clone());
            cases.insert(&variable, value);
            self.remaining_confirmations += 1;
            let assumptions: Vec<_> =
                context.path_conditions.iter().map(|condition| substitution.apply(condition)).collect();
            let conditions: Vec<_> =
                context.hypotheses.iter().map(|hypothesis| substitution.apply(&hypothesis.condition)).collect();
            let is_proved = self.with_context(&assumptions, &conditions, |prover, context| {
                let formula = context.simplifier.simplify(&substitution.apply(&formula));
                let goals = prover.reduce_formula(problem, context, &formula, &cases)?;
                Ok(goals.is_empty() || prover.split_cases(problem, context, &goals, &cases, deadline)?)
            });
            if !is_proved.unwrap_or(Ok(true))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn ask_solver(&mut self, problem: &Problem, context: &Context, mut goals: Vec<OpenGoal>) -> Decision {
        if goals.len() > MAX_SEPARATE_QUERIES {
            let needs_exact_arithmetic = goals.iter().any(|goal| goal.needs_exact_arithmetic);
            goals =
                vec![OpenGoal { formula: Term::any(goals.iter().map(|goal| &goal.formula)), needs_exact_arithmetic }];
        }
        let (hypothesis, mut decision) = (Term::all(context.get_conditions()), Decision::Valid);
        for goal in goals {
            match self.refute_formula(problem, &hypothesis & &goal.formula, goal.needs_exact_arithmetic) {
                Decision::Valid => {}
                Decision::Undecided => decision = Decision::Undecided,
                other => return other,
            }
        }
        decision
    }

    fn refute_formula(&mut self, problem: &Problem, mut formula: Term, needs_exact_arithmetic: bool) -> Decision {
        let mut has_expensive_arithmetic = false;
        visit_subterms([&formula], |term| has_expensive_arithmetic |= is_expensive(term));
        if has_expensive_arithmetic && !needs_exact_arithmetic {
            let exposed = Substitution::default().apply_with(&formula, &expose_identities);
            match self.run_query(Query::new(&Substitution::default().apply_with(&exposed, &order_operands), true)) {
                Err(reason) => return Decision::Failed(reason),
                Ok(Satisfiability::Unsat) => return Decision::Valid,
                Ok(Satisfiability::Sat(model, _))
                    if let Confirmation::Counterexample = self.confirm(problem, &model) =>
                {
                    return Decision::Invalid(model);
                }
                Ok(_) => {}
            }
        }
        for _ in 0..MAX_REFINEMENTS {
            let model = match self.run_query(Query::new(&formula, false)) {
                Err(reason) => return Decision::Failed(reason),
                Ok(Satisfiability::Unsat) => return Decision::Valid,
                Ok(Satisfiability::Unknown) => break,
                Ok(Satisfiability::Sat(model, _)) => model,
            };
            match self.confirm(problem, &model) {
                Confirmation::Counterexample => return Decision::Invalid(model),
                Confirmation::Spurious(mut choices) if !problem.source_choices.is_empty() => {
                    formula = formula
                        & Simplifier::default()
                            .simplify(&choices.apply(&(!&problem.undefined & problem.get_violation())));
                }
                _ => break,
            }
        }
        Decision::Undecided
    }

    fn run_query(&mut self, query: Query) -> Result<Satisfiability, String> {
        let limit = self.query_limit.min(self.get_remaining_work());
        let Some(solver) = self.solver.filter(|_| limit > 0) else { return Ok(Satisfiability::Unknown) };
        match query.run(solver, limit) {
            (Answer::Unsat, _) => Ok(Satisfiability::Unsat),
            (Answer::Sat(_), Some(model)) => Ok(Satisfiability::Sat(model, true)),
            (Answer::Sat(_), None) => Err("the solver answered `sat`, but gave no model".into()),
            (Answer::GaveUp, _) => Ok(Satisfiability::Unknown),
            (Answer::Unknown(reason), _) => Err(reason),
        }
    }

    fn is_counterexample(&mut self, problem: &Problem, model: &Model) -> bool {
        let Some(remaining) = self.remaining_confirmations.checked_sub(1) else { return false };
        self.remaining_confirmations = remaining;
        matches!(self.confirm(problem, model), Confirmation::Counterexample)
    }

    /// Evaluates `problem` on `model`, and searches for source choices that match the target.
    fn confirm(&mut self, problem: &Problem, model: &Model) -> Confirmation {
        let mut evaluate = model.create_evaluator(true);
        let is_assumed = problem.assumptions.iter().all(|assumption| evaluate(assumption).to_bool() == Some(true));
        if !is_assumed {
            return Confirmation::Spurious(problem.set_choices(0));
        }
        let is_refined =
            evaluate(&problem.undefined) | !Term::any(problem.goals.iter().map(|goal| evaluate(&goal.violation)));
        if problem.set_choices(0).apply(&is_refined).to_bool() == Some(true) {
            return Confirmation::Spurious(problem.set_choices(0));
        }
        let is_refined = Simplifier::default().simplify(&is_refined);
        for uses_solver in [false, true] {
            let result = match uses_solver {
                _ if is_refined.to_bool() == Some(false) => Satisfiability::Unsat,
                false => self.solve_locally(&is_refined, &[], false),
                true => self.run_query(Query::new(&is_refined, false)).unwrap_or(Satisfiability::Unknown),
            };
            match result {
                Satisfiability::Unsat => return Confirmation::Counterexample,
                Satisfiability::Sat(choices, _) if choices.evaluate(&is_refined).to_bool() == Some(true) => {
                    return Confirmation::Spurious(problem.generalize_choices(&choices, model));
                }
                _ => {}
            }
        }
        Confirmation::Unknown
    }
}
