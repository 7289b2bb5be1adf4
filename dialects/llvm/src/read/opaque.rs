//! Parsing opaque instructions, of which only the operands, successors and result type are modelled.

use std::fmt::NumBuffer;

use lanefold_ir::{Opcode, Result, Span, Symbol, Type, TypeKind};

use super::{ParsedInstruction, Placeholder, Reader};
use crate::dialect::opaque_ops;

/// The keywords of the instructions that no op models.
pub const KEYWORDS: &[&str] = &[
    "call",
    "tail",
    "musttail",
    "notail",
    "phi",
    "invoke",
    "callbr",
    "indirectbr",
    "resume",
    "catchswitch",
    "catchret",
    "cleanupret",
    "catchpad",
    "cleanuppad",
    "landingpad",
    "fence",
    "cmpxchg",
    "atomicrmw",
    "va_arg",
];
const MODIFIERS: &[&str] = &["atomic", "volatile", "weak", "elementwise", "inalloca", "swifterror"];
const ORDERINGS: &[&str] = &["syncscope", "unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"];

fn get_token_type() -> Type {
    Type::new(&TypeKind::Foreign(Symbol::new("token")))
}

impl Reader<'_> {
    /// Reads the rest of the instruction that starts with `keyword`; `None` if there is no such instruction.
    pub(super) fn parse_opaque_instruction(&mut self, keyword: &str) -> Result<Option<ParsedInstruction>> {
        let (op, terminator) = (opaque_ops().op, opaque_ops().terminator);
        let (opcode, result): (Opcode, _) = match keyword {
            "" if self.cursor().rest().starts_with("#dbg_") => {
                (opaque_ops().debug, self.parse_debug_record().map(|()| None)?)
            }
            "load" | "store" | "alloca" | "cmpxchg" | "atomicrmw" | "fence" => {
                (op, self.parse_memory_instruction(keyword)?)
            }
            "va_arg" => {
                self.parse_typed_operand()?;
                self.cursor().expect(b',')?;
                (op, Some(self.parser.ty()?))
            }
            "landingpad" => {
                let ty = self.parser.ty()?;
                while !self.is_at_label() && matches!(self.cursor().peek_word(), "cleanup" | "catch" | "filter") {
                    if self.cursor().word() != "cleanup" {
                        self.parse_typed_operand()?;
                    }
                }
                (op, Some(ty))
            }
            "catchpad" | "cleanuppad" => {
                self.parse_parent_pad("within")?;
                self.parse_list(b'[', b']', Self::parse_argument)?;
                (op, Some(get_token_type()))
            }
            "invoke" | "callbr" => {
                let result = self.parse_call_site()?.result;
                self.cursor().expect_word("to")?;
                self.parse_successor()?;
                if keyword == "invoke" {
                    self.parse_unwind_destination()
                } else {
                    self.parse_list(b'[', b']', Self::parse_successor)
                }?;
                (if keyword == "invoke" { opaque_ops().invoke } else { terminator }, result)
            }
            "resume" => (terminator, self.parse_typed_operand().map(|_| None)?),
            "indirectbr" => {
                self.parse_typed_operand()?;
                self.cursor().expect(b',')?;
                (terminator, self.parse_list(b'[', b']', Self::parse_successor).map(|()| None)?)
            }
            "catchswitch" => {
                self.parse_parent_pad("within")?;
                self.parse_list(b'[', b']', Self::parse_successor)?;
                (terminator, self.parse_unwind_destination().map(|()| Some(get_token_type()))?)
            }
            "catchret" => {
                self.parse_parent_pad("from")?;
                self.cursor().expect_word("to")?;
                (terminator, self.parse_successor().map(|()| None)?)
            }
            "cleanupret" => (
                terminator,
                self.parse_parent_pad("from").and_then(|()| self.parse_unwind_destination()).map(|()| None)?,
            ),
            _ => return Ok(None),
        };
        Ok(Some(ParsedInstruction { descriptor: opcode.into(), result }))
    }

    pub(super) fn parse_list(&mut self, open: u8, close: u8, item: fn(&mut Self) -> Result<()>) -> Result<()> {
        let mut is_first = true;
        self.cursor().expect(open)?;
        while self.cursor().next_item(close, std::mem::take(&mut is_first))? {
            item(self)?;
        }
        Ok(())
    }

    fn parse_parent_pad(&mut self, keyword: &str) -> Result<()> {
        self.cursor().expect_word(keyword)?;
        self.parse_operand(get_token_type()).map(|_| ())
    }

    fn parse_unwind_destination(&mut self) -> Result<()> {
        self.cursor().expect_word("unwind")?;
        if self.cursor().eat_word("to") { self.cursor().expect_word("caller") } else { self.parse_successor() }
    }

    fn parse_memory_instruction(&mut self, keyword: &str) -> Result<Option<Type>> {
        while MODIFIERS.contains(&self.cursor().peek_word()) {
            self.cursor().word();
        }
        let result = match keyword {
            "alloca" => return self.parse_alloca().map(|(.., pointer)| Some(pointer)),
            "load" => {
                let ty = self.parser.ty()?;
                self.cursor().expect(b',')?;
                self.parse_typed_operand().map(|_| Some(ty))?
            }
            "store" => self.parse_typed_operands(2).map(|_| None)?,
            "cmpxchg" => self
                .parse_typed_operands(3)
                .map(|_| Some(Type::record(&[self.function.ty(self.operands[1]), Type::bool()])))?,
            "atomicrmw" => {
                self.cursor().word();
                self.parse_typed_operands(2).map(|_| Some(self.function.ty(self.operands[1])))?
            }
            _ => None,
        };
        while ORDERINGS.contains(&self.cursor().peek_word()) {
            self.parser.attribute()?;
        }
        if self.eat_operand_comma() {
            self.parser.attribute()?;
        }
        Ok(result)
    }

    fn parse_debug_record(&mut self) -> Result<()> {
        self.cursor().skip_token()?;
        self.parse_list(b'(', b')', Self::parse_metadata_operand)
    }

    /// Consumes metadata that may wrap values.
    pub(super) fn parse_metadata_operand(&mut self) -> Result<()> {
        if self.cursor().eat_str("!DIArgList") {
            self.parse_list(b'(', b')', |reader| reader.parse_typed_operand().map(|_| ()))
        } else if self.cursor().peek() == b'!' || self.cursor().peek_word() == "distinct" {
            self.parser.metadata()
        } else {
            self.parse_typed_operand().map(|_| ())
        }
    }

    /// Returns the text at `span`, with a placeholder for each operand and successor.
    pub(super) fn build_template(&self, span: Span) -> String {
        let (mut template, mut copied_end) = (String::with_capacity(span.range().len()), span.start as usize);
        let append_escaped = |template: &mut String, text: &str| {
            text.split_inclusive('$')
                .for_each(|part| template.extend([part, if part.ends_with('$') { "$" } else { "" }]));
        };
        for &(placeholder_span, placeholder) in &self.placeholders {
            append_escaped(&mut template, &self.text[copied_end..placeholder_span.start as usize]);
            let (sigil, index) = match placeholder {
                Placeholder::Operand(index) => ("$", index),
                Placeholder::Successor(index) => ("$^", index),
            };
            template.extend([sigil, index.format_into(&mut NumBuffer::new())]);
            copied_end = placeholder_span.end as usize;
        }
        append_escaped(&mut template, &self.text[copied_end..span.end as usize]);
        template
    }
}
