//! Writing an op in custom form, by its `syntax` clause.

use lanefold_builtin::ops;
use lanefold_ir::text::commas;
use lanefold_ir::{Diagnostic, Function, Op, Result, Value, Values};

use super::{RegionStyle, Writer, write_indent, write_label};
use crate::attribute::format_attribute;
use crate::dialect::DISCARDABLE;
use crate::format::{Directive, Element, Format, SpacedText, Subject};
use crate::spelling::Spelling;

/// The op that is being written.
pub(super) struct CustomOp<'a> {
    pub function: &'a Function,
    pub op: Op,
    spelling: &'a Spelling,
    format: &'a Format,
    depth: usize,
    /// The number of entry arguments of each region that have been written.
    argument_counts: Vec<usize>,
}

/// Whether `block` has no parameter and only yields nothing, as that of an absent optional region does.
pub fn is_trivial_block(function: &Function, block: lanefold_ir::Block) -> bool {
    let is_implicit = |op: Op| function.opcode(op) == ops().region_end && function.operands(op).len() == 0;
    function.params(block).is_empty() && function.ops(block).all(is_implicit)
}

impl CustomOp<'_> {
    pub fn collect_values(&self, subject: Subject) -> Values {
        let (function, operands) = (self.function, self.function.collect_operands(self.op));
        match subject {
            Subject::Results => function.results(self.op).collect(),
            Subject::Result => function.results(self.op).take(1).collect(),
            Subject::Operands => operands,
            Subject::Group(index) => {
                let ranges = function.descriptor(self.op).get_operand_ranges(operands.len()).unwrap_or_default();
                ranges.get(index).map_or_else(Values::new, |range| operands[range.clone()].into())
            }
        }
    }

    pub fn get_entry(&self, region: usize) -> Option<lanefold_ir::Block> {
        self.function.blocks(self.function.regions(self.op).nth(region)?).next()
    }

    pub fn take_argument(&mut self, region: usize) -> Result<Value, String> {
        let params = self.get_entry(region).map_or(&[][..], |entry| self.function.params(entry));
        self.argument_counts[region] += 1;
        params
            .get(self.argument_counts[region] - 1)
            .copied()
            .ok_or_else(|| "its `syntax` clause names more arguments than its region has".into())
    }

    fn is_present(&self, anchor: &Element) -> bool {
        let (function, descriptor) = (self.function, self.function.descriptor(self.op));
        match *anchor {
            Element::Operands(subject) | Element::Types(subject) => !self.collect_values(subject).is_empty(),
            Element::Assignments { group, .. } => !self.collect_values(Subject::Group(group)).is_empty(),
            Element::ResultList => function.results(self.op).len() > 0,
            Element::Directive(Directive::FlagPresence(flag)) => descriptor.flags.contains(flag),
            Element::Attribute(index)
            | Element::Directive(Directive::AttributePresence(index) | Directive::Initializer { attr: index, .. }) => {
                descriptor.opcode.def().attrs[index].default.as_ref() != descriptor.attrs.values().get(index)
            }
            Element::Flags => !descriptor.flags.is_empty(),
            Element::Region(index) => self.get_entry(index).is_some_and(|entry| !is_trivial_block(function, entry)),
            _ => true,
        }
    }
}

impl Writer<'_> {
    /// Writes `%a, %b : T, U`.
    fn write_typed_values(&mut self, function: &Function, values: &[Value], out: &mut String) -> Result<(), String> {
        self.write_list(values.iter().copied(), out, Self::write_value)?;
        out.push_str(" : ");
        self.write_list(values.iter().map(|&value| function.ty(value)), out, Self::write_type)
    }

    pub(super) fn write_successor(
        &mut self,
        function: &Function,
        op: Op,
        index: usize,
        out: &mut String,
    ) -> Result<(), String> {
        let arguments: Values = function.arguments(op, index).collect();
        write_label(function.successor(op, index), out);
        if !arguments.is_empty() {
            out.push('(');
            self.write_typed_values(function, &arguments, out).map(|()| out.push(')'))?;
        }
        Ok(())
    }

    /// Writes an element that is no region and no optional group.
    fn write_simple_element(
        &mut self,
        op: &mut CustomOp,
        element: &Element,
        text: &mut SpacedText,
    ) -> Result<(), String> {
        let (function, descriptor, registry) = (op.function, op.function.descriptor(op.op), self.spellings.registry);
        let list_types = |subject| function.types(op.collect_values(subject)).into_iter();
        match *element {
            Element::Literal(ref literal) => text.push_literal(literal),
            Element::Operands(_) | Element::Types(_) | Element::Assignments { .. } if !op.is_present(element) => {}
            Element::Operands(subject) => {
                self.write_list(op.collect_values(subject).into_iter(), text.begin_item(), Self::write_value)?
            }
            Element::Types(subject) => self.write_list(list_types(subject), text.begin_item(), Self::write_type)?,
            Element::Attribute(index) => text.begin_item().push_str(&format_attribute(
                &descriptor.attrs.values()[index],
                descriptor.opcode.def().attrs[index].kind,
                registry,
            )?),
            Element::Flags => text.begin_item().push_str(&if descriptor.flags.is_empty() {
                "none".into()
            } else {
                commas(descriptor.flags.words())
            }),
            Element::Successor(index) => self.write_successor(function, op.op, index, text.begin_item())?,
            Element::Directive(directive) => self.write_directive(op, directive, text)?,
            Element::ResultList => {
                let out = text.begin_item();
                out.push('(');
                self.write_list(list_types(Subject::Results), out, Self::write_type).map(|()| out.push(')'))?
            }
            Element::SharedType => {
                let types: Vec<_> = list_types(Subject::Operands).chain(list_types(Subject::Results)).collect();
                let has_fixed_results =
                    descriptor.opcode.def().signature.more_results.is_none() || function.results(op.op).len() == 1;
                match types.first().filter(|&&first| {
                    has_fixed_results
                        && types.iter().all(|&ty| ty == first)
                        && !crate::types::needs_parentheses([first].into_iter())
                }) {
                    Some(&ty) => self.write_type(ty, text.begin_item())?,
                    None => self.write_signature(
                        list_types(Subject::Operands),
                        list_types(Subject::Results),
                        text.begin_item(),
                    )?,
                }
            }
            Element::FunctionalType([inputs, outputs]) => {
                self.write_signature(list_types(inputs), list_types(outputs), text.begin_item())?
            }
            Element::AttributeDictionary { has_keyword } => {
                let mut entries = op.spelling.list_remaining_entries(op.format, descriptor, registry)?;
                entries
                    .extend(function.get_attachment(function.origin(op.op).attachments, DISCARDABLE).map(String::from));
                if !entries.is_empty() {
                    text.begin_item().extend([if has_keyword { "attributes {" } else { "{" }, &commas(entries), "}"]);
                }
            }
            Element::Argument(region) => self.write_value(op.take_argument(region)?, text.begin_item())?,
            Element::Assignments { region, group } => self.write_list(
                op.collect_values(Subject::Group(group)).into_iter(),
                text.begin_item(),
                |writer, operand, out| {
                    writer.write_value(op.take_argument(region)?, out)?;
                    out.push_str(" = ");
                    writer.write_value(operand, out)
                },
            )?,
            Element::Constant | Element::Region(_) | Element::Optional(..) => {
                return Err("a rule builds a constant as a literal, not as this op".into());
            }
        }
        Ok(())
    }

    fn write_custom_region(&mut self, op: &CustomOp, index: usize, out: &mut String) -> Result<()> {
        let style = RegionStyle {
            has_named_arguments: op.argument_counts.get(index).is_some_and(|&count| count > 0),
            // Some of MLIR's own parsers need the terminator.
            has_implicit_yield: !op.spelling.is_mirror,
            ..RegionStyle::of_op(op.function, op.op, op.depth)
        };
        out.push_str("{\n");
        op.function
            .regions(op.op)
            .skip(index)
            .take(1)
            .try_for_each(|region| self.write_region(op.function, region, style, out))?;
        write_indent(op.depth, out);
        out.push('}');
        Ok(())
    }

    /// Writes what follows the name `name` of `op`, which leaves a region or a function.
    fn write_exit(&mut self, function: &Function, op: Op, name: &str, out: &mut String) -> Result<(), String> {
        let mut operands = &function.collect_operands(op)[..];
        if self.spellings.find_exit(name) == Some(true)
            && let Some(&condition) = operands.split_off_first()
        {
            out.push('(');
            self.write_value(condition, out).map(|()| out.push(')'))?;
        }
        if !operands.is_empty() {
            out.push(' ');
            self.write_typed_values(function, operands, out)?;
        }
        Ok(())
    }

    fn write_element(&mut self, op: &mut CustomOp, element: &Element, text: &mut SpacedText) -> Result<()> {
        let function = op.function;
        match *element {
            Element::Optional(ref elements, anchor) if op.is_present(&elements[anchor]) => {
                elements.iter().try_for_each(|element| self.write_element(op, element, text))
            }
            Element::Optional(..) => Ok(()),
            Element::Directive(Directive::Cases { attr, region }) => {
                for (index, number) in
                    (region..function.regions(op.op).len()).zip(function.descriptor(op.op).attrs.values()[attr].ints())
                {
                    text.begin_item().push_str(&format!("case {number}"));
                    self.write_custom_region(op, index, text.begin_item())?;
                }
                Ok(())
            }
            Element::Region(first) if function.opcode(op.op).def().region_defs[first].is_variadic => {
                (first..function.regions(op.op).len()).try_for_each(|index| {
                    (index > first).then(|| text.push_literal(","));
                    self.write_custom_region(op, index, text.begin_item())
                })
            }
            Element::Region(index) | Element::Directive(Directive::Forwarding(index)) => {
                self.write_custom_region(op, index, text.begin_item())
            }
            _ => self
                .write_simple_element(op, element, text)
                .map_err(|reason| Diagnostic::at(function.span(op.op), reason)),
        }
    }

    /// Writes `op` from its name on, if it has a custom form. Returns whether it has one.
    pub(super) fn write_custom_op(
        &mut self,
        function: &Function,
        op: Op,
        spelling: Option<&Spelling>,
        depth: usize,
        out: &mut String,
    ) -> Result<bool> {
        if let Some(name) = self.find_exit_name(function, op) {
            out.push_str(name);
            return self
                .write_exit(function, op, name, out)
                .map(|()| true)
                .map_err(|reason| Diagnostic::at(function.span(op), reason));
        }
        let Some((spelling, format)) = spelling.and_then(|spelling| Some((spelling, spelling.format.as_ref()?))) else {
            return Ok(false);
        };
        let mut op =
            CustomOp { function, op, spelling, format, depth, argument_counts: vec![0; function.regions(op).len()] };
        out.push_str(&spelling.name);
        let mut text = SpacedText::new(out);
        format.elements.iter().try_for_each(|element| self.write_element(&mut op, element, &mut text)).map(|()| true)
    }
}
