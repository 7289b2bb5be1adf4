//! The parts of LLVM's grammar that do not depend on a function: types, constants and attributes.

mod constant;
mod float;
mod types;

use lanefold_ir::{Cursor, Result, Span, Syntax};

pub use types::FLOAT_KEYWORDS;

use crate::Context;

pub struct Parser<'a> {
    pub cursor: Cursor<'a>,
    pub context: &'a Context,
    type_cache: types::TypeCache,
}

/// The attributes of a parameter or argument.
#[derive(Clone, Copy, Default)]
pub struct ParamAttributes {
    pub span: Span,
    /// The `align` attribute's value and span.
    pub align: Option<(i64, Span)>,
}

impl<'a> Parser<'a> {
    pub fn new(cursor: Cursor<'a>, context: &'a Context) -> Self {
        Parser { cursor, context, type_cache: Default::default() }
    }

    /// Creates a parser with a type cache, for parsing many functions.
    pub fn for_functions(context: &'a Context) -> Self {
        Parser { cursor: Cursor::over("", Syntax::Llvm), context, type_cache: types::TypeCache::allocate() }
    }

    /// Consumes a metadata node, string or reference.
    pub fn metadata(&mut self) -> Result<()> {
        self.cursor.eat_word("distinct");
        if self.cursor.peek() != b'!' {
            return Err(self.cursor.expected("metadata"));
        }
        self.cursor.advance(1);
        let is_specialized = self.cursor.peek().is_ascii_alphabetic();
        self.cursor.skip_token()?;
        if is_specialized { self.cursor.skip_token() } else { Ok(()) }
    }

    /// Consumes `!kind` and the node that follows it.
    pub fn attachment(&mut self) -> Result<(&'a str, &'a str)> {
        let rest = self.cursor.rest();
        let length =
            rest.bytes().skip(1).take_while(|byte| byte.is_ascii_alphanumeric() || b"-$._\\".contains(byte)).count();
        if self.cursor.peek() != b'!' || length == 0 {
            return Err(self.cursor.expected("a kind of metadata, such as `!dbg`"));
        }
        self.cursor.advance(1 + length);
        let start = self.cursor.position();
        self.metadata()?;
        Ok((&rest[..=length], self.cursor.text_from(start)))
    }

    /// Consumes the text between a function's parameters and its body, and returns whether it has a profile entry
    /// count.
    pub fn parse_function_attributes(&mut self) -> Result<bool> {
        let mut is_profiled = false;
        while self.cursor.peek() != b'{' {
            match self.cursor.peek_word() {
                "prefix" | "prologue" | "personality" => {
                    self.cursor.word();
                    let ty = self.ty()?;
                    self.constant(ty)?;
                }
                "define" | "declare" => return Err(self.cursor.expected("`{`")),
                _ if self.cursor.peek() == b'!' => {
                    let (kind, node) = self.attachment()?;
                    let is_entry_count = |number: u32| self.context.entry_counts.contains(&number);
                    is_profiled |= kind == "!prof" && node[1..].parse().is_ok_and(is_entry_count);
                }
                _ => self.cursor.skip_token().map_err(|_| self.cursor.expected("`{`"))?,
            }
        }
        Ok(is_profiled)
    }

    /// Consumes one attribute: a word with any arguments, or a string with any value.
    pub fn attribute(&mut self) -> Result<Option<i64>> {
        if self.cursor.peek() == b'"' {
            self.cursor.string()?;
            return if self.cursor.eat(b'=') { self.cursor.string().map(|_| None) } else { Ok(None) };
        }
        match self.cursor.word() {
            "" => return Err(self.cursor.expected("an attribute")),
            "align" => {
                let is_bracketed = self.cursor.eat(b'(');
                let align = self.cursor.number("an alignment")?;
                return if is_bracketed { self.cursor.expect(b')') } else { Ok(()) }.map(|()| Some(align));
            }
            "cc" => _ = self.cursor.word(),
            _ if self.cursor.peek() == b'(' => self.cursor.skip_group()?,
            _ => {}
        }
        Ok(None)
    }

    /// Consumes the attributes between a parameter's or argument's type and its name or value.
    #[inline(always)]
    pub fn parse_param_attributes(&mut self) -> Result<ParamAttributes> {
        let (start, mut align) = (self.cursor.position(), None);
        while self.cursor.peek() == b'"' || self.cursor.peek().is_ascii_lowercase() && !self.is_at_constant() {
            let attribute_start = self.cursor.position();
            align = self.attribute()?.map(|bytes| (bytes, self.cursor.span_from(attribute_start))).or(align);
        }
        Ok(ParamAttributes { span: self.cursor.span_from(start), align })
    }

    /// Consumes the linkage, calling convention and attributes before a return type.
    #[inline]
    pub fn parse_return_attributes(&mut self) -> Result<&'a str> {
        let start = self.cursor.position();
        while self.cursor.peek() == b'"' || self.cursor.peek().is_ascii_lowercase() && !self.is_at_type() {
            let checkpoint = self.cursor;
            self.attribute()?;
            // The last word before the name is the return type, even if it is misspelled.
            if self.cursor.peek() == b'@' {
                self.cursor = checkpoint;
                break;
            }
        }
        Ok(self.cursor.text_from(start))
    }
}
