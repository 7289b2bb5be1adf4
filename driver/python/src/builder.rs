//! Creating and moving ops.

use std::collections::BTreeMap;

use lanefold::ir::{self, AttrKind, Flags, InsertionPoint, OpDescriptor, OpMetadata, OpTyper, Traits, Types, Typing};
use lanefold::{Diagnostic, Library};
use pyo3::prelude::*;

use crate::attribute::{check_depth, format_literal};
use crate::error::Outcome;
use crate::function::add_parameters;
use crate::op::{Block, Op, Value};
use crate::store::FunctionHandle;
use crate::types::{TypeArgument, parse_fragment, resolve_types};

#[derive(FromPyObject)]
enum Anchor {
    Block(Block),
    Op(Op),
}

/// Inserts ops at the end of a block, or before an op.
#[pyclass(module = "lanefold", frozen)]
pub struct Builder(Anchor);

impl Builder {
    fn get_function(&self) -> &FunctionHandle {
        match &self.0 {
            Anchor::Block(block) => &block.0.function,
            Anchor::Op(op) => &op.0.function,
        }
    }

    /// Returns the insertion point, and the ops around it.
    fn resolve_anchor(&self, function: &ir::Function) -> Outcome<(InsertionPoint, Vec<ir::Op>)> {
        let (point, owner) = match &self.0 {
            Anchor::Block(block) => {
                let block = self.get_function().resolve(function, &block.0)?;
                (InsertionPoint::End(block), function.owner(block))
            }
            Anchor::Op(op) => {
                let op = self.get_function().resolve(function, &op.0)?;
                (InsertionPoint::Before(op), function.parent(op))
            }
        };
        Ok((point, std::iter::successors(owner, |&op| function.parent(op)).collect()))
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new(anchor: Anchor) -> Builder {
        Builder(anchor)
    }

    /// Insert the op `name`, after checking it against its declaration.
    ///
    /// The types of its results and of its regions' parameters are inferred unless they are given. Each region gets an
    /// empty block. A string as the value of an attribute is `.lf` text, unless the attribute is declared as a string.
    #[pyo3(signature = (
        name, operands = Vec::new(), *, attributes = BTreeMap::new(), flags = Vec::new(), result_types = None,
        region_parameter_types = None, successors = Vec::new(),
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword arguments")]
    fn create_op(
        &self,
        name: &str,
        operands: Vec<Value>,
        attributes: BTreeMap<String, Bound<'_, PyAny>>,
        flags: Vec<String>,
        result_types: Option<Vec<TypeArgument>>,
        region_parameter_types: Option<Vec<Vec<TypeArgument>>>,
        successors: Vec<(Block, Vec<Value>)>,
    ) -> Outcome<Op> {
        let (handle, state) = (self.get_function(), self.get_function().get_library());
        let library = &state.loader.library;
        let descriptor = build_descriptor(library, name, &attributes, &flags)?;
        if !successors.is_empty() && !descriptor.opcode.is(Traits::TERMINATOR) {
            return Err(format!("`{name}` is no terminator, so it takes no successors").into());
        }
        handle.write(|function| {
            let (point, ancestors) = self.resolve_anchor(function)?;
            let operands = handle.resolve_values(function, &operands)?;
            let mut edges = Vec::new();
            for (block, arguments) in &successors {
                edges.push((handle.resolve(function, &block.0)?, handle.resolve_values(function, arguments)?));
            }
            let operand_types = function.types(operands.iter().copied());
            let results = match result_types {
                Some(types) => resolve_types(library, &types)?,
                // An op that may have any number of results, such as a call, has none unless they are given.
                None if descriptor.opcode.def().signature.results.is_empty() => {
                    library.infer_results(descriptor, &operand_types).unwrap_or_default()
                }
                None => library.infer_results(descriptor, &operand_types)?,
            };
            let typing = Typing { descriptor, operands: &operand_types, results: &results };
            let regions = check_typing(library, typing, region_parameter_types.as_deref())?;
            check_depth(ancestors.len() + usize::from(!regions.is_empty()))?;

            let origin = match point {
                InsertionPoint::Before(next) => function.bare_origin(next),
                InsertionPoint::End(_) => OpMetadata { offset: function.origin.offset, ..OpMetadata::default() },
            };
            let op = function.add_op(point, descriptor, &operands, &results, origin);
            if !edges.is_empty() {
                function.set_successors(op, &edges);
            }
            add_regions(function, op, &regions);
            Ok(Op(handle.create_handle(op)))
        })
    }

    /// Move `op`, which must be in the same function, to the insertion point.
    fn move_op(&self, op: Op) -> Outcome {
        self.get_function().write(|function| {
            let (op, (point, ancestors)) =
                (self.get_function().resolve(function, &op.0)?, self.resolve_anchor(function)?);
            if ancestors.contains(&op) {
                return Err("an op cannot move into its own region".into());
            }
            let get_depth = |op| function.ancestors(op).count() + usize::from(function.regions(op).len() > 0);
            let max_depth = function.with_nested_ops(op).map(get_depth).max().unwrap_or(0);
            check_depth(ancestors.len() + max_depth - function.ancestors(op).count())?;
            if point != InsertionPoint::Before(op) {
                function.move_op(op, point);
            }
            Ok(())
        })
    }
}

fn build_descriptor(
    library: &Library,
    name: &str,
    attributes: &BTreeMap<String, Bound<'_, PyAny>>,
    flag_names: &[String],
) -> Outcome<OpDescriptor> {
    let opcode = parse_fragment("op name", name, |cursor| {
        let span = cursor.next_span();
        library.registry.find(cursor.word(), span)
    })?;
    let (def, mut flags) = (opcode.def(), Flags::empty());
    for flag in flag_names {
        let build_error = || Diagnostic::new(format!("unknown flag `{flag}`")).suggest(flag, def.flags.words());
        flags |= Flags::from_word(flag).ok_or_else(build_error)?;
    }
    let mut attrs = vec![None; def.attrs.len()];
    for (key, value) in attributes {
        let build_error = || {
            Diagnostic::new(format!("`{name}` has no attribute `{key}`"))
                .suggest(key, def.attrs.iter().map(|attr| attr.name))
        };
        let index = def.attr_index(key).ok_or_else(build_error)?;
        let kind: AttrKind = def.attrs[index].kind;
        let text = format_literal(value, kind, 0)?;
        attrs[index] =
            Some(parse_fragment("attribute", &text, |cursor| ir::text::parse_attr(cursor, kind, &library.registry))?);
    }
    Ok(OpDescriptor { opcode, flags, attrs: def.complete_attrs(attrs)? })
}

/// Checks what does not depend on the contents of the op's regions, and returns their parameter types.
fn check_typing(library: &Library, typing: Typing, given: Option<&[Vec<TypeArgument>]>) -> Outcome<Vec<Types>> {
    let (opcode, def) = (typing.descriptor.opcode, typing.descriptor.opcode.def());
    if def.regions == 0 && !def.has_own_region_count() { library.check_op(typing, &[]) } else { typing.check() }?;
    let infer_parameters =
        |index| library.infer_region_parameters(typing.descriptor, typing.operands, Some(typing.results), index);
    match given {
        Some(regions) if def.has_own_region_count() || regions.len() == def.regions => {
            regions.iter().map(|types| resolve_types(library, types)).collect()
        }
        Some(regions) => Err(format!("`{opcode}` has {} region(s), not {}", def.regions, regions.len()).into()),
        None if def.has_own_region_count() => Err(format!("`{opcode}` needs `region_parameter_types`").into()),
        None => Ok((0..def.regions).map(infer_parameters).collect::<Result<_, _>>()?),
    }
}

fn add_regions(function: &mut ir::Function, op: ir::Op, parameter_types: &[Types]) {
    if function.opcode(op).def().has_own_region_count() {
        function.set_regions(op, &vec![Vec::new(); parameter_types.len()]);
    }
    for (region, types) in function.regions(op).zip(parameter_types) {
        let block = function.add_block(region);
        add_parameters(function, block, types);
    }
}
