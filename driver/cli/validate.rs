//! `--validate`: differential testing of each function, and locating the step that miscompiles it.

use lanefold::check::{Counterexample, Validation, replay, validate};
use lanefold::engine::{Observer, Step};
use lanefold::ir::{Function, Span};
use lanefold::{Diagnostic, FunctionPair, Library, Pipeline, Program, describe_counterexample};

use crate::cli::{Outcome, report};

/// The number of generated inputs per function.
const RUNS_PER_FUNCTION: usize = 64;

/// Replays a counterexample after each step, and fails at the first that shows it.
struct StepValidator<'a> {
    library: &'a Library,
    pair: &'a FunctionPair<'a>,
    counterexample: &'a Counterexample,
}

impl StepValidator<'_> {
    fn validate_step(
        &self,
        function: &Function,
        span: Span,
        describe_step: impl FnOnce() -> String,
    ) -> Result<(), Diagnostic> {
        let (pair, functions) = (self.pair, [self.pair.functions[0], function]);
        match replay(self.library, &pair.environment, functions, pair.get_callees(), self.counterexample)? {
            Validation::Differ(counterexample) => {
                Err(describe_counterexample(span, &describe_step(), function, &counterexample))
            }
            _ => Ok(()),
        }
    }
}

impl Observer for StepValidator<'_> {
    fn rewritten(&mut self, step: &Step) -> Result<(), Diagnostic> {
        let rule = self.library.rule(step.rule);
        self.validate_step(step.function, step.span, || {
            format!("rule `{}` ({})", rule.name, self.library.locate(rule.location))
        })
    }

    fn finished(&mut self, stage: &str, function: &Function) -> Result<(), Diagnostic> {
        self.validate_step(function, Span::line_from(function.origin.offset), || format!("the stage `{stage}`"))
    }
}

/// Runs `pipeline` on the input of `pair` again, and returns the error for the first step that shows `counterexample`.
pub fn locate_fault(
    library: &Library,
    pipeline: &Pipeline,
    program: &Program,
    pair: &FunctionPair,
    counterexample: &Counterexample,
) -> Result<Vec<Diagnostic>, Diagnostic> {
    let (original, mut validator) = (pair.functions[0], StepValidator { library, pair, counterexample });
    let result = pipeline.engine(program).run(
        &mut original.clone(),
        pipeline.stages(),
        pipeline.target(program, original)?,
        Some(&mut validator),
    );
    let blame_pipeline = || {
        vec![describe_counterexample(Span::line_from(original.origin.offset), "the pipeline", original, counterexample)]
    };
    Ok(result.err().unwrap_or_else(blame_pipeline))
}

/// Validates each function of `program` against its counterpart in `originals`, the input of `pipeline`.
pub fn validate_program(originals: &[Function], library: &Library, pipeline: &Pipeline, program: &Program) -> Outcome {
    let (callees, mut errors) = (FunctionPair::list_callees(originals, program), Vec::new());
    for pair in FunctionPair::collect(&callees, pipeline, program)?.iter().filter(|pair| pair.is_changed()) {
        let (original, validation) = (
            pair.functions[0],
            validate(library, &pair.environment, pair.functions, pair.get_callees(), RUNS_PER_FUNCTION),
        );
        match validation.map_err(|error| error.in_source(program.source()))? {
            Validation::Agree(_) => {}
            Validation::Skipped(reason) => {
                let warning = Diagnostic::at(
                    Span::line_from(original.origin.offset),
                    format!("`@{}` was not validated: {reason}", original.name),
                );
                report(&warning.in_source(program.source()).into_warning());
            }
            Validation::Differ(counterexample) => {
                errors.extend(locate_fault(library, pipeline, program, pair, &counterexample)?)
            }
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(program.located(errors).into()) }
}
