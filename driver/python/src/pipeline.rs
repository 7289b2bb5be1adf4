//! Pipelines, and what they report.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use lanefold::engine::Observer;
use lanefold::lang::RuleValue;
use lanefold::{Driver, OpExplanation, OpSelection, ir};
use pyo3::prelude::*;

use crate::callback::convert_result;
use crate::error::{Outcome, run_detached};
use crate::library::Library;
use crate::program::{Program, choose_format, parse_format};
use crate::results::{Explanation, Report, Stage, Stats};
use crate::store::LibraryStore;

/// The `passes` to run in order: pipelines such as `legalize` and `vectorize`, registered passes, and rule sets.
///
/// `target` is by default the one for the module's triple. `driver` is `greedy` or `egraph`. `settings` overrule the
/// target's. `simplify` runs the simplifier before each conversion, and `partial` keeps the ops that cannot be
/// legalized.
#[pyclass(module = "lanefold", frozen)]
pub struct Pipeline {
    library: Arc<LibraryStore>,
    passes: Vec<String>,
    target: Option<String>,
    driver: Driver,
    settings: Vec<(String, RuleValue)>,
    has_simplifier: bool,
    is_partial: bool,
    threads: Option<NonZeroUsize>,
}

impl Pipeline {
    /// Calls `action` with the pipeline for the present state of the library.
    fn with_pipeline<R>(
        &self,
        action: impl FnOnce(&lanefold::Library, &lanefold::Pipeline) -> Outcome<R>,
    ) -> Outcome<R> {
        let state = self.library.get_state();
        let library = &state.loader.library;
        let mut pipeline =
            lanefold::Pipeline::new(library, &self.passes)?.with_driver(self.driver).with_partial(self.is_partial);
        if let Some(target) = &self.target {
            pipeline = pipeline.with_target(library.find_target(target)?);
        }
        for (name, value) in &self.settings {
            pipeline = pipeline.with_setting(name, value.clone())?;
        }
        let pipeline = if self.has_simplifier { pipeline.with_simplifier() } else { pipeline };
        // Callbacks need the interpreter lock anyway, and their exceptions must be raised on the calling thread.
        let threads = if state.has_callbacks { Some(NonZeroUsize::MIN) } else { self.threads };
        action(library, &threads.into_iter().fold(pipeline, lanefold::Pipeline::with_threads))
    }

    /// Calls `action` without the interpreter lock, on the built pipeline and the verified `program`.
    fn inspect<R: Send>(
        &self,
        py: Python<'_>,
        program: &Program,
        action: impl FnOnce(&lanefold::Library, &lanefold::Pipeline, &lanefold::Program) -> Outcome<R> + Send,
    ) -> Outcome<R> {
        program.check_library(&self.library)?;
        run_detached(py, || {
            program
                .read_verified(|_, program| self.with_pipeline(|library, pipeline| action(library, pipeline, program)))
        })
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    #[pyo3(signature = (
        library, passes, *, target = None, driver = "greedy", settings = BTreeMap::new(), simplify = false, partial = false,
        threads = None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword arguments")]
    fn new(
        library: &Library,
        passes: Vec<String>,
        target: Option<String>,
        driver: &str,
        settings: BTreeMap<String, Bound<'_, PyAny>>,
        simplify: bool,
        partial: bool,
        threads: Option<NonZeroUsize>,
    ) -> Outcome<Pipeline> {
        let pipeline = Pipeline {
            library: library.0.clone(),
            passes,
            target,
            driver: driver.parse().map_err(|_| format!("unknown driver `{driver}`: expected `greedy` or `egraph`"))?,
            settings: settings
                .into_iter()
                .map(|(name, value)| Ok((name, convert_result(&value, 0)?)))
                .collect::<Outcome<_>>()?,
            has_simplifier: simplify,
            is_partial: partial,
            threads,
        };
        pipeline.with_pipeline(|_, _| Ok(()))?;
        Ok(pipeline)
    }

    /// Rewrite `program` in place, which invalidates every handle into it. After an error it is partly rewritten.
    fn run(&self, py: Python<'_>, program: &Program) -> Outcome<Stats> {
        program.check_library(&self.library)?;
        run_detached(py, || {
            self.with_pipeline(|library, pipeline| {
                let (stats, source) =
                    program.rewrite(|program| Ok((pipeline.run(program)?, program.source().clone())))?;
                Ok(Stats::new(library, &source, &stats))
            })
        })
    }

    /// Return the rewritten text of the file at `path`, in the format `to` or else its own. It streams, as the command does.
    #[pyo3(signature = (path, *, format = None, to = None))]
    fn transform_file(&self, py: Python<'_>, path: PathBuf, format: Option<&str>, to: Option<&str>) -> Outcome<String> {
        run_detached(py, || {
            let (source, mut output) = (lanefold::read_source(&path)?, Vec::new());
            let from = choose_format(format, &source)?;
            let to = to.map_or(Ok(from), parse_format)?;
            self.with_pipeline(|_, pipeline| Ok(pipeline.stream(&source, from, to, &mut output)?))?;
            Ok(String::from_utf8(output).map_err(|error| error.to_string())?)
        })
    }

    /// Run on a copy of `program`, and return each function's text as the stage `input` and after each stage.
    fn record_stages(&self, py: Python<'_>, program: &Program) -> Outcome<Vec<Stage>> {
        self.inspect(py, program, |_, pipeline, program| {
            let stages =
                RefCell::new(Vec::from_iter(program.module.functions().map(|function| Stage::new("input", function))));
            pipeline.run_observed(&mut program.clone(), |_| StageRecorder(&stages))?;
            Ok(stages.into_inner())
        })
    }

    /// Run on a copy of `program`, and return the page that `--report` writes.
    fn record_report(&self, py: Python<'_>, program: &Program) -> Outcome<Report> {
        self.inspect(py, program, |library, pipeline, program| {
            Ok(Report { html: lanefold::cli::record_report(library, pipeline, &mut program.clone())? })
        })
    }

    /// Say how each illegal op is lowered, or why `rule` matches or not at each op that it starts from.
    ///
    /// `function`, `line` and `value`, the name of a result, select the ops instead.
    #[pyo3(signature = (program, *, rule = None, function = None, line = None, value = None))]
    fn explain(
        &self,
        py: Python<'_>,
        program: &Program,
        rule: Option<&str>,
        function: Option<&str>,
        line: Option<usize>,
        value: Option<&str>,
    ) -> Outcome<Vec<Explanation>> {
        self.inspect(py, program, |library, pipeline, program| {
            let rule = rule.map(|name| lanefold::find_rule(library, name)).transpose()?;
            let explanations = pipeline.explain_ops(program, rule, OpSelection { function, line, value })?;
            Ok(explanations
                .into_iter()
                .map(|OpExplanation { line, op, text }| Explanation { line, op, text })
                .collect())
        })
    }
}

struct StageRecorder<'a>(&'a RefCell<Vec<Stage>>);

impl Observer for StageRecorder<'_> {
    fn finished(&mut self, stage: &str, function: &ir::Function) -> ir::Result<()> {
        self.0.borrow_mut().push(Stage::new(stage, function));
        Ok(())
    }
}
