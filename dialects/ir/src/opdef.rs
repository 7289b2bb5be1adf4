//! What the IR knows about a kind of op.

use std::fmt;
use std::sync::{LazyLock, Mutex, PoisonError};

use hashbrown::HashMap;
use smallvec::SmallVec;
use strum::{Display, EnumString};

use crate::intern::AppendOnlyVec;
use crate::signature::{Operand, Signature, TypePattern};
use crate::{
    Attr, AttrDef, AttrKind, Block, Const, Flags, Function, Op, OpDescriptor, OperandKind, Type, TypeClasses, Types,
    Value, Values,
};

/// What an op may do besides yielding its results. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    /// Nothing: it can run anywhere.
    Pure,
    /// It has undefined behaviour for some operands.
    Traps,
    /// It reads memory.
    Reads,
    /// It writes memory, or does anything else.
    Writes,
}

bitflags::bitflags! {
    /// Structural properties of an op.
    #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
    pub struct Traits: u16 {
        /// It ends its block.
        const TERMINATOR = 1;
        /// Its first two operands can be swapped.
        const COMMUTATIVE = 2;
        /// Its uses are weak: they need no dominance, keep nothing alive, and turn to poison.
        const WEAK = 4;
        /// Its meaning is unknown, so its operands and results keep their types.
        const OPAQUE = 8;
        /// In the entry block, it stays there when the block is split.
        const ENTRY = 16;
        /// Two such ops with equal operands may yield different results.
        const DISTINCT = 32;
        /// The values of its region stay in scope after it, as the region last left them.
        const OPEN = 64;
        /// It follows another format's rules: it has any number of regions of any shape, and it passes its successors
        /// their arguments in its own way.
        const FOREIGN = 128;
        /// It calls a function, whose signature its operands and results must match.
        const CALL = 256;
        /// It is a structured loop. With [`Traits::OPEN`], its region runs at least once.
        const LOOP = 512;
        /// Its region runs at most once.
        const CONDITIONAL = 1024;
        /// Ops in its region depend on their position in it, so the e-graph driver does not enter it.
        const PINNED_REGION = 2048;
        /// Its regions may have several blocks.
        const MULTI_BLOCK = 4096;
        /// Its declaration says more about its types than its signature, so an [`OpTyper`](crate::OpTyper) checks it.
        const CONSTRAINED = 8192;
    }
}

/// An op that the rule language builds for one of its own constructs.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Role {
    /// `(condition)` with two regions; its one attribute is the chance of the first, in percent.
    If,
    /// `(start, end, step, carries..)` with a region that takes the index and the carries.
    For,
    /// `(carries..)` with a region that takes them, and yields whether to go on, then the next ones.
    Loop,
    /// The end of a region.
    Yield,
    /// The end of a function.
    Return,
    /// `()` with a region of any number of blocks, which runs once.
    Region,
    /// The end of a block that is never reached.
    Unreachable,
    /// `(parts..)`, which makes a value of any type.
    Pack,
    /// `(whole)`, the inverse of that.
    Unpack,
}

/// An op as far as its types go.
#[derive(Clone, Copy)]
pub struct Typing<'a> {
    /// The opcode, flags and attributes.
    pub descriptor: OpDescriptor,
    /// The types of the operands.
    pub operands: &'a [Type],
    /// The types of the results.
    pub results: &'a [Type],
}

/// The outcome of a check; the error completes a sentence that starts with the op's name.
type Checked = Result<(), String>;
type Infer = fn(OpDescriptor, &[Type]) -> Option<Type>;
type Fold = fn(&Function, OpDescriptor, &[Value], &[Type]) -> Option<Values>;

/// The services that flattening offers to an op's [`OpDef::flatten`] hook.
pub trait CfgBuilder {
    /// The function that is being flattened.
    fn function(&mut self) -> &mut Function;

    /// Moves the block of the first region of `op` after the block `after`, and flattens it. Returns that block and
    /// its terminator, which may now be in a later block.
    fn inline_region(&mut self, op: Op, after: Block) -> (Block, Op);

    /// Adds a branch to `successor` before the op `before`.
    fn build_branch(&mut self, before: Op, successor: Block, arguments: &[Value]);

    /// Adds a branch on `condition` before the op `before`.
    fn build_conditional_branch(&mut self, before: Op, condition: Value, successors: [(Block, &[Value]); 2]);
}

/// The number of operands in a group.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Arity {
    /// Exactly one.
    One,
    /// None or one.
    Optional,
    /// Any number.
    Variadic,
}

/// Consecutive operands that have one name.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct OperandGroup {
    /// The name.
    pub name: &'static str,
    /// The number of operands.
    pub arity: Arity,
}

/// A region in the declaration of an op.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct RegionDef {
    /// The name.
    pub name: &'static str,
    /// The name of the MLIR op that `cf.yield` stands for in it, unless that is `yield` in the op's dialect.
    pub terminator: Option<String>,
    /// Whether it stands for any number of regions. Only the last can.
    pub is_variadic: bool,
}

/// The definition of a kind of op.
#[derive(Clone, PartialEq, Eq, Debug)]
#[allow(unpredictable_function_pointer_comparisons, reason = "a false mismatch only interns a duplicate definition")]
pub struct OpDef {
    /// The name, with its dialect: `vector.add`.
    pub name: String,
    /// The operands and results.
    pub signature: Signature,
    /// The attributes.
    pub attrs: Vec<AttrDef>,
    /// The flags that it may carry.
    pub flags: Flags,
    /// What it does besides yielding results.
    pub effect: Effect,
    /// Its structural properties.
    pub traits: Traits,
    /// How many of its last operands only say which lanes are enabled.
    pub predicate_operands: usize,
    /// The number of its regions.
    pub regions: usize,
    /// The number of its successors; `None` for any.
    pub successors: Option<usize>,
    /// How LLVM spells it: an instruction's keyword, or `@` and a call.
    pub llvm: Option<String>,
    /// How MLIR spells it, if a rule file declares it: perhaps a name, then its properties.
    pub mlir: Option<String>,
    /// The format of its custom form in MLIR.
    pub syntax: Option<String>,
    /// For a constrained op, the text of its operands, results and regions in its declaration.
    pub declared_signature: Option<String>,
    /// Its operand groups, if their sizes are in the attribute [`OpDef::SEGMENT_SIZES`].
    pub segments: Vec<OperandGroup>,
    /// The regions that its declaration names.
    pub region_defs: Vec<RegionDef>,
    /// The successors that its declaration names.
    pub successor_names: Vec<&'static str>,
    /// Checks what the signature cannot say about types and attributes.
    pub check_types: Option<fn(Typing) -> Checked>,
    /// Checks its regions, successors and context.
    pub check_structure: Option<fn(&Function, Op) -> Checked>,
    /// For a foreign op: whether the op or function with these notes may have graph regions, where a use needs no dominance.
    pub has_graph_regions: Option<fn(&Function, crate::Attachments) -> bool>,
    /// For a foreign op: whether it is a call.
    pub is_foreign_call: Option<fn(&Function, Op) -> bool>,
    /// Computes the result type where the signature does not.
    pub infer: Option<Infer>,
    /// Computes the results from the operands and result types, with no new op.
    pub fold: Option<Fold>,
    /// For an op with a region: adds the branches that replace it, given its block and the join block after it.
    pub flatten: Option<FlattenHook>,
    /// For a loop: reorders the ops of its region before invariant ops are hoisted.
    pub canonicalize_region: Option<fn(&mut Function, Op)>,
    /// What it does when it runs.
    pub semantics: Option<crate::semantics::SemanticsFn>,
    /// Says what is known about its result.
    pub classify: Option<fn(&Function, Op) -> OperandKind>,
    /// The operand that leaves the other one unchanged, under the given flags.
    pub neutral: Option<fn(Type, Flags) -> Const>,
}

/// Definitions of one name are few, and hashing the rest would slow the start of every run.
impl std::hash::Hash for OpDef {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl OpDef {
    /// Ends the MLIR spelling of an op whose dialect mirrors one that MLIR has registered.
    pub const MIRROR_SUFFIX: &str = " ..";

    /// Returns the group sizes for `operand_count` operands, if only one of its operand groups can vary in size.
    pub fn infer_segment_sizes(&self, operand_count: usize) -> Option<Attr> {
        let fixed_count = self.segments.iter().filter(|group| group.arity == Arity::One).count();
        let variable_size = operand_count.saturating_sub(fixed_count) as i64;
        let sizes = self.segments.iter().map(|group| if group.arity == Arity::One { 1 } else { variable_size });
        (fixed_count + 1 == self.segments.len()).then(|| Attr::Ints(sizes.collect()))
    }

    /// Whether its last region stands for any number of regions.
    pub fn has_region_list(&self) -> bool {
        self.region_defs.last().is_some_and(|region| region.is_variadic)
    }

    /// Returns whether each of its regions stands for any number of regions.
    pub fn list_variadic_regions(&self) -> impl Iterator<Item = bool> + '_ {
        (1..=self.regions).map(|position| position == self.regions && self.has_region_list())
    }

    /// Whether each op of this kind has its own number of regions.
    pub fn has_own_region_count(&self) -> bool {
        self.traits & (Traits::FOREIGN | Traits::TERMINATOR) == Traits::FOREIGN || self.has_region_list()
    }

    /// The last attribute of an op with an optional operand or several variadic ones: the size of each group.
    pub const SEGMENT_SIZES: &str = "operandSegmentSizes";

    /// Returns the operand groups, in order.
    pub fn list_operand_groups(&self) -> Vec<OperandGroup> {
        if !self.segments.is_empty() {
            return self.segments.clone();
        }
        let fixed = self.signature.operands.iter().map(|operand| (operand.name, Arity::One));
        let variadic = self.signature.more_operands.map(|operand| (operand.name, Arity::Variadic));
        fixed.chain(variadic).map(|(name, arity)| OperandGroup { name, arity }).collect()
    }

    /// A pure op with these operands and results.
    pub fn new(name: impl Into<String>, operands: &[(&'static str, TypePattern)], results: &[TypePattern]) -> OpDef {
        let operands = operands.iter().map(|&(name, ty)| Operand { name, ty }).collect();
        OpDef {
            name: name.into(),
            signature: Signature { operands, results: results.to_vec(), ..Signature::default() },
            attrs: Vec::new(),
            flags: Flags::empty(),
            effect: Effect::Pure,
            traits: Traits::empty(),
            predicate_operands: 0,
            regions: 0,
            successors: Some(0),
            llvm: None,
            mlir: None,
            syntax: None,
            declared_signature: None,
            segments: Vec::new(),
            region_defs: Vec::new(),
            successor_names: Vec::new(),
            check_types: None,
            check_structure: None,
            has_graph_regions: None,
            is_foreign_call: None,
            infer: None,
            fold: None,
            flatten: None,
            canonicalize_region: None,
            semantics: None,
            classify: None,
            neutral: None,
        }
    }

    /// Adds an attribute with no default.
    pub fn with_attr(mut self, name: &'static str, kind: AttrKind) -> OpDef {
        self.attrs.push(AttrDef { name, kind, default: None });
        self
    }

    /// Accepts any number of further operands.
    pub fn with_more_operands(mut self, name: &'static str, ty: TypePattern) -> OpDef {
        self.signature.more_operands = Some(Operand { name, ty });
        self
    }

    /// Accepts any number of further results.
    pub fn with_more_results(mut self, ty: TypePattern) -> OpDef {
        self.signature.more_results = Some(ty);
        self
    }

    /// Sets the flags that it may carry.
    pub fn with_flags(self, flags: Flags) -> OpDef {
        OpDef { flags, ..self }
    }

    /// Sets the effect.
    pub fn with_effect(self, effect: Effect) -> OpDef {
        OpDef { effect, ..self }
    }

    /// Adds traits.
    pub fn with_traits(self, traits: Traits) -> OpDef {
        OpDef { traits: self.traits | traits, ..self }
    }

    /// Sets the LLVM spelling.
    pub fn with_llvm(self, spelling: impl Into<String>) -> OpDef {
        OpDef { llvm: Some(spelling.into()), ..self }
    }

    /// Sets the check of types and attributes.
    pub fn with_check(self, check: fn(Typing) -> Checked) -> OpDef {
        OpDef { check_types: Some(check), ..self }
    }

    /// Sets what it does when it runs.
    pub fn with_semantics(self, semantics: crate::semantics::SemanticsFn) -> OpDef {
        OpDef { semantics: Some(semantics), ..self }
    }

    /// Sets how the result type is computed.
    pub fn with_infer(self, infer: Infer) -> OpDef {
        OpDef { infer: Some(infer), ..self }
    }

    /// Whether the op has an operand that enables lanes.
    pub fn has_mask(&self) -> bool {
        self.signature.operands.iter().any(|operand| operand.name == "mask")
    }

    /// Whether the op means something only where it stands: in a certain structure, or in its module.
    pub fn is_placed(&self) -> bool {
        self.check_structure.is_some() || self.traits.intersects(Traits::OPAQUE | Traits::TERMINATOR)
    }

    /// Whether the op is a function of its operands alone, with one result, so that it can stand wherever they are in scope.
    pub fn is_term(&self) -> bool {
        self.effect == Effect::Pure
            && self.regions == 0
            && !self.is_placed()
            && (self.traits - Traits::COMMUTATIVE - Traits::CONSTRAINED).is_empty()
            && self.signature.results.len() == 1
            && self.signature.more_results.is_none()
    }

    /// The place of the attribute `name` among the op's attributes.
    pub fn attr_index(&self, name: &str) -> Option<usize> {
        self.attrs.iter().position(|attr| std::ptr::eq(attr.name, name) || attr.name == name)
    }

    /// Completes a list of attribute values with the defaults.
    pub fn complete_attrs(&self, given: impl IntoIterator<Item = Option<Attr>>) -> Result<crate::Attrs, String> {
        if self.attrs.is_empty() {
            return Ok(crate::Attrs::default());
        }
        let values = given.into_iter().zip(&self.attrs).map(|(value, def)| {
            value.or_else(|| def.default.clone()).ok_or_else(|| format!("`{}` needs its `{}`", self.name, def.name))
        });
        Ok(crate::Attrs::new(&values.collect::<Result<SmallVec<_, 4>, _>>()?))
    }
}

impl fmt::Display for OpDef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let properties = crate::text::commas(self.attrs.iter().map(|attr| attr.name).chain(self.flags.words()));
        let braced = if properties.is_empty() { properties } else { format!("{{{properties}}}") };
        let signature = self.declared_signature.clone().unwrap_or_else(|| self.signature.to_string());
        write!(f, "{}{braced}{signature}  {}", self.name, self.effect)?;
        f.write_str(if self.traits.contains(Traits::COMMUTATIVE) { " commutative" } else { "" })
    }
}

static DEFINITIONS: AppendOnlyVec<OpDef> = AppendOnlyVec::new();

/// The id of an [`OpDef`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Opcode(u32);

impl Opcode {
    pub(crate) fn define(def: OpDef) -> Opcode {
        Opcode(DEFINITIONS.push(Box::new(def)) as u32)
    }

    /// Returns the opcode of the interned definition that equals `def`, and defines it if there is none.
    pub(crate) fn intern(def: OpDef) -> Opcode {
        static OPCODES: LazyLock<Mutex<HashMap<&'static OpDef, Opcode>>> = LazyLock::new(Mutex::default);
        let mut opcodes = OPCODES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&opcode) = opcodes.get(&def) {
            return opcode;
        }
        let opcode = Opcode::define(def);
        opcodes.insert(opcode.def(), opcode);
        opcode
    }

    /// The definition.
    #[inline]
    pub fn def(self) -> &'static OpDef {
        DEFINITIONS.get(self.index())
    }

    /// The name, with its dialect.
    pub fn name(self) -> &'static str {
        &self.def().name
    }

    /// Whether the op has any of these traits.
    #[inline]
    pub fn is(self, traits: Traits) -> bool {
        self.def().traits.intersects(traits)
    }

    /// A small number for indexing side tables.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl OpDescriptor {
    /// Returns the range of operand indices of each group, in an op with `operand_count` operands.
    pub fn get_operand_ranges(self, operand_count: usize) -> Result<Vec<std::ops::Range<usize>>, String> {
        let def = self.opcode.def();
        let Some(sizes) = self.attr(OpDef::SEGMENT_SIZES).map(Attr::ints).filter(|_| !def.segments.is_empty()) else {
            def.signature.check_arity(operand_count)?;
            let fixed_count = def.signature.operands.len();
            let variadic = def.signature.more_operands.map(|_| fixed_count..operand_count);
            return Ok((0..fixed_count).map(|index| index..index + 1).chain(variadic).collect());
        };
        let is_valid = |(group, &size): (&OperandGroup, &i64)| match group.arity {
            Arity::One => size == 1,
            Arity::Optional => matches!(size, 0 | 1),
            Arity::Variadic => (0..=operand_count as i64).contains(&size),
        };
        if sizes.len() != def.segments.len()
            || !def.segments.iter().zip(sizes).all(is_valid)
            || sizes.iter().sum::<i64>() != operand_count as i64
        {
            return Err(format!("has {operand_count} operand(s), which do not fit the group sizes {sizes:?}"));
        }
        let advance = |start: &mut usize, &size: &i64| Some(std::mem::replace(start, *start + size as usize)..*start);
        Ok(sizes.iter().scan(0, advance).collect())
    }

    /// Returns this descriptor with the group sizes `sizes`, if its op has them as an attribute.
    pub fn with_segment_sizes(self, sizes: impl Iterator<Item = usize>) -> OpDescriptor {
        let Some((_, others)) = self.attrs.values().split_last().filter(|_| !self.opcode.def().segments.is_empty())
        else {
            return self;
        };
        let sizes = Attr::Ints(sizes.map(|size| size as i64).collect());
        OpDescriptor { attrs: crate::Attrs::new(&[others, &[sizes]].concat()), ..self }
    }

    /// The result types of this op on operands of these types, or why they are not determined.
    pub fn infer(self, operands: &[Type]) -> Result<Types, String> {
        let def = self.opcode.def();
        let bindings = def.signature.bind(operands).map_err(|reason| format!("`{}` {reason}", def.name))?;
        let computed = def.infer.and_then(|infer| infer(self, operands)).map(|ty| Types::from([ty]));
        computed
            .or_else(|| def.signature.infer(&bindings))
            .ok_or_else(|| format!("`{}` needs its result type", def.name))
    }
}

impl Typing<'_> {
    /// Checks the types, flags and attributes against the op's definition.
    pub fn check(self) -> Result<(), String> {
        self.check_unnamed().map_err(|reason| format!("`{}` {reason}", self.descriptor.opcode))
    }

    #[inline]
    fn check_unnamed(self) -> Checked {
        let (def, flags, values) =
            (self.descriptor.opcode.def(), self.descriptor.flags, self.descriptor.attrs.values());
        def.signature.check(self.operands, self.results)?;
        if !def.flags.contains(flags) {
            return Err(format!("cannot have the flag `{}`", crate::text::commas((flags - def.flags).words())));
        }
        let may_be_float = |ty: &Type| ty.element().is(TypeClasses::FLOAT | TypeClasses::OTHER);
        if flags.intersects(Flags::FAST) && !self.operands.iter().chain(self.results).any(may_be_float) {
            return Err("can have fast-math flags only on floats".into());
        }
        if values.len() != def.attrs.len() {
            return Err(format!("has {} attribute(s), not {}", def.attrs.len(), values.len()));
        }
        if let Some((attr, value)) = def.attrs.iter().zip(values).find(|(attr, value)| !attr.kind.admits(value)) {
            return Err(format!("needs its `{}` to be {}, but it is `{value}`", attr.name, attr.kind));
        }
        def.check_types.map_or(Ok(()), |check| check(self))
    }
}

/// The type of [`OpDef::flatten`].
pub type FlattenHook = fn(&mut dyn CfgBuilder, Op, Block, Block);
