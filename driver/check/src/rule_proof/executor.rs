//! The symbolic models of the facts and the operators of the rule language.

use std::cell::RefCell;

use lanefold_ir::semantics::{ScalarValue, Term};
use lanefold_ir::{Const, Diagnostic, Function, Op, OperandKind, Type, TypeClasses, Value};
use lanefold_lang::{Aspects, Fact, MatchContext, Operator, Reach, RuleValue, SymbolicExecutor, SymbolicId};
use num_bigint::BigInt;

use super::integers::Integer;
use super::operands::Kinds;
use super::state::{PathState, Question};
use crate::logic::{VariableKind, work};

/// The facts whose result depends on no lane count and no width.
const SHAPE_INDEPENDENT_FACTS: [&str; 16] = [
    "type",
    "element",
    "is_vector",
    "is_int",
    "is_float",
    "is_ptr",
    "address_space",
    "is_number",
    "is_list",
    "is_string",
    "untyped",
    "len",
    "any",
    "all",
    "constant",
    "field",
];
/// The other facts that read only the type of a value: those that read no width, and those that do.
const LANE_FACTS: [&str; 2] = ["lanes", "scalable"];
const SIZE_FACTS: [&str; 3] = ["bits", "abi_align", "parts"];

pub struct Executor(pub RefCell<PathState>);

type FactResult = Option<Result<RuleValue, String>>;

impl PathState {
    fn observe_arguments(&mut self, fact: &Fact, context: &MatchContext, arguments: &[RuleValue]) {
        for argument in arguments {
            match argument {
                RuleValue::List(items) => self.observe_arguments(fact, context, items),
                RuleValue::Flags(_) | RuleValue::Properties(_) => self.aspects |= Aspects::FLAGS,
                _ if let Ok(ty) = context.type_of(argument) => {
                    self.aspects
                        .set(Aspects::LANES, self.aspects.contains(Aspects::LANES) || ty.is(TypeClasses::VECTOR));
                    if !LANE_FACTS.contains(&fact.name) {
                        self.observe_width(ty);
                    }
                }
                _ => {}
            }
        }
    }

    fn observe_width(&mut self, ty: Type) {
        if Some(ty.element()) == self.probe_type {
            self.aspects |= Aspects::WIDTH;
        }
    }

    /// Branches on whether `value` is an integer constant or splat, and returns its bits if so.
    fn match_integer_constant(&mut self, value: Value) -> Option<Term> {
        let ty = self.get_type(value).filter(|ty| ty.element().is(TypeClasses::INT))?;
        self.has_kind(value, Kinds::UNIFORM_CONSTANT).then_some(())?;
        self.observe_width(ty);
        Some(self.evaluate(value)?.swap_remove(0).bits)
    }

    fn is_full_length(&mut self, context: &MatchContext, evl: Value, lanes: lanefold_ir::ElementCount) -> bool {
        match self.find_operand(evl) {
            _ if !lanes.scalable => self.match_integer_constant(evl).is_some_and(|bits| {
                self.path.decide(&Integer::from_bits(&bits, false).is_equal(&Integer::from_constant(lanes.min)))
            }),
            Some(index) => {
                if self.operands[index].kinds != Kinds::SCALED {
                    self.operands[index].factor = lanes.min;
                }
                self.has_kind(evl, Kinds::SCALED) && self.operands[index].factor == lanes.min
            }
            None => context.function().class(evl) == OperandKind::Scaled(lanes.min),
        }
    }

    /// Branches on whether two values are identical.
    fn are_identical(&mut self, first: Value, second: Value) -> bool {
        if first == second || self.get_type(first) != self.get_type(second) || self.path.choose_index(2) == 0 {
            return first == second;
        }
        match self.evaluate(first).zip(self.evaluate(second)) {
            Some((first, second)) => first.iter().zip(&second).for_each(|(first, second)| {
                self.path.assume(first.poison.equals(&second.poison) & first.bits.equals(&second.bits));
                if let (Some(first), Some(second)) = (&first.provenance, &second.provenance) {
                    self.path.assume(first.equals(second));
                }
            }),
            None => _ = self.abandon("`same` on a value that depends on memory".into()),
        }
        true
    }

    /// Returns two integers of which `is_sound` holds for `value`, unless that is poison. An analysis may give any such.
    fn assume_value_fact(
        &mut self,
        name: &'static str,
        value: Value,
        is_sound: fn(&Term, [&Term; 2]) -> Term,
    ) -> Option<[RuleValue; 2]> {
        if let Some(known) = self.value_facts.get(&(name, value)) {
            return Some(known.clone());
        }
        let ty = self.get_type(value)?;
        self.observe_width(ty);
        let Some(width) = ty.lane_bits().filter(|&width| ty.is(TypeClasses::INT) && width <= 64) else {
            return (name == "known_bits").then_some([RuleValue::Int(0), RuleValue::Int(0)]);
        };
        let ScalarValue { bits, poison, .. } = self.evaluate(value)?.swap_remove(0);
        let [first, second] = [(); 2].map(|()| self.create_variable(VariableKind::Data, width));
        // Even for poison the result describes some value, for which `first` is one.
        self.path.assume(is_sound(&poison.select(&first, &bits), [&first, &second]));
        if let Some(index) = self.find_operand(value) {
            let is_trivial =
                first.is_zero() & if name == "known_bits" { second.is_zero() } else { (!&second).is_zero() };
            self.operands[index].may_be_undef = &self.operands[index].may_be_undef & is_trivial;
        }
        let results = [first, second].map(|bits| self.intern_integer(Integer::from_bits(&bits, false)));
        Some(self.value_facts.entry((name, value)).or_insert(results).clone())
    }

    fn query_value(&mut self, name: &str, value: Value) -> Option<RuleValue> {
        let is_vector = self.get_type(value).is_some_and(|ty| ty.is(TypeClasses::VECTOR));
        let kinds = match name {
            "is_zero" => Kinds::ZERO,
            "is_ones" => Kinds::ONES,
            "is_poison" => Kinds::POISON,
            "is_constant" => Kinds::CONSTANT,
            "is_splat" if is_vector => Kinds::UNIFORM_CONSTANT | Kinds::SPLAT,
            "is_splat" => Kinds::ZERO | Kinds::ONES,
            "is_number_constant" if self.get_type(value)?.element().is(TypeClasses::INT) => Kinds::UNIFORM_CONSTANT,
            "is_number_constant" => return Some(false.into()),
            "unsigned" | "signed" => {
                let bits = self.match_integer_constant(value)?;
                return Some(self.intern_integer(Integer::from_bits(&bits, name == "signed")));
            }
            "one_use" => return Some((self.answer(Question::HasOneUse(value), 2) == 0).into()),
            "known_bits" | "known_ones" | "known_zeros" | "range" | "unsigned_max" => {
                let [first, second] = if name.starts_with("known") {
                    self.assume_value_fact("known_bits", value, |bits, [ones, zeros]| {
                        (bits & ones).equals(ones) & (bits & zeros).is_zero()
                    })?
                } else {
                    self.assume_value_fact("range", value, |bits, [low, high]| {
                        !bits.less(low, false) & !high.less(bits, false)
                    })?
                };
                return Some(match name {
                    "known_ones" => first,
                    "known_zeros" | "unsigned_max" => second,
                    _ => [first, second].into_iter().collect(),
                });
            }
            _ => return None,
        };
        Some(self.has_kind(value, kinds).into())
    }

    fn call_fact(&mut self, fact: &Fact, context: &MatchContext, arguments: &[RuleValue]) -> FactResult {
        if SHAPE_INDEPENDENT_FACTS.contains(&fact.name) {
            return None;
        }
        if let [RuleValue::Value(value)] = arguments
            && let Some(result) = self.query_value(fact.name, *value)
        {
            return Some(Ok(result));
        }
        self.observe_arguments(fact, context, arguments);
        let is_symbolic = arguments.iter().any(|argument| matches!(argument, RuleValue::Symbolic(_)));
        let result = match (fact.name, arguments) {
            ("min" | "max", [first, second]) if is_symbolic => {
                let extremum = self.get_integer(first)?.select_extremum(&self.get_integer(second)?, fact.name == "min");
                self.intern_integer(extremum)
            }
            ("log2", [number]) if is_symbolic => self.intern_integer(self.get_integer(number)?.compute_log2()),
            ("is_full", [RuleValue::Value(evl), lanes @ (RuleValue::Int(_) | RuleValue::Scalable(_))]) => {
                self.aspects |= Aspects::LANES;
                self.is_full_length(context, *evl, lanes.lanes().ok()?).into()
            }
            ("same", &[RuleValue::Value(first), RuleValue::Value(second)]) => self.are_identical(first, second).into(),
            ("folds", []) => context
                .function()
                .operands(context.root()?)
                .all(|operand| self.has_kind(operand, Kinds::CONSTANT))
                .into(),
            ("big_endian", []) => (self.answer(Question::IsBigEndian, 2) == 1).into(),
            // Some target gives either answer.
            ("accepts" | "has_support", _) => (self.path.choose_index(2) == 0).into(),
            ("parts", [argument]) => {
                let ty = context.type_of(argument).ok()?;
                return Some(self.query_environment(|environment, _| {
                    match context.library().conversion(environment, ty) {
                        Ok(conversion) => Ok(conversion
                            .iter()
                            .flat_map(|conversion| &conversion.parts)
                            .map(|&part| RuleValue::Type(part))
                            .collect()),
                        Err(error) => Err(Diagnostic::from(error).to_string()),
                    }
                }));
            }
            // On a value that is not a constant these report an error or give false.
            ("unsigned" | "signed" | "is_number_constant", _) => return None,
            _ => {
                let reads_value = arguments.iter().any(|argument| matches!(argument, RuleValue::Value(_)));
                if fact.reach > Reach::Constants
                    || reads_value && !LANE_FACTS.contains(&fact.name) && !SIZE_FACTS.contains(&fact.name)
                {
                    self.limitation = Some(format!("other results of `{}`, which has no symbolic model", fact.name));
                }
                return None;
            }
        };
        Some(Ok(result))
    }

    /// Returns the condition under which two values of the rule language are equal.
    fn build_equality(&mut self, left: &RuleValue, right: &RuleValue) -> Term {
        match (left, right) {
            _ if let Some((left, right)) = self.get_integer(left).zip(self.get_integer(right)) => left.is_equal(&right),
            (RuleValue::List(first), RuleValue::List(second)) if first.len() == second.len() => {
                Term::all(first.iter().zip(second.iter()).map(|(first, second)| self.build_equality(first, second)))
            }
            (RuleValue::Record(name, first), RuleValue::Record(other_name, second)) if name == other_name => {
                self.build_equality(&RuleValue::List(first.clone()), &RuleValue::List(second.clone()))
            }
            (RuleValue::Option(Some(first)), RuleValue::Option(Some(second))) => self.build_equality(first, second),
            (&RuleValue::Value(first), &RuleValue::Value(second)) => Term::bool(self.are_identical(first, second)),
            (&RuleValue::Type(first), &RuleValue::Type(second)) => {
                [first, second].into_iter().for_each(|ty| self.observe_width(ty));
                Term::bool(first == second)
            }
            (RuleValue::Flags(_) | RuleValue::Properties(_), _) => {
                self.aspects |= Aspects::FLAGS;
                Term::bool(left == right)
            }
            _ => Term::bool(left == right),
        }
    }

    fn apply_operator(&mut self, operator: Operator, left: &RuleValue, right: &RuleValue) -> FactResult {
        match (operator, left, right) {
            (Operator::Equal | Operator::Unequal, ..) => {
                let is_equal = self.build_equality(left, right);
                Some(Ok((self.decide_equal(&is_equal, left, right) == (operator == Operator::Equal)).into()))
            }
            (Operator::In, _, RuleValue::List(items)) => {
                let is_member = Term::any(items.iter().map(|item| self.build_equality(left, item)));
                Some(Ok(self.path.decide(&is_member).into()))
            }
            (_, RuleValue::Symbolic(_), _) | (_, _, RuleValue::Symbolic(_)) => {
                self.apply_to_integers(operator, left, right)
            }
            (_, RuleValue::Flags(_), _) => {
                self.aspects |= Aspects::FLAGS;
                None
            }
            _ => None,
        }
    }

    fn convert_to_constant(&mut self, value: &RuleValue, ty: Type) -> Option<Const> {
        let (given, scalars) = match *value {
            RuleValue::Value(value) => {
                self.has_kind(value, Kinds::CONSTANT).then(|| self.get_type(value).zip(self.evaluate(value)))??
            }
            _ => {
                let (integer, width) = (self.get_integer(value)?, ty.lane_bits()?);
                let limit = BigInt::from(1) << (width - 1);
                self.path.decide(&integer.is_between(-&limit, 2 * limit - 1)).then_some(())?;
                (ty.element(), vec![integer.resize(width).into()])
            }
        };
        let constant = scalars[0].to_constant(given).filter(|_| scalars.len() == 1 && !given.is(TypeClasses::VECTOR));
        let constant = constant.unwrap_or_else(|| self.add_symbolic_constant(given, scalars));
        if given == ty { Some(constant) } else { (given == ty.element()).then(|| Const::splat(ty, constant)) }
    }
}

impl SymbolicExecutor for Executor {
    fn call_fact(&self, fact: &Fact, context: &MatchContext, arguments: &[RuleValue]) -> FactResult {
        work::charge(4);
        self.0.borrow_mut().call_fact(fact, context, arguments)
    }

    fn load_setting(&self, index: usize) -> RuleValue {
        self.0.borrow_mut().load_setting(index)
    }

    fn apply_operator(&self, operator: Operator, left: &RuleValue, right: &RuleValue) -> FactResult {
        work::charge(8);
        self.0.borrow_mut().apply_operator(operator, left, right)
    }

    fn concretize(&self, id: SymbolicId) -> Result<BigInt, String> {
        self.0.borrow_mut().concretize(id)
    }

    fn convert_to_constant(&self, value: &RuleValue, ty: Type) -> Option<Const> {
        if value.is_number() && !ty.element().is(TypeClasses::INT) {
            return RuleValue::int(value.number().ok()?).to_constant(ty).ok();
        }
        self.0.borrow_mut().convert_to_constant(value, ty)
    }

    fn convert_to_symbolic(&self, value: &RuleValue) -> Result<SymbolicId, String> {
        let mut state = self.0.borrow_mut();
        state
            .get_integer(value)
            .map_or_else(|| value.report_mismatch("an integer"), |integer| Ok(state.add_integer(integer)))
    }

    fn evaluate_condition(&self, value: Value) -> Option<bool> {
        let mut state = self.0.borrow_mut();
        let bits = (state.get_type(value)? == Type::bool()).then(|| state.match_integer_constant(value))??;
        Some(state.path.decide(&bits))
    }

    fn record_op(&self, function: &Function, op: Op) {
        work::charge(20);
        self.0.borrow_mut().record_op(function, op, true);
    }

    fn observe(&self, aspects: Aspects) {
        self.0.borrow_mut().aspects |= aspects;
    }
}
