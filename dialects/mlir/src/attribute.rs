//! Parsing and formatting MLIR's attributes, and the parameters of declared types.

use std::sync::OnceLock;

use hashbrown::HashMap;
use lanefold_ir::text::{commas, parse_string, quote_string};
use lanefold_ir::{
    Attr, AttrKind, Attrs, Cursor, Declaration, FloatKind, MAX_NESTING, Registry, Result, Span, Symbol, Syntax, Type,
};

use crate::affine::{format_affine_map, format_integer_set, parse_affine_attribute};
use crate::elements::{format_elements, format_scalar, parse_elements, parse_float, parse_scalar};
use crate::format::{Element, Format, SpacedText, eat_literal};
use crate::syntax::{skip_aliased, skip_element};
use crate::types::format_type;

/// The attribute aliases of a module, which are indexed on first use.
#[derive(Default)]
pub struct Aliases<'a> {
    text: &'a str,
    definitions: OnceLock<HashMap<String, usize>>,
}

impl<'a> Aliases<'a> {
    pub fn new(text: &'a str) -> Self {
        Aliases { text, definitions: OnceLock::new() }
    }

    /// Returns a cursor at the value of `#name`.
    fn find(&self, name: &str) -> Option<Cursor<'a>> {
        let create_cursor = |offset| Cursor::new(self.text, Span::new(offset, self.text.len()), Syntax::Mlir);
        let parse_definition = |line: &'a str| {
            let mut cursor = create_cursor(self.text.substr_range(line.trim_start().strip_prefix('#')?)?.start);
            let name = cursor.word();
            cursor.eat(b'=').then(|| (name.to_owned(), cursor.position()))
        };
        self.definitions
            .get_or_init(|| self.text.lines().filter_map(parse_definition).collect())
            .get(name)
            .copied()
            .map(create_cursor)
    }
}

/// Parses types and attributes.
#[derive(Clone, Copy)]
pub struct AttributeParser<'a> {
    pub registry: &'a Registry,
    pub aliases: &'a Aliases<'a>,
    /// The nesting of types and aliases.
    pub depth: usize,
}

/// Consumes items with commas between them, up to `close`.
pub fn parse_list<'a, T>(
    cursor: &mut Cursor<'a>,
    close: u8,
    mut parse_item: impl FnMut(&mut Cursor<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    cursor.descend()?;
    while cursor.next_item(close, items.is_empty())? {
        items.push(parse_item(cursor)?);
    }
    cursor.ascend();
    Ok(items)
}

pub fn create_array(items: &[Attr]) -> Attr {
    Attr::Array(Attrs::new(items))
}

impl AttributeParser<'_> {
    /// Consumes `dense<..>` or `sparse<..>`, and its type.
    fn parse_typed_elements(self, cursor: &mut Cursor) -> Result<Attr> {
        let mut contents = *cursor;
        cursor.word();
        let ty = skip_element(cursor).and_then(|()| cursor.expect(b':')).and_then(|()| self.parse_type(cursor))?;
        parse_elements(&mut contents, ty)
    }

    /// Consumes a number, and its type if one follows.
    fn parse_typed_number(self, cursor: &mut Cursor) -> Result<Attr> {
        let (mut number, defaults) = (*cursor, [Type::int(64), Type::float(FloatKind::F64)]);
        let is_float = cursor.parse_decimal().unwrap_or_else(|| cursor.word()).contains('.');
        let ty = if cursor.eat(b':') { self.parse_type(cursor)? } else { defaults[usize::from(is_float)] };
        let value = parse_scalar(&mut number, ty)?;
        if number.is_adjacent() && !number.peek_word().is_empty() {
            return Err(number.expected("the end of the number"));
        }
        Ok(if defaults.contains(&ty) { value } else { Attr::from_fields("Attribute.Typed", &[value, Attr::Type(ty)]) })
    }

    fn parse_entry(self, cursor: &mut Cursor) -> Result<Attr> {
        let key = if cursor.peek() == b'"' { parse_string(cursor)? } else { Symbol::new(cursor.word()) };
        let value = if cursor.eat(b'=') {
            self.parse_attribute(cursor, AttrKind::Any)?
        } else {
            Attr::from_fields("Attribute.Unit", &[])
        };
        Ok(create_array(&[Attr::String(key), value]))
    }

    /// Consumes an attribute that lanefold has a model of.
    fn parse_modelled(self, cursor: &mut Cursor, kind: AttrKind) -> Result<Attr> {
        Ok(match (kind, cursor.peek()) {
            (AttrKind::Int | AttrKind::Align, _) => Attr::Int(cursor.number("a number")?),
            (AttrKind::Float, _) => parse_float(cursor, FloatKind::F64)?,
            (AttrKind::Word(_), b'"') => Attr::Word(parse_string(cursor)?),
            (AttrKind::Word(_), _) => Attr::Word(Symbol::new(cursor.word())),
            (AttrKind::Type, _) => Attr::Type(self.parse_type(cursor)?),
            (AttrKind::Ints, _) if cursor.eat(b'[') => {
                Attr::Ints(parse_list(cursor, b']', |cursor| cursor.number("a number"))?.into())
            }
            _ if cursor.eat(b'[') => {
                create_array(&parse_list(cursor, b']', |cursor| self.parse_attribute(cursor, AttrKind::Any))?)
            }
            _ if cursor.eat(b'{') => Attr::from_fields(
                "Dictionary",
                &[create_array(&parse_list(cursor, b'}', |cursor| self.parse_entry(cursor))?)],
            ),
            (_, b'"') => Attr::String(parse_string(cursor)?),
            (_, b'@') => Attr::Symbol(Symbol::new(&cursor.parse_sigil_name(b'@')?.to_string())),
            (_, b'0'..=b'9' | b'-') => self.parse_typed_number(cursor)?,
            _ if matches!(cursor.peek_word(), "true" | "false") => Attr::Bool(cursor.word() == "true"),
            _ if cursor.eat_word("unit") => Attr::from_fields("Attribute.Unit", &[]),
            _ if matches!(cursor.peek_word(), "dense" | "sparse") => self.parse_typed_elements(cursor)?,
            _ if matches!(cursor.peek_word(), "affine_map" | "affine_set") => parse_affine_attribute(cursor)?,
            _ if cursor.eat(b'#') => {
                let (start, name) = (*cursor, cursor.word());
                let inner = AttributeParser { depth: self.depth + 1, ..self };
                match (self.registry.find_attribute_declaration(name), self.aliases.find(name)) {
                    _ if self.depth >= MAX_NESTING => {
                        return Err(start.error(format!("this is nested more than {MAX_NESTING} levels deep")));
                    }
                    (Some(declaration), _) if name.contains('.') => {
                        let fields = declaration.complete_parameters(&inner.parse_parameters(cursor, declaration)?);
                        Attr::Record(declaration.name(), fields.map_err(|reason| start.error(reason))?)
                    }
                    (_, Some(mut definition)) => inner.parse_attribute(&mut definition, kind)?,
                    _ => return Err(start.error(format!("unknown attribute `#{name}`"))),
                }
            }
            _ => Attr::Type(self.parse_type(cursor)?),
        })
    }

    /// Consumes an attribute of `kind`. Where any attribute is allowed, one with no model is kept as text.
    pub fn parse_attribute(self, cursor: &mut Cursor, kind: AttrKind) -> Result<Attr> {
        let start = *cursor;
        let parsed = self.parse_modelled(cursor, kind);
        let is_cut_short =
            |value: &Attr| matches!(value, Attr::Symbol(_) | Attr::String(_) | Attr::Type(_)) && cursor.peek() == b':';
        if kind == AttrKind::Any && !matches!(start.peek(), b'[' | b'{') && parsed.as_ref().map_or(true, is_cut_short) {
            *cursor = start;
            skip_aliased(cursor)?;
            return Ok(Attr::from_fields(
                "Attribute.Opaque",
                &[Attr::String(Symbol::new(cursor.text_from(start.position())))],
            ));
        }
        parsed.and_then(|value| if kind.admits(&value) { Ok(value) } else { Err(start.expected(&kind.to_string())) })
    }

    /// Consumes the parameters of a declared type or attribute.
    pub fn parse_parameters(self, cursor: &mut Cursor, declaration: Declaration) -> Result<Vec<Attr>> {
        let (defs, start) = (declaration.parameters(), *cursor);
        let Some(format) = Format::of_declaration(declaration) else {
            let mut kinds = defs.iter().map(|def| def.kind);
            let parse_next = |cursor: &mut Cursor| self.parse_attribute(cursor, kinds.next().unwrap_or(AttrKind::Any));
            return if cursor.eat(b'<') { parse_list(cursor, b'>', parse_next) } else { Ok(Vec::new()) };
        };
        let (mut values, mut elements): (Vec<_>, Vec<_>) =
            (defs.iter().map(|def| def.default.clone()).collect(), format.elements.iter().rev().collect());
        while let Some(element) = elements.pop() {
            match element {
                Element::Literal(text) if !eat_literal(cursor, text) => {
                    return Err(cursor.expected(&format!("`{text}`")));
                }
                Element::Attribute(index) => values[*index] = Some(self.parse_attribute(cursor, defs[*index].kind)?),
                Element::Optional(group, _) if matches!(&group[0], Element::Literal(text) if eat_literal(&mut { *cursor }, text)) => {
                    elements.extend(group.iter().rev())
                }
                _ => {}
            }
        }
        values
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| start.error(format!("`{}` lacks a parameter", declaration.name())))
    }
}

/// Formats the symbol `name` with its `@`.
pub fn format_symbol(name: &str) -> String {
    let is_bare = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && !name.contains('-');
    if is_bare || name.starts_with('"') { format!("@{name}") } else { format!("@\"{name}\"") }
}

fn format_record(name: Symbol, fields: &[Attr], registry: &Registry) -> Result<String, String> {
    let unsupported = || format!("MLIR has no attribute like this `{name}`");
    let format_entry = |entry: &Attr| match entry.children() {
        [key @ Attr::String(_), value] => Ok(format!("{key} = {}", format_attribute(value, AttrKind::Any, registry)?)),
        _ => Err(unsupported()),
    };
    Ok(match (name.as_str(), fields) {
        ("Dense", [Attr::Type(ty), elements]) => {
            format!("{} : {}", format_elements(*ty, elements.children())?, format_type(*ty, registry)?)
        }
        ("Dictionary", [entries]) => {
            format!("{{{}}}", commas(entries.children().iter().map(format_entry).collect::<Result<Vec<_>, _>>()?))
        }
        ("AffineMap", _) => format!("affine_map<{}>", format_affine_map(fields).ok_or_else(unsupported)?),
        ("IntegerSet", _) => format!("affine_set<{}>", format_integer_set(fields).ok_or_else(unsupported)?),
        ("Attribute.Typed", [value, Attr::Type(ty)]) => {
            format!("{} : {}", format_scalar(value, *ty), format_type(*ty, registry)?)
        }
        ("Attribute.Unit", []) => "unit".into(),
        ("Attribute.Opaque", [Attr::String(text)]) => text.to_string(),
        _ => {
            let declaration = registry.find_attribute_declaration(name.as_str()).ok_or_else(unsupported)?;
            format!("#{name}{}", format_parameters(declaration, fields, registry)?)
        }
    })
}

/// Formats an attribute of `kind`. A number or a word is bare.
pub fn format_attribute(value: &Attr, kind: AttrKind, registry: &Registry) -> Result<String, String> {
    Ok(match value {
        Attr::Type(ty) => format_type(*ty, registry)?,
        Attr::Float(_) => format_scalar(value, Type::float(FloatKind::F64)),
        Attr::Word(text) | Attr::String(text) if matches!(kind, AttrKind::Word(_)) => text.to_string(),
        Attr::Word(text) => quote_string(text.as_str()),
        Attr::Symbol(name) => format_symbol(name.as_str()),
        Attr::Array(items) => {
            let items = items.values().iter().map(|item| format_attribute(item, AttrKind::Any, registry));
            format!("[{}]", commas(items.collect::<Result<Vec<_>, _>>()?))
        }
        Attr::Record(name, fields) => format_record(*name, fields.values(), registry)?,
        _ => value.to_string(),
    })
}

/// Formats the parameters of a declared type or attribute.
pub fn format_parameters(declaration: Declaration, values: &[Attr], registry: &Registry) -> Result<String, String> {
    let defs = declaration.parameters();
    let format_parameter =
        |index: usize| format_attribute(values.get(index).ok_or("a parameter is missing")?, defs[index].kind, registry);
    let Some(format) = Format::of_declaration(declaration) else {
        let texts =
            (0..declaration.strip_defaults(values).len()).map(format_parameter).collect::<Result<Vec<_>, _>>()?;
        return Ok(if texts.is_empty() { String::new() } else { format!("<{}>", commas(texts)) });
    };
    let (mut out, mut elements) = (String::new(), Vec::from_iter(format.elements.iter().rev()));
    let mut text = SpacedText::new(&mut out);
    while let Some(element) = elements.pop() {
        match element {
            Element::Literal(literal) => text.push_literal(literal),
            Element::Attribute(index) => text.begin_item().push_str(&format_parameter(*index)?),
            Element::Optional(group, anchor) if matches!(group[*anchor], Element::Attribute(index) if defs[index].default.as_ref() != values.get(index)) => {
                elements.extend(group.iter().rev())
            }
            _ => {}
        }
    }
    Ok(out)
}
