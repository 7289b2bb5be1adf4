//! The tests that need only Rust and a shell.

#[path = "../support/mod.rs"]
mod support;

mod analysis_manager;
mod bad_input;
mod command;
mod conversion;
mod docs;
mod egraph;
mod egraph_property;
mod fault_injection;
mod file_encodings;
mod function_attributes;
mod interpreter;
mod layering;
mod lf_text;
mod library;
mod limits;
mod llvm_text;
mod loop_context;
mod masked_memory;
mod messages;
mod migrate;
mod op_interning;
mod output_files;
mod predicated_property;
mod predication;
mod rule_language;
mod vectorize;
mod vectorize_property;
mod verifier;
