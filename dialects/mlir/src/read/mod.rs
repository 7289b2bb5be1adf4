//! Parsing one function: its blocks, and its ops in generic form.

mod custom;
mod directive;
mod function;

use std::sync::Arc;

use hashbrown::HashMap;
use lanefold_builtin::ops;
use lanefold_ir::{
    Attachments, Block, Cursor, Def, Diagnostic, Function, InsertionPoint, OpDescriptor, OpMetadata, Result, Span,
    Symbol, Syntax, Traits, Type, Types, Value, Values,
};
use smallvec::SmallVec;

use crate::attribute::{Aliases, AttributeParser};
use crate::dialect::{
    ATTRIBUTES, CAPTURES_VALUES, CUSTOM_FORM, DISCARDABLE, NAME, OWNS_CONSTANTS, PROPERTIES, TOP_LEVEL_OPS, opaque_ops,
};
use crate::recognize::{GenericOp, Recognized};
use crate::scope::{Labels, Name, Scope, parse_name};
use crate::spelling::Spellings;
use crate::syntax::{
    parse_function_type_texts, parse_location, parse_optional_group, parse_result_type_texts, parse_type_text,
};

/// The maximum length of a cached op suffix, and the maximum number of cache entries.
const MAX_SUFFIX_BYTES: usize = 256;
const MAX_CACHED_SUFFIXES: usize = 4096;

/// The dictionaries and type signature that follow an op's operands and successors.
struct OpSuffix<'a> {
    dictionaries: [&'a str; 2],
    types: [Types; 2],
    recognized: Option<Recognized>,
    /// Whether the op is in custom form, and so has no text to be kept as an opaque op.
    is_custom: bool,
}

/// An op's results, name, operands and successors.
struct OpPrefix<'a> {
    offset: usize,
    /// Each result group's name and size.
    results: SmallVec<(Name<'a>, u32), 2>,
    name: &'a str,
    operands: SmallVec<Name<'a>, 4>,
    successors: Vec<Name<'a>>,
}

/// The regions of an op.
#[derive(Default)]
struct Regions {
    blocks: Vec<Vec<Block>>,
    /// Whether they use a value from outside, and whether they define a constant themselves.
    has_captures: bool,
    has_constants: bool,
}

/// What the reader knew about the enclosing regions when it entered those of an op.
struct OuterRegionState {
    min_use_depth: u32,
    has_constants: bool,
}

/// Reads the functions of one module.
pub struct Reader<'a> {
    cursor: Cursor<'a>,
    text: &'a str,
    spellings: &'a Spellings<'a>,
    aliases: Arc<Aliases<'a>>,
    scope: Scope<'a>,
    /// Parsed suffixes, keyed by op name and suffix text. Most ops differ from an earlier one only in their values.
    suffix_cache: HashMap<(&'a str, &'a str), Arc<OpSuffix<'a>>>,
    type_cache: HashMap<&'a str, Type>,
    /// The result types of the valid ops in custom form so far, by their operand types and any result types that they state.
    valid_typings: HashMap<(OpDescriptor, Types, Option<Types>), Types>,
    /// Whether the regions of the current op define a constant themselves.
    has_constants: bool,
    /// The name of the op that returns from the current function, unless it is another op with a region.
    return_name: Option<&'static str>,
    has_returned: bool,
}

fn add_attachments(function: &mut Function, attachments: &[(&str, Option<&str>)]) -> Attachments {
    let attachments: SmallVec<_, 4> =
        attachments.iter().filter_map(|&(key, text)| Some((Symbol::new(key), function.add_text(text?)))).collect();
    function.add_attachments(&attachments)
}

fn non_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

impl<'a> Reader<'a> {
    /// A reader for the module `text`.
    pub fn new(text: &'a str, spellings: &'a Spellings<'a>) -> Self {
        let (cursor, scope, suffix_cache) = (Cursor::over("", Syntax::Mlir), Scope::default(), HashMap::new());
        Reader {
            cursor,
            text,
            spellings,
            scope,
            suffix_cache,
            type_cache: HashMap::new(),
            valid_typings: HashMap::new(),
            has_constants: false,
            return_name: None,
            aliases: Arc::new(Aliases::new(text)),
            has_returned: false,
        }
    }

    /// Reads the function at `span` into `function`. It does not verify it.
    pub fn read(&mut self, span: Span, function: &mut Function) -> Result<()> {
        self.restart(span, function);
        let attachments = match self.parse_function(function)? {
            Some(attachments) => attachments,
            None => {
                self.restart(span, function);
                let is_custom = self.cursor.peek().is_ascii_alphabetic();
                self.parse_blocks(function, Some(function.entry()), 0)?;
                add_attachments(function, &[(TOP_LEVEL_OPS, Some("")), (CUSTOM_FORM, is_custom.then_some(""))])
            }
        };
        function.origin = OpMetadata { offset: span.start, attachments };
        self.scope.finish()
    }

    fn restart(&mut self, span: Span, function: &mut Function) {
        function.clear();
        function.name = "\"\"".into();
        self.scope.clear();
        (self.cursor, self.return_name, self.has_returned) = (Cursor::new(self.text, span, Syntax::Mlir), None, false);
    }

    /// Calls `parse` with the cursor and a parser of types and attributes.
    #[inline]
    fn with_parser<T>(&mut self, parse: impl FnOnce(AttributeParser, &mut Cursor<'a>) -> T) -> T {
        parse(AttributeParser { registry: self.spellings.registry, aliases: &self.aliases, depth: 0 }, &mut self.cursor)
    }

    fn parse_type(&mut self) -> Result<Type> {
        parse_type_text(&mut self.cursor).map(|text| self.resolve_type(text))
    }

    fn resolve_type(&mut self, text: &'a str) -> Type {
        let parser = AttributeParser { registry: self.spellings.registry, aliases: &self.aliases, depth: 0 };
        *self.type_cache.entry(text).or_insert_with(|| parser.resolve_type(text))
    }

    /// Consumes one type, or any number in parentheses.
    fn parse_result_types(&mut self) -> Result<Types> {
        let mut texts = SmallVec::<_, 8>::new();
        parse_result_type_texts(&mut self.cursor, &mut |text| texts.push(text))?;
        Ok(texts.into_iter().map(|text| self.resolve_type(text)).collect())
    }

    fn parse_function_type(&mut self) -> Result<[Types; 2]> {
        let mut texts = [SmallVec::<_, 8>::new(), SmallVec::new()];
        parse_function_type_texts(&mut self.cursor, &mut |side, text| texts[side].push(text))?;
        Ok(texts.map(|texts| texts.into_iter().map(|text| self.resolve_type(text)).collect()))
    }

    fn parse_signature(&mut self) -> Result<[Types; 2]> {
        self.cursor.expect(b':').and_then(|()| self.parse_function_type())
    }

    /// Parses blocks up to the byte `close`, or to the end of the input if it is 0. `entry` is the first block, if it
    /// already exists.
    fn parse_blocks(&mut self, function: &mut Function, entry: Option<Block>, close: u8) -> Result<Vec<Block>> {
        let (mut labels, mut blocks) = (Labels::default(), Vec::new());
        let is_at_end = |cursor: &Cursor| cursor.is_done() || close != 0 && cursor.peek() == close;
        while !is_at_end(&self.cursor) {
            let existing = entry.filter(|_| blocks.is_empty());
            let block = match self.cursor.peek() {
                b'^' => self.parse_label(function, &mut labels, existing)?,
                _ if blocks.is_empty() => existing.unwrap_or_else(|| function.create_block()),
                _ => return Err(self.cursor.expected("a block's label, since the op before has ended its block")),
            };
            blocks.push(block);
            let mut has_ended = false;
            while !has_ended && !is_at_end(&self.cursor) && self.cursor.peek() != b'^' {
                has_ended = self.parse_op(function, block, &mut labels)?;
            }
            if !has_ended {
                let origin = OpMetadata { offset: self.cursor.position() as u32, ..OpMetadata::default() };
                function.add_op(InsertionPoint::End(block), opaque_ops().end.into(), &[], &[], origin);
            }
        }
        if close != 0 {
            self.cursor.expect(close)?;
        }
        labels.finish().map(|()| blocks)
    }

    fn parse_label(
        &mut self,
        function: &mut Function,
        labels: &mut Labels<'a>,
        existing: Option<Block>,
    ) -> Result<Block> {
        let block = labels.define(function, parse_name(&mut self.cursor, b'^')?, existing)?;
        let has_params = self.cursor.eat(b'(');
        while has_params && self.cursor.next_item(b')', function.params(block).is_empty())? {
            let name = parse_name(&mut self.cursor, b'%')?;
            let ty = self.cursor.expect(b':').and_then(|()| self.parse_type())?;
            self.add_block_argument(function, block, name, ty)?;
        }
        self.cursor.expect(b':').map(|()| block)
    }

    /// Adds a parameter to `block`, with the location that follows.
    fn add_block_argument(&mut self, function: &mut Function, block: Block, name: Name<'a>, ty: Type) -> Result<()> {
        let param = function.add_param(block, ty);
        let attachments =
            add_attachments(function, &[(Attachments::LOCATION, non_empty(parse_location(&mut self.cursor)?))]);
        function.set_param_attachments(param, attachments);
        self.scope.define(function, name, param)
    }

    /// Parses up to the name of an op.
    #[inline]
    fn parse_results(&mut self) -> Result<OpPrefix<'a>> {
        let (cursor, mut results) = (&mut self.cursor, SmallVec::new());
        let offset = cursor.position();
        if cursor.peek() == b'%' {
            while results.is_empty() || cursor.eat(b',') {
                results.push((
                    parse_name(cursor, b'%')?,
                    if cursor.eat(b':') { cursor.number("a number of results")? } else { 1 },
                ));
            }
            cursor.expect(b'=')?;
        }
        Ok(OpPrefix { offset, results, name: "", operands: SmallVec::new(), successors: Vec::new() })
    }

    /// Parses the name, the operands and the successors of an op in generic form.
    #[inline]
    fn parse_op_prefix(&mut self, start: &mut OpPrefix<'a>) -> Result<()> {
        let cursor = &mut self.cursor;
        start.name = if cursor.peek() == b'"' { cursor.string()? } else { return Err(cursor.expected("an op")) };
        cursor.expect(b'(')?;
        while cursor.next_item(b')', start.operands.is_empty())? {
            start.operands.push(parse_name(cursor, b'%')?);
        }
        let has_successors = cursor.eat(b'[');
        while has_successors && cursor.next_item(b']', start.successors.is_empty())? {
            start.successors.push(parse_name(cursor, b'^')?);
        }
        Ok(())
    }

    fn enter_regions(&mut self) -> OuterRegionState {
        OuterRegionState {
            min_use_depth: std::mem::replace(&mut self.scope.min_use_depth, u32::MAX),
            has_constants: std::mem::take(&mut self.has_constants),
        }
    }

    fn leave_regions(&mut self, outer: OuterRegionState, regions: &mut Regions) {
        regions.has_captures |= self.scope.min_use_depth <= self.scope.depth;
        regions.has_constants |= self.has_constants;
        (self.scope.min_use_depth, self.has_constants) =
            (self.scope.min_use_depth.min(outer.min_use_depth), outer.has_constants);
    }

    /// Parses `{ .. }`. `arguments` are the parameters of its entry block, if the op has named them before.
    fn parse_region(
        &mut self,
        function: &mut Function,
        arguments: &[(Name<'a>, Type)],
        regions: &mut Regions,
    ) -> Result<Vec<Block>> {
        self.cursor.descend().and_then(|()| self.cursor.expect(b'{'))?;
        let (outer, scope_mark, entry) =
            (self.enter_regions(), self.scope.enter(), (!arguments.is_empty()).then(|| function.create_block()));
        for (&(name, ty), entry) in arguments.iter().zip(entry.iter().cycle()) {
            let param = function.add_param(*entry, ty);
            self.scope.define(function, name, param)?;
        }
        let blocks = self.parse_blocks(function, entry, b'}')?;
        self.scope.leave(scope_mark);
        self.leave_regions(outer, regions);
        self.cursor.ascend();
        Ok(if blocks.is_empty() { Vec::from_iter(entry) } else { blocks })
    }

    fn parse_regions(&mut self, function: &mut Function) -> Result<Regions> {
        let mut regions = Regions::default();
        while self.cursor.next_item(b')', regions.blocks.is_empty())? {
            let blocks = self.parse_region(function, &[], &mut regions)?;
            regions.blocks.push(blocks);
        }
        Ok(regions)
    }

    /// Returns the rest of the line, without its location.
    fn peek_line(&self) -> Option<&'a str> {
        let rest = self.cursor.rest();
        let line = rest[..memchr::memchr(b'\n', &rest.as_bytes()[..rest.len().min(MAX_SUFFIX_BYTES)])?].trim_end();
        Some(if line.ends_with(')') { line.rsplit_once(" loc(").map_or(line, |(suffix, _)| suffix) } else { line })
    }

    fn parse_op_suffix(&mut self, function: &mut Function, name: &'a str) -> Result<(Arc<OpSuffix<'a>>, Regions)> {
        let (start, line) = (self.cursor.position(), self.peek_line());
        if let Some((line, cached)) = line.and_then(|line| Some((line, self.suffix_cache.get(&(name, line))?))) {
            self.cursor.advance(line.len());
            return Ok((cached.clone(), Regions::default()));
        }
        let properties = parse_optional_group(&mut self.cursor, b'<')?;
        let regions = if self.cursor.eat(b'(') { self.parse_regions(function)? } else { Regions::default() };
        let dictionaries = [properties, parse_optional_group(&mut self.cursor, b'{')?];
        let (types, spellings) = (self.parse_signature()?, self.spellings);
        let op = GenericOp { name, dictionaries, types: &types, regions: &regions.blocks };
        let recognized = self.with_parser(|parser, _| spellings.recognize_op(function, &op, parser).ok());
        let suffix = Arc::new(OpSuffix { dictionaries, types, recognized, is_custom: false });
        if let Some(line) = line.filter(|&line| regions.blocks.is_empty() && line == self.cursor.text_from(start)) {
            if self.suffix_cache.len() == MAX_CACHED_SUFFIXES {
                self.suffix_cache.clear();
            }
            self.suffix_cache.insert((name, line), suffix.clone());
        }
        Ok((suffix, regions))
    }

    /// Parses an op into `block`, and returns whether it terminates the block.
    fn parse_op(&mut self, function: &mut Function, block: Block, labels: &mut Labels<'a>) -> Result<bool> {
        let mut start = self.parse_results()?;
        if self.cursor.peek().is_ascii_alphabetic() {
            return self.parse_custom_op(function, block, labels, start);
        }
        self.parse_op_prefix(&mut start)?;
        let (suffix, regions) = self.parse_op_suffix(function, start.name)?;
        self.add_op(function, block, labels, &start, &suffix, &regions)
    }

    /// Parses the location of an op, and adds the op to `block`. Returns whether it terminates the block.
    #[inline]
    fn add_op(
        &mut self,
        function: &mut Function,
        block: Block,
        labels: &mut Labels<'a>,
        start: &OpPrefix<'a>,
        suffix: &OpSuffix<'a>,
        regions: &Regions,
    ) -> Result<bool> {
        let location = non_empty(parse_location(&mut self.cursor)?);
        let [operand_types, result_types] = &suffix.types;
        let named_count: u64 = start.results.iter().map(|&(_, count)| u64::from(count)).sum();
        if start.operands.len() != operand_types.len()
            || named_count != result_types.len() as u64 && !start.results.is_empty()
        {
            let message = format!(
                "this op has {} operand(s) and {named_count} result(s), but its type has {} and {}",
                start.operands.len(),
                operand_types.len(),
                result_types.len()
            );
            return Err(Diagnostic::at(Span::line_from(start.offset as u32), message));
        }
        // An op with a forward-referenced operand may be part of a use-def cycle, so it stays opaque.
        let (mut operands, mut is_recognizable) = (Values::new(), true);
        for (&name, &ty) in start.operands.iter().zip(operand_types) {
            let value = self.scope.get(function, name, ty)?;
            is_recognizable &= function.ty(value) == ty && function.def(value) != Def::Pending;
            operands.push(value);
        }
        is_recognizable |= suffix.is_custom;
        let is_plain = is_recognizable && regions.blocks.is_empty() && start.successors.is_empty();
        let is_return = is_plain && self.is_return(function, start.name, suffix);
        // A call is converted with its callee's signature, which only a module of functions has.
        let fits = |recognized: &&Recognized| match recognized {
            Recognized::Op { descriptor, argument_counts, .. } => {
                is_recognizable
                    && argument_counts.len() == start.successors.len()
                    && (descriptor.opcode != ops().call || self.return_name.is_some() || suffix.is_custom)
            }
            Recognized::Constant(_) => is_plain,
        };
        let mut argument_counts = &[][..];
        let (descriptor, attachments): (OpDescriptor, _) = match suffix.recognized.as_ref().filter(fits) {
            _ if is_return => (ops().ret.into(), add_attachments(function, &[(Attachments::LOCATION, location)])),
            Some(&Recognized::Constant(constant)) => {
                self.has_constants = true;
                return self.define(function, start, [constant.into()].into_iter()).map(|()| false);
            }
            Some(Recognized::Op { descriptor, is_in_attribute_dict: false, discardable, .. })
                if location.is_none() && is_plain && discardable.is_empty() =>
            {
                (*descriptor, Attachments::default())
            }
            Some(Recognized::Op { descriptor, is_in_attribute_dict, discardable, argument_counts: counts }) => {
                argument_counts = counts;
                let attachments = [
                    (ATTRIBUTES, is_in_attribute_dict.then_some("")),
                    (DISCARDABLE, non_empty(discardable)),
                    (OWNS_CONSTANTS, (regions.has_constants && !regions.has_captures).then_some("")),
                    (Attachments::LOCATION, location),
                ];
                (*descriptor, add_attachments(function, &attachments))
            }
            None => {
                let [properties, attributes] = suffix.dictionaries.map(non_empty);
                let attachments = [
                    (NAME, Some(start.name)),
                    (PROPERTIES, properties),
                    (ATTRIBUTES, attributes),
                    (CAPTURES_VALUES, (regions.has_captures && !regions.has_constants).then_some("")),
                    (Attachments::LOCATION, location),
                ];
                (opaque_ops().op.into(), add_attachments(function, &attachments))
            }
        };
        let (origin, end) = (OpMetadata { offset: start.offset as u32, attachments }, InsertionPoint::End(block));
        let (operands, mut arguments) = operands.split_at(operands.len() - argument_counts.iter().sum::<usize>());
        let (op, is_opaque) =
            (function.add_op(end, descriptor, operands, result_types, origin), descriptor.opcode.is(Traits::OPAQUE));
        if !regions.blocks.is_empty() || function.regions(op).len() > 0 {
            if is_opaque {
                function.set_regions(op, &regions.blocks)
            } else {
                self.spellings.adopt_regions(function, op, &regions.blocks)
            }
        }
        if !start.successors.is_empty() {
            let mut counts = argument_counts.iter();
            let create_edge = |&name: &Name<'a>| {
                (
                    labels.get(function, name),
                    arguments.split_off(..counts.next().copied().unwrap_or(0)).unwrap_or_default(),
                )
            };
            let successors: Vec<_> = start.successors.iter().map(create_edge).collect();
            let origin = OpMetadata { attachments: Attachments::default(), ..origin };
            let terminator =
                if is_opaque { function.add_op(end, opaque_ops().end.into(), &[], &[], origin) } else { op };
            function.set_successors(terminator, &successors);
        }
        self.define(function, start, function.results(op))
            .map(|()| descriptor.opcode.is(Traits::TERMINATOR) || !start.successors.is_empty())
    }

    /// Whether the op returns from the function. The first return determines the function's result types.
    fn is_return(&mut self, function: &mut Function, name: &str, suffix: &OpSuffix) -> bool {
        let is_function_return = self.return_name == Some(name) && self.scope.depth == 0;
        if !is_function_return || suffix.dictionaries != [""; 2] || !suffix.types[1].is_empty() {
            return false;
        }
        if !std::mem::replace(&mut self.has_returned, true) {
            function.results = suffix.types[0].clone();
        }
        function.results == suffix.types[0]
    }

    #[inline]
    fn define(
        &mut self,
        function: &mut Function,
        start: &OpPrefix<'a>,
        values: impl Iterator<Item = Value>,
    ) -> Result<()> {
        let expand_group =
            |&(name, count): &(Name<'a>, u32)| (0..count).map(move |index| Name { key: (name.key.0, index), ..name });
        start
            .results
            .iter()
            .flat_map(expand_group)
            .zip(values)
            .try_for_each(|(name, value)| self.scope.define(function, name, value))
    }
}
