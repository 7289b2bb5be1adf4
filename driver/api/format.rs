//! Reading and writing each format, one function at a time.

use std::collections::HashSet;
use std::fmt::NumBuffer;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use lanefold_engine::Engine;
use lanefold_ir::{
    Cursor, Diagnostic, Function, Item, Module, Registry, Result, Source, Span, Symbol, Syntax, text, verify,
};
use lanefold_lang::{Library, TargetId};
use lanefold_llvm::{Context, PendingDefinitions};
use strum::{Display, EnumString};

/// The target that holds what LLVM's text can spell.
const WRITABLE: &str = "llvm";

/// A text format for programs.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Display, EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Format {
    /// LLVM IR, in `.ll` files.
    #[strum(serialize = "ll")]
    Llvm,
    /// lanefold's own text, in `.lf` files.
    #[strum(serialize = "lf")]
    Lanefold,
    /// MLIR, in `.mlir` files.
    #[strum(serialize = "mlir")]
    Mlir,
}

/// How the formats spell the ops of a library.
pub(crate) struct Spellings<'a> {
    llvm: lanefold_llvm::Spellings,
    mlir: lanefold_mlir::Spellings<'a>,
}

impl<'a> Spellings<'a> {
    pub fn new(library: &'a Library) -> Self {
        Spellings {
            llvm: lanefold_llvm::Spellings::new(&library.registry),
            mlir: lanefold_mlir::Spellings::new(library),
        }
    }
}

impl Format {
    /// The format that a file's extension names.
    pub fn of_path(path: &Path) -> Option<Format> {
        path.extension()?.to_str()?.parse().ok()
    }

    /// The format that the extension of the name of `source` indicates, or else its text.
    pub fn of_source(source: &Source) -> Format {
        Format::of_path(Path::new(source.name())).unwrap_or_else(|| Format::of_text(source.text()))
    }

    /// The format of a text that has no file name, by how it starts.
    pub fn of_text(text: &str) -> Format {
        let mut cursor = Cursor::over(text, Syntax::Lanefold);
        let (first, word) = (cursor.peek(), cursor.word());
        match (first, word, cursor.peek()) {
            (b'>', ..) | (_, "func", _) | (_, "module", b'[') => Format::Lanefold,
            (b'"' | b'#', ..) | (_, "module", b'{' | b'@') => Format::Mlir,
            _ if word.contains('.') => Format::Mlir,
            (_, "module", _) if cursor.peek_word() == "attributes" => Format::Mlir,
            (b'%', ..) if cursor.rest().split_once('=').is_some_and(|(_, op)| op.trim_start().starts_with('"')) => {
                Format::Mlir
            }
            _ => Format::Llvm,
        }
    }

    /// Finds the functions of `source` without reading them, and indexes the rest.
    pub(crate) fn outline(self, source: &Source, registry: &Registry) -> Result<(Module<Span>, Arc<Context>)> {
        let text = source.text();
        let module = match self {
            Format::Llvm => {
                return lanefold_llvm::index_module(text).map(|(module, context)| (module, Arc::new(context)));
            }
            Format::Lanefold => text::index_module(text, Span::new(0, text.len()))?,
            Format::Mlir => lanefold_mlir::index_module(text, registry)?,
        };
        if lanefold_mlir::is_mlir(&module.attachments) {
            return Ok((module, Arc::default()));
        }
        let name = |span: &Span| {
            let mut cursor = Cursor::new(text, *span, Syntax::Lanefold);
            cursor.word();
            cursor.parse_sigil_name(b'@').map(|name| (name.to_string(), *span))
        };
        let context = Context::of(text, &module, name).map_err(|error| error.or_at(Span::default()))?;
        Ok((module, Arc::new(context)))
    }
}

enum FormatReader<'a> {
    Llvm(Box<lanefold_llvm::Reader<'a>>),
    Lanefold(&'a str),
    Mlir(Box<lanefold_mlir::Reader<'a>>),
}

/// Reads and verifies the functions of one module.
pub(crate) struct FunctionReader<'a> {
    reader: FormatReader<'a>,
    library: &'a Library,
}

impl<'a> FunctionReader<'a> {
    pub fn new(
        format: Format,
        source: &'a Source,
        library: &'a Library,
        context: &'a Context,
        spellings: &'a Spellings,
    ) -> Self {
        let reader = match format {
            Format::Llvm => {
                FormatReader::Llvm(Box::new(lanefold_llvm::Reader::new(source.text(), context, &spellings.llvm)))
            }
            Format::Lanefold => FormatReader::Lanefold(source.text()),
            Format::Mlir => FormatReader::Mlir(Box::new(lanefold_mlir::Reader::new(source.text(), &spellings.mlir))),
        };
        FunctionReader { reader, library }
    }

    pub fn read(&mut self, span: Span, function: &mut Function) -> Result<()> {
        match &mut self.reader {
            FormatReader::Llvm(reader) => reader.read(span, function)?,
            FormatReader::Lanefold(text) => text::parse_function(text, span, self.library, function)?,
            // This reader checks each op, to choose its declaration.
            FormatReader::Mlir(reader) => {
                return reader
                    .read(span, function)
                    .and_then(|()| verify(function))
                    .and_then(|()| self.library.verify_types(function));
            }
        }
        verify(function).and_then(|()| self.library.verify(function))
    }
}

/// Some consecutive items of a module, as text.
#[derive(Default)]
pub(crate) struct Written {
    pub text: String,
    /// What the module must add for them.
    pub needs: PendingDefinitions,
}

/// Writes the items of one module.
pub(crate) enum ItemWriter<'a> {
    Llvm {
        writer: Box<lanefold_llvm::Writer<'a>>,
        /// The target that holds what it can spell.
        target: TargetId,
        /// Whether the module was read from MLIR, whose foreign text and locations are dropped.
        is_from_mlir: bool,
    },
    Lanefold,
    Mlir(Box<lanefold_mlir::Writer<'a>>),
}

impl<'a> ItemWriter<'a> {
    pub fn new<F>(
        format: Format,
        module: &Module<F>,
        library: &Library,
        context: &'a Context,
        spellings: &'a Spellings,
    ) -> Result<Self> {
        let is_mlir = lanefold_mlir::is_mlir(&module.attachments);
        let is_llvm = !is_mlir && module.items.iter().any(|item| matches!(item, Item::Foreign(_)));
        let untranslatable = |content: &str, from, to| {
            Err(Diagnostic::new(format!("this module holds {content}, which cannot be written as {to}"))
                .with_help(format!("write it as {from} or as `.lf`")))
        };
        match format {
            Format::Llvm if is_mlir && let Some(name) = lanefold_mlir::find_foreign_op(module) => {
                untranslatable(&format!("MLIR's `{name}`"), "MLIR", "LLVM IR")
            }
            Format::Mlir if is_llvm => untranslatable("LLVM IR", "LLVM IR", "MLIR"),
            Format::Llvm => {
                let target = library.targets().find(|&id| library.target(id).name.as_str() == WRITABLE);
                let target = target.ok_or_else(|| Diagnostic::new("the library lacks the target `llvm`"))?;
                Ok(Self::Llvm {
                    writer: Box::new(lanefold_llvm::Writer::new(context, &spellings.llvm)),
                    target,
                    is_from_mlir: is_mlir,
                })
            }
            Format::Lanefold => Ok(Self::Lanefold),
            Format::Mlir => Ok(Self::Mlir(Box::new(lanefold_mlir::Writer::new(&spellings.mlir)))),
        }
    }

    pub fn foreign(&self, foreign: &str, out: &mut Written) {
        match self {
            Self::Llvm { is_from_mlir: true, .. } => return,
            Self::Lanefold => text::print_foreign(foreign, &mut out.text),
            _ => out.text.extend([foreign, "\n"]),
        }
        self.separate(out);
    }

    fn separate(&self, out: &mut Written) {
        out.text.push_str(if let Self::Mlir(_) = self { "" } else { "\n" });
    }

    /// For LLVM, `engine` first lowers what that cannot spell.
    pub fn function(
        &mut self,
        function: &mut Function,
        engine: &mut Engine,
        out: &mut Written,
    ) -> Result<(), Vec<Diagnostic>> {
        match self {
            Self::Llvm { writer, target, is_from_mlir } => {
                if *is_from_mlir && !lanefold_builtin::is_global_list(function) {
                    lanefold_mlir::check_translatable(function).map_err(|error| vec![error])?;
                    function.drop_locations();
                }
                engine.lower_for_writing(function, *target)?;
                writer.write(function, &mut out.text, &mut out.needs).map_err(|error| vec![error])?;
            }
            Self::Lanefold => _ = write!(out.text, "{function}"),
            Self::Mlir(writer) => writer.write(function, &mut out.text).map_err(|error| vec![error])?,
        }
        self.separate(out);
        Ok(())
    }
}

/// Puts a module's written items together: its notes first, and the declarations that it lacks last.
pub(crate) struct Assembler<'o> {
    out: &'o mut dyn std::io::Write,
    declared: HashSet<Symbol>,
    declarations: Vec<Symbol>,
    /// The names that the written items define, and that the module's index lacks.
    defined: HashSet<String>,
    next_node: u64,
    /// Text whose new nodes have got their numbers.
    numbered: String,
}

impl<'o> Assembler<'o> {
    pub fn new(
        format: Format,
        attachments: &[(Symbol, String)],
        context: &Context,
        out: &'o mut dyn std::io::Write,
    ) -> std::io::Result<Self> {
        let mut header = String::new();
        text::print_module_attachments(if format == Format::Lanefold { attachments } else { &[] }, &mut header);
        out.write_all(header.as_bytes())?;
        Ok(Assembler {
            out,
            declared: HashSet::new(),
            declarations: Vec::new(),
            defined: HashSet::new(),
            next_node: context.unused_node(),
            numbered: String::new(),
        })
    }

    /// Writes `written` out and empties it.
    pub fn add(&mut self, written: &mut Written) -> std::io::Result<()> {
        self.declarations.extend(written.needs.declarations.drain(..).filter(|&line| self.declared.insert(line)));
        self.defined.extend(written.needs.new_symbols.drain(..));
        let (mut start, numbered) = (0, &mut self.numbered);
        numbered.clear();
        for (hole, node) in written.needs.placeholders.drain(..) {
            let before = &written.text[std::mem::replace(&mut start, hole)..hole];
            numbered.extend([before, (self.next_node + node).format_into(&mut NumBuffer::new())]);
        }
        self.next_node += std::mem::take(&mut written.needs.nodes);
        [&numbered[..], &written.text[start..]].iter().try_for_each(|text| self.out.write_all(text.as_bytes()))?;
        written.text.clear();
        Ok(())
    }

    /// Writes the first declaration of each name that no item defines.
    pub fn finish(mut self) -> std::io::Result<()> {
        let mut text = String::new();
        for line in self.declarations.iter().map(|line| line.as_str()) {
            let name = line
                .find('@')
                .and_then(|offset| Cursor::over(&line[offset..], Syntax::Llvm).parse_sigil_name(b'@').ok());
            if name.is_none_or(|name| self.defined.insert(name.to_string())) {
                text.extend([line, "\n"]);
            }
        }
        self.out.write_all(text.as_bytes())
    }
}
