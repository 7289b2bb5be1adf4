//! The `vp` ops that are not elementwise ops or reductions. Lanes that are masked off or past the evl yield poison.

use lanefold_ir::signature::Element;
use lanefold_ir::{AttrKind, Flags, OpDef, Type, TypeClasses, Typing};

use crate::masked::define_access;
use crate::patterns::{DATA, INDEX, LANE, POINTER, evl, length, mask, require, t};

pub fn define_ops() -> impl Iterator<Item = OpDef> {
    let (ptr, ptrs, stride) =
        (("address", POINTER.scalar()), ("address", POINTER.vector()), ("stride", INDEX.scalar()));
    let (a, b, value, mask, evl) = (("a", DATA), ("b", DATA), ("value", DATA), mask(), evl());
    let aggregate = Element::Any(TypeClasses::OTHER).scalar();
    let defs = [
        OpDef::new("vp.select", &[mask, a, b, evl], &[DATA]).with_flags(Flags::FAST).with_llvm("@llvm.vp.select.{r}"),
        OpDef::new("vp.merge", &[mask, a, b, evl], &[DATA]).with_flags(Flags::FAST).with_llvm("@llvm.vp.merge.{r}"),
        OpDef::new("vp.splat", &[("lane", LANE.scalar()), mask, evl], &[DATA])
            .with_llvm("@llvm.experimental.vp.splat.{r}"),
        OpDef::new("vp.reverse", &[a, mask, evl], &[DATA]).with_llvm("@llvm.experimental.vp.reverse.{r}"),
        OpDef::new("vp.splice", &[a, b, mask, ("a_evl", length()), evl], &[DATA])
            .with_attr("offset", AttrKind::Int)
            .with_check(|op| crate::vector::check_offset_range(op, |lanes| -lanes..lanes))
            .with_llvm("@llvm.experimental.vp.splice.{r}(_, _, i32 $offset)"),
        OpDef::new("vp.first_set", &[("a", t(TypeClasses::INT).vector()), mask, evl], &[INDEX.scalar()])
            .with_flags(Flags::ZERO_POISON)
            .with_llvm("@llvm.vp.cttz.elts.{r}.{0}(_, i1 $zero_poison)"),
        define_access("vp.load", &[ptr, mask, evl], &[DATA], "@llvm.vp.load.{r}.{0}(_ align vector)"),
        define_access("vp.store", &[value, ptr, mask, evl], &[], "@llvm.vp.store.{0}.{1}(_, _ align vector)"),
        define_access("vp.gather", &[ptrs, mask, evl], &[DATA], "@llvm.vp.gather.{r}.{0}(_ align lane)"),
        define_access("vp.scatter", &[value, ptrs, mask, evl], &[], "@llvm.vp.scatter.{0}.{1}(_, _ align lane)"),
        define_access(
            "vp.strided_load",
            &[ptr, stride, mask, evl],
            &[DATA],
            "@llvm.experimental.vp.strided.load.{r}.{0}.{1}(_ align lane)",
        ),
        define_access(
            "vp.strided_store",
            &[value, ptr, stride, mask, evl],
            &[],
            "@llvm.experimental.vp.strided.store.{0}.{1}.{2}(_, _ align lane)",
        ),
        define_access("vp.load_ff", &[ptr, mask, evl], &[aggregate], "@llvm.vp.load.ff.{r0}.{0}(_ align vector)")
            .with_check(check_first_fault),
    ];
    defs.into_iter()
}

fn check_first_fault(op: Typing) -> Result<(), String> {
    let data = op.results[0].field(0).filter(|data| data.lanes() == op.operands[1].lanes());
    let expected = data.map(|data| Type::record(&[data, Type::int(32)]));
    require(expected == Some(op.results[0]), "needs its result to be a struct of the lanes and an `i32`")
}
