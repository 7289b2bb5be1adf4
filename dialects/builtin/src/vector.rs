//! The `vector` ops that are not elementwise ops or reductions.

use lanefold_ir::signature::{Element, TypePattern};
use lanefold_ir::{AttrKind, Effect, ElementCount, Flags, OpDef, OpDescriptor, OperandKind, Type, TypeClasses, Typing};

use crate::patterns::{ANY, DATA, INDEX, LANE, POINTER, RESIZED_DATA, bit, length, mask, require, t};
use crate::scalar::{GEP_FLAGS, check_bitcast, check_gep_depth};
use crate::{classify, fold};

pub fn define_ops() -> impl Iterator<Item = OpDef> {
    define_memory_ops().into_iter().chain(define_lane_ops()).chain(define_permutations()).chain(define_counting_ops())
}

fn define_memory_ops() -> [OpDef; 4] {
    let ptr = ("address", POINTER.scalar());
    let scalar_or_vector = |type_classes| Element::Any(TypeClasses::VECTOR | type_classes).scalar();
    [
        OpDef::new("vector.load", &[ptr], &[DATA])
            .with_attr("align", AttrKind::Align)
            .with_effect(Effect::Reads)
            .with_llvm("load"),
        // Reads past the bounds of an object, in the `page` bytes that contain the dereferenceable byte at `anchor`.
        OpDef::new("vector.speculative_load", &[("anchor", ptr.1), ptr], &[DATA])
            .with_attr("align", AttrKind::Align)
            .with_attr("page", AttrKind::Align)
            .with_effect(Effect::Reads),
        OpDef::new("vector.store", &[("value", DATA), ptr], &[])
            .with_attr("align", AttrKind::Align)
            .with_effect(Effect::Writes)
            .with_llvm("store"),
        OpDef::new("vector.gep", &[("address", scalar_or_vector(TypeClasses::PTR))], &[POINTER.vector()])
            .with_more_operands("indices", scalar_or_vector(TypeClasses::INT))
            .with_attr("element", AttrKind::Type)
            .with_flags(GEP_FLAGS)
            .with_infer(|_, operands| infer_gep_result(operands))
            .with_check(|op| {
                check_gep_depth(op)?;
                require(
                    infer_gep_result(op.operands) == Some(op.results[0]),
                    "needs a pointer and integers, with one lane count",
                )
            })
            .with_llvm("getelementptr"),
    ]
}

fn infer_gep_result(operands: &[Type]) -> Option<Type> {
    let lanes = operands.iter().find_map(|ty| ty.lanes())?;
    let are_compatible = operands.iter().all(|ty| ty.lanes().is_none_or(|other| other == lanes))
        && operands[1..].iter().all(|ty| ty.element().is(TypeClasses::INT));
    (are_compatible && operands[0].element().is(TypeClasses::PTR)).then(|| Type::vector(lanes, operands[0].element()))
}

fn define_lane_ops() -> [OpDef; 8] {
    let (lane, index) = (LANE.scalar(), ("index", INDEX.scalar()));
    let part = Element::Any(TypeClasses::LANE | TypeClasses::VECTOR).scalar();
    let with_fold = |fold, def| OpDef { fold: Some(fold), ..def };
    [
        with_fold(fold::fold_extract, OpDef::new("vector.extract", &[("a", DATA), index], &[lane]))
            .with_llvm("extractelement"),
        OpDef::new("vector.insert", &[("a", DATA), ("lane", lane), index], &[DATA]).with_llvm("insertelement"),
        OpDef {
            classify: Some(|_, _| OperandKind::Splat),
            ..with_fold(fold::fold_splat, OpDef::new("vector.splat", &[("lane", lane)], &[DATA]))
        },
        OpDef::new("vector.bitcast", &[("a", ANY)], &[ANY])
            .with_check(|op| {
                require(
                    op.operands[0].is(TypeClasses::VECTOR) || op.results[0].is(TypeClasses::VECTOR),
                    "needs a vector",
                )?;
                check_bitcast(op)
            })
            .with_llvm("bitcast"),
        with_fold(fold::fold_pack, OpDef::new("vector.pack", &[], &[DATA]))
            .with_more_operands("parts", part)
            .with_check(|op| check_parts(op.results[0], op.operands)),
        with_fold(fold::fold_unpack, OpDef::new("vector.unpack", &[("a", DATA)], &[]))
            .with_more_results(part)
            .with_check(|op| check_parts(op.operands[0], op.results)),
        OpDef::new("vector.get_part", &[("a", DATA)], &[RESIZED_DATA])
            .with_attr("start", AttrKind::Int)
            .with_check(|op| check_part(op.descriptor, op.operands[0], op.results[0]))
            .with_llvm("@llvm.vector.extract.{r}.{0}(_, i64 $start)"),
        OpDef::new("vector.set_part", &[("a", DATA), ("part", RESIZED_DATA)], &[DATA])
            .with_attr("start", AttrKind::Int)
            .with_check(|op| check_part(op.descriptor, op.operands[0], op.operands[1]))
            .with_llvm("@llvm.vector.insert.{r}.{1}(_, _, i64 $start)"),
    ]
}

/// Returns the lane count of `ty`, which is 1 for a scalar.
fn get_element_count(ty: Type) -> ElementCount {
    ty.lanes().unwrap_or(ElementCount::fixed(1))
}

fn get_int_attribute(descriptor: OpDescriptor) -> i64 {
    descriptor.attrs.values()[0].int().unwrap_or(0)
}

fn check_parts(vector: Type, parts: &[Type]) -> Result<(), String> {
    require(!parts.is_empty() && parts.iter().all(|&part| part == parts[0]), "needs parts of one type")?;
    let (vector_lanes, part_lanes) = (get_element_count(vector), get_element_count(parts[0]));
    require(parts[0].element() == vector.element(), "needs parts with the element type of the vector")?;
    require(vector_lanes.scalable || !part_lanes.scalable, "cannot have scalable parts in a fixed vector")?;
    let total = parts.len() as u64 * u64::from(part_lanes.min);
    require(total >= vector_lanes.min.into(), "needs parts with at least as many lanes in total as the vector")
}

fn check_part(descriptor: OpDescriptor, vector: Type, part: Type) -> Result<(), String> {
    let (start, vector, part) = (get_int_attribute(descriptor), get_element_count(vector), get_element_count(part));
    require(start >= 0 && start % i64::from(part.min) == 0, "needs a `start` that is a multiple of the part's length")?;
    require(
        vector.scalable != part.scalable || start <= i64::from(vector.min) - i64::from(part.min),
        "has a `start` for which the part is out of bounds",
    )
}

fn define_permutations() -> [OpDef; 8] {
    let pair = [("a", DATA), ("b", DATA)];
    let define_splice = |name: &str, llvm: &str, check| {
        OpDef::new(name, &pair, &[DATA])
            .with_attr("offset", AttrKind::Int)
            .with_check(check)
            .with_llvm(["@llvm.vector.", llvm, ".{r}(_, _, i32 $offset)"].concat())
    };
    [
        OpDef { classify: Some(classify::classify_shuffle), ..OpDef::new("vector.shuffle", &pair, &[RESIZED_DATA]) }
            .with_attr("lanes", AttrKind::Ints)
            .with_infer(infer_shuffle_result)
            .with_check(check_shuffle)
            .with_llvm("shufflevector"),
        OpDef::new("vector.reverse", &pair[..1], &[DATA]).with_llvm("@llvm.vector.reverse.{r}"),
        define_splice("vector.splice", "splice", |op| check_offset_range(op, |lanes| -lanes..lanes)),
        define_splice("vector.splice_left", "splice.left", |op| check_offset_range(op, |lanes| 0..lanes)),
        define_splice("vector.splice_right", "splice.right", |op| check_offset_range(op, |lanes| 0..lanes + 1)),
        OpDef::new("vector.interleave", &pair, &[RESIZED_DATA])
            .with_infer(|_, operands| double_lane_count(operands[0]))
            .with_check(|op| {
                require(double_lane_count(op.operands[0]) == Some(op.results[0]), "needs a result of twice the length")
            })
            .with_llvm("@llvm.vector.interleave2.{r}"),
        OpDef::new("vector.deinterleave", &pair[..1], &[Element::Any(TypeClasses::OTHER).scalar()])
            .with_infer(|_, operands| split_lane_count(operands[0]))
            .with_check(|op| {
                require(split_lane_count(op.operands[0]) == Some(op.results[0]), "needs a result of two halves")
            })
            .with_llvm("@llvm.vector.deinterleave2.{0}"),
        OpDef::new("vector.compress", &[("a", DATA), mask(), ("passthru", DATA)], &[DATA])
            .with_llvm("@llvm.experimental.vector.compress.{r}"),
    ]
}

fn with_min_lanes(ty: Type, min: Option<u32>) -> Option<Type> {
    Some(Type::vector(ElementCount { min: min.filter(|&min| min > 0)?, ..ty.lanes()? }, ty.element()))
}

fn double_lane_count(ty: Type) -> Option<Type> {
    with_min_lanes(ty, get_element_count(ty).min.checked_mul(2))
}

fn split_lane_count(ty: Type) -> Option<Type> {
    let half =
        with_min_lanes(ty, get_element_count(ty).min.is_multiple_of(2).then_some(get_element_count(ty).min / 2))?;
    Some(Type::record(&[half, half]))
}

fn infer_shuffle_result(descriptor: OpDescriptor, operands: &[Type]) -> Option<Type> {
    with_min_lanes(operands[0], descriptor.attrs.values().first()?.array_length().try_into().ok())
}

fn check_shuffle(op: Typing) -> Result<(), String> {
    let (shuffle_mask, lanes) = (op.descriptor.attrs.values()[0].ints(), get_element_count(op.operands[0]));
    require(
        infer_shuffle_result(op.descriptor, op.operands) == Some(op.results[0]),
        "needs one result lane for each of its `lanes`",
    )?;
    if lanes.scalable {
        let is_all = |expected| shuffle_mask.iter().all(|&source_lane| source_lane == expected);
        return require(is_all(0) || is_all(-1), "can only repeat lane 0 of a scalable vector");
    }
    require(
        shuffle_mask.iter().all(|source_lane| (-1..2 * i64::from(lanes.min)).contains(source_lane)),
        "has a lane index that is out of range",
    )
}

fn define_counting_ops() -> [OpDef; 4] {
    let (index, integers): (_, TypePattern) = (INDEX.scalar(), t(TypeClasses::INT).vector());
    [
        OpDef { fold: Some(fold::fold_step), ..OpDef::new("vector.step", &[], &[integers]) }
            .with_check(|op| require(op.results[0].lane_bits() >= Some(8), "needs lanes of at least 8 bits"))
            .with_llvm("@llvm.stepvector.{r}"),
        OpDef::new("vector.lane_mask", &[("base", index), ("end", index)], &[bit().vector()])
            .with_llvm("@llvm.get.active.lane.mask.{r}.{0}"),
        OpDef::new("vector.first_set", &[("a", integers)], &[index])
            .with_flags(Flags::ZERO_POISON)
            .with_llvm("@llvm.experimental.cttz.elts.{r}.{0}(_, i1 $zero_poison)"),
        OpDef::new("vp.length", &[("left", index)], &[length()])
            .with_attr("lanes", AttrKind::Int)
            .with_attr("scalable", AttrKind::Int)
            .with_check(|op| {
                require(
                    (1..=i32::MAX.into()).contains(&get_int_attribute(op.descriptor)),
                    "needs a positive number of `lanes`",
                )?;
                require(matches!(op.descriptor.attrs.values()[1].int(), Some(0 | 1)), "needs `scalable` to be 0 or 1")
            })
            .with_llvm("@llvm.experimental.get.vector.length.{0}(_, i32 $lanes, i1 $scalable)"),
    ]
}

/// Checks that `offset` is in the range `allowed`. The length of a scalable vector depends on `vscale`, so only a fixed
/// one is bounded.
pub fn check_offset_range(op: Typing, allowed: fn(i64) -> std::ops::Range<i64>) -> Result<(), String> {
    let lanes = get_element_count(op.results[0]);
    require(
        allowed(if lanes.scalable { i32::MAX.into() } else { lanes.min.into() })
            .contains(&get_int_attribute(op.descriptor)),
        "has an `offset` out of range",
    )
}
