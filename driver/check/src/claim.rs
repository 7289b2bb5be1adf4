//! The claim that one function refines another on symbolic inputs: its proof, or a counterexample that replays.

use hashbrown::HashSet;
use lanefold_ir::semantics::{ScalarValue, Symbols, Term};
use lanefold_ir::{Attr, Attrs, Const, ConstKind, Function, OpDescriptor, Type};
use lanefold_lang::{Environment, Library};

use crate::Counterexample;
use crate::counterexample::RefinementResult;
use crate::inputs::Inputs;
use crate::logic::{Decision, Model, Problem, Prover};
use crate::refine::RefinementCheck;
use crate::undef::{UndefCandidate, build_undef_variant};

const UNDEF_HINT: &str = "an operand is `undef` here, and each of its uses may see another value: `freeze` an operand that the right side uses more than once";

pub enum Verdict {
    Holds,
    Undecided(String),
    SolverFailed(String),
    Refuted(Box<Counterexample>),
}

#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub library: &'a Library,
    pub environment: &'a Environment,
    /// The source and the target.
    pub functions: [&'a Function; 2],
    /// Equivalent functions to show in a counterexample.
    pub displayed: [&'a Function; 2],
    pub callees: &'a [&'a Function],
    pub inputs: &'a Inputs,
    pub assumptions: &'a [Term],
    /// The indices of the parameters that a counterexample shows as constants.
    pub constant_arguments: &'a [usize],
}

impl Claim<'_> {
    /// Proves the claim for functions whose loops have concrete trip counts.
    pub fn prove(&self, prover: &mut Prover) -> Verdict {
        self.prove_for_inputs(prover, false)
    }

    /// Extends a proof of the claim to inputs in which `candidates` are `undef`.
    pub fn prove_for_undef(&self, prover: &mut Prover, candidates: &[UndefCandidate]) -> Verdict {
        let variant = match build_undef_variant(self.functions, self.inputs, candidates) {
            None => return Verdict::Holds,
            Some(Err(())) => return Verdict::Undecided("an operand that may be `undef` has too many uses".into()),
            Some(Ok(variant)) => variant,
        };
        let functions = variant.functions.each_ref();
        match (Claim { functions, displayed: functions, inputs: &variant.inputs, ..*self })
            .prove_for_inputs(prover, true)
        {
            Verdict::Refuted(counterexample) => Verdict::Refuted(Box::new(Counterexample {
                hint: Some(UNDEF_HINT),
                has_undef: true,
                ..*counterexample
            })),
            verdict => verdict,
        }
    }

    /// If `is_undef_variant`, the claim is known to hold unless the target evaluates some choice twice.
    fn prove_for_inputs(&self, prover: &mut Prover, is_undef_variant: bool) -> Verdict {
        let refinement = match RefinementCheck::new(self.library, self.environment, self.functions, self.callees) {
            Ok(refinement) => refinement,
            Err(error) => return Verdict::Undecided(error.message().into()),
        };
        if let Some(counterexample) = refinement.check_flags() {
            return Verdict::Refuted(counterexample);
        }
        match refinement.build_problem(self.inputs, self.assumptions.to_vec()) {
            Ok(problem) if is_undef_variant && !self.has_repeated_undef(&problem) => Verdict::Holds,
            Ok(problem) => self.decide(&problem, prover),
            Err(error) => Verdict::Undecided(error.message().into()),
        }
    }

    /// Whether the goals of `problem` depend on two uses of one scalar that may be `undef`.
    fn has_repeated_undef(&self, problem: &Problem) -> bool {
        let constants = self.inputs.symbols.constants.iter().filter(|constant| !constant.undef.is_empty());
        let (keys, mut seen): (HashSet<_>, _) =
            (constants.flat_map(|constant| &constant.scalars).map(|scalar| &scalar.bits).collect(), HashSet::new());
        let choices = problem.get_live_target_choices();
        choices
            .iter()
            .filter_map(|choice| choice.request.key.as_ref())
            .any(|key| keys.contains(key) && !seen.insert(key))
    }

    /// Decides `problem`, which is this claim's.
    pub fn decide(&self, problem: &Problem, prover: &mut Prover) -> Verdict {
        match prover.decide(problem) {
            Decision::Valid => Verdict::Holds,
            Decision::Failed(reason) => Verdict::SolverFailed(reason),
            Decision::Invalid(model) => self.replay(problem, &model),
            Decision::Undecided => Verdict::Undecided("the solver reached its work limit".into()),
        }
    }

    /// A counterexample is reported only if the interpreter reproduces it.
    fn replay(&self, problem: &Problem, model: &Model) -> Verdict {
        let (mut inputs, mut functions) = (self.inputs.evaluate(problem, model), self.displayed.map(Function::clone));
        let mut evaluate = model.create_evaluator(false);
        inputs
            .symbols
            .integers
            .iter_mut()
            .chain(inputs.symbols.constants.iter_mut().flat_map(|constant| &mut constant.undef))
            .for_each(|term| *term = evaluate(term));
        functions.iter_mut().for_each(|function| concretize_symbols(function, &inputs));
        for &index in self.constant_arguments.iter().rev() {
            let get_param = |function: &Function| function.params(function.entry())[index];
            let Some(constant) =
                build_constant(functions[0].ty(get_param(&functions[0])), &inputs.arguments[index], &[])
            else {
                continue;
            };
            inputs.arguments.remove(index);
            for function in &mut functions {
                let (entry, param) = (function.entry(), get_param(function));
                function.replace_uses(param, constant.into());
                function.set_params(
                    entry,
                    &Vec::from_iter(function.params(entry).iter().copied().filter(|&other| other != param)),
                );
            }
        }
        let refinement = RefinementCheck::new(self.library, self.environment, functions.each_ref(), self.callees);
        match refinement.and_then(|refinement| refinement.replay_counterexample(&inputs)) {
            Ok(RefinementResult::Differs(counterexample)) => Verdict::Refuted(counterexample),
            Ok(RefinementResult::Inconclusive) => {
                Verdict::Undecided("the two sides can differ, but perhaps only as fast-math flags allow".into())
            }
            Ok(_) => Verdict::Undecided("the interpreter does not reproduce the solver's counterexample".into()),
            Err(error) => Verdict::Undecided(error.message().into()),
        }
    }
}

/// Returns the constant of type `ty` with the concrete `scalars`, and with `undef` where `undef` is true.
fn build_constant(ty: Type, scalars: &[ScalarValue], undef: &[Term]) -> Option<Const> {
    let build_lane = |(lane, scalar): (usize, &ScalarValue)| match undef.get(lane).and_then(Term::to_bool) {
        Some(true) => Some(Const::undef(ty.element())),
        _ => scalar.to_constant(ty.element()),
    };
    let lanes: Vec<Const> = scalars.iter().enumerate().map(build_lane).collect::<Option<_>>()?;
    match ty.lanes() {
        None => (lanes.len() == 1).then(|| lanes[0]),
        Some(count) if count.scalable => lanes.iter().all(|&lane| lane == lanes[0]).then(|| Const::splat(ty, lanes[0])),
        Some(_) => Some(Const::vector(ty, lanes)),
    }
}

fn concretize_constant(constant: Const, symbols: &Symbols) -> Const {
    match constant.kind() {
        ConstKind::Splat(lane) => Const::splat(constant.ty(), concretize_constant(*lane, symbols)),
        ConstKind::Elements(lanes) => {
            Const::vector(constant.ty(), lanes.iter().map(|&lane| concretize_constant(lane, symbols)).collect())
        }
        _ => {
            let symbol = symbols.constants.iter().find(|symbol| symbol.constant == constant);
            symbol.and_then(|symbol| build_constant(constant.ty(), &symbol.scalars, &symbol.undef)).unwrap_or(constant)
        }
    }
}

/// Replaces the symbolic constants and attributes of `function` by their values in the concrete `inputs`.
fn concretize_symbols(function: &mut Function, inputs: &Inputs) {
    let get_integer = |index: &u32| {
        inputs.symbols.integers[*index as usize].to_signed().and_then(|value| value.try_into().ok()).unwrap_or(0)
    };
    let concretize_attr = |attr: &Attr| match attr {
        Attr::SymbolicInt(index) => Attr::Int(get_integer(index)),
        Attr::SymbolicInts(indices) => Attr::Ints(indices.iter().map(get_integer).collect()),
        _ => attr.clone(),
    };
    for op in function.walk(function.body()) {
        let descriptor = function.descriptor(op);
        let attrs = Attrs::new(&Vec::from_iter(descriptor.attrs.values().iter().map(concretize_attr)));
        function.set_descriptor(op, OpDescriptor { attrs, ..descriptor });
        for (index, operand) in function.collect_operands(op).into_iter().enumerate() {
            if let Some(constant) = operand.as_const() {
                function.set_operand(op, index, concretize_constant(constant, &inputs.symbols).into());
            }
        }
    }
}
