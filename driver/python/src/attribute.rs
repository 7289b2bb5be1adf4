//! Converting attributes and constants from and to Python objects.

use lanefold::ir::text::{commas, quote_string};
use lanefold::ir::{Attr, AttrKind, Const, ConstKind, TypeKind};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::error::Outcome;
use crate::types::Type;

/// Fails if a list at `depth` is nested too deeply, as one that contains itself is.
pub fn check_depth(depth: usize) -> Outcome {
    const LIMIT: usize = lanefold::ir::MAX_NESTING;
    if depth < LIMIT { Ok(()) } else { Err(format!("the nesting is deeper than {LIMIT}").into()) }
}

/// The `.lf` text of `object`. A string is such text already, unless `kind` is that of strings.
pub fn format_literal(object: &Bound<'_, PyAny>, kind: AttrKind, depth: usize) -> Outcome<String> {
    check_depth(depth)?;
    Ok(match object.cast::<PyString>() {
        Ok(text) if kind == AttrKind::String => quote_string(text.to_str()?),
        Ok(text) => text.to_str()?.into(),
        _ if let Ok(value) = object.extract::<bool>() => value.to_string(),
        _ if let Ok(ty) = object.extract::<Type>() => ty.0.to_string(),
        _ if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() => {
            let items = object.try_iter()?.map(|item| format_literal(&item?, AttrKind::Any, depth + 1));
            format!("[{}]", commas(items.collect::<Outcome<Vec<_>>>()?))
        }
        _ if object.hasattr("__index__")? => object.call_method0("__index__")?.to_string(),
        _ => format!("{:?}", object.extract::<f64>()?),
    })
}

/// The inverse of [`format_literal`] followed by parsing.
pub fn convert_attribute<'py>(py: Python<'py>, attr: &Attr, kind: AttrKind) -> PyResult<Bound<'py, PyAny>> {
    match attr {
        Attr::Int(value) => value.into_bound_py_any(py),
        Attr::Ints(values) => values.to_vec().into_bound_py_any(py),
        Attr::Type(ty) => Type(*ty).into_bound_py_any(py),
        Attr::Float(bits) => f64::from_bits(*bits).into_bound_py_any(py),
        Attr::Bool(value) => value.into_bound_py_any(py),
        Attr::String(text) if kind == AttrKind::String => text.as_str().into_bound_py_any(py),
        Attr::Array(items) => {
            let items = items.values().iter().map(|item| convert_attribute(py, item, AttrKind::Any));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        _ => attr.to_string().into_bound_py_any(py),
    }
}

/// The Python integer with these decimal `digits`.
pub fn convert_integer(py: Python<'_>, digits: impl ToString) -> PyResult<Bound<'_, PyAny>> {
    py.get_type::<PyInt>().call1((digits.to_string(),))
}

/// A number, a list of lanes, or for any other constant its `.lf` text.
pub fn convert_constant(py: Python<'_>, constant: Const) -> PyResult<Bound<'_, PyAny>> {
    match (constant.kind(), constant.ty().kind()) {
        (ConstKind::Bits(_), TypeKind::Int(1)) => PyBool::new(py, !constant.is_zero()).into_bound_py_any(py),
        (ConstKind::Bits(_), TypeKind::Int(_) | TypeKind::Index) => convert_integer(py, constant.literal()),
        (ConstKind::Bits(bits), TypeKind::Float(kind))
            if let Some(value) = u64::try_from(bits).ok().and_then(|bits| kind.decode(bits.into())) =>
        {
            PyFloat::new(py, value).into_bound_py_any(py)
        }
        (ConstKind::Splat(_) | ConstKind::Elements(_), TypeKind::Vector(count, _)) if !count.scalable => {
            let lanes = (0..count.min as usize).filter_map(|index| constant.lane(index));
            lanes.map(|lane| convert_constant(py, lane)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        _ => constant.literal().to_string().into_bound_py_any(py),
    }
}
