//! The options that watch a transform step by step.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use clap::Args;
use lanefold::engine::{Explanation, Observer, Pass, Stats, Step, stage_name};
use lanefold::ir::{Function, verify};
use lanefold::lang::Stage;
use lanefold::{Diagnostic, Library, Pipeline, Program};

use crate::cli::prove::ProverOptions;
use crate::cli::report::Recorder;
use crate::cli::{Failure, Outcome, files, print_status, validate};

#[derive(Args)]
#[command(next_help_heading = "Debugging")]
pub struct Watch {
    /// Write a page that shows each function's stages, the rule behind each op, and each loop's verdict
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Print each rewrite to standard error
    #[arg(long)]
    trace: bool,
    /// Print each function to standard error after this stage: convert, greedy, a rule set, a primitive, or all
    #[arg(long, value_name = "STAGE")]
    print_after: Vec<String>,
    /// Verify the function after each rewrite and each stage
    #[arg(long)]
    verify_each: bool,
    /// Stop rewriting after this many rewrites, to bisect
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// Run each function before and after on generated inputs, and name the first rule that changes what it does
    #[arg(long)]
    validate: bool,
    /// Prove that each function's output refines its input, for loops up to a trip count
    #[arg(long, help_heading = "Proofs")]
    prove: bool,
    #[command(flatten)]
    prover: ProverOptions,
}

struct Watcher<'a> {
    options: &'a Watch,
    library: &'a Library,
    source: &'a lanefold::Source,
    rewrites: &'a Cell<u64>,
    recorder: Option<&'a RefCell<Recorder>>,
}

impl Observer for Watcher<'_> {
    fn may_rewrite(&self) -> bool {
        self.options.fuel.is_none_or(|fuel| self.rewrites.get() < fuel)
    }

    fn rewritten(&mut self, step: &Step) -> Result<(), Diagnostic> {
        let (rule, count) = (self.library.rule(step.rule), self.rewrites.get() + 1);
        self.rewrites.set(count);
        self.recorder.inspect(|recorder| recorder.borrow_mut().rewritten(step));
        if self.options.trace {
            let built: String = step.built.iter().map(|&op| format!("\n  + {}", step.function.describe(op))).collect();
            let line = self.source.position(step.span.start).line;
            print_status(format!(
                "{count}: {} at {}:{line}\n  - {}{built}",
                rule.name,
                self.source.name(),
                step.replaced
            ));
        }
        self.verify(step.function, || {
            format!("after rewrite {count}, by rule `{}` at {}", rule.name, self.library.locate(rule.location))
        })
    }

    fn requests_descriptions(&self) -> bool {
        self.options.trace
    }

    fn wants_chains(&self) -> bool {
        self.options.trace
    }

    fn requests_costs(&self) -> bool {
        self.recorder.is_some()
    }

    fn equated(&mut self, chain: &Explanation) {
        let line = self.source.position(chain.span.start).line;
        print_status(format!("e-graph at {}:{line}: {}", self.source.name(), chain.to_string().trim_end()));
    }

    fn finished(&mut self, stage: &str, function: &Function) -> Result<(), Diagnostic> {
        self.recorder.inspect(|recorder| recorder.borrow_mut().finished(stage, function));
        if self.options.print_after.iter().any(|requested| names_stage(requested, stage)) {
            print_status(format!("// after {stage}\n{function}"));
        }
        self.verify(function, || format!("after the stage `{stage}`"))
    }
}

impl Watcher<'_> {
    fn verify(&self, function: &Function, when: impl FnOnce() -> String) -> Result<(), Diagnostic> {
        if self.options.verify_each { verify(function).map_err(|error| error.with_note(when())) } else { Ok(()) }
    }
}

fn names_stage(wanted: &str, stage: &str) -> bool {
    wanted == "all" || stage.split(", ").any(|name| name == wanted.replace('-', "_"))
}

impl Watch {
    pub fn is_on(&self) -> bool {
        self.report.is_some()
            || self.trace
            || self.verify_each
            || self.validate
            || self.prove
            || self.fuel.is_some()
            || !self.print_after.is_empty()
    }

    fn check_stage_names(&self, pipeline: &Pipeline) -> Outcome {
        let inner = |stage: &Stage| match stage {
            Stage::Pass(registered) => {
                Pass::from_registered(registered).map_or(Vec::new(), |pass| pass.stage_names.clone())
            }
            _ => Vec::new(),
        };
        let names = |stage| inner(stage).into_iter().map(str::to_owned).chain([stage_name(stage)]);
        let stages: Vec<_> = pipeline.stages().iter().flat_map(names).collect();
        if let Some(wanted) =
            self.print_after.iter().find(|wanted| !stages.iter().any(|stage| names_stage(wanted, stage)))
        {
            return Err(Failure::Usage(
                Diagnostic::new(format!("no stage is called `{wanted}`"))
                    .with_help(format!("the stages are: {}", stages.join(", "))),
            ));
        }
        Ok(())
    }

    pub fn run(&self, library: &Library, pipeline: &Pipeline, program: &mut Program) -> Outcome<Stats> {
        self.check_stage_names(pipeline)?;
        let originals: Vec<Function> =
            program.module.functions().filter(|_| self.validate || self.prove).cloned().collect();
        let (source, rewrites) = (program.source().clone(), Cell::new(0));
        let recorder = self.report.as_ref().map(|_| RefCell::new(Recorder::new()));
        let stats = pipeline.run_observed(program, |function| {
            let recorder = recorder.as_ref().inspect(|recorder| recorder.borrow_mut().begin(function));
            Watcher { options: self, library, source: &source, rewrites: &rewrites, recorder }
        })?;
        if let Some((path, recorder)) = self.report.as_ref().zip(recorder) {
            let page = recorder.into_inner().page(library, &source, &stats);
            files::write(path, |out| Ok(out.write_all(page.map_err(std::io::Error::from)?.as_bytes())?))?;
        }
        if self.validate {
            validate::validate_program(&originals, library, pipeline, program)?;
        }
        if self.prove {
            self.prover.prove_program(&originals, library, pipeline, program)?;
        }
        Ok(stats)
    }
}
