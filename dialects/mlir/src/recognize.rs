//! Matching an op in MLIR's generic form against the declarations.

use lanefold_builtin::ops;
use lanefold_ir::text::commas;
use lanefold_ir::{
    Block, Const, Cursor, Function, InsertionPoint, Op, OpDef, OpDescriptor, OpMetadata, OpTyper, Opcode, RegionTypes,
    Syntax, Traits, Type, Types, Typing,
};

use crate::attribute::{Aliases, AttributeParser};
use crate::dialect::{ATTRIBUTES, CASE_SEGMENT_SIZES, NAME, PROPERTIES, opaque_ops};
use crate::spelling::{Entry, Properties, Spelling, Spellings};
use crate::syntax::parse_dictionary;

/// What a declaration makes of an op.
pub enum Recognized {
    Op {
        descriptor: OpDescriptor,
        /// Whether its properties were in the attribute dictionary instead.
        is_in_attribute_dict: bool,
        /// The entries of its attribute dictionary that the declaration lacks.
        discardable: String,
        /// The number of the last operands that it passes to each successor.
        argument_counts: Vec<usize>,
    },
    Constant(Const),
}

/// The parts of an op in generic form.
pub struct GenericOp<'a> {
    pub name: &'a str,
    /// Its properties and its attribute dictionary.
    pub dictionaries: [&'a str; 2],
    pub types: &'a [Types; 2],
    pub regions: &'a [Vec<Block>],
}

/// Returns the entries of `text`, which is the attribute dictionary if `is_attribute`.
pub fn parse_entries(text: &str, is_attribute: bool) -> Result<Vec<Entry<'_>>, String> {
    let entries =
        parse_dictionary(&mut Cursor::over(text, Syntax::Mlir)).map_err(|error| error.message().to_owned())?;
    Ok(entries.into_iter().map(|(key, value)| (key, value, is_attribute)).collect())
}

fn parse_sizes(text: &str) -> Option<Vec<usize>> {
    let numbers = text.strip_suffix('>')?.split_once(':').map_or("", |parts| parts.1);
    numbers.split_terminator(',').map(|size| size.trim().parse().ok()).collect()
}

/// Returns the number of arguments for each successor of a terminator of `def`, which has `operand_count` operands in all.
/// `sizes` has the texts of its segment sizes, and of those of its cases.
fn count_successor_arguments(def: &OpDef, sizes: [Option<&str>; 2], operand_count: usize) -> Option<Vec<usize>> {
    let group_count = def.list_operand_groups().len();
    let counts: Vec<usize> = match (def.successors, sizes) {
        (None, [sizes, cases]) => [&[*parse_sizes(sizes?)?.get(group_count)?], &parse_sizes(cases?)?[..]].concat(),
        (_, [Some(sizes), _]) => parse_sizes(sizes)?.get(group_count..)?.into(),
        (Some(1), _) if def.signature.more_operands.is_none() => vec![operand_count.checked_sub(group_count)?],
        (Some(count), _) => vec![0; count],
    };
    let total = counts.iter().try_fold(0usize, |total, &count| total.checked_add(count))?;
    (def.successors.is_none_or(|count| count == counts.len()) && total <= operand_count).then_some(counts)
}

impl Spellings<'_> {
    /// Returns the last op of `block` if it is the MLIR op `name`, with nothing but operands.
    pub(crate) fn find_yield(&self, function: &Function, block: Block, name: &str) -> Option<Op> {
        let terminator = function.terminator(block).filter(|&op| function.successors(op).len() == 0)?;
        let op = if function.opcode(terminator) == opaque_ops().end {
            function.previous_op(terminator)?
        } else {
            terminator
        };
        let get_attachment = |key| function.get_attachment(function.origin(op).attachments, key);
        let is_plain = [PROPERTIES, ATTRIBUTES].into_iter().all(|key| get_attachment(key).is_none())
            && function.descriptor(op) == function.opcode(op).into()
            && function.results(op).len() + function.regions(op).len() == 0;
        (is_plain
            && self.of(function.opcode(op)).map(|spelling| &spelling.name[..]).or(get_attachment(NAME)) == Some(name))
        .then_some(op)
    }

    /// Returns the types at the boundaries of `regions`. If `has_implicit_yield`, a block needs no terminator.
    pub(crate) fn collect_region_types(
        &self,
        function: &Function,
        (def, spelling): (&OpDef, &Spelling),
        regions: &[Vec<Block>],
        has_implicit_yield: bool,
    ) -> Result<Vec<RegionTypes>, String> {
        if regions.len() != def.regions && !(def.has_region_list() && regions.len() + 1 >= def.regions) {
            return Err(format!(
                "`{}` has {} region(s), not {}",
                spelling.name,
                spelling.terminators.len(),
                regions.len()
            ));
        }
        let collect_types = |(index, blocks): (usize, &Vec<Block>)| {
            let name = &spelling.get_terminator(index).name;
            let params = blocks.first().map_or(&[][..], |&entry| function.params(entry));
            let mut types = RegionTypes { parameters: function.types(params.iter().copied()), yields: Vec::new() };
            types.yields.extend(blocks.is_empty().then(Types::new));
            for &block in blocks {
                let is_open = |op: Op| function.opcode(op) == opaque_ops().end && function.successors(op).len() == 0;
                match self.find_yield(function, block, name) {
                    Some(op) => types.yields.push(function.types(function.operands(op))),
                    None if !function.terminator(block).is_some_and(is_open) => {}
                    None if has_implicit_yield || name.is_empty() => types.yields.push(Types::new()),
                    None => {
                        return Err(format!(
                            "`{}` needs each block of its region to end in `{name}` or in a branch",
                            spelling.name
                        ));
                    }
                }
            }
            Ok(types)
        };
        regions.iter().enumerate().map(collect_types).collect()
    }

    /// Moves `regions` into the declared op `op`, with `cf.yield` for their terminators.
    pub(crate) fn adopt_regions(&self, function: &mut Function, op: Op, regions: &[Vec<Block>]) {
        let Some(spelling) = self.of(function.opcode(op)) else { return };
        if function.opcode(op).def().has_region_list() {
            function.set_regions(op, &vec![Vec::new(); regions.len()]);
        }
        for (index, (region, blocks)) in function.regions(op).zip(regions).enumerate() {
            let name = &spelling.get_terminator(index).name;
            let placeholder = blocks.is_empty().then(|| function.create_block());
            for &block in blocks.iter().chain(&placeholder) {
                function.append_block(block, region);
                let (exit, terminator) = (self.find_yield(function, block, name), function.terminator(block));
                let end = terminator
                    .filter(|&end| function.opcode(end) == opaque_ops().end && function.successors(end).len() == 0);
                if exit.or(end).is_some() || terminator.is_none() {
                    let operands = exit.map(|exit| function.collect_operands(exit)).unwrap_or_default();
                    let origin = exit
                        .map_or(OpMetadata { offset: function.origin(op).offset, ..OpMetadata::default() }, |exit| {
                            function.bare_origin(exit)
                        });
                    exit.into_iter().chain(end).for_each(|old| function.erase(old));
                    function.add_op(InsertionPoint::End(block), ops().region_end.into(), &operands, &[], origin);
                }
            }
        }
    }

    fn match_declaration(
        &self,
        function: &Function,
        op: &GenericOp,
        (opcode, spelling): (Opcode, &Spelling),
        parser: AttributeParser,
    ) -> Result<Recognized, String> {
        let (def, [operands, results]) = (opcode.def(), op.types);
        let mut entries =
            [parse_entries(op.dictionaries[0], false)?, parse_entries(op.dictionaries[1], true)?].concat();
        let has_successors = !def.successor_names.is_empty();
        let sizes = [OpDef::SEGMENT_SIZES, CASE_SEGMENT_SIZES]
            .map(|key| entries.extract_if(.., |entry| has_successors && entry.0 == key).next().map(|entry| entry.1));
        let argument_counts =
            if has_successors { count_successor_arguments(def, sizes, operands.len()) } else { Some(Vec::new()) };
        let argument_counts = argument_counts
            .ok_or_else(|| format!("`{opcode}` has other operand groups and successors than this op"))?;
        let mut properties = Properties::new(def);
        spelling.read(def, &entries, results.first().copied(), parser, &mut properties)?;
        if let Some(sizes @ None) = properties.attrs.last_mut() {
            *sizes = def.infer_segment_sizes(operands.len());
        }
        if let Some(key) = spelling.find_missing_key(&entries) {
            return Err(format!("`{opcode}` needs its `{key}`"));
        }
        let (descriptor, regions) = (
            properties.create_descriptor(opcode)?,
            self.collect_region_types(function, (def, spelling), op.regions, false)?,
        );
        let operands: &[Type] = &operands[..operands.len() - argument_counts.iter().sum::<usize>()];
        self.typer.check_op(Typing { descriptor, operands, results }, &regions)?;
        let (is_in_attribute_dict, discardable) = (properties.is_in_attribute_dict, commas(&properties.discardable));
        Ok(properties.constant.map_or(
            Recognized::Op { descriptor, is_in_attribute_dict, discardable, argument_counts },
            Recognized::Constant,
        ))
    }

    /// Returns the first declaration that `op` fits, or else why it fits none of those with its name.
    pub(crate) fn recognize_op(
        &self,
        function: &Function,
        op: &GenericOp,
        parser: AttributeParser,
    ) -> Result<Recognized, Vec<String>> {
        let mut reasons = Vec::new();
        self.find(op.name)
            .find_map(|entry| {
                self.match_declaration(function, op, entry, parser).map_err(|reason| reasons.push(reason)).ok()
            })
            .ok_or(reasons)
    }
}

/// For an opaque op that was read from the module `text`: its name, and why it fits no declaration of that name.
pub fn explain_mismatch(typer: &dyn OpTyper, text: &str, function: &Function, op: Op) -> Option<(String, Vec<String>)> {
    let (spellings, aliases) = (Spellings::new(typer), Aliases::new(text));
    let get_attachment = |key| function.get_attachment(function.origin(op).attachments, key);
    let generic_op = GenericOp {
        name: get_attachment(NAME).filter(|_| function.opcode(op).is(Traits::FOREIGN))?,
        dictionaries: [PROPERTIES, ATTRIBUTES].map(|key| get_attachment(key).unwrap_or("")),
        types: &[function.types(function.operands(op)), function.types(function.results(op))],
        regions: &Vec::from_iter(function.regions(op).map(|region| function.blocks(region).collect())),
    };
    let reasons = spellings.recognize_op(
        function,
        &generic_op,
        AttributeParser { registry: spellings.registry, aliases: &aliases, depth: 0 },
    );
    let other_reason =
        || vec!["its successors differ from the declared ones, or it uses a value before its definition".into()];
    Some((generic_op.name.into(), reasons.err().unwrap_or_else(other_reason)))
}
