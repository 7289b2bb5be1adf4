//! How rules are applied: the greedy, conversion and e-graph drivers, registered passes, and pipelines of them.

mod builtin_passes;
mod convert;
mod egraph;
mod engine;
mod greedy;
mod module;
mod pass;
mod remark;
mod rewriter;
mod stats;
mod subtarget;

pub use builtin_passes::{create_builtin_passes, simplify_block};
pub use convert::{
    ASSUMED_TRIP_COUNT, Alternative, Converter, Failure, LegalizationPath, SearchResult, get_nested_block_frequencies,
};
pub use egraph::{EClass, Explanation, RewriteStep, StopReason};
pub use engine::{Driver, Engine, Options, create_analysis_context, select_rules, stage_name};
pub use module::is_module_stage;
pub use pass::{Pass, PassContext};
pub use remark::{Remark, RemarkKind, SourceLocation};
pub use rewriter::{Observer, Step};
pub use stats::{RuleStats, Stats};
