//! A function's storage, and the queries on it.

mod attachments;
mod copy;
mod edit;
mod nesting;
mod revision;
mod symbols;
mod template;

use std::iter::successors;
use std::num::NonZeroU32;
use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use hashbrown::HashMap;
use smallvec::SmallVec;

pub use attachments::{Attachments, Text};
pub use edit::InsertionPoint;
pub use revision::Revision;
pub use symbols::{SymbolKind, scan_symbol_references};
pub use template::Template;

use crate::{Attr, Attrs, Const, Effect, Flags, KnownBits, Opcode, OperandKind, Span, Symbol, Traits, Type, Types};

macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis $id:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        $visibility struct $id(u32);
        entity_impl!($id);
    )*};
}

ids! {
    /// An op in a function.
    pub Op;
    /// A list of ops that ends in a terminator, with parameters.
    pub Block;
    /// A list of blocks: a function's body, or one that an op holds.
    pub Region;
    /// An op's result, a block's parameter or a constant.
    pub Value;
    Use;
}

/// A short list of values.
pub type Values = SmallVec<Value, 6>;

const CONSTANT: u32 = 1 << 31;

impl From<Const> for Value {
    #[inline]
    fn from(constant: Const) -> Value {
        Value(constant.0.get() | CONSTANT)
    }
}

impl Value {
    /// The constant, if this is one.
    #[inline]
    pub fn as_const(self) -> Option<Const> {
        NonZeroU32::new(self.0.checked_sub(CONSTANT)?).map(Const)
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Def {
    /// It is a result of this op.
    Result(Op),
    /// It is a parameter of this block.
    Param(Block),
    /// It is this constant.
    Const(Const),
    /// A reader has seen a use of it, but not yet its definition.
    Pending,
}

/// An op's opcode, flags and attributes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct OpDescriptor {
    /// The kind of op.
    pub opcode: Opcode,
    /// Its flags.
    pub flags: Flags,
    /// Its attribute values.
    pub attrs: Attrs,
}

impl From<Opcode> for OpDescriptor {
    fn from(opcode: Opcode) -> OpDescriptor {
        OpDescriptor { opcode, flags: Flags::empty(), attrs: Attrs::default() }
    }
}

impl OpDescriptor {
    /// The op with these attribute values and no flags.
    pub fn new(opcode: Opcode, attrs: &[Attr]) -> OpDescriptor {
        OpDescriptor { attrs: Attrs::new(attrs), ..opcode.into() }
    }

    /// The value of the attribute `name`.
    pub fn attr(self, name: &str) -> Option<&'static Attr> {
        self.attrs.values().get(self.opcode.def().attr_index(name)?)
    }
}

/// What an op carries that has no bearing on its meaning.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct OpMetadata {
    /// The offset in the source text of the op that this one stems from.
    pub offset: u32,
    /// Metadata, and what a reader keeps for its writer.
    pub attachments: Attachments,
}

/// A run of consecutive entries in one of a function's tables.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
struct Run {
    start: u32,
    len: u32,
}

impl Run {
    #[inline]
    fn new(start: usize, len: usize) -> Run {
        Run { start: start as u32, len: len as u32 }
    }

    #[inline]
    fn ids(self) -> Range<u32> {
        self.start..self.start + self.len
    }

    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

#[derive(Clone, Debug)]
struct OpData {
    descriptor: OpDescriptor,
    origin: OpMetadata,
    operands: Run,
    results: Run,
    /// Its successors if it is a terminator, and otherwise its regions.
    children: Run,
    is_terminator: bool,
    is_weak: bool,
    block: PackedOption<Block>,
    previous: PackedOption<Op>,
    next: PackedOption<Op>,
}

#[derive(Clone, Debug)]
struct ValueData {
    ty: Type,
    def: Def,
    first_use: PackedOption<Use>,
    name: Text,
}

#[derive(Clone, Debug)]
struct UseData {
    value: Value,
    user: Op,
    previous: PackedOption<Use>,
    next: PackedOption<Use>,
}

#[derive(Clone, Debug)]
struct BlockData {
    params: SmallVec<Value, 4>,
    first: PackedOption<Op>,
    last: PackedOption<Op>,
    region: PackedOption<Region>,
    previous: PackedOption<Block>,
    next: PackedOption<Block>,
    name: Text,
}

#[derive(Clone, Debug, Default)]
struct RegionData {
    first: PackedOption<Block>,
    last: PackedOption<Block>,
    owner: PackedOption<Op>,
}

/// A function: its signature and its body. Its parameters are those of its entry block.
#[derive(Clone, Debug)]
pub struct Function {
    /// The name, as it follows `@`.
    pub name: String,
    /// The types that it returns.
    pub results: Types,
    /// Where it was read, and its notes.
    pub origin: OpMetadata,
    /// Texts that a writer puts after it, such as new metadata. In `.lf` they are notes with the key [`Attachments::APPENDED`].
    pub new_metadata_nodes: Vec<Text>,
    ops: PrimaryMap<Op, OpData>,
    values: PrimaryMap<Value, ValueData>,
    uses: PrimaryMap<Use, UseData>,
    blocks: PrimaryMap<Block, BlockData>,
    regions: PrimaryMap<Region, RegionData>,
    edges: Vec<(Block, Run)>,
    attachments: Vec<(Symbol, Text)>,
    param_attachments: HashMap<Value, Attachments>,
    text: String,
    pub(crate) assumed: Vec<(Value, OperandKind)>,
    pub(crate) assumed_bits: Vec<(Value, KnownBits)>,
    /// Incremented by every editing primitive, and never reset.
    edit_count: u64,
    analysis_storage: revision::AnalysisStorage,
}

impl Function {
    /// The region that is the function's body.
    pub fn body(&self) -> Region {
        Region(0)
    }

    /// The block where the function starts.
    pub fn entry(&self) -> Block {
        Block(0)
    }

    /// One more than the greatest [`Op::as_u32`] so far.
    pub fn op_bound(&self) -> usize {
        self.ops.len()
    }

    /// One more than the greatest [`Value::as_u32`] so far, constants aside.
    pub fn value_bound(&self) -> usize {
        self.values.len()
    }

    /// One more than the greatest [`Block::as_u32`] so far.
    pub fn block_bound(&self) -> usize {
        self.blocks.len()
    }

    /// How many ops, operands and values it has ever held.
    pub fn size(&self) -> usize {
        self.ops.len() + self.uses.len() + self.values.len()
    }

    /// The types of its results and of the values that it has ever held, constants aside, each once.
    pub fn distinct_types(&self) -> Vec<Type> {
        let (mut types, mut seen) = (Vec::with_capacity(16), vec![false; 256]);
        self.values.values().map(|value| value.ty).chain(self.results.iter().copied()).for_each(|ty| {
            if seen.get(ty.index()) != Some(&true) {
                seen.resize(seen.len().max(ty.index() + 1), false);
                seen[ty.index()] = true;
                types.push(ty);
            }
        });
        types
    }

    /// The type of `value`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        value.as_const().map_or_else(|| self.values[value].ty, Const::ty)
    }

    /// The types of `values`.
    #[inline(always)]
    pub fn types(&self, values: impl IntoIterator<Item = Value>) -> Types {
        let mut types = Types::new();
        values.into_iter().for_each(|value| types.push(self.ty(value)));
        types
    }

    /// The operands of `op` as a list.
    #[inline(always)]
    pub fn collect_operands(&self, op: Op) -> Values {
        let mut operands = Values::new();
        self.operands(op).for_each(|operand| operands.push(operand));
        operands
    }

    /// Where `value` comes from.
    #[inline]
    pub fn def(&self, value: Value) -> Def {
        value.as_const().map_or_else(|| self.values[value].def, Def::Const)
    }

    /// The op that yields `value`, if any does.
    #[inline]
    pub fn defining_op(&self, value: Value) -> Option<Op> {
        if let Def::Result(op) = self.def(value) { Some(op) } else { None }
    }

    /// The ops that use `value`, once for each use, weak uses included.
    #[inline]
    pub fn all_users(&self, value: Value) -> impl Iterator<Item = Op> + '_ {
        let first = self.values.get(value).and_then(|data| data.first_use.expand());
        successors(first, |&at| self.uses[at].next.expand()).map(|at| self.uses[at].user)
    }

    /// The ops that use `value`, once for each use that is not weak.
    #[inline]
    pub fn users(&self, value: Value) -> impl Iterator<Item = Op> + '_ {
        self.all_users(value).filter(|&user| !self.ops[user].is_weak)
    }

    /// The opcode, flags and attributes of `op`.
    #[inline]
    pub fn descriptor(&self, op: Op) -> OpDescriptor {
        self.ops[op].descriptor
    }

    /// The opcode of `op`.
    #[inline]
    pub fn opcode(&self, op: Op) -> Opcode {
        self.ops[op].descriptor.opcode
    }

    /// Where `op` stems from, and its notes.
    #[inline]
    pub fn origin(&self, op: Op) -> OpMetadata {
        self.ops[op].origin
    }

    /// The place to report `op` at: from its start to the end of the line.
    pub fn span(&self, op: Op) -> Span {
        Span::line_from(self.origin(op).offset)
    }

    #[inline]
    fn used(&self, run: Run) -> impl ExactSizeIterator<Item = Value> + Clone + '_ {
        self.uses.values().as_slice()[run.range()].iter().map(|data| data.value)
    }

    /// The operands of `op`, less what it passes to its successors.
    #[inline]
    pub fn operands(&self, op: Op) -> impl ExactSizeIterator<Item = Value> + Clone + '_ {
        self.used(self.ops[op].operands)
    }

    /// The operand of `op` at `index`, which must exist.
    #[inline]
    pub fn operand(&self, op: Op, index: usize) -> Value {
        self.uses.values().as_slice()[self.ops[op].operands.range()][index].value
    }

    /// The operands of `op`, then what it passes to its successors.
    pub fn inputs(&self, op: Op) -> impl Iterator<Item = Value> + '_ {
        self.operands(op).chain(self.edges_of(op).iter().flat_map(|&(_, arguments)| self.used(arguments)))
    }

    /// The results of `op`.
    #[inline]
    pub fn results(&self, op: Op) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        self.ops[op].results.ids().map(Value)
    }

    /// The first result of `op`, which must have one.
    #[inline]
    pub fn result(&self, op: Op) -> Value {
        debug_assert!(self.ops[op].results.len > 0);
        Value(self.ops[op].results.start)
    }

    #[inline]
    fn edges_of(&self, op: Op) -> &[(Block, Run)] {
        let data = &self.ops[op];
        if data.is_terminator { &self.edges[data.children.range()] } else { &[] }
    }

    /// The blocks that `op` may branch to.
    #[inline]
    pub fn successors(&self, op: Op) -> impl ExactSizeIterator<Item = Block> + DoubleEndedIterator + '_ {
        self.edges_of(op).iter().map(|&(block, _)| block)
    }

    /// The block that `op` branches to on its edge `index`.
    #[inline]
    pub fn successor(&self, op: Op, index: usize) -> Block {
        self.edges_of(op)[index].0
    }

    /// What `op` passes to its successor at `index`.
    #[inline]
    pub fn arguments(&self, op: Op, index: usize) -> impl ExactSizeIterator<Item = Value> + Clone + '_ {
        self.used(self.edges_of(op)[index].1)
    }

    /// What `op` passes on its edge `index` for the parameter at `position`.
    #[inline]
    pub fn argument(&self, op: Op, index: usize, position: usize) -> Value {
        self.uses.values().as_slice()[self.edges_of(op)[index].1.range()][position].value
    }

    /// The regions that `op` holds.
    #[inline]
    pub fn regions(&self, op: Op) -> impl ExactSizeIterator<Item = Region> + DoubleEndedIterator + use<> {
        let data = &self.ops[op];
        if data.is_terminator { 0..0 } else { data.children.ids() }.map(Region)
    }

    /// The block that holds `op`; `None` once it is erased.
    #[inline]
    pub fn block_of(&self, op: Op) -> Option<Block> {
        self.ops[op].block.expand()
    }

    /// The op after `op` in its block.
    #[inline]
    pub fn next_op(&self, op: Op) -> Option<Op> {
        self.ops[op].next.expand()
    }

    /// The op before `op` in its block.
    #[inline]
    pub fn previous_op(&self, op: Op) -> Option<Op> {
        self.ops[op].previous.expand()
    }

    /// The ops of `block`, in order.
    #[inline]
    pub fn ops(&self, block: Block) -> impl Iterator<Item = Op> + '_ {
        successors(self.blocks[block].first.expand(), |&op| self.next_op(op))
    }

    /// The last op of `block`.
    #[inline]
    pub fn terminator(&self, block: Block) -> Option<Op> {
        self.blocks[block].last.expand()
    }

    /// The parameters of `block`.
    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        &self.blocks[block].params
    }

    /// The region that holds `block`; `None` until it is placed.
    #[inline]
    pub fn region_of(&self, block: Block) -> Option<Region> {
        self.blocks[block].region.expand()
    }

    /// The block after `block` in its region.
    #[inline]
    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.blocks[block].next.expand()
    }

    /// The blocks of `region`, in order.
    #[inline]
    pub fn blocks(&self, region: Region) -> impl Iterator<Item = Block> + '_ {
        successors(self.regions[region].first.expand(), |&block| self.next_block(block))
    }

    /// The op whose region holds `block`; `None` in the function's body.
    #[inline]
    pub fn owner(&self, block: Block) -> Option<Op> {
        self.regions[self.region_of(block)?].owner.expand()
    }

    /// Every op in `region`, in order, each before those that it holds.
    pub fn walk(&self, region: Region) -> Vec<Op> {
        let mut ops = Vec::new();
        self.visit(region, &mut |op| ops.push(op));
        ops
    }

    /// Calls `visitor` on every op in `region`, in the order of [`Function::walk`].
    #[inline(always)]
    pub fn visit(&self, region: Region, visitor: &mut impl FnMut(Op)) {
        let mut next = self.regions[region].first;
        while let Some(block) = next.expand() {
            self.visit_block(block, visitor);
            next = self.blocks[block].next;
        }
    }

    /// The same for every op in `block`.
    #[inline(always)]
    pub fn visit_block(&self, block: Block, visitor: &mut impl FnMut(Op)) {
        let mut next = self.blocks[block].first;
        while let Some(op) = next.expand() {
            let data = &self.ops[op];
            visitor(op);
            if data.children.len > 0 {
                self.visit_nested(op, visitor);
            }
            next = data.next;
        }
    }

    /// The same for every op in the regions of `op`.
    #[inline(never)]
    pub fn visit_nested(&self, op: Op, visitor: &mut impl FnMut(Op)) {
        for region in self.regions(op) {
            self.visit(region, visitor);
        }
    }

    /// Every op that is not erased, from the oldest to the newest.
    pub fn live_ops(&self) -> impl Iterator<Item = Op> + '_ {
        self.live_ops_since(0)
    }

    /// The ops made since [`Function::op_bound`] was `bound`, unless they are erased.
    pub fn live_ops_since(&self, bound: usize) -> impl DoubleEndedIterator<Item = Op> + '_ {
        (bound..self.ops.len()).map(Op::new).filter(|&op| self.ops[op].block.is_some())
    }

    /// The strongest effect of `op` and of the ops that it holds.
    #[inline]
    pub fn effect(&self, op: Op) -> Effect {
        if self.regions(op).len() == 0 { self.opcode(op).def().effect } else { self.effect_with_contents(op) }
    }

    fn effect_with_contents(&self, op: Op) -> Effect {
        let inner = self.regions(op).flat_map(|region| self.blocks(region)).flat_map(|block| self.ops(block));
        let mut effect = self.opcode(op).def().effect;
        for nested in inner {
            if effect == Effect::Writes {
                break;
            }
            effect = effect.max(self.effect(nested));
        }
        effect
    }

    /// Whether nothing would be lost by erasing `op`.
    #[inline(always)]
    pub fn is_dead(&self, op: Op) -> bool {
        self.results(op).all(|result| self.users(result).next().is_none()) && self.is_removable(op)
    }

    fn is_removable(&self, op: Op) -> bool {
        let def = self.opcode(op).def();
        def.effect < Effect::Writes
            && !def.traits.intersects(Traits::TERMINATOR | Traits::WEAK)
            && !(def.traits.contains(Traits::OPEN) && self.ops(self.only_block(op)).nth(1).is_some())
            && self.effect(op) < Effect::Writes
    }
}
