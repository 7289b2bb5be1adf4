//! The proof of one instance: each path through the rule's guards and right side gives a refinement problem.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use lanefold_ir::{Diagnostic, Effect, Function, Layout, Type, verify};
use lanefold_lang::{Aspects, Candidate, Environment, EvalError, GenericInstance, Library, RuleId};

use super::executor::Executor;
use super::independence::find_semantic_aspects;
use super::operands::Kinds;
use super::state::{Environments, PathState, Question};
use crate::claim::{Claim, Verdict};
use crate::differential::apply_match;
use crate::inputs::Inputs;
use crate::interpreter::expand_semantics;
use crate::logic::{Decision, PathQueue, Problem, Prover, work};
use crate::test::build_counterexample_failure;
use crate::undef::UndefCandidate;
use crate::{Interpreter, TestFailure};

/// The work of setting up one path.
const WORK_PER_PATH: u64 = 400;

/// The result for an instance whose rule is not refuted.
#[derive(Default)]
pub struct InstanceResult {
    pub has_proved_path: bool,
    /// Why some path is not proved.
    pub undecided_reason: Option<String>,
    pub has_undecided_undef: bool,
    pub has_unexplored_paths: bool,
    pub limitation: Option<String>,
}

/// Why the proof of an instance ends early.
pub enum Interruption {
    /// The rule depends on these further aspects, so the instance does not stand for the others.
    Observed(Aspects),
    Refuted(Box<TestFailure>),
    SolverFailed(String),
}

pub struct InstanceProver<'a> {
    pub library: &'a Library,
    pub rule: RuleId,
    pub prover: Prover<'a>,
    environments: Rc<Environments>,
    /// A little-endian and a big-endian environment, and their layouts with the declared types.
    byte_orders: [(Environment, Layout); 2],
}

/// An instance, with what it stands for.
pub struct Subject<'s> {
    pub instance: &'s GenericInstance,
    pub candidate: Candidate,
    pub probe_type: Option<Type>,
    /// The aspects that are enumerated.
    pub aspects: Aspects,
    /// Whether its operands are values of LLVM IR, which may be `undef`.
    pub has_undef: bool,
}

/// The two sides of a rewrite, as written and with their declared ops expanded.
struct Rewrite {
    written: [Function; 2],
    expanded: Option<[Function; 2]>,
}

fn depends_on_byte_order(functions: [&Function; 2]) -> bool {
    let mut accessed_types = Vec::new();
    for (function, op) in functions.into_iter().flat_map(|function| function.live_ops().map(move |op| (function, op))) {
        if function.opcode(op).name().ends_with(".bitcast") {
            return true;
        }
        let data = function
            .results(op)
            .chain(function.operands(op))
            .next()
            .filter(|_| function.opcode(op).def().effect >= Effect::Reads);
        accessed_types.extend(data.map(|value| function.ty(value).element()));
    }
    accessed_types.iter().any(|ty| *ty != accessed_types[0] || ty.lane_bits().is_some_and(|bits| bits % 8 != 0))
}

/// Whether the semantics of `function` depend on `vscale`.
pub fn uses_vscale(function: &Function) -> bool {
    function.distinct_types().iter().any(|ty| ty.is_scalable())
        || function.live_ops().any(|op| {
            let descriptor = function.descriptor(op);
            ["scalar.vscale", "vp.length"].contains(&descriptor.opcode.name())
                || descriptor.attrs.values().iter().any(|attr| attr.ty().is_some_and(Type::is_scalable))
        })
}

impl<'a> InstanceProver<'a> {
    pub fn new(library: &'a Library, rule: RuleId, prover: Prover<'a>) -> Self {
        let environments = Rc::new(Environments::new(library, rule));
        let byte_orders = [false, true].map(|big_endian| {
            let mut environment = environments.variants[0].0.clone();
            environment.layout = Arc::new(Layout { big_endian, ..Layout::default() });
            let layout = Interpreter::layout(library, &environment.layout);
            (environment, layout)
        });
        InstanceProver { library, rule, prover, environments, byte_orders }
    }

    /// Proves paths of `subject` until none remains or the work reaches `deadline`.
    pub fn prove(&mut self, subject: &Subject, deadline: u64) -> Result<InstanceResult, Interruption> {
        let (mut paths, mut result) = (PathQueue::default(), InstanceResult::default());
        self.library.register_types(&subject.instance.function);
        while let Some(path) = paths.pop_path() {
            work::charge(WORK_PER_PATH);
            let executor = Rc::new(Executor(RefCell::new(PathState::new(
                path,
                subject.instance,
                self.environments.clone(),
                subject.probe_type,
            ))));
            let rewrite = self.byte_orders[0]
                .0
                .execute_symbolically(executor.clone(), |environment| self.rewrite(subject, &executor, environment));
            let state = &mut *executor.0.borrow_mut();
            self.prove_path(subject, state, rewrite, &mut result)?;
            paths.add_alternatives(&state.path);
            if work::get_spent() > deadline || result.undecided_reason.is_some() {
                break;
            }
        }
        Ok(InstanceResult { has_unexplored_paths: !paths.is_empty(), ..result })
    }

    /// Returns `None` if the rule does not match on this path.
    fn rewrite(
        &self,
        subject: &Subject,
        executor: &Executor,
        environment: &Environment,
    ) -> Result<Option<Rewrite>, EvalError> {
        let (library, GenericInstance { function: source, root, .. }) = (self.library, subject.instance);
        let mut target = source.clone();
        let Ok(matched) = library.try_match(environment, &mut target, *root, subject.candidate)? else {
            return Ok(None);
        };
        let mut written = [source.clone(), apply_match(library, environment, target, *root, matched)?];
        executor.0.borrow_mut().fold_freezes(&mut written[1]);
        let is_declared =
            |function: &Function| function.live_ops().any(|op| library.semantics(function.opcode(op)).is_some());
        if !written.iter().any(is_declared) {
            return Ok(Some(Rewrite { written, expanded: None }));
        }
        // Where a `means` clause fails, the op is not valid.
        let Ok(source) = expand_semantics(library, environment, source.clone()) else { return Ok(None) };
        let target = expand_semantics(library, environment, written[1].clone()).map_err(EvalError::InvalidRule)?;
        Ok(Some(Rewrite { written, expanded: Some([source, target]) }))
    }

    fn prove_path(
        &mut self,
        subject: &Subject,
        state: &mut PathState,
        rewrite: Result<Option<Rewrite>, EvalError>,
        result: &mut InstanceResult,
    ) -> Result<(), Interruption> {
        let rewrite = rewrite.and_then(|rewrite| {
            let describe = |error: Diagnostic| {
                self.library.error(
                    self.library.rule(self.rule).location,
                    format!("this rule builds invalid IR: {}", error.message()),
                )
            };
            rewrite
                .iter()
                .try_for_each(|rewrite| verify(&rewrite.written[1]))
                .map(|()| rewrite)
                .map_err(|error| EvalError::InvalidRule(describe(error)))
        });
        state.aspects |= match &rewrite {
            Ok(Some(rewrite)) => {
                find_semantic_aspects(rewrite.get_expanded(), &state.operands, subject.probe_type, subject.aspects)
            }
            Ok(None) => Aspects::empty(),
            Err(_) => Aspects::LANES | Aspects::WIDTH,
        };
        if !subject.aspects.contains(state.aspects) {
            return Err(Interruption::Observed(state.aspects));
        }
        let error = match rewrite {
            Ok(Some(rewrite)) if !state.is_abandoned => {
                result.limitation = result.limitation.take().or(state.limitation.take());
                return self.prove_rewrite(subject, state, &rewrite, result);
            }
            Ok(_) if state.limitation.is_none() => return Ok(()),
            Err(EvalError::InvalidRule(error)) if state.limitation.is_none() => Some(error),
            _ => None,
        };
        (0..state.operands.len()).for_each(|index| _ = state.read_operand(index, &self.byte_orders[0].1));
        match (self.prover.decide(&Problem::from_conditions(state.path.assumptions.clone())), error) {
            (Decision::Valid, _) => {}
            (Decision::Failed(reason), _) => return Err(Interruption::SolverFailed(reason)),
            (Decision::Invalid(model), Some(error)) => {
                let constants = state.integers.iter().filter_map(|integer| model.evaluate(&integer.term).to_signed());
                let note = format!(
                    "the numbers that it reads and computes are, in order: {}",
                    lanefold_ir::text::commas(constants)
                );
                return Err(Interruption::Refuted(Box::new(
                    if state.integers.is_empty() { error } else { error.with_note(note) }.into(),
                )));
            }
            _ => {
                result.limitation = Some(
                    state.limitation.take().unwrap_or_else(|| "cases in which the rule may report an error".into()),
                )
            }
        }
        Ok(())
    }

    fn prove_rewrite(
        &mut self,
        subject: &Subject,
        state: &mut PathState,
        rewrite: &Rewrite,
        result: &mut InstanceResult,
    ) -> Result<(), Interruption> {
        let expanded = rewrite.get_expanded();
        let is_big_endian = depends_on_byte_order(expanded) && state.answer(Question::IsBigEndian, 2) == 1;
        let (environment, layout) = &self.byte_orders[usize::from(is_big_endian)];
        let Some(arguments) = (0..state.operands.len()).map(|index| state.read_operand(index, layout)).collect() else {
            result.undecided_reason = Some("a type has no `means` clause".into());
            return Ok(());
        };
        let vscale = if expanded.into_iter().any(uses_vscale)
            || state.operands.iter().any(|operand| operand.kinds == Kinds::SCALED)
        {
            state.get_vscale()
        } else {
            1
        };
        let inputs = Inputs { symbols: state.symbols.clone(), ..Inputs::from_symbolic_arguments(arguments, vscale) };
        let constants: Vec<_> =
            (0..state.operands.len()).filter(|&index| Kinds::CONSTANT.contains(state.operands[index].kinds)).collect();
        let source = &subject.instance.function;
        let may_be_undef = |&(index, operand): &(usize, &super::operands::Operand)| {
            subject.has_undef
                && source.value_name(source.params(source.entry())[index]) != lanefold_lang::REGION_LOG
                && operand.kinds.intersects(Kinds::OPAQUE | Kinds::SPLAT | Kinds::MIXED)
        };
        let undef_candidates: Vec<_> = (state.operands.iter().enumerate().filter(may_be_undef))
            .map(|(index, operand)| UndefCandidate {
                index,
                is_splat: (Kinds::UNIFORM_CONSTANT | Kinds::SPLAT).contains(operand.kinds),
                condition: operand.may_be_undef.clone(),
            })
            .collect();
        let is_two_way =
            self.library.rule(self.rule).holds_both_ways(subject.instance.function.opcode(subject.instance.root));
        for (direction, order) in
            [("", [0, 1]), ("from right to left, ", [1, 0])].into_iter().take(1 + usize::from(is_two_way))
        {
            let claim = Claim {
                library: self.library,
                environment,
                functions: order.map(|side| expanded[side]),
                displayed: order.map(|side| &rewrite.written[side]),
                callees: &[],
                inputs: &inputs,
                assumptions: &state.path.assumptions,
                constant_arguments: &constants,
            };
            let mut verdict = claim.prove(&mut self.prover);
            if let Verdict::Holds = verdict {
                verdict = claim.prove_for_undef(&mut self.prover, &undef_candidates);
                if let Verdict::Undecided(_) = verdict {
                    (result.limitation, result.has_undecided_undef, verdict) =
                        (Some("`undef` in some operands that it uses twice".into()), true, Verdict::Holds);
                }
            }
            match verdict {
                Verdict::Holds => {}
                Verdict::Undecided(reason) => {
                    result.undecided_reason = Some(reason);
                    return Ok(());
                }
                Verdict::SolverFailed(reason) => return Err(Interruption::SolverFailed(reason)),
                Verdict::Refuted(mut counterexample) => {
                    counterexample.problem.insert_str(0, direction);
                    return Err(Interruption::Refuted(
                        build_counterexample_failure(self.library, self.rule, counterexample).into(),
                    ));
                }
            }
        }
        result.has_proved_path = true;
        Ok(())
    }
}

impl Rewrite {
    fn get_expanded(&self) -> [&Function; 2] {
        self.expanded.as_ref().unwrap_or(&self.written).each_ref()
    }
}
