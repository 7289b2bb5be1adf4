//! Optimization remarks.

use lanefold_ir::{ElementCount, Source, Span};

/// The kind of a remark, as in LLVM.
#[derive(Clone, Copy, PartialEq, Eq, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum RemarkKind {
    /// The transform was applied.
    Passed,
    /// It was not applied.
    Missed,
    /// It was not applied, although the program requested it.
    Failure,
    /// A reason for the preceding remark.
    Analysis,
}

/// A location in the source code from which the input was compiled.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct SourceLocation {
    /// The file name that the compiler was given.
    pub file: String,
    /// The compiler's working directory.
    pub directory: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1; 0 if it is unknown.
    pub column: u32,
}

/// An optimization remark.
#[derive(Clone, PartialEq, Debug)]
pub struct Remark {
    /// Its kind.
    pub kind: RemarkKind,
    /// Its identifier for tools, as in LLVM.
    pub name: &'static str,
    /// The name of the function.
    pub function: String,
    /// The location of its subject in the input.
    pub span: Span,
    /// The location of its subject in the source code, if the input has debug information.
    pub source: Option<SourceLocation>,
    /// The message.
    pub message: String,
    /// The named values in the message.
    pub arguments: Vec<(&'static str, String)>,
    /// The cost of one iteration at each lane count, if an observer requests it.
    pub costs: Vec<(ElementCount, f64)>,
}

impl Remark {
    /// Groups each remark of `remarks` with the analysis remarks that follow it.
    pub fn group_by_subject(remarks: &[Remark]) -> impl Iterator<Item = &[Remark]> {
        remarks.chunk_by(|_, next| next.kind == RemarkKind::Analysis)
    }

    /// The file and line of its subject: in the source code if that is known, and otherwise in `input`.
    pub fn get_location<'r>(&'r self, input: &'r Source) -> (&'r str, usize) {
        match &self.source {
            Some(source) => (&source.file, source.line as usize),
            None => (input.name(), input.position(self.span.start).line),
        }
    }
}
