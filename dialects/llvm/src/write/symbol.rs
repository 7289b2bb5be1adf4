//! Writing what refers to symbols or declares them: `cf.call`, the addresses of globals, and functions with no body.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lanefold_builtin::ops;
use lanefold_ir::{Attachments, Attr, Const, Op, Symbol, SymbolKind, Type, TypeKind};

use super::{Emitter, WriteResult};

/// LLVM has no splat arrays, so each element of one is written.
const MAX_SPLAT_ELEMENTS: usize = 1 << 24;

impl Emitter<'_, '_> {
    /// Several results are returned as a struct.
    pub(super) fn write_result_types(&mut self, types: &[Type]) {
        self.write_result_type(if types.len() > 1 { Some(Type::record(types)) } else { types.first().copied() });
    }

    fn write_parameter_types(&mut self, types: &[Type], is_variadic: bool) {
        self.push("(");
        for (index, &ty) in types.iter().enumerate() {
            self.push(if index == 0 { "" } else { ", " });
            self.write_type(ty);
        }
        self.push(if !is_variadic {
            ")"
        } else if types.is_empty() {
            "...)"
        } else {
            ", ...)"
        });
    }

    fn write_declaration(&mut self, name: &str, [parameters, results]: [&[Type]; 2], is_variadic: bool) {
        self.push("declare ");
        self.write_result_types(results);
        self.out.extend([" @", name]);
        self.write_parameter_types(parameters, is_variadic);
    }

    /// Moves the text that `write` produces to the declarations that the module needs.
    fn queue_declaration(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.out.len();
        write(self);
        let declaration = Symbol::new(&self.out.split_off(start));
        self.require_declaration(declaration);
    }

    /// Writes a function of `kind`, which has no body of its own.
    pub(super) fn write_bodiless_symbol(&mut self, kind: SymbolKind) -> WriteResult {
        let function = self.function;
        if kind == SymbolKind::External {
            self.write_declaration(
                &function.name,
                [&function.types(function.params(function.entry()).iter().copied()), &function.results],
                false,
            );
        } else {
            let initializer = function.get_initializer().ok_or("a global must return a constant")?;
            self.out.extend(["@", &function.name, " = "]);
            self.write_attachment(function.origin.attachments, Attachments::LINKAGE, "", " ");
            self.push("global ");
            self.write_typed_value(initializer.into());
        }
        self.push("\n");
        self.take_type_error()
    }

    /// Writes a whole line for a call, and one for each of several results.
    pub(super) fn write_symbol_call(&mut self, op: Op) {
        let (function, attrs) = (self.function, self.function.descriptor(op).attrs.values());
        let name = attrs.first().and_then(Attr::symbol).map(Symbol::as_str);
        let (operands, results) = (function.types(function.operands(op)), function.types(function.results(op)));
        let fixed_count = attrs.get(1).and_then(|count| count.int()).map(|count| count as usize);
        let parameters = &operands[..fixed_count.unwrap_or(operands.len())];
        if let Some(name) = name.filter(|&name| !self.writer.context.declared.contains_key(name)) {
            self.queue_declaration(|emitter| {
                emitter.write_declaration(name, [parameters, &results], fixed_count.is_some())
            });
        }
        let aggregate = format!("%\"results {}\"", op.as_u32());
        match results.len() {
            0 => {}
            1 => self.write_value(function.result(op)),
            _ => self.push(&aggregate),
        }
        self.push(if results.is_empty() { "call" } else { " = call" });
        name.inspect(|name| self.write_calling_convention(name));
        self.push(" ");
        self.write_result_types(&results);
        if fixed_count.is_some() {
            self.push(" ");
            self.write_parameter_types(parameters, true);
        }
        let mut arguments = function.operands(op);
        self.push(" ");
        match name {
            Some(name) => self.out.extend(["@", name]),
            None => arguments.next().into_iter().for_each(|address| self.write_value(address)),
        }
        self.push("(");
        for (index, argument) in arguments.enumerate() {
            self.push(if index == 0 { "" } else { ", " });
            self.write_typed_value(argument);
        }
        self.push(")");
        self.write_metadata_attachments(function.origin(op).attachments);
        for (index, result) in (0u32..).zip(function.results(op)).filter(|_| results.len() > 1) {
            self.push("  ");
            self.write_value(result);
            self.push(" = extractvalue ");
            self.write_result_types(&results);
            self.out.extend([" ", &aggregate, ", "]);
            self.write_number(index);
            self.push("\n");
        }
    }

    /// Writes a typed array of `count` elements, which repeats `constants`.
    fn write_array(&mut self, element: Type, count: usize, constants: &[Const]) {
        self.write_type(Type::new(&TypeKind::Array(count as u64, element)));
        if constants.iter().all(|&constant| constant == Const::zero(element)) {
            return self.push(" zeroinitializer");
        }
        self.push(" [");
        for (index, &constant) in constants.iter().cycle().take(count).enumerate() {
            self.push(if index == 0 { "" } else { ", " });
            self.write_typed_value(constant.into());
        }
        self.push("]");
    }

    /// Writes the definition of the `builtin.global` op `op`.
    pub(super) fn write_global(&mut self, op: Op) -> WriteResult {
        let [symbol, value, linkage, is_constant, align] = self.function.descriptor(op).attrs.values() else {
            return Err("a global has five attributes".into());
        };
        let (element, count, constants) =
            lanefold_builtin::get_dense_elements(value).ok_or("a global needs dense elements")?;
        if count > MAX_SPLAT_ELEMENTS && constants.len() == 1 && constants[0] != Const::zero(element) {
            return Err(format!("a global that repeats one value can have at most {MAX_SPLAT_ELEMENTS} elements"));
        }
        let linkage = if linkage.word() == "public" { "" } else { linkage.word() };
        let kind = if *is_constant == Attr::Bool(true) { "constant " } else { "global " };
        self.out.extend([&symbol.to_string(), " = ", linkage, if linkage.is_empty() { "" } else { " " }, kind]);
        match linkage {
            "external" => self.write_type(Type::new(&TypeKind::Array(count as u64, element))),
            _ => self.write_array(element, count, &constants),
        }
        self.out.extend([", align ", &align.to_string(), "\n"]);
        Ok(())
    }

    /// Writes a `builtin.address` or a `builtin.data`, whose global is named after its contents.
    pub(super) fn write_address(&mut self, op: Op) {
        let attr = &self.function.descriptor(op).attrs.values()[0];
        let mut name = attr.symbol().map_or_else(String::new, |name| name.to_string());
        if let Some((element, constants)) =
            lanefold_builtin::get_data_elements(attr).filter(|_| self.function.opcode(op) == ops().data)
        {
            let start = self.out.len();
            self.write_array(element, constants.len(), &constants);
            let initializer = self.out.split_off(start);
            let [first, second] =
                [0u8, 1].map(|salt| BuildHasherDefault::<DefaultHasher>::default().hash_one((salt, &initializer)));
            name = format!("data.{first:016x}{second:016x}");
            if !self.writer.context.globals.contains_key(&name) {
                self.queue_declaration(|emitter| {
                    emitter.out.extend(["@", &name, " = private unnamed_addr constant ", &initializer, ", align 16"])
                });
            }
        }
        self.out.extend(["getelementptr i8, ptr @", &name, ", i64 0"]);
    }
}
