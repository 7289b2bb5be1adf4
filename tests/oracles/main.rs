//! The tests that run other programs, such as LLVM 22, qemu and z3.

#[path = "../support/mod.rs"]
mod support;

mod backends;
mod editor;
mod execution;
mod function_attributes;
mod guard_pages;
mod launchers;
mod llvm;
mod loops_property;
mod mlir;
mod proofs;
mod report_rendering;
mod soundness;
mod toolchain;
mod translation;
mod vectorize;
mod wrapper;
