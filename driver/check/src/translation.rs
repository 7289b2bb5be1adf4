//! Bounded translation validation: a proof that one function refines another, up to a trip count.

use lanefold_analysis::AnalysisContext;
use lanefold_builtin::{ElementwiseOp, get_elementwise_op};
use lanefold_engine::create_analysis_context;
use lanefold_ir::semantics::{ScalarValue, Term};
use lanefold_ir::text::commas;
use lanefold_ir::{Diagnostic, Function, Result, TypeClasses};
use lanefold_lang::{Environment, Library};

use crate::claim::{Claim, Verdict};
use crate::differential::get_known_vscale;
use crate::guarded::Unrolling;
use crate::inputs::{Inputs, create_symbolic_argument};
use crate::logic::{Goal, PathQueue, Prover, Solver, VariableKind, work};
use crate::loop_inputs::{add_known_objects, get_object_address, has_alias_metadata};
use crate::refine::{RefinementCheck, compare_symbolically};
use crate::rule_proof::uses_vscale;
use crate::tracing_memory::NondetSource;
use crate::trip_count::{BoundFinder, TripParameter, find_trip_parameters};
use crate::undef::UndefCandidate;
use crate::{Counterexample, ProofOptions};

/// The work limit of one function, and the number of solver queries that may use it up.
const FUNCTION_WORK: u64 = 25 * work::SECOND;
const MIN_QUERY_COUNT: u64 = 5;
const MAX_STEPS: u64 = 200_000;
/// The default bound for a loop whose trip count depends on no parameter.
const DATA_DEPENDENT_ITERATIONS: u32 = 8;
/// The value of the trip parameters that are not being enumerated.
const FIXED_VALUE: i64 = 2;
/// The number of iterations by which a loop may exceed twice the enumerated value, as one of constant length does.
const EXTRA_ITERATIONS: u32 = 70;

/// The result of translation validation.
#[derive(Clone, Debug)]
pub enum FunctionProof {
    /// The output refines the input on all arguments and memory.
    Proved,
    /// The same within the described bounds.
    Bounded(String),
    /// The proof is inconclusive, for this reason.
    Unknown(String),
    /// The output differs on this counterexample.
    Refuted(Box<Counterexample>),
}

/// Which pointer arguments are taken to point to objects of their own.
#[derive(Clone, Copy, PartialEq)]
enum Aliasing {
    /// Those with the attribute `noalias`.
    Declared,
    Disjoint,
}

struct Validator<'a> {
    library: &'a Library,
    environment: &'a Environment,
    view: AnalysisContext<'a>,
    callees: &'a [&'a Function],
    refinement: RefinementCheck<'a>,
    options: &'a ProofOptions,
    prover: Prover<'a>,
    deadline: u64,
    /// Whether a loop of the source has exceeded a limit on some input.
    has_cutoff: bool,
    /// Whether the source has finished on some input.
    has_result: bool,
}

/// Proves that the second of `functions` refines the first. `callees` are the functions that they may call.
pub fn prove_function(
    library: &Library,
    environment: &Environment,
    functions: [&Function; 2],
    callees: &[&Function],
    solver: &dyn Solver,
    options: &ProofOptions,
) -> FunctionProof {
    prove_within(library, environment, functions, callees, solver, options, FUNCTION_WORK)
}

/// The same, with `work_limit` at an effort of 1.
pub(crate) fn prove_within(
    library: &Library,
    environment: &Environment,
    functions: [&Function; 2],
    callees: &[&Function],
    solver: &dyn Solver,
    options: &ProofOptions,
    work_limit: u64,
) -> FunctionProof {
    let mut flattened = functions.map(Function::clone);
    flattened.iter_mut().for_each(lanefold_builtin::flatten);
    let prove = || {
        let mut refinement = RefinementCheck::new(library, environment, flattened.each_ref(), callees)?;
        refinement.interpreter.max_steps = MAX_STEPS;
        if let Some(counterexample) = refinement.check_flags() {
            return Ok(FunctionProof::Refuted(counterexample));
        }
        let deadline = work::get_spent() + u64::from(options.effort) * work_limit;
        let (view, mut prover) =
            (create_analysis_context(environment, &flattened[0]), Prover::new(solver, options.seed));
        prover.query_limit = u64::from(options.effort) * work_limit / MIN_QUERY_COUNT;
        prover.deadline = Some(deadline);
        Validator {
            library,
            environment,
            view,
            callees,
            refinement,
            options,
            prover,
            deadline,
            has_cutoff: false,
            has_result: false,
        }
        .prove()
    };
    work::run_with_large_stack(prove).unwrap_or_else(|error: Diagnostic| FunctionProof::Unknown(error.message().into()))
}

impl Validator<'_> {
    fn prove(&mut self) -> Result<FunctionProof> {
        let (source, target) = (self.refinement.source, self.refinement.target);
        let known_vscale = get_known_vscale(self.library, self.environment);
        let is_vscale_open = known_vscale.is_none() && [source, target].into_iter().any(uses_vscale);
        let (mut bounds, mut aliasing) = (Vec::new(), Aliasing::Declared);
        for vscale in if is_vscale_open { vec![1, 2] } else { vec![known_vscale.unwrap_or(1)] } {
            let mut proof = self.prove_at_vscale(vscale, aliasing)?;
            // Alias metadata is not modelled, so overlapping pointers may be no counterexample.
            if matches!(proof, FunctionProof::Refuted(_))
                && aliasing == Aliasing::Declared
                && has_alias_metadata(source)
            {
                aliasing = Aliasing::Disjoint;
                proof = self.prove_at_vscale(vscale, aliasing)?;
            }
            match proof {
                FunctionProof::Proved => bounds.extend(is_vscale_open.then(|| format!("at vscale {vscale}"))),
                FunctionProof::Bounded(bound) => {
                    bounds.push(if is_vscale_open { format!("at vscale {vscale} {bound}") } else { bound })
                }
                other => return Ok(other),
            }
        }
        bounds.extend(
            (aliasing == Aliasing::Disjoint)
                .then(|| "for pointers that do not overlap, as its alias metadata may require".into()),
        );
        Ok(if bounds.is_empty() { FunctionProof::Proved } else { FunctionProof::Bounded(bounds.join("; ")) })
    }

    /// Returns symbolic inputs, and what the attributes of the parameters say about them.
    fn create_inputs(&self, vscale: u32, aliasing: Aliasing, has_fixed_addresses: bool) -> Result<(Inputs, Vec<Term>)> {
        let (source, mut assumptions) = (self.refinement.source, Vec::new());
        let mut inputs = Inputs::from_symbolic_arguments(Vec::new(), vscale);
        // A pointer that is cast from an integer may be based on a `noalias` argument.
        let loses_provenance = [source, self.refinement.target].into_iter().any(|function| {
            function.live_ops().any(|op| get_elementwise_op(function.opcode(op)) == Some(ElementwiseOp::Inttoptr))
        });
        for (index, &param) in source.params(source.entry()).iter().enumerate() {
            let scalars =
                create_symbolic_argument(&self.refinement.layout, source.ty(param), vscale, index, VariableKind::Data);
            let mut scalars = scalars.ok_or_else(|| Diagnostic::new("a parameter's type has no semantics"))?;
            let get_attribute = |name| self.view.get_param_attribute(param, name);
            if get_attribute("noundef").is_some() {
                scalars.iter_mut().for_each(|scalar| scalar.poison = Term::bool(false));
            }
            if let ([pointer], true) = (&mut scalars[..], source.ty(param).is(TypeClasses::PTR)) {
                if aliasing == Aliasing::Disjoint || get_attribute("noalias").is_some() {
                    inputs
                        .assumptions
                        .private_regions
                        .extend(pointer.get_provenance().to_u64().filter(|_| !loses_provenance).map(|id| id as u16));
                    if has_fixed_addresses || loses_provenance {
                        pointer.bits = pointer.bits.constant_like(get_object_address(&self.view, index + 1));
                    }
                }
                let align = get_attribute("align").and_then(|bytes| bytes.parse::<u64>().ok());
                assumptions.extend(
                    align.map(|align| (&pointer.bits & pointer.bits.constant_like(align.saturating_sub(1))).is_zero()),
                );
            }
            inputs.arguments.push(scalars);
        }
        add_known_objects(&mut inputs, &self.view);
        Ok((inputs, assumptions))
    }

    fn prove_at_vscale(&mut self, vscale: u32, aliasing: Aliasing) -> Result<FunctionProof> {
        let (inputs, _) = self.create_inputs(vscale, aliasing, false)?;
        let mut unrolling = Unrolling { max_symbolic_iterations: 1, ..Unrolling::default() };
        self.refinement.run_source(
            &inputs,
            NondetSource::Symbolic(VariableKind::SourceChoice),
            Some(&mut unrolling),
        )?;
        let source = self.refinement.source;
        let parameters = if unrolling.is_complete() {
            Vec::new()
        } else {
            find_trip_parameters(source, &inputs.arguments, &unrolling.exit_conditions)
        };
        let mut finder = BoundFinder::new(self.refinement.interpreter.function(1));
        let mut bound = self.options.trip_count.unwrap_or(DATA_DEPENDENT_ITERATIONS);
        if parameters.is_empty() {
            let limits = Limits { symbolic_iterations: bound, iterations: u32::MAX };
            if let Some(proof) = self.prove_case(&Case { vscale, aliasing, values: Vec::new(), limits }, &mut |_| {})? {
                return Ok(proof);
            }
            return Ok(if self.has_cutoff {
                FunctionProof::Bounded(format!("while no loop runs more than {bound} iterations"))
            } else {
                FunctionProof::Proved
            });
        }
        let names = commas(parameters.iter().map(|parameter| parameter.describe(source)));
        let (mut first_value, mut has_later_cutoff) = (-1, false);
        for value in -1i64.. {
            let count = value.max(0) as u32;
            for &swept in &parameters {
                let values = parameters
                    .iter()
                    .map(|&parameter| (parameter, if parameter == swept { value } else { FIXED_VALUE }))
                    .collect();
                let limits = Limits {
                    symbolic_iterations: count.max(FIXED_VALUE as u32),
                    iterations: 2 * count + EXTRA_ITERATIONS,
                };
                self.has_cutoff = false;
                match self.prove_case(&Case { vscale, aliasing, values, limits }, &mut |unrolling| {
                    finder.record(count, &unrolling.trip_counts)
                })? {
                    Some(FunctionProof::Unknown(reason)) => {
                        return Ok(FunctionProof::Unknown(format!(
                            "{reason}, at {} = {value}",
                            swept.describe(source)
                        )));
                    }
                    Some(proof) => return Ok(proof),
                    None if self.has_cutoff && value < 1 => first_value = value + 1,
                    None => has_later_cutoff |= self.has_cutoff,
                }
            }
            bound = count;
            if self.options.trip_count.map_or_else(|| finder.is_reached(count), |limit| value >= limit.into()) {
                break;
            }
        }
        if !self.has_result {
            return Ok(FunctionProof::Unknown(format!(
                "for no value of {names} up to {bound} does it finish within the limits"
            )));
        }
        let mut bounds = vec![match parameters.len() {
            1 => format!("for {names} from {first_value} to {bound}"),
            _ => format!("for each of {names} from {first_value} to {bound} with the others at {FIXED_VALUE}"),
        }];
        bounds.extend(has_later_cutoff.then(|| "except where a loop runs much longer than that".into()));
        let unreached_count = finder.count_unreached_loops();
        bounds
            .extend((unreached_count > 0).then(|| format!("which leaves out {unreached_count} loop(s) of the output")));
        Ok(FunctionProof::Bounded(commas(bounds)))
    }

    /// Returns `None` if `case` holds. `record` sees the loops of each execution of the target.
    fn prove_case(&mut self, case: &Case, record: &mut dyn FnMut(&Unrolling)) -> Result<Option<FunctionProof>> {
        let mut verdict = self.decide_case(case, false, record)?;
        // For `lanefold run`, separate objects need separate addresses.
        if let Verdict::Refuted(_) = verdict
            && let refuted @ Verdict::Refuted(_) = self.decide_case(case, true, record)?
        {
            verdict = refuted;
        }
        Ok(match verdict {
            Verdict::Holds => None,
            Verdict::Refuted(counterexample) => Some(FunctionProof::Refuted(counterexample)),
            Verdict::Undecided(reason) | Verdict::SolverFailed(reason) => Some(FunctionProof::Unknown(reason)),
        })
    }

    fn decide_case(
        &mut self,
        case: &Case,
        has_fixed_addresses: bool,
        record: &mut dyn FnMut(&Unrolling),
    ) -> Result<Verdict> {
        let (mut inputs, assumptions) = self.create_inputs(case.vscale, case.aliasing, has_fixed_addresses)?;
        case.values.iter().for_each(|&(parameter, value)| parameter.assign(&mut inputs.arguments, value));
        let mut source_unrolling = case.limits.create_unrolling(0);
        let mut source = self.refinement.run_source(
            &inputs,
            NondetSource::Symbolic(VariableKind::SourceChoice),
            Some(&mut source_unrolling),
        )?;
        self.has_cutoff |= !source_unrolling.is_complete();
        source.undefined = &source.undefined | &source_unrolling.cutoff;
        if source.undefined.to_bool() == Some(true) {
            return Ok(Verdict::Holds);
        }
        self.has_result = true;
        let functions = [self.refinement.source, self.refinement.target];
        let (library, environment, callees) = (self.library, self.environment, self.callees);
        let claim = Claim {
            library,
            environment,
            functions,
            displayed: functions,
            callees,
            inputs: &inputs,
            assumptions: &assumptions,
            constant_arguments: &[],
        };
        let mut paths = PathQueue::default();
        while let Some(mut path) = paths.pop_path() {
            if work::get_spent() > self.deadline {
                return Ok(Verdict::Undecided("the proof reached its work limit".into()));
            }
            assumptions.iter().for_each(|assumption| path.assume(assumption.clone()));
            // Forking on the run-time checks of a vector loop decides which of its accesses may alias.
            let mut unrolling =
                Unrolling { path: (!case.values.is_empty()).then_some(&mut path), ..case.limits.create_unrolling(2) };
            let target = self.refinement.run_target(&inputs, &source, Some(&mut unrolling))?;
            record(&unrolling);
            let cutoff = unrolling.cutoff;
            let mut problem = compare_symbolically(&source, &target, &inputs.assumptions, path.assumptions.clone());
            problem.goals.push(Goal { violation: cutoff, target_value: None });
            match claim.decide(&problem, &mut self.prover) {
                Verdict::Holds => {}
                other => return Ok(other),
            }
            paths.add_alternatives(&path);
        }
        let has_loops = !source_unrolling.trip_counts.is_empty();
        let candidates = if has_loops { Vec::new() } else { self.list_undef_candidates(&inputs) };
        Ok(claim.prove_for_undef(&mut self.prover, &candidates))
    }

    fn list_undef_candidates(&self, inputs: &Inputs) -> Vec<UndefCandidate> {
        let [source, target] = [self.refinement.source, self.refinement.target];
        let get_types = |function: &Function| function.types(function.params(function.entry()).iter().copied());
        let is_mlir = source
            .live_ops()
            .any(|op| source.opcode(op).def().mlir.is_some() && source.opcode(op).def().llvm.is_none());
        let may_be_poison =
            |scalars: &[ScalarValue]| scalars.iter().any(|scalar| scalar.poison.as_concrete().is_none());
        let indices = (0..inputs.arguments.len()).filter(|&index| may_be_poison(&inputs.arguments[index]));
        let is_applicable = !is_mlir && get_types(source) == get_types(target);
        indices
            .filter(|_| is_applicable)
            .map(|index| UndefCandidate { index, is_splat: false, condition: Term::bool(true) })
            .collect()
    }
}

/// The limits on the loops of the source.
#[derive(Clone, Copy)]
struct Limits {
    symbolic_iterations: u32,
    iterations: u32,
}

impl Limits {
    fn create_unrolling<'p>(self, margin: u32) -> Unrolling<'p> {
        let max_iterations = self.iterations.saturating_add(margin);
        Unrolling { max_symbolic_iterations: self.symbolic_iterations + margin, max_iterations, ..Unrolling::default() }
    }
}

/// One assignment of the values that are enumerated.
struct Case {
    vscale: u32,
    aliasing: Aliasing,
    values: Vec<(TripParameter, i64)>,
    limits: Limits,
}
