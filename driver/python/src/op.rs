//! The handles to ops, blocks and values.

use lanefold::ir;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::attribute::{convert_attribute, convert_constant};
use crate::error::Outcome;
use crate::store::{FunctionHandle, Handle};
use crate::types::Type;

/// An operation. Every use of it after it is erased raises `StaleHandleError`.
#[pyclass(module = "lanefold", frozen, eq, hash, from_py_object)]
#[derive(Clone, PartialEq, Hash)]
pub struct Op(pub Handle<ir::Op>);

/// A list of ops that ends in a terminator, with parameters.
#[pyclass(module = "lanefold", frozen, eq, hash, from_py_object)]
#[derive(Clone, PartialEq, Hash)]
pub struct Block(pub Handle<ir::Block>);

/// The result of an op, the parameter of a block, or a constant.
#[pyclass(module = "lanefold", frozen, eq, hash, from_py_object)]
#[derive(Clone, PartialEq, Hash)]
pub struct Value(pub Handle<ir::Value>);

impl FunctionHandle {
    /// Wraps a handle to each of `ids` in the class `wrap`.
    pub fn wrap_ids<I, T>(&self, wrap: fn(Handle<I>) -> T, ids: impl IntoIterator<Item = I>) -> Vec<T> {
        ids.into_iter().map(|id| wrap(self.create_handle(id))).collect()
    }

    pub fn resolve_values(&self, function: &ir::Function, values: &[Value]) -> Outcome<ir::Values> {
        values.iter().map(|value| self.resolve(function, &value.0)).collect()
    }
}

fn check_replacement(function: &ir::Function, old: &[ir::Value], new: &[ir::Value]) -> Outcome {
    let [expected, actual] = [old, new].map(|values| function.types(values.iter().copied()));
    if expected == actual {
        Ok(())
    } else {
        Err(format!("the replacement has the types {actual:?}, not {expected:?}").into())
    }
}

#[pymethods]
impl Op {
    /// The name with its dialect, such as `scalar.add`.
    #[getter]
    fn name(&self) -> Outcome<&'static str> {
        self.0.read(|function, op| function.opcode(op).name())
    }

    /// The operands, without the arguments of successors.
    #[getter]
    fn operands(&self) -> Outcome<Vec<Value>> {
        self.0.read(|function, op| self.0.function.wrap_ids(Value, function.operands(op)))
    }

    /// The results.
    #[getter]
    fn results(&self) -> Outcome<Vec<Value>> {
        self.0.read(|function, op| self.0.function.wrap_ids(Value, function.results(op)))
    }

    /// The only result. It is an error if there are more or fewer.
    #[getter]
    fn result(&self) -> Outcome<Value> {
        match <[Value; 1]>::try_from(self.results()?) {
            Ok([result]) => Ok(result),
            Err(results) => Err(format!("`{}` has {} results, not 1", self.name()?, results.len()).into()),
        }
    }

    /// The flags, such as `nsw`.
    #[getter]
    fn flags(&self) -> Outcome<Vec<&'static str>> {
        self.0.read(|function, op| function.descriptor(op).flags.words().collect())
    }

    /// A copy of the attributes, in the form that `Builder.create_op` takes.
    #[getter]
    fn attributes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyDict>> {
        let (descriptor, attributes) = (self.0.read(|function, op| function.descriptor(op))?, PyDict::new(py));
        for (def, attr) in descriptor.opcode.def().attrs.iter().zip(descriptor.attrs.values()) {
            attributes.set_item(def.name, convert_attribute(py, attr, def.kind)?)?;
        }
        Ok(attributes)
    }

    /// The blocks of each region.
    #[getter]
    fn regions(&self) -> Outcome<Vec<Vec<Block>>> {
        self.0.read(|function, op| {
            function.regions(op).map(|region| self.0.function.wrap_ids(Block, function.blocks(region))).collect()
        })
    }

    /// The blocks that it may branch to, each with its arguments.
    #[getter]
    fn successors(&self) -> Outcome<Vec<(Block, Vec<Value>)>> {
        self.0.read(|function, op| {
            let blocks = self.0.function.wrap_ids(Block, function.successors(op));
            let arguments =
                (0..blocks.len()).map(|index| self.0.function.wrap_ids(Value, function.arguments(op, index)));
            blocks.into_iter().zip(arguments).collect()
        })
    }

    /// The block that contains it.
    #[getter]
    fn block(&self) -> Outcome<Option<Block>> {
        self.0.read(|function, op| self.0.function.wrap_ids(Block, function.block_of(op)).pop())
    }

    /// Make `value` the operand at `index`.
    fn set_operand(&self, index: usize, value: Value) -> Outcome {
        self.0.write(|function, op| {
            let (value, operand_count) = (self.0.function.resolve(function, &value.0)?, function.operands(op).len());
            if index >= operand_count {
                return Err(format!(
                    "`{}` has {operand_count} operand(s), so none at index {index}",
                    function.opcode(op)
                )
                .into());
            }
            function.set_operand(op, index, value);
            Ok(())
        })
    }

    /// Use `values` in place of the results, and erase the op.
    fn replace(&self, values: Vec<Value>) -> Outcome {
        self.0.write(|function, op| {
            let values = self.0.function.resolve_values(function, &values)?;
            check_replacement(function, &Vec::from_iter(function.results(op)), &values)?;
            if values
                .iter()
                .any(|&value| function.defining_op(value) == Some(op) || function.is_defined_inside(op, value))
            {
                return Err("an op cannot be replaced by a value that it defines".into());
            }
            function.replace_op(op, &values);
            Ok(())
        })
    }

    /// Erase the op and its regions. It is an error if a result is still used.
    fn erase(&self) -> Outcome {
        self.0.write(|function, op| {
            let values = function.with_nested_ops(op).flat_map(|defining_op| function.results(defining_op));
            let is_outside = |&user: &ir::Op| user != op && !function.is_proper_ancestor(op, user);
            if let Some(user) = values.flat_map(|value| function.users(value)).find(is_outside) {
                return Err(format!(
                    "`{}` cannot be erased while `{}` uses it",
                    function.opcode(op),
                    function.opcode(user)
                )
                .into());
            }
            function.erase(op);
            Ok(())
        })
    }

    fn __repr__(&self) -> String {
        self.0.read(|function, op| format!("<Op {}>", function.describe(op))).unwrap_or("<stale Op>".into())
    }
}

#[pymethods]
impl Block {
    /// The parameters. Those of a function's entry block are the function's.
    #[getter]
    fn parameters(&self) -> Outcome<Vec<Value>> {
        self.0.read(|function, block| self.0.function.wrap_ids(Value, function.params(block).iter().copied()))
    }

    /// The ops, in order.
    #[getter]
    fn ops(&self) -> Outcome<Vec<Op>> {
        self.0.read(|function, block| self.0.function.wrap_ids(Op, function.ops(block)))
    }

    /// The op whose region contains it, or `None` in the body of the function.
    #[getter]
    fn owner(&self) -> Outcome<Option<Op>> {
        self.0.read(|function, block| self.0.function.wrap_ids(Op, function.owner(block)).pop())
    }
}

#[pymethods]
impl Value {
    /// The type.
    #[getter(r#type)]
    fn get_type(&self) -> Outcome<Type> {
        self.0.read(|function, value| Type(function.ty(value)))
    }

    /// The name without `%`, which may be empty.
    #[getter]
    fn name(&self) -> Outcome<String> {
        self.0.read(|function, value| if value.as_const().is_some() { "" } else { function.value_name(value) }.into())
    }

    /// The op whose result it is, if any.
    #[getter]
    fn defining_op(&self) -> Outcome<Option<Op>> {
        self.0.read(|function, value| self.0.function.wrap_ids(Op, function.defining_op(value)).pop())
    }

    /// The ops that use it, once for each use. A constant lists none.
    #[getter]
    fn users(&self) -> Outcome<Vec<Op>> {
        self.0.read(|function, value| self.0.function.wrap_ids(Op, function.users(value)))
    }

    /// `None` unless it is a constant: then a number, a list of lanes, or text such as `poison`. Integers are signed.
    #[getter]
    fn constant<'py>(&self, py: Python<'py>) -> Outcome<Option<Bound<'py, PyAny>>> {
        Ok(self.0.read(|_, value| value.as_const())?.map(|constant| convert_constant(py, constant)).transpose()?)
    }

    /// Make every use of it a use of `value`.
    fn replace_uses(&self, value: Value) -> Outcome {
        self.0.write(|function, old| {
            let new = self.0.function.resolve(function, &value.0)?;
            if old.as_const().is_some() {
                return Err("the uses of a constant cannot be replaced".into());
            }
            check_replacement(function, &[old], &[new])?;
            function.replace_uses(old, new);
            Ok(())
        })
    }

    fn __repr__(&self) -> String {
        self.0
            .read(|function, value| format!("<Value {}>", function.describe_value(value)))
            .unwrap_or("<stale Value>".into())
    }
}
