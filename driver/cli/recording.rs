//! The page of `--report`, for callers other than the command.

use std::cell::RefCell;

use lanefold::engine::{Observer, Step};
use lanefold::ir::Function;
use lanefold::{Diagnostic, Error, Library, Pipeline, Program};

use crate::cli::report::Recorder;

struct RecordingObserver<'a>(&'a RefCell<Recorder>);

impl Observer for RecordingObserver<'_> {
    fn rewritten(&mut self, step: &Step) -> Result<(), Diagnostic> {
        self.0.borrow_mut().rewritten(step);
        Ok(())
    }

    fn requests_costs(&self) -> bool {
        true
    }

    fn finished(&mut self, stage: &str, function: &Function) -> Result<(), Diagnostic> {
        self.0.borrow_mut().finished(stage, function);
        Ok(())
    }
}

/// Runs `pipeline` on `program`, and returns the page that `--report` writes.
pub fn record_report(library: &Library, pipeline: &Pipeline, program: &mut Program) -> Result<String, Error> {
    let recorder = RefCell::new(Recorder::new());
    let stats = pipeline.run_observed(program, |function| {
        recorder.borrow_mut().begin(function);
        RecordingObserver(&recorder)
    })?;
    Ok(recorder.into_inner().page(library, program.source(), &stats).map_err(std::io::Error::from)?)
}
