//! Running programs, and testing, proving and explaining rules.

mod access;
mod arguments;
mod claim;
mod counterexample;
mod differential;
mod explain;
mod guarded;
mod heap;
mod inputs;
mod interpreter;
mod lint;
mod logic;
mod loop_inputs;
mod pass_test;
mod plan;
mod refine;
mod rule_proof;
mod runtime;
mod test;
mod tracing_memory;
mod translation;
mod trip_count;
mod undef;

pub use arguments::{Invocation, Outcome};
pub use counterexample::Counterexample;
pub use differential::{Validation, replay, validate};
pub use explain::{explain_lowering, explain_rule};
pub use heap::Heap;
pub use interpreter::{InterpError, Interpreter};
pub use lint::{check_rewrite_cycles, check_rule_reachable, check_rule_shadowing, find_unlegalizable_ops};
pub use logic::{Answer, Response, Solver};
pub use rule_proof::{Coverage, InstanceSet, Proof, ProofOptions, RuleProver, prove};
pub use test::{TestFailure, TestReport, test_rule};
pub use translation::{FunctionProof, prove_function};
