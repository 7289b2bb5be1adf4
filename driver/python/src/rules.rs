//! Testing and proving.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use lanefold::check::{Answer, ProofOptions, Response, RuleProver, Solver, TestFailure, test_rule};
use lanefold::lang::RuleId;
use lanefold::{FunctionPair, SolverProgram};
use pyo3::prelude::*;

use crate::error::{Diagnostic, Outcome, run_detached};
use crate::program::Program;

/// A loaded rule file, with the library as it was just after loading it.
#[pyclass(module = "lanefold", frozen)]
pub struct RuleFile(pub lanefold::RuleFile);

impl RuleFile {
    fn get_rule_name(&self, id: RuleId) -> &'static str {
        self.0.library.rule(id).name.as_str()
    }

    fn find_rule(&self, name: &str) -> Outcome<RuleId> {
        let build_error = || {
            lanefold::Diagnostic::new(format!("{} has no rule `{name}`", self.0.path.display()))
                .suggest(name, self.rule_names())
        };
        Ok(self.0.rules("").find(|&id| self.get_rule_name(id) == name).ok_or_else(build_error)?)
    }

    fn convert_failures(&self, failures: &[TestFailure]) -> Vec<Diagnostic> {
        failures.iter().map(|failure| Diagnostic::from(&failure.error).with_rendering(self.0.report(failure))).collect()
    }
}

#[pymethods]
impl RuleFile {
    /// The names of its rules, in order.
    #[getter]
    fn rule_names(&self) -> Vec<&'static str> {
        self.0.rules("").map(|id| self.get_rule_name(id)).collect()
    }

    /// Run the written tests of the rule `name`, and `effort` times the usual number of generated ones.
    #[pyo3(signature = (name, *, effort = NonZeroU16::MIN, seed = 0))]
    fn test_rule(&self, py: Python<'_>, name: &str, effort: NonZeroU16, seed: u64) -> Outcome<TestResult> {
        let id = self.find_rule(name)?;
        let report = run_detached(py, || Ok(test_rule(&self.0.library, id, effort.get().into(), seed)))?;
        Ok(TestResult {
            name: self.get_rule_name(id),
            written_count: report.written,
            generated_count: report.instances.0,
            has_fired: report.has_fired,
            failures: self.convert_failures(&report.failures),
        })
    }
}

/// The result of testing a rule. It is true if no test has failed.
#[pyclass(module = "lanefold", frozen, get_all)]
pub struct TestResult {
    /// The name of the rule.
    name: &'static str,
    /// The number of written tests.
    written_count: usize,
    /// The number of generated tests.
    generated_count: usize,
    /// Whether the rule has fired in any test.
    has_fired: bool,
    /// The failed tests.
    failures: Vec<Diagnostic>,
}

#[pymethods]
impl TestResult {
    fn __bool__(&self) -> bool {
        self.failures.is_empty()
    }

    fn __repr__(&self) -> String {
        format!("<TestResult {}: {} failure(s)>", self.name, self.failures.len())
    }
}

/// The result of proving a rule or a function. It is true if there is no problem, which a bounded proof allows.
#[pyclass(module = "lanefold", frozen, get_all)]
pub struct Proof {
    /// The name of the rule or the function.
    name: String,
    /// `proved`, `bounded`, `validated`, `tested`, `unknown` or `refuted`.
    verdict: String,
    /// What the proof covers, or the reason for the verdict.
    detail: String,
    /// The counterexamples and other errors.
    problems: Vec<Diagnostic>,
}

#[pymethods]
impl Proof {
    fn __bool__(&self) -> bool {
        self.problems.is_empty()
    }

    fn __repr__(&self) -> String {
        format!("<Proof {}: {} ({})>", self.name, self.verdict, self.detail)
    }
}

/// Proves rules and programs with the SMT solver that the command `solver` starts. With `None`, only what lanefold can
/// decide alone is proved.
///
/// `effort` multiplies the work limits, `trip_count` bounds loops, `timeout` limits one query in seconds, and `cache` is
/// a directory for the solver's answers.
#[pyclass(module = "lanefold", frozen)]
pub struct Prover {
    solver: Box<dyn Solver + Send>,
    options: ProofOptions,
}

struct NoSolver;

impl Solver for NoSolver {
    fn solve(&self, _script: &str) -> Response {
        Response { answer: Answer::Unknown("it needs an SMT solver".into()), resource_count: 0 }
    }
}

#[pymethods]
impl Prover {
    #[new]
    #[pyo3(signature = (solver = Some("z3"), *, effort = NonZeroU16::MIN, trip_count = None, timeout = None, cache = None))]
    fn new(
        py: Python<'_>,
        solver: Option<&str>,
        effort: NonZeroU16,
        trip_count: Option<u16>,
        timeout: Option<u32>,
        cache: Option<PathBuf>,
    ) -> Outcome<Prover> {
        let options =
            ProofOptions { effort: effort.get(), trip_count: trip_count.map(u32::from), ..ProofOptions::default() };
        let Some(command) = solver else { return Ok(Prover { solver: Box::new(NoSolver), options }) };
        let mut solver = py.detach(|| SolverProgram::new(command))?;
        (solver.timeout, solver.cache) = (timeout.map(|seconds| Duration::from_secs(seconds.into())), cache);
        Ok(Prover { solver: Box::new(solver), options })
    }

    /// Prove the rule `name` of `file`, and check that it can fire and does not loop, as `lanefold check` does.
    fn check_rule(&self, py: Python<'_>, file: &RuleFile, name: &str) -> Outcome<Proof> {
        let id = file.find_rule(name)?;
        let check = run_detached(py, || Ok(file.0.check_rule(id, &RuleProver::new(&*self.solver, self.options))))?;
        let problems = file.convert_failures(&check.problems);
        Ok(Proof { name: name.into(), verdict: check.verdict.to_string(), detail: check.detail, problems })
    }

    /// Prove that each function of `after`, or only `function`, refines its namesake in `before`, as `lanefold prove` does.
    #[pyo3(signature = (before, after, *, function = None))]
    fn prove_refinement(
        &self,
        py: Python<'_>,
        before: &Program,
        after: &Program,
        function: Option<&str>,
    ) -> Outcome<Vec<Proof>> {
        after.check_library(before.get_library())?;
        let prove_programs = |library: &lanefold::Library, before: &lanefold::Program, after: &lanefold::Program| {
            let callees: Vec<_> = before.module.functions().collect();
            let prove_pair = |pair: &FunctionPair| {
                let (proof, verdict, detail) = pair.prove(library, &*self.solver, &self.options);
                let problem =
                    pair.describe_failure(&proof).map(|error| Diagnostic::from(&error.in_source(after.source())));
                Proof {
                    name: pair.functions[0].name.clone(),
                    verdict: verdict.to_string(),
                    detail,
                    problems: Vec::from_iter(problem),
                }
            };
            Ok(FunctionPair::match_programs(library, [before, after], &callees, function)?
                .iter()
                .map(prove_pair)
                .collect())
        };
        run_detached(py, || {
            before
                .read_verified(|library, before| after.read_verified(|_, after| prove_programs(library, before, after)))
        })
    }
}
