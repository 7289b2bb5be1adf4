//! The virtual machine: instruction dispatch and calls.

use std::ops::Range;
use std::sync::Arc;

use lanefold_ir::{Function, InsertionPoint, Op, Type, Values};
use smallvec::SmallVec;

use super::builder::Builder;
use super::bytecode::{Address, CodeRange, Instruction, Item, Operand, Register, Routine};
use super::registers::FrameView;
use super::{Arguments, EvalError, Execution, MAX_DEPTH, Registers, Trap, TrapCause, operator};
use crate::code::{Body, Constructor, FieldRef, ValuePattern};
use crate::symbolic::with_executor;
use crate::value::Closure;
use crate::{Aspects, Environment, Library, Location, MatchContext, RuleValue};

/// One activation of a routine.
#[derive(Clone, Copy)]
pub(super) struct Frame<'r> {
    pub routine: &'r Routine,
    /// The index of its first register.
    pub base: usize,
}

impl Frame<'_> {
    fn get_callee_base(self) -> usize {
        self.base + self.routine.register_count
    }
}

pub(crate) struct Machine<'a> {
    pub(super) library: &'a Library,
    pub(super) environment: &'a Environment,
    pub(super) builder: Builder<'a>,
    pub registers: &'a mut Registers,
    depth: u32,
}

impl<'a> Machine<'a> {
    /// `registers` holds the inputs of the code that is to be executed.
    #[inline]
    pub fn new(
        library: &'a Library,
        environment: &'a Environment,
        function: &'a mut Function,
        root: Option<Op>,
        registers: &'a mut Registers,
    ) -> Self {
        Machine {
            library,
            environment,
            builder: Builder::new(function, root, environment.is_symbolic),
            registers,
            depth: 0,
        }
    }

    pub fn function(&self) -> &Function {
        self.builder.function
    }

    /// Executes `body`, whose first `input_count` slots are inputs, and converts its result.
    #[inline]
    pub fn evaluate<T>(
        &mut self,
        body: &Body,
        input_count: usize,
        convert: impl FnOnce(&RuleValue) -> Result<T, String>,
    ) -> Result<T, EvalError> {
        self.evaluate_with(body, input_count, |_, result| convert(result))
    }

    #[inline]
    fn evaluate_with<T>(
        &mut self,
        body: &Body,
        input_count: usize,
        convert: impl FnOnce(&Builder, &RuleValue) -> Result<T, String>,
    ) -> Result<T, EvalError> {
        let routine = body.get_routine(self.library, input_count).map_err(EvalError::InvalidRule)?;
        let frame = Frame { routine, base: 0 };
        self.registers.reserve(routine.register_count);
        let executed = self.run(frame, 0..routine.instructions.len() as Address);
        let converted = executed.and_then(|()| Ok(convert(&self.builder, self.read(frame, routine.result))?));
        converted.map_err(|trap| self.locate(trap, body.code.location))
    }

    /// Builds `body` just before `root`, and returns its result as values of `types`.
    pub fn build_before(
        &mut self,
        root: Op,
        body: &Body,
        input_count: usize,
        types: &[Type],
    ) -> Result<Values, EvalError> {
        self.builder.insertion_point = Some(InsertionPoint::Before(root));
        self.evaluate_with(body, input_count, |builder, result| builder.convert_results(result, types))
    }

    #[cold]
    fn locate(&self, trap: Trap, location: Location) -> EvalError {
        match *trap.0 {
            TrapCause::Message(message) => EvalError::InvalidRule(self.library.error(location, message)),
            TrapCause::Located(error) => {
                error.map(|it| it.or_at(location.span).in_source(self.library.source(location.file)))
            }
        }
    }

    /// Attributes `trap` to the instruction at `address`, and to the inlined calls that contain it.
    #[cold]
    #[inline(never)]
    fn locate_instruction(&self, trap: Trap, routine: &Routine, address: usize) -> Trap {
        let (location, mut inlined_call) = routine.locations[address];
        let mut error = self.locate(trap, location);
        while let Some(call) = inlined_call.map(|index| routine.inlined_calls[index as usize]) {
            error = error.map(|it| self.library.attribute_to_call(it, call.definition as usize, call.location));
            inlined_call = call.parent;
        }
        error.into()
    }

    #[inline(always)]
    pub(super) fn view<'v>(registers: &'v Registers, frame: Frame<'v>) -> FrameView<'v> {
        FrameView { registers: &registers[frame.base..], constants: &frame.routine.constants }
    }

    #[inline(always)]
    pub(super) fn read<'v>(&'v self, frame: Frame<'v>, operand: Operand) -> &'v RuleValue {
        match operand.get_constant_index() {
            Some(index) => &frame.routine.constants[index],
            None => &self.registers[frame.base + operand.get_register()],
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, frame: Frame, register: Register, value: RuleValue) {
        self.registers[frame.base + register as usize].assign(value);
    }

    /// Executes the instructions at `addresses`. An instruction that owns code ranges skips them afterwards.
    fn run(&mut self, frame: Frame, addresses: Range<Address>) -> Execution {
        let instructions = &frame.routine.instructions[..addresses.end as usize];
        let mut address = addresses.start as usize;
        while let Some(instruction) = instructions.get(address) {
            match self.execute(frame, instruction) {
                Ok(None) => address += 1,
                Ok(Some(target)) => address = target as usize,
                Err(trap) if matches!(*trap.0, TrapCause::Located(_)) && owns_code(instruction) => return Err(trap),
                Err(trap) => return Err(self.locate_instruction(trap, frame.routine, address)),
            }
        }
        Ok(())
    }

    /// Executes `addresses` one nesting level deeper.
    #[inline]
    fn run_nested(&mut self, frame: Frame, addresses: Range<Address>) -> Execution {
        if self.depth == MAX_DEPTH {
            return Err(format!("calls and expressions nest more than {MAX_DEPTH} deep here").into());
        }
        self.builder.consume_fuel(1 + addresses.len().min(16))?;
        self.depth += 1;
        let executed = self.run(frame, addresses);
        self.depth -= 1;
        executed
    }

    #[inline]
    pub(super) fn evaluate_range(&mut self, frame: Frame, code: &CodeRange) -> Execution<RuleValue> {
        self.run_nested(frame, code.addresses.clone())?;
        Ok(self.read(frame, code.result).clone())
    }

    /// Returns the address to jump to, if any.
    #[inline(always)]
    fn execute(&mut self, frame: Frame, instruction: &Instruction) -> Execution<Option<Address>> {
        let (destination, value) = match instruction {
            Instruction::Move(destination, source) => (destination, self.read(frame, *source).clone()),
            Instruction::Jump(target) => return Ok(Some(*target)),
            Instruction::Branch { condition, expected, target } => {
                return Ok((self.read(frame, *condition).to_bool()? == *expected).then_some(*target));
            }
            Instruction::BranchOnNative { function, arguments, expected, target } => {
                let result = self.call_native(frame, *function, arguments)?;
                let is_true = result.to_bool();
                result.discard();
                return Ok((is_true? == *expected).then_some(*target));
            }
            Instruction::CallNative(destination, function, arguments) => {
                (destination, self.call_native(frame, *function, arguments)?)
            }
            Instruction::Binary(destination, operator, left, right) => {
                (destination, self.apply_operator(frame, *operator, *left, *right)?)
            }
            Instruction::LoadSetting(destination, index) => {
                let symbolic =
                    self.builder.is_symbolic.then(|| with_executor(|executor| executor.load_setting(*index as usize)));
                (destination, symbolic.flatten().unwrap_or_else(|| self.environment.settings[*index as usize].clone()))
            }
            Instruction::If(destination, branch) => return self.execute_if(frame, *destination, branch).map(Some),
            Instruction::Build(destination, build) => return self.execute_build(frame, *destination, build),
            _ => return self.execute_compound(frame, instruction),
        };
        self.write(frame, *destination, value);
        Ok(None)
    }

    /// The less frequent instructions, which are kept out of the dispatch loop.
    #[inline(never)]
    fn execute_compound(&mut self, frame: Frame, instruction: &Instruction) -> Execution<Option<Address>> {
        let (destination, value) = match instruction {
            Instruction::BranchOnVariant { value, constructor, first_field, target } => {
                return Ok((!self.match_variant(frame, *value, *constructor, *first_field)?).then_some(*target));
            }
            Instruction::Loop(destination, repeat) => return self.execute_loop(frame, *destination, repeat).map(Some),
            Instruction::Beside(destination, side, anchor, body) => {
                return self.execute_beside(frame, *destination, *side, *anchor, body).map(Some);
            }
            Instruction::Destructure { first, count, list } => {
                return self.destructure(frame, *first, *count, *list).map(|()| None);
            }
            Instruction::MatchParameterType { frame_offset, parameter, definition, pattern } => {
                return self
                    .match_parameter_type(
                        frame.base + *frame_offset as usize,
                        *parameter as usize,
                        *definition,
                        pattern,
                    )
                    .map(|()| None);
            }
            Instruction::CallDefinition(destination, index, arguments) => {
                let argument_count = self.pass_arguments(frame, frame.get_callee_base(), arguments)?;
                (destination, self.call_definition(frame, *index as usize, argument_count, instruction)?)
            }
            Instruction::CallValue(destination, callee, arguments) => {
                (destination, self.call_value(frame, *callee, arguments)?)
            }
            Instruction::Edit(destination, edit, arguments) => {
                let arguments = self.collect_items(frame, arguments)?;
                match edit.is_on_symbols() {
                    true => (destination, self.edit_symbols(frame, *edit, &arguments)?),
                    false => (destination, self.builder.apply_edit(*edit, &arguments)?),
                }
            }
            Instruction::MakeList(destination, items) => (destination, self.make_list(frame, items)?),
            Instruction::Index(destination, list, index) => {
                (destination, operator::get_item(self.read(frame, *list), self.read(frame, *index))?)
            }
            Instruction::Field(destination, record, field) => {
                (destination, get_field(self.read(frame, *record), field)?.clone())
            }
            _ => return self.execute_constructor(frame, instruction).map(|()| None),
        };
        self.write(frame, *destination, value);
        Ok(None)
    }

    /// The instructions that run no other code.
    #[inline(never)]
    fn execute_constructor(&mut self, frame: Frame, instruction: &Instruction) -> Execution {
        let view = Self::view(self.registers, frame);
        let read_all =
            |operands: &[Operand]| operands.iter().map(|&operand| view.read(operand).clone()).collect::<Arc<[_]>>();
        let (destination, value) = match instruction {
            Instruction::CallNativeSpread(destination, index, list) => {
                let (function, arguments) = (&self.library.facts[*index as usize], view.read(*list).spread());
                if !function.accepts_argument_count(arguments.len()) {
                    return Err(format!("`{}` takes ({})", function.name, function.format_parameter_names()).into());
                }
                (destination, self.call_fact(*index, &Arguments::from_slice(arguments))?)
            }
            Instruction::Negate(destination, operand) => (destination, operator::negate(view.read(*operand))?),
            Instruction::MakeRecord(destination, Constructor::Named(name), fields) => {
                (destination, RuleValue::Record(*name, read_all(fields)))
            }
            Instruction::MakeRecord(destination, _, payload) => {
                (destination, RuleValue::Option(payload.first().map(|&operand| Arc::new(view.read(operand).clone()))))
            }
            Instruction::MakeClosure(destination, lambda, captures) => {
                let captures = captures.iter().map(|&operand| view.read(operand).clone()).collect();
                (destination, RuleValue::Closure(Arc::new(Closure { lambda: lambda.clone(), captures })))
            }
            Instruction::MakeVectorType(destination, lanes, element) => {
                self.observe(|| Aspects::LANES);
                let (lanes, element) = (view.read(*lanes).lanes()?, view.read(*element).ty()?);
                (destination, RuleValue::Type(Type::checked_vector(lanes, element)?))
            }
            Instruction::MakePointerType(destination, space) => {
                (destination, RuleValue::Type(Type::ptr(view.read(*space).to_integer()?)))
            }
            Instruction::LoadJudgedField(destination, name) => (destination, self.builder.get_root_field(name)?),
            Instruction::LoadOpcode(destination, member, table) => {
                let member = view.read(*member);
                let opcode = if let RuleValue::Symbol(name) = member { table.get(name) } else { None };
                (destination, RuleValue::Opcode(*opcode.ok_or_else(|| format!("there is no such op for {member}"))?))
            }
            _ => unreachable!("`execute` and `execute_compound` handle the other instructions"),
        };
        self.write(frame, *destination, value);
        Ok(())
    }

    #[inline(always)]
    fn create_context(&self) -> MatchContext<'_> {
        MatchContext::new(self.library, self.environment, self.builder.function, self.builder.root)
    }

    #[inline(always)]
    fn call_native(&self, frame: Frame, index: u32, arguments: &[Operand]) -> Result<RuleValue, String> {
        self.call_fact(index, &Arguments::from_operands(Self::view(self.registers, frame), arguments))
    }

    #[inline(always)]
    fn call_fact(&self, index: u32, arguments: &Arguments) -> Result<RuleValue, String> {
        if self.builder.is_symbolic
            && let Some(result) = self.call_fact_symbolically(index, arguments)
        {
            return result;
        }
        self.library.facts[index as usize].call(&self.create_context(), arguments)
    }

    #[cold]
    fn call_fact_symbolically(&self, index: u32, arguments: &Arguments) -> Option<Result<RuleValue, String>> {
        let arguments: SmallVec<_, 4> = (0..arguments.len()).map(|index| arguments.get(index).clone()).collect();
        with_executor(|executor| {
            executor.call_fact(&self.library.facts[index as usize], &self.create_context(), &arguments)
        })?
    }

    #[inline(always)]
    fn observe(&self, get_aspects: impl FnOnce() -> Aspects) {
        if self.builder.is_symbolic {
            with_executor(|executor| executor.observe(get_aspects()));
        }
    }

    pub(super) fn collect_items(&mut self, frame: Frame, items: &[Item]) -> Execution<SmallVec<RuleValue, 6>> {
        let mut values = SmallVec::new();
        for item in items {
            match self.read(frame, item.operand) {
                RuleValue::List(list) if item.is_spread => values.extend(list.iter().cloned()),
                value => values.push(value.clone()),
            }
        }
        self.builder.consume_fuel(values.len())?;
        Ok(values)
    }

    fn make_list(&mut self, frame: Frame, items: &[Item]) -> Execution<RuleValue> {
        if items.iter().any(|item| item.is_spread) {
            return Ok(self.collect_items(frame, items)?.into_iter().collect());
        }
        Ok(items.iter().map(|item| self.read(frame, item.operand).clone()).collect())
    }

    /// Copies `arguments` to the registers from `start` on, and returns their number.
    fn pass_arguments(&mut self, frame: Frame, start: usize, arguments: &[Item]) -> Execution<usize> {
        if arguments.iter().any(|argument| argument.is_spread) {
            let values = self.collect_items(frame, arguments)?;
            self.registers.reserve(start + values.len());
            self.registers[start..][..values.len()].clone_from_slice(&values);
            return Ok(values.len());
        }
        self.registers.reserve(start + arguments.len());
        for (index, argument) in arguments.iter().enumerate() {
            let value = self.read(frame, argument.operand).clone();
            self.registers[start + index].assign(value);
        }
        Ok(arguments.len())
    }

    /// Runs `routine`, whose inputs follow the registers of `caller`.
    #[inline(always)]
    fn call_routine(&mut self, caller: Frame, routine: &Routine) -> Execution<RuleValue> {
        let callee = Frame { routine, base: caller.get_callee_base() };
        self.registers.reserve(callee.get_callee_base());
        self.run_nested(callee, 0..routine.instructions.len() as Address)?;
        Ok(self.read(callee, routine.result).clone())
    }

    fn call_definition(
        &mut self,
        caller: Frame,
        index: usize,
        argument_count: usize,
        call: &Instruction,
    ) -> Execution<RuleValue> {
        let (library, def) = (self.library, &self.library.defs[index]);
        let parameter_count = def.params.as_ref().map_or(0, Vec::len);
        if parameter_count != argument_count {
            return Err(format!("`{}` takes {parameter_count} argument(s), not {argument_count}", def.name).into());
        }
        let routine = def.get_routine(library).map_err(EvalError::InvalidRule)?;
        self.call_routine(caller, routine).map_err(|trap| {
            let address = caller.routine.instructions.iter().position(|candidate| std::ptr::eq(candidate, call));
            match (*trap.0, address) {
                (TrapCause::Located(error), Some(address)) => {
                    error.map(|it| library.attribute_to_call(it, index, caller.routine.locations[address].0)).into()
                }
                (cause, _) => Trap(Box::new(cause)),
            }
        })
    }

    /// Calls the definition `index` that gives an operator its meaning on values of the program.
    pub(super) fn call_operator(
        &mut self,
        caller: Frame,
        index: usize,
        operands: [Operand; 2],
    ) -> Execution<RuleValue> {
        self.pass_arguments(
            caller,
            caller.get_callee_base(),
            &operands.map(|operand| Item { operand, is_spread: false }),
        )?;
        let routine = self.library.defs[index].get_routine(self.library).map_err(EvalError::InvalidRule)?;
        // The error is reported at the operator, since its definition is of no interest.
        self.call_routine(caller, routine).map_err(|trap| match *trap.0 {
            TrapCause::Located(EvalError::InvalidRule(error)) => {
                format!("in `{}`: {}", self.library.defs[index].name, error.message()).into()
            }
            cause => Trap(Box::new(cause)),
        })
    }

    pub(super) fn call_closure(
        &mut self,
        frame: Frame,
        closure: &Closure,
        arguments: &[RuleValue],
    ) -> Execution<RuleValue> {
        let (start, mut arguments) = (frame.get_callee_base() + closure.captures.len(), arguments.to_vec());
        if closure.lambda.is_variadic && arguments.len() + 1 >= closure.lambda.params {
            let rest = arguments.drain(closure.lambda.params - 1..).collect();
            arguments.push(rest);
        }
        self.registers.reserve(start + arguments.len());
        self.registers[start..][..arguments.len()].clone_from_slice(&arguments);
        self.enter_closure(frame, closure, arguments.len())
    }

    /// Runs `closure`, whose arguments are in their registers.
    #[inline]
    fn enter_closure(&mut self, frame: Frame, closure: &Closure, argument_count: usize) -> Execution<RuleValue> {
        if argument_count != closure.lambda.params {
            return Err(format!("this lambda does not take {argument_count} argument(s)").into());
        }
        self.registers[frame.get_callee_base()..][..closure.captures.len()].clone_from_slice(&closure.captures);
        self.call_routine(frame, closure.lambda.get_routine(self.library).map_err(EvalError::InvalidRule)?)
    }

    fn call_value(&mut self, frame: Frame, callee: Operand, arguments: &[Item]) -> Execution<RuleValue> {
        match self.read(frame, callee).clone() {
            RuleValue::Closure(closure) if closure.lambda.is_variadic => {
                let arguments = self.collect_items(frame, arguments)?;
                self.call_closure(frame, &closure, &arguments)
            }
            RuleValue::Closure(closure) => {
                let argument_count =
                    self.pass_arguments(frame, frame.get_callee_base() + closure.captures.len(), arguments)?;
                self.enter_closure(frame, &closure, argument_count)
            }
            RuleValue::Opcode(opcode) => self.build_with_defaults(frame, opcode, arguments),
            RuleValue::Region(block) => {
                let arguments = self.collect_items(frame, arguments)?;
                self.inline_copy(None, self.get_region(block)?, &arguments)
            }
            other => Ok(other.report_mismatch("a lambda or an op")?),
        }
    }

    fn destructure(&mut self, frame: Frame, first: Register, count: u32, list: Operand) -> Execution {
        let list = self.read(frame, list).clone();
        let items = if let RuleValue::Record(_, fields) = &list { fields } else { list.spread() };
        if items.len() != count as usize {
            return Ok(list.report_mismatch(&format!("{count} values"))?);
        }
        items.iter().zip(first..).for_each(|(item, register)| self.write(frame, register, item.clone()));
        Ok(())
    }

    fn match_variant(
        &mut self,
        frame: Frame,
        value: Operand,
        constructor: Constructor,
        first_field: Register,
    ) -> Execution<bool> {
        let value = self.read(frame, value).clone();
        let fields: &[RuleValue] = match (&value, constructor) {
            (RuleValue::Option(Some(payload)), Constructor::Some) => std::slice::from_ref(payload),
            (RuleValue::Option(None), Constructor::None) => &[],
            (RuleValue::Record(name, fields), Constructor::Named(expected)) if *name == expected => fields,
            (RuleValue::Option(_), Constructor::Some | Constructor::None)
            | (RuleValue::Record(..), Constructor::Named(_)) => return Ok(false),
            // An attribute of any kind may also be a number, a string or a list.
            (_, Constructor::Named(name)) if name.as_str().starts_with("Attribute.") => return Ok(false),
            _ => return Ok(value.report_mismatch(&format!("a value that may be `{constructor}`"))?),
        };
        fields.iter().zip(first_field..).for_each(|(field, register)| self.write(frame, register, field.clone()));
        Ok(true)
    }

    fn match_parameter_type(
        &mut self,
        start: usize,
        parameter: usize,
        definition: lanefold_ir::Symbol,
        pattern: &ValuePattern,
    ) -> Execution {
        self.observe(|| pattern.get_aspects());
        let variables = &mut self.registers[start..];
        let ty = self.builder.function.ty(variables[parameter].value()?);
        if pattern.matches(&RuleValue::Type(ty), variables) {
            return Ok(());
        }
        Err(format!("argument {} of `{definition}` cannot be a `{ty}`", parameter + 1).into())
    }
}

/// Whether `instruction` runs code of its own routine, which has then located any error completely.
fn owns_code(instruction: &Instruction) -> bool {
    matches!(
        instruction,
        Instruction::If(..) | Instruction::Loop(..) | Instruction::Beside(..) | Instruction::Build(..)
    )
}

fn get_field<'v>(record: &'v RuleValue, field: &FieldRef) -> Result<&'v RuleValue, String> {
    if let RuleValue::Record(name, fields) = record
        && let Some(&(_, index)) = field.indices.iter().find(|(owner, _)| owner == name)
    {
        return Ok(&fields[index]);
    }
    record.report_mismatch(&format!("a record with the field `{}`", field.name))
}
