//! Branches, loops and regions. Control flow on known values is executed; on values of the program it builds structured ops.

use lanefold_ir::{Attr, Block, Const, InsertionPoint, Op, OpDescriptor, Role, Type, Types, Typing, Value, Values};
use smallvec::SmallVec;

use super::builder::{Builder, get_default_type};
use super::bytecode::{Accumulation, Address, CodeRange, Iteration, Loop, Operand, Register, StagedIf};
use super::machine::Frame;
use super::{Execution, Machine};
use crate::RuleValue;
use crate::code::Side;

type Leaves<'v> = SmallVec<&'v RuleValue, 4>;

/// Everything in the nested lists of `value` that is not a list, in order.
pub(super) fn collect_leaves(value: &RuleValue) -> Leaves<'_> {
    fn append<'v>(value: &'v RuleValue, leaves: &mut Leaves<'v>) {
        match value {
            RuleValue::List(items) => items.iter().for_each(|item| append(item, leaves)),
            leaf => leaves.push(leaf),
        }
    }
    let mut leaves = Leaves::new();
    append(value, &mut leaves);
    leaves
}

/// `template` with each leaf replaced by the next of `replacements`.
fn replace_leaves(template: &RuleValue, replacements: &mut impl Iterator<Item = RuleValue>) -> RuleValue {
    match template {
        RuleValue::List(items) => items.iter().map(|item| replace_leaves(item, replacements)).collect(),
        _ => replacements.next().unwrap_or(RuleValue::Poison),
    }
}

impl Builder<'_> {
    /// Adds an op whose regions are `blocks`.
    pub(super) fn add_region_op(
        &mut self,
        descriptor: OpDescriptor,
        operands: &[Value],
        results: &[Type],
        blocks: &[Block],
    ) -> Execution<Op> {
        Typing { descriptor, operands: &self.function.types(operands.iter().copied()), results }.check()?;
        let op = self.add_op(descriptor, operands, results, &[])?;
        self.function.regions(op).zip(blocks).for_each(|(region, &block)| self.function.append_block(block, region));
        Ok(op)
    }

    /// The type of the first of `candidates` that is a value of the program, or else the default type of a literal.
    pub(super) fn infer_common_type(&self, candidates: &[&RuleValue]) -> Execution<Type> {
        let value_type =
            candidates.iter().find_map(|candidate| candidate.as_value()).map(|value| self.function.ty(value));
        let ty = value_type.or_else(|| candidates.iter().find_map(|candidate| get_default_type(candidate)));
        Ok(ty.ok_or("a value that leaves a branch or loop has no type: write `constant(T, ..)`")?)
    }
}

impl Machine<'_> {
    pub(super) fn get_role_descriptor(&self, role: Role) -> Execution<OpDescriptor> {
        Ok(self.library.registry.role(role).ok_or("no dialect has an op for this")?.into())
    }

    /// Runs `build` with new ops going to `insertion_point`, unless this is a guard.
    pub(super) fn build_at<T>(
        &mut self,
        insertion_point: InsertionPoint,
        build: impl FnOnce(&mut Self) -> Execution<T>,
    ) -> Execution<T> {
        let outer = self.builder.insertion_point;
        self.builder.insertion_point = outer.map(|_| insertion_point);
        let built = build(self);
        self.builder.insertion_point = outer;
        built
    }

    fn evaluate_in_block(&mut self, frame: Frame, block: Block, code: &CodeRange) -> Execution<RuleValue> {
        self.build_at(InsertionPoint::End(block), |machine| machine.evaluate_range(frame, code))
    }

    /// Terminates `block` by yielding `leaves` as values of `types`.
    pub(super) fn add_yield(&mut self, block: Block, leaves: &[&RuleValue], types: &[Type]) -> Execution {
        if leaves.len() != types.len() {
            return Err(format!(
                "a branch or loop body gives {} value(s) where {} are needed",
                leaves.len(),
                types.len()
            )
            .into());
        }
        let values = self.builder.convert_all(leaves.iter().copied(), types, "a branch or loop body gives")?;
        let descriptor = self.get_role_descriptor(Role::Yield)?;
        self.build_at(InsertionPoint::End(block), |machine| {
            machine.builder.add_op(descriptor, &values, &[], &[]).map(|_| ())
        })
    }

    pub(super) fn execute_beside(
        &mut self,
        frame: Frame,
        destination: Register,
        side: Side,
        anchor: Operand,
        body: &CodeRange,
    ) -> Execution<Address> {
        let anchor = self.read(frame, anchor).to_op(self.builder.function)?;
        let next_op = match side {
            Side::Before => anchor,
            Side::After => self.builder.function.next_op(anchor).ok_or("nothing can follow a terminator")?,
        };
        let value = self.build_at(InsertionPoint::Before(next_op), |machine| machine.evaluate_range(frame, body))?;
        self.write(frame, destination, value);
        Ok(body.addresses.end)
    }

    #[inline]
    pub(super) fn execute_if(&mut self, frame: Frame, destination: Register, branch: &StagedIf) -> Execution<Address> {
        let is_true = match self.read(frame, branch.condition) {
            &RuleValue::Bool(is_true) => is_true,
            condition @ &RuleValue::Value(value) => match (value.as_const().is_some() || self.builder.is_symbolic)
                .then(|| condition.to_bool().ok())
                .flatten()
            {
                Some(is_true) => is_true,
                None => return self.build_if(frame, destination, value, branch),
            },
            other => other.to_bool()?,
        };
        Ok(branch.arms[usize::from(!is_true)].addresses.start)
    }

    #[inline(never)]
    fn build_if(
        &mut self,
        frame: Frame,
        destination: Register,
        condition: Value,
        branch: &StagedIf,
    ) -> Execution<Address> {
        let likely = self.evaluate_range(frame, &branch.likely)?.to_integer()?;
        let blocks = [self.builder.function.create_block(), self.builder.function.create_block()];
        let then_value = self.evaluate_in_block(frame, blocks[0], &branch.arms[0])?;
        let else_value = self.evaluate_in_block(frame, blocks[1], &branch.arms[1])?;
        let (then_leaves, else_leaves) = (collect_leaves(&then_value), collect_leaves(&else_value));
        if then_leaves.len() != else_leaves.len() {
            return Err(
                format!("one arm gives {} value(s), and the other {}", then_leaves.len(), else_leaves.len()).into()
            );
        }
        // A leaf that is equal in both arms need not be a result of the op.
        let pairs = || then_leaves.iter().zip(&else_leaves).map(|(&then_leaf, &else_leaf)| [then_leaf, else_leaf]);
        let differing: Vec<_> = pairs().filter(|[then_leaf, else_leaf]| then_leaf != else_leaf).collect();
        let types = differing.iter().map(|pair| self.builder.infer_common_type(pair)).collect::<Execution<Types>>()?;
        for (index, block) in blocks.into_iter().enumerate() {
            self.add_yield(block, &differing.iter().map(|pair| pair[index]).collect::<Leaves>(), &types)?;
        }
        let descriptor = OpDescriptor::new(self.get_role_descriptor(Role::If)?.opcode, &[Attr::Int(likely)]);
        let op = self.builder.add_region_op(descriptor, &[condition], &types, &blocks)?;
        let mut results = self.builder.function.results(op).map(RuleValue::Value);
        let mut merged =
            pairs().filter_map(|[first, second]| if first == second { Some(first.clone()) } else { results.next() });
        self.write(frame, destination, replace_leaves(&then_value, &mut merged));
        // The `else` arm is followed by the move of its result.
        Ok(branch.arms[1].addresses.end + 1)
    }

    pub(super) fn execute_loop(&mut self, frame: Frame, destination: Register, repeat: &Loop) -> Execution<Address> {
        match repeat.iteration {
            Iteration::List(list) => {
                let list = self.read(frame, list).clone();
                self.unroll_loop(frame, destination, repeat, list.items()?.iter().cloned())?;
            }
            Iteration::Range(start, end) => {
                let bounds = [start, end].map(|bound| self.read(frame, bound).clone());
                if bounds.iter().all(|bound| bound.as_value().is_none()) {
                    let range = self.builder.convert_range(&bounds[0], &bounds[1])?;
                    self.unroll_loop(frame, destination, repeat, range.map(RuleValue::Int))?;
                } else {
                    self.build_loop(frame, destination, repeat, Some(bounds))?;
                }
            }
            Iteration::Unbounded => self.build_loop(frame, destination, repeat, None)?,
        }
        Ok(repeat.body.addresses.end)
    }

    fn unroll_loop(
        &mut self,
        frame: Frame,
        destination: Register,
        repeat: &Loop,
        items: impl Iterator<Item = RuleValue>,
    ) -> Execution {
        let mut results = SmallVec::<RuleValue, 8>::new();
        for item in items {
            self.write(frame, repeat.item, item);
            let result = self.evaluate_range(frame, &repeat.body)?;
            match repeat.accumulation {
                Accumulation::Map => results.push(result),
                Accumulation::Carry => self.write(frame, destination, result),
                Accumulation::Search(expected) if result.to_bool()? == expected => {
                    self.write(frame, destination, expected.into());
                    return Ok(());
                }
                Accumulation::Search(_) => {}
            }
        }
        match repeat.accumulation {
            Accumulation::Map if results.is_empty() => self.write(frame, destination, RuleValue::unit()),
            Accumulation::Map => self.write(frame, destination, results.into_iter().collect()),
            Accumulation::Search(expected) => self.write(frame, destination, (!expected).into()),
            Accumulation::Carry => {}
        }
        Ok(())
    }

    /// Builds a `cf.for` over `bounds`, or without them a `cf.loop`.
    #[inline(never)]
    fn build_loop(
        &mut self,
        frame: Frame,
        destination: Register,
        repeat: &Loop,
        bounds: Option<[RuleValue; 2]>,
    ) -> Execution {
        let initial = match repeat.accumulation {
            Accumulation::Search(_) => {
                return Err("`any` and `all` need bounds that are known when the rule is applied".into());
            }
            Accumulation::Carry => self.read(frame, Operand::from_register(destination)).clone(),
            Accumulation::Map => RuleValue::unit(),
        };
        let (block, mut operands) = (self.builder.function.create_block(), Values::new());
        if let Some(bounds) = &bounds {
            let ty = self.builder.infer_common_type(&bounds.each_ref())?;
            operands = self.builder.convert_all(bounds.iter(), &[ty, ty], "a bound is")?;
            operands.push(Const::int(ty, 1).into());
            let index = self.builder.function.add_param(block, ty);
            self.write(frame, repeat.item, RuleValue::Value(index));
        }
        let initial_leaves = collect_leaves(&initial);
        let types =
            initial_leaves.iter().map(|&leaf| self.builder.infer_common_type(&[leaf])).collect::<Execution<Types>>()?;
        operands.extend(self.builder.convert_all(initial_leaves.iter().copied(), &types, "a carry starts as")?);
        let params: Values = types.iter().map(|&ty| self.builder.function.add_param(block, ty)).collect();
        self.write(frame, destination, replace_leaves(&initial, &mut params.into_iter().map(RuleValue::Value)));
        let next = self.evaluate_in_block(frame, block, &repeat.body)?;
        let yielded_types: Types = bounds.is_none().then(Type::bool).into_iter().chain(types.iter().copied()).collect();
        self.add_yield(block, &collect_leaves(&next), &yielded_types)?;
        let descriptor = self.get_role_descriptor(if bounds.is_some() { Role::For } else { Role::Loop })?;
        let op = self.builder.add_region_op(descriptor, &operands, &types, &[block])?;
        let results = replace_leaves(&initial, &mut self.builder.function.results(op).map(RuleValue::Value));
        self.write(frame, destination, results);
        Ok(())
    }

    /// Builds an op whose one region is open and contains what `body` builds. Returns the value of `body`.
    pub(super) fn build_open_region(
        &mut self,
        frame: Frame,
        descriptor: OpDescriptor,
        operands: &[Value],
        body: &CodeRange,
    ) -> Execution<RuleValue> {
        let block = self.builder.function.create_block();
        self.builder.add_region_op(descriptor, operands, &[], &[block])?;
        let value = self.evaluate_in_block(frame, block, body)?;
        self.add_yield(block, &[], &[]).map(|()| value)
    }
}
