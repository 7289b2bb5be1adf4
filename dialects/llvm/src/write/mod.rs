//! Writing one function: its header, its blocks and its phis.

mod buffer;
mod call;
mod instruction;
mod spell;
mod symbol;

use std::fmt::NumBuffer;

use hashbrown::{HashMap, HashSet};
use lanefold_ir::{
    Attachments, Block, Diagnostic, Function, Opcode, Predecessors, Result, Span, Symbol, SymbolKind, Traits, Type,
    Types, Value,
};

use buffer::{TextBuffer, Token};
pub(crate) use instruction::is_cast;
pub(crate) use spell::hex_letter;

use crate::dialect::{ATTRIBUTES, FLAGS, NEW_NODE, PREFIX, VARIADIC};
use crate::metadata::new_nodes;
use crate::{Context, Spellings};

/// The declarations and metadata nodes that the module must add for the written text.
#[derive(Default)]
pub struct PendingDefinitions {
    /// The declarations of called functions that the module lacks.
    pub declarations: Vec<Symbol>,
    /// The names that the text defines or declares, and that the module's index lacks.
    pub new_symbols: Vec<String>,
    /// The number of metadata nodes that the text defines, which have no slot numbers yet.
    pub nodes: u64,
    /// The byte offset of each placeholder for a node's slot number, with that node's index.
    pub placeholders: Vec<(usize, u64)>,
}

/// Writes the functions of one module. It caches formatted types and constants, so reuse one writer for all functions.
pub struct Writer<'a> {
    context: &'a Context,
    spellings: &'a Spellings,
    spelling_cache: spell::SpellingCache,
    callees: HashMap<(Opcode, Types, Option<Type>), call::Callee>,
    /// The name or number of each value and block.
    values: Vec<Token<16>>,
    blocks: Vec<Token<16>>,
    type_tokens: Vec<Token<32>>,
    constant_tokens: Vec<Token<32>>,
    buffer: TextBuffer,
}

impl<'a> Writer<'a> {
    /// A writer for the module that `context` indexes.
    pub fn new(context: &'a Context, spellings: &'a Spellings) -> Self {
        Writer {
            context,
            spellings,
            spelling_cache: Default::default(),
            callees: HashMap::new(),
            values: Vec::new(),
            blocks: Vec::new(),
            type_tokens: Vec::new(),
            constant_tokens: Vec::new(),
            buffer: TextBuffer::default(),
        }
    }

    /// Appends `function` to `out`, and its required declarations and metadata nodes to `pending`.
    ///
    /// The function must be verified and flattened.
    pub fn write(&mut self, function: &Function, out: &mut String, pending: &mut PendingDefinitions) -> Result<()> {
        let (mut buffer, first_hole) = (std::mem::take(&mut self.buffer), pending.placeholders.len());
        let result = self.write_to_buffer(function, &mut buffer, pending);
        pending.placeholders[first_hole..].iter_mut().for_each(|(offset, _)| *offset += out.len());
        out.push_str(buffer.as_str());
        buffer.clear();
        self.buffer = buffer;
        result
    }

    fn write_to_buffer(
        &mut self,
        function: &Function,
        out: &mut TextBuffer,
        pending: &mut PendingDefinitions,
    ) -> Result<()> {
        self.assign_slot_numbers(function);
        let mut emitter =
            Emitter { writer: self, function, out, pending, has_new_nodes: new_nodes(function).next().is_some() };
        let header = Span::line_from(function.origin.offset);
        if lanefold_builtin::is_global_list(function) {
            let mut globals = function.ops(function.entry()).filter(|&op| !function.opcode(op).is(Traits::TERMINATOR));
            return globals.try_for_each(|op| {
                emitter.write_global(op).map_err(|reason| Diagnostic::at(function.span(op), reason))
            });
        }
        if !emitter.writer.context.declared.contains_key(&function.name) {
            emitter.pending.new_symbols.push(function.name.clone());
        }
        if let kind @ (SymbolKind::External | SymbolKind::Global) = function.get_symbol_kind() {
            return emitter.write_bodiless_symbol(kind).map_err(|reason| Diagnostic::at(header, reason));
        }
        emitter.write_header();
        emitter.take_type_error().map_err(|reason| Diagnostic::at(header, reason))?;
        let predecessors = Predecessors::new(function);
        for block in function.blocks(function.body()) {
            if block != function.entry() || !function.block_name(block).is_empty() {
                emitter.push(if block == function.entry() { "" } else { "\n" });
                emitter.write_block_name(block);
                emitter.push(":\n");
            }
            if block != function.entry() {
                emitter.write_phis(block, &predecessors)?;
            }
            for op in function.ops(block) {
                emitter
                    .write_op(op)
                    .and_then(|()| emitter.take_type_error())
                    .map_err(|reason| Diagnostic::at(function.span(op), reason))?;
            }
        }
        emitter.push("}\n");
        for (index, node) in new_nodes(function).enumerate() {
            emitter.write_metadata(
                &["\n", NEW_NODE, index.format_into(&mut NumBuffer::new()), " = ", node, "\n"].concat(),
            );
        }
        pending.nodes += new_nodes(function).count() as u64;
        Ok(())
    }

    fn assign_slot_numbers(&mut self, function: &Function) {
        self.values.resize(self.values.len().max(function.value_bound()), Token::NONE);
        self.blocks.resize(self.blocks.len().max(function.block_bound()), Token::NONE);
        // In LLVM, values and blocks share one namespace.
        let labels: HashSet<_> = function
            .blocks(function.body())
            .map(|block| function.block_name(block))
            .filter(|name| !name.is_empty())
            .collect();
        let mut next_number = Token::new("0");
        // An empty name takes the next number.
        let mut number = |name: &str| {
            let token = if name.is_empty() { next_number } else { return Token::new(name) };
            next_number.increment();
            token
        };
        let get_name = |value| {
            Some(function.value_name(value)).filter(|name| name.is_empty() || !labels.contains(name)).unwrap_or("")
        };
        for block in function.blocks(function.body()) {
            let (entry_params, phi_params) = function.params(block).split_at(if block == function.entry() {
                function.params(block).len()
            } else {
                0
            });
            entry_params.iter().for_each(|&param| self.values[param.as_u32() as usize] = number(get_name(param)));
            self.blocks[block.as_u32() as usize] = number(function.block_name(block));
            phi_params.iter().for_each(|&param| self.values[param.as_u32() as usize] = number(get_name(param)));
            for op in function.ops(block) {
                function.results(op).for_each(|value| self.values[value.as_u32() as usize] = number(get_name(value)));
            }
        }
    }
}

#[cold]
fn push_and_cache(out: &mut TextBuffer, tokens: &mut Vec<Token<32>>, index: usize, text: &str) {
    tokens.resize(tokens.len().max(index + 1), Token::NONE);
    tokens[index] = Token::new(text);
    out.push_str(text);
}

/// The result of writing an op or a function header. The error is the diagnostic message.
type WriteResult = Result<(), String>;

struct Emitter<'w, 'a> {
    writer: &'w mut Writer<'a>,
    function: &'w Function,
    out: &'w mut TextBuffer,
    pending: &'w mut PendingDefinitions,
    has_new_nodes: bool,
}

impl Emitter<'_, '_> {
    #[inline(always)]
    fn push(&mut self, text: &str) {
        self.out.push_str(text);
    }

    #[inline(always)]
    fn write_number(&mut self, number: impl Into<i64>) {
        self.out.push_str(number.into().format_into(&mut NumBuffer::new()));
    }

    /// Fails if a type without an LLVM equivalent was written since the last call.
    #[inline]
    fn take_type_error(&mut self) -> WriteResult {
        self.writer
            .spelling_cache
            .unsupported_type
            .take()
            .map_or(Ok(()), |ty| Err(format!("LLVM has no type like `{ty}`: convert it first")))
    }

    #[inline(always)]
    fn write_type(&mut self, ty: Type) {
        if !self.writer.type_tokens.get(ty.index()).is_some_and(|token| self.out.push_token(token)) {
            let text = self.writer.spelling_cache.ty(ty);
            push_and_cache(self.out, &mut self.writer.type_tokens, ty.index(), text);
        }
    }

    fn write_result_type(&mut self, ty: Option<Type>) {
        match ty {
            Some(ty) => self.write_type(ty),
            None => self.push("void"),
        }
    }

    #[inline(always)]
    fn write_value(&mut self, value: Value) {
        if let Some(constant) = value.as_const() {
            if !self.writer.constant_tokens.get(constant.index()).is_some_and(|token| self.out.push_token(token)) {
                let text = self.writer.spelling_cache.constant(constant);
                push_and_cache(self.out, &mut self.writer.constant_tokens, constant.index(), text);
            }
            return;
        }
        self.out.push('%');
        if !self.out.push_token(&self.writer.values[value.as_u32() as usize]) {
            self.push(self.function.value_name(value));
        }
    }

    #[inline]
    fn write_typed_value(&mut self, value: Value) {
        self.write_type(self.function.ty(value));
        self.out.push(' ');
        self.write_value(value);
    }

    #[inline]
    fn write_block_name(&mut self, block: Block) {
        if !self.out.push_token(&self.writer.blocks[block.as_u32() as usize]) {
            self.push(self.function.block_name(block));
        }
    }

    /// Writes the attachment `key` between `prefix` and `suffix`, if it is present.
    #[inline]
    fn write_attachment(&mut self, attachments: Attachments, key: &str, prefix: &str, suffix: &str) {
        if let Some(text) = self.function.get_attachment(attachments, key) {
            self.out.extend([prefix, text, suffix]);
        }
    }

    /// Writes the metadata in `attachments`, and ends the line.
    #[inline(always)]
    fn write_metadata_attachments(&mut self, attachments: Attachments) {
        for &(key, node) in
            self.function.attachments(attachments).iter().filter(|(key, _)| key.as_str().starts_with('!'))
        {
            self.out.extend([", ", key.as_str(), " "]);
            self.write_metadata(self.function.text(node));
        }
        self.out.push('\n');
    }

    /// Writes `text`, with a placeholder for the slot number of each new metadata node.
    fn write_metadata(&mut self, mut text: &str) {
        while self.has_new_nodes
            && text.len() > NEW_NODE.len()
            && let Some((prefix, suffix)) = text.split_once(NEW_NODE)
        {
            text = suffix.trim_start_matches(|c: char| c.is_ascii_digit());
            self.out.extend([prefix, "!"]);
            let node = suffix[..suffix.len() - text.len()].parse::<u32>().unwrap_or(0);
            self.pending.placeholders.push((self.out.len(), self.pending.nodes + u64::from(node)));
        }
        self.push(text);
    }

    fn write_header(&mut self) {
        let (function, attachments) = (self.function, self.function.origin.attachments);
        self.push("define ");
        self.write_attachment(attachments, PREFIX, "", " ");
        self.write_result_types(&function.results);
        self.out.extend([" @", &function.name, "("]);
        let params = function.params(function.entry());
        for (index, &param) in params.iter().enumerate() {
            self.push(if index == 0 { "" } else { ", " });
            self.write_type(function.ty(param));
            self.write_attachment(function.param_attachments(param), ATTRIBUTES, " ", "");
            self.push(" ");
            self.write_value(param);
        }
        self.write_attachment(attachments, VARIADIC, if params.is_empty() { "..." } else { ", ..." }, "");
        self.push(")");
        self.write_attachment(attachments, ATTRIBUTES, " ", "");
        self.push(" {\n");
    }

    fn write_phis(&mut self, block: Block, predecessors: &Predecessors) -> Result<()> {
        let function = self.function;
        for (param_index, &param) in function.params(block).iter().enumerate() {
            let (attachments, mut previous) = (function.param_attachments(param), None);
            self.push("  ");
            self.write_value(param);
            self.push(" = phi ");
            self.write_attachment(attachments, FLAGS, "", " ");
            self.write_type(function.ty(param));
            for edge in predecessors.of(block) {
                let value = function.argument(edge.terminator, edge.index as usize, param_index);
                if previous.is_some_and(|(from, previous_value)| from == edge.from && previous_value != value) {
                    return Err(Diagnostic::at(
                        function.span(edge.terminator),
                        "this passes different values on two edges to one block",
                    ));
                }
                self.push(if previous.replace((edge.from, value)).is_none() { " [ " } else { ", [ " });
                self.write_value(value);
                self.push(", %");
                self.write_block_name(edge.from);
                self.push(" ]");
            }
            self.write_metadata_attachments(attachments);
        }
        Ok(())
    }
}
