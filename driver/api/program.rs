//! A whole module in memory.

use std::sync::Arc;

use lanefold_check::{Invocation, Outcome};
use lanefold_engine::{Engine, Options};
use lanefold_ir::{Diagnostic, Function, Item, Layout, Module, Source};
use lanefold_lang::Library;
use lanefold_llvm::Context;

use crate::format::{Assembler, FunctionReader, ItemWriter, Spellings, Written};
use crate::{Error, Format};

/// A parsed module, with its source text.
#[derive(Clone)]
pub struct Program {
    /// The functions, and the text between them.
    pub module: Module,
    pub(crate) source: Arc<Source>,
    pub(crate) context: Arc<Context>,
}

impl Program {
    /// Reads and verifies `source`, which may use any dialect of `library`.
    pub fn parse(library: &Library, source: Arc<Source>, format: Format) -> Result<Program, Error> {
        let (outline, context) =
            format.outline(&source, &library.registry).map_err(|error| error.in_source(&source))?;
        let spellings = Spellings::new(library);
        let mut reader = FunctionReader::new(format, &source, library, &context, &spellings);
        let module = outline.try_map(|span| {
            let mut function = Function::new("");
            reader.read(span, &mut function).map(|()| function).map_err(|error| error.in_source(&source))
        })?;
        drop(reader);
        Ok(Program { module, source, context })
    }

    /// Returns the source text, which the spans of its ops refer to.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// Attaches the program's source to `errors`.
    pub fn located(&self, errors: Vec<Diagnostic>) -> Error {
        located(errors, &self.source)
    }

    /// Returns the module's data layout.
    pub fn layout(&self) -> Arc<Layout> {
        Arc::new(self.context.layout.clone())
    }

    /// If `op` was read from MLIR and fits no declaration of its name, returns a line for each reason.
    pub fn explain_mismatch(&self, library: &Library, function: &Function, op: lanefold_ir::Op) -> Option<String> {
        let (name, reasons) = lanefold_mlir::explain_mismatch(library, self.source().text(), function, op)?;
        Some(reasons.iter().map(|reason| format!("  `{name}` is opaque: {reason}\n")).collect())
    }

    /// The function named `name`, with or without its `@`.
    pub fn function(&self, name: &str) -> Result<&Function, Diagnostic> {
        let (name, functions) = (name.strip_prefix('@').unwrap_or(name), || self.module.functions());
        let build_unknown_error = || {
            Diagnostic::new(format!("{} defines no function `@{name}`", self.source.name()))
                .suggest(name, functions().map(|function| &function.name))
        };
        functions()
            .find(|function| function.name == name || function.name.trim_matches('"') == name)
            .ok_or_else(build_unknown_error)
    }

    /// Interprets the function called `name`.
    ///
    /// ```
    /// use lanefold::{Format, Program, Source, check::Invocation};
    ///
    /// let library = lanefold::library();
    /// let text = "func @twice(%x: i32) -> i32 { %y = scalar.add(%x, %x)  cf.return(%y) }";
    /// let program = Program::parse(&library, Source::new("twice.lf", text), Format::Lanefold)?;
    /// let call = Invocation { arguments: vec!["21".into()], ..Invocation::default() };
    /// assert_eq!(program.run(&library, "twice", &call)?.results, ["42"]);
    /// # Ok::<(), lanefold::Error>(())
    /// ```
    pub fn run(&self, library: &Library, name: &str, invocation: &Invocation) -> Result<Outcome, Diagnostic> {
        let (function, functions): (_, Vec<_>) = (self.function(name)?, self.module.functions().collect());
        let index = functions.iter().position(|other| std::ptr::eq(*other, function)).unwrap_or(0);
        invocation.run(library, &self.layout(), &functions, index).map_err(|error| error.in_source(&self.source))
    }

    /// The module as text.
    pub fn print(&self, library: &Library, format: Format) -> Result<String, Error> {
        let mut bytes = Vec::new();
        self.write(library, format, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Writes the module as text to `out`.
    pub fn write(&self, library: &Library, format: Format, out: &mut dyn std::io::Write) -> Result<(), Error> {
        let (spellings, options) = (Spellings::new(library), Options::default());
        let mut writer = ItemWriter::new(format, &self.module, library, &self.context, &spellings)?;
        let (mut engine, mut written) = (Engine::new(library, self.layout(), &options), Written::default());
        let mut assembler = Assembler::new(format, &self.module.attachments, &self.context, out)?;
        for item in &self.module.items {
            match item {
                Item::Foreign(text) => writer.foreign(text, &mut written),
                Item::Function(function) => {
                    let verification = lanefold_ir::verify(function).map_err(|error| vec![error]);
                    verification
                        .and_then(|()| writer.function(&mut function.clone(), &mut engine, &mut written))
                        .map_err(|errors| located(errors, &self.source))?;
                }
            }
            assembler.add(&mut written)?;
        }
        Ok(assembler.finish()?)
    }
}

/// Returns `vscale` if a program can run with it.
pub fn check_vscale(vscale: u32) -> Result<u32, &'static str> {
    if vscale.is_power_of_two() && vscale <= 1024 { Ok(vscale) } else { Err("vscale is a power of two from 1 to 1024") }
}

pub(crate) fn located(errors: Vec<Diagnostic>, source: &Arc<Source>) -> Error {
    Error::Input(errors.into_iter().map(|error| error.in_source(source)).collect())
}
