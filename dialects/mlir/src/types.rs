//! Parsing and formatting MLIR's types.

use lanefold_ir::text::commas;
use lanefold_ir::{
    Attr, Cursor, Declaration, ElementCount, FloatKind, MAX_NESTING, Registry, Result, Symbol, Syntax, Type,
    TypeClasses, TypeKind, Types,
};

use crate::attribute::{AttributeParser, format_parameters};
use crate::syntax::{parse_function_type_texts, parse_type_text};

const POINTER: &str = "!llvm.ptr";
/// The integer types that have a sign, each with the letter before its `i`.
const SIGNED_TYPES: [(&str, &str); 2] = [("signed_int", "s"), ("unsigned_int", "u")];

fn parse_element_type(text: &str) -> Option<Type> {
    Type::from_word(text).filter(|ty| {
        ty.is(TypeClasses::INT | TypeClasses::FLOAT)
            && ty.to_string() == text
            && *ty.kind() != TypeKind::Float(FloatKind::PpcF128)
    })
}

fn parse_vector_type(text: &str) -> Option<Type> {
    let (count, lane) = text.strip_prefix("vector<")?.strip_suffix('>')?.split_once('x')?;
    let scalable_count = count.trim().strip_prefix('[').and_then(|count| count.strip_suffix(']'));
    let lanes =
        ElementCount { min: scalable_count.unwrap_or(count).trim().parse().ok()?, scalable: scalable_count.is_some() };
    Type::checked_vector(lanes, parse_element_type(lane.trim())?).ok()
}

/// Splits `2x?xf32` into its dimensions and the text after them.
fn split_shape(mut text: &str) -> (Vec<i64>, &str) {
    let mut shape = Vec::new();
    while let Some((size, rest)) = text.split_once('x')
        && let Some(size) = if size.trim() == "?" {
            Some(Declaration::DYNAMIC_SIZE)
        } else {
            size.trim().parse().ok().filter(|&size| size >= 0)
        }
    {
        shape.push(size);
        text = rest;
    }
    (shape, text)
}

impl AttributeParser<'_> {
    /// Resolves `text` to a type. It is foreign if lanefold has no model of it, or if it may depend on an alias.
    pub fn resolve_type(self, text: &str) -> Type {
        let modelled = match text {
            POINTER => Some(Type::ptr(0)),
            "index" => Some(Type::new(&TypeKind::Index)),
            _ => parse_element_type(text).or_else(|| parse_vector_type(text)),
        };
        let parse = || {
            (self.depth < MAX_NESTING)
                .then(|| AttributeParser { depth: self.depth + 1, ..self }.parse_parameterized_type(text))?
        };
        modelled.or_else(parse).unwrap_or_else(|| Type::new(&TypeKind::Foreign(Symbol::new(text))))
    }

    /// Consumes a type.
    pub fn parse_type(self, cursor: &mut Cursor) -> Result<Type> {
        parse_type_text(cursor).map(|text| self.resolve_type(text))
    }

    /// Consumes types with commas between them, up to `close`.
    pub fn parse_type_list(self, cursor: &mut Cursor, close: u8) -> Result<Types> {
        let mut types = Types::new();
        while cursor.next_item(close, types.is_empty())? {
            types.push(self.parse_type(cursor)?);
        }
        Ok(types)
    }

    /// Consumes `(types) -> types`.
    pub fn parse_function_type(self, cursor: &mut Cursor) -> Result<[Types; 2]> {
        let mut types = [Types::new(), Types::new()];
        parse_function_type_texts(cursor, &mut |side, text| types[side].push(self.resolve_type(text))).map(|()| types)
    }

    /// Consumes a type within one of the `llvm` dialect, where it needs no prefix.
    fn parse_llvm_type(self, cursor: &mut Cursor) -> Option<Type> {
        let (text, inner) = (parse_type_text(cursor).ok()?, AttributeParser { depth: self.depth + 1, ..self });
        let mut contents = Cursor::over(text.strip_prefix("!llvm.").unwrap_or(text), Syntax::Mlir);
        let kind = match contents.word() {
            _ if self.depth >= MAX_NESTING => return None,
            "ptr" => TypeKind::Ptr(0),
            "array" if contents.eat(b'<') => {
                let length = contents.number("").ok().filter(|_| contents.eat(b'x'))?;
                TypeKind::Array(length, inner.parse_llvm_type(&mut contents).filter(|_| contents.eat(b'>'))?)
            }
            "struct" if contents.eat(b'<') => {
                let (packed, mut fields) = (contents.eat_word("packed"), Vec::new());
                contents.expect(b'(').ok()?;
                while contents.next_item(b')', fields.is_empty()).ok()? {
                    fields.push(inner.parse_llvm_type(&mut contents)?);
                }
                contents.eat(b'>').then(|| TypeKind::Struct { fields: fields.into(), packed })?
            }
            _ => return parse_element_type(text).or_else(|| parse_vector_type(text)),
        };
        contents.is_done().then(|| Type::new(&kind))
    }

    fn parse_parameterized_type(self, text: &str) -> Option<Type> {
        let mut cursor = Cursor::over(text, Syntax::Mlir);
        if text.starts_with("!llvm.")
            && let Some(ty) = self.parse_llvm_type(&mut { cursor })
        {
            return Some(ty);
        }
        if cursor.eat(b'!') {
            let declaration =
                self.registry.find_type_declaration(Some(cursor.word()).filter(|name| name.contains('.'))?)?;
            let parameters = self.parse_parameters(&mut cursor, declaration).ok().filter(|_| cursor.is_done())?;
            return declaration.instantiate(&parameters).ok();
        }
        let (name, parameters) = match cursor.word() {
            "" => {
                ("function", self.parse_function_type(&mut cursor).ok()?.map(|types| Attr::from_types(&types)).into())
            }
            name @ ("tuple" | "complex") => {
                let types = cursor.expect(b'<').and_then(|()| self.parse_type_list(&mut cursor, b'>')).ok()?;
                (
                    name,
                    if name == "tuple" {
                        vec![Attr::from_types(&types)]
                    } else {
                        types.into_iter().map(Attr::Type).collect()
                    },
                )
            }
            name @ ("tensor" | "memref" | "vector") => {
                self.parse_shaped_type(name, cursor.rest().strip_prefix('<')?.strip_suffix('>')?)?
            }
            word => {
                let (sign, width) = word.split_once('i')?;
                let name = SIGNED_TYPES.iter().find(|entry| entry.1 == sign)?.0;
                (name, vec![Attr::Int(width.parse::<u16>().ok()?.into())])
            }
        };
        let may_be_alias = |attr: &Attr| match attr {
            Attr::Type(ty) => matches!(ty.kind(), TypeKind::Foreign(text) if text.as_str().contains(['!', '#'])),
            Attr::String(suffix) => suffix.as_str().contains('#'),
            _ => false,
        };
        let is_resolved = !parameters.iter().any(|attr| may_be_alias(attr) || attr.children().iter().any(may_be_alias));
        Declaration::find_built_in_type(name).filter(|_| is_resolved)?.instantiate(&parameters).ok()
    }

    fn parse_shaped_type<'n>(self, name: &'n str, contents: &str) -> Option<(&'n str, Vec<Attr>)> {
        let (name, mut parameters, rest) = match (
            name,
            contents.trim_start().strip_prefix('*').and_then(|rest| rest.trim_start().strip_prefix('x')),
        ) {
            ("tensor", Some(rest)) => ("unranked_tensor", Vec::new(), rest),
            ("memref", Some(rest)) => ("unranked_memref", Vec::new(), rest),
            _ => {
                let (shape, rest) = split_shape(contents);
                (name, vec![Attr::Ints(shape.into())], rest)
            }
        };
        let mut cursor = Cursor::over(rest, Syntax::Mlir);
        parameters.push(Attr::Type(self.parse_type(&mut cursor).ok()?));
        if !cursor.is_done() {
            parameters.push(Attr::String(Symbol::new(cursor.rest().strip_prefix(',')?.trim())));
        }
        Some((name, parameters))
    }
}

fn format_types(types: impl IntoIterator<Item = Type>, registry: &Registry) -> Result<String, String> {
    types.into_iter().map(|ty| format_type(ty, registry)).collect::<Result<Vec<_>, _>>().map(commas)
}

/// Whether the result types `types` need parentheses after `->`.
pub fn needs_parentheses(mut types: impl ExactSizeIterator<Item = Type>) -> bool {
    let is_function = |ty: Type| match ty.kind() {
        TypeKind::Foreign(text) => text.as_str().starts_with('('),
        _ => ty.get_parameters().is_some_and(|entry| entry.0 == "function"),
    };
    types.len() != 1 || types.any(is_function)
}

fn format_declared_type(declaration: Declaration, parameters: &[Attr], registry: &Registry) -> Result<String, String> {
    let name = declaration.name().as_str();
    let format_list = |list: &Attr| format_types(list.children().iter().filter_map(Attr::ty), registry);
    let format_element = |element: Type, suffix: &[Attr]| {
        let suffix = if let [Attr::String(text)] = suffix { format!(", {text}") } else { String::new() };
        format_type(element, registry).map(|element| element + &suffix)
    };
    Ok(match (name, declaration.strip_defaults(parameters)) {
        _ if name.contains('.') => format!("!{name}{}", format_parameters(declaration, parameters, registry)?),
        (_, [Attr::Int(width)]) if let Some((_, sign)) = SIGNED_TYPES.iter().find(|entry| entry.0 == name) => {
            format!("{sign}i{width}")
        }
        ("tuple", [elements]) => format!("tuple<{}>", format_list(elements)?),
        ("function", [parameters, results]) => {
            let has_parentheses =
                needs_parentheses(results.children().iter().map(|result| result.ty().unwrap_or(Type::bool())));
            let (open, close) = if has_parentheses { ("(", ")") } else { ("", "") };
            format!("({}) -> {open}{}{close}", format_list(parameters)?, format_list(results)?)
        }
        (_, [Attr::Ints(shape), Attr::Type(element), suffix @ ..]) => {
            let sizes: String =
                shape.iter().map(|&size| if size < 0 { "?x".into() } else { format!("{size}x") }).collect();
            format!("{name}<{sizes}{}>", format_element(*element, suffix)?)
        }
        (_, [Attr::Type(element), suffix @ ..]) => match name.strip_prefix("unranked_") {
            Some(name) => format!("{name}<*x{}>", format_element(*element, suffix)?),
            None => format!("{name}<{}>", format_element(*element, suffix)?),
        },
        _ => return Err(format!("MLIR has no type like `{name}`")),
    })
}

/// Formats `ty` in MLIR syntax.
pub fn format_type(ty: Type, registry: &Registry) -> Result<String, String> {
    Ok(match ty.kind() {
        TypeKind::Foreign(foreign) => foreign.to_string(),
        TypeKind::Index => ty.to_string(),
        TypeKind::Declared(declaration, parameters) => {
            format_declared_type(*declaration, parameters.values(), registry)?
        }
        TypeKind::Ptr(0) => POINTER.into(),
        TypeKind::Array(length, element) => format!("!llvm.array<{length} x {}>", format_type(*element, registry)?),
        TypeKind::Struct { fields, packed } => {
            format!(
                "!llvm.struct<{}({})>",
                if *packed { "packed " } else { "" },
                format_types(fields.iter().copied(), registry)?
            )
        }
        TypeKind::Vector(ElementCount { min, scalable: false }, lane) => {
            format!("vector<{min}x{}>", format_type(*lane, registry)?)
        }
        TypeKind::Vector(ElementCount { min, .. }, lane) => {
            format!("vector<[{min}]x{}>", format_type(*lane, registry)?)
        }
        _ => parse_element_type(&ty.to_string()).ok_or_else(|| format!("MLIR has no type like `{ty}`"))?.to_string(),
    })
}
