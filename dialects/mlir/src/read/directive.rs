//! Parsing the directives for the irregular forms of MLIR.

use lanefold_ir::{Attr, Cursor, Declaration, Function, InsertionPoint, OpMetadata, Result, Symbol, Type};

use super::custom::{CustomOp, parse_operands};
use super::{Reader, add_attachments};
use crate::affine::{create_bound_map, parse_affine_indices, parse_bare_map};
use crate::attribute::create_array;
use crate::dialect::{NAME, opaque_ops};
use crate::elements::{parse_elements, parse_scalar};
use crate::format::{AffineStyle, Directive};
use crate::scope::{Name, parse_name};

/// Consumes numbers and operands with commas between them.
fn parse_mixed_list<'a>(cursor: &mut Cursor<'a>, placeholder: i64) -> Result<(Attr, Vec<Name<'a>>)> {
    let (mut numbers, mut operands) = (Vec::new(), Vec::new());
    while if numbers.is_empty() { !matches!(cursor.peek(), b']' | b')') } else { cursor.eat(b',') } {
        let is_operand = cursor.peek() == b'%';
        operands.extend(is_operand.then(|| parse_name(cursor, b'%')).transpose()?);
        numbers.push(if is_operand { placeholder } else { cursor.number("a number or an operand")? });
    }
    Ok((Attr::Ints(numbers.into()), operands))
}

/// Returns the type of the dense elements that have the shape of `ty`.
fn get_tensor_type(ty: Option<Type>) -> Option<Type> {
    let (shape, element) = ty?.get_shape()?;
    Declaration::find_built_in_type("tensor")?.instantiate(&[Attr::Ints(shape.into()), Attr::Type(element)]).ok()
}

impl<'a> Reader<'a> {
    fn parse_affine_operands(
        &mut self,
        op: &CustomOp,
        style: AffineStyle,
        attr: usize,
    ) -> Result<(Attr, Vec<Name<'a>>)> {
        match (style, self.cursor.peek()) {
            (AffineStyle::Indices, _) => return parse_affine_indices(&mut self.cursor),
            (AffineStyle::Bound(_), b'%') => {
                return Ok((create_bound_map(None), vec![parse_name(&mut self.cursor, b'%')?]));
            }
            (AffineStyle::Bound(_), b'0'..=b'9' | b'-') => {
                return Ok((create_bound_map(Some(self.cursor.number("a number")?)), Vec::new()));
            }
            (AffineStyle::Bound(keyword), _) => _ = self.cursor.eat_word(keyword),
            (AffineStyle::Application, _) => {}
        }
        let map = self.with_parser(|parser, cursor| parser.parse_attribute(cursor, op.get_attribute_kind(attr)))?;
        let mut operands = Vec::new();
        for (expected_count, [open, close]) in map.children().iter().zip([*b"()", *b"[]"]) {
            let (start, has_list) = (self.cursor, self.cursor.eat(open));
            let names = if has_list { parse_operands(&mut self.cursor, usize::MAX)? } else { Default::default() };
            has_list.then(|| self.cursor.expect(close)).transpose()?;
            if expected_count.int() != Some(names.len() as i64) {
                return Err(start.error(format!("the map takes {expected_count} operand(s) here, not {}", names.len())));
            }
            operands.extend(names);
        }
        Ok((map, operands))
    }

    fn parse_destinations(&mut self, function: &mut Function, op: &mut CustomOp<'a>) -> Result<Option<Attr>> {
        let (ty, mut values) =
            (self.resolve_operand_types(function, op)?.first().copied().unwrap_or(Type::bool()), Vec::new());
        self.cursor.expect_word("default")?;
        while op.successors.is_empty() || self.cursor.eat(b',') {
            values.extend((!op.successors.is_empty()).then(|| parse_scalar(&mut self.cursor, ty)).transpose()?);
            self.cursor.expect(b':')?;
            op.successors.push(Some(self.parse_successor()?));
        }
        let ty = Type::checked_vector(lanefold_ir::ElementCount::fixed(values.len() as u32), ty).ok();
        Ok(ty.map(|ty| Attr::from_fields("Dense", &[Attr::Type(ty), create_array(&values)])))
    }

    /// Ends the region `index` of `op` in a terminator that yields the results of its last op, if it has none.
    fn forward_results(&self, function: &mut Function, op: &CustomOp, index: usize) {
        let name = &op.spelling.get_terminator(index).name;
        if let Some(&block) = op.regions.blocks.get(index).and_then(|blocks| blocks.last())
            && self.spellings.find_yield(function, block, name).is_none()
            && let Some(end) = function.terminator(block).filter(|&end| function.opcode(end) == opaque_ops().end)
            && let Some(last) = function.previous_op(end)
        {
            let origin =
                OpMetadata { attachments: add_attachments(function, &[(NAME, Some(name))]), ..function.origin(last) };
            function.add_op(
                InsertionPoint::Before(end),
                opaque_ops().op.into(),
                &Vec::from_iter(function.results(last)),
                &[],
                origin,
            );
        }
    }

    pub(super) fn parse_directive(
        &mut self,
        function: &mut Function,
        op: &mut CustomOp<'a>,
        directive: Directive,
    ) -> Result<()> {
        let set_operands = |op: &mut CustomOp<'a>, group: usize, (value, names): (Attr, Vec<Name<'a>>)| {
            op.operands[group] = names.into_iter().map(|name| (name, None)).collect();
            value
        };
        let (attr, value) = match directive {
            Directive::FlagPresence(flag) => {
                op.properties.flags |= flag;
                return Ok(());
            }
            Directive::Arguments(region) => {
                return parse_operands(&mut self.cursor, usize::MAX).map(|names| op.arguments[region].extend(names));
            }
            Directive::Forwarding(region) => {
                return self
                    .parse_declared_region(function, op, region)
                    .map(|()| self.forward_results(function, op, region));
            }
            Directive::AttributePresence(attr) => (attr, Attr::Bool(true)),
            Directive::Mixed { attr, group, placeholder } => {
                (attr, set_operands(op, group, parse_mixed_list(&mut self.cursor, placeholder)?))
            }
            Directive::Affine { style, attr, group } => {
                let parsed = self.parse_affine_operands(op, style, attr)?;
                (attr, set_operands(op, group, parsed))
            }
            Directive::BareMap(attr) => (attr, parse_bare_map(&mut self.cursor, false)?),
            Directive::SymbolName(attr) => {
                (attr, Attr::String(Symbol::new(self.cursor.parse_sigil_name(b'@')?.to_string().trim_matches('"'))))
            }
            Directive::Initializer { attr, .. } if self.cursor.eat_word("uninitialized") => {
                (attr, Attr::from_fields("Attribute.Unit", &[]))
            }
            Directive::Initializer { attr, ty } => {
                let ty = get_tensor_type(op.properties.attrs[ty].as_ref().and_then(Attr::ty));
                (
                    attr,
                    parse_elements(
                        &mut self.cursor,
                        ty.ok_or_else(|| op.report("an initial value needs a shaped type before it"))?,
                    )?,
                )
            }
            Directive::Cases { attr, region } => {
                let mut numbers = Vec::new();
                while self.cursor.eat_word("case") {
                    numbers.push(self.cursor.number("a number")?);
                    self.parse_declared_region(function, op, region)?;
                }
                (attr, Attr::Ints(numbers.into()))
            }
            Directive::Destinations(attr) => match self.parse_destinations(function, op)? {
                Some(values) => (attr, values),
                None => return Ok(()),
            },
        };
        op.properties.attrs[attr] = Some(value);
        Ok(())
    }
}
