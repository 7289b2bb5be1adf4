//! Resolving records, enums and `Option`: their declarations, constructors, fields and patterns.

use lanefold_ir::{Diagnostic, Result, Span, Symbol};
use lanefold_syntax::ast::{self, ExprKind, Item, Tree, TypeExpr, Word};

use super::Resolver;
use crate::code::{Code, Constructor, Expr, FieldRef, Operator, VariantPattern};
use crate::library::Global;
use crate::{ConstructorDef, Kind, Library, RuleType};

impl Library {
    pub(crate) fn get_constructor_def(&self, constructor: Constructor) -> Option<&ConstructorDef> {
        self.constructors.iter().find(|def| constructor == Constructor::Named(def.name))
    }

    fn get_field_count(&self, constructor: Constructor) -> usize {
        self.get_constructor_def(constructor)
            .map_or(usize::from(constructor == Constructor::Some), |def| def.field_types.len())
    }

    /// The constructors of the type that `constructor` belongs to.
    fn collect_variants(&self, constructor: Constructor) -> Vec<Constructor> {
        let Some(def) = self.get_constructor_def(constructor) else {
            return vec![Constructor::Some, Constructor::None];
        };
        self.constructors
            .iter()
            .filter(|it| it.type_name == def.type_name)
            .map(|it| Constructor::Named(it.name))
            .collect()
    }
}

impl<'a> Resolver<'a, &mut Library> {
    /// Declares the records and enums of a file, which may refer to each other in any order.
    pub(super) fn declare_types(&mut self, items: &[Item<'a>]) -> Result<()> {
        let get_name =
            |item: &Item<'a>| if let Item::Record(name, _) | Item::Enum(name, _) = item { Some(*name) } else { None };
        if !items.iter().any(|item| get_name(item).is_some()) {
            return Ok(());
        }
        let mut type_names: Vec<&str> = self.library.constructors.iter().map(|def| def.type_name.as_str()).collect();
        for name in items.iter().filter_map(get_name) {
            if !name.text.starts_with(char::is_uppercase) {
                return Err(Diagnostic::at(name.span, "the name of a record or an enum starts with a capital letter"));
            }
            if type_names.contains(&name.text)
                || RuleType::from_name(name.text).is_some()
                || matches!(name.text, "Option" | "Some" | "None")
            {
                return Err(Diagnostic::at(name.span, format!("`{}` is already defined", name.text)));
            }
            type_names.push(name.text);
        }
        for item in items {
            match item {
                Item::Record(name, fields) => {
                    require_distinct(fields.iter().map(|(field, _)| field))?;
                    let field_names = fields.iter().map(|(field, _)| Symbol::new(field.text).as_str()).collect();
                    let field_types =
                        fields.iter().map(|(_, ty)| resolve_type(ty, &type_names)).collect::<Result<_>>()?;
                    let (symbol, location) = (self.define("definition", *name)?, Some(self.location(name.span)));
                    self.library.add_constructor(ConstructorDef {
                        name: symbol,
                        type_name: symbol,
                        field_names,
                        field_types,
                        location,
                    });
                }
                Item::Enum(type_name, variants) => {
                    require_distinct(variants.iter().map(|(variant, _)| variant))?;
                    for (variant, fields) in variants {
                        let constructor = ConstructorDef {
                            name: Symbol::new(&[type_name.text, ".", variant.text].concat()),
                            type_name: Symbol::new(type_name.text),
                            field_names: Vec::new(),
                            field_types: fields
                                .iter()
                                .map(|ty| resolve_type(ty, &type_names))
                                .collect::<Result<_>>()?,
                            location: Some(self.location(variant.span)),
                        };
                        self.library.add_constructor(constructor);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn require_distinct<'w>(mut names: impl Iterator<Item = &'w Word<'w>>) -> Result<()> {
    let mut seen = hashbrown::HashSet::new();
    names
        .find(|name| !seen.insert(name.text))
        .map_or(Ok(()), |name| Err(Diagnostic::at(name.span, format!("`{}` is declared twice", name.text))))
}

fn resolve_type(ty: &TypeExpr, type_names: &[&str]) -> Result<RuleType> {
    Ok(match ty {
        TypeExpr::Name(name) if type_names.contains(&name.text) => Kind::Named(Symbol::new(name.text)).into(),
        TypeExpr::Name(name) => RuleType::from_name(name.text).ok_or_else(|| {
            Diagnostic::unknown(
                name.span,
                "type",
                name.text,
                type_names.iter().chain(&["Bool", "Int", "Float", "String", "Lanes", "Type", "Value", "Op"]),
            )
        })?,
        TypeExpr::List(element) => Kind::List(resolve_type(element, type_names)?).into(),
        TypeExpr::Option(payload) => Kind::Option(resolve_type(payload, type_names)?).into(),
        TypeExpr::Tuple(items) => {
            RuleType::tuple(items.iter().map(|item| resolve_type(item, type_names)).collect::<Result<Vec<_>>>()?)
        }
    })
}

impl<'a, L: std::ops::Deref<Target = Library>> Resolver<'a, L> {
    /// The constructor `name`, unless a variable or a definition hides it.
    pub(super) fn find_constructor(&self, name: &str) -> Option<Constructor> {
        let is_attribute =
            || name.contains('.') && matches!(self.get_globals().get(name), Some(Global::Constructor(_)));
        if !name.starts_with(char::is_uppercase) && !is_attribute() || self.variable(name).is_some() {
            return None;
        }
        match (self.find_global(name), name) {
            (Some(Global::Constructor(index)), _) => Some(Constructor::Named(self.library.constructors[index].name)),
            (None, "Some") => Some(Constructor::Some),
            (None, "None") => Some(Constructor::None),
            _ => None,
        }
    }

    fn record_data_type_use(&self) {
        self.library.update_symbol_index(self.file, |index| _ = index.files_with_data_types.insert(self.file));
    }

    pub(super) fn check_field_count(&self, constructor: Constructor, span: Span, count: usize) -> Result<()> {
        self.record_data_type_use();
        match self.library.get_field_count(constructor) {
            expected if expected == count => Ok(()),
            expected => {
                let error = Diagnostic::at(span, format!("`{constructor}` has {expected} field(s), not {count}"));
                Err(self
                    .library
                    .get_constructor_def(constructor)
                    .into_iter()
                    .fold(error, |error, def| error.with_note(format!("it is `{def}`"))))
            }
        }
    }

    /// Each argument is `field: value`, or the value of the field at its position. They are evaluated in declaration order.
    pub(super) fn resolve_construction(
        &mut self,
        constructor: Constructor,
        name: Word,
        arguments: &[Tree<'a>],
    ) -> Result<Expr> {
        self.check_field_count(constructor, name.span, arguments.len())?;
        let field_names =
            self.library.get_constructor_def(constructor).map_or(Vec::new(), |def| def.field_names.clone());
        let mut fields = vec![None; arguments.len()];
        for (position, &argument) in arguments.iter().enumerate() {
            let (index, value) = match argument.kind {
                ExprKind::Typed(&ast::Expr { kind: ExprKind::Name(field), span }, value) => {
                    let index = field_names.iter().position(|&known| known == field);
                    (index.ok_or_else(|| Diagnostic::unknown(span, "field", field, &field_names))?, value)
                }
                _ => (position, argument),
            };
            if fields[index].replace(self.resolve_expression(value)?).is_some() {
                return Err(Diagnostic::at(
                    argument.span,
                    format!("the field `{}` is given twice", field_names[index]),
                ));
            }
        }
        Ok(Expr::Construct(constructor, fields.into_iter().flatten().collect()))
    }

    pub(super) fn resolve_field(&self, record: Code, name: Word) -> Result<Expr> {
        self.record_data_type_use();
        let records = self.library.constructors.iter();
        let find_index =
            |def: &ConstructorDef| Some((def.name, def.field_names.iter().position(|&field| field == name.text)?));
        let field =
            FieldRef { name: Symbol::new(name.text), indices: records.clone().filter_map(find_index).collect() };
        if field.indices.is_empty() {
            return Err(Diagnostic::unknown(name.span, "field", name.text, records.flat_map(|def| &def.field_names)));
        }
        Ok(Expr::Field(Box::new(record), field))
    }

    /// Resolves `base.field`, if `name` starts with a variable or a definition that is not also the name of a dialect.
    pub(super) fn resolve_dotted_fields(&mut self, name: Word) -> Result<Option<Expr>> {
        let Some((root, _)) = name.text.split_once('.') else { return Ok(None) };
        let is_constant = matches!(self.get_globals().get(root), Some(&Global::Def(index)) if self.library.defs[index].params.is_none());
        let is_value = is_constant || self.scope.variables.iter().any(|&(known, _)| known == root);
        if !is_value || root == "any" || self.library.registry.has_dialect(root) {
            return Ok(None);
        }
        let start = name.span.start as usize;
        let mut end = start + root.len();
        let mut expr = self.resolve_name(Word { text: root, span: Span::new(start, end) })?;
        for (depth, text) in name.text.split('.').enumerate().skip(1) {
            const MAX_FIELD_DEPTH: usize = 32;
            if depth > MAX_FIELD_DEPTH {
                return Err(Diagnostic::at(
                    name.span,
                    format!("a name can select at most {MAX_FIELD_DEPTH} nested fields"),
                ));
            }
            let record = self.code(expr, Span::new(start, end));
            end += 1 + text.len();
            expr = self.resolve_field(record, Word { text, span: Span::new(end - text.len(), end) })?;
        }
        Ok(Some(expr))
    }

    fn resolve_variant_pattern(&mut self, pattern: &ast::VariantPattern<'a>) -> Result<VariantPattern> {
        let Word { text, span } = pattern.constructor;
        let known = self.library.constructors.iter().map(|def| def.name.as_str()).chain(["Some", "None"]);
        let constructor =
            self.find_constructor(text).ok_or_else(|| Diagnostic::unknown(span, "variant", text, known))?;
        self.check_field_count(constructor, span, pattern.fields.len())?;
        Ok(VariantPattern {
            constructor,
            fields: pattern.fields.iter().map(|binder| self.resolve_binder(binder)).collect(),
        })
    }

    /// Resolves a chain of `&&`. The variables that its `let` conditions bind stay in scope.
    pub(super) fn resolve_condition(&mut self, tree: Tree<'a>) -> Result<Code> {
        let expr = match &tree.kind {
            ExprKind::Binary(Operator::And, left, right) => {
                Expr::Binary(Operator::And, Box::new([self.resolve_condition(left)?, self.resolve_condition(right)?]))
            }
            ExprKind::Let(pattern, scrutinee) => {
                let scrutinee = Box::new(self.resolve_expression(scrutinee)?);
                Expr::Let(self.resolve_variant_pattern(pattern)?, scrutinee)
            }
            _ => return self.resolve_expression(tree),
        };
        Ok(self.code(expr, tree.span))
    }

    pub(super) fn resolve_match(
        &mut self,
        span: Span,
        scrutinee: Tree<'a>,
        arms: &[(ast::VariantPattern<'a>, Tree<'a>)],
    ) -> Result<Expr> {
        let scrutinee = Box::new(self.resolve_expression(scrutinee)?);
        let (mut resolved, mut uncovered) = (Vec::new(), None::<Vec<Constructor>>);
        for (source, body) in arms {
            let (pattern, body) = self.with_scope(|resolver| {
                let is_wildcard = source.constructor.text == "_" && source.fields.is_empty();
                Ok((
                    (!is_wildcard).then(|| resolver.resolve_variant_pattern(source)).transpose()?,
                    resolver.resolve_expression(body)?,
                ))
            })?;
            let is_reachable = match &pattern {
                Some(VariantPattern { constructor, .. }) => {
                    let remaining = uncovered.get_or_insert_with(|| self.library.collect_variants(*constructor));
                    remaining.extract_if(.., |variant| variant == constructor).count() > 0
                }
                None => uncovered.replace(Vec::new()).is_none_or(|remaining| !remaining.is_empty()),
            };
            if !is_reachable {
                return Err(Diagnostic::at(source.constructor.span, "no value reaches this arm")
                    .with_help("the arms of a `match` name distinct variants of one type"));
            }
            resolved.push((pattern, body));
        }
        match uncovered.as_deref() {
            Some([]) => Ok(Expr::Match(scrutinee, resolved.into())),
            Some([missing, ..]) => Err(Diagnostic::at(span, format!("this `match` does not cover `{missing}`"))
                .with_help("add an arm for it, or `_ => ..`")),
            None => Err(Diagnostic::at(span, "this `match` has no arms")),
        }
    }
}
