//! Parsing the declarations of a dialect.

use lanefold_ir::{Arity, Result};

use crate::Parser;
use crate::ast::{
    Declaration, Dialect, OpDeclaration, OperandDeclaration, PropertyDeclaration, RegionDeclaration, Tree,
    TypeDeclaration, Verifier, Word,
};

pub(crate) const DECLARATIONS: &[&str] = &["op", "type", "attribute", "function"];
const OP_TRAITS: &[&str] = &["pure", "traps", "reads", "writes", "commutative", "terminator"];
const OP_CLAUSES: &[&str] = &["regions", "successors", "verify", "llvm", "mlir", "syntax", "means", "lowers"];
/// The variable for the name of an op in the meaning of a family.
pub const FAMILY_VARIABLE: &str = "op";

impl<'a> Parser<'a> {
    pub(super) fn parse_dialect(&mut self) -> Result<Dialect<'a>> {
        Ok(Dialect {
            name: self.parse_name("the name of the dialect")?,
            mlir_name: self.after("mlir", Self::parse_string)?,
            hint: self.after("because", Self::parse_string)?,
            declarations: self.parse_braced(Self::parse_declaration)?.into_iter().flatten().collect(),
        })
    }

    /// Returns one declaration for each name.
    fn parse_declaration(&mut self) -> Result<Vec<Declaration<'a>>> {
        let word = self.peek_path();
        if !DECLARATIONS.contains(&word) {
            return self.report_unexpected_token(DECLARATIONS);
        }
        Ok(vec![match self.take(word).text {
            "op" => return self.parse_op_family(),
            "type" => Declaration::Type(self.parse_parameterized_declaration(true)?),
            "attribute" => Declaration::Attribute(self.parse_parameterized_declaration(false)?),
            _ => {
                let name = self.parse_name("the name of the op that defines a function")?;
                self.expect_keyword("by")?;
                Declaration::Function(name, self.parse_name("the name of the op that returns from it")?)
            }
        }])
    }

    fn parse_op_family(&mut self) -> Result<Vec<Declaration<'a>>> {
        if !self.cursor.eat(b'[') {
            let name = self.parse_path("the name of the op")?;
            return Ok(vec![Declaration::Op(Box::new(self.parse_op_declaration(name)?))]);
        }
        let names = self.parse_comma_separated(|parser| {
            let name = parser.parse_path("the name of an op")?;
            Ok((name, parser.after("as", |parser| parser.parse_path("a name for its meaning"))?.or(Some(name))))
        })?;
        self.cursor.expect(b']')?;
        self.family = FAMILY_VARIABLE;
        let op = self.parse_op_declaration(names[0].0)?;
        self.family = "";
        let ops = std::iter::repeat_n(op, names.len()).zip(names);
        Ok(ops.map(|(op, (name, member))| Declaration::Op(Box::new(OpDeclaration { name, member, ..op }))).collect())
    }

    fn parse_property_declaration(&mut self) -> Result<PropertyDeclaration<'a>> {
        let name = self.parse_name("a flag or an attribute")?;
        let kind = self.cursor.eat(b':').then(|| self.parse_type_expression()).transpose()?;
        Ok(PropertyDeclaration {
            name,
            kind,
            default: self.cursor.eat(b'=').then(|| self.parse_type_expression()).transpose()?,
        })
    }

    fn parse_verifier(&mut self) -> Result<Verifier<'a>> {
        Ok(Verifier { condition: self.parse_expression()?, reason: self.after("because", Self::parse_string)? })
    }

    fn parse_parameterized_declaration(&mut self, is_type: bool) -> Result<TypeDeclaration<'a>> {
        let name = self.parse_name(if is_type { "the name of the type" } else { "the name of the attribute" })?;
        let parameters =
            if self.cursor.eat(b'<') { self.parse_list(b'>', Self::parse_property_declaration)? } else { Vec::new() };
        let mut declaration =
            TypeDeclaration { name, parameters, verifiers: Vec::new(), syntax: None, means: None, invariant: None };
        loop {
            match self.peek_path() {
                "syntax" => declaration.syntax = self.after("syntax", Self::parse_string)?,
                "verify" if is_type => declaration.verifiers.extend(self.after("verify", Self::parse_verifier)?),
                "means" if is_type => {
                    declaration.means = self.after("means", Self::parse_expression)?;
                    declaration.invariant = self.after("where", Self::parse_expression)?;
                }
                _ => return Ok(declaration),
            }
        }
    }

    fn parse_operand_declaration(&mut self) -> Result<OperandDeclaration<'a>> {
        let name = self.parse_path("the name of an operand")?;
        let arity = match () {
            _ if self.cursor.eat_str("..") => Arity::Variadic,
            _ if self.cursor.eat(b'?') => Arity::Optional,
            _ => Arity::One,
        };
        self.cursor
            .expect(b':')
            .map_err(|error| error.with_help("an operand is `name: type`, `name?: type` or `names..: type`"))?;
        let parse_type =
            if arity == Arity::Variadic { Self::parse_type_list_item } else { Self::parse_type_expression };
        Ok(OperandDeclaration { name, arity, ty: parse_type(self)? })
    }

    /// Parses a type, or a spread list of types.
    pub(super) fn parse_type_list_item(&mut self) -> Result<Tree<'a>> {
        self.parse_spreadable(Self::parse_type_expression)
    }

    fn parse_result_types(&mut self) -> Result<Vec<Tree<'a>>> {
        match self.cursor.eat_str("->") {
            true if self.cursor.eat(b'(') => self.parse_list(b')', Self::parse_type_list_item),
            true => Ok(vec![self.parse_type_list_item()?]),
            false => Ok(Vec::new()),
        }
    }

    fn parse_region_declaration(&mut self) -> Result<RegionDeclaration<'a>> {
        let name = self.parse_name("the name of a region")?;
        let (is_variadic, mut signature) = (self.cursor.eat_str(".."), None);
        if self.cursor.eat(b'(') {
            signature = Some([self.parse_list(b')', Self::parse_type_list_item)?, self.parse_result_types()?]);
        }
        Ok(RegionDeclaration { name, is_variadic, signature, terminator: self.after("by", Self::parse_string)? })
    }

    fn parse_op_declaration(&mut self, name: Word<'a>) -> Result<OpDeclaration<'a>> {
        let properties =
            if self.cursor.eat(b'{') { self.parse_list(b'}', Self::parse_property_declaration)? } else { Vec::new() };
        let start = self.cursor.position();
        self.cursor.expect(b'(')?;
        let mut op = OpDeclaration {
            name,
            properties,
            operands: self.parse_list(b')', Self::parse_operand_declaration)?,
            results: self.parse_result_types()?,
            bounds: self.after("where", |parser| parser.parse_comma_separated(Self::parse_bound))?.unwrap_or_default(),
            signature: self.cursor.span_from(start),
            traits: Vec::new(),
            regions: Vec::new(),
            successors: Vec::new(),
            verifiers: Vec::new(),
            llvm: None,
            mlir: None,
            syntax: None,
            means: None,
            has_successor_list: false,
            is_lowered_by_meaning: false,
            member: None,
        };
        loop {
            match self.peek_path() {
                "regions" if self.eat_keyword("regions") => {
                    op.regions = self.parse_comma_separated(Self::parse_region_declaration)?
                }
                "successors" if self.eat_keyword("successors") => {
                    op.successors =
                        self.parse_comma_separated(|parser| parser.parse_name("the name of a successor"))?;
                    op.has_successor_list = op.successors.len() == 1 && self.cursor.eat_str("..");
                }
                "verify" => op.verifiers.extend(self.after("verify", Self::parse_verifier)?),
                "llvm" => op.llvm = self.after("llvm", Self::parse_string)?,
                "mlir" => op.mlir = self.after("mlir", Self::parse_string)?,
                "syntax" => op.syntax = self.after("syntax", Self::parse_string)?,
                word @ ("means" | "lowers") => {
                    let means = self.after(word, Self::parse_meaning)?;
                    return Ok(OpDeclaration { means, is_lowered_by_meaning: word == "lowers", ..op });
                }
                word if word.is_empty() || DECLARATIONS.contains(&word) => return Ok(op),
                word if OP_TRAITS.contains(&word) => op.traits.push(self.take(word)),
                _ => return self.report_unexpected_token(&[OP_TRAITS, OP_CLAUSES, DECLARATIONS].concat()),
            }
        }
    }

    /// Parses `T: int | float`.
    fn parse_bound(&mut self) -> Result<(Word<'a>, Vec<Word<'a>>)> {
        let (variable, mut kinds) = (self.parse_name("a type variable")?, Vec::new());
        self.cursor.expect(b':')?;
        while kinds.is_empty() || self.cursor.eat(b'|') {
            kinds.push(self.parse_path("`int`, `float`, `ptr`, `vector` or `index`")?);
        }
        Ok((variable, kinds))
    }
}
