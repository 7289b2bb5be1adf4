//! The `masked` dialect: memory accesses of the enabled lanes only.

use lanefold_ir::signature::TypePattern;
use lanefold_ir::{AttrKind, Effect, OpDef, TypeClasses};

use crate::elementwise::{ElementwiseOp, TABLE};
use crate::patterns::{DATA, POINTER, mask, t};

pub const HISTOGRAMS: [ElementwiseOp; 4] =
    [ElementwiseOp::Add, ElementwiseOp::UaddSat, ElementwiseOp::Umin, ElementwiseOp::Umax];

/// Defines a memory op with an `align` attribute. It is a load if it has `results`, and otherwise a store.
pub fn define_access(
    name: &str,
    operands: &[(&'static str, TypePattern)],
    results: &[TypePattern],
    llvm: &str,
) -> OpDef {
    OpDef::new(name, operands, results)
        .with_attr("align", AttrKind::Align)
        .with_effect(if results.is_empty() { Effect::Writes } else { Effect::Reads })
        .with_llvm(llvm)
}

pub fn define_ops() -> impl Iterator<Item = OpDef> {
    let (ptr, ptrs) = (("address", POINTER.scalar()), ("address", POINTER.vector()));
    let define_load = |name, ptr, llvm| define_access(name, &[ptr, mask(), ("passthru", DATA)], &[DATA], llvm);
    let define_store = |name, ptr, llvm| define_access(name, &[("value", DATA), ptr, mask()], &[], llvm);
    let defs = [
        define_load("masked.load", ptr, "@llvm.masked.load.{r}.{0}(_ align one legacy)"),
        define_store("masked.store", ptr, "@llvm.masked.store.{0}.{1}(_, _ align one legacy)"),
        define_load("masked.gather", ptrs, "@llvm.masked.gather.{r}.{0}(_ align one legacy)"),
        define_store("masked.scatter", ptrs, "@llvm.masked.scatter.{0}.{1}(_, _ align one legacy)"),
        define_load("masked.expandload", ptr, "@llvm.masked.expandload.{r}(_ align one)"),
        define_store("masked.compressstore", ptr, "@llvm.masked.compressstore.{0}(_, _ align one)"),
    ];
    defs.into_iter().chain(TABLE.iter().filter(|spec| HISTOGRAMS.contains(&spec.lane)).map(move |spec| {
        let operands = [ptrs, ("value", t(TypeClasses::INT).scalar()), mask()];
        let llvm = ["@llvm.experimental.vector.histogram.", spec.llvm.trim_start_matches('@'), ".{0}.{1}"].concat();
        let name = ["masked.histogram.", spec.lane.name()].concat();
        OpDef::new(name, &operands, &[]).with_effect(Effect::Writes).with_llvm(llvm)
    }))
}
