//! The runtime: rule bodies are compiled to register bytecode on first use, which a virtual machine executes.

mod builder;
mod bytecode;
mod compile;
mod control;
mod edit;
mod inline;
mod machine;
mod operator;
mod registers;
mod structure;
mod symbol_edit;

pub(crate) use bytecode::Routine;
pub use edit::Edit;
use lanefold_ir::Diagnostic;
pub(crate) use machine::Machine;
pub(crate) use operator::{apply as apply_operator, describe_unsupported_operator, negate};
pub use registers::Arguments;
pub(crate) use registers::Registers;

/// The maximum fuel of one rule application. Calls, loop iterations, list items and new ops consume it.
const MAX_STEPS: usize = 20_000_000;
/// The maximum nesting of calls and loops.
const MAX_DEPTH: u32 = 400;

/// Why a rule could not be applied.
#[derive(Clone, Debug)]
pub enum EvalError {
    /// The rule is invalid; the diagnostic points into its file.
    InvalidRule(Diagnostic),
    /// The rule cannot be applied to this program; the diagnostic points into the program.
    InvalidInput(Diagnostic),
    /// It exceeds the step limit.
    LimitExceeded,
}

impl EvalError {
    pub(crate) fn map(self, change: impl FnOnce(Diagnostic) -> Diagnostic) -> EvalError {
        if let EvalError::InvalidRule(error) = self { EvalError::InvalidRule(change(error)) } else { self }
    }
}

impl From<EvalError> for Diagnostic {
    fn from(error: EvalError) -> Diagnostic {
        match error {
            EvalError::InvalidRule(diagnostic) | EvalError::InvalidInput(diagnostic) => diagnostic,
            EvalError::LimitExceeded => {
                Diagnostic::new(format!("a rule takes more than {MAX_STEPS} steps to apply here"))
            }
        }
    }
}

enum TrapCause {
    /// The machine adds the location of the current instruction.
    Message(String),
    Located(EvalError),
}

/// An error during execution. It is boxed, so that the result of an instruction fits a register.
struct Trap(Box<TrapCause>);

impl From<String> for Trap {
    #[cold]
    fn from(message: String) -> Trap {
        Trap(Box::new(TrapCause::Message(message)))
    }
}

impl From<&str> for Trap {
    #[cold]
    fn from(message: &str) -> Trap {
        message.to_owned().into()
    }
}

impl From<EvalError> for Trap {
    #[cold]
    fn from(error: EvalError) -> Trap {
        Trap(Box::new(TrapCause::Located(error)))
    }
}

type Execution<T = ()> = Result<T, Trap>;
