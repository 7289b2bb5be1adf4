//! The mapping between a declared op's flags and attributes and MLIR properties.

use std::sync::OnceLock;

use hashbrown::HashMap;
use lanefold_ir::text::commas;
use lanefold_ir::{
    Attr, AttrKind, Const, Cursor, Flags, OpDef, OpDescriptor, OpTyper, Opcode, Registry, Symbol, Syntax, Type,
};
use smallvec::SmallVec;

use crate::attribute::{AttributeParser, format_attribute};
use crate::constant;
use crate::dialect::{CALL, RETURN};
use crate::format::{Element, Format};
use crate::syntax::parse_dictionary;

/// The `syntax` clause of `cf.call`.
const CALL_SYNTAX: &str = "$callee `(` $arguments `)` `:` functional-type($arguments, results)";

/// The variable part of a property template.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Placeholder {
    /// The property is a literal.
    None,
    /// `$flags`: the words of the flags, or `none`.
    Flags,
    /// `if FLAG`: a unit property that is present if the flag is set.
    Presence(Flags),
    /// `if $name`: the same for the Boolean attribute at this index.
    Unit(usize),
    /// `$name`: the attribute at this index.
    Attr(usize),
    /// `$#name`: the ordinal of the enum attribute at this index.
    Number(usize),
    /// `$constant`: the value of a constant op.
    Constant,
}

#[derive(Clone, Debug)]
struct Property {
    key: String,
    prefix: String,
    placeholder: Placeholder,
    suffix: String,
    /// Whether it is in the attribute dictionary `{..}` rather than in the properties `<{..}>`.
    is_attribute: bool,
    /// Whether it is written even with its default value.
    is_required: bool,
}

/// The MLIR form of one declared op.
#[derive(Clone, Debug)]
pub struct Spelling {
    pub name: String,
    properties: Vec<Property>,
    /// Its custom form, if it has one.
    pub format: Option<Format>,
    /// The op that `cf.yield` stands for in each region.
    pub terminators: Vec<Terminator>,
    /// Whether MLIR has registered the op. It then supplies the defaults of properties, and other attributes are discardable.
    pub is_mirror: bool,
}

/// The op that leaves a region.
#[derive(Clone, Debug)]
pub struct Terminator {
    /// It is empty if MLIR has no such op.
    pub name: String,
    /// Whether its custom form has the first operand in parentheses.
    pub has_condition: bool,
}

/// Returns the name in MLIR of an op whose `mlir` clause is `text`.
fn get_mlir_name<'a>(def: &'a OpDef, text: &'a str) -> &'a str {
    Some(Cursor::over(text, Syntax::Mlir).word()).filter(|name| !name.is_empty()).unwrap_or(&def.name)
}

fn list_terminators(def: &OpDef, op_name: &str) -> Vec<Terminator> {
    let parse = |text: Option<&str>| match text {
        Some(text) => Terminator { name: text.trim_end_matches("(_)").into(), has_condition: text.ends_with("(_)") },
        None => Terminator { name: format!("{}.yield", op_name.split('.').next().unwrap_or("")), has_condition: false },
    };
    def.region_defs.iter().map(|region| parse(region.terminator.as_deref())).collect()
}

/// A key of a dictionary, the text of its value, and whether it is in the attribute dictionary.
pub type Entry<'a> = (&'a str, &'a str, bool);

/// What the text of an op has said about its flags and attributes.
pub struct Properties {
    pub flags: Flags,
    pub attrs: Vec<Option<Attr>>,
    pub constant: Option<Const>,
    /// Whether its properties were in the attribute dictionary instead.
    pub is_in_attribute_dict: bool,
    /// The entries of its attribute dictionary that its declaration lacks.
    pub discardable: Vec<String>,
}

impl Properties {
    pub fn new(def: &OpDef) -> Properties {
        Properties {
            flags: Flags::empty(),
            attrs: vec![None; def.attrs.len()],
            constant: None,
            is_in_attribute_dict: false,
            discardable: Vec::new(),
        }
    }

    pub fn create_descriptor(&self, opcode: Opcode) -> Result<OpDescriptor, String> {
        Ok(OpDescriptor { opcode, flags: self.flags, attrs: opcode.def().complete_attrs(self.attrs.iter().cloned())? })
    }
}

fn parse_property(def: &OpDef, key: &str, template: &str, is_attribute: bool) -> Result<Property, String> {
    let is_required = template.starts_with("required ");
    let template = template.trim_start_matches("required ").replace('\'', "\"");
    let (prefix, rest) = template.split_once('$').unwrap_or((&template, ""));
    let length = rest.find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '#')).unwrap_or(rest.len());
    let find_attr = |name: &str| def.attr_index(name).ok_or_else(|| format!("the op has no attribute `{name}`"));
    let placeholder = match (prefix.strip_prefix("if "), &rest[..length]) {
        (Some(""), name) => Placeholder::Unit(find_attr(name)?),
        (Some(flag), _) => {
            let flags = Flags::from_word(flag.trim()).filter(|&flags| def.flags.contains(flags));
            Placeholder::Presence(flags.ok_or_else(|| format!("the op has no flag `{flag}`"))?)
        }
        (_, "") if rest.is_empty() => Placeholder::None,
        (_, "flags") => Placeholder::Flags,
        (_, "constant")
            if def.signature.operands.is_empty() && def.signature.results.len() == 1 && def.attrs.is_empty() =>
        {
            Placeholder::Constant
        }
        (_, "constant") => return Err("an op with `$constant` has one result, and no operand or attribute".into()),
        (_, name) => match name.strip_prefix('#').map(find_attr).transpose()? {
            Some(index) if matches!(def.attrs[index].kind, AttrKind::Word(_)) => Placeholder::Number(index),
            Some(_) => return Err(format!("`${name}` needs an attribute that is a list of words")),
            None => Placeholder::Attr(find_attr(name)?),
        },
    };
    Ok(Property {
        key: key.into(),
        prefix: prefix.into(),
        placeholder,
        suffix: rest[length..].into(),
        is_attribute,
        is_required,
    })
}

fn strip_whitespace(text: &str) -> String {
    if text.contains('"') { text.into() } else { text.split_whitespace().collect() }
}

impl Spelling {
    fn of(def: &OpDef, text: &str, syntax: Option<&str>) -> Result<Spelling, String> {
        let (name, is_mirror, mut properties) =
            (get_mlir_name(def, text), text.ends_with(OpDef::MIRROR_SUFFIX), Vec::new());
        let mut cursor = Cursor::over(text.trim_end_matches(OpDef::MIRROR_SUFFIX), Syntax::Mlir);
        cursor.word();
        while matches!(cursor.peek(), b'<' | b'{') {
            let is_attribute = cursor.peek() == b'{';
            for (key, template) in parse_dictionary(&mut cursor).map_err(|error| error.message().to_owned())? {
                properties.push(parse_property(def, key, template, is_attribute)?);
            }
        }
        if !cursor.is_done() {
            return Err("an MLIR spelling is a name, then `<{key = value, ..}>` or `{key = value, ..}`".into());
        }
        for (index, attr) in def.attrs.iter().enumerate() {
            let (prefix, suffix) = match attr.kind {
                _ if properties.iter().any(|item| {
                    [Placeholder::Attr(index), Placeholder::Number(index), Placeholder::Unit(index)]
                        .contains(&item.placeholder)
                }) =>
                {
                    continue;
                }
                _ if is_mirror && attr.name == OpDef::SEGMENT_SIZES && def.infer_segment_sizes(0).is_some() => continue,
                AttrKind::Int | AttrKind::Align => ("", " : i64"),
                AttrKind::Ints if attr.name == OpDef::SEGMENT_SIZES => ("array<i32: ", ">"),
                AttrKind::Ints => ("array<i64: ", ">"),
                AttrKind::Float => ("", " : f64"),
                AttrKind::Word(_) => ("\"", "\""),
                _ => ("", ""),
            };
            let (key, placeholder) = (attr.name.into(), Placeholder::Attr(index));
            properties.push(Property {
                key,
                prefix: prefix.into(),
                placeholder,
                suffix: suffix.into(),
                is_attribute: false,
                is_required: false,
            });
        }
        Ok(Spelling {
            name: name.into(),
            properties,
            format: syntax.map(|text| Format::parse(def, text)).transpose()?,
            terminators: list_terminators(def, name),
            is_mirror,
        })
    }

    /// The terminator of the region `index`. The last declaration may stand for several regions.
    pub fn get_terminator(&self, index: usize) -> &Terminator {
        &self.terminators[index.min(self.terminators.len() - 1)]
    }

    fn read_property(
        property: &Property,
        def: &OpDef,
        value: &str,
        result: Option<Type>,
        parser: AttributeParser,
        out: &mut Properties,
    ) -> Option<()> {
        let (stripped, [prefix, suffix]) =
            (strip_whitespace(value), [&property.prefix, &property.suffix].map(|text| strip_whitespace(text)));
        // An empty array has no colon.
        let is_empty_array = || prefix.strip_suffix(':').is_some_and(|prefix| stripped == [prefix, &suffix].concat());
        let strip_template =
            || if is_empty_array() { Some("") } else { stripped.strip_prefix(&prefix)?.strip_suffix(&suffix) };
        match property.placeholder {
            Placeholder::None => strip_template().filter(|inner| inner.is_empty()).map(|_| ())?,
            Placeholder::Presence(flag) => out.flags |= matches!(value, "" | "unit").then_some(flag)?,
            Placeholder::Unit(index) => {
                out.attrs[index] = Some(matches!(value, "" | "unit" | "false").then_some(Attr::Bool(value != "false"))?)
            }
            Placeholder::Flags => {
                out.flags |= strip_template()?
                    .split(',')
                    .filter(|&word| word != "none")
                    .map(Flags::from_word)
                    .collect::<Option<Flags>>()?
            }
            Placeholder::Constant => out.constant = Some(constant::read(value, result?, parser.registry)?),
            Placeholder::Number(index) => {
                let AttrKind::Word(words) = def.attrs[index].kind else { return None };
                out.attrs[index] = Some(Attr::Word(Symbol::new(words.get(strip_template()?.parse::<usize>().ok()?)?)));
            }
            Placeholder::Attr(index) => {
                out.attrs[index] = Some(match def.attrs[index].kind {
                    AttrKind::Ints => Attr::Ints(
                        strip_template()?.split_terminator(',').map(|item| item.parse().ok()).collect::<Option<_>>()?,
                    ),
                    AttrKind::Word(_) => Attr::Word(Symbol::new(strip_template()?)),
                    AttrKind::Any if value.is_empty() => Attr::from_fields("Attribute.Unit", &[]),
                    kind => {
                        let mut cursor = Cursor::over(value, Syntax::Mlir);
                        let mut prefix = Cursor::over(&property.prefix, Syntax::Mlir);
                        while !prefix.is_done() {
                            let start = prefix.position();
                            prefix.advance(prefix.next_span().range().len());
                            cursor.eat_str(prefix.text_from(start)).then_some(())?;
                        }
                        let attr = parser.parse_attribute(&mut cursor, kind).ok()?;
                        // A number with no type has 64 bits.
                        let is_default_type = cursor.is_done() && matches!(&suffix[..], ":i64" | ":f64");
                        (is_default_type || strip_whitespace(cursor.rest()) == suffix).then_some(attr)?
                    }
                })
            }
        }
        Some(())
    }

    /// Matches `entries` against the property templates, and adds what they say to `out`.
    pub fn read(
        &self,
        def: &OpDef,
        entries: &[Entry],
        result: Option<Type>,
        parser: AttributeParser,
        out: &mut Properties,
    ) -> Result<(), String> {
        for &(key, value, is_attribute) in entries {
            let property = self.properties.iter().find(|property| property.key == key);
            if property.is_none() && is_attribute && self.is_mirror {
                let is_word = Cursor::over(key, Syntax::Mlir).word() == key && !key.contains('-');
                let (quote, separator) = (if is_word { "" } else { "\"" }, if value.is_empty() { "" } else { " = " });
                out.discardable.push([quote, key, quote, separator, value].concat());
                continue;
            }
            let property = property.ok_or_else(|| format!("`{}` declares no attribute `{key}`", def.name))?;
            out.is_in_attribute_dict |= is_attribute && !property.is_attribute;
            Self::read_property(property, def, value, result, parser, out).ok_or_else(|| {
                let expected = match property.placeholder {
                    Placeholder::Attr(index) => {
                        format!("{}, spelled `{}..{}`", def.attrs[index].kind, property.prefix, property.suffix)
                    }
                    _ => "as its `mlir` clause spells it".into(),
                };
                format!("`{}` needs its `{key}` to be {expected}, but it is `{value}`", def.name)
            })?;
        }
        Ok(())
    }

    /// Returns the key of a property that the generic form must have, and that `entries` lacks.
    pub fn find_missing_key(&self, entries: &[Entry]) -> Option<&str> {
        let is_required =
            |property: &&Property| matches!(property.placeholder, Placeholder::None | Placeholder::Constant);
        self.properties
            .iter()
            .filter(is_required)
            .map(|property| &property.key[..])
            .find(|&key| entries.iter().all(|entry| entry.0 != key))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.properties.iter().any(|property| property.key == key)
    }

    /// Formats one entry of a dictionary. Returns `None` for a unit property that is absent.
    fn format_entry(
        &self,
        property: &Property,
        descriptor: OpDescriptor,
        constant: Option<Const>,
        registry: &Registry,
    ) -> Result<Option<String>, String> {
        let (Property { key, prefix, placeholder, suffix, .. }, values) = (property, descriptor.attrs.values());
        let inner = match *placeholder {
            Placeholder::Presence(flag) => return Ok(descriptor.flags.contains(flag).then(|| key.clone())),
            Placeholder::Unit(index) => return Ok((values[index] == Attr::Bool(true)).then(|| key.clone())),
            Placeholder::Attr(index) | Placeholder::Number(index)
                if self.is_mirror
                    && !property.is_required
                    && descriptor.opcode.def().attrs[index].default.as_ref() == Some(&values[index]) =>
            {
                return Ok(None);
            }
            Placeholder::Flags if self.is_mirror && descriptor.flags.is_empty() => return Ok(None),
            Placeholder::None if prefix.is_empty() => return Ok(Some(key.clone())),
            Placeholder::None => String::new(),
            Placeholder::Flags => {
                let others = self.properties.iter().filter_map(|item| {
                    if let Placeholder::Presence(flag) = item.placeholder { Some(flag) } else { None }
                });
                Some(commas((descriptor.flags - others.collect()).words()))
                    .filter(|item| !item.is_empty())
                    .unwrap_or("none".into())
            }
            Placeholder::Constant => constant::format_attribute(
                constant.ok_or("a rule builds a constant as a literal, not as this op")?,
                registry,
            )?,
            Placeholder::Number(index) => {
                let words =
                    if let AttrKind::Word(words) = descriptor.opcode.def().attrs[index].kind { words } else { &[] };
                words.iter().take_while(|&&word| word != values[index].word()).count().to_string()
            }
            Placeholder::Attr(index) => match &values[index] {
                Attr::Ints(items) if items.is_empty() => {
                    return Ok(Some(format!("{key} = {}{suffix}", prefix.trim_end_matches([':', ' ']))));
                }
                Attr::Ints(items) => commas(items),
                value => format_attribute(value, descriptor.opcode.def().attrs[index].kind, registry)?,
            },
        };
        Ok(Some(format!("{key} = {prefix}{inner}{suffix}")))
    }

    /// Formats the properties and the attribute dictionary, each with a leading space. If `is_in_attribute_dict`, all
    /// entries go in the latter. `extra_entries` has further text for each.
    pub fn write(
        &self,
        descriptor: OpDescriptor,
        constant: Option<Const>,
        (is_in_attribute_dict, extra_entries): (bool, [Option<String>; 2]),
        registry: &Registry,
    ) -> Result<[String; 2], String> {
        let mut dictionaries = extra_entries.map(Vec::from_iter);
        for property in &self.properties {
            dictionaries[usize::from(property.is_attribute || is_in_attribute_dict)]
                .extend(self.format_entry(property, descriptor, constant, registry)?);
        }
        let format_dictionary = |entries: &[String], open, close| {
            if entries.is_empty() { String::new() } else { format!(" {open}{}{close}", commas(entries)) }
        };
        Ok([format_dictionary(&dictionaries[0], "<{", "}>"), format_dictionary(&dictionaries[1], "{", "}")])
    }

    /// Returns the entries of `attr-dict`: those that `format` leaves out, unless they have their defaults.
    pub fn list_remaining_entries(
        &self,
        format: &Format,
        descriptor: OpDescriptor,
        registry: &Registry,
    ) -> Result<Vec<String>, String> {
        let (elements, def) = (format.flatten(), descriptor.opcode.def());
        let is_covered = |variable| elements.iter().any(|element| element.covers(&variable));
        let is_remaining = |property: &&Property| match property.placeholder {
            Placeholder::Attr(index) | Placeholder::Number(index) | Placeholder::Unit(index) => {
                !is_covered(Element::Attribute(index))
                    && def.attrs[index].name != OpDef::SEGMENT_SIZES
                    && def.attrs[index].default.as_ref() != descriptor.attrs.values().get(index)
            }
            Placeholder::Flags | Placeholder::Presence(_) => {
                !is_covered(Element::Flags) && !descriptor.flags.is_empty()
            }
            Placeholder::None | Placeholder::Constant => false,
        };
        self.properties
            .iter()
            .filter(is_remaining)
            .filter_map(|property| self.format_entry(property, descriptor, None, registry).transpose())
            .collect()
    }
}

/// Checks the `mlir` and `syntax` clauses of a declared op.
pub fn check_spelling(def: &OpDef) -> Result<(), String> {
    Spelling::of(def, def.mlir.as_deref().unwrap_or(""), def.syntax.as_deref()).map(|_| ())
}

/// The declared ops of a registry, indexed by MLIR name and by opcode.
pub struct Spellings<'a> {
    pub(crate) typer: &'a dyn OpTyper,
    pub(crate) registry: &'a Registry,
    /// A run meets few of the ops, so each spelling is parsed on first use.
    by_opcode: HashMap<Opcode, OnceLock<Option<Spelling>>>,
    by_name: HashMap<&'static str, SmallVec<Opcode, 2>>,
    /// The ops that return from a function or leave a declared region, each with whether it has a condition.
    exits: HashMap<String, bool>,
    /// The ops that yield constants.
    constants: Vec<Opcode>,
}

/// Returns the `mlir` clause and the `syntax` clause of `opcode`, if MLIR can spell it.
fn get_clauses(opcode: Opcode) -> Option<(&'static str, Option<&'static str>)> {
    let declared = || Some((opcode.def().mlir.as_deref()?, opcode.def().syntax.as_deref()));
    if opcode == lanefold_builtin::ops().call { Some((CALL, Some(CALL_SYNTAX))) } else { declared() }
}

impl<'a> Spellings<'a> {
    /// Indexes the registry of `typer`.
    pub fn new(typer: &'a dyn OpTyper) -> Self {
        let registry = typer.get_registry();
        let returns = registry.function_ops().iter().map(|names| names[1].as_str()).chain([RETURN]);
        let exits = returns.map(|name| (name.to_owned(), false)).collect();
        let mut spellings = Spellings {
            typer,
            registry,
            by_opcode: HashMap::new(),
            by_name: HashMap::new(),
            exits,
            constants: Vec::new(),
        };
        let (calls, declared): (Vec<_>, Vec<_>) =
            registry.ops().iter().partition(|&&opcode| opcode == lanefold_builtin::ops().call);
        for &opcode in declared.into_iter().chain(calls) {
            let Some((text, _)) = get_clauses(opcode) else { continue };
            let name = get_mlir_name(opcode.def(), text);
            spellings.constants.extend(text.contains("$constant").then_some(opcode));
            spellings
                .exits
                .extend(list_terminators(opcode.def(), name).into_iter().map(|it| (it.name, it.has_condition)));
            spellings.by_name.entry(name).or_default().push(opcode);
            spellings.by_opcode.insert(opcode, OnceLock::new());
        }
        spellings
    }

    pub(crate) fn of(&self, opcode: Opcode) -> Option<&Spelling> {
        let parse = || get_clauses(opcode).and_then(|(text, syntax)| Spelling::of(opcode.def(), text, syntax).ok());
        self.by_opcode.get(&opcode)?.get_or_init(parse).as_ref()
    }

    /// The declared ops that have the MLIR name `name`.
    pub(crate) fn find(&self, name: &str) -> impl Iterator<Item = (Opcode, &Spelling)> {
        self.by_name.get(name).into_iter().flatten().filter_map(|&opcode| Some((opcode, self.of(opcode)?)))
    }

    /// Adds the dialect that MLIR leaves out of the names of `func` and `builtin` ops.
    pub(crate) fn qualify_name<'n>(&self, name: &'n str) -> &'n str {
        let find = |dialect| self.by_name.get_key_value(&[dialect, name].concat()[..]).map(|entry| *entry.0);
        if name.contains('.') { name } else { ["func.", "builtin."].into_iter().find_map(find).unwrap_or(name) }
    }

    /// The names of the ops that have a custom form.
    pub(crate) fn list_custom_names(&self) -> impl Iterator<Item = &str> {
        let has_syntax = |&opcode: &Opcode| get_clauses(opcode).is_some_and(|clauses| clauses.1.is_some());
        self.by_name.iter().filter(move |(_, opcodes)| opcodes.iter().any(has_syntax)).map(|(&name, _)| name)
    }

    /// If the op `name` returns from a function or leaves a declared region, returns whether it has a condition.
    pub(crate) fn find_exit(&self, name: &str) -> Option<bool> {
        self.exits.get(name).copied()
    }

    /// The first declared op that can yield a constant of type `ty`.
    pub(crate) fn for_constant(&self, ty: Type) -> Option<Opcode> {
        self.constants.iter().copied().find(|opcode| opcode.def().signature.check(&[], &[ty]).is_ok())
    }
}
