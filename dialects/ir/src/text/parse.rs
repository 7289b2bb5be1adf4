//! The parser for modules and functions.

use super::{parse_attr, parse_constant, parse_type};
use crate::{
    Attachments, Block, Cursor, Diagnostic, Flags, Function, InsertionPoint, Item, Module, Name, Op, OpDescriptor,
};
use crate::{
    OpMetadata, OpTyper, Opcode, Region, Registry, Result, Scope, Span, Symbol, Syntax, Traits, Types, Value, Values,
};

/// Splits `span` of `text` into foreign text and function spans, without parsing the functions.
pub fn index_module(text: &str, span: Span) -> Result<Module<Span>> {
    let (mut cursor, mut module) = (Cursor::new(text, span, Syntax::Lanefold), Module::default());
    while !cursor.is_done() {
        let start = cursor.position();
        if cursor.peek() == b'>' {
            let mut foreign = String::new();
            while cursor.peek() == b'>' {
                let line = cursor.rest().lines().next().unwrap_or_default();
                foreign.extend([line[1..].strip_prefix(' ').unwrap_or(&line[1..]), "\n"]);
                cursor.advance(line.len());
            }
            module.push_foreign(&foreign);
        } else if cursor.eat_word("module") {
            module.attachments.extend(parse_attachments(&mut cursor)?);
        } else if cursor.eat_word("func") {
            while cursor.peek() != b'{' {
                cursor.skip_token().map_err(|_| cursor.expected("the function's body in `{..}`"))?;
            }
            cursor.skip_group()?;
            module.items.push(Item::Function(cursor.span_from(start)));
        } else {
            let error = cursor.expected("`func`, `module` or a line that starts with `>`");
            return Err(match cursor.peek_word() {
                "define" | "declare" | "target" | "" => error.with_help("LLVM IR is read from files named `.ll`"),
                word => error.suggest(word, ["func", "module"]),
            });
        }
    }
    Ok(module)
}

fn parse_attachments(cursor: &mut Cursor) -> Result<Vec<(Symbol, String)>> {
    let mut attachments = Vec::new();
    if cursor.eat(b'[') {
        while cursor.next_item(b']', attachments.is_empty())? {
            let start = cursor.position();
            let key = if cursor.peek() == b'`' {
                cursor.parse_raw_string()?
            } else {
                cursor.skip_token().map(|()| cursor.text_from(start))?.into()
            };
            attachments.push((Symbol::new(&key), cursor.parse_raw_string()?));
        }
    }
    Ok(attachments)
}

/// Parses the function at `span` of `text` into `function`, without verifying it.
pub fn parse_function(text: &str, span: Span, typer: &dyn OpTyper, function: &mut Function) -> Result<()> {
    function.clear();
    let registry = typer.get_registry();
    let mut parser = Parser {
        cursor: Cursor::new(text, span, Syntax::Lanefold),
        registry,
        typer,
        function,
        scope: Scope::default(),
    };
    parser.parse_function()?;
    parser.scope.finish(parser.function)
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    registry: &'a Registry,
    typer: &'a dyn OpTyper,
    function: &'a mut Function,
    scope: Scope<'a>,
}

impl<'a> Parser<'a> {
    fn parse_function(&mut self) -> Result<()> {
        let offset = self.cursor.position() as u32;
        self.cursor.expect_word("func")?;
        self.function.name = self.cursor.parse_sigil_name(b'@')?.to_string();
        self.parse_params(self.function.entry())?;
        if self.cursor.eat_str("->") {
            self.function.results = self.parse_types()?;
        }
        let attachments = self.parse_attachments()?;
        let (appended, own_attachments): (Vec<_>, Vec<_>) = self
            .function
            .attachments(attachments)
            .iter()
            .partition(|attachment| attachment.0.as_str() == Attachments::APPENDED);
        self.function.new_metadata_nodes = appended.into_iter().map(|(_, text)| text).collect();
        self.function.origin = OpMetadata { offset, attachments: self.function.add_attachments(&own_attachments) };
        self.parse_region(self.function.body(), self.function.entry())
    }

    fn parse_name(&mut self, sigil: u8) -> Result<(Name<'a>, Span)> {
        let start = self.cursor.position();
        Ok((self.cursor.parse_sigil_name(sigil)?, self.cursor.span_from(start)))
    }

    fn parse_types(&mut self) -> Result<Types> {
        let mut types = Types::new();
        while types.is_empty() || self.cursor.eat(b',') {
            types.push(parse_type(&mut self.cursor, self.registry)?);
        }
        Ok(types)
    }

    fn parse_attachments(&mut self) -> Result<Attachments> {
        let attachments = parse_attachments(&mut self.cursor)?;
        let attachments: Vec<_> = attachments.iter().map(|(key, text)| (*key, self.function.add_text(text))).collect();
        Ok(self.function.add_attachments(&attachments))
    }

    fn parse_params(&mut self, block: Block) -> Result<()> {
        let mut is_first = self.cursor.eat(b'(');
        let has_list = is_first;
        while has_list && self.cursor.next_item(b')', std::mem::take(&mut is_first))? {
            let (name, span) = self.parse_name(b'%')?;
            self.cursor.expect(b':')?;
            let param = self.function.add_param(block, parse_type(&mut self.cursor, self.registry)?);
            let attachments = self.parse_attachments()?;
            self.function.set_param_attachments(param, attachments);
            self.scope.define(self.function, name, param, span)?;
        }
        Ok(())
    }

    fn parse_region(&mut self, region: Region, entry: Block) -> Result<()> {
        self.cursor.expect(b'{')?;
        self.cursor.descend()?;
        let (mut block, mut is_start) = (entry, true);
        while !self.cursor.eat(b'}') {
            if self.cursor.peek() == b'^' {
                let (name, span) = self.parse_name(b'^')?;
                block = self.scope.define_block(self.function, name, is_start.then_some(entry), span)?;
                self.function.append_block(block, region);
                if block != self.function.entry() {
                    self.parse_params(block)?;
                }
                self.cursor.expect(b':')?;
            } else {
                self.parse_op(block)?;
            }
            is_start = false;
        }
        self.cursor.ascend();
        Ok(())
    }

    fn parse_values(&mut self) -> Result<Values> {
        let mut values = Values::new();
        if self.cursor.eat(b'(') {
            while self.cursor.next_item(b')', values.is_empty())? {
                values.push(self.parse_value()?);
            }
        }
        Ok(values)
    }

    fn parse_value(&mut self) -> Result<Value> {
        match self.cursor.peek() {
            b'%' => {
                let (name, span) = self.parse_name(b'%')?;
                self.scope.value(self.function, name, None, span)
            }
            b'0'..=b'9' | b'-' => {
                Err(self.cursor.expected("an operand").with_help("a constant follows its type: `i32 1`"))
            }
            _ => Ok(parse_constant(&mut self.cursor, self.registry)?.into()),
        }
    }

    fn parse_op(&mut self, block: Block) -> Result<()> {
        let start = self.cursor.position();
        let mut names = Vec::new();
        if self.cursor.peek() == b'%' {
            while names.is_empty() || self.cursor.eat(b',') {
                names.push(self.parse_name(b'%')?);
            }
            self.cursor.expect(b'=')?;
        }
        if self.cursor.peek_word().is_empty() {
            return Err(self.cursor.expected("an op"));
        }
        let span = self.cursor.next_span();
        let opcode = self.registry.find(self.cursor.word(), span)?;
        let descriptor = self.parse_descriptor(opcode, span)?;
        let operands = self.parse_values()?;
        let successors = self.parse_successors(opcode)?;
        let results = if self.cursor.eat(b':') {
            self.parse_types()?
        } else {
            self.infer_result_types(descriptor, &operands, span)?
        };
        if !names.is_empty() && names.len() != results.len() {
            let message = format!("this names {} result(s), but the op has {}", names.len(), results.len());
            return Err(Diagnostic::at(span, message).with_help("the result types follow a colon: `: i32`"));
        }
        let origin = OpMetadata { offset: start as u32, attachments: self.parse_attachments()? };
        let op = self.function.add_op(InsertionPoint::End(block), descriptor, &operands, &results, origin);
        if !successors.is_empty() {
            self.function.set_successors(op, &successors);
        }
        self.parse_regions(op)?;
        let mut named = names.into_iter().zip(self.function.results(op));
        named.try_for_each(|((name, span), result)| self.scope.define(self.function, name, result, span))
    }

    fn infer_result_types(&self, descriptor: OpDescriptor, operands: &[Value], span: Span) -> Result<Types> {
        let types = self.function.types(operands.iter().copied());
        if descriptor.opcode.def().signature.results.is_empty() {
            let is_computed = descriptor.opcode.is(Traits::CONSTRAINED);
            Ok(is_computed.then(|| self.typer.infer_results(descriptor, &types).ok()).flatten().unwrap_or_default())
        } else if types.contains(&Scope::unknown_type()) {
            let error = Diagnostic::at(span, "an operand of this op has not been defined yet");
            Err(error.with_help("if it is defined further down, give this op's result type: `: i32`"))
        } else {
            self.typer.infer_results(descriptor, &types).map_err(|message| Diagnostic::at(span, message))
        }
    }

    fn parse_successors(&mut self, opcode: Opcode) -> Result<Vec<(Block, Values)>> {
        let mut successors = Vec::new();
        // A `^` on the next line is a block label, not a successor.
        if opcode.is(Traits::TERMINATOR) && self.cursor.peek() == b'^' && !self.cursor.leading_trivia().contains('\n') {
            while successors.is_empty() || self.cursor.eat(b',') {
                let (name, span) = self.parse_name(b'^')?;
                successors.push((self.scope.block(self.function, name, span), self.parse_values()?));
            }
        }
        Ok(successors)
    }

    fn parse_regions(&mut self, op: Op) -> Result<()> {
        if self.function.opcode(op).def().has_own_region_count() {
            let (mut lookahead, mut count) = (self.cursor, 0);
            while lookahead.peek() == b'{' {
                count += lookahead.skip_group().map(|()| 1)?;
            }
            self.function.set_regions(op, &vec![Vec::new(); count]);
        }
        for region in self.function.regions(op) {
            let mut lookahead = self.cursor;
            if self.function.opcode(op).is(Traits::FOREIGN) && lookahead.eat(b'{') && lookahead.eat(b'}') {
                self.cursor = lookahead;
                continue;
            }
            let entry = self.function.add_block(region);
            self.parse_region(region, entry)?;
        }
        Ok(())
    }

    fn parse_descriptor(&mut self, opcode: Opcode, span: Span) -> Result<OpDescriptor> {
        let (def, mut flags) = (opcode.def(), Flags::empty());
        let mut attrs = vec![None; def.attrs.len()];
        let mut is_first = self.cursor.is_adjacent() && self.cursor.eat(b'{');
        let has_list = is_first;
        while has_list && self.cursor.next_item(b'}', std::mem::take(&mut is_first))? {
            let (span, word) = (self.cursor.next_span(), self.cursor.word());
            if let Some(index) = def.attr_index(word) {
                self.cursor.expect(b':')?;
                attrs[index] = Some(parse_attr(&mut self.cursor, def.attrs[index].kind, self.registry)?);
            } else {
                let candidates = def.attrs.iter().map(|attr| attr.name).chain(def.flags.words());
                flags |= Flags::from_word(word)
                    .ok_or_else(|| Diagnostic::unknown(span, "flag or attribute", word, candidates))?;
            }
        }
        Ok(OpDescriptor {
            opcode,
            flags,
            attrs: def.complete_attrs(attrs).map_err(|message| Diagnostic::at(span, message))?,
        })
    }
}
