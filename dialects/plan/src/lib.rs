//! The `plan` dialect: a loop at any stage between its scalar and its vector form.
//!
//! Each loop-carried value is a `plan.carry` (the phi) and a `plan.next` (its back-edge value), so that rules can match,
//! add and remove one at a time. The regions of `plan.repeat`, `plan.lanes` and `plan.when` are open. The rule file
//! `vectorize/plan.rules` declares the ops whose semantics are a `means` clause.

mod flatten;
mod ops;
mod semantics;
mod verify;

pub use ops::{PlanOps, plan_ops, register};
pub use semantics::{PlanInterpreter, PlanState, execute_op};
