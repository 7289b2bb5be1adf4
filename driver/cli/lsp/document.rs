//! One open file: its diagnostics, and the queries at a position.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use lanefold::lang::{FileId, SymbolIndex};
use lanefold::syntax::parse_with_recovery;
use lanefold::{Diagnostic, Error, Format, Library, Loader, Program, Source};
use lsp_types::{
    CompletionItem, CompletionItemKind, CompletionTextEdit, DiagnosticSeverity, Hover, HoverContents, Location,
    MarkupContent, MarkupKind, Position, TextEdit,
};
use url::Url;

use super::position::{convert_range, find_name, get_offset};

pub struct Document {
    source: Arc<Source>,
    /// The library after its last successful load, so that queries work while a line is incomplete.
    library: Library,
    /// The names and types of the current text, up to its first error.
    index: SymbolIndex,
    file: FileId,
    /// Whether `library` has the current text, so that it has every file that `index` refers to.
    is_loaded: bool,
    pub diagnostics: Vec<lsp_types::Diagnostic>,
}

type SourceRange<'a> = (&'a Arc<Source>, Range<usize>);

fn find_declaration(source: &Source, name: &str) -> Option<Range<usize>> {
    // Most files do not mention the name, and need not be parsed.
    source.text().contains(name.rsplit('.').next()?).then_some(())?;
    let arena = Default::default();
    let (items, _) = parse_with_recovery(source.text(), &arena);
    items
        .iter()
        .flat_map(|item| item.list_declarations())
        .find(|(declared, _)| declared == name)
        .map(|(_, span)| span.range())
}

impl Document {
    /// Loads `text` on top of `built_in`. A program may also use the dialects of `rule_paths`.
    pub fn load(
        path: &Path,
        text: String,
        built_in: &Library,
        rule_paths: &[PathBuf],
        previous: Option<Document>,
        is_built_in: bool,
    ) -> Document {
        let (source, format) = (Source::new(path.display().to_string(), text), Format::of_path(path));
        let mut loader = Loader::new(built_in.clone());
        let (file, index) = (loader.library.get_next_file_id(), loader.library.enable_symbol_index());
        let result = match format {
            Some(format) => (rule_paths.iter().try_for_each(|path| loader.load(path).map(drop)).map_err(Error::from))
                .and_then(|()| Program::parse(&loader.library, source.clone(), format).map(drop)),
            None if is_built_in => Ok(()),
            None => loader.load_source(source.clone()).map(drop).map_err(Error::from),
        };
        let mut errors: Vec<Diagnostic> =
            result.as_ref().err().into_iter().flat_map(Error::diagnostics).cloned().collect();
        if format.is_none() && result.is_err() {
            // Loading stops at the first syntax error.
            errors.extend(parse_with_recovery(source.text(), &Default::default()).1.into_iter().skip(1));
        }
        let library = previous
            .filter(|_| result.is_err() && format.is_none())
            .map_or(loader.library, |previous| previous.library);
        let index = std::mem::take(&mut *index.lock().unwrap_or_else(PoisonError::into_inner));
        Document {
            diagnostics: errors.iter().map(|error| convert_diagnostic(&source, error)).collect(),
            index: if format.is_none() { index } else { SymbolIndex::default() },
            is_loaded: result.is_ok(),
            source,
            library,
            file,
        }
    }

    pub fn text(&self) -> &str {
        self.source.text()
    }

    fn get_name(&self, offset: usize) -> &str {
        self.text()[find_name(self.text(), offset)].trim_matches('.')
    }

    fn get_source_range(&self, location: lanefold::lang::Location) -> Option<SourceRange<'_>> {
        let source = match location.file {
            file if file == self.file => &self.source,
            file if self.is_loaded || self.library.is_built_in(file) => self.library.source(file),
            _ => return None,
        };
        Some((source, location.span.range()))
    }

    /// The definition that name resolution has found, or else the last declaration of that name.
    fn find_definition(&self, offset: usize) -> Option<SourceRange<'_>> {
        let resolved =
            self.index.find_definition(self.file, offset as u32).and_then(|location| self.get_source_range(location));
        resolved.or_else(|| {
            let name = Some(self.get_name(offset)).filter(|name| !name.is_empty())?;
            let loaded: Vec<_> = self.library.files().map(|file| self.library.source(file)).collect();
            let others = loaded.into_iter().rev().filter(|source| source.name() != self.source.name());
            [&self.source].into_iter().chain(others).find_map(|source| Some((source, find_declaration(source, name)?)))
        })
    }

    pub fn get_hover(&self, position: Position) -> Option<Hover> {
        let offset = get_offset(self.text(), position);
        let (name, range) = (self.get_name(offset), find_name(self.text(), offset));
        let op_name = name.strip_prefix("any.").map_or(name.into(), |member| format!("scalar.{member}"));
        let inferred = self.index.find_type(self.file, offset as u32).filter(|_| !name.is_empty());
        let is_variable = |location: lanefold::lang::Location| {
            let text = &self.text()[location.span.range()];
            name.starts_with(text) && self.library.find_definition(text).is_none()
        };
        let describe_op = || self.library.registry.get(&op_name).map(|op| op.def().to_string());
        let describe_fact = || {
            let fact = self.library.facts().iter().rfind(|fact| fact.name == name)?;
            Some(format!("{}: {}", fact.format_signature(), fact.about))
        };
        let describe_constructor =
            || self.library.constructors().iter().find(|def| def.name.as_str() == name).map(ToString::to_string);
        let describe_definition = || {
            let (source, range) = self.find_definition(offset)?;
            let line = source.line_text(source.position(range.start as u32).line)?.trim();
            Some(inferred.iter().fold(line.to_owned(), |text, (_, ty)| format!("{text}\ntype: {ty}")))
        };
        let describe_variable = || {
            let (location, ty) = inferred.as_ref().filter(|(location, _)| is_variable(*location))?;
            Some(format!("{}: {ty}", &self.text()[location.span.range()]))
        };
        let value = describe_op()
            .or_else(describe_constructor)
            .or_else(describe_variable)
            .or_else(describe_fact)
            .or_else(describe_definition)?;
        let contents = HoverContents::Markup(MarkupContent { kind: MarkupKind::PlainText, value });
        Some(Hover { contents, range: Some(convert_range(&self.source, range)) })
    }

    pub fn get_definition(&self, position: Position, built_in_directory: &Path) -> Option<Location> {
        convert_location(self.find_definition(get_offset(self.text(), position))?, built_in_directory)
    }

    /// The uses in this file and in its imports.
    pub fn get_references(
        &self,
        position: Position,
        includes_declaration: bool,
        built_in_directory: &Path,
    ) -> Vec<Location> {
        let Some(definition) = self.index.find_definition(self.file, get_offset(self.text(), position) as u32) else {
            return Vec::new();
        };
        let locations =
            includes_declaration.then_some(definition).into_iter().chain(self.index.find_references(definition));
        locations
            .filter_map(|location| convert_location(self.get_source_range(location)?, built_in_directory))
            .collect()
    }

    pub fn get_completions(&self, position: Position) -> Vec<CompletionItem> {
        let start = find_name(self.text(), get_offset(self.text(), position)).start;
        let range = lsp_types::Range { end: position, ..convert_range(&self.source, start..start) };
        let items = self.library.registry.ops().iter().map(|op| CompletionItem {
            kind: Some(CompletionItemKind::FUNCTION),
            text_edit: Some(CompletionTextEdit::Edit(TextEdit { range, new_text: op.name().into() })),
            ..CompletionItem::new_simple(op.name().into(), op.def().to_string())
        });
        items.collect()
    }
}

/// A built-in file is first written to `built_in_directory`, so that the editor can open it.
fn convert_location((source, range): SourceRange, built_in_directory: &Path) -> Option<Location> {
    let path = match source.name().strip_prefix(lanefold::BUILT_IN) {
        Some(relative) => Some(built_in_directory.join(relative)).filter(|path| {
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, source.text())).is_ok()
        })?,
        None => fs::canonicalize(source.name()).unwrap_or_else(|_| source.name().into()),
    };
    Some(Location { uri: Url::from_file_path(path).ok()?.as_str().parse().ok()?, range: convert_range(source, range) })
}

/// An error in another file is shown at the start of `source`.
fn convert_diagnostic(source: &Source, error: &Diagnostic) -> lsp_types::Diagnostic {
    let other_file = error.place().filter(|(name, _)| *name != source.name());
    let bytes = error.span().filter(|_| other_file.is_none()).unwrap_or_default().range();
    let line_end =
        source.text().get(bytes.start..).map_or(0, |rest| bytes.start + rest.find('\n').unwrap_or(rest.len()));
    let prefix = other_file.map_or(String::new(), |(name, position)| format!("{name}:{}: ", position.line));
    let details = error.notes().iter().map(|note| &**note).chain(error.help()).flat_map(|line| ["\n", line]);
    lsp_types::Diagnostic {
        range: convert_range(source, bytes.start..bytes.end.min(line_end).max(bytes.start)),
        severity: Some(DiagnosticSeverity::ERROR),
        source: Some("lanefold".into()),
        message: [&*prefix, error.message()].into_iter().chain(details).collect(),
        ..Default::default()
    }
}
