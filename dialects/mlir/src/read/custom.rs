//! Parsing an op in custom form, by its `syntax` clause.

use lanefold_ir::text::commas;
use lanefold_ir::{
    Arity, AttrKind, Block, Cursor, Diagnostic, Flags, Function, OpDescriptor, Opcode, OperandGroup, Result, Span,
    Type, Types, Typing, closest,
};
use smallvec::SmallVec;

use super::{OpPrefix, OpSuffix, Reader, Regions};
use crate::constant;
use crate::dialect::RETURN;
use crate::format::{Element, Format, Subject, eat_literal};
use crate::recognize::{Recognized, parse_entries};
use crate::scope::{Labels, Name, parse_name};
use crate::spelling::{Properties, Spelling};
use crate::syntax::{parse_optional_group, parse_type_text, skip_aliased};

/// What has been parsed of one op.
pub(super) struct CustomOp<'a> {
    opcode: Opcode,
    pub spelling: &'a Spelling,
    span: Span,
    groups: Vec<OperandGroup>,
    /// The operands of each group, with their types if the text has stated them.
    pub operands: SmallVec<SmallVec<(Name<'a>, Option<Type>), 2>, 3>,
    results: Option<Types>,
    pub properties: Properties,
    pub regions: Regions,
    /// The names of the entry arguments of each region.
    pub arguments: Vec<Vec<Name<'a>>>,
    pub successors: Vec<Option<Successor<'a>>>,
}

#[derive(Clone)]
pub(super) struct Successor<'a> {
    label: Name<'a>,
    arguments: Vec<(Name<'a>, Type)>,
}

impl<'a> CustomOp<'a> {
    fn new((opcode, spelling): (Opcode, &'a Spelling), span: Span) -> Self {
        let (def, groups) = (opcode.def(), opcode.def().list_operand_groups());
        let fixed_region_count = def.regions - usize::from(def.has_region_list());
        CustomOp {
            opcode,
            spelling,
            span,
            operands: groups.iter().map(|_| SmallVec::new()).collect(),
            groups,
            results: None,
            properties: Properties::new(def),
            regions: Regions { blocks: vec![Vec::new(); fixed_region_count], ..Regions::default() },
            arguments: vec![Vec::new(); def.regions],
            successors: vec![None; def.successors.unwrap_or(0)],
        }
    }

    pub fn get_attribute_kind(&self, index: usize) -> AttrKind {
        self.opcode.def().attrs[index].kind
    }

    pub fn report(&self, reason: impl Into<String>) -> Diagnostic {
        Diagnostic::at(self.span, reason)
    }

    /// The number of types that `subject` has, if it is known before they are parsed.
    fn count_types(&self, subject: Subject) -> Option<usize> {
        let signature = &self.opcode.def().signature;
        match subject {
            Subject::Group(index) if self.groups[index].arity == Arity::One => Some(1),
            Subject::Group(index) => Some(self.operands[index].len()),
            Subject::Operands => Some(self.operands.iter().map(SmallVec::len).sum()),
            Subject::Result => Some(1),
            Subject::Results => signature.more_results.is_none().then_some(signature.results.len()),
        }
    }

    fn set_types(&mut self, subject: Subject, types: Types) -> Result<()> {
        let groups = match subject {
            Subject::Results | Subject::Result => {
                let count =
                    if subject == Subject::Result { self.opcode.def().signature.results.len() } else { types.len() };
                self.results = Some(types.into_iter().cycle().take(count).collect());
                return Ok(());
            }
            Subject::Group(index) => index..index + 1,
            Subject::Operands => 0..self.groups.len(),
        };
        let operand_count = self.operands[groups.clone()].iter().flatten().count();
        if operand_count != types.len() {
            return Err(
                self.report(format!("this op has {operand_count} operand(s) before {} type(s) for them", types.len()))
            );
        }
        self.operands[groups].iter_mut().flatten().zip(types).for_each(|(operand, ty)| operand.1 = Some(ty));
        Ok(())
    }

    fn create_descriptor(&self) -> Result<OpDescriptor> {
        let descriptor = self.properties.create_descriptor(self.opcode).map_err(|reason| self.report(reason))?;
        Ok(descriptor.with_segment_sizes(self.operands.iter().map(SmallVec::len)))
    }
}

/// Whether an operand is next, rather than the results of the next op.
fn is_at_operand(cursor: &Cursor) -> bool {
    if cursor.peek() != b'%' || !cursor.leading_trivia().contains('\n') {
        return cursor.peek() == b'%';
    }
    let mut lookahead = *cursor;
    while parse_name(&mut lookahead, b'%').is_ok()
        && (!lookahead.eat(b':') || lookahead.number::<u32>("").is_ok())
        && lookahead.eat(b',')
    {}
    lookahead.peek() != b'='
}

/// Consumes up to `limit` operands with commas between them.
pub(super) fn parse_operands<'a>(cursor: &mut Cursor<'a>, limit: usize) -> Result<SmallVec<Name<'a>, 4>> {
    let (mut names, mut lookahead) = (SmallVec::new(), *cursor);
    while names.len() < limit
        && if names.is_empty() { is_at_operand(cursor) } else { lookahead.eat(b',') && lookahead.peek() == b'%' }
    {
        names.push(parse_name(&mut lookahead, b'%')?);
        *cursor = lookahead;
    }
    Ok(names)
}

impl<'a> Reader<'a> {
    /// Parses `count` types, or else one or more, with commas between them.
    fn parse_types(&mut self, count: Option<usize>) -> Result<Types> {
        let mut types = Types::new();
        while count.map_or(types.is_empty() || self.cursor.peek() == b',', |count| types.len() < count) {
            (!types.is_empty()).then(|| self.cursor.expect(b',')).transpose()?;
            types.push(self.parse_type()?);
        }
        Ok(types)
    }

    /// Parses `%a, %b : T, U`, or nothing.
    fn parse_typed_operands(&mut self) -> Result<Vec<(Name<'a>, Type)>> {
        let names = parse_operands(&mut self.cursor, usize::MAX)?;
        (!names.is_empty()).then(|| self.cursor.expect(b':')).transpose()?;
        let types = self.parse_types(Some(names.len()))?;
        Ok(names.into_iter().zip(types).collect())
    }

    pub(super) fn parse_successor(&mut self) -> Result<Successor<'a>> {
        let (label, has_arguments) = (parse_name(&mut self.cursor, b'^')?, self.cursor.eat(b'('));
        let arguments = if has_arguments { self.parse_typed_operands()? } else { Vec::new() };
        has_arguments.then(|| self.cursor.expect(b')')).transpose()?;
        Ok(Successor { label, arguments })
    }

    pub(super) fn resolve_operand_types(&mut self, function: &mut Function, op: &CustomOp<'a>) -> Result<Types> {
        let resolve = |&(name, ty): &(Name<'a>, Option<Type>)| {
            ty.map_or_else(|| self.scope.get_defined(function, name).map(|value| function.ty(value)), Ok)
        };
        op.operands.iter().flatten().map(resolve).collect()
    }

    /// Parses the region `index`, or one more of that list.
    pub(super) fn parse_declared_region(
        &mut self,
        function: &mut Function,
        op: &mut CustomOp<'a>,
        index: usize,
    ) -> Result<()> {
        let (names, mut types) = (std::mem::take(&mut op.arguments[index]), Types::new());
        if !names.is_empty() {
            let (descriptor, operands) = (op.create_descriptor()?, self.resolve_operand_types(function, op)?);
            let inferred =
                self.spellings.typer.infer_region_parameters(descriptor, &operands, op.results.as_deref(), index);
            types = inferred.map_err(|reason| op.report(reason))?;
        }
        if names.len() != types.len() {
            return Err(op.report(format!("this names {} argument(s) of a region that takes {types:?}", names.len())));
        }
        let blocks = self.parse_region(function, &Vec::from_iter(names.into_iter().zip(types)), &mut op.regions)?;
        match op.opcode.def().region_defs[index].is_variadic {
            true => op.regions.blocks.push(blocks),
            false => op.regions.blocks[index] = blocks,
        }
        Ok(())
    }

    fn parse_attribute_dictionary(&mut self, op: &mut CustomOp<'a>, has_keyword: bool) -> Result<()> {
        if has_keyword && !self.cursor.eat_word("attributes") || self.cursor.peek() != b'{' {
            return Ok(());
        }
        if op.spelling.format.as_ref().is_some_and(|format| format.is_dictionary_ambiguous) {
            let mut lookahead = self.cursor;
            let key =
                if lookahead.eat(b'{') && lookahead.peek() == b'"' { lookahead.string()? } else { lookahead.word() };
            if key.is_empty() || lookahead.peek() != b'=' && !op.spelling.has_key(key) {
                return Ok(());
            }
        }
        let (start, text) = (self.cursor, parse_optional_group(&mut self.cursor, b'{')?);
        let read = parse_entries(text, true).and_then(|entries| {
            self.with_parser(|parser, _| op.spelling.read(op.opcode.def(), &entries, None, parser, &mut op.properties))
        });
        read.map_err(|reason| start.error(reason))
    }

    fn parse_constant(&mut self, op: &mut CustomOp<'a>) -> Result<()> {
        let (start, mut lookahead) = (self.cursor, self.cursor);
        skip_aliased(&mut self.cursor)?;
        while lookahead.position() < self.cursor.position() && !lookahead.eat(b':') {
            crate::syntax::skip_element(&mut lookahead)?;
        }
        let has_type = lookahead.position() < self.cursor.position();
        let ty = if has_type { self.resolve_type(parse_type_text(&mut lookahead)?) } else { Type::bool() };
        let constant = constant::read(self.cursor.text_from(start.position()), ty, self.spellings.registry);
        (op.properties.constant, op.results) =
            (Some(constant.ok_or_else(|| start.expected(&format!("a constant of type `{ty}`")))?), Some([ty].into()));
        Ok(())
    }

    fn parse_element(&mut self, function: &mut Function, op: &mut CustomOp<'a>, element: &Element) -> Result<()> {
        let untyped =
            |names: SmallVec<Name<'a>, 4>| names.into_iter().map(|name| (name, None)).collect::<SmallVec<_, 2>>();
        match *element {
            Element::Literal(ref text) if eat_literal(&mut self.cursor, text) => {}
            Element::Literal(ref text) => return Err(self.cursor.expected(&format!("`{text}`"))),
            Element::Operands(Subject::Group(index)) => {
                op.operands[index] = untyped(match op.groups[index].arity {
                    Arity::One => [parse_name(&mut self.cursor, b'%')?].into(),
                    Arity::Optional => parse_operands(&mut self.cursor, 1)?,
                    Arity::Variadic => parse_operands(&mut self.cursor, usize::MAX)?,
                })
            }
            Element::Operands(_) => {
                let mut names = untyped(parse_operands(&mut self.cursor, usize::MAX)?).into_iter();
                op.opcode
                    .def()
                    .signature
                    .check_arity(names.len())
                    .map_err(|reason| op.report(format!("`{}` {reason}", op.opcode)))?;
                for (operands, group) in op.operands.iter_mut().zip(&op.groups) {
                    operands.extend(names.by_ref().take(if group.arity == Arity::One { 1 } else { usize::MAX }));
                }
            }
            Element::Attribute(index) => {
                let kind = op.opcode.def().attrs[index].kind;
                op.properties.attrs[index] =
                    Some(self.with_parser(|parser, cursor| parser.parse_attribute(cursor, kind))?);
            }
            Element::Flags => {
                let mut has_next = !self.cursor.eat_word("none");
                while has_next {
                    op.properties.flags |=
                        Flags::from_word(self.cursor.peek_word()).ok_or_else(|| self.cursor.expected("a flag"))?;
                    has_next = !self.cursor.word().is_empty() && self.cursor.eat(b',');
                }
            }
            Element::Constant => self.parse_constant(op)?,
            Element::Region(index) if op.opcode.def().region_defs[index].is_variadic => {
                let mut has_next = self.cursor.peek() == b'{';
                while has_next {
                    has_next = self.parse_declared_region(function, op, index).map(|()| self.cursor.eat(b','))?;
                }
            }
            Element::Region(index) => self.parse_declared_region(function, op, index)?,
            Element::Successor(index) => {
                *op.successors
                    .get_mut(index)
                    .ok_or_else(|| self.cursor.error("a list of successors needs `destinations`"))? =
                    Some(self.parse_successor()?)
            }
            Element::Directive(directive) => self.parse_directive(function, op, directive)?,
            Element::ResultList => op.results = Some(self.parse_result_types()?),
            Element::Types(subject) => {
                let is_empty = self.cursor.peek() == b')';
                let types = if is_empty { Types::new() } else { self.parse_types(op.count_types(subject))? };
                op.set_types(subject, types)?
            }
            Element::SharedType if self.cursor.peek() != b'(' => {
                let ty = self.parse_types(Some(1))?[0];
                for subject in [Subject::Operands, Subject::Results] {
                    op.set_types(subject, std::iter::repeat_n(ty, op.count_types(subject).unwrap_or(1)).collect())?;
                }
            }
            Element::SharedType => {
                self.parse_element(function, op, &Element::FunctionalType([Subject::Operands, Subject::Results]))?
            }
            Element::FunctionalType(subjects) => {
                let types = self.parse_function_type()?;
                subjects.into_iter().zip(types).try_for_each(|(subject, types)| op.set_types(subject, types))?
            }
            Element::AttributeDictionary { has_keyword } => self.parse_attribute_dictionary(op, has_keyword)?,
            Element::Argument(region) => op.arguments[region].push(parse_name(&mut self.cursor, b'%')?),
            Element::Assignments { region, group } => {
                while self.cursor.peek() == b'%' && op.operands[group].is_empty()
                    || !op.operands[group].is_empty() && self.cursor.eat(b',')
                {
                    op.arguments[region].push(parse_name(&mut self.cursor, b'%')?);
                    op.operands[group]
                        .push((self.cursor.expect(b'=').and_then(|()| parse_name(&mut self.cursor, b'%'))?, None));
                }
            }
            Element::Optional(ref elements, anchor) => {
                let is_present = match &elements[0] {
                    Element::Literal(text) => eat_literal(&mut { self.cursor }, text),
                    Element::Region(_) => self.cursor.peek() == b'{',
                    &Element::Attribute(index) => match op.get_attribute_kind(index) {
                        AttrKind::Word(words) => words.contains(&self.cursor.peek_word()),
                        _ => self.cursor.peek() == b'"',
                    },
                    _ => is_at_operand(&self.cursor),
                };
                if is_present {
                    elements.iter().try_for_each(|element| self.parse_element(function, op, element))?;
                } else if matches!(elements[anchor], Element::Types(Subject::Results) | Element::ResultList) {
                    op.results = Some(Types::new());
                }
            }
        }
        Ok(())
    }

    fn report_unknown_op(&self, at_name: Cursor, name: &str) -> Diagnostic {
        let error = at_name.error(format!("`{name}` is in MLIR's custom form, and no `syntax` clause declares that"));
        if let Some(hint) = self.spellings.registry.find_dialect_hint(name) {
            return at_name.error(format!("MLIR's `{name}` is not supported")).with_help(hint);
        }
        error.with_help(match closest(name, self.spellings.list_custom_names()) {
            Some(known) => format!("did you mean `{known}`?"),
            None => {
                "declare it with a `syntax` clause, or convert the file with `mlir-opt --mlir-print-op-generic`".into()
            }
        })
    }

    /// Parses what follows the name of an op that returns from a function or leaves a region.
    fn parse_exit(&mut self, function: &Function, start: &mut OpPrefix<'a>, at_name: Cursor) -> Result<OpSuffix<'a>> {
        let has_condition =
            self.spellings.find_exit(start.name).ok_or_else(|| self.report_unknown_op(at_name, start.name))?;
        let mut operands = Vec::new();
        if has_condition {
            operands.push((self.cursor.expect(b'(').and_then(|()| parse_name(&mut self.cursor, b'%'))?, Type::bool()));
            self.cursor.expect(b')')?;
        }
        let types: Types;
        (start.operands, types) = operands.into_iter().chain(self.parse_typed_operands()?).unzip();
        let is_return = self.return_name == Some(start.name) && self.scope.depth == 0;
        if is_return && self.has_returned && types != function.results {
            return Err(
                at_name.error(format!("this returns {types:?}, but the function returns {:?}", function.results))
            );
        }
        Ok(OpSuffix { dictionaries: [""; 2], types: [types, Types::new()], recognized: None, is_custom: true })
    }

    /// Parses and checks what follows the name of `op`. Returns its descriptor, and the types of its operands and results.
    fn parse_elements(
        &mut self,
        function: &mut Function,
        op: &mut CustomOp<'a>,
        format: &Format,
    ) -> Result<(OpDescriptor, [Types; 2])> {
        format.elements.iter().try_for_each(|element| self.parse_element(function, op, element))?;
        let (descriptor, operands) = (op.create_descriptor()?, self.resolve_operand_types(function, op)?);
        let (spellings, def) = (self.spellings, op.opcode.def());
        let key = (descriptor, operands, op.results.take());
        if let Some(results) = self.valid_typings.get(&key) {
            return Ok((descriptor, [key.1, results.clone()]));
        }
        let (operands, results) = (key.1.clone(), key.2.clone());
        let results = results.map_or_else(|| spellings.typer.infer_results(descriptor, &operands), Ok);
        let results = results.map_err(|reason| op.report(reason))?;
        let regions = spellings.collect_region_types(function, (def, op.spelling), &op.regions.blocks, true);
        let typing = Typing { descriptor, operands: &operands, results: &results };
        regions.and_then(|regions| spellings.typer.check_op(typing, &regions)).map_err(|reason| op.report(reason))?;
        self.valid_typings.extend((def.regions == 0).then(|| (key, results.clone())));
        Ok((descriptor, [operands, results]))
    }

    /// Parses an op in custom form from its name on, and adds it to `block`. Returns whether it terminates the block.
    pub(super) fn parse_custom_op(
        &mut self,
        function: &mut Function,
        block: Block,
        labels: &mut Labels<'a>,
        mut start: OpPrefix<'a>,
    ) -> Result<bool> {
        let (at_name, spellings) = (self.cursor, self.spellings);
        start.name = match self.cursor.word() {
            "return" => RETURN,
            name => spellings.qualify_name(name),
        };
        let (after_name, mut furthest_error) = (self.cursor, None::<Diagnostic>);
        // Several declarations may share a name, each for one form of the op.
        for declaration @ (_, spelling) in spellings.find(start.name) {
            let Some(format) = &spelling.format else { continue };
            let (mut op, block_bound) =
                (CustomOp::new(declaration, after_name.span_from(at_name.position())), function.block_bound());
            self.cursor = after_name;
            let (descriptor, [mut operands, results]) = match self.parse_elements(function, &mut op, format) {
                Ok(parsed) => parsed,
                Err(error) if function.block_bound() != block_bound => return Err(error),
                Err(error) => {
                    let errors = [error].into_iter().chain(furthest_error);
                    furthest_error = errors.max_by_key(|error| error.span().map(|span| span.start));
                    continue;
                }
            };
            start.operands = op.operands.iter().flatten().map(|operand| operand.0).collect();
            let mut argument_counts = Vec::new();
            for Successor { label, arguments } in op.successors.iter().flatten() {
                start.successors.push(*label);
                start.operands.extend(arguments.iter().map(|argument| argument.0));
                operands.extend(arguments.iter().map(|argument| argument.1));
                argument_counts.push(arguments.len());
            }
            let discardable = commas(&op.properties.discardable);
            let recognized = Recognized::Op { descriptor, is_in_attribute_dict: false, discardable, argument_counts };
            let recognized = Some(op.properties.constant.map_or(recognized, Recognized::Constant));
            let suffix = OpSuffix { dictionaries: [""; 2], types: [operands, results], recognized, is_custom: true };
            return self.add_op(function, block, labels, &start, &suffix, &op.regions);
        }
        let suffix = furthest_error.map_or_else(|| self.parse_exit(function, &mut start, at_name), Err)?;
        self.add_op(function, block, labels, &start, &suffix, &Regions::default())
    }
}
