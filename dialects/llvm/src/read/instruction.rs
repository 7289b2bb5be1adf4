//! Parsing the instructions that built-in ops model.

use lanefold_builtin::ops;
use lanefold_ir::{
    Attr, Attrs, Const, ConstKind, Diagnostic, Flags, OpDescriptor, Opcode, Result, Symbol, Type, TypeClasses,
};

use super::opaque::KEYWORDS;
use super::{ParsedInstruction, Reader};
use crate::dialect::{IMPLICIT_ALIGN, opaque_ops};
use crate::spelling::DefaultAlign;

/// The maximum lane count of a shuffle's result.
const MAX_SHUFFLE_LANES: u32 = 1 << 16;

/// An instruction's attribute values and result type.
type AttrsAndResult = (Attrs, Option<Type>);

fn with_result(ty: Type) -> Result<AttrsAndResult> {
    Ok((Attrs::default(), Some(ty)))
}

impl Reader<'_> {
    #[inline]
    pub(super) fn parse_flags(&mut self) -> Flags {
        let mut flags = Flags::empty();
        while let Some(flag) = Flags::from_word(self.cursor().peek_word()) {
            self.cursor().word();
            flags |= flag;
        }
        flags
    }

    pub(super) fn parse_instruction(&mut self) -> Result<ParsedInstruction> {
        let start_cursor = self.parser.cursor;
        let keyword = self.cursor().word();
        if matches!(keyword, "call" | "tail" | "musttail" | "notail") {
            return self.parse_call(keyword);
        }
        let has_modifier = matches!(self.cursor().peek_word(), "volatile" | "atomic" | "inalloca" | "swifterror");
        let Some(candidates) = self.spellings.instruction(keyword).filter(|_| !has_modifier) else {
            let keywords = self.spellings.keywords().chain(KEYWORDS.iter().copied());
            return self
                .parse_opaque_instruction(keyword)?
                .ok_or_else(|| start_cursor.expected("an instruction").suggest(keyword, keywords));
        };
        let mut flags = self.parse_flags();
        if matches!(keyword, "sitofp" | "uitofp") {
            // LLVM 23 allows fast-math flags here, but LLVM 22 cannot parse them if a rule propagates them from another
            // op.
            flags -= Flags::FAST;
        }
        let (attrs, result) = self.parse_modelled_instruction(keyword, candidates[0])?;
        let is_vector = |ty: Type| ty.is(TypeClasses::VECTOR);
        let uses_second_opcode = match keyword {
            "br" => !self.operands.is_empty(),
            "select" => is_vector(self.function.ty(self.operands[0])),
            _ => {
                result.is_some_and(is_vector)
                    || self.operands.first().is_some_and(|&first| is_vector(self.function.ty(first)))
            }
        };
        let has_foreign_lanes = |ty: Type| is_vector(ty) && ty.element().is(TypeClasses::OTHER);
        if uses_second_opcode
            && self.operands.iter().map(|&operand| self.function.ty(operand)).chain(result).any(has_foreign_lanes)
        {
            return Ok(ParsedInstruction { descriptor: opaque_ops().op.into(), result });
        }
        let opcode = if uses_second_opcode { candidates[candidates.len() - 1] } else { candidates[0] };
        Ok(ParsedInstruction { descriptor: OpDescriptor { opcode, flags, attrs }, result })
    }

    /// Consumes `count` typed operands, and returns the type of the first.
    pub(super) fn parse_typed_operands(&mut self, count: usize) -> Result<Type> {
        let first = self.parse_typed_operand()?;
        for _ in 1..count {
            self.cursor().expect(b',')?;
            self.parse_typed_operand()?;
        }
        Ok(first)
    }

    /// Consumes a type and `count` operands of it.
    fn parse_same_type_operands(&mut self, count: usize) -> Result<Type> {
        let ty = self.parse_typed_operand()?;
        for _ in 1..count {
            self.cursor().expect(b',')?;
            self.parse_operand(ty)?;
        }
        Ok(ty)
    }

    fn parse_modelled_instruction(&mut self, keyword: &str, opcode: Opcode) -> Result<AttrsAndResult> {
        match keyword {
            "br" | "switch" | "ret" | "unreachable" => self.parse_terminator(opcode).map(|()| (Attrs::default(), None)),
            "icmp" | "fcmp" => {
                let predicate = Attr::Word(Symbol::new(self.cursor().word()));
                Ok((Attrs::new(&[predicate]), Some(self.parse_same_type_operands(2)?.with_element(Type::bool()))))
            }
            "select" => self.parse_typed_operands(3).and_then(|_| with_result(self.function.ty(self.operands[1]))),
            "extractelement" => with_result(self.parse_typed_operands(2)?.element()),
            "insertelement" => with_result(self.parse_typed_operands(3)?),
            "shufflevector" => self.parse_shuffle(),
            "extractvalue" => self.parse_field_access(1),
            "insertvalue" => self.parse_field_access(2),
            "getelementptr" => self.parse_gep(),
            "load" => {
                let ty = self.parser.ty()?;
                self.cursor().expect(b',')?;
                self.parse_typed_operand()?;
                Ok((Attrs::new(&[self.parse_alignment(ty)?]), Some(ty)))
            }
            "store" => {
                let ty = self.parse_typed_operands(2)?;
                Ok((Attrs::new(&[self.parse_alignment(ty)?]), None))
            }
            "alloca" => {
                let (element, align, pointer) = self.parse_alloca()?;
                Ok((Attrs::new(&[Attr::Type(element), align]), Some(pointer)))
            }
            _ => {
                let ty = self.parse_same_type_operands(opcode.def().signature.operands.len())?;
                if !crate::write::is_cast(opcode) {
                    return with_result(ty);
                }
                self.cursor().expect_word("to")?;
                with_result(self.parser.ty()?)
            }
        }
    }

    fn parse_terminator(&mut self, opcode: Opcode) -> Result<()> {
        if opcode == ops().ret {
            self.parser.parse_result_type()?.map(|ty| self.parse_operand(ty)).transpose()?;
        } else if opcode == ops().br && self.cursor().peek_word() == "label" {
            self.parse_successor()?;
        } else if opcode == ops().br {
            self.parse_operand_and_label()?;
            self.cursor().expect(b',')?;
            self.parse_successor()?;
        } else if opcode == ops().switch {
            self.parse_operand_and_label()?;
            self.cursor().expect(b'[')?;
            while !self.cursor().eat(b']') {
                self.parse_operand_and_label()?;
            }
        }
        Ok(())
    }

    fn parse_operand_and_label(&mut self) -> Result<()> {
        self.parse_typed_operand()?;
        self.cursor().expect(b',')?;
        self.parse_successor()
    }

    /// Consumes a comma if the word `word` follows it.
    fn eat_comma_before(&mut self, word: &str) -> bool {
        let mut lookahead = self.parser.cursor;
        lookahead.eat(b',') && lookahead.peek_word() == word && self.cursor().eat(b',')
    }

    pub(super) fn parse_alignment(&mut self, accessed: Type) -> Result<Attr> {
        if self.eat_comma_before("align") {
            return Ok(Attr::Int(self.parser.attribute()?.unwrap_or(1)));
        }
        self.add_attachment(IMPLICIT_ALIGN, "");
        Ok(Attr::Int(DefaultAlign::Vector.of(&self.parser.context.layout, &[accessed], None)))
    }

    /// Returns the allocated type, the alignment and the pointer type.
    pub(super) fn parse_alloca(&mut self) -> Result<(Type, Attr, Type)> {
        let element = self.parser.ty()?;
        let mut lookahead = self.parser.cursor;
        if lookahead.eat(b',') && lookahead.peek() != b'!' && !matches!(lookahead.peek_word(), "align" | "addrspace") {
            self.parser.cursor = lookahead;
            self.parse_typed_operand()?;
        } else {
            self.operands.push(Const::int(Type::int(32), 1).into());
        }
        let align = self.parse_alignment(element)?;
        let space = if self.eat_comma_before("addrspace") { self.parser.parse_address_space()? } else { None };
        Ok((element, align, Type::ptr(space.unwrap_or(0))))
    }

    fn parse_gep(&mut self) -> Result<AttrsAndResult> {
        let element = self.parser.ty()?;
        self.cursor().expect(b',')?;
        let mut result = self.parse_typed_operand()?;
        while self.eat_operand_comma() {
            let index = self.parse_typed_operand()?;
            if index.is(TypeClasses::VECTOR) {
                result = index.with_element(result.element());
            }
        }
        Ok((Attrs::new(&[Attr::Type(element)]), Some(result)))
    }

    fn parse_field_access(&mut self, operands: usize) -> Result<AttrsAndResult> {
        let aggregate = self.parse_typed_operands(operands)?;
        let (mut path, mut ty) = (Vec::new(), aggregate);
        while self.eat_operand_comma() {
            let (span, index) = (self.cursor().next_span(), self.cursor().number::<u32>("the number of a field")?);
            let field = self.parser.context.layout.body(ty).field(index.into());
            ty = field.ok_or_else(|| Diagnostic::at(span, format!("`{ty}` has no field {index}")))?;
            path.push(index.into());
        }
        Ok((Attrs::new(&[Attr::Ints(path.into())]), Some(if operands == 1 { ty } else { aggregate })))
    }

    fn parse_shuffle(&mut self) -> Result<AttrsAndResult> {
        let source = self.parse_typed_operands(2)?;
        self.cursor().expect(b',')?;
        let (start, ty) = (self.cursor().position(), self.parser.ty()?);
        let shuffle_mask = self.parser.constant(ty)?;
        let get_mask_element = |index: u32| match shuffle_mask.lane(index as usize)? {
            lane if matches!(lane.kind(), ConstKind::Poison | ConstKind::Undef) => Some(-1),
            lane => lane.to_u64().map(|element| element as i64),
        };
        let lanes = ty.lanes().filter(|lanes| lanes.min <= MAX_SHUFFLE_LANES && ty.element() == Type::int(32));
        let shuffle_mask = lanes.and_then(|lanes| (0..lanes.min).map(get_mask_element).collect()).ok_or_else(|| {
            let message =
                format!("a shuffle needs a constant vector of at most {MAX_SHUFFLE_LANES} `i32` lane numbers");
            Diagnostic::at(self.cursor().span_from(start), message)
        })?;
        Ok((Attrs::new(&[Attr::Ints(shuffle_mask)]), Some(ty.with_element(source.element()))))
    }
}
