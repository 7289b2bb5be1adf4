//! Compiling calls: small definitions and known lambdas are inlined, and the others become routines on first use.

use lanefold_ir::{Diagnostic, Result};

use super::bytecode::{BuildOp, Instruction, Operand, Register, Routine};
use super::compile::{Binding, Compiler};
use crate::code::{Argument, Body, Code, Def, Expr, Lambda, ValuePattern};
use crate::{Library, RuleValue};

/// The longest source text of a definition that is inlined. Inlining a longer one costs more start-up time than it saves.
const MAX_INLINED_BYTES: usize = 200;
/// The maximum nesting of inlined calls, which also bounds the unrolling of recursion.
const MAX_INLINE_DEPTH: usize = 6;
/// Nothing more is inlined into a routine with this many instructions.
const MAX_INLINED_INSTRUCTIONS: usize = 1000;

impl Body {
    /// The routine, whose first `input_count` slots are its inputs.
    #[inline]
    pub(super) fn get_routine(&self, library: &Library, input_count: usize) -> Result<&Routine> {
        self.get_or_compile(|| Compiler::new(library, 0..input_count, self.code.location).finish(&self.code))
    }

    #[inline(always)]
    fn get_or_compile(&self, compile: impl FnOnce() -> Result<Routine>) -> Result<&Routine> {
        #[cold]
        #[inline(never)]
        fn initialize(body: &Body, compile: impl FnOnce() -> Result<Routine>) -> Result<&Routine> {
            let routine = compile()?;
            Ok(body.routine.get_or_init(|| Box::new(routine)))
        }
        self.routine.get().map_or_else(|| initialize(self, compile), |routine| Ok(routine))
    }
}

impl Lambda {
    /// The routine, whose inputs are the captured variables and then the parameters.
    #[inline]
    pub(super) fn get_routine(&self, library: &Library) -> Result<&Routine> {
        let slots = || self.captures.iter().copied().chain(self.first_param..self.first_param + self.params);
        self.body.get_or_compile(|| Compiler::new(library, slots(), self.body.code.location).finish(&self.body.code))
    }
}

impl Def {
    /// The routine, whose inputs are the parameters.
    #[inline]
    pub(super) fn get_routine(&self, library: &Library) -> Result<&Routine> {
        let body = self
            .body
            .as_ref()
            .ok_or_else(|| Diagnostic::new(format!("`{}` cannot be called in a pattern", self.name)))?;
        body.get_or_compile(|| {
            let mut compiler = Compiler::new(library, 0..self.slots, body.code.location);
            compiler.emit_parameter_checks(self, 0);
            compiler.finish(&body.code)
        })
    }
}

impl<'a> Compiler<'a> {
    fn has_inline_budget(&self) -> bool {
        self.inline_depth < MAX_INLINE_DEPTH && self.routine.instructions.len() < MAX_INLINED_INSTRUCTIONS
    }

    fn emit_parameter_checks(&mut self, def: &Def, frame_offset: Register) {
        for (pattern, parameter) in
            def.params.iter().flatten().zip(0..).filter(|(it, _)| !matches!(it, ValuePattern::Any))
        {
            let pattern = Box::new(pattern.clone());
            self.emit(Instruction::MatchParameterType { frame_offset, parameter, definition: def.name, pattern });
        }
    }

    /// The body of the definition `index`, if this call of it is to be inlined.
    pub(super) fn get_inlinable_body(&self, index: usize, arguments: &[Argument]) -> Result<Option<&'a Code>> {
        let library = self.library;
        let Some(Body { code, .. }) = &library.defs[index].body else { return Ok(None) };
        let mut enclosing_calls =
            std::iter::successors(self.inlined_call, |&call| self.routine.inlined_calls[call as usize].parent);
        if !self.has_inline_budget()
            || code.location.span.range().len() > MAX_INLINED_BYTES
            || library.cold_files.contains(&code.location.file)
            || arguments.iter().any(|argument| argument.is_spread)
            || enclosing_calls.any(|call| self.routine.inlined_calls[call as usize].definition as usize == index)
        {
            return Ok(None);
        }
        Ok(Some(if let Expr::Deferred(deferred) = &code.expr {
            &deferred.force(library, code.location)?.code
        } else {
            code
        }))
    }

    fn compile_arguments(&mut self, arguments: &[Argument]) -> Result<Vec<Binding>> {
        arguments.iter().map(|argument| self.compile(&argument.value)).collect()
    }

    /// Runs `compile_body` in an empty scope.
    fn enter_scope<T>(&mut self, compile_body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (outer_scope, outer_call) = (std::mem::take(&mut self.scope), self.inlined_call);
        self.inline_depth += 1;
        let result = compile_body(self);
        self.inline_depth -= 1;
        (self.scope, self.inlined_call) = (outer_scope, outer_call);
        result
    }

    /// Runs `compile_body` with the parameters of the definition `index` bound to `arguments`.
    pub(super) fn inline_definition<T>(
        &mut self,
        index: usize,
        arguments: &[Argument],
        compile_body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (def, arguments) = (&self.library.defs[index], self.compile_arguments(arguments)?);
        self.enter_scope(|compiler| {
            if def.has_types {
                // A type pattern addresses the variables by slot, so they need consecutive registers.
                let first = compiler.allocate_registers(def.slots);
                for (argument, register) in arguments.iter().zip(first..) {
                    let operand = compiler.materialize(argument.clone());
                    compiler.emit(Instruction::Move(register, operand));
                }
                (0..def.slots).zip(first..).for_each(|(slot, register)| compiler.bind_register(slot, register));
                compiler.emit_parameter_checks(def, first);
            }
            arguments.into_iter().enumerate().for_each(|(slot, argument)| compiler.bind(slot, argument));
            compiler.inlined_call = compiler.record_inlined_call(index);
            compile_body(compiler)
        })
    }

    pub(super) fn compile_definition_call(&mut self, index: usize, arguments: &[Argument]) -> Result<Binding> {
        if let Some(body) = self.get_inlinable_body(index, arguments)? {
            return self.inline_definition(index, arguments, |compiler| compiler.compile(body));
        }
        let arguments = self.compile_items(arguments)?;
        Ok(Binding::Operand(
            self.emit_value(|destination| Instruction::CallDefinition(destination, index as u32, arguments)),
        ))
    }

    pub(super) fn compile_value_call(&mut self, callee: Binding, arguments: &[Argument]) -> Result<Binding> {
        if let Binding::Lambda(lambda, captures) = &callee
            && self.has_inline_budget()
            && arguments.len() == lambda.params
            && !lambda.is_variadic
            && arguments.iter().all(|argument| !argument.is_spread)
        {
            let arguments = self.compile_arguments(arguments)?;
            return self.enter_scope(|compiler| {
                lambda
                    .captures
                    .iter()
                    .zip(captures.iter())
                    .for_each(|(&slot, capture)| compiler.bind(slot, capture.clone()));
                (lambda.first_param..).zip(arguments).for_each(|(slot, argument)| compiler.bind(slot, argument));
                compiler.compile(&lambda.body.code)
            });
        }
        let (callee, arguments): (Operand, _) = (self.materialize(callee), self.compile_items(arguments)?);
        let build = match self.get_constant(callee) {
            Some(&RuleValue::Opcode(opcode)) => BuildOp::with_defaults(opcode, arguments.clone()),
            _ => None,
        };
        Ok(Binding::Operand(self.emit_value(|destination| match build {
            Some(build) => Instruction::Build(destination, Box::new(build)),
            None => Instruction::CallValue(destination, callee, arguments),
        })))
    }
}
