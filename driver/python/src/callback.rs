//! Facts and passes that call Python.

use std::sync::{Arc, PoisonError, Weak};

use lanefold::Diagnostic;
use lanefold::engine::Pass;
use lanefold::ir::{self, Item, Symbol};
use lanefold::lang::{Fact, MatchContext, Reach, RuleValue};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::attribute::{check_depth, convert_integer};
use crate::error::{Failure, Outcome, run_callback};
use crate::function::Function;
use crate::store::{FunctionHandle, IrStore, LibraryStore, verify_function};
use crate::types::Type;

fn intern(text: &str) -> &'static str {
    Symbol::new(text).as_str()
}

/// The fact sees nothing but its arguments, so every driver may ask it and cache the result.
pub fn create_fact(name: &str, callback: Py<PyAny>) -> Fact {
    Fact::new(intern(name), "arguments..", "a Python function", Reach::Shape, move |context, arguments| {
        // A proof branches here, and reports the end of a path as an error, which is no exception.
        let arguments = arguments.iter().map(concretize).collect::<Result<Vec<_>, _>>()?;
        run_callback(|py| {
            let arguments = arguments.iter().map(|argument| convert_argument(py, context, argument));
            let result = callback.bind(py).call1(PyTuple::new(py, arguments.collect::<PyResult<Vec<_>>>()?)?)?;
            Ok(convert_result(&result, 0)?)
        })
    })
}

fn concretize(value: &RuleValue) -> Result<RuleValue, String> {
    match value {
        RuleValue::Symbolic(_) => value.number().map(RuleValue::int),
        RuleValue::List(items) => items.iter().map(concretize).collect(),
        _ => Ok(value.clone()),
    }
}

fn convert_argument<'py>(py: Python<'py>, context: &MatchContext, argument: &RuleValue) -> PyResult<Bound<'py, PyAny>> {
    match argument {
        RuleValue::Bool(value) => value.into_bound_py_any(py),
        RuleValue::Int(value) => value.into_bound_py_any(py),
        RuleValue::Big(value) => convert_integer(py, value),
        RuleValue::Float(value) => value.into_bound_py_any(py),
        RuleValue::Symbol(text) => text.as_str().into_bound_py_any(py),
        RuleValue::Type(ty) => Type(*ty).into_bound_py_any(py),
        RuleValue::Value(value) => Type(context.function().ty(*value)).into_bound_py_any(py),
        RuleValue::Flags(flags) => Vec::from_iter(flags.words()).into_bound_py_any(py),
        RuleValue::Opcode(opcode) => opcode.name().into_bound_py_any(py),
        RuleValue::List(items) => items
            .iter()
            .map(|item| convert_argument(py, context, item))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        _ => Err(PyTypeError::new_err(format!("a Python fact cannot take `{argument}` as an argument"))),
    }
}

/// Converts the result of a fact, or the value of a setting.
pub fn convert_result(result: &Bound<'_, PyAny>, depth: usize) -> Outcome<RuleValue> {
    check_depth(depth)?;
    Ok(match result.extract::<bool>() {
        Ok(value) => value.into(),
        _ if let Ok(text) = result.extract::<String>() => text.as_str().into(),
        _ if let Ok(ty) = result.extract::<Type>() => RuleValue::Type(ty.0),
        _ if result.is_instance_of::<PyList>() || result.is_instance_of::<PyTuple>() => {
            result.try_iter()?.map(|item| convert_result(&item?, depth + 1)).collect::<Outcome<_>>()?
        }
        _ if result.hasattr("__index__")? => RuleValue::int(result.extract::<i128>()?),
        _ if let Ok(value) = result.extract::<f64>() => RuleValue::Float(value),
        _ => {
            let message =
                format!("expected a bool, a number, a string, a Type or a list of them, but got {}", result.repr()?);
            return Err(Failure::Python(PyTypeError::new_err(message)));
        }
    })
}

/// The library owns the pass, so the pass refers to it weakly.
pub fn create_pass(name: &str, callback: Py<PyAny>, library: Weak<LibraryStore>) -> Pass {
    let note = format!("after the pass `{name}`");
    Pass::new(name, "a Python function", move |context, function| {
        let library = library.upgrade().ok_or_else(|| Diagnostic::new("the library of this pass no longer exists"))?;
        // Python may keep its handles, so the function moves to a store that outlives this call, and back.
        let items = vec![Item::Function(std::mem::replace(function, ir::Function::new("")))];
        let store = IrStore::new(library, ir::Module { items, ..ir::Module::default() });
        let handle = FunctionHandle { store: Arc::clone(&store) as _, generation: 0, index: 0 };
        let result = run_callback(|py| callback.call1(py, (Function(handle),)).map(drop));
        let mut state = store.state.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(Item::Function(edited)) = state.owner.items.pop() {
            *function = edited;
        }
        result.map_err(Diagnostic::new)?;
        match state.needs_verification {
            true => verify_function(context.library(), function).map_err(|error| error.with_note(&note)),
            false => Ok(()),
        }
    })
}
