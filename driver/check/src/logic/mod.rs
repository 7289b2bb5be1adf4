//! Decision procedures for bit-vector formulas: simplification, decision diagrams, and an external SMT solver.

mod arithmetic;
mod bdd;
mod blast;
mod context;
mod model;
mod normal_form;
mod path;
mod problem;
mod prover;
mod simplify;
mod smt;
mod terms;
pub mod work;

pub use bdd::{Bdd, BddManager};
pub use model::Model;
pub use path::{Path, PathQueue};
pub use problem::{Goal, Problem, RecordedChoice};
pub use prover::{Decision, Prover};
pub use smt::{Answer, Response, Solver};
pub use terms::{MemoryFunction, Substitution, VariableKind, collect_leaves};
