//! What a pipeline reports.

use std::collections::BTreeMap;

use lanefold::{Library, Source, engine, ir};
use pyo3::prelude::*;

use crate::error::Diagnostic;

/// What a run has done. `str` gives the table of `--stats`.
#[pyclass(module = "lanefold", frozen)]
pub struct Stats {
    /// How often each rule has fired, for those that have.
    #[pyo3(get)]
    fired: BTreeMap<&'static str, u64>,
    /// What has become of each loop.
    #[pyo3(get)]
    remarks: Vec<Remark>,
    /// The warnings that the command would print.
    #[pyo3(get)]
    warnings: Vec<Diagnostic>,
    table: String,
}

impl Stats {
    pub fn new(library: &Library, source: &Source, stats: &engine::Stats) -> Stats {
        let mut fired = BTreeMap::new();
        for (&id, counts) in stats.rules.iter().filter(|(_, counts)| counts.fired > 0) {
            *fired.entry(library.rule(id).name.as_str()).or_default() += counts.fired;
        }
        let convert_remark = |remark: &engine::Remark| {
            let ((file, line), function, message) =
                (remark.get_location(source), remark.function.clone(), remark.message.clone());
            Remark { verdict: remark.kind.into(), name: remark.name, function, message, file: file.into(), line }
        };
        Stats {
            fired,
            remarks: stats.remarks.iter().map(convert_remark).collect(),
            warnings: stats.collect_warnings(library).iter().map(Diagnostic::from).collect(),
            table: stats.format_table(library),
        }
    }
}

#[pymethods]
impl Stats {
    fn __str__(&self) -> &str {
        &self.table
    }
}

/// A decision of the vectorizer.
#[pyclass(module = "lanefold", frozen, get_all)]
#[derive(Clone)]
pub struct Remark {
    /// `passed`, `missed`, `failure`, or `analysis` for a reason.
    verdict: &'static str,
    /// The identifier of the kind of remark.
    name: &'static str,
    /// The name of the function.
    function: String,
    /// The text.
    message: String,
    /// The source file according to the debug information, or else the input.
    file: String,
    /// The line in `file`.
    line: usize,
}

#[pymethods]
impl Remark {
    fn __repr__(&self) -> String {
        format!("<Remark {}:{}: {}>", self.file, self.line, self.message)
    }
}

/// A function after one stage of a pipeline. `str` gives its text.
#[pyclass(module = "lanefold", frozen, get_all)]
pub struct Stage {
    /// The name of the stage.
    name: String,
    /// The name of the function.
    function: String,
    /// The `.lf` text, in which a value keeps its number from stage to stage.
    text: String,
}

impl Stage {
    pub fn new(name: &str, function: &ir::Function) -> Stage {
        let text = function.listing().into_iter().map(|(line, _)| line + "\n").collect();
        Stage { name: name.into(), function: function.name.clone(), text }
    }
}

#[pymethods]
impl Stage {
    fn __str__(&self) -> &str {
        &self.text
    }

    fn __repr__(&self) -> String {
        format!("<Stage {} of @{}>", self.name, self.function)
    }
}

/// The page of `--report`. A notebook shows it in a frame.
#[pyclass(module = "lanefold", frozen, get_all)]
pub struct Report {
    /// The whole page, which needs no network.
    pub html: String,
}

#[pymethods]
impl Report {
    fn _repr_html_<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("lanefold._display")?.call_method1("render_page", (&self.html,))
    }
}

/// Why a rule matches one op or not, or how the op is lowered.
#[pyclass(module = "lanefold", frozen, get_all)]
pub struct Explanation {
    /// The line of the op.
    pub line: usize,
    /// The op, with types in place of its operands.
    pub op: String,
    /// The explanation.
    pub text: String,
}

#[pymethods]
impl Explanation {
    fn __repr__(&self) -> String {
        format!("<Explanation of {}: {}>", self.op, self.text.trim_end())
    }
}
