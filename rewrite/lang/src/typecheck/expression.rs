//! Inferring the type of an expression.

use lanefold_ir::{Diagnostic, TypeClasses};

use super::Checker;
use crate::code::{Argument, Binder, Code, Constructor, Expr, FieldRef, Operator};
use crate::{IrType, Kind, Location, RuleType, RuleValue};

/// Expressions that are nested more deeply, through calls, have the type `Any`. This bounds the stack.
const MAX_EXPRESSION_DEPTH: usize = 500;
/// A type with more nodes is replaced by `Any`, since nested tuples can grow exponentially.
const MAX_TYPE_SIZE: usize = 1024;

/// The types of the arguments of a call or the items of a list, after spreading.
pub(super) struct ItemTypes {
    pub items: Vec<(RuleType, Location)>,
    /// Whether no list of unknown length is spread. Such a list contributes one item, with its element type.
    pub has_fixed_length: bool,
}

impl Checker<'_> {
    pub(super) fn infer(&mut self, code: &Code) -> RuleType {
        if self.expression_depth == MAX_EXPRESSION_DEPTH {
            return Kind::Any.into();
        }
        self.expression_depth += 1;
        let ty = self.infer_unbounded(code);
        self.expression_depth -= 1;
        let ty = if ty.fits_budget(&mut { MAX_TYPE_SIZE }) { ty } else { Kind::Any.into() };
        self.library.update_symbol_index(code.location.file, |index| index.types.push((code.location, ty.clone())));
        ty
    }

    fn infer_unbounded(&mut self, code: &Code) -> RuleType {
        let (library, location) = (self.library, code.location);
        match &code.expr {
            Expr::Local(slot) => self.variables.get(*slot),
            Expr::Literal(value) => RuleType::of_value(value),
            Expr::Deferred(deferred) => match deferred.force(library, location) {
                Ok(body) => self.infer(&body.code),
                Err(error) => self.report(error),
            },
            Expr::Setting(index) => match &library.settings[*index].default {
                RuleValue::Bool(_) => Kind::Bool(None).into(),
                RuleValue::Type(_) => Kind::TYPE.into(),
                RuleValue::List(_) => Kind::List(Kind::Any.into()).into(),
                default => RuleType::of_value(default),
            },
            Expr::JudgedField(name) => self.infer_judged_field(name),
            Expr::Op(op) => Kind::Opcode(Some(op.opcodes().into())).into(),
            Expr::List(items) => {
                let ItemTypes { items, has_fixed_length } = self.infer_items(items);
                let tuple = RuleType::from_items(items.into_iter().map(|(ty, _)| ty).collect());
                if has_fixed_length { tuple } else { Kind::List(tuple.join_items()).into() }
            }
            Expr::Vector(parts) => {
                self.check(&parts[0], &RuleType::lanes());
                self.check(&parts[1], &Kind::TYPE.into());
                Kind::Type(IrType::of_classes(TypeClasses::VECTOR)).into()
            }
            Expr::Pointer(space) => {
                self.check(space, &Kind::Int.into());
                Kind::Type(IrType::of_classes(TypeClasses::PTR)).into()
            }
            Expr::Fact(index, arguments) => self.infer_native_call(&library.facts[*index], arguments),
            Expr::Def(index, arguments) => self.infer_definition_call(*index, arguments, location),
            Expr::Edit(edit, arguments) => self.infer_edit(*edit, arguments, location),
            Expr::Apply(slot, arguments) => self.infer_value_call(&self.variables.get(*slot), arguments, location),
            Expr::Lambda(lambda) => self.infer_lambda(lambda),
            Expr::Build(build) => self.infer_build(build, location),
            Expr::Index(parts) => self.infer_subscript(&parts[0], &parts[1]),
            Expr::Field(record, field) => self.infer_field(record, field, location),
            Expr::Construct(constructor, fields) => self.infer_construction(*constructor, fields),
            Expr::Not(_) | Expr::Let(..) | Expr::Binary(Operator::And | Operator::Or, _) => {
                Kind::Bool(self.check_static_condition(code)).into()
            }
            Expr::Negate(operand) => {
                let is_number = |kind: &Kind| matches!(kind, Kind::Int | Kind::Float | Kind::Any);
                self.check(operand, &RuleType::from_iter([Kind::Int, Kind::Float])).filter(is_number)
            }
            Expr::Binary(operator, sides) => self.infer_binary(*operator, sides, location),
            Expr::Block(statements) => statements.iter().fold(RuleType::tuple([]), |_, (binder, value)| {
                let ty = self.infer(value);
                binder.iter().for_each(|binder| self.bind(binder, &ty, value.location));
                if let Some(Binder::One(slot)) = binder {
                    match self.get_constant(value) {
                        Some(constant) => self.variables.constants.insert(*slot, constant),
                        // An earlier pass over a loop body may have found one.
                        None => self.variables.constants.remove(slot),
                    };
                }
                if binder.is_some() { RuleType::tuple([]) } else { ty }
            }),
            Expr::Beside(_, parts) => {
                self.check(&parts[0], &super::builder::get_op_reference_type());
                self.infer(&parts[1])
            }
            Expr::If(branch) => self.infer_if(branch, location),
            Expr::Match(scrutinee, arms) => self.infer_match(scrutinee, arms),
            Expr::Repeat(repeat) => self.infer_loop(repeat, location),
            Expr::Search(_, repeat) => {
                let results = self.infer_loop(repeat, location).join_items();
                self.require(&results, &Kind::Bool(None).into(), repeat.body.get_result_location());
                Kind::Bool(None).into()
            }
        }
    }

    pub(super) fn infer_items(&mut self, arguments: &[Argument]) -> ItemTypes {
        let mut result = ItemTypes { items: Vec::new(), has_fixed_length: true };
        for Argument { value, is_spread } in arguments {
            let (ty, location) = (self.infer(value), value.location);
            match ty.kinds() {
                _ if !is_spread => result.items.push((ty, location)),
                [Kind::Tuple(items)] => result.items.extend(items.iter().map(|item| (item.clone(), location))),
                [Kind::Option(_) | Kind::Named(_)] => {
                    result.items.push((self.report_mismatch(location, "a list", &ty), location))
                }
                _ => {
                    result.items.push((ty.join_items(), location));
                    result.has_fixed_length = false;
                }
            }
        }
        result
    }

    /// An operand or an attribute of a judged op, which any op of the registry may be.
    fn infer_judged_field(&self, name: &str) -> RuleType {
        let defs = || self.library.registry.ops().iter().map(|opcode| opcode.def());
        let attributes = defs()
            .flat_map(|def| &def.attrs)
            .filter(|attr| attr.name == name)
            .map(|attr| super::pattern::get_attribute_type(attr.kind));
        let operand = defs()
            .flat_map(|def| &def.signature.operands)
            .find(|operand| operand.name == name)
            .map(|_| Kind::VALUE.into());
        let joined = attributes.chain(operand).fold(RuleType::default(), |joined, ty| joined.join(&ty));
        if joined.kinds().len() == 1 { joined } else { Kind::Any.into() }
    }

    fn infer_subscript(&mut self, list: &Code, index: &Code) -> RuleType {
        let list_type = self.infer(list);
        let index_type = self.check(index, &RuleType::from_iter([Kind::Int, Kind::List(Kind::Any.into())]));
        if !list_type.is_satisfiable(Kind::is_sequence) {
            let error = self.create_mismatch(list.get_result_location(), "a list", &list_type);
            let is_record = matches!(list_type.kinds(), [Kind::Named(_)]);
            return self.report(if is_record {
                error.with_help("select a field of a record by its name")
            } else {
                error
            });
        }
        let sequences = list_type.filter(|kind| kind.is_sequence() || *kind == Kind::Any);
        let Some(&RuleValue::Int(position)) = index.literal() else {
            return index_type.flat_map(|kind| match kind {
                Kind::Int => Some(sequences.join_items()),
                Kind::Any => Some(Kind::Any.into()),
                _ => kind.is_sequence().then(|| Kind::List(sequences.join_items()).into()),
            });
        };
        let get_item = |kind: &Kind| match kind {
            Kind::Tuple(items) => items.get(usize::try_from(position).ok()?).cloned(),
            other => Some(RuleType::from(other.clone()).join_items()),
        };
        if !sequences.is_satisfiable(|kind| get_item(kind).is_some()) {
            return self.report_on_path(
                self.library.error(index.location, format!("there is no item {position} in a `{sequences}`")),
            );
        }
        sequences.flat_map(get_item)
    }

    fn infer_field(&mut self, record: &Code, field: &FieldRef, location: Location) -> RuleType {
        let (library, record_type) = (self.library, self.infer(record));
        let get_def = |name| library.get_constructor_def(Constructor::Named(name));
        let get_field_type = |kind: &Kind| {
            let owners = field.indices.iter().filter(|(owner, _)| *kind == Kind::Any || *kind == Kind::Named(*owner));
            owners
                .filter_map(|&(owner, index)| Some(get_def(owner)?.field_types[index].clone()))
                .reduce(|_, _| Kind::Any.into())
        };
        match record_type.kinds() {
            _ if record_type.is_satisfiable(|kind| get_field_type(kind).is_some()) => {
                record_type.flat_map(get_field_type)
            }
            [Kind::Named(name)] if let Some(def) = get_def(*name) => {
                let error: Diagnostic = library.error(location, format!("`{name}` has no field `{}`", field.name));
                self.report(error.suggest(field.name.as_str(), &def.field_names).with_note(format!("it is `{def}`")))
            }
            _ => self.report_mismatch(
                record.location,
                &format!("a record with the field `{}`", field.name),
                &record_type,
            ),
        }
    }

    fn infer_construction(&mut self, constructor: Constructor, fields: &[Code]) -> RuleType {
        let Some(def) = self.library.get_constructor_def(constructor) else {
            return Kind::Option(fields.first().map(|payload| self.infer(payload)).unwrap_or_default()).into();
        };
        fields.iter().zip(&def.field_types).for_each(|(field, expected)| _ = self.check(field, expected));
        Kind::Named(def.type_name).into()
    }
}
