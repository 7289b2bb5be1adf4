//! Analyses of values, memory and loops, and the manager that caches them.
//!
//! Loop analyses work on vector plans, the ops of the `plan` dialect. Every query starts from an [`AnalysisContext`].
//! A cached result is valid for one [revision](lanefold_ir::Revision) of its function, so any edit invalidates it.

mod access;
mod add_rec;
mod alias;
mod call;
mod context;
mod def_use;
mod dependence;
mod early_exit;
mod forked_pointer;
mod interleave_group;
mod known_bits;
mod lifetime;
mod linear_expr;
mod manager;
mod nested_access;
mod predicate;
mod range;
mod recurrence;
mod reordering;
mod runtime_checks;
mod scalar_evolution;
mod scalar_expr;
mod speculation;
mod tbaa;
mod trip_count;
mod truth_table;
mod widening;

pub use access::Access;
pub use add_rec::AddRec;
pub use call::{CallKind, ParameterKind, VectorVariant};
pub use context::AnalysisContext;
pub use dependence::Dependences;
pub use early_exit::ExitSpeculation;
pub use forked_pointer::ForkedPointer;
pub use interleave_group::InterleaveGroup;
pub use linear_expr::{Check, LinearExpr};
pub use manager::{Analysis, AnalysisKey, preserve_analyses};
pub use recurrence::{Reduction, SelectRecurrence};
pub use reordering::AccessReordering;
pub use runtime_checks::{AliasScopes, RuntimeChecks};
pub use scalar_expr::ScalarExpr;
pub use trip_count::{Conjunct, Induction, InductionInfo};
pub use widening::MUST_SCALARIZE;
