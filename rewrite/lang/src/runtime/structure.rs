//! Building the ops that have regions, successors, operand groups or computed types, and copying regions.

use lanefold_ir::{
    Attachments, Block, Function, InsertionPoint, Op, OpDescriptor, OpTyper, Region, Role, Traits, Type, Types, Typing,
    Value, Values,
};

use super::control::collect_leaves;
use super::machine::Frame;
use super::{Execution, Machine};
use crate::RuleValue;
use crate::symbolic::{concretize_attrs, with_executor};

impl Machine<'_> {
    /// Lets a call move the ops of a region of the root, so that lowering nested ops takes linear time.
    pub(crate) fn set_moves_regions(&mut self, is_enabled: bool) {
        self.builder.moved_regions = is_enabled.then(Vec::new);
    }

    /// Copies `region` of `source`, or else of this function, with `arguments` for its parameters. Returns what it yields
    /// or returns. Several blocks go into a `cf.region`.
    pub(super) fn inline_copy(
        &mut self,
        source: Option<&Function>,
        region: Region,
        arguments: &[RuleValue],
    ) -> Execution<RuleValue> {
        let function = source.unwrap_or(self.builder.function);
        let blocks: Vec<_> = function.blocks(region).collect();
        let types = function.types(function.params(blocks[0]).iter().copied());
        let (Some(position), Some(root), true) =
            (self.builder.insertion_point, self.builder.root, types.len() == arguments.len())
        else {
            return Err(format!("this takes {types:?}, and only a right side can call it").into());
        };
        let exit = self.get_role_descriptor(if source.is_some() { Role::Return } else { Role::Yield })?.opcode;
        let is_exit = |function: &Function, op: &Op| function.opcode(*op) == exit;
        let first_exit = blocks.iter().filter_map(|&block| function.terminator(block)).find(|op| is_exit(function, op));
        let result_types = match source {
            Some(source) => source.results.clone(),
            None => first_exit.map_or_else(Types::new, |op| function.types(function.operands(op))),
        };
        let arguments = self.builder.convert_all(arguments.iter(), &types, "the argument is")?;
        let (old_size, function) = (self.builder.function.size(), &mut *self.builder.function);
        let source: Option<(&Function, Attachments)> =
            source.map(|source| (source, function.bare_origin(root).attachments));
        let values = match (source, blocks.len() == 1 && first_exit.is_some()) {
            (None, true)
                if function.owner(blocks[0]) == Some(root)
                    && let Some(moved) = &mut self.builder.moved_regions =>
            {
                if moved.contains(&blocks[0]) {
                    return Err("a `lowers` clause can call each region only once".into());
                }
                moved.push(blocks[0]);
                move_block(function, blocks[0], position, &arguments)
            }
            (None, true) => function.copy_block(blocks[0], position, &arguments),
            (Some(source), true) => function.import_block(source, blocks[0], position, &arguments),
            (_, false) => {
                let copies = function.copy_region(source, region, Some(&arguments));
                let exits: Vec<_> = copies
                    .iter()
                    .filter_map(|&block| function.terminator(block))
                    .filter(|op| is_exit(function, op))
                    .collect();
                let (yield_opcode, wrapper) =
                    (self.get_role_descriptor(Role::Yield)?.opcode, self.get_role_descriptor(Role::Region)?);
                exits.into_iter().for_each(|op| self.builder.function.set_opcode(op, yield_opcode));
                let op = self.builder.add_op(wrapper, &[], &result_types, &[])?;
                attach_regions(self.builder.function, op, &[copies]);
                self.builder.function.results(op).collect()
            }
        };
        self.builder.consume_fuel(self.builder.function.size().saturating_sub(old_size))?;
        Ok(RuleValue::one_or_list(values.into_iter().map(RuleValue::Value)))
    }

    /// Returns the region whose entry block is `entry`.
    pub(super) fn get_region(&self, entry: Block) -> Execution<Region> {
        Ok(self.builder.function.region_of(entry).ok_or("this region has been erased")?)
    }

    /// Returns a detached block with `parameter_types`, in which `closure` has built its ops. It ends in a yield of the
    /// closure's result, as values of `yield_types` if they are known.
    pub(super) fn build_block(
        &mut self,
        frame: Frame,
        closure: &RuleValue,
        parameter_types: &[Type],
        yield_types: Option<Types>,
    ) -> Execution<Block> {
        let RuleValue::Closure(closure) = closure else { return Ok(closure.report_mismatch("a region or a lambda")?) };
        let block = self.builder.function.create_block();
        let params: Vec<_> =
            parameter_types.iter().map(|&ty| self.builder.function.add_param(block, ty).into()).collect();
        let result =
            self.build_at(InsertionPoint::End(block), |machine| machine.call_closure(frame, closure, &params))?;
        let leaves = collect_leaves(&result);
        let infer_types = || leaves.iter().map(|&leaf| self.builder.infer_common_type(&[leaf])).collect();
        let types = yield_types.map_or_else(infer_types, Ok)?;
        self.add_yield(block, &leaves, &types).map(|()| block)
    }

    /// Returns the blocks for a new region: the root's own the first time that they are named, and otherwise copies.
    fn take_region(&mut self, entry: Block, taken: &[Vec<Block>]) -> Execution<Vec<Block>> {
        let (region, function) = (self.get_region(entry)?, &mut *self.builder.function);
        if function.owner(entry) == self.builder.root && taken.iter().all(|blocks| blocks[0] != entry) {
            return Ok(function.blocks(region).collect());
        }
        let (old_size, copies) = (function.size(), function.copy_region(None, region, None));
        self.builder.consume_fuel(self.builder.function.size() - old_size).map(|()| copies)
    }

    fn convert_successor(&self, successor: &RuleValue) -> Result<(Block, Values), String> {
        let fields = if let RuleValue::Record(_, fields) = successor { &fields[..] } else { &[] };
        let [RuleValue::Block(block), RuleValue::List(arguments)] = fields else {
            return successor.report_mismatch("a successor");
        };
        let types = self.builder.function.types(self.builder.function.params(*block).iter().copied());
        if types.len() != arguments.len() {
            return Err(format!("this successor takes {types:?}, but has {} argument(s)", arguments.len()));
        }
        Ok((*block, self.builder.convert_all(arguments.iter(), &types, "a successor is given")?))
    }

    /// Checks that a new terminator would be the last op before the root, which it replaces.
    fn check_terminator_position(&self) -> Result<(), &'static str> {
        let (function, root) = (&*self.builder.function, self.builder.root);
        let is_terminator = |op: Op| function.opcode(op).is(Traits::TERMINATOR);
        let is_valid = root.is_some_and(|root| {
            self.builder.insertion_point == Some(InsertionPoint::Before(root))
                && is_terminator(root)
                && !function
                    .ops(function.block_of(root).unwrap_or(function.entry()))
                    .any(|op| op != root && is_terminator(op))
        });
        if is_valid { Ok(()) } else { Err("a terminator can be built only in place of a matched one, and only once") }
    }

    /// `arguments` has the operands or their groups, and then the regions or the successors.
    #[inline(never)]
    pub(super) fn build_structured_op(
        &mut self,
        frame: Frame,
        mut descriptor: OpDescriptor,
        arguments: &[RuleValue],
        explicit_results: Option<&[Type]>,
        metadata: &[RuleValue],
    ) -> Execution<RuleValue> {
        let (library, opcode, def) = (self.library, descriptor.opcode, descriptor.opcode.def());
        let trailing_count = def.regions + def.successors.unwrap_or(1);
        let (groups, trailing) = arguments.split_at(arguments.len().checked_sub(trailing_count).ok_or_else(|| {
            format!("`{opcode}` takes {trailing_count} region(s) or successor(s) after its operands")
        })?);
        let list_members = |group: &RuleValue| match group {
            RuleValue::Option(member) if !def.segments.is_empty() => {
                member.iter().map(|member| (**member).clone()).collect()
            }
            RuleValue::List(members) if !def.segments.is_empty() => members.to_vec(),
            _ => vec![group.clone()],
        };
        let groups: Vec<Vec<RuleValue>> = groups.iter().map(list_members).collect();
        descriptor = descriptor.with_segment_sizes(groups.iter().map(Vec::len));
        descriptor = if self.builder.is_symbolic { concretize_attrs(descriptor)? } else { descriptor };
        let operands = self.convert_declared_operands(descriptor, &groups.concat(), explicit_results)?;
        let operand_types = self.builder.function.types(operands.iter().copied());
        let mut results = explicit_results
            .map_or_else(|| library.infer_results(descriptor, &operand_types), |types| Ok(types.into()));
        let mut regions: Vec<Vec<Block>> = Vec::new();
        for (index, argument) in trailing.iter().enumerate().take(def.regions) {
            let infer =
                |side| library.infer_region_types(descriptor, &operand_types, results.as_deref().ok(), (index, side));
            let blocks = match argument {
                RuleValue::Region(entry) => self.take_region(*entry, &regions)?,
                closure => vec![self.build_block(frame, closure, &infer(0)?, infer(1).ok())?],
            };
            let (function, yield_opcode) = (&*self.builder.function, self.get_role_descriptor(Role::Yield)?.opcode);
            let exit = blocks
                .iter()
                .filter_map(|&block| function.terminator(block))
                .find(|&op| function.opcode(op) == yield_opcode);
            results = results.or_else(|reason| exit.map(|op| function.types(function.operands(op))).ok_or(reason));
            regions.push(blocks);
        }
        let results = results.map_err(super::builder::add_result_type_hint(opcode))?;
        let typing = Typing { descriptor, operands: &operand_types, results: &results };
        match def.regions {
            0 if self.builder.is_symbolic => library.check_op(typing, &[])?,
            0 => library.check_op_cached(typing)?,
            _ => typing.check()?,
        }
        if let Some(values) = def.fold.and_then(|fold| fold(self.builder.function, descriptor, &operands, &results)) {
            return Ok(RuleValue::one_or_list(values.into_iter().map(RuleValue::Value)));
        }
        let is_terminator = opcode.is(Traits::TERMINATOR);
        if is_terminator {
            self.check_terminator_position()?;
        }
        let op = self.builder.add_op(descriptor, &operands, &results, metadata)?;
        attach_regions(self.builder.function, op, &regions);
        if is_terminator {
            let successors =
                trailing.iter().flat_map(RuleValue::spread).map(|successor| self.convert_successor(successor));
            let successors = successors.collect::<Result<Vec<_>, _>>()?;
            self.builder.function.set_successors(op, &successors);
        }
        let function = &*self.builder.function;
        if def.regions > 0 {
            library.check_op_in(function, op)?;
        }
        // An op with its own flattening is valid only once its builder has moved it into place.
        if let Some(check) = def.check_structure.filter(|_| def.flatten.is_none()) {
            check(function, op).map_err(|reason| format!("`{opcode}` {reason}"))?;
        }
        if self.builder.is_symbolic && def.regions == 0 && !is_terminator {
            with_executor(|executor| executor.record_op(function, op));
        }
        Ok(RuleValue::one_or_list(function.results(op).map(RuleValue::Value)))
    }

    /// Converts the literals in `arguments` to the types that the declaration gives them.
    fn convert_declared_operands(
        &self,
        descriptor: OpDescriptor,
        arguments: &[RuleValue],
        results: Option<&[Type]>,
    ) -> Result<Values, String> {
        let get_type = |argument: &RuleValue| argument.as_value().map(|value: Value| self.builder.function.ty(value));
        let known_types: Vec<_> = arguments.iter().map(get_type).collect();
        let mut arguments = arguments.to_vec();
        for (argument, ty) in
            arguments.iter_mut().zip(self.library.complete_operand_types(descriptor, known_types, results))
        {
            if let (None, Some(ty)) = (argument.as_value(), ty) {
                *argument = argument
                    .to_constant(ty)
                    .map_err(|reason| format!("in an operand of `{}`: {reason}", descriptor.opcode))?
                    .into();
            }
        }
        self.builder.convert_operands(descriptor.opcode, &arguments, results.unwrap_or_default())
    }
}

fn attach_regions(function: &mut Function, op: Op, regions: &[Vec<Block>]) {
    for (region, blocks) in function.regions(op).zip(regions) {
        blocks.iter().for_each(|&block| function.append_block(block, region));
    }
}

/// Moves the ops of `block` to `position`, with `arguments` for its parameters. Returns what it yields.
fn move_block(function: &mut Function, block: Block, position: InsertionPoint, arguments: &[Value]) -> Values {
    for (param, &argument) in Values::from(function.params(block)).into_iter().zip(arguments) {
        function.replace_uses(param, argument);
    }
    let mut ops = Vec::from_iter(function.ops(block));
    let terminator = ops.pop();
    ops.into_iter().for_each(|op| function.move_op(op, position));
    terminator.map_or_else(Values::new, |op| function.collect_operands(op))
}
