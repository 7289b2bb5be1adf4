//! Parsing and formatting affine maps and integer sets, whose expressions are records of the enum `AffineExpr`.

use lanefold_ir::text::commas;
use lanefold_ir::{Attr, Cursor, Result};

use crate::attribute::{create_array, parse_list};
use crate::scope::{Name, parse_name};

/// The binary operators that bind more tightly than `+`, each with its variant.
const MULTIPLICATIVE: [(&str, &str); 4] =
    [("*", "Multiply"), ("floordiv", "FloorDivide"), ("ceildiv", "CeilDivide"), ("mod", "Modulo")];
const ENUM_PREFIX: &str = "AffineExpr.";

fn create_expression(variant: &str, fields: &[Attr]) -> Attr {
    Attr::from_fields(&[ENUM_PREFIX, variant].concat(), fields)
}

fn split_expression(expression: &Attr) -> Option<(&'static str, &'static [Attr])> {
    let Attr::Record(name, fields) = expression else { return None };
    Some((name.as_str().strip_prefix(ENUM_PREFIX)?, fields.values()))
}

fn negate(expression: Attr) -> Attr {
    match split_expression(&expression) {
        Some(("Constant", &[Attr::Int(value)])) => create_expression("Constant", &[Attr::Int(value.wrapping_neg())]),
        _ => create_expression("Multiply", &[expression, create_expression("Constant", &[Attr::Int(-1)])]),
    }
}

/// Returns the next identifier. Unlike a word, it ends at a `-`.
fn peek_identifier<'a>(cursor: &Cursor<'a>) -> &'a str {
    cursor.peek_word().split('-').next().unwrap_or("")
}

/// The variants for a dimension and for a symbol.
const VARIABLES: [&str; 2] = ["Dimension", "Symbol"];

#[derive(Default)]
struct AffineParser<'a> {
    /// The names of the dimensions and of the symbols.
    names: [Vec<&'a str>; 2],
    /// If operands stand for them instead: those so far.
    operands: Option<[Vec<Name<'a>>; 2]>,
}

impl<'a> AffineParser<'a> {
    /// Consumes `(dimensions)[symbols]`.
    fn parse_variables(cursor: &mut Cursor<'a>) -> Result<Self> {
        let mut parser = AffineParser::default();
        for (names, [open, close]) in parser.names.iter_mut().zip([*b"()", *b"[]"]) {
            let has_list = cursor.eat(open);
            while has_list && cursor.next_item(close, names.is_empty())? {
                names.push(
                    Some(cursor.word()).filter(|name| !name.is_empty()).ok_or_else(|| cursor.expected("a name"))?,
                );
            }
        }
        Ok(parser)
    }

    /// Consumes `expression >= expression`, or the same with `<=` or `==`.
    fn parse_constraint(&mut self, cursor: &mut Cursor<'a>) -> Result<Attr> {
        let left = self.parse_sum(cursor)?;
        let operator = [">=", "<=", "=="].into_iter().find(|operator| cursor.eat_str(operator));
        let (operator, right) =
            (operator.ok_or_else(|| cursor.expected("`>=`, `<=` or `==`"))?, self.parse_sum(cursor)?);
        let [greater, lesser] = if operator == "<=" { [right, left] } else { [left, right] };
        let is_zero = matches!(split_expression(&lesser), Some(("Constant", [Attr::Int(0)])));
        let difference = if is_zero { greater } else { create_expression("Add", &[greater, negate(lesser)]) };
        Ok(create_array(&[difference, Attr::Bool(operator == "==")]))
    }

    fn parse_sum(&mut self, cursor: &mut Cursor<'a>) -> Result<Attr> {
        let (mut sum, depth) = (self.parse_product(cursor)?, cursor.depth());
        while let sign @ (b'+' | b'-') = cursor.peek() {
            cursor.advance(1);
            let term = cursor.descend().and_then(|()| self.parse_product(cursor))?;
            sum = create_expression("Add", &[sum, if sign == b'-' { negate(term) } else { term }]);
        }
        (depth..cursor.depth()).for_each(|_| cursor.ascend());
        Ok(sum)
    }

    fn parse_product(&mut self, cursor: &mut Cursor<'a>) -> Result<Attr> {
        let (mut product, depth) = (self.parse_operand(cursor)?, cursor.depth());
        while let Some((_, variant)) = MULTIPLICATIVE.iter().find(|(operator, _)| cursor.eat_str(operator)) {
            let factor = cursor.descend().and_then(|()| self.parse_operand(cursor))?;
            product = create_expression(variant, &[product, factor]);
        }
        (depth..cursor.depth()).for_each(|_| cursor.ascend());
        Ok(product)
    }

    fn parse_operand(&mut self, cursor: &mut Cursor<'a>) -> Result<Attr> {
        cursor.descend()?;
        let find = |(names, variant): (&Vec<&str>, _)| {
            Some((names.iter().position(|&name| name == peek_identifier(cursor))?, variant))
        };
        let operand = if let Some((index, variant)) = self.names.iter().zip(VARIABLES).find_map(find) {
            cursor.advance(peek_identifier(cursor).len());
            create_expression(variant, &[Attr::Int(index as i64)])
        } else if let Some(operands) = &mut self.operands
            && (cursor.peek() == b'%' || cursor.peek_word() == "symbol")
        {
            let is_symbol = cursor.eat_word("symbol") && cursor.eat(b'(');
            let (name, known) = (parse_name(cursor, b'%')?, &mut operands[usize::from(is_symbol)]);
            is_symbol.then(|| cursor.expect(b')')).transpose()?;
            let index = known.iter().position(|other| other.key == name.key).unwrap_or(known.len());
            known.extend((index == known.len()).then_some(name));
            create_expression(VARIABLES[usize::from(is_symbol)], &[Attr::Int(index as i64)])
        } else if cursor.eat(b'-') {
            negate(self.parse_operand(cursor)?)
        } else if cursor.eat(b'(') {
            self.parse_sum(cursor).and_then(|sum| cursor.expect(b')').map(|()| sum))?
        } else {
            create_expression("Constant", &[Attr::Int(cursor.number("a dimension, a symbol or a number")?)])
        };
        cursor.ascend();
        Ok(operand)
    }
}

fn create_record(name: &str, counts: [usize; 2], items: &[Attr]) -> Attr {
    Attr::from_fields(name, &[Attr::Int(counts[0] as i64), Attr::Int(counts[1] as i64), create_array(items)])
}

/// Consumes `(dimensions)[symbols] -> (results)`, or for a set `(dimensions)[symbols] : (constraints)`.
pub fn parse_bare_map(cursor: &mut Cursor, is_set: bool) -> Result<Attr> {
    let (mut parser, separator) = (AffineParser::parse_variables(cursor)?, if is_set { ":" } else { "->" });
    if !cursor.eat_str(separator) || !cursor.eat(b'(') {
        return Err(cursor.expected(&format!("`{separator} (`")));
    }
    let items =
        parse_list(
            cursor,
            b')',
            |cursor| if is_set { parser.parse_constraint(cursor) } else { parser.parse_sum(cursor) },
        )?;
    Ok(create_record(if is_set { "IntegerSet" } else { "AffineMap" }, parser.names.map(|names| names.len()), &items))
}

/// Consumes `affine_map<..>` or `affine_set<..>`.
pub fn parse_affine_attribute(cursor: &mut Cursor) -> Result<Attr> {
    let is_set = cursor.word() == "affine_set";
    let attr = cursor.expect(b'<').and_then(|()| parse_bare_map(cursor, is_set))?;
    cursor.expect(b'>').map(|()| attr)
}

/// Consumes `[%dimension + 1, symbol(%symbol)]`, and returns the map and its operands.
pub fn parse_affine_indices<'a>(cursor: &mut Cursor<'a>) -> Result<(Attr, Vec<Name<'a>>)> {
    let mut parser = AffineParser { operands: Some(Default::default()), ..AffineParser::default() };
    let results = cursor.expect(b'[').and_then(|()| parse_list(cursor, b']', |cursor| parser.parse_sum(cursor)))?;
    let operands = parser.operands.unwrap_or_default();
    Ok((create_record("AffineMap", operands.each_ref().map(Vec::len), &results), operands.concat()))
}

/// Returns the map whose only result is `constant`, or else its only symbol.
pub fn create_bound_map(constant: Option<i64>) -> Attr {
    let variant = if constant.is_some() { "Constant" } else { "Symbol" };
    create_record(
        "AffineMap",
        [0, constant.is_none().into()],
        &[create_expression(variant, &[Attr::Int(constant.unwrap_or(0))])],
    )
}

/// The texts for the dimensions and for the symbols.
pub type VariableNames = [Vec<String>; 2];

/// `min_precedence` is 0 in a sum, 1 on the left of a product, and 2 on its right.
pub fn format_expression(expression: &Attr, names: &VariableNames, min_precedence: u8) -> Option<String> {
    let (operator, precedence, [left, right]) = match split_expression(expression)? {
        ("Constant", [value]) => return Some(value.to_string()),
        (variant, &[Attr::Int(index)]) => {
            return names[usize::from(variant == VARIABLES[1])].get(usize::try_from(index).ok()?).cloned();
        }
        ("Add", [left, right]) => ("+", 0, [left, right]),
        (variant, [left, right]) => (MULTIPLICATIVE.iter().find(|entry| entry.1 == variant)?.0, 1, [left, right]),
        _ => return None,
    };
    let [left, right] = [format_expression(left, names, precedence)?, format_expression(right, names, precedence + 1)?];
    let text = format!("{left} {operator} {right}");
    Some(if precedence < min_precedence { format!("({text})") } else { text })
}

fn format_record(
    fields: &[Attr],
    separator: &str,
    format_item: fn(&Attr, &VariableNames) -> Option<String>,
) -> Option<String> {
    let &[Attr::Int(dimension_count @ 0..=0xffff), Attr::Int(symbol_count @ 0..=0xffff), ref items] = fields else {
        return None;
    };
    let names = [("d", dimension_count), ("s", symbol_count)]
        .map(|(prefix, count)| Vec::from_iter((0..count).map(|index| format!("{prefix}{index}"))));
    let symbols = if symbol_count == 0 { String::new() } else { format!("[{}]", commas(&names[1])) };
    let items = items.children().iter().map(|item| format_item(item, &names)).collect::<Option<Vec<_>>>()?;
    Some(format!("({}){symbols} {separator} ({})", commas(&names[0]), commas(items)))
}

/// Formats the affine map with `fields`, with no keyword around it.
pub fn format_affine_map(fields: &[Attr]) -> Option<String> {
    format_record(fields, "->", |result, names| format_expression(result, names, 0))
}

/// The same for an integer set.
pub fn format_integer_set(fields: &[Attr]) -> Option<String> {
    format_record(fields, ":", |constraint, names| {
        let [expression, Attr::Bool(is_equality)] = constraint.children() else { return None };
        Some(format!("{} {} 0", format_expression(expression, names, 0)?, if *is_equality { "==" } else { ">=" }))
    })
}
