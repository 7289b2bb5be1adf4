//! Differential testing of a function before and after a rewrite, on generated inputs.

use fastrand::Rng;
use hashbrown::HashSet;
use lanefold_engine::create_analysis_context;
use lanefold_ir::{Diagnostic, Function, Op, Result, Symbol};
use lanefold_lang::{Environment, EvalError, Instance, Library, Match, RuleId, Sampler};

use crate::Counterexample;
use crate::counterexample::RefinementResult;
use crate::inputs::Inputs;
use crate::loop_inputs::generate_loop_inputs;
use crate::refine::RefinementCheck;

/// The average step budget per execution. A function with loops that exceeds it gets fewer inputs.
const STEPS_PER_RUN: u64 = 1000;

/// The result of differential testing.
#[derive(Clone, Debug)]
pub enum Validation {
    /// The functions agree on this many inputs.
    Agree(usize),
    /// No input gave comparable executions, for this reason.
    Skipped(String),
    /// The functions differ on this counterexample.
    Differ(Box<Counterexample>),
}

/// Returns the `known_vscale` setting of `environment`, if it is nonzero.
pub(crate) fn get_known_vscale(library: &Library, environment: &Environment) -> Option<u32> {
    let index = library.settings().iter().position(|setting| setting.name.as_str() == "known_vscale")?;
    environment.settings()[index].to_integer().ok().filter(|&vscale| vscale > 0)
}

/// Validates `after` against `before` on up to `runs` generated inputs. `callees` are the functions that they may call.
pub fn validate(
    library: &Library,
    environment: &Environment,
    [before, after]: [&Function; 2],
    callees: &[&Function],
    runs: usize,
) -> Result<Validation> {
    let mut rng = Rng::with_seed(before.size() as u64);
    let refinement = RefinementCheck::new(library, environment, [before, after], callees)?;
    if let Some(counterexample) = refinement.check_flags() {
        return Ok(Validation::Differ(counterexample));
    }
    let is_scalable =
        [before, after].iter().any(|function| function.distinct_types().iter().any(|ty| ty.is_scalable()));
    let may_loop = before.next_block(before.entry()).is_some();
    let (mut agreement_count, mut skip_reason) = (0, "every generated input has undefined behaviour".to_owned());
    for attempt in 0..4 * runs {
        let vscale = get_known_vscale(library, environment).unwrap_or(if is_scalable { 1 << (attempt % 3) } else { 1 });
        let mut inputs = Inputs::random(before, &refinement.layout, vscale, &mut rng)
            .ok_or_else(|| Diagnostic::new("a parameter's type has no semantics"));
        if let (Ok(inputs), true) = (&mut inputs, may_loop) {
            generate_loop_inputs(inputs, &create_analysis_context(environment, before), &mut rng);
        }
        match inputs.and_then(|inputs| refinement.check_refinement(&inputs)) {
            Ok(RefinementResult::Differs(counterexample)) => return Ok(Validation::Differ(counterexample)),
            Ok(RefinementResult::Agrees) => agreement_count += 1,
            Ok(RefinementResult::Inconclusive) => {
                skip_reason = "the results differ, perhaps only as fast-math flags or arbitrary choices allow".into()
            }
            Ok(RefinementResult::Vacuous) => {}
            Err(error) => skip_reason = error.message().into(),
        }
        if agreement_count == runs || may_loop && refinement.interpreter.total_steps() > STEPS_PER_RUN * runs as u64 {
            break;
        }
    }
    Ok(if agreement_count > 0 { Validation::Agree(agreement_count) } else { Validation::Skipped(skip_reason) })
}

/// Compares `after` with `before` on the inputs of `counterexample`, to locate the step that introduces it.
pub fn replay(
    library: &Library,
    environment: &Environment,
    functions: [&Function; 2],
    callees: &[&Function],
    counterexample: &Counterexample,
) -> Result<Validation> {
    let refinement = RefinementCheck::new(library, environment, functions, callees)?;
    let result = counterexample.inputs.as_ref().map(|inputs| refinement.check_refinement(inputs));
    Ok(match (refinement.check_flags(), result) {
        (Some(counterexample), _) | (_, Some(Ok(RefinementResult::Differs(counterexample)))) => {
            Validation::Differ(counterexample)
        }
        (_, Some(Err(error))) => Validation::Skipped(error.message().into()),
        _ => Validation::Agree(1),
    })
}

/// An instance of a rule's pattern, with its rewritten function.
pub(crate) struct RewrittenInstance {
    pub instance: Instance,
    pub after: Function,
}

impl RewrittenInstance {
    pub fn validate(&self, library: &Library, runs: usize) -> Result<Validation> {
        validate(library, &self.instance.environment, [&self.instance.function, &self.after], &[], runs)
    }
}

/// Returns `function` with `root` replaced by the right side of `matched`.
pub(crate) fn apply_match(
    library: &Library,
    environment: &Environment,
    mut function: Function,
    root: Op,
    matched: Match,
) -> Result<Function, EvalError> {
    let mut inputs = function.operands(root).filter_map(|operand| function.defining_op(operand)).collect();
    let values = library.build(environment, &mut function, matched)?;
    function.replace_op(root, &values);
    function.erase_dead(&mut inputs);
    Ok(function)
}

/// Generates and rewrites up to `requested_count` distinct instances of `member` of `rule`.
pub(crate) fn generate_rewrites(
    library: &Library,
    sampler: &mut Sampler,
    rule: RuleId,
    member: Option<Symbol>,
    requested_count: usize,
) -> Result<Vec<RewrittenInstance>> {
    const MAX_FAILED_ATTEMPTS: usize = 1500;
    let (mut rewrites, mut seen) = (Vec::new(), HashSet::new());
    for attempt in 0.. {
        if rewrites.len() == requested_count
            || attempt >= if rewrites.is_empty() { MAX_FAILED_ATTEMPTS } else { 20 * requested_count.max(10) }
        {
            break;
        }
        let Some((instance, matched)) = sampler.matching(rule, member)? else { continue };
        let after = match apply_match(library, &instance.environment, instance.function.clone(), instance.root, matched)
        {
            Ok(after) => after,
            Err(EvalError::LimitExceeded) => continue,
            Err(error) => return Err(error.into()),
        };
        if seen.insert(format!("{}{after}", instance.function)) {
            rewrites.push(RewrittenInstance { instance, after });
        }
    }
    Ok(rewrites)
}
