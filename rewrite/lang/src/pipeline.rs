//! Named sequences of stages.

use std::any::Any;
use std::sync::Arc;

use lanefold_ir::Symbol;

use crate::TargetId;

/// A pass that is written in Rust, and that pipelines refer to by name. The engine creates and runs it.
#[derive(Clone, Debug)]
pub struct RegisteredPass {
    /// Its name.
    pub name: Symbol,
    /// What `lanefold list passes` shows for it.
    pub description: &'static str,
    /// The engine's representation of the pass.
    pub implementation: Arc<dyn Any + Send + Sync>,
}

impl PartialEq for RegisteredPass {
    fn eq(&self, other: &RegisteredPass) -> bool {
        Arc::ptr_eq(&self.implementation, &other.implementation)
    }
}

/// One step of a pipeline.
#[derive(Clone, PartialEq, Debug)]
pub enum Stage {
    /// Applies the rules of these sets until none matches. With no set, it applies the general rules of user files.
    Greedy(Vec<Symbol>),
    /// Applies the same rules, but those that hold both ways in an e-graph, and keeps the cheapest program.
    Egraph(Vec<Symbol>),
    /// Rewrites every op that a target does not accept.
    Convert {
        /// The target; `None` for the one that the run is for.
        target: Option<TargetId>,
        /// The rule sets to use besides the general rules and the target's own.
        sets: Vec<Symbol>,
        /// Whether an op with no lowering stays, rather than being an error.
        is_partial: bool,
    },
    /// Runs a registered pass.
    Pass(RegisteredPass),
}

/// A named list of stages.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// Its name.
    pub name: Symbol,
    /// Its stages, with those of the pipelines that it names.
    pub stages: Vec<Stage>,
}
