//! Lossless reading and writing of LLVM IR text.
//!
//! Everything outside function bodies remains text. An instruction that no dialect models becomes an opaque op of the
//! `llvm` dialect, which keeps its text with placeholders for its operands and successors. The metadata and call
//! attributes of a modelled instruction are kept as attachments.

mod attributes;
mod block_address;
mod context;
mod data_layout;
mod dialect;
mod intrinsics;
mod metadata;
mod module_context;
mod module_index;
mod read;
mod spelling;
mod syntax;
mod write;

pub use attributes::{Attributes, drop_ub_implying_attributes};
pub use context::Context;
pub use dialect::{OpaqueOps, opaque_ops, register};
pub use intrinsics::ElementwiseIntrinsic;
pub use metadata::{add_node, declare_scope};
pub use module_context::MIN_LEGAL_VECTOR_WIDTH;
pub use module_index::index_module;
pub use read::Reader;
pub use spelling::{Spellings, check_spelling};
pub use write::{PendingDefinitions, Writer};
