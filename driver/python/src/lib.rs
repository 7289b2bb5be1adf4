//! The extension module `lanefold._native`. The doc comments of its classes are their docstrings.

mod attribute;
mod builder;
mod callback;
mod error;
mod function;
mod library;
mod op;
mod pipeline;
mod program;
mod results;
mod rules;
mod store;
mod types;

/// The compiled part of the package `lanefold`, which exports all of it.
#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        builder::Builder,
        error::{Diagnostic, Error, StaleHandleError},
        function::Function,
        library::Library,
        op::{Block, Op, Value},
        pipeline::Pipeline,
        program::Program,
        results::{Explanation, Remark, Report, Stage, Stats},
        rules::{Proof, Prover, RuleFile, TestResult},
        types::Type,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "Python defines the name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Run the `lanefold` command, and return its exit status. It may exit or replace the process.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| lanefold::cli::run_command(arguments))
    }
}
