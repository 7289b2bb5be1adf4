//! The `syntax` clause: one list of elements that gives both the parser and the printer of a custom form.

use lanefold_ir::signature::Element as TypeElement;
use lanefold_ir::{
    Arity, AttrKind, Cursor, Declaration, Diagnostic, Flags, OpDef, OperandGroup, Result, Syntax, Traits, closest,
};

/// The values whose types a directive stands for.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Subject {
    /// The operand group at this index.
    Group(usize),
    Operands,
    Results,
    /// One type that all results have.
    Result,
}

/// How an affine map and its operands are spelled.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum AffineStyle {
    /// `#map(%dimension)[%symbol]`.
    Application,
    /// A number, an operand, or an application after this keyword.
    Bound(&'static str),
    /// `%dimension + 1, symbol(%symbol)`.
    Indices,
}

/// A directive for one of the irregular forms of MLIR. Each index refers to the op's definition.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Directive {
    /// No text: the flag is set if its optional group is present.
    FlagPresence(Flags),
    /// The same for a Boolean attribute.
    AttributePresence(usize),
    /// Numbers and operands, with a placeholder in the attribute for each operand.
    Mixed {
        attr: usize,
        group: usize,
        placeholder: i64,
    },
    /// The names of all entry arguments of a region.
    Arguments(usize),
    Affine {
        style: AffineStyle,
        attr: usize,
        group: usize,
    },
    /// An affine map with no keyword around it.
    BareMap(usize),
    /// A string attribute, as `@name`.
    SymbolName(usize),
    /// `uninitialized`, or dense elements whose shape is that of the type attribute `ty`.
    Initializer {
        attr: usize,
        ty: usize,
    },
    /// `case NUMBER REGION` for each region of a list.
    Cases {
        attr: usize,
        region: usize,
    },
    /// `default: SUCCESSOR, NUMBER: SUCCESSOR, ..`.
    Destinations(usize),
    /// A region that yields the results of its last op, unless it has a terminator.
    Forwarding(usize),
}

/// Each index refers to the op's definition.
#[derive(Clone, PartialEq, Debug)]
pub enum Element {
    Literal(String),
    /// One operand group, or all operands.
    Operands(Subject),
    Attribute(usize),
    Flags,
    Constant,
    Region(usize),
    Successor(usize),
    Types(Subject),
    FunctionalType([Subject; 2]),
    /// One type for all operands and results, or else their functional type.
    SharedType,
    /// The result types, in optional parentheses.
    ResultList,
    AttributeDictionary {
        /// Whether `attributes` precedes it.
        has_keyword: bool,
    },
    Directive(Directive),
    /// The name of the next entry argument of a region.
    Argument(usize),
    /// `%argument = %operand` for each operand of a group.
    Assignments {
        region: usize,
        group: usize,
    },
    /// Elements that are present if the one at the index is.
    Optional(Vec<Element>, usize),
}

impl Element {
    /// Whether this element spells `variable`.
    pub fn covers(&self, variable: &Element) -> bool {
        use Directive::*;
        match (self, variable) {
            (Element::Operands(Subject::Operands), Element::Operands(_)) => true,
            (
                Element::Assignments { group, .. } | Element::Directive(Mixed { group, .. } | Affine { group, .. }),
                Element::Operands(subject),
            ) => *subject == Subject::Group(*group),
            (
                Element::Directive(
                    AttributePresence(attr)
                    | Mixed { attr, .. }
                    | Affine { attr, .. }
                    | BareMap(attr)
                    | SymbolName(attr)
                    | Initializer { attr, .. }
                    | Cases { attr, .. }
                    | Destinations(attr),
                ),
                Element::Attribute(index),
            ) => attr == index,
            (Element::Directive(Cases { region, .. } | Forwarding(region)), Element::Region(index)) => region == index,
            (Element::Directive(Destinations(_)), Element::Successor(_)) => true,
            (Element::Directive(FlagPresence(_)), Element::Flags) => true,
            _ => self == variable,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Format {
    pub elements: Vec<Element>,
    /// Whether a `{` where the attribute dictionary may stand can also start a region.
    pub is_dictionary_ambiguous: bool,
}

const DIRECTIVES: &[&str] = &[
    "type",
    "functional-type",
    "shared-type",
    "result-list",
    "attr-dict",
    "attr-dict-with-keyword",
    "operands",
    "argument",
    "arguments",
    "assignments",
    "present",
    "mixed",
    "mixed-i32",
    "affine-application",
    "affine-indices",
    "lower-bound",
    "upper-bound",
    "bare-map",
    "symbol-name",
    "initializer",
    "cases",
    "destinations",
    "forwarding",
];

struct FormatParser<'a> {
    cursor: Cursor<'a>,
    def: &'a OpDef,
    groups: Vec<OperandGroup>,
}

impl FormatParser<'_> {
    fn list_variables(&self) -> impl Iterator<Item = (&str, Element)> {
        let operands =
            self.groups.iter().enumerate().map(|(index, group)| (group.name, Element::Operands(Subject::Group(index))));
        let attrs = self.def.attrs.iter().enumerate().map(|(index, attr)| (attr.name, Element::Attribute(index)));
        let regions =
            self.def.region_defs.iter().enumerate().map(|(index, region)| (region.name, Element::Region(index)));
        let successors =
            self.def.successor_names.iter().enumerate().map(|(index, &name)| (name, Element::Successor(index)));
        let flags = (!self.def.flags.is_empty()).then_some(("flags", Element::Flags));
        let constant =
            self.def.mlir.as_ref().filter(|text| text.contains("$constant")).map(|_| ("constant", Element::Constant));
        operands
            .chain(attrs.filter(|entry| entry.0 != OpDef::SEGMENT_SIZES))
            .chain(regions)
            .chain(successors)
            .chain(flags)
            .chain(constant)
    }

    fn parse_variable(&mut self) -> Result<Element> {
        let name =
            self.cursor.peek_word().strip_prefix('$').ok_or_else(|| self.cursor.expected("a variable such as `$a`"))?;
        self.cursor.word();
        self.list_variables().find(|entry| entry.0 == name).map(|entry| entry.1).ok_or_else(|| {
            let hint = closest(name, self.list_variables().map(|entry| entry.0))
                .map(|known| format!(": did you mean `${known}`?"));
            Diagnostic::new(format!(
                "there is no operand, attribute, region or successor `${name}`{}",
                hint.unwrap_or_default()
            ))
        })
    }

    fn parse_subject(&mut self) -> Result<Subject> {
        match () {
            _ if self.cursor.eat_word("operands") => Ok(Subject::Operands),
            _ if self.cursor.eat_word("results") => Ok(Subject::Results),
            _ if self.cursor.eat_word("result") => Ok(Subject::Result),
            _ if let Element::Operands(subject) = self.parse_variable()? => Ok(subject),
            _ => Err(Diagnostic::new("only an operand, `operands` or `results` has a type")),
        }
    }

    fn resolve_directive(&self, name: &str, arguments: &[Element]) -> Option<Element> {
        use Element::{Attribute, Operands, Region};
        let get_kind = |attr: usize| self.def.attrs[attr].kind;
        let is_list = |group: usize| self.groups[group].arity == Arity::Variadic;
        let is_affine = |attr| matches!(get_kind(attr), AttrKind::Record(it) if ["AffineMap", "IntegerSet"].contains(&it.name().as_str()));
        Some(Element::Directive(match (name, arguments) {
            ("argument", &[Region(region)]) => return Some(Element::Argument(region)),
            ("assignments", &[Region(region), Operands(Subject::Group(group))]) if is_list(group) => {
                return Some(Element::Assignments { region, group });
            }
            ("arguments", &[Region(region)]) => Directive::Arguments(region),
            ("forwarding", &[Region(region)]) => Directive::Forwarding(region),
            ("present", &[Attribute(attr)]) if get_kind(attr) == AttrKind::Bool => Directive::AttributePresence(attr),
            ("bare-map", &[Attribute(attr)]) if is_affine(attr) => Directive::BareMap(attr),
            ("symbol-name", &[Attribute(attr)]) if get_kind(attr) == AttrKind::String => Directive::SymbolName(attr),
            ("destinations", &[Attribute(attr)])
                if self.def.successors.is_none() && !self.def.signature.operands.is_empty() =>
            {
                Directive::Destinations(attr)
            }
            ("initializer", &[Attribute(attr), Attribute(ty)]) if get_kind(ty) == AttrKind::Type => {
                Directive::Initializer { attr, ty }
            }
            ("cases", &[Attribute(attr), Region(region)]) if self.def.region_defs[region].is_variadic => {
                Directive::Cases { attr, region }
            }
            (_, &[Attribute(attr), Operands(Subject::Group(group))]) if is_list(group) => {
                let style = match name {
                    "mixed" | "mixed-i32" if get_kind(attr) == AttrKind::Ints => {
                        let placeholder = if name == "mixed" { i64::MIN } else { i32::MIN.into() };
                        return Some(Element::Directive(Directive::Mixed { attr, group, placeholder }));
                    }
                    "affine-application" => AffineStyle::Application,
                    "affine-indices" => AffineStyle::Indices,
                    "lower-bound" => AffineStyle::Bound("max"),
                    "upper-bound" => AffineStyle::Bound("min"),
                    _ => return None,
                };
                is_affine(attr).then_some(Directive::Affine { style, attr, group })?
            }
            _ => return None,
        }))
    }

    fn parse_directive(&mut self, name: &str) -> Result<Element> {
        self.cursor.expect(b'(')?;
        let element = match name {
            "type" => Element::Types(self.parse_subject()?),
            "functional-type" => Element::FunctionalType([
                self.parse_subject()?,
                self.cursor.expect(b',').and_then(|()| self.parse_subject())?,
            ]),
            "present"
                if let Some(flag) =
                    Flags::from_word(self.cursor.peek_word()).filter(|&it| self.def.flags.contains(it)) =>
            {
                self.cursor.word();
                Element::Directive(Directive::FlagPresence(flag))
            }
            _ => {
                let mut arguments = Vec::new();
                while arguments.is_empty() || self.cursor.eat(b',') {
                    arguments.push(self.parse_variable()?);
                }
                let error = || Diagnostic::new(format!("`{name}` does not take arguments of these kinds"));
                self.resolve_directive(name, &arguments).ok_or_else(error)?
            }
        };
        self.cursor.expect(b')').map(|()| element)
    }

    fn parse_optional_group(&mut self) -> Result<Element> {
        let (mut elements, mut anchor) = (Vec::new(), None);
        self.cursor.descend()?;
        while !self.cursor.eat(b')') {
            elements.push(self.parse_element()?);
            anchor = if self.cursor.eat(b'^') { Some(elements.len() - 1) } else { anchor };
        }
        self.cursor.ascend();
        self.cursor.expect(b'?')?;
        let may_be_absent = |element: &Element| match *element {
            Element::Operands(Subject::Group(index)) => self.groups[index].arity != Arity::One,
            Element::Attribute(attr)
            | Element::Directive(Directive::AttributePresence(attr) | Directive::Initializer { attr, .. }) => {
                self.def.attrs[attr].default.is_some()
            }
            Element::Types(_)
            | Element::ResultList
            | Element::Directive(Directive::FlagPresence(_))
            | Element::Operands(_)
            | Element::Flags
            | Element::Region(_)
            | Element::Assignments { .. } => true,
            _ => false,
        };
        let anchor = anchor.filter(|&anchor| may_be_absent(&elements[anchor]));
        let anchor =
            anchor.ok_or_else(|| Diagnostic::new("an optional group needs `^` after an element that may be absent"))?;
        match elements[0] {
            Element::Literal(_) | Element::Operands(_) | Element::Region(_) => Ok(Element::Optional(elements, anchor)),
            Element::Attribute(attr) if matches!(self.def.attrs[attr].kind, AttrKind::Word(_) | AttrKind::String) => {
                Ok(Element::Optional(elements, anchor))
            }
            _ => Err(Diagnostic::new(
                "an optional group starts with a literal, an operand, a region, a word or a string",
            )),
        }
    }

    fn parse_element(&mut self) -> Result<Element> {
        let word = self.cursor.peek_word();
        match self.cursor.peek() {
            b'`' => match self.cursor.parse_raw_string()? {
                text if text.is_empty() || text.contains(char::is_whitespace) => {
                    Err(Diagnostic::new(format!("the literal `{text}` is not one token")))
                }
                text => Ok(Element::Literal(text)),
            },
            b'$' => self.parse_variable(),
            _ if self.cursor.eat(b'(') => self.parse_optional_group(),
            _ if !DIRECTIVES.contains(&word) => Err(self
                .cursor
                .expected(&format!("a literal in backticks, a variable, or one of `{}`", DIRECTIVES.join("`, `")))),
            _ => match self.cursor.word() {
                "shared-type" => Ok(Element::SharedType),
                "result-list" => Ok(Element::ResultList),
                name if name.starts_with("attr-dict") => {
                    Ok(Element::AttributeDictionary { has_keyword: name != "attr-dict" })
                }
                "operands" if !self.def.segments.is_empty() => {
                    Err(Diagnostic::new("`operands` does not say where each operand group ends"))
                }
                "operands" => Ok(Element::Operands(Subject::Operands)),
                name => self.parse_directive(name),
            },
        }
    }

    /// Checks that the text of an op determines it.
    fn check_coverage(&self, format: &Format) -> Result<(), String> {
        let elements = format.flatten();
        let has_dictionary = elements.iter().any(|element| matches!(element, Element::AttributeDictionary { .. }));
        for (name, variable) in self.list_variables() {
            match (elements.iter().filter(|element| element.covers(&variable)).count(), &variable) {
                (1, _) => {}
                (0, Element::Attribute(_) | Element::Flags) if has_dictionary => {}
                (0, _) => return Err(format!("it leaves out `${name}`")),
                _ => return Err(format!("it has `${name}` twice")),
            }
        }
        let has_result_types = elements.iter().any(|element| {
            matches!(
                element,
                Element::Types(Subject::Results | Subject::Result)
                    | Element::FunctionalType([_, Subject::Results])
                    | Element::SharedType
                    | Element::ResultList
                    | Element::Constant
            )
        });
        let signature = &self.def.signature;
        let is_inferred = |element: TypeElement| {
            let is_same = |other: TypeElement| matches!((element, other), (TypeElement::Variable(first, _), TypeElement::Variable(second, _)) if first == second);
            matches!(element, TypeElement::Exact(_))
                || signature.operands.iter().any(|operand| is_same(operand.ty.element))
        };
        let can_infer =
            signature.more_results.is_none() && signature.results.iter().all(|result| is_inferred(result.element));
        if has_result_types || can_infer || self.def.traits.contains(Traits::CONSTRAINED) {
            return Ok(());
        }
        Err("it leaves out `type(results)`, which the operands do not determine".into())
    }
}

impl Format {
    /// Parses and checks the `syntax` clause `text` of `def`.
    pub fn parse(def: &OpDef, text: &str) -> Result<Format, String> {
        let mut parser =
            FormatParser { cursor: Cursor::over(text, Syntax::Lanefold), def, groups: def.list_operand_groups() };
        let describe = |reason: &str| format!("this `syntax` clause is malformed: {reason}");
        let mut format = Format { elements: Vec::new(), is_dictionary_ambiguous: false };
        while !parser.cursor.is_done() {
            format.elements.push(parser.parse_element().map_err(|error| describe(error.message()))?);
        }
        let mut following =
            format.flatten().into_iter().skip_while(|it| **it != Element::AttributeDictionary { has_keyword: false });
        format.is_dictionary_ambiguous =
            following.any(|element| (0..def.regions).any(|region| element.covers(&Element::Region(region))));
        parser.check_coverage(&format).map(|()| format).map_err(|reason| describe(&reason))
    }

    /// The format of the parameters of a type or an attribute, if it has a `syntax` clause.
    pub fn of_declaration(declaration: Declaration) -> Option<Format> {
        let syntax = declaration.syntax()?;
        Format::parse(&OpDef { attrs: declaration.parameters().to_vec(), ..OpDef::new("", &[], &[]) }, syntax).ok()
    }

    /// Returns the elements, with the contents of each optional group in its place.
    pub fn flatten(&self) -> Vec<&Element> {
        let (mut elements, mut stack) = (Vec::new(), Vec::from_iter(self.elements.iter().rev()));
        while let Some(element) = stack.pop() {
            if let Element::Optional(group, _) = element {
                stack.extend(group.iter().rev())
            } else {
                elements.push(element)
            }
        }
        elements
    }

    /// Whether the region `index` is the anchor of an optional group.
    pub fn is_optional_region(&self, index: usize) -> bool {
        let is_anchor = |element: &Element| matches!(element, Element::Optional(group, anchor) if group[*anchor] == Element::Region(index));
        self.elements.iter().any(is_anchor)
    }
}

/// Consumes the keyword or the punctuation `literal`, if it is next.
pub fn eat_literal(cursor: &mut Cursor, literal: &str) -> bool {
    // A one-letter keyword such as `x` may touch a number.
    if literal.len() > 1 && literal.starts_with(char::is_alphabetic) {
        cursor.eat_word(literal)
    } else {
        cursor.eat_str(literal)
    }
}

/// Output with spaces between its tokens as MLIR prints them.
pub struct SpacedText<'a> {
    out: &'a mut String,
    /// Whether the last token opened a bracket, and whether it was any other punctuation.
    is_after_opening: bool,
    is_after_separator: bool,
}

impl<'a> SpacedText<'a> {
    pub fn new(out: &'a mut String) -> Self {
        SpacedText { out, is_after_opening: false, is_after_separator: false }
    }

    /// Writes the space before an operand, an attribute, a type or a region, and returns the output.
    pub fn begin_item(&mut self) -> &mut String {
        self.out.push_str(if std::mem::take(&mut self.is_after_opening) { "" } else { " " });
        self.is_after_separator = false;
        self.out
    }

    pub fn push_literal(&mut self, literal: &str) {
        let is_opening = matches!(literal, "(" | "[" | "<");
        let is_attached = matches!(literal, "," | ")" | "]" | ">") || is_opening && !self.is_after_separator;
        if is_attached { &mut *self.out } else { self.begin_item() }.push_str(literal);
        (self.is_after_opening, self.is_after_separator) = (is_opening, matches!(literal, "," | ":" | "=" | "->"));
    }
}
