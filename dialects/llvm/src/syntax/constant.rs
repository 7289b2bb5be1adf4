//! Parsing LLVM constants. Aggregates, addresses and constant expressions remain text.

use lanefold_ir::{Const, ConstKind, Diagnostic, ElementCount, Result, Type, TypeClasses, TypeKind};
use num_bigint::BigInt;

use super::Parser;

const LITERALS: &[&str] = &["true", "false", "null", "undef", "poison", "zeroinitializer", "splat", "none"];
const EXPRESSIONS: &[&str] = &[
    "getelementptr",
    "bitcast",
    "ptrtoint",
    "ptrtoaddr",
    "inttoptr",
    "addrspacecast",
    "trunc",
    "zext",
    "sext",
    "fptrunc",
    "fpext",
    "fptoui",
    "fptosi",
    "uitofp",
    "sitofp",
    "add",
    "sub",
    "mul",
    "shl",
    "lshr",
    "ashr",
    "and",
    "or",
    "xor",
    "icmp",
    "fcmp",
    "extractelement",
    "insertelement",
    "shufflevector",
    "blockaddress",
    "ptrauth",
];

impl Parser<'_> {
    /// Whether the next word starts a constant.
    pub fn is_at_constant(&self) -> bool {
        let word = self.cursor.peek_word();
        matches!(word, "c" | "asm" | "dso_local_equivalent" | "no_cfi")
            || LITERALS.contains(&word)
            || EXPRESSIONS.contains(&word)
            || word.get(1..3) == Some("0x")
    }

    /// Consumes a constant of type `ty`.
    pub fn constant(&mut self, ty: Type) -> Result<Const> {
        let (start, word) = (self.cursor.position(), self.cursor.peek_word());
        let is_number = matches!(self.cursor.peek(), b'0'..=b'9' | b'-' | b'+') || word.get(1..3) == Some("0x");
        let literal = match (word, ty.kind()) {
            (_, TypeKind::Int(_)) if is_number => self.parse_integer(ty)?,
            (_, TypeKind::Float(kind)) if is_number => {
                return self.parse_float(*kind).map(|bits| Const::from_bits(ty, bits));
            }
            ("true" | "false", TypeKind::Int(1)) => Const::bool(word == "true"),
            ("null", TypeKind::Ptr(_)) => Const::zero(ty),
            ("zeroinitializer", _) if ty.element().is(TypeClasses::LANE) => Const::zero(ty),
            ("poison", _) => Const::poison(ty),
            ("undef", _) => Const::undef(ty),
            ("splat", TypeKind::Vector(..)) => return self.parse_splat(ty),
            ("", TypeKind::Vector(..)) if self.cursor.peek() == b'<' => return self.parse_vector_elements(ty),
            _ => {
                if let Some(splat) = self.parse_shuffle_splat(ty) {
                    return Ok(splat);
                }
                self.skip_foreign(ty)?;
                return Ok(Const::foreign(ty, &self.context.taken.rename(self.cursor.text_from(start))));
            }
        };
        self.cursor.advance(word.len());
        Ok(literal)
    }

    fn parse_typed_constant(&mut self, expected: Type) -> Result<Const> {
        let start = self.cursor.position();
        match self.ty()? {
            ty if ty == expected => self.constant(ty),
            ty => Err(Diagnostic::at(self.cursor.span_from(start), format!("expected a `{expected}`, found a `{ty}`"))),
        }
    }

    fn parse_integer(&mut self, ty: Type) -> Result<Const> {
        let word = self.cursor.peek_word();
        let value = match word.split_at_checked(3) {
            Some(("u0x", digits)) => self.cursor.parse_big_integer(digits, 16)?,
            // The most significant set bit is the sign bit.
            Some(("s0x", digits)) => {
                let value = self.cursor.parse_big_integer(digits, 16)?;
                if value.bits() == 0 { value } else { &value - (BigInt::from(1) << value.bits()) }
            }
            _ => self.cursor.parse_big_integer(word, 10)?,
        };
        // LLVM truncates an integer that overflows its type.
        Ok(Const::int(ty, value))
    }

    fn parse_splat(&mut self, ty: Type) -> Result<Const> {
        self.cursor.word();
        self.cursor.expect(b'(')?;
        let lane = self.parse_typed_constant(ty.element())?;
        self.cursor.expect(b')').map(|()| Const::splat(ty, lane))
    }

    fn parse_vector_elements(&mut self, ty: Type) -> Result<Const> {
        let (start, mut lanes) = (self.cursor.position(), Vec::new());
        self.cursor.expect(b'<')?;
        while self.cursor.next_item(b'>', lanes.is_empty())? {
            lanes.push(self.parse_typed_constant(ty.element())?);
        }
        if ty.lanes() != Some(ElementCount::fixed(lanes.len() as u32)) {
            return Err(Diagnostic::at(
                self.cursor.span_from(start),
                format!("this lists {} lanes for a `{ty}`", lanes.len()),
            ));
        }
        Ok(Const::vector(ty, lanes))
    }

    /// Consumes a splat in LLVM 17's form, a `shufflevector` of an `insertelement`, if one is next.
    fn parse_shuffle_splat(&mut self, ty: Type) -> Option<Const> {
        let checkpoint = self.cursor;
        let mut try_parse = || {
            (self.cursor.eat_word("shufflevector") && self.cursor.eat(b'(') && self.ty().ok()? == ty).then_some(())?;
            (self.cursor.eat_word("insertelement") && self.cursor.eat(b'(')).then_some(())?;
            let mut parse_operand = |separators: &[&str]| {
                let ty = self.ty().ok().filter(|_| self.cursor.peek_word() != "shufflevector")?;
                self.constant(ty).ok().filter(|_| separators.iter().all(|separator| self.cursor.eat_str(separator)))
            };
            let (_, lane, index) = (parse_operand(&[","])?, parse_operand(&[","])?, parse_operand(&[")", ","])?);
            let (_, shuffle_mask) = (parse_operand(&[","])?, parse_operand(&[")"])?);
            let is_splat = index.is_zero()
                && shuffle_mask.is_zero()
                && lane.ty() == ty.element()
                && !matches!(lane.kind(), ConstKind::Splat(_));
            is_splat.then(|| Const::splat(ty, lane))
        };
        let splat = try_parse();
        if splat.is_none() {
            self.cursor = checkpoint;
        }
        splat
    }

    fn skip_foreign(&mut self, ty: Type) -> Result<()> {
        let is_aggregate = ty.is(TypeClasses::OTHER);
        match (self.cursor.peek(), self.cursor.peek_word()) {
            (b'@', _) if ty.is(TypeClasses::PTR) => _ = self.cursor.parse_sigil_name(b'@')?,
            (b'{' | b'[', _) if is_aggregate => self.cursor.skip_group()?,
            (b'<', _) if is_aggregate => {
                self.cursor.advance(1);
                self.cursor.skip_token()?;
                self.cursor.expect(b'>')?;
            }
            (_, "zeroinitializer" | "none") if ty.element().is(TypeClasses::OTHER) => _ = self.cursor.word(),
            (b'0'..=b'9' | b'-', _) if super::types::is_byte_type(ty) => _ = self.cursor.word(),
            (_, "c" | "dso_local_equivalent" | "no_cfi") => {
                self.cursor.word();
                self.cursor.eat(b'@');
                self.cursor.skip_token()?;
            }
            (_, word) if EXPRESSIONS.contains(&word) => {
                while self.cursor.peek() != b'(' {
                    match self.cursor.word() {
                        "" => return Err(self.cursor.expected("`(`")),
                        "inrange" => self.cursor.skip_token()?,
                        _ => {}
                    }
                }
                self.cursor.skip_group()?;
            }
            (_, word) => return Err(self.cursor.expected(&format!("a value of type `{ty}`")).suggest(word, LITERALS)),
        }
        Ok(())
    }
}
