//! Programs: reading, building, printing and running them.

use std::path::PathBuf;
use std::sync::Arc;

use lanefold::check::Invocation;
use lanefold::ir::{self, Item};
use lanefold::{Format, Source};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::{Outcome, run_detached};
use crate::function::{Function, add_parameters};
use crate::library::Library;
use crate::store::{FunctionHandle, IrState, IrStore, LibraryStore, verify_function};
use crate::types::{TypeArgument, parse_fragment, resolve_types};

/// A module of functions over the dialects of `library`. The constructor makes an empty one. `str` gives its `.lf` text.
#[pyclass(module = "lanefold", frozen)]
pub struct Program(Arc<IrStore<lanefold::Program>>);

pub fn parse_format(name: &str) -> Outcome<Format> {
    Ok(name.parse().map_err(|_| format!("unknown format `{name}`: expected `ll`, `lf` or `mlir`"))?)
}

/// The format called `name`, or else the one that the extension or the text of `source` indicates.
pub fn choose_format(name: Option<&str>, source: &Source) -> Outcome<Format> {
    name.map_or_else(|| Ok(Format::of_source(source)), parse_format)
}

fn verify_edits(library: &lanefold::Library, state: &IrState<lanefold::Program>) -> Outcome {
    let mut functions = state.owner.module.functions().filter(|_| state.needs_verification);
    let result = functions.try_for_each(|function| verify_function(library, function));
    Ok(result.map_err(|error| state.owner.located(vec![error]))?)
}

impl Program {
    fn parse_source(library: &Library, source: Arc<Source>, format: Option<&str>) -> Outcome<Program> {
        let format = choose_format(format, &source)?;
        let program = lanefold::Program::parse(&library.0.get_state().loader.library, source, format)?;
        Ok(Program(IrStore::new(library.0.clone(), program)))
    }

    pub fn get_library(&self) -> &Arc<LibraryStore> {
        &self.0.library
    }

    /// Fails unless the program has the dialects of `library`.
    pub fn check_library(&self, library: &Arc<LibraryStore>) -> Outcome {
        if Arc::ptr_eq(self.get_library(), library) {
            Ok(())
        } else {
            Err("the program belongs to another Library".into())
        }
    }

    /// Calls `action` on the program, which is verified first if it has been edited.
    pub fn read_verified<R>(
        &self,
        action: impl FnOnce(&lanefold::Library, &lanefold::Program) -> Outcome<R>,
    ) -> Outcome<R> {
        let library = &self.get_library().get_state().loader.library;
        self.0.read(|state| verify_edits(library, state).and_then(|()| action(library, &state.owner)))
    }

    /// Lets `transform` rewrite the verified program, which invalidates all handles.
    pub fn rewrite<R>(&self, transform: impl FnOnce(&mut lanefold::Program) -> Outcome<R>) -> Outcome<R> {
        self.0.write(|state| {
            verify_edits(&self.get_library().get_state().loader.library, state)?;
            // A transform that fails may leave invalid IR.
            (state.generation, state.needs_verification) = (state.generation + 1, true);
            transform(&mut state.owner).inspect(|_| state.needs_verification = false)
        })
    }

    fn wrap_function(&self, generation: u64, index: usize) -> Function {
        Function(FunctionHandle { store: self.0.clone(), generation, index })
    }

    fn select_functions(
        &self,
        state: &IrState<lanefold::Program>,
        is_selected: impl Fn(&ir::Function) -> bool,
    ) -> Vec<Function> {
        let items = state.owner.module.items.iter().enumerate();
        let selected = items.filter(|(_, item)| matches!(item, Item::Function(function) if is_selected(function)));
        selected.map(|(index, _)| self.wrap_function(state.generation, index)).collect()
    }
}

/// What a run has printed, its results, and its buffers by name.
type RunOutput = (String, Vec<String>, Vec<(String, String)>);

#[pymethods]
impl Program {
    #[new]
    fn new(library: &Library) -> Outcome<Program> {
        Program::parse_source(library, Source::new("<built>", ""), Some("lf"))
    }

    /// Parse and verify `text`. `format` is `ll`, `lf` or `mlir`; by default the extension of `name` or the text decides.
    #[staticmethod]
    #[pyo3(signature = (library, text, *, format = None, name = "<text>"))]
    fn parse(py: Python<'_>, library: &Library, text: &str, format: Option<&str>, name: &str) -> Outcome<Program> {
        run_detached(py, || Program::parse_source(library, Source::new(name, text), format))
    }

    /// Read and verify the file at `path`.
    #[staticmethod]
    #[pyo3(signature = (library, path, *, format = None))]
    fn read(py: Python<'_>, library: &Library, path: PathBuf, format: Option<&str>) -> Outcome<Program> {
        run_detached(py, || Program::parse_source(library, lanefold::read_source(&path)?, format))
    }

    /// The functions, in order.
    #[getter]
    fn functions(&self) -> Outcome<Vec<Function>> {
        self.0.read(|state| Ok(self.select_functions(state, |_| true)))
    }

    /// Return the function called `name`.
    fn get_function(&self, name: &str) -> Outcome<Function> {
        self.0.read(|state| {
            let function = state.owner.function(name)?;
            Ok(self.select_functions(state, |other| std::ptr::eq(other, function)).remove(0))
        })
    }

    /// Append a function with an empty entry block.
    #[pyo3(signature = (name, parameter_types = Vec::new(), result_types = Vec::new()))]
    fn add_function(
        &self,
        name: &str,
        parameter_types: Vec<TypeArgument>,
        result_types: Vec<TypeArgument>,
    ) -> Outcome<Function> {
        let library = &self.get_library().get_state().loader.library;
        let name = parse_fragment("name", &ir::text::quote_string(name), |cursor| Ok(cursor.name()?.to_string()))?;
        let mut function = ir::Function::new(&name);
        let entry = function.entry();
        function.results = resolve_types(library, &result_types)?;
        add_parameters(&mut function, entry, &resolve_types(library, &parameter_types)?);
        self.0.write(|state| {
            if state.owner.module.functions().any(|other| other.name == name) {
                return Err(format!("the program already defines `@{name}`").into());
            }
            state.needs_verification = true;
            state.owner.module.items.push(Item::Function(function));
            Ok(self.wrap_function(state.generation, state.owner.module.items.len() - 1))
        })
    }

    /// Raise `Error` if an edit has left the program invalid. Whatever takes a program does this first.
    fn verify(&self, py: Python<'_>) -> Outcome {
        run_detached(py, || self.read_verified(|_, _| Ok(())))
    }

    /// Return an independent copy.
    fn copy(&self, py: Python<'_>) -> Outcome<Program> {
        run_detached(py, || {
            self.read_verified(|_, program| Ok(Program(IrStore::new(self.get_library().clone(), program.clone()))))
        })
    }

    /// Return the text in `format`: `ll`, `lf` or `mlir`.
    #[pyo3(signature = (format = "lf"))]
    fn print(&self, py: Python<'_>, format: &str) -> Outcome<String> {
        run_detached(py, || self.read_verified(|library, program| Ok(program.print(library, parse_format(format)?)?)))
    }

    /// Interpret `function`, and return an `Execution`.
    ///
    /// An argument is a number, an array for a vector or for a pointer's buffer, or text as `lanefold run` takes it.
    #[pyo3(signature = (function, *arguments, vscale = 1))]
    fn run<'py>(
        this: &Bound<'py, Self>,
        function: &str,
        arguments: &Bound<'py, PyTuple>,
        vscale: u32,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("lanefold._execution")?.call_method1("run_function", (this, function, arguments, vscale))
    }

    fn _run_on_text(&self, py: Python<'_>, function: &str, arguments: Vec<String>, vscale: u32) -> Outcome<RunOutput> {
        let invocation = Invocation { arguments, vscale: lanefold::check_vscale(vscale)?, ..Invocation::default() };
        let outcome = run_detached(py, || {
            self.read_verified(|library, program| Ok(program.run(library, function, &invocation)?))
        })?;
        Ok((outcome.output, outcome.results, outcome.buffers))
    }

    fn __str__(&self, py: Python<'_>) -> Outcome<String> {
        self.print(py, "lf")
    }

    fn _repr_html_<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(py.import("lanefold._display")?.call_method1("render_code", (self.__str__(py)?,))?)
    }
}
