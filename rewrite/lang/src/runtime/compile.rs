//! Lowering resolved expressions to bytecode.

use std::rc::Rc;
use std::sync::Arc;

use lanefold_ir::{OpDescriptor, Result, Traits};

use super::builder::compute_descriptor;
use super::bytecode::{
    Accumulation, Address, BuildOp, CodeRange, DescriptorPlan, InlinedCall, Instruction, Item, Items, Iteration, Loop,
    Operand, Register, Routine, StagedIf,
};
use crate::code::{
    Argument, Binder, Build, Code, Expr, If, Lambda, MEMBER, OpRef, Operator, Repeat, Slot, VariantPattern,
};
use crate::{Library, Location, RuleValue};

/// What a variable or an expression denotes at compile time.
#[derive(Clone)]
pub(super) enum Binding {
    Operand(Operand),
    /// A lambda for which no closure has been allocated, with the bindings of the variables that it captures.
    Lambda(Arc<Lambda>, Rc<[Binding]>),
}

pub(super) struct Compiler<'a> {
    pub library: &'a Library,
    pub routine: Routine,
    /// The binding of each slot of the innermost definition or lambda.
    pub scope: Vec<Option<Binding>>,
    /// The location of the expression that is being compiled.
    pub location: Location,
    pub inlined_call: Option<u32>,
    pub inline_depth: usize,
}

impl<'a> Compiler<'a> {
    /// A compiler for a routine that has `slots` in its first registers.
    pub fn new(library: &'a Library, slots: impl Iterator<Item = Slot>, location: Location) -> Self {
        let (instructions, constants, locations, inlined_calls) = Default::default();
        let routine = Routine {
            instructions,
            constants,
            locations,
            inlined_calls,
            register_count: 0,
            result: Operand::from_register(0),
        };
        let mut compiler =
            Compiler { library, routine, scope: Vec::new(), location, inlined_call: None, inline_depth: 0 };
        for slot in slots {
            let register = compiler.allocate_registers(1);
            compiler.bind_register(slot, register);
        }
        compiler
    }

    pub fn finish(mut self, body: &Code) -> Result<Routine> {
        self.routine.result = self.compile_operand(body)?;
        Ok(self.routine)
    }

    /// Registers are never reused, so that a variable can alias the register of its initializer.
    pub fn allocate_registers(&mut self, count: usize) -> Register {
        self.routine.register_count += count;
        (self.routine.register_count - count) as Register
    }

    pub fn bind(&mut self, slot: Slot, binding: Binding) {
        self.scope.resize(self.scope.len().max(slot + 1), None);
        self.scope[slot] = Some(binding);
    }

    pub fn bind_register(&mut self, slot: Slot, register: Register) {
        self.bind(slot, Binding::Operand(Operand::from_register(register)));
    }

    fn get_binding(&self, slot: Slot) -> Binding {
        self.scope[slot].clone().expect("the resolver admits only variables in scope")
    }

    fn add_constant(&mut self, value: RuleValue) -> Operand {
        self.routine.constants.push(value);
        Operand::from_constant_index(self.routine.constants.len() - 1)
    }

    pub fn get_constant(&self, operand: Operand) -> Option<&RuleValue> {
        operand.get_constant_index().map(|index| &self.routine.constants[index])
    }

    fn get_address(&self) -> Address {
        self.routine.instructions.len() as Address
    }

    pub fn emit(&mut self, instruction: Instruction) -> Address {
        self.routine.instructions.push(instruction);
        self.routine.locations.push((self.location, self.inlined_call));
        self.get_address() - 1
    }

    /// Emits the instruction that `create` makes for a new destination register.
    pub fn emit_value(&mut self, create: impl FnOnce(Register) -> Instruction) -> Operand {
        let destination = self.allocate_registers(1);
        self.emit(create(destination));
        Operand::from_register(destination)
    }

    /// Makes the jumps at `addresses` go to the next instruction.
    fn patch_jumps(&mut self, addresses: Vec<Address>) {
        let next = self.get_address();
        for address in addresses {
            if let Instruction::Jump(target)
            | Instruction::Branch { target, .. }
            | Instruction::BranchOnNative { target, .. }
            | Instruction::BranchOnVariant { target, .. } = &mut self.routine.instructions[address as usize]
            {
                *target = next;
            }
        }
    }

    /// Reserves the address of an instruction that refers to the code after it.
    fn emit_placeholder(&mut self) -> usize {
        self.emit(Instruction::Jump(0)) as usize
    }

    pub fn record_inlined_call(&mut self, definition: usize) -> Option<u32> {
        let call = InlinedCall { definition: definition as u32, location: self.location, parent: self.inlined_call };
        self.routine.inlined_calls.push(call);
        Some(self.routine.inlined_calls.len() as u32 - 1)
    }

    pub fn materialize(&mut self, binding: Binding) -> Operand {
        match binding {
            Binding::Operand(operand) => operand,
            Binding::Lambda(lambda, captures) => {
                let captures = captures.iter().map(|capture| self.materialize(capture.clone())).collect();
                self.emit_value(|destination| Instruction::MakeClosure(destination, lambda, captures))
            }
        }
    }

    pub fn compile_operand(&mut self, code: &Code) -> Result<Operand> {
        self.compile(code).map(|binding| self.materialize(binding))
    }

    fn compile_operands<'c>(&mut self, codes: impl IntoIterator<Item = &'c Code>) -> Result<Box<[Operand]>> {
        codes.into_iter().map(|code| self.compile_operand(code)).collect()
    }

    pub fn compile_items(&mut self, arguments: &[Argument]) -> Result<Items> {
        let compile_item =
            |it: &Argument| Ok(Item { operand: self.compile_operand(&it.value)?, is_spread: it.is_spread });
        arguments.iter().map(compile_item).collect()
    }

    fn compile_range(&mut self, compile: impl FnOnce(&mut Self) -> Result<Operand>) -> Result<CodeRange> {
        let (start, result) = (self.get_address(), compile(self)?);
        Ok(CodeRange { addresses: start..self.get_address(), result })
    }

    fn compile_optional(&mut self, code: Option<&Code>, default: RuleValue) -> Result<Operand> {
        match code {
            Some(code) => self.compile_operand(code),
            None => Ok(self.add_constant(default)),
        }
    }

    pub fn compile(&mut self, code: &Code) -> Result<Binding> {
        let outer_location = std::mem::replace(&mut self.location, code.location);
        let binding = match &code.expr {
            Expr::Local(slot) => Ok(self.get_binding(*slot)),
            Expr::Lambda(lambda) => Ok(Binding::Lambda(
                lambda.clone(),
                lambda.captures.iter().map(|&slot| self.get_binding(slot)).collect(),
            )),
            Expr::Deferred(deferred) => self.compile(&deferred.force(self.library, code.location)?.code),
            Expr::Block(statements) => self.compile_block(statements),
            Expr::Def(index, arguments) => self.compile_definition_call(*index, arguments),
            Expr::Apply(slot, arguments) => self.compile_value_call(self.get_binding(*slot), arguments),
            _ => self.compile_instruction(code).map(Binding::Operand),
        };
        self.location = outer_location;
        binding
    }

    /// Compiles an expression whose value needs an operand.
    fn compile_instruction(&mut self, code: &Code) -> Result<Operand> {
        Ok(match &code.expr {
            Expr::Literal(value) => self.add_constant(value.clone()),
            Expr::Setting(index) => self.emit_value(|destination| Instruction::LoadSetting(destination, *index as u32)),
            Expr::JudgedField(name) => self.emit_value(|destination| Instruction::LoadJudgedField(destination, name)),
            Expr::Op(op) => self.compile_opcode(op),
            Expr::List(items) => self.compile_list(items)?,
            Expr::Fact(index, arguments) if arguments.iter().any(|argument| argument.is_spread) => {
                let list = self.compile_list(arguments)?;
                self.emit_value(|destination| Instruction::CallNativeSpread(destination, *index as u32, list))
            }
            Expr::Fact(index, arguments) => {
                let arguments = self.compile_operands(arguments.iter().map(|argument| &argument.value))?;
                self.emit_value(|destination| Instruction::CallNative(destination, *index as u32, arguments))
            }
            Expr::Edit(edit, arguments) => {
                let arguments = self.compile_items(arguments)?;
                self.emit_value(|destination| Instruction::Edit(destination, *edit, arguments))
            }
            Expr::Build(build) => self.compile_build(build)?,
            Expr::Binary(Operator::And | Operator::Or, _) | Expr::Not(_) | Expr::Let(..) => {
                let [on_true, on_false] = [true, false].map(RuleValue::Bool);
                self.compile_static_if(code, [(None, on_true), (None, on_false)])?
            }
            Expr::Binary(operator, sides) => {
                self.compile_pair(sides, |it, left, right| Instruction::Binary(it, *operator, left, right))?
            }
            Expr::Index(parts) => self.compile_pair(parts, Instruction::Index)?,
            Expr::Vector(parts) => self.compile_pair(parts, Instruction::MakeVectorType)?,
            Expr::Pointer(space) => self.compile_unary(space, Instruction::MakePointerType)?,
            Expr::Negate(operand) => self.compile_unary(operand, Instruction::Negate)?,
            Expr::Field(record, field) => {
                self.compile_unary(record, |it, record| Instruction::Field(it, record, field.clone()))?
            }
            Expr::Construct(constructor, fields) => {
                let fields = self.compile_operands(fields)?;
                self.emit_value(|destination| Instruction::MakeRecord(destination, *constructor, fields))
            }
            Expr::Beside(side, parts) => {
                let (anchor, destination) = (self.compile_operand(&parts[0])?, self.allocate_registers(1));
                let address = self.emit_placeholder();
                let body = self.compile_range(|compiler| compiler.compile_operand(&parts[1]))?;
                self.routine.instructions[address] = Instruction::Beside(destination, *side, anchor, Box::new(body));
                Operand::from_register(destination)
            }
            Expr::If(branch) => self.compile_if(branch)?,
            Expr::Match(scrutinee, arms) => self.compile_match(scrutinee, arms)?,
            Expr::Repeat(repeat) if repeat.carries.is_some() => self.compile_loop(repeat, Accumulation::Carry)?,
            Expr::Repeat(repeat) => self.compile_loop(repeat, Accumulation::Map)?,
            Expr::Search(expected, repeat) => self.compile_loop(repeat, Accumulation::Search(*expected))?,
            Expr::Local(_) | Expr::Lambda(_) | Expr::Deferred(_) | Expr::Block(_) | Expr::Def(..) | Expr::Apply(..) => {
                self.compile_operand(code)?
            }
        })
    }

    fn compile_unary(&mut self, code: &Code, create: impl FnOnce(Register, Operand) -> Instruction) -> Result<Operand> {
        let operand = self.compile_operand(code)?;
        Ok(self.emit_value(|destination| create(destination, operand)))
    }

    fn compile_pair(
        &mut self,
        codes: &[Code; 2],
        create: impl FnOnce(Register, Operand, Operand) -> Instruction,
    ) -> Result<Operand> {
        let (left, right) = (self.compile_operand(&codes[0])?, self.compile_operand(&codes[1])?);
        Ok(self.emit_value(|destination| create(destination, left, right)))
    }

    fn compile_list(&mut self, arguments: &[Argument]) -> Result<Operand> {
        let items = self.compile_items(arguments)?;
        let get_constant = |item: &Item| self.get_constant(item.operand).filter(|_| !item.is_spread).cloned();
        Ok(match items.iter().map(get_constant).collect() {
            Some(list) => self.add_constant(list),
            None => self.emit_value(|destination| Instruction::MakeList(destination, items)),
        })
    }

    fn compile_opcode(&mut self, op: &OpRef) -> Operand {
        match op {
            OpRef::Fixed(opcode) => self.add_constant(RuleValue::Opcode(*opcode)),
            OpRef::Member(table) => {
                let member = self.materialize(self.get_binding(MEMBER));
                self.emit_value(|destination| Instruction::LoadOpcode(destination, member, table.clone()))
            }
        }
    }

    fn compile_block(&mut self, statements: &[(Option<Binder>, Code)]) -> Result<Binding> {
        let mut result = None;
        for (binder, code) in statements {
            result = Some(self.compile(code)?);
            if let Some(binder) = binder {
                self.location = code.location;
                result.take().into_iter().for_each(|binding| self.bind_pattern(binder, binding));
            }
        }
        Ok(result.unwrap_or_else(|| Binding::Operand(self.add_constant(RuleValue::unit()))))
    }

    fn bind_pattern(&mut self, binder: &Binder, binding: Binding) {
        match binder {
            Binder::One(slot) => self.bind(*slot, binding),
            Binder::Each(slots) => {
                let (list, first) = (self.materialize(binding), self.allocate_registers(slots.len()));
                self.emit(Instruction::Destructure { first, count: slots.len() as u32, list });
                slots.iter().zip(first..).for_each(|(&slot, register)| self.bind_register(slot, register));
            }
        }
    }

    /// Emits a test that jumps unless `value` matches `pattern`, and binds the pattern's variables.
    fn compile_variant_test(&mut self, value: Operand, pattern: &VariantPattern) -> Address {
        let first_field = self.allocate_registers(pattern.fields.len());
        let jump =
            self.emit(Instruction::BranchOnVariant { value, constructor: pattern.constructor, first_field, target: 0 });
        // A variable of a rule's guard has a register already, from which the right side reads it.
        let get_register = |slot: Slot| match self.scope.get(slot) {
            Some(Some(Binding::Operand(operand))) if *operand == Operand::from_register(slot as Register) => {
                Some((slot, *operand))
            }
            _ => None,
        };
        let preassigned: Vec<_> =
            pattern.fields.iter().flat_map(Binder::get_slots).filter_map(|&slot| get_register(slot)).collect();
        for (binder, register) in pattern.fields.iter().zip(first_field..) {
            self.bind_pattern(binder, Binding::Operand(Operand::from_register(register)));
        }
        for (slot, register) in preassigned {
            let field = self.materialize(self.get_binding(slot));
            self.emit(Instruction::Move(register.get_register() as Register, field));
        }
        jump
    }

    /// Emits code that falls through unless `condition` equals `expected`. Adds the jumps that it then takes to `jumps`.
    fn compile_branch(&mut self, condition: &Code, expected: bool, jumps: &mut Vec<Address>) -> Result<()> {
        let outer_location = std::mem::replace(&mut self.location, condition.location);
        match &condition.expr {
            Expr::Not(operand) => self.compile_branch(operand, !expected, jumps)?,
            Expr::Binary(operator @ (Operator::And | Operator::Or), sides) => {
                let (short_circuit_value, mut skips) = (*operator == Operator::Or, Vec::new());
                let left_jumps = if short_circuit_value == expected { &mut *jumps } else { &mut skips };
                self.compile_branch(&sides[0], short_circuit_value, left_jumps)?;
                self.compile_branch(&sides[1], expected, jumps)?;
                self.patch_jumps(skips);
            }
            Expr::Let(pattern, scrutinee) => {
                let value = self.compile_operand(scrutinee)?;
                let on_mismatch = self.compile_variant_test(value, pattern);
                jumps.push(if expected { self.emit(Instruction::Jump(0)) } else { on_mismatch });
                self.patch_jumps(if expected { vec![on_mismatch] } else { Vec::new() });
            }
            Expr::Fact(index, arguments) if arguments.iter().all(|argument| !argument.is_spread) => {
                let arguments = self.compile_operands(arguments.iter().map(|argument| &argument.value))?;
                jumps.push(self.emit(Instruction::BranchOnNative {
                    function: *index as u32,
                    arguments,
                    expected,
                    target: 0,
                }));
            }
            Expr::Def(index, arguments) if let Some(body) = self.get_inlinable_body(*index, arguments)? => {
                self.inline_definition(*index, arguments, |compiler| compiler.compile_branch(body, expected, jumps))?;
            }
            _ => {
                let condition = self.compile_operand(condition)?;
                jumps.push(self.emit(Instruction::Branch { condition, expected, target: 0 }));
            }
        }
        self.location = outer_location;
        Ok(())
    }

    /// Whether `condition` is a Boolean that is known when the rule is applied, whatever its operands are.
    fn is_static_condition(&self, condition: &Code) -> bool {
        match &condition.expr {
            Expr::Binary(Operator::And | Operator::Or, _) | Expr::Not(_) | Expr::Let(..) | Expr::Search(..) => true,
            Expr::Fact(index, _) => {
                matches!((self.library.facts[*index].get_result_type)().kinds(), [crate::Kind::Bool(_)])
            }
            _ => false,
        }
    }

    /// Each arm is its code, and its value if it has no code.
    fn compile_static_if(&mut self, condition: &Code, arms: [(Option<&Code>, RuleValue); 2]) -> Result<Operand> {
        let (destination, mut else_jumps) = (self.allocate_registers(1), Vec::new());
        let [(then_code, then_default), (else_code, else_default)] = arms;
        self.compile_branch(condition, false, &mut else_jumps)?;
        let then_result = self.compile_optional(then_code, then_default)?;
        self.emit(Instruction::Move(destination, then_result));
        let end_jump = self.emit(Instruction::Jump(0));
        self.patch_jumps(else_jumps);
        let else_result = self.compile_optional(else_code, else_default)?;
        self.emit(Instruction::Move(destination, else_result));
        self.patch_jumps(vec![end_jump]);
        Ok(Operand::from_register(destination))
    }

    fn compile_if(&mut self, If { condition, likely, arms }: &If) -> Result<Operand> {
        const DEFAULT_PERCENT: i64 = 50;
        if self.is_static_condition(condition) {
            return self.compile_static_if(condition, arms.each_ref().map(|arm| (arm.as_ref(), RuleValue::unit())));
        }
        let condition = self.compile_operand(condition)?;
        if let Some(&RuleValue::Bool(is_true)) = self.get_constant(condition) {
            return self.compile_optional(arms[usize::from(!is_true)].as_ref(), RuleValue::unit());
        }
        let (destination, address) = (self.allocate_registers(1), self.emit_placeholder());
        let likely =
            self.compile_range(|compiler| compiler.compile_optional(likely.as_ref(), RuleValue::Int(DEFAULT_PERCENT)))?;
        let then_arm = self.compile_range(|compiler| compiler.compile_optional(arms[0].as_ref(), RuleValue::unit()))?;
        self.emit(Instruction::Move(destination, then_arm.result));
        let end_jump = self.emit(Instruction::Jump(0));
        let else_arm = self.compile_range(|compiler| compiler.compile_optional(arms[1].as_ref(), RuleValue::unit()))?;
        self.emit(Instruction::Move(destination, else_arm.result));
        self.patch_jumps(vec![end_jump]);
        self.routine.instructions[address] =
            Instruction::If(destination, Box::new(StagedIf { condition, likely, arms: [then_arm, else_arm] }));
        Ok(Operand::from_register(destination))
    }

    /// The resolver has checked that the arms are exhaustive.
    fn compile_match(&mut self, scrutinee: &Code, arms: &[(Option<VariantPattern>, Code)]) -> Result<Operand> {
        let (value, destination, mut end_jumps) =
            (self.compile_operand(scrutinee)?, self.allocate_registers(1), Vec::new());
        for (pattern, body) in arms {
            let next_arm_jump = pattern.as_ref().map(|pattern| self.compile_variant_test(value, pattern));
            let result = self.compile_operand(body)?;
            self.emit(Instruction::Move(destination, result));
            end_jumps.push(self.emit(Instruction::Jump(0)));
            self.patch_jumps(next_arm_jump.into_iter().collect());
        }
        self.patch_jumps(end_jumps);
        Ok(Operand::from_register(destination))
    }

    fn compile_loop(&mut self, repeat: &Repeat, accumulation: Accumulation) -> Result<Operand> {
        let (destination, item) = (self.allocate_registers(1), self.allocate_registers(1));
        if let Some((_, initial)) = &repeat.carries {
            let initial = self.compile_operand(initial)?;
            self.emit(Instruction::Move(destination, initial));
        }
        let iteration = match repeat.over.as_ref().map(|(_, source)| source) {
            Some(Code { expr: Expr::Binary(Operator::Range, bounds), .. }) => {
                Iteration::Range(self.compile_operand(&bounds[0])?, self.compile_operand(&bounds[1])?)
            }
            Some(list) => Iteration::List(self.compile_operand(list)?),
            None => Iteration::Unbounded,
        };
        let address = self.emit_placeholder();
        let body = self.compile_range(|compiler| {
            for (variables, register) in [(&repeat.over, item), (&repeat.carries, destination)] {
                if let Some((binder, _)) = variables {
                    compiler.bind_pattern(binder, Binding::Operand(Operand::from_register(register)));
                }
            }
            compiler.compile_operand(&repeat.body)
        })?;
        self.routine.instructions[address] =
            Instruction::Loop(destination, Box::new(Loop { iteration, accumulation, item, body }));
        Ok(Operand::from_register(destination))
    }

    /// The descriptor, if all its parts are constants.
    fn fold_descriptor(&self, plan: &DescriptorPlan) -> Option<OpDescriptor> {
        let DescriptorPlan::Computed { opcode, attrs, carried, .. } = plan else { return None };
        let mut operands = [opcode].into_iter().chain(attrs.iter().map(|(_, value)| value)).chain(carried.iter());
        operands.all(|&operand| self.get_constant(operand).is_some()).then_some(())?;
        let frame = super::registers::FrameView { registers: &[], constants: &self.routine.constants };
        compute_descriptor(plan, frame, &mut Default::default()).ok()
    }

    fn compile_build(&mut self, build: &Build) -> Result<Operand> {
        let (opcode, carried) = (self.compile_opcode(&build.op), self.compile_operands(&build.carried)?);
        let attrs =
            build.attrs.iter().map(|(name, value)| Ok((*name, self.compile_operand(value)?))).collect::<Result<_>>()?;
        let is_metadata = |operand: &Operand| matches!(self.get_constant(*operand), Some(RuleValue::Metadata(_)));
        let (metadata, carried): (Vec<_>, Vec<_>) = carried.into_iter().partition(is_metadata);
        let plan = DescriptorPlan::Computed { opcode, flags: build.flags, attrs, carried: carried.into() };
        let descriptor = self.fold_descriptor(&plan).map_or(plan, DescriptorPlan::Constant);
        let is_open = build.op.opcodes().iter().any(|opcode| opcode.is(Traits::OPEN));
        let (region, operands) = match build.operands.split_last() {
            Some((region, operands)) if is_open => (Some(&region.value), operands),
            _ => (None, &build.operands[..]),
        };
        let (result_types, operands) = (self.compile_items(&build.results)?, self.compile_items(operands)?);
        let predicate = build.predicate.map(|slot| self.materialize(self.get_binding(slot)));
        let (destination, address) = (self.allocate_registers(1), self.emit_placeholder());
        let open_region =
            region.map(|body| self.compile_range(|compiler| compiler.compile_operand(body))).transpose()?;
        let build = BuildOp { descriptor, metadata: metadata.into(), result_types, operands, predicate, open_region };
        self.routine.instructions[address] = Instruction::Build(destination, Box::new(build));
        Ok(Operand::from_register(destination))
    }
}
