//! A reader and writer of MLIR's text: the generic form, and the custom forms that `syntax` clauses declare.
//!
//! An op that a rule file declares is parsed as that op. Every other op becomes an opaque op of the `mlir` dialect.
//! Of the built-in ops, only returns, calls and the terminators of declared regions are read from or written to MLIR.

mod affine;
mod attribute;
mod constant;
mod dialect;
mod elements;
mod format;
mod module_index;
mod read;
mod recognize;
mod scope;
mod spelling;
mod syntax;
mod types;
mod write;

pub use dialect::{check_translatable, is_mlir, register};
pub use module_index::{find_foreign_op, index_module};
pub use read::Reader;
pub use recognize::explain_mismatch;
pub use spelling::{Spellings, check_spelling};
pub use write::Writer;
