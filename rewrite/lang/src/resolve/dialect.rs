//! Resolving the ops and types that a file declares.

use lanefold_ir::signature::{Element, MAX_VARIABLES, Operand, TypePattern};
use lanefold_ir::{
    Arity, Attr, AttrDef, AttrKind, Declaration, Diagnostic, Effect, Flags, Function, OpDef, OpDescriptor,
    OperandGroup, RegionDef, Result, Span, Symbol, Traits, Type, TypeClasses, Types, Value, Values,
};
use lanefold_syntax::ast::{self, ExprKind, OpDeclaration, PropertyDeclaration, Tree, TypeDeclaration, Word};

use super::Resolver;
use super::constraints::{Member, has_variables};
use crate::typecheck::get_attribute_type;
use crate::{ConstructorDef, RuleValue};

/// What follows a type's name in the name of the op that takes it apart.
const PARTS: &str = ".parts";

/// The variables of one signature, numbered as they appear.
#[derive(Default)]
struct Variables<'a> {
    types: Vec<&'a str>,
    lanes: Vec<&'a str>,
    bounds: Vec<(Word<'a>, TypeClasses)>,
    /// Whether the declaration says more than the signature.
    is_constrained: bool,
}

fn number<'a>(known: &mut Vec<&'a str>, name: &'a str, tree: Tree) -> Result<u8> {
    known.extend((!known.contains(&name)).then_some(name));
    let index = known.iter().position(|&variable| variable == name).filter(|&index| index < MAX_VARIABLES);
    index
        .map(|index| index as u8)
        .ok_or_else(|| Diagnostic::at(tree.span, format!("an op can have at most {MAX_VARIABLES} such variables")))
}

fn variable_name<'a>(tree: Tree<'a>) -> Option<&'a str> {
    if let ExprKind::Name(name) = tree.kind { name.starts_with(char::is_uppercase).then_some(name) } else { None }
}

fn leak(text: &str) -> &'static str {
    Symbol::new(text).as_str()
}

/// Folds an unpack of a pack to the packed operands.
fn fold_parts(function: &Function, descriptor: OpDescriptor, operands: &[Value], _: &[Type]) -> Option<Values> {
    let made = function.defining_op(operands[0])?;
    (descriptor.opcode.name().strip_suffix(PARTS) == Some(function.opcode(made).name()))
        .then(|| function.operands(made).collect())
}

impl<'a> Resolver<'a, &mut crate::Library> {
    /// Registers a dialect's types, attributes and ops, and returns those whose clauses may call definitions.
    pub(super) fn resolve_dialect<'d>(&mut self, declared: &'d ast::Dialect<'a>) -> Result<Vec<Member<'d, 'a>>> {
        let ast::Dialect { name: dialect, mlir_name, hint, ref declarations } = *declared;
        if let Some(hint) = hint {
            self.library.registry.add_dialect_hint(mlir_name.unwrap_or(dialect).text, hint.text);
        }
        if dialect.text == super::ANY.trim_end_matches('.') {
            return Err(Diagnostic::at(
                dialect.span,
                "`any` stands for the built-in dialects, and cannot name a new one",
            ));
        }
        let mut members = Vec::new();
        for declaration in declarations {
            let (name, qualify) = (declaration.get_name(), |name: Word| format!("{}.{}", dialect.text, name.text));
            let (full, registry) = (qualify(name), &self.library.registry);
            if registry.get(&full).is_some()
                || registry.find_type_declaration(&full).or(registry.find_attribute_declaration(&full)).is_some()
            {
                return Err(Diagnostic::at(name.span, format!("`{full}` is already declared")));
            }
            match declaration {
                ast::Declaration::Type(ty) => members.push(self.declare_type(&full, ty)?),
                ast::Declaration::Attribute(attribute) => self.declare_attribute(&full, attribute)?,
                ast::Declaration::Function(_, return_name) => {
                    self.library.registry.declare_function_op(&full, &qualify(*return_name))
                }
                ast::Declaration::Op(op) => {
                    let def = self.resolve_op_definition(full, mlir_name, op)?;
                    members.push(Member::Op(self.library.registry.add_interned(def), op));
                }
            }
        }
        Ok(members)
    }

    fn resolve_declaration(&mut self, name: &str, declared: &TypeDeclaration<'a>) -> Result<Declaration> {
        let mut parameters = Vec::new();
        declared.parameters.iter().try_for_each(|parameter| self.add_attribute(&mut parameters, parameter))?;
        let declaration = Declaration::new(name, parameters, declared.syntax.map(|syntax| syntax.text.into()));
        // The syntax of a type is checked like that of an op with only attributes.
        let syntax = declared.syntax.map(|syntax| syntax.text.into());
        let def = OpDef { attrs: declaration.parameters().to_vec(), syntax, ..OpDef::new(name, &[], &[]) };
        declared.syntax.map_or(Ok(()), |syntax| self.run_declaration_checks(&def, syntax.span)).map(|()| declaration)
    }

    fn run_declaration_checks(&self, def: &OpDef, span: Span) -> Result<()> {
        self.library.declaration_checks.iter().try_for_each(|check| check(def)).map_err(|why| Diagnostic::at(span, why))
    }

    /// In rules, a declared attribute is a record of its parameters.
    fn declare_attribute(&mut self, name: &str, attribute: &TypeDeclaration<'a>) -> Result<()> {
        let declaration = self.resolve_declaration(name, attribute)?;
        self.library.registry.declare_attribute(declaration);
        let constructor = ConstructorDef {
            name: declaration.name(),
            type_name: declaration.name(),
            field_names: declaration.parameters().iter().map(|def| def.name).collect(),
            field_types: declaration.parameters().iter().map(|def| get_attribute_type(def.kind)).collect(),
            location: Some(self.location(attribute.name.span)),
        };
        self.library.add_constructor(constructor);
        Ok(())
    }

    /// A type with a meaning also gets an op of its name that makes it, and one that takes it apart.
    fn declare_type<'d>(&mut self, name: &str, declared: &'d TypeDeclaration<'a>) -> Result<Member<'d, 'a>> {
        let declaration = self.resolve_declaration(name, declared)?;
        self.library.registry.declare_type(declaration);
        self.library.typing.representations = Default::default();
        let Some(means) = declared.means else { return Ok(Member::Type(declaration, declared, None)) };
        let (exact, any) = (|&ty: &Type| Element::Exact(ty).scalar(), Element::Any(TypeClasses::all()).scalar());
        let [pack, unpack] = match declaration.instantiate(&[]).ok().filter(|_| declared.parameters.is_empty()) {
            Some(ty) => {
                let mut parts = Types::new();
                for (_, part) in super::constraints::list_parts(means) {
                    parts.extend(self.constant(part)?.to_types().map_err(|why| Diagnostic::at(part.span, why))?);
                }
                let operands: Vec<_> = parts
                    .iter()
                    .enumerate()
                    .map(|(index, part)| (leak(&format!("part{index}")), exact(part)))
                    .collect();
                let results: Vec<_> = parts.iter().map(exact).collect();
                [
                    OpDef::new(name, &operands, &[exact(&ty)]),
                    OpDef::new([name, PARTS].concat(), &[("whole", exact(&ty))], &results),
                ]
            }
            None => [
                OpDef::new(name, &[], &[any]).with_more_operands("parts", any),
                OpDef::new([name, PARTS].concat(), &[("whole", any)], &[]).with_more_results(any),
            ]
            .map(|def| def.with_traits(Traits::CONSTRAINED)),
        };
        let ops = [pack, OpDef { fold: Some(fold_parts), ..unpack }]
            .map(|def| self.library.registry.add_interned(def.with_semantics(|_, op| Ok(op.operands.concat()))));
        Ok(Member::Type(declaration, declared, Some(ops)))
    }

    fn resolve_op_definition(
        &mut self,
        name: String,
        mlir_dialect: Option<Word>,
        op: &OpDeclaration<'a>,
    ) -> Result<OpDef> {
        let get_text = |word: Word| word.text.to_owned();
        let define_region = |region: &ast::RegionDeclaration| RegionDef {
            name: leak(region.name.text),
            terminator: region.terminator.map(get_text),
            is_variadic: region.is_variadic,
        };
        if let Some(region) = op.regions.iter().rev().skip(1).find(|region| region.is_variadic) {
            return Err(Diagnostic::at(region.name.span, "only the last region can be a list"));
        }
        let spelling = op.mlir.map_or("", |word| word.text);
        let spelling = match mlir_dialect {
            Some(_) if spelling.starts_with(char::is_alphabetic) => [spelling, OpDef::MIRROR_SUFFIX].concat(),
            Some(dialect) => [dialect.text, ".", op.name.text, " ", spelling, OpDef::MIRROR_SUFFIX].concat(),
            None => spelling.into(),
        };
        let mut def = OpDef {
            regions: op.regions.len(),
            region_defs: op.regions.iter().map(define_region).collect(),
            successors: (!op.has_successor_list).then_some(op.successors.len()),
            successor_names: op.successors.iter().map(|name| leak(name.text)).collect(),
            llvm: op.llvm.map(get_text),
            mlir: Some(spelling),
            syntax: op.syntax.map(get_text),
            ..OpDef::new(name, &[], &[])
        }
        .with_effect(Effect::Writes);
        for property in &op.properties {
            match Flags::from_word(property.name.text).filter(|_| property.kind.is_none()) {
                Some(flags) => def.flags |= flags,
                None => self.add_attribute(&mut def.attrs, property)?,
            }
        }
        self.resolve_signature(&mut def, op)?;
        def.traits.set(Traits::MULTI_BLOCK, !op.regions.is_empty());
        def.traits.set(Traits::TERMINATOR, !op.successors.is_empty());
        for word in &op.traits {
            let get_type_text = |operand: &ast::OperandDeclaration| self.library.text(self.location(operand.ty.span));
            match (word.text.parse(), &op.operands[..]) {
                (Ok(effect), _) => def.effect = effect,
                _ if word.text == "terminator" => def.traits |= Traits::TERMINATOR,
                (_, [first, second, ..])
                    if get_type_text(first) == get_type_text(second) && def.signature.operands.len() >= 2 =>
                {
                    def.traits |= Traits::COMMUTATIVE
                }
                _ => {
                    return Err(Diagnostic::at(
                        word.span,
                        "a commutative op needs its first two operands to have one type",
                    ));
                }
            }
        }
        if def.traits.contains(Traits::TERMINATOR)
            && !(op.results.is_empty() && op.regions.is_empty() && def.segments.is_empty())
        {
            return Err(Diagnostic::at(
                op.name.span,
                "a terminator has no results, no regions and no optional operands, and only its last operand can be a list",
            ));
        }
        if self.is_deferring {
            return Ok(def);
        }
        self.run_declaration_checks(
            &OpDef { syntax: None, ..def.clone() },
            op.llvm.or(op.mlir).unwrap_or(op.name).span,
        )?;
        op.syntax.map_or(Ok(()), |syntax| self.run_declaration_checks(&def, syntax.span)).map(|()| def)
    }

    /// Gives `def` as much of the declared types as a signature can express, and marks it as constrained if there is more.
    fn resolve_signature(&mut self, def: &mut OpDef, op: &OpDeclaration<'a>) -> Result<()> {
        let mut variables = Variables {
            bounds: op.bounds.iter().map(|(name, kinds)| Ok((*name, kinds_of(kinds)?))).collect::<Result<_>>()?,
            is_constrained: !op.verifiers.is_empty() || op.regions.iter().any(|region| region.signature.is_some()),
            ..Variables::default()
        };
        let any = Element::Any(TypeClasses::all()).scalar();
        let has_segments = (op.operands.iter().rev().enumerate()).any(|(position, operand)| {
            operand.arity == Arity::Optional || operand.arity == Arity::Variadic && position > 0
        });
        if has_segments {
            def.segments = op
                .operands
                .iter()
                .map(|operand| OperandGroup { name: leak(operand.name.text), arity: operand.arity })
                .collect();
            def.attrs.push(AttrDef {
                name: OpDef::SEGMENT_SIZES,
                kind: AttrKind::Ints,
                default: Some(Attr::Ints(Box::default())),
            });
            (def.signature.more_operands, variables.is_constrained) =
                (Some(Operand { name: "operands", ty: any }), true);
        }
        for declared in op.operands.iter().filter(|_| !has_segments) {
            let operand = Operand {
                name: leak(declared.name.text),
                ty: self.resolve_signature_type(declared.ty, def, op, &mut variables)?,
            };
            if declared.arity == Arity::One {
                def.signature.operands.push(operand)
            } else {
                def.signature.more_operands = Some(operand)
            }
        }
        for result in &op.results {
            match result.kind {
                _ if def.signature.more_results.is_some() => {
                    return Err(Diagnostic::at(result.span, "only the last result can be a list"));
                }
                ExprKind::Spread(ty) => {
                    let pattern = self.resolve_signature_type(ty, def, op, &mut variables)?;
                    def.signature.more_results = Some(if variables.is_constrained { any } else { pattern });
                }
                _ => {
                    let pattern = self.resolve_signature_type(result, def, op, &mut variables)?;
                    def.signature.results.push(pattern);
                }
            }
        }
        if variables.is_constrained {
            def.traits |= Traits::CONSTRAINED;
            let text = self.library.text(self.location(op.signature));
            def.declared_signature = Some(text.split_whitespace().collect::<Vec<_>>().join(" "));
        } else if let Some((name, _)) = variables.bounds.iter().find(|(name, _)| !variables.types.contains(&name.text))
        {
            return Err(Diagnostic::unknown(name.span, "type variable", name.text, &variables.types));
        }
        Ok(())
    }

    fn resolve_signature_type(
        &mut self,
        tree: Tree<'a>,
        def: &OpDef,
        op: &OpDeclaration,
        variables: &mut Variables<'a>,
    ) -> Result<TypePattern> {
        let (lanes, element) = match tree.kind {
            ExprKind::Vector(lanes, element) if variable_name(lanes).is_some() => {
                (variable_name(lanes).map(|name| number(&mut variables.lanes, name, lanes)).transpose()?, element)
            }
            _ => (None, tree),
        };
        let is_field =
            |name: &str| def.attr_index(name).is_some() || op.operands.iter().any(|operand| operand.name.text == name);
        let is_name = variable_name(element).is_some() || matches!(element.kind, ExprKind::Name("_"));
        if !is_name && has_variables(element, &is_field) {
            variables.is_constrained = true;
            return Ok(Element::Any(TypeClasses::all()).scalar());
        }
        let widest = if lanes.is_some() { TypeClasses::LANE } else { TypeClasses::all() };
        let element = match variable_name(element) {
            Some(name) => {
                let bound = variables.bounds.iter().find(|(bounded, _)| bounded.text == name);
                Element::Variable(
                    number(&mut variables.types, name, element)?,
                    bound.map_or(widest, |&(_, kinds)| kinds & widest),
                )
            }
            None if matches!(element.kind, ExprKind::Name("_")) => Element::Any(widest),
            None => Element::Exact(self.constant(element)?.ty().map_err(|why| Diagnostic::at(element.span, why))?),
        };
        Ok(TypePattern { lanes, element })
    }

    fn add_attribute(&mut self, attrs: &mut Vec<AttrDef>, property: &PropertyDeclaration<'a>) -> Result<()> {
        let PropertyDeclaration { name, kind, default } = *property;
        let kind = kind.ok_or_else(|| {
            Diagnostic::at(name.span, format!("unknown flag `{}`", name.text))
                .with_help("an attribute has a kind: `shift: int`")
        })?;
        if attrs.iter().any(|attr| attr.name == name.text) {
            return Err(Diagnostic::at(name.span, format!("`{}` is declared twice", name.text)));
        }
        let malformed = || {
            let kinds = lanefold_ir::text::commas(ATTRIBUTE_KINDS.map(|(name, _)| format!("`{name}`")));
            Diagnostic::at(
                kind.span,
                format!(
                    "an attribute is one of {kinds}, a declared attribute, or a list of words such as `[up, down]`"
                ),
            )
        };
        let word = |tree: &Tree| if let ExprKind::Name(word) = tree.kind { Ok(leak(word)) } else { Err(malformed()) };
        let find_record =
            |name| self.library.registry.find_attribute_declaration(name).map(AttrKind::Record).ok_or_else(malformed);
        let kind = match &kind.kind {
            ExprKind::Name(name) => match ATTRIBUTE_KINDS.iter().find(|entry| entry.0 == *name) {
                Some(&(_, Ok(kind))) => kind,
                Some(&(_, Err(record))) => find_record(record)?,
                None => find_record(name)?,
            },
            ExprKind::List(words) if !words.is_empty() => {
                AttrKind::from_keywords(&words.iter().map(word).collect::<Result<Vec<_>>>()?)
            }
            _ => return Err(malformed()),
        };
        let default = default.map(|tree| {
            let value: RuleValue =
                if let AttrKind::Word(_) = kind { word(&tree)?.into() } else { self.constant(tree)? };
            value
                .to_attr(kind)
                .ok()
                .filter(|attr| kind.admits(attr))
                .ok_or_else(|| Diagnostic::at(tree.span, format!("this attribute is {kind}")))
        });
        attrs.push(AttrDef { name: leak(name.text), kind, default: default.transpose()? });
        Ok(())
    }
}

/// Each kind of attribute by its name, or else the name of its built-in record.
const ATTRIBUTE_KINDS: [(&str, Result<AttrKind, &str>); 15] = [
    ("int", Ok(AttrKind::Int)),
    ("align", Ok(AttrKind::Align)),
    ("ints", Ok(AttrKind::Ints)),
    ("float", Ok(AttrKind::Float)),
    ("bool", Ok(AttrKind::Bool)),
    ("string", Ok(AttrKind::String)),
    ("symbol", Ok(AttrKind::Symbol)),
    ("type", Ok(AttrKind::Type)),
    ("types", Ok(AttrKind::Types)),
    ("array", Ok(AttrKind::Array)),
    ("dictionary", Err("Dictionary")),
    ("dense", Err("Dense")),
    ("affine_map", Err("AffineMap")),
    ("integer_set", Err("IntegerSet")),
    ("any", Ok(AttrKind::Any)),
];

pub(super) fn kinds_of(words: &[Word]) -> Result<TypeClasses> {
    const KINDS: [&str; 5] = ["int", "float", "ptr", "vector", "index"];
    let kind = |word: &Word| {
        TypeClasses::from_name(&word.text.to_uppercase())
            .ok_or_else(|| Diagnostic::unknown(word.span, "kind of type", word.text, KINDS))
    };
    words.iter().map(kind).collect()
}
