//! The printer for modules and functions.

use core::fmt::NumBuffer;
use std::fmt::{self, Display, Write};

use cranelift_entity::EntityRef;

use super::Raw;
use crate::{Attachments, Block, Cursor, Function, Op, OpDescriptor, Region, Symbol, Syntax, Value};

/// Appends foreign text to `out`, with `>` before each line.
pub fn print_foreign(text: &str, out: &mut String) {
    for line in text.lines() {
        out.extend([if line.is_empty() { ">" } else { "> " }, line, "\n"]);
    }
}

/// Appends a module's attachments to `out`.
pub fn print_module_attachments(attachments: &[(Symbol, String)], out: &mut String) {
    if !attachments.is_empty() {
        out.push_str("module");
        let _ = print_attachments(attachments.iter().map(|(key, text)| (*key, text.as_str())), out);
        out.push_str("\n\n");
    }
}

fn print_attachments<'a>(attachments: impl Iterator<Item = (Symbol, &'a str)>, out: &mut dyn Write) -> fmt::Result {
    for (index, (key, text)) in attachments.enumerate() {
        out.write_str(if index == 0 { " [" } else { ", " })?;
        let word = key.as_str().strip_prefix('!').unwrap_or(key.as_str());
        let is_word = !word.is_empty() && Cursor::over(word, Syntax::Lanefold).peek_word() == word;
        if is_word { write!(out, "{key} {}", Raw(text)) } else { write!(out, "{} {}", Raw(key.as_str()), Raw(text)) }?;
    }
    out.write_str("]")
}

impl Display for OpDescriptor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.opcode.name())?;
        let mut separator = "{";
        for (def, value) in self.opcode.def().attrs.iter().zip(self.attrs.values()) {
            if def.default.as_ref() != Some(value) {
                write!(f, "{}{}: {value}", std::mem::replace(&mut separator, ", "), def.name)?;
            }
        }
        if !self.flags.is_empty() {
            self.flags.words().try_for_each(|word| write!(f, "{}{word}", std::mem::replace(&mut separator, ", ")))?;
        }
        f.write_str(if separator == "{" { "" } else { "}" })
    }
}

/// The alternate form, `{:#}`, numbers every value and block, so that functions can be compared modulo names.
impl Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Printer::new(self, if f.alternate() { Style::Numbered } else { Style::Named }, &mut PlainSink(f))
            .print_function()
    }
}

/// Receives the text of a function, line by line.
pub trait LineSink: Write {
    /// Called before the line of `op`, which is nested `depth` levels deep. The line is printed if this returns true,
    /// or if `op` has regions.
    fn begin_op(&mut self, _op: Op, _depth: usize) -> bool {
        true
    }

    /// Called at the end of each printed line.
    fn end_line(&mut self) -> fmt::Result {
        self.write_str("\n")
    }
}

struct PlainSink<'a, 'f>(&'a mut fmt::Formatter<'f>);

impl Write for PlainSink<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_str(text)
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments) -> fmt::Result {
        self.0.write_fmt(arguments)
    }
}

impl LineSink for PlainSink<'_, '_> {}

#[derive(Default)]
struct LineCollector {
    lines: Vec<(String, Option<Op>)>,
    current: (String, Option<Op>),
}

impl Write for LineCollector {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.current.0.write_str(text)
    }
}

impl LineSink for LineCollector {
    fn begin_op(&mut self, op: Op, _: usize) -> bool {
        self.current.1 = Some(op);
        true
    }

    fn end_line(&mut self) -> fmt::Result {
        self.lines.push(std::mem::take(&mut self.current));
        Ok(())
    }
}

impl Function {
    /// Returns the printed lines, each with the op that starts on it. Unnamed values and blocks are numbered by id,
    /// which is stable under rewrites, so that two listings can be diffed.
    pub fn listing(&self) -> Vec<(String, Option<Op>)> {
        let mut collector = LineCollector::default();
        let _ = self.write_listing(&mut collector);
        collector.lines
    }

    /// Writes the lines of [`Function::listing`] to `sink`.
    pub fn write_listing(&self, sink: &mut dyn LineSink) -> fmt::Result {
        Printer::new(self, Style::Listing, sink).print_function()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Named,
    Numbered,
    /// Unnamed values and blocks are numbered by id.
    Listing,
}

struct Printer<'a> {
    function: &'a Function,
    style: Style,
    value_numbers: Vec<u32>,
    block_numbers: Vec<u32>,
    out: &'a mut dyn LineSink,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function, style: Style, out: &'a mut dyn LineSink) -> Self {
        let [value_numbers, block_numbers] =
            [function.value_bound(), function.block_bound()].map(|bound| (0..bound as u32).collect());
        Printer { function, style, value_numbers, block_numbers, out }
    }

    fn print_function(&mut self) -> fmt::Result {
        let function = self.function;
        if self.style != Style::Listing {
            self.assign_numbers(function.body(), &mut (0, 0));
        }
        write!(self.out, "func @{}", function.name)?;
        self.print_params(function.entry())?;
        if !function.results.is_empty() {
            write!(self.out, " -> {}", super::commas(&function.results))?;
        }
        if self.style != Style::Listing
            && !(function.origin.attachments.is_empty() && function.new_metadata_nodes.is_empty())
        {
            let appended = function.new_metadata_nodes.iter().map(|&text| (Symbol::new(Attachments::APPENDED), text));
            let attachments = function.attachments(function.origin.attachments).iter().copied().chain(appended);
            print_attachments(attachments.map(|(key, text)| (key, function.text(text))), self.out)?;
        }
        self.print_region(function.body(), 0)?;
        self.out.end_line()
    }

    fn value_name(&self, value: Value) -> &'a str {
        if self.style != Style::Numbered { self.function.value_name(value) } else { "" }
    }

    fn block_name(&self, block: Block) -> &'a str {
        if self.style != Style::Numbered { self.function.block_name(block) } else { "" }
    }

    fn assign_numbers(&mut self, region: Region, next: &mut (u32, u32)) {
        let function = self.function;
        for block in function.blocks(region) {
            self.block_numbers[block.index()] = next.1;
            next.1 += u32::from(self.block_name(block).is_empty());
            function.params(block).iter().for_each(|&param| self.number_value(param, &mut next.0));
            for op in function.ops(block) {
                function.results(op).for_each(|result| self.number_value(result, &mut next.0));
                function.regions(op).for_each(|inner| self.assign_numbers(inner, next));
            }
        }
    }

    fn number_value(&mut self, value: Value, next: &mut u32) {
        self.value_numbers[value.index()] = *next;
        *next += u32::from(self.value_name(value).is_empty());
    }

    /// Faster than `write!`, for the pieces of every line.
    fn print_pieces<const N: usize>(&mut self, pieces: [&str; N]) -> fmt::Result {
        pieces.into_iter().try_for_each(|piece| self.out.write_str(piece))
    }

    fn print_value(&mut self, value: Value) -> fmt::Result {
        match (value.as_const(), self.value_name(value)) {
            (Some(constant), _) => write!(self.out, "{constant}"),
            (None, "") => {
                self.print_pieces(["%", self.value_numbers[value.index()].format_into(&mut NumBuffer::new())])
            }
            (None, name) => self.print_pieces(["%", name]),
        }
    }

    fn print_label(&mut self, block: Block) -> fmt::Result {
        match self.block_name(block) {
            "" => write!(self.out, "^{}", self.block_numbers[block.index()]),
            name => write!(self.out, "^{name}"),
        }
    }

    fn print_list<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        print: impl Fn(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.out.write_str(", ")?;
            }
            print(self, item)?;
        }
        Ok(())
    }

    fn print_arguments(&mut self, value_numbers: impl ExactSizeIterator<Item = Value>) -> fmt::Result {
        if value_numbers.len() == 0 {
            return Ok(());
        }
        self.out.write_str("(")?;
        self.print_list(value_numbers, Self::print_value)?;
        self.out.write_str(")")
    }

    fn print_attachment_list(&mut self, attachments: Attachments) -> fmt::Result {
        let function = self.function;
        if attachments.is_empty() {
            return Ok(());
        }
        print_attachments(
            function.attachments(attachments).iter().map(|&(key, text)| (key, function.text(text))),
            self.out,
        )
    }

    fn print_params(&mut self, block: Block) -> fmt::Result {
        let function = self.function;
        self.out.write_str("(")?;
        self.print_list(function.params(block).iter(), |printer, &param| {
            printer.print_value(param)?;
            write!(printer.out, ": {}", function.ty(param))?;
            printer.print_attachment_list(function.param_attachments(param))
        })?;
        self.out.write_str(")")
    }

    fn print_indent(&mut self, depth: usize) -> fmt::Result {
        (0..depth).try_for_each(|_| self.out.write_str("  "))
    }

    fn print_region(&mut self, region: Region, depth: usize) -> fmt::Result {
        let function = self.function;
        self.out.write_str(" {")?;
        self.out.end_line()?;
        for (index, block) in function.blocks(region).enumerate() {
            let has_params = block != function.entry() && !function.params(block).is_empty();
            if index > 0 || has_params || !self.block_name(block).is_empty() {
                self.print_indent(depth)?;
                self.print_label(block)?;
                if has_params {
                    self.print_params(block)?;
                }
                self.out.write_str(":")?;
                self.out.end_line()?;
            }
            function.ops(block).try_for_each(|op| self.print_op(op, depth + 1))?;
        }
        self.print_indent(depth)?;
        self.out.write_str("}")
    }

    fn print_op(&mut self, op: Op, depth: usize) -> fmt::Result {
        let function = self.function;
        let has_results = function.results(op).len() > 0;
        if !self.out.begin_op(op, depth) && function.regions(op).next().is_none() {
            return Ok(());
        }
        self.print_indent(depth)?;
        self.print_list(function.results(op), Self::print_value)?;
        self.out.write_str(if has_results { " = " } else { "" })?;
        write!(self.out, "{}", function.descriptor(op))?;
        self.print_arguments(function.operands(op))?;
        self.out.write_str(if function.successors(op).len() > 0 { " " } else { "" })?;
        self.print_list(function.successors(op).enumerate(), |printer, (index, block)| {
            printer.print_label(block)?;
            printer.print_arguments(function.arguments(op, index))
        })?;
        self.out.write_str(if has_results { " : " } else { "" })?;
        self.print_list(function.results(op), |printer, result| write!(printer.out, "{}", function.ty(result)))?;
        self.print_attachment_list(function.origin(op).attachments)?;
        function.regions(op).try_for_each(|region| self.print_region(region, depth))?;
        self.out.end_line()
    }
}

impl Function {
    /// Formats `op` for a diagnostic, with types instead of operands: `vector.add(vector<4 x i32>, ..) : vector<4 x
    /// i32>`.
    pub fn describe(&self, op: Op) -> String {
        const MAX_CONSTANT_LENGTH: usize = 60;
        const MAX_PRINTED_VALUES: usize = 8;
        let format_value = |value: Value| {
            let constant =
                value.as_const().map(|constant| constant.to_string()).filter(|text| text.len() <= MAX_CONSTANT_LENGTH);
            constant.unwrap_or_else(|| self.ty(value).to_string())
        };
        let format_list = |value_numbers: Vec<Value>| {
            super::commas(
                value_numbers
                    .iter()
                    .take(MAX_PRINTED_VALUES)
                    .map(|&value| format_value(value))
                    .chain((value_numbers.len() > MAX_PRINTED_VALUES).then(|| "..".into())),
            )
        };
        let results = format_list(self.results(op).collect());
        format!(
            "{}({}){}{results}",
            self.descriptor(op),
            format_list(self.operands(op).collect()),
            if results.is_empty() { "" } else { " : " }
        )
    }

    /// Formats `value` for a diagnostic: a constant, or its name, type, defining op and use count.
    pub fn describe_value(&self, value: Value) -> String {
        if let Some(constant) = value.as_const() {
            return format!("`{constant}`");
        }
        let name = Some(self.value_name(value))
            .filter(|name| !name.is_empty())
            .map_or("a value".into(), |name| format!("`%{name}`"));
        let origin = self.defining_op(value).map_or("a parameter".into(), |op| format!("from `{}`", self.opcode(op)));
        format!("{name} (`{}`, {origin}, with {} use(s))", self.ty(value), self.users(value).count())
    }
}
