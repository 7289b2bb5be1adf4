//! Testing a rule: its explicit tests, then instances generated from its pattern.

use std::sync::{Arc, Mutex, PoisonError};

use lanefold_ir::{Diagnostic, Function, Result, Span, text, verify};
use lanefold_lang::{
    Environment, Expectation, Library, Location, PassTest, Reach, RuleId, RuleTest, Sampler, SymbolTable,
};

use crate::differential::generate_rewrites;
use crate::{Counterexample, Validation, explain_rule, validate};

/// The base number of instances per rule, divided among its family, and the number of inputs per instance.
const BASE_INSTANCE_COUNT: usize = 12;
const RUNS_PER_INSTANCE: usize = 6;

/// A test that failed.
#[derive(Clone, Debug)]
pub struct TestFailure {
    /// The error, with its location.
    pub error: Diagnostic,
    /// A unified diff of the expected and actual programs.
    pub diff: Option<String>,
    /// The inputs on which the rule miscompiles the program.
    pub counterexample: Option<Box<Counterexample>>,
    /// The edit to the rule file that replaces the expected output with the actual output.
    pub expected_update: Option<(Span, String)>,
}

impl From<Diagnostic> for TestFailure {
    fn from(error: Diagnostic) -> TestFailure {
        TestFailure { error, diff: None, counterexample: None, expected_update: None }
    }
}

/// The test results of one rule.
#[derive(Clone, Debug, Default)]
pub struct TestReport {
    /// The number of explicit tests that ran.
    pub written: usize,
    /// The number of generated instances, and the number of those that were validated.
    pub instances: (usize, usize),
    /// Whether the rule fired at all.
    pub has_fired: bool,
    /// The reason that no instance could be validated, if none was.
    pub skip_reason: Option<String>,
    /// The failures.
    pub failures: Vec<TestFailure>,
}

pub(crate) fn build_counterexample_failure(
    library: &Library,
    rule: RuleId,
    counterexample: Box<Counterexample>,
) -> TestFailure {
    let rule = library.rule(rule);
    let error = library.error(rule.location, format!("rule `{}` is wrong: {}", rule.name, counterexample.problem));
    TestFailure {
        counterexample: Some(counterexample.clone()),
        ..counterexample.hint.into_iter().fold(error, Diagnostic::with_help).into()
    }
}

/// Tests `rule`. `instance_multiplier` scales the number of instances, and `seed` determines them.
pub fn test_rule(library: &Library, rule: RuleId, instance_multiplier: usize, seed: u64) -> TestReport {
    let (tests, pass_tests) = (&library.rule(rule).tests, &library.rule(rule).pass_tests);
    let mut report = TestReport { written: tests.len() + pass_tests.len(), ..TestReport::default() };
    for test in pass_tests {
        let result = crate::pass_test::run(library, rule, test);
        report.has_fired |= result.is_ok();
        report
            .failures
            .extend(result.err().map(|error| error.or_at(test.test.span).in_source(library.source(test.file)).into()));
    }
    for test in &library.rule(rule).tests {
        let result = run_explicit_test(library, rule, test, &mut report.has_fired);
        report.failures.extend(result.err().map(|failure| TestFailure {
            error: failure.error.in_source(library.source(library.rule(rule).location.file)),
            ..*failure
        }));
    }
    if report.failures.iter().all(|failure| failure.counterexample.is_none()) {
        let result = test_generated_instances(library, rule, instance_multiplier, seed, &mut report);
        report.failures.extend(result.err().map(|failure| *failure));
    }
    report
}

type TestResult = Result<(), Box<TestFailure>>;

fn box_failure(error: Diagnostic) -> Box<TestFailure> {
    Box::new(error.into())
}

fn test_generated_instances(
    library: &Library,
    rule: RuleId,
    instance_multiplier: usize,
    seed: u64,
    report: &mut TestReport,
) -> TestResult {
    let (members, mut sampler) = (&library.rule(rule).members, Sampler::for_rule(library, rule, seed));
    // A rule with explicit tests gets fewer generated instances, to keep `lanefold test` fast.
    let instances = if library.rule(rule).has_firing_test() && instance_multiplier == 1 {
        BASE_INSTANCE_COUNT / 2
    } else {
        4 * BASE_INSTANCE_COUNT
    };
    // A rule that is exempt from proof gets more inputs.
    let run_multiplier = if library.rule(rule).only_tested.is_some() { 4 * instance_multiplier } else { 1 };
    for &member in members {
        let requested_count = instance_multiplier * (instances / members.len()).max(2);
        let rewrites = generate_rewrites(library, &mut sampler, rule, member, requested_count).map_err(box_failure)?;
        // Where the pattern has few instances, each gets more inputs.
        let runs = run_multiplier * RUNS_PER_INSTANCE * requested_count / rewrites.len().max(1);
        for rewritten in rewrites {
            (report.has_fired, report.instances.0) = (true, report.instances.0 + 1);
            verify(&rewritten.after).map_err(|error| {
                box_failure(
                    library.error(
                        library.rule(rule).location,
                        format!("this rule builds invalid IR: {}", error.message()),
                    ),
                )
            })?;
            match rewritten.validate(library, runs).map_err(box_failure)? {
                Validation::Agree(_) => report.instances.1 += 1,
                Validation::Skipped(reason) => report.skip_reason = Some(reason),
                Validation::Differ(counterexample) => {
                    report.skip_reason = None;
                    return Err(Box::new(build_counterexample_failure(library, rule, counterexample)));
                }
            }
        }
    }
    report.skip_reason = report.skip_reason.take().filter(|_| report.instances.1 == 0);
    Ok(())
}

fn parse(library: &Library, location: Location) -> Result<Vec<Function>> {
    let source = library.source(location.file).text();
    let parse = |&span: &Span| {
        let mut function = Function::new("");
        text::parse_function(source, span, library, &mut function)
            .and_then(|()| verify(&function))
            .and_then(|()| library.verify(&function))
            .map(|()| function)
    };
    text::index_module(source, location.span)?.functions().map(parse).collect()
}

/// Parses the program of `test`, and returns its module context and its flattened functions.
pub(crate) fn parse_pass_test(
    library: &Library,
    test: &PassTest,
) -> Result<(Arc<lanefold_llvm::Context>, Vec<Function>)> {
    let location = Location { file: test.file, span: test.test.input };
    let (module, mut functions) = (parse_module_context(library, location)?, parse(library, location)?);
    functions.iter_mut().for_each(lanefold_builtin::flatten);
    Ok((module, functions))
}

fn parse_module_context(library: &Library, location: Location) -> Result<Arc<lanefold_llvm::Context>> {
    let (source, span) = (library.source(location.file).text(), location.span);
    let module = text::index_module(source, span)?;
    Ok(lanefold_llvm::Context::of(&source[span.range()], &module, |&span| Ok((format!("{span:?}"), span)))?.into())
}

/// Applies `rule` once to each existing op of `function`, and returns whether it fired.
fn apply_once(library: &Library, environment: &Environment, rule: RuleId, function: &mut Function) -> Result<bool> {
    let mut has_fired = false;
    for op in function.walk(function.body()) {
        let members = library.rule(rule).members_for(function.opcode(op));
        for form in members.flat_map(|member| library.forms(rule, member)).collect::<Vec<_>>() {
            if function.block_of(op).is_some()
                && let Ok(matched) = library.try_match(environment, function, op, form)?
            {
                let (bound, inputs): (_, Vec<_>) = (
                    function.op_bound(),
                    function.inputs(op).filter_map(|operand| function.defining_op(operand)).collect(),
                );
                let values = library.build(environment, function, matched)?;
                function.replace_op(op, &values);
                function.erase_dead(&mut inputs.into_iter().chain(function.live_ops_since(bound)).collect());
                has_fired = true;
            }
        }
    }
    Ok(has_fired)
}

/// Applies `rule` once to each op of `functions`, which are its symbol table. Returns the new functions and whether it fired.
fn apply_to_module(
    library: &Library,
    environment: &Environment,
    rule: RuleId,
    mut functions: Vec<Function>,
) -> Result<(Vec<Function>, bool)> {
    let mut has_fired = false;
    if library.rule(rule).reach < Reach::Module {
        for function in &mut functions {
            has_fired |= apply_once(library, environment, rule, function)?;
        }
        return Ok((functions, has_fired));
    }
    let count = functions.len();
    let symbols = SymbolTable::new(functions).map_err(|(functions, index)| {
        Diagnostic::at(
            Span::line_from(functions[index].origin.offset),
            format!("`@{}` is defined twice", functions[index].name),
        )
    })?;
    let symbols = Arc::new(Mutex::new(symbols));
    let (environment, lock_symbols) =
        (environment.clone().with_symbols(symbols.clone()), || symbols.lock().unwrap_or_else(PoisonError::into_inner));
    for index in 0..count {
        let Some(mut function) = lock_symbols().get_entry(index).take() else { continue };
        has_fired |= apply_once(library, &environment, rule, &mut function)?;
        *lock_symbols().get_entry(index) = Some(function);
    }
    Ok((lock_symbols().finish().0.into_iter().flatten().collect(), has_fired))
}

fn run_explicit_test(library: &Library, id: RuleId, test: &RuleTest, has_fired: &mut bool) -> TestResult {
    let (rule, to_location) = (library.rule(id), |span| Location { span, ..library.rule(id).location });
    let named_target = test
        .target
        .as_ref()
        .map(|(name, span)| library.find_target(name).map_err(|error| box_failure(error.or_at(*span))))
        .transpose()?;
    let rule_target = if let lanefold_lang::RuleKind::Target(target) = rule.kind { Some(target) } else { None };
    let (mut environment, before) = (
        Environment::new(library, Default::default(), named_target.or(rule_target)),
        parse(library, to_location(test.input)).map_err(box_failure)?,
    );
    environment.module = Some(parse_module_context(library, to_location(test.input)).map_err(box_failure)?);
    for (name, span, value) in &test.settings {
        environment.set(library, name, value.clone()).map_err(|error| box_failure(error.or_at(*span)))?;
    }
    if before.is_empty() {
        return Err(box_failure(Diagnostic::at(test.span, "this test has no function to apply the rule to")));
    }
    let (after, fired) = apply_to_module(library, &environment, id, before.clone()).map_err(box_failure)?;
    // A function that the rule has created is a callee of the new functions.
    let is_new = |function: &&Function| before.iter().all(|old| old.name != function.name);
    let callees: Vec<_> = before.iter().chain(after.iter().filter(is_new)).collect();
    for (index, old) in before.iter().enumerate() {
        let is_same = |new: &&Function| new.name == old.name;
        let Some(new) = after.get(index).filter(is_same).or_else(|| after.iter().find(is_same)) else { continue };
        verify(new).map_err(|error| {
            box_failure(Diagnostic::at(
                test.span,
                format!("rule `{}` builds invalid IR: {}", rule.name, error.message()),
            ))
        })?;
        if let Validation::Differ(counterexample) =
            validate(library, &environment, [old, new], &callees, RUNS_PER_INSTANCE).map_err(box_failure)?
        {
            return Err(Box::new(build_counterexample_failure(library, id, counterexample)));
        }
    }
    *has_fired |= fired;
    let (message, expected, blessed) = match test.expected {
        Expectation::Fires => return Ok(()),
        Expectation::Unchanged if !fired => return Ok(()),
        Expectation::Unchanged => {
            (format!("rule `{}` fired in a test that expects it not to", rule.name), before, None)
        }
        Expectation::Becomes(_) if !fired => {
            return Err(box_failure(build_not_fired_error(library, &environment, id, test, after)));
        }
        Expectation::Becomes(span) => (
            format!("rule `{}` gives another program than this test expects", rule.name),
            parse(library, to_location(span)).map_err(box_failure)?,
            Some(span),
        ),
    };
    let [expected, actual] = [&expected, &after]
        .map(|functions| functions.iter().map(|function| format!("{function:#}")).collect::<String>());
    if expected == actual && blessed.is_some() {
        return Ok(());
    }
    let diff = similar::TextDiff::from_lines(&expected, &actual)
        .unified_diff()
        .context_radius(20)
        .header("expected", "actual")
        .to_string();
    let expected_update = blessed.map(|span| (span, format_indented(library, to_location(test.span), &after)));
    Err(Box::new(TestFailure { diff: Some(diff), expected_update, ..Diagnostic::at(test.span, message).into() }))
}

fn build_not_fired_error(
    library: &Library,
    environment: &Environment,
    rule: RuleId,
    test: &RuleTest,
    functions: Vec<Function>,
) -> Diagnostic {
    let mut error = Diagnostic::at(test.span, format!("rule `{}` did not fire in this test", library.rule(rule).name));
    for mut function in functions {
        let roots: Vec<_> =
            library.rule(rule).members.iter().filter_map(|&member| library.rule(rule).root(member)).collect();
        for op in function
            .walk(function.body())
            .into_iter()
            .filter(|&op| roots.contains(&function.opcode(op)))
            .collect::<Vec<_>>()
        {
            let line = library.source(library.rule(rule).location.file).position(function.origin(op).offset).line;
            if let Ok(Err(reason)) = explain_rule(library, environment, &mut function, op, rule) {
                error = reason
                    .notes()
                    .iter()
                    .fold(error.with_note(format!("at line {line}, {}", reason.message())), Diagnostic::with_note);
            }
        }
    }
    if error.notes().is_empty() { error.with_note("the test has no op that the rule starts from") } else { error }
}

/// Formats `functions` as the body of a test, with the indentation of `test`.
fn format_indented(library: &Library, test: Location, functions: &[Function]) -> String {
    let line = library.source(test.file).text()[..test.span.start as usize].rsplit('\n').next().unwrap_or_default();
    let indent = &line[..line.len() - line.trim_start().len()];
    let text: String = functions.iter().map(ToString::to_string).collect();
    text.lines().flat_map(|line| ["\n", indent, "  ", line]).chain(["\n", indent]).collect()
}
