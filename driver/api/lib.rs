//! A rewrite framework whose declarative rules legalize predicated vector code in LLVM IR.
//!
//! A [`Library`] holds dialects, rules and targets. A [`Pipeline`] applies its passes to a [`Program`], or streams a
//! file through them one function at a time.
//!
//! ```
//! use lanefold::{Format, Pipeline, Program, Source};
//!
//! let library = lanefold::library();
//! let source = Source::new("add.ll", "
//!     define <4 x i32> @add(<4 x i32> %a, <4 x i1> %mask, i32 %evl) {
//!       %sum = call <4 x i32> @llvm.vp.add.v4i32(<4 x i32> %a, <4 x i32> %a, <4 x i1> %mask, i32 %evl)
//!       ret <4 x i32> %sum
//!     }");
//! let mut program = Program::parse(&library, source, Format::Llvm)?;
//! Pipeline::new(&library, ["legalize"])?.with_target(library.find_target("sse2")?).run(&mut program)?;
//! assert!(program.print(&library, Format::Llvm)?.contains("%sum = add <4 x i32> %a, %a"));
//! # Ok::<(), lanefold::Error>(())
//! ```

// The command uses the API by its public paths.
#[cfg(feature = "cli")]
extern crate self as lanefold;

#[cfg(feature = "cli")]
#[path = "../cli/mod.rs"]
pub mod cli;
mod error;
mod explain;
mod format;
mod loader;
mod migrate;
mod pipeline;
mod program;
mod refinement;
mod solver;
mod suite;
mod verdict;

pub use lanefold_analysis as analysis;
pub use lanefold_builtin as builtin;
pub use lanefold_check as check;
pub use lanefold_engine as engine;
pub use lanefold_ir as ir;
pub use lanefold_lang as lang;
pub use lanefold_plan as plan;
pub use lanefold_syntax as syntax;
pub use lanefold_vectorize as vectorize;

pub use error::Error;
pub use explain::{OpExplanation, OpSelection, find_rule};
pub use format::Format;
pub use lanefold_engine::Driver;
pub use lanefold_ir::{Diagnostic, Source};
pub use lanefold_lang::Library;
pub use lanefold_rules::Part;
pub use loader::{Loader, choose_load_error, list_imports, read_source};
pub use pipeline::Pipeline;
pub use program::{Program, check_vscale};
pub use refinement::{FunctionPair, describe_counterexample};
pub use solver::SolverProgram;
pub use suite::{RuleFile, find_rule_files, run_rule_tests};
pub use verdict::{RuleCheck, Verdict};

#[cfg(doctest)]
#[doc = include_str!("../../docs/api.md")]
struct Manual;

/// How the name of each built-in file starts.
pub const BUILT_IN: &str = "<built-in>/";

/// The built-in dialects, with no rules. Add your own ops to the registry, then call [`library_with`].
pub fn registry() -> ir::Registry {
    let mut registry = builtin::registry().clone();
    lanefold_plan::register(&mut registry);
    lanefold_llvm::register(&mut registry);
    lanefold_mlir::register(&mut registry);
    registry
}

/// The built-in dialects, rules and targets.
pub fn library() -> Library {
    library_with(registry())
}

/// The built-in rules and targets, over a registry that extends [`registry`].
pub fn library_with(registry: ir::Registry) -> Library {
    embedded(registry, lanefold_rules::all())
}

/// The legalizer's rules and the targets, with only those further parts of the built-in library. It loads sooner.
pub fn library_of(parts: &[Part]) -> Library {
    embedded(registry(), lanefold_rules::with(parts))
}

/// Adds MLIR's core dialects and their lowerings to a built-in `library`, before any other file is loaded into it.
///
/// # Panics
///
/// If `library` already declares one of their ops.
pub fn with_mlir(library: Library) -> Library {
    add_mlir_files(library, lanefold_rules::MLIR.iter())
}

/// Like [`with_mlir`], with only the dialects that lowering the program `text` needs. It loads sooner.
pub fn with_mlir_for(library: Library, text: &str) -> Library {
    let has_dialect = |dialect: &str| {
        let (prefix, is_start) =
            ([dialect, "."].concat(), |offset: usize| !text[..offset].ends_with(char::is_alphabetic));
        memchr::memmem::find_iter(text.as_bytes(), &prefix).any(is_start)
    };
    add_mlir_files(library, lanefold_rules::select_mlir_files(has_dialect))
}

fn add_mlir_files<'f>(mut library: Library, files: impl Iterator<Item = &'f (&'f str, &'f str)>) -> Library {
    for (path, text) in files {
        let file = library.load_built_in(Source::new(format!("{BUILT_IN}{path}"), *text), true);
        library.mark_cold(file.expect("the built-in files load"));
    }
    library
}

fn embedded<'f>(registry: ir::Registry, files: impl Iterator<Item = &'f (&'f str, &'f str)>) -> Library {
    let files = files.map(|(path, text)| Source::new(format!("{BUILT_IN}{path}"), *text));
    load_built_ins(registry, files, true).expect("the built-in files load")
}

/// A library that has `files` in place of the built-in ones.
pub fn library_from(
    registry: ir::Registry,
    files: impl IntoIterator<Item = std::sync::Arc<Source>>,
) -> Result<Library, Diagnostic> {
    load_built_ins(registry, files, false)
}

fn load_built_ins(
    registry: ir::Registry,
    files: impl IntoIterator<Item = std::sync::Arc<Source>>,
    is_deferring: bool,
) -> Result<Library, Diagnostic> {
    let mut library = Library::new(registry);
    lanefold_engine::create_builtin_passes().into_iter().for_each(|pass| library.add_pass(pass));
    lanefold_vectorize::register(&mut library);
    library.add_declaration_check(lanefold_llvm::check_spelling);
    library.add_declaration_check(lanefold_mlir::check_spelling);
    files.into_iter().try_for_each(|file| library.load_built_in(file, is_deferring).map(|_| ()))?;
    Ok(library)
}
