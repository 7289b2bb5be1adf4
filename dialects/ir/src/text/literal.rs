//! Parsing types and constants.

use num_bigint::{BigInt, Sign};

use crate::{
    Attr, AttrKind, Attrs, Const, Cursor, Declaration, Diagnostic, ElementCount, FloatKind, Registry, Result, Symbol,
    Type, TypeClasses, TypeKind,
};

/// Parses a type.
pub fn parse_type(cursor: &mut Cursor, registry: &Registry) -> Result<Type> {
    if cursor.peek() == b'`' {
        return Ok(Type::new(&TypeKind::Foreign(Symbol::new(&cursor.parse_raw_string()?))));
    }
    let (start, span) = (cursor.position(), cursor.next_span());
    let word = cursor.word();
    if word.is_empty() {
        return Err(cursor.expected("a type"));
    }
    if !cursor.eat(b'<') {
        return registry.named_type(word).ok_or_else(|| registry.unknown_type(word, span));
    }
    if !matches!(word, "ptr" | "vector" | "array" | "struct" | "packed") || word == "vector" && cursor.peek() == b'[' {
        let declaration = registry.find_type_declaration(word).ok_or_else(|| registry.unknown_type(word, span))?;
        let parameters = parse_parameters(cursor, Some(declaration), b'>', registry)?;
        return declaration.instantiate(&parameters).map_err(|reason| Diagnostic::at(cursor.span_from(start), reason));
    }
    cursor.descend()?;
    let parse_element_type = |cursor: &mut Cursor| cursor.expect(b'x').and_then(|()| parse_type(cursor, registry));
    let ty = match word {
        "ptr" => Type::ptr(cursor.number("an address space")?),
        "vector" => {
            let scalable = cursor.eat_word("vscale") && cursor.expect(b'x').map(|()| true)?;
            let lanes = ElementCount { min: cursor.number("a lane count")?, scalable };
            let element = parse_element_type(cursor)?;
            Type::checked_vector(lanes, element).map_err(|reason| Diagnostic::at(cursor.span_from(start), reason))?
        }
        "array" => Type::new(&TypeKind::Array(cursor.number("a length")?, parse_element_type(cursor)?)),
        _ => {
            let mut fields = Vec::new();
            while cursor.peek() != b'>' && (fields.is_empty() || cursor.eat(b',')) {
                fields.push(parse_type(cursor, registry)?);
            }
            Type::new(&TypeKind::Struct { fields: fields.into(), packed: word == "packed" })
        }
    };
    cursor.ascend();
    cursor.expect(b'>').map(|()| ty)
}

/// Parses attributes up to `close`, with the kinds of the parameters of `declaration`.
fn parse_parameters(
    cursor: &mut Cursor,
    declaration: Option<Declaration>,
    close: u8,
    registry: &Registry,
) -> Result<Vec<Attr>> {
    let mut values = Vec::new();
    cursor.descend()?;
    while cursor.next_item(close, values.is_empty())? {
        let def = declaration.and_then(|declaration| declaration.parameters().get(values.len()));
        values.push(parse_attr(cursor, def.map_or(AttrKind::Any, |def| def.kind), registry)?);
    }
    cursor.ascend();
    Ok(values)
}

/// Parses an attribute. `kind` selects among the readings of a number, a word or a list.
pub fn parse_attr(cursor: &mut Cursor, kind: AttrKind, registry: &Registry) -> Result<Attr> {
    let word = cursor.peek_word();
    let is_number = word.starts_with(|c: char| c.is_ascii_digit() || c == '-') || matches!(word, "inf" | "NaN");
    Ok(match (kind, cursor.peek()) {
        (AttrKind::Int | AttrKind::Align, _) => Attr::Int(cursor.number("a number")?),
        (AttrKind::Type, _) => Attr::Type(parse_type(cursor, registry)?),
        (AttrKind::Word(_), b'"') => Attr::Word(Symbol::new(cursor.string()?)),
        (AttrKind::Word(_), _) => Attr::Word(Symbol::new(cursor.word())),
        (AttrKind::Ints, _) => {
            let mut values = Vec::new();
            cursor.expect(b'[')?;
            while cursor.next_item(b']', values.is_empty())? {
                values.push(cursor.number("a number")?);
            }
            Attr::Ints(values.into())
        }
        _ if kind != AttrKind::Float && word.parse::<i64>().is_ok() => Attr::Int(cursor.number("a number")?),
        _ if is_number => {
            let value = cursor.parse_decimal().and_then(|text| text.parse::<f64>().ok());
            Attr::Float(value.ok_or_else(|| cursor.expected("a number"))?.to_bits())
        }
        _ if matches!(word, "true" | "false") => Attr::Bool(cursor.word() == "true"),
        (_, b'"') => Attr::String(super::parse_string(cursor)?),
        (_, b'@') => Attr::Symbol(Symbol::new(&cursor.parse_sigil_name(b'@')?.to_string())),
        _ if cursor.eat(b'[') => Attr::Array(Attrs::new(&parse_parameters(cursor, None, b']', registry)?)),
        _ if cursor.eat(b'#') => {
            let name = cursor.word();
            cursor.expect(b'<')?;
            Attr::from_fields(
                name,
                &parse_parameters(cursor, registry.find_attribute_declaration(name), b'>', registry)?,
            )
        }
        _ => Attr::Type(parse_type(cursor, registry)?),
    })
}

/// Parses a type and a constant of it.
pub fn parse_constant(cursor: &mut Cursor, registry: &Registry) -> Result<Const> {
    let ty = parse_type(cursor, registry)?;
    parse_literal(cursor, ty)
}

/// Parses a constant of type `ty`.
pub fn parse_literal(cursor: &mut Cursor, ty: Type) -> Result<Const> {
    let start = cursor.position();
    match ty.kind() {
        _ if cursor.eat_word("poison") => Ok(Const::poison(ty)),
        _ if cursor.eat_word("undef") => Ok(Const::undef(ty)),
        _ if cursor.peek() == b'`' => Ok(Const::foreign(ty, &cursor.parse_raw_string()?)),
        TypeKind::Ptr(_) if cursor.eat_word("null") => Ok(Const::zero(ty)),
        TypeKind::Int(1) if matches!(cursor.peek_word(), "true" | "false") => Ok(Const::bool(cursor.word() == "true")),
        TypeKind::Int(bits) => parse_integer(cursor, ty, *bits),
        TypeKind::Index => parse_integer(cursor, ty, 64),
        TypeKind::Float(kind) if cursor.rest().starts_with("0x") => parse_integer(cursor, ty, kind.bits()),
        TypeKind::Float(kind) => {
            let text = cursor.parse_decimal().ok_or_else(|| cursor.expected("a float"))?;
            // Parsing through an `f64` would cause double rounding.
            let narrow = text.parse::<f32>().ok().filter(|_| *kind == FloatKind::F32).map(f64::from);
            Ok(Const::from_bits(ty, kind.encode(narrow.or(text.parse().ok()).unwrap_or_default()).0))
        }
        TypeKind::Vector(_, element) if cursor.eat_word("splat") => {
            cursor.expect(b'(')?;
            let lane = parse_literal(cursor, *element)?;
            cursor.expect(b')').map(|()| Const::splat(ty, lane))
        }
        TypeKind::Vector(count, element) if cursor.eat(b'[') => {
            let mut lanes = Vec::new();
            while cursor.next_item(b']', lanes.is_empty())? {
                lanes.push(parse_literal(cursor, *element)?);
            }
            if *count != ElementCount::fixed(lanes.len() as u32) {
                let message = format!("`{ty}` has {count} lanes, but this lists {}", lanes.len());
                return Err(Diagnostic::at(cursor.span_from(start), message));
            }
            Ok(Const::vector(ty, lanes))
        }
        _ if ty.is(TypeClasses::VECTOR) => Err(cursor.expected("`splat(..)` or a list of lanes in `[..]`")),
        _ => Err(cursor.expected(&format!("a constant of type `{ty}`"))),
    }
}

fn parse_integer(cursor: &mut Cursor, ty: Type, bits: u32) -> Result<Const> {
    let word = cursor.peek_word();
    let value = word
        .strip_prefix("0x")
        .map_or_else(|| cursor.parse_big_integer(word, 10), |hex| cursor.parse_big_integer(hex, 16))?;
    if !Const::fits(&value, bits) {
        return Err(cursor.error(format!("this number does not fit `{ty}`")));
    }
    cursor.word();
    Ok(Const::int(ty, value))
}

impl Const {
    /// Whether `value` is representable as a signed or unsigned integer of `bits` bits.
    pub fn fits(value: &BigInt, bits: u32) -> bool {
        if value.sign() == Sign::Minus { (value + 1u8).bits() < bits.into() } else { value.bits() <= bits.into() }
    }
}
