//! Writing the ops that are calls, and the declarations that they need.

use lanefold_ir::{Const, Flags, Op, Symbol, Type, TypeClasses, Value};
use smallvec::SmallVec;

use super::{Emitter, WriteResult};
use crate::dialect::{ARGUMENT, ATTRIBUTES, CALLEE, FLAGS, IMPLICIT_ALIGN, PREFIX, RETURN};
use crate::spelling::{Argument, Call};

/// The callee for an opcode with specific operand and result types.
#[derive(Clone, Copy)]
pub struct Callee {
    name: Symbol,
    /// The declaration to emit, if the module has none.
    declaration: Option<Symbol>,
}

/// An argument of a call.
enum CallArgument {
    Value(Value, Option<i64>),
    Metadata(&'static str),
}

impl Emitter<'_, '_> {
    pub(super) fn write_call(&mut self, op: Op) -> WriteResult {
        let (function, descriptor, attachments) =
            (self.function, self.function.descriptor(op), self.function.origin(op).attachments);
        let call = self
            .writer
            .spellings
            .call(descriptor.opcode)
            .ok_or_else(|| format!("`{}` is of an unknown dialect", descriptor.opcode))?;
        let result = function.results(op).next().map(|result| function.ty(result));
        let name =
            function.get_attachment(attachments, CALLEE).unwrap_or_else(|| self.declare_callee(op, call, result));
        self.write_attachment(attachments, PREFIX, "", " ");
        self.push("call");
        self.write_attachment(attachments, FLAGS, " ", "");
        if result.is_some_and(|ty| ty.element().is(TypeClasses::FLOAT)) {
            self.write_flags(descriptor.flags & Flags::FAST);
        }
        match function.get_attachment(attachments, RETURN) {
            Some(text) => self.out.extend([" ", text]),
            None if name.starts_with("llvm.") => {}
            None => self.write_calling_convention(name),
        }
        self.push(" ");
        self.write_result_type(result);
        self.out.extend([" @", name, "("]);
        let has_attributes =
            function.attachments(attachments).iter().any(|(key, _)| key.as_str().starts_with(ARGUMENT));
        for (index, argument) in self.collect_arguments(op, call, name, result).into_iter().enumerate() {
            self.push(if index == 0 { "" } else { ", " });
            match argument {
                CallArgument::Metadata(word) => self.out.extend(["metadata !\"", word, "\""]),
                CallArgument::Value(value, align) => {
                    self.write_type(function.ty(value));
                    if has_attributes {
                        self.write_attachment(attachments, &format!("{ARGUMENT}{index}"), " ", "");
                    }
                    if let Some(bytes) = align {
                        self.push(" align ");
                        self.write_number(bytes);
                    }
                    self.push(" ");
                    self.write_value(value);
                }
            }
        }
        self.push(")");
        self.write_attachment(attachments, ATTRIBUTES, " ", "");
        Ok(())
    }

    fn collect_arguments(&self, op: Op, call: &Call, name: &str, result: Option<Type>) -> SmallVec<CallArgument, 6> {
        let (function, descriptor, context) = (self.function, self.function.descriptor(op), self.writer.context);
        let get_int_attr = |attr: usize| descriptor.attrs.values()[attr].int().unwrap_or(0);
        let build_constant_argument =
            |bits, value: i64| CallArgument::Value(Const::int(Type::int(bits), value).into(), None);
        let (mut call_arguments, mut operands) = (SmallVec::new(), function.operands(op));
        for argument in &call.arguments {
            match *argument {
                Argument::Operand => {
                    call_arguments.extend(operands.next().map(|operand| CallArgument::Value(operand, None)))
                }
                Argument::Number { attr, bits } => {
                    call_arguments.push(build_constant_argument(bits, get_int_attr(attr)))
                }
                Argument::Flag(flag) => {
                    call_arguments.push(build_constant_argument(1, descriptor.flags.contains(flag).into()))
                }
                Argument::Word { attr } => {
                    call_arguments.push(CallArgument::Metadata(descriptor.attrs.values()[attr].word()))
                }
                Argument::Aligned { attr, is_legacy: true, .. } if context.has_align_operand(name) => {
                    call_arguments.extend(operands.next().map(|operand| CallArgument::Value(operand, None)));
                    call_arguments.push(build_constant_argument(32, get_int_attr(attr).min(1 << 30)));
                }
                Argument::Aligned { attr, default, .. } => {
                    let is_implicit =
                        function.get_attachment(function.origin(op).attachments, IMPLICIT_ALIGN).is_some()
                            && get_int_attr(attr)
                                == default.of(&context.layout, &function.types(function.operands(op)), result);
                    call_arguments.extend(
                        operands
                            .next()
                            .map(|operand| CallArgument::Value(operand, (!is_implicit).then(|| get_int_attr(attr)))),
                    );
                }
            }
        }
        call_arguments.extend(operands.map(|operand| CallArgument::Value(operand, None)));
        call_arguments
    }

    /// Returns the name of the function that `op` calls, and queues its declaration if the module lacks one.
    fn declare_callee(&mut self, op: Op, call: &Call, result: Option<Type>) -> &'static str {
        let key = (self.function.opcode(op), self.function.types(self.function.operands(op)), result);
        let callee = self.writer.callees.get(&key).copied().unwrap_or_else(|| {
            let name = call.name(&key.1, result);
            let declaration = (!self.writer.context.declared.contains_key(&name))
                .then(|| self.build_declaration(self.collect_arguments(op, call, &name, result), &name, result));
            let callee = Callee { name: Symbol::new(&name), declaration };
            self.writer.callees.insert(key, callee);
            callee
        });
        callee.declaration.into_iter().for_each(|declaration| self.require_declaration(declaration));
        callee.name.as_str()
    }

    pub(super) fn require_declaration(&mut self, declaration: Symbol) {
        // The assembler removes any further duplicates.
        const RECENT_COUNT: usize = 64;
        if !self.pending.declarations.iter().rev().take(RECENT_COUNT).any(|&known| known == declaration) {
            self.pending.declarations.push(declaration);
        }
    }

    pub(super) fn write_pure_call(&mut self, op: Op) {
        let (function, descriptor, context) = (self.function, self.function.descriptor(op), self.writer.context);
        let (name, result) = (descriptor.attrs.values()[0].word(), function.ty(function.result(op)));
        if !context.declared.contains_key(name) {
            let arguments = function.operands(op).map(|operand| CallArgument::Value(operand, None)).collect();
            let declaration = self.build_declaration(arguments, name, Some(result));
            self.require_declaration(declaration);
        }
        self.push("call");
        self.write_flags(if result.element().is(TypeClasses::FLOAT) { descriptor.flags } else { Flags::empty() });
        self.write_calling_convention(name);
        self.push(" ");
        self.write_type(result);
        self.out.extend([" @", name, "("]);
        self.write_typed_operands(op);
        self.push(") nounwind willreturn memory(none)");
    }

    /// A call whose convention differs from that of `callee` is undefined behaviour.
    pub(super) fn write_calling_convention(&mut self, callee: &str) {
        if let Some(convention) = self.writer.context.get_declared_attributes(callee).get_calling_convention() {
            self.out.extend([" ", convention]);
        }
    }

    fn build_declaration(&mut self, arguments: SmallVec<CallArgument, 6>, name: &str, result: Option<Type>) -> Symbol {
        let start = self.out.len();
        self.push("declare ");
        self.write_result_type(result);
        self.out.extend([" @", name, "("]);
        for (index, argument) in arguments.into_iter().enumerate() {
            self.push(if index == 0 { "" } else { ", " });
            match argument {
                CallArgument::Metadata(_) => self.push("metadata"),
                CallArgument::Value(value, _) => self.write_type(self.function.ty(value)),
            }
        }
        self.push(")");
        Symbol::new(&self.out.split_off(start))
    }
}
