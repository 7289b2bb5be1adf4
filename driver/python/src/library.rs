//! The library: loading rules, and registering callbacks.

use std::path::PathBuf;
use std::sync::Arc;

use lanefold::lang::FileId;
use lanefold::{Loader, Source};
use pyo3::prelude::*;

use crate::callback::{create_fact, create_pass};
use crate::error::{Diagnostic, Outcome, run_detached};
use crate::rules::RuleFile;
use crate::store::LibraryStore;
use crate::types::{Type, TypeArgument};

/// The built-in dialects, rules and targets, and those that you add. With `mlir`, also MLIR's core dialects.
#[pyclass(module = "lanefold", frozen)]
pub struct Library(pub Arc<LibraryStore>);

impl Library {
    fn load(
        &self,
        py: Python<'_>,
        path: PathBuf,
        load: impl Fn(&mut Loader) -> Result<FileId, lanefold::Diagnostic> + Sync,
    ) -> Outcome<RuleFile> {
        run_detached(py, || {
            self.0.update(|state| {
                let file = load(&mut state.loader)?;
                Ok(RuleFile(lanefold::RuleFile {
                    library: Arc::new(state.loader.library.clone()),
                    file,
                    path: path.clone(),
                }))
            })
        })
    }
}

#[pymethods]
impl Library {
    #[new]
    #[pyo3(signature = (*, mlir = false))]
    fn new(py: Python<'_>, mlir: bool) -> Library {
        let library = py.detach(|| if mlir { lanefold::with_mlir(lanefold::library()) } else { lanefold::library() });
        Library(Arc::new(LibraryStore::new(library)))
    }

    /// Load the rules, dialects and targets in `text`. The stem of `name` names its rule set, and imports are relative to it.
    #[pyo3(signature = (text, name = "user.rules"))]
    fn load_text(&self, py: Python<'_>, text: &str, name: &str) -> Outcome<RuleFile> {
        self.load(py, name.into(), |loader| loader.load_source(Source::new(name, text)))
    }

    /// Load a rule or target file, with its imports.
    fn load_file(&self, py: Python<'_>, path: PathBuf) -> Outcome<RuleFile> {
        self.load(py, path.clone(), |loader| loader.load(&path))
    }

    /// Let the guards, right sides and costs that are loaded from now on call `function` as `name`.
    ///
    /// Its result must depend only on its arguments. A value of the program arrives as its type, and an op as its name.
    fn add_fact(&self, py: Python<'_>, name: &str, function: Py<PyAny>) -> Outcome {
        self.0.update(|state| {
            // The prover has a model of each built-in fact, which it finds by name.
            if state.loader.library.facts()[..state.built_in_fact_count].iter().any(|fact| fact.name == name) {
                return Err(format!("`{name}` is a built-in fact").into());
            }
            state.loader.library.add_fact(create_fact(name, function.clone_ref(py)));
            state.has_callbacks = true;
            Ok(())
        })
    }

    /// Register the pass `name`, which calls `function` on each `Function` and verifies the result.
    fn add_pass(&self, py: Python<'_>, name: &str, function: Py<PyAny>) -> Outcome {
        self.0.update(|state| {
            state.loader.library.add_pass(create_pass(
                &name.replace('-', "_"),
                function.clone_ref(py),
                Arc::downgrade(&self.0),
            ));
            state.has_callbacks = true;
            Ok(())
        })
    }

    /// Return the type with this `.lf` text.
    fn parse_type(&self, text: String) -> Outcome<Type> {
        TypeArgument::Text(text).resolve(&self.0.get_state().loader.library).map(Type)
    }

    /// Return an error for each op that `target` neither accepts nor can lower.
    fn check_target(&self, py: Python<'_>, target: &str) -> Outcome<Vec<Diagnostic>> {
        run_detached(py, || {
            let library = &self.0.get_state().loader.library;
            let errors = lanefold::check::find_unlegalizable_ops(library, library.find_target(target)?)?;
            Ok(errors.iter().map(Diagnostic::from).collect())
        })
    }
}
