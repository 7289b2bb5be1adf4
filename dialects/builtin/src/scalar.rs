//! The `scalar` ops that are not elementwise ops, and the checks that their vector forms share.

use lanefold_ir::signature::Element;
use lanefold_ir::{
    AttrKind, Effect, Flags, OpDef, OpDescriptor, OperandKind, Traits, Type, TypeClasses, TypeKind, Typing,
};

use crate::patterns::{ANY, INDEX, NOT_VECTOR, POINTER, bit, require, t, u};

pub const GEP_FLAGS: Flags = Flags::INBOUNDS.union(Flags::NUSW).union(Flags::NUW);

pub fn define_ops() -> impl Iterator<Item = OpDef> {
    let (value, ptr) = (t(NOT_VECTOR).scalar(), ("address", POINTER.scalar()));
    let aggregate = t(TypeClasses::OTHER).scalar();
    let defs = [
        OpDef::new("scalar.load", &[ptr], &[value])
            .with_attr("align", AttrKind::Align)
            .with_effect(Effect::Reads)
            .with_llvm("load"),
        OpDef::new("scalar.store", &[("value", value), ptr], &[])
            .with_attr("align", AttrKind::Align)
            .with_effect(Effect::Writes)
            .with_llvm("store"),
        OpDef::new("scalar.alloca", &[("count", INDEX.scalar())], &[ptr.1])
            .with_attr("element", AttrKind::Type)
            .with_attr("align", AttrKind::Align)
            .with_effect(Effect::Traps)
            .with_traits(Traits::ENTRY | Traits::DISTINCT)
            .with_llvm("alloca"),
        // A scratch buffer of at least `bytes` bytes with unspecified contents, for the accesses of disabled lanes. All
        // scratch ops may alias.
        OpDef::new("scalar.scratch", &[], &[Element::Exact(Type::ptr(0)).scalar()])
            .with_attr("bytes", AttrKind::Align)
            .with_attr("align", AttrKind::Align),
        // A branch history slot: the unique address of an `i32` with an unspecified, non-poison value. In practice it
        // is zero-initialized and keeps its value between executions, so it can select between equivalent code paths.
        OpDef::new("scalar.memo", &[], &[Element::Exact(Type::ptr(0)).scalar()])
            .with_attr("align", AttrKind::Align)
            .with_traits(Traits::DISTINCT),
        // An optimization barrier that returns its pointer operand.
        OpDef::new("scalar.opaque", &[ptr], &[ptr.1]),
        // A select that must not be converted to a branch.
        OpDef::new("scalar.unpredictable", &[("condition", bit().scalar()), ("a", value), ("b", value)], &[value]),
        OpDef::new("scalar.gep", &[ptr], &[ptr.1])
            .with_more_operands("indices", Element::Any(TypeClasses::INT).scalar())
            .with_attr("element", AttrKind::Type)
            .with_flags(GEP_FLAGS)
            .with_check(check_gep_depth)
            .with_llvm("getelementptr"),
        OpDef::new("scalar.bitcast", &[("a", value)], &[u(NOT_VECTOR).scalar()])
            .with_check(check_bitcast)
            .with_llvm("bitcast"),
        OpDef {
            fold: Some(crate::fold::fold_get_field),
            ..OpDef::new("scalar.get_field", &[("record", aggregate)], &[ANY])
        }
        .with_attr("path", AttrKind::Ints)
        .with_infer(|descriptor, operands| resolve_field_type(descriptor, *operands.first()?).ok()?)
        .with_check(|op| check_field(op, op.results[0]))
        .with_llvm("extractvalue"),
        OpDef::new("scalar.set_field", &[("record", aggregate), ("value", ANY)], &[aggregate])
            .with_attr("path", AttrKind::Ints)
            .with_check(|op| check_field(op, op.operands[1]))
            .with_llvm("insertvalue"),
        OpDef { classify: Some(|_, _| OperandKind::Scaled(1)), ..OpDef::new("scalar.vscale", &[], &[INDEX.scalar()]) }
            .with_llvm("@llvm.vscale.{r}"),
    ];
    defs.into_iter()
}

/// Returns the type at the op's `path` in `aggregate`, or `None` if the path goes through an opaque type.
fn resolve_field_type(descriptor: OpDescriptor, aggregate: Type) -> Result<Option<Type>, String> {
    let (path, mut ty) = (descriptor.attrs.values().first().map_or(&[][..], |path| path.ints()), aggregate);
    require(!path.is_empty(), "needs a path")?;
    for &index in path {
        if matches!(ty.kind(), TypeKind::Foreign(_)) {
            return Ok(None);
        }
        ty = ty.field(index as u64).ok_or_else(|| format!("finds no field {index} in `{ty}`"))?;
    }
    Ok(Some(ty))
}

fn check_field(op: Typing, actual: Type) -> Result<(), String> {
    match resolve_field_type(op.descriptor, op.operands[0])? {
        Some(ty) if ty != actual => Err(format!("finds a field of type `{ty}`, not `{actual}`")),
        _ => Ok(()),
    }
}

pub fn check_bitcast(op: Typing) -> Result<(), String> {
    let (from, to) = (op.operands[0], op.results[0]);
    let total_bits = |ty: Type| {
        let lanes = ty.lanes().map_or((1, false), |lanes| (lanes.min, lanes.scalable));
        (u64::from(lanes.0) * u64::from(ty.lane_bits().unwrap_or(1)), lanes.1)
    };
    if [from, to].iter().any(|ty| matches!(ty.element().kind(), TypeKind::Foreign(_))) {
        return Ok(());
    }
    let are_numeric = from.lane_bits().is_some() && to.lane_bits().is_some();
    let are_pointers = from.element().is(TypeClasses::PTR) && from.element() == to.element();
    require(
        (are_numeric || are_pointers) && total_bits(from) == total_bits(to),
        "requires integer or floating-point types of equal bit width, or pointers in the same address space",
    )
}

/// Checks that each index after the first indexes into an array, a vector or a struct.
pub fn check_gep_depth(op: Typing) -> Result<(), String> {
    let mut ty = op.descriptor.attrs.values()[0].ty();
    for index in op.operands.iter().skip(2) {
        ty = match ty.map(Type::kind) {
            Some(TypeKind::Array(_, element) | TypeKind::Vector(_, element)) => Some(*element),
            Some(TypeKind::Struct { .. }) if index.element() != Type::int(32) => {
                return Err("requires an `i32` index for a struct field".into());
            }
            None | Some(TypeKind::Struct { .. } | TypeKind::Foreign(_)) => None,
            _ => return Err("has more indices than the nesting depth of its `element` type".into()),
        };
    }
    Ok(())
}
