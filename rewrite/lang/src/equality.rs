//! Bidirectional rules in an e-graph: the patterns to search for, and the terms equivalent to a match.

use std::sync::Arc;

use lanefold_ir::{Flags, Function, Op, Opcode, Value};

use crate::code::{Form, OpPattern};
use crate::demand::Variable;
use crate::resolve::Reversed;
use crate::runtime::{Machine, Registers};
use crate::{Candidate, Environment, EvalError, Library, RuleId, RuleValue};

/// The ops of a pattern, without its types, attributes and guards.
#[derive(Clone, Debug)]
pub struct OpcodePattern {
    /// The op.
    pub opcode: Opcode,
    /// The flags that it must have and no others, unless the pattern binds them.
    pub flags: Option<Flags>,
    /// The constraints on its operands. A negative index counts from the end.
    pub parts: Vec<(isize, Part)>,
}

/// A pattern's constraint on an operand.
#[derive(Clone, Debug)]
pub enum Part {
    /// It is the result of such an op.
    Op(OpcodePattern),
    /// It is some constant.
    Constant,
    /// It is this constant.
    Literal(RuleValue),
    /// It is the same as every other operand with this number.
    Variable(usize),
}

/// One form of a two-way rule, read in one direction.
#[derive(Clone, Debug)]
pub struct Direction {
    form: Candidate,
    reversed: Option<Arc<Reversed>>,
    /// The pattern to search for.
    pub opcode_pattern: OpcodePattern,
}

impl Direction {
    /// The rule.
    pub fn rule(&self) -> RuleId {
        self.form.rule
    }

    /// Whether it goes from right to left.
    pub fn is_reversed(&self) -> bool {
        self.reversed.is_some()
    }
}

/// `None` if an op of the pattern cannot be in an e-graph.
fn build_opcode_pattern(pattern: &OpPattern, form: Candidate, constants: &[Variable]) -> Option<OpcodePattern> {
    let opcode = pattern.op.opcode(form.member).filter(|opcode| opcode.def().is_term())?;
    let mut parts: Vec<_> =
        pattern.find_operand_indices(constants, form.swaps).map(|at| (at as isize, Part::Constant)).collect();
    let count = pattern.operands.len();
    for (index, operand) in pattern.operands.iter().enumerate() {
        let from_end = if pattern.rest.is_some_and(|(start, _)| index >= start) { count } else { 0 };
        let location = pattern.operand_index(index, count, form.swaps) as isize - from_end as isize;
        parts.extend(operand.bind.map(|slot| (location, Part::Variable(slot))));
        match &operand.form {
            Form::Any => {}
            Form::Same(slot) => parts.push((location, Part::Variable(*slot))),
            Form::Literal(literal) => parts.insert(0, (location, Part::Literal(literal.clone()))),
            Form::Op(inner) => parts.push((location, Part::Op(build_opcode_pattern(inner, form, constants)?))),
        }
    }
    let flags = pattern.bind_flags.or(pattern.bind_properties).is_none().then_some(pattern.flags);
    Some(OpcodePattern { opcode, flags, parts })
}

impl Library {
    /// Whether `rule` can run in an e-graph where it replaces `root`.
    pub fn is_equality(&self, rule: RuleId, root: Opcode) -> bool {
        let data = self.rule(rule);
        let has_opcode_pattern =
            |member| build_opcode_pattern(&data.pattern, Candidate { rule, member, swaps: 0 }, &[]).is_some();
        data.holds_both_ways(root) && data.within.is_none() && data.members_for(root).any(has_opcode_pattern)
    }

    /// Returns every direction in which an e-graph can apply `rule`.
    pub fn directions(&self, rule: RuleId) -> Vec<Direction> {
        let (data, reversed, mut all) = (self.rule(rule), self.reversed(rule).map(Arc::new), Vec::new());
        for &member in data.members.iter().filter(|&&it| data.root(it).is_some_and(|root| self.is_equality(rule, root)))
        {
            for reversed in [None].into_iter().chain(reversed.iter().map(Some)) {
                let pattern = reversed.map_or(&data.pattern, |reversed| &reversed.pattern);
                let constants = if reversed.is_none() { self.constant_variables(rule) } else { Vec::new() };
                let direction = |form| {
                    Some(Direction {
                        form,
                        reversed: reversed.cloned(),
                        opcode_pattern: build_opcode_pattern(pattern, form, &constants)?,
                    })
                };
                all.extend(pattern.forms(rule, member).filter_map(direction));
            }
        }
        all
    }

    /// Applies `direction` to `op`, and returns the rule's two sides, left first. Both stay in the function.
    ///
    /// From right to left it only proposes a left side. That counts if the rule as written, with its guards, matches it.
    pub fn equate(
        &self,
        environment: &Environment,
        function: &mut Function,
        op: Op,
        direction: &Direction,
    ) -> Result<Option<[Value; 2]>, EvalError> {
        let (mut left, mut form) = (op, direction.form);
        if let Some(reversed) = &direction.reversed {
            let mut frame = Registers::new(reversed.slots, form.member);
            if !reversed.pattern.matches(function, op, form, &mut frame) {
                return Ok(None);
            }
            let ty = function.ty(function.result(op));
            let built = Machine::new(self, environment, function, Some(op), &mut frame).build_before(
                op,
                &reversed.body,
                reversed.slots,
                &[ty],
            );
            let Some(proposed) = built.ok().and_then(|values| function.defining_op(values[0])) else { return Ok(None) };
            (left, form.swaps) = (proposed, 0);
        }
        let Ok(found) = self.try_match(environment, function, left, form)? else { return Ok(None) };
        Ok(Some([function.result(left), self.build(environment, function, found)?[0]]))
    }
}
