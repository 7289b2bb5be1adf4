//! The lexer that all text formats share: whitespace, comments, keywords, names, strings and brackets.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use num_bigint::BigInt;

use crate::{Diagnostic, MAX_NESTING, Result, Span};

/// The maximum number of digits in an integer literal.
const MAX_DIGITS: usize = 10_000;

/// The comment and string syntax of a text format. All formats have `/* */` comments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// `//` comments and raw strings in backticks.
    Lanefold,
    /// `;` comments.
    Llvm,
    /// `//` comments, and strings in which a backslash escapes a quote.
    Mlir,
}

/// The identifier after a sigil such as `%`.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Name<'a> {
    /// The slot number of an unnamed value or block.
    Number(u32),
    /// A name in canonical form: quoted and escaped only if necessary.
    Text(Cow<'a, str>),
}

impl Hash for Name<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Name::Number(number) => state.write_u32(*number),
            Name::Text(text) => state.write(text.as_bytes()),
        }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Name::Number(number) => write!(f, "{number}"),
            Name::Text(text) => f.write_str(text),
        }
    }
}

static IS_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'$');
        byte += 1;
    }
    table
};

/// A lexer position. It is always at the start of a token or at the end of the input.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    position: usize,
    last_end: usize,
    syntax: Syntax,
    depth: usize,
}

impl<'a> Cursor<'a> {
    /// Creates a cursor over `span` of `text`. Offsets are relative to the start of `text`.
    pub fn new(text: &'a str, span: Span, syntax: Syntax) -> Self {
        let mut cursor = Cursor { text: &text[..span.end as usize], position: 0, last_end: 0, syntax, depth: 0 };
        cursor.advance(span.start as usize);
        cursor
    }

    /// Creates a cursor over all of `text`.
    pub fn over(text: &'a str, syntax: Syntax) -> Self {
        Cursor::new(text, Span::new(0, text.len()), syntax)
    }

    /// The offset of the next token.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// Whether no whitespace or comment precedes the next token.
    pub fn is_adjacent(&self) -> bool {
        self.position == self.last_end
    }

    /// Returns the whitespace and comments before the next token.
    pub fn leading_trivia(&self) -> &'a str {
        &self.text[self.last_end..self.position]
    }

    /// The span from `start` to the end of the last token.
    #[inline]
    pub fn span_from(&self, start: usize) -> Span {
        Span::new(start, self.last_end.max(start))
    }

    /// The text from `start` to the end of the last token.
    #[inline]
    pub fn text_from(&self, start: usize) -> &'a str {
        self.slice(self.span_from(start))
    }

    /// The text of `span`.
    #[inline]
    pub fn slice(&self, span: Span) -> &'a str {
        &self.text[span.range()]
    }

    /// Returns the remaining input.
    #[inline]
    pub fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    /// Whether the cursor is at the end of the input.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.position == self.text.len()
    }

    /// The next byte, or 0 at the end.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    /// Returns the byte at offset `lookahead` from the cursor, or 0 past the end.
    #[inline]
    pub fn peek_at(&self, lookahead: usize) -> u8 {
        self.text.as_bytes().get(self.position + lookahead).copied().unwrap_or(0)
    }

    /// Consumes a token of `length` bytes.
    #[inline(always)]
    pub fn advance(&mut self, length: usize) {
        self.position += length;
        self.last_end = self.position;
        self.position += usize::from(self.peek() == b' ');
        if matches!(self.peek(), 1..=b' ' | b';' | b'/') {
            self.skip_trivia();
        }
    }

    fn skip_trivia(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\n' | b'\r' | 0x0c => self.position += 1,
                _ => match self.scan_comment_length(self.position) {
                    0 => return,
                    length => self.position += length,
                },
            }
        }
    }

    /// Returns the length of the comment at `offset`, or 0 if there is none or it is unterminated.
    fn scan_comment_length(&self, offset: usize) -> usize {
        match (&self.text.as_bytes()[offset..], self.syntax) {
            (rest @ [b';', ..], Syntax::Llvm) | (rest @ [b'/', b'/', ..], Syntax::Lanefold | Syntax::Mlir) => {
                memchr::memchr(b'\n', rest).unwrap_or(rest.len())
            }
            ([b'/', b'*', rest @ ..], _) => memchr::memmem::find(rest, b"*/").map_or(0, |end| end + 4),
            _ => 0,
        }
    }

    /// Consumes the byte `byte` if it is next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let is_match = self.peek() == byte;
        if is_match {
            self.advance(1);
        }
        is_match
    }

    /// Consumes the punctuation `token` if it is next.
    pub fn eat_str(&mut self, token: &str) -> bool {
        let is_match = self.rest().starts_with(token);
        if is_match {
            self.advance(token.len());
        }
        is_match
    }

    /// Consumes the byte `byte`, which must be next.
    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", byte as char))) }
    }

    #[inline]
    fn scan_word_length(&self, lookahead: usize) -> usize {
        let rest = &self.text.as_bytes()[self.position + lookahead..];
        rest.iter().position(|&byte| !IS_WORD[byte as usize]).unwrap_or(rest.len())
    }

    /// Returns the next word, of letters, digits and `_ . - $`, without consuming it. It is empty if there is none.
    #[inline]
    pub fn peek_word(&self) -> &'a str {
        &self.text[self.position..self.position + self.scan_word_length(0)]
    }

    /// Consumes the next word, if there is one.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        let word = self.peek_word();
        if !word.is_empty() {
            self.advance(word.len());
        }
        word
    }

    /// Consumes the word `word` if it is next.
    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let is_match = self.text.as_bytes()[self.position..].starts_with(word.as_bytes())
            && !IS_WORD[self.peek_at(word.len()) as usize];
        if is_match {
            self.advance(word.len());
        }
        is_match
    }

    /// Consumes the word `word`, which must be next.
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// Consumes a decimal integer that fits `T`. `description` names it in the error message.
    #[inline]
    pub fn number<T: FromStr>(&mut self, description: &str) -> Result<T> {
        let sign = usize::from(self.peek() == b'-');
        let length = sign + self.rest().bytes().skip(sign).take_while(u8::is_ascii_digit).count();
        let number = self.rest()[..length].parse().map_err(|_| self.expected(description))?;
        self.advance(length);
        Ok(number)
    }

    /// Parses `digits` in base `radix` as an arbitrary-precision integer, without advancing the cursor.
    pub fn parse_big_integer(&self, digits: &str, radix: u32) -> Result<BigInt> {
        if let Ok(value) = i64::from_str_radix(digits, radix) {
            return Ok(value.into());
        }
        if digits.len() > MAX_DIGITS {
            return Err(self.error(format!("this number has more than {MAX_DIGITS} digits")));
        }
        BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(|| self.expected("an integer"))
    }

    /// Consumes a float in decimal notation, if one is next.
    pub fn parse_decimal(&mut self) -> Option<&'a str> {
        let is_float_char = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        let text = &self.rest()[..self.rest().bytes().take_while(is_float_char).count()];
        text.parse::<f64>().ok()?;
        self.advance(text.len());
        Some(text)
    }

    /// Consumes a double-quoted string, and returns its contents without unescaping them.
    pub fn string(&mut self) -> Result<&'a str> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let body = &self.rest()[1..];
        let length =
            self.scan_string_length(body.as_bytes()).ok_or_else(|| self.error("unterminated string literal"))?;
        self.advance(length + 2);
        Ok(&body[..length])
    }

    /// Returns the offset of the closing quote in `body`, which starts after the opening quote.
    #[inline]
    fn scan_string_length(&self, body: &[u8]) -> Option<usize> {
        let count_backslashes = |offset: usize| body[..offset].iter().rev().take_while(|&&byte| byte == b'\\').count();
        memchr::memchr_iter(b'"', body)
            .find(|&offset| self.syntax != Syntax::Mlir || count_backslashes(offset) % 2 == 0)
    }

    /// Consumes a raw string in backticks, in which a doubled backtick is an escaped backtick.
    pub fn parse_raw_string(&mut self) -> Result<String> {
        if self.peek() != b'`' {
            return Err(self.expected("a string in backticks"));
        }
        let mut parts = Vec::new();
        while parts.is_empty() || self.is_adjacent() && self.peek() == b'`' {
            let body = &self.rest()[1..];
            let length = body.find('`').ok_or_else(|| self.error("unterminated string literal"))?;
            parts.push(&body[..length]);
            self.advance(length + 2);
        }
        Ok(parts.join("`"))
    }

    /// Consumes `sigil` and the name that follows it.
    #[inline(always)]
    pub fn parse_sigil_name(&mut self, sigil: u8) -> Result<Name<'a>> {
        if self.peek() != sigil {
            return Err(self.expected(&format!("a name that starts with `{}`", sigil as char)));
        }
        self.position += 1;
        self.name()
    }

    /// Consumes a number, a word, or a string with `\XX` escapes.
    #[inline(always)]
    pub fn name(&mut self) -> Result<Name<'a>> {
        let word = self.peek_word();
        if word.as_bytes().first().is_none_or(u8::is_ascii_digit) {
            return self.parse_quoted_or_numeric_name(word);
        }
        self.advance(word.len());
        Ok(Name::Text(word.into()))
    }

    fn parse_quoted_or_numeric_name(&mut self, word: &str) -> Result<Name<'a>> {
        match word {
            "" if self.peek() == b'"' => Ok(Name::Text(canonicalize_name(self.string()?).into())),
            "" => Err(self.expected("a name")),
            _ if let Ok(number) = word.parse() => {
                self.advance(word.len());
                Ok(Name::Number(number))
            }
            _ if word.bytes().all(|byte| byte.is_ascii_digit()) => Err(self.expected("a name")),
            _ => Ok(Name::Text(canonicalize_name(self.word()).into())),
        }
    }

    /// Skips from the opening bracket at the cursor past its matching closing bracket.
    pub fn skip_group(&mut self) -> Result<()> {
        let (bytes, open) = (self.text.as_bytes(), self.peek());
        let close = if open == b'(' { b')' } else { open + 2 };
        let (mut offset, mut depth) = (self.position, 0usize);
        // Brackets, strings and comments are sparse, so separate `memchr` searches are faster than tokenizing.
        let mut bracket = offset;
        let quote = match self.syntax {
            Syntax::Lanefold => b'`',
            Syntax::Llvm => b';',
            Syntax::Mlir => b'"',
        };
        loop {
            if bracket < offset {
                bracket =
                    memchr::memchr2(open, close, &bytes[offset..]).map_or(bytes.len(), |distance| offset + distance);
            }
            if let Some(distance) = memchr::memchr3(b'"', quote, b'/', &bytes[offset..bracket]) {
                offset += distance;
                offset += match bytes[offset] {
                    b'"' => self.scan_string_length(&bytes[offset + 1..]).map_or(bytes.len() - offset, |n| n + 2),
                    b'`' => memchr::memchr(b'`', &bytes[offset + 1..]).map_or(bytes.len() - offset, |n| n + 2),
                    _ => self.scan_comment_length(offset).max(1),
                };
                continue;
            }
            match bytes.get(bracket) {
                None => return Err(self.error(format!("this `{}` is never closed", open as char))),
                Some(&byte) => depth = if byte == open { depth + 1 } else { depth - 1 },
            }
            offset = bracket + 1;
            if depth == 0 {
                self.advance(offset - self.position);
                return Ok(());
            }
        }
    }

    /// Consumes a group, a string, a word or one character.
    pub fn skip_token(&mut self) -> Result<()> {
        match self.peek() {
            b'(' | b'[' | b'{' => self.skip_group()?,
            b'"' => _ = self.string()?,
            b'`' if self.syntax == Syntax::Lanefold => _ = self.parse_raw_string()?,
            _ if self.is_done() => return Err(self.expected("more text")),
            _ => self.advance(self.next_token().len()),
        }
        Ok(())
    }

    /// Consumes a comma or `close`, and returns whether another list item follows. Set `first` after the opening
    /// bracket, where no comma is expected.
    #[inline(always)]
    pub fn next_item(&mut self, close: u8, first: bool) -> Result<bool> {
        if !first && self.peek() != close && !self.eat(b',') {
            return Err(self.expected(&format!("`,` or `{}`", close as char)));
        }
        Ok(!self.eat(close))
    }

    /// Increments the nesting depth. Fails if it exceeds `MAX_NESTING`.
    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self.error(format!("this is nested more than {MAX_NESTING} levels deep")));
        }
        Ok(())
    }

    /// Returns the current nesting depth.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Decrements the nesting depth.
    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    fn next_token(&self) -> &'a str {
        let first = self.rest().chars().next().map_or(0, char::len_utf8);
        let is_word = IS_WORD[self.peek() as usize] || matches!(self.peek(), b'%' | b'@' | b'!' | b'#' | b'^');
        &self.rest()[..first + if is_word { self.scan_word_length(first) } else { 0 }]
    }

    /// The span of the next token.
    pub fn next_span(&self) -> Span {
        Span::new(self.position, self.position + self.next_token().len())
    }

    /// Returns the error `message` at the next token.
    #[cold]
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(self.next_span(), message)
    }

    /// Returns an "expected `description`, found ..." error at the next token.
    #[cold]
    pub fn expected(&self, description: &str) -> Diagnostic {
        const MAX_TOKEN_CHARS: usize = 40;
        if self.is_done() {
            let end = Span::new(self.last_end, self.last_end);
            return Diagnostic::at(end, format!("expected {description}, but the text ends here"));
        }
        if self.peek() == 0 {
            return self.error("the input contains a NUL byte").with_help("if the file is UTF-16, save it as UTF-8");
        }
        let token: String = self.next_token().chars().take(MAX_TOKEN_CHARS).collect();
        let is_plain = |c: char| c.is_ascii_graphic() || c.is_alphanumeric();
        let token = if token.chars().all(is_plain) { token } else { token.escape_unicode().to_string() };
        self.error(format!("expected {description}, found `{token}`"))
    }
}

/// Returns the canonical form of the name whose quoted contents are `escaped`.
fn canonicalize_name(escaped: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), escaped.as_bytes());
    while let [first, tail @ ..] = rest {
        let hex = tail.get(..2).and_then(|hex| u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        let (byte, length) = match (first, hex) {
            (b'\\', Some(byte)) => (byte, 3),
            (b'\\', None) if tail.starts_with(b"\\") => (b'\\', 2),
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    let is_plain =
        bytes.iter().all(|&byte| IS_WORD[byte as usize]) && bytes.first().is_some_and(|b| !b.is_ascii_digit());
    let mut name = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let is_escaped = character.is_ascii_control() || matches!(character, '"' | '\\');
            let _ = if is_escaped { write!(name, "\\{:02X}", character as u8) } else { name.write_char(character) };
        }
        name.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:02X}")));
    }
    if is_plain { name } else { format!("\"{name}\"") }
}
