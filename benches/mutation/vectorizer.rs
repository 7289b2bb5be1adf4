//! How many non-equivalent mutants of the vectorizer's rules translation validation refutes.
//!
//! A mutant counts as non-equivalent if differential testing shows that it miscompiles one of the loops of the rules' tests.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use lanefold::check::{FunctionProof, ProofOptions, Validation, prove_function, validate};
use lanefold::lang::{PassTest, RuleValue};
use lanefold::{Error, Format, Library, Loader, Pipeline, Program, SolverProgram, Source};
use rayon::prelude::*;

use crate::mutants::Mutant;

/// The number of inputs on which each changed function is tested.
const RUNS_PER_FUNCTION: usize = 100;

struct LoopTest {
    text: String,
    target: String,
    settings: Vec<(String, RuleValue)>,
}

fn collect_loop_tests() -> Vec<LoopTest> {
    let mut loader = Loader::new(lanefold::library());
    let directory = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("rewrite/rules");
    for path in lanefold_rules::TESTS {
        loader.load(&directory.join(path)).unwrap_or_else(|error| panic!("{error}"));
    }
    let library = &loader.library;
    let tests: BTreeMap<_, &PassTest> = library
        .rules()
        .flat_map(|rule| &library.rule(rule).pass_tests)
        .map(|test| (test.test.span.start, test))
        .collect();
    let convert = |PassTest { file, test, .. }: &PassTest| LoopTest {
        text: library.source(*file).text()[test.input.range()].into(),
        target: test.target.as_ref().expect("each test names its target").0.clone(),
        settings: test.settings.iter().map(|(name, _, value)| (name.clone(), value.clone())).collect(),
    };
    tests.into_values().map(convert).collect()
}

/// Returns the pipeline of `test`, its input and its output.
fn vectorize<'a>(library: &'a Library, test: &LoopTest) -> Result<(Pipeline<'a>, [Program; 2]), Error> {
    let mut pipeline =
        Pipeline::new(library, ["flatten", "plan_loops", "flatten"])?.with_target(library.find_target(&test.target)?);
    for (name, value) in &test.settings {
        pipeline = pipeline.with_setting(name, value.clone())?;
    }
    let parse = || Program::parse(library, Source::new("test.lf", test.text.as_str()), Format::Lanefold);
    let (mut input, mut output) = (parse()?, parse()?);
    Pipeline::new(library, ["flatten"])?.run(&mut input)?;
    pipeline.run(&mut output)?;
    output.module.functions().try_for_each(lanefold::ir::verify)?;
    Ok((pipeline, [input, output]))
}

/// Returns whether the prover refutes `mutant`, or `None` if no test shows it to be non-equivalent.
fn is_refuted(mutant: &Mutant, tests: &[(LoopTest, Vec<String>)], solver: &SolverProgram) -> Option<bool> {
    let (library, mut result) = (&mutant.load_library().ok()?, None);
    for (test, expected_outputs) in tests {
        let Ok((pipeline, [input, output])) = vectorize(library, test) else { continue };
        let (engine, callees) = (pipeline.engine(&input), Vec::from_iter(input.module.functions()));
        for ((&before, after), expected) in callees.iter().zip(output.module.functions()).zip(expected_outputs) {
            let environment = engine.environment(pipeline.target(&input, before).ok()?).ok()?;
            let differs = || {
                matches!(
                    validate(library, &environment, [before, after], &callees, RUNS_PER_FUNCTION),
                    Ok(Validation::Differ(_))
                )
            };
            if after.to_string() == *expected || !differs() {
                continue;
            }
            match prove_function(library, &environment, [before, after], &callees, solver, &ProofOptions::default()) {
                FunctionProof::Refuted(_) => return Some(true),
                _ => result = Some(false),
            }
        }
    }
    result
}

/// Takes `mutants` in order until `count` are non-equivalent, and fails unless 90% of those are refuted.
pub fn measure(mutants: &[Mutant], count: usize, solver: &SolverProgram) {
    let library = lanefold::library();
    let add_outputs = |test: LoopTest| {
        let (_, [_, output]) = vectorize(&library, &test).unwrap_or_else(|error| panic!("{error}"));
        let outputs = output.module.functions().map(ToString::to_string).collect();
        (test, outputs)
    };
    let (tests, tried_count): (Vec<_>, _) =
        (collect_loop_tests().into_iter().map(add_outputs).collect(), AtomicUsize::new(0));
    let results = mutants.chunks(4 * rayon::current_num_threads()).flat_map(|chunk| {
        tried_count.fetch_add(chunk.len(), Ordering::Relaxed);
        chunk
            .par_iter()
            .with_max_len(1)
            .filter_map(|mutant| Some((mutant, is_refuted(mutant, &tests, solver)?)))
            .collect::<Vec<_>>()
    });
    let results: Vec<_> = results
        .take(count)
        .inspect(|(mutant, is_refuted)| _ = (!is_refuted).then(|| mutant.print_as_survivor()))
        .collect();
    let refuted_count = results.iter().filter(|(_, is_refuted)| *is_refuted).count();
    println!(
        "{refuted_count} of {} non-equivalent mutants refuted, among {} tried",
        results.len(),
        tried_count.into_inner()
    );
    assert!(refuted_count * 100 >= results.len() * 90, "fewer than 90% are refuted");
}
