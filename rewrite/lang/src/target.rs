//! Targets: what is legal, what it costs, and which types are converted.

use std::sync::{Arc, PoisonError};

use lanefold_ir::{ElementCount, Function, Op, Opcode, Symbol, Type, TypeClasses, Types, Typing};

use crate::code::{Body, ValuePattern};
use crate::runtime::{Machine, Registers};
use crate::{Environment, EvalError, Library, Location, RuleValue};

/// The id of a target in its library.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct TargetId(pub(crate) u32);

/// The variables of a legality clause, in the order of their slots.
pub(crate) const CLAUSE_VARIABLES: [&str; 6] = ["op", "V", "N", "T", "types", "flags"];

#[derive(Clone, Debug)]
pub(crate) enum Selector {
    Op(Opcode),
    /// Every op whose name starts so, also those declared later.
    Prefix(Box<str>),
}

impl Selector {
    fn selects(&self, opcode: Opcode) -> bool {
        match self {
            Selector::Op(selected) => *selected == opcode,
            Selector::Prefix(prefix) => opcode.name().starts_with(&**prefix),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub included: Vec<Selector>,
    pub excluded: Vec<Selector>,
}

impl Selection {
    pub fn contains(&self, opcode: Opcode) -> bool {
        let selects = |selector: &Selector| selector.selects(opcode);
        self.included.iter().any(selects) && !self.excluded.iter().any(selects)
    }

    /// The selected ops among `all`, once for each selector that names them.
    pub fn among<'a>(&'a self, all: &'a [Opcode]) -> impl Iterator<Item = Opcode> + 'a {
        let named = move |selector: &'a Selector| {
            let candidates = match selector {
                Selector::Op(opcode) => std::slice::from_ref(opcode),
                Selector::Prefix(_) => all,
            };
            candidates.iter().copied().filter(|&opcode| selector.selects(opcode))
        };
        self.included.iter().flat_map(named).filter(|&opcode| !self.excluded.iter().any(|it| it.selects(opcode)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Clause {
    pub is_legal: bool,
    pub ops: Selection,
    pub guard: Option<Body>,
    pub cost: Option<Body>,
    pub reason: Option<Symbol>,
    pub slots: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct ConversionRule {
    pub from: ValuePattern,
    pub guard: Option<Body>,
    pub location: Location,
    /// `None` for the representation of the type.
    pub parts: Option<Body>,
    pub pack: Opcode,
    pub unpack: Opcode,
    pub slots: usize,
}

/// A `set` clause.
#[derive(Clone, Debug)]
pub(crate) struct SetClause {
    pub setting_index: usize,
    pub value: RuleValue,
    /// The features that a function must enable or disable for the clause to apply.
    pub conditions: Vec<String>,
}

/// How a target splits the values of a type.
#[derive(Clone, PartialEq, Debug)]
pub struct Conversion {
    /// The types of the parts.
    pub parts: Types,
    /// The op that makes the whole of its parts.
    pub pack: Opcode,
    /// The op that takes the whole apart.
    pub unpack: Opcode,
}

/// A target's verdict on an op.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Legality {
    /// It accepts the op, at this cost.
    Legal(f64),
    /// The op is illegal, with an optional reason.
    Illegal(Option<Symbol>),
}

/// What a machine, or a stage of a pipeline, accepts.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its name.
    pub name: Symbol,
    /// The location of its name.
    pub location: Location,
    /// The target that it extends.
    pub base: Option<TargetId>,
    /// The triples that it serves: the start of each, and the features that must be on.
    pub detects: Vec<(String, Vec<String>)>,
    pub(crate) clauses: Vec<Clause>,
    pub(crate) conversions: Vec<ConversionRule>,
    pub(crate) settings: Vec<SetClause>,
}

impl Library {
    /// The target, then the one that it extends, and so on.
    pub fn walk_base_targets(&self, target: Option<TargetId>) -> impl Iterator<Item = TargetId> + '_ {
        std::iter::successors(target, |&id| self.target(id).base)
    }

    /// The clauses about `opcode`, from the one that overrides all others down.
    fn clauses(&self, environment: &Environment, opcode: Opcode) -> impl Iterator<Item = &Clause> {
        let own = self.walk_base_targets(environment.target).flat_map(|id| self.target(id).clauses.iter().rev());
        let overrides = if environment.has_overrides { &self.overrides[..] } else { &[] };
        overrides.iter().rev().chain(own).filter(move |clause| clause.ops.contains(opcode))
    }

    /// Whether some shape of `opcode` may be legal, or be matched by a rule that is not built in.
    pub(crate) fn has_support(&self, environment: &Environment, opcode: Opcode) -> bool {
        let mut own_rules = self.rules.iter().filter(|rule| !self.is_built_in(rule.location.file));
        environment.target.is_none()
            || self.clauses(environment, opcode).any(|clause| clause.is_legal)
            || own_rules.any(|rule| rule.members_for(opcode).next().is_some())
    }

    /// The ops that pack and unpack the values whose types the target may convert.
    pub fn packing_ops(&self, target: Option<TargetId>) -> impl Iterator<Item = (Opcode, Opcode)> + '_ {
        self.walk_base_targets(target).flat_map(|id| &self.target(id).conversions).map(|rule| (rule.pack, rule.unpack))
    }

    /// The cost of every op with `opcode`, if the target accepts them all alike.
    pub fn uniform_cost(&self, environment: &Environment, opcode: Opcode) -> Option<f64> {
        let clause =
            self.clauses(environment, opcode).next().filter(|clause| clause.is_legal && clause.guard.is_none())?;
        let is_packing = self.packing_ops(environment.target).any(|(pack, unpack)| opcode == pack || opcode == unpack);
        clause
            .cost
            .as_ref()
            .map_or(Some(1.0), |cost| cost.code.literal().and_then(|cost| to_cost(cost).ok()))
            .filter(|_| !is_packing)
    }

    /// Whether the environment's target accepts `op`. The last clause that applies decides.
    pub fn check_legality(
        &self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
    ) -> Result<Legality, EvalError> {
        let opcode = function.opcode(op);
        let (operands, results) = (function.types(function.operands(op)), function.types(function.results(op)));
        for (whole, parts, is_pack) in [(&results, &operands, true), (&operands, &results, false)] {
            let is_packing = self
                .packing_ops(environment.target)
                .any(|(pack, unpack)| opcode == if is_pack { pack } else { unpack });
            if let (true, &[whole]) = (is_packing, &whole[..])
                && self.conversion(environment, whole)?.is_some_and(|conversion| conversion.parts == *parts)
            {
                return Ok(Legality::Legal(0.0));
            }
        }
        let data = data_type(environment, opcode, &operands, &results);
        let variables = [
            RuleValue::Opcode(opcode),
            RuleValue::Type(data),
            data.lanes().unwrap_or(ElementCount::fixed(1)).into(),
            RuleValue::Type(data.element()),
            operands.iter().chain(&results).map(|&ty| RuleValue::Type(ty)).collect(),
            RuleValue::Flags(function.descriptor(op).flags),
        ];
        let mut registers = Registers::new(variables.len(), None);
        registers.iter_mut().zip(variables).for_each(|(register, value)| register.assign(value));
        let mut machine = Machine::new(self, environment, function, Some(op), &mut registers);
        for clause in self.clauses(environment, opcode) {
            if clause
                .guard
                .as_ref()
                .map_or(Ok(true), |guard| machine.evaluate(guard, clause.slots, RuleValue::to_bool))?
            {
                let cost =
                    clause.cost.as_ref().map_or(Ok(1.0), |cost| machine.evaluate(cost, clause.slots, to_cost))?;
                return Ok(if clause.is_legal { Legality::Legal(cost) } else { Legality::Illegal(clause.reason) });
            }
        }
        Ok(Legality::Illegal(None))
    }

    /// How the environment's target splits `ty`, if it does. The last conversion that applies decides.
    pub fn conversion(&self, environment: &Environment, ty: Type) -> Result<Option<Arc<Conversion>>, EvalError> {
        let known = || environment.conversions.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(conversion) = known().get(&ty) {
            return Ok(conversion.clone());
        }
        // The placeholder terminates the recursion of a clause that queries the parts of its own type.
        known().insert(ty, None);
        let conversion =
            self.compute_conversion(environment, ty).inspect_err(|_| _ = known().remove(&ty))?.map(Arc::new);
        known().insert(ty, conversion.clone());
        Ok(conversion)
    }

    fn compute_conversion(&self, environment: &Environment, ty: Type) -> Result<Option<Conversion>, EvalError> {
        for rule in self.walk_base_targets(environment.target).flat_map(|id| self.target(id).conversions.iter().rev()) {
            let mut registers = Registers::new(rule.slots, None);
            if !rule.from.matches(&RuleValue::Type(ty), &mut registers) {
                continue;
            }
            let mut function = Function::new("");
            let mut machine = Machine::new(self, environment, &mut function, None, &mut registers);
            if rule.guard.as_ref().map_or(Ok(true), |guard| machine.evaluate(guard, rule.slots, RuleValue::to_bool))? {
                let check = |parts: Types| {
                    Typing { descriptor: rule.pack.into(), operands: &parts, results: &[ty] }.check()?;
                    Typing { descriptor: rule.unpack.into(), operands: &[ty], results: &parts }.check()?;
                    if parts.contains(&ty) { Err(format!("`{ty}` cannot be a part of itself")) } else { Ok(parts) }
                };
                let parts = match &rule.parts {
                    Some(parts) => machine.evaluate(parts, rule.slots, |parts| check(parts.to_types()?))?,
                    None => (self.get_representation(ty).and_then(check))
                        .map_err(|reason| EvalError::InvalidRule(self.error(rule.location, reason)))?,
                };
                return Ok(Some(Conversion { parts, pack: rule.pack, unpack: rule.unpack }));
            }
        }
        Ok(None)
    }
}

fn to_cost(cost: &RuleValue) -> Result<f64, String> {
    match *cost {
        RuleValue::Float(cost) if cost >= 0.0 => Ok(cost),
        _ => cost.to_integer::<u32>().map(f64::from),
    }
}

/// The type that an op works on: its widest vector of data, or else of masks or addresses, or else its first type.
fn data_type(environment: &Environment, opcode: Opcode, operands: &[Type], results: &[Type]) -> Type {
    let is_data =
        |index| !matches!(opcode.def().signature.operand(index).map(|operand| operand.name), Some("mask" | "address"));
    let stored = operands.iter().enumerate().map(|(index, &ty)| (ty, is_data(index)));
    let yielded =
        results.iter().map(|&ty| (ty.field(0).filter(|first| first.is(TypeClasses::VECTOR)).unwrap_or(ty), true));
    let types: Vec<_> = yielded.chain(stored).collect();
    // A histogram's data is a scalar, updated in as many lanes as it has addresses.
    let lanes = types.iter().find_map(|(ty, _)| ty.lanes());
    let widest = |expected: fn(Type, bool) -> bool| {
        types
            .iter()
            .rev()
            .filter(|(ty, is_data)| expected(*ty, *is_data))
            .map(|(ty, _)| *ty)
            .max_by_key(|&ty| environment.layout.bits(ty))
    };
    let spread = || Some(Type::vector(lanes?, widest(|ty, is_data| is_data && ty.is(TypeClasses::LANE))?));
    widest(|ty, is_data| is_data && ty.is(TypeClasses::VECTOR))
        .or_else(spread)
        .or(types.first().map(|(ty, _)| *ty))
        .unwrap_or(Type::bool())
}
