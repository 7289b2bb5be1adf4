//! Writing the ops that are instructions.

use lanefold_builtin::ops;
use lanefold_ir::{Attr, Const, Flags, Op, Opcode, Traits, Type, TypeKind};

use super::{Emitter, WriteResult};
use crate::dialect::EMPTY_ASM;
use crate::dialect::{IMPLICIT_ALIGN, TEXT, opaque_ops};
use crate::spelling::DefaultAlign;

/// Whether the op, an instruction with one operand, names its result type after `to`.
pub fn is_cast(opcode: Opcode) -> bool {
    let signature = &opcode.def().signature;
    signature.operands.len() == 1 && !matches!(opcode.def().llvm.as_deref(), Some("fneg" | "freeze"))
}

impl Emitter<'_, '_> {
    pub(super) fn write_op(&mut self, op: Op) -> WriteResult {
        let (function, def) = (self.function, self.function.opcode(op).def());
        self.push("  ");
        if def.llvm.is_none() && [ops().call, ops().variadic_call, ops().indirect_call].contains(&function.opcode(op)) {
            self.write_symbol_call(op);
            return Ok(());
        }
        match function.results(op).len() {
            0 => {}
            1 => {
                self.write_value(function.result(op));
                self.push(" = ");
            }
            _ => {
                return Err(format!(
                    "`{}` has several results, which no LLVM instruction has: lower it first",
                    def.name
                ));
            }
        }
        match def.llvm.as_deref() {
            Some(spelling) if spelling.starts_with('@') => self.write_call(op)?,
            Some(keyword) => self.write_instruction(op, keyword),
            None if function.opcode(op) == opaque_ops().pure_call => self.write_pure_call(op),
            None if [ops().address, ops().data].contains(&function.opcode(op)) => self.write_address(op),
            None if function.opcode(op) == ops().unpredictable => {
                self.write_instruction(op, "select");
                self.push(", !unpredictable !{}");
            }
            None if function.opcode(op) == ops().speculative_load => {
                let ty = function.ty(function.result(op));
                self.push("load ");
                self.write_type(ty);
                self.push(", ");
                self.write_typed_value(function.operand(op, 1));
                self.write_alignment(op, ty, &function.descriptor(op).attrs.values()[0]);
            }
            None if function.opcode(op) == ops().opaque => {
                self.push("call ");
                self.write_type(function.ty(function.result(op)));
                [" ", EMPTY_ASM[0], "("].into_iter().for_each(|text| self.push(text));
                self.write_typed_operands(op);
                [") ", EMPTY_ASM[1]].into_iter().for_each(|text| self.push(text));
            }
            None if def.traits.contains(Traits::OPAQUE) => self.write_template(op)?,
            None => return Err(format!("`{}` has no spelling in LLVM: lower it first, or tie it to a call", def.name)),
        }
        self.write_metadata_attachments(function.origin(op).attachments);
        Ok(())
    }

    #[inline]
    pub(super) fn write_flags(&mut self, flags: Flags) {
        if !flags.is_empty() {
            flags.words().for_each(|word| self.out.extend([" ", word]));
        }
    }

    fn write_successor(&mut self, op: Op, index: usize) {
        self.push("label %");
        self.write_block_name(self.function.successor(op, index));
    }

    #[inline]
    pub(super) fn write_typed_operands(&mut self, op: Op) {
        for (index, operand) in self.function.operands(op).enumerate() {
            if index > 0 {
                self.push(", ");
            }
            self.write_typed_value(operand);
        }
    }

    fn write_instruction(&mut self, op: Op, keyword: &str) {
        let (function, descriptor) = (self.function, self.function.descriptor(op));
        let attrs = descriptor.attrs.values();
        let get_result_type = || function.ty(function.result(op));
        if keyword == "ret" && function.results.len() > 1 {
            return self.write_struct_return(op);
        }
        self.push(keyword);
        self.write_flags(descriptor.flags);
        if keyword != "unreachable" {
            self.out.push(' ');
        }
        match keyword {
            "br" => {
                self.write_typed_operands(op);
                for index in 0..function.successors(op).len() {
                    self.push(if function.operands(op).len() > 0 { ", " } else { "" });
                    self.write_successor(op, index);
                }
            }
            "switch" => self.write_switch(op),
            "ret" if function.operands(op).len() == 0 => self.push("void"),
            "ret" | "unreachable" | "select" | "extractelement" | "insertelement" => self.write_typed_operands(op),
            "load" | "getelementptr" => {
                self.write_type(attrs[0].ty().unwrap_or_else(get_result_type));
                self.push(", ");
                self.write_typed_operands(op);
                self.write_alignment(op, get_result_type(), &attrs[0]);
            }
            "store" => {
                self.write_typed_operands(op);
                self.write_alignment(op, function.ty(function.operand(op, 0)), &attrs[0]);
            }
            "alloca" => self.write_alloca(op, attrs, get_result_type()),
            "shufflevector" => {
                let ty = get_result_type().with_element(Type::int(32));
                let build_mask_element = |&source_lane: &i64| {
                    if source_lane < 0 { Const::poison(ty.element()) } else { Const::int(ty.element(), source_lane) }
                };
                self.write_typed_operands(op);
                self.push(", ");
                self.write_typed_value(
                    Const::vector(ty, attrs[0].ints().iter().map(build_mask_element).collect()).into(),
                );
            }
            "extractvalue" | "insertvalue" => {
                self.write_typed_operands(op);
                for &index in attrs[0].ints() {
                    self.push(", ");
                    self.write_number(index);
                }
            }
            _ => self.write_arithmetic(op, attrs),
        }
    }

    #[inline]
    fn write_arithmetic(&mut self, op: Op, attrs: &[Attr]) {
        let function = self.function;
        if let [predicate] = attrs {
            self.out.extend([predicate.word(), " "]);
        }
        self.write_typed_value(function.operand(op, 0));
        if function.operands(op).len() == 2 {
            self.push(", ");
            self.write_value(function.operand(op, 1));
        } else if is_cast(function.opcode(op)) {
            self.push(" to ");
            self.write_type(function.ty(function.result(op)));
        }
    }

    #[inline]
    fn write_alignment(&mut self, op: Op, accessed: Type, align: &Attr) {
        let Some(bytes) = align.int() else { return };
        let is_implicit = self.function.get_attachment(self.function.origin(op).attachments, IMPLICIT_ALIGN).is_some();
        if !is_implicit || bytes != DefaultAlign::Vector.of(&self.writer.context.layout, &[accessed], None) {
            self.push(", align ");
            self.write_number(bytes);
        }
    }

    fn write_alloca(&mut self, op: Op, attrs: &[Attr], pointer: Type) {
        let (element, count) = (attrs[0].ty().unwrap_or(pointer), self.function.operand(op, 0));
        self.write_type(element);
        if count != Const::int(Type::int(32), 1).into() {
            self.push(", ");
            self.write_typed_value(count);
        }
        self.write_alignment(op, element, &attrs[1]);
        if let TypeKind::Ptr(space @ 1..) = pointer.kind() {
            self.push(&format!(", addrspace({space})"));
        }
    }

    /// An LLVM function returns one value, so multiple results are returned as a struct.
    fn write_struct_return(&mut self, op: Op) {
        let (ty, mut aggregate) = (Type::record(&self.function.results), "poison".to_owned());
        for (index, field) in self.function.operands(op).enumerate() {
            let name = format!("%\"results {} {index}\"", op.as_u32());
            self.out.extend([&name, " = insertvalue "]);
            self.write_type(ty);
            self.out.extend([" ", &aggregate, ", "]);
            self.write_typed_value(field);
            self.push(&format!(", {index}\n  "));
            aggregate = name;
        }
        self.push("ret ");
        self.write_type(ty);
        self.out.extend([" ", &aggregate]);
    }

    fn write_switch(&mut self, op: Op) {
        for (index, operand) in self.function.operands(op).enumerate() {
            self.push(if index == 0 { "" } else { "    " });
            self.write_typed_value(operand);
            self.push(", ");
            self.write_successor(op, index);
            self.push(if index == 0 { " [\n" } else { "\n" });
        }
        self.push("  ]");
    }

    fn write_template(&mut self, op: Op) -> WriteResult {
        let function = self.function;
        let mut rest =
            function.get_attachment(function.origin(op).attachments, TEXT).ok_or("this op has no `text` attachment")?;
        while let Some((text, placeholder)) = rest.split_once('$') {
            self.push(text);
            if let Some(after) = placeholder.strip_prefix('$') {
                self.push("$");
                rest = after;
                continue;
            }
            let digits = placeholder.trim_start_matches('^');
            rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            match (placeholder.starts_with('^'), digits[..digits.len() - rest.len()].parse::<usize>()) {
                (false, Ok(index)) if index < function.operands(op).len() => {
                    self.write_value(function.operand(op, index))
                }
                (true, Ok(index)) if index < function.successors(op).len() => {
                    self.push("%");
                    self.write_block_name(function.successor(op, index));
                }
                _ => return Err("a `$` in this op's `text` attachment names no operand or successor".into()),
            }
        }
        self.write_metadata(rest);
        Ok(())
    }
}
