//! Tests that run a whole pass on a program, and expect some rules to fire in it.

use std::sync::Arc;

use lanefold_engine::{Engine, Observer, Options, Step};
use lanefold_ir::{Diagnostic, Function, Result, verify};
use lanefold_lang::{Environment, Library, PassTest, RuleId};

use crate::test::parse_pass_test;
use crate::{Validation, validate};

/// The number of inputs on which each step is validated.
const RUNS_PER_STEP: usize = 12;

/// One function of a test.
pub struct TestedFunction<'a> {
    pub environment: &'a Environment,
    pub original: &'a Function,
    pub callees: &'a [&'a Function],
}

/// Validates the function against the original each time that `rule` fires.
struct StepValidator<'a> {
    library: &'a Library,
    tested: &'a TestedFunction<'a>,
    rule: RuleId,
    has_fired: bool,
}

impl StepValidator<'_> {
    fn compare(&self, function: &Function, step_name: &str) -> Result<Validation> {
        verify(function)
            .map_err(|error| Diagnostic::new(format!("{step_name} builds invalid IR: {}", error.message())))?;
        let &TestedFunction { environment, original, callees } = self.tested;
        match validate(self.library, environment, [original, function], callees, RUNS_PER_STEP)? {
            Validation::Differ(counterexample) => {
                Err(Diagnostic::new(format!("{step_name} is wrong: {}", counterexample.problem)))
            }
            other => Ok(other),
        }
    }
}

impl Observer for StepValidator<'_> {
    fn rewritten(&mut self, step: &Step) -> Result<()> {
        if step.rule == self.rule {
            self.has_fired = true;
            self.compare(step.function, &format!("rule `{}`", self.library.rule(self.rule).name))?;
        }
        Ok(())
    }
}

/// Calls `check` with each function of `test`, and with a closure that runs the pass on it under an observer.
pub fn for_each_function(
    library: &Library,
    test: &PassTest,
    mut check: impl FnMut(&TestedFunction, &mut dyn FnMut(&mut dyn Observer) -> Result<Function>) -> Result<()>,
) -> Result<()> {
    let (module, functions) = parse_pass_test(library, test)?;
    let options = Options {
        settings: test.test.settings.iter().map(|(name, _, value)| (name.clone(), value.clone())).collect(),
        ..Options::default()
    };
    let target = test
        .test
        .target
        .as_ref()
        .map(|(name, span)| library.find_target(name).map_err(|error| error.or_at(*span)))
        .transpose()?;
    let mut engine = Engine::new(library, Arc::new(module.layout.clone()), &options).with_module(module);
    let (environment, stages, callees): (_, _, Vec<_>) =
        (engine.environment(target)?, library.find_pass(&test.pass)?, functions.iter().collect());
    for original in &functions {
        check(&TestedFunction { environment: &environment, original, callees: &callees }, &mut |observer| {
            let mut function = original.clone();
            engine
                .run(&mut function, &stages, target, Some(observer))
                .map(|()| function)
                .map_err(|mut errors| errors.swap_remove(0))
        })?;
    }
    Ok(())
}

/// Runs `test` for `rule`, one of the rules that it names.
pub fn run(library: &Library, rule: RuleId, test: &PassTest) -> Result<()> {
    let mut has_fired = false;
    for_each_function(library, test, |tested, run_pass| {
        let mut validator = StepValidator { library, tested, rule, has_fired: false };
        let function = run_pass(&mut validator)?;
        has_fired |= validator.has_fired;
        validator.compare(&function, &format!("the pass `{}`", test.pass)).map(|_| ())
    })?;
    if has_fired {
        Ok(())
    } else {
        Err(Diagnostic::new(format!("rule `{}` did not fire in this test", library.rule(rule).name)))
    }
}
