//! Matching a rule at an op, and applying it.

use lanefold_ir::{Arity, Block, Diagnostic, Effect, Flags, Function, Op, Opcode, Symbol, Traits, Type, Value, Values};

use smallvec::SmallVec;

use crate::code::{Body, Expr, Form, GroupPattern, OpPattern, Pattern, RegionPattern, ValuePattern, Yielded};
use crate::runtime::{Machine, Registers};
use crate::{Candidate, Environment, EvalError, Library, Location, Rule, RuleId, RuleValue};

/// The maximum number of ops between a matched read of memory and the root.
const MAX_READ_DISTANCE: usize = 64;

/// The maximum number of users of one value that are tried as a further root.
const MAX_SIBLING_CANDIDATES: usize = 16;

/// A rule that matches an op, with its variables bound.
#[derive(Clone, Debug)]
pub struct Match {
    /// The rule.
    pub rule: RuleId,
    root: Op,
    registers: Registers,
    /// For a rule with several roots, the further ones and the op before which it builds.
    further_roots: Option<Box<(Vec<Op>, Op)>>,
}

#[derive(Clone, Debug)]
enum Cause {
    Opcode(Option<Opcode>),
    Flags(Flags),
    Attribute(&'static str, RuleValue),
    Type(Type),
    OperandCount(usize),
    NotLiteral(Value),
    NotSame,
    Predicate,
    Effect(Opcode),
    Outside(Opcode),
    Contents,
    NoSibling,
    NoPosition,
    /// A guard of a rule with several roots is false.
    SharedGuard,
    /// The guard with this index is false.
    Guard(usize, Candidate),
}

/// Why a rule does not match an op.
#[derive(Clone, Debug)]
pub struct Mismatch {
    /// The part of the rule that failed.
    pub location: Location,
    cause: Cause,
}

impl Mismatch {
    /// Whether the pattern matched, and only a guard failed.
    pub fn is_guard(&self) -> bool {
        matches!(self.cause, Cause::Guard(..) | Cause::SharedGuard)
    }
}

struct Matcher<'a> {
    function: &'a Function,
    root: Op,
    member: Option<Symbol>,
    swaps: u32,
    frame: &'a mut [RuleValue],
    /// The block whose contents are being matched, and its ops that have been.
    region: Option<(Block, Vec<Op>)>,
}

impl<'a> Matcher<'a> {
    #[inline]
    fn new(function: &'a Function, root: Op, form: Candidate, frame: &'a mut [RuleValue]) -> Self {
        Matcher { function, root, member: form.member, swaps: form.swaps, frame, region: None }
    }
}

fn require(holds: bool, location: Location, cause: impl FnOnce() -> Cause) -> Result<(), Mismatch> {
    if holds { Ok(()) } else { Err(Mismatch { location, cause: cause() }) }
}

impl Matcher<'_> {
    fn op(&mut self, pattern: &OpPattern, op: Op) -> Result<(), Mismatch> {
        let (function, descriptor, location) = (self.function, self.function.descriptor(op), pattern.location);
        require(pattern.op.opcode(self.member) == Some(descriptor.opcode), location, || {
            Cause::Opcode(Some(descriptor.opcode))
        })?;
        require(descriptor.flags.contains(pattern.flags), location, || Cause::Flags(pattern.flags - descriptor.flags))?;
        for (name, expected) in &pattern.attrs {
            let found = descriptor.opcode.def().attr_index(name).map_or(RuleValue::Poison, |index| {
                RuleValue::from_attr(&descriptor.attrs.values()[index], descriptor.opcode.def().attrs[index].kind)
            });
            require(expected.matches(&found, self.frame), location, || Cause::Attribute(name, found))?;
        }
        pattern.bind_flags.into_iter().for_each(|slot| self.frame[slot].assign(RuleValue::Flags(descriptor.flags)));
        pattern.bind_properties.into_iter().for_each(|slot| self.frame[slot].assign(RuleValue::Properties(descriptor)));
        if let Some(slot) = pattern.bind_results {
            self.frame[slot] = function.results(op).map(|result| RuleValue::Type(function.ty(result))).collect();
        }
        require(pattern.results.is_empty() || pattern.results.len() == function.results(op).len(), location, || {
            Cause::Opcode(Some(descriptor.opcode))
        })?;
        for (expected, ty) in pattern.results.iter().zip(function.results(op).map(|result| function.ty(result))) {
            require(expected.matches(&RuleValue::Type(ty), self.frame), location, || Cause::Type(ty))?;
        }
        if !pattern.groups.is_empty() {
            return self.match_groups(pattern, op).and_then(|()| self.match_children(pattern, op));
        }
        let (mut count, named) = (function.operands(op).len(), pattern.operands.len());
        if let Some(slot) = pattern.predicate {
            count -= descriptor.opcode.def().predicate_operands;
            let predicate = || function.operands(op).skip(count).map(RuleValue::Value);
            match predicate().len() {
                0 if op == self.root => self.frame[slot] = RuleValue::unit(),
                0 => {}
                _ if op == self.root => self.frame[slot] = predicate().collect(),
                _ => require(self.frame[slot].spread().iter().cloned().eq(predicate()), location, || Cause::Predicate)?,
            }
        }
        require(count == named || count > named && pattern.rest.is_some(), location, || Cause::OperandCount(count))?;
        if let Some((start, slot)) = pattern.rest {
            self.frame[slot] = function.operands(op).skip(start).take(count - named).map(RuleValue::Value).collect();
        }
        for (index, operand) in pattern.operands.iter().enumerate() {
            self.value(operand, function.operand(op, pattern.operand_index(index, count, self.swaps)))?;
        }
        if pattern.regions.is_empty() && pattern.successors.is_empty() {
            Ok(())
        } else {
            self.match_children(pattern, op)
        }
    }

    #[inline(never)]
    fn match_groups(&mut self, pattern: &OpPattern, op: Op) -> Result<(), Mismatch> {
        let operands = self.function.collect_operands(op);
        let ranges = self.function.descriptor(op).get_operand_ranges(operands.len());
        let ranges =
            ranges.map_err(|_| Mismatch { location: pattern.location, cause: Cause::OperandCount(operands.len()) })?;
        for (group, range) in pattern.groups.iter().zip(ranges) {
            let mut values = operands[range.clone()].iter().copied().map(RuleValue::Value);
            match *group {
                GroupPattern::Operand(index) => self.value(&pattern.operands[index], operands[range.start])?,
                GroupPattern::Bind(slot, Arity::Optional) => {
                    self.frame[slot] = RuleValue::Option(values.next().map(Into::into))
                }
                GroupPattern::Bind(slot, _) => self.frame[slot] = values.collect(),
            }
        }
        Ok(())
    }

    /// Matches the regions and the successors of `op`.
    #[inline(never)]
    fn match_children(&mut self, pattern: &OpPattern, op: Op) -> Result<(), Mismatch> {
        let function = self.function;
        let mut regions = function
            .regions(op)
            .map(|region| function.blocks(region).next().map_or(RuleValue::Poison, RuleValue::Region));
        for (&slot, is_list) in pattern.regions.iter().zip(function.opcode(op).def().list_variadic_regions()) {
            self.frame[slot] =
                if is_list { regions.by_ref().collect() } else { regions.next().unwrap_or(RuleValue::Poison) };
        }
        let mut successors = function.successors(op).enumerate().map(|(index, block)| {
            let arguments = function.arguments(op, index).map(RuleValue::Value).collect();
            RuleValue::Record(Symbol::new("Successor"), [RuleValue::Block(block), arguments].into())
        });
        for &slot in &pattern.successors {
            let is_list = function.opcode(op).def().successors.is_none();
            self.frame[slot] =
                if is_list { successors.by_ref().collect() } else { successors.next().unwrap_or(RuleValue::Poison) };
        }
        for contents in &pattern.contents {
            let blocks: Vec<_> =
                function.regions(op).skip(contents.index).take(1).flat_map(|region| function.blocks(region)).collect();
            let [block] = blocks[..] else {
                return Err(Mismatch { location: contents.location, cause: Cause::Contents });
            };
            let outer_region = self.region.replace((block, Vec::new()));
            let result = self.match_contents(contents, block);
            self.region = outer_region;
            result?;
        }
        Ok(())
    }

    fn match_contents(&mut self, pattern: &RegionPattern, block: Block) -> Result<(), Mismatch> {
        let (function, mismatch) = (self.function, || Mismatch { location: pattern.location, cause: Cause::Contents });
        let terminator =
            function.terminator(block).filter(|&op| function.opcode(op).name() == "cf.yield").ok_or_else(mismatch)?;
        let (params, others) = function.params(block).split_at_checked(pattern.params.len()).ok_or_else(mismatch)?;
        require(others.is_empty() || pattern.rest.is_some(), pattern.location, || Cause::Contents)?;
        pattern.params.iter().zip(params).for_each(|(&slot, &param)| self.frame[slot] = param.into());
        pattern
            .rest
            .into_iter()
            .for_each(|slot| self.frame[slot] = others.iter().copied().map(RuleValue::Value).collect());
        match &pattern.yielded {
            Yielded::Op(inner) => {
                let op = function
                    .previous_op(terminator)
                    .filter(|&op| function.results(op).eq(function.operands(terminator)));
                let op = op.ok_or_else(mismatch)?;
                self.record_op_in_region(op);
                self.op(inner, op)?;
            }
            Yielded::Values(values) => {
                require(values.len() == function.operands(terminator).len(), pattern.location, || Cause::Contents)?;
                values
                    .iter()
                    .zip(function.operands(terminator))
                    .try_for_each(|(inner, value)| self.value(inner, value))?;
            }
        }
        let matched_ops = self.region.as_ref().map_or(&[][..], |region| &region.1);
        require(function.ops(block).all(|op| op == terminator || matched_ops.contains(&op)), pattern.location, || {
            Cause::Contents
        })
    }

    #[inline]
    fn record_op_in_region(&mut self, op: Op) {
        if let Some((_, ops)) = self.region.as_mut().filter(|(block, _)| self.function.block_of(op) == Some(*block)) {
            ops.push(op);
        }
    }

    fn value(&mut self, pattern: &Pattern, value: Value) -> Result<(), Mismatch> {
        let (function, location) = (self.function, pattern.location);
        match &pattern.form {
            // A variable may be used outside the region, so it cannot stand for a value of the region.
            Form::Any if let (Some((block, _)), Some(_)) = (&self.region, pattern.bind) => {
                require(function.defining_block(value) != Some(*block), location, || Cause::Contents)?
            }
            Form::Any => {}
            Form::Same(slot) => require(self.frame[*slot].as_value() == Some(value), location, || Cause::NotSame)?,
            Form::Literal(literal) => {
                let is_equal = value.as_const().is_some_and(|constant| literal.denotes_constant(constant));
                require(is_equal, location, || Cause::NotLiteral(value))?;
            }
            Form::Op(inner) => {
                let op = function.defining_op(value).filter(|&op| function.results(op).len() == 1);
                let op = op.ok_or(Mismatch { location, cause: Cause::Opcode(None) })?;
                self.record_op_in_region(op);
                self.op(inner, op)?;
                require(self.can_repeat_at_root(op), location, || Cause::Effect(function.opcode(op)))?;
            }
        }
        if let Some(slot) = pattern.bind {
            self.frame[slot].assign(RuleValue::Value(value));
        }
        let is_typed = matches!(pattern.ty, ValuePattern::Any)
            || pattern.ty.matches(&RuleValue::Type(function.ty(value)), self.frame);
        require(is_typed, location, || Cause::Type(function.ty(value)))
    }

    /// Whether `op` would give the same result at the root's position, where a rule builds.
    fn can_repeat_at_root(&self, op: Op) -> bool {
        let function = self.function;
        let mut between =
            std::iter::successors(function.next_op(op), |&op| function.next_op(op)).take(MAX_READ_DISTANCE);
        match function.effect(op) {
            Effect::Pure | Effect::Traps => true,
            Effect::Reads => {
                between.find(|&op| {
                    op == self.root
                        || function.effect(op) == Effect::Writes && !function.opcode(op).is(lanefold_ir::Traits::WEAK)
                }) == Some(self.root)
            }
            Effect::Writes => false,
        }
    }
}

impl OpPattern {
    /// Whether it matches `root`. If so, it binds its variables in `frame`.
    pub(crate) fn matches(&self, function: &Function, root: Op, form: Candidate, frame: &mut [RuleValue]) -> bool {
        Matcher::new(function, root, form, frame).op(self, root).is_ok()
    }
}

/// Checks that the function stays well formed when `root` is erased, with `values` for its results.
fn check_replacement(function: &Function, root: Op, values: &[Value]) -> Result<(), &'static str> {
    let is_terminator = |op: Op| function.opcode(op).is(Traits::TERMINATOR);
    if is_terminator(root) && !function.previous_op(root).is_some_and(is_terminator) {
        return Err("a rule that replaces a terminator must build a terminator last");
    }
    let blocks = function.collect_nested_ops(root).into_iter().filter_map(|op| Some((op, function.block_of(op)?)));
    let mut inner_values =
        blocks.flat_map(|(op, block)| function.results(op).chain(function.params(block).iter().copied()));
    let escapes = |value: Value| {
        values.contains(&value) || function.users(value).any(|user| !function.is_proper_ancestor(root, user))
    };
    if inner_values.any(escapes) { Err("the right side uses a value of the region that it replaces") } else { Ok(()) }
}

/// A guard that reads no variable, so that its value is the same for every rule at one op.
#[derive(Clone, Copy, PartialEq)]
enum SharedGuard {
    Native(usize),
    Definition(usize),
}

impl SharedGuard {
    #[inline]
    fn from_body(guard: &Body) -> Option<SharedGuard> {
        match &guard.code.expr {
            Expr::Fact(index, arguments) if arguments.is_empty() => Some(SharedGuard::Native(*index)),
            Expr::Def(index, arguments) if arguments.is_empty() => Some(SharedGuard::Definition(*index)),
            _ => None,
        }
    }
}

/// The values of the guards that the candidates for one op share. Any edit of the function invalidates it.
#[derive(Default)]
pub struct GuardCache(SmallVec<(SharedGuard, bool), 4>);

impl GuardCache {
    #[inline]
    fn get(&self, guard: &Body) -> Option<bool> {
        let key = SharedGuard::from_body(guard)?;
        self.0.iter().find(|entry| entry.0 == key).map(|entry| entry.1)
    }
}

impl Library {
    /// Matches one form of a rule at `op`: its pattern, then its guards.
    pub fn try_match(
        &self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
        candidate: Candidate,
    ) -> Result<Result<Match, Mismatch>, EvalError> {
        self.try_match_cached(environment, function, op, candidate, &mut GuardCache::default())
    }

    /// The same, for one of several candidates at `op` that share `cache`.
    pub fn try_match_cached(
        &self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
        candidate: Candidate,
        cache: &mut GuardCache,
    ) -> Result<Result<Match, Mismatch>, EvalError> {
        let rule = self.rule(candidate.rule);
        let create_mismatch = |index: usize| Mismatch {
            location: rule.guards[index].code.location,
            cause: Cause::Guard(index, candidate),
        };
        if !cache.0.is_empty()
            && let Some(index) = rule.guards.iter().position(|guard| cache.get(guard) == Some(false))
        {
            return Ok(Err(create_mismatch(index)));
        }
        if let Some(parent_opcode) = rule.within.filter(|_| !crate::index::is_within(function, op, rule.within)) {
            return Ok(Err(Mismatch { location: rule.location, cause: Cause::Outside(parent_opcode) }));
        }
        let mut registers = Registers::new(rule.slots, candidate.member);
        if let Err(mismatch) = Matcher::new(function, op, candidate, &mut registers).op(&rule.pattern, op) {
            return Ok(Err(mismatch));
        }
        if !rule.pattern.siblings.is_empty() {
            let mut roots = vec![op];
            let position = self.match_further_roots(environment, function, candidate, &mut roots, &mut registers)?;
            let create_match = |position| Match {
                rule: candidate.rule,
                root: op,
                registers,
                further_roots: Some(Box::new((roots.split_off(1), position))),
            };
            return Ok(position.map(create_match));
        }
        Ok(match self.find_false_guard(environment, function, op, candidate, &mut registers, cache)? {
            Some(index) => Err(create_mismatch(index)),
            None => Ok(Match { rule: candidate.rule, root: op, registers, further_roots: None }),
        })
    }

    /// Whether the first guard of `candidate` reads no variable and is false at `op`, which has the root's opcode.
    ///
    /// It is evaluated only for a pattern that takes any operands, since matching that rejects little and builds a list.
    #[inline]
    pub fn is_rejected_by_guard(
        &self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
        candidate: Candidate,
    ) -> bool {
        let rule = self.rule(candidate.rule);
        let takes_any_operands = rule.pattern.rest.is_some() && rule.pattern.operands.is_empty();
        let Some(guard) = rule.guards.first().filter(|_| takes_any_operands && rule.within.is_none()) else {
            return false;
        };
        if !matches!(SharedGuard::from_body(guard), Some(SharedGuard::Native(_))) {
            return false;
        }
        let mut registers = Registers::new(rule.slots, candidate.member);
        let mut machine = Machine::new(self, environment, function, Some(op), &mut registers);
        // An error is reported by the full match, and only if the pattern matches.
        matches!(
            self.with_crash_context(candidate.rule, || machine.evaluate(guard, rule.slots, RuleValue::to_bool)),
            Ok(false)
        )
    }

    #[inline(always)]
    fn find_false_guard(
        &self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
        candidate: Candidate,
        registers: &mut Registers,
        cache: &mut GuardCache,
    ) -> Result<Option<usize>, EvalError> {
        let rule = self.rule(candidate.rule);
        let mut machine = Machine::new(self, environment, function, Some(op), registers);
        for (index, guard) in rule.guards.iter().enumerate() {
            if cache.get(guard) == Some(true) {
                continue;
            }
            let is_satisfied = self
                .with_crash_context(candidate.rule, || machine.evaluate(guard, rule.slots, RuleValue::to_bool))
                .map_err(|error| self.attribute_to_rule(error, candidate.rule, machine.function(), op))?;
            if let Some(key) = SharedGuard::from_body(guard) {
                cache.0.push((key, is_satisfied));
            }
            if !is_satisfied {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Extends `roots` by backtracking until all roots and the guards match. Returns the op before which to build.
    fn match_further_roots(
        &self,
        environment: &Environment,
        function: &mut Function,
        candidate: Candidate,
        roots: &mut Vec<Op>,
        registers: &mut Registers,
    ) -> Result<Result<Op, Mismatch>, EvalError> {
        let rule = self.rule(candidate.rule);
        let Some((shared, pattern)) = rule.pattern.siblings.get(roots.len() - 1) else {
            let Some(position) = crate::roots::find_common_position(function, roots) else {
                return Ok(Err(Mismatch { location: rule.pattern.location, cause: Cause::NoPosition }));
            };
            let false_guard = self.find_false_guard(
                environment,
                function,
                roots[0],
                candidate,
                registers,
                &mut GuardCache::default(),
            )?;
            let create_mismatch =
                |index: usize| Mismatch { location: rule.guards[index].code.location, cause: Cause::SharedGuard };
            return Ok(false_guard.map_or(Ok(position), |index| Err(create_mismatch(index))));
        };
        let mut result = Err(Mismatch { location: pattern.location, cause: Cause::NoSibling });
        let is_candidate =
            |&user: &Op| Some(function.opcode(user)) == pattern.op.opcode(candidate.member) && !roots.contains(&user);
        let users = registers[*shared].as_value().into_iter().flat_map(|value| function.users(value));
        for user in Vec::from_iter(users.filter(is_candidate).take(MAX_SIBLING_CANDIDATES)) {
            if result.is_err() && pattern.matches(function, user, candidate, registers) {
                roots.push(user);
                result = self.match_further_roots(environment, function, candidate, roots, registers)?;
                roots.pop_if(|_| result.is_err());
            }
        }
        Ok(result)
    }

    /// Builds the right side of a match before its op, and returns the values for the op's results. The op stays. Any
    /// further roots are replaced.
    pub fn build(
        &self,
        environment: &Environment,
        function: &mut Function,
        matched: Match,
    ) -> Result<Values, EvalError> {
        let Match { rule: id, root, mut registers, further_roots } = matched;
        let (rule, mut types) = (self.rule(id), function.types(function.results(root)));
        let (further_roots, position) = further_roots.map_or((Vec::new(), root), |entry| *entry);
        further_roots.iter().for_each(|&other| types.extend(function.types(function.results(other))));
        let mut machine = Machine::new(self, environment, function, Some(root), &mut registers);
        machine.set_moves_regions(rule.is_lowered_meaning);
        let built = self.with_crash_context(id, || machine.build_before(position, &rule.body, rule.slots, &types));
        let mut values = built.map_err(|error| self.attribute_to_rule(error, id, function, root))?;
        if function.opcode(root).is(Traits::TERMINATOR) || !rule.pattern.contents.is_empty() {
            let locate =
                |message: &str| EvalError::InvalidRule(self.error(rule.body.code.get_result_location(), message));
            check_replacement(function, root, &values)
                .map_err(|message| self.attribute_to_rule(locate(message), id, function, root))?;
        }
        if !further_roots.is_empty() {
            crate::roots::replace_further_roots(function, &further_roots, &mut values);
        }
        Ok(values)
    }

    fn with_crash_context<T>(&self, id: RuleId, work: impl FnOnce() -> T) -> T {
        let rule = self.rule(id);
        lanefold_ir::Crash::with_context(
            || format!("applying rule `{}` ({})", rule.name, self.locate(rule.location)),
            work,
        )
    }

    #[cold]
    fn attribute_to_rule(&self, error: EvalError, rule: RuleId, function: &Function, op: Op) -> EvalError {
        error.map(|error| {
            error.with_note(format!("when rule `{}` is applied to `{}`", self.rule(rule).name, function.describe(op)))
        })
    }

    /// A diagnostic, at the part of the rule that failed, that explains why `rule` does not match.
    pub fn explain(
        &self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
        rule: RuleId,
        mismatch: &Mismatch,
    ) -> Diagnostic {
        let text = self.text(mismatch.location);
        let message = match &mismatch.cause {
            Cause::Opcode(Some(found)) => format!("the pattern wants `{text}`, but the op is `{found}`"),
            Cause::Opcode(None) => {
                format!("the pattern wants `{text}`, but the operand is not the one result of an op")
            }
            Cause::Flags(missing) => format!("the op lacks the flag {}", RuleValue::Flags(*missing)),
            Cause::Attribute(name, found) => format!("the op's `{name}` is {found}"),
            Cause::Type(found) => format!("`{text}` does not match the type `{found}`"),
            Cause::OperandCount(count) => format!("the op has {count} operand(s)"),
            Cause::NotLiteral(value) => {
                format!("the pattern wants `{text}`, but the operand is {}", function.describe_value(*value))
            }
            Cause::NotSame => format!("`{text}` stands for two different values"),
            Cause::Predicate => format!("`{text}` has another mask or evl than the op that is replaced"),
            Cause::Effect(opcode) => format!("`{opcode}` touches memory, which may change before the op that uses it"),
            Cause::Outside(parent_opcode) => format!("its set applies only within a `{parent_opcode}`"),
            Cause::Contents => format!("`{text}` does not match all the parameters, ops and results of the region"),
            Cause::NoSibling => format!("no other op matches `{text}`"),
            Cause::NoPosition => "no position dominates all roots and has their operands, or a root is not pure".into(),
            Cause::Guard(..) | Cause::SharedGuard => format!("the guard `{text}` is false"),
        };
        let mut error = self.error(mismatch.location, message);
        let Cause::Guard(guard, form) = mismatch.cause else { return error };
        let mut frame = Registers::new(self.rule(rule).slots, form.member);
        self.rule(rule).pattern.matches(function, op, form, &mut frame);
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        for (name, slot) in self.rule(rule).variables.iter().filter(|(name, _)| words.contains(&name.as_str())) {
            let shown = if let RuleValue::Value(value) = frame[*slot] {
                function.describe_value(value)
            } else {
                frame[*slot].to_string()
            };
            error = error.with_note(format!("`{name}` is {shown}"));
        }
        let Rule { guards, slots, .. } = self.rule(rule);
        if let Expr::Binary(_, sides) = &guards[guard].code.expr {
            let mut machine = Machine::new(self, environment, function, Some(op), &mut frame);
            // An earlier guard may bind variables.
            guards[..guard].iter().for_each(|earlier| _ = machine.evaluate(earlier, *slots, RuleValue::to_bool));
            for side in sides.iter().filter(|it| !matches!(it.expr, Expr::Literal(_) | Expr::Local(_) | Expr::List(_)))
            {
                if let Ok(value) = machine.evaluate(&side.clone().into(), *slots, |value| Ok(value.clone())) {
                    error = error.with_note(format!("`{}` is {value}", self.text(side.location)));
                }
            }
        }
        error
    }
}
