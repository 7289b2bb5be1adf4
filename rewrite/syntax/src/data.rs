//! Parsing records, enums, and the patterns that destructure them.

use lanefold_ir::Result;

use crate::Parser;
use crate::ast::{ExprKind, Item, Tree, TypeExpr, VariantPattern};

/// The precedence of the comparisons, which is the lowest that binds more tightly than `&&`.
const COMPARISON: u8 = 3;

impl<'a> Parser<'a> {
    /// Whether `record Name` or `enum Name` is next. Neither word is reserved.
    pub(crate) fn is_at_type_declaration(&self) -> bool {
        let word = self.peek_path();
        matches!(word, "record" | "enum")
            && self.cursor.rest()[word.len()..]
                .strip_prefix(' ')
                .is_some_and(|rest| rest.starts_with(char::is_alphabetic))
    }

    pub(crate) fn parse_type_declaration(&mut self) -> Result<Item<'a>> {
        let is_record = self.eat_keyword("record") || !self.eat_keyword("enum");
        let name = self.parse_name("the name of the type")?;
        self.cursor.expect(b'{')?;
        if is_record {
            let parse_field = |parser: &mut Self| {
                let field_name = parser.parse_name("the name of a field")?;
                parser.cursor.expect(b':')?;
                Ok((field_name, parser.parse_rule_type()?))
            };
            return Ok(Item::Record(name, self.parse_list(b'}', parse_field)?));
        }
        let parse_variant = |parser: &mut Self| {
            let variant_name = parser.parse_name("the name of a variant")?;
            let fields =
                if parser.eat_adjacent(b'(') { parser.parse_list(b')', Self::parse_rule_type)? } else { Vec::new() };
            Ok((variant_name, fields))
        };
        Ok(Item::Enum(name, self.parse_list(b'}', parse_variant)?))
    }

    fn parse_rule_type(&mut self) -> Result<TypeExpr<'a>> {
        self.cursor.descend()?;
        let parsed = if self.cursor.eat(b'[') {
            let element = self.parse_rule_type()?;
            self.cursor.expect(b']').map(|()| TypeExpr::List(Box::new(element)))?
        } else if self.cursor.eat(b'(') {
            TypeExpr::Tuple(self.parse_list(b')', Self::parse_rule_type)?)
        } else if self.eat_keyword("Option") {
            self.cursor.expect(b'<')?;
            let payload = self.parse_rule_type()?;
            self.cursor.expect(b'>').map(|()| TypeExpr::Option(Box::new(payload)))?
        } else {
            TypeExpr::Name(self.parse_name("a type")?)
        };
        self.cursor.ascend();
        Ok(parsed)
    }

    fn parse_variant_pattern(&mut self) -> Result<VariantPattern<'a>> {
        let constructor = self.parse_path("a variant such as `Some(x)`")?;
        let fields = if self.eat_adjacent(b'(') { self.parse_list(b')', Self::parse_binder)? } else { Vec::new() };
        Ok(VariantPattern { constructor, fields })
    }

    /// Whether a `let` with a variant pattern is next, which is a condition and not a statement.
    pub(crate) fn is_at_let_condition(&self) -> bool {
        let mut lookahead = Parser::new(self.cursor, self.arena, self.family, self.is_deferring);
        lookahead.eat_keyword("let") && {
            let name = lookahead.peek_path();
            name.contains('.') || !name.is_empty() && lookahead.cursor.rest()[name.len()..].starts_with('(')
        }
    }

    /// Parses `PATTERN = VALUE` after a `let` in a condition.
    pub(crate) fn parse_let_condition(&mut self) -> Result<ExprKind<'a>> {
        let pattern = self.parse_variant_pattern()?;
        self.cursor.expect(b'=')?;
        Ok(ExprKind::Let(pattern, self.parse_binary(COMPARISON)?))
    }

    /// Whether a `match` expression is next. The word is not reserved, so a variable may have that name.
    pub(crate) fn is_at_match(&self) -> bool {
        let starts_operand =
            |rest: &str| rest.starts_with(|c: char| c.is_alphabetic() || c == '(') && !rest.starts_with("in ");
        self.peek_path() == "match" && self.cursor.rest()["match".len()..].strip_prefix(' ').is_some_and(starts_operand)
    }

    pub(crate) fn parse_match(&mut self) -> Result<ExprKind<'a>> {
        self.take("match");
        let scrutinee = self.parse_expression()?;
        self.cursor.expect(b'{')?;
        let parse_arm = |parser: &mut Self| {
            let pattern = parser.parse_variant_pattern()?;
            if !parser.cursor.eat_str("=>") {
                return Err(parser.cursor.expected("`=>`"));
            }
            Ok((pattern, parser.parse_expression()?))
        };
        Ok(ExprKind::Match(scrutinee, self.parse_list(b'}', parse_arm)?))
    }

    /// Parses an argument of a constructor: a value, or `field: value`.
    pub(crate) fn parse_constructor_argument(&mut self) -> Result<Tree<'a>> {
        let (start, value) = (self.cursor.position(), self.parse_spreadable(Self::parse_expression)?);
        if !self.cursor.eat(b':') {
            return Ok(value);
        }
        let field_value = self.parse_expression()?;
        Ok(self.node(start, ExprKind::Typed(value, field_value)))
    }
}
