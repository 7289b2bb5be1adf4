//! Parsing LLVM types.

use lanefold_ir::{Diagnostic, ElementCount, FloatKind, Result, Symbol, Type, TypeKind};

use super::Parser;

pub const FLOAT_KEYWORDS: [(&str, FloatKind); 7] = [
    ("half", FloatKind::F16),
    ("bfloat", FloatKind::BF16),
    ("float", FloatKind::F32),
    ("double", FloatKind::F64),
    ("x86_fp80", FloatKind::F80),
    ("fp128", FloatKind::F128),
    ("ppc_fp128", FloatKind::PpcF128),
];
const OTHER_KEYWORDS: [&str; 8] = ["ptr", "void", "label", "token", "metadata", "x86_amx", "x86_mmx", "target"];

/// A direct-mapped cache of parsed types, keyed by the next 16 bytes of input. The default cache has no slots, for a
/// parser that reads a single item.
#[derive(Default)]
pub struct TypeCache(Box<[Option<(u128, usize, Type)>]>);

impl TypeCache {
    pub fn allocate() -> Self {
        TypeCache(Box::new([None; 256]))
    }

    #[inline]
    fn get_slot_index(lookahead: u128) -> usize {
        let key_bytes = if lookahead as u8 == b'<' { lookahead as u64 } else { lookahead as u64 & 0xff_ffff };
        (key_bytes.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
    }

    /// Keeps the `length` bytes of the type's text and the delimiter after it.
    #[inline]
    fn mask_prefix(lookahead: u128, length: usize) -> u128 {
        lookahead << (8 * (15 - length))
    }

    #[inline]
    fn get(&self, lookahead: u128) -> Option<(Type, usize)> {
        let (text, length, ty) = (*self.0.get(Self::get_slot_index(lookahead))?)?;
        (Self::mask_prefix(lookahead, length) == text).then_some((ty, length))
    }

    fn insert(&mut self, lookahead: u128, length: usize, ty: Type) {
        if let Some(slot) = self.0.get_mut(Self::get_slot_index(lookahead)).filter(|_| length < 16) {
            *slot = Some((Self::mask_prefix(lookahead, length), length, ty));
        }
    }
}

fn get_foreign_type(text: &str) -> Type {
    Type::new(&TypeKind::Foreign(Symbol::new(text)))
}

/// Whether `word` is a byte type, such as `b8`.
fn is_byte_word(word: &str) -> bool {
    word.strip_prefix('b').is_some_and(|bits| bits.parse::<u32>().is_ok())
}

pub(super) fn is_byte_type(ty: Type) -> bool {
    matches!(ty.kind(), TypeKind::Foreign(name) if is_byte_word(name.as_str()))
}

impl Parser<'_> {
    /// Whether the next word starts a type.
    pub fn is_at_type(&self) -> bool {
        let word = self.cursor.peek_word();
        word.starts_with('i') && word[1..].starts_with(|c: char| c.is_ascii_digit())
            || is_byte_word(word)
            || OTHER_KEYWORDS.contains(&word)
            || FLOAT_KEYWORDS.iter().any(|(keyword, _)| *keyword == word)
    }

    /// Consumes a return type; `None` is `void`.
    #[inline]
    pub fn parse_result_type(&mut self) -> Result<Option<Type>> {
        if self.cursor.peek() != b'v' || !self.cursor.eat_word("void") {
            return self.ty().map(Some);
        }
        self.parse_type_suffixes(None)
    }

    /// Consumes a type. For a function type it returns the result type, and for a typed pointer an opaque pointer.
    #[inline(always)]
    pub fn ty(&mut self) -> Result<Type> {
        let base = self.parse_base_type()?;
        if matches!(self.cursor.peek(), b'*' | b'(' | b'a') {
            Ok(self.parse_type_suffixes(Some(base))?.unwrap_or(base))
        } else {
            Ok(base)
        }
    }

    fn parse_type_suffixes(&mut self, mut ty: Option<Type>) -> Result<Option<Type>> {
        loop {
            let checkpoint = self.cursor;
            if self.cursor.peek() == b'(' {
                self.cursor.skip_group()?;
                continue;
            }
            let space = self.parse_address_space()?;
            if self.cursor.eat(b'*') {
                ty = Some(Type::ptr(space.unwrap_or(0)));
            } else if space.is_some() && ty.is_some_and(|ty| ty == Type::ptr(0)) {
                ty = space.map(Type::ptr);
            } else {
                self.cursor = checkpoint;
                return Ok(ty);
            }
        }
    }

    /// Consumes `addrspace(..)` if it is next.
    pub fn parse_address_space(&mut self) -> Result<Option<u32>> {
        if !self.cursor.eat_word("addrspace") {
            return Ok(None);
        }
        self.cursor.expect(b'(')?;
        let space = if self.cursor.peek() == b'"' {
            let name = self.cursor.string()?;
            self.context.spaces.iter().find(|(letter, _)| name.starts_with(*letter)).map_or(0, |&(_, space)| space)
        } else {
            self.cursor.number("an address space")?
        };
        self.cursor.expect(b')').map(|()| Some(space))
    }

    #[inline]
    fn parse_base_type(&mut self) -> Result<Type> {
        let lookahead = self.cursor.rest().as_bytes().first_chunk().map(|&bytes| u128::from_le_bytes(bytes));
        match lookahead.and_then(|lookahead| self.type_cache.get(lookahead)) {
            Some((ty, length)) => {
                self.cursor.advance(length);
                Ok(ty)
            }
            None => self.parse_and_cache_type(lookahead),
        }
    }

    #[inline(never)]
    fn parse_and_cache_type(&mut self, lookahead: Option<u128>) -> Result<Type> {
        let start = self.cursor.position();
        self.cursor.descend()?;
        let ty = self.parse_uncached_type()?;
        self.cursor.ascend();
        if let Some(lookahead) = lookahead {
            self.type_cache.insert(lookahead, self.cursor.text_from(start).len(), ty);
        }
        Ok(ty)
    }

    fn parse_uncached_type(&mut self) -> Result<Type> {
        let start = self.cursor.position();
        if self.cursor.eat(b'[') {
            let length = self.cursor.number("the array's length")?;
            self.cursor.expect(b'x')?;
            let ty = Type::new(&TypeKind::Array(length, self.ty()?));
            self.cursor.expect(b']').map(|()| ty)
        } else if self.cursor.peek() == b'{' {
            self.parse_struct_type(false)
        } else if self.cursor.eat(b'<') {
            let ty =
                if self.cursor.peek() == b'{' { self.parse_struct_type(true)? } else { self.parse_vector_type(start)? };
            self.cursor.expect(b'>').map(|()| ty)
        } else if self.cursor.peek() == b'%' {
            let named = get_foreign_type(&format!("%{}", self.cursor.parse_sigil_name(b'%')?));
            // A named non-struct type is an alias of its body.
            let body = self.context.layout.body(named);
            Ok(if matches!(body.kind(), TypeKind::Struct { .. }) { named } else { body })
        } else {
            self.parse_keyword_type()
        }
    }

    fn parse_keyword_type(&mut self) -> Result<Type> {
        let (start, word) = (self.cursor.position(), self.cursor.peek_word());
        let float = FLOAT_KEYWORDS.iter().find(|(keyword, _)| *keyword == word).map(|&(_, kind)| Type::float(kind));
        let scalar_type = float.or_else(|| Type::from_word(word).filter(|_| word.starts_with('i') || word == "ptr"));
        if scalar_type.is_none() && !OTHER_KEYWORDS.contains(&word) && !is_byte_word(word) {
            let keywords =
                FLOAT_KEYWORDS.iter().map(|(keyword, _)| *keyword).chain(["i8", "i16", "i32", "i64", "ptr", "void"]);
            let error = self.cursor.expected("a type");
            return Err(match FLOAT_KEYWORDS.iter().find(|(_, kind)| kind.to_string() == word) {
                Some((keyword, _)) => error.with_help(format!("did you mean `{keyword}`?")),
                None => error.suggest(word, keywords),
            });
        }
        if self.cursor.word() == "target" {
            self.cursor.skip_token()?;
            return Ok(get_foreign_type(self.cursor.text_from(start)));
        }
        Ok(scalar_type.unwrap_or_else(|| get_foreign_type(word)))
    }

    fn parse_vector_type(&mut self, start: usize) -> Result<Type> {
        let scalable = self.cursor.eat_word("vscale") && self.cursor.expect(b'x').map(|()| true)?;
        let lanes = ElementCount { min: self.cursor.number("a lane count")?, scalable };
        self.cursor.expect(b'x')?;
        Type::checked_vector(lanes, self.ty()?).map_err(|reason| Diagnostic::at(self.cursor.span_from(start), reason))
    }

    fn parse_struct_type(&mut self, packed: bool) -> Result<Type> {
        let mut fields = Vec::new();
        self.cursor.expect(b'{')?;
        while self.cursor.next_item(b'}', fields.is_empty())? {
            fields.push(self.ty()?);
        }
        Ok(Type::new(&TypeKind::Struct { fields: fields.into(), packed }))
    }
}
