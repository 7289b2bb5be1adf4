//! The handle to a function.

use lanefold::ir::{self, AttrKind};
use pyo3::prelude::*;

use crate::attribute::format_literal;
use crate::error::Outcome;
use crate::op::{Block, Op, Value};
use crate::store::FunctionHandle;
use crate::types::{Type, TypeArgument, parse_fragment, resolve_types};

/// A function. `str` gives its `.lf` text, even while it is incomplete.
#[pyclass(module = "lanefold", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct Function(pub FunctionHandle);

#[pymethods]
impl Function {
    /// The name without `@`.
    #[getter]
    fn name(&self) -> Outcome<String> {
        self.0.read(|function| Ok(function.name.clone()))
    }

    /// The block where it starts.
    #[getter]
    fn entry(&self) -> Outcome<Block> {
        self.0.read(|function| Ok(Block(self.0.create_handle(function.entry()))))
    }

    /// The blocks of its body, in order.
    #[getter]
    fn blocks(&self) -> Outcome<Vec<Block>> {
        self.0.read(|function| Ok(self.0.wrap_ids(Block, function.blocks(function.body()))))
    }

    /// The parameters.
    #[getter]
    fn parameters(&self) -> Outcome<Vec<Value>> {
        self.0.read(|function| Ok(self.0.wrap_ids(Value, function.params(function.entry()).iter().copied())))
    }

    /// The types that it returns.
    #[getter]
    fn result_types(&self) -> Outcome<Vec<Type>> {
        self.0.read(|function| Ok(function.results.iter().copied().map(Type).collect()))
    }

    /// Return every op in order, each before those in its regions.
    fn walk(&self) -> Outcome<Vec<Op>> {
        self.0.read(|function| Ok(self.0.wrap_ids(Op, function.walk(function.body()))))
    }

    /// Append a block to the body, or to the region that contains `sibling`.
    #[pyo3(signature = (parameter_types = Vec::new(), *, sibling = None))]
    fn add_block(&self, parameter_types: Vec<TypeArgument>, sibling: Option<Block>) -> Outcome<Block> {
        let types = resolve_types(&self.0.get_library().loader.library, &parameter_types)?;
        self.0.write(|function| {
            let sibling = sibling.map(|sibling| self.0.resolve(function, &sibling.0)).transpose()?;
            let region = sibling.and_then(|sibling| function.region_of(sibling)).unwrap_or(function.body());
            let block = function.add_block(region);
            add_parameters(function, block, &types);
            Ok(Block(self.0.create_handle(block)))
        })
    }

    /// Return the constant of `type` for `value`: a number, a list of lanes, or text such as `poison` or `splat(1)`.
    fn create_constant(&self, r#type: TypeArgument, value: &Bound<'_, PyAny>) -> Outcome<Value> {
        let (ty, text) =
            (r#type.resolve(&self.0.get_library().loader.library)?, format_literal(value, AttrKind::Any, 0)?);
        let constant = parse_fragment("constant", &text, |cursor| ir::text::parse_literal(cursor, ty))?;
        self.0.read(|_| Ok(Value(self.0.create_handle(constant.into()))))
    }

    fn __str__(&self) -> Outcome<String> {
        self.0.read(|function| Ok(function.to_string()))
    }

    fn __repr__(&self) -> String {
        self.name().map_or("<stale Function>".into(), |name| format!("<Function @{name}>"))
    }

    fn _repr_html_<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(py.import("lanefold._display")?.call_method1("render_code", (self.__str__()?,))?)
    }
}

pub fn add_parameters(function: &mut ir::Function, block: ir::Block, types: &[ir::Type]) {
    for &ty in types {
        function.add_param(block, ty);
    }
}
