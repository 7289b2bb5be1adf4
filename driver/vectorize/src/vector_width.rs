//! Keeping a function's `"min-legal-vector-width"` consistent with the vectors that it gets.

use lanefold_analysis::AnalysisContext;
use lanefold_ir::{Function, ModuleContext, Traits, Type};
use lanefold_llvm::MIN_LEGAL_VECTOR_WIDTH;

use crate::settings::Settings;

/// The function's `"min-legal-vector-width"`, if it has one below `required_bits`.
fn get_insufficient_width(module: &dyn ModuleContext, function: &Function, required_bits: u32) -> Option<u64> {
    (required_bits > 0).then_some(())?;
    let width = module.get_function_attributes(function).get(MIN_LEGAL_VECTOR_WIDTH)?.parse().ok()?;
    (width < required_bits.into()).then_some(width)
}

/// Whether raising the attribute would change the registers in which the function or one of its calls passes a vector.
pub fn would_change_calling_convention(analysis: &AnalysisContext, settings: &Settings) -> bool {
    let function = analysis.function;
    let Some(width) =
        analysis.module().and_then(|module| get_insufficient_width(module, function, settings.max_legal_vector_bits))
    else {
        return false;
    };
    // Half a register is legal at any value of the attribute.
    let unaffected_bits = width.max(u64::from(settings.max_legal_vector_bits / 2));
    let is_affected = |ty: Type| get_widest_vector_bits(analysis, ty, 0) > unaffected_bits;
    let is_intrinsic = |op| analysis.get_call_site(op).is_some_and(|call| call.callee.starts_with("llvm."));
    let calls = function.live_ops().filter(|&op| function.opcode(op).is(Traits::CALL) && !is_intrinsic(op));
    let passed = calls.flat_map(|op| function.operands(op).chain(function.results(op)));
    let values = passed.chain(function.params(function.entry()).iter().copied());
    values.map(|value| function.ty(value)).chain(function.results.iter().copied()).any(is_affected)
}

/// The width in registers of the widest vector in `ty`. A mask is passed with at least a byte for each lane.
fn get_widest_vector_bits(analysis: &AnalysisContext, ty: Type, depth: usize) -> u64 {
    use lanefold_ir::TypeKind::{Array, Struct, Vector};
    let get_inner_bits = |&inner: &Type| get_widest_vector_bits(analysis, inner, depth + 1);
    match analysis.layout.body(ty).kind() {
        Vector(lanes, element) => u64::from(lanes.min) * analysis.layout.bits(*element).unwrap_or(0).max(8),
        _ if depth == lanefold_ir::MAX_NESTING => 0,
        Array(_, element) => get_inner_bits(element),
        Struct { fields, .. } => fields.iter().map(get_inner_bits).max().unwrap_or(0),
        _ => 0,
    }
}

/// Raises the attribute to the register width, or to the width of `lane_count` bytes if that is greater.
pub fn raise_legal_vector_width(
    module: &dyn ModuleContext,
    function: &mut Function,
    settings: &Settings,
    lane_count: u32,
) {
    let required_bits = settings.register_bits.max(8 * lane_count).min(settings.max_legal_vector_bits);
    if get_insufficient_width(module, function, required_bits).is_some() {
        module.set_function_attribute(function, MIN_LEGAL_VECTOR_WIDTH, &required_bits.to_string());
    }
}
