//! The parser of the rule language, from text to syntax trees.

#[expect(missing_docs, reason = "most nodes and fields are named after the syntax that they hold")]
pub mod ast;
mod data;
mod dialect;
mod expression;
mod item;

pub use dialect::FAMILY_VARIABLE;

use std::cell::Cell;

use lanefold_ir::{Cursor, Diagnostic, Result, Span, Syntax};
use typed_arena::Arena;

use ast::{Expr, Item, Word};

/// The words that start an item, a clause of a target or a part of a rule, and so end the expression before them.
const SECTION_KEYWORDS: &[&str] = &[
    "rule", "prefer", "def", "target", "import", "setting", "rules", "pipeline", "dialect", "override", "legal",
    "illegal", "convert", "set", "detect", "test", "tested", "egraph",
];
const EXPRESSION_KEYWORDS: &[&str] =
    &["let", "if", "else", "for", "loop", "in", "carry", "where", "cost", "because", "by"];

/// Parses the body at `span`, in a rule that ranges over `family`.
pub fn parse_body<'a>(text: &'a str, span: Span, family: &'a str, arena: &'a Arena<Expr<'a>>) -> Result<&'a Expr<'a>> {
    let mut parser = Parser::new(Cursor::new(text, span, Syntax::Lanefold), arena, family, false);
    let body = parser.parse_body()?;
    if parser.cursor.is_done() { Ok(body) } else { Err(parser.cursor.expected("the end of the body")) }
}

/// Parses the left side at `span`, of a rule that ranges over `family`.
pub fn parse_pattern<'a>(
    text: &'a str,
    span: Span,
    family: &'a str,
    arena: &'a Arena<Expr<'a>>,
) -> Result<&'a Expr<'a>> {
    Parser::new(Cursor::new(text, span, Syntax::Lanefold), arena, family, false).parse_argument()
}

/// Parses the items of a rule or target file. If `is_deferring`, it skips bodies, which must then be indented.
pub fn parse<'a>(text: &'a str, arena: &'a Arena<Expr<'a>>, is_deferring: bool) -> Result<Vec<Item<'a>>> {
    let mut parser = Parser::new(Cursor::over(text, Syntax::Lanefold), arena, "", is_deferring);
    let mut items = Vec::new();
    while !parser.cursor.is_done() {
        items.push(parser.parse_item()?);
    }
    Ok(items)
}

/// Parses a file that may have syntax errors. After an error it resumes at the next unindented line that starts an item.
pub fn parse_with_recovery<'a>(text: &'a str, arena: &'a Arena<Expr<'a>>) -> (Vec<Item<'a>>, Vec<Diagnostic>) {
    let mut parser = Parser::new(Cursor::over(text, Syntax::Lanefold), arena, "", false);
    let (mut items, mut errors) = (Vec::new(), Vec::new());
    while !parser.cursor.is_done() {
        let item_start = parser.cursor.position();
        match parser.parse_item() {
            Ok(item) => items.push(item),
            Err(error) => {
                let line_starts = text[item_start..].match_indices('\n').map(|(offset, _)| item_start + offset + 1);
                let is_item =
                    |&start: &usize| item::ITEMS.contains(&&text[start..][..identifier_length(&text[start..])]);
                let mut candidates = line_starts.filter(|&start| start >= parser.cursor.position());
                let next_item = candidates.find(is_item).unwrap_or(text.len());
                (parser.cursor, parser.family) =
                    (Cursor::new(text, Span::new(next_item, text.len()), Syntax::Lanefold), "");
                errors.push(error);
            }
        }
    }
    (items, errors)
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    arena: &'a Arena<Expr<'a>>,
    /// The variable that the current rule ranges over.
    family: &'a str,
    is_deferring: bool,
    /// The last result of `peek_path` and its position, since each keyword test asks for it again.
    cached_path: Cell<(usize, &'a str)>,
}

fn identifier_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    static IS_WORD_BYTE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    let ascii = bytes.iter().position(|&byte| !IS_WORD_BYTE[usize::from(byte)]).unwrap_or(bytes.len());
    match (bytes.first(), bytes.get(ascii)) {
        (Some(b'0'..=b'9'), _) => 0,
        (_, Some(0x80..)) => text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()),
        _ => ascii,
    }
}

impl<'a> Parser<'a> {
    fn new(cursor: Cursor<'a>, arena: &'a Arena<Expr<'a>>, family: &'a str, is_deferring: bool) -> Self {
        Parser { cursor, arena, family, is_deferring, cached_path: Cell::new((usize::MAX, "")) }
    }

    /// The next name, with its dots; empty if none is next.
    #[inline]
    fn peek_path(&self) -> &'a str {
        if self.cached_path.get().0 != self.cursor.position() {
            self.cached_path.set((self.cursor.position(), self.scan_path()));
        }
        self.cached_path.get().1
    }

    fn scan_path(&self) -> &'a str {
        let rest = self.cursor.rest();
        let mut length = identifier_length(rest);
        while let Some(more @ 1..) = rest[length..].strip_prefix('.').filter(|_| length > 0).map(identifier_length) {
            length += 1 + more;
        }
        &rest[..length]
    }

    fn take(&mut self, text: &'a str) -> Word<'a> {
        let start = self.cursor.position();
        self.cursor.advance(text.len());
        Word { text, span: Span::new(start, start + text.len()) }
    }

    fn eat_keyword(&mut self, word: &'a str) -> bool {
        let found = self.cursor.peek() == word.as_bytes()[0]
            && self.cursor.rest().starts_with(word)
            && self.peek_path() == word;
        if found {
            self.take(word);
        }
        found
    }

    fn expect_keyword(&mut self, word: &'a str) -> Result<()> {
        if self.eat_keyword(word) {
            Ok(())
        } else {
            Err(self.cursor.expected(&format!("`{word}`")).suggest(self.peek_path(), [word]))
        }
    }

    /// Parses a name, which may have dots; `what` describes it for the error.
    fn parse_path(&mut self, what: &str) -> Result<Word<'a>> {
        match self.peek_path() {
            "" => Err(self.cursor.expected(what)),
            text => Ok(self.take(text)),
        }
    }

    /// Parses a name for something new.
    fn parse_name(&mut self, what: &str) -> Result<Word<'a>> {
        match self.peek_path() {
            text if text.contains('.') => {
                Err(self.cursor.expected(what).with_help("only the names of ops and types have dots"))
            }
            text if SECTION_KEYWORDS.contains(&text) || EXPRESSION_KEYWORDS.contains(&text) => {
                Err(self.cursor.expected(what).with_help(format!("`{text}` is a keyword")))
            }
            _ => self.parse_path(what),
        }
    }

    fn parse_string(&mut self) -> Result<Word<'a>> {
        let start = self.cursor.position();
        Ok(Word { text: self.cursor.string()?, span: self.cursor.span_from(start) })
    }

    /// Parses items up to `close`, after the opening bracket.
    fn parse_list<T>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.cursor.next_item(close, items.is_empty())? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Parses one or more items with commas between them.
    fn parse_comma_separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.cursor.eat(b',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Parses `{`, items and `}`.
    fn parse_braced<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.cursor.expect(b'{')?;
        self.cursor.descend()?;
        while !self.cursor.eat(b'}') {
            items.push(item(self)?);
            self.cursor.eat(b';');
        }
        self.cursor.ascend();
        Ok(items)
    }

    /// Parses what `parse` reads if the keyword `word` comes first.
    fn after<T>(&mut self, word: &'a str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat_keyword(word) { parse(self).map(Some) } else { Ok(None) }
    }

    /// Parses `byte` if it touches the token before it.
    fn eat_adjacent(&mut self, byte: u8) -> bool {
        self.cursor.is_adjacent() && self.cursor.eat(byte)
    }
}
