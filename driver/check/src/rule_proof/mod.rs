//! Proofs of rules, with symbolic constants, on every type and lane count within stated bounds.

mod coverage;
mod domain;
mod executor;
mod independence;
mod instance;
mod integers;
mod operands;
mod search;
mod state;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub use coverage::{Coverage, InstanceSet};
use hashbrown::HashMap;
pub(crate) use instance::uses_vscale;
use lanefold_engine::{Observer, Step};
use lanefold_ir::Diagnostic;
use lanefold_lang::{FileId, Library, Location, PassTest, RuleId};

use crate::logic::{Solver, work};
use crate::pass_test::for_each_function;
use crate::translation::prove_within;
use crate::{FunctionProof, TestFailure, test_rule};

/// The verification result of a rule.
#[derive(Clone, Debug)]
pub enum Proof {
    /// The rule is correct for every input and constant of every instance.
    Proved(Coverage),
    /// The same for some instances. The others are only tested, or not tried.
    Bounded(Coverage),
    /// The rule fires in a test of a pass whose output is proved to refine its input, within these bounds.
    Validated(String),
    /// The rule is exempt from proof for this reason, and its tests pass.
    Tested(String),
    /// The proof is inconclusive, for this reason.
    Unknown(String),
    /// The rule has a counterexample, or one of its tests fails.
    Refuted(Vec<TestFailure>),
}

/// The parameters of proofs.
#[derive(Clone, Copy, Debug)]
pub struct ProofOptions {
    /// The factor for the work limits and for the number of tests.
    pub effort: u16,
    /// The seed of the tests. No proof depends on it.
    pub seed: u64,
    /// The trip count up to which loops are validated. By default it follows from the loops of the output.
    pub trip_count: Option<u32>,
}

impl Default for ProofOptions {
    fn default() -> Self {
        ProofOptions { effort: 1, seed: 0, trip_count: None }
    }
}

/// The work limit for one function of a test of a pass.
const PASS_TEST_WORK: u64 = 8 * work::SECOND;

/// The address of the library, the file and the offset of a test in it, and the index of a function in that.
type TestedFunctionKey = (usize, FileId, u32, usize);

/// Proves rules, and validates each test of a pass once for all the rules that it names.
pub struct RuleProver<'a> {
    solver: &'a dyn Solver,
    options: ProofOptions,
    function_proofs: Mutex<HashMap<TestedFunctionKey, Arc<OnceLock<FunctionProof>>>>,
}

struct RuleWatcher {
    rule: RuleId,
    has_fired: bool,
}

impl Observer for RuleWatcher {
    fn rewritten(&mut self, step: &Step) -> Result<(), Diagnostic> {
        self.has_fired |= step.rule == self.rule;
        Ok(())
    }
}

/// Tests and proves `rule` with the default options.
pub fn prove(library: &Library, rule: RuleId, solver: &dyn Solver) -> Proof {
    RuleProver::new(solver, ProofOptions::default()).prove(library, rule)
}

impl<'a> RuleProver<'a> {
    /// A prover that passes to `solver` what it cannot decide by itself.
    pub fn new(solver: &'a dyn Solver, options: ProofOptions) -> Self {
        RuleProver { solver, options, function_proofs: Mutex::default() }
    }

    /// Tests `rule`, then proves it. A rule written `<=>` is proved from right to left too.
    pub fn prove(&self, library: &'a Library, rule: RuleId) -> Proof {
        let report = test_rule(library, rule, self.options.effort.into(), self.options.seed);
        match &library.rule(rule).only_tested {
            _ if !report.failures.is_empty() => Proof::Refuted(report.failures),
            Some(reason) => self.validate_pass_tests(library, rule).unwrap_or_else(|| Proof::Tested(reason.clone())),
            None => work::run_with_large_stack(|| search::prove_instances(library, rule, self.solver, &self.options)),
        }
    }

    /// Returns the result of the shortest test of a pass in which `rule` fires, and that is decided.
    fn validate_pass_tests(&self, library: &Library, rule: RuleId) -> Option<Proof> {
        let own_tests = &library.rule(rule).pass_tests;
        let all_tests = library.rules().flat_map(|other| &library.rule(other).pass_tests);
        let mut tests: Vec<_> = all_tests.filter(|test| own_tests.iter().any(|own| own.file == test.file)).collect();
        tests.sort_by_key(|test| (test.test.input.range().len(), test.file, test.test.span.start));
        tests.dedup_by_key(|test| (test.file, test.test.span.start));
        tests.into_iter().find_map(|test| self.validate_pass_test(library, rule, test))
    }

    fn validate_pass_test(&self, library: &Library, rule: RuleId, test: &PassTest) -> Option<Proof> {
        let (location, mut indices, mut result) = (Location { file: test.file, span: test.test.span }, 0.., None);
        // `test_rule` reports an error of the pass for the rules that the test names.
        let _ = for_each_function(library, test, |tested, run_pass| {
            let (mut watcher, index) = (RuleWatcher { rule, has_fired: false }, indices.next().unwrap_or(0));
            let functions = [tested.original, &run_pass(&mut watcher)?];
            if !watcher.has_fired || result.is_some() {
                return Ok(());
            }
            let key = (std::ptr::from_ref(library).addr(), test.file, test.test.span.start, index);
            let entry =
                self.function_proofs.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
            let prove = || {
                prove_within(
                    library,
                    tested.environment,
                    functions,
                    tested.callees,
                    self.solver,
                    &self.options,
                    PASS_TEST_WORK,
                )
            };
            result = match entry.get_or_init(prove) {
                FunctionProof::Proved => Some(Proof::Validated(format!("in {}", library.locate(location)))),
                FunctionProof::Bounded(bounds) => {
                    Some(Proof::Validated(format!("in {}, {bounds}", library.locate(location))))
                }
                FunctionProof::Refuted(counterexample) => {
                    let error = library.error(
                        location,
                        format!("the pass `{}` is wrong in this test: {}", test.pass, counterexample.problem),
                    );
                    Some(Proof::Refuted(vec![TestFailure {
                        counterexample: Some(counterexample.clone()),
                        ..error.into()
                    }]))
                }
                FunctionProof::Unknown(_) => None,
            };
            Ok(())
        });
        result
    }
}
