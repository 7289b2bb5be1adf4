//! Source files, source locations and diagnostics.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// A result whose error is a [`Diagnostic`].
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// The magic numbers of raw and wrapped LLVM bitcode.
const BITCODE_MAGIC: [&[u8]; 2] = [b"BC\xC0\xDE", b"\xDE\xC0\x17\x0B"];

/// A range of bytes in a [`Source`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// The byte after the last.
    pub end: u32,
}

impl Span {
    /// The span from `start` to `end`.
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    /// The span from `start` to the end of its line.
    pub fn line_from(start: u32) -> Span {
        Span { start, end: u32::MAX }
    }

    /// The span as a range for slicing.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column, in characters.
    pub column: usize,
}

/// A named source text, normalized to have no byte-order mark and `\n` line endings.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
    line_ends: OnceLock<Vec<usize>>,
}

impl Source {
    /// The maximum size of a source, in bytes.
    pub const MAX_BYTES: u64 = 1 << 31;

    /// Creates a source from `text`. `name` identifies it in diagnostics.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        let mut text: String = text.into();
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if memchr::memchr(b'\r', text.as_bytes()).is_some() {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Arc::new(Source { name: name.into(), text, line_ends: OnceLock::new() })
    }

    /// Decodes `bytes` as a UTF-8 source. Fails on bitcode or invalid UTF-8.
    pub fn from_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Result<Arc<Source>> {
        match String::from_utf8(bytes) {
            Err(error) if BITCODE_MAGIC.iter().any(|magic| error.as_bytes().starts_with(magic)) => {
                let name = name.into();
                Err(Diagnostic::new(format!("{name} is LLVM bitcode, and lanefold reads text")).with_help(format!(
                    "convert it with `llvm-dis {} -o in.ll`",
                    if name == "<stdin>" { "-" } else { &name }
                )))
            }
            Ok(text) => Ok(Source::new(name, text)),
            Err(error) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let source = Source::new(name, String::from_utf8_lossy(valid) + "\u{fffd}");
                let span = Span::new(source.text.len() - '\u{fffd}'.len_utf8(), source.text.len());
                Err(Diagnostic::at(span, "this is not UTF-8 text")
                    .with_help("it is in another encoding, such as UTF-16 or Latin-1: save it as UTF-8")
                    .in_source(&source))
            }
        }
    }

    /// The name for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn line_ends(&self) -> &[usize] {
        self.line_ends.get_or_init(|| memchr::memchr_iter(b'\n', self.text.as_bytes()).collect())
    }

    /// Returns the text of line `line_number`, counted from 1.
    pub fn line_text(&self, line_number: usize) -> Option<&str> {
        let start = if line_number == 1 { 0 } else { self.line_ends().get(line_number.checked_sub(2)?)? + 1 };
        Some(&self.text[self.find_line(start).1])
    }

    /// Returns the line number and byte range of the line that contains `offset`.
    fn find_line(&self, offset: usize) -> (usize, Range<usize>) {
        let ends = self.line_ends();
        let index = ends.partition_point(|&end| end < offset);
        let start = index.checked_sub(1).map_or(0, |previous| ends[previous] + 1);
        (index + 1, start..ends.get(index).copied().unwrap_or(self.text.len()))
    }

    /// Rounds `offset` down to a UTF-8 character boundary.
    fn floor_char_boundary(&self, offset: u32) -> usize {
        (0..=self.text.len().min(offset as usize)).rfind(|&index| self.text.is_char_boundary(index)).unwrap_or(0)
    }

    /// Converts the byte `offset` to a line and column.
    pub fn position(&self, offset: u32) -> Position {
        let offset = self.floor_char_boundary(offset);
        let (line, bytes) = self.find_line(offset);
        Position { line, column: self.text[bytes.start..offset].chars().count() + 1 }
    }
}

#[derive(Clone, Debug, Default)]
struct DiagnosticData {
    message: String,
    span: Option<Span>,
    source: Option<Arc<Source>>,
    is_warning: bool,
    notes: Vec<String>,
    help: Option<String>,
}

/// An error or warning. It displays with its location, source line, notes and help text; with `{:#}`, in colour.
#[derive(Clone, thiserror::Error)]
pub struct Diagnostic(Box<DiagnosticData>);

impl Diagnostic {
    /// Creates an error with no location.
    pub fn new(message: impl Into<String>) -> Diagnostic {
        Diagnostic(Box::new(DiagnosticData { message: message.into(), ..DiagnosticData::default() }))
    }

    /// An error at `span`.
    pub fn at(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).or_at(span)
    }

    /// Creates an "unknown `entity_kind` `name`" error, which suggests the closest of `candidates`.
    pub fn unknown(
        span: Span,
        entity_kind: &str,
        name: &str,
        candidates: impl IntoIterator<Item: AsRef<str>>,
    ) -> Diagnostic {
        Diagnostic::at(span, format!("unknown {entity_kind} `{name}`")).suggest(name, candidates)
    }

    /// Adds a "did you mean" suggestion if one of `candidates` is within a small edit distance of `name`.
    pub fn suggest(self, name: &str, candidates: impl IntoIterator<Item: AsRef<str>>) -> Diagnostic {
        match closest(name, candidates) {
            Some(suggestion) => self.with_help(format!("did you mean `{suggestion}`?")),
            None => self,
        }
    }

    /// Sets the span, unless it is already set.
    pub fn or_at(mut self, span: Span) -> Diagnostic {
        self.0.span.get_or_insert(span);
        self
    }

    /// Sets the source that the span refers to, unless it is already set.
    pub fn in_source(mut self, source: &Arc<Source>) -> Diagnostic {
        self.0.source.get_or_insert_with(|| source.clone());
        self
    }

    /// Sets the help text.
    pub fn with_help(mut self, help: impl Into<String>) -> Diagnostic {
        self.0.help = Some(help.into());
        self
    }

    /// Adds a note.
    pub fn with_note(mut self, note: impl Into<String>) -> Diagnostic {
        self.0.notes.push(note.into());
        self
    }

    /// Turns the error into a warning.
    pub fn into_warning(mut self) -> Diagnostic {
        self.0.is_warning = true;
        self
    }

    /// Whether the severity is warning.
    pub fn is_warning(&self) -> bool {
        self.0.is_warning
    }

    /// Returns the primary message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Returns the help text.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The notes.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    /// Returns the primary span.
    pub fn span(&self) -> Option<Span> {
        self.0.span
    }

    /// Returns the source name and the position of the primary span.
    pub fn place(&self) -> Option<(&str, Position)> {
        let source = self.0.source.as_ref()?;
        Some((source.name(), source.position(self.0.span?.start)))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let details = &*self.0;
        let level = if details.is_warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&details.message));
        if let (Some(source), Some(span)) = (&details.source, details.span) {
            let start = source.floor_char_boundary(span.start);
            let (line_number, line) = source.find_line(start);
            let highlighted =
                start - line.start..source.floor_char_boundary(span.end).clamp(start, line.end) - line.start;
            // An empty snippet would lose its line and column.
            let text = if line.is_empty() { " " } else { &source.text[line] };
            let snippet = Snippet::source(text).line_start(line_number).path(source.name());
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(highlighted)));
        }
        group = group.elements(details.notes.iter().map(|note| Level::NOTE.message(note)));
        group = group.elements(details.help.iter().map(|help| Level::HELP.message(help)));
        let renderer = if f.alternate() { Renderer::styled() } else { Renderer::plain() };
        f.write_str(&renderer.render(&[group]))
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")
    }
}

/// Returns the element of `candidates` with the minimum edit distance to `name`, if that distance is small.
pub fn closest(name: &str, candidates: impl IntoIterator<Item: AsRef<str>>) -> Option<String> {
    const MAX_NAME_LENGTH: usize = 100;
    let max_distance = (name.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| {
            name.len() <= MAX_NAME_LENGTH && candidate.as_ref().len().abs_diff(name.len()) <= max_distance
        })
        .map(|candidate| (strsim::osa_distance(name, candidate.as_ref()), candidate.as_ref().to_owned()))
        .filter(|&(distance, _)| (1..=max_distance).contains(&distance) && distance < name.len())
        .min()
        .map(|(_, candidate)| candidate)
}
