//! Parsing expressions and patterns.

use lanefold_ir::{Declaration, Result};
use strum::IntoEnumIterator;

use super::ast::{Binder, Call, Expr, ExprKind, Operator, Property, Side, Statement, Tree, Word};
use super::{EXPRESSION_KEYWORDS, Parser, SECTION_KEYWORDS};

/// The precedence of `+`: anything looser would swallow the `>` after a type.
const ADDITIVE: u8 = 9;

fn precedence(operator: Operator) -> u8 {
    use Operator::*;
    match operator {
        Or => 1,
        And => 2,
        Equal | Unequal | AtMost | AtLeast | Less | Greater | In => 3,
        Range => 4,
        BitOr => 5,
        BitXor => 6,
        BitAnd => 7,
        ShiftLeft | ShiftRight => 8,
        Add | Subtract => ADDITIVE,
        Multiply | Divide | Remainder => 10,
    }
}

impl<'a> Parser<'a> {
    pub(super) fn node(&self, start: usize, kind: ExprKind<'a>) -> Tree<'a> {
        self.arena.alloc(Expr { kind, span: self.cursor.span_from(start) })
    }

    pub(super) fn parse_expression(&mut self) -> Result<Tree<'a>> {
        self.parse_binary(0)
    }

    pub(super) fn parse_type_expression(&mut self) -> Result<Tree<'a>> {
        self.parse_binary(ADDITIVE)
    }

    pub(super) fn peek_operator(&self) -> Option<Operator> {
        let rest = self.cursor.rest();
        if !b"|&=!<>i.^+-*/%".contains(&self.cursor.peek()) || rest.starts_with("<=>") || rest.starts_with("->") {
            return None;
        }
        let is_next =
            |spelling: &str| spelling.bytes().zip(rest.bytes().chain([0])).all(|(expected, actual)| expected == actual);
        Operator::iter()
            .find(|&operator| is_next(operator.into()) && (operator != Operator::In || self.peek_path() == "in"))
    }

    fn is_at_spread(&self) -> bool {
        let mut lookahead = self.cursor;
        lookahead.eat_str("..") && matches!(lookahead.peek(), b',' | b')' | b']' | b'>' | b':')
    }

    pub(super) fn parse_binary(&mut self, min_precedence: u8) -> Result<Tree<'a>> {
        let start = self.cursor.position();
        self.cursor.descend()?;
        let (mut left, mut depth) = (self.parse_unary()?, 1);
        while let Some(operator) = self.peek_operator().filter(|&operator| precedence(operator) >= min_precedence) {
            // These two can also start the next statement.
            let starts_statement =
                matches!(operator, Operator::Subtract | Operator::BitOr) && self.cursor.leading_trivia().contains('\n');
            if starts_statement || self.is_at_spread() {
                break;
            }
            self.cursor.advance(<&str>::from(operator).len());
            self.cursor.descend()?;
            depth += 1;
            let right = self.parse_binary(precedence(operator) + 1)?;
            left = self.node(start, ExprKind::Binary(operator, left, right));
        }
        (0..depth).for_each(|_| self.cursor.ascend());
        Ok(left)
    }

    fn parse_unary(&mut self) -> Result<Tree<'a>> {
        let start = self.cursor.position();
        let kind = if self.cursor.eat(b'!') {
            ExprKind::Not(self.parse_binary(u8::MAX)?)
        } else if self.cursor.eat(b'-') {
            ExprKind::Negate(self.parse_binary(u8::MAX)?)
        } else {
            let (mut value, mut depth) = (self.parse_primary()?, 0);
            while let Some(kind) = self.parse_postfix(value)? {
                self.cursor.descend()?;
                depth += 1;
                value = self.node(start, kind);
            }
            (0..depth).for_each(|_| self.cursor.ascend());
            return Ok(value);
        };
        Ok(self.node(start, kind))
    }

    /// Parses a subscript or a field access that follows `base`, if there is one.
    fn parse_postfix(&mut self, base: Tree<'a>) -> Result<Option<ExprKind<'a>>> {
        if self.eat_adjacent(b'[') {
            let index = self.parse_expression()?;
            return self.cursor.expect(b']').map(|()| Some(ExprKind::Index(base, index)));
        }
        // Otherwise the arguments would be taken for the next statement.
        if matches!(base.kind, ExprKind::Index(..) | ExprKind::Call(_) | ExprKind::Field(..)) && self.eat_adjacent(b'(')
        {
            let error = lanefold_ir::Diagnostic::at(base.span, "only a name can be called");
            return Err(error.with_help("give this function or region a name with `let`"));
        }
        if !(self.cursor.peek_at(1).is_ascii_alphabetic() && self.eat_adjacent(b'.')) {
            return Ok(None);
        }
        let rest = self.cursor.rest();
        Ok(Some(ExprKind::Field(base, self.take(&rest[..crate::identifier_length(rest)]))))
    }

    fn parse_primary(&mut self) -> Result<Tree<'a>> {
        let start = self.cursor.position();
        let kind = match self.cursor.peek() {
            b'0'..=b'9' => self.parse_number()?,
            b'"' => ExprKind::Text(lanefold_ir::text::parse_string(&mut self.cursor)?.as_str()),
            b'{' => return self.parse_block(),
            b'[' if self.cursor.eat(b'[') => ExprKind::List(self.parse_list(b']', Self::parse_argument)?),
            b'(' if self.cursor.eat(b'(') => match &self.parse_list(b')', Self::parse_argument)?[..] {
                [only] if !matches!(only.kind, ExprKind::Spread(_)) => return Ok(only),
                items => ExprKind::List(items.to_vec()),
            },
            b'|' if self.cursor.eat(b'|') => self.parse_lambda()?,
            _ if self.eat_keyword("if") => self.parse_conditional()?,
            _ if self.eat_keyword("for") => {
                let binder = self.parse_binder()?;
                self.expect_keyword("in")?;
                let over = self.parse_expression()?;
                self.parse_repeat(Some((binder, over)))?
            }
            _ if self.eat_keyword("loop") => self.parse_repeat(None)?,
            _ if self.eat_keyword("let") => self.parse_let_condition()?,
            b'm' if self.is_at_match() => self.parse_match()?,
            _ => self.parse_named()?,
        };
        Ok(self.node(start, kind))
    }

    fn parse_lambda(&mut self) -> Result<ExprKind<'a>> {
        let mut is_variadic = false;
        let params = self.parse_list(b'|', |parser| match is_variadic {
            true => Err(parser.cursor.expected("`|`").with_help("only the last parameter can be a list")),
            false => parser.parse_name("a parameter").inspect(|_| is_variadic = parser.cursor.eat_str("..")),
        })?;
        Ok(ExprKind::Lambda { params, is_variadic, body: self.parse_expression()? })
    }

    fn parse_number(&mut self) -> Result<ExprKind<'a>> {
        let rest = self.cursor.rest();
        let digits = &rest[..rest.bytes().take_while(u8::is_ascii_alphanumeric).count()];
        if rest[digits.len()..].strip_prefix('.').is_some_and(|after| after.starts_with(|c: char| c.is_ascii_digit())) {
            let value = self.cursor.parse_decimal().and_then(|text| text.parse().ok());
            return value.map(ExprKind::Float).ok_or_else(|| self.cursor.expected("a number"));
        }
        let value = digits
            .strip_prefix("0x")
            .map_or_else(|| self.cursor.parse_big_integer(digits, 10), |hex| self.cursor.parse_big_integer(hex, 16))?;
        self.cursor.advance(digits.len());
        Ok(ExprKind::Int(value))
    }

    fn parse_named(&mut self) -> Result<ExprKind<'a>> {
        let text = self.peek_path();
        if text.is_empty() || SECTION_KEYWORDS.contains(&text) || EXPRESSION_KEYWORDS.contains(&text) {
            return Err(self.cursor.expected("an expression"));
        }
        let callee = self.take(text);
        if matches!(callee.text, "vector" | "ptr" | "struct") && self.eat_adjacent(b'<') {
            return self.parse_type_constructor(callee);
        }
        if self.cursor.peek() == b'<'
            && Declaration::find_built_in_type(callee.text).is_some()
            && self.eat_adjacent(b'<')
        {
            return Ok(ExprKind::Parameterized(callee, self.parse_list(b'>', Self::parse_type_expression)?));
        }
        if matches!(callee.text, "before" | "after") && self.eat_adjacent(b'(') {
            let (side, anchor) =
                (if callee.text == "before" { Side::Before } else { Side::After }, self.parse_expression()?);
            self.cursor.expect(b')')?;
            return Ok(ExprKind::Beside(side, anchor, self.parse_block()?));
        }
        let is_op = callee.text.contains('.') || callee.text == self.family;
        let properties =
            if is_op && self.eat_adjacent(b'{') { self.parse_list(b'}', Self::parse_property)? } else { Vec::new() };
        let results = if is_op && self.eat_adjacent(b'<') {
            self.parse_list(b'>', Self::parse_type_list_item)?
        } else {
            Vec::new()
        };
        if self.eat_adjacent(b'(') {
            let is_constructor = callee.text.starts_with(char::is_uppercase) && !is_op;
            let arguments = self.parse_list(
                b')',
                if is_constructor { Self::parse_constructor_argument } else { Self::parse_argument },
            )?;
            Ok(ExprKind::Call(Call { callee, properties, results, arguments }))
        } else if properties.is_empty() && results.is_empty() {
            Ok(ExprKind::Name(callee.text))
        } else if properties.is_empty() && self.cursor.peek() != b'(' {
            Ok(ExprKind::Parameterized(callee, results))
        } else {
            Err(self.cursor.expected("the op's operands in `(..)`, with no space before them"))
        }
    }

    fn parse_type_constructor(&mut self, word: Word<'a>) -> Result<ExprKind<'a>> {
        if word.text == "struct" {
            let arguments = self.parse_list(b'>', Self::parse_type_expression)?;
            return Ok(ExprKind::Call(Call { callee: word, properties: Vec::new(), results: Vec::new(), arguments }));
        }
        let (start, mut first) = (self.cursor.position(), self.parse_type_expression()?);
        let kind = if word.text == "ptr" {
            ExprKind::Pointer(first)
        } else if self.cursor.eat(b',') {
            ExprKind::Parameterized(word, vec![first, self.parse_type_expression()?])
        } else {
            self.expect_keyword("x")?;
            let mut element = self.parse_type_expression()?;
            if self.eat_keyword("x") {
                first = self.node(start, ExprKind::Binary(Operator::Multiply, first, element));
                element = self.parse_type_expression()?;
            }
            ExprKind::Vector(first, element)
        };
        self.cursor.expect(b'>').map(|()| kind)
    }

    fn parse_property(&mut self) -> Result<Property<'a>> {
        if self.cursor.eat_str("..") {
            return self.parse_expression().map(Property::Rest);
        }
        let name = self.parse_path("a flag or an attribute")?;
        Ok(Property::Named(name, if self.cursor.eat(b':') { Some(self.parse_expression()?) } else { None }))
    }

    pub(super) fn parse_spreadable(&mut self, parse: fn(&mut Self) -> Result<Tree<'a>>) -> Result<Tree<'a>> {
        let (start, value) = (self.cursor.position(), parse(self)?);
        Ok(if self.cursor.eat_str("..") { self.node(start, ExprKind::Spread(value)) } else { value })
    }

    /// Parses an item of a list, an argument or an operand pattern.
    pub(super) fn parse_argument(&mut self) -> Result<Tree<'a>> {
        let (start, mut value) = (self.cursor.position(), self.parse_spreadable(Self::parse_expression)?);
        if let (ExprKind::Name(text), b'@') = (&value.kind, self.cursor.peek()) {
            self.cursor.advance(1);
            let (name, pattern) = (Word { text, span: value.span }, self.parse_expression()?);
            value = self.node(start, ExprKind::Bound(name, pattern));
        }
        if self.cursor.eat(b':') {
            let ty = self.parse_type_expression()?;
            value = self.node(start, ExprKind::Typed(value, ty));
        }
        Ok(value)
    }

    fn parse_conditional(&mut self) -> Result<ExprKind<'a>> {
        let (condition, likely) = (self.parse_expression()?, self.after("likely", Self::parse_expression)?);
        let then = self.parse_block()?;
        let otherwise = self.after("else", |parser| {
            if parser.peek_path() == "if" { parser.parse_binary(u8::MAX) } else { parser.parse_block() }
        })?;
        Ok(ExprKind::If { condition, likely, then, otherwise })
    }

    fn parse_repeat(&mut self, over: Option<(Binder<'a>, Tree<'a>)>) -> Result<ExprKind<'a>> {
        let carry = |parser: &mut Self| {
            let name = parser.parse_name("the name of a carried value")?;
            parser.cursor.expect(b'=')?;
            Ok((name, parser.parse_expression()?))
        };
        let carries = self.after("carry", |parser| parser.parse_comma_separated(carry))?.unwrap_or_default();
        Ok(ExprKind::Repeat { over, carries, body: self.parse_block()? })
    }

    pub(super) fn parse_binder(&mut self) -> Result<Binder<'a>> {
        if self.cursor.eat(b'(') {
            self.parse_list(b')', |parser| parser.parse_name("a name")).map(Binder::Each)
        } else {
            self.parse_name("a name").map(Binder::One)
        }
    }

    fn parse_statement(&mut self) -> Result<Statement<'a>> {
        if self.is_at_let_condition() {
            return Ok(Statement { binder: None, value: self.parse_expression()? });
        }
        let binder = self.after("let", |parser| {
            parser.parse_binder().and_then(|binder| parser.cursor.expect(b'=').map(|()| binder))
        })?;
        Ok(Statement { binder, value: self.parse_expression()? })
    }

    fn parse_block(&mut self) -> Result<Tree<'a>> {
        let (start, statements) = (self.cursor.position(), self.parse_braced(Self::parse_statement)?);
        Ok(self.node(start, ExprKind::Block(statements)))
    }

    fn is_at_section(&self) -> bool {
        SECTION_KEYWORDS.contains(&self.peek_path())
    }

    /// Whether a declaration such as `op name` is next.
    fn is_at_declaration(&self) -> bool {
        let word = self.peek_path();
        crate::dialect::DECLARATIONS.contains(&word)
            && self.cursor.rest()[word.len()..]
                .trim_start_matches([' ', '\t'])
                .starts_with(|c: char| c.is_alphabetic() || c == '[' && word == "op")
    }

    /// Skips a body, which ends at a line with no more than `indentation`, or at a test.
    fn defer_body(&mut self, indentation: &str) -> Tree<'a> {
        let (start, rest) = (self.cursor.position(), self.cursor.rest());
        let is_inside = |line: &str| line.strip_prefix(indentation).is_some_and(|line| line.starts_with(' '));
        let is_end = |&at: &usize| !is_inside(&rest[at + 1..]) || rest[at..].starts_with("\n  test");
        self.cursor.advance(rest.match_indices('\n').map(|(at, _)| at).find(is_end).unwrap_or(rest.len()));
        self.node(start, ExprKind::Deferred)
    }

    /// Parses the body of an op's meaning.
    pub(super) fn parse_meaning(&mut self) -> Result<Tree<'a>> {
        if self.is_deferring { Ok(self.defer_body("  ")) } else { self.parse_body() }
    }

    /// Parses statements without enclosing braces, up to the next item or clause.
    pub(super) fn parse_body(&mut self) -> Result<Tree<'a>> {
        if self.is_deferring && self.cursor.depth() == 0 {
            return Ok(self.defer_body(""));
        }
        let (start, mut statements) = (self.cursor.position(), vec![self.parse_statement()?]);
        loop {
            let is_separated = self.cursor.eat(b';') || self.cursor.leading_trivia().contains('\n');
            // An unindented word is treated as a misspelled keyword, unless the whole body is unindented.
            let is_outdented = self.cursor.leading_trivia().ends_with('\n')
                && statements.last().is_some_and(|last| last.binder.is_none())
                && self.cursor.rest()[self.peek_path().len()..].starts_with(' ')
                && !EXPRESSION_KEYWORDS.contains(&self.peek_path());
            if self.cursor.is_done()
                || self.cursor.peek() == b'}'
                || self.is_at_section()
                || self.is_at_declaration()
                || self.is_at_type_declaration()
                || is_outdented
            {
                return Ok(self.node(start, ExprKind::Block(statements)));
            }
            if !is_separated {
                return Err(self.cursor.expected("the end of the line"));
            }
            statements.push(self.parse_statement()?);
        }
    }
}
