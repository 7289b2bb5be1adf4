//! Conditions, branches and loops, whose binding time decides whether they are evaluated or built.

use lanefold_ir::{Type, TypeClasses};

use super::Checker;
use crate::code::{Code, Expr, If, Operator, Repeat, VariantPattern};
use crate::{IrType, Kind, Location, RuleType};

/// Loop-carried types that have not reached a fixed point after this many passes become `Any`.
const MAX_LOOP_PASSES: usize = 6;
/// In a deeper loop nest, loop-carried types are `Any`, since the number of passes is exponential in the depth.
const MAX_ITERATED_LOOP_DEPTH: usize = 4;

/// The part of `ty` for which the type predicate `name` returns `outcome`; `None` if `name` is not a type predicate.
pub(super) fn filter_by_predicate(name: &str, ty: &RuleType, outcome: bool) -> Option<RuleType> {
    let filter_kind = |tested: Kind, is_tested: fn(&Kind) -> bool| match ty.is_any() {
        true if outcome => tested.into(),
        _ => ty.filter(|kind| is_tested(kind) == outcome),
    };
    let filter_classes = |matching: IrType| {
        let allowed = if outcome { matching } else { matching.complement() };
        ty.flat_map(|kind| match *kind {
            Kind::Type(ty) => Some(Kind::Type(ty.intersect(allowed)?).into()),
            Kind::Value { ty, is_runtime } => Some(Kind::Value { ty: ty.intersect(allowed)?, is_runtime }.into()),
            _ => (!outcome || *kind == Kind::Any).then(|| kind.clone().into()),
        })
    };
    Some(match name {
        "is_number" => filter_kind(Kind::Int, |kind| *kind == Kind::Int),
        "is_string" => filter_kind(Kind::String, |kind| *kind == Kind::String),
        "is_list" => filter_kind(Kind::List(Kind::Any.into()), Kind::is_sequence),
        "is_vector" => filter_classes(IrType::of_classes(TypeClasses::VECTOR)),
        "is_int" => filter_classes(IrType::of_element(TypeClasses::INT)),
        "is_float" => filter_classes(IrType::of_element(TypeClasses::FLOAT)),
        "is_ptr" => filter_classes(IrType::of_element(TypeClasses::PTR)),
        _ => return None,
    })
}

fn may_be_value(ty: &RuleType) -> bool {
    ty.kinds().iter().any(|kind| matches!(kind, Kind::Value { .. } | Kind::Any))
}

/// `ty` after it has passed through a built branch or loop, where each literal may become a value.
fn stage(ty: &RuleType) -> RuleType {
    ty.flat_map(|kind| {
        Some(match kind {
            Kind::Tuple(items) => RuleType::tuple(items.iter().map(stage)),
            Kind::List(element) => Kind::List(stage(element)).into(),
            Kind::Int | Kind::Float | Kind::Bool(_) | Kind::Poison => RuleType::from_iter([kind.clone(), Kind::VALUE]),
            other => other.clone().into(),
        })
    })
}

impl Checker<'_> {
    /// Whether `ty` is a value that is known only when the program runs.
    pub(super) fn is_runtime_value(&self, ty: &RuleType) -> bool {
        !self.mode.has_tested_constants && matches!(ty.kinds(), [Kind::Value { is_runtime: true, .. }])
    }

    /// Refines the types of variables, given that `condition` is `outcome`.
    pub(super) fn narrow(&mut self, condition: &Code, outcome: bool) {
        match &condition.expr {
            Expr::Not(operand) => self.narrow(operand, !outcome),
            Expr::Binary(operator @ (Operator::And | Operator::Or), sides)
                if outcome == (*operator == Operator::And) =>
            {
                sides.iter().for_each(|side| self.narrow(side, outcome));
            }
            Expr::Fact(index, arguments) => {
                if let [argument] = &arguments[..]
                    && let (Expr::Local(slot), false) = (&argument.value.expr, argument.is_spread)
                    && let Some(ty) =
                        filter_by_predicate(self.library.facts[*index].name, &self.variables.get(*slot), outcome)
                {
                    self.variables.set(*slot, ty);
                }
            }
            _ => {}
        }
    }

    /// Checks code that runs only if `condition` is `outcome`. `known` is the value of the condition, if its types decide it.
    /// Returns `None` if the code is unreachable.
    fn check_conditional<T>(
        &mut self,
        condition: &Code,
        outcome: bool,
        known: Option<bool>,
        check: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let is_reachable = known != Some(!outcome);
        // The generic check of the same body covers what is unreachable for these argument types.
        if !is_reachable && self.is_instantiated {
            return None;
        }
        let outer = self.variables.clone();
        self.narrow(condition, outcome);
        let result = self.check_on_path(!is_reachable || known.is_none() && self.is_instantiated, check);
        // The variables that the code has declared stay, since a `let` condition binds some for later code.
        self.restore_narrowed(condition, &outer);
        is_reachable.then_some(result)
    }

    fn restore_narrowed(&mut self, condition: &Code, outer: &super::Variables) {
        match &condition.expr {
            Expr::Not(operand) => self.restore_narrowed(operand, outer),
            Expr::Binary(Operator::And | Operator::Or, sides) => {
                sides.iter().for_each(|side| self.restore_narrowed(side, outer))
            }
            Expr::Fact(_, arguments)
                if let [argument] = &arguments[..]
                    && let Expr::Local(slot) = argument.value.expr =>
            {
                self.variables.set(slot, outer.get(slot));
            }
            _ => {}
        }
    }

    /// Runs `check`, and drops its path-dependent errors if `may_be_infeasible`.
    fn check_on_path<T>(&mut self, may_be_infeasible: bool, check: impl FnOnce(&mut Self) -> T) -> T {
        let (first_error, result) = (self.errors.len(), check(self));
        self.errors.extract_if(first_error.., |error| may_be_infeasible && error.is_path_dependent).for_each(drop);
        result
    }

    fn check_condition_type(&mut self, condition: &Code) -> RuleType {
        let ty = self.check(condition, &Kind::Bool(None).into());
        if let [Kind::Value { ty: value_type, .. }] = ty.kinds()
            && value_type.intersect(IrType::of_type(Type::bool())).is_none()
        {
            return self.report_on_path(self.create_mismatch(
                condition.location,
                "a `Bool` or a value of type `i1`",
                &ty,
            ));
        }
        ty
    }

    /// Checks a condition that must be known when the rule is applied. Returns its value if the types decide it.
    pub(super) fn check_static_condition(&mut self, condition: &Code) -> Option<bool> {
        match &condition.expr {
            Expr::Not(operand) => self.check_static_condition(operand).map(|value| !value),
            Expr::Binary(operator @ (Operator::And | Operator::Or), sides) => {
                let (identity, left) = (*operator == Operator::And, self.check_static_condition(&sides[0]));
                match self
                    .check_conditional(&sides[0], identity, left, |checker| checker.check_static_condition(&sides[1]))
                {
                    None => left,
                    Some(right) => right.filter(|&right| left.is_some() || right != identity),
                }
            }
            Expr::Let(pattern, scrutinee) => {
                let ty = self.infer(scrutinee);
                self.bind_variant_pattern(pattern, &ty, scrutinee.location);
                None
            }
            _ => {
                let ty = self.check_condition_type(condition);
                if self.is_runtime_value(&ty) {
                    let message = "expected a condition that is known when the rule is applied, but this is a value of the program";
                    let help = "`&` and `|` combine values of the program, and `is_ones` tests for the constant `true`";
                    self.report_on_path(self.library.error(condition.location, message).with_help(help));
                }
                if let [Kind::Bool(value)] = ty.kinds() { *value } else { None }
            }
        }
    }

    pub(super) fn infer_if(&mut self, If { condition, likely, arms }: &If, location: Location) -> RuleType {
        let condition_type = self.check_condition_type(condition);
        let known = if let [Kind::Bool(value)] = condition_type.kinds() { *value } else { None };
        likely.iter().for_each(|likely| _ = self.check(likely, &Kind::Int.into()));
        let [then_type, else_type] = [(&arms[0], true), (&arms[1], false)].map(|(arm, outcome)| {
            let infer_arm = |checker: &mut Self| arm.as_ref().map_or(RuleType::tuple([]), |arm| checker.infer(arm));
            self.check_conditional(condition, outcome, known, infer_arm).unwrap_or_default()
        });
        if self.is_runtime_value(&condition_type) {
            self.require_building("branch on a value of the program", condition.location);
            if let (Some(first), Some(second)) = (then_type.count_leaves(), else_type.count_leaves())
                && first != second
            {
                return self.report_on_path(
                    self.library.error(location, format!("one arm gives {first} value(s), and the other {second}")),
                );
            }
        }
        // A built branch has the shape of its first arm.
        let joined = then_type.join(&else_type);
        match condition_type.kinds() {
            [Kind::Value { .. }] if then_type.count_leaves().is_some_and(|count| count != 1) => {
                stage(&then_type.join(&else_type.filter(Kind::is_sequence)))
            }
            _ if may_be_value(&condition_type) => stage(&joined),
            _ => joined,
        }
    }

    pub(super) fn infer_match(&mut self, scrutinee: &Code, arms: &[(Option<VariantPattern>, Code)]) -> RuleType {
        let ty = self.infer(scrutinee);
        arms.iter().fold(RuleType::default(), |joined, (pattern, body)| {
            pattern.iter().for_each(|pattern| self.bind_variant_pattern(pattern, &ty, scrutinee.location));
            joined.join(&self.check_on_path(self.is_instantiated, |checker| checker.infer(body)))
        })
    }

    /// The type of the items of a `for`, which is also `Value` if the loop may be built.
    fn infer_iteration(&mut self, source: &Code) -> (RuleType, BindingTime) {
        let Expr::Binary(Operator::Range, bounds) = &source.expr else {
            let list = self.check(source, &Kind::List(Kind::Any.into()).into());
            return (list.join_items(), BindingTime::Static);
        };
        let bounds = bounds.each_ref().map(|bound| self.check(bound, &RuleType::from_iter([Kind::Int, Kind::VALUE])));
        if bounds.iter().any(|bound| matches!(bound.kinds(), [Kind::Value { .. }])) {
            (Kind::Value { ty: IrType::of_classes(TypeClasses::INT), is_runtime: true }.into(), BindingTime::Dynamic)
        } else if bounds.iter().any(may_be_value) {
            (stage(&Kind::Int.into()), BindingTime::Unknown)
        } else {
            (Kind::Int.into(), BindingTime::Static)
        }
    }

    pub(super) fn infer_loop(&mut self, Repeat { over, carries, body }: &Repeat, location: Location) -> RuleType {
        let initial = carries.as_ref().map(|(_, initial)| self.infer(initial));
        let mut binding_time = BindingTime::Dynamic;
        if let Some((binder, source)) = over {
            let item_type;
            (item_type, binding_time) = self.infer_iteration(source);
            self.bind(binder, &item_type, source.location);
        }
        let infer_body = |checker: &mut Self, state: &RuleType| {
            carries.iter().for_each(|(binder, _)| checker.bind(binder, state, body.get_result_location()));
            checker.check_on_path(checker.is_instantiated, |checker| checker.infer(body))
        };
        if binding_time == BindingTime::Dynamic {
            self.require_building("build a loop", location);
            let state = initial.as_ref().map_or(RuleType::tuple([]), stage);
            let next = infer_body(self, &state);
            let expected = state.count_leaves().map(|count| count + usize::from(over.is_none()));
            if self.require_operand_leaves(&next, body.get_result_location())
                && let (Some(actual), Some(expected)) = (next.count_leaves(), expected)
                && actual != expected
            {
                let message = format!("a branch or loop body gives {actual} value(s) where {expected} are needed");
                self.report_on_path(self.library.error(body.get_result_location(), message));
            }
            return state;
        }
        let Some(initial) = initial else { return Kind::List(infer_body(self, &RuleType::default())).into() };
        let mut state = if binding_time == BindingTime::Unknown { stage(&initial) } else { initial };
        let first_error = self.errors.len();
        self.loop_depth += 1;
        for pass in 0.. {
            if pass == MAX_LOOP_PASSES || self.loop_depth > MAX_ITERATED_LOOP_DEPTH {
                state = Kind::Any.into();
            }
            // Only the errors for the final types count.
            self.errors.truncate(first_error);
            let next = state.join(&infer_body(self, &state)).widen(0);
            if std::mem::replace(&mut state, next) == state {
                break;
            }
        }
        self.loop_depth -= 1;
        // An initial `()` beside other types is a placeholder for a result that some iteration provides.
        let results = state.filter(|kind| !matches!(kind, Kind::Tuple(items) if items.is_empty()));
        if results.kinds().iter().any(|kind| !kind.is_sequence()) { results } else { state }
    }
}

/// When the bounds of a loop are known.
#[derive(Clone, Copy, PartialEq)]
enum BindingTime {
    /// When the rule is applied, so that the loop is unrolled.
    Static,
    /// When the program runs, so that the loop is built.
    Dynamic,
    Unknown,
}
