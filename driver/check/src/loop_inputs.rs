//! Input generation for functions with loops: trip counts that span several vectors, and pointers that satisfy their
//! attributes.

use fastrand::Rng;
use lanefold_analysis::AnalysisContext;
use lanefold_ir::semantics::{SymbolicConstant, Term};
use lanefold_ir::{Function, TypeClasses, Value};

use crate::inputs::Inputs;
use crate::tracing_memory::NondetSource;

/// The maximum generated trip count.
const MAX_TRIP_COUNT: u32 = 70;

/// Whether the metadata of `function` may rule out that two accesses alias.
pub fn has_alias_metadata(function: &Function) -> bool {
    let list_values =
        |kind| function.live_ops().filter_map(move |op| function.get_attachment(function.origin(op).attachments, kind));
    let scope_kinds = ["!noalias", "!llvm.access.group", "!llvm.mem.parallel_loop_access"];
    scope_kinds.into_iter().any(|kind| list_values(kind).next().is_some())
        || list_values("!tbaa").zip(list_values("!tbaa").skip(1)).any(|(first, second)| first != second)
}

/// Returns the address of the object with `index`, which is far from every other.
pub fn get_object_address(view: &AnalysisContext, index: usize) -> u64 {
    let is_wide = view.layout.pointers.values().all(|pointer_spec| pointer_spec.0 >= 64);
    ((index as u64 + 1) << if is_wide { 40 } else { 22 }) + (1 << 20)
}

/// Gives each global an address, and records the memory that is dereferenceable through it or through an argument.
pub fn add_known_objects(inputs: &mut Inputs, view: &AnalysisContext) {
    let (function, mut pointers) = (view.function, Vec::new());
    let params = function.params(function.entry());
    for operand in
        function.live_ops().flat_map(|op| function.inputs(op)).filter(|&operand| view.get_global(operand).is_some())
    {
        let constants = &mut inputs.symbols.constants;
        if let Some(constant) =
            operand.as_const().filter(|&constant| constants.iter().all(|global| global.constant != constant))
        {
            let width = view.layout.bits(constant.ty()).unwrap_or(64) as u32;
            let address = Term::new(width, get_object_address(view, params.len() + 1 + constants.len()));
            constants.push(SymbolicConstant { constant, scalars: vec![address.clone().into()], undef: Vec::new() });
            pointers.push((operand, address));
        }
    }
    let is_pointer = |(param, _): &(&Value, _)| function.ty(**param).is(TypeClasses::PTR);
    pointers.extend(
        params.iter().zip(&inputs.arguments).filter(is_pointer).map(|(&param, value)| (param, value[0].bits.clone())),
    );
    let get_extent = |(pointer, address): (Value, Term)| {
        Some((address.resize(64, false), view.get_dereferenceable_extent_at_entry(pointer)?.0))
    };
    inputs.assumptions.readable = pointers.into_iter().filter_map(get_extent).collect();
    inputs.assumptions.has_readable_gaps = true;
}

/// Regenerates the integer and pointer arguments of `inputs`. Pointers may alias unless attributes or metadata forbid
/// it.
pub fn generate_loop_inputs(inputs: &mut Inputs, view: &AnalysisContext, rng: &mut Rng) {
    let (function, has_alias_info, pointers_may_alias) = (view.function, has_alias_metadata(view.function), rng.bool());
    if let NondetSource::Random { varies_floats, .. } = &mut inputs.nondet_source {
        *varies_floats = false;
    }
    for (index, (&param, scalar_values)) in
        function.params(function.entry()).iter().zip(&mut inputs.arguments).enumerate()
    {
        let (ty, [scalar_value]) = (function.ty(param), &mut scalar_values[..]) else { continue };
        if ty.is(TypeClasses::PTR) {
            let is_noalias =
                has_alias_info || !pointers_may_alias || view.get_param_attribute(param, "noalias").is_some();
            let align = view.get_param_attribute(param, "align").and_then(|bytes| bytes.parse().ok()).unwrap_or(8u64);
            let address = if is_noalias {
                get_object_address(view, index + 1)
            } else {
                get_object_address(view, 0) + align * rng.u64(..12)
            };
            *scalar_value = Term::new(scalar_value.bits.width(), address).into();
        } else if ty.is(TypeClasses::INT) && scalar_value.bits.width() > 1 && rng.u8(..8) > 0 {
            *scalar_value = Term::new(
                scalar_value.bits.width(),
                if rng.u8(..4) == 0 { rng.u32(..3) } else { rng.u32(..=MAX_TRIP_COUNT) },
            )
            .into();
        }
    }
    add_known_objects(inputs, view);
}
