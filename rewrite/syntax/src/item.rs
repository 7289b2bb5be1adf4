//! Parsing the items of a file.

use lanefold_ir::{Result, Span};

use super::Parser;
use super::ast::{Clause, Def, Expectation, Item, Rule, RuleTest, Selection, Stage, Word};

pub(crate) const ITEMS: &[&str] = &[
    "rule", "prefer", "egraph", "def", "target", "import", "setting", "rules", "pipeline", "dialect", "override",
    "record", "enum", "extend",
];
const CLAUSES: &[&str] =
    &["legal", "illegal", "convert", "set", "detect", "features", "rule", "prefer", "egraph", "def"];

impl<'a> Parser<'a> {
    pub(super) fn report_unexpected_token<T>(&self, known: &[&str]) -> Result<T> {
        Err(self.cursor.expected(&format!("one of `{}`", known.join("`, `"))).suggest(self.peek_path(), known))
    }

    pub(super) fn parse_item(&mut self) -> Result<Item<'a>> {
        let word = self.peek_path();
        if matches!(word, "rule" | "prefer" | "egraph") {
            return self.parse_rule().map(Item::Rule);
        }
        if matches!(word, "record" | "enum") {
            return self.parse_type_declaration();
        }
        if self.is_at_pass_test() {
            let span = self.take("test").span;
            let (pass, test) =
                (self.expect_keyword("in").and_then(|()| self.parse_name("a pass"))?, self.parse_test(span, true)?);
            return Ok(Item::PassTest(pass, test, self.parse_comma_separated(|parser| parser.parse_name("a rule"))?));
        }
        if !ITEMS.contains(&word) {
            return self.report_unexpected_token(ITEMS);
        }
        Ok(match self.take(word).text {
            "def" => Item::Def(self.parse_def()?),
            "import" => Item::Import(self.parse_string()?),
            "rules" => {
                match (
                    self.parse_name("the name of the rule set")?,
                    self.after("within", |parser| parser.parse_path("an op"))?,
                ) {
                    (name, None) if self.cursor.peek() != b':' => {
                        Item::Rules(name, self.parse_braced(Self::parse_rule)?)
                    }
                    (name, within) => self.cursor.expect(b':').map(|()| Item::Heading(name, within))?,
                }
            }
            "pipeline" => {
                Item::Pipeline(self.parse_name("the name of the pipeline")?, self.parse_braced(Self::parse_stage)?)
            }
            "dialect" => Item::Dialect(self.parse_dialect()?),
            "extend" => Item::Extend(self.parse_name("a target")?, self.parse_braced(Self::parse_clause)?),
            "override" => Item::Override(self.cursor.next_span(), self.parse_braced(Self::parse_clause)?),
            "target" => {
                let (name, base) = (
                    self.parse_name("the name of the target")?,
                    self.after("extends", |parser| parser.parse_name("a target"))?,
                );
                Item::Target { name, base, clauses: self.parse_braced(Self::parse_clause)? }
            }
            _ => {
                let name = self.parse_name("the name of the setting")?;
                self.cursor.expect(b'=')?;
                Item::Setting {
                    name,
                    default: self.parse_type_expression()?,
                    allowed: self.after("in", Self::parse_expression)?,
                }
            }
        })
    }

    fn parse_def(&mut self) -> Result<Def<'a>> {
        let name = match self.peek_operator() {
            Some(operator) => self.take(operator.into()),
            None => self.parse_name("the name of the definition")?,
        };
        let params = if self.cursor.eat(b'(') { Some(self.parse_list(b')', Self::parse_argument)?) } else { None };
        self.cursor.expect(b'=')?;
        Ok(Def { name, params, body: self.parse_body()? })
    }

    fn parse_rule(&mut self) -> Result<Rule<'a>> {
        let (start, is_preferred) = (self.cursor.next_span().start, self.eat_keyword("prefer"));
        let is_for_egraph = !is_preferred && self.eat_keyword("egraph");
        self.expect_keyword("rule")?;
        let name = self.parse_name("the name of the rule")?;
        let family = self.after("for", |parser| {
            let variable = parser.parse_name("a name for the op")?;
            parser.expect_keyword("in")?;
            Ok((variable, parser.parse_selection()?))
        })?;
        self.family = family.as_ref().map_or("", |(variable, _)| variable.text);
        let mut guards = Vec::from_iter(self.after("where", Self::parse_expression)?);
        self.cursor.expect(b':')?;
        let pattern = self.parse_argument()?;
        guards.extend(self.after("where", Self::parse_expression)?);
        let is_two_way = self.cursor.eat_str("<=>");
        if is_for_egraph && !is_two_way {
            return Err(self.cursor.expected("`<=>`").with_help("only rules that hold both ways enter the e-graph"));
        }
        if !is_two_way && !self.cursor.eat_str("=>") {
            return Err(self.cursor.expected("`=>`"));
        }
        let mut rule = Rule {
            name,
            is_preferred,
            is_for_egraph,
            family,
            guards,
            pattern,
            is_two_way,
            body: self.parse_body()?,
            whole: self.cursor.span_from(start as usize),
            tests: Vec::new(),
            only_tested: None,
        };
        self.family = "";
        loop {
            match self.peek_path() {
                "test" if !self.is_at_pass_test() => {
                    let span = self.take("test").span;
                    rule.tests.push(self.parse_test(span, false)?);
                }
                "tested" => rule.only_tested = self.after("tested", Self::parse_string)?,
                _ => return Ok(rule),
            }
        }
    }

    fn is_at_pass_test(&self) -> bool {
        let mut lookahead = self.cursor;
        lookahead.eat_word("test") && lookahead.eat_word("in")
    }

    /// Parses a test from after its first words, up to any names of rules.
    fn parse_test(&mut self, span: Span, is_of_pass: bool) -> Result<RuleTest<'a>> {
        let target = self.after("on", |parser| parser.parse_name("a target"))?;
        let setting = |parser: &mut Self| {
            let name = parser.parse_name("a setting")?;
            Ok((name, parser.cursor.expect(b'=').and_then(|()| parser.parse_type_expression())?))
        };
        let settings = self.after("with", |parser| parser.parse_comma_separated(setting))?.unwrap_or_default();
        let input = self.parse_quoted_program()?;
        let start = self.cursor.position();
        let expected = if is_of_pass {
            self.expect_keyword("fires").map(|()| Expectation::Fires)?
        } else if self.eat_keyword("unchanged") {
            Expectation::Unchanged
        } else if self.cursor.eat_str("=>") {
            Expectation::Becomes(self.parse_quoted_program()?)
        } else {
            return Err(self.cursor.expected("`=> { .. }` or `unchanged`"));
        };
        Ok(RuleTest { span, target, settings, input, expected, expectation_span: self.cursor.span_from(start) })
    }

    /// Parses `.lf` text in braces, and returns what is between them.
    fn parse_quoted_program(&mut self) -> Result<Span> {
        let start = self.cursor.position();
        if self.cursor.peek() != b'{' {
            return Err(self.cursor.expected("a function in `{ .. }`"));
        }
        self.cursor.skip_group()?;
        Ok(Span::new(start + 1, self.cursor.span_from(start).end as usize - 1))
    }

    fn parse_selection(&mut self) -> Result<Selection<'a>> {
        let selector = |parser: &mut Self| {
            let (rest, path) = (parser.cursor.rest(), parser.peek_path());
            match if path.is_empty() { "*" } else { ".*" } {
                wildcard if rest[path.len()..].starts_with(wildcard) => {
                    Ok(parser.take(&rest[..path.len() + wildcard.len()]))
                }
                _ => parser.parse_path("an op, a group or a wildcard such as `vector.*`"),
            }
        };
        let selectors = |parser: &mut Self| {
            if parser.cursor.eat(b'[') {
                parser.parse_list(b']', selector)
            } else {
                parser.parse_comma_separated(selector)
            }
        };
        Ok(Selection { included: selectors(self)?, excluded: self.after("except", selectors)?.unwrap_or_default() })
    }

    fn parse_feature_conditions(&mut self) -> Result<Vec<Word<'a>>> {
        Ok(self.after("with", |parser| parser.parse_comma_separated(Self::parse_string))?.unwrap_or_default())
    }

    fn parse_clause(&mut self) -> Result<Clause<'a>> {
        let word = self.peek_path();
        if matches!(word, "rule" | "prefer" | "egraph") {
            return self.parse_rule().map(Clause::Rule);
        }
        if !CLAUSES.contains(&word) {
            return self.report_unexpected_token(CLAUSES);
        }
        Ok(match self.take(word).text {
            "def" => Clause::Def(self.parse_def()?),
            "set" => {
                let name = self.parse_name("a setting")?;
                self.cursor.expect(b'=')?;
                Clause::Set { name, value: self.parse_expression()?, conditions: self.parse_feature_conditions()? }
            }
            "detect" => Clause::Detect(self.parse_string()?, self.parse_feature_conditions()?),
            "features" => {
                let sources = self.parse_comma_separated(Self::parse_string)?;
                self.expect_keyword("imply")?;
                Clause::Features { sources, implied: self.parse_comma_separated(Self::parse_string)? }
            }
            "convert" => {
                let (from, guard) = (self.parse_type_expression()?, self.after("where", Self::parse_expression)?);
                if !self.cursor.eat_str("=>") {
                    return Ok(Clause::Convert { from, guard, into: None });
                }
                let parts = self.parse_expression()?;
                let ops = self.after("by", |parser| {
                    let pack = parser.parse_path("the op that packs the parts")?;
                    parser.cursor.expect(b',')?;
                    Ok([pack, parser.parse_path("the op that unpacks them")?])
                })?;
                Clause::Convert { from, guard, into: Some((parts, ops)) }
            }
            word => {
                let (is_legal, ops, guard) =
                    (word == "legal", self.parse_selection()?, self.after("where", Self::parse_expression)?);
                let cost = if is_legal { self.after("cost", Self::parse_expression)? } else { None };
                Clause::Legality {
                    is_legal,
                    ops,
                    guard,
                    cost,
                    reason: if is_legal { None } else { self.after("because", Self::parse_string)? },
                }
            }
        })
    }

    fn parse_stage(&mut self) -> Result<Stage<'a>> {
        let sets = |parser: &mut Self| parser.parse_comma_separated(|parser| parser.parse_path("a rule set"));
        if self.eat_keyword("greedy") {
            return sets(self).map(Stage::Greedy);
        }
        if self.eat_keyword("egraph") {
            return sets(self).map(Stage::Egraph);
        }
        if !self.eat_keyword("convert") {
            return self.parse_path("`greedy`, `egraph`, `convert` or the name of a pass").map(Stage::Named);
        }
        let (is_partial, target) =
            (self.eat_keyword("partial"), self.after("to", |parser| parser.parse_name("a target"))?);
        Ok(Stage::Convert { is_partial, target, sets: self.after("with", sets)?.unwrap_or_default() })
    }
}
