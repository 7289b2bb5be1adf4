//! Writing one function: its regions, and its ops in generic form.

mod custom;
mod directive;
mod function;

use std::fmt::NumBuffer;

use hashbrown::HashMap;
use lanefold_builtin::ops;
use lanefold_ir::text::commas;
use lanefold_ir::{
    Attachments, Block, Const, Diagnostic, Function, Op, OpDef, OpDescriptor, Region, Result, Span, Traits, Type, Value,
};

use crate::constant;
use crate::dialect::{
    ATTRIBUTES, CAPTURES_VALUES, CASE_SEGMENT_SIZES, DISCARDABLE, NAME, OWNS_CONSTANTS, PROPERTIES, RETURN, opaque_ops,
};
use crate::format::Element;
use crate::spelling::{Spelling, Spellings};
use crate::types::{format_type, needs_parentheses};

const UNNUMBERED: u32 = u32::MAX;

/// A region at whose start the constants that its ops use are materialized.
#[derive(Default)]
struct ConstantScope {
    numbers: HashMap<Const, u32>,
    /// The text of the constant ops, and their indentation depth.
    text: String,
    depth: usize,
}

/// Writes the functions of one module.
pub struct Writer<'a> {
    spellings: &'a Spellings<'a>,
    types: HashMap<Type, String>,
    dictionaries: HashMap<(OpDescriptor, bool, bool), [String; 2]>,
    /// The slot number of each value, assigned in order of first occurrence.
    numbers: Vec<u32>,
    count: u32,
    constant_scopes: Vec<ConstantScope>,
    /// Whether ops that have a custom form are written in it.
    is_custom: bool,
    return_name: &'static str,
}

/// How a region is written.
#[derive(Clone, Copy)]
struct RegionStyle {
    depth: usize,
    owns_constants: bool,
    /// Whether its op has named the parameters of its entry block.
    has_named_arguments: bool,
    /// Whether a terminator that yields nothing is left out.
    has_implicit_yield: bool,
}

impl RegionStyle {
    fn new(depth: usize, owns_constants: bool) -> RegionStyle {
        RegionStyle { depth, owns_constants, has_named_arguments: false, has_implicit_yield: false }
    }

    /// The style of a region of `op`, which is at `depth`.
    fn of_op(function: &Function, op: Op, depth: usize) -> RegionStyle {
        let has_attachment = |key| function.get_attachment(function.origin(op).attachments, key).is_some();
        let is_opaque = function.opcode(op).is(Traits::OPAQUE);
        RegionStyle::new(
            depth + 1,
            if is_opaque { !has_attachment(CAPTURES_VALUES) } else { has_attachment(OWNS_CONSTANTS) },
        )
    }
}

fn write_indent(depth: usize, out: &mut String) {
    out.extend(std::iter::repeat_n("  ", depth));
}

fn write_with_space(text: Option<&str>, out: &mut String) {
    out.extend(text.into_iter().flat_map(|text| [" ", text]));
}

fn write_label(block: Block, out: &mut String) {
    out.extend(["^bb", block.as_u32().format_into(&mut NumBuffer::new())]);
}

impl<'a> Writer<'a> {
    /// Creates a writer for the declared ops in `spellings`.
    pub fn new(spellings: &'a Spellings<'a>) -> Self {
        Writer {
            spellings,
            types: HashMap::new(),
            dictionaries: HashMap::new(),
            numbers: Vec::new(),
            count: 0,
            constant_scopes: Vec::new(),
            is_custom: false,
            return_name: RETURN,
        }
    }

    fn write_type(&mut self, ty: Type, out: &mut String) -> Result<(), String> {
        match self.types.get(&ty) {
            Some(text) => out.push_str(text),
            None => out.push_str(self.types.entry(ty).or_insert(format_type(ty, self.spellings.registry)?)),
        }
        Ok(())
    }

    fn write_list<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        out: &mut String,
        mut write: impl FnMut(&mut Self, T, &mut String) -> Result<(), String>,
    ) -> Result<(), String> {
        for (index, item) in items.enumerate() {
            out.push_str(if index == 0 { "" } else { ", " });
            write(self, item, out)?;
        }
        Ok(())
    }

    fn write_signature(
        &mut self,
        operands: impl Iterator<Item = Type>,
        results: impl ExactSizeIterator<Item = Type> + Clone,
        out: &mut String,
    ) -> Result<(), String> {
        let has_parentheses = needs_parentheses(results.clone());
        out.push('(');
        self.write_list(operands, out, Self::write_type)?;
        out.push_str(if has_parentheses { ") -> (" } else { ") -> " });
        self.write_list(results, out, Self::write_type)?;
        out.push_str(if has_parentheses { ")" } else { "" });
        Ok(())
    }

    fn write_value(&mut self, value: Value, out: &mut String) -> Result<(), String> {
        let number = match value.as_const() {
            Some(constant) => self.materialize_constant(constant)?,
            None => {
                let number = &mut self.numbers[value.as_u32() as usize];
                if *number == UNNUMBERED {
                    (*number, self.count) = (self.count, self.count + 1);
                }
                *number
            }
        };
        out.extend(["%", number.format_into(&mut NumBuffer::new())]);
        Ok(())
    }

    fn materialize_constant(&mut self, constant: Const) -> Result<u32, String> {
        let constant_scope = self.constant_scopes.last_mut().expect("the function body has a constant scope");
        if let Some(&number) = constant_scope.numbers.get(&constant) {
            return Ok(number);
        }
        let constant_op =
            self.spellings.for_constant(constant.ty()).and_then(|opcode| Some((opcode, self.spellings.of(opcode)?)));
        let (opcode, spelling) =
            constant_op.ok_or_else(|| format!("no declared op yields `{constant}`: declare one with `$constant`"))?;
        let (number, registry, name) = (self.count, self.spellings.registry, &spelling.name);
        let is_constant_format = |elements: Vec<&Element>| {
            elements
                .iter()
                .filter(|&&element| !matches!(element, Element::AttributeDictionary { .. }))
                .eq(&[&Element::Constant])
        };
        let text = if self.is_custom
            && spelling.format.as_ref().is_some_and(|format| is_constant_format(format.flatten()))
        {
            format!("{name} {}", constant::format_attribute(constant, registry)?)
        } else {
            let dictionaries = spelling.write(opcode.into(), Some(constant), (false, [None, None]), registry)?.concat();
            format!("\"{name}\"(){dictionaries} : () -> {}", format_type(constant.ty(), registry)?)
        };
        self.count += 1;
        constant_scope.numbers.insert(constant, number);
        write_indent(constant_scope.depth, &mut constant_scope.text);
        constant_scope.text += &format!("%{number} = {text}\n");
        Ok(number)
    }

    fn write_region(
        &mut self,
        function: &Function,
        region: Region,
        style: RegionStyle,
        out: &mut String,
    ) -> Result<()> {
        let RegionStyle { depth, owns_constants, .. } = style;
        self.constant_scopes.extend(owns_constants.then(|| ConstantScope { depth, ..ConstantScope::default() }));
        let mut start = None;
        for block in function.blocks(region) {
            let is_empty = function
                .ops(block)
                .all(|op| function.opcode(op) == opaque_ops().end || self.find_exit_name(function, op) == Some(""));
            if start.is_some()
                || !style.has_named_arguments && (is_empty && depth > 0 || !function.params(block).is_empty())
            {
                let span =
                    Span::line_from(function.owner(block).map_or(function.origin, |op| function.origin(op)).offset);
                self.write_block_header(function, block, depth, out).map_err(|reason| Diagnostic::at(span, reason))?;
            }
            start.get_or_insert(out.len());
            for op in function.ops(block).filter(|&op| function.opcode(op) != opaque_ops().end) {
                let is_implicit = function.opcode(op) == ops().region_end
                    && function.operands(op).len() == 0
                    && (style.has_implicit_yield || self.find_exit_name(function, op) == Some(""));
                if !is_implicit {
                    self.write_op(function, op, depth, out)?;
                }
            }
        }
        if let Some((constant_scope, start)) = self.constant_scopes.pop_if(|_| owns_constants).zip(start) {
            out.insert_str(start, &constant_scope.text);
        }
        Ok(())
    }

    fn write_block_header(
        &mut self,
        function: &Function,
        block: Block,
        depth: usize,
        out: &mut String,
    ) -> Result<(), String> {
        let has_parentheses = !function.params(block).is_empty();
        write_indent(depth.saturating_sub(1), out);
        write_label(block, out);
        out.push_str(if has_parentheses { "(" } else { "" });
        self.write_parameters(function, block, out)?;
        out.push_str(if has_parentheses { "):\n" } else { ":\n" });
        Ok(())
    }

    fn write_parameters(&mut self, function: &Function, block: Block, out: &mut String) -> Result<(), String> {
        let params = function.params(block);
        self.write_list(params.iter(), out, |writer, &param, out| {
            writer.write_value(param, out)?;
            out.push_str(": ");
            writer.write_type(function.ty(param), out).map(|()| {
                write_with_space(function.get_attachment(function.param_attachments(param), Attachments::LOCATION), out)
            })
        })
    }

    /// Returns the MLIR name of the built-in terminator `op`, if it has one.
    fn find_exit_name(&self, function: &Function, op: Op) -> Option<&'a str> {
        if function.opcode(op) != ops().region_end {
            return (function.opcode(op) == ops().ret).then_some(self.return_name);
        }
        let (parent, region) = (function.parent(op)?, function.region_of(function.block_of(op)?)?);
        let index = function.regions(parent).position(|other| other == region)?;
        self.spellings.of(function.opcode(parent)).map(|spelling| &spelling.get_terminator(index).name[..])
    }

    /// Returns the dictionaries of the declared op `op`.
    fn get_dictionaries(&mut self, function: &Function, op: Op, spelling: &Spelling) -> Result<&[String; 2], String> {
        let (descriptor, registry) = (function.descriptor(op), self.spellings.registry);
        let key = (descriptor, function.get_attachment(function.origin(op).attachments, ATTRIBUTES).is_some());
        let def = descriptor.opcode.def();
        let variadic_count = def.successors.unwrap_or(2) + usize::from(def.signature.more_operands.is_some());
        let mut extra_entries =
            [None, function.get_attachment(function.origin(op).attachments, DISCARDABLE).map(String::from)];
        if function.successors(op).len() > 0 && variadic_count > 1 {
            let format_sizes = |key: &str, sizes: &[usize]| {
                format!("{key} = array<i32{}{}>", if sizes.is_empty() { "" } else { ": " }, commas(sizes))
            };
            let mut sizes = Vec::from_iter(
                descriptor.get_operand_ranges(function.operands(op).len())?.into_iter().map(|range| range.len()),
            );
            let mut counts =
                Vec::from_iter((0..function.successors(op).len()).map(|index| function.arguments(op, index).len()));
            let cases = def.successors.is_none().then(|| counts.split_off(1));
            sizes.extend(counts.into_iter().chain(cases.iter().map(|cases| cases.iter().sum())));
            let cases = cases.map(|cases| format_sizes(CASE_SEGMENT_SIZES, &cases));
            extra_entries[0] = Some(commas(cases.into_iter().chain([format_sizes(OpDef::SEGMENT_SIZES, &sizes)])));
        }
        // The entries of one op are not cached for the others.
        let key = (key.0, key.1, extra_entries != [None, None]);
        if key.2 || !self.dictionaries.contains_key(&key) {
            self.dictionaries.insert(key, spelling.write(descriptor, None, (key.1, extra_entries), registry)?);
        }
        Ok(&self.dictionaries[&key])
    }

    /// Writes the name, operands, successors and properties of `op`.
    fn write_op_prefix(
        &mut self,
        function: &Function,
        op: Op,
        spelling: Option<&Spelling>,
        out: &mut String,
    ) -> Result<(), String> {
        let (opcode, get_attachment) =
            (function.opcode(op), |key| function.get_attachment(function.origin(op).attachments, key));
        let name = match spelling {
            Some(spelling) => &spelling.name,
            None => self
                .find_exit_name(function, op)
                .or_else(|| get_attachment(NAME).filter(|_| opcode == opaque_ops().op))
                .ok_or_else(|| {
                    format!("`{opcode}` is not an op of MLIR: rewrite it into ops that a rule file declares")
                })?,
        };
        out.extend(["\"", name, "\"("]);
        self.write_list(function.inputs(op), out, Self::write_value)?;
        out.push(')');
        let terminator = function.next_op(op).filter(|&next| function.opcode(next) == opaque_ops().end).unwrap_or(op);
        if function.successors(terminator).len() > 0 {
            out.push('[');
            self.write_list(function.successors(terminator), out, |_, block, out| {
                write_label(block, out);
                Ok(())
            })?;
            out.push(']');
        }
        match spelling {
            Some(spelling) if function.regions(op).len() > 0 => {
                out.push_str(&self.get_dictionaries(function, op, spelling)?[0])
            }
            Some(spelling) => out.extend(self.get_dictionaries(function, op, spelling)?.iter().map(String::as_str)),
            None => write_with_space(get_attachment(PROPERTIES), out),
        }
        Ok(())
    }

    fn write_generic_op(
        &mut self,
        function: &Function,
        op: Op,
        spelling: Option<&Spelling>,
        depth: usize,
        out: &mut String,
    ) -> Result<()> {
        let error = |reason| Diagnostic::at(function.span(op), reason);
        self.write_op_prefix(function, op, spelling, out).map_err(error)?;
        for (index, region) in function.regions(op).enumerate() {
            out.push_str(if index == 0 { " ({\n" } else { ", {\n" });
            let format = spelling.filter(|spelling| spelling.is_mirror).and_then(|spelling| spelling.format.as_ref());
            let is_absent = format.is_some_and(|format| format.is_optional_region(index))
                && function.blocks(region).all(|block| custom::is_trivial_block(function, block));
            if !is_absent {
                self.write_region(function, region, RegionStyle::of_op(function, op, depth), out)?;
            }
            write_indent(depth, out);
            out.push_str(if index + 1 == function.regions(op).len() { "})" } else { "}" });
        }
        match spelling {
            Some(spelling) if function.regions(op).len() > 0 => {
                out.push_str(&self.get_dictionaries(function, op, spelling).map_err(error)?[1])
            }
            Some(_) => {}
            None => write_with_space(function.get_attachment(function.origin(op).attachments, ATTRIBUTES), out),
        }
        out.push_str(" : ");
        let get_type = |value| function.ty(value);
        self.write_signature(function.inputs(op).map(get_type), function.results(op).map(get_type), out).map_err(error)
    }

    fn write_op(&mut self, function: &Function, op: Op, depth: usize, out: &mut String) -> Result<()> {
        let (spelling, error) =
            (self.spellings.of(function.opcode(op)), |reason| Diagnostic::at(function.span(op), reason));
        write_indent(depth, out);
        self.write_list(function.results(op), out, Self::write_value).map_err(error)?;
        out.push_str(if function.results(op).len() > 0 { " = " } else { "" });
        if !(self.is_custom && self.write_custom_op(function, op, spelling, depth, out)?) {
            self.write_generic_op(function, op, spelling, depth, out)?;
        }
        write_with_space(function.get_attachment(function.origin(op).attachments, Attachments::LOCATION), out);
        out.push('\n');
        Ok(())
    }
}
