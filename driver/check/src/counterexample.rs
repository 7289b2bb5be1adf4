//! Counterexamples to refinement, in a form that `lanefold run` replays.

use std::collections::BTreeMap;
use std::fmt;

use lanefold_ir::semantics::Term;
use lanefold_ir::text::commas;
use lanefold_ir::{Flags, Function, Result, Traits, TypeClasses, TypeKind};

use crate::Invocation;
use crate::access::Location;
use crate::arguments::{format_bytes, format_scalar, format_value};
use crate::heap::scalar_to_byte;
use crate::inputs::Inputs;
use crate::logic::{Decision, Model, Problem, Prover};
use crate::refine::{Difference, Execution, RefinementCheck, collect_differences};
use crate::rule_proof::uses_vscale;
use crate::tracing_memory::{InitialMemory, NondetSource, STACK_REGION};

/// A function that a rewrite miscompiles.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// A one-sentence description of the mismatch.
    pub problem: String,
    /// The most likely cause.
    pub hint: Option<&'static str>,
    /// A `.lf` module with the functions `@before` and `@after`.
    pub program: String,
    /// The inputs that show the mismatch; `None` if it was detected statically.
    pub invocation: Option<Invocation>,
    /// Whether `program` has `undef` in place of some arguments, so that only it shows the mismatch.
    pub has_undef: bool,
    pub(crate) inputs: Option<Inputs>,
}

/// The result of a refinement check on concrete inputs.
pub enum RefinementResult {
    /// The source has undefined behaviour, so any target refines it.
    Vacuous,
    Agrees,
    /// The results differ, but unexplored nondeterminism or an unmodelled fast-math flag may permit that.
    Inconclusive,
    Differs(Box<Counterexample>),
}

impl Inputs {
    /// Returns the concrete inputs that `model` gives these symbolic ones, with the target's choices in `problem`.
    pub fn evaluate(&self, problem: &Problem, model: &Model) -> Inputs {
        let (mut evaluate, mut inputs) = (model.create_evaluator(false), self.clone());
        let constants = inputs.symbols.constants.iter_mut().map(|constant| &mut constant.scalars);
        inputs
            .arguments
            .iter_mut()
            .chain(constants)
            .flatten()
            .for_each(|value| *value = value.map_terms(&mut evaluate));
        inputs.assumptions.readable.iter_mut().for_each(|(address, _)| *address = evaluate(address));
        let mut choices = Vec::new();
        for choice in &problem.target_choices {
            if evaluate(&choice.request.condition).to_bool() == Some(true) {
                choices.push(evaluate(&choice.value));
            }
        }
        Inputs {
            nondet_source: NondetSource::Fixed(choices),
            initial_memory: InitialMemory::Model(model.clone()),
            ..inputs
        }
    }
}

impl RefinementCheck<'_> {
    fn format_program(&self) -> String {
        let format_renamed = |function: &Function, name: &str| {
            let mut function = function.clone();
            function.name = name.into();
            function.to_string()
        };
        let layout = if self.layout.big_endian { "> target datalayout = \"E\"\n" } else { "" };
        format!("{layout}{}{}", format_renamed(self.source, "before"), format_renamed(self.target, "after"))
    }

    /// Returns a counterexample if the target has a value-changing fast-math flag that the source lacks.
    pub fn check_flags(&self) -> Option<Box<Counterexample>> {
        // The flags of an opaque call are in its text, so they cannot be compared.
        let has_calls = self.source.live_ops().any(|op| self.source.opcode(op).is(Traits::OPAQUE));
        let added_flags = Some(self.find_added_flags()).filter(|added_flags| !added_flags.is_empty() && !has_calls)?;
        let problem = format!(
            "the new code has the flag `{}`, which lets it give other values, but the old code does not",
            commas(added_flags.words())
        );
        Some(Box::new(Counterexample {
            problem,
            hint: Some("carry over only the matched op's own flags, with `{flags}`"),
            program: self.format_program(),
            invocation: None,
            has_undef: false,
            inputs: None,
        }))
    }

    /// Checks that the target refines the source on the concrete `inputs`.
    pub fn check_refinement(&self, inputs: &Inputs) -> Result<RefinementResult> {
        self.compare_concretely(inputs, || {
            self.build_problem(inputs, Vec::new())
                .map_or(Decision::Undecided, |problem| Prover::default().decide(&problem))
        })
    }

    /// The same, for inputs on which no choices of the source are known to match the target.
    pub fn replay_counterexample(&self, inputs: &Inputs) -> Result<RefinementResult> {
        self.compare_concretely(inputs, || Decision::Invalid(Model::default()))
    }

    /// `search_choices` decides whether other choices of the source than zeros match the target.
    fn compare_concretely(
        &self,
        inputs: &Inputs,
        search_choices: impl FnOnce() -> Decision,
    ) -> Result<RefinementResult> {
        let source = self.run_source(inputs, NondetSource::Fixed(Vec::new()), None)?;
        if source.ub_error.is_some() {
            return Ok(RefinementResult::Vacuous);
        }
        let target = self.run_target(inputs, &source, None)?;
        let differences = collect_differences(&source, &target, &inputs.assumptions);
        // A reassociated product in a loop may overflow to infinity, which a later `nnan` turns into poison.
        let may_overflow = self.flags.contains(Flags::REASSOC)
            && self.flags.intersects(Flags::NNAN | Flags::NINF)
            && self.source.next_block(self.source.entry()).is_some();
        let is_inexact = |(_, difference): &(Term, Difference)| match difference {
            Difference::Value(_) | Difference::Byte(_) => self.is_relaxed(),
            Difference::Poison(_) => may_overflow,
            _ => false,
        };
        let Some((_, difference)) = differences.iter().find(|difference| !is_inexact(difference)) else {
            return Ok(if differences.is_empty() { RefinementResult::Agrees } else { RefinementResult::Inconclusive });
        };
        match (!source.memory.choices.is_empty()).then(search_choices) {
            Some(Decision::Valid) => return Ok(RefinementResult::Agrees),
            Some(Decision::Undecided | Decision::Failed(_)) => return Ok(RefinementResult::Inconclusive),
            Some(Decision::Invalid(_)) | None => {}
        }
        let (problem, hint) = self.describe_difference(inputs, &source, &target, difference);
        let choices = target.memory.choices.iter().map(|choice| choice.value.clone()).collect();
        Ok(RefinementResult::Differs(Box::new(Counterexample {
            problem,
            hint,
            program: self.format_program(),
            invocation: Some(self.build_invocation(inputs, &source, &target)),
            has_undef: false,
            inputs: Some(Inputs { nondet_source: NondetSource::Fixed(choices), ..inputs.clone() }),
        })))
    }

    fn describe_difference(
        &self,
        inputs: &Inputs,
        source: &Execution,
        target: &Execution,
        difference: &Difference,
    ) -> (String, Option<&'static str>) {
        let scalars = self.result_scalars(inputs.vscale);
        let describe_result = |index: usize| match self.source.results[..] {
            [result_type] if result_type.is(TypeClasses::LANE) => "the result".into(),
            [result_type] if result_type.is(TypeClasses::VECTOR) => format!("lane {index} of the result"),
            _ => format!("scalar {index} of the results"),
        };
        let has_poison =
            inputs.arguments.iter().flatten().any(|scalar_value| scalar_value.poison.to_bool() == Some(true));
        let poison_hint = "an input is poison here: `select` stops a poison lane where `and` does not, and `freeze` makes it some value";
        let format_address = |location: &Location| format!("{:#x}", location.offset);
        let disabled_lane_hint = Some(
            "a disabled lane may lie outside the object, or belong to another thread: never touch it, even to write back its old value",
        );
        match difference {
            Difference::Undefined => {
                let ub_message = target.ub_error.as_ref().map_or("undefined behaviour", |ub_error| ub_error.message());
                let hint = match ub_message {
                    _ if ub_message.contains("aligned") => {
                        Some("a lane is only as aligned as its offset allows: see `lane_align` and `align_at`")
                    }
                    _ if ub_message.contains("poison") && has_poison && !ub_message.contains("by -1") => {
                        Some(poison_hint)
                    }
                    _ if ub_message.contains("divi") => {
                        Some("a disabled lane must divide by 1: select the divisor by the mask and the evl")
                    }
                    _ if ub_message.contains("poison") => {
                        Some("a flag such as `inbounds` or `nsw` may not hold for the new operands")
                    }
                    _ => None,
                };
                (format!("the new code has {ub_message}, where the old code is defined"), hint)
            }
            &Difference::Poison(index) => {
                let hint = if has_poison {
                    poison_hint
                } else {
                    "a flag such as `nsw` or `nnan` may not hold for the new op or its operands, or a shift or an index may be out of range"
                };
                (
                    format!(
                        "{} was {}, but becomes poison",
                        describe_result(index),
                        format_scalar(scalars[index], &source.results[index])
                    ),
                    Some(hint),
                )
            }
            &Difference::Value(index) => {
                let [old, new] =
                    [source, target].map(|execution| format_scalar(scalars[index], &execution.results[index]));
                let has_evl =
                    self.source.params(self.source.entry()).iter().any(|&param| self.source.value_name(param) == "evl");
                let hint = "look at the lanes that the mask or the evl disables: they must not count, and for some ops the evl is data";
                let is_nan = |execution: &Execution| match *scalars[index].kind() {
                    TypeKind::Float(kind) => execution.results[index].bits.is_nan(kind).to_bool() == Some(true),
                    _ => false,
                };
                let nan_hint = "`select`, `fneg`, `fabs` and `copysign` keep the bits of a NaN, where arithmetic may change its sign and its quiet bit";
                let hint = if is_nan(source) && is_nan(target) { Some(nan_hint) } else { has_evl.then_some(hint) };
                (format!("{} was {old}, but becomes {new}", describe_result(index)), hint)
            }
            &Difference::Provenance(index) => (
                format!("{} keeps its address, but is based on another pointer", describe_result(index)),
                Some("pointers with equal addresses may belong to different objects, and each may access only its own"),
            ),
            Difference::Writes(address) => (
                format!(
                    "the new code writes the byte at {}, which the old code does not write",
                    format_address(address)
                ),
                disabled_lane_hint,
            ),
            Difference::Reads(address) => (
                format!(
                    "the new code reads the byte at {}, which the old code does not touch",
                    format_address(address)
                ),
                disabled_lane_hint,
            ),
            Difference::Byte(address) => {
                let [old, new] = [source, target].map(|execution| {
                    scalar_to_byte(&execution.memory.get_byte(address))
                        .map_or("poison".into(), |byte| format!("{byte:#04x}"))
                });
                (format!("the byte at {} ended up as {old}, but now as {new}", format_address(address)), None)
            }
        }
    }

    /// Formats `inputs` as an invocation, with only the memory bytes that `source` accesses.
    fn build_invocation(&self, inputs: &Inputs, source: &Execution, target: &Execution) -> Invocation {
        let types = self.source.params(self.source.entry()).iter().map(|&param| self.source.ty(param));
        let locations = source.memory.accesses.accesses.iter().map(|access| &access.location);
        let accessed: BTreeMap<_, _> = locations
            .filter(|location| location.region != STACK_REGION)
            .map(|location| (location.offset, scalar_to_byte(&inputs.initial_memory.get_byte(location))))
            .collect();
        let accessed: Vec<_> = accessed.into_iter().collect();
        let format_object = |bytes: &[(u64, Option<u8>)]| {
            format!("{:#x}={}", bytes[0].0, format_bytes(&bytes.iter().map(|byte| byte.1).collect::<Vec<_>>()))
        };
        Invocation {
            arguments: types
                .zip(&inputs.arguments)
                .map(|(ty, scalar_values)| format_value(&self.layout, inputs.vscale, ty, scalar_values))
                .collect(),
            memory: accessed.chunk_by(|low, high| low.0 + 1 == high.0).map(format_object).collect(),
            choices: target
                .memory
                .choices
                .iter()
                .map(|choice| choice.value.resize(64, false).to_u64().unwrap_or(0))
                .collect(),
            vscale: if [self.source, self.target].into_iter().any(uses_vscale) { inputs.vscale } else { 1 },
        }
    }
}

/// The options and arguments of `lanefold run`, quoted for a shell.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.memory.iter().try_for_each(|object| write!(f, " --memory {object}"))?;
        if self.choices.iter().any(|&choice| choice != 0) {
            write!(f, " --choices {}", commas(&self.choices).replace(' ', ""))?;
        }
        if self.vscale > 1 {
            write!(f, " --vscale {}", self.vscale)?;
        }
        f.write_str(if self.arguments.iter().any(|text| text.starts_with('-')) { " --" } else { "" })?;
        self.arguments
            .iter()
            .try_for_each(|text| if text.contains('[') { write!(f, " '{text}'") } else { write!(f, " {text}") })
    }
}
