//! The LLVM spellings that op definitions declare.
//!
//! A spelling is an instruction's keyword, or a call template such as `@llvm.abs.{r}(_, i1 $min_poison)`. In the name,
//! `{r}` is the mangled result type, `{r0}` that of its first field and `{1}` that of an operand. Among the arguments,
//! `_` is the next operand, `_ align lane` one that carries the alignment, and `i32 $name` an attribute or flag.
//! Unlisted operands are appended.

use std::fmt::Write;
use std::sync::OnceLock;

use hashbrown::HashMap;
use lanefold_ir::{AttrKind, Flags, Layout, OpDef, Opcode, Registry, Type, TypeClasses, TypeKind};
use smallvec::SmallVec;

/// The alignment of an access that has no `align` attribute.
#[derive(Clone, Copy)]
pub enum DefaultAlign {
    One,
    Lane,
    Vector,
}

impl DefaultAlign {
    /// Returns the alignment of an access with these `operands` and `result` types, or 1 if the layout is unknown.
    pub fn of(self, layout: &Layout, operands: &[Type], result: Option<Type>) -> i64 {
        let data = result
            .map(|ty| ty.field(0).filter(|first| first.is(TypeClasses::VECTOR)).unwrap_or(ty))
            .or(operands.first().copied());
        let align = match self {
            DefaultAlign::One => None,
            DefaultAlign::Lane => data.and_then(|ty| layout.align(ty.element())),
            DefaultAlign::Vector => data.and_then(|ty| layout.align(ty)),
        };
        align.unwrap_or(1) as i64
    }
}

#[derive(Clone, Copy)]
pub enum Argument {
    Operand,
    /// A pointer whose `align` is the attribute at index `attr`. If `is_legacy`, the alignment was a separate argument
    /// before LLVM 22.
    Aligned {
        attr: usize,
        default: DefaultAlign,
        is_legacy: bool,
    },
    /// The attribute at this index, as an integer of this many bits.
    Number {
        attr: usize,
        bits: u32,
    },
    /// The attribute at this index, as a metadata string.
    Word {
        attr: usize,
    },
    Flag(Flags),
}

#[derive(Clone, Copy)]
enum Overload {
    Result,
    FirstField,
    Operand(usize),
}

/// The parsed call template of an op.
pub struct Call {
    base: String,
    overloads: Vec<Overload>,
    pub arguments: Vec<Argument>,
}

fn get_base_name(spelling: &str) -> &str {
    spelling[1..].split(['{', '(']).next().unwrap_or_default().trim_end_matches('.')
}

impl Call {
    fn parse(def: &OpDef, spelling: &str) -> Result<Call, String> {
        let (name, arguments) = spelling.split_once('(').unwrap_or((spelling, ""));
        let base = get_base_name(spelling);
        let is_identifier_char = |byte: u8| byte.is_ascii_alphanumeric() || b"_.$-".contains(&byte);
        if base.is_empty() || !base.bytes().all(is_identifier_char) {
            return Err(format!("`{base}` is not a plain function name"));
        }
        let overloads =
            name[1 + base.len()..].split('.').skip(1).map(|slot| match slot.trim().trim_matches(['{', '}']) {
                "r" if def.signature.results.len() == 1 => Ok(Overload::Result),
                "r0" if def.signature.results.len() == 1 => Ok(Overload::FirstField),
                index => {
                    (index.parse().ok().filter(|&index| index < def.signature.operands.len()).map(Overload::Operand))
                        .ok_or_else(|| format!("`{slot}` names no operand or result"))
                }
            });
        let arguments = arguments.trim_end_matches(')').split(',').filter(|text| !text.trim().is_empty());
        Ok(Call {
            base: base.into(),
            overloads: overloads.collect::<Result<_, _>>()?,
            arguments: arguments
                .map(|text| {
                    parse_argument(def, text).ok_or_else(|| format!("cannot read the argument `{}`", text.trim()))
                })
                .collect::<Result<_, _>>()?,
        })
    }

    /// Returns the mangled function name for the `operands` and `result` types.
    pub fn name(&self, operands: &[Type], result: Option<Type>) -> String {
        let mut name = self.base.clone();
        for overload in &self.overloads {
            let ty = match *overload {
                Overload::Result => result,
                Overload::FirstField => result.and_then(|ty| ty.field(0)),
                Overload::Operand(index) => operands.get(index).copied(),
            };
            name.push('.');
            ty.into_iter().for_each(|ty| mangle(ty, &mut name));
        }
        name
    }
}

fn parse_argument(def: &OpDef, text: &str) -> Option<Argument> {
    let find_attr = |name: &str, accepts_kind: fn(AttrKind) -> bool| {
        def.attr_index(name).filter(|&index| accepts_kind(def.attrs[index].kind))
    };
    Some(match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["_"] => Argument::Operand,
        ["_", "align", default, ref rest @ ..] => {
            let defaults = [("one", DefaultAlign::One), ("lane", DefaultAlign::Lane), ("vector", DefaultAlign::Vector)];
            let default = defaults.into_iter().find(|(word, _)| *word == default)?.1;
            Argument::Aligned {
                attr: find_attr("align", |kind| kind == AttrKind::Align)?,
                default,
                is_legacy: rest == ["legacy"],
            }
        }
        ["metadata", name] => {
            Argument::Word { attr: find_attr(name.strip_prefix('$')?, |kind| matches!(kind, AttrKind::Word(_)))? }
        }
        [ty, name] => {
            match find_attr(name.strip_prefix('$')?, |kind| matches!(kind, AttrKind::Int | AttrKind::Align)) {
                Some(attr) => Argument::Number {
                    attr,
                    bits: ty.strip_prefix('i')?.parse().ok().filter(|bits| (1..=64).contains(bits))?,
                },
                None => Argument::Flag(Flags::from_word(&name[1..])?),
            }
        }
        _ => return None,
    })
}

/// Checks that the LLVM spelling of `def` is a call that passes every attribute.
pub fn check_spelling(def: &OpDef) -> Result<(), String> {
    let Some(spelling) = &def.llvm else { return Ok(()) };
    if !spelling.starts_with('@') || def.signature.results.len() > 1 || def.regions > 0 {
        return Err("an op is tied to a call such as \"@name\", and then has no region and at most one result".into());
    }
    let call = Call::parse(def, spelling)?;
    let is_passed = |index| {
        call.arguments.iter().any(|argument| {
            matches!(*argument, Argument::Aligned { attr, .. } | Argument::Number { attr, .. } | Argument::Word { attr } if attr == index)
        })
    };
    match def.attrs.iter().enumerate().find(|&(index, _)| !is_passed(index)) {
        Some((_, attr)) => {
            Err(format!("the call leaves out the attribute `{0}`: add an argument `i32 ${0}`", attr.name))
        }
        None => Ok(()),
    }
}

pub fn mangle(ty: Type, name: &mut String) {
    let _ = match ty.kind() {
        TypeKind::Ptr(space) => write!(name, "p{space}"),
        TypeKind::Vector(lanes, element) => {
            let _ = write!(name, "{}v{}", if lanes.scalable { "nx" } else { "" }, lanes.min);
            return mangle(*element, name);
        }
        TypeKind::Int(_) | TypeKind::Float(_) => write!(name, "{ty}"),
        _ => write!(name, "s"),
    };
}

fn is_mangled(part: &str) -> bool {
    let has_numeric_suffix =
        |prefix| part.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()));
    ["i", "f", "bf", "ppcf", "p", "v", "nxv"].into_iter().any(has_numeric_suffix)
}

/// Strips `llvm.` and any `experimental.`, which intrinsics lose when they are stabilized.
fn strip_experimental_prefix(name: &str) -> &str {
    name.strip_prefix("llvm.").map_or(name, |rest| rest.strip_prefix("experimental.").unwrap_or(rest))
}

/// The opcodes that share one spelling: at most a scalar op and a vector op.
pub type Candidates = SmallVec<Opcode, 2>;

/// The LLVM spellings of the ops in a registry, indexed by name and by opcode.
pub struct Spellings {
    instructions: HashMap<&'static str, Candidates>,
    intrinsics: HashMap<&'static str, Candidates>,
    functions: HashMap<&'static str, Candidates>,
    calls: Vec<OnceLock<Option<Call>>>,
}

impl Spellings {
    /// Indexes the ops of `registry`.
    pub fn new(registry: &Registry) -> Spellings {
        let bound = registry.ops().iter().map(|opcode| opcode.index() + 1).max().unwrap_or(0);
        let calls = std::iter::repeat_with(OnceLock::new).take(bound).collect();
        let mut spellings = Spellings {
            instructions: HashMap::with_capacity(64),
            intrinsics: HashMap::with_capacity(256),
            functions: HashMap::new(),
            calls,
        };
        for &opcode in registry.ops() {
            let entry = match opcode.def().llvm.as_deref() {
                None => continue,
                Some(call) if call.starts_with("@llvm.") => {
                    spellings.intrinsics.entry(strip_experimental_prefix(get_base_name(call)))
                }
                Some(call) if call.starts_with('@') => spellings.functions.entry(get_base_name(call)),
                Some(keyword) => spellings.instructions.entry(keyword),
            };
            entry.or_default().push(opcode);
        }
        spellings
    }

    pub(crate) fn instruction(&self, keyword: &str) -> Option<&Candidates> {
        self.instructions.get(keyword)
    }

    pub(crate) fn keywords(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.instructions.keys().copied()
    }

    /// Returns the opcodes that a call to `name` may match.
    pub(crate) fn callee(&self, name: &str) -> Option<&Candidates> {
        // LLVM remangles the type suffix from the signature, so it accepts any suffix.
        let ignores_suffix = is_predicated(name);
        let (table, mut name) = if name.starts_with("llvm.") {
            (&self.intrinsics, strip_experimental_prefix(name))
        } else {
            (&self.functions, name)
        };
        loop {
            if let Some(candidates) = table.get(name) {
                return Some(candidates);
            }
            name = name.rsplit_once('.').filter(|(_, last)| ignores_suffix || is_mangled(last))?.0;
        }
    }

    /// The name of every modelled intrinsic, with the mangled types of `name`.
    pub(crate) fn list_intrinsic_suggestions(&self, name: &str) -> impl Iterator<Item = String> + '_ {
        let suffix: String =
            name.split('.').skip_while(|part| !is_mangled(part)).flat_map(|part| [".", part]).collect();
        self.intrinsics
            .values()
            .filter_map(move |ops| Some([get_base_name(ops[0].def().llvm.as_ref()?), &suffix].concat()))
    }

    /// Returns the call template of `opcode`, if it is spelled as a call.
    pub(crate) fn call(&self, opcode: Opcode) -> Option<&Call> {
        let parse = || Call::parse(opcode.def(), opcode.def().llvm.as_ref().filter(|text| text.starts_with('@'))?).ok();
        self.calls.get(opcode.index())?.get_or_init(parse).as_ref()
    }
}

/// Whether `name` is a predicated intrinsic, which must be legalized.
pub fn is_predicated(name: &str) -> bool {
    name.starts_with("llvm.")
        && ["vp.", "masked.", "vector.histogram.", "vector.compress"]
            .iter()
            .any(|start| strip_experimental_prefix(name).starts_with(start))
}
