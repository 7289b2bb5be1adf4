//! The `.lf` text format. Every function round-trips through it.

mod literal;
mod parse;
mod print;

use std::fmt::{self, Display};

pub use literal::{parse_attr, parse_constant, parse_literal, parse_type};
pub use parse::{index_module, parse_function};
pub use print::{LineSink, print_foreign, print_module_attachments};

/// Joins `items` with commas.
pub fn commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Displays a string as a raw string literal.
pub(crate) struct Raw<'a>(pub &'a str);

impl Display for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}`", self.0.replace('`', "``"))
    }
}

/// Returns `text` in quotes, with `\XX` for each quote, backslash and control character.
pub fn quote_string(text: &str) -> String {
    let escape =
        |c: char| if c.is_ascii_control() || matches!(c, '"' | '\\') { format!("\\{:02X}", c as u8) } else { c.into() };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Replaces the escapes `\n`, `\t`, `\"`, `\\` and `\XX` in the contents of a string. Returns `None` if that is not UTF-8.
pub fn unescape_string(contents: &str) -> Option<String> {
    let (mut bytes, mut rest) = (Vec::new(), contents.as_bytes());
    while let [first, tail @ ..] = rest {
        let hex = tail.get(..2).filter(|digits| digits.iter().all(u8::is_ascii_hexdigit));
        let (byte, length) = match (first, tail.first()) {
            (b'\\', Some(b'n')) => (b'\n', 2),
            (b'\\', Some(b't')) => (b'\t', 2),
            (b'\\', Some(&escaped @ (b'"' | b'\\'))) => (escaped, 2),
            (b'\\', _) if let Some(digits) = hex => (u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, 3),
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(bytes).ok()
}

/// Parses a string with escapes.
pub fn parse_string(cursor: &mut crate::Cursor) -> crate::Result<crate::Symbol> {
    let error = cursor.error("the escapes of this string are not UTF-8");
    unescape_string(cursor.string()?).map(|text| crate::Symbol::new(&text)).ok_or(error)
}
