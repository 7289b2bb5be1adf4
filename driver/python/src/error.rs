//! Diagnostics as exceptions, and carrying a callback's exception through Rust to the caller.

use std::cell::RefCell;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    lanefold,
    Error,
    PyException,
    "An error in a program or in rules. `diagnostics` has its details."
);
pyo3::create_exception!(lanefold, StaleHandleError, Error, "A handle refers to IR that no longer exists.");

/// An error or a warning. `str` renders it as the command does.
#[pyclass(module = "lanefold", frozen, get_all)]
#[derive(Clone)]
pub struct Diagnostic {
    /// The first line, without the location.
    message: String,
    /// The name of the source, if it has a location.
    file: Option<String>,
    /// The line, from 1.
    line: Option<usize>,
    /// The column, from 1.
    column: Option<usize>,
    /// Further details.
    notes: Vec<String>,
    /// A suggested fix.
    help: Option<String>,
    /// The whole text, with the source line and any counterexample.
    rendered: String,
}

#[pymethods]
impl Diagnostic {
    fn __str__(&self) -> &str {
        &self.rendered
    }

    fn __repr__(&self) -> String {
        format!("<Diagnostic: {}>", self.message)
    }
}

impl Diagnostic {
    pub fn with_rendering(self, rendered: String) -> Diagnostic {
        Diagnostic { rendered, ..self }
    }
}

impl From<&lanefold::Diagnostic> for Diagnostic {
    fn from(diagnostic: &lanefold::Diagnostic) -> Diagnostic {
        let location = diagnostic.place();
        Diagnostic {
            message: diagnostic.message().into(),
            file: location.map(|(file, _)| file.into()),
            line: location.map(|(_, position)| position.line),
            column: location.map(|(_, position)| position.column),
            notes: diagnostic.notes().into(),
            help: diagnostic.help().map(Into::into),
            rendered: diagnostic.to_string(),
        }
    }
}

/// An error of either language, so that `?` works on both.
pub enum Failure {
    Rust(lanefold::Error),
    StaleHandle(&'static str),
    Python(PyErr),
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl From<lanefold::Error> for Failure {
    fn from(error: lanefold::Error) -> Failure {
        Failure::Rust(error)
    }
}

impl From<lanefold::Diagnostic> for Failure {
    fn from(diagnostic: lanefold::Diagnostic) -> Failure {
        Failure::Rust(diagnostic.into())
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        lanefold::Diagnostic::new(message).into()
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Failure {
        message.to_owned().into()
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        let (new_exception, error): (fn(String) -> PyErr, _) = match failure {
            Failure::Rust(error) => (Error::new_err, error),
            Failure::StaleHandle(message) => (StaleHandleError::new_err, lanefold::Diagnostic::new(message).into()),
            Failure::Python(error) => return error,
        };
        let exception = new_exception(error.to_string());
        let diagnostics = Vec::from_iter(error.diagnostics().iter().map(Diagnostic::from));
        Python::attach(|py| exception.value(py).setattr("diagnostics", diagnostics)).err().unwrap_or(exception)
    }
}

// Callbacks run on the thread that called `run_detached`.
thread_local!(static CALLBACK_EXCEPTION: RefCell<Option<PyErr>> = const { RefCell::new(None) });

/// Runs `work` without the interpreter lock. An exception in a callback overrides its result.
pub fn run_detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Outcome<T> + Send) -> Outcome<T> {
    let result = py.detach(work);
    CALLBACK_EXCEPTION.take().map_or(result, |exception| Err(exception.into()))
}

/// Runs `callback` with the interpreter lock, unless an earlier one has raised an exception.
pub fn run_callback<T>(callback: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, String> {
    const MESSAGE: &str = "a Python callback has raised an exception";
    if CALLBACK_EXCEPTION.with_borrow(Option::is_some) {
        return Err(MESSAGE.into());
    }
    Python::attach(callback).map_err(|exception| {
        CALLBACK_EXCEPTION.set(Some(exception));
        MESSAGE.into()
    })
}
