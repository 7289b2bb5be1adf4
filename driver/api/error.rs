//! The error type of the API.

use lanefold_ir::Diagnostic;

/// Why a run failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Errors in the program or the rules, in source order.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))]
    Input(Vec<Diagnostic>),
    /// The output could not be written.
    #[error("error: cannot write the output: {0}")]
    Output(#[from] std::io::Error),
}

impl Error {
    /// The errors in the program or the rules.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        if let Error::Input(diagnostics) = self { diagnostics } else { &[] }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Error {
        Error::Input(vec![diagnostic])
    }
}
