//! Parsing one function: its header, blocks and phis.

mod call;
mod instruction;
mod opaque;

use hashbrown::HashMap;
use lanefold_ir::{
    Attachments, Block, Cursor, Diagnostic, Function, InsertionPoint, Name, OpDescriptor, OpMetadata, Result, Scope,
    Span, Symbol,
};
use lanefold_ir::{Syntax, Text, Traits, Type, Value, Values};

use crate::dialect::{ATTRIBUTES, FLAGS, PREFIX, TEXT, VARIADIC};
use crate::module_index::skip_use_list_order;
use crate::syntax::Parser;
use crate::{Context, Spellings};

/// The `!prof` node for a branch that a rule adds to a profiled function.
const UNKNOWN_WEIGHTS: &str = "!{!\"unknown\", !\"lanefold\"}";

/// The descriptor and result type of an instruction. Its operands and successors are in the reader's buffers.
struct ParsedInstruction {
    descriptor: OpDescriptor,
    result: Option<Type>,
}

/// An operand or successor reference in an instruction's text.
#[derive(Clone, Copy)]
enum Placeholder {
    Operand(usize),
    Successor(usize),
}

/// One incoming value of a phi.
struct Incoming {
    from: Block,
    to: Block,
    param_index: usize,
    value: Value,
    span: Span,
}

/// Parses the functions of one module. It caches lookups, so reuse one reader for all functions.
pub struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a>,
    spellings: &'a Spellings,
    callees: HashMap<&'a str, call::Callee<'a>>,
    function: Function,
    scope: Scope<'a>,
    next_number: u32,
    incoming: Vec<Incoming>,
    operands: Vec<Value>,
    successors: Vec<(Block, [Value; 0])>,
    placeholders: Vec<(Span, Placeholder)>,
    attachments: Vec<(Symbol, Text)>,
    arguments: Vec<call::CallArgument<'a>>,
}

impl<'a> Reader<'a> {
    /// A reader for the module `text`, which `context` indexes.
    pub fn new(text: &'a str, context: &'a Context, spellings: &'a Spellings) -> Self {
        Reader {
            text,
            parser: Parser::for_functions(context),
            spellings,
            callees: HashMap::new(),
            function: Function::new(""),
            scope: Scope::default(),
            next_number: 0,
            incoming: Vec::new(),
            operands: Vec::new(),
            successors: Vec::new(),
            placeholders: Vec::new(),
            attachments: Vec::new(),
            arguments: Vec::new(),
        }
    }

    /// Reads the function at `span` into `function`. It does not verify it.
    pub fn read(&mut self, span: Span, function: &mut Function) -> Result<()> {
        std::mem::swap(&mut self.function, function);
        self.parser.cursor = Cursor::new(self.text, span, Syntax::Llvm);
        self.function.clear();
        self.scope.clear();
        self.incoming.clear();
        self.attachments.clear();
        self.next_number = 0;
        let result = self.parse_header().and_then(|()| self.parse_body());
        std::mem::swap(&mut self.function, function);
        result
    }

    #[inline]
    fn cursor(&mut self) -> &mut Cursor<'a> {
        &mut self.parser.cursor
    }

    fn add_attachment(&mut self, key: &str, text: &str) {
        let text = self.function.add_text(&self.parser.context.taken.rename(text));
        self.attachments.push((Symbol::new(key), text));
    }

    #[inline]
    fn add_nonempty_attachment(&mut self, key: &str, text: &str) {
        if !text.is_empty() {
            self.add_attachment(key, text);
        }
    }

    #[inline]
    fn take_attachments(&mut self) -> Attachments {
        let attachments = self.function.add_attachments(&self.attachments);
        self.attachments.clear();
        attachments
    }

    fn parse_header(&mut self) -> Result<()> {
        let offset = self.cursor().position() as u32;
        self.cursor().expect_word("define")?;
        let prefix = self.parser.parse_return_attributes()?;
        self.function.results.extend(self.parser.parse_result_type()?);
        self.function.name = self.cursor().parse_sigil_name(b'@')?.to_string();
        let is_variadic = self.parse_params()?;
        let start = self.cursor().position();
        let is_profiled = self.parser.parse_function_attributes()?;
        self.add_nonempty_attachment(PREFIX, prefix);
        self.add_nonempty_attachment(ATTRIBUTES, self.parser.cursor.text_from(start));
        self.add_nonempty_attachment(Attachments::NEW_BRANCH_PROFILE, if is_profiled { UNKNOWN_WEIGHTS } else { "" });
        if is_variadic {
            self.add_attachment(VARIADIC, "");
        }
        self.function.origin = OpMetadata { offset, attachments: self.take_attachments() };
        Ok(())
    }

    fn parse_params(&mut self) -> Result<bool> {
        let entry = self.function.entry();
        self.cursor().expect(b'(')?;
        while self.parser.cursor.next_item(b')', self.function.params(entry).is_empty())? {
            if self.cursor().eat_word("...") {
                return self.cursor().expect(b')').map(|()| true);
            }
            let param = self.function.add_param(entry, self.parser.ty()?);
            let attributes = self.parser.parse_param_attributes()?.span;
            self.add_nonempty_attachment(ATTRIBUTES, &self.text[attributes.range()]);
            let attachments = self.take_attachments();
            self.function.set_param_attachments(param, attachments);
            let name = if self.cursor().peek() == b'%' { Some(self.parse_local_name()?) } else { None };
            self.define(name, param)?;
        }
        Ok(false)
    }

    #[inline]
    fn parse_local_name(&mut self) -> Result<(Name<'a>, Span)> {
        let start = self.cursor().position();
        Ok((self.cursor().parse_sigil_name(b'%')?, self.cursor().span_from(start)))
    }

    /// Returns the `explicit` name, or else the next slot number.
    #[inline]
    fn name_or_next_slot(&mut self, explicit: Option<(Name<'a>, Span)>) -> (Name<'a>, Span) {
        let explicit = explicit.filter(|(name, _)| !matches!(name, Name::Text(text) if text == "\"\""));
        let (name, span) = explicit.unwrap_or_else(|| (Name::Number(self.next_number), self.parser.cursor.next_span()));
        if let Name::Number(number) = name {
            self.next_number = number.saturating_add(1);
        }
        (name, span)
    }

    #[inline]
    fn define(&mut self, name: Option<(Name<'a>, Span)>, value: Value) -> Result<()> {
        let (name, span) = self.name_or_next_slot(name);
        self.scope.define(&mut self.function, name, value, span)
    }

    fn parse_body(&mut self) -> Result<()> {
        self.cursor().expect(b'{')?;
        let mut entry = Some(self.function.entry());
        while entry.is_some() || self.cursor().peek() != b'}' {
            if entry.is_none() && self.cursor().peek_word() == "uselistorder" && !self.is_at_label() {
                skip_use_list_order(self.cursor())?;
                continue;
            }
            let block = self.parse_block_label(entry.take())?;
            while !self.parse_statement(block)? {}
        }
        self.scope.finish(&self.function)?;
        self.connect_phis()
    }

    fn is_at_label(&self) -> bool {
        let mut lookahead = self.parser.cursor;
        (lookahead.peek() == b'"' || !lookahead.peek_word().is_empty())
            && lookahead.skip_token().is_ok()
            && lookahead.peek() == b':'
    }

    fn parse_block_label(&mut self, explicit: Option<Block>) -> Result<Block> {
        let start = self.cursor().position();
        let label =
            if self.is_at_label() { Some((self.cursor().name()?, self.cursor().span_from(start))) } else { None };
        if label.is_some() {
            self.cursor().expect(b':')?;
        }
        let (name, span) = self.name_or_next_slot(label);
        let address_taken_name = if let Name::Number(number) = name {
            self.parser.context.taken.name(&self.function.name, number)
        } else {
            None
        };
        let block = self.scope.define_block(&mut self.function, name, explicit, span)?;
        self.function.append_block(block, self.function.body());
        address_taken_name.inspect(|name| self.function.set_block_name(block, name));
        Ok(block)
    }

    /// Parses one instruction into `block`, and returns whether it is the terminator.
    fn parse_statement(&mut self, block: Block) -> Result<bool> {
        let offset = self.cursor().position() as u32;
        let name = if self.cursor().peek() == b'%' { Some(self.parse_local_name()?) } else { None };
        if name.is_some() {
            self.cursor().expect(b'=')?;
        } else if self.cursor().peek() == b'}' || self.is_at_label() {
            return Err(self
                .cursor()
                .expected("an instruction")
                .with_help("the block before this needs a terminator, such as `br` or `ret`"));
        }
        self.operands.clear();
        self.successors.clear();
        self.placeholders.clear();
        let start = self.cursor().position();
        if self.cursor().eat_word("phi") {
            let param = self.parse_phi(block, start)?;
            return self.define(name, param).map(|()| false);
        }
        let ParsedInstruction { descriptor, result } = self.parse_instruction()?;
        if descriptor.opcode.is(Traits::OPAQUE) {
            let text = self.build_template(self.parser.cursor.span_from(start));
            self.add_attachment(TEXT, &text);
        }
        let origin = OpMetadata { offset, attachments: self.parse_attachments()? };
        let op =
            self.function.add_op(InsertionPoint::End(block), descriptor, &self.operands, result.as_slice(), origin);
        if !self.successors.is_empty() {
            self.function.set_successors(op, &self.successors);
        }
        match (result, name) {
            (Some(_), name) => self.define(name, self.function.result(op))?,
            (None, Some((_, span))) => return Err(Diagnostic::at(span, "this instruction has no result to name")),
            (None, None) => {}
        }
        Ok(descriptor.opcode.is(Traits::TERMINATOR))
    }

    /// Consumes the metadata after an instruction, and returns all of its attachments.
    #[inline]
    fn parse_attachments(&mut self) -> Result<Attachments> {
        while self.cursor().eat(b',') {
            let (kind, node) = self.parser.attachment()?;
            self.add_attachment(kind, node);
        }
        Ok(self.take_attachments())
    }

    /// Consumes a comma, unless metadata follows it.
    #[inline]
    fn eat_operand_comma(&mut self) -> bool {
        let mut lookahead = self.parser.cursor;
        let has_comma = lookahead.eat(b',') && lookahead.peek() != b'!';
        if has_comma {
            self.parser.cursor = lookahead;
        }
        has_comma
    }

    /// Consumes a value of type `ty` as the next operand.
    #[inline]
    fn parse_operand(&mut self, ty: Type) -> Result<Value> {
        let start = self.cursor().position();
        let value = if self.cursor().peek() == b'%' {
            let (name, span) = self.parse_local_name()?;
            self.scope.value(&mut self.function, name, Some(ty), span)?
        } else {
            self.parser.constant(ty)?.into()
        };
        self.placeholders.push((self.parser.cursor.span_from(start), Placeholder::Operand(self.operands.len())));
        self.operands.push(value);
        Ok(value)
    }

    /// Consumes a type and a value as the next operand, and returns the type.
    #[inline]
    fn parse_typed_operand(&mut self) -> Result<Type> {
        let ty = self.parser.ty()?;
        self.parse_operand(ty).map(|_| ty)
    }

    fn parse_block_reference(&mut self) -> Result<(Block, Span)> {
        let (name, span) = self.parse_local_name()?;
        Ok((self.scope.block(&mut self.function, name, span), span))
    }

    /// Consumes `label %name` as the next successor.
    fn parse_successor(&mut self) -> Result<()> {
        self.cursor().expect_word("label")?;
        let (block, span) = self.parse_block_reference()?;
        self.placeholders.push((span, Placeholder::Successor(self.successors.len())));
        self.successors.push((block, []));
        Ok(())
    }

    fn parse_phi(&mut self, to: Block, start: usize) -> Result<Value> {
        if to == self.function.entry() || self.function.terminator(to).is_some() {
            return Err(Diagnostic::at(
                self.cursor().span_from(start),
                "a phi belongs at the top of a block other than the entry",
            ));
        }
        let flags_start = self.cursor().position();
        self.parse_flags();
        self.add_nonempty_attachment(FLAGS, self.parser.cursor.text_from(flags_start));
        let (ty, param_index) = (self.parser.ty()?, self.function.params(to).len());
        let mut has_more = self.cursor().peek() == b'[';
        while has_more {
            let start = self.cursor().position();
            self.cursor().expect(b'[')?;
            let value = self.parse_operand(ty)?;
            self.cursor().expect(b',')?;
            let (from, _) = self.parse_block_reference()?;
            self.cursor().expect(b']')?;
            self.incoming.push(Incoming { from, to, param_index, value, span: self.parser.cursor.span_from(start) });
            has_more = self.eat_operand_comma();
        }
        let (param, attachments) = (self.function.add_param(to, ty), self.parse_attachments()?);
        self.function.set_param_attachments(param, attachments);
        Ok(param)
    }

    /// Converts the incoming values of the phis to branch arguments.
    fn connect_phis(&mut self) -> Result<()> {
        let mut edges: HashMap<(Block, Block), (Values, Option<Span>)> = HashMap::new();
        for input in &self.incoming {
            let ((values, _), value) = (
                edges.entry((input.from, input.to)).or_insert((Values::new(), Some(input.span))),
                self.scope.resolve(input.value),
            );
            match values.get(input.param_index) {
                None if values.len() == input.param_index => values.push(value),
                Some(&previous) if previous == value => {}
                None => return Err(Diagnostic::at(input.span, "an earlier phi of this block has no input from here")),
                Some(_) => return Err(Diagnostic::at(input.span, "this phi has two different inputs from one block")),
            }
        }
        let mut next = Some(self.function.entry());
        while let Some((from, op)) = next.and_then(|from| Some((from, self.function.terminator(from)?))) {
            next = self.function.next_block(from);
            let count = self.function.successors(op).len();
            for index in 0..count {
                let to = self.function.successor(op, index);
                match (edges.get_mut(&(from, to)), self.function.params(to).len()) {
                    (_, 0) => {}
                    (Some((values, unused)), count) if values.len() == count => {
                        self.function.set_successor(op, index, to, values);
                        *unused = None;
                    }
                    _ => {
                        return Err(Diagnostic::at(
                            self.function.span(op),
                            "this branches to a phi that has no input from here",
                        ));
                    }
                }
            }
        }
        match edges.values().filter_map(|(_, unused)| *unused).min_by_key(|span| span.start) {
            Some(span) => Err(Diagnostic::at(span, "this block does not branch to the phi")),
            None => Ok(()),
        }
    }
}
