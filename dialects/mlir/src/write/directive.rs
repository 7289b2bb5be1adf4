//! Writing the directives for the irregular forms of MLIR.

use lanefold_ir::text::commas;
use lanefold_ir::{Attr, AttrKind, Value};

use super::Writer;
use super::custom::CustomOp;
use crate::affine::{format_affine_map, format_expression};
use crate::attribute::{format_attribute, format_symbol};
use crate::elements::format_elements;
use crate::format::{AffineStyle, Directive, SpacedText, Subject};

const MISMATCH: &str = "its attributes do not fit its operands and its `syntax` clause";

impl Writer<'_> {
    fn format_value(&mut self, value: Value) -> Result<String, String> {
        let mut text = String::new();
        self.write_value(value, &mut text).map(|()| text)
    }

    fn format_operands(&mut self, op: &CustomOp, group: usize) -> Result<Vec<String>, String> {
        op.collect_values(Subject::Group(group)).into_iter().map(|value| self.format_value(value)).collect()
    }

    fn format_affine_operands(&self, map: &Attr, style: AffineStyle, operands: &[String]) -> Result<String, String> {
        let [Attr::Int(dimension_count), _, items] = map.children() else { return Err(MISMATCH.into()) };
        let (dimensions, symbols) = operands.split_at_checked(*dimension_count as usize).ok_or(MISMATCH)?;
        if style == AffineStyle::Indices {
            let names = [dimensions.into(), symbols.iter().map(|name| format!("symbol({name})")).collect()];
            let indices = items.children().iter().map(|item| format_expression(item, &names, 0));
            return Ok(format!("[{}]", commas(indices.collect::<Option<Vec<_>>>().ok_or(MISMATCH)?)));
        }
        let keyword = match style {
            AffineStyle::Bound(keyword) if items.children().len() > 1 => format!("{keyword} "),
            _ => String::new(),
        };
        let symbols = if symbols.is_empty() { String::new() } else { format!("[{}]", commas(symbols)) };
        Ok(format!(
            "{keyword}{}({}){symbols}",
            format_attribute(map, AttrKind::Any, self.spellings.registry)?,
            commas(dimensions)
        ))
    }

    fn format_destinations(&mut self, op: &CustomOp, values: &Attr) -> Result<String, String> {
        // Equal values are a splat.
        let values = values.children().get(1).map_or(&[][..], Attr::children).iter().cycle();
        let labels = ["default: ".into()].into_iter().chain(values.map(|value| format!(", {value}: ")));
        let mut text = String::new();
        for (index, label) in (0..op.function.successors(op.op).len()).zip(labels) {
            text += &label;
            self.write_successor(op.function, op.op, index, &mut text)?;
        }
        Ok(text)
    }

    /// Writes a directive that holds no region.
    pub(super) fn write_directive(
        &mut self,
        op: &mut CustomOp,
        directive: Directive,
        out: &mut SpacedText,
    ) -> Result<(), String> {
        let attrs = op.function.descriptor(op.op).attrs.values();
        let text = match directive {
            Directive::Mixed { attr, group, placeholder } => {
                let mut operands = self.format_operands(op, group)?.into_iter();
                let format_item =
                    |&number: &i64| if number == placeholder { operands.next() } else { Some(number.to_string()) };
                commas(attrs[attr].ints().iter().map(format_item).collect::<Option<Vec<_>>>().ok_or(MISMATCH)?)
            }
            Directive::Arguments(region) => {
                let count = op.get_entry(region).map_or(0, |entry| op.function.params(entry).len());
                let names = (0..count).map(|_| op.take_argument(region).and_then(|value| self.format_value(value)));
                commas(names.collect::<Result<Vec<_>, _>>()?)
            }
            Directive::Affine { style, attr, group } => {
                let operands = self.format_operands(op, group)?;
                self.format_affine_operands(&attrs[attr], style, &operands)?
            }
            Directive::BareMap(attr) => format_affine_map(attrs[attr].children()).ok_or(MISMATCH)?,
            Directive::SymbolName(attr) if let Attr::String(name) = &attrs[attr] => format_symbol(name.as_str()),
            Directive::Initializer { attr, .. } => match attrs[attr].children() {
                [Attr::Type(ty), elements] => format_elements(*ty, elements.children())?,
                _ => "uninitialized".into(),
            },
            Directive::Destinations(attr) => self.format_destinations(op, &attrs[attr])?,
            _ => return Ok(()),
        };
        out.begin_item().push_str(&text);
        Ok(())
    }
}
